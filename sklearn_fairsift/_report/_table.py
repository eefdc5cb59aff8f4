"""A frame as a table of text, with its intervals and its marks."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import pandas as pd

from .._data import SMALL_CELL
from ._format import number, numbers, printable, whole_number

#: One row of a frame, by column.
Record = Mapping[str, Any]


class Limits(NamedTuple):
    """The values that a requirement accepts."""

    low: float = -math.inf
    high: float = math.inf


class Cell(NamedTuple):
    text: str
    is_outside: bool = False

    @property
    def marked(self) -> str:
        """The mark stands first, so that the digits of a column stay aligned."""
        return f"! {self.text}" if self.is_outside else self.text


@dataclass(frozen=True)
class ReportTable:
    """Those of the columns in ``headings`` that ``frame`` has, after its index.

    A column ``x`` is shown with its interval if there are ``x_low`` and ``x_high``. NaN is explained by a
    true ``withheld``.
    """

    caption: str
    frame: pd.DataFrame
    headings: Mapping[str, str]
    #: For columns that are neither integers nor figures. NaN is left blank in them.
    formats: Mapping[str, Callable[[float], str]] = field(default_factory=dict)
    #: For a column, the one that counts the rows behind it. It is starred where they are few.
    rests_on: Mapping[str, str] = field(default_factory=dict)
    #: A value outside the limits of its column stands out.
    limits: Mapping[str, Limits] = field(default_factory=dict)
    #: Further rows, by name.
    footer: Mapping[str, Record] = field(default_factory=dict)
    #: A folded table is on the page only, closed.
    folded: bool = False
    #: The frame's key in the JSON, if it is there.
    key: str | None = None

    @property
    def n_names(self) -> int:
        """How many columns name a row."""
        return int(self.frame.index.nlevels)

    @property
    def columns(self) -> list[str]:
        return [column for column in self.headings if column in self.frame]

    def header(self) -> list[str]:
        names = [name or "group" for name in self.frame.index.names]
        headings = [self.headings[column] for column in self.columns]
        return list(map(printable, names + headings))

    def rows(self) -> Iterator[list[Cell]]:
        columns = self.columns
        for names, record in self._records():
            cells = [Cell(printable(name)) for name in names]
            yield cells + [self._cell(record, column) for column in columns]

    def _records(self) -> Iterator[tuple[list[object], Record]]:
        columns = self.frame.columns.tolist()
        for label, values in zip(self.frame.index, self.frame.to_numpy(object), strict=True):
            yield list(label) if self.n_names > 1 else [label], dict(zip(columns, values, strict=True))
        for name, record in self.footer.items():
            yield [name, *[""] * (self.n_names - 1)], record

    def _cell(self, record: Record, column: str) -> Cell:
        value = record.get(column, "")
        if isinstance(value, str):
            return Cell(printable(value))
        if column in self.formats:
            return Cell("" if pd.isna(value) else self.formats[column](value))
        n_rows = record.get(self.rests_on.get(column, ""), math.inf)
        if pd.isna(value):
            if n_rows == 0:
                return Cell("no rows *")
            return Cell("withheld" if record.get("withheld") else "n/a")
        if isinstance(value, Integral):
            return Cell(whole_number(int(value)))
        text = number(value)
        if pd.notna(record.get(f"{column}_low")):
            text = "{} [{}, {}]".format(*numbers(value, record[f"{column}_low"], record[f"{column}_high"]))
        if n_rows < SMALL_CELL:
            text += " *"
        limits = self.limits.get(column, Limits())
        return Cell(text, is_outside=not limits.low <= value <= limits.high)
