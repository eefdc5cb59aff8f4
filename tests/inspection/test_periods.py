"""A log followed over time, and its alarm."""

import numpy as np
import pandas as pd
import pytest

from sklearn_fairsift import audit_predictions
from sklearn_fairsift._stats import Disparity, Rates, Requirement, first_breach


def stream(rates, n_rows=1000, seed=0):
    """``rates`` has a pair for each month, and each group has ``n_rows`` in each."""
    rates = np.array(rates)
    month, group, _ = np.indices((*rates.shape, n_rows)).reshape(3, -1)
    hired = np.random.default_rng(seed).random(len(month)) < rates[month, group]
    return pd.DataFrame({"month": month + 1, "sex": np.array(["m", "f"])[group], "hired": hired})


def run(log, **options):
    options = {"sensitive_features": log["sex"], "periods": log["month"], "min_ratio": 0.8} | options
    return audit_predictions(None, log["hired"], **options)


def test_a_late_drop_raises_the_alarm_and_fails_a_log_that_passes_as_a_whole():
    log = stream([(0.5, 0.5)] * 12 + [(0.5, 0.3)] * 3)
    report = run(log)
    assert report.alarm in (13, 14) and report.alarm_pair == ("selection_rate", True, "m", "f")
    assert (report.status, run(log, periods=None).status) == ("fail", "pass")
    assert report.by_period["alarm"].tolist() == (report.by_period.index >= report.alarm).tolist()
    assert run(log[log["month"] <= report.alarm]).alarm == report.alarm
    assert run(log[log["month"] < report.alarm]).alarm is None
    assert run(log, min_ratio=None).alarm is None and run(log, reference="f").alarm == report.alarm
    alone, line = run(log[log["month"] == 14], periods=None), report.by_period.loc[14]
    assert (line["gap_high"], line["impact_ratio"], line["status"]) == (
        alone.gap_interval[1],
        alone.impact_ratio,
        alone.status,
    )
    np.testing.assert_allclose(
        report.rates_by_period, log.groupby(["month", "sex"])["hired"].mean().unstack()
    )


@pytest.mark.parametrize(
    ("latest", "n_rows", "periods", "status", "words"),
    [
        ((0.5, 0.2), 1000, [6], "fail", "and the latest period, 6, still breaches the requirement."),
        ((0.5, 0.5), 1000, [6], "pass", "but the latest period, 6, meets the requirement."),
        ((0.5, 0.3), 50, [4, 5, 6], "fail", "and the latest 3 periods together still breach"),
        ((0.5, 0.4), 50, [4, 5, 6], "inconclusive", "the latest 3 periods together are inconclusive."),
    ],
)
def test_the_verdict_says_whether_the_latest_periods_still_breach(latest, n_rows, periods, status, words):
    log = stream([(0.5, 0.2)] * 3)
    recent = stream([latest] * 3, n_rows)
    rates = recent["sex"].map(dict(zip("mf", latest, strict=True)))
    recent = recent.assign(month=recent["month"] + 3, hired=recent.index % n_rows < rates * n_rows)
    report = run(pd.concat([log, recent], ignore_index=True), min_ratio=0.85 if n_rows == 50 else 0.8)
    assert (report.alarm, report.latest_periods, report.latest_status) == (1, periods, status)
    assert words in report.verdict


@pytest.mark.parametrize(
    ("rates", "sizes", "requirement"),
    [
        ((0.5, 0.4), (1000, 1000), Requirement(min_ratio=0.8)),
        ((0.02, 0.016), (3000, 100), Requirement(min_ratio=0.8)),
        ((0.9, 0.8), (2, 1), Requirement(0.1)),
    ],
)
def test_false_alarms_are_rare_at_the_very_limit(rates, sizes, requirement):
    rng, sizes = np.random.default_rng(0), np.array([sizes], dtype=float)

    def alarm(rates):
        drawn = rng.binomial(sizes.astype(int), rates, (60, 1, 2)) / sizes
        return first_breach(
            [Disparity.from_rates([Rates(x, sizes, sizes)]) for x in drawn], requirement, 0.05
        )

    assert np.mean([alarm(rates) is not None for _ in range(60)]) <= 0.05
    assert alarm((rates[0], rates[1] / 8))[2:] == (0, 1)


def test_the_same_people_in_every_period_are_not_new_evidence():
    """The women were a little unlucky once, and each decision then stands for two years."""
    log = pd.concat([stream([(0.5, 0.36)], seed=3).assign(month=month) for month in range(24)])
    assert run(log).alarm is not None and run(log, clusters=log.index).alarm is None
    worse = pd.concat([stream([(0.5, 0.2)]).assign(month=month) for month in range(24)])
    assert run(worse, clusters=worse.index).alarm == 0


@pytest.mark.parametrize("has_controls", [False, True])
def test_amounts_have_an_alarm_too(has_controls):
    log, rng = stream([(0, 0)] * 8, 400), np.random.default_rng(1)
    log["hired"] = rng.normal(50, 5, len(log)) - 5 * ((log["sex"] == "f") & (log["month"] > 5))
    options = {"controls": log.index % 3, "tolerance": 1} if has_controls else {"tolerance": 0.1}
    report = run(log, task="regression", min_ratio=None, **options)
    assert (report.alarm, report.alarm_pair.lower) == (6, "f")


def test_the_alarm_follows_the_adjusted_rates():
    log = stream([(0.6, 0.6)] * 4)
    log["grade"] = log.index % 4 < np.where(log["sex"] == "m", 3, 1)
    log["hired"] &= log["grade"] | (log.index % 3 == 0)
    assert run(log).alarm is not None and run(log, controls=log["grade"]).alarm is None


DAYS = pd.to_datetime(["2023-11-30", "2023-12-15", "2024-02-14"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (DAYS, ["2023-11", "2023-12", "2024-02"]),
        (DAYS.tz_localize("Asia/Tokyo"), ["2023-11", "2023-12", "2024-02"]),
        (pd.Index(DAYS.strftime("%d/%m/%Y")), ["2023-11", "2023-12", "2024-02"]),
        (pd.period_range("2023Q4", periods=3, freq="Q"), ["2023Q4", "2024Q1", "2024Q2"]),
        (pd.Index(["Q4 2023", "Q1 2024", "Q2 2024"]), None),
        (pd.Index(["week 2", "week 9", "week 10"]), None),
        (pd.Index(["Jan", "Feb", "April"]), None),
        (pd.Index([1999, 2004, 2010]), None),
        (pd.CategoricalIndex(["pilot", "launch", "now"], ["pilot", "launch", "now"], ordered=True), None),
    ],
)
def test_periods_are_in_order_of_time_however_the_rows_are(labels, expected):
    log = stream([(0.5, 0.5), (0.5, 0.1), (0.5, 0.1)], 300)[::-1]
    report, expected = run(log, periods=labels[log["month"] - 1]), expected or labels.tolist()
    assert (report.by_period.index.tolist(), report.alarm) == (expected, expected[1])


def test_a_period_that_lacks_a_group_and_bad_periods():
    log = stream([(0.5, 0.5)] * 3).iloc[:-1000]
    assert run(log).by_period["status"].tolist() == ["pass", "pass", "inconclusive"]
    for periods, message in [
        (log["month"].shift(3), "3 missing"),
        (log.index, "limit is 500"),
        (log, "one column"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(log, periods=periods)
