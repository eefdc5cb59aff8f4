"""Groups compared at like values of legitimate factors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from sklearn_fairsift import audit_predictions


def staff(n_rows, seed=0, penalty=0.0):
    """Women hold the lower grades, where promotion is rarer. ``penalty`` lowers their chance in each."""
    rng = np.random.default_rng(seed)
    is_woman = rng.random(n_rows) < 0.5
    grade, tenure = rng.binomial(3, np.where(is_woman, 0.3, 0.7)), rng.normal(10 - 2 * is_woman, 3)
    columns = {"sex": np.where(is_woman, "f", "m"), "grade": grade, "tenure": tenure}
    columns["promoted"] = rng.random(n_rows) < 0.2 + 0.15 * grade - penalty * is_woman
    columns["pay"] = (
        30_000 + 4000 * grade**2 + 500 * tenure - 1500 * is_woman + rng.normal(0, 2000 + 1000 * grade)
    )
    return pd.DataFrame(
        columns | {"weight": rng.lognormal(0, 0.5, n_rows), "team": rng.integers(400, size=n_rows)}
    )


def run(log, outcome="promoted", controls="grade", **options):
    return audit_predictions(
        None, log[outcome], sensitive_features=log["sex"], controls=log[controls], **options
    )


def standardised(log, weights=1.0):
    log = log.assign(weight=weights, hit=log["promoted"] * weights)
    sums = log.groupby(["grade", "sex"])[["hit", "weight"]].sum().unstack().dropna()
    return np.average(sums["hit"] / sums["weight"], axis=0, weights=sums["weight"].sum(axis=1))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_rates_are_standardised_over_the_levels_that_the_groups_share(is_weighted):
    log = staff(4000, penalty=0.1)
    log.loc[(log["sex"] == "m") & (log.index < 200), "grade"] = 9
    weights = log["weight"] if is_weighted else None
    report, rates = run(log, sample_weight=weights), standardised(log, log["weight"] if is_weighted else 1.0)
    raw = audit_predictions(None, log["promoted"], sensitive_features=log["sex"], sample_weight=weights)
    np.testing.assert_allclose(report.by_group["adjusted_selection_rate"], rates)
    assert (report.gap, report.impact_ratio) == pytest.approx((rates[1] - rates[0], rates[0] / rates[1]))
    assert (report.raw_gap, report.raw_impact_ratio_interval) == (raw.gap, raw.impact_ratio_interval)
    assert report.by_group["unmatched"].tolist() == [0, report.n_unmatched] == [0, (log["grade"] == 9).sum()]
    assert report.by_group["adjusted_impact_ratio"].tolist() == [report.impact_ratio, 1]


@pytest.mark.parametrize(("penalty", "status"), [(0, "pass"), (0.15, "fail")])
def test_the_status_is_that_within_grades(penalty, status):
    report = run(staff(20_000, penalty=penalty), min_ratio=0.8, tolerance=0.05)
    assert report.status == status and report.raw_impact_ratio_interval[1] < 0.8


def test_a_group_in_one_grade_hides_nothing_in_the_others():
    log = staff(20_000)
    log.loc[(log["sex"] == "f") & (log["grade"] > 1), "promoted"] = False
    log.loc[(log["sex"] == "f") & (log["grade"] == 0) & (log.index % 2 == 0), "sex"] = "x"
    report = run(log, min_ratio=0.8)
    assert (report.status, report.ratio_pair.lower, report.ratio_pair.higher) == ("fail", "f", "m")


@pytest.mark.parametrize(("outcome", "task"), [("promoted", "auto"), ("pay", "regression")])
def test_groups_that_share_no_level_cannot_pass(outcome, task):
    log = staff(2000)
    report = run(log.assign(grade=log["sex"]), outcome, tolerance=1, task=task)
    assert (report.status, report.n_unmatched) == ("inconclusive", 2000) and np.isnan(report.gap)


def test_error_rates_are_standardised_within_their_class():
    log = staff(6000, penalty=0.1)
    deserves = np.random.default_rng(1).random(6000) < 0.2 + 0.2 * log["grade"]
    report = audit_predictions(
        deserves, log["promoted"], sensitive_features=log["sex"], controls=log["grade"]
    )
    rates = [standardised(log[deserves]), standardised(log[~deserves])]
    np.testing.assert_allclose(report.by_group[["adjusted_tpr", "adjusted_fpr"]].T, rates)
    assert report.gap == pytest.approx(np.ptp(rates, axis=1).max())


def test_a_rate_that_bends_with_a_numeric_control_is_not_taken_for_a_gap():
    log = staff(40_000)
    log["promoted"] = np.random.default_rng(1).random(len(log)) < expit(2 * (log["tenure"] - 13))
    report = run(log, controls="tenure", tolerance=0.015)
    assert report.status == "pass" and report.raw_gap > 0.1 and report.numeric_controls == ["tenure"]


@pytest.mark.parametrize("kind", ["plain", "weighted", "clustered"])
def test_the_pay_gap_equals_statsmodels(kind):
    log = staff(5000)
    options = {"weighted": {"sample_weight": log["weight"]}, "clustered": {"clusters": log["team"]}}.get(
        kind, {}
    )
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": log["team"]}}
        if kind == "clustered"
        else {"cov_type": "HC1"}
    )
    fit = smf.wls("pay ~ sex + C(grade) + tenure", log, weights=options.get("sample_weight", 1)).fit(**errors)
    report = run(log, "pay", ["grade", "tenure"], task="regression", tolerance=500, **options)
    assert report.gap == pytest.approx(fit.params["sex[T.m]"])
    assert report.gap_interval == pytest.approx(
        fit.conf_int().loc["sex[T.m]"].tolist(), abs=0.02 * fit.bse["sex[T.m]"]
    )
    assert (report.status, report.gap_pair) == ("fail", ("mean", None, "m", "f"))
    means = report.by_group["adjusted_mean"]
    assert report.impact_ratio == pytest.approx(means["f"] / means["m"])
    assert report.raw_gap == pytest.approx(np.ptp(report.by_group["mean_prediction"]))


def test_controls_as_people_type_them_give_the_same_gap():
    log = staff(3000).round({"tenure": 2})
    typed = log.assign(
        grade=[f"{'Gg'[i % 2]}{g} " for i, g in enumerate(log["grade"])],
        tenure=log["tenure"].map("{:.2f}%".format),
    )
    gaps = [run(each, "pay", ["grade", "tenure"], task="regression").gap for each in (log, typed)]
    assert gaps[0] == pytest.approx(gaps[1])


def test_bad_controls():
    log = staff(500)
    good = {
        "y_true": None,
        "y_pred": log["promoted"],
        "sensitive_features": log["sex"],
        "controls": log["grade"],
    }
    for change, message in [
        ({"controls": log["grade"].shift(2)}, "'grade' has 2 missing"),
        ({"controls": log["tenure"].shift(2)}, "'tenure' contains NaN"),
        ({"controls": ["grade"]}, "Pass the column itself"),
        ({"controls": log["grade"][::-1]}, "reordering"),
        (
            {"sensitive_features": None, "group_probabilities": pd.get_dummies(log["sex"])},
            "need known groups",
        ),
        ({"sensitive_features": log.index % 101}, "limit is 100 groups"),
        ({"tolerance": 5}, "not a percentage"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit_predictions(**good | change)


def jobs(n_rows=6000):
    """Women apply for the easy jobs, and in each job are hired at two thirds of the men's rate."""
    rng = np.random.default_rng(0)
    job = rng.integers(30, size=n_rows)
    is_woman = rng.random(n_rows) < np.where(job % 2, 0.2, 0.8)
    hired = rng.random(n_rows) < np.where(job % 2, 0.3, 0.6) * np.where(is_woman, 2 / 3, 1)
    return pd.DataFrame({"sex": np.where(is_woman, "f", "m"), "grade": job, "promoted": hired})


