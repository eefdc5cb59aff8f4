"""Each group's one-against-rest rates, from counts."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._criteria import EQUALIZED_ODDS, Criterion
from .._data import Cells, Floats

#: The kinds of rate, in the order of :func:`group_rates`.
RATES = ("tpr", "fpr", "selection_rate")


@dataclass(frozen=True)
class GroupRates:
    """Rates and the rows behind them, each of shape (kinds, classes, groups). A rate with no rows is NaN."""

    rates: Floats
    sizes: NDArray[np.intp]
    criterion: Criterion = EQUALIZED_ODDS

    def compared(self, criterion: Criterion, targets: NDArray[np.intp]) -> "GroupRates":
        """Of all the rates, the criterion's kinds for the classes ``targets``."""
        chosen = np.ix_(np.array([RATES.index(kind) for kind in criterion.rates]), targets)
        return GroupRates(self.rates[chosen], self.sizes[chosen], criterion)

    def comparable(self, min_cell_size: int = 1) -> Floats:
        """The rates, with NaN for those that rest on fewer than ``min_cell_size`` rows."""
        return np.where(self.sizes >= min_cell_size, self.rates, np.nan)

    def disparities(self, min_cell_size: int = 1) -> Floats:
        """Between the groups, for each kind and class. NaN where no two groups can be compared."""
        return self.criterion.disparity(self.comparable(min_cell_size))

    def gap(self, min_cell_size: int = 1) -> float:
        """The largest difference or the lowest ratio, or NaN if there is none."""
        worst = np.fmin if self.criterion.by_ratio else np.fmax
        return float(worst.reduce(self.disparities(min_cell_size), axis=None))


def group_rates(cells: Cells, predicted: NDArray[np.intp]) -> GroupRates:
    """All the ``RATES`` of decisions that are codes of the cells' classes. Rows of weight 0 do not count."""

    def for_each_kind(per_class: NDArray[np.float64]) -> Floats:
        # A product, since "total less own" would lose light rows beside heavy ones to rounding.
        rest = (1 - np.eye(len(per_class))) @ per_class
        return np.stack([per_class, rest, per_class + rest])

    sizes, right = for_each_kind(cells.sizes()), cells.labels == predicted
    totals = sizes if cells.weights is None else for_each_kind(cells.totals())
    hits, false_alarms = cells.totals(right), replace(cells, labels=predicted).totals(~right)
    chosen = np.stack([hits, false_alarms, hits + false_alarms])
    rates = np.divide(chosen, totals, out=np.full(chosen.shape, np.nan), where=sizes > 0)
    return GroupRates(rates, np.ceil(sizes).astype(np.intp))
