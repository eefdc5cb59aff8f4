"""A raw table as compact rows of numbers, with no one-hot copy of the whole.

A row comes out as three blocks:

- the standardised numbers, and a flag for each numeric column that had missing values;
- each binned number's place on its quantile scale, which a network spreads into a piecewise-linear code;
- each category's token, which a network looks up.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from .._saving import Saved
from .._spelling import category_key
from .._validation import warn
from ..exceptions import FairsiftWarning, IgnoredColumnWarning
from ._columns import Column
from ._drift import DRIFT_SAMPLE_ROWS, MIN_DRIFT_ROWS, refuse_if_recoded, warn_if_drifted
from ._number_codes import NumberCodes
from ._numbers import parse_plain
from ._rows import Rows
from ._table import Table
from ._typed import MIN_CATEGORY_ROWS, PLAIN, ColumnFormat, holds_numbers, infer_format, to_numbers
from ._typing import AnyArray, Codes, Floats, Label, RowIndex

#: Up to this many rows, looking each value up is quicker than finding the distinct ones first.
_FEW_ROWS = 16
#: Whole numbers are an ID if they have no repeat where random draws from their range would have this many.
_EXPECTED_REPEATS = 20


@dataclass(frozen=True)
class TableEncoding(Saved, kind="table_encoding"):
    """How to read the ``numeric`` and the ``categorical`` columns of a table, given by position.

    Each categorical column has a first token for every rare or unseen category, and then one for each of its
    ``categories``. ``spellings`` are the texts that stood for those. The numeric columns in ``typed`` were
    not of a numeric type, and have ``forms``. In a model of format 2, ``marks`` stand for a missing number.
    """

    numeric: list[int]
    numbers: NumberCodes
    marks: list[str]
    categorical: list[int]
    categories: list[list[str]]
    token_counts: Codes
    spellings: list[list[str]] = field(default_factory=list)
    typed: list[int] = field(default_factory=list)
    forms: list[ColumnFormat] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        table: Table,
        used: Collection[int],
        declared: Collection[int] = (),
        n_bins: int = 0,
        originals: RowIndex = slice(None),
    ) -> "TableEncoding":
        """Learn an encoding of the ``used`` columns. Those ``declared`` are always categories.

        Only the ``originals``, the rows that are no duplicates, count towards a category's minimum.
        """
        numeric = []
        formats = {}
        counts = {}
        spellings = []
        for position, column in zip(map(int, used), table.columns(used), strict=True):
            column_format = None if position in declared else infer_format(column)
            if table.is_frame and column_format == PLAIN and _looks_like_id(column):
                if holds_numbers(column):
                    warn(
                        f"{column} looks like an ID, and is used as a number. Drop it if so.", FairsiftWarning
                    )
                else:
                    column_format = None
            if column_format is not None:
                numeric.append(position)
                if not holds_numbers(column):
                    formats[position] = column_format
            elif frequent := _frequent_categories(column, originals):
                counts[position] = frequent
                texts = [value for value in column.factorize().values if isinstance(value, str)]
                spellings.append(sorted(text for text in texts if category_key(text) in frequent))
        if not numeric and not counts:
            raise ValueError(
                "X has no column to learn from: each is sensitive, or has no category in "
                f"{MIN_CATEGORY_ROWS} distinct rows, as with free text or an ID."
            )
        token_counts = []
        for frequent in counts.values():
            token_counts += [len(table) - sum(frequent.values()), *frequent.values()]
        return cls(
            numeric=numeric,
            numbers=NumberCodes.fit(_NumericColumns(table, numeric, formats), n_bins),
            marks=[],
            categorical=list(counts),
            categories=[list(frequent) for frequent in counts.values()],
            token_counts=np.array(token_counts, dtype=np.intp),
            spellings=spellings,
            typed=list(formats),
            forms=list(formats.values()),
        )

    @cached_property
    def formats(self) -> dict[int, ColumnFormat]:
        """The format of each numeric column that was not of a numeric type, by position."""
        return dict(zip(self.typed, self.forms, strict=True))

    @property
    def n_numbers(self) -> int:
        """The columns of a compact row that come before its tokens."""
        return self.numbers.n_plain + len(self.numbers.binned)

    @property
    def width(self) -> int:
        """The width of a row once its bins and categories are spread out."""
        return self.numbers.n_plain + sum(map(len, self.numbers.bin_means)) + len(self.token_counts)

    @cached_property
    def first_tokens(self) -> Codes:
        """The token of each categorical column's rare and unseen categories."""
        return np.cumsum([0, *(len(known) + 1 for known in self.categories)])[:-1]

    @cached_property
    def bins(self) -> tuple[Codes, Floats]:
        """How the numbers of a compact row are spread: each output's source column, and its shift and limits.

        A bin fills from 0 to 1, less its mean.
        """
        bins = [(j, 0, -np.inf, np.inf) for j in range(self.numbers.n_plain)]
        for j, means in enumerate(self.numbers.bin_means, start=self.numbers.n_plain):
            bins += [(j, step + mean, -mean, 1 - mean) for step, mean in enumerate(means)]
        sources, *limits = np.array(bins).reshape(-1, 4).T
        return sources.astype(np.intp), np.array(limits)

    def rows(self, table: Table) -> "TableRows":
        """The compact rows of a table, with a warning for each column that has drifted since ``fit``."""
        rows = TableRows(Table(table.native.toarray()) if table.is_sparse else table, self)
        if len(table) >= MIN_DRIFT_ROWS:
            self._check_drift(table, rows)
        return rows

    def tokens(self, index: int, column: Column) -> AnyArray:
        """The tokens of the categorical column at that ``index``."""
        if len(column) > _FEW_ROWS:
            codes, values = column.factorize()
        else:
            values = column.values.tolist()
            codes = np.array([-1 if pd.isna(value) is True else i for i, value in enumerate(values)])
        places = [self._place(index, value) for value in values]
        first = self.first_tokens[index]
        if not any(places) and (codes >= 0).any():
            unseen = [values[code] for code in np.unique(codes[codes >= 0])]
            refuse_if_recoded(column, self.categories[index], unseen, self._share_in_fit(index, [first]))
        place_of_null = self._lookups[index].get("", 0)
        tokens = first + np.array([*places, place_of_null])
        return tokens.astype(np.min_scalar_type(len(self.token_counts)))[codes]

    def _place(self, index: int, value: Label) -> int:
        """The value's place among the column's tokens, which is 0 if it is rare or unseen."""
        places = self._lookups[index]
        # The plain spelling comes first, because a model of format 1 may tell two Unicode forms apart.
        if isinstance(value, str) and (plain := value.strip().casefold()) in places:
            return places[plain]
        key = category_key(value)
        return places.get(key) or places.get(parse_plain([key])[0], 0)  # "02139" may have become 2139

    @cached_property
    def _lookups(self) -> list[dict[Label, int]]:
        """Each categorical column's places by key, and by number where that names only one."""
        lookups = []
        for known in self.categories:
            places = range(1, len(known) + 1)
            numbers = pd.Series(parse_plain(known), places).dropna().drop_duplicates(keep=False)
            lookup = dict(zip(numbers, numbers.index, strict=True))
            lookup.update(zip(map(category_key, known), places, strict=True))
            lookup.update(zip(known, places, strict=True))
            lookups.append(lookup)
        return lookups

    def _share_in_fit(self, index: int, tokens: list[int]) -> float:
        first = self.first_tokens[index]
        n_rows = self.token_counts[first : first + 1 + len(self.categories[index])].sum()
        return float(self.token_counts[tokens].sum() / n_rows)

    def _check_drift(self, table: Table, rows: "TableRows") -> None:
        sampled = np.arange(len(table))
        if len(table) > DRIFT_SAMPLE_ROWS:
            sampled = np.random.default_rng(0).integers(len(table), size=DRIFT_SAMPLE_ROWS)
        n_unusable = np.isnan(rows.numbers[sampled]).sum(axis=0).tolist()
        shares_in_fit = self.numbers.missing_shares.tolist()
        for index, first in enumerate(self.first_tokens):
            unusable = sorted({first, first + self._lookups[index].get("", 0)})
            n_unusable.append(np.isin(rows.tokens[index][sampled], unusable).sum())
            shares_in_fit.append(self._share_in_fit(index, unusable))
        for position, count, share in zip(
            self.numeric + self.categorical, n_unusable, shares_in_fit, strict=True
        ):
            warn_if_drifted(table.name(position), count, len(sampled), share)


