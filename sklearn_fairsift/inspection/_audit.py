"""The audit of a model: that of its decisions and scores, with its description and its leakage."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from .._data import Label, UserData
from .._validation import draw_seed
from ..metrics._embedding import unwrap
from ._audit_report import AuditReport
from ._cross_validation import out_of_fold
from ._description import describe_model
from ._evaluation import evaluate
from ._favourable import favourable_labels, favourable_name, merge_favourable
from ._leakage import probe_leakage
from ._models import classes_of, favourable_scores, model_output, model_task, model_threshold, require_scores
from ._operating_point import OperatingPoint
from ._options import AuditOptions
from ._reading import read_audit_data


def audit(
    estimator: BaseEstimator,
    X: UserData,
    y: UserData = None,
    *,
    sensitive_features: UserData = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: UserData = None,
    threshold: float | None = None,
    selection_rate: float | None = None,
    cv: UserData = None,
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
    measure_leakage: bool = True,
    random_state: int | np.random.RandomState | None = None,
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
        for a continuous outcome or without labels.
    tolerance : float, default=None
        The largest gap that you accept. For a continuous outcome with ``controls``, it is in its units.
    min_ratio : float, default=None
        The least impact ratio that you accept. The four-fifths rule is 0.8.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The gap and the status are then of that class alone. The
        classes of a list count as one, against all the others.
    threshold : float, default=None
        Audit the decision "the score for ``pos_label`` is at least this" in place of ``predict``. The score
        is from ``predict_proba`` or, failing that, ``decision_function``.
    selection_rate : float, default=None
        Audit the decision that gives ``pos_label`` to this share of these rows, highest scores first. Rows
        that tie at the cut-off are drawn by lot, the same way in every run.
    cv : int or cross-validation splitter, default=None
        Fit a copy of the model on each fold and audit its held-out predictions, so that every row counts. An
        integer gives shuffled folds, which part no cluster and no duplicate rows. The clones of the model
        are given the groups and the clusters if they take them, and not the weights.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    controls : array-like, DataFrame or dict of columns, default=None
        Legitimate factors, such as the grade. The gap, the ratio and the status then compare the groups at
        like values of them. For a continuous outcome, the gap is then a difference in means.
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
        Whether the model is a classifier or a regressor. ``"auto"`` asks the model, and else its predictions.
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
    point = OperatingPoint(threshold, selection_rate)
    task = model_task(estimator, task)
    rng = np.random.default_rng(draw_seed(random_state))
    if cv is None:
        output = model_output(estimator, X, sensitive_features, rng)
    else:
        by_row = {
            "sensitive_features": sensitive_features,
            "group_probabilities": group_probabilities,
            "clusters": clusters,
        }
        output = out_of_fold(estimator, X, y, by_row, cv, rng)

    model_classes = classes_of(estimator)
    data = read_audit_data(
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
    scores = favourable_scores(output, data, favourable)
    data = merge_favourable(data, favourable, known=model_classes, needs_two=point.argument is not None)
    n_tied = 0
    if point.argument is not None:
        data, selection = point.apply(data, require_scores(scores, point, "this model"), options.pos_label)
        threshold = selection.cut
        n_tied = selection.n_tied
    report = evaluate(data, options, rng, None if scores is None else scores.astype(np.float64))

    model = estimator if cv is not None else unwrap(estimator)
    report = replace(
        report,
        model_name=type(model).__name__,
        model_details=describe_model(model, report),
        threshold=threshold,
        n_folds=output.n_folds,
        _operating_point=point,
        _n_tied=n_tied,
    )
    if cv is not None:
        return report
    if threshold is None:
        report = replace(report, threshold=model_threshold(estimator, output, favourable))
    leakage = probe_leakage(estimator if measure_leakage else None, X, data.sample, report, rng)
    return replace(
        report, leakage=leakage.value, max_leakage=leakage.maximum, _leakage_obstacle=leakage.obstacle
    )
