"""How far a rate, the largest difference between rates and their smallest ratio can be trusted.

Rates have a column for each group, and a NaN rate is left out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._data import Codes, Floats
from ._rates import Rates
from ._table import divide_or_nan

TAIL = 0.025  # on each side of a 95% interval
#: The chance gap draws about this many rates in all. The largest of very many hardly varies between draws.
CHANCE_DRAWS = 5e6
#: Up to this many groups, trying every pair is quicker than finding those that can matter.
_FEW_GROUPS = 16


class Difference(NamedTuple):
    """By how much the rate in ``row`` is larger for group ``higher`` than for group ``lower``."""

    size: float
    row: int
    higher: int
    lower: int


def rate_limits(rates: Floats, sizes: Floats, tail: float = TAIL) -> tuple[Floats, Floats]:
    """Jeffreys limits, with the exact ones at rates of 0 and 1, where Jeffreys' are too narrow."""

    def lower(rate: Floats, n: Floats) -> Floats:
        jeffreys = np.minimum(special.betaincinv(rate * n + 0.5, (1 - rate) * n + 0.5, tail), rate)
        return np.where(rate == 1, tail ** (1 / np.maximum(n, 1)), jeffreys)

    # Many cells are small ones with the same counts, and a quantile is slow: take each once.
    is_defined, low, high = np.isfinite(rates), np.full(rates.shape, np.nan), np.full(rates.shape, np.nan)
    positions, distinct = pd.factorize(rates[is_defined] + 1j * sizes[is_defined])
    rate, n = distinct.real, distinct.imag
    low[is_defined], high[is_defined] = lower(rate, n)[positions], 1 - lower(1 - rate, n)[positions]
    return low, high


def margins(rates: Rates, tail: float = TAIL) -> tuple[Floats, Floats]:
    """How far below and how far above each rate its limits lie."""
    errors = 0 if rates.covariance is None else _errors(rates.covariance)
    if not rates.are_proportions:
        margin = -special.stdtrit(np.maximum(rates.sizes - 1, 1), tail) * errors
        return margin, margin
    (low, high), normal = rate_limits(rates.values, rates.sizes, tail), -special.ndtri(tail) * errors
    return np.maximum(rates.values - low, normal), np.maximum(high - rates.values, normal)


def comparable_rows(rates: Rates) -> Codes:
    """The rows in which at least two groups have a rate."""
    return np.flatnonzero(np.isfinite(rates.values).sum(axis=1) >= 2)


def ends_of(rates: Rates, row: int) -> Difference:
    """The row's highest and lowest rate. Among groups that tie for an end, the largest is named."""
    values, by_size = rates.values[row], np.argsort(-rates.counts[row], kind="stable")
    higher = by_size[np.nanargmax(values[by_size])]
    others = by_size[by_size != higher]
    lower = others[np.nanargmin(values[others])]
    return Difference(float(values[higher] - values[lower]), row, int(higher), int(lower))


def observed_gap(rates: Rates) -> Difference:
    """The largest difference."""
    rows = comparable_rows(rates)
    values = rates.values[rows]
    return ends_of(rates, int(rows[np.argmax(np.nanmax(values, axis=1) - np.nanmin(values, axis=1))]))


def gap_limits(rates: Rates, tail: float = TAIL, n_tables: int = 1) -> tuple[Difference, Difference]:
    """The largest lower limit and the largest upper limit on any pair's difference.

    The lower is too high if any one pair errs, so the pairs of all ``n_tables`` share the tail (Bonferroni).
    It is below 0 if no difference is established. The upper is too low only if the truly widest pair errs,
    so they need not.
    """
    at_least = _largest(rates, *margins(rates, tail / (n_pairs(rates) * n_tables)), sign=-1)
    return at_least, _largest(rates, *margins(rates, tail)[::-1], sign=1)