class TableRows(Rows):
    """The compact rows of a table. Numbers are converted a block at a time, when they are asked for."""

    def __init__(self, table: Table, encoding: TableEncoding) -> None:
        self.number_codes = encoding.numbers
        self.numbers = _NumericColumns(table, encoding.numeric, encoding.formats, encoding.marks)
        categorical = table.columns(encoding.categorical)
        self.tokens = [encoding.tokens(index, column) for index, column in enumerate(categorical)]
        self.shape = (len(table), encoding.n_numbers + len(self.tokens))

    def __getitem__(self, rows: RowIndex) -> Floats:
        numbers = self.number_codes.encode(self.numbers[rows])
        return np.column_stack([*numbers, *(tokens[rows] for tokens in self.tokens)])


class _NumericColumns(Rows):
    """The columns at some positions, with NaN for missing values. A numeric array is read where it is."""

    def __init__(
        self,
        table: Table,
        positions: list[int],
        formats: Mapping[int, ColumnFormat],
        missing_words: Sequence[str] = (),
    ) -> None:
        self.table = table
        self.positions = positions
        self.shape = (len(table), len(positions))
        self.matrix = None
        if not formats:
            self.matrix = table.native if table.is_numeric_array else table.as_matrix(positions)
        self.arrays = []
        if self.matrix is None:
            for position, column in zip(positions, table.columns(positions), strict=True):
                self.arrays.append(to_numbers(column, formats.get(position, PLAIN), missing_words))

    def __getitem__(self, rows: RowIndex) -> Floats:
        if not self.positions:
            return np.empty(self.shape)[rows]
        if self.matrix is None:
            block = np.array([array[rows] for array in self.arrays], dtype=np.float64).T
        else:
            block = self.matrix[rows]
            if self.matrix.shape != self.shape:  # an array has the table's other columns too
                block = block[:, self.positions]
            block = np.asarray(block, np.float64)
        if np.isinf(block).any():
            name = self.table.name(self.positions[np.isinf(block).any(axis=0).argmax()])
            raise ValueError(f"Column {name!r} of X contains infinity. Replace it with NaN or a number.")
        return block


