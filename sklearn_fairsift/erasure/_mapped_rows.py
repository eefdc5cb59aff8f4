"""A function of the rows, computed a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite

from .._rows import NumericRows, row_slices


class MappedRows(NumericRows):
    """``function`` of the rows, which is never held for all of them at once.

    It receives finite float64 blocks, so that a row's result does not depend on the rows beside it.
    ``work_width`` is the most values that it holds for one row, and sets the size of a block.
    """

    def __init__(
        self, rows: NumericRows, function: Callable[[NDArray[Any]], NDArray[Any]], work_width: int = 0
    ) -> None:
        self.rows, self.function = rows, function
        self.dtype = np.dtype(np.float64)
        self.shape = (len(rows), self[:1].shape[1])
        self.work_width = max(work_width, rows.shape[1], self.shape[1])

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        block = np.asarray(self.rows[rows], dtype=np.float64)
        assert_all_finite(block, input_name="X")
        return self.function(block)

    def chunks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        return ((part, self[part]) for part in row_slices(len(self), self.work_width))

    def to_array(self, dtype: Any) -> NDArray[Any]:
        """The result for every row."""
        result = np.empty(self.shape, dtype=dtype)
        for part, block in self.chunks():
            result[part] = block
        return result
