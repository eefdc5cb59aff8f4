"""Are decisions unfair, by more than noise and by more than you accept?"""

from typing import Any

import numpy as np

from .._criteria import get_criterion
from .._data import label_order
from .._stats import Frequencies
from .._validation import check_number, draw_seed
from ._assembly import findings_of
from ._favourable import are_probabilities, favourable_labels, favourable_name, merge_favourable, merge_scores
from ._long_log import is_lazy
from ._outcomes import Outcomes, Question
from ._reading import read_log
from ._report import AuditReport


def audit_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    y_score: Any = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
    controls: Any = None,
    periods: Any = None,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    reference: Any = None,
    intersectional: bool = True,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    assume_group_only: bool = False,
    task: str = "auto",
    random_state: Any = None,
) -> AuditReport:
    """Measure how decisions differ between groups, and say whether they meet a requirement.

    It needs no model, and no true labels. If ``y_pred`` is a Dask column, so must the other columns be, and
    only counts leave the workers. Read more in :doc:`/auditing`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels. Without them, only selection rates are compared.
    y_pred : array-like of shape (n_samples,)
        The decisions, or amounts such as pay or a regressor's predictions.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. With several columns, each alone and their intersections are judged.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        Scores for ``pos_label``, or for each class in sorted order. They add the AUC and the calibration of
        each group, and the gap at other thresholds.
    constraint : str, default=None
        Which gap ``gap`` and ``tolerance`` refer to: ``"equalized_odds"``, ``"demographic_parity"``,
        ``"equal_opportunity"`` or ``"false_positive_rate"``. None means equalized odds, or demographic parity
        for amounts or without labels.
    tolerance : float, default=None
        The largest gap that you accept. For amounts with ``controls``, it is in their units.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The classes of a list count as one, against all the others.
    controls : array-like, DataFrame or dict of columns, default=None
        Legitimate factors, such as the grade. The gap, the ratio and the status then compare the groups at
        like values of them. For amounts, the gap becomes the adjusted difference in means.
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
    question = Question.of(
        constraint=constraint,
        pos_label=favourable_name(favourable),
        tolerance=tolerance,
        min_ratio=min_ratio,
        min_cell_size=min_cell_size,
        min_group_share=min_group_share,
        reference=reference,
        assume_group_only=assume_group_only,
        intersectional=intersectional,
        missing_groups=missing_groups,
    )
    if y_score is not None and (is_lazy(y_pred) or isinstance(sample_weight, Frequencies)):
        raise TypeError(
            "y_score cannot be reduced to counts. Leave it out, or compute the Dask columns first."
        )
    outcomes = read_log(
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
    y_score = merge_scores(y_score, outcomes, favourable)
    categories = getattr(getattr(y_pred, "dtype", None), "categories", ())
    outcomes = merge_favourable(outcomes, favourable, known=categories)
    rng = np.random.default_rng(draw_seed(random_state))
    return AuditReport(**findings_of(outcomes, question, y_score, rng))


def audit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    cv: Any = None,
    controls: Any = None,
    periods: Any = None,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    reference: Any = None,
    intersectional: bool = True,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    assume_group_only: bool = False,
    task: str = "auto",
    measure_leakage: bool = True,
    random_state: Any = None,
) -> AuditReport:
    """Measure a model's accuracy and fairness, and say whether it meets a requirement.

    This is :func:`audit_predictions` on the model's predictions and scores, with the leakage of its
    embedding. Pass rows that the model was neither fitted nor chosen on, or use ``cv``: on its own rows a
    model looks fairer than it is.

    Parameters
    ----------
    estimator : fitted classifier or regressor, Pipeline or search
        Anything with ``predict``. If that takes ``sensitive_features``, as fairlearn's ``ThresholdOptimizer``
        does, it is given them.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Whatever ``estimator.predict`` takes.
    y : array-like of shape (n_samples,), default=None
        True labels. Without them, only selection rates are compared.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. With several columns, each alone and their intersections are judged.
    constraint : str, default=None
        Which gap ``gap`` and ``tolerance`` refer to: ``"equalized_odds"``, ``"demographic_parity"``,
        ``"equal_opportunity"`` or ``"false_positive_rate"``. None means equalized odds, or demographic parity
        for amounts or without labels.
    tolerance : float, default=None
        The largest gap that you accept. For amounts with ``controls``, it is in their units.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The classes of a list count as one, against all the others.
    threshold : float, default=None
        Audit the decision "the score for ``pos_label`` is at least this" in place of ``predict``. The score
        is from ``predict_proba`` or, failing that, ``decision_function``.
    cv : int or cross-validation splitter, default=None
        Fit a copy of the model on each fold and audit its held-out predictions, so that every row counts. An
        integer gives shuffled folds, which part no cluster and no copies of a row. The copies of the model
        are given the groups and the clusters if they take them, and not the weights.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    controls : array-like, DataFrame or dict of columns, default=None
        Legitimate factors, such as the grade. The gap, the ratio and the status then compare the groups at
        like values of them. For amounts, the gap becomes the adjusted difference in means.
    periods : array-like of shape (n_samples,), default=None
        A date or a label for each row. Dates go by month. It adds ``by_period`` and ``alarm``.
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
        Whether the model gives classes or amounts. ``"auto"`` asks the model, and else its predictions.
    measure_leakage : bool, default=True
        Whether to probe the model's embedding, which takes a few seconds. It is not measured with ``cv``.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the chance gap, the probes and a model that predicts at random.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from sklearn_fairsift import audit
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> features = X.select_dtypes("number")
    >>> model = HistGradientBoostingClassifier(random_state=0).fit(features[:5000], y[:5000])
    >>> report = audit(model, features[5000:], y[5000:], sensitive_features=X["sex"][5000:])
    >>> report.verdict
    'The groups differ by more than noise: the ... rate is higher for Male than for Female, by at least ...'
    """
    favourable = favourable_labels(pos_label)
    question = Question.of(
        constraint=constraint,
        pos_label=favourable_name(favourable),
        tolerance=tolerance,
        min_ratio=min_ratio,
        min_cell_size=min_cell_size,
        min_group_share=min_group_share,
        reference=reference,
        assume_group_only=assume_group_only,
        intersectional=intersectional,
        missing_groups=missing_groups,
    )
    # These import most of scikit-learn, which the audit of a log does without.
    from ..metrics._embedding import unwrap
    from . import _models

    check_number("threshold", threshold, low=-np.inf, strict=True, also=[None])
    task, rng = _models.task_of(estimator, task), np.random.default_rng(draw_seed(random_state))
    if cv is None:
        output = _models.output_of(estimator, X, sensitive_features, rng)
    else:
        by_row = {
            "sensitive_features": sensitive_features,
            "group_probabilities": group_probabilities,
            "clusters": clusters,
        }
        output = _models.out_of_fold(estimator, X, y, by_row, cv, rng)
    if threshold is not None:
        output = _models.at_threshold(output, threshold, question.pos_label)
    model_classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
    outcomes = read_log(
        y,
        output.predicted,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        clusters=clusters,
        controls=controls,
        periods=periods,
        missing_groups=missing_groups,
        intersectional=intersectional,
        task=task,
        y_name="y",
        aligned_with={"X": X},
        known_classes=model_classes,
    )
    scores = _scores_in_order(output.scores, outcomes.classes)
    if len(favourable) > 1 and scores is not None and not are_probabilities(scores):
        scores = None
    y_score = merge_scores(scores, outcomes, favourable)
    outcomes = merge_favourable(outcomes, favourable, known=model_classes)
    found = findings_of(outcomes, question, y_score, rng, is_models=True)
    if cv is not None:
        found |= {"model_name": type(estimator).__name__, "n_folds": output.n_folds, "threshold": threshold}
        return AuditReport(**found, _why_no_leakage="not measured out of fold")
    found["model_name"] = type(unwrap(estimator)).__name__
    found["threshold"] = _models.threshold_of(estimator) if threshold is None else threshold
    if found["threshold"] is None and scores is not None and _decides_at_half(scores, outcomes):
        found["threshold"] = 0.5
    if not intersectional and outcomes.sample.groups.attributes:
        return AuditReport(**found, _why_no_leakage="not measured for overlapping columns")
    probed, criterion = estimator if measure_leakage else None, get_criterion(found["constraint"])
    found |= _models.leakage_findings(probed, X, outcomes.sample, criterion, found.get("pos_label"), rng)
    return AuditReport(**found)


def _scores_in_order(scores: Any, classes: list[Any] | None) -> Any:
    """A column for each class, or None if the model never met one of them."""
    places = (
        {} if scores is None else {label_order(label): j for j, label in enumerate(scores.columns.tolist())}
    )
    if classes is None or not places.keys() >= set(map(label_order, classes)):
        return None
    return scores.to_numpy()[:, [places[label_order(label)] for label in classes]]


def _decides_at_half(scores: Any, outcomes: Outcomes) -> bool:
    is_probability = scores.shape[1] == 2 and np.allclose(scores.sum(axis=1), 1)
    return is_probability and np.array_equal(scores[:, 1] > 0.5, outcomes.predicted == 1)
