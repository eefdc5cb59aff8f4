"""Numbers as people type them: with a currency, a percent sign, separators, or a word for a missing one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._saving import Saved
from .._spelling import is_no_answer, spelling_key
from .._validation import listing
from . import _dates
from ._columns import Column, columns_of

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
#: Among numbers, these mark a missing value too.
_MARKS = frozenset(["n", "none", "#value!", "#div/0!"])
_CURRENCY = r"[a-z]{0,2}[$¢£¥\u20a0-\u20c0]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|kr\.?|rs\.?"
_TYPED = re.compile(
    rf"^(?P<sign>[-+(]?) ?(?P<before>{_CURRENCY}|) ?(?P<inner>[-+(]?)(?P<digits>[\d.,' ]*\d)"
    rf" ?(?P<after>{_CURRENCY}|%|[a-z]{{0,8}}) ?\)?$"
)
#: For each decimal mark, the digits that are well formed. Groups of two are India's.
_GRAMMARS = {
    mark: rf"(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})([{mark}]\d+)?"
    for mark, other in [(".", ","), (",", ".")]
}
#: Decimals seldom have three places in this many values, and no places in the others.
_MANY_DOTTED = 5


class AmbiguousNumbersError(ValueError):
    """A mark may separate thousands or decimals."""


@dataclass(frozen=True)
class Form(Saved, kind="typed_form"):
    """How a column's numbers are written. ``time`` is ``"date"`` or ``"span"``, which are read in days.

    None leaves the ``decimal`` mark, the ``unit`` or the order of a date to be found from the values. With
    ``has_words``, any word stands for a missing value. The words are not kept, since one may be a name.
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


def holds_numbers(column: Column) -> bool:
    """Whether the values are of a numeric type."""
    return not column.is_declared_categorical and pd.api.types.infer_dtype(column.values) in _NUMBER_TYPES


