"""How far the groups' rates differ: gaps under each constraint, and the impact ratio."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._criteria import EQUALIZED_ODDS, IMPACT_RATIO, Criterion, get_criterion, with_absent_class
from .._data import SMALL_CELL, Codes, Floats, Sample, match_predictions, read_sample
from .._stats import Measures, Tally, gap_of, ratio_of
from .._validation import check_number, check_option, listing, warn
from ..exceptions import SmallCellWarning, UndefinedRateWarning

#: The most rates that one warning names.
_MOST_NAMED = 10


class Grouping(NamedTuple):
    """The user's arguments of these names."""

    sensitive_features: Any
    group_probabilities: Any
    missing_groups: str
    intersectional: bool


def fairness_gap(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    constraint: str = "equalized_odds",
    pos_label: Any = None,
    sample_weight: Any = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: Any = None,
    intersectional: bool = True,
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
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections.
    constraint : str, default="equalized_odds"
        "equalized_odds" compares the true and the false positive rate, "equal_opportunity" the first alone,
        "false_positive_rate" the second alone, and "demographic_parity" the selection rate.
    pos_label : label, default=None
        The positive class. "equal_opportunity" and "false_positive_rate" need it, unless the labels are True
        and False, 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this, with a warning.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group. The estimate assumes that they are calibrated, and say
        nothing about the outcome once the group is known.
    intersectional : bool, default=True
        If False, the groups of each sensitive column are compared among themselves, and the worst counts.

    Returns
    -------
    float
        The gap, from 0 to 1. NaN, with a warning, if no two groups can be compared.

    Notes
    -----
    Equalized odds and equal opportunity are defined in [1]_. For two classes, the gaps equal those of
    fairlearn [2]_ wherever all rates are defined.

    References
    ----------
    .. [1] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.
    .. [2] Weerts, H., Dudík, M., Edgar, R., Jalali, A., Lutz, R. and Madaio, M. (2023). Fairlearn: Assessing
       and improving fairness of AI systems. Journal of Machine Learning Research.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import fairness_gap
    >>> hired, groups = [1, 1, 0, 0, 1, 0, 0, 0] * 20, list("aaaabbbb") * 20
    >>> fairness_gap(None, hired, sensitive_features=groups, constraint="demographic_parity")
    0.25
    """
    groups = Grouping(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(
        get_criterion(constraint), y_true, y_pred, groups, pos_label, sample_weight, min_cell_size
    )


def impact_ratio(
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: Any = None,
    intersectional: bool = True,
) -> float:
    """Compute the lowest of the groups' selection rates over the highest.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        The decisions, not probabilities.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections.
    pos_label : label, default=None
        The decision that counts as being selected, which should be the favourable one. It must be given
        unless the decisions are True and False, 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out groups with fewer rows than this, with a warning.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group. The estimate assumes that they are calibrated, and say
        nothing about the outcome once the group is known.
    intersectional : bool, default=True
        If False, the groups of each sensitive column are compared among themselves, and the worst counts.

    Returns
    -------
    float
        From 0 to 1, where 1 is parity. NaN, with a warning, if nobody is selected.

    Notes
    -----
    This is the disparate impact ratio of [1]_, taken between the least and the most selected of any number of
    groups.

    References
    ----------
    .. [1] Feldman, M., Friedler, S. A., Moeller, J., Scheidegger, C. and Venkatasubramanian, S. (2015).
       Certifying and removing disparate impact. KDD.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import impact_ratio
    >>> impact_ratio([1, 1, 0, 0, 1, 0, 0, 0] * 20, sensitive_features=list("aaaabbbb") * 20)
    0.5
    """
    groups = Grouping(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(IMPACT_RATIO, None, y_pred, groups, pos_label, sample_weight, min_cell_size)


def max_equalized_odds_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: Any = None,
    intersectional: bool = True,
) -> float:
    """Compute the largest difference in true or false positive rate between any two groups.

    It is :func:`fairness_gap` under equalized odds.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this, with a warning.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group. The estimate assumes that they are calibrated, and say
        nothing about the outcome once the group is known.
    intersectional : bool, default=True
        If False, the groups of each sensitive column are compared among themselves, and the worst counts.

    Returns
    -------
    float
        The gap, from 0 to 1. NaN, with a warning, if no two groups can be compared.

    See Also
    --------
    sklearn_fairsift.audit : Adds an interval, and the gap that chance alone would give.

    Notes
    -----
    Equalized odds is defined in [1]_. Its largest difference between any two groups is the measure of [2]_.

    References
    ----------
    .. [1] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.
    .. [2] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import max_equalized_odds_difference
    >>> y_true = [1, 1, 0, 0, 1, 1, 0, 0] * 20
    >>> y_pred = [1, 1, 0, 0, 1, 0, 0, 0] * 20
    >>> max_equalized_odds_difference(y_true, y_pred, sensitive_features=list("aaaabbbb") * 20)
    0.5
    """
    groups = Grouping(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(EQUALIZED_ODDS, y_true, y_pred, groups, None, sample_weight, min_cell_size)


def read_decisions(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    *,
    known_classes: Sequence[Any] = (),
    y_name: str = "y_true",
    aligned_with: dict[str, Any] | None = None,
    **options: Any,
) -> tuple[Sample, Codes]:
    """The rows, and their decisions as codes of the same classes. Without labels, the decisions stand in.

    ``known_classes`` are a model's, or the positive one: rows that are all alike do not show them.
    ``options`` go to ``read_sample``.
    """
    y, y_name = (y_pred, "y_pred") if y_true is None else (y_true, y_name)
    aligned_with = {"y_pred": y_pred} | (aligned_with or {})
    sample = read_sample(None, y, sensitive_features, y_name=y_name, aligned_with=aligned_with, **options)
    true, predicted, seen = sample.labels, sample.labels, sample.classes.tolist()
    if y_true is not None:
        true, predicted, seen = match_predictions(true, sample.classes, y_pred)
    classes = with_absent_class(seen, known_classes)
    if classes != seen:
        true = predicted = predicted + classes.index(seen[0])
    dtype = object if isinstance(classes[0], str) else None
    return replace(sample, labels=true, classes=np.array(classes, dtype=dtype)), predicted


def disparity(
    criterion: Criterion,
    y_true: Any,
    y_pred: Any,
    groups: Grouping,
    pos_label: Any,
    sample_weight: Any,
    min_cell_size: int,
) -> float:
    """The gap or the ratio under any criterion."""
    check_option("intersectional", groups.intersectional, (True, False))
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    if y_true is None and criterion.needs_labels:
        raise ValueError(f"{criterion.name} compares errors, so it needs the labels, but y_true is None.")
    sample, predicted = read_decisions(
        y_true,
        y_pred,
        groups.sensitive_features,
        group_probabilities=groups.group_probabilities,
        missing_groups=groups.missing_groups,
        overlapping=not groups.intersectional,
        sample_weight=sample_weight,
        known_classes=[pos_label],
    )
    classes, columns = sample.classes.tolist(), sample.groups.compared(groups.intersectional)
    measures = Measures.of(criterion, classes, pos_label)
    figure_of = ratio_of if criterion.by_ratio else gap_of
    tables = []
    for own in columns:
        tally = Tally.of(replace(sample, groups=own), predicted, len(classes))
        counts = tally.sums(measures, tally.amounts.counts)[1]
        rates = np.where(counts >= min_cell_size, tally.values(measures), np.nan)
        labels = [(own.names[0], label) for label in own.labels] if len(columns) > 1 else own.labels
        tables.append((figure_of(rates), rates, counts, labels))
    sign = -1 if criterion.by_ratio else 1
    figure, rates, counts, labels = max(tables, key=lambda table: np.nan_to_num(sign * table[0], nan=-np.inf))
    if np.isnan(figure):
        cause = f"No two groups both have min_cell_size={min_cell_size} rows in a class, so the gap is NaN."
        if criterion.by_ratio and np.isfinite(rates).sum() > 1:
            cause = "Nobody is selected, so the ratio is NaN. Check pos_label."
        warn(cause, UndefinedRateWarning)
        return figure
    for _, own_rates, _, own_labels in tables:
        _warn_of_left_out(np.isnan(own_rates), measures, classes, own_labels, min_cell_size)
    if figure != criterion.by_ratio:
        worst = next(m for m in range(len(rates)) if figure_of(rates[[m]]) == figure)
        _warn_of_small_cells(rates[worst], counts[worst], labels, "ratio" if criterion.by_ratio else "gap")
    return figure


def _warn_of_left_out(
    is_left_out: Any, measures: Measures, classes: list[Any], labels: list[Any], min_cell_size: int
) -> None:
    few, phrases = "no rows" if min_cell_size == 1 else f"under min_cell_size={min_cell_size} rows", {}
    for m in np.flatnonzero(is_left_out.any(axis=1))[:_MOST_NAMED]:
        kind, c = measures.names[m]
        kind, c = ("tpr", 1 - c) if kind == "fpr" and len(classes) == 2 else (kind, c)
        scope = {"selection_rate": "", "tpr": f" of class {classes[c]!r}"}.get(
            kind, f" outside {classes[c]!r}"
        )
        phrases[scope] = f"{few}{scope} in group {listing(labels[g] for g in np.flatnonzero(is_left_out[m]))}"
    if phrases:
        message = f"Undefined rates were left out of the comparison: {'; '.join(phrases.values())}."
        warn(message, UndefinedRateWarning)


def _warn_of_small_cells(rates: Floats, counts: Floats, labels: list[Any], name: str) -> None:
    # Where groups tie for an end of the range, the largest of them vouches for it.
    ends = [np.argmax(np.where(rates == end, counts, 0)) for end in (np.nanmin(rates), np.nanmax(rates))]
    if small := [f"{labels[g]!r} ({counts[g]:.0f} rows)" for g in ends if counts[g] < SMALL_CELL]:
        warn(
            f"The {name} is set by a rate that rests on few rows, in group {' and '.join(small)}, so it is "
            f"mostly noise. Pass min_cell_size={SMALL_CELL} to leave such rates out.",
            SmallCellWarning,
        )
