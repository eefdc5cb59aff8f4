"""What a status covers, and what a report withholds."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from sklearn_fairsift import audit_predictions, compare
from sklearn_fairsift.metrics import fairness_gap

pytestmark = pytest.mark.filterwarnings("error")


def log_of(*cells):
    """A row for each person of cells given as (sex, race, people, share hired)."""
    rows = [(sex, race, i < n * share) for sex, race, n, share in cells for i in range(n)]
    return pd.DataFrame(rows, columns=["sex", "race", "hired"])


def run(log, columns=("sex", "race"), **options):
    options = {"missing_groups": "ignore", "min_ratio": 0.8} | options
    return audit_predictions(None, log["hired"], sensitive_features=log[list(columns)], **options)


def test_words_name_no_overall_ratio_but_each_class_has_its_own():
    log = log_of(("F", "W", 2000, 0.05), ("M", "W", 2000, 0.15))
    log["hired"] = log["hired"].map({True: "hired", False: "rejected"})
    report = run(log, min_ratio=None, tolerance=0.05)
    assert np.isnan(report.impact_ratio) and report.ratio_pair is None and report.status == "fail"
    for view in (report, report.views[0]):
        ratios = {label: table["impact_ratio"].min() for label, table in view.by_class.items()}
        assert ratios == pytest.approx({"hired": 1 / 3, "rejected": 0.85 / 0.95})
    assert run(log, pos_label=" Hired").impact_ratio == pytest.approx(1 / 3)
    for options in ({}, {"min_ratio": None, "y_score": np.arange(4000)}):
        with pytest.raises(ValueError, match="pos_label"):
            run(log, **options)


def test_each_column_counts_on_all_the_rows_where_it_is_known():
    log = log_of(
        ("F", "W", 2000, 0.5), ("M", "W", 2000, 0.5), ("F", None, 2000, 0.05), ("M", None, 2000, 0.5)
    )
    report = run(log)
    assert [(view.name, view.status) for view in report.views] == [
        ("sex", "fail"),
        ("race", None),
        (None, "pass"),
    ]
    assert (report.status, report.impact_ratio, report.deciding_view.impact_ratio) == ("fail", 1, 0.55)
    assert run(log[:4000]).status == "pass"


def test_only_a_small_share_of_all_rows_excuses_a_group():
    log = log_of(("F", "W", 2000, 0.5), ("M", "W", 2000, 0.5), ("X", "W", 100, 0), (None, "W", 1900, 0.5))
    thin = run(log, ["sex"], min_cell_size=200)
    assert (thin.status, thin.uncovered, thin.rows_needed) == ("inconclusive", ["X"], None)
    excused = run(log, ["sex"], min_group_share=0.02)
    assert (excused.status, excused.left_out, excused.uncovered) == ("pass", ["X"], [])
    assert run(log, ["sex"], min_group_share=0.015).status == "fail"
    assert run(log, ["sex"], min_group_share=0.4).status == "inconclusive"


@pytest.mark.parametrize("has_positives", [["A", "B"], []])
def test_an_undefined_rate_is_no_pass(has_positives):
    groups = np.repeat(list("ABC"), 2000)
    y = (np.arange(6000) % 2 == 0) & np.isin(groups, has_positives)
    report = audit_predictions(y, y, sensitive_features=groups, tolerance=0.05)
    assert (report.gap, report.status) == (0, "inconclusive") and "C" in report.uncovered
    assert (
        audit_predictions(
            y, y, sensitive_features=groups, tolerance=1, constraint="false_positive_rate"
        ).status
        == "pass"
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_probable_groups_pass_only_if_any_calibrated_ones_would(task):
    """The neighbourhood makes up for a true gap of 0.15, so that the regression sees hardly any."""
    rng = np.random.default_rng(0)

    def audit_with(chance, penalty, **options):
        decided = rng.random(len(chance)) < 0.35 - penalty * ((rng.random(len(chance)) < chance) - chance)
        options |= {"group_probabilities": np.c_[1 - chance, chance], "tolerance": 0.1, "task": task}
        return audit_predictions(None, decided * 1, **options)

    vague = rng.beta(0.6, 1.4, 30_000)
    report = audit_with(vague, 0.25)
    assert report.gap_interval[1] < 0.1 < 0.15 < report.gap_bound and report.status == "inconclusive"
    assert audit_with(vague, 0.25, assume_group_only=True).status == "pass"
    assert audit_with(rng.choice([0.01, 0.99], 30_000), 0).status == "pass"


def test_known_sex_is_crossed_with_probable_race():
    rng = np.random.default_rng(0)
    sex, chance = rng.choice(["f", "m"], 60_000), rng.beta(0.4, 0.6, 60_000)
    hired = rng.random(60_000) < 0.5 - 0.25 * ((sex == "f") & (rng.random(60_000) < chance))
    groups = {
        "sensitive_features": {"sex": sex},
        "group_probabilities": pd.DataFrame({"b": chance, "w": 1 - chance}),
    }
    report = audit_predictions(None, hired, min_ratio=0.9, **groups)
    np.testing.assert_allclose(report.by_group["selection_rate"], [0.25, 0.5, 0.5, 0.5], atol=0.02)
    assert [view.from_probabilities for view in report.views] == [False, True, True]
    assert (report.status, report.ratio_pair.lower) == ("fail", ("f", "b"))
    sex[0] = "x"  # one row cannot tell two races apart
    rare = audit_predictions(None, hired, min_ratio=0.9, **groups)
    assert (rare.status, rare.uncovered) == ("fail", [("x", "b"), ("x", "w")])
    assert rare.impact_ratio == pytest.approx(report.impact_ratio, abs=0.001)


def test_ratios_against_a_reference():
    log = log_of(("F", "A", 3000, 0.6), ("F", "W", 3000, 0.42), ("M", "A", 3000, 0.7), ("M", "W", 3000, 0.45))
    report = run(log, reference=("m", "W"))
    np.testing.assert_allclose(report.by_group["impact_ratio"], np.array([0.6, 0.42, 0.7, 0.45]) / 0.45)
    np.testing.assert_allclose(report.by_attribute["race"]["impact_ratio"], [0.65 / 0.435, 1])
    assert (report.status, run(log).status, report.gap) == ("fail", "fail", run(log).gap)
    assert report.impact_ratio == pytest.approx(0.45 / 0.7)
    assert report.ratio_pair[2:] == (("M", "A"), ("M", "W"))
    middle = log_of(("F", "A", 9000, 0.43), ("F", "B", 9000, 0.5), ("F", "W", 9000, 0.58))
    assert (run(middle, ["race"], reference="B").status, run(middle, ["race"]).status) == ("pass", "fail")
    error = 1.96 * np.sqrt((0.4 / 0.6 + 0.55 / 0.45) / 3000)
    limits = report.by_group.loc[("F", "A"), ["impact_ratio_low", "impact_ratio_high"]]
    np.testing.assert_allclose(limits.astype(float), 0.6 / 0.45 * np.exp([-error, error]), atol=0.002)
    assert [view.reference for view in run(log, reference="W").views] == [None, "W", None]
    for reference in ("B", {"sex": "M", "race": "B"}, {"gender": "M"}):
        with pytest.raises(ValueError, match="not among the groups"):
            run(log, reference=reference)


def test_overlapping_columns_are_each_compared_with_their_complement():
    rng = np.random.default_rng(0)
    terms = pd.DataFrame(rng.random((20_000, 14)) < 0.3).add_prefix("term")
    toxic = rng.random(20_000) < 0.2
    flagged = rng.random(20_000) < np.where(toxic, 0.8, 0.05 + 0.1 * terms["term3"])
    options = {"constraint": "false_positive_rate", "intersectional": False, "tolerance": 0.05}
    report = audit_predictions(toxic, flagged, sensitive_features=terms, y_score=flagged * 0.9, **options)
    rates = pd.concat({term: pd.Series(flagged)[~toxic].groupby(terms[term]).mean() for term in terms})
    np.testing.assert_allclose(report.by_group["fpr"], rates)
    assert report.gap == pytest.approx(np.ptp(rates["term3"])) == report.by_threshold["gap"].max()
    assert (report.status, report.deciding_view.name, report.gap_pair.higher) == (
        "fail",
        "term3",
        ("term3", True),
    )
    assert [view.status for view in report.views].count("pass") == 13


def test_predictive_values_equal_scikit_learns():
    rng = np.random.default_rng(0)
    (y, predicted), groups, weights = rng.integers(3, size=(2, 900)), np.arange(900) % 2, rng.random(900)
    table = audit_predictions(y, predicted, sensitive_features=groups, sample_weight=weights).by_class[2]
    for g, row in table.iterrows():
        own = y[groups == g] == 2, predicted[groups == g] == 2
        theirs = metrics.precision_score(*own, average=None, sample_weight=weights[groups == g])
        assert [row["npv"], row["precision"]] == pytest.approx(theirs)
        assert all(row[f"{name}_low"] < row[name] < row[f"{name}_high"] for name in ("npv", "precision"))


def test_the_interval_of_the_auc_is_delongs():
    rng = np.random.default_rng(0)
    y, groups = rng.random(4000) < 0.3, np.arange(4000) % 2
    scores = (rng.normal(size=4000) + y).round(1)
    row = audit_predictions(y, scores > 0, sensitive_features=groups, y_score=scores).by_group.loc[0]
    wins = (np.sign(scores[y & (groups == 0), None] - scores[~y & (groups == 0)]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis=a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1)))
    assert [row["auc_low"], row["auc_high"]] == pytest.approx(
        wins.mean() + 1.96 * error * np.array([-1, 1]), abs=0.001
    )


@pytest.mark.parametrize(("n_rows", "n_people"), [(4, 4), (40, 2)])
def test_a_mean_over_fewer_than_five_people_is_withheld(n_rows, n_people):
    rng = np.random.default_rng(0)
    groups = np.repeat(["F", "M", "X", None], [300, 300, n_rows, n_rows])
    is_few = np.arange(len(groups)) >= 600
    pay = np.where(is_few, 987_654.0, rng.lognormal(11, 0.3, len(groups)))
    people = np.where(is_few, 600 + np.arange(len(groups)) % n_people, np.arange(len(groups)))
    options = {
        "sensitive_features": groups,
        "missing_groups": "ignore",
        "clusters": people if n_rows > 4 else None,
    }
    reports = [
        audit_predictions(pay, pay, task="regression", periods=people % 2, **options),
        audit_predictions(None, pay, task="regression", controls=people % 2, tolerance=1e6, **options),
        audit_predictions(pay > 6e4, pay > 7e4, y_score=pay / 1e6, **options),
    ]
    for report, column in zip(reports, ["mean_prediction", "adjusted_mean", "mean_score"], strict=True):
        assert (
            report.by_group[column].isna().tolist()
            == report.by_group["withheld"].tolist()
            == [False, False, True]
        )
        assert report.by_group.loc["X", "count"] == n_rows
        shown = str(report.to_dict() | {"by_threshold": None})  # thresholds are scores, but of no group
        shown += (str(report) + report.to_html()) * (report.task == "regression")
        assert not any(digits in shown for digits in ("987654", "987,654", "987653"))
    assert reports[1].status == "inconclusive" and reports[1].raw_gap < 1e4


def test_clusters_are_worth_no_more_than_their_people():
    log = log_of(("F", "W", 300, 0.4), ("M", "W", 300, 0.5))
    repeated = log.loc[log.index.repeat(10)]
    once, clustered = (
        run(log, ["sex"], min_ratio=0.9),
        run(repeated, ["sex"], min_ratio=0.9, clusters=repeated.index),
    )
    assert clustered.impact_ratio_interval == pytest.approx(once.impact_ratio_interval, abs=0.005)
    assert (clustered.status, clustered.n_clusters) == ("inconclusive", 600)
    assert run(repeated, ["sex"], min_ratio=0.9).status == "fail"


@pytest.mark.parametrize("has_labels", [False, True])
def test_among_several_decisions_the_gap_is_that_of_the_favourable_one(has_labels):
    sex, draw = np.repeat(["f", "m"], 4000), np.arange(8000) % 100
    stage = np.where(
        draw < 30, "Hired", np.where(draw < np.where(sex == "f", 40, 70), "Withdrew", "Rejected")
    )
    y = np.where(draw < 30, "Hired", "Rejected") if has_labels else None
    if has_labels:
        y = np.where(draw > 95, "Withdrew", y)
    options = {"sensitive_features": sex, "tolerance": 0.1}
    named, unnamed = (audit_predictions(y, stage, pos_label=label, **options) for label in ("Hired", None))
    assert (named.gap, named.status, named.gaps["gap"].max(), unnamed.status) == (0, "pass", 0, "fail")
    same = fairness_gap(y, stage, sensitive_features=sex, constraint=named.constraint, pos_label="Hired")
    assert same == 0
    even = np.where(draw < 30, "Hired", "Rejected")
    row = compare({"a": stage, "b": even}, None, y, pos_label="Hired", **options).table.loc["b"]
    assert row["gap_difference_low"] > -0.01 and not row["fairer"]
