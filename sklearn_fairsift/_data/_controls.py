"""Whether each control of an audit enters by its levels or as a number.

Levels are right for a code and for a quantity alike, as long as they have rows to compare. So a control is a
number only where its levels would be too small.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ._columns import Column, ColumnError
from ._groups import MAX_GROUPS, is_continuous
from ._levels import MAX_NUMERIC_LEVELS, cross_codes
from ._typed import (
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
        may_have_levels = column.declared is None and not column_format.time
        codes = column.distinct()[0]
        if may_have_levels and codes.max() < MAX_GROUPS and _has_rows(cross_codes(strata, codes), row_counts):
            strata = cross_codes(strata, codes) if are_crossed else strata
            continue
        numbers = (
            to_numbers(column, column_format) if column_format.time else read_quantities(column, conventions)
        )
        if may_have_levels and _may_be_codes(column, column_format, numbers, file_conventions is not None):
            raise ColumnError(
                f"{column} may hold codes or a quantity, and as levels its {codes.max() + 1:,} values would "
                "have few rows each. Convert it to numbers, or to a categorical if it holds codes.",
                column.name,
            )
        declared[position] = replace(column, values=numbers, declared="numeric")
    return declared


def _quantity_format(column: Column, conventions: Conventions) -> ColumnFormat | None:
    """The format of a control that may be a quantity, or None for one that has levels."""
    if column.declared == "numeric":
        return infer_format(column, conventions) or ColumnFormat()
    if holds_numbers(column):
        return ColumnFormat() if is_continuous(column) else None
    if len(column.distinct()[1]) <= MAX_NUMERIC_LEVELS:
        return None
    return infer_format(column, conventions)


def _has_rows(levels: Codes, row_counts: Floats | None) -> bool:
    sizes = np.bincount(levels, row_counts)
    return sizes[sizes < _MIN_LEVEL_ROWS].sum() <= _MAX_SHARE_IN_SMALL_LEVELS * sizes.sum()


def _may_be_codes(column: Column, column_format: ColumnFormat, numbers: Floats, is_from_file: bool) -> bool:
    """In Python, codes are passed as text. In a file, any whole number may be one."""
    if column_format.unit:
        return False
    return not (numbers % 1 > 0).any() if is_from_file else not holds_numbers(column)
