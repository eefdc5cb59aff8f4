"""What an audit asks of a model: its decisions, its scores, its threshold and its leakage."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._criteria import UNCOMPARED, Criterion, positive_class
from .._data import as_array, sensitive_columns_of
from ..metrics._embedding import embedding_of, layers_of, predict_with_groups, transformers_in
from ..metrics._mutual_information import MIN_ROWS, mutual_information
from ..metrics._probe_data import as_embedding, conditional_entropy, draw
from ._log import Log


class Output(NamedTuple):
    """A model's predictions and, if it has them, its scores, with a column named for each class."""

    predicted: Any
    scores: pd.DataFrame | None = None
    n_folds: int | None = None


def task_of(estimator: Any) -> str:
    if not hasattr(estimator, "predict"):
        raise TypeError(
            f"estimator must be a fitted classifier or regressor; got a {type(estimator).__name__}. Put a "
            "transformer in a Pipeline with one, or pass it to audit_embedding."
        )
    if not isinstance(estimator, BaseEstimator):
        return "auto"
    return (
        "regression" if is_regressor(estimator) else "classification" if is_classifier(estimator) else "auto"
    )


def output_of(estimator: Any, X: Any, sensitive_features: Any, rng: np.random.Generator) -> Output:
    predicted = predict_with_groups(estimator, X, sensitive_features, draw(rng))
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    if not methods or not hasattr(estimator, "classes_"):
        return Output(predicted)
    scores = as_array(predict_with_groups(estimator, X, sensitive_features, draw(rng), methods[0]))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    # One against one gives a column for each pair of classes, and some losses give infinite scores.
    if scores.shape[1:] != (len(estimator.classes_),) or not np.isfinite(scores).all():
        return Output(predicted)
    return Output(predicted, pd.DataFrame(scores, columns=estimator.classes_))


def out_of_fold(
    estimator: Any, X: Any, y: Any, sensitive_features: Any, cv: Any, rng: np.random.Generator
) -> Output:
    """Each row's output from a copy of the model that was fitted on the other folds."""
    if y is None:
        raise ValueError("cv fits copies of the model, so it needs y.")
    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    if isinstance(cv, int | np.integer):  # a log is often sorted, by date or by group
        splitter = type(splitter)(cv, shuffle=True, random_state=draw(rng))
    folds = list(splitter.split(X, y))
    order = np.concatenate([test for _, test in folds])
    if not np.array_equal(np.sort(order), np.arange(len(y))):
        raise ValueError("cv must put each row in exactly one test fold, as KFold does.")
    if sensitive_features is not None:
        columns = sensitive_columns_of(sensitive_features, len(y))
        if isinstance(sensitive_features, Mapping):
            sensitive_features = pd.DataFrame({column.name: column.values for column in columns})
    outputs = []
    for fold in folds:
        (X_train, y_train, groups), (X_test, _, test_groups) = (
            [None if part is None else _safe_indexing(part, rows) for part in (X, y, sensitive_features)]
            for rows in fold
        )
        options = (
            {"sensitive_features": groups} if groups is not None and _fit_takes_groups(estimator) else {}
        )
        outputs.append(output_of(clone(estimator).fit(X_train, y_train, **options), X_test, test_groups, rng))
    back, parts = np.argsort(order), [output.scores for output in outputs]
    scores = (
        None if any(part is None for part in parts) else pd.concat(parts).iloc[back].reset_index(drop=True)
    )
    if scores is not None and scores.isna().any(axis=None):  # a fold lacked a class
        scores = None
    return Output(
        np.concatenate([as_array(output.predicted) for output in outputs])[back], scores, len(folds)
    )


def at_threshold(output: Output, threshold: float, pos_label: Any) -> Output:
    """The output if ``pos_label`` were predicted wherever its score is at least the threshold."""
    if output.scores is None or output.scores.shape[1] != 2:
        raise ValueError(
            "threshold needs a classifier of two classes, with predict_proba or decision_function."
        )
    scores = output.scores.sort_index(axis=1)
    positive = positive_class(scores.columns.tolist(), pos_label)
    selected = scores.iloc[:, positive].to_numpy() >= threshold
    return output._replace(predicted=scores.columns.to_numpy()[np.where(selected, positive, 1 - positive)])


def threshold_of(estimator: Any) -> float | None:
    """The threshold that the model was given or tuned to, through any searches and Pipelines."""
    layers = layers_of(estimator)
    for layer in layers:
        if isinstance(layer, TunedThresholdClassifierCV):
            return float(layer.best_threshold_)
        if isinstance(layer, FixedThresholdClassifier):
            on_probability = layer.response_method != "decision_function" and hasattr(layer, "predict_proba")
            return (0.5 if on_probability else 0.0) if layer.threshold == "auto" else float(layer.threshold)
    return threshold_of(layers[-1][-1]) if isinstance(layers[-1], Pipeline) else None


def leakage_findings(
    estimator: Any, X: Any, log: Log, criterion: Criterion, pos_label: Any, seed: int
) -> dict[str, Any]:
    """The leakage and its ceiling, within the classes that the criterion compares, or why there is none.

    Without an estimator, only the ceiling is found.
    """
    if log.groups.members.ndim == 2:
        return {"_why_no_leakage": "probes need known groups"}
    strata = np.zeros(len(log.predicted), dtype=np.intp)
    if criterion.needs_labels:
        strata = criterion.strata(log.classes or [], pos_label)[log.true]
    rows = np.flatnonzero((strata != UNCOMPARED) & ~log.groups.is_unknown)
    groups, strata = log.groups.members[rows], strata[rows]
    found = {"max_leakage": conditional_entropy(groups, strata) if len(rows) else np.nan}
    if estimator is None:
        return found | {"_why_no_leakage": "not measured"}
    if not transformers_in(estimator):
        return found | {"_why_no_leakage": "the model has no embedding"}
    if len(rows) < max(MIN_ROWS, 2 * len(log.groups.index)) or np.ptp(groups) == 0:
        return found | {"_why_no_leakage": "too few rows to train a probe"}
    Z = embedding_of(estimator, X)
    try:
        checked = as_embedding(Z)
    except (TypeError, ValueError):
        return found | {"_why_no_leakage": "the model's input is not a table of finite numbers"}
    Z = Z if len(rows) == len(log.predicted) else checked[rows]
    return found | {"leakage": mutual_information(Z, pd.Categorical(groups), y=strata, random_state=seed)}


def _fit_takes_groups(estimator: Any) -> bool:
    if any(
        name.endswith("sensitive_columns") and value is not None
        for name, value in estimator.get_params().items()
    ):
        return False
    if has_fit_parameter(estimator, "sensitive_features"):
        return True
    is_routed = get_config()["enable_metadata_routing"]
    return is_routed and bool(get_routing_for_object(estimator).consumes("fit", ["sensitive_features"]))
