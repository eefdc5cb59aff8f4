"""Columns that a few extreme values rule.

Those values set the column's mean and scale, so an eraser would remove how they differ by group, and leave
the groups readable in the ordinary rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Rows, concatenate, dead_columns, middle_and_deviation

#: Rows that show what is ordinary. A column is read in full only if it varies much more than they do.
_SAMPLE_ROWS, _VALUES_AT_ONCE = 512, 2**23
#: A sentinel lies this many times further from the median than any ordinary value. Amounts have long upper
#: tails, so the gap must be wider there.
_GAP_BELOW, _GAP_ABOVE = 3.0, 8.0
#: Between few values a gap comes by chance. It must be twice as wide after the first of these counts, and
#: none counts before the second.
_DOUBLING_COUNT, _LEAST_COUNT = 20, 10
#: Sentinels take at most this many values. A far cluster of many values may be a group, which can be erased.
_MOST_CODES = 5
#: A tail is too heavy if the standard deviation is this many times this quantile of the distances from the
#: median. Amounts of money stay under it.
_MOST_RATIO, _QUANTILE = 4.0, 0.95


def refuse_extreme_values(
    rows: Rows, variances: Floats, name_of: Callable[[int], Any], weights: Floats | None = None
) -> None:
    """Raise for the first column that extreme values rule. ``variances`` are those of the columns."""
    counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    spreads = np.sqrt(variances.clip(0))
    if len(counted) <= _LEAST_COUNT:
        return
    sample = rows[counted[:: len(counted) // _SAMPLE_ROWS + 1]]
    suspects = np.flatnonzero((spreads > _ordinary_spreads(sample)) & ~dead_columns(spreads))
    for columns in np.array_split(suspects, len(suspects) * len(rows) // _VALUES_AT_ONCE + 1):
        if len(columns) == 0:
            continue
        values = rows.summarize(partial(_read_columns, columns), concatenate)[counted]
        for place in np.flatnonzero(values.std(axis=0, dtype=np.float64) > _ordinary_spreads(values)):
            column = values[:, place]
            extreme = column[np.abs(column - np.median(column)).argmax()]
            raise ValueError(
                f"A few extreme values outweigh the rest of column {name_of(columns[place])!r} of X, such as "
                f"{extreme:g} (in {(column == extreme).sum()} of {len(column)} rows), and the groups would "
                "stay readable in the ordinary rows. If it is a code for a missing value, impute it or leave "
                "those rows out. For a heavy tail, take the column's logarithm or use QuantileTransformer."
            )


def _ordinary_spreads(block: NDArray[Any]) -> Floats:
    """For each column, the largest standard deviation that is not owed to sentinels or to a heavy tail."""
    middle, deviation = middle_and_deviation(block, _QUANTILE)
    offsets = block - middle
    offsets = np.take_along_axis(offsets, np.abs(offsets).argsort(axis=0), axis=0)
    distances = np.abs(offsets)
    counts = np.cumsum(distances > 0, axis=0)[:-1]
    gaps = np.where(offsets[1:] < 0, _GAP_BELOW, _GAP_ABOVE) * (1 + _DOUBLING_COUNT / counts.clip(1))
    values_beyond = np.cumsum(np.diff(offsets, axis=0)[::-1] != 0, axis=0)[::-1]
    is_gap = (
        (distances[1:] > gaps * distances[:-1]) & (counts >= _LEAST_COUNT) & (values_beyond <= _MOST_CODES)
    )
    is_gap[: len(block) // 2] = False
    # Sentinels rule when they hold half of the variance.
    without_sentinels = offsets[1:].std(axis=0, where=~np.logical_or.accumulate(is_gap))
    return np.fmin(np.sqrt(2) * without_sentinels, _MOST_RATIO * deviation)


def _read_columns(columns: NDArray[np.intp], rows: Rows) -> NDArray[Any]:
    return np.concatenate([block[:, columns] for _, block in rows.chunks()])
