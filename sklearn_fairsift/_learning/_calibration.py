"""Temperature scaling with a bias for each outcome, fitted on held-out probabilities or scores.

Arrays are (outcomes, rows). The coefficients are the slope, and then each outcome's bias.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from .._data import Floats
from .._maps._adjustment import SMALLEST, calibrated

__all__ = ["calibrated", "calibrated_logs", "fit_calibration", "fit_log_calibration", "fit_odds_curve"]

#: Keeps the coefficients finite when an outcome never occurs, or the outcomes are separable.
_RIDGE = 1e-4
#: The order of the probabilities is kept, and they are never made much surer than the model said.
_SLOPES = (0.05, 3.0)
#: A few coefficients need no more rows than this.
_MAX_ROWS = 20_000
#: A curve of the odds bends at these quantiles of the rows, and at those of the positive rows.
_BENDS = (0.1, 0.4, 0.7, 0.9)
#: Probabilities that a curve would move by less than this on average are right as they are.
_CALIBRATED = 0.01
#: Rows whose log-odds are this near each other are fitted as one.
_BIN = 0.02


def fit_calibration(probabilities: Floats, observed: NDArray[Any], weights: Floats) -> Floats:
    """The coefficients for :func:`calibrated`. ``observed`` marks each row's outcome, and may be soft."""
    return fit_log_calibration(np.log(np.maximum(probabilities, SMALLEST)), observed, weights)


def fit_log_calibration(
    logs: Floats,
    observed: NDArray[Any],
    weights: Floats,
    *,
    prior: Floats | float = 0.0,
    slopes: tuple[float, float] = _SLOPES,
    biased: bool = True,
) -> Floats:
    """The coefficients of ``softmax(prior + slope * logs + bias)``. ``prior`` may hold minus infinity.

    Unless ``biased``, every bias is 0, so that the likeliest outcome stays the same.
    """
    identity = np.r_[1.0, np.zeros(len(logs))]
    rows = np.flatnonzero(weights)
    if not len(rows):
        return identity
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)
    prior, logs = np.broadcast_to(prior, logs.shape).take(rows, axis=1), logs.take(rows, axis=1)
    logs, weights = logs - logs.mean(axis=0), weights[rows] / weights[rows].sum()
    targets = observed.take(rows, axis=1) * weights
    statistics = np.r_[np.vdot(targets, logs), targets.sum(axis=1)]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores = prior + coefficients[0] * logs + coefficients[1:, None]
        best = scores.max(axis=0)
        odds = np.exp(scores - best)
        totals, change = odds.sum(axis=0), coefficients - identity
        odds *= weights / totals
        value = (best + np.log(totals)) @ weights - coefficients @ statistics + _RIDGE / 2 * change @ change
        return value, np.r_[np.vdot(odds, logs), odds.sum(axis=1)] - statistics + _RIDGE * change

    bounds = [slopes, *[(np.log(SMALLEST) * biased, -np.log(SMALLEST) * biased)] * len(logs)]
    return minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4}).x


def calibrated_logs(logs: Floats, coefficients: Floats, prior: Floats | float = 0.0) -> Floats:
    """The logarithms of the probabilities after the calibration."""
    return log_softmax(prior + coefficients[0] * logs + coefficients[1:, None], axis=0)


def fit_odds_curve(logits: Floats, is_positive: NDArray[Any], weights: Floats) -> Floats | None:
    """The knots, (2, n), of a strictly increasing curve from these log-odds to calibrated ones.

    It is None unless they claim certainty, or the rows show them to be wrong by a margin that matters.
    """
    n_rows, ends = weights.sum() ** 2 / (weights @ weights), [logits.min(), logits.max()]
    is_certain = np.average(np.abs(logits) > -np.log(SMALLEST), weights=weights) > _CALIBRATED
    bins = np.round((logits - ends[0]) / _BIN).astype(np.intp)
    totals, positives, sums = (np.bincount(bins, weights * v) for v in (1, is_positive, logits))
    logits, is_positive = (values[totals > 0] / totals[totals > 0] for values in (sums, positives))
    weights = totals[totals > 0] / totals.sum()
    if len(logits) < 2 or not positives.any() or is_positive.min() == 1:
        return None
    masses = np.cumsum([weights, weights * is_positive], axis=1)
    bends = np.concatenate([logits[mass.searchsorted(np.multiply(_BENDS, mass[-1]))] for mass in masses])
    knots = np.unique(np.r_[ends, bends].round(6))
    rises = np.clip(logits[:, None], knots[:-1], knots[1:]) - knots[:-1]
    centres = weights @ rises
    design = np.column_stack([np.ones(len(logits)), rises - centres])
    identity = np.r_[weights @ logits, np.ones(len(centres))]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores, change = design @ coefficients, coefficients - identity
        value = weights @ (np.logaddexp(0, scores) - is_positive * scores) + _RIDGE / 2 * change @ change
        return value, (weights * (expit(scores) - is_positive)) @ design + _RIDGE * change

    bounds = [(None, None), *[(_SLOPES[0] / 5, None)] * len(centres)]
    best = minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4})
    is_shown = n_rows * (loss(identity)[0] - best.fun) > len(identity) + 3
    matters = weights @ np.abs(expit(design @ best.x) - expit(logits)) > _CALIBRATED
    if not (is_certain or (is_shown and matters)):
        return None
    start = best.x[0] - centres @ best.x[1:]
    return np.stack([knots, start + np.r_[0, np.cumsum(best.x[1:] * np.diff(knots))]])
