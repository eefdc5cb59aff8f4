"""A segment as a string for ``DataFrame.query``, which is checked on the user's own column."""

import keyword
from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from .._data import Label, Mask
from .._report import printable
from ._segments import Condition, LevelledColumn, Segment

_NUMBER = ".str.extract('(-?[0-9.]+)', expand=False).astype('float')"
#: What a query may have to do to a column before it compares it with a number, the plainest first.
_TO_NUMBER = (
    "",
    ".astype('float')",
    ".dt.total_seconds()",
    f".str.replace(',', ''){_NUMBER}",
    f".str.replace('.', '').str.replace(',', '.'){_NUMBER}",
)
_TO_DATE = ("", ".astype('datetime64[ns]')")
_QUERY_ERRORS = (SyntaxError, NameError, LookupError, AttributeError, TypeError, ValueError, OverflowError)


def segment_query(columns: Sequence[LevelledColumn], segment: Segment, names: Sequence[Label]) -> str:
    """``names`` are those of all the table's columns."""
    queries = []
    for condition in sorted(segment):
        levels = columns[condition.column]
        name = levels.source.name
        frame = pd.DataFrame({str(name): levels.source.values})
        is_inside = levels.rows_meeting(condition)
        query = next((each for each in _queries(levels, condition) if _selects(each, frame, is_inside)), None)
        if query is None or names.count(name) > 1:
            raise ValueError(
                f"A segment was found in the column {name!r} of X, and DataFrame.query cannot express it. "
                "Give each column a name of its own, in text and on one line, and values that are numbers "
                "or text."
            )
        queries.append(query)
    return " and ".join(queries)


def _queries(levels: LevelledColumn, condition: Condition) -> Iterator[str]:
    """Ways to write the condition. The last lists the values, which suits a column in any format."""
    reference = _reference(levels.source.name)
    values = pd.Series(levels.source.values)
    if levels.cuts is not None and condition.relation in ("<", ">="):
        cut = levels.cuts[condition.levels[0]]
        for conversion in _TO_DATE if isinstance(cut, pd.Timestamp) else _TO_NUMBER:
            yield f"{reference}{conversion} {condition.relation} {_literal(cut)}"

    is_negated = condition.relation == "not in"
    is_inside = levels.rows_meeting(condition)
    listed = values[~is_inside if is_negated else is_inside]
    if all(isinstance(value, str | Real | np.bool_) for value in listed.dropna().unique()):
        yield _membership(reference, listed, is_negated)
    else:  # such as the ranges of pandas.cut
        yield _membership(f"{reference}.astype('str')", listed.astype("str"), is_negated)


def _membership(reference: str, listed: pd.Series, is_negated: bool) -> str:
    values = listed.dropna().unique().tolist()
    literals = ", ".join(map(_literal, values))
    parts = []
    # A missing number is neither equal nor unequal to another, so only text can take "!=".
    if len(values) == 1 and (not is_negated or isinstance(values[0], str)):
        parts.append(f"{reference} {'!=' if is_negated else '=='} {literals}")
    elif values:
        parts.append(f"{reference} {'not in' if is_negated else 'in'} [{literals}]")
    if listed.hasnans or not values:
        parts.append(f"{reference}.{'notna' if is_negated else 'isna'}()")
    if is_negated or len(parts) == 1:
        return " and ".join(parts)
    return f"({' or '.join(parts)})"


def _selects(query: str, frame: pd.DataFrame, is_inside: Mask) -> bool:
    try:
        return np.array_equal(frame.query(query).index, np.flatnonzero(is_inside))
    except _QUERY_ERRORS:
        return False


def _reference(name: Label) -> str:
    if isinstance(name, str) and name.isidentifier() and name.isascii() and not keyword.iskeyword(name):
        return name
    return f"`{str(name).replace('`', '``')}`"


def _literal(value: object) -> str:
    """pandas looks for backticks and for the ends of strings before Python does, so both are escaped."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, pd.Timestamp):
        return repr(str(value).removesuffix(" 00:00:00"))
    if not isinstance(value, str):  # a Decimal
        return str(value)
    quote = '"' if "'" in value and '"' not in value else "'"
    escapes = {ord(sign): f"\\x{ord(sign):02x}" for sign in ("`", "\\", quote)}
    return quote + printable(value.translate(escapes)) + quote
