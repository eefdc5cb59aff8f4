"""Which way ``X`` reaches a network: as an encoded table, as sparse rows, or unchanged."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._saving import Saved
from .._validation import listing
from ._number_codes import CLIP
from ._outliers import OUTLIER_SAMPLE_ROWS, outlier_limits
from ._rows import Rows, evenly_spaced
from ._table import Table
from ._table_encoding import TableEncoding
from ._typed import holds_numbers
from ._typing import AnyArray, Codes, Floats, RowIndex, UserData

#: The most inputs that a first layer takes: numbers, bins and categories together.
MAX_INPUTS = 100_000
#: A sparse column keeps the common scale until its largest value is this many times that scale.
_MAX_SCALED_VALUE = 4


@dataclass(frozen=True)
class RawEncoding(Saved, kind="raw_encoding"):
    """Rows as they are, of ``row_shape``: all their columns, or only ``columns``.

    A dict of arrays has ``keys``, and its rows may have any shape.
    """

    columns: Codes | None
    row_shape: list[int]
    keys: list[str] | None = None

    @classmethod
    def fit(cls, table: Table, used: Codes) -> "RawEncoding":
        if table.is_mapping:
            return cls(None, [], list(table.native))
        picks = len(table.shape) == 2 and len(used) < table.shape[1]
        return cls(used, [len(used)]) if picks else cls(None, list(table.shape[1:]))

    @property
    def width(self) -> int:
        return int(np.prod(self.row_shape))

    def rows(self, table: Table) -> Rows:
        given = set(table.native) if table.is_mapping else set()
        if given != set(self.keys or ()):
            now, then = (f"a dict of {listing(keys)}" if keys else "an array" for keys in (given, self.keys))
            raise ValueError(f"X is {now}, and in fit it was {then}.")
        return _NamedRows(table) if table.is_mapping else _RawRows(table, self)


@dataclass(frozen=True)
class SparseEncoding(Saved, kind="sparse_encoding"):
    """The sparse ``columns`` that were ever non-zero, divided by ``scale`` and cut at ``clip``."""

    columns: Codes
    scale: Floats
    token_counts: Codes
    clip: float = CLIP

    @classmethod
    def fit(cls, table: Table, used: Codes) -> "SparseEncoding":
        """Most columns share one scale, which preserves weights such as TF-IDF."""
        X = table.native
        assert_all_finite(X.data, input_name="X")
        is_nonzero = X.data != 0
        indices = X.indices[is_nonzero]
        sizes = np.abs(X.data[is_nonzero].astype(np.float32, copy=False))
        counts = np.bincount(indices, minlength=X.shape[1])
        columns = used[counts[used] > 0]
        if not len(columns):
            return cls(used[:1], np.ones(1), counts[used[:1]])
        largest = np.zeros(X.shape[1])
        np.maximum.at(largest, indices, sizes)
        common_scale = min(np.median(largest[columns]), _largest_ordinary(X.data[is_nonzero]))
        scale = np.full(len(columns), common_scale)
        outsized = np.flatnonzero(largest[columns] > _MAX_SCALED_VALUE * common_scale)
        by_column = X[:, columns[outsized]].tocsc()
        for place, values in zip(outsized, np.split(by_column.data, by_column.indptr[1:-1]), strict=False):
            scale[place] = max(_largest_ordinary(values[values != 0]) / _MAX_SCALED_VALUE, common_scale)
        return cls(columns, scale, counts[columns])

    @property
    def width(self) -> int:
        return len(self.columns)

    def rows(self, table: Table) -> Rows:
        return _SparseRows(table, self)


Encoding = TableEncoding | SparseEncoding | RawEncoding


def fit_encoding(
    table: Table, used: Codes, declared: Codes, sensitive: Codes, n_bins: int, raw: bool, originals: RowIndex
) -> Encoding:
    """Learn how to read the ``used`` columns. With ``raw``, for a custom encoder, numbers stay unchanged.

    In a dense table, the ``declared`` and the ``sensitive`` columns are categories whatever they hold.
    """
    encoding: Encoding
    detail = ""
    if table.is_sparse:
        if len(declared):
            raise ValueError("categorical_features needs a dense X. One-hot encode those columns instead.")
        encoding = RawEncoding.fit(table, used) if raw else SparseEncoding.fit(table, used)
    elif raw and not len(declared) and (len(table.shape) != 2 or _is_numeric(table, used)):
        return RawEncoding.fit(table, used)
    else:
        _check_width(len(used), "")
        encoding = TableEncoding.fit(table, used, np.union1d(declared, sensitive), n_bins, originals)
        if sizes := [len(known) for known in encoding.categories]:
            widest = encoding.categorical[int(np.argmax(sizes))]
            detail = f" (column {table.name(widest)!r} has {max(sizes)} categories)"
    _check_width(encoding.width, detail)
    return encoding


def _largest_ordinary(values: AnyArray) -> float:
    """The largest size among the values that are no outliers."""
    sample = values[evenly_spaced(len(values), OUTLIER_SAMPLE_ROWS)].astype(np.float64)
    if len(sample) > 1:
        limits = outlier_limits(sample[:, None])
        sample = sample[np.abs(sample - limits.median) <= limits.max_distance]
    return float(np.abs(sample).max())


def _is_numeric(table: Table, used: Codes) -> bool:
    return table.is_numeric_array or all(
        holds_numbers(c) and np.isfinite(np.asarray(c.values, float)).all() for c in table.columns(used)
    )


def _check_width(width: int, detail: str) -> None:
    if width > MAX_INPUTS:
        raise ValueError(
            f"X makes {width} inputs{detail}, and the limit is {MAX_INPUTS}. Merge rare categories, keep "
            "fewer columns (a vectorizer's max_features), or reduce them with TruncatedSVD."
        )


class _RawRows(Rows):
    def __init__(self, table: Table, encoding: RawEncoding) -> None:
        self.X = table.native
        self.columns = encoding.columns
        if not (table.is_numeric_array or table.is_sparse):
            self.X = _as_numeric_array(self.X if self.columns is None else table.select(self.columns))
            self.columns = None
        self.shape = (len(table), *encoding.row_shape)
        self.dtype = self.X.dtype
        if self.columns is None and self.X.shape != self.shape:
            raise ValueError(f"Rows of X have shape {self.X.shape[1:]}, and in fit {self.shape[1:]}.")

    def __getitem__(self, rows: RowIndex) -> AnyArray:
        block = self.X[rows] if self.columns is None else self.X[rows][:, self.columns]
        block = block.toarray() if sparse.issparse(block) else np.asarray(block)
        assert_all_finite(block, input_name="X")
        return block


class _NamedRows(Rows):
    """Blocks are dicts of arrays."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.shape = table.shape

    @property
    def row_size(self) -> int:
        return sum(values[0].size for values in self.table.native.values())

    def __getitem__(self, rows: RowIndex) -> dict[str, AnyArray]:
        block = self.table.take(rows)
        for name, values in block.items():
            assert_all_finite(values, input_name=f"X[{name!r}]")
        return block


