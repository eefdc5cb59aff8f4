"""What an audit asks of a model: its task, its decisions, its scores and its threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._criteria import favourable_class
from .._data import AnyArray, Label, UserData, as_array, label_order
from ..metrics._embedding import layers_of, predict_with_groups
from ._audit_data import AuditData
from ._favourable import are_probabilities, is_among
from ._operating_point import OperatingPoint

#: Scores in single precision may lie this far on the wrong side of their threshold.
ROUNDING = 1e-6
_TASKS = {"classifier": "classification", "regressor": "regression"}


class ModelOutput(NamedTuple):
    """A model's predictions and, if it has them, its scores, with a column named for each class."""

    predicted: UserData
    scores: pd.DataFrame | None = None
    n_folds: int | None = None


def model_task(estimator: BaseEstimator, task: str = "auto") -> str:
    """The task that was given, or else the one that the model declares, if it does."""
    if not hasattr(estimator, "predict"):
        raise TypeError(
            f"estimator must be a fitted classifier or regressor; got a {type(estimator).__name__}. Put a "
            "transformer in a Pipeline with one, or pass it to audit_embedding."
        )
    try:
        kind = get_tags(estimator).estimator_type
    except AttributeError:
        kind = getattr(estimator, "_estimator_type", None)
    return _TASKS.get(str(kind), task) if task == "auto" else task


def classes_of(estimator: BaseEstimator) -> list[Label]:
    return np.asarray(getattr(estimator, "classes_", ())).tolist()


def score_method(estimator: BaseEstimator) -> str | None:
    return next((name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)), None)


def model_output(
    estimator: BaseEstimator, X: UserData, sensitive_features: UserData, rng: np.random.Generator
) -> ModelOutput:
    predicted = predict_with_groups(estimator, X, sensitive_features, next_seed(rng))
    method = score_method(estimator)
    if method is None or not hasattr(estimator, "classes_"):
        return ModelOutput(predicted)
    scores = as_array(predict_with_groups(estimator, X, sensitive_features, next_seed(rng), method))
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    # One against one gives a column for each pair of classes, and some losses give infinite scores.
    if scores.shape[1:] != (len(estimator.classes_),) or not np.isfinite(scores).all():
        return ModelOutput(predicted)
    return ModelOutput(predicted, pd.DataFrame(scores, columns=estimator.classes_))


def favourable_scores(output: ModelOutput, data: AuditData, favourable: Sequence[Label]) -> AnyArray | None:
    """As ``read_scores`` gives them. None if the model never met a class, or its scores cannot be added."""
    if output.scores is None or not data.classes:
        return None
    scores = output.scores.to_numpy()
    model_classes = output.scores.columns.tolist()
    if len(favourable) > 1:
        is_favourable = is_among(model_classes, favourable)
        return scores[:, is_favourable].sum(axis=1).clip(max=1) if are_probabilities(scores) else None
    positions = {label_order(label): position for position, label in enumerate(model_classes)}
    if not positions.keys() >= set(map(label_order, data.classes)):
        return None
    by_class = scores[:, [positions[label_order(label)] for label in data.classes]]
    code = favourable_class(data.classes, favourable[0])
    return by_class if code is None else by_class[:, code]


def require_scores(scores: AnyArray | None, point: OperatingPoint, subject: str) -> AnyArray:
    if scores is None:
        raise ValueError(
            f"{point.argument} needs a classifier with predict_proba or decision_function for every class, "
            f"and {subject} has none. With a list as pos_label, it needs predict_proba."
        )
    return scores


def model_threshold(
    estimator: BaseEstimator, output: ModelOutput, favourable: Sequence[Label]
) -> float | None:
    """The cut on the score of the favourable class, or else of the second, that gives the model's decisions.

    It is the threshold that the model was given or tuned to, which may be that of the other class, or 0.5.
    """
    scores = output.scores
    if scores is None or scores.shape[1] != 2:
        return None
    position = 0 if is_among(scores.columns.tolist(), favourable)[0] else 1
    own_scores = scores.iloc[:, position].to_numpy()
    is_selected = as_array(output.predicted).ravel() == scores.columns[position]
    highest_refused = own_scores[~is_selected].max(initial=-np.inf)
    lowest_selected = own_scores[is_selected].min(initial=np.inf)

    stated = _stated_threshold(estimator)
    if are_probabilities(scores.to_numpy()):
        cuts = [0.5] if stated is None else [stated, round(1 - stated, 15)]
    else:
        cuts = [] if stated is None else [stated, -stated]
    return next(
        (cut for cut in cuts if highest_refused - ROUNDING <= cut <= lowest_selected + ROUNDING), None
    )


def next_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def _stated_threshold(estimator: BaseEstimator) -> float | None:
    """It is looked for through any searches and Pipelines."""
    layers = layers_of(estimator)
    for layer in layers:
        if isinstance(layer, TunedThresholdClassifierCV):
            return float(layer.best_threshold_)
        if isinstance(layer, FixedThresholdClassifier):
            if layer.threshold != "auto":
                return float(layer.threshold)
            on_probability = layer.response_method != "decision_function" and hasattr(layer, "predict_proba")
            return 0.5 if on_probability else 0.0
    innermost = layers[-1]
    return _stated_threshold(innermost[-1]) if isinstance(innermost, Pipeline) else None
