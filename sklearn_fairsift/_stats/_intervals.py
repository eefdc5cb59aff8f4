"""Confidence limits on a rate, on the largest difference between rates, and on their smallest ratio.

A rate r has limits l and u. Differences and ratios recover their variance from these margins (MOVER):

    r_a - r_b  >=  r_a - r_b - sqrt((r_a - l_a)^2 + (u_b - r_b)^2),
    r_a / r_b  >=  the smaller root t of (r_a - t r_b)^2 = (r_a - l_a)^2 + t^2 (u_b - r_b)^2,

with a cross term where the rates are correlated. Rates have a column for each group, and a NaN is left out.

References
----------
Brown, L. D., Cai, T. T. and DasGupta, A. (2001). Interval estimation for a binomial proportion. Statistical
Science.
Newcombe, R. G. (1998). Interval estimation for the difference between independent proportions: Comparison of
eleven methods. Statistics in Medicine.
Donner, A. and Zou, G. Y. (2012). Closed-form confidence intervals for functions of the normal mean and
standard deviation. Statistical Methods in Medical Research. MOVER for a ratio.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._data import Codes, Floats
from ._arrays import divide_or_zero
from ._rates import TAIL, Rates

#: The chance gap draws about this many rates in all. The largest of very many hardly varies between draws.
CHANCE_RATES = 5e6
#: The most draws give its median to about 2%.
CHANCE_DRAWS_RANGE = (3, 4001)
#: Up to this many groups, trying every pair is quicker than finding those that can matter.
MAX_GROUPS_FOR_ALL_PAIRS = 16
#: Added for each column to break ties, so that a quick sort gives one order on every processor.
TIE_BREAK = 1e-15


class Difference(NamedTuple):
    """By how much the rate in ``row`` is larger for group ``higher`` than for group ``lower``."""

    size: float
    row: int
    higher: int
    lower: int


def rate_limits(rates: Floats, sizes: Floats, tail: Floats | float = TAIL) -> tuple[Floats, Floats]:
    """Jeffreys limits, with the exact ones at rates of 0 and 1, where Jeffreys' are too narrow."""
    if np.ndim(tail):
        return _lower_limit(rates, sizes, tail), 1 - _lower_limit(1 - rates, sizes, tail)
    # Many cells are small ones with the same counts, and a quantile is slow: take each once.
    is_defined = np.isfinite(rates)
    positions, distinct = pd.factorize(rates[is_defined] + 1j * sizes[is_defined])
    low = np.full(rates.shape, np.nan)
    high = np.full(rates.shape, np.nan)
    low[is_defined] = _lower_limit(distinct.real, distinct.imag, tail)[positions]
    high[is_defined] = 1 - _lower_limit(1 - distinct.real, distinct.imag, tail)[positions]
    return low, high


def _lower_limit(rates: Floats, sizes: Floats, tail: Floats | float) -> Floats:
    jeffreys = special.betaincinv(rates * sizes + 0.5, (1 - rates) * sizes + 0.5, tail)
    return np.where(rates == 1, tail ** (1 / np.maximum(sizes, 1)), np.minimum(jeffreys, rates))


def margins(rates: Rates, tail: Floats | float = TAIL) -> tuple[Floats, Floats]:
    """How far below and how far above each rate its limits lie."""
    if not rates.are_proportions:
        student = -special.stdtrit(np.maximum(rates.sizes - 1, 1), tail) * rates.standard_errors
        return student, student
    low, high = rate_limits(rates.values, rates.sizes, tail)
    normal = -special.ndtri(tail) * rates.standard_errors
    return np.maximum(rates.values - low, normal), np.maximum(high - rates.values, normal)


def combined_margin(u: Floats, v: Floats, rho: Floats | float) -> Floats:
    """The margin of a difference, from those of its two terms and their correlation."""
    return np.sqrt(np.abs(u**2 + v**2 - 2 * rho * u * v))


def correlation(rates: Rates, first: Codes, second: Codes) -> Floats:
    """In each row, between its columns ``first`` and its columns ``second``: (rows, first, second)."""
    if rates.covariance is None:
        return np.zeros((len(first), 1, 1))
    errors = rates.standard_errors
    rows = np.arange(len(errors))[:, None, None]
    covariance = rates.covariance[rows, first[:, :, None], second[:, None]]
    return divide_or_zero(covariance, _at(errors, first)[:, :, None] * _at(errors, second)[:, None])


