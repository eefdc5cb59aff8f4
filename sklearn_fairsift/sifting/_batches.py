"""Which rows train and which validate, and the layout of a batch, which has fixed places for every cell."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from .._criteria import UNCOMPARED
from .._data import SMALL_CELL, UNKNOWN, Codes, Floats, Mask, Rows, Sample
from .._data._typing import AnyArray
from .._learning._folds import hold_out
from .._nn import CellSampler, Device, floats

#: The largest share of a small cell that is held out, which leaves most of it to learn from.
MAX_CELL_VALIDATION_FRACTION = 1 / 3
#: The MMD needs a pair of rows from each cell.
MIN_ROWS_PER_CELL = 2
#: The noisiest stratum keeps a gap of about its sampling error whatever is done. Closing another's further
#: than that costs accuracy and cannot show, so this share of the difference in their errors goes free.
SLACK_PER_ERROR = 0.6
#: However small the noisiest stratum is, no other's rates get more slack than this.
MAX_SLACK = 0.03


class CellShares(NamedTuple):
    """The ``shares`` of each cell's weight that some ``rows`` hold, sorted by their ``cells``."""

    rows: Codes
    cells: Codes
    shares: Floats


@dataclass(frozen=True)
class Subset:
    """The rows at some ``positions`` of ``X``. Their classes, groups and weights are in ``sample``."""

    positions: Codes
    cv_groups: Codes
    sample: Sample

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def weights(self) -> Floats:
        return self.sample.row_weights

    @cached_property
    def given_cells(self) -> Codes:
        """Each row's likeliest cell. The rows of unknown group are one more cell in each class."""
        return _given_cells(self.sample)

    @cached_property
    def totals(self) -> Floats:
        """The weight of each cell: (classes, groups)."""
        return self.sample.cells.totals()

    @cached_property
    def sizes(self) -> Floats:
        """Kish's effective number of rows in each cell."""
        return self.totals**2 / self.sample.cells.totals(self.weights).clip(np.finfo(float).tiny)

    @cached_property
    def membership(self) -> CellShares:
        """A row whose group is uncertain is in each of its probable cells."""
        matrix = self.sample.cells.membership().tocsc()
        matrix.eliminate_zeros()
        cells = np.arange(self.totals.size).repeat(np.diff(matrix.indptr))
        return CellShares(matrix.indices.astype(np.intp), cells, matrix.data / self.totals.ravel()[cells])

    def cell_means(self, values: AnyArray) -> Floats:
        """Each cell's weighted mean of ``values``, which may have several columns. An empty cell has 0."""
        rows, cells, shares = self.membership
        means = sparse.csr_array((shares, (cells, rows)), shape=(self.totals.size, len(self))) @ values
        return means.reshape(*self.totals.shape, *values.shape[1:])

    def task_weights(self, class_weights: Floats) -> Floats:
        """Each row's share of the task loss."""
        return _shares(self.weights * class_weights[self.sample.labels])

    def effective_size(self, class_weights: Floats) -> float:
        """Kish's number of equally weighted rows that would say as much."""
        return float(1 / np.square(self.task_weights(class_weights)).sum())

    def take(self, chosen: Mask) -> "Subset":
        rows = np.flatnonzero(chosen)
        return Subset(self.positions[rows], self.cv_groups[rows], self.sample.take(rows))

    def take_reweighted(self, chosen: Mask) -> "Subset":
        """Some rows, weighted so that each of their cells keeps its total."""
        part = self.take(chosen)
        whole_totals = np.bincount(self.given_cells, self.weights)[part.given_cells]
        part_totals = np.bincount(part.given_cells, part.weights)[part.given_cells]
        weights = part.weights * (whole_totals / part_totals)
        return replace(part, sample=replace(part.sample, weights=weights))

    def subsample(self, n_rows: int) -> "Subset":
        """About that many rows, evenly spaced in each cell, with most of those of the small cells."""
        if len(self) <= n_rows:
            return self
        cells = self.given_cells
        counts = np.bincount(cells)
        rates = (np.ceil(allocate(n_rows, counts, balance=True)) / counts.clip(1))[cells]
        ranks = np.arange(len(self)) - np.searchsorted(cells, cells)
        return self.take_reweighted(np.floor(rates * (ranks + 1) + 0.5) > np.floor(rates * ranks + 0.5))


