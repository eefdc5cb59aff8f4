"""The figures of a continuous outcome, and the overlap that controls leave."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS

from sklearn_fairsift._data import read_sample
from sklearn_fairsift._stats import (
    ContingencyTable,
    Controls,
    Disparity,
    RateDefinitions,
    group_quantiles,
    mean_disparity,
    quartile_shares,
    unmatched_share,
)

pytestmark = pytest.mark.filterwarnings("error")


def rows_of(groups, **options):
    n_rows = len(options["group_probabilities"] if groups is None else groups)
    sample = read_sample(None, np.arange(n_rows) % 2, groups, missing_groups="ignore", **options)
    return ContingencyTable.from_rows(sample)


def test_the_ratio_of_means_has_fiellers_interval():
    rng, groups = np.random.default_rng(0), np.arange(4000) % 2
    pay = rng.lognormal(10 + 0.2 * groups, 0.5)
    ratio = mean_disparity(rows_of(groups), pay).ratio()
    low, high = pay[groups == 0], pay[groups == 1]
    assert ratio.value == pytest.approx(low.mean() / high.mean())
    for limit in ratio.interval:
        t = (low.mean() - limit * high.mean()) / np.hypot(stats.sem(low), limit * stats.sem(high))
        assert abs(t) == pytest.approx(stats.t.isf(0.025, 1999))


def test_the_adjusted_ratio_is_that_of_a_regressions_mean_predictions():
    rng, groups = np.random.default_rng(0), np.arange(3000) % 2
    years = rng.uniform(0, 20, 3000) + 3 * groups
    pay = 30_000 + 1000 * years + 2000 * groups + rng.normal(0, 3000, 3000)
    fit = OLS(pay, np.c_[np.ones(3000), groups, years]).fit()
    low, high = fit.predict([[1, 0, years.mean()], [1, 1, years.mean()]])
    ratio = mean_disparity(rows_of(groups), pay, controls=Controls({}, {"years": years})).ratio()
    assert ratio.value == pytest.approx(low / high)


@pytest.mark.parametrize(
    "design", ["plain", "weights", "clusters", "controls", "probabilities", "group only"]
)
def test_coverage_of_the_ratio_of_means(design):
    rng, people, covered = np.random.default_rng(0), np.arange(600) // 3, []
    for _ in range(200):
        chances = rng.beta(0.4, 0.4, 600)
        groups = (rng.random(600) < chances).astype(int)
        noise, years = rng.lognormal(0, 0.4, 600), rng.random(600)
        options = {"sample_weight": rng.lognormal(0, 0.5, 600)} if design == "weights" else {}
        if design == "clusters":
            groups, noise, options = groups[people], noise[people], {"clusters": people}
        rows = rows_of(groups, **options)
        if design in ("probabilities", "group only"):
            rows = rows_of(None, group_probabilities=np.c_[1 - chances, chances])
        pay = (1 + years) * noise * np.where(groups, 0.8, 1)
        controls = Controls({}, {"years": years}) if design == "controls" else None
        options = {"assume_group_only": design == "group only", "with_bounds": False}
        low, high = mean_disparity(rows, pay, controls=controls, **options).ratio().interval
        covered.append(low <= 0.8 <= high)
    assert np.mean(covered) >= 0.91


def test_fixed_effects_are_dummies_in_the_regression():
    rng, groups = np.random.default_rng(0), np.arange(2000) % 2
    job = rng.integers(6, size=2000) + groups
    pay = rng.normal(size=7)[job] + 0.5 * groups + rng.normal(size=2000)
    controls = Controls({}, {"job": job * 1.0}, {"job": job}).take(slice(None))
    gap = mean_disparity(rows_of(groups), pay, controls=controls).gap()
    assert gap.value == pytest.approx(OLS(pay, np.c_[groups, np.eye(7)[job]]).fit().params[0])


def test_bounds_on_the_mean_of_an_indicator_are_those_on_its_rate():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.5, 0.5, 5000)
    selected = (rng.random(5000) < 0.3 + 0.2 * chances).astype(int)
    rows = rows_of(None, group_probabilities=np.c_[1 - chances, chances], sample_weight=rng.random(5000))
    of_rates = Disparity.from_table(rows.with_outputs(selected, 2), RateDefinitions.overall(np.eye(2)[1:]))
    of_means = mean_disparity(rows, selected * 1.0)
    np.testing.assert_allclose(of_means.bounds.values, of_rates.bounds.values)
    np.testing.assert_allclose(of_means.bounds.covariance, of_rates.bounds.covariance)
    assert of_means.ratio().bound == pytest.approx(of_rates.ratio().bound, abs=0.01)


def test_a_mean_of_too_few_people_is_missing():
    groups = np.repeat([0, 1, 2], [50, 50, 3])
    disparity = mean_disparity(rows_of(groups), np.arange(103.0), min_people=5)
    assert disparity.uncovered.tolist() == [2] and disparity.ratio().value == pytest.approx(24.5 / 74.5)


@given(st.integers(0, 2**32), st.integers(3, 60))
def test_quantiles_are_numpys_and_whole_weights_repeat_rows(seed, n_rows):
    rng, groups = np.random.default_rng(seed), np.arange(n_rows) % 3
    values = rng.integers(20, size=n_rows) * 1.0
    weights = np.r_[1, 1, 1, rng.integers(4, size=n_rows - 3)]
    rows = rows_of(groups, sample_weight=weights / 7)
    repeated = [values[groups == g].repeat(weights[groups == g]) for g in range(3)]
    expected = [np.quantile(own, [0.25, 0.5, 0.75], method="averaged_inverted_cdf") for own in repeated]
    np.testing.assert_allclose(group_quantiles(rows, values, [0.25, 0.5, 0.75]).T, expected)


def test_quartile_shares_are_a_crosstab_of_the_rows_whose_group_is_known():
    rng = np.random.default_rng(0)
    groups = np.r_[rng.integers(3, size=400), np.full(50, np.nan)]
    pay = rng.normal(np.nan_to_num(groups, nan=9))
    expected = pd.crosstab(pd.qcut(pay[:400], 4), groups[:400], normalize="index")
    np.testing.assert_allclose(quartile_shares(rows_of(groups), pay), expected)


def test_ties_across_a_quartile_boundary_are_split_in_proportion():
    groups, pay = np.array([0, 0, 0, 1, 1, 1, 1, 1]), np.array([1.0, 1, 1, 1, 2, 3, 4, 5])
    np.testing.assert_allclose(quartile_shares(rows_of(groups), pay)[:, 0], [0.75, 0.75, 0, 0])


def test_probabilities_estimate_the_medians_and_the_quartile_shares():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.5, 0.5, 40_000)
    groups = (rng.random(40_000) < chances).astype(int)
    pay = rng.normal(groups)
    rows = rows_of(None, group_probabilities=np.c_[1 - chances, chances])
    assert np.ptp(group_quantiles(rows, pay, [0.5])) == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(quartile_shares(rows, pay), quartile_shares(rows_of(groups), pay), atol=0.03)


def test_the_share_of_each_group_without_a_counterpart():
    groups = np.repeat([0, 1], 10_000)
    job = np.where(np.arange(20_000) % 10_000 < 800, 2, groups)

    def share(groups, levels=None, numbers=None, *, crossed=True, **options):
        return unmatched_share(
            rows_of(groups, **options), Controls(levels or {}, numbers or {}), crossed=crossed
        )

    np.testing.assert_allclose(share(groups, {"job": job}), [0.92, 0.92])
    np.testing.assert_allclose(share(groups, {"job": job}, sample_weight=1.0 + 22 * (job == 2)), [1 / 3] * 2)
    one_swapped = np.r_[groups[:9999], 1, groups[10_000:-1], 0]
    assert share(one_swapped, {"job": job}).min() > 0.9
    assert share(np.where(np.arange(20_000) % 2 & (job == 0), np.nan, groups), {"job": job})[0] > 0.8

    rng = np.random.default_rng(0)
    assert share(groups, numbers={"years": rng.uniform(0, 10, 20_000) + 9.5 * groups}).min() > 0.7
    site = rng.integers(2, size=20_000)
    confounded = {"site": site, "shift": site ^ groups}
    np.testing.assert_allclose(share(groups, confounded), 1)
    np.testing.assert_allclose(share(groups, confounded, crossed=False), 0)


@pytest.mark.parametrize("minority", [0.5, 0.005])
def test_ordinary_controls_leave_everyone_a_counterpart(minority):
    rng = np.random.default_rng(0)
    groups = (rng.random(50_000) < minority).astype(int)
    controls = Controls({"grade": rng.integers(5, size=50_000)}, {"years": rng.normal(groups)})
    np.testing.assert_allclose(unmatched_share(rows_of(groups), controls, crossed=True), 0, atol=0.01)
