"""How far a rate, and the largest difference between rates, can be trusted. All from counts.

``rates`` and ``sizes`` have a row for each kind of rate and a column for each group. A NaN rate is left out.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from .._criteria import EQUALIZED_ODDS

TAIL = 0.025  # on each side of a 95% interval


class Difference(NamedTuple):
    """By how much the rate in ``row`` is larger for group ``higher`` than for group ``lower``."""

    size: float
    row: int
    higher: int
    lower: int


def rate_limits(
    rates: NDArray[np.float64], sizes: NDArray[np.intp], tail: float = TAIL
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Jeffreys limits, with the exact ones at rates of 0 and 1, where Jeffreys' are too narrow."""

    def lower(hits: NDArray[np.float64], n: NDArray[np.float64]) -> NDArray[np.float64]:
        jeffreys = special.betaincinv(hits + 0.5, n - hits + 0.5, tail)
        return np.select([hits == 0, hits == n], [0.0, tail ** (1 / np.maximum(n, 1))], jeffreys)

    # Many cells are small ones with the same counts, and a quantile is slow: take each once.
    positions, counts = pd.factorize((np.round(rates * sizes) + 1j * sizes).ravel(), use_na_sentinel=False)
    hits, n, positions = counts.real, counts.imag, positions.reshape(rates.shape)
    return lower(hits, n)[positions], 1 - lower(n - hits, n)[positions]


def observed_gap(rates: NDArray[np.float64], sizes: NDArray[np.intp]) -> Difference:
    """The largest difference. Among groups that tie for an end of it, the largest is named."""
    row = int(np.nanargmax(EQUALIZED_ODDS.disparity(rates)))
    by_size = np.argsort(-sizes[row], kind="stable")
    higher = by_size[np.nanargmax(rates[row, by_size])]
    others = by_size[by_size != higher]
    lower = others[np.nanargmin(rates[row, others])]
    return Difference(float(rates[row, higher] - rates[row, lower]), row, int(higher), int(lower))


def gap_limits(rates: NDArray[np.float64], sizes: NDArray[np.intp]) -> tuple[Difference, Difference]:
    """The largest lower limit and the largest upper limit on any pair's difference.

    The lower is too high if any one pair errs, so the pairs share the tail (Bonferroni). It is below 0 if
    no difference is established. The upper is too low only if the truly widest pair errs, so they need not.
    """
    n_defined = np.isfinite(rates).sum(axis=1)
    n_pairs = int((n_defined * (n_defined - 1)).sum())
    low, high = rate_limits(rates, sizes, TAIL / n_pairs)
    at_least = _largest(rates, rates - low, high - rates, -1)
    low, high = rate_limits(rates, sizes)
    return at_least, _largest(rates, high - rates, rates - low, 1)


def chance_gap(rates: NDArray[np.float64], sizes: NDArray[np.intp], rng: np.random.Generator) -> float:
    """The median gap of a model that gives every group the pooled rates, at these cell sizes."""
    # The largest of very many differences hardly varies, so a few draws are enough for it.
    gaps = np.zeros(int(np.clip(5e6 // rates.size, 5, 4001)))
    for row in np.flatnonzero(np.isfinite(EQUALIZED_ODDS.disparity(rates))):
        defined = np.isfinite(rates[row])
        counts = sizes[row, defined]
        pooled = np.average(rates[row, defined], weights=counts)
        gaps = np.maximum(gaps, np.ptp(rng.binomial(counts, pooled, (len(gaps), len(counts))) / counts, 1))
    return float(np.median(gaps))


def _largest(
    rates: NDArray[np.float64], of_higher: NDArray[np.float64], of_lower: NDArray[np.float64], sign: int
) -> Difference:
    """The largest difference after moving it by its two margins, added in squares as Newcombe does."""
    found = []
    for row in np.flatnonzero(np.isfinite(EQUALIZED_ODDS.disparity(rates))):
        rate, up, down = rates[row], of_higher[row], of_lower[row]
        highs, lows = _contenders(rate, sign * up), _contenders(-rate, sign * down)
        limits = rate[highs, None] - rate[lows] + sign * np.hypot(up[highs, None], down[lows])
        limits[highs[:, None] == lows] = -np.inf
        i, j = np.unravel_index(np.argmax(limits), limits.shape)
        found.append(Difference(float(limits[i, j]), int(row), int(highs[i]), int(lows[j])))
    return max(found)


def _contenders(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.intp]:
    """The groups that can be one end of the best pair, if more of ``first`` and of ``second`` is better.

    They are those that no other beats on both, and then the same among the rest, since a group cannot be
    both ends.
    """
    order = np.lexsort((-second, -first))[: np.isfinite(first).sum()]
    kept = np.zeros(len(order), dtype=bool)
    for _ in range(2):
        values = np.where(kept, -np.inf, second[order])
        kept |= values > np.maximum.accumulate(np.r_[-np.inf, values[:-1]])
    return order[kept]
