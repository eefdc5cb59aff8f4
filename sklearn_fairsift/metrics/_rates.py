"""Each group's one-against-rest error rates, from counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._labels import encode_labels
from .._validation import listing


@dataclass(frozen=True)
class GroupRates:
    """Rates and the rows behind them, each of shape (2, classes, groups): TPR first, then FPR.

    A rate with no rows is NaN.
    """

    rates: NDArray[np.float64]
    sizes: NDArray[np.intp]

    def comparable(self, min_cell_size: int = 1) -> NDArray[np.float64]:
        """The rates, with NaN for those that rest on fewer than ``min_cell_size`` rows."""
        return np.where(self.sizes >= min_cell_size, self.rates, np.nan)

    def spreads(self, min_cell_size: int = 1) -> NDArray[np.float64]:
        """Highest less lowest rate, of shape (2, classes). NaN where no two groups can be compared."""
        return spreads_of(self.comparable(min_cell_size))

    def gap(self, min_cell_size: int = 1) -> float:
        """The largest spread, or NaN if there is none."""
        return float(np.fmax.reduce(self.spreads(min_cell_size), axis=None))


def spreads_of(rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Highest less lowest along the last axis. NaN where fewer than two rates are defined."""
    spreads = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, spreads, np.nan)


def encode_outcomes(y_true: Any, y_pred: Any) -> tuple[NDArray[np.intp], NDArray[np.intp], list[Any]]:
    """True and predicted labels as codes into one sorted list of classes."""
    true, true_classes = encode_labels(y_true, "y_true")
    predicted, predicted_classes = encode_labels(y_pred, "y_pred", len(true))
    ours, theirs = true_classes.tolist(), predicted_classes.tolist()
    if isinstance(ours[0], str) != isinstance(theirs[0], str):
        raise ValueError(
            f"y_true has the labels {listing(ours)} and y_pred has {listing(theirs)}. Use the same labels."
        )
    classes = sorted({*ours, *theirs})
    if ours != classes:
        true = np.searchsorted(classes, ours)[true]
    if theirs != classes:
        predicted = np.searchsorted(classes, theirs)[predicted]
    return true, predicted, classes


def group_rates(
    true: NDArray[np.intp],
    predicted: NDArray[np.intp],
    groups: NDArray[np.intp],
    shape: tuple[int, int],
    weights: NDArray[np.float64] | None = None,
) -> GroupRates:
    """Rates from codes. ``shape`` is (classes, groups). Rows of weight 0 do not count."""

    def tally(cells: NDArray[np.intp], amounts: Any) -> NDArray[Any]:
        return np.bincount(cells, amounts, minlength=shape[0] * shape[1]).reshape(shape)

    def with_rest(per_class: NDArray[Any]) -> NDArray[Any]:
        # A product, since "total less own" would lose light rows beside heavy ones to rounding.
        return np.stack([per_class, (1 - np.eye(shape[0])) @ per_class])

    true_cells, right = true * shape[1] + groups, true == predicted
    sizes = with_rest(tally(true_cells, None if weights is None else weights > 0))
    totals = sizes if weights is None else with_rest(tally(true_cells, weights))
    scale = 1 if weights is None else weights
    chosen = np.stack(
        [tally(true_cells, right * scale), tally(predicted * shape[1] + groups, ~right * scale)]
    )
    rates = np.divide(chosen, totals, out=np.full(chosen.shape, np.nan), where=sizes > 0)
    return GroupRates(rates, sizes.astype(np.intp))
