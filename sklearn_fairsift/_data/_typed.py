"""The reader of a column's type: numbers or dates in one format, or else categories.

:func:`infer_format` decides, for features, controls and the command's files alike, and :func:`to_numbers`
reads a column in a format that is known. Both work on the distinct values, not on the rows.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._saving import Saved
from .._spelling import category_key, is_no_answer
from .._validation import listing
from . import _dates, _numbers
from ._columns import Column, ColumnError, columns_of, dense_codes
from ._levels import MAX_NUMERIC_LEVELS, count_codes
from ._typing import AnyArray, Codes, Floats, Mask, UserData

#: A category is learned and saved only if it is in this many distinct rows, so that it points to nobody.
MIN_CATEGORY_ROWS = 20
#: Numbers that lack one format serve as categories, unless more than this share of the rows would be lost.
_MAX_LOST_SHARE = 0.1
#: Surveys mark a missing number so, and the rows of fit may happen to lack one.
MISSING_NUMBER_WORDS = ("n", "none")
_LEADING_ZERO = r"0\d+"
#: A float cannot tell two such IDs apart.
_LONG_ID = r"\d{16,}"
_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


@dataclass(frozen=True)
class ColumnFormat(Saved, kind="typed_form"):
    """How a column's numbers are written. Without a ``decimal`` mark they are in Python's own syntax.

    ``time`` is ``"date"`` or ``"span"``, which are read in days. With ``has_words``, any word stands for a
    missing value. The words are not kept, since one may be a name.
    """

    decimal: str | None = None
    unit: str | None = None
    time: str | None = None
    day_first: bool | None = None
    has_words: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the column may as well arrive as numbers."""
        return self.time is None and self.unit != "%"


#: A pickle of ``IterativeSifting.to_torch()`` may name the class so.
Form = ColumnFormat
PLAIN = ColumnFormat()


@dataclass(frozen=True)
class Conventions:
    """What is known of how text was written, apart from the text itself. None leaves it to the values."""

    decimal: str | None = None
    day_first: bool | None = None
    #: Whether a column of nothing but values like 1.234 has decimals. If not, it is an error.
    prefers_dot: bool = False


UNSTATED = Conventions()
#: The two readings of a feature like 1.234 differ only in scale, which no model minds.
FOR_FEATURES = Conventions(prefers_dot=True)


class DistinctValues:
    """A column's distinct values, sorted into kinds. Row ``i`` has the value ``codes[i]``, or -1 for a null.

    A *figure* is a number, or text with a digit. A *word* is other text, apart from that for no answer.
    ``values`` are as they were written, and ``keys`` are without their spelling. ``own_numbers`` are those
    whose type is already a number's, and ``plain_numbers`` add the text in Python's syntax.
    """

    def __init__(self, column: Column) -> None:
        self.column = column
        self.codes, index = column.distinct()
        self.counts = count_codes(self.codes, len(index))
        self.values = index.to_series(index=range(len(index)))
        self.own_numbers = np.full(len(index), np.nan)
        if pd.api.types.infer_dtype(index) != "string":
            objects = self.values.astype(object)
            self.own_numbers = objects.map(_own_number).to_numpy(np.float64)
            self.values = objects.map(category_key).astype(object)
        self.is_own_number = ~np.isnan(self.own_numbers)
        # Millions of scores are usually plain, so only the other values are visited one by one.
        self.plain_numbers = np.where(self.is_own_number, self.own_numbers, _numbers.parse_plain(self.values))
        self.other_keys = _keys(self.values[np.isnan(self.plain_numbers)])
        self.plain_numbers[self.other_keys.index] = _numbers.parse_plain(self.other_keys)  # such as " 5"
        self.is_missing = self._among_others(self.other_keys.map(is_no_answer))
        self.is_word = self._among_others(~self.other_keys.str.contains(r"\d")) & ~self.is_missing
        self.is_figure = ~self.is_missing & ~self.is_word

    @cached_property
    def keys(self) -> pd.Series:
        return _keys(self.values)

    @property
    def is_rare(self) -> Mask:
        """The values that would be lost if they were read as categories."""
        return self.counts < MIN_CATEGORY_ROWS

    def share_of_rows(self, is_chosen: Mask) -> float:
        return self.counts[is_chosen].sum() / self.counts.sum()

    def by_row(self, numbers: Floats) -> Floats:
        return np.append(numbers, np.nan)[self.codes]

    def _among_others(self, flags: pd.Series) -> Mask:
        mask = np.zeros(len(self.values), dtype=bool)
        mask[flags.index] = flags.to_numpy(bool)
        return mask


