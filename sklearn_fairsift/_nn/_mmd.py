"""The maximum mean discrepancy (MMD) between each cell of a batch and its stratum.

With :math:`\\mu` for the mean of a kernel's features, and :math:`p_c` for a cell's share of the weight,

.. math::

   \\sum_c p_c \\lVert \\mu_c - \\mu_{s(c)} \\rVert^2
   = \\sum_c p_c \\left( \\lVert \\mu_c \\rVert^2 - \\lVert \\mu_{s(c)} \\rVert^2 \\right),

where the stratum :math:`s(c)` is the mixture of its cells. Each squared norm is estimated by the mean kernel
between *distinct* rows (Gretton et al. 2012), so the estimate averages 0 when the cells of each
stratum have one distribution, and one batch can give less than 0.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

#: Keeps the gradient finite when every row is the same.
MIN_VARIANCE = 1e-12


class PairSums(NamedTuple):
    """For each row, sums over pairs of distinct rows in its set. Their ratio is the set's mean kernel."""

    kernel: Tensor
    weights: Tensor

    def mean(self) -> Tensor:
        return self.kernel / torch.where(self.weights > 0, self.weights, 1)


class Kernel(Protocol):
    """A kernel on the rows of one batch."""

    def pair_sums(self, sets: Tensor, weights: Tensor) -> PairSums:
        """The sums within the sets, given each row's set as a code, and its weight."""


def squared_mmd(kernel: Kernel, cells: Tensor, strata: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over the rows of the squared MMD between a row's cell and its stratum.

    ``cells`` and ``strata`` have a code for each row, and ``weights`` sum to 1. A row that is alone in its
    cell adds nothing.
    """
    in_cell = kernel.pair_sums(cells, weights)
    in_stratum = kernel.pair_sums(strata, weights)
    excess = in_cell.mean() - in_stratum.mean()
    return torch.where(in_cell.weights > 0, excess, 0) @ weights


class MatrixKernel:
    """A kernel given as a (rows, rows) matrix, which suits wide rows in small batches.

    Rows that share one of ``row_ids`` are draws of the same row, and do not count as a pair.
    """

    def __init__(self, matrix: Tensor, row_ids: Tensor) -> None:
        self.matrix = matrix
        self.is_distinct = row_ids[:, None] != row_ids

    def pair_sums(self, sets: Tensor, weights: Tensor) -> PairSums:
        # Row i of this matrix holds the weights of the rows in the set of row i.
        members = (sets[:, None] == sets) * weights
        partners = members * self.is_distinct
        return PairSums(members @ (self.matrix * partners).sum(dim=1), members @ partners.sum(dim=1))


class FourierKernel:
    """The kernel of random Fourier features (Rahimi and Recht 2007), whose cost is linear in the rows.

    ``frequencies``, of shape (columns, features), apply to the rows once they are scaled to a total variance
    of 1. The code of every set is below ``n_sets``.
    """

    def __init__(self, rows: Tensor, frequencies: Tensor, n_sets: int) -> None:
        centred = rows - rows.mean(dim=0)
        variance = centred.square().sum() / len(rows)
        angles = centred @ (frequencies * (variance + MIN_VARIANCE).rsqrt())
        self.features = torch.cat([angles.cos(), angles.sin()], dim=1)
        self.n_frequencies = frequencies.shape[1]
        self.n_sets = n_sets

    def pair_sums(self, sets: Tensor, weights: Tensor) -> PairSums:
        def sum_by_set(values: Tensor) -> Tensor:
            return values.new_zeros(self.n_sets, *values.shape[1:]).index_add(0, sets, values)

        all_pairs = sum_by_set(self.features * weights[:, None]).square().sum(dim=1) / self.n_frequencies
        # The kernel between a row and itself is 1.
        own_pairs = sum_by_set(weights.square())
        pair_weights = sum_by_set(weights).square() - own_pairs
        return PairSums((all_pairs - own_pairs).index_select(0, sets), pair_weights.index_select(0, sets))
