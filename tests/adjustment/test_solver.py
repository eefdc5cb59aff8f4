"""The solver autilitiest a linear programme and autilitiest closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.optimize import brentq, linprog
from scipy.special import expit, softmax

from sklearn_fairsift._data import Cells
from sklearn_fairsift._learning._calibration import fit_calibration, fit_odds_curve
from sklearn_fairsift._learning._search import equalising_penalty, temperature_for
from sklearn_fairsift._learning._solver import Constraints, Programme
from sklearn_fairsift._learning._validation_set import ValidationSet
from sklearn_fairsift._maps._adjustment import calibrated, penalised
from sklearn_fairsift._stats import RateDefinitions, Requirement, largest_gap


def random_programme(seed, n_outputs, n_strata, n_groups, n_rows=120):
    """Utilities that lean on the groups, and every output's rate constrained in every stratum."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(n_rows, 5))
    cells = rng.dirichlet(np.full(n_strata * n_groups, 0.5), n_rows).T
    utilities = softmax(
        rng.normal(size=(n_outputs, n_rows)) + 3 * rng.normal(size=(n_outputs, len(cells))) @ cells, 0
    )
    cells = (cells / (cells @ weights)[:, None]).reshape(n_strata, n_groups, n_rows)
    strata, indicators = np.repeat(np.arange(n_strata), n_outputs), np.tile(np.eye(n_outputs), (n_strata, 1))
    return Programme(
        utilities, cells, weights, strata, indicators, np.ones((len(strata), n_groups), dtype=bool)
    )


def best_utility(programme, tolerance):
    """The exact optimum over randomised rules, with one inequality for each ordered pair of groups."""
    n_outputs, n_rows = programme.utilities.shape
    limits = []
    for stratum, indicators, defined in zip(
        programme.strata, programme.indicators, programme.is_constrained, strict=True
    ):
        rates = [
            np.outer(indicators, cell * programme.weights).ravel()
            for cell in programme.cells[stratum, defined]
        ]
        limits += [tolerance.ratio * a - b for a in rates for b in rates if a is not b]
    one_output = sparse.hstack([sparse.eye(n_rows)] * n_outputs)
    cost = -(programme.utilities * programme.weights).ravel()
    bounds = np.c_[np.zeros(len(cost)), np.isfinite(cost)]
    cost, gaps = np.nan_to_num(cost, posinf=0), np.full(len(limits), tolerance.gap)
    return -linprog(cost, limits, gaps, one_output, np.ones(n_rows), bounds).fun


def converge(programme, tolerance, temperature=0.002):
    """The smoothed rule's utility and rates."""
    scaled, column = (
        replace(programme, utilities=programme.utilities / temperature),
        np.ones((len(programme.strata), 1)),
    )
    constraints, multipliers = (
        Constraints(tolerance.gap * column, tolerance.ratio * column, np.nan * column),
        scaled.unconstrained(),
    )
    for _ in range(12):
        multipliers = scaled.solve(constraints, multipliers)
    choices = softmax(penalised(scaled.utilities, scaled.cells, scaled.penalty(multipliers.net)), axis=0)
    rates = np.einsum(
        "mgn,mk,kn,n->mg", scaled.cells[scaled.strata], scaled.indicators, choices, scaled.weights
    )
    utility = (choices * np.nan_to_num(programme.utilities, neginf=0)).sum(axis=0) @ programme.weights
    return utility, np.where(programme.is_constrained, rates, np.nan)


@pytest.mark.parametrize(
    "tolerance", [Requirement(0), Requirement(0.05), Requirement(min_ratio=0.8)], ids=repr
)
@pytest.mark.parametrize("shape", [(2, 1, 2), (2, 2, 3), (4, 1, 3)], ids=str)
def test_the_solution_is_the_linear_programmes(shape, tolerance):
    programme = random_programme(1, *shape)
    programme.is_constrained[-1, 2:] = False
    (utility, rates), optimum = converge(programme, tolerance), best_utility(programme, tolerance)
    assert optimum < programme.utilities.max(axis=0) @ programme.weights - 0.005  # the constraints bind
    assert utility == pytest.approx(optimum, abs=1e-3) and tolerance.excess(rates) < 5e-3