class _SparseRows(Rows):
    """Blocks are CSR arrays. A column that is left out counts as the first, with a factor of 0."""

    def __init__(self, table: Table, encoding: SparseEncoding) -> None:
        self.X = table.native
        columns = encoding.columns
        if not (table.is_numeric_array or table.is_sparse):
            self.X = _as_numeric_array(table.select(columns))
            columns = np.arange(len(columns))
        self.tokens = np.zeros(self.X.shape[1], dtype=np.int64)
        self.tokens[columns] = np.arange(len(columns))
        self.factors = np.zeros(self.X.shape[1])
        self.factors[columns] = 1 / encoding.scale
        self.shape = (len(table), len(columns))
        self.clip = encoding.clip

    @property
    def row_size(self) -> int:
        return int(self.X.size) // len(self)

    def __getitem__(self, rows: RowIndex) -> sparse.csr_array:
        block = sparse.csr_array(self.X[rows])
        assert_all_finite(block.data, input_name="X")
        values = (block.data * self.factors[block.indices]).clip(-self.clip, self.clip)
        return sparse.csr_array(
            (values, self.tokens[block.indices], block.indptr), (block.shape[0], self.shape[1])
        )


def _as_numeric_array(X: UserData) -> AnyArray:
    array = np.asarray(X)
    try:
        array = array if array.dtype.kind in "biuf" else np.array(array.tolist())
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The encoder takes X as numbers, and X has other values: {error}") from error
