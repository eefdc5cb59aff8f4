"""Recalibration on held-out rows: temperature scaling with biases, and a monotone curve of the log-odds.

Arrays are (outcomes, rows). The coefficients are the slope, and then each outcome's bias.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .._data import AnyArray, Floats, Mask
from .._maps._adjustment import MIN_PROBABILITY

#: Keeps the coefficients finite when an outcome never occurs, or the outcomes are separable.
RIDGE = 1e-4
#: The order of the probabilities is kept, and they are never made much surer than the model said.
SLOPE_RANGE = (0.05, 3.0)
#: A few coefficients need no more rows than this.
MAX_ROWS = 20_000

#: A curve of the log-odds has knots at these quantiles of the rows, and at those of the positive rows.
KNOT_QUANTILES = (0.1, 0.4, 0.7, 0.9)
MIN_CURVE_SLOPE = 0.01
#: Probabilities that a curve would move by less than this on average are right as they are.
MAX_CALIBRATION_ERROR = 0.01
#: Rows whose log-odds are this near each other are fitted as one.
BIN_WIDTH = 0.02


def identity_calibration(n_outcomes: int) -> Floats:
    return np.r_[1.0, np.zeros(n_outcomes)]


def fit_calibration(
    probabilities: Floats, observed: AnyArray, weights: Floats, slopes: tuple[float, float] = SLOPE_RANGE
) -> Floats:
    """The coefficients for ``calibrated``. ``observed`` marks each row's outcome, and may be soft."""
    logs = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return fit_log_calibration(logs, observed, weights, slopes=slopes)


def fit_log_calibration(
    logs: Floats, observed: AnyArray, weights: Floats, *, slopes: tuple[float, float], biased: bool = True
) -> Floats:
    """The coefficients of ``softmax(slope * logs + bias)``, by maximum likelihood.

    Unless ``biased``, every bias is 0, so that the likeliest outcome stays the same.
    """
    identity = identity_calibration(len(logs))
    rows = np.flatnonzero(weights)
    if not len(rows):
        return identity
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    logs = logs.take(rows, axis=1)
    logs -= logs.mean(axis=0)
    weights = weights[rows] / weights[rows].sum()
    targets = observed.take(rows, axis=1) * weights
    statistics = np.r_[np.vdot(targets, logs), targets.sum(axis=1)]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores = coefficients[0] * logs + coefficients[1:, None]
        highest = scores.max(axis=0)
        odds = np.exp(scores - highest)
        totals = odds.sum(axis=0)
        odds *= weights / totals
        change = coefficients - identity
        value = (highest + np.log(totals)) @ weights - coefficients @ statistics + RIDGE / 2 * change @ change
        gradient = np.r_[np.vdot(odds, logs), odds.sum(axis=1)] - statistics + RIDGE * change
        return value, gradient

    max_bias = -np.log(MIN_PROBABILITY) if biased else 0
    bounds = [slopes] + [(-max_bias, max_bias)] * len(logs)
    return minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4}).x


def fit_odds_curve(logits: Floats, is_positive: Mask, weights: Floats) -> Floats | None:
    """The knots, (2, n), of a strictly increasing curve from these log-odds to calibrated ones.

    It is a logistic regression on a linear spline. The result is None unless the log-odds claim certainty, or
    the rows show them to be wrong by a margin that matters.
    """
    centres, positive_shares, bin_weights = _bin_rows(logits, is_positive, weights)
    if len(centres) < 2 or not positive_shares.any() or positive_shares.min() == 1:
        return None
    candidates = [logits.min(), logits.max()]
    for mass in (bin_weights.cumsum(), (bin_weights * positive_shares).cumsum()):
        candidates.extend(centres[mass.searchsorted(np.multiply(KNOT_QUANTILES, mass[-1]))])
    knots = np.unique(np.round(candidates, 6))
    ramps = np.clip(centres[:, None], knots[:-1], knots[1:]) - knots[:-1]
    ramp_means = bin_weights @ ramps
    design = np.column_stack([np.ones(len(centres)), ramps - ramp_means])
    identity = np.r_[bin_weights @ centres, np.ones(len(ramp_means))]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores = design @ coefficients
        change = coefficients - identity
        value = (
            bin_weights @ (np.logaddexp(0, scores) - positive_shares * scores) + RIDGE / 2 * change @ change
        )
        gradient = (bin_weights * (expit(scores) - positive_shares)) @ design + RIDGE * change
        return value, gradient

    bounds = [(None, None)] + [(MIN_CURVE_SLOPE, None)] * len(ramp_means)
    best = minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4})

    is_certain = np.abs(logits) > -np.log(MIN_PROBABILITY)
    claims_certainty = np.average(is_certain, weights=weights) > MAX_CALIBRATION_ERROR
    # A likelihood-ratio test, a little stricter than Akaike's criterion.
    n_effective = weights.sum() ** 2 / (weights @ weights)
    is_significant = n_effective * (loss(identity)[0] - best.fun) > len(identity) + 3
    matters = bin_weights @ np.abs(expit(design @ best.x) - expit(centres)) > MAX_CALIBRATION_ERROR
    if not claims_certainty and not (is_significant and matters):
        return None
    intercept = best.x[0]
    slopes = best.x[1:]
    rises = np.r_[0, np.cumsum(slopes * np.diff(knots))]
    return np.stack([knots, intercept - ramp_means @ slopes + rises])


def _bin_rows(logits: Floats, is_positive: Mask, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each occupied bin's mean log-odds, its share of positives, and its share of the weight."""
    bins = np.round((logits - logits.min()) / BIN_WIDTH).astype(np.intp)
    totals = np.bincount(bins, weights)
    is_occupied = totals > 0
    totals = totals[is_occupied]
    centres = np.bincount(bins, weights * logits)[is_occupied] / totals
    positive_shares = np.bincount(bins, weights * is_positive)[is_occupied] / totals
    return centres, positive_shares, totals / totals.sum()
