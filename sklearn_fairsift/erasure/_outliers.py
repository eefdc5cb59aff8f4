"""Columns whose mean and scale are set by a few outliers, such as a code of -999.

An eraser would remove how those values differ by group, and leave the groups readable in the ordinary rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data import (
    MAX_SENTINELS,
    MIN_ORDINARY_VALUES,
    OUTLIER_SAMPLE_ROWS,
    UNKNOWN,
    Codes,
    Floats,
    Groups,
    Label,
    Mask,
    Rows,
    Sample,
    concatenate,
    cross,
    dead_columns,
    outlier_limits,
    row_slices,
)
from ._moments import ColumnSummary, Moments
from ._projection import Whitening
from ._sir import chance_eigenvalue, group_directions

#: A tail that holds more of the rows than this is a kind of row, such as the members of a category.
MAX_TAIL_SHARE = 0.1
#: A column on the table's scale varies at most this many times as much as the median one.
MAX_RELATIVE_STD = 10.0
#: The other columns must hold this share of the ordinary rows' difference between the groups.
MIN_SIGNAL_SHARE = 0.5
#: Only a column that reaches this many times the width of its densest half is examined. Few normal ones do.
MIN_REACH = 3.0


class Outliers(NamedTuple):
    """A column's outliers, and how many times they inflate its standard deviation."""

    column: int
    rows: Codes
    values: Floats
    inflation: float

    @property
    def are_codes(self) -> bool:
        """Whether they are one value, or a few whole numbers."""
        distinct = np.unique(self.values)
        return len(distinct) == 1 or (len(distinct) <= MAX_SENTINELS and bool((distinct % 1 == 0).all()))

    def are_anomalies(self, n_rows: int) -> bool:
        """Whether they are codes or a thin tail, and not how an encoder marks a category or a range.

        Target encodings and splines also leave most rows near one value. But their other values are
        fractions, which are at most 1 or fill many rows.
        """
        is_tail = len(self.rows) <= MAX_TAIL_SHARE * n_rows and np.abs(self.values).max() > 1
        return self.are_codes or bool(is_tail)


def set_outliers_aside(
    sample: Sample, rows: Rows, columns: ColumnSummary, names: Sequence[Label], *, is_checked: bool = False
) -> tuple[Sample, Mask]:
    """The sample with no group for the rows that hold anomalies, and the columns that those are in.

    So the ordinary rows are made alike. The others still describe the features, so that a projection reads
    little from their column, and stays small for other such rows. That fails if the groups differ mainly in
    that column, or if too few rows are left, and both are refused.

    An edit that ``is_checked`` by probes is left to deal with a tail that keeps its column on the table's
    scale.
    """
    counted = np.flatnonzero(sample.row_weights)
    found = list(find_outliers(rows, columns, counted))
    if is_checked:
        max_std = MAX_RELATIVE_STD * np.median(columns.std)
        found = [each for each in found if each.are_codes or columns.std[each.column] > max_std]
    if found and _needs_their_columns(sample, rows, found):
        raise outlier_error(found, names, len(counted))
    anomalies = [each for each in found if each.are_anomalies(len(counted))]
    is_set_aside, is_dominated = _masks(anomalies, rows)
    if not anomalies:
        return sample, is_dominated
    groups = sample.groups.without(is_set_aside)
    if 2 * is_set_aside.sum() > len(counted) or not np.isin(sample.groups.codes, groups.codes).all():
        raise outlier_error(anomalies, names, len(counted))
    return replace(sample, groups=groups), is_dominated


