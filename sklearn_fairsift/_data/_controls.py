"""Whether each control of an audit enters by its levels or as a number.

Levels are right for a code and for a quantity alike, as long as they have rows to compare. So a control is a
number only where its levels would be too small.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._spelling import category_key
from .._validation import listing
from ._columns import Column, ColumnError
from ._groups import MAX_GROUPS, is_continuous
from ._levels import MAX_NUMERIC_LEVELS, cross_codes
from ._outliers import MAX_SENTINELS, MIN_ORDINARY_VALUES, find_sentinels
from ._typed import (
    PLAIN,
    UNSTATED,
    ColumnFormat,
    Conventions,
    holds_numbers,
    infer_format,
    read_quantities,
    to_numbers,
)
from ._typing import Codes, Floats, Mask

#: A level with fewer rows than this often holds only one group, which leaves its rows uncompared.
_MIN_LEVEL_ROWS = 5
#: A control may enter by its levels while at most this share of the rows are in such small ones.
_MAX_SHARE_IN_SMALL_LEVELS = 0.05
#: A float is saved as 15.2, so a file that has 15.20 may have held it as text.
_TRAILING_ZERO = re.compile(r"\.\d+0$")


def declare_controls(
    columns: Sequence[Column],
    *,
    are_crossed: bool,
    row_counts: Floats | None = None,
    file_conventions: Conventions | None = None,
) -> list[Column]:
    """The columns, each declared categorical, or else numeric and holding floats.

    With ``are_crossed``, groups are compared within each combination of the levels, as rates are. Columns
    that come from a file have ``file_conventions``.
    """
    conventions = file_conventions or UNSTATED
    is_from_file = file_conventions is not None
    formats = [_quantity_format(column, conventions) for column in columns]
    declared = [replace(column, declared="categorical") for column in columns]
    if not any(formats):
        return declared
    strata = np.zeros(len(columns[0]), dtype=np.intp)
    for column, column_format in zip(columns, formats, strict=True):
        if are_crossed and column_format is None:
            strata = cross_codes(strata, column.distinct().codes)
    for position, (column, column_format) in enumerate(zip(columns, formats, strict=True)):
        if column_format is None:
            continue
        if column_format.time:
            numbers = to_numbers(column, column_format)
        elif column.declared == "numeric":
            numbers = read_quantities(column, conventions)
        else:
            codes, values = column.distinct()
            if len(values) <= MAX_GROUPS and _has_rows(levels := cross_codes(strata, codes), row_counts):
                if holds_numbers(column) or is_from_file:  # in Python, text is the way to pass codes
                    _refuse_sentinels(column, to_numbers(column, column_format))
                strata = levels if are_crossed else strata
                continue
            numbers = read_quantities(column, conventions)
            if not column_format.unit and _may_be_codes(
                column, numbers, row_counts, is_from_file=is_from_file
            ):
                raise ColumnError(
                    f"{column} may hold codes or a quantity, and as levels its {len(values):,} values would "
                    "have few rows each. Convert it to numbers, or to a categorical if it holds codes.",
                    column.name,
                )
        _refuse_sentinels(column, numbers)
        declared[position] = replace(column, values=numbers, declared="numeric")
    return declared


def possible_codes(column: Column, numbers: Floats, row_counts: Floats | None = None) -> Codes | None:
    """For a control that enters as a number, a level for each recurring value that may yet be a code.

    Whole numbers may all be codes, and so may a value that stands apart at either end, such as 99. The other
    values share one more level. With a term for each level beside the number's, a regression is right for a
    quantity and for those codes alike. None if there are none.
    """
    values, codes = np.unique(numbers, return_inverse=True)
    counts = np.bincount(codes, row_counts)
    is_common = counts >= _MIN_LEVEL_ROWS
    if column.declared == "numeric" or not holds_numbers(column) or (values % 1).any():
        is_code = is_common & _stands_apart(values)
    else:
        is_code = counts > 1 if _recur_as_codes_do(codes, row_counts) else is_common
    return np.where(is_code, is_code.cumsum(), 0)[codes] if is_code.any() else None


def _stands_apart(values: Floats) -> Mask:
    """Which of the outermost values, in order, lie past a gap of over twice any that is further in."""
    gaps = np.diff(values)
    inner_gaps = gaps[MAX_SENTINELS:-MAX_SENTINELS]
    is_apart = np.zeros(len(values), dtype=bool)
    if len(inner_gaps) >= MIN_ORDINARY_VALUES:
        for position in np.flatnonzero(gaps > 2 * inner_gaps.max()) + 1:
            is_apart[slice(position) if position <= MAX_SENTINELS else slice(position, None)] = True
    return is_apart


def _quantity_format(column: Column, conventions: Conventions) -> ColumnFormat | None:
    """The format of a control that may be a quantity, or None for one that has levels."""
    if column.declared == "categorical":
        return None
    if column.declared == "numeric":
        return infer_format(column, conventions) or PLAIN
    if holds_numbers(column):
        return PLAIN if is_continuous(column) else None
    codes, values = column.distinct()
    if len(values) <= MAX_NUMERIC_LEVELS:
        return None
    try:
        column_format = infer_format(column, conventions)
    except ColumnError:
        if _has_rows(codes + 1, None):  # then levels are right under every reading
            return None
        raise
    if column_format is None or column_format.time or column_format.unit:
        return column_format
    numbers = replace(column, values=to_numbers(column, column_format))
    return column_format if is_continuous(numbers) else None


def _refuse_sentinels(column: Column, numbers: Floats) -> None:
    """As numbers they would flatten the control's slope, and as a level they would leave rows unadjusted."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    # Surveys write a missing quantity as -1 or -9, which may lie near the real ones.
    is_negative_code = (values < 0) & (values % 1 == 0) & (counts >= _MIN_LEVEL_ROWS) & _stands_apart(values)
    is_usual_zero = (values == 0) & (counts > len(numbers) / 2)
    sentinels = values[is_negative_code | (np.isin(values, find_sentinels(values)) & ~is_usual_zero)]
    if len(sentinels):
        is_sentinel = np.isin(numbers, sentinels)
        raise ColumnError(
            f"{column} has {listing(sentinels.tolist())} in {is_sentinel.sum():,} rows, far from all its "
            "other values, as a code for a missing one is. Drop those rows. If the values are real, take "
            "logarithms or ranks, and if the column holds codes, convert it to a categorical.",
            column.name,
            "sentinel",
            map(category_key, pd.unique(column.values[is_sentinel])),
        )


def _has_rows(levels: Codes, row_counts: Floats | None) -> bool:
    return _share_in_small_levels(levels, row_counts) <= _MAX_SHARE_IN_SMALL_LEVELS


def _recur_as_codes_do(levels: Codes, row_counts: Floats | None) -> bool:
    return _share_in_small_levels(levels, row_counts) <= 0.5


def _share_in_small_levels(levels: Codes, row_counts: Floats | None) -> float:
    sizes = np.bincount(levels, row_counts)
    return sizes[sizes < _MIN_LEVEL_ROWS].sum() / sizes.sum()


def _may_be_codes(column: Column, numbers: Floats, row_counts: Floats | None, *, is_from_file: bool) -> bool:
    """Whether bare numbers may be codes. In Python, codes are text. A file's types say less."""
    is_text = not holds_numbers(column)
    if not (numbers % 1 > 0).any():
        return is_text or is_from_file
    if not is_text:
        return False
    codes, values = column.distinct()
    if not _recur_as_codes_do(codes + 1, row_counts):
        return False
    return not is_from_file or any(_TRAILING_ZERO.search(str(value)) for value in values)
