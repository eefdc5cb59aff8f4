"""Which rows are held out, and the layout of a batch, which has fixed places for every cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._criteria import UNCOMPARED
from .._data import SMALL_CELL, Cells
from .._nn import floats

#: Every cell has two rows in each batch, so this bounds the size of a batch.
MAX_BATCH_CELLS = 5000
#: The largest share of a small cell that is held out, which leaves most of it to learn from.
_MOST_HELD_OUT = 1 / 3


@dataclass(frozen=True)
class CellRows:
    """Row positions sorted by cell, and shuffled within each. ``sizes``, (classes, groups), counts them."""

    rows: NDArray[np.intp]
    sizes: NDArray[np.intp]

    def cells(self) -> NDArray[np.intp]:
        """Each row's cell, as class * groups + group."""
        return np.repeat(np.arange(self.sizes.size), self.sizes.ravel())

    def split(self, counts: NDArray[np.intp]) -> tuple["CellRows", "CellRows"]:
        """The first ``counts`` rows of each cell, and the rest."""
        rest = self.sizes - counts
        first = np.repeat(np.tile([True, False], rest.size), np.stack([counts, rest], axis=-1).ravel())
        return CellRows(self.rows[first], counts), CellRows(self.rows[~first], rest)


def sort_by_cell(cells: Cells, seed: int) -> CellRows:
    """All the rows."""
    shape = cells.shape
    if shape[0] * shape[1] > MAX_BATCH_CELLS:
        raise ValueError(
            f"{shape[0]} classes and {shape[1]} groups make {shape[0] * shape[1]} cells, and the limit is "
            f"{MAX_BATCH_CELLS}. Merge rare classes or groups."
        )
    order = np.random.default_rng(seed).permutation(len(cells.codes))
    return CellRows(order[np.argsort(cells.codes.astype(np.int16)[order], kind="stable")], cells.sizes())


def held_out_sizes(sizes: NDArray[np.intp], fraction: float, balance: bool) -> NDArray[np.intp]:
    """How many rows of each cell to hold out, rounded down so that a tiny cell stays whole.

    With ``balance`` a small cell gives more than its share, up to a third, so that its rates can be measured.
    """
    wanted = _allocate(fraction * sizes.sum(), sizes, balance)
    return np.minimum(wanted, max(fraction, _MOST_HELD_OUT) * sizes).astype(np.intp)


@dataclass(frozen=True)
class Layout:
    """What all batches have in common, since the same slot always holds a row of the same cell.

    Groups are compared within *strata*: the classes, of which those that the criterion leaves out have no
    weight, or one stratum of all rows under demographic parity. B is the batch size, C counts classes, K
    groups and S strata.
    """

    labels: torch.Tensor  #: (B,) class of each slot
    groups: torch.Tensor  #: (B,) group of each slot
    strata: torch.Tensor  #: (B,) stratum of each slot
    cells: torch.Tensor  #: (B,) class * K + group
    counts: torch.Tensor  #: (C, K, 1) slots of each cell, or 2 for an empty one
    true_weights: torch.Tensor  #: (B,) restores the cells' true shares; sums to 1
    code_weights: torch.Tensor  #: (B,) weights of the slots in the codebook's losses; sums to 1
    class_shares: torch.Tensor | None  #: (C, K, 1) each group's class shares, under demographic parity
    group_weights: torch.Tensor  #: (S, K) a group's weight within its stratum; rows sum to 1
    stratum_weights: torch.Tensor  #: (S,) sums to 1
    standard_error: float  #: of a middling rate in the smallest cell

    def cell_means(self, values: torch.Tensor) -> torch.Tensor:
        """(B, F) to (C, K, F)."""
        n_classes, n_groups, _ = self.counts.shape
        sums = values.new_zeros(n_classes * n_groups, values.shape[1]).index_add(0, self.cells, values)
        return sums.view(n_classes, n_groups, -1) / self.counts

    def deviations(self, cell_means: torch.Tensor) -> torch.Tensor:
        """(C, K, F) to (S, K, F): how far each group's mean is from the mean over its stratum's groups."""
        means = cell_means if self.class_shares is None else (self.class_shares * cell_means).sum(0, True)
        return means - self.group_weights[:, None] @ means

    @classmethod
    def of(
        cls,
        sizes: NDArray[np.intp],
        totals: NDArray[np.intp],
        strata: NDArray[np.intp],
        *,
        balance: bool,
        batch_size: int,
        device: Any = "cpu",
    ) -> "Layout":
        """From the cells' ``sizes`` in training, their ``totals`` in all, and each class's stratum.

        With ``balance``, a cell's slots go by the square root of its size, so that a small group's rates can
        be seen in one batch, and a cell's weight fades as its size falls below ``SMALL_CELL``, so that a
        handful of rows cannot steer training. Without it, slots go by size, as in ordinary mini-batches.
        """
        counts = np.rint(_allocate(min(batch_size, sizes.sum()), sizes, balance)).clip(2).astype(np.intp)
        cells = np.repeat(np.arange(sizes.size), np.where(sizes > 0, counts, 0).ravel())
        labels, groups = np.divmod(cells, sizes.shape[1])

        by_class, is_compared = strata.any(), strata != UNCOMPARED
        pooled = totals if by_class else totals.sum(axis=0, keepdims=True)
        class_shares = totals / np.maximum(pooled, 1)
        group_weights = _shares(_reliability(pooled) if balance else pooled > 0)
        stratum_weights = _shares(_reliability(pooled.sum(axis=1)) * is_compared[: len(pooled)])
        true_shares, compared = totals / totals.sum(), totals * is_compared[:, None]
        code_shares = (
            stratum_weights[:, None] * group_weights * class_shares if balance else compared / compared.sum()
        )
        return cls(
            labels=torch.tensor(labels, device=device),
            groups=torch.tensor(groups, device=device),
            strata=torch.tensor(labels * by_class, device=device),
            cells=torch.tensor(cells, device=device),
            counts=floats(counts[..., None], device),
            true_weights=floats((true_shares / counts).ravel()[cells], device),
            code_weights=floats((code_shares / counts).ravel()[cells], device),
            class_shares=None if by_class else floats(class_shares[..., None], device),
            group_weights=floats(group_weights, device),
            stratum_weights=floats(stratum_weights, device),
            standard_error=0.5 / compared[compared > 0].min() ** 0.5,
        )


def _allocate(n_rows: float, sizes: NDArray[np.intp], balance: bool) -> NDArray[np.float64]:
    """Proportional allocation of rows to the cells or, with ``balance``, square-root allocation."""
    weights = np.sqrt(sizes) if balance else sizes
    return n_rows * weights / weights.sum()


def _reliability(sizes: NDArray[np.intp]) -> NDArray[np.float64]:
    return sizes**2.0 / (sizes**2.0 + SMALL_CELL**2)


def _shares(weights: NDArray[Any]) -> NDArray[np.float64]:
    return weights / weights.sum(axis=-1, keepdims=True)
