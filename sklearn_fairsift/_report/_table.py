"""A frame as a table of text, with its intervals and its marks."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .._data import SMALL_CELL


def printable(value: Any) -> str:
    """The value as one line, with control characters spelled out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def numbers(*values: float) -> list[str]:
    """All to three decimals, unless the size of a score or an amount calls for fewer or more."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    form = "z,.0f" if size >= 1000 else ".2g" if 1e-12 < size < 5e-4 else "z.3f"
    return ["n/a" if math.isnan(value) else format(value, form) for value in values]


def number(value: float) -> str:
    return numbers(value)[0]


@dataclass(frozen=True)
class Table:
    """Those of the columns in ``headings`` that ``frame`` has, after its index.

    A column ``x`` is shown with its interval if there are ``x_low`` and ``x_high``. Text is shown as it is,
    and integers and the columns in ``counts`` as whole numbers. ``rests_on`` gives, for a column, the one
    that counts the rows behind it, so that it is marked where they are few. NaN is explained by a true
    ``withheld``. ``footer`` has further rows by name. A ``folded`` table is on the page only, closed. With a
    ``key``, the JSON has the frame.
    """

    caption: str
    frame: pd.DataFrame
    headings: Mapping[str, str]
    counts: Collection[str] = ()
    rests_on: Mapping[str, str] = field(default_factory=dict)
    footer: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    folded: bool = False
    key: str | None = None

    @property
    def n_names(self) -> int:
        """How many columns name a row."""
        return int(self.frame.index.nlevels)

    def lines(self) -> list[list[str]]:
        """The header, then each row."""
        shown, index = [column for column in self.headings if column in self.frame], self.frame.index
        lines = [[*(name or "group" for name in index.names), *(self.headings[column] for column in shown)]]
        rows = zip(index, self.frame.to_dict("records"), strict=True)
        named = [(label if self.n_names > 1 else [label], row) for label, row in rows]
        named += [([name, *[""] * (self.n_names - 1)], row) for name, row in self.footer.items()]
        lines += [[*names, *(self._cell(row, column) for column in shown)] for names, row in named]
        return [list(map(printable, line)) for line in lines]

    def _cell(self, row: Mapping[str, Any], column: str) -> str:
        value, n_rows = row.get(column, ""), row.get(self.rests_on.get(column, ""), SMALL_CELL)
        if isinstance(value, str):
            return value
        mark = " *" if n_rows < SMALL_CELL else ""
        if pd.isna(value):
            return f"no rows{mark}" if n_rows == 0 else "withheld" if row.get("withheld") else "n/a"
        if column in self.counts or isinstance(value, int):
            return f"{value:,.0f}"
        low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
        if low is None or high is None or pd.isna(low):
            return number(value) + mark
        return "{} [{}, {}]".format(*numbers(value, low, high)) + mark
