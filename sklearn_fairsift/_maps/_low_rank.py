"""The removal of a few directions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, gen_batches

from .._data import Floats, Rows

#: Values in one block: few enough to stay in the processor's cache.
_CACHED_VALUES = 2**17


@dataclass(frozen=True)
class LowRankEdit:
    """The map ``x - (x - center) @ filters.T @ patterns``, a projection if ``filters @ patterns.T`` is I.

    ``erased`` lists the columns of which nothing is left. They are set to exactly their centre, because
    their rounding error would still tell the groups apart.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    erased: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    @classmethod
    def identity(cls, width: int) -> "LowRankEdit":
        return cls(np.zeros(width), np.empty((0, width)), np.empty((0, width)))

    def __call__(self, rows: Rows | NDArray[Any]) -> NDArray[Any]:
        """The edited rows, in their own float type. NaN and infinity are refused."""
        result = np.empty(rows.shape, dtype=rows.dtype)
        offset, patterns = self.filters @ self.center, self.patterns.astype(rows.dtype)
        with np.errstate(invalid="ignore"):
            for part in gen_batches(len(rows), max(_CACHED_VALUES // rows.shape[1], 16)):
                block = rows[part]
                # Scores cancel large terms, so they are float64. NaN and infinity reach them.
                scores = np.dot(block.astype(np.float64, copy=False), self.filters.T) - offset
                if scores.size == 0 or not np.isfinite(scores).all():
                    assert_all_finite(block, input_name="X")
                edited = np.subtract(block, np.dot(scores.astype(rows.dtype), patterns), out=result[part])
                edited[:, self.erased] = self.center[self.erased]
        return result
