"""The gap or the ratio that the user accepts, and whether rates meet it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data import Floats
from ._intervals import Difference, comparable_rows

Interval = tuple[float, float]
NO_INTERVAL = (np.nan, np.nan)

#: A question that this many times the rows would leave open is not one that more rows can settle.
MAX_GROWTH = 10_000
#: Bisections of the range of growth, which find it to about 1%.
N_BISECTIONS = 10


class Estimate(NamedTuple):
    """A gap or a ratio, the pair that sets it and, for a gap, the pair that sets its lower limit.

    ``bound`` is the worst that it can be for any calibrated probabilities of the groups, or NaN. It is
    partial if it misses a rate that it should cover.
    """

    value: float = np.nan
    interval: Interval = NO_INTERVAL
    pair: Difference | None = None
    established: Difference | None = None
    bound: float = np.nan
    is_partial: bool = False


def largest_gap(rates: Floats) -> float:
    """The largest difference within a row of (rates, groups). NaN if no row has two rates."""
    low, high = _row_ranges(rates)
    return float(np.fmax.reduce(high - low, initial=np.nan))


def smallest_ratio(rates: Floats) -> float:
    """The smallest ratio within a row. NaN if no row has two rates, and one above 0."""
    low, high = _row_ranges(rates)
    return float(np.fmin.reduce(low[high > 0] / high[high > 0], initial=np.nan))


def worst_status(statuses: Iterable[str | None]) -> str | None:
    found = set(statuses)
    return next((status for status in ("fail", "inconclusive", "pass") if status in found), None)


@dataclass(frozen=True)
class Requirement:
    """The largest gap and the least ratio that the user accepts. None asks nothing.

    Either one alone says that every rate is at least ``ratio`` times the highest, less ``gap``.
    """

    max_gap: float | None = None
    min_ratio: float | None = None

    @property
    def gap(self) -> float:
        return self.max_gap or 0.0

    @property
    def ratio(self) -> float:
        return 1.0 if self.min_ratio is None else self.min_ratio

    def excess(self, rates: Floats) -> float:
        """How far ``rates`` are outside it, noise aside. Rates that cannot be compared count as equal."""
        if self.min_ratio is not None:
            return self.min_ratio - float(np.nan_to_num(smallest_ratio(rates), nan=1))
        return float(np.nan_to_num(largest_gap(rates))) - self.gap

    def gap_status(self, gap: Estimate) -> str | None:
        if self.max_gap is None:
            return None
        low, high = gap.interval
        if high <= self.max_gap and not (gap.bound > self.max_gap or gap.is_partial):
            return "pass"
        return "fail" if low > self.max_gap else "inconclusive"

    def ratio_status(self, ratio: Estimate) -> str | None:
        if self.min_ratio is None:
            return None
        low, high = ratio.interval
        if low >= self.min_ratio and not (ratio.bound < self.min_ratio or ratio.is_partial):
            return "pass"
        return "fail" if high < self.min_ratio else "inconclusive"


def rows_needed(n_rows: int, status: Callable[[float], str | None]) -> int | None:
    """About how many more rows would decide an open question, if the rates stayed as they are.

    ``status(factor)`` is the status on ``factor`` times as many rows. The result has two significant digits.
    """
    if status(MAX_GROWTH) == "inconclusive":
        return None
    too_few = 1.0
    enough = float(MAX_GROWTH)
    for _ in range(N_BISECTIONS):
        middle = np.sqrt(too_few * enough)
        if status(middle) == "inconclusive":
            too_few = middle
        else:
            enough = middle
    more = max(n_rows * (enough - 1), 10)
    unit = 10 ** (int(np.log10(more)) - 1)
    return int(np.ceil(more / unit) * unit)


def _row_ranges(rates: Floats) -> tuple[Floats, Floats]:
    rates = rates[comparable_rows(rates)]
    return np.fmin.reduce(rates, axis=1), np.fmax.reduce(rates, axis=1)
