"""Columns that a few extreme values rule.

Those values set the column's mean and scale, so an eraser would remove how they differ by group, and leave
the groups readable in the ordinary rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data import (
    MAX_SENTINELS,
    MIN_ORDINARY_VALUES,
    OUTLIER_SAMPLE_ROWS,
    UNKNOWN,
    Floats,
    Rows,
    Sample,
    concatenate,
    dead_columns,
    outlier_limits,
)
from ._moments import Moments, measure_moments
from ._projection import Whitening, group_directions

#: Columns are read in full, this many values at a time, only if they vary much more than a sample does.
_VALUES_AT_ONCE = 2**21
#: A column on the table's scale varies at most this many times as much as the median one.
_MILD_SPREAD = 10.0
#: At most this share of the rows is set aside, and the groups must stay this share as plain as without them.
_MOST_SET_ASIDE, _LEAST_SIGNAL = 0.1, 0.5


@dataclass(frozen=True)
class Extremes:
    """The rows that hold extreme values, and the error that names the worst column and its value.

    They are mild if they take many values and leave their columns on the table's scale. So it is with a rare
    category, or an amount that is mostly 0, once an earlier edit has blurred it.
    """

    is_extreme: NDArray[np.bool_]
    error: ValueError
    is_mild: bool

    @classmethod
    def find(
        cls, rows: Rows, variances: Floats, weights: Floats | None, name_of: Callable[[int], Any]
    ) -> Self | None:
        """``variances`` are those of the columns, and ``name_of`` names one."""
        counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
        is_extreme, worst = np.zeros(len(rows), dtype=bool), (0.0, "")
        is_mild = True
        for column, values, is_beyond, ratio in _ruled_columns(rows, variances, counted):
            is_extreme[counted[is_beyond]] = True
            is_mild &= bool(variances[column] <= _MILD_SPREAD**2 * np.median(variances))
            is_mild &= len(np.unique(values[is_beyond])) > MAX_SENTINELS
            extreme = values[np.abs(values - np.median(values)).argmax()]
            count = f"{is_beyond.sum()} of {len(values)} rows"
            worst = max(worst, (ratio, f"column {name_of(column)!r} of X, such as {extreme:g} ({count})"))
        message = (
            f"Extreme values outweigh the rest of {worst[1]}, and the groups would stay readable in the "
            "ordinary rows. Leave those rows out, impute a code for a missing value, or tame a heavy tail "
            "with a logarithm or QuantileTransformer."
        )
        return cls(is_extreme, ValueError(message), is_mild) if is_extreme.any() else None

    def set_aside(self, sample: Sample, rows: Rows) -> Sample:
        """For a projection, the sample with no group for those rows. It raises if that is not enough.

        They still describe the features, so the edit reads little from their column and stays small for other
        such rows. That fails if the groups differ mainly in that column.
        """
        weights = sample.row_weights
        codes = np.where(self.is_extreme, UNKNOWN, sample.groups.codes)
        rest = replace(sample, groups=replace(sample.groups, codes=codes))
        is_few = weights @ self.is_extreme <= _MOST_SET_ASIDE * weights.sum()
        if is_few and not sample.continuous and np.isin(sample.groups.codes, codes).all():
            drowned, plain = (_signals(rest, rows, w) for w in (weights, weights * ~self.is_extreme))
            if len(drowned) == len(plain) and (drowned >= _LEAST_SIGNAL * plain).all():
                return rest
        raise self.error


def _signals(sample: Sample, rows: Rows, weights: Floats) -> Floats:
    """The share of the variance that lies between the groups, in each direction in which they differ."""
    cells = sample.cells.occupied()
    moments = rows.summarize(
        partial(measure_moments, n_cells=cells.n_cells), Moments.merge, cells.codes, weights
    )
    strata = cells.strata(np.arange(max(len(sample.classes), 1)))
    return group_directions(moments, strata, Whitening(moments, "auto")).eigenvalues


def _ruled_columns(
    rows: Rows, variances: Floats, counted: NDArray[np.intp]
) -> Iterator[tuple[int, NDArray[Any], NDArray[np.bool_], float]]:
    """Each such column, its ``counted`` values, which are extreme, and its spread over an ordinary one."""
    if len(counted) <= MIN_ORDINARY_VALUES:
        return
    is_sampled = np.zeros(len(rows), dtype=bool)
    is_sampled[counted[:: len(counted) // OUTLIER_SAMPLE_ROWS + 1]] = True
    spreads, sample = np.sqrt(variances), rows.summarize(_read_rows, concatenate, is_sampled)
    suspects = np.flatnonzero((spreads > outlier_limits(sample).max_std) & ~dead_columns(spreads))
    step = _VALUES_AT_ONCE // len(rows) + 1
    for columns in (suspects[start : start + step] for start in range(0, len(suspects), step)):
        values = rows.summarize(partial(_read_columns, columns), concatenate)[counted]
        values = np.asfortranarray(values)
        # A rare flag is constant in the sample, but with two values neither can be extreme.
        has_third = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
        columns, values = columns[has_third], values[:, has_third]
        limits = outlier_limits(values)
        is_beyond = np.abs(values - limits.median) > limits.max_distance
        spread = values.std(axis=0, dtype=np.float64)
        for j in np.flatnonzero(spread > limits.max_std):
            yield columns[j], values[:, j], is_beyond[:, j], spread[j] / limits.max_std[j]


def _read_rows(rows: Rows, is_read: NDArray[np.bool_]) -> NDArray[Any]:
    return rows[np.flatnonzero(is_read)]


def _read_columns(columns: NDArray[np.intp], rows: Rows) -> NDArray[Any]:
    return np.concatenate([block[:, columns] for _, block in rows.chunks()])