def holds_numbers(column: Column) -> bool:
    """Whether the values are of a numeric type."""
    return pd.api.types.infer_dtype(column.values) in _NUMBER_TYPES


def infer_format(column: Column, conventions: Conventions = FOR_FEATURES) -> ColumnFormat | None:
    """How the column's numbers or dates are written, or None if it holds categories.

    A measurement that has no one format is refused, since as categories it would be lost.
    """
    if column.declared == "categorical":
        return None
    if holds_numbers(column):
        return PLAIN
    if time := _dates.time_kind(column):
        return ColumnFormat(time=time)
    values = DistinctValues(column)
    is_measurement = values.is_figure.sum() > MAX_NUMERIC_LEVELS
    words_are_missing = _words_are_missing(values, is_measurement)
    if _holds_codes(values, is_measurement) or not (words_are_missing or is_measurement):
        return None
    column_format, numbers = _read_in_likeliest_format(values, conventions)
    is_odd = values.is_figure & np.isnan(numbers)
    if not words_are_missing:
        is_odd |= values.is_word
    if not is_odd.any():
        return replace(column_format, has_words=bool(values.is_word.any()))
    is_quantity = values.is_figure if column_format.time else ~np.isnan(numbers)
    if is_measurement and values.share_of_rows(is_quantity & values.is_rare) > _MAX_LOST_SHARE:
        raise ColumnError(
            f"{column} looks like numbers or dates, but they are not all written in one way: it has "
            f"{listing(values.keys[is_odd], 3)}. Convert it to numbers, or to a categorical if it holds "
            "codes.",
            column.name,
            "date" if column_format.time == "date" else "number",
            values.keys[is_odd],
        )
    return None


def to_numbers(column: Column, column_format: ColumnFormat, missing_words: Collection[str] = ()) -> AnyArray:
    """The values as numbers, with NaN for missing ones. Anything that is not in the format is refused.

    Plain numbers may also come with separators or a currency, which do not change their value.
    """
    if column_format.is_plain and holds_numbers(column):
        if isinstance(column.values, np.ndarray) and column.values.dtype != object:
            return column.values
        return pd.Series(column.values, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)
    if column_format.time and _dates.time_kind(column) == column_format.time:
        return _dates.in_days(_dates.as_times(column))
    values = DistinctValues(column)
    numbers = _parse(values, column_format)
    if column_format.is_plain and not column_format.decimal and np.isnan(numbers[values.is_figure]).any():
        new_format, new_numbers = _read_in_likeliest_format(values, FOR_FEATURES)
        if new_format.is_plain and (not new_format.unit or _numbers.is_currency(new_format.unit)):
            numbers = new_numbers
    is_odd = np.isnan(numbers) & (values.is_figure if column_format.has_words else ~values.is_missing)
    odd = [key for key in _keys(values.values[is_odd]) if key not in (*MISSING_NUMBER_WORDS, *missing_words)]
    if odd:
        raise ValueError(
            f"{column} held {_plural_name(column_format)} in fit, and now it has {listing(odd, 3)}. Write "
            "its values as they were then, with NaN for a missing one."
        )
    return values.by_row(numbers)


def read_quantities(column: Column, conventions: Conventions = UNSTATED) -> Floats:
    """A column that must hold numbers, with NaN for missing ones. "12%" is 0.12."""
    if holds_numbers(column):
        return np.asarray(to_numbers(column, PLAIN), dtype=np.float64)
    values = DistinctValues(column)
    column_format, numbers = _read_in_likeliest_format(values, conventions)
    is_odd = ~values.is_missing if column_format.time else np.isnan(numbers) & ~values.is_missing
    if is_odd.any():
        odd = _keys(values.values[is_odd])
        message = (
            f"{column.argument} must hold numbers, all written in one way, and it has {listing(odd, 3)}."
        )
        raise ColumnError(message, column.name, "number", odd)
    if column_format.unit == "%":
        numbers = (numbers / 100).round(15)  # so that "57.3%" equals 0.573
    return values.by_row(numbers)


def read_continuous(values: UserData, argument: str, n_rows: int | None = None) -> Floats:
    """An argument that holds one finite number a row, which may be typed as text."""
    column, *others = columns_of(values, argument)
    if others or n_rows not in (None, len(column)):
        shape = (len(column), 1 + len(others))
        raise ValueError(
            f"Found inconsistent numbers of samples: {argument} has shape {shape}, not ({n_rows}, 1)."
        )
    numbers = read_quantities(column)
    if count := int((~np.isfinite(numbers)).sum()):
        raise ValueError(f"{argument} contains NaN or infinity in {count} rows. Drop those rows.")
    return numbers


