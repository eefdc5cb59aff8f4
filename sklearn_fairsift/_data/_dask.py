"""Rows in a Dask array. Dask is imported only once the caller has passed one."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from ._rows import NumericRows, Result, Rows
from ._typing import AnyArray, Codes, RowIndex, UserData


def is_dask_array(X: UserData) -> bool:
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def with_known_shape(X: UserData) -> UserData:
    """``X``, with its chunk sizes computed if it is a Dask array that lacks them."""
    return X.copy().compute_chunk_sizes() if is_dask_array(X) and np.isnan(X.shape).any() else X


def check_dask_table(X: UserData) -> UserData:
    """A Dask array with rows and a known number of numeric columns."""
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"A Dask array as X must be two-dimensional and hold real numbers; got shape {X.shape} and "
            f"dtype {X.dtype}. Reshape or convert it, and pass groups that are text as sensitive_features."
        )
    return with_known_shape(X) if np.isnan(X.shape[1]) else X


class DaskRows(Rows):
    """Some columns of a Dask array, in blocks of whole rows."""

    def __init__(self, X: UserData, columns: Codes) -> None:
        X = X.rechunk({1: -1})
        self.array = X if len(columns) == X.shape[1] else X[:, columns].rechunk({1: -1})
        self.shape = self.array.shape
        self.dtype = NumericRows(np.zeros((1, 1), dtype=X.dtype)).dtype

    def __getitem__(self, positions: RowIndex) -> AnyArray:
        return np.asarray(self.array[positions], dtype=self.dtype)

    def apply(self, function: Callable[[Rows], AnyArray]) -> UserData:
        meta = np.empty((0, 0), dtype=self.dtype)
        return self.array.map_blocks(partial(_map_block, function, self.dtype), meta=meta)

    def summarize(
        self,
        measure: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *per_row: AnyArray | None,
    ) -> Result:
        """The workers measure each block, and merge neighbours in a tree."""
        from dask import delayed

        bounds = pairwise(np.cumsum([0, *self.array.chunks[0]]))
        parts = [
            delayed(_measure_block)(measure, block, *(None if a is None else a[start:stop] for a in per_row))
            for block, (start, stop) in zip(self.array.to_delayed().ravel(), bounds, strict=True)
            if stop > start
        ]
        while len(parts) > 1:
            merged = [delayed(merge)(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
            parts = merged + parts[2 * len(merged) :]
        return parts[0].compute()


def _measure_block(measure: Callable[..., Result], block: AnyArray, *per_row: AnyArray | None) -> Result:
    return measure(NumericRows(block), *per_row)


def _map_block(function: Callable[[Rows], AnyArray], dtype: DTypeLike, block: AnyArray) -> AnyArray:
    return function(NumericRows(block)) if len(block) else block.astype(dtype)