def n_pairs(rates: Rates) -> int:
    """The comparisons that share a tail. Two means make one, so that they get a regression's own interval."""
    n_defined = np.isfinite(rates.values).sum(axis=1)
    return max(int((n_defined * (n_defined - 1)).sum()) // (1 if rates.are_proportions else 2), 1)


def least_ratios(rates: Rates, tail: float, reference: Codes | None = None) -> Floats:
    """Lower limits on each rate's ratio to the highest of its row, or to the row's column ``reference``."""
    down, up = margins(rates, tail)
    bottoms = _contenders(rates, rates.values, up) if reference is None else reference[:, None]
    limits = np.fmin.reduce(_lower_ratios(rates, down, up, _all_columns(rates), bottoms), axis=2)
    return np.minimum(limits, 1) if reference is None else limits


def greatest_ratios(rates: Rates, tail: float, reference: Codes | None = None) -> Floats:
    """The upper limits: each is the inverse of a lower limit on the ratio the other way round."""
    down, up = margins(rates, tail)
    if reference is None:  # only a rate that is clear of the least can bring a limit under 1
        least, least_limit = (
            np.fmin.reduce(x, axis=1, keepdims=True) for x in (rates.values, rates.values + up)
        )
        is_clear = (rates.values - down > least) & (rates.values > least_limit)
        tops = _contenders(rates, rates.values, np.where(is_clear, -down, np.nan))
    else:
        tops = reference[:, None]
    inverse = np.fmax.reduce(_lower_ratios(rates, down, up, tops, _all_columns(rates)), axis=1)
    with np.errstate(divide="ignore"):
        return 1 / np.where(np.isnan(rates.values), np.nan, np.fmax(inverse, reference is None))


def chance_gap(tables: Sequence[Rates], rng: np.random.Generator) -> float:
    """The median gap of a model that gives every group the pooled rates, at these cell sizes."""
    gaps = np.zeros(int(np.clip(CHANCE_DRAWS // sum(rates.values.size for rates in tables), 3, 4001)))
    for rates, row in ((table, row) for table in tables for row in comparable_rows(table)):
        defined = np.isfinite(rates.values[row])
        sizes = np.maximum(np.round(rates.sizes[row, defined]), 1).astype(np.int64)
        pooled = np.average(rates.values[row, defined], weights=sizes)
        if rates.covariance is None:
            drawn = rng.binomial(sizes, pooled, (len(gaps), len(sizes))) / sizes
        else:
            covariance = rates.covariance[row][np.ix_(defined, defined)]
            drawn = rng.multivariate_normal(np.full(len(sizes), pooled), covariance, len(gaps)).clip(0, 1)
        gaps = np.maximum(gaps, np.ptp(drawn, axis=1))
    return float(np.median(gaps))


def correlation(rates: Rates, first: Codes, second: Codes) -> Any:
    """In each row, between its columns ``first`` and its columns ``second``: (rows, first, second)."""
    if rates.covariance is None:
        return 0.0
    errors, rows = _errors(rates.covariance), np.arange(len(rates.values))[:, None, None]
    covariance = rates.covariance[rows, first[:, :, None], second[:, None]]
    return np.nan_to_num(
        divide_or_nan(covariance, _at(errors, first)[:, :, None] * _at(errors, second)[:, None])
    )


def _largest(rates: Rates, of_higher: Floats, of_lower: Floats, sign: int) -> Difference:
    """The largest difference after moving it by its two margins, added in squares as Newcombe does."""
    highs = _contenders(rates, rates.values, sign * of_higher)
    lows = _contenders(rates, -rates.values, sign * of_lower)
    u, v = _at(of_higher, highs)[:, :, None], _at(of_lower, lows)[:, None]
    limits = _at(rates.values, highs)[:, :, None] - _at(rates.values, lows)[:, None]
    limits += sign * np.sqrt(np.abs(u**2 + v**2 - 2 * correlation(rates, highs, lows) * u * v))
    limits[highs[:, :, None] == lows[:, None]] = np.nan
    row, i, j = np.unravel_index(np.nanargmax(limits), limits.shape)
    return Difference(float(limits[row, i, j]), int(row), int(highs[row, i]), int(lows[row, j]))


def _contenders(rates: Rates, first: Floats, second: Floats) -> Codes:
    """Each row's columns that can be one end of the best pair, if more of ``first`` and ``second`` is better.

    They are those that no other beats on both, and then the same among the rest, since a group cannot be
    both ends. Other columns fill the rows to one length.
    """
    if rates.covariance is not None or first.shape[1] <= _FEW_GROUPS:
        return _all_columns(rates)
    # Ties go by column, so that the quick sort gives one order on every processor.
    order = np.argsort(np.nan_to_num(-first, nan=np.inf) + 1e-15 * np.arange(first.shape[1]))
    ordered, kept = _at(second, order), np.zeros(order.shape, dtype=bool)
    for _ in range(2):
        values = np.where(kept | np.isnan(ordered), -np.inf, ordered)
        kept |= values > np.maximum.accumulate(np.insert(values[:, :-1], 0, -np.inf, axis=1), axis=1)
    return _at(order, np.argsort(~kept, axis=1, kind="stable")[:, : max(kept.sum(axis=1).max(), 1)])


def _lower_ratios(rates: Rates, down: Floats, up: Floats, tops: Codes, bottoms: Codes) -> Floats:
    """Lower limits on each of ``tops`` over each of ``bottoms``: Fieller's, with their own margins (MOVER).

    Each is the smaller root ``t`` of ``(top - t bottom)^2 = u^2 + t^2 v^2 - 2 t u v correlation``.
    """
    top, u = (_at(x, tops)[:, :, None] for x in (rates.values, down))
    bottom, v = (_at(x, bottoms)[:, None] for x in (rates.values, up))
    a, c = bottom**2 - v**2, np.maximum(top**2 - u**2, 0)
    b = top * bottom - correlation(rates, tops, bottoms) * u * v
    limits = np.nan_to_num(divide_or_nan(c, b + np.sqrt(np.maximum(b**2 - a * c, 0))))
    return np.where(np.isnan(b) | (tops[:, :, None] == bottoms[:, None]), np.nan, limits)


def _all_columns(rates: Rates) -> Codes:
    return np.broadcast_to(np.arange(rates.values.shape[1]), rates.values.shape)


def _at(values: Any, columns: Codes) -> Any:
    return np.take_along_axis(values, columns, axis=1)


def _errors(covariance: Floats) -> Floats:
    return np.sqrt(np.abs(np.einsum("...gg->...g", covariance)))
