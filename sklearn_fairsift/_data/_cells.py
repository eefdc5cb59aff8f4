"""Cells: the combinations of a class and a group."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ._levels import UNKNOWN
from ._typing import AnyArray, Codes, Floats

#: An eraser keeps a mean row for each cell that occurs.
MAX_OCCUPIED_CELLS = 20_000


class Occupied(NamedTuple):
    """The cells that have rows. Row ``i`` is in cell ``codes[i]``, which is ``groups[c]`` in ``classes[c]``.

    They are sorted by class and then by group. A class's rows of unknown group are a cell of their own.
    """

    codes: Codes
    classes: Codes
    groups: Codes

    @property
    def n_cells(self) -> int:
        return len(self.classes)


@dataclass(frozen=True)
class Cells:
    """Each row's class and group, as codes into a grid of ``shape`` (classes, groups), and its weight.

    A row whose group is ``UNKNOWN`` counts in no cell of the grid. With ``probabilities``, of shape
    (rows, groups), a row counts in part in each cell of its class.
    """

    labels: Codes
    groups: Codes
    shape: tuple[int, int]
    weights: Floats | None = None
    probabilities: Floats | None = None

    @classmethod
    def from_codes(cls, labels: Codes, groups: AnyArray) -> "Cells":
        """The cells of any two sets of codes."""
        return cls(labels, groups, (int(labels.max()) + 1, int(groups.max()) + 1))

    @cached_property
    def codes(self) -> Codes:
        """Each row's place in the flat grid, or just past its end if the group is unknown."""
        return np.where(self.groups == UNKNOWN, self.n_cells, self.labels * self.shape[1] + self.groups)

    @property
    def n_cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    def sizes(self) -> AnyArray:
        """The rows in each cell, without those of weight 0. With probabilities, their expected number."""
        return self._sum(None if self.weights is None else self.weights > 0)

    def totals(self, values: AnyArray | None = None) -> Floats:
        """Each cell's weight, or its weighted sum of ``values``, which may have several columns."""
        if values is not None and values.ndim > 1:
            return (self.membership().T @ values).reshape(*self.shape, -1)
        if values is None or self.weights is None:
            return self._sum(self.weights if values is None else values).astype(np.float64)
        return self._sum(values * self.weights)

    def membership(self) -> sparse.csr_array:
        """The weight with which each row counts in each cell of the flat grid: (rows, cells)."""
        if self.probabilities is None:
            shares = (self.groups != UNKNOWN)[:, None].astype(np.float64)
            groups = self.groups[:, None].clip(0)
        else:
            shares = self.probabilities
            groups = np.arange(self.shape[1])
        if self.weights is not None:
            shares = shares * self.weights[:, None]
        columns = self.labels[:, None] * self.shape[1] + groups
        starts = shares.shape[1] * np.arange(len(shares) + 1)
        return sparse.csr_array((shares.ravel(), columns.ravel(), starts), shape=(len(shares), self.n_cells))

    def occupied(self) -> Occupied:
        """The cells that have rows, for work on a grid that is mostly empty."""
        stride = self.shape[1] + 1
        codes, pairs = pd.factorize(self.labels * stride + self.groups + 1, sort=True)
        if len(pairs) > MAX_OCCUPIED_CELLS:
            raise ValueError(
                f"The classes, groups and slices make {len(pairs)} combinations, and the limit is "
                f"{MAX_OCCUPIED_CELLS}. Use fewer sensitive columns, fewer classes in y or a lower n_slices."
            )
        return Occupied(codes, pairs // stride, pairs % stride - 1)

    def _sum(self, values: AnyArray | None) -> AnyArray:
        if self.probabilities is None:
            return np.bincount(self.codes, values, self.n_cells + 1)[:-1].reshape(self.shape)
        shares = self.probabilities if values is None else self.probabilities * values[:, None]
        return np.column_stack([np.bincount(self.labels, column, self.shape[0]) for column in shares.T])


def cross(first: Codes, *others: Codes) -> Codes:
    """A code for each combination of the codes that occurs."""
    for other in others:
        first = Cells.from_codes(first, other).occupied().codes
    return first
