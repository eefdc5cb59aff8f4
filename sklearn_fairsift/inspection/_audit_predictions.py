"""The audit of a log of decisions: are they unfair, by more than noise and by more than you accept?"""

import numpy as np

from .._criteria import favourable_class
from .._data import AnyArray, Floats, Label, UserData
from .._stats import Frequencies, divide_or_nan
from .._validation import draw_seed
from ._audit_data import AuditData
from ._audit_report import AuditReport
from ._evaluation import evaluate
from ._favourable import favourable_labels, favourable_name, merge_favourable, read_scores
from ._long_log import is_lazy
from ._options import AuditOptions
from ._reading import read_audit_data

#: Scores that fall as the decisions rise, by more standard errors than this, are for the other class.
MAX_CONTRARY_Z = 4


def audit_predictions(
    y_true: UserData,
    y_pred: UserData,
    *,
    sensitive_features: UserData = None,
    y_score: UserData = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: UserData = None,
    controls: UserData = None,
    periods: UserData = None,
    group_probabilities: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    reference: Label = None,
    intersectional: bool = True,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    assume_group_only: bool = False,
    task: str = "auto",
    random_state: int | np.random.RandomState | None = None,
) -> AuditReport:
    """Measure how decisions differ between groups, and say whether they meet a requirement.

    It needs no model, and no true labels. If ``y_pred`` is a Dask column, so must the other columns be, and
    only counts leave the workers. Read more in :doc:`/auditing`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels. Without them, only selection rates are compared.
    y_pred : array-like of shape (n_samples,)
        The decisions, or a continuous outcome such as pay or a regressor's predictions.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. With several columns, each alone and their intersections are judged.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        Scores for ``pos_label``, or for each class in sorted order. They add the AUC and the calibration of
        each group, and the gap at other thresholds.
    constraint : str, default=None
        Which gap ``gap`` and ``tolerance`` refer to: ``"equalized_odds"``, ``"demographic_parity"``,
        ``"equal_opportunity"`` or ``"false_positive_rate"``. None means equalized odds, or demographic parity
        for a continuous outcome or without labels.
    tolerance : float, default=None
        The largest gap that you accept. For a continuous outcome with ``controls``, it is in its units.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8. For a continuous outcome, it
        is the ratio of means.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The gap and the status are then of that class alone. The
        classes of a list count as one, against all the others.
    controls : array-like, DataFrame or dict of columns, default=None
        Legitimate factors, such as the grade. The gap, the ratio and the status then compare the groups at
        like values of them. For a continuous outcome, the gap is then a difference in means.
    periods : array-like of shape (n_samples,), default=None
        A date or a label for each row. Dates go by month. It adds ``by_period`` and ``alarm``.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group, which must be calibrated. With ``sensitive_features``
        too, the two are crossed, as a known sex is with a probable race.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. Only their proportions matter: a weight of 2 is one row that counts double.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person, where rows are not independent. Every interval allows for it.
    reference : group, tuple or dict by column, default=None
        The group that ratios are taken against. None is the one with the highest rate.
    intersectional : bool, default=True
        If False, only each column's own groups are compared, as for overlapping yes-or-no columns.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are counted and shown, and not compared.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios. A pass is then ruled out.
    min_group_share : float, default=0.0
        Excuse groups with less than this share of all rows from the comparison. They are still shown.
    assume_group_only : bool, default=False
        Let a pass rest on ``group_probabilities`` saying nothing about the outcome once the group is known.
        By default it must hold for any calibrated probabilities.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` means regression if ``y_true`` has fractions, or if it has over two values and ``y_pred``
        has fractions outside 0 to 1.
    random_state : int, RandomState instance or None, default=None
        Seeds the chance gap. No interval or status depends on it.

    See Also
    --------
    audit : The same for a model, with its leakage.
    compare : Several candidates side by side.

    Examples
    --------
    >>> from sklearn_fairsift import audit_predictions
    >>> hired, sex = [1, 0, 0, 0, 1, 1, 0, 0] * 200, list("ffffmmmm") * 200
    >>> report = audit_predictions(None, hired, sensitive_features=sex, min_ratio=0.8)
    >>> report.impact_ratio, report.status
    (0.5, 'fail')
    """
    favourable = favourable_labels(pos_label)
    options = AuditOptions(
        constraint=constraint,
        tolerance=tolerance,
        min_ratio=min_ratio,
        pos_label=favourable_name(favourable),
        reference=reference,
        intersectional=intersectional,
        missing_groups=missing_groups,
        min_cell_size=min_cell_size,
        min_group_share=min_group_share,
        assume_group_only=assume_group_only,
    )
    if y_score is not None and (is_lazy(y_pred) or isinstance(sample_weight, Frequencies)):
        raise TypeError(
            "y_score cannot be reduced to counts. Leave it out, or compute the Dask columns first."
        )
    data = read_audit_data(
        y_true,
        y_pred,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        clusters=clusters,
        controls=controls,
        periods=periods,
        missing_groups=missing_groups,
        intersectional=intersectional,
        task=task,
        aligned_with={"y_score": y_score},
        known_classes=favourable,
    )
    scores = None if y_score is None else read_scores(y_score, data, favourable)
    categories = getattr(getattr(y_pred, "dtype", None), "categories", ())
    data = merge_favourable(data, favourable, known=categories)
    if scores is not None:
        _check_direction(scores, data, options.pos_label)
    return evaluate(data, options, np.random.default_rng(draw_seed(random_state)), scores)


def _check_direction(scores: Floats, data: AuditData, pos_label: Label) -> None:
    """Refuse scores that plainly fall with the decisions, unless they rise with the true labels."""
    positive = favourable_class(data.classes, pos_label)
    if positive is None:
        positive = len(data.classes) - 1
        scores = scores[:, positive]

    def z_statistic(codes: AnyArray) -> float:
        centred = (codes == positive) - np.mean(codes == positive)
        return float(divide_or_nan(centred @ scores, np.sqrt(centred @ centred) * scores.std()))

    if z_statistic(data.predicted) < -MAX_CONTRARY_Z and not (
        data.true is not None and z_statistic(data.true) > 0
    ):
        raise ValueError(
            f"The rows with the decision {data.classes[positive]!r} have lower scores than the others, and "
            "y_score must be for pos_label. Negate it (for a probability, take it from 1), or set pos_label."
        )
