"""How far a rate, and the largest difference between rates, can be trusted. All from counts.

``rates`` and ``sizes`` have a row for each kind of rate and a column for each group. A NaN rate is left out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..metrics._rates import spreads_of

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

    def lower(hits: NDArray[np.float64]) -> NDArray[np.float64]:
        jeffreys = special.betaincinv(hits + 0.5, sizes - hits + 0.5, tail)
        return np.select([hits == 0, hits == sizes], [0.0, tail ** (1 / np.maximum(sizes, 1))], jeffreys)

    hits = np.round(rates * sizes)
    return lower(hits), 1 - lower(sizes - hits)


def observed_gap(rates: NDArray[np.float64], sizes: NDArray[np.intp]) -> Difference:
    """The largest difference. Among groups that tie for an end of it, the largest is named."""
    row = int(np.nanargmax(spreads_of(rates)))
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
    gaps = np.zeros(int(np.clip(2e7 // rates.size, 101, 4001)))
    for row in np.flatnonzero(np.isfinite(spreads_of(rates))):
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
    for row in np.flatnonzero(np.isfinite(spreads_of(rates))):
        limits = rates[row, :, None] - rates[row] + sign * np.hypot(of_higher[row, :, None], of_lower[row])
        np.fill_diagonal(limits, np.nan)
        higher, lower = divmod(int(np.nanargmax(limits)), len(limits))
        found.append(Difference(float(limits[higher, lower]), int(row), higher, lower))
    return max(found)
