"""A numeric matrix that is read a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, check_array

_CHUNK_VALUES = 2**21


def row_slices(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows in blocks of a few megabytes."""
    step = max(1, _CHUNK_VALUES // max(width, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


class NumericRows:
    """Some columns of a dense matrix, as floats, without a copy of the whole.

    An array, memory-mapped or not, stays where it is: columns are picked and types converted only in the
    rows asked for. float32 and float16 are read as float32, and anything else as float64.
    """

    def __init__(self, X: Any, columns: NDArray[np.intp] | None = None, estimator: Any = None) -> None:
        is_array = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        if columns is not None and not is_array:  # the columns left out may hold strings
            X, columns = np.asarray(X, dtype=object)[:, columns], None
        self.source = check_array(
            X,
            dtype=None if is_array else [np.float64, np.float32, np.float16],
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
        self.columns = columns
        self.shape = (len(self.source), self.source.shape[1] if columns is None else len(columns))
        self.dtype = np.dtype(np.float32 if self.source.dtype in (np.float32, np.float16) else np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        """The rows at a slice or at positions. It may be a view of the caller's data: never write to it."""
        block = self.source[rows]
        return np.asarray(block if self.columns is None else block[:, self.columns], dtype=self.dtype)

    def chunks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Every block of rows, with the slice that it came from."""
        return ((rows, self[rows]) for rows in row_slices(*self.shape))

    def check_finite(self) -> None:
        """Refuse NaN and infinity, in one pass."""
        for _, block in self.chunks():
            assert_all_finite(block, input_name="X")
