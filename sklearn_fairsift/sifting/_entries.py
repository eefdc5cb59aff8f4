"""From the user's rows, weights and groups to weighted entries in cells, and which of them are held out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data import Floats, Rows, Sample

#: Whole-number weights that average at most this are repeats of rows. Larger ones, as a survey has, are not.
_MOST_MEAN_REPEATS = 10
#: Up to this many copies of a row stay together, so that a held-out row was not also trained on. A table with
#: few distinct rows has far more copies of each, and needs some of them on both sides.
_MOST_MERGED = 10
#: A row whose chance of a group is below this gets no entry there.
_LEAST_SHARE = 1e-3
#: The largest share of a small cell that is held out, which leaves most of it to learn from.
_MOST_HELD_OUT = 1 / 3


def repeats_of(sample: Sample) -> tuple[NDArray[np.intp], Floats]:
    """The position of each row as often as it was observed, and the weight of each such observation."""
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    present = np.flatnonzero(weights)
    weights = weights[present]
    if weights.mean() <= _MOST_MEAN_REPEATS and (weights == weights.round()).all():
        return present.repeat(weights.astype(np.intp)), np.ones(int(weights.sum()))
    return present, weights / weights.mean()


@dataclass(frozen=True)
class Entries:
    """Positions of ``rows``, sorted by their ``cells`` in a grid of ``shape`` (classes, groups).

    An entry rests on ``counts`` observations, which say how precise a cell's rates are, and has ``weights``,
    which say how much it matters. A row whose group is uncertain has an entry in each of its likely cells.
    """

    rows: NDArray[np.intp]
    cells: NDArray[np.intp]
    counts: Floats
    weights: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, sample: Sample, encoded: Rows) -> "Entries":
        """The rows in their likeliest cells, with copies merged, in an order that only their values decide.

        So a fit is the same for a weight as for repeats, in any order, and however a value was spelt.
        """
        rows, weights = repeats_of(sample)
        groups, shape = sample.groups, sample.cells.shape
        places = _project(encoded)
        if groups.probabilities is not None:
            places += (groups.probabilities * np.arange(shape[1])).sum(axis=1)
        # Rows of unknown group have a column of their own, the last, until they are spread.
        cells = (sample.labels * (shape[1] + 1) + groups.codes % (shape[1] + 1))[rows]
        order = np.lexsort((weights, places[rows], cells))
        rows, cells, weights = rows[order], cells[order], weights[order]
        is_new = np.r_[True, (np.diff(cells) != 0) | (np.diff(places[rows]) != 0)]
        copy = np.arange(len(rows)) - np.flatnonzero(is_new)[is_new.cumsum() - 1]
        starts = np.flatnonzero(copy % _MOST_MERGED == 0)
        counts = np.diff(starts, append=len(rows)).astype(np.float64)
        return cls(
            rows[starts], cells[starts], counts, np.add.reduceat(weights, starts), (shape[0], shape[1] + 1)
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sizes(self) -> Floats:
        """The observations in each cell."""
        return self.sum(self.counts)

    @cached_property
    def totals(self) -> Floats:
        """The weight of each cell."""
        return self.sum(self.weights)

    def sum(self, values: Any = None) -> Any:
        """Each cell's sum of ``values``, or its number of entries."""
        return np.bincount(self.cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def effective_size(self, class_weights: Floats) -> float:
        """Kish's number of equally weighted observations that would say as much."""
        weights = self.weights * class_weights[self.cells // self.shape[1]]
        return float(weights.sum() ** 2 / ((weights**2 / self.counts).sum() or 1))

    def take(self, chosen: Any) -> "Entries":
        return Entries(
            self.rows[chosen], self.cells[chosen], self.counts[chosen], self.weights[chosen], self.shape
        )

    def split(self, counts: NDArray[np.intp]) -> tuple["Entries", "Entries"]:
        """``counts`` evenly spaced entries of each cell, and the rest.

        No seed takes part, since on a small table the choice of rows moves more decisions than anything else.
        """
        lengths = self.sum().ravel()
        ranks = np.arange(len(self)) - (lengths.cumsum() - lengths)[self.cells]
        wanted, length = counts.ravel()[self.cells], lengths[self.cells]
        is_chosen = (ranks * wanted + length // 2) % length + wanted >= length
        return self.take(is_chosen), self.take(~is_chosen)

    def hold_out(self, fraction: float, balance: bool) -> tuple["Entries", "Entries"]:
        """The held-out entries and the training ones. Shares are rounded down, so a tiny cell stays whole.

        With ``balance`` a small cell gives more than its share, up to a third, so that its rates can be
        measured.
        """
        wanted = allocate(fraction * len(self), self.sum(), balance)
        return self.split(np.minimum(wanted, max(fraction, _MOST_HELD_OUT) * self.sum()).astype(np.intp))

    def spread(self, probabilities: Floats | None) -> "Entries":
        """On the grid of the groups alone, with each row shared out by its ``probabilities``, if any."""
        shape = (self.shape[0], self.shape[1] - 1)
        labels, groups = np.divmod(self.cells, self.shape[1])
        if probabilities is None:
            return Entries(self.rows, labels * shape[1] + groups, self.counts, self.weights, shape)
        source, groups = np.nonzero((probabilities >= _LEAST_SHARE)[self.rows])
        rows, cells = self.rows[source], labels[source] * shape[1] + groups
        shares = probabilities[rows, groups]
        entries = Entries(rows, cells, self.counts[source] * shares, self.weights[source] * shares, shape)
        return entries.take(cells.argsort(kind="stable"))


def allocate(n_rows: float, sizes: NDArray[Any], balance: bool) -> Floats:
    """Proportional allocation of rows to the cells or, with ``balance``, square-root allocation."""
    weights = np.sqrt(sizes) if balance else sizes
    return n_rows * (weights / weights.sum())


def _project(encoded: Rows) -> Floats:
    """Each row's place along a fixed direction. It is rounded to float32 first, as in training."""
    direction = np.random.default_rng(0).uniform(1, 2, int(np.prod(encoded.shape[1:])))
    places = np.empty(len(encoded))
    for part, block in encoded.chunks():
        block = block.astype(np.float32) if block.dtype.kind == "f" else block
        # A dense matrix product could round two copies of a row differently.
        places[part] = (
            block @ direction
            if sparse.issparse(block)
            else np.multiply(block.reshape(len(block), -1), direction, order="C").sum(axis=1)
        )
    return places
