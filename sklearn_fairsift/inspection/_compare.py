"""Is there a less discriminatory model that performs about as well?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer

from .._data import Label, UserData, columns_of, holds_numbers, read_continuous
from .._stats import TAIL
from .._validation import check_number, draw_seed
from ..metrics._embedding import predict_with_groups
from ._audit_report import AuditReport
from ._comparison_report import ComparisonReport, measure_of
from ._description import describe_call
from ._differences import ACCURACIES, changes_by_group, differences, fairness_figures
from ._evaluation import evaluate
from ._favourable import favourable_labels, favourable_name, merge_favourable
from ._models import classes_of, favourable_scores, model_output, model_task, require_scores, score_method
from ._operating_point import OperatingPoint
from ._options import AuditOptions
from ._reading import read_candidates
from ._scoring import Scorer, score_columns
from ._verdict import is_constant


def compare(
    candidates: Mapping[Label, UserData],
    X: UserData,
    y: UserData,
    *,
    sensitive_features: UserData = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: UserData = None,
    threshold: float | None = None,
    selection_rate: float | None = None,
    scoring: str | Scorer | None = None,
    margin: float | None = None,
    max_loss: float = 0.01,
    controls: UserData = None,
    periods: UserData = None,
    reference: Label = None,
    intersectional: bool = True,
    group_probabilities: UserData = None,
    assume_group_only: bool = False,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    task: str = "auto",
    random_state: int | np.random.RandomState | None = None,
) -> ComparisonReport:
    """Say which models are less discriminatory than the first, and perform about as well.

    The candidates decide the same rows, so the intervals for their differences are paired: the noise that
    they share cancels. They also allow for the number of candidates. Pass rows that none was fitted or chosen
    on. Read more in :doc:`/comparing`.

    Parameters
    ----------
    candidates : dict
        Two or more fitted classifiers or regressors, or their predictions, by name. The first is the
        baseline.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features), or None
        Whatever the models' ``predict`` takes. It may be None if every candidate is a set of predictions.
    y : array-like of shape (n_samples,) or None
        True labels or values. Without them, performance is not compared.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity", "false_positive_rate"}, \
default=None
        Which gap to compare. None means equalized odds, or demographic parity for regressors or without
        labels.
    tolerance : float, default=None
        The largest gap that you accept. It gives each candidate a status.
    min_ratio : float, default=None
        The least impact ratio that you accept. If it is given without ``tolerance``, "less discriminatory"
        means a higher ratio, and not a smaller gap.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The gap and the status are then of that class alone. The
        classes of a list count as one, against all the others.
    threshold : float, default=None
        Judge each model where it selects the rows whose score for ``pos_label`` is at least this.
    selection_rate : float, default=None
        Judge each model where it selects this share of these rows, highest scores first. With this or
        ``threshold``, an array of over two distinct numbers is taken as scores, and one of decisions stands.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None means accuracy, or R² for regressors. One that reads probabilities, such
        as ``"roc_auc"``, needs every candidate to be a model.
    margin : float, default=None
        How much of that score, in its own units, a candidate may lose. The whole interval for its loss must
        be within this. None means ``max_loss`` for a named score that is at most 1, and otherwise 0.

    Returns
    -------
    ~sklearn_fairsift.inspection.ComparisonReport
        Print it, show it in a notebook, plot it, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    max_loss : float, default=0.01
        The margin of a score such as accuracy, AUC or R², where ``margin`` is None.
    controls, periods, reference, intersectional
        As in :func:`audit_predictions`. With ``controls`` or ``intersectional=False``, and for a ratio to a
        ``reference``, a difference in fairness is bounded by the candidates' own intervals, which is wider
        than pairing. ``periods`` bear only on the statuses and on ``reports``.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group, as in :func:`audit_predictions`.
    assume_group_only : bool, default=False
        As in :func:`audit_predictions`.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. The scorer must take them.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. Every interval allows for a cluster's rows being alike.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group count in the performance only.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios.
    min_group_share : float, default=0.0
        Leave groups with less than this share of the rows out of the gaps and ratios.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` follows the models or, if there are none, the predictions, as in :func:`audit_predictions`.
    random_state : int, RandomState instance or None, default=None
        Seeds the chance gaps, and any model that predicts at random.

    Examples
    --------
    >>> from sklearn_fairsift import compare
    >>> y, sex = [1, 1, 0, 0, 1, 1, 0, 0] * 200, list("ffffmmmm") * 200
    >>> candidates = {"today": [1, 0, 0, 0, 1, 1, 0, 0] * 200, "new": y}
    >>> compare(candidates, None, y, sensitive_features=sex).alternatives
    ['new']
    """
    if not isinstance(candidates, Mapping) or len(candidates) < 2:
        raise ValueError(
            "candidates must be a dict of two or more models or predictions, with the baseline first."
        )
    check_number("margin", margin, also=[None])
    check_number("max_loss", max_loss, high=1)
    if y is None and (margin is not None or scoring not in (None, *ACCURACIES)):
        raise ValueError("scoring and margin compare the candidates' performance, so they need y.")
    if not (isinstance(scoring, str | None) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer, or its name; got {scoring!r}.")
    get_scorer(scoring)  # it refuses an unknown name before any model predicts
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

    seed = draw_seed(random_state)
    models = {
        name: each for name, each in candidates.items() if hasattr(each, "predict") or hasattr(each, "fit")
    }
    task = _shared_task(models, X, task)
    if point.argument is not None and task == "regression":
        raise ValueError(
            f"{point.argument} is for classifiers. Pass regressors' predictions as arrays of scores."
        )
    predictions = dict(candidates)
    for name, model in models.items():
        predictions[name] = predict_with_groups(model, X, sensitive_features, seed)
    given_scores = _given_scores(predictions, models, point)
    unmerged = read_candidates(
        _with_placeholders(predictions, given_scores, y),
        X,
        y,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        clusters=clusters,
        controls=controls,
        periods=periods,
        missing_groups=missing_groups,
        intersectional=intersectional,
        task=task,
        known_classes=favourable,
        aligned_with={f"candidate {name!r}": scores for name, scores in given_scores.items()},
    )

    known_classes = [label for model in models.values() for label in classes_of(model)]
    data = {}
    reports = {}
    for name, own in unmerged.items():
        rng = np.random.default_rng(seed)
        data[name] = merge_favourable(own, favourable, known_classes, needs_two=point.argument is not None)
        scores = None
        if name in given_scores:
            scores = read_continuous(given_scores[name], f"candidate {name!r}", len(own.sample))
        elif name in models and point.argument is not None:
            output = model_output(models[name], X, sensitive_features, rng)
            scores = require_scores(favourable_scores(output, own, favourable), point, repr(name))
        if scores is None:
            reports[name] = replace(evaluate(data[name], options, rng), model_name=str(name))
        else:
            data[name], selection = point.apply(data[name], scores, options.pos_label)
            reports[name] = replace(
                evaluate(data[name], options, rng),
                model_name=str(name),
                threshold=selection.cut,
                _operating_point=point,
                _n_tied=selection.n_tied,
            )

    first, *others = data
    baseline = reports[first]
    tail = TAIL / len(others)
    records = {name: _own_figures(report) for name, report in reports.items()}
    for name in others:
        records[name] |= differences(data[first], data[name], baseline, reports[name], tail)
    table = pd.DataFrame(records.values(), pd.Index(list(records), name="candidate", tupleize_cols=False))

    scoring = scoring or ("r2" if baseline.task == "regression" else "accuracy")
    score_name = scoring if isinstance(scoring, str) else "score"
    if y is not None and f"{score_name}_difference" not in table:
        are_merged = data[first].classes != unmerged[first].classes
        scorable = {} if are_merged else models  # a model's own scores are of the unmerged classes
        columns = score_columns(
            score_name, scoring, data, scorable, X, sensitive_features, seed=seed, tail=tail
        )
        table = table.assign(**columns)
    if margin is None:
        is_at_most_one = isinstance(scoring, str) and not scoring.startswith("neg_")
        margin = max_loss if is_at_most_one else 0.0

    if measure_of(baseline) == "gap":
        is_fairer = table["gap_difference_high"] < 0
        is_worse = table["gap_difference_low"] > 0
    else:
        is_fairer = table["impact_ratio_difference_low"] > 0
        is_worse = table["impact_ratio_difference_high"] < 0
    table["fairer"] = [
        fairer and not is_constant(report) for fairer, report in zip(is_fairer, reports.values(), strict=True)
    ]
    table["worse"] = is_worse
    if y is not None:
        table["comparable"] = table[f"{score_name}_difference_low"] >= -margin
    return ComparisonReport(
        table=table,
        changes={name: changes_by_group(data[first], data[name], baseline) for name in others},
        reports=reports,
        parameters={name: describe_call(model) for name, model in models.items()},
        scoring=score_name,
        margin=margin,
    )


def _shared_task(models: Mapping[Label, BaseEstimator], X: UserData, task: str) -> str:
    """The task that was named, or that the models agree on."""
    for name, model in models.items():
        if X is None:
            raise ValueError(f"Candidate {name!r} is a model, so X is needed.")
        own = model_task(model)
        if task == "auto":
            task = own
        elif own not in ("auto", task):
            raise TypeError(f"Candidate {name!r} is for {own}, and the comparison is of {task}.")
    return task


def _given_scores(
    predictions: Mapping[Label, UserData], models: Mapping[Label, BaseEstimator], point: OperatingPoint
) -> dict[Label, UserData]:
    """The candidates that are arrays of scores. Refuse an operating point that cannot apply."""
    if point.argument is None:
        return {}
    columns = {
        name: columns_of(values, f"candidate {name!r}")[0]
        for name, values in predictions.items()
        if name not in models
    }
    scores = {
        name: predictions[name]
        for name, column in columns.items()
        if holds_numbers(column) and len(pd.unique(column.values)) > 2
    }
    if not scores and not models:
        raise ValueError(
            f"{point.argument} needs models or their scores, and every candidate holds decisions."
        )
    methods = {score_method(model) for model in models.values()} - {None}
    if point.threshold is not None and len(methods) > 1:
        raise ValueError(
            "threshold would cut some candidates' predict_proba and others' decision_function, which are on "
            "different scales. Pass selection_rate."
        )
    return scores


def _with_placeholders(
    predictions: Mapping[Label, UserData], given_scores: Mapping[Label, UserData], y: UserData
) -> dict[Label, UserData]:
    """Scores make decisions once the classes are known. Until then, any labels of those classes stand in."""
    if not given_scores:
        return dict(predictions)
    labels = [values for name, values in predictions.items() if name not in given_scores]
    nobody = np.zeros(len(next(iter(given_scores.values()))), dtype=bool)
    placeholder = y if y is not None else next(iter(labels), nobody)
    return {name: placeholder if name in given_scores else values for name, values in predictions.items()}


def _own_figures(report: AuditReport) -> dict[str, object]:
    figures = {}
    if report.has_labels:
        figures = {
            name: getattr(report, name) for name in (["r2"] if report.task == "regression" else ACCURACIES)
        }
    if report.has_favourable_class:
        figures["selection_rate"] = report.selection_rate
    for row in map(report._figure, fairness_figures(report)):
        figures |= row.columns()
    return figures | {"status": report.status}