@pytest.mark.parametrize(
    "code",
    [lambda j: 110 + 310 * j, lambda j: 110.0 + 310 * j, lambda j: f"1.{j + 1}", lambda j: f"15.{j + 10}"],
    ids=["whole", "float", "1.1 and 1.10", "15.20"],
)
def test_codes_are_levels_however_they_are_typed(code):
    log = jobs()
    report = run(log.assign(grade=log["grade"].map(code)), min_ratio=0.8)
    np.testing.assert_allclose(report.by_group["adjusted_selection_rate"], standardised(log))
    assert (report.status, report.numeric_controls) == ("fail", [])


def test_codes_that_look_like_dates_are_levels():
    log = jobs()
    report = run(log.assign(grade=[f"{1 + j % 10}-{1 + j // 10}-10" for j in log["grade"]]))
    np.testing.assert_allclose(report.by_group["adjusted_selection_rate"], standardised(log))


def test_text_with_decimals_is_a_number_only_if_its_values_seldom_recur():
    log = jobs()
    assert run(log.assign(grade=[f"{i / 100:.2f}" for i in log.index])).numeric_controls == ["grade"]
    codes = np.where(log.index % 10, log["grade"], 30 + log.index // 10)
    with pytest.raises(ValueError, match="'grade' may hold codes or a quantity"):
        run(log.assign(grade=[f"{11 + code / 100:.2f}" for code in codes]))


def test_a_control_is_a_number_only_where_its_levels_would_be_too_small():
    log = staff(2000).assign(
        salary=lambda log: log["pay"].round(), start=pd.date_range("2020", periods=50).repeat(40)
    )
    assert run(log, controls=["grade", "salary", "start"]).numeric_controls == ["salary", "start"]
    with pytest.raises(ValueError, match="'salary' may hold codes or a quantity"):
        run(log.astype({"salary": str}), controls="salary")


def pay_by_years(decimals):
    rng = np.random.default_rng(0)
    is_woman = rng.random(6000) < 0.5
    years = (rng.uniform(5, 35, 6000) + 5 * is_woman).round(decimals)
    pay = 40_000 + 1000 * years - 5000 * is_woman + rng.normal(0, 2000, 6000)
    return pd.DataFrame({"sex": is_woman, "years": years, "pay": pay, "promoted": pay > 60_000})


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("sentinels", [[9999], [-999] * 6 + [9999] * 6, [-999] * 1200], ids=len)
def test_sentinels_in_a_numeric_control_are_refused(decimals, sentinels):
    log = pay_by_years(decimals)
    log.loc[: len(sentinels) - 1, "years"] = sentinels
    for outcome, task in (("pay", "regression"), ("promoted", "auto")):
        with pytest.raises(ValueError, match=f"'years' has .*999.* in {len(sentinels):,} rows"):
            run(log, outcome, "years", task=task)
    assert run(log[len(sentinels) :], "pay", "years", task="regression").gap == pytest.approx(5000, abs=200)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_tail_is_no_sentinel(seed):
    log, rng = pay_by_years(1), np.random.default_rng(seed)
    log = log.assign(
        sales=rng.lognormal(10, 1.5, 6000), bonus=rng.lognormal(8, 1, 6000) * (log.index % 10 == 0)
    )
    report = run(log, "pay", ["years", "sales", "bonus"], task="regression")
    assert report.gap == pytest.approx(5000, abs=200)


def segregated(shared, n_rows=20_000):
    """Only the clerks' job has both sexes. They are treated alike there, and nowhere else."""
    rng, is_woman = np.random.default_rng(0), np.arange(n_rows) % 2 == 0
    is_shared = rng.random(n_rows) < shared
    job = np.where(is_shared, "clerk", np.where(is_woman, "nurse", "driver"))
    hired = rng.random(n_rows) < np.where(is_shared, 0.5, np.where(is_woman, 0.05, 0.6))
    pay = 30_000 + 9000 * (job == "driver") + rng.normal(0, 500, n_rows)
    return pd.DataFrame({"sex": np.where(is_woman, "f", "m"), "grade": job, "promoted": hired, "pay": pay})


@pytest.mark.parametrize(("outcome", "task"), [("promoted", "auto"), ("pay", "regression")])
@pytest.mark.parametrize(("shared", "status"), [(0.08, "inconclusive"), (0.6, "inconclusive"), (0.9, "pass")])
def test_a_pass_needs_a_counterpart_for_most_of_each_group(outcome, task, shared, status):
    log = segregated(shared)
    report = run(log, outcome, min_ratio=0.8, task=task, periods=log.index // 10_000)
    assert report.status == status and set(report.by_period["status"]) <= {status, "inconclusive"}
    np.testing.assert_allclose(report.by_group["unmatched_share"], 1 - shared, atol=0.02)
    assert ("rules out a pass" in str(report)) == (status != "pass") and report.rows_needed is None


def test_poor_overlap_hides_no_failure_and_excuses_a_rare_group():
    log = segregated(0.3)
    log["promoted"] &= (log["sex"] == "m") | (log.index % 4 == 0)
    assert run(log, min_ratio=0.8).status == "fail"
    log = segregated(1)
    log.loc[:99, ["sex", "grade"]] = "x", "pilot"
    assert run(log, min_ratio=0.8).status == "inconclusive"
    excused = run(log, min_ratio=0.8, min_group_share=0.02)
    assert excused.status == "pass" and "rules out" not in str(excused)


def test_a_numeric_control_without_overlap_cannot_pass():
    log = staff(20_000)
    log["tenure"] += 15 * (log["sex"] == "m")
    assert run(log, "pay", "tenure", task="regression", tolerance=1e6).status == "inconclusive"


@pytest.mark.parametrize("rare_share", [0.03, 0.1, 0.3])
def test_whole_number_codes_are_allowed_for_beside_rare_ones(rare_share):
    log, rng = jobs(20_000), np.random.default_rng(1)
    is_rare = rng.random(len(log)) < rare_share
    log["grade"] = np.where(is_rare, rng.integers(1000, 9000, len(log)), 1000 + 270 * log["grade"])
    log.loc[is_rare, "promoted"] = rng.random(is_rare.sum()) < np.where(log["sex"][is_rare] == "f", 0.3, 0.45)
    report = run(log, min_ratio=0.8)
    assert report.status == "fail" and report.impact_ratio == pytest.approx(2 / 3, abs=0.04)


@pytest.mark.parametrize(("outcome", "task"), [("promoted", "auto"), ("pay", "regression")])
def test_groups_that_meet_only_their_own_kind_cannot_pass(outcome, task):
    log = segregated(0.08)
    log["sex"] += np.where(log.index % 4 < 2, " north", " south")
    report = run(log, outcome, min_ratio=0.6, task=task)
    assert report.status == "inconclusive" and report.n_unmatched == 0
    np.testing.assert_allclose(report.by_group["unmatched_share"], 0.92, atol=0.02)


@pytest.mark.parametrize(("n_jobs", "rare_share"), [(60, 0.4), (3000, 0)])
def test_whole_number_codes_are_allowed_for_however_many_or_rare(n_jobs, rare_share):
    rng = np.random.default_rng(0)
    job = np.where(
        rng.random(20_000) < rare_share, rng.integers(4000, size=20_000), rng.integers(n_jobs, size=20_000)
    )
    standing = rng.random(4000)[job]
    is_woman = rng.random(20_000) < 0.1 + 0.8 * standing
    log = pd.DataFrame({"sex": is_woman, "grade": 1000 + 7 * job})
    log["promoted"] = rng.random(20_000) < 0.16 + 0.75 * standing - 0.15 * is_woman
    log["pay"] = 40_000 + 20_000 * standing - 5000 * is_woman + rng.normal(0, 2000, 20_000)
    report = run(log, tolerance=0.1)
    assert report.status == "fail" and report.gap == pytest.approx(0.15, abs=0.025)
    assert run(log, "pay", task="regression").gap == pytest.approx(5000, rel=0.1)


def test_pay_within_thousands_of_job_titles_is_the_within_estimator():
    rng = np.random.default_rng(0)
    job = rng.integers(3000, size=20_000)
    is_woman = rng.random(20_000) < 0.3 + 0.4 * (job % 2)
    log = pd.DataFrame({"sex": 1 * is_woman, "pay": job % 2 - 0.2 * is_woman + rng.normal(size=20_000)})
    within = log - log.groupby(job).transform("mean")
    fit = smf.ols("pay ~ sex - 1", within).fit(cov_type="HC0")
    error = fit.bse["sex"] * np.sqrt(len(log) / (len(log) - len(set(job)) - 1))
    report = run(log.assign(grade=pd.Categorical(job)), "pay", task="regression")
    assert report.gap == pytest.approx(-fit.params["sex"])
    assert np.ptp(report.gap_interval) == pytest.approx(2 * 1.96 * error, rel=0.005)


def test_a_quantity_of_whole_numbers_can_pass_with_a_small_group():
    rng = np.random.default_rng(0)
    score = rng.integers(300, 850, 4000)
    log = pd.DataFrame({"sex": rng.random(4000) < 0.08, "grade": score, "pay": rng.normal(score, 30)})
    report = run(log, "pay", task="regression", min_ratio=0.95)
    assert (report.numeric_controls, report.status) == (["grade"], "pass")


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize(
    ("sentinel", "n_rows"), [(99, 40), (0, 60), (999, 1), (-1, 600), (-9, 12), (-99, 4000), (9999, 4000)]
)
def test_any_sentinel_leaves_the_gap_or_is_refused(decimals, sentinel, n_rows):
    log = pay_by_years(decimals)
    log.loc[: n_rows - 1, "years"] = sentinel
    if sentinel in (99, 0):
        without = run(log[n_rows:], "pay", "years", task="regression").gap
        assert run(log, "pay", "years", task="regression").gap == pytest.approx(without, rel=0.02)
    else:
        with pytest.raises(ValueError, match=f"'years' has {sentinel}.* in {n_rows:,} rows"):
            run(log, "pay", "years", task="regression")


def test_a_bonus_that_most_do_not_get_is_no_sentinel():
    log = pay_by_years(1)
    log["bonus"] = np.random.default_rng(1).normal(5000, 100, len(log)) * (log.index % 4 == 0)
    assert run(log, "pay", ["years", "bonus"], task="regression").gap == pytest.approx(5000, abs=200)


def test_the_share_with_no_counterpart_is_shown_only_if_there_is_one():
    assert "share with no counterpart" in str(run(segregated(0.9)))
    assert "share with no counterpart" not in str(run(segregated(1)))
