"""Temperature scaling with a bias for each outcome, fitted on held-out probabilities or scores.

Arrays are (outcomes, rows). The coefficients are the slope, and then each outcome's bias.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._data import Floats

#: Probabilities of 0, as from a tree or from neighbours, are raised to this before their logarithm.
_SMALLEST = 1e-6
#: Keeps the coefficients finite when an outcome never occurs, or the outcomes are separable.
_RIDGE = 1e-4
#: The order of the probabilities is kept, and they are never made much surer than the model said.
_SLOPES = (0.05, 3.0)
#: A few coefficients need no more rows than this.
_MAX_ROWS = 20_000


def fit_calibration(probabilities: Floats, observed: NDArray[Any], weights: Floats) -> Floats:
    """The coefficients for :func:`calibrated`. ``observed`` marks each row's outcome, and may be soft."""
    return fit_log_calibration(np.log(np.maximum(probabilities, _SMALLEST)), observed, weights)


def calibrated(probabilities: Floats, coefficients: Floats) -> Floats:
    """The probabilities after the calibration."""
    return np.exp(calibrated_logs(np.log(np.maximum(probabilities, _SMALLEST)), coefficients))


def fit_log_calibration(
    logs: Floats,
    observed: NDArray[Any],
    weights: Floats,
    *,
    prior: Floats | float = 0.0,
    slopes: tuple[float, float] = _SLOPES,
) -> Floats:
    """The coefficients of ``softmax(prior + slope * logs + bias)``. ``prior`` may hold minus infinity."""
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

    bounds = [slopes, *[(np.log(_SMALLEST), -np.log(_SMALLEST))] * len(logs)]
    return minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4}).x


def calibrated_logs(logs: Floats, coefficients: Floats, prior: Floats | float = 0.0) -> Floats:
    """The logarithms of the probabilities after the calibration."""
    return log_softmax(prior + coefficients[0] * logs + coefficients[1:, None], axis=0)
