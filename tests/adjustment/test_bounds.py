"""The confidence limits fail no more often than they say."""

import numpy as np
import pytest

from sklearn_fairsift._learning._solver import Tolerance
from sklearn_fairsift.adjustment._bounds import shortfalls, total_variation_bound


@pytest.mark.parametrize(
    ("rates", "sizes", "tolerance"),
    [
        ([0.55, 0.45], [2000, 2000], Tolerance(gap=0.1)),
        ([0.11, 0.01], [60, 3000], Tolerance(gap=0.1)),
        ([0.99, 0.79], [3000, 40], Tolerance(gap=0.2)),
        ([0.25, 0.2], [4000, 1500], Tolerance(ratio=0.8)),
    ],
)
def test_a_rule_on_the_boundary_passes_at_most_one_time_in_ten(rates, sizes, tolerance):
    sizes = np.tile(sizes, (4000, 1))
    measured = np.random.default_rng(0).binomial(sizes, rates) / sizes
    shortfall, margin = shortfalls(measured, sizes, tolerance, 0.9)
    assert 0.01 < np.mean((shortfall + margin).max(axis=1) <= 0) < 0.11


def test_a_cell_without_rows_cannot_pass():
    shortfall, margin = shortfalls(np.array([[0.0, np.nan]]), np.array([[1e6, 0]]), Tolerance(gap=0.5), 0.9)
    assert (shortfall + margin).max() > 0


def test_the_total_variation_bound_holds_at_its_level_in_its_hardest_case():
    """With two clusters far apart in share, the measured distance has no upward bias to help it."""
    rng, shares = np.random.default_rng(0), np.array([[0.6, 0.4], [0.4, 0.6]])
    bounds = np.array([total_variation_bound(rng.multinomial([300, 500], shares), 0.5) for _ in range(1000)])
    assert 0.05 < np.mean(bounds < 0.2) < 0.5


def test_the_total_variation_bound_by_hand():
    counts = np.array([[50, 50], [120, 80], [50, 50]])
    assert total_variation_bound(counts, 0.95) == pytest.approx(0.1 + np.sqrt(np.log(60) / 2 * 0.015))
    assert total_variation_bound(np.array([[5, 5], [0, 0]]), 0.95) == 1
