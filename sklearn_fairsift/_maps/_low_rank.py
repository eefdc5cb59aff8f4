"""The removal of a few directions."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from sklearn.utils import assert_all_finite

from .._data import Codes, Floats, Rows, Singles
from .._saving import Saved
from ._arrays import Array, cast, dot, reset_columns

#: Values in one block: few enough to stay in the processor's cache.
CACHED_VALUES = 2**17
#: With fewer rows in a block, most of the time would go on reading the filters again.
MIN_BLOCK_ROWS = 16


@dataclass(frozen=True)
class LowRankEdit(Saved, kind="low_rank"):
    """The map ``x - (x - center) @ filters.T @ patterns``, a projection if ``filters @ patterns.T`` is I.

    ``erased`` lists the columns of which nothing is left. They are set to exactly their centre, because
    their rounding error would still tell the groups apart.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    erased: Codes = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls(np.zeros(width), np.empty((0, width)), np.empty((0, width)))

    def __call__(self, rows: Rows | Array) -> Array:
        """The edited rows, in their own float type. In ``Rows``, NaN and infinity are refused."""
        if isinstance(rows, Rows):
            return self._in_blocks(rows)
        edited = rows - self._change(self._scores(rows), rows)
        return reset_columns(edited, self.erased, self.center)

    def _scores(self, block: Array) -> Array:
        """``(x - center) @ filters.T``. Large terms cancel, so it is computed in the filters' precision."""
        return cast(block, self.filters) @ self.filters.T - self.filters @ self.center

    def _change(self, scores: Array, like: Array) -> Array:
        return dot(cast(scores, like), cast(self.patterns, like))

    def _in_blocks(self, rows: Rows) -> Floats | Singles:
        result = np.empty(rows.shape, dtype=rows.dtype)
        block_rows = max(CACHED_VALUES // rows.shape[1], MIN_BLOCK_ROWS)
        with np.errstate(invalid="ignore"):
            for start in range(0, len(rows), block_rows):  # gen_batches' checks outlast one row's edit
                part = slice(start, start + block_rows)
                block = rows[part]
                scores = self._scores(block)
                if scores.size == 0 or not np.isfinite(scores).all():  # NaN and infinity reach the scores
                    assert_all_finite(block, input_name="X")
                np.subtract(block, self._change(scores, block), out=result[part])
                reset_columns(result[part], self.erased, self.center)
        return result
