"""Whether each control of an audit enters by its levels or as a number.

Levels are right for a code and for a quantity alike, as long as they have rows to compare. So a control is a
number only where its levels would be too small.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ._columns import Column, ColumnError
from ._groups import MAX_GROUPS, is_continuous
from ._levels import MAX_NUMERIC_LEVELS, cross_codes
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
from ._typing import Codes, Floats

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
            strata = cross_codes(strata, column.distinct()[0])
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
        declared[position] = replace(column, values=numbers, declared="numeric")
    return declared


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


def _has_rows(levels: Codes, row_counts: Floats | None) -> bool:
    return _share_in_small_levels(levels, row_counts) <= _MAX_SHARE_IN_SMALL_LEVELS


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
    if _share_in_small_levels(codes + 1, row_counts) > 0.5:  # codes would recur
        return False
    return not is_from_file or any(_TRAILING_ZERO.search(str(value)) for value in values)