def _frequent_categories(column: Column, originals: RowIndex) -> dict[str, int]:
    """The rows of each category that enough of the ``originals`` have. The key of a null is ""."""
    codes, values = column.factorize()
    keys = ["", *map(category_key, values)]
    key_codes, distinct = pd.factorize(np.array(keys, dtype=object), sort=True)
    counts = np.bincount(key_codes[codes + 1], minlength=len(distinct))
    is_frequent = np.bincount(key_codes[codes[originals] + 1], minlength=len(distinct)) >= MIN_CATEGORY_ROWS
    n_present = counts[distinct != ""].sum()
    n_lost = counts[(distinct != "") & ~is_frequent].sum()
    if n_lost > n_present / 2:
        outcome = "is mostly unused" if is_frequent.any() else "is left out"
        warn(
            f"{column} {outcome}: {n_lost / n_present:.0%} of its values are in under {MIN_CATEGORY_ROWS} "
            "distinct rows, which is too few to learn from. Drop it if it is an ID, embed it if it is free "
            "text, or merge its categories.",
            IgnoredColumnWarning,
        )
    return dict(zip(distinct[is_frequent].tolist(), counts[is_frequent].tolist(), strict=True))


def _looks_like_id(column: Column) -> bool:
    if column.values.dtype.kind == "f":
        return False
    numbers = pd.Index(to_numbers(column, PLAIN))
    n_possible = float(numbers.max()) - float(numbers.min()) + 1
    would_repeat = len(numbers) ** 2 / (2 * n_possible) > _EXPECTED_REPEATS
    return would_repeat and numbers.is_unique and bool((numbers % 1 == 0).all())