def distinct_rows(sample: Sample, encoded: Rows) -> Subset:
    """The rows with weight, with duplicates merged, sorted by cell and then along a fixed direction.

    So a fit is the same for a weight as for repeats, in any order, and however a value was spelt. Evenly
    spaced rows of a cell also cover its range along that direction.
    """
    weights = sample.row_weights
    cells = _given_cells(sample)
    places = _project(encoded)
    if sample.groups.probabilities is not None:
        places += (sample.groups.probabilities * np.arange(sample.groups.n_groups)).sum(axis=1)
    order = np.lexsort((weights, sample.duplicates, places, cells))
    order = order[weights[order] > 0]
    differs = np.any([np.diff(key[order]) != 0 for key in (cells, places, sample.duplicates)], axis=0)
    starts = np.flatnonzero(np.r_[True, differs])
    positions = order[starts]
    totals = np.add.reduceat(weights[order], starts)
    # Single precision hides the last digits, which the scale of the weights would change.
    totals = (totals / totals.mean()).astype(np.float32).astype(np.float64)
    distinct = replace(replace(sample, table=None).take(positions), weights=totals)
    return Subset(positions, pd.factorize(sample.cv_groups[positions])[0], distinct)


def choose_validation_rows(rows: Subset, fraction: float, balance: bool) -> Mask:
    """Marks the rows to hold out, which are the same for every seed.

    With ``balance`` a small cell gives more than its share, so that its rates can be measured.
    """
    cells = rows.given_cells
    counts = np.bincount(cells)
    fractions = allocate(fraction * len(rows), counts, balance) / counts.clip(1)
    fractions = np.minimum(fractions, max(fraction, MAX_CELL_VALIDATION_FRACTION))
    fractions[counts <= MIN_ROWS_PER_CELL] = 0
    # A cluster that spans cells is held out at the lowest of their rates.
    by_cv_group = np.ones(rows.cv_groups.max() + 1)
    np.minimum.at(by_cv_group, rows.cv_groups, fractions[cells])
    kept, held = hold_out(cells, rows.cv_groups, by_cv_group[rows.cv_groups], np.random.default_rng(0))
    # Clusters can take the whole of a cell with them, and training needs a row of each.
    needed = held[~np.isin(cells[held], cells[kept])]
    is_held = ~np.isin(rows.cv_groups, rows.cv_groups[needed])
    is_held[kept] = False
    return is_held


@dataclass(frozen=True)
class Layout:
    """What all batches have in common, since the same place always holds a row of the same cell.

    Groups are compared within *strata*: the classes, of which those that the constraint leaves out have no
    weight, or one stratum of all rows under demographic parity. In the shapes, B is the batch size, C counts
    classes, K groups and S strata.
    """

    labels: Tensor  #: (B,) the class of each place
    groups: Tensor  #: (B,) its group
    strata: Tensor  #: (B,) its stratum
    cells: Tensor  #: (B,) class * K + group
    counts: Tensor  #: (C, K, 1) places of each cell, and never 0
    row_weights: Tensor  #: (B,) restores the cells' true shares; sums to 1
    task_weights: Tensor  #: (B,) the same, times the weights of the classes; sums to 1
    fairness_weights: Tensor  #: (B,) gives each group and each stratum its weight below; sums to 1
    class_shares: Tensor | None  #: (C, K, 1) the classes' shares of each group, if there is one stratum
    group_weights: Tensor  #: (S, K) a group's weight within its stratum; rows sum to 1
    stratum_weights: Tensor  #: (S,) sums to 1
    slack: Tensor  #: (S, 1, 1) how far a group's rate may be from its stratum's for free

    @classmethod
    def from_cells(
        cls,
        sizes: Floats,
        totals: Floats,
        strata: Codes,
        class_weights: Floats,
        *,
        balance: bool,
        batch_size: int,
        device: Device = "cpu",
    ) -> Self:
        """From the cells' ``sizes`` in rows, their ``totals`` of weight, and each class's stratum.

        With ``balance``, a cell's places go by the square root of its size, so that a small group's rates can
        be seen in one batch, and every cell of some size has the same say. Without it, places and say go by
        size, as in ordinary mini-batches.
        """
        counts = np.rint(np.minimum(allocate(batch_size, sizes, balance), sizes)).astype(np.intp)
        counts = counts.clip(MIN_ROWS_PER_CELL)
        cells = np.repeat(np.arange(sizes.size), np.where(sizes > 0, counts, 0).ravel())
        labels, groups = np.divmod(cells, sizes.shape[1])

        is_compared = strata != UNCOMPARED
        is_by_class = strata.any()
        if is_by_class:
            stratum_sizes = sizes
            class_shares = np.ones_like(totals)
        else:
            stratum_sizes = sizes.sum(axis=0, keepdims=True)
            class_shares = _shares(totals.T).T
        stratum_weights = reliability(stratum_sizes.sum(axis=1))
        stratum_weights = _shares(np.where(is_compared[: len(stratum_sizes)], stratum_weights, 0))
        if balance:
            group_weights = _shares(reliability(stratum_sizes))
            fairness_totals = stratum_weights[:, None] * group_weights * class_shares
        else:
            group_weights = _shares(np.sign(stratum_sizes))
            fairness_totals = np.where(is_compared[:, None], totals, 0)

        def by_place(cell_totals: Floats) -> Tensor:
            return floats((cell_totals / cell_totals.sum() / counts).ravel()[cells], device)

        return cls(
            labels=torch.tensor(labels, device=device),
            groups=torch.tensor(groups, device=device),
            strata=torch.tensor(labels if is_by_class else np.zeros_like(labels), device=device),
            cells=torch.tensor(cells, device=device),
            counts=floats(counts[..., None], device),
            row_weights=by_place(totals),
            task_weights=by_place(totals * class_weights[:, None]),
            fairness_weights=by_place(fairness_totals),
            class_shares=None if is_by_class else floats(class_shares[..., None], device),
            group_weights=floats(group_weights, device),
            stratum_weights=floats(stratum_weights, device),
            slack=floats(_slack(stratum_sizes, stratum_weights)[:, None, None], device),
        )

    @property
    def device(self) -> torch.device:
        return self.cells.device

    def sampler(self, training: Subset, generator: torch.Generator) -> CellSampler:
        """Batches of positions in ``X``, with the rows of each cell drawn by their weights."""
        rows, cells, shares = training.membership
        counts = np.bincount(cells, minlength=training.totals.size)
        return CellSampler.systematic(training.positions[rows], counts, shares, self.cells, generator)

    def cell_means(self, values: Tensor) -> Tensor:
        """From (B, F) to (C, K, F)."""
        n_classes, n_groups, _ = self.counts.shape
        sums = values.new_zeros(n_classes * n_groups, values.shape[1]).index_add(0, self.cells, values)
        return sums.view(n_classes, n_groups, -1) / self.counts

    def pool(self, cell_means: Tensor) -> Tensor:
        """From (C, K, F) to (S, K, F): each group's mean in each stratum."""
        if self.class_shares is None:
            return cell_means
        return (self.class_shares * cell_means).sum(dim=0, keepdim=True)

    def deviations(self, cell_means: Tensor) -> Tensor:
        """From (C, K, F) to (S, K, F): how far each group's mean is from the mean over its stratum."""
        means = self.pool(cell_means)
        return means - self.group_weights[:, None] @ means

    def excesses(self, rates: Tensor) -> Tensor:
        """From (C, K, F) to (S, K, F): what the deviations of these rates have beyond the slack."""
        deviations = self.deviations(rates)
        return deviations - deviations.clamp(-self.slack, self.slack)

    def mean(self, values: Tensor) -> Tensor:
        """From (S, K) to a number: the mean over the groups that are compared."""
        return (values * self.group_weights).sum(dim=1) @ self.stratum_weights


