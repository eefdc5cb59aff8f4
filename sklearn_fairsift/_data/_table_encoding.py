"""A raw table as compact rows of numbers, with no one-hot copy of the whole.

A row comes out as three blocks:

- the standardised numbers, and a flag for each numeric column that had missing values;
- each binned number's place on its quantile scale, which a network spreads into a piecewise-linear code;
- each category's token, which a network looks up.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from .._saving import Saved
from .._validation import listing, warn
from ..exceptions import ColumnDriftWarning
from . import _features
from ._columns import Column
from ._copies import find_copies
from ._number_codes import NumberCodes
from ._rows import Floats, Rows
from ._table import Table
from ._typed import Form, category_key, holds_numbers, parse_plain, read_numbers

#: Up to this many rows, looking each value up is quicker than finding the distinct ones first.
_FEW_ROWS = 16
#: A column has drifted if most of it is lost, and chance would do that less often than this, at the share of
#: fit or at the least share here. So one row with a missing value is no drift.
_DRIFT_LEVEL, _LEAST_SHARE = 1e-6, 0.02
#: Rows that are enough to tell whether most of a numeric column is missing.
_DRIFT_ROWS = 500
_PLAIN = Form()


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
    token_counts: NDArray[np.int64]
    spellings: list[list[str]] = field(default_factory=list)
    typed: list[int] = field(default_factory=list)
    forms: list[Form] = field(default_factory=list)

    @classmethod
    def fit(cls, table: Table, used: Any, declared: Any = (), n_bins: int = 0) -> "TableEncoding":
        """Learn an encoding of the ``used`` columns. Those ``declared`` are always categories."""
        numeric, forms, texts = [], dict[int, Form](), {}
        for position, column in zip(map(int, used), table.columns(used), strict=True):
            if position in declared or (form := _features.form_of(column)) is None:
                texts[position] = column, _features.count_categories(column)
                continue
            numeric.append(position)
            if not holds_numbers(column):
                forms[position] = form
            elif table.is_frame:
                _features.warn_if_row_number(column)
        categorical, categories, spellings, token_counts = [], [], [], []
        originals = np.unique(find_copies(table), return_index=True)[1] if texts else np.empty(0)
        for position, (column, counts) in texts.items():
            distinct = (
                counts if len(originals) == len(table) else _features.count_categories(column, originals)
            )
            if frequent := _features.frequent_categories(_features.describe(column), counts, distinct):
                categorical.append(position)
                categories.append(list(frequent))
                values = (value for value in column.factorize()[1] if isinstance(value, str))
                spellings.append(sorted(value for value in values if category_key(value) in frequent))
                token_counts += [len(table) - sum(frequent.values()), *frequent.values()]
        if not numeric and not categorical:
            raise ValueError(
                "X has no column to learn from: each is sensitive, or has no category in "
                f"{_features.LEAST_ROWS} distinct rows, as with free text or an ID."
            )
        columns = [] if table.is_numeric_array else table.columns(numeric)
        numbers = NumberCodes.fit(_Numbers(table, numeric, columns, forms, []), n_bins)
        tokens = np.array(token_counts, dtype=np.int64)
        return cls(
            numeric, numbers, [], categorical, categories, tokens, spellings, [*forms], [*forms.values()]
        )

    @cached_property
    def form_at(self) -> dict[int, Form]:
        """The form of each numeric column that was not of a numeric type, by position."""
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
    def first_tokens(self) -> NDArray[np.intp]:
        """The token of each categorical column's rare and unseen categories."""
        return np.cumsum([0, *(len(known) + 1 for known in self.categories)])[:-1]

    @cached_property
    def bins(self) -> tuple[NDArray[np.intp], Floats]:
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
        return TableRows(Table(table.native.toarray()) if table.is_sparse else table, self)

    def tokens(self, index: int, column: Column) -> NDArray[Any]:
        """The tokens of the categorical column at that ``index``."""
        known, first = self._lookups[index], self.first_tokens[index]
        if len(column.values) > _FEW_ROWS:
            codes, values = column.factorize()
        else:
            values = column.values.tolist()
            codes = np.array([-1 if pd.isna(value) is True else i for i, value in enumerate(values)])
        # The plain spelling comes first, because a model of format 1 may tell two Unicode forms apart.
        places = [known.get(v.strip().casefold()) if isinstance(v, str) else None for v in values]
        places = [p or known.get(category_key(v), 0) for p, v in zip(places, values, strict=True)]
        if unseen := [i for i, place in enumerate(places) if not place]:  # "02139" may have become 2139
            numbers = parse_plain([category_key(values[i]) for i in unseen])
            for i, number in zip(unseen, numbers, strict=True):
                places[i] = known.get(number, 0)
            if not any(places) and (codes >= 0).any():
                self._refuse_if_recoded(
                    index, column, [values[code] for code in np.unique(codes[codes >= 0])]
                )
        tokens = first + np.array([*places, known.get("", 0)])
        return tokens.astype(np.min_scalar_type(len(self.token_counts)))[codes]

    def _refuse_if_recoded(self, index: int, column: Column, unseen: list[Any]) -> None:
        """No value is known. That is no chance if there are several, or if they are numbers for words."""
        known, first = [key for key in self.categories[index] if key], self.first_tokens[index]
        share = (
            self.token_counts[first]
            / self.token_counts[first : first + 1 + len(self.categories[index])].sum()
        )
        is_unlikely = len(unseen) > 1 and _LEAST_SHARE ** pd.notna(column.values).sum() < _DRIFT_LEVEL
        is_encoded = len(known) > 1 and holds_numbers(column) and np.isnan(parse_plain(known)).all()
        if (is_unlikely and share < _LEAST_SHARE) or is_encoded:
            raise ValueError(
                f"{_features.describe(column)} held {listing(known, 3)} in fit, and now it has none of them, "
                f"but {listing(unseen, 3)}. Write it as it was then, or set it to None if it is all new."
            )

    @cached_property
    def _lookups(self) -> list[dict[Any, int]]:
        """Each categorical column's places by key, and by number where that names only one."""
        lookups = []
        for known in self.categories:
            numbers = (
                pd.Series(parse_plain(known), range(1, len(known) + 1)).dropna().drop_duplicates(keep=False)
            )
            lookup: dict[Any, int] = {number: place for place, number in numbers.items()}
            lookup |= {category_key(key): place for place, key in enumerate(known, start=1)}
            lookups.append(lookup | {key: place for place, key in enumerate(known, start=1)})
        return lookups

    def warn_of_drift(self, table: Table, numbers: "_Numbers", tokens: list[NDArray[Any]]) -> None:
        """Name each column that is mostly missing or unseen, and was not in ``fit``."""
        n_rows = len(table)
        if _LEAST_SHARE**n_rows > _DRIFT_LEVEL:
            return
        lost, shares = list(numbers.count_missing()), list(self.numbers.missing_shares)
        for first, known, own in zip(self.first_tokens, self._lookups, tokens, strict=True):
            blank = [first, first + known[""]] if "" in known else [first]
            lost.append(sum((own == token).sum() for token in blank))
            shares.append(
                self.token_counts[blank].sum()
                / self.token_counts[first : first + 1 + max(known.values())].sum()
            )
        for position, count, share in zip(self.numeric + self.categorical, lost, shares, strict=True):
            is_most = count / n_rows > (1 + share) / 2
            tried = min(n_rows, _DRIFT_ROWS)
            if (
                is_most
                and special.bdtrc(count * tried // n_rows - 1, tried, max(share, _LEAST_SHARE)) < _DRIFT_LEVEL
            ):
                warn(
                    f"Column {table.name(position)!r} of X is missing or unseen in {count / n_rows:.0%} of "
                    "these rows, far more than in fit, so the model cannot use it. Check its type and "
                    "spelling.",
                    ColumnDriftWarning,
                )


class TableRows(Rows):
    """The compact rows of a table. Numbers are read from it when asked for, and never copied whole."""

    def __init__(self, table: Table, encoding: TableEncoding) -> None:
        numeric = [] if table.is_numeric_array and not encoding.typed else encoding.numeric
        columns = table.columns(numeric + encoding.categorical)
        self.codes = encoding.numbers
        self.numbers = _Numbers(
            table, encoding.numeric, columns[: len(numeric)], encoding.form_at, encoding.marks
        )
        self.tokens = [encoding.tokens(index, column) for index, column in enumerate(columns[len(numeric) :])]
        self.shape = (len(table), encoding.n_numbers + len(self.tokens))
        encoding.warn_of_drift(table, self.numbers, self.tokens)

    def __getitem__(self, rows: Any) -> Floats:
        return np.column_stack([*self.codes.encode(self.numbers[rows]), *(t[rows] for t in self.tokens)])


class _Numbers(Rows):
    """Numeric columns, with NaN for missing values. A numeric array needs no ``columns``."""

    def __init__(
        self,
        table: Table,
        positions: list[int],
        columns: list[Column],
        forms: dict[int, Form],
        marks: list[str],
    ) -> None:
        self.table, self.positions, self.shape = table, positions, (len(table), len(positions))
        self.arrays = [
            read_numbers(column, forms.get(position, _PLAIN), _features.describe(column), marks)
            for position, column in zip(positions, columns, strict=False)
        ]

    def __getitem__(self, rows: Any) -> Floats:
        if self.arrays:
            block = np.array([array[rows] for array in self.arrays], dtype=np.float64).T
        elif self.positions:
            block = self.table.native[rows]
            block = np.asarray(
                block if self.shape == self.table.shape else block[:, self.positions], np.float64
            )
        else:
            block = np.empty(self.shape)[rows]
        if np.isinf(block).any():
            name = self.table.name(self.positions[np.isinf(block).any(axis=0).argmax()])
            raise ValueError(f"Column {name!r} of X contains infinity. Replace it with NaN or a number.")
        return block

    def count_missing(self) -> Floats:
        """About how many values each column lacks, from a sample of the rows."""
        rows = (
            np.random.default_rng(0).integers(len(self), size=_DRIFT_ROWS)
            if len(self) > _DRIFT_ROWS
            else slice(None)
        )
        return np.round(np.isnan(self[rows]).mean(axis=0) * len(self))