def category_codes(column: Column) -> Codes:
    """A code for each category, in any spelling, and one for the missing values."""
    codes, values = column.factorize()
    categories = dense_codes(np.array([*map(category_key, values), ""], dtype=object))
    return dense_codes(categories[codes])


def _holds_codes(values: DistinctValues, is_measurement: bool) -> bool:
    """A leading zero marks codes, provided that they recur enough to serve as categories."""
    if values.values.str.fullmatch(_LONG_ID).any():
        return True
    would_be_lost = is_measurement and values.share_of_rows(values.is_rare) > 0.5
    return not would_be_lost and bool(values.values.str.fullmatch(_LEADING_ZERO).any())


def _words_are_missing(values: DistinctValues, is_measurement: bool) -> bool:
    """Whether the words among the figures can be read as missing values.

    Missing values share one flag, which loses nothing of one word, however common it is. It would merge
    several, so they must be a minority beside a measurement.
    """
    is_minority = values.counts[values.is_word].sum() < values.counts[values.is_figure].sum()
    n_words = values.other_keys[values.is_word[values.other_keys.index]].nunique()
    if n_words > 1:
        return is_minority and is_measurement
    return is_minority or is_measurement


def _read_in_likeliest_format(
    values: DistinctValues, conventions: Conventions
) -> tuple[ColumnFormat, Floats]:
    """The format that most figures have, and the values in it. Those in any other format are NaN."""
    is_text = values.is_figure & ~values.is_own_number
    if (
        conventions.decimal != ","
        and not np.isnan(values.plain_numbers[is_text]).any()
        and not _numbers.may_separate_thousands(values.values[is_text])
    ):
        return PLAIN, values.plain_numbers
    texts = values.keys[is_text]
    if time := _dates.text_time_kind(texts):
        day_first = conventions.day_first
        if time == "date" and day_first is None:
            day_first = _dates.infer_day_first(texts, values.column)
        column_format = ColumnFormat(time=time, day_first=day_first)
    else:
        column_format = _number_format(texts, values.column, conventions)
    numbers = _parse(values, column_format)
    if column_format.unit and not _numbers.is_currency(column_format.unit):
        numbers = _require_unit(values, numbers, column_format.unit)  # "1.2m" beside "62500" is a multiple
    return column_format, numbers


def _number_format(texts: pd.Series, column: Column, conventions: Conventions) -> ColumnFormat:
    parts = _numbers.split_numbers(texts)
    unit = _numbers.commonest_unit(parts["unit"])
    digits = parts["digits"].dropna()
    decimal = conventions.decimal or _numbers.infer_decimal_mark(
        digits, is_money=_numbers.is_currency(unit), prefers_dot=conventions.prefers_dot
    )
    if decimal is None:
        culprits = texts[texts.str.contains(r"[.,]\d{3}")]
        raise ColumnError(
            f"{column} has two readings: in values like {culprits.iloc[0]!r}, the mark may separate "
            "thousands or decimals. Convert it to numbers, as with the thousands and decimal arguments of "
            "pandas.read_csv.",
            column.name,
            "decimal mark",
            culprits,
        )
    return ColumnFormat(decimal, unit)


def _parse(values: DistinctValues, column_format: ColumnFormat) -> Floats:
    """The distinct values as numbers, with NaN for those that are not in the format."""
    if column_format.time == "date":
        return _dates.in_days(_dates.parse_dates(values.keys, column_format.day_first, values.column))
    if column_format.time == "span":
        return _dates.in_days(_dates.parse_spans(values.keys))
    if column_format.decimal is None:
        return values.plain_numbers
    numbers = _numbers.parse_numbers(values.keys, column_format.decimal, column_format.unit or "")
    numbers = np.where(values.is_own_number, values.own_numbers, numbers)
    return _require_unit(values, numbers, "%") if column_format.unit == "%" else numbers


def _require_unit(values: DistinctValues, numbers: Floats, unit: str) -> Floats:
    """NaN for the numbers that lack the unit. Zero is the same in any."""
    has_unit = (_numbers.split_numbers(values.keys)["unit"] == unit).to_numpy(bool)
    return np.where(has_unit | (numbers == 0), numbers, np.nan)


def _own_number(value: object) -> float:
    """The value, if its type is already that of a number."""
    return float(value) if pd.api.types.is_number(value) or pd.api.types.is_bool(value) else np.nan  # type: ignore[arg-type]


def _keys(texts: pd.Series) -> pd.Series:
    return texts.astype(object).map(category_key).astype(object)


def _plural_name(column_format: ColumnFormat) -> str:
    if column_format.time:
        return "dates" if column_format.time == "date" else "times"
    return "percentages" if column_format.unit == "%" else "numbers"