def find_outliers(rows: Rows, columns: ColumnSummary, counted: Codes) -> Iterator[Outliers]:
    """The columns that outliers dominate among the ``counted`` rows. A sample of those screens them first."""
    if len(counted) <= MIN_ORDINARY_VALUES:
        return
    is_sampled = np.zeros(len(rows), dtype=bool)
    is_sampled[counted[:: len(counted) // OUTLIER_SAMPLE_ROWS + 1]] = True
    sample = rows.summarize(_read_rows, concatenate, is_sampled)
    ordered = np.sort(np.ascontiguousarray(sample.T))
    half = len(sample) // 2
    densest_half = (ordered[:, half:] - ordered[:, : len(sample) - half]).min(axis=1)
    reach = np.maximum(columns.high - ordered[:, half], ordered[:, half] - columns.low)
    suspects = np.flatnonzero((reach > MIN_REACH * densest_half) & ~dead_columns(columns.std))
    if len(suspects):
        suspects = suspects[columns.std[suspects] > outlier_limits(sample[:, suspects]).max_std]

    for part in row_slices(len(suspects), len(rows)):
        block = rows.summarize(partial(_read_columns, suspects[part]), concatenate)[counted]
        for column, values in zip(suspects[part], block.T, strict=True):
            # A rare flag is constant in the sample, but of two values neither is an outlier.
            if not ((values > values.min()) & (values < values.max())).any():
                continue
            center, max_distance, max_std = (limit.item() for limit in outlier_limits(values[:, None]))
            std = values.std(dtype=np.float64)
            is_outlier = np.abs(values - center) > max_distance
            if std > max_std and is_outlier.any():
                yield Outliers(
                    column, counted[is_outlier], values[is_outlier], std / max_std if max_std else np.inf
                )


def outlier_error(found: Sequence[Outliers], names: Sequence[Label], n_rows: int) -> ValueError:
    """The error that names the worst of those columns."""
    worst = max(found, key=lambda each: each.inflation)
    return ValueError(
        f"Extreme values outweigh the rest of column {names[worst.column]!r} of X, such as "
        f"{worst.values[np.abs(worst.values).argmax()]:g} ({len(worst.rows)} of {n_rows} rows), and the "
        "groups would stay readable in the ordinary rows. Impute a code for a missing value, or tame a "
        "heavy tail by putting QuantileTransformer before the eraser."
    )


def _masks(found: Sequence[Outliers], rows: Rows) -> tuple[Mask, Mask]:
    """Which rows hold one of those outliers, and which columns."""
    in_row = np.zeros(len(rows), dtype=bool)
    in_column = np.zeros(rows.shape[1], dtype=bool)
    for each in found:
        in_row[each.rows] = True
        in_column[each.column] = True
    return in_row, in_column


def _needs_their_columns(sample: Sample, rows: Rows, found: Sequence[Outliers]) -> bool:
    """Whether, in the ordinary rows, the attributes show mainly in the columns of those outliers."""
    is_outlier, is_dominated = _masks(found, rows)
    weights = np.where(is_outlier, 0, sample.row_weights)
    if not weights.any():
        return False
    if sample.continuous:
        halves = [(values > np.median(values)).astype(np.intp) for values in sample.continuous]
        codes = cross(*halves, sample.groups.codes - UNKNOWN)
        sample = replace(sample, groups=Groups(codes, list(range(codes.max() + 1)), []))
    moments = Moments.from_sample(replace(sample, weights=weights), rows)
    strata = moments.strata(np.arange(max(len(sample.classes), 1)))

    def signal(part: Moments) -> float:
        return float(group_directions(part, strata, Whitening(part, "auto")).eigenvalues.sum())

    in_all = signal(moments)
    in_others = 0.0 if is_dominated.all() else signal(moments.select(~is_dominated))
    by_chance = chance_eigenvalue(len(found) * moments.n_contrasts(strata), 0, moments.n_rows)
    return in_others < MIN_SIGNAL_SHARE * in_all and in_all - in_others > by_chance


def _read_rows(rows: Rows, is_read: Mask) -> Floats:
    return rows[np.flatnonzero(is_read)]


def _read_columns(columns: Codes, rows: Rows) -> Floats:
    return np.concatenate([block[:, columns] for _, block in rows.chunks()])
