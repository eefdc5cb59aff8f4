"""Conditions on the columns of a table, as sets of levels and as ``DataFrame.query`` strings."""

import keyword
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data import Codes, Column, Table, holds_numbers, numbers_or_codes

#: A number with more distinct values than this is cut at about this many quantiles.
N_CUTS = 20
#: A condition can name this many of a column's categories: the commonest.
MAX_CATEGORIES = 100

Mask = NDArray[np.bool_]


class Condition(NamedTuple):
    """``relation`` is ``"in"`` or ``"not in"`` the ``levels``, or ``"<"`` or ``">="`` the one level."""

    column: int
    relation: str
    levels: tuple[int, ...]


@dataclass(frozen=True)
class Levels:
    """A column as a few levels. Row ``i`` is at level ``codes[i]``.

    An ordered column's level ``k`` starts at ``values[k][0]``, and the last, for missing values, has none.
    Otherwise ``values[k]`` are the spellings of a category, where None is missing, and the last level has
    all the categories that are too rare to name.
    """

    reference: str
    codes: Codes
    values: list[list[Any]]
    is_ordered: bool

    @classmethod
    def of(cls, column: Column) -> "Levels":
        series, (parsed, is_category) = pd.Series(column.values), numbers_or_codes(column)
        reference = _reference(column.name)
        if series.dtype.kind == "m":
            return cls._ordered(f"{reference}.dt.total_seconds()", series.dt.total_seconds(), parsed)
        if series.dtype.kind == "M" or (
            holds_numbers(column) and pd.api.types.infer_dtype(series) != "boolean"
        ):
            return cls._ordered(reference, series, parsed)
        if not is_category and series.nunique() > MAX_CATEGORIES:
            raise ValueError(
                f"Column {column.name!r} of X holds numbers or dates as {series.dtype}, which a query cannot "
                "compare. Convert it with pandas.to_numeric or pandas.to_datetime, or drop it."
            )
        if not all(isinstance(value, str | Real | np.bool_) for value in series.dropna().unique()):
            reference, series = (
                f"{reference}.astype('str')",
                series.astype("str"),
            )  # such as pandas.cut's ranges
        codes = pd.factorize(parsed, use_na_sentinel=False)[0]
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        codes = ranks[codes].clip(max=MAX_CATEGORIES)
        spellings = series.astype(object).where(series.notna(), None)
        named = range(min(len(ranks), MAX_CATEGORIES))
        values = [list(dict.fromkeys(spellings[codes == level])) for level in named]
        return cls(reference, codes, [*values, []], is_ordered=False)

    @classmethod
    def _ordered(cls, reference: str, series: pd.Series, parsed: Any) -> "Levels":
        present = series[np.isfinite(parsed)].sort_values()
        starts = present.drop_duplicates().tolist()
        if len(starts) > N_CUTS:
            cuts = present.iloc[np.arange(N_CUTS) * len(present) // N_CUTS].tolist()
            after_ties = [
                starts[starts.index(cut) + 1]
                for cut in cuts[:-1]
                if cuts.count(cut) > 1 and cut != starts[-1]
            ]
            starts = sorted({cuts[0], *_rounded(sorted({*cuts, *after_ties}))[1:]})
        codes = np.sum(
            [(series >= start).fillna(False).to_numpy(bool) for start in starts[1:]], axis=0, dtype=np.intp
        )
        codes = np.where(series.isna(), len(starts), codes)
        return cls(reference, codes, [*([start] for start in starts), [None]], is_ordered=True)

    def conditions(self, column: int) -> list[Condition]:
        """The conditions that a search starts from."""
        last = len(self.values) - 1
        if self.is_ordered:
            cuts = [Condition(column, relation, (k,)) for k in range(1, last) for relation in ("<", ">=")]
            return [*cuts, *(Condition(column, relation, (last,)) for relation in ("in", "not in"))]
        return [Condition(column, relation, (k,)) for relation in ("in", "not in") for k in range(last)]

    def meeting(self, condition: Condition) -> Mask:
        """Which levels meet it."""
        levels, first = np.arange(len(self.values)), condition.levels[0]
        if condition.relation in ("in", "not in"):
            return np.isin(levels, condition.levels, invert=condition.relation == "not in")
        return levels < first if condition.relation == "<" else (levels >= first) & (levels < levels[-1])

    def query(self, condition: Condition) -> str:
        values = [value for level in condition.levels for value in self.values[level]]
        literals = [_literal(value) for value in values if value is not None]
        if condition.relation in ("<", ">="):
            return f"{self.reference} {condition.relation} {literals[0]}"
        is_in, parts = condition.relation == "in", []
        if len(literals) == 1 and (is_in or isinstance(values[0], str)):  # a missing number equals nothing
            parts.append(f"{self.reference} {'==' if is_in else '!='} {literals[0]}")
        elif literals:
            parts.append(f"{self.reference} {condition.relation} [{', '.join(literals)}]")
        if len(literals) < len(values):
            parts.append(f"{self.reference}.{'isna' if is_in else 'notna'}()")
        return f"({' or '.join(parts)})" if is_in and len(parts) > 1 else " and ".join(parts)


def rows_in(columns: Sequence[Levels], segment: Sequence[Condition]) -> Mask:
    """Which rows meet all the conditions."""
    rows = np.ones(len(columns[0].codes), dtype=bool)
    for condition in segment:
        rows &= columns[condition.column].meeting(condition)[columns[condition.column].codes]
    return rows


def checked_query(table: Table, columns: Sequence[Levels], segment: Sequence[Condition]) -> str:
    """The segment as a query, which has been seen to select its rows from the user's own columns."""
    query = " and ".join(columns[condition.column].query(condition) for condition in sorted(segment))
    every = table.columns(np.arange(table.shape[1]))
    frame = pd.concat([pd.Series(column.values, name=column.name) for column in every], axis=1)
    frame = frame if table.is_frame else frame.rename(columns=str)  # pandas 2 queries only names in text
    try:
        if np.array_equal(frame.query(query).index, np.flatnonzero(rows_in(columns, segment))):
            return query
    except (SyntaxError, NameError, LookupError, AttributeError, TypeError, ValueError):
        pass
    names = {table.name(condition.column) for condition in segment}
    raise ValueError(
        f"A segment was found in the columns {sorted(names, key=str)} of X, and DataFrame.query cannot "
        "express it. Give each column a name of its own, in text and on one line, and values that are "
        "numbers or text."
    )


def _rounded(cuts: list[Any]) -> list[Any]:
    """Cuts that read well: each is moved by a small part of the way to its neighbours."""
    if isinstance(cuts[0], pd.Timestamp):
        return [cut.normalize() for cut in cuts] if cuts[-1] - cuts[0] > pd.Timedelta(days=N_CUTS) else cuts
    steps = np.diff(np.array(cuts, dtype=float))
    digits = np.ceil(-np.log10(np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]]) / 2))
    return [
        round(cut if isinstance(cut, int) else float(cut), int(n))
        for cut, n in zip(cuts, digits, strict=True)
    ]


def _reference(name: Any) -> str:
    is_plain = (
        isinstance(name, str) and name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    )
    return name if is_plain else f"`{str(name).replace('`', '``')}`"


def _literal(value: Any) -> str:
    """pandas looks for backticks and for the ends of strings before Python does, so both are escaped."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | float):
        return repr(value)
    text = str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
    quote = '"' if "'" in text and '"' not in text else "'"
    escapes = {ord(c): f"\\x{ord(c):02x}" for c in f"`\\{quote}"}
    return quote + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.translate(escapes)) + quote
