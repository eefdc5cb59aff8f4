"""Are decisions unfair, by more than noise and by more than you accept?"""

from typing import Any

import numpy as np

from .._criteria import get_criterion
from .._validation import check_number, warn
from ..exceptions import AmbiguousInputWarning
from ..metrics._embedding import unwrap
from ..metrics._mutual_information import make_rng
from ..metrics._probe_data import draw
from . import _models
from ._classification import ClassifierAudit
from ._dask_log import is_lazy
from ._disparity import Exclusion
from ._log import Log, Question
from ._reading import read_log, read_scores
from ._regression import regression_findings
from ._report import AuditReport
from ._status import Requirement


def audit_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    y_score: Any = None,
    sample_weight: Any = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    task: str = "auto",
    random_state: Any = None,
) -> AuditReport:
    """Measure how decisions differ between groups, and say whether they meet a requirement.

    It needs no model, and no true labels. If ``y_pred`` is a Dask column, so must the labels, groups and
    weights be, and only counts leave the workers. Read more in :doc:`/auditing`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels. Without them, only selection rates are compared.
    y_pred : array-like of shape (n_samples,)
        The decisions, or a regressor's predictions.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections, and each also gets a table of its own.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        In place of ``sensitive_features``, each row's probability of being in each group. They are assumed
        to be calibrated, and to say nothing about the outcome once the group is known.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        Scores for ``pos_label``, or for each class in sorted order. They add the AUC and the calibration of
        each group, and the gap at other thresholds.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. Only their proportions matter: a weight of 2 is one row that counts double, not two
        rows.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity"}, default=None
        Which gap ``gap`` and ``tolerance`` refer to. None means equalized odds, or demographic parity if
        there are no labels.
    tolerance : float, default=None
        The largest gap that you accept.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8.
    pos_label : label, default=None
        The favourable outcome. None means the greater of two classes or, among more, the one that sets the
        gap.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are counted and shown, and not compared.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios.
    min_group_share : float, default=0.0
        Leave groups with less than this share of a table's rows out of the gaps and ratios. They are still
        shown.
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
    question = Question(
        constraint, pos_label, Requirement(tolerance, min_ratio), Exclusion(min_cell_size, min_group_share)
    )
    if is_lazy(y_pred) and y_score is not None:
        raise TypeError(
            "y_score cannot be reduced to counts. Leave it out, or compute the Dask columns first."
        )
    log = read_log(
        y_true,
        y_pred,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        missing_groups=missing_groups,
        task=task,
        aligned_with={"y_score": y_score},
        known_classes=[] if pos_label is None else [pos_label],
    )
    return AuditReport(**findings_of(log, question, y_score, make_rng(random_state)))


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
    group_probabilities: Any = None,
    sample_weight: Any = None,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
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
        Each row's group. Several columns mean their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity"}, default=None
        Which gap ``gap`` and ``tolerance`` refer to. None means equalized odds, or demographic parity for a
        regressor or without labels.
    tolerance : float, default=None
        The largest gap that you accept.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8.
    pos_label : label, default=None
        The favourable outcome. None means the greater of two classes or, among more, the one that sets the
        gap.
    threshold : float, default=None
        Audit the decision "the score for ``pos_label`` is at least this" in place of ``predict``. The score
        is from ``predict_proba`` or, failing that, ``decision_function``.
    cv : int or cross-validation splitter, default=None
        Fit a copy of the model on each fold and audit its held-out predictions, so that every row counts. An
        integer gives shuffled folds. The copies are given the groups if they take them, and not the weights.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        In place of ``sensitive_features``, as in :func:`audit_predictions`.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. The leakage is not weighted.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are counted and shown, and not compared.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios.
    min_group_share : float, default=0.0
        Leave groups with less than this share of a table's rows out of the gaps and ratios. They are still
        shown.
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
    question = Question(
        constraint, pos_label, Requirement(tolerance, min_ratio), Exclusion(min_cell_size, min_group_share)
    )
    check_number("threshold", threshold, low=-np.inf, strict=True, also=[None])
    task, rng = _models.task_of(estimator), make_rng(random_state)
    if cv is None:
        output = _models.output_of(estimator, X, sensitive_features, rng)
    else:
        output = _models.out_of_fold(estimator, X, y, sensitive_features, cv, rng)
    if threshold is not None:
        output = _models.at_threshold(output, threshold, pos_label)
    log = read_log(
        y,
        output.predicted,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        missing_groups=missing_groups,
        task=task,
        y_name="y",
        aligned_with={"X": X},
        known_classes=np.asarray(getattr(estimator, "classes_", ())).tolist(),
    )
    scores = _scores_in_order(output.scores, log.classes)
    found = findings_of(log, question, scores, rng)
    if cv is not None:
        found |= {"model_name": type(estimator).__name__, "n_folds": output.n_folds, "threshold": threshold}
        return AuditReport(**found, _why_no_leakage="not measured out of fold")
    found["model_name"] = type(unwrap(estimator)).__name__
    found["threshold"] = _models.threshold_of(estimator) if threshold is None else threshold
    if found["threshold"] is None and scores is not None and _decides_at_half(scores, log):
        found["threshold"] = 0.5
    probed, criterion = estimator if measure_leakage else None, get_criterion(found["constraint"])
    found |= _models.leakage_findings(probed, X, log, criterion, found.get("pos_label"), draw(rng))
    return AuditReport(**found)


def findings_of(log: Log, question: Question, y_score: Any, rng: np.random.Generator) -> dict[str, Any]:
    """The fields of a report that do not depend on a model."""
    found = {
        "n_rows": log.count(),
        "has_labels": log.true is not None,
        "is_weighted": log.weights is not None,
        **vars(question.requirement),
        **vars(question.exclusion),
    }
    if log.classes is None:
        if y_score is not None:
            raise ValueError("y_score is for a classifier, and y_pred holds a regressor's predictions.")
        return found | regression_findings(log, question)
    classifier, scores = ClassifierAudit(log, question), None
    if y_score is not None:
        scores = read_scores(y_score, log, classifier.positive, question.pos_label)
        selected = log.predicted == classifier.positive
        if 0 < selected.mean() < 1 and scores[selected].mean() < scores[~selected].mean():
            warn(
                f"The rows with the decision {log.classes[classifier.positive]!r} have lower scores than the "
                "others. y_score must be for pos_label: negate it, or set pos_label.",
                AmbiguousInputWarning,
            )
    return found | classifier.findings(scores, rng)


def _scores_in_order(scores: Any, classes: list[Any] | None) -> Any:
    """A column for each class, or None if the model never met one of them."""
    known = [] if scores is None else scores.columns.tolist()
    if classes is None or not set(classes) <= set(known):
        return None
    return scores.to_numpy()[:, [known.index(label) for label in classes]]


def _decides_at_half(scores: Any, log: Log) -> bool:
    is_probability = scores.shape[1] == 2 and np.allclose(scores.sum(axis=1), 1)
    return is_probability and np.array_equal(scores[:, 1] > 0.5, log.predicted == 1)
