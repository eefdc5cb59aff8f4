import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sklearn_fairsift.inspection._counts import Decisions, Rates, confusions
from sklearn_fairsift.inspection._uncertainty import (
    chance_gap,
    gap_limits,
    observed_gap,
    rate_limits,
    ratio_limits,
)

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
    assert chance_gap(Rates(rates, sizes, sizes), np.random.default_rng(0)) == pytest.approx(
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


@pytest.mark.parametrize("kind", ["plain", "weighted", "probabilities"])
@pytest.mark.parametrize("truth", [(0.3, 0.5), (0.1, 0.1)])
def test_coverage_of_selection_rates(kind, truth):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        chance, weights = rng.beta(0.7, 1.3, 1000), rng.lognormal(size=1000)
        groups = (rng.random(1000) > chance) * 1
        selected = (rng.random(1000) < np.array(truth)[groups]) * 1
        members = np.c_[chance, 1 - chance] if kind == "probabilities" else groups
        amounts = (None, weights, weights**2) if kind == "weighted" else ()
        rates = confusions(Decisions(selected, selected, 2, members, 2, *amounts))[0].rates()[0]
        (low, high), (least, most) = (
            gap_limits(rates[1:]),
            np.min(ratio_limits(rates[1], jointly=True), axis=1),
        )
        covered.append([low.size <= np.ptp(truth) <= high.size, least <= truth[0] / truth[1] <= most])
    assert np.mean(covered, axis=0).min() >= 0.93