def category_key(value: Any) -> str:
    """A value as text without its spelling and type, so that 1, 1.0 and " 1" agree."""
    return spelling_key(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def parse_plain(keys: Any) -> NDArray[np.float64]:
    """Text as numbers, with NaN for what is not a plain one."""
    return np.asarray(pd.to_numeric(np.asarray(keys, dtype=object), errors="coerce"), dtype=np.float64)


def is_mark(key: str) -> bool:
    return key in _MARKS or is_no_answer(key)


def is_word(keys: pd.Series) -> pd.Series:
    return ~keys.str.contains(r"\d") | keys.isin(_MARKS)


def split_typed(keys: pd.Series) -> pd.DataFrame:
    """Each text's ``digits``, ``unit`` and ``sign``. They are missing where it is nothing like a number."""
    parts = keys.str.replace("\u2212", "-").str.replace("\u2019", "'").str.extract(_TYPED)
    is_negative = (parts["sign"].fillna("") + parts["inner"].fillna("")).str.contains("[-(]")
    unit = parts["before"] + parts["after"]
    return pd.DataFrame({"digits": parts["digits"], "unit": unit, "sign": 1 - 2 * is_negative})


def find_form(keys: pd.Series, where: str) -> Form | None:
    """The one form in which all these texts are written, or None. Two possible forms are an error."""
    if time := _dates.typed_time_kind(keys):
        form = Form(time=time, day_first=_dates.is_day_first(keys, where) if time == "date" else None)
    elif np.isfinite(parse_plain(keys)).all():
        is_dotted, is_bare = (keys.str.fullmatch(rf"-?[1-9]\d{{0,2}}{end}") for end in (r"\.\d{3}", ""))
        if is_dotted.sum() >= _MANY_DOTTED and is_bare.any() and (is_dotted | is_bare | (keys == "0")).all():
            raise _two_readings(keys[is_dotted], where)
        return Form()
    else:
        parts = split_typed(keys).dropna()
        units = set(parts["unit"]) - {""}
        if len(units) > 1 or parts.empty:
            return None
        unit = units.pop() if units else ""
        form = Form(_decimal_mark(parts["digits"], bool(re.fullmatch(_CURRENCY, unit)), where), unit)
    return form if np.isfinite(parse_typed(keys, form, where)).all() else None


def parse_typed(keys: pd.Series, form: Form, where: str) -> NDArray[np.float64]:
    """Texts as numbers, with NaN for those that are not in that form. A percentage keeps its size."""
    if form.time:
        times = (
            _dates.parse_spans(keys)
            if form.time == "span"
            else _dates.parse_dates(keys, form.day_first, where)
        )
        return _dates.in_days(times)
    numbers = parse_plain(keys)
    if form.decimal is None:
        return numbers
    parts = split_typed(keys)
    digits = parts["digits"].fillna("")
    fits = digits.str.fullmatch(_GRAMMARS[form.decimal]) & parts["unit"].isin([form.unit, ""])
    plain = digits.str.replace(rf"[^\d{form.decimal}]", "", regex=True).str.replace(",", ".")
    numbers = np.where(fits, parse_plain(plain) * parts["sign"], numbers if form.decimal == "." else np.nan)
    is_bare_share = (form.unit == "%") & (parts["unit"] != "%") & (numbers != 0)
    return np.where(is_bare_share, np.nan, numbers)


def read_numbers(column: Column, form: Form, where: str, marks: Any = ()) -> NDArray[Any]:
    """The values as numbers, with NaN for missing ones. Anything that is not in the form is refused."""
    values = column.values
    if form.is_plain and isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if form.is_plain and holds_numbers(column):
        return pd.Series(values, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)
    if form.time and _dates.time_kind(column) == form.time:
        return _dates.in_days(_dates.as_times(column))
    codes, distinct = column.factorize()
    keys = pd.Series(
        [category_key(int(v) if isinstance(v, bool) else v) for v in distinct] + [""], dtype=object
    )
    numbers = parse_typed(keys, form, where)
    unread = keys[np.isnan(numbers)]
    unread = unread[[not (is_mark(key) or key in marks) for key in unread]]
    unread = unread[~is_word(unread)] if form.has_words else unread
    if len(unread) and form.decimal is None and form.time is None:  # plain numbers, now typed in full
        found = find_form(keys[~is_word(keys)], where) if not is_word(unread).any() else None
        if found and found.is_plain and found.decimal:
            return parse_typed(keys, found, where)[codes]
    if len(unread):
        held = {"date": "dates", "span": "times", None: "percentages" if form.unit == "%" else "numbers"}
        raise ValueError(
            f"{where} held {held[form.time]} in fit, and now it has {listing(unread, 3)}. Write its values "
            "as they were then, with NaN for a missing one."
        )
    return numbers[codes]


def read_amounts(values: Any, name: str, n_rows: int | None = None) -> NDArray[np.float64]:
    """An argument that holds one finite number a row, which may be typed as text. "12%" is 0.12."""
    column, *others = columns_of(values, name)
    if others or n_rows not in (None, len(column.values)):
        shape = (len(column.values), 1 + len(others))
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has shape {shape}, not ({n_rows}, 1)."
        )
    form: Form | None = Form()
    if not holds_numbers(column):
        keys = pd.Series(
            [key for key in map(category_key, column.factorize()[1]) if not is_mark(key)], dtype=object
        )
        if (form := find_form(keys, name)) is None or form.time:
            odd = keys[np.isnan(parse_plain(keys))]
            odd = odd.iloc[np.argsort(split_typed(odd)["digits"].notna().to_numpy(), kind="stable")]
            raise ValueError(
                f"{name} must hold numbers, all written in one way, and it has {listing(odd, 3)}."
            )
    assert form is not None
    numbers = np.asarray(read_numbers(column, form, name), dtype=np.float64)
    if count := int((~np.isfinite(numbers)).sum()):
        raise ValueError(f"{name} contains NaN or infinity in {count} rows. Drop those rows.")
    return numbers / 100 if form.unit == "%" else numbers


def _decimal_mark(digits: pd.Series, is_money: bool, where: str) -> str:
    """The mark that makes the digits well formed. Where both do, a mark always has three digits after it.

    It then separates thousands if other values do without it, as fixed decimals would not, or if it is the
    comma of an amount of money.
    """
    fitting = [mark for mark, grammar in _GRAMMARS.items() if digits.str.fullmatch(grammar).all()]
    used = [mark for mark in _GRAMMARS if digits.str.contains(mark, regex=False).any()]
    if len(fitting) < 2 or not used or (used == ["."] and not is_money):
        return [*fitting, "."][0]
    if len(used) == 1 and (digits.str.fullmatch(r"[1-9]\d{0,2}").any() or (is_money and used == [","])):
        return "." if used == [","] else ","
    raise _two_readings(digits[digits.str.contains("[.,]")], where)


def _two_readings(examples: pd.Series, where: str) -> ValueError:
    return AmbiguousNumbersError(
        f"{where} has two readings: in values like {examples.iloc[0]!r}, the mark may separate thousands or "
        "decimals. Convert it to numbers, as with the thousands and decimal arguments of pandas.read_csv."
    )
