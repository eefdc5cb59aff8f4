"""Columns whose standard deviation misleads: those that a few outliers dominate, and dead ones.

There is one rule for outliers. A value is one if it is a sentinel such as -999, which lies past a wide gap,
or if it is far out in a heavy tail. An encoding ranks or clips such values, and an eraser refuses them.
"""

from typing import NamedTuple

import numpy as np

from ._typing import AnyArray, Floats, Mask

#: Rows that are enough to show what is ordinary.
OUTLIER_SAMPLE_ROWS = 512
#: A low sentinel lies this many times further from the median than any ordinary value.
_GAP_BELOW = 3.0
#: Incomes and prices have long upper tails, so a high sentinel must lie further out.
_GAP_ABOVE = 8.0
#: Between few values a gap comes by chance. None counts before this many values that differ from the median,
#: and it must be twice as wide after twice as many.
MIN_ORDINARY_VALUES = 10
#: Sentinels take at most this many values. A far cluster of many values may be a group.
MAX_SENTINELS = 5
#: Sentinels dominate a column once they hold half of its variance.
_MAX_STD_INFLATION = np.sqrt(2)

#: A column is dead if its spread is below this share of the median column's, and below this number too: a
#: 0-or-1 flag is alive however large the numbers beside it.
_DEAD = 1e-6
#: Columns this much narrower than the widest are left out of that median, in case most columns are dead.
_NEGLIGIBLE = 1e-20


class Tail(NamedTuple):
    """A tail starts at ``factor`` times this ``quantile`` of the distances from the median."""

    quantile: float
    factor: float


#: Incomes and prices stay short of this, so it suits a caller that refuses or clips.
FAR_TAIL = Tail(0.95, 4.0)
#: A normal column's standard deviation is half of this. It suits a caller that loses nothing by acting.
NEAR_TAIL = Tail(0.5, 3.0)


class OutlierLimits(NamedTuple):
    """For each column, what is ordinary."""

    median: Floats
    #: A value further than this from the median is an outlier.
    max_distance: Floats
    #: A larger standard deviation is owed to outliers.
    max_std: Floats


def outlier_limits(block: AnyArray, tail: Tail = FAR_TAIL) -> OutlierLimits:
    """The limits of each column of a block, which has two rows or more. NaN is skipped."""
    median = _quantiles(block.astype(np.float64), 0.5)
    offsets = block - median
    offsets = np.take_along_axis(offsets, np.abs(offsets).argsort(axis=0), axis=0)
    distances = np.abs(offsets)
    tail_start = tail.factor * _quantiles(np.where(distances > 0, distances, np.nan), tail.quantile)

    is_ordinary = ~_past_a_gap(offsets) & ~np.isnan(offsets[1:])
    is_ordinary[0] = True
    furthest = distances[1:].max(axis=0, where=is_ordinary, initial=0)
    max_std = _MAX_STD_INFLATION * offsets[1:].std(axis=0, where=is_ordinary)
    return OutlierLimits(median, np.fmin(furthest, tail_start), np.fmin(max_std, tail_start))


def find_sentinels(values: Floats) -> Floats:
    """The values of one column that lie past a wide gap, however many rows have them. NaN is skipped."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= MIN_ORDINARY_VALUES:
        return distinct[:0]
    median = np.median(distinct)
    ordered = distinct[np.abs(distinct - median).argsort()]
    return np.sort(ordered[1:][_past_a_gap(ordered[:, None] - median).ravel()])


def dead_columns(spreads: Floats) -> Mask:
    """Which columns vary by rounding error only. Standardising one would magnify any later error."""
    counted = spreads[spreads > _NEGLIGIBLE * spreads.max(initial=0)]
    typical = np.median(counted) if len(counted) else 0
    return (spreads > 0) & (spreads < _DEAD * min(typical, 1))


def _past_a_gap(offsets: Floats) -> Mask:
    """Which offsets from the median, in order of size and without the first, are sentinels."""
    distances = np.abs(offsets)
    n_before = np.cumsum(distances > 0, axis=0)[:-1]
    allowance = 1 + 2 * MIN_ORDINARY_VALUES / n_before.clip(1)
    min_gap = np.where(offsets[1:] < 0, _GAP_BELOW, _GAP_ABOVE) * allowance
    n_values_from_here = np.cumsum((np.abs(np.diff(offsets, axis=0)) > 0)[::-1], axis=0)[::-1]
    is_gap = distances[1:] > min_gap * distances[:-1]
    is_gap &= (n_before >= MIN_ORDINARY_VALUES) & (n_values_from_here <= MAX_SENTINELS)
    n_present = (~np.isnan(offsets)).sum(axis=0)
    is_gap &= np.arange(len(is_gap))[:, None] >= n_present // 2  # most values are ordinary
    return np.logical_or.accumulate(is_gap)


def _quantiles(values: Floats, level: float) -> Floats:
    """Each column's quantile, skipping NaN. It sorts ``values`` in place, which np.nanquantile is slow at."""
    values.sort(axis=0)
    places = (level * (~np.isnan(values)).sum(axis=0)).astype(np.intp)
    return values[places, np.arange(values.shape[1])]
