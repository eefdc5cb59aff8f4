"""Batches that draw a fixed number of rows from every (class, group) cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._groups import SMALL_CELL

#: Every cell has two rows in each batch, so this bounds the size of a batch.
MAX_CELLS = 5000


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


def sort_by_cell(labels: NDArray[np.intp], groups: NDArray[np.intp], seed: int) -> CellRows:
    """All rows, from codes of their classes and groups."""
    shape = (int(labels.max()) + 1, int(groups.max()) + 1)
    if shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(
            f"{shape[0]} classes and {shape[1]} groups make {shape[0] * shape[1]} cells, and the limit is "
            f"{MAX_CELLS}. Merge rare classes or groups."
        )
    cells = (labels * shape[1] + groups).astype(np.int16)
    order = np.random.default_rng(seed).permutation(len(cells))
    sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    return CellRows(order[np.argsort(cells[order], kind="stable")], sizes)


def held_out_sizes(sizes: NDArray[np.intp], fraction: float, balance: bool) -> NDArray[np.intp]:
    """How many rows of each cell to hold out, rounded down so that a tiny cell stays whole.

    With ``balance`` a small cell gives more than its share, up to a third, so that its rates can be measured.
    """
    pull = np.sqrt(sizes) if balance else sizes
    wanted = fraction * sizes.sum() * pull / pull.sum()
    return np.minimum(wanted, max(fraction, 1 / 3) * sizes).astype(np.intp)


@dataclass(frozen=True)
class Layout:
    """What all batches have in common, since the same slot always holds a row of the same cell.

    Groups are compared within *strata*: the classes under equalized odds, or one stratum of all rows under
    demographic parity. B is the batch size, C counts classes, K groups and S strata.
    """

    labels: torch.Tensor  #: (B,) class of each slot
    groups: torch.Tensor  #: (B,) group of each slot
    strata: torch.Tensor  #: (B,) stratum of each slot
    cells: torch.Tensor  #: (B,) class * K + group
    counts: torch.Tensor  #: (C, K, 1) slots of each cell, or 2 for an empty one
    true_weights: torch.Tensor  #: (B,) restores the cells' true shares; sums to 1
    code_weights: torch.Tensor  #: (B,) weights of the slots in the codebook's losses; sums to 1
    class_shares: torch.Tensor | None  #: (C, K, 1) each group's class shares, under demographic parity
    group_weights: torch.Tensor  #: (S, K) a group's say within its stratum; rows sum to 1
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


class CellBatches:
    """Draws the rows of batches. ``layout`` says which cell each slot holds.

    With ``balance``, a cell's slots go by the square root of its size, so that a small group's rates can be
    seen in one batch, and a cell's say fades as its size falls below ``SMALL_CELL``, so that a handful of
    rows cannot steer training. Without it, slots go by size, as in ordinary mini-batches.
    """

    def __init__(
        self,
        training: CellRows,
        totals: NDArray[np.intp],
        *,
        conditional: bool,
        balance: bool,
        batch_size: int,
        generator: torch.Generator,
    ) -> None:
        """``totals`` are the cells' sizes before any rows were held out."""
        rows, sizes = training.rows, training.sizes
        device, n_groups = generator.device, sizes.shape[1]
        pull = np.sqrt(sizes) if balance else sizes
        counts = np.maximum(2, np.rint(min(batch_size, len(rows)) * pull / pull.sum())).astype(np.intp)
        cells = np.repeat(np.arange(sizes.size), np.where(sizes > 0, counts, 0).ravel())
        labels, groups = np.divmod(cells, n_groups)

        compared = totals if conditional else totals.sum(axis=0, keepdims=True)
        class_shares = totals / np.maximum(compared, 1)
        group_weights = _shares(_say(compared) if balance else compared > 0)
        stratum_weights = _shares(_say(compared.sum(axis=1)))
        true_shares = totals / totals.sum()
        code_shares = stratum_weights[:, None] * group_weights * class_shares if balance else true_shares

        def floats(values: NDArray[np.float64]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        def integers(values: NDArray[np.intp]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.int64, device=device)

        self.layout = Layout(
            labels=integers(labels),
            groups=integers(groups),
            strata=integers(labels * conditional),
            cells=integers(cells),
            counts=floats(counts[..., None]),
            true_weights=floats((true_shares / counts).ravel()[cells]),
            code_weights=floats((code_shares / counts).ravel()[cells]),
            class_shares=None if conditional else floats(class_shares[..., None]),
            group_weights=floats(group_weights),
            stratum_weights=floats(stratum_weights),
            standard_error=0.5 / totals[totals > 0].min() ** 0.5,
        )
        self.rows, self.generator = torch.as_tensor(rows, device=device), generator
        self.starts = integers((np.cumsum(sizes) - sizes.ravel())[cells])
        self.sizes = integers(sizes.ravel()[cells])

    def __call__(self, n_steps: int) -> Iterator[torch.Tensor]:
        shape = (n_steps, len(self.sizes))
        draws = torch.randint(2**62, shape, generator=self.generator, device=self.rows.device)
        return iter(self.rows[self.starts + draws % self.sizes])


def _say(sizes: NDArray[np.intp]) -> NDArray[np.float64]:
    return sizes**2.0 / (sizes**2.0 + SMALL_CELL**2)


def _shares(weights: NDArray[Any]) -> NDArray[np.float64]:
    return weights / weights.sum(axis=-1, keepdims=True)
