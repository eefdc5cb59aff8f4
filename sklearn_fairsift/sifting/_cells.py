"""The layout of a batch, which has fixed places for every cell, and the rows that fill them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._criteria import UNCOMPARED
from .._data import SMALL_CELL, Floats
from .._nn import CellSampler, floats
from ._entries import Entries, allocate

#: The noisiest stratum leaves a gap of about its sampling error whatever is done. Closing another's further
#: than that would cost accuracy and could not show, so this share of the difference goes free, up to a limit.
_TOLERATED_ERRORS, _MOST_TOLERATED = 0.6, 0.03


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
    task_weights: torch.Tensor  #: (B,) the same, times the weights of the classes; sums to 1
    code_weights: torch.Tensor  #: (B,) weights of the slots in the codebook's losses; sums to 1
    class_shares: torch.Tensor | None  #: (C, K, 1) each group's class shares, under demographic parity
    group_weights: torch.Tensor  #: (S, K) a group's weight within its stratum; rows sum to 1
    stratum_weights: torch.Tensor  #: (S,) sums to 1
    tolerances: torch.Tensor  #: (S, 1, 1) how far a group's rate may be from its stratum's for free
    reliability: float  #: from 0 to 1, of the largest cell

    def cell_means(self, values: torch.Tensor) -> torch.Tensor:
        """(B, F) to (C, K, F)."""
        n_classes, n_groups, _ = self.counts.shape
        sums = values.new_zeros(n_classes * n_groups, values.shape[1]).index_add(0, self.cells, values)
        return sums.view(n_classes, n_groups, -1) / self.counts

    def deviations(self, cell_means: torch.Tensor) -> torch.Tensor:
        """(C, K, F) to (S, K, F): how far each group's mean is from the mean over its stratum's groups."""
        means = cell_means if self.class_shares is None else (self.class_shares * cell_means).sum(0, True)
        return means - self.group_weights[:, None] @ means

    def excesses(self, rates: torch.Tensor) -> torch.Tensor:
        """(C, K, F) to (S, K, F): what the deviations of these rates have beyond the tolerances."""
        deviations = self.deviations(rates)
        return deviations - deviations.clamp(-self.tolerances, self.tolerances)

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        """(S, K) to a number: the mean over the groups that are compared."""
        return (values * self.group_weights).sum(1) @ self.stratum_weights

    @classmethod
    def of(
        cls,
        sizes: Floats,
        totals: Floats,
        strata: NDArray[np.intp],
        class_weights: Floats,
        *,
        balance: bool,
        batch_size: int,
        device: Any = "cpu",
    ) -> "Layout":
        """From the cells' ``sizes`` in observations, their ``totals`` of weight, and each class's stratum.

        With ``balance``, a cell's slots go by the square root of its size, so that a small group's rates can
        be seen in one batch, and a cell's weight fades as its size falls below ``SMALL_CELL``, so that a
        handful of rows cannot steer training. Without it, slots go by size, as in ordinary mini-batches.
        """
        counts = np.rint(np.minimum(allocate(batch_size, sizes, balance), sizes)).clip(2).astype(np.intp)
        cells = np.repeat(np.arange(sizes.size), np.where(sizes > 0, counts, 0).ravel())
        labels, groups = np.divmod(cells, sizes.shape[1])

        by_class, is_compared = strata.any(), strata != UNCOMPARED
        pooled = sizes if by_class else sizes.sum(axis=0, keepdims=True)
        class_shares = (totals > 0) * 1.0 if by_class else _shares(totals.T).T
        group_weights = _shares(_reliability(pooled) if balance else pooled > 0)
        stratum_weights = _shares(_reliability(pooled.sum(axis=1)) * is_compared[: len(pooled)])
        true_shares, compared = totals / totals.sum(), totals * is_compared[:, None]
        task_shares = true_shares * class_weights[:, None] / (class_weights @ true_shares.sum(axis=1))
        code_shares = (
            stratum_weights[:, None] * group_weights * class_shares if balance else compared / compared.sum()
        )
        errors = 0.5 / pooled.min(axis=1, where=pooled > 0, initial=np.inf) ** 0.5 * (stratum_weights > 0)
        tolerances = np.minimum(_TOLERATED_ERRORS * (errors.max() - errors), _MOST_TOLERATED)
        return cls(
            labels=torch.tensor(labels, device=device),
            groups=torch.tensor(groups, device=device),
            strata=torch.tensor(labels * by_class, device=device),
            cells=torch.tensor(cells, device=device),
            counts=floats(counts[..., None], device),
            true_weights=floats((true_shares / counts).ravel()[cells], device),
            task_weights=floats((task_shares / counts).ravel()[cells], device),
            code_weights=floats((code_shares / counts).ravel()[cells], device),
            class_shares=None if by_class else floats(class_shares[..., None], device),
            group_weights=floats(group_weights, device),
            stratum_weights=floats(stratum_weights, device),
            reliability=_reliability(pooled).max(),
            tolerances=floats(tolerances[:, None, None], device),
        )

    def sampler(self, entries: Entries, generator: torch.Generator) -> CellSampler:
        """Batches of this layout, with the rows of each cell drawn by their weights."""
        shares = entries.weights / entries.totals.ravel()[entries.cells]
        return CellSampler.systematic(entries.rows, entries.sum(), shares, self.cells, generator)


def _reliability(sizes: Floats) -> Floats:
    return sizes**2 / (sizes**2 + SMALL_CELL**2)


def _shares(weights: NDArray[Any]) -> Floats:
    sums = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)
