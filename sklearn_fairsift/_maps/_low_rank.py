"""The removal of a few directions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, gen_batches

from .._data import Floats, Rows
from .._saving import Saved
from ._arrays import Array, cast, dot, reset_columns

#: Values in one block: few enough to stay in the processor's cache.
_CACHED_VALUES = 2**17


@dataclass(frozen=True)
class LowRankEdit(Saved, kind="low_rank"):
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

    def __call__(self, rows: Rows | Array) -> Array:
        """The edited rows, in their own float type. In ``Rows``, NaN and infinity are refused."""
        if isinstance(rows, Rows):
            return self._in_blocks(rows)
        return reset_columns(rows - self._change(self._scores(rows), rows), self.erased, self.center)

    def _scores(self, block: Array) -> Array:
        """They cancel large terms, so they have the precision of the filters."""
        return cast(block, self.filters) @ self.filters.T - self.filters @ self.center

    def _change(self, scores: Array, like: Array) -> Array:
        return dot(cast(scores, like), cast(self.patterns, like))

    def _in_blocks(self, rows: Rows) -> NDArray[Any]:
        result = np.empty(rows.shape, dtype=rows.dtype)
        with np.errstate(invalid="ignore"):
            for part in gen_batches(len(rows), max(_CACHED_VALUES // rows.shape[1], 16)):
                block = rows[part]
                scores = self._scores(block)
                if scores.size == 0 or not np.isfinite(scores).all():  # NaN and infinity reach the scores
                    assert_all_finite(block, input_name="X")
                np.subtract(block, self._change(scores, block), out=result[part])
                reset_columns(result[part], self.erased, self.center)
        return result
