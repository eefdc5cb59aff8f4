"""How far the groups' rates differ: gaps under each constraint, and the impact ratio."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import EQUALIZED_ODDS, IMPACT_RATIO, Criterion, get_criterion
from .._data import SMALL_CELL, match_predictions, read_sample
from .._validation import check_number, listing, warn
from ..exceptions import SmallCellWarning, UndefinedRateWarning
from ._rates import GroupRates, group_rates

#: The most rates that one warning names.
_MOST_NAMED = 10


def fairness_gap(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    constraint: str = "equalized_odds",
    pos_label: Any = None,
    sample_weight: Any = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
) -> float:
    """Compute the largest difference between any two groups in a rate that the constraint makes equal.

    With more than two classes, each class is taken against the rest. A rate that is undefined, because a
    group has no rows in a class, is left out with a warning.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels. Demographic parity does not need them.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity"}, default="equalized_odds"
        Compare the true and the false positive rate, the selection rate, or the true positive rate alone.
    pos_label : label, default=None
        The class that "equal_opportunity" is about. None means the greater of two.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this, with a warning.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.

    Returns
    -------
    float
        The gap, from 0 to 1. NaN, with a warning, if no two groups can be compared.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import fairness_gap
    >>> hired, groups = [1, 1, 0, 0, 1, 0, 0, 0] * 20, list("aaaabbbb") * 20
    >>> fairness_gap(None, hired, sensitive_features=groups, constraint="demographic_parity")
    0.25
    """
    options = pos_label, sample_weight, min_cell_size, missing_groups
    return disparity(get_criterion(constraint), y_true, y_pred, sensitive_features, *options)


def impact_ratio(
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
) -> float:
    """Compute the lowest of the groups' selection rates over the highest.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        The decisions, not probabilities.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    pos_label : label, default=None
        The decision that counts as being selected, which should be the favourable one. None means the greater
        of two.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out groups with fewer rows than this, with a warning.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.

    Returns
    -------
    float
        From 0 to 1, where 1 is parity. NaN, with a warning, if nobody is selected.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import impact_ratio
    >>> impact_ratio([1, 1, 0, 0, 1, 0, 0, 0] * 20, sensitive_features=list("aaaabbbb") * 20)
    0.5
    """
    options = pos_label, sample_weight, min_cell_size, missing_groups
    return disparity(IMPACT_RATIO, None, y_pred, sensitive_features, *options)


def max_equalized_odds_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    min_cell_size: int = 1,
) -> float:
    """Compute the largest difference in true or false positive rate between any two groups.

    It is :func:`fairness_gap` under equalized odds.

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
        Leave out rates that rest on fewer rows than this, with a warning.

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
    return disparity(EQUALIZED_ODDS, y_true, y_pred, sensitive_features, None, sample_weight, min_cell_size)


def disparity(
    criterion: Criterion,
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    pos_label: Any,
    sample_weight: Any,
    min_cell_size: int,
    missing_groups: str = "error",
) -> float:
    """The gap or the ratio under any criterion, from the user's arguments."""
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    has_labels = y_true is not None or criterion.needs_labels
    y, name = (y_true, "y_true") if has_labels else (y_pred, "y_pred")
    options: dict[str, Any] = {"sample_weight": sample_weight, "missing_groups": missing_groups}
    sample = read_sample(None, y, sensitive_features, y_name=name, aligned_with={"y_pred": y_pred}, **options)
    true, predicted, classes = sample.labels, sample.labels, sample.classes.tolist()
    if has_labels:
        true, predicted, classes = match_predictions(true, sample.classes, y_pred)
    if len(classes) == 1 and criterion.positive_only:
        classes = [*classes, *_absent_positive(classes[0], pos_label)]
    cells = replace(sample.cells, labels=true, shape=(len(classes), sample.groups.n_groups))
    targets = criterion.targets(classes, pos_label)
    table = group_rates(cells, predicted).compared(criterion, targets)

    gap = checked_gap(table, min_cell_size, [classes[c] for c in targets], sample.groups.labels)
    if gap < 1 if criterion.by_ratio else gap > 0:
        _warn_of_small_cells(table, min_cell_size, sample.groups.labels)
    return gap


def checked_gap(table: GroupRates, min_cell_size: int, classes: list[Any], labels: list[Any]) -> float:
    """The table's gap or ratio, with a warning if it, or a rate that it should have covered, is undefined."""
    gap, sizes = table.gap(min_cell_size), table.sizes[0]
    if np.isnan(gap):
        cause = f"No two groups both have min_cell_size={min_cell_size} rows in a class, so the gap is NaN."
        if table.criterion.by_ratio and (sizes >= min_cell_size).sum() > 1:
            cause = "Nobody is selected, so the ratio is NaN. Check pos_label."
        warn(cause, UndefinedRateWarning)
    elif (is_left_out := sizes < min_cell_size).any():
        few = "no rows" if min_cell_size == 1 else f"under min_cell_size={min_cell_size} rows"
        by_class = table.criterion.needs_labels
        phrases = [
            f"{few}{f' of class {classes[c]!r}' * by_class} in group {_groups(labels, is_left_out[c])}"
            for c in np.flatnonzero(is_left_out.any(axis=1))[: _MOST_NAMED if by_class else 1]
        ]
        warn(f"Undefined rates were left out of the comparison: {'; '.join(phrases)}.", UndefinedRateWarning)
    return gap


def _groups(labels: list[Any], is_named: NDArray[np.bool_]) -> str:
    return listing(labels[g] for g in np.flatnonzero(is_named))


def _absent_positive(only: Any, pos_label: Any) -> list[Any]:
    """Where every label is the same, the positive one if it is another. 0 and -1 are taken to go with 1."""
    if pos_label is None and only not in (0, -1, 1):
        raise ValueError(
            f"Every label is {only!r}, which may or may not be the positive one. Pass pos_label."
        )
    positive = 1 if pos_label is None else pos_label
    return [] if positive == only else [positive]


def _warn_of_small_cells(table: GroupRates, min_cell_size: int, labels: list[Any]) -> None:
    disparities = table.disparities(min_cell_size)
    worst = np.unravel_index(np.argmax(disparities == table.gap(min_cell_size)), disparities.shape)
    rates, sizes = table.comparable(min_cell_size)[worst], table.sizes[worst]
    # Where groups tie for an end of the range, the largest of them vouches for it.
    ends = [np.argmax(np.where(rates == end, sizes, 0)) for end in (np.nanmin(rates), np.nanmax(rates))]
    small = [f"{labels[g]!r} ({sizes[g]} rows)" for g in ends if sizes[g] < SMALL_CELL]
    if small:
        warn(
            f"The {'ratio' if table.criterion.by_ratio else 'gap'} is set by a rate that rests on few rows, "
            f"in group {' and '.join(small)}, so it is mostly noise. Pass min_cell_size={SMALL_CELL} to "
            "leave such rates out.",
            SmallCellWarning,
        )