def pair_correlation(pairs: Rates) -> Floats:
    """In each row of two rates, that between them."""
    first = np.zeros((len(pairs.values), 1), dtype=np.intp)
    return correlation(pairs, first, first + 1)[:, 0, 0]


def comparable_rows(values: Floats) -> Codes:
    """The rows in which at least two groups have a rate."""
    return np.flatnonzero(np.isfinite(values).sum(axis=1) >= 2)


def n_comparisons(rates: Rates) -> int:
    """The ordered pairs that share a tail. Two means make one, to get a regression's own interval."""
    n_defined = np.isfinite(rates.values).sum(axis=1)
    n_pairs = int((n_defined * (n_defined - 1)).sum())
    return max(n_pairs if rates.are_proportions else n_pairs // 2, 1)


def extremes(rates: Rates, row: int) -> Difference:
    """The row's highest and lowest rate. Among groups that tie for an end, the largest is named."""
    values = rates.values[row]
    by_size = np.argsort(-rates.counts[row], kind="stable")
    higher = by_size[np.nanargmax(values[by_size])]
    others = by_size[by_size != higher]
    lower = others[np.nanargmin(values[others])]
    return Difference(float(values[higher] - values[lower]), row, int(higher), int(lower))


def observed_gap(rates: Rates) -> Difference:
    """The largest difference."""
    rows = comparable_rows(rates.values)
    ranges = np.nanmax(rates.values[rows], axis=1) - np.nanmin(rates.values[rows], axis=1)
    return extremes(rates, int(rows[np.argmax(ranges)]))


def gap_limits(rates: Rates, tail: float = TAIL, n_tables: int = 1) -> tuple[Difference, Difference]:
    """The largest lower limit and the largest upper limit on any pair's difference.

    The lower is too high if any one pair errs, so the pairs of all ``n_tables`` share the tail (Bonferroni).
    It is below 0 if no difference is established. The upper is too low only if the truly widest pair errs,
    so they need not.
    """
    below, above = margins(rates, tail / (n_comparisons(rates) * n_tables))
    low = _largest_limit(rates, below, above, sign=-1)
    below, above = margins(rates, tail)
    return low, _largest_limit(rates, above, below, sign=1)


def least_ratios(rates: Rates, tail: float, reference: Codes | None = None) -> Floats:
    """Lower limits on each rate's ratio to the highest of its row, or to the row's column ``reference``."""
    below, above = margins(rates, tail)
    denominators = _candidates(rates, rates.values, above) if reference is None else reference[:, None]
    limits = np.fmin.reduce(_lower_ratios(rates, below, above, _all_columns(rates), denominators), axis=2)
    return np.minimum(limits, 1) if reference is None else limits


def greatest_ratios(rates: Rates, tail: float, reference: Codes | None = None) -> Floats:
    """The upper limits: each is the inverse of a lower limit on the ratio the other way round."""
    values = rates.values
    below, above = margins(rates, tail)
    if reference is None:
        # Only a rate that is clear of the least can bring a limit under 1.
        least = np.fmin.reduce(values, axis=1, keepdims=True)
        least_upper_limit = np.fmin.reduce(values + above, axis=1, keepdims=True)
        is_clear = (values - below > least) & (values > least_upper_limit)
        numerators = _candidates(rates, values, np.where(is_clear, -below, np.nan))
    else:
        numerators = reference[:, None]
    inverses = np.fmax.reduce(_lower_ratios(rates, below, above, numerators, _all_columns(rates)), axis=1)
    inverses = np.fmax(inverses, 1 if reference is None else 0)
    with np.errstate(divide="ignore"):
        return np.where(np.isnan(values), np.nan, 1 / inverses)


def chance_gap(tables: Sequence[Rates], rng: np.random.Generator) -> float:
    """The median gap of a model that gives every group the pooled rates, at these cell sizes."""
    n_draws = int(np.clip(CHANCE_RATES // sum(rates.values.size for rates in tables), *CHANCE_DRAWS_RANGE))
    gaps = np.zeros(n_draws)
    for rates in tables:
        for row in comparable_rows(rates.values):
            is_defined = np.isfinite(rates.values[row])
            sizes = np.maximum(np.round(rates.sizes[row, is_defined]), 1).astype(np.int64)
            pooled = np.average(rates.values[row, is_defined], weights=sizes)
            if rates.covariance is None:
                drawn = rng.binomial(sizes, pooled, (n_draws, len(sizes))) / sizes
            else:
                covariance = rates.covariance[row][np.ix_(is_defined, is_defined)]
                drawn = rng.multivariate_normal(np.full(len(sizes), pooled), covariance, n_draws).clip(0, 1)
            by_group = np.ascontiguousarray(drawn.T)  # NumPy is slow to reduce a short last axis
            gaps = np.maximum(gaps, np.ptp(by_group, axis=0))
    return float(np.median(gaps))


def _largest_limit(rates: Rates, higher_margins: Floats, lower_margins: Floats, sign: int) -> Difference:
    """The largest difference, after adding ``sign`` times the combined margin of its two rates."""
    higher = _candidates(rates, rates.values, sign * higher_margins)
    lower = _candidates(rates, -rates.values, sign * lower_margins)
    u = _at(higher_margins, higher)[:, :, None]
    v = _at(lower_margins, lower)[:, None]
    differences = _at(rates.values, higher)[:, :, None] - _at(rates.values, lower)[:, None]
    limits = differences + sign * combined_margin(u, v, correlation(rates, higher, lower))
    limits[higher[:, :, None] == lower[:, None]] = np.nan
    row, i, j = np.unravel_index(np.nanargmax(limits), limits.shape)
    return Difference(float(limits[row, i, j]), int(row), int(higher[row, i]), int(lower[row, j]))


def _candidates(rates: Rates, first: Floats, second: Floats) -> Codes:
    """Each row's columns that can be one end of the best pair, if more of ``first`` and ``second`` is better.

    They are the first two Pareto fronts, since a group cannot be both ends. Other columns fill the rows to
    one length.
    """
    n_groups = first.shape[1]
    if rates.covariance is not None or n_groups <= MAX_GROUPS_FOR_ALL_PAIRS:
        return _all_columns(rates)
    order = np.argsort(np.nan_to_num(-first, nan=np.inf) + TIE_BREAK * np.arange(n_groups))
    second = _at(second, order)
    is_kept = np.zeros(order.shape, dtype=bool)
    for _ in range(2):
        remaining = np.where(is_kept | np.isnan(second), -np.inf, second)
        best_before = np.maximum.accumulate(np.insert(remaining[:, :-1], 0, -np.inf, axis=1), axis=1)
        is_kept |= remaining > best_before
    width = max(is_kept.sum(axis=1).max(), 1)
    return _at(order, np.argsort(~is_kept, axis=1, kind="stable")[:, :width])


def _lower_ratios(
    rates: Rates, below: Floats, above: Floats, numerators: Codes, denominators: Codes
) -> Floats:
    """Lower limits on each of the columns ``numerators`` over each of ``denominators``.

    Each is the smaller root of ``(x - t y)^2 = u^2 + t^2 v^2 - 2 t u v rho``, or ``a t^2 - 2 b t + c = 0``.
    """
    x = _at(rates.values, numerators)[:, :, None]
    u = _at(below, numerators)[:, :, None]
    y = _at(rates.values, denominators)[:, None]
    v = _at(above, denominators)[:, None]
    a = y**2 - v**2
    b = x * y - correlation(rates, numerators, denominators) * u * v
    c = np.maximum(x**2 - u**2, 0)
    roots = divide_or_zero(c, b + np.sqrt(np.maximum(b**2 - a * c, 0)))
    return np.where(np.isnan(b) | (numerators[:, :, None] == denominators[:, None]), np.nan, roots)


def _all_columns(rates: Rates) -> Codes:
    return np.broadcast_to(np.arange(rates.values.shape[1]), rates.values.shape)


def _at(values: np.ndarray, columns: Codes) -> np.ndarray:
    return np.take_along_axis(values, columns, axis=1)
