"""How far the groups' rates differ: gaps under each constraint, and the impact ratio."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._criteria import EQUALIZED_ODDS, IMPACT_RATIO, Criterion, get_criterion, with_absent_class
from .._data import (
    SMALL_CELL,
    Codes,
    Floats,
    Groups,
    Label,
    Mask,
    Sample,
    UserData,
    classes_needed,
    match_predictions,
    read_sample,
)
from .._stats import ContingencyTable, RateDefinitions, largest_gap, smallest_ratio
from .._validation import check_number, check_option, listing, warn
from ..exceptions import SmallCellWarning, UndefinedRateWarning

#: A warning that named more rates than this would not be read.
MAX_NAMED_RATES = 10


class GroupArguments(NamedTuple):
    """The user's arguments of these names."""

    sensitive_features: UserData
    group_probabilities: UserData
    missing_groups: str
    intersectional: bool


class _ComparedGroups(NamedTuple):
    """Groups that are compared among themselves. The arrays are (rates, groups)."""

    #: NaN where a rate is left out.
    values: Floats
    counts: Floats
    group_labels: list[Label]


def fairness_gap(
    y_true: UserData,
    y_pred: UserData,
    *,
    sensitive_features: UserData = None,
    constraint: str = "equalized_odds",
    pos_label: Label = None,
    sample_weight: UserData = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: UserData = None,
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
        and False, 0 and 1, or -1 and 1. Among three or more classes, only its rates are then compared.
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
    grouping = GroupArguments(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(
        get_criterion(constraint), y_true, y_pred, grouping, pos_label, sample_weight, min_cell_size
    )


def impact_ratio(
    y_pred: UserData,
    *,
    sensitive_features: UserData = None,
    pos_label: Label = None,
    sample_weight: UserData = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: UserData = None,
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
    grouping = GroupArguments(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(IMPACT_RATIO, None, y_pred, grouping, pos_label, sample_weight, min_cell_size)


def max_equalized_odds_difference(
    y_true: UserData,
    y_pred: UserData,
    *,
    sensitive_features: UserData = None,
    sample_weight: UserData = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    group_probabilities: UserData = None,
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
    grouping = GroupArguments(sensitive_features, group_probabilities, missing_groups, intersectional)
    return disparity(EQUALIZED_ODDS, y_true, y_pred, grouping, None, sample_weight, min_cell_size)


def read_decisions(
    y_true: UserData,
    y_pred: UserData,
    sensitive_features: UserData,
    *,
    known_classes: Sequence[Label] = (),
    y_name: str = "y_true",
    aligned_with: dict[str, UserData] | None = None,
    **options: UserData,
) -> tuple[Sample, Codes]:
    """The rows, and their decisions as codes of the same classes. Without labels, the decisions stand in.

    ``known_classes`` are a model's, or the positive one: rows that are all alike do not show them.
    ``options`` go to ``read_sample``.
    """
    options["aligned_with"] = {"y_pred": y_pred} | (aligned_with or {})
    if y_true is None:
        sample = read_sample(None, y_pred, sensitive_features, y_name="y_pred", **options)
        true = predicted = sample.labels
        seen = sample.classes.tolist()
    else:
        sample = read_sample(None, y_true, sensitive_features, y_name=y_name, **options)
        true, predicted, seen = match_predictions(sample.labels, sample.classes, y_pred)
    classes = with_absent_class(seen, known_classes)
    if classes != seen:
        true = predicted = predicted + classes.index(seen[0])
    dtype = object if isinstance(classes[0], str) else None
    return replace(sample, labels=true, classes=np.array(classes, dtype=dtype)), predicted


def disparity(
    criterion: Criterion,
    y_true: UserData,
    y_pred: UserData,
    grouping: GroupArguments,
    pos_label: Label,
    sample_weight: UserData,
    min_cell_size: int,
) -> float:
    """The gap or the ratio under any criterion. Of several sensitive columns taken apart, the worst."""
    check_option("intersectional", grouping.intersectional, (True, False))
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    if y_true is None and criterion.needs_labels:
        raise ValueError(f"{criterion.name} compares errors, so it needs the labels, but y_true is None.")
    reason = (
        f"The constraint {criterion.name!r} compares the groups within classes. For a continuous target, bin "
        "it and the predictions, or use audit with task='regression'."
    )
    with classes_needed(reason if criterion.needs_labels else None):
        sample, predicted = read_decisions(
            y_true,
            y_pred,
            grouping.sensitive_features,
            group_probabilities=grouping.group_probabilities,
            missing_groups=grouping.missing_groups,
            overlapping=not grouping.intersectional,
            sample_weight=sample_weight,
            known_classes=[pos_label],
        )
    classes = sample.classes.tolist()
    definitions = RateDefinitions.from_criterion(criterion.of_class(pos_label), classes, pos_label)
    columns = sample.groups.compared(grouping.intersectional)

    def rates_of(groups: Groups) -> _ComparedGroups:
        table = ContingencyTable.from_outputs(replace(sample, groups=groups), predicted, len(classes))
        _, counts = table.rate_sums(definitions, table.frequencies.counts)
        values = np.where(counts >= min_cell_size, table.rate_values(definitions), np.nan)
        if len(columns) == 1:
            return _ComparedGroups(values, counts, groups.labels)
        return _ComparedGroups(values, counts, [(groups.names[0], label) for label in groups.labels])

    tables = [rates_of(groups) for groups in columns]
    figure_of = smallest_ratio if criterion.by_ratio else largest_gap
    figures = np.array([figure_of(table.values) for table in tables])
    if np.isnan(figures).all():
        cause = f"No two groups both have min_cell_size={min_cell_size} rows in a class, so the gap is NaN."
        if criterion.by_ratio and np.isfinite(tables[0].values).sum() > 1:
            cause = "Nobody is selected, so the ratio is NaN. Check pos_label."
        warn(cause, UndefinedRateWarning)
        return np.nan
    for table in tables:
        _warn_of_left_out(np.isnan(table.values), table.group_labels, definitions, classes, min_cell_size)

    worst = np.nanargmin(figures) if criterion.by_ratio else np.nanargmax(figures)
    parity = 1 if criterion.by_ratio else 0
    if figures[worst] != parity:
        table = tables[worst]
        rate = [figure_of(values[None]) for values in table.values].index(figures[worst])
        name = "ratio" if criterion.by_ratio else "gap"
        _warn_of_small_cells(table.values[rate], table.counts[rate], table.group_labels, name)
    return float(figures[worst])


def _warn_of_left_out(
    is_left_out: Mask,
    group_labels: list[Label],
    definitions: RateDefinitions,
    classes: list[Label],
    min_cell_size: int,
) -> None:
    few = "no rows" if min_cell_size == 1 else f"under min_cell_size={min_cell_size} rows"
    phrases = {}
    for rate in np.flatnonzero(is_left_out.any(axis=1))[:MAX_NAMED_RATES]:
        kind, positive = definitions.names[rate]
        scope = _scope_of_rate(kind, positive, classes)
        groups = listing(group_labels[group] for group in np.flatnonzero(is_left_out[rate]))
        phrases[scope] = f"{few}{scope} in group {groups}"
    if phrases:
        message = f"Undefined rates were left out of the comparison: {'; '.join(phrases.values())}."
        warn(message, UndefinedRateWarning)


def _scope_of_rate(kind: str, positive: int, classes: list[Label]) -> str:
    """Which rows a rate rests on, as words that follow "rows"."""
    if kind == "selection_rate":
        return ""
    if kind == "tpr":
        return f" of class {classes[positive]!r}"
    if len(classes) == 2:
        return f" of class {classes[1 - positive]!r}"
    return f" outside {classes[positive]!r}"


def _warn_of_small_cells(rates: Floats, counts: Floats, group_labels: list[Label], name: str) -> None:
    # Where groups tie for an end of the range, the largest of them vouches for it.
    ends = [np.argmax(np.where(rates == end, counts, 0)) for end in (np.nanmin(rates), np.nanmax(rates))]
    if small := [
        f"{group_labels[end]!r} ({counts[end]:.0f} rows)" for end in ends if counts[end] < SMALL_CELL
    ]:
        warn(
            f"The {name} is set by a rate that rests on few rows, in group {' and '.join(small)}, so it is "
            f"mostly noise. Pass min_cell_size={SMALL_CELL} to leave such rates out.",
            SmallCellWarning,
        )