def allocate(n_rows: float, sizes: AnyArray, balance: bool) -> Floats:
    """Proportional allocation of rows to the cells or, with ``balance``, square-root allocation."""
    weights = np.sqrt(sizes) if balance else sizes
    return n_rows * (weights / weights.sum())


def reliability(sizes: Floats) -> Floats:
    """From 0 to 1, and a half at ``SMALL_CELL`` rows, so that a handful of rows cannot sway training."""
    return sizes**2 / (sizes**2 + SMALL_CELL**2)


def _slack(sizes: Floats, stratum_weights: Floats) -> Floats:
    """Each stratum's, from the largest standard error that a rate of its smallest group can have."""
    smallest = sizes.min(axis=1, where=sizes > 0, initial=np.inf)
    errors = np.where(stratum_weights > 0, 0.5 / np.sqrt(smallest), 0)
    return np.minimum(SLACK_PER_ERROR * (errors.max() - errors), MAX_SLACK)


def _shares(weights: Floats) -> Floats:
    """Scaled to sum to 1 along the last axis, unless they are all 0."""
    sums = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def _given_cells(sample: Sample) -> Codes:
    _, n_groups = sample.cells.shape
    is_unknown = sample.groups.codes == UNKNOWN
    return sample.labels * (n_groups + 1) + np.where(is_unknown, n_groups, sample.groups.codes)


def _project(encoded: Rows) -> Floats:
    """Each row's place along a fixed direction. It is rounded to float32 first, as in training."""
    places = np.zeros(len(encoded))
    for part, blocks in encoded.chunks():
        for block in blocks.values() if isinstance(blocks, Mapping) else [blocks]:
            block = block.astype(np.float32) if block.dtype.kind == "f" else block
            direction = np.random.default_rng(0).uniform(1, 2, int(np.prod(block.shape[1:])))
            if sparse.issparse(block):
                places[part] += block @ direction
            else:  # a dense matrix product could round two duplicates differently
                places[part] += np.multiply(block.reshape(len(block), -1), direction, order="C").sum(axis=1)
    return places
