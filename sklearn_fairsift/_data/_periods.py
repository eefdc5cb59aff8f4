"""The periods of a log, in order of time. Dates go by month, and labels that show no order are refused."""

import enum
import re
from itertools import permutations

import numpy as np
import pandas as pd

from .._spelling import category_key, is_blank, value_key
from .._validation import listing
from . import _dates
from ._columns import Column, ColumnError, as_column
from ._levels import encode_levels, require_complete
from ._typed import UNSTATED, Conventions
from ._typing import Label

#: Over forty years of months. A column with more values holds times or IDs, and not periods.
MAX_PERIODS = 500
#: Respellings explain no more values than this for each period, so more are refused without being compared.
_MAX_SPELLINGS = 10
_YEAR = r"(?:19|20)\d\d"
#: A date that has lost its format in a spreadsheet is a count of days. These span 1982 to 2091.
_SERIAL_DATE = r"[3-6]\d{4}(?:[.,]\d+)?"
_COMPACT_DATE = rf"({_YEAR})(0[1-9]|1[0-2])([0-3]\d)"
#: Digits such as 0124 or 31012024, which hold a year at one end or the other.
_COMPACT_IN_NO_ORDER = rf"0\d{{3}}|\d{{3,4}}{_YEAR}"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_dates.MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_YEAR_WORDS = ("fy", "cy", "y", "yr", "year")
#: Two-digit numbers are years only if they are fewer than the days of a month could be.
_MAX_SHORT_YEARS = 19
#: Every order of the fields that vary may be tried, so they must be few.
_MAX_FIELDS = 4


def read_periods(column: Column, conventions: Conventions = UNSTATED) -> pd.Categorical:
    """Each row's period. The categories are plain values, in order of time."""
    is_ordered = getattr(column.values, "ordered", False)
    if not is_ordered and (months := _months_of(column, conventions)) is not None:
        column = as_column(months, column.name, column.argument)
    elif (n_values := len(column.distinct().values)) > _MAX_SPELLINGS * MAX_PERIODS:
        raise _too_many(n_values)
    levels = encode_levels(column)
    require_complete(column, levels)
    labels = levels.labels
    if len(labels) > MAX_PERIODS:
        raise _too_many(len(labels))
    order = (
        _argsort(list(map(column.values.categories.get_loc, labels))) if is_ordered else _time_order(labels)
    )
    if order is None:
        raise ColumnError(
            f"{column} has labels such as {listing(labels[:3])}, which do not show their order in time. Pass "
            "dates, labels such as '2024 Q1', or an ordered categorical.",
            column.name,
            "period order",
        )
    names = pd.Index([_period_name(labels[position]) for position in order])
    return pd.Categorical.from_codes(np.argsort(order)[levels.codes], names, ordered=True)


def _months_of(column: Column, conventions: Conventions) -> pd.Series | None:
    """Each row's month, or None if the column does not hold dates."""
    if _dates.time_kind(column) == "date":
        return _dates.local_months(column)
    codes, values = column.factorize()
    keys = pd.Series([category_key(value) for value in values], dtype=object)
    is_given = ~keys.map(is_blank).astype(bool)
    texts = _spell_out_dates(keys[is_given])
    if texts.empty or texts.map(_spans_two_years).all() or _dates.text_time_kind(texts) != "date":
        return None
    dates = _dates.parse_local_dates(texts, conventions.day_first, column)
    if dates.isna().any():
        odd = keys[is_given][dates.isna()]
        message = f"{column} holds dates, and also {listing(odd, 3)}. Correct those values."
        raise ColumnError(message, column.name, "date", odd)
    return dates.dt.to_period("M").reindex(codes)


def _spans_two_years(key: str) -> bool:
    """As the school or fiscal year 2011-12 does."""
    match = re.fullmatch(rf"({_YEAR})[-/](\d\d)", key)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def _spell_out_dates(keys: pd.Series) -> pd.Series:
    """Digits that are all dates, as 20240131 and a spreadsheet's 45322 are, in the form 2024-01-31."""
    if keys.str.fullmatch(_COMPACT_DATE).all():
        return keys.str.replace(_COMPACT_DATE, r"\1-\2-\3", regex=True)
    if keys.str.fullmatch(_SERIAL_DATE).all() and not keys.str.fullmatch(rf"\d{_YEAR}").all():
        dates = pd.to_datetime(keys.str[:5].astype(int), unit="D", origin="1899-12-30")
        return dates.dt.strftime("%Y-%m-%d").astype(object)
    return keys


