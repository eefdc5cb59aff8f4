"""How many rows a sample is worth, when copies count as one row and only the weights' proportions matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data import Floats
from .._saving import Saved

#: Up to this many distinct rows the count is exact. Past it, it comes from a sample of this many.
_MOST_KEYS = 8192


@dataclass(frozen=True)
class DistinctRows(Saved, kind="distinct_rows"):
    """The lowest checksums among the rows, with the total weight of the rows that have each.

    A checksum depends on a row's values alone, so the result is the same however the rows are batched.
    """

    keys: NDArray[np.uint64]
    weights: Floats

    @classmethod
    def of(cls, keys: NDArray[np.uint64], weights: Floats | None = None) -> Self:
        weights = np.ones(len(keys)) if weights is None else weights
        ordered = np.sort(keys[weights > 0])
        lowest = np.r_[ordered[:1], ordered[1:][np.diff(ordered) > 0][: _MOST_KEYS - 1]]
        kept = np.flatnonzero((keys <= lowest.max(initial=0)) & (weights > 0))
        return cls(lowest, np.bincount(lowest.searchsorted(keys[kept]), weights[kept]).astype(np.float64))

    def merge(self, other: Self) -> Self:
        return self.of(np.r_[self.keys, other.keys], np.r_[self.weights, other.weights])

    def effective_size(self, total: float) -> float:
        """Kish's effective size of the merged rows, whose weights add up to ``total``."""
        shares = self.weights / total
        return float(shares.sum() / (shares @ shares))
