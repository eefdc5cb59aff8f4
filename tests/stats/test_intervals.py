import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sklearn_fairsift._data import read_sample
from sklearn_fairsift._stats import (
    ContingencyTable,
    Disparity,
    RateDefinitions,
    Rates,
    chance_gap,
    group_rates,
    rate_limits,
)
from sklearn_fairsift._stats._intervals import gap_limits, greatest_ratios, least_ratios, observed_gap

SELECTED = RateDefinitions.overall(np.array([[0.0, 1.0]]))
UNEVEN = np.maximum(1, 2000 // np.arange(1, 101) ** 2)


@pytest.mark.parametrize(
    ("sizes", "truth"),
    [
        ([[500, 500]] * 2, [[0.7, 0.7], [0.1, 0.1]]),
        ([[500, 500]] * 2, [[0.7, 0.6], [0.1, 0.1]]),
        ([[10, 2000]] * 2, [[0.75, 0.99], [0.02, 0.02]]),
        ([[15, 15]] * 2, [[0.97, 0.4], [0.02, 0.02]]),
        ([[900, 60, 5, 2, 1] * 2] * 2, [[0.98], [0.02]]),
        ([UNEVEN] * 2, [[0.8], [0.05]]),
        ([[50] * 100] * 2, [[0.8], [0.05]]),
        ([[50] * 100] * 2, [[0.9, 0.4] * 50, [0.05] * 100]),
    ],
)
def test_coverage(sizes, truth):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    gap = np.ptp(truth, axis=1).max()
    limits = [gap_limits(Rates(rng.binomial(sizes, truth) / sizes, sizes, sizes)) for _ in range(200)]
    assert np.mean([low.size <= gap <= high.size for low, high in limits]) >= 0.93


def test_large_cells_give_the_normal_interval():
    rates, sizes = np.array([[0.7, 0.6]]), np.array([[40_000, 10_000]])
    error = np.sqrt((rates * (1 - rates) / sizes).sum())
    low, high = gap_limits(Rates(rates, sizes, sizes))
    assert low.size == pytest.approx(0.1 - stats.norm.isf(0.025 / 2) * error, abs=1e-4)
    assert high.size == pytest.approx(0.1 + stats.norm.isf(0.025) * error, abs=1e-4)


@given(st.integers(0, 2**32), st.integers(2, 6), st.sampled_from([2, 30, 5000]))
def test_the_limits_hold_the_observed_gap(seed, n_groups, most):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, size=(2, n_groups))
    rates = rng.integers(sizes + 1) / sizes
    (low, high), seen = gap_limits(Rates(rates, sizes, sizes)), observed_gap(Rates(rates, sizes, sizes))
    assert low.size < seen.size == np.ptp(rates, axis=1).max() <= high.size
    assert seen.higher != seen.lower


def test_rate_limits():
    low, high = rate_limits(np.array([0.3, 0, 1, np.nan]), np.array([20, 20, 20, 0]))
    assert (low[0], high[0]) == pytest.approx(stats.beta(6.5, 14.5).interval(0.95))
    for i, hits in ((1, 0), (2, 20)):
        assert (low[i], high[i]) == pytest.approx(tuple(stats.binomtest(hits, 20).proportion_ci()))
    assert np.isnan([low[3], high[3]]).all()


def test_the_chance_gap_of_two_groups_is_a_half_normals_median():
    rates, sizes = np.array([[0.2, 0.6, np.nan]]), np.array([[3000, 1000, 0]])
    expected = stats.halfnorm.median() * np.sqrt(0.3 * 0.7 * (1 / 3000 + 1 / 1000))
    assert chance_gap([Rates(rates, sizes, sizes)], np.random.default_rng(0)) == pytest.approx(
        expected, rel=0.06
    )


@given(st.integers(0, 2**32), st.sampled_from([2, 5, 40]), st.sampled_from([2, 30, 5000]))
def test_the_upper_limit_is_the_largest_over_all_pairs(seed, n_groups, most):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, size=(1, n_groups))
    rates = rng.integers(sizes + 1) / sizes
    low, high = rate_limits(rates, sizes)
    pairs = rates.T - rates + np.hypot((high - rates).T, rates - low)
    assert gap_limits(Rates(rates, sizes, sizes))[1].size == pytest.approx(
        pairs[~np.eye(n_groups, dtype=bool)].max()
    )


@given(st.integers(0, 2**32), st.sampled_from([3, 5000]))
def test_ratio_limits_among_many_groups_are_the_extremes_over_all_pairs(seed, most):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, size=(1, 25))
    rates = Rates(rng.integers(sizes + 1) / sizes, sizes, sizes).without(np.arange(25) == 3)
    pairs = rates.paired(np.argwhere(~np.eye(25, dtype=bool)))
    for limits in (least_ratios, greatest_ratios):
        expected = np.fmin.reduce(limits(pairs, 0.025)[:, 0].reshape(25, 24), axis=1)
        np.testing.assert_allclose(limits(rates, 0.025)[0], expected)


