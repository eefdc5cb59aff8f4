"""From the user's rows, weights and groups to weighted entries in cells, and which of them are held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data import Floats, Rows, Sample
from .._learning._folds import hold_out

#: A row whose chance of a group is below this gets no entry there.
_LEAST_SHARE = 1e-3
#: The largest share of a small cell that is held out, which leaves most of it to learn from.
_MOST_HELD_OUT = 1 / 3


@dataclass(frozen=True)
class Entries:
    """Positions of ``rows``, sorted by their ``cells`` in a grid of ``shape`` (classes, groups).

    A row whose group is uncertain has an entry in each of its likely cells, with its ``shares`` of the row's
    weight. Entries of one code in ``units`` stay on one side of a split.
    """

    rows: NDArray[np.intp]
    cells: NDArray[np.intp]
    units: NDArray[np.intp]
    row_weights: Floats
    shares: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, sample: Sample, encoded: Rows) -> "Entries":
        """The rows in their likeliest cells, with copies merged, in an order that their encoding decides.

        So a fit is the same for a weight as for repeats, in any order, and however a value was spelt. Rows of
        unknown group have a column of their own, the last, until they are spread.
        """
        weights = sample.row_weights
        groups, (n_classes, n_groups) = sample.groups, sample.cells.shape
        places = _project(encoded)
        if groups.probabilities is not None:
            places += (groups.probabilities * np.arange(n_groups)).sum(axis=1)
        cells = sample.labels * (n_groups + 1) + groups.codes % (n_groups + 1)
        rows = np.lexsort((weights, sample.duplicates, places, cells))
        rows = rows[weights[rows] > 0]
        changes = [np.diff(key[rows]) != 0 for key in (cells, places, sample.duplicates)]
        starts = np.flatnonzero(np.r_[True, np.any(changes, axis=0)])
        rows, weights = rows[starts], np.add.reduceat(weights[rows], starts)
        # Single precision hides the last digits, which the scale of the weights would change.
        weights = (weights / weights.mean()).astype(np.float32).astype(np.float64)
        units = pd.factorize(sample.cv_groups[rows])[0]
        return cls(rows, cells[rows], units, weights, np.ones(len(rows)), (n_classes, n_groups + 1))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def weights(self) -> Floats:
        return self.row_weights * self.shares

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        return self.cells // self.shape[1]

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        return self.cells % self.shape[1]

    @cached_property
    def totals(self) -> Floats:
        """The weight of each cell."""
        return self.sum(self.weights)

    @cached_property
    def sizes(self) -> Floats:
        """Each cell's effective number of rows."""
        return self.totals**2 / self.sum(self.weights * self.row_weights).clip(np.finfo(float).tiny)

    @cached_property
    def within_cell(self) -> Floats:
        """Each entry's share of its cell's weight."""
        return self.weights / self.totals.ravel()[self.cells]

    def sum(self, values: Any = None) -> Any:
        """Each cell's sum of ``values``, or its number of entries."""
        return np.bincount(self.cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def task_weights(self, class_weights: Floats) -> Floats:
        """Each entry's share of the task loss."""
        weights = self.weights * class_weights[self.labels]
        return weights / (weights.sum() or 1)

    def effective_size(self, class_weights: Floats) -> float:
        """Kish's number of equally weighted rows that would say as much."""
        weights = self.row_weights * class_weights[self.labels]
        return float((weights @ self.shares) ** 2 / (weights**2 @ self.shares or 1))

    def take(self, chosen: Any) -> "Entries":
        per_entry = (self.rows, self.cells, self.units, self.row_weights, self.shares)
        rows, cells, units, row_weights, shares = (values[chosen] for values in per_entry)
        return Entries(rows, cells, units, row_weights, shares, self.shape)

    def standing_for(self, whole: "Entries") -> "Entries":
        """Weighted so that each cell has its weight in ``whole``, of which these are an uneven sample."""
        factors = whole.totals.ravel()[self.cells] / self.totals.ravel()[self.cells]
        return replace(self, row_weights=self.row_weights * factors)

    def thinned(self, n_entries: int) -> "Entries":
        """About that many entries, evenly spaced in each cell, and most of those of the small cells."""
        counts = self.sum()
        if len(self) <= n_entries:
            return self
        step = (np.ceil(allocate(n_entries, counts, balance=True)) / counts.clip(1)).ravel()[self.cells]
        rank = np.arange(len(self)) - np.searchsorted(self.cells, self.cells)
        return self.take(np.floor(step * (rank + 1) + 0.5) > np.floor(step * rank + 0.5)).standing_for(self)

    def split(self, fraction: float, balance: bool) -> tuple["Entries", "Entries"]:
        """The training entries and the held-out ones, which are the same for every seed.

        With ``balance`` a small cell gives more than its share, up to a third, so that its rates can be
        measured. A cell of one or two rows stays whole.
        """
        counts = self.sum()
        shares = allocate(fraction * len(self), counts, balance) / counts.clip(1)
        shares = np.minimum(shares, max(fraction, _MOST_HELD_OUT)) * (counts > 2)
        of_unit = np.ones(self.units.max() + 1)
        np.minimum.at(of_unit, self.units, shares.ravel()[self.cells])
        kept, held = hold_out(self.cells, self.units, of_unit[self.units], np.random.default_rng(0))
        # Clusters can take the whole of a cell with them, and training needs a row of each.
        is_needed = np.isin(self.units, self.units[held][~np.isin(self.cells[held], self.cells[kept])])
        is_needed[kept] = True
        return self.take(is_needed).standing_for(self), self.take(~is_needed).standing_for(self)

    def spread(self, probabilities: Floats | None) -> "Entries":
        """On the grid of the groups alone, with each row shared out by its ``probabilities``, if any."""
        shape = (self.shape[0], self.shape[1] - 1)
        if probabilities is None:
            return replace(self, cells=self.labels * shape[1] + self.groups, shape=shape)
        source, groups = np.nonzero((probabilities >= _LEAST_SHARE)[self.rows])
        cells, shares = self.labels[source] * shape[1] + groups, probabilities[self.rows[source], groups]
        entries = replace(self.take(source), cells=cells, shares=shares, shape=shape)
        return entries.take(cells.argsort(kind="stable"))


def allocate(n_rows: float, sizes: NDArray[Any], balance: bool) -> Floats:
    """Proportional allocation of rows to the cells or, with ``balance``, square-root allocation."""
    weights = np.sqrt(sizes) if balance else sizes
    return n_rows * (weights / weights.sum())


def _project(encoded: Rows) -> Floats:
    """Each row's place along a fixed direction. It is rounded to float32 first, as in training."""
    places = np.zeros(len(encoded))
    for part, blocks in encoded.chunks():
        for block in blocks.values() if isinstance(blocks, Mapping) else [blocks]:
            block = block.astype(np.float32) if block.dtype.kind == "f" else block
            direction = np.random.default_rng(0).uniform(1, 2, int(np.prod(block.shape[1:])))
            # A dense matrix product could round two copies of a row differently.
            places[part] += (
                block @ direction
                if sparse.issparse(block)
                else np.multiply(block.reshape(len(block), -1), direction, order="C").sum(axis=1)
            )
    return places
