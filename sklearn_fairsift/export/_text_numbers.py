"""Numbers that reach the graph as text: plain ones, percentages and ISO dates. It fails on any other text."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from .._data import MISSING_NUMBER_WORDS, ColumnFormat
from .._spelling import category_key, is_no_answer
from ._frame import MISSING_TEXTS, Field, Unconvertible, refused
from ._symbol import node

#: Marks for a missing number that the graph knows besides those in X_sample.
_USUAL_MARKS = (*MISSING_TEXTS, "?", "-", "NA", "N/A", "n/a", "NaN", "NaT", "null", "NULL")
_NUMBER = r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *"
_DATE = r"(1[7-9]|2[01])\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)?)?"
#: The day on which each month starts, for the years that the pattern takes.
_MONTHS = np.arange("1700-01", "2200-01", dtype="datetime64[M]").astype("datetime64[D]").astype(np.float64)


def as_numbers(field: Field, form: ColumnFormat, marks: Collection[str]) -> Field:
    """A column that ``fit`` read as numbers in that form. ``marks`` are its own for a missing one."""
    if form.is_plain and not field.is_text:
        return field
    own = [
        text
        for text, key in zip(field.seen, map(category_key, field.seen), strict=True)
        if is_no_answer(key)
        or key in (*MISSING_NUMBER_WORDS, *marks)
        or (form.has_words and not any(map(str.isdigit, key)))
    ]
    if form.time == "date":
        kind, pattern, example, read = "an ISO date", _DATE, "1970-01-01", _days
    elif form.unit == "%":
        kind, pattern, example, read = "a plain percentage", f"{_NUMBER}%", "0%", _percentages
    else:
        kind, pattern, example, read = "a plain number", _NUMBER, "0", _numbers
    is_readable = all(re.fullmatch(pattern, text) for text in set(field.seen) - {*own, *_USUAL_MARKS})
    if not (field.is_text and is_readable) or form.time == "span" or form.decimal == ",":
        remedy = "Pass it as numbers" if form.is_plain else "Convert it to numbers, and fit again"
        remedy = "Pass it as in 2024-03-31, with any time in UTC" if form.time == "date" else remedy
        raise Unconvertible(f"A graph cannot read column {field.name!r} as X_sample writes it. {remedy}.")
    is_missing = field.look_up(dict.fromkeys([*_USUAL_MARKS, *own], 1), unseen=0, missing=1) > 0
    fits = node("RegexFullMatch", [field.values], is_missing.examples, pattern=pattern)
    values = np.where(fits, read(np.where(fits, field.values, np.array(example, object))), np.nan)
    problem = f"Column {field.name!r} holds text that is not {kind}"
    return Field(field.name, refused(values, ~(fits | is_missing), problem))


def _numbers(texts: Any) -> Any:
    return texts.astype(np.float64)


def _percentages(texts: Any) -> Any:
    return _numbers(_split(texts, "%", 1)[0])


def _days(texts: Any) -> Any:
    """Days since 1970."""
    for zone in "Z", "+":
        (texts,) = _split(texts, zone, 1)
    date, time = _split(_joined(texts, "T"), "T", 2)
    # The first two words are then the date and its time, which is midnight if it had none.
    texts = np.where(time == np.array("", object), date, _joined(_joined(date, " "), time))
    date, time = _split(_joined(texts, " 00:00:00"), " ", 2)
    year, month, day = map(_numbers, _split(date, "-", 3))
    hour, minute, second = map(_numbers, _split(time, ":", 3))
    start = (12 * (year - 1700) + month - 1).astype(np.int64).index_into(_MONTHS)
    return start + day - 1 + (hour + (minute + second / 60) / 60) / 24


def _joined(texts: Any, ending: Any) -> Any:
    ending = np.array(ending, object) if isinstance(ending, str) else ending
    return node("StringConcat", [texts, ending], texts.examples)


def _split(texts: Any, delimiter: str, count: int) -> list[Any]:
    """The first ``count`` parts of each text."""
    name, _ = texts.graph.add("StringSplit", [texts.name], 2, delimiter=delimiter)
    parts = texts.beside(name, object, 1, count + 1)
    return [parts[:, :, index] for index in range(count)]
