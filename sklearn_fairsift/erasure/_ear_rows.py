"""The rows that one of ``EARTransformer``'s edits is fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data import (
    UNKNOWN,
    Codes,
    Floats,
    Mask,
    PickedRows,
    Rows,
    Sample,
    Singles,
    drawn_by_weight,
    row_slices,
)
from ._moments import Moments
from ._projection import Shrinkage, Whitening


@dataclass(frozen=True)
class FitData:
    """A sample and its features. ``class_strata`` gives each class's stratum.

    A nonlinear edit leaves the columns that outliers dominate to the linear one. It would write into them on
    the outliers' scale, which would mark the ordinary rows.
    """

    sample: Sample
    rows: Rows
    class_strata: Codes
    shrinkage: Shrinkage
    is_dominated: Mask

    def take(self, positions: Codes) -> Self:
        return replace(self, sample=self.sample.take(positions), rows=PickedRows(self.rows, positions))

    @cached_property
    def moments(self) -> Moments:
        return Moments.from_sample(self.sample, self.rows)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self.moments, self.shrinkage)

    @cached_property
    def strata(self) -> Codes:
        """The stratum of each of the moments' cells."""
        return self.moments.strata(self.class_strata)

    @cached_property
    def drawn(self) -> Codes:
        """The rows whose group is known, repeated or left out by their weights, for unweighted steps."""
        positions = drawn_by_weight(self.sample.cells.codes, self.sample.weights)
        return positions[self.sample.groups.codes[positions] != UNKNOWN]

    def coordinates(self, positions: Codes, center: Floats, filters: Floats) -> Singles:
        """``(x - center) @ filters.T`` for the rows at those positions."""
        coordinates = np.empty((len(positions), len(filters)), dtype=np.float32)
        for part in row_slices(len(positions), self.rows.shape[1]):
            centered = (self.rows[positions[part]] - center).astype(self.rows.dtype)
            coordinates[part] = centered @ filters.T.astype(self.rows.dtype)
        return coordinates