def test_forbidden_outputs_cost_what_they_do_in_the_linear_programme():
    free, tolerance = random_programme(1, 2, 1, 3), Requirement(0.02)
    capped = replace(free, utilities=np.where(free.utilities > 0.02, free.utilities, -np.inf))
    (utility, rates), optimum = converge(capped, tolerance), best_utility(capped, tolerance)
    assert optimum < best_utility(free, tolerance) - 0.002
    assert utility == pytest.approx(optimum, abs=1e-3) and tolerance.excess(rates) < 5e-3


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.02, 0.1, 1.0]))
def test_the_smoothed_rule_is_within_the_gap(seed, gap):
    assert (
        largest_gap(converge(random_programme(seed, 2, 1, 3), Requirement(gap), temperature=0.02)[1])
        < gap + 2e-3
    )


def equalised(utilities, groups, indicators, temperature):
    """The outputs of the rule that reads the groups and makes their rates equal."""
    joint, cells = np.eye(2)[groups].T[None], Cells.from_codes(np.zeros_like(groups), groups)
    validation = ValidationSet.from_cells(cells, RateDefinitions.overall(indicators))
    temperature = temperature or temperature_for(utilities, validation.weights)
    penalty = equalising_penalty(utilities, joint, validation, temperature)
    return penalised(utilities, joint, penalty).argmax(axis=0)


def quantiles(distribution, n_rows):
    return distribution.ppf((np.arange(n_rows) + 0.5) / n_rows)


@pytest.mark.parametrize("temperature", [0.02, None])
def test_parity_with_known_groups_gives_the_two_thresholds_of_menon_and_williamson(temperature):
    """The thresholds are 1/2 + t / share and 1/2 - t / share, for the t that makes the rates equal."""
    first, second = stats.beta(4, 3), stats.beta(2, 4)
    p, groups = np.r_[quantiles(first, 9000), quantiles(second, 3000)], np.repeat([0, 1], [9000, 3000])
    shift = brentq(lambda t: first.sf(0.5 + t / 0.75) - second.sf(0.5 - t / 0.25), 0, 0.1)
    decisions = equalised(np.stack([1 - p, p]), groups, np.array([[0.0, 1]]), temperature)
    thresholds = [p[(groups == group) & (decisions == 1)].min() for group in (0, 1)]
    assert thresholds == pytest.approx([0.5 + shift / 0.75, 0.5 - shift / 0.25], abs=0.005)


def test_regression_with_known_groups_gives_the_wasserstein_barycentre():
    """Normal predictions go to the normal whose mean and deviation are the groups' averages."""
    z = quantiles(stats.norm, 600)
    predicted, levels = np.r_[z - 1, 0.5 * z + 1], np.linspace(-2.4, 2.4, 33)
    utilities = -((predicted - levels[:, None]) ** 2)
    adjusted = levels[equalised(utilities, np.repeat([0, 1], 600), np.tri(33)[:-1], 0.005)]
    assert np.sqrt(np.mean((adjusted - np.tile(0.75 * z, 2)) ** 2)) < 0.07  # rounding alone gives 0.043


def test_subsampling_keeps_the_rates_of_a_small_cell():
    rng = np.random.default_rng(0)
    p, groups = rng.random(40_000), (rng.random(40_000) < 0.005).astype(int)
    cells, weights = (
        np.eye(2)[groups].T[None] / (np.bincount(groups) / 40_000)[:, None],
        np.full(40_000, 1 / 40_000),
    )
    whole = Programme(
        np.stack([0 * p, 8 * p - 4]), cells, weights, np.array([0]), np.eye(2)[1:], np.ones((1, 2), bool)
    )
    thin, true = whole.subsampled(2000), [expit(8 * p - 4)[groups == group].mean() for group in (0, 1)]
    assert len(thin.weights) <= 2000 and thin.smoothed(np.zeros((1, 2)))[1][0] == pytest.approx(
        true, abs=0.02
    )


def test_calibration_undoes_a_known_distortion():
    logits = np.random.default_rng(0).normal(size=(3, 2000))
    true, distorted = softmax(logits, axis=0), softmax(2.5 * logits + [[1], [0], [-1]], axis=0)
    assert calibrated(distorted, fit_calibration(distorted, true, np.ones(2000))) == pytest.approx(
        true, abs=3e-3
    )


def test_the_odds_curve_straightens_bent_odds_and_leaves_right_ones_alone():
    rng = np.random.default_rng(0)
    true = rng.normal(-1, 2, 40_000)
    y, bent = rng.random(40_000) < expit(true), np.where(true > -1, 4 * true + 3, true)
    assert fit_odds_curve(true, y, np.ones(40_000)) is None
    curve = fit_odds_curve(bent, y, np.ones(40_000))
    assert np.abs(expit(np.interp(bent, *curve)) - expit(true)).mean() < 0.01 and (np.diff(curve) > 0).all()
