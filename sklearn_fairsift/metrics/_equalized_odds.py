"""The maximum equalized-odds difference."""

from typing import Any

import numpy as np

from .._groups import SMALL_CELL, encode_groups
from .._validation import check_number, check_weights, listing, warn
from ..exceptions import SmallCellWarning, UndefinedRateWarning
from ._rates import GroupRates, encode_outcomes, group_rates


def max_equalized_odds_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    min_cell_size: int = 1,
) -> float:
    """Compute the largest difference in true or false positive rate between any two groups.

    With more than two classes it is the largest one-against-rest difference. A rate that is undefined,
    because a group has no rows in a class, is left out with a warning.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this.

    Returns
    -------
    float
        The gap, from 0 to 1. NaN, with a warning, if no two groups can be compared.

    See Also
    --------
    sklearn_fairsift.audit : Adds an interval, and the gap that chance alone would give.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import max_equalized_odds_difference
    >>> y_true = [1, 1, 0, 0, 1, 1, 0, 0] * 20
    >>> y_pred = [1, 1, 0, 0, 1, 0, 0, 0] * 20
    >>> max_equalized_odds_difference(y_true, y_pred, sensitive_features=list("aaaabbbb") * 20)
    0.5
    """
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    true, predicted, classes = encode_outcomes(y_true, y_pred)
    aligned_with = {"y_true": y_true, "y_pred": y_pred}
    groups = encode_groups(sensitive_features, n_rows=len(true), aligned_with=aligned_with)
    weights = check_weights(sample_weight, len(true))
    table = group_rates(true, predicted, groups.codes, (len(classes), groups.n_groups), weights)

    gap = checked_gap(table, min_cell_size, classes, groups.labels)
    if gap > 0:
        _warn_of_small_cells(table, min_cell_size, groups.labels)
    return gap


def checked_gap(table: GroupRates, min_cell_size: int, classes: list[Any], labels: list[Any]) -> float:
    """The table's gap, with a warning if it, or a rate that it should have covered, is undefined."""
    gap = table.gap(min_cell_size)
    if np.isnan(gap):
        message = f"No two groups both have min_cell_size={min_cell_size} rows in a class, so the gap is NaN."
        warn(message, UndefinedRateWarning)
    elif min_cell_size == 1:
        _warn_of_empty_cells(table, classes, labels)
    return gap


def _warn_of_empty_cells(table: GroupRates, classes: list[Any], labels: list[Any]) -> None:
    phrases = [
        f"no rows of class {name!r} in group {listing(labels[g] for g in np.flatnonzero(sizes == 0))}"
        for name, sizes in zip(classes, table.sizes[0], strict=True)
        if not sizes.all()
    ]
    if phrases:
        warn(f"Undefined rates were left out of the gap: {'; '.join(phrases[:10])}.", UndefinedRateWarning)


def _warn_of_small_cells(table: GroupRates, min_cell_size: int, labels: list[Any]) -> None:
    spreads = table.spreads(min_cell_size)
    worst = np.unravel_index(np.nanargmax(spreads), spreads.shape)
    rates, sizes = table.comparable(min_cell_size)[worst], table.sizes[worst]
    # Where groups tie for an end of the range, the largest of them vouches for it.
    ends = [np.argmax(np.where(rates == end, sizes, 0)) for end in (np.nanmin(rates), np.nanmax(rates))]
    small = [f"{labels[g]!r} ({sizes[g]} rows)" for g in ends if sizes[g] < SMALL_CELL]
    if small:
        warn(
            f"The gap is set by a rate that rests on few rows, in group {' and '.join(small)}, so it is "
            f"mostly noise. Pass min_cell_size={SMALL_CELL} to leave such rates out.",
            SmallCellWarning,
        )
