"""How far a rate, the largest difference between rates and their smallest ratio can be trusted.

Rates have a column for each group, and a NaN rate is left out.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ._counts import Codes, Floats, Rates, share

TAIL = 0.025  # on each side of a 95% interval
#: The chance gap draws about this many rates in all. The largest of very many hardly varies between draws.
CHANCE_DRAWS = 5e6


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
    positions, distinct = pd.factorize((rates + 1j * sizes).ravel(), use_na_sentinel=False)
    rate, n, positions = distinct.real, distinct.imag, positions.reshape(rates.shape)
    return lower(rate, n)[positions], 1 - lower(1 - rate, n)[positions]


def margins(rates: Rates, tail: float = TAIL) -> tuple[Floats, Floats]:
    """How far below and how far above each rate its limits lie."""
    low, high = rate_limits(rates.values, rates.sizes, tail)
    normal = 0 if rates.covariance is None else -special.ndtri(tail) * _errors(rates.covariance)
    return np.maximum(rates.values - low, normal), np.maximum(high - rates.values, normal)


def comparable_rows(rates: Rates) -> Codes:
    """The rows in which at least two groups have a rate."""
    return np.flatnonzero(np.isfinite(rates.values).sum(axis=1) >= 2)


def observed_gap(rates: Rates) -> Difference:
    """The largest difference. Among groups that tie for an end of it, the largest is named."""
    rows = comparable_rows(rates)
    row = int(rows[np.argmax(np.nanmax(rates.values[rows], axis=1) - np.nanmin(rates.values[rows], axis=1))])
    values, by_size = rates.values[row], np.argsort(-rates.counts[row], kind="stable")
    higher = by_size[np.nanargmax(values[by_size])]
    others = by_size[by_size != higher]
    lower = others[np.nanargmin(values[others])]
    return Difference(float(values[higher] - values[lower]), row, int(higher), int(lower))


def gap_limits(rates: Rates) -> tuple[Difference, Difference]:
    """The largest lower limit and the largest upper limit on any pair's difference.

    The lower is too high if any one pair errs, so the pairs share the tail (Bonferroni). It is below 0 if
    no difference is established. The upper is too low only if the truly widest pair errs, so they need not.
    """
    n_defined = np.isfinite(rates.values).sum(axis=1)
    at_least = _largest(rates, *margins(rates, TAIL / (n_defined * (n_defined - 1)).sum()), sign=-1)
    return at_least, _largest(rates, *margins(rates)[::-1], sign=1)


def ratio_limits(rates: Rates, *, jointly: bool) -> tuple[Floats, Floats]:
    """For one row of rates, limits on each group's ratio to the highest.

    The upper limits share their tail between the pairs that one group is in or, ``jointly``, between all
    pairs, so that the least of them bounds the least ratio.
    """
    n_defined = np.isfinite(rates.values).sum()
    low = np.fmin.reduce(_lower_ratios(rates, TAIL), axis=1)
    inverse = _lower_ratios(rates, TAIL / (max(n_defined - 1, 1) * (max(n_defined, 1) if jointly else 1)))
    return np.minimum(low, 1), 1 / np.maximum(np.fmax.reduce(inverse, axis=0), 1)


def chance_gap(rates: Rates, rng: np.random.Generator) -> float:
    """The median gap of a model that gives every group the pooled rates, at these cell sizes."""
    gaps = np.zeros(int(np.clip(CHANCE_DRAWS // rates.values.size, 5, 4001)))
    for row in comparable_rows(rates):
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


def _largest(rates: Rates, of_higher: Floats, of_lower: Floats, sign: int) -> Difference:
    """The largest difference after moving it by its two margins, added in squares as Newcombe does."""
    found = []
    for row in comparable_rows(rates):
        rate, first, second = rates.values[row], of_higher[row], of_lower[row]
        if rates.covariance is None:
            highs, lows, correlation = _contenders(rate, sign * first), _contenders(-rate, sign * second), 0.0
        else:
            highs = lows = np.flatnonzero(np.isfinite(rate))
            correlation = _correlation(rates[row])[np.ix_(highs, lows)]
        u, v = first[highs, None], second[lows]
        limits = (
            rate[highs, None] - rate[lows] + sign * np.sqrt(np.abs(u**2 + v**2 - 2 * correlation * u * v))
        )
        limits[highs[:, None] == lows] = -np.inf
        i, j = np.unravel_index(np.argmax(limits), limits.shape)
        found.append(Difference(float(limits[i, j]), int(row), int(highs[i]), int(lows[j])))
    return max(found)


def _contenders(first: Floats, second: Floats) -> Codes:
    """The groups that can be one end of the best pair, if more of ``first`` and of ``second`` is better.

    They are those that no other beats on both, and then the same among the rest, since a group cannot be
    both ends.
    """
    order = np.lexsort((-second, -first))[: np.isfinite(first).sum()]
    kept = np.zeros(len(order), dtype=bool)
    for _ in range(2):
        values = np.where(kept, -np.inf, second[order])
        kept |= values > np.maximum.accumulate(np.concatenate([[-np.inf], values[:-1]]))
    return order[kept]


def _lower_ratios(rates: Rates, tail: float) -> Floats:
    """The lower limit on group i's rate over group j's: Fieller's, with each rate's own margins (MOVER).

    It is the smaller root ``t`` of ``(r_i - t r_j)^2 = u^2 + t^2 v^2 - 2 t u v correlation``.
    """
    down, v = margins(rates, tail)
    top, u, bottom = rates.values[:, None], down[:, None], rates.values
    a, b, c = bottom**2 - v**2, top * bottom - _correlation(rates) * u * v, np.maximum(top**2 - u**2, 0)
    limits = np.nan_to_num(share(c, b + np.sqrt(np.maximum(b**2 - a * c, 0))))
    return np.where(np.isnan(b) | np.eye(len(b), dtype=bool), np.nan, limits)


def _errors(covariance: Floats) -> Floats:
    return np.sqrt(np.abs(np.einsum("...gg->...g", covariance)))


def _correlation(rates: Rates) -> Any:
    if rates.covariance is None:
        return 0.0
    errors = _errors(rates.covariance)
    return np.nan_to_num(share(rates.covariance, np.outer(errors, errors)))
