"""What a column of a raw table holds: numbers, in some form, or categories."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._validation import listing, warn
from ..exceptions import FairsiftWarning, IgnoredColumnWarning
from ._columns import Column
from ._dates import time_kind, typed_time_kind
from ._groups import MAX_NUMERIC_LEVELS
from ._typed import (
    Form,
    category_key,
    find_form,
    holds_numbers,
    is_mark,
    is_word,
    parse_plain,
    read_numbers,
    split_typed,
)

#: A category is learned and saved only if it is in this many distinct rows, so that it points to nobody.
LEAST_ROWS = 20
#: Numbers as text can serve as categories, unless more than this share of the rows would be lost as rare.
_RARE_CODES = 0.02
#: Whole numbers are an ID if they have no repeat where random draws from their range would have this many.
_EXPECTED_REPEATS = 20
#: The most words for a missing value, besides the usual ones, and the most units, in a column of amounts.
_MOST_WORDS = 10


def count_categories(column: Column, rows: Any = slice(None)) -> pd.Series:
    """How many of those rows have each key. That of a missing value is ""."""
    codes, values = column.factorize()
    counts = np.roll(np.bincount(codes[rows] + 1, minlength=len(values) + 1), -1)
    return pd.Series(counts).groupby([*map(category_key, values), ""]).sum()


def form_of(column: Column) -> Form | None:
    """How the column's numbers or dates are written, or None if it holds categories."""
    if column.is_declared_categorical:
        return None
    if holds_numbers(column):
        return Form()
    if time := time_kind(column):
        return Form(time=time)
    return _form_of_texts(count_categories(column), describe(column))


def numbers_or_codes(column: Column) -> tuple[NDArray[Any], bool]:
    """The column as numbers with NaN, or else as codes of all its categories, and whether they are codes."""
    if form := form_of(column):
        return np.asarray(read_numbers(column, form, describe(column)), dtype=np.float64), False
    codes, values = column.factorize()
    return pd.factorize(pd.factorize(np.array([*map(category_key, values), ""], dtype=object))[0][codes])[
        0
    ], True


def describe(column: Column) -> str:
    return f"Column {column.name!r} of X"


def _form_of_texts(counts: pd.Series, where: str) -> Form | None:
    """If text with these keys is a column of numbers or dates, how they are written, and otherwise None.

    Words among them stand for a missing value, which gets a flag of its own. Amounts that have no one form
    are refused, since as categories they would be lost.
    """
    keys = pd.Series(counts.index, dtype=object)
    is_text = is_word(keys).to_numpy()
    numbers, words = keys[~is_text].reset_index(drop=True), [key for key in keys[is_text] if key]
    sizes, are_many = counts[~is_text], len(numbers) > MAX_NUMERIC_LEVELS
    if len(numbers) < 2 or len(words) > len(numbers) + _MOST_WORDS or numbers.str.fullmatch(r"0\d+").any():
        return None
    is_whole = not words and numbers.str.fullmatch(r"\d+").all()  # a word may be in rows that fit never sees
    if is_whole and _are_codes(numbers, sizes):
        return None
    own = [word for word in words if not is_mark(word)]
    form = find_form(numbers, where)
    if (
        form
        and len(own) <= (_MOST_WORDS if are_many else 1)
        and (are_many or not (form.unit or "").isalpha())
    ):
        return replace(form, has_words=bool(own))
    units = split_typed(numbers)["unit"]
    are_amounts = units.notna().sum() > len(keys) / 2 and units.nunique() <= _MOST_WORDS
    if are_many and _rare_share(sizes) > _RARE_CODES and (are_amounts or typed_time_kind(numbers)):
        odd = own if form else numbers[units != units.mode().get(0, "")].tolist() or numbers.tolist()
        raise ValueError(
            f"{where} looks like numbers or dates, but they are not all written in one way: it has "
            f"{listing(odd, 3)}. Convert it to numbers, or to a categorical if it holds codes."
        )
    return None


def frequent_categories(where: str, counts: pd.Series, distinct: pd.Series) -> dict[str, int]:
    """The ``counts`` of the categories that enough ``distinct`` rows have. None is left of text or an ID."""
    frequent = counts[distinct >= LEAST_ROWS]
    lost = 1 - frequent.drop("", errors="ignore").sum() / max(counts.drop("").sum(), 1)
    if lost > 0.5 and counts.drop("").any():
        outcome = "is left out" if frequent.empty else "is mostly unused"
        warn(
            f"{where} {outcome}: {lost:.0%} of its values are in under {LEAST_ROWS} distinct rows, which is "
            "too few to learn from. Drop it if it is an ID, embed it if it is free text, or merge its "
            "categories.",
            IgnoredColumnWarning,
        )
    return frequent.to_dict()


def warn_if_row_number(column: Column) -> None:
    values = column.values
    is_whole = values.dtype.kind in "iu" and len(values) >= 100 and not pd.isna(values).any()
    if is_whole and _would_repeat(values) and not pd.Index(values).has_duplicates:
        message = f"Column {column.name!r} of X looks like an ID, and is used as a number. Drop it if so."
        warn(message, FairsiftWarning)


def _are_codes(numbers: pd.Series, sizes: pd.Series) -> bool:
    is_id = sizes.max() == 1 and _would_repeat(parse_plain(numbers))
    return bool(is_id or numbers.str.len().nunique() == 1 or _rare_share(sizes) <= _RARE_CODES)


def _rare_share(counts: pd.Series) -> float:
    return float(counts[counts < LEAST_ROWS].sum() / max(counts.sum(), 1))


def _would_repeat(values: NDArray[Any]) -> bool:
    return len(values) ** 2 / (2 * (float(values.max()) - float(values.min()) + 1)) > _EXPECTED_REPEATS
