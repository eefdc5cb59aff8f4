"""Numbers that reach the graph as text: plain ones, percentages and ISO dates. It fails on any other text."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from .._data import MISSING_NUMBER_WORDS, ColumnFormat, Floats
from .._maps._arrays import Array
from .._spelling import category_key, is_no_answer
from ._errors import Unconvertible
from ._frame import MISSING_TEXTS, Field, Precision, failing_where
from ._symbol import node

#: Marks for a missing number that the graph knows besides those in X_sample.
USUAL_MARKS = (*MISSING_TEXTS, "?", "-", "NA", "N/A", "n/a", "NaN", "NaT", "null", "NULL")
NUMBER = r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *"
TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|\+00:00)?"
DATE = rf"(1[7-9]|2[01])\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]{TIME})?"
FIRST_YEAR = 1700
#: The day on which each month starts, for the years that the pattern takes, and one month more.
MONTH_STARTS = np.arange("1700-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(float)
#: The check tries so many texts in such a column.
N_TEST_TEXTS = 200


class Syntax(NamedTuple):
    """A way to write numbers, with how the graph reads it and how the check writes it."""

    description: str
    pattern: str
    read: Callable[[Array], Array]
    write: Callable[[float], str]


def as_numbers(field: Field, form: ColumnFormat, marks: Collection[str], points: Floats) -> Field:
    """A column that ``fit`` read as numbers in that form, and found around those ``points``.

    ``marks`` are its own for a missing number.
    """
    if form.is_plain and not field.is_text:
        field.note_points(points)
        return field
    syntax = _syntax_of(form)
    missing_texts = [*USUAL_MARKS, *(text for text in field.sample_texts if _is_missing(text, form, marks))]
    is_readable = all(re.fullmatch(syntax.pattern, text) for text in {*field.sample_texts} - {*missing_texts})
    if not (field.is_text and is_readable) or form.time == "span" or form.decimal == ",":
        raise Unconvertible(
            f"A graph cannot read column {field.name!r} as X_sample writes it. {_remedy(form)}."
        )
    field.note_categories(map(syntax.write, np.linspace(min(points), max(points), N_TEST_TEXTS).tolist()))

    is_missing = field.look_up(dict.fromkeys(missing_texts, 1), unseen=0, missing=1) > 0
    matches = node("RegexFullMatch", [field.values], is_missing.examples, pattern=syntax.pattern)
    readable = np.where(matches, field.values, np.array(syntax.write(0), object))
    numbers = np.where(matches, syntax.read(readable), np.nan)
    problem = f"Column {field.name!r} holds text that is not {syntax.description}"
    # A date's fraction of a day is summed in another order than in pandas.
    precision = Precision.COMPUTED if form.time else Precision.EXACT
    return Field(field.name, failing_where(~(matches | is_missing), numbers, problem), precision=precision)


def _syntax_of(form: ColumnFormat) -> Syntax:
    if form.time == "date":
        return Syntax("an ISO date", DATE, _read_days, lambda days: str(np.datetime64(round(days), "D")))
    if form.unit == "%":
        return Syntax("a plain percentage", f"{NUMBER}%", _read_percentages, "{:.4f}%".format)
    return Syntax("a plain number", NUMBER, _read_numbers, "{:.12g}".format)


def _remedy(form: ColumnFormat) -> str:
    if form.time == "date":
        return "Pass it as in 2024-03-31, with any time in UTC"
    return "Pass it as numbers" if form.is_plain else "Convert it to numbers, and fit again"


def _is_missing(text: str, form: ColumnFormat, marks: Collection[str]) -> bool:
    key = category_key(text)
    is_word = not any(map(str.isdigit, key))
    return is_no_answer(key) or key in (*MISSING_NUMBER_WORDS, *marks) or (form.has_words and is_word)


def _read_numbers(texts: Array) -> Array:
    return texts.astype(np.float64)


def _read_percentages(texts: Array) -> Array:
    [numbers] = _split(texts, "%", 1)
    return _read_numbers(numbers)


def _read_days(texts: Array) -> Array:
    """Days since 1970."""
    for zone in "Z", "+":
        [texts] = _split(texts, zone, 1)
    # Each form becomes "date time", by appending what it may lack and keeping the first two parts:
    # "2024-03-31T12:00:00" -> "2024-03-31 12:00:00", and "2024-03-31" -> "2024-03-31 00:00:00".
    date, time = _split(_joined(texts, "T"), "T", 2)
    texts = np.where(time == np.array("", object), date, _joined(_joined(date, " "), time))
    date, time = _split(_joined(texts, " 00:00:00"), " ", 2)

    year, month, day = map(_read_numbers, _split(date, "-", 3))
    hour, minute, second = map(_read_numbers, _split(time, ":", 3))
    months = (12 * (year - FIRST_YEAR) + month - 1).astype(np.int64)
    days = months.index_into(MONTH_STARTS) + day - 1
    is_past_month = days >= months.index_into(MONTH_STARTS[1:])
    days = failing_where(is_past_month, days, "A date has a day that its month lacks")
    return days + (hour + (minute + second / 60) / 60) / 24


def _joined(texts: Array, ending: Array) -> Array:
    ending = np.array(ending, object) if isinstance(ending, str) else ending
    return node("StringConcat", [texts, ending], texts.examples)


def _split(texts: Array, delimiter: str, count: int) -> list[Array]:
    """The first ``count`` parts of each text."""
    name, _ = texts.graph.add("StringSplit", [texts.name], 2, delimiter=delimiter)
    # The true number of parts varies with the texts. Any width serves here, as only single parts are taken.
    parts = texts.beside(name, object, 1, count + 1)
    return [parts[:, :, index] for index in range(count)]
