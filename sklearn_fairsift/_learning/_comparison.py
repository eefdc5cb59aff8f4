"""Which rates must be close, and their values on rows whose classes and groups are known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import Criterion
from .._data import Cells, Floats

#: Group probabilities that shrink a difference between groups to less than this share say nothing about it.
_LEAST_SIGNAL = 1e-3


@dataclass(frozen=True)
class Comparison:
    """Rate ``m`` is the mean of ``earned[m, output]`` over the classes that ``classes[strata[m]]`` marks."""

    classes: Floats  # (strata, classes), of zeros and ones
    strata: NDArray[np.intp]  # (rates,)
    earned: Floats  # (rates, outputs)

    @classmethod
    def overall(cls, earned: Floats) -> "Comparison":
        """Rates over all rows, which count as one class."""
        return cls(np.ones((1, 1)), np.zeros(len(earned), dtype=np.intp), earned)

    @classmethod
    def of(cls, criterion: Criterion, classes: list[Any], pos_label: Any) -> "Comparison":
        """The rates of a criterion, where the outputs are the classes."""
        if len(classes) == 2 or criterion.by_ratio:  # of two classes, one's rates give the other's
            criterion = replace(criterion, positive_only=True)
        targets = np.eye(len(classes))[criterion.targets(classes, pos_label)]
        if not criterion.needs_labels:
            return cls.overall(targets)
        within = np.concatenate([targets if rate == "tpr" else 1 - targets for rate in criterion.rates])
        return cls(within, np.arange(len(within)), np.tile(targets, (len(criterion.rates), 1)))

    def by_stratum(self, by_class: NDArray[Any]) -> Floats:
        """Sums, along the first axis, over the classes of each stratum."""
        return np.tensordot(self.classes, by_class, 1)


def memberships(cells: Cells) -> Floats:
    """Each row's share in each group, (rows, groups). A row whose group is unknown has none."""
    if cells.probabilities is not None:
        return cells.probabilities
    return (cells.groups[:, None] == np.arange(cells.shape[1])).astype(np.float64)


class ObservedRates:
    """The rates that any decisions have on these cells. ``sizes`` are the effective rows behind each.

    Where groups are probabilities, a mean weighted by them mixes the groups' rates and understates their
    differences. Regressing on the probabilities undoes the mixing. Known groups are the case of no mixing.
    """

    def __init__(self, cells: Cells, comparison: Comparison) -> None:
        self.comparison, self._shape = comparison, cells.shape
        self._membership = cells.membership().tocoo()
        shares = memberships(cells)
        squared = cells if cells.weights is None else replace(cells, weights=cells.weights**2)
        products, squares = (comparison.by_stratum(one.totals(shares)) for one in (cells, squared))
        totals = products.sum(axis=2, keepdims=True)
        self._totals = np.where(totals > 0, totals, 1)
        mixing = products / self._totals + np.eye(cells.shape[1]) * (totals == 0)
        if cells.probabilities is not None and np.abs(np.linalg.eigvals(mixing)).min() < _LEAST_SIGNAL:
            raise ValueError(
                "group_probabilities hardly tell some groups apart: within a class, their columns are nearly "
                "constant or in proportion. Add those columns together, or pass sharper probabilities."
            )
        self.unmixing = np.linalg.inv(mixing)
        loadings = self.unmixing / self._totals.mT
        variances = (loadings @ squares * loadings).sum(axis=2)
        sizes = np.divide(1, variances, out=np.zeros_like(variances), where=totals[..., 0] > 0)
        self.sizes = sizes.round(6)[comparison.strata]

    def __call__(self, decisions: NDArray[np.integer]) -> Floats:
        """The rates, (rates, groups), with NaN for a cell that has no rows."""
        entries, comparison = self._membership, self.comparison
        shape = (*self._shape, comparison.earned.shape[1])
        counts = np.bincount(entries.col * shape[2] + decisions[entries.row], entries.data, np.prod(shape))
        shares = self.unmixing @ (comparison.by_stratum(counts.reshape(shape)) / self._totals)
        rates = np.einsum("mgk,mk->mg", shares[comparison.strata], comparison.earned)
        return np.where(self.sizes > 0, rates, np.nan)