@pytest.mark.parametrize("kind", ["plain", "weighted", "probabilities", "people", "teams"])
@pytest.mark.parametrize("truth", [(0.3, 0.5), (0.1, 0.1)])
def test_coverage_of_selection_rates(kind, truth):
    """A person has ten rows and one group. Each of twelve teams has both groups, and favours one."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        chance, draws = rng.beta(0.7, 1.3, 1000), rng.random(1000)
        options = {"sensitive_features": (groups := (rng.random(1000) > chance) * 1)}
        if kind == "weighted":
            options["sample_weight"] = rng.lognormal(size=1000)
        if kind == "probabilities":
            options = {"group_probabilities": np.c_[chance, 1 - chance]}
        if kind == "people":
            groups = groups[:100].repeat(10)
            options = {"sensitive_features": groups, "clusters": np.arange(1000) // 10}
            draws = np.where(rng.random(1000) < 0.7, rng.random(100).repeat(10), draws)
        if kind == "teams":
            options["clusters"] = np.arange(1000) % 12
            draws = np.where(rng.random(1000) < 0.3, abs(groups - rng.random(12)[options["clusters"]]), draws)
        selected = (draws < np.array(truth)[groups]) * 1
        sample = read_sample(None, selected, options.pop("sensitive_features", None), **options)
        disparity = Disparity.from_table(
            ContingencyTable.from_outputs(sample, selected, 2), SELECTED, with_bounds=False
        )
        (low, high), (least, most) = disparity.gap().interval, disparity.ratio().interval
        covered.append([low <= np.ptp(truth) <= high, least <= truth[0] / truth[1] <= most])
    assert np.mean(covered, axis=0).min() >= 0.92


def test_many_clusters_give_the_cluster_robust_covariance():
    from statsmodels.api import WLS

    rng = np.random.default_rng(0)
    groups, clusters, weights = (
        rng.integers(3, size=20_000),
        rng.integers(2000, size=20_000),
        rng.random(20_000),
    )
    selected = (rng.random(20_000) < rng.random(2000)[clusters]) * 1
    sample = read_sample(None, selected, groups, sample_weight=weights, clusters=clusters)
    rates = group_rates(ContingencyTable.from_outputs(sample, selected, 2), SELECTED)
    theirs = WLS(selected, np.eye(3)[groups], weights).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    np.testing.assert_allclose(rates.values[0], theirs.params)
    np.testing.assert_allclose(rates.covariance[0], theirs.cov_params(), rtol=0.005)


def test_the_bounds_are_those_of_kallus_mao_and_zhou():
    """Where 80% are of a group and 50% are selected, 30% to 50% are both. Where 20% and 10%, up to 10%."""
    chance, selected = np.repeat([0.8, 0.2], 1000), np.r_[np.arange(1000) < 500, np.arange(1000) < 100] * 1
    sample = read_sample(None, selected, None, group_probabilities=np.c_[chance, 1 - chance])
    disparity = Disparity.from_table(ContingencyTable.from_outputs(sample, selected, 2), SELECTED)
    np.testing.assert_allclose(disparity.bounds.values, [[0.3, 0, 0.6, 0.3]], atol=1e-12)
    assert 0.6 < disparity.gap().bound < 0.66 and disparity.ratio().bound == 0


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_the_ratio_with_a_reference_is_the_least_in_either_direction(seed, n_groups):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(5, 500, size=(1, n_groups))
    rates = rng.integers(1, sizes + 1) / sizes
    disparity = Disparity.from_rates([Rates(rates, sizes, sizes)])
    ratio = disparity.ratio(reference=0)
    to_reference = rates[0, 1:] / rates[0, 0]
    assert ratio.value == pytest.approx(min(to_reference.min(), 1 / to_reference.max()))
    assert ratio.interval[0] <= ratio.value <= ratio.interval[1] <= 1
    assert 0 in (ratio.pair.higher, ratio.pair.lower)
    if n_groups == 2:
        assert ratio.interval == pytest.approx(disparity.ratio().interval)


@pytest.mark.parametrize("truth", [(0.3, 0.3, 0.3), (0.3, 0.24, 0.375), (0.1, 0.4, 0.1)])
def test_coverage_of_the_ratio_with_a_reference(truth):
    rng, sizes = np.random.default_rng(0), np.array([[800, 300, 100]])
    ratio = min(min(truth[0] / rate, rate / truth[0]) for rate in truth[1:])
    samples = (Rates(rng.binomial(sizes, truth) / sizes, sizes, sizes) for _ in range(300))
    intervals = [Disparity.from_rates([rates]).ratio(reference=0).interval for rates in samples]
    assert np.mean([low <= ratio <= high for low, high in intervals]) >= 0.92


def test_assuming_that_only_the_group_matters_gives_the_interval_of_the_regression():
    rng, intervals = np.random.default_rng(0), []
    for _ in range(100):
        chance = rng.beta(0.5, 0.5, 20_000)
        selected = (rng.random(20_000) < np.where(rng.random(20_000) < chance, 0.33, 0.5)) * 1
        sample = read_sample(None, selected, None, group_probabilities=np.c_[chance, 1 - chance])
        table = ContingencyTable.from_outputs(sample, selected, 2)
        intervals.append(Disparity.from_table(table, SELECTED, assume_group_only=True).ratio().interval)
    low, high = np.transpose(intervals)
    assert np.mean((low <= 0.66) & (high >= 0.66)) >= 0.88 and high.max() < 0.8
    assert Disparity.from_table(table, SELECTED).ratio().interval[1] > 0.8


def test_a_shift_moves_every_estimate_and_both_bounds():
    chance = np.repeat([0.8, 0.2], 1000)
    selected = np.r_[np.arange(1000) < 500, np.arange(1000) < 100] * 1
    sample = read_sample(None, selected, None, group_probabilities=np.c_[chance, 1 - chance])
    disparity = Disparity.from_table(ContingencyTable.from_outputs(sample, selected, 2), SELECTED)
    shifted = disparity.shifted(np.array([[-0.4, 0.1]]))
    np.testing.assert_allclose(shifted.bounds.values, [[0, 0.1, 0.2, 0.4]], atol=1e-12)
    for before, after in zip(disparity.estimates, shifted.estimates, strict=True):
        np.testing.assert_allclose(after.values - before.values, [[-0.4, 0.1]])
