"""Rows of numbers that are read a block at a time, wherever they are kept."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array

from ._columns import as_array, is_frame
from ._typing import AnyArray, Codes, Floats, RowIndex, UserData

Result = TypeVar("Result")

#: Values in a block of rows: a few megabytes, so that memory-mapped input stays on disk.
_CHUNK_VALUES = 2**21


def row_slices(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows in blocks, for work that holds ``width`` values for each."""
    step = max(1, _CHUNK_VALUES // max(width, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def evenly_spaced(n_rows: int, max_rows: int) -> Codes:
    """The positions of at most ``max_rows`` rows, from the first to the last."""
    return np.linspace(0, n_rows - 1, min(n_rows, max_rows)).astype(np.intp)


class Rows:
    """The protocol of every reader. A subclass sets ``shape`` and ``dtype``, and gives ``__getitem__``."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: RowIndex) -> Any:
        """The rows at a slice or at positions. It may be a view of the caller's data: never write to it."""
        raise NotImplementedError

    @property
    def row_size(self) -> int:
        """The values held for one row while a block is read."""
        return int(np.prod(self.shape[1:]))

    def chunks(self) -> Iterator[tuple[slice, Any]]:
        """Every block of rows, with the slice that it came from."""
        return ((rows, self[rows]) for rows in row_slices(len(self), self.row_size))

    def check_finite(self, name: str = "X") -> None:
        """Refuse NaN and infinity, in one pass."""
        for _, block in self.chunks():
            assert_all_finite(block, input_name=name)

    def to_array(self, dtype: DTypeLike | None = None) -> AnyArray:
        """All the rows at once."""
        result = np.empty(self.shape, dtype=dtype or self.dtype)
        for part, block in self.chunks():
            result[part] = block
        return result

    def apply(self, function: Callable[["Rows"], AnyArray]) -> Any:
        """``function(self)``, an array of the same shape. Distributed rows give a lazy one."""
        return function(self)

    def summarize(
        self,
        measure: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *per_row: AnyArray | None,
    ) -> Result:
        """``measure(self, *per_row)``. Distributed rows are measured in parts, which ``merge`` joins."""
        return measure(self, *per_row)


class NumericRows(Rows):
    """Some columns of a matrix, as dense floats, without a copy of the whole.

    An array, memory-mapped or not, and a sparse matrix stay as they are: columns are picked and types
    converted only in the rows asked for. float32 and float16 are read as float32, and anything else as
    float64.
    """

    def __init__(self, X: UserData, columns: Codes | None = None) -> None:
        if not (is_frame(X) or sparse.issparse(X) or isinstance(X, np.ndarray)):
            X = as_array(X)
        is_numeric = not is_frame(X) and X.dtype.kind in "biuf"
        dtype = None if is_numeric else [np.float64, np.float32, np.float16]
        self.source = check_array(
            X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name="X"
        )
        self.columns = columns
        self.shape = (self.source.shape[0], self.source.shape[1] if columns is None else len(columns))
        self.dtype = np.dtype(np.float32 if self.source.dtype in (np.float32, np.float16) else np.float64)

    def __getitem__(self, rows: RowIndex) -> AnyArray:
        block = self.source[rows]
        if sparse.issparse(block):
            block = block.toarray()
        return np.asarray(block if self.columns is None else block[:, self.columns], dtype=self.dtype)


class PickedRows(Rows):
    """The rows at some positions, without a copy of them."""

    def __init__(self, rows: Rows, positions: Codes) -> None:
        self.rows = rows
        self.positions = positions
        self.shape = (len(positions), *rows.shape[1:])
        self.dtype = rows.dtype

    def __getitem__(self, rows: RowIndex) -> Any:
        return self.rows[self.positions[rows]]


class MappedRows(Rows):
    """``function`` of the rows, which is never held for all of them at once.

    It receives finite float64 blocks. ``work_width`` is the most values that it holds for one row, and sets
    the size of a block.
    """

    def __init__(self, rows: Rows, function: Callable[[Floats], AnyArray], work_width: int = 0) -> None:
        self.rows = rows
        self.function = function
        self.shape = (len(rows), self[:1].shape[1])
        self.work_width = max(work_width, rows.shape[1], self.shape[1])

    def __getitem__(self, rows: RowIndex) -> AnyArray:
        block = np.asarray(self.rows[rows], dtype=np.float64)
        assert_all_finite(block, input_name="X")
        return self.function(block)

    @property
    def row_size(self) -> int:
        return self.work_width


def concatenate(first: AnyArray, second: AnyArray) -> AnyArray:
    """The ``merge`` of a measure that gives a value for each row."""
    return np.concatenate([first, second])
