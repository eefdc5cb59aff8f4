"""What a column of a raw table holds, and its values as numbers or as the keys of categories."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._spelling import spelling_key
from .._validation import listing, warn
from ..exceptions import FairsiftWarning, IgnoredColumnWarning
from ._columns import Column
from ._groups import MAX_NUMERIC_LEVELS

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
#: What people write among numbers for a missing value.
_NO_VALUE = frozenset(
    ["", "?", "-", "--", ".", "n", "na", "n/a", "#n/a", "nan", "none", "null", "missing", "unknown"]
)
#: A category needs this many rows, or a hundredth of them if that is fewer, to be learned apart from the rare
#: ones.
_LEAST_ROWS = 5
#: Whole numbers as text are taken for codes, unless more than this share of the rows would be lost as rare.
_RARE_CODES = 0.02
#: Whole numbers are an ID if they have no repeat where random draws from their range would have this many.
_EXPECTED_REPEATS = 20


def column_kind(column: Column) -> str:
    """``"number"``, ``"time"`` or ``"category"``, from the type of the values."""
    if column.is_declared_categorical:
        return "category"
    inferred = pd.api.types.infer_dtype(column.values)
    return "number" if inferred in _NUMBERS else "time" if inferred in _TIMES else "category"


def category_key(value: Any) -> str:
    """A category without its spelling and type, so that 1, 1.0 and " 1" agree."""
    return spelling_key(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def parse(keys: Any) -> NDArray[np.float64]:
    """Text as numbers, with NaN for what is none."""
    return np.asarray(pd.to_numeric(np.asarray(keys, dtype=object), errors="coerce"), dtype=np.float64)


def count_categories(column: Column) -> pd.Series:
    """The rows of each key. That of a missing value is ""."""
    codes, values = column.factorize()
    counts = np.roll(np.bincount(codes + 1, minlength=len(values) + 1), -1)
    return pd.Series(counts).groupby([*map(category_key, values), ""]).sum()


def missing_marks(counts: pd.Series) -> list[str] | None:
    """If text with these keys is a column of numbers, its own marks for a missing value, and otherwise None.

    Besides the usual marks it may have one word, which loses nothing: missing values get a flag of their own.
    """
    is_number = np.isfinite(parse(counts.index))
    numbers, words = counts[is_number], counts[~is_number].drop("")
    own = [word for word in words.index if word not in _NO_VALUE]
    has_leading_zeros = numbers.index.str.match(r"0\d").any()
    if len(numbers) < 2 or has_leading_zeros or len(own) > 1 or any(c.isdigit() for c in "".join(own)):
        return None
    if (
        words.empty and numbers.index.str.fullmatch(r"\d+").all()
    ):  # the mark may be in rows that fit never sees
        is_id = numbers.max() == 1 and _would_repeat(parse(numbers.index))
        if is_id or numbers.index.str.len().nunique() == 1 or _rare_share(numbers) <= _RARE_CODES:
            return None
    return own


def read_numbers(column: Column, marks: Collection[str] = ()) -> NDArray[Any]:
    """The values as numbers, with NaN for missing ones. Any other text is refused."""
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    kind = column_kind(column)
    if kind == "number":
        return pd.Series(values, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)
    if kind == "time":
        raise ValueError(f"Column {column.name!r} of X held numbers in fit, and now it holds dates or times.")
    codes, distinct = column.factorize()
    keys = [*(category_key(int(v) if isinstance(v, bool) else v) for v in distinct), ""]
    numbers = parse(keys)
    unread = (keys[i] for i in np.flatnonzero(np.isnan(numbers)))
    if others := [key for key in unread if key not in _NO_VALUE and key not in marks]:
        raise ValueError(
            f"Column {column.name!r} of X held numbers in fit, and now it has {listing(others, 3)}. Convert "
            "it to numbers, with NaN for a missing value."
        )
    return numbers[codes]


def frequent_categories(name: Any, counts: pd.Series) -> dict[str, int]:
    """Counts of the categories with rows enough to learn from. Empty, with a warning, for text or an ID."""
    present = counts.drop("")
    lost = f"{_rare_share(present, counts.sum()):.0%} of its values are too rare to learn from"
    remedy = "If it holds numbers or dates as text, convert it to numbers"
    if (present == 1).sum() > max(present.sum() / 2, 10):
        ignore(name, f"looks like free text or an ID: {lost}. {remedy}; otherwise embed it or drop it")
        return {}
    frequent = counts[counts >= _least_rows(counts.sum())]
    is_number = np.isfinite(parse(present.index))
    is_misread = is_number.sum() > max(MAX_NUMERIC_LEVELS, len(present) / 2) and not is_number.all()
    if _rare_share(present, counts.sum()) > (_RARE_CODES if is_misread else 0.5):
        examples = listing(present.index[~is_number if is_misread else present.to_numpy().argsort()][:3])
        warn(
            f"Column {name!r} of X, with values such as {examples}, is read as categories, and {lost}. "
            f"{remedy}; otherwise merge its rare categories.",
            IgnoredColumnWarning,
        )
    return frequent.to_dict() or {"": 0}


def warn_if_row_number(column: Column) -> None:
    values = column.values
    is_whole = values.dtype.kind in "iu" and len(values) >= 100 and not pd.isna(values).any()
    if is_whole and _would_repeat(values) and not pd.Index(values).has_duplicates:
        message = f"Column {column.name!r} of X looks like an ID, and is used as a number. Drop it if so."
        warn(message, FairsiftWarning)


def ignore(name: Any, reason: str) -> None:
    warn(f"Column {name!r} of X is left out, because it {reason}.", IgnoredColumnWarning)


def _least_rows(n_rows: int) -> int:
    return int(np.clip(n_rows // 100, 1, _LEAST_ROWS))


def _rare_share(counts: pd.Series, n_rows: int | None = None) -> float:
    return float(counts[counts < _least_rows(n_rows or counts.sum())].sum() / max(counts.sum(), 1))


def _would_repeat(values: Any) -> bool:
    return len(values) ** 2 / (2 * (float(values.max()) - float(values.min()) + 1)) > _EXPECTED_REPEATS
