"""The solver against a linear programme and against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.optimize import brentq, linprog
from scipy.special import softmax

from sklearn_fairsift._data import Cells
from sklearn_fairsift._learning._calibration import calibrated, fit_calibration
from sklearn_fairsift._learning._comparison import Comparison, ObservedRates
from sklearn_fairsift._learning._search import Search
from sklearn_fairsift._learning._solver import Programme, Solver, Tolerance, gap_of


def random_programme(seed, n_outputs, n_strata, n_groups, n_rows=120):
    """Gains that lean on the groups, and every output's rate constrained in every stratum."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(n_rows, 5))
    cells = rng.dirichlet(np.full(n_strata * n_groups, 0.5), n_rows).T
    gains = softmax(
        rng.normal(size=(n_outputs, n_rows)) + 3 * rng.normal(size=(n_outputs, len(cells))) @ cells, 0
    )
    cells = (cells / (cells @ weights)[:, None]).reshape(n_strata, n_groups, n_rows)
    strata, earned = np.repeat(np.arange(n_strata), n_outputs), np.tile(np.eye(n_outputs), (n_strata, 1))
    return Programme(gains, cells, weights, strata, earned, np.ones((len(strata), n_groups), dtype=bool))


def best_gain(programme, tolerance):
    """The exact optimum over randomised rules, with one inequality for each ordered pair of groups."""
    n_outputs, n_rows = programme.gains.shape
    limits = []
    for stratum, earned, defined in zip(programme.strata, programme.earned, programme.defined, strict=True):
        rates = [
            np.outer(earned, cell * programme.weights).ravel() for cell in programme.cells[stratum, defined]
        ]
        limits += [tolerance.ratio * a - b for a in rates for b in rates if a is not b]
    one_output = sparse.hstack([sparse.eye(n_rows)] * n_outputs)
    cost = -(programme.gains * programme.weights).ravel()
    return -linprog(cost, limits, np.full(len(limits), tolerance.gap), one_output, np.ones(n_rows)).fun


def converge(programme, tolerance, temperature=0.002):
    solver = Solver(programme, temperature=temperature)
    multipliers = solver.unconstrained()
    for _ in range(8):
        multipliers = solver.solve(tolerance, multipliers)
    return softmax(programme.scores(multipliers.prices) / temperature, axis=0)


@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(gap=0.05), Tolerance(ratio=0.8)], ids=repr)
@pytest.mark.parametrize("shape", [(2, 1, 2), (2, 2, 3), (4, 1, 3)], ids=str)
def test_the_solution_is_the_linear_programmes(shape, tolerance):
    programme = random_programme(1, *shape)
    programme.defined[-1, 2:] = False
    choices, optimum = converge(programme, tolerance), best_gain(programme, tolerance)
    assert optimum < programme.gains.max(axis=0) @ programme.weights - 0.005  # the constraints bind
    assert (choices * programme.gains).sum(axis=0) @ programme.weights == pytest.approx(optimum, abs=1e-3)
    assert tolerance.excess(np.where(programme.defined, programme.rates(choices), np.nan)) < 5e-3


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.02, 0.1, 1.0]))
def test_the_smoothed_rule_is_within_the_gap(seed, gap):
    programme = random_programme(seed, 2, 1, 3)
    assert gap_of(programme.rates(converge(programme, Tolerance(gap), temperature=0.02))) < gap + 2e-3


def search_with_known_groups(gains, groups, earned, temperature):
    observed = ObservedRates(Cells.of(np.zeros_like(groups), groups), Comparison.overall(earned))
    return Search(gains, np.eye(2)[groups].T[None], np.ones(len(groups)), observed, temperature=temperature)


def quantiles(distribution, n_rows):
    return distribution.ppf((np.arange(n_rows) + 0.5) / n_rows)


def test_parity_with_known_groups_gives_the_two_thresholds_of_menon_and_williamson():
    """The thresholds are 1/2 + t / share and 1/2 - t / share, for the t that makes the rates equal."""
    first, second = stats.beta(4, 3), stats.beta(2, 4)
    p, groups = np.r_[quantiles(first, 9000), quantiles(second, 3000)], np.repeat([0, 1], [9000, 3000])
    shift = brentq(lambda t: first.sf(0.5 + t / 0.75) - second.sf(0.5 - t / 0.25), 0, 0.1)
    search = search_with_known_groups(np.stack([1 - p, p]), groups, np.array([[0.0, 1]]), 0.02)
    decisions = search.within(Tolerance(), search.unadjusted).decisions
    thresholds = [p[(groups == group) & (decisions == 1)].min() for group in (0, 1)]
    assert thresholds == pytest.approx([0.5 + shift / 0.75, 0.5 - shift / 0.25], abs=0.003)


def test_regression_with_known_groups_gives_the_wasserstein_barycentre():
    """Normal predictions go to the normal whose mean and deviation are the groups' averages."""
    z = quantiles(stats.norm, 600)
    predicted, levels = np.r_[z - 1, 0.5 * z + 1], np.linspace(-2.4, 2.4, 33)
    gains = -((predicted - levels[:, None]) ** 2)
    search = search_with_known_groups(gains, np.repeat([0, 1], 600), np.tri(33)[:-1], 0.005)
    adjusted = levels[search.within(Tolerance(), search.unadjusted).decisions]
    assert np.sqrt(np.mean((adjusted - np.tile(0.75 * z, 2)) ** 2)) < 0.07  # rounding alone gives 0.043


def test_thinning_keeps_the_rates_of_a_small_cell():
    rng = np.random.default_rng(0)
    p, groups = rng.random(40_000), (rng.random(40_000) < 0.005).astype(int)
    programme = search_with_known_groups(np.stack([1 - p, p]), groups, np.array([[0.0, 1]]), 0.02).programme
    thin = programme.thinned(2000)
    assert len(thin.weights) <= 2000
    assert thin.rates(thin.gains) == pytest.approx(programme.rates(programme.gains), abs=0.02)


def test_calibration_undoes_a_known_distortion():
    logits = np.random.default_rng(0).normal(size=(3, 2000))
    true, distorted = softmax(logits, axis=0), softmax(2.5 * logits + [[1], [0], [-1]], axis=0)
    assert calibrated(distorted, fit_calibration(distorted, true, np.ones(2000))) == pytest.approx(
        true, abs=3e-3
    )
