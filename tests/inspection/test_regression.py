from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from sklearn_fairsift.inspection import audit, audit_predictions

rng = np.random.default_rng(0)
GROUPS = rng.choice(["a", "b", "c"], 900)
X = rng.normal(size=(900, 1)).round(1) + (GROUPS == "c")[:, None]
Y = (40 + 5 * X[:, 0] + rng.normal(size=900)).round()


def test_a_regressor_is_measured_by_distance_and_errors():
    model = LinearRegression().fit(X, Y)
    report, predicted = audit(model, X, Y, sensitive_features=GROUPS, tolerance=0.1), model.predict(X)
    parts = {group: predicted[group == GROUPS] for group in "abc"}
    assert report.gap == pytest.approx(
        max(stats.ks_2samp(a, b).statistic for a, b in combinations(parts.values(), 2))
    )
    assert (report.status, report.gap_pair.higher) == ("fail", "c")
    assert report.r2 == pytest.approx(model.score(X, Y))
    for group, own in parts.items():
        true = Y[group == GROUPS]
        expected = [
            np.mean(own - true),
            metrics.mean_absolute_error(true, own),
            metrics.root_mean_squared_error(true, own),
        ]
        assert report.by_group.loc[group, ["mean_error", "mae", "rmse"]].tolist() == pytest.approx(expected)
        limits = report.by_group.loc[group, ["mean_error_low", "mean_error_high"]].tolist()
        assert limits == pytest.approx(stats.ttest_1samp(own - true, 0).confidence_interval())
    pd.testing.assert_frame_equal(
        audit_predictions(Y, predicted, sensitive_features=GROUPS).gaps, report.gaps
    )
    assert "Kolmogorov-Smirnov" in report.to_html() and report.to_dict()["accuracy"] is None


def test_a_weight_moves_the_distance_as_repeats_do():
    weights, options = np.arange(900) % 3, {"task": "regression", "tolerance": 0.4}
    weighted = audit_predictions(None, Y, sensitive_features=GROUPS, sample_weight=weights, **options)
    repeated = audit_predictions(
        None, Y.repeat(weights), sensitive_features=GROUPS.repeat(weights), **options
    )
    assert weighted.gap == pytest.approx(repeated.gap)
    assert np.ptp(weighted.gap_interval) > np.ptp(repeated.gap_interval)
    assert weighted.rows_needed > 0


def test_a_small_group_is_left_out_and_named():
    groups = np.where(np.arange(900) < 5, "few", GROUPS)
    report = audit_predictions(None, Y, sensitive_features=groups, task="regression", min_cell_size=30)
    assert report.gap == audit_predictions(None, Y[5:], sensitive_features=groups[5:], task="regression").gap
    assert "left out for few" in report.caveats[0]
    with pytest.raises(ValueError, match="pos_label applies to decisions"):
        audit_predictions(None, Y, sensitive_features=groups, task="regression", pos_label=1)


@pytest.mark.parametrize("shift", [0, 0.5])
def test_coverage(shift):
    rng, groups, truth = np.random.default_rng(0), np.arange(300) % 3, 2 * stats.norm.cdf(shift / 2) - 1
    samples = rng.normal(size=(40, 300)) + shift * (groups == 0)
    reports = [audit_predictions(None, f, sensitive_features=groups, task="regression") for f in samples]
    assert np.mean([r.gap_interval[0] <= truth <= r.gap_interval[1] for r in reports]) >= 0.93


def test_pay_has_its_ratio_of_means_its_median_gap_and_its_quartile_bands():
    pay = pd.Series(np.random.default_rng(1).lognormal(10.5 + 0.3 * (GROUPS == "c"), 0.3), name="salary")
    report = audit_predictions(None, pay, task="regression", sensitive_features=GROUPS, min_ratio=0.9)
    means, medians = pay.groupby(GROUPS).mean(), pay.groupby(GROUPS).median()
    assert (report.impact_ratio, report.median_gap) == pytest.approx(
        (means.min() / means.max(), np.ptp(medians))
    )
    np.testing.assert_allclose(report.by_group["impact_ratio"], means / means.max())
    np.testing.assert_allclose(report.by_quartile, pd.crosstab(pd.qcut(pay, 4), GROUPS, normalize="index"))
    assert report.by_quartile.index.tolist() == ["lower", "lower middle", "upper middle", "upper"]
    assert report.verdict.startswith("Fail: the ratio of mean salary is 0.7")
    assert "median salary" in str(report) and "prediction" not in str(report) + report.to_html()
    against = audit_predictions(None, pay, task="regression", sensitive_features=GROUPS, reference="a")
    np.testing.assert_allclose(against.by_group["impact_ratio"], means / means["a"])


def test_the_median_gap_leaves_out_the_groups_that_the_gap_does():
    groups = np.where(np.arange(900) < 9, "few", GROUPS)
    pay = np.where(groups == "few", 1e6, Y)
    report = audit_predictions(None, pay, task="regression", sensitive_features=groups, min_group_share=0.02)
    assert report.median_gap == np.ptp(pd.Series(pay).groupby(groups).median().drop("few"))


def test_means_below_zero_have_no_ratio_and_cannot_pass_one():
    report = audit_predictions(None, Y - 42, task="regression", sensitive_features=GROUPS, min_ratio=0.1)
    assert np.isnan(report.impact_ratio) and report.status == "inconclusive" and "nan" not in str(report)


def test_the_median_gap_is_between_the_groups_that_are_compared():
    groups = np.repeat(["a", "b", "c"], [60, 30, 10])
    pay = np.random.default_rng(0).normal(np.repeat([5, 6, 9], [60, 30, 10]))
    medians = pd.Series(pay).groupby(groups).median()

    def median_gap(share):
        options = {"sensitive_features": groups, "task": "regression", "min_group_share": share}
        return audit_predictions(None, pay, **options).median_gap

    assert median_gap(0) == pytest.approx(medians["c"] - medians["a"])
    assert median_gap(0.2) == pytest.approx(medians["b"] - medians["a"])
    assert np.isnan(median_gap(0.4))
