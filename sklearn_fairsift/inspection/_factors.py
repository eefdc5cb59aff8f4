"""The ``controls`` and the ``periods`` of an audit, as codes."""

import calendar
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._data import Codes, Column, Floats, columns_of, label_order, read_amounts, read_dates
from .._data._groups import MAX_NUMERIC_LEVELS, is_continuous
from .._spelling import is_blank, spelling_key, value_key
from .._stats import Controls
from ._outcomes import Periods

MAX_PERIODS = 500
_MONTHS = {
    spelling_key(name): m
    for names in (calendar.month_name, calendar.month_abbr)
    for m, name in enumerate(names)
}


def read_controls(controls: Any, n_rows: int) -> Controls | None:
    """A measurement, by the rule for groups, is a number. Any other column has levels."""
    if controls is None:
        return None
    levels, numbers = {}, {}
    for column in _columns(controls, "controls", n_rows):
        where = f"controls column {column.name!r}"
        if is_continuous(column):
            numbers[column.name] = read_amounts(column.values, where)
            continue
        codes, values = _levels(column, where)
        if len(values) > MAX_NUMERIC_LEVELS and (typed := _typed_numbers(column, values, where)) is not None:
            numbers[column.name] = typed
        else:
            levels[column.name] = codes
    return Controls(levels, numbers)


def read_periods(periods: Any, n_rows: int) -> Periods | None:
    """Dates go by month. Labels are put in order of time as far as they tell it, and else as they come."""
    if periods is None:
        return None
    column, *others = _columns(periods, "periods", n_rows)
    if others:
        raise ValueError("periods must be one column, of dates or of labels such as '2024 Q1'.")
    is_ordered = column.is_declared_categorical and column.values.ordered
    are_spans = isinstance(column.values.dtype, pd.PeriodDtype)
    dates = None if is_ordered or are_spans else read_dates(column)
    if dates is not None:
        column = Column(column.name, pd.DatetimeIndex(dates).to_period("M").array)
    codes, labels = _levels(column, "periods")
    if len(labels) > MAX_PERIODS:
        raise ValueError(
            f"periods has {len(labels):,} values, and the limit is {MAX_PERIODS}. Pass dates, which go by "
            "month, or longer periods."
        )
    keys = [column.values.categories.get_loc(label) for label in labels] if is_ordered else _time_keys(labels)
    order = sorted(range(len(labels)), key=keys.__getitem__)
    ordered = [labels[p] if isinstance(labels[p], str | int | float) else str(labels[p]) for p in order]
    return Periods(np.argsort(order)[codes], pd.Index(ordered, name="period"))


def _columns(table: Any, argument: str, n_rows: int) -> list[Column]:
    columns = columns_of(table, argument)
    for column in columns:
        if len(column.values) != n_rows:
            raise ValueError(
                f"{argument} column {column.name!r} has length {len(column.values)}, but there are {n_rows} "
                "rows. Pass the column itself, with one value a row."
            )
    return columns


def _levels(column: Column, where: str) -> tuple[Codes, list[Any]]:
    """Codes and levels in order of appearance. Two spellings of a value are one level."""
    codes, values = column.factorize()
    keys = pd.Series([None if is_blank(value) else value_key(value) for value in values], dtype=object)
    recode = np.append(pd.factorize(keys)[0], -1)
    if n_missing := int((recode[codes] < 0).sum()):
        raise ValueError(f"{where} has {n_missing} missing values. Drop those rows, or fill them in.")
    first = np.unique(recode[:-1], return_index=True)[1]
    return recode[codes], [values[p].strip() if isinstance(values[p], str) else values[p] for p in first]


def _typed_numbers(column: Column, values: list[Any], where: str) -> Floats | None:
    """Dates, or amounts that were typed as text. Text of digits alone is a code."""
    if column.is_declared_categorical or all(str(value).isdigit() for value in values):
        return None
    if (dates := read_dates(column, "controls")) is not None:
        return read_amounts((dates - np.datetime64(0, "D")) / np.timedelta64(1, "D"), where)
    with suppress(ValueError):
        return read_amounts(column.values, where) if isinstance(values[0], str) else None
    return None


def _time_keys(labels: list[Any]) -> list[Any]:
    """Sort keys. Text sorts by its months and numbers, a year first, if the labels differ in nothing else."""
    if not all(isinstance(label, str) for label in labels):
        return [(4, label) if isinstance(label, pd.Period) else label_order(label) for label in labels]
    forms, keys = set(), []
    for label in labels:
        words = re.findall(r"\d+|[^\W\d]+", spelling_key(label))
        numbers = [int(word) if word.isdecimal() else _MONTHS.get(word) for word in words]
        forms.add(tuple(word for word, number in zip(words, numbers, strict=True) if number is None))
        keys.append(sorted((n for n in numbers if n is not None), key=lambda n: n < 1000))
    return keys if len(forms) == 1 else list(range(len(labels)))
