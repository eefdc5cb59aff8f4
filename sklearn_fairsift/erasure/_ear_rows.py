"""The rows that one of ``EARTransformer``'s edits is fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data import UNKNOWN, Floats, Occupied, Rows, Sample, drawn_by_weight, row_slices
from ._moments import measure_moments
from ._projection import Whitening


@dataclass(frozen=True)
class CellRows:
    """The features of a sample, with its ``cells`` and their ``strata``. The rows ``held`` do not count."""

    sample: Sample
    rows: Rows
    cells: Occupied
    strata: NDArray[np.intp]
    shrinkage: Any
    held: NDArray[np.intp] | None = None

    def without(self, held: NDArray[np.intp]) -> Self:
        return replace(self, held=held)

    @cached_property
    def counts(self) -> NDArray[np.bool_]:
        """Which rows are not held out."""
        return ~np.isin(np.arange(len(self.rows)), () if self.held is None else self.held)

    @cached_property
    def drawn(self) -> NDArray[np.intp]:
        """The rows that count, repeated or left out by their weights, for the steps that take none."""
        rows = drawn_by_weight(self.cells.codes, self.sample.weights)
        return rows[self.counts[rows]]

    @cached_property
    def known(self) -> NDArray[np.intp]:
        """Those of them whose group is known."""
        return self.drawn[self.sample.groups.codes[self.drawn] != UNKNOWN]

    @cached_property
    def whitening(self) -> Whitening:
        weights = self.sample.weights if self.held is None else self.sample.row_weights * self.counts
        moments = measure_moments(self.rows, self.cells.codes, weights, n_cells=self.cells.n_cells)
        return Whitening(moments, self.shrinkage)

    def read(self, positions: NDArray[np.intp], filters: Floats) -> NDArray[np.float32]:
        """What the filters read from those rows, about the mean."""
        features = np.empty((len(positions), len(filters)), dtype=np.float32)
        for part in row_slices(len(positions), self.rows.shape[1]):
            features[part] = (self.rows[positions[part]] - self.whitening.mean) @ filters.T
        return features
