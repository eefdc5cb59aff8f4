"""Segments of a table. Each column is reduced to a few levels, and a condition is a set of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from .._data import Codes, Column, Mask, category_codes, holds_numbers, infer_format, time_kind, to_numbers

#: A quantity with more distinct values than this is cut at about this many quantiles.
N_CUTS = 20
#: A condition can name this many of a column's categories: the commonest.
MAX_CATEGORIES = 100
SECONDS_PER_DAY = 86_400

Cut: TypeAlias = int | float | pd.Timestamp


class Condition(NamedTuple):
    """``relation`` is ``"in"`` or ``"not in"`` the ``levels``, or ``"<"`` or ``">="`` the one level."""

    column: int
    relation: str
    levels: tuple[int, ...]


Segment: TypeAlias = tuple[Condition, ...]


@dataclass(frozen=True)
class LevelledColumn:
    """A column as a few levels. Row ``i`` is at level ``codes[i]``.

    Level ``k`` of a quantity starts at ``cuts[k]``, and the last level has its missing values. Categories
    have no cuts, and their last level has those that are too rare to name.
    """

    source: Column
    codes: Codes
    n_levels: int
    cuts: Sequence[Cut] | None = None

    @classmethod
    def from_categories(cls, column: Column) -> Self:
        codes = category_codes(column)
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return cls(column, ranks[codes].clip(max=MAX_CATEGORIES), min(len(ranks), MAX_CATEGORIES) + 1)

    @classmethod
    def from_quantities(cls, column: Column, values: pd.Series) -> Self:
        cuts = _cuts(values)
        codes = np.zeros(len(values), dtype=np.intp)
        for cut in cuts[1:]:
            codes += (values >= cut).to_numpy(bool, na_value=False)
        codes[values.isna()] = len(cuts)
        return cls(column, codes, len(cuts) + 1, cuts)

    def take(self, rows: Codes) -> Self:
        return replace(self, codes=self.codes[rows])

    def conditions(self, column: int) -> list[Condition]:
        """The conditions that a search starts from."""
        last = self.n_levels - 1
        if self.cuts is None:
            return [Condition(column, relation, (k,)) for relation in ("in", "not in") for k in range(last)]
        at_cuts = [Condition(column, relation, (k,)) for k in range(1, last) for relation in ("<", ">=")]
        return [*at_cuts, Condition(column, "in", (last,)), Condition(column, "not in", (last,))]

    def levels_meeting(self, condition: Condition) -> Mask:
        levels = np.arange(self.n_levels)
        if condition.relation == "<":
            return levels < condition.levels[0]
        if condition.relation == ">=":
            return (levels >= condition.levels[0]) & (levels < levels[-1])
        return np.isin(levels, condition.levels, invert=condition.relation == "not in")

    def rows_meeting(self, condition: Condition) -> Mask:
        return self.levels_meeting(condition)[self.codes]


def read_levels(column: Column) -> Iterator[LevelledColumn]:
    """The column as categories or as a quantity. Numbers in text may be either, so they are read as both."""
    quantities = _quantities(column)
    if quantities is not None:
        yield LevelledColumn.from_quantities(column, quantities)
    if quantities is None or not (holds_numbers(column) or time_kind(column)):
        yield LevelledColumn.from_categories(column)


def rows_in(columns: Sequence[LevelledColumn], segment: Segment) -> Mask:
    """Which rows meet all the conditions."""
    is_inside = np.ones(len(columns[0].codes), dtype=bool)
    for condition in segment:
        is_inside &= columns[condition.column].rows_meeting(condition)
    return is_inside


def _quantities(column: Column) -> pd.Series | None:
    """The column's numbers, dates or durations in seconds. None for categories.

    Typed values stay as they are, since a float cannot tell 19-digit integers apart.
    """
    values = pd.Series(column.values)
    column_format = infer_format(column)
    if column_format is None or pd.api.types.infer_dtype(values) == "boolean":
        return None
    if values.dtype.kind == "M" or holds_numbers(column):
        return values
    if values.dtype.kind == "m":
        return values.dt.total_seconds()
    numbers = pd.Series(to_numbers(column, column_format))
    if column_format.time is None:
        return numbers
    seconds = (numbers * SECONDS_PER_DAY).round(3)
    return pd.to_datetime(seconds, unit="s") if column_format.time == "date" else seconds


def _cuts(values: pd.Series) -> list[Cut]:
    """The least value of each level: every distinct one if they are few, or else quantiles."""
    ordered = values.dropna().sort_values()
    if ordered.dtype.kind == "f":
        ordered = ordered[np.isfinite(ordered)]
    distinct = ordered.drop_duplicates().tolist()
    if len(distinct) <= N_CUTS:
        return distinct
    quantiles = ordered.iloc[np.arange(N_CUTS) * len(ordered) // N_CUTS].tolist()
    cuts = set(quantiles)
    # A value that takes up several quantiles, such as 0, gets a level to itself.
    for quantile, following in pairwise(quantiles):
        if quantile == following != distinct[-1]:
            cuts.add(distinct[distinct.index(quantile) + 1])
    return sorted({distinct[0], *_rounded(sorted(cuts))[1:]})


def _rounded(cuts: list[Cut]) -> list[Cut]:
    """Cuts that read well: each is moved by a small part of the way to its nearer neighbour."""
    times = [cut for cut in cuts if isinstance(cut, pd.Timestamp)]
    if times:
        spans_days = times[-1] - times[0] > pd.Timedelta(days=N_CUTS)
        return [time.normalize() for time in times] if spans_days else cuts
    steps = [float(upper - lower) for lower, upper in pairwise(cuts)]
    nearest = np.minimum([np.inf, *steps], [*steps, np.inf])
    digits = np.ceil(-np.log10(nearest / 2)).astype(int).tolist()
    numbers = [cut if isinstance(cut, int) else float(cut) for cut in cuts]
    return list(map(round, numbers, digits))
