"""Temperature scaling with a bias for each outcome, fitted on out-of-fold probabilities.

The solver predicts each cell's rate from probabilities, so probabilities that are too sure mislead it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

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
    """The slope, then each outcome's bias. Both arrays are (outcomes, rows); ``observed`` may be soft."""
    identity = np.r_[1.0, np.zeros(len(probabilities))]
    rows = np.flatnonzero(weights)
    if not len(rows):
        return identity
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)
    logs = _log(probabilities.take(rows, axis=1))
    logs -= logs.mean(axis=0)
    weights = weights[rows] / weights[rows].sum()
    targets = observed.take(rows, axis=1) * weights
    statistics = np.r_[np.vdot(targets, logs), targets.sum(axis=1)]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        odds = np.exp(coefficients[0] * logs + coefficients[1:, None])
        totals, change = odds.sum(axis=0), coefficients - identity
        odds *= weights / totals
        value = np.log(totals) @ weights - coefficients @ statistics + _RIDGE / 2 * change @ change
        return value, np.r_[np.vdot(odds, logs), odds.sum(axis=1)] - statistics + _RIDGE * change

    bounds = [_SLOPES, *[(np.log(_SMALLEST), -np.log(_SMALLEST))] * len(probabilities)]
    return minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4}).x


def calibrated(probabilities: Floats, coefficients: Floats) -> Floats:
    """The probabilities, (outcomes, rows), after the calibration."""
    odds = np.exp(coefficients[0] * _log(probabilities) + coefficients[1:, None])
    return odds / odds.sum(axis=0)


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _SMALLEST))