def _time_order(labels: list[Label]) -> list[int] | None:
    """The positions of the labels from first to last, or None if that has no one reading."""
    if all(isinstance(label, enum.Enum) for label in labels):
        return _argsort([list(type(label).__members__).index(label.name) for label in labels])
    if all(isinstance(label, pd.Period | pd.Interval | pd.Timedelta) for label in labels):
        return _argsort(labels)
    keys = [category_key(label) for label in labels]
    for pattern in (rf"(?P<year>{_YEAR})(?P<part>\d{{1,3}})", rf"(?P<part>\d\d?)(?P<year>{_YEAR})"):
        matches = [match for key in keys if (match := re.fullmatch(pattern, key))]
        if len(matches) == len(keys):
            return _argsort([(int(match["year"]), int(match["part"])) for match in matches])
    if any(re.fullmatch(_COMPACT_IN_NO_ORDER, key) for key in keys):
        return None
    numbers = [value_key(label) for label in labels]
    by_fields = _order_by_fields(keys)
    if not all(isinstance(number, int | float) for number in numbers):
        return by_fields
    # 2023.9 is before 2023.11 if they are counts, and after it if they are fractions.
    has_months = all(re.fullmatch(rf"{_YEAR}\.(?:[1-9]|1[0-2])", key) for key in keys)
    may_be_counts = has_months or (by_fields is not None and all(isinstance(label, str) for label in labels))
    return None if may_be_counts and by_fields != _argsort(numbers) else _argsort(numbers)


def _order_by_fields(keys: list[str]) -> list[int] | None:
    """The order of labels that differ only in their numbers and months, such as "q4 2023".

    The year counts most. Whatever the rank of the other fields, the order must be the same.
    """
    tokens = [re.findall(r"(?<!\S)-\d+|\d+|[^\W\d_]+", key) for key in keys]
    templates = {tuple(map(_token_kind, label)) for label in tokens}
    if len(templates) > 1:
        return None
    (template,) = templates
    if "<month>" in template and "fy" in template:  # a fiscal year may start in any month
        return None
    fields = {
        place: [_MONTHS.get(label[place]) or int(label[place]) for label in tokens]
        for place, kind in enumerate(template)
        if kind in ("<number>", "<month>")
    }
    varying = [place for place, numbers in fields.items() if len(set(numbers)) > 1]
    if len(varying) > _MAX_FIELDS or (not varying and len(keys) > 1):
        return None
    years = [place for place in varying if _is_year(fields[place], template[place - 1] if place else "")]
    orders = {
        tuple(_argsort([[fields[place][row] for place in ranking] for row in range(len(keys))]))
        for ranking in permutations(varying)
        if not years or ranking[0] in years
    }
    return list(orders.pop()) if len(orders) == 1 else None


def _token_kind(token: str) -> str:
    if token[-1].isdecimal():
        return "<number>"
    return "<month>" if token in _MONTHS else token


def _is_year(numbers: list[int], word_before: str) -> bool:
    """Whether they have four digits, are called years, or are a short run like 22, 23, 24."""
    is_run = len(set(numbers)) == max(numbers) - min(numbers) + 1 <= _MAX_SHORT_YEARS
    return word_before in _YEAR_WORDS or min(numbers) >= 1000 or (min(numbers) > 12 and is_run)


def _argsort(keys: list[Label]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)


def _period_name(label: Label) -> Label:
    if isinstance(label, enum.Enum):
        return label.name
    if isinstance(label, str):
        return label.strip()
    return label if isinstance(label, int | float) else str(label)


def _too_many(count: int) -> ValueError:
    return ValueError(
        f"periods has {count:,} values, and the limit is {MAX_PERIODS}. Pass dates, which go by month, or "
        "longer periods."
    )
