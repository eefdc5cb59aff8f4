"""The representation inside a fitted model."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline


def unwrap(estimator: Any) -> Any:
    """The model inside a search, a frozen estimator or a classifier with a moved threshold."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return unwrap(getattr(estimator, "estimator_", estimator.estimator))
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        raise NotFittedError(f"This {type(estimator).__name__} holds no fitted model. Fit it with refit on.")
    return estimator


def transformers_in(estimator: Any) -> list[Any]:
    """The steps that transform, in order, through any nesting. A plain classifier has none."""
    estimator = unwrap(estimator)
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in transformers_in(step)]
    return [estimator] if hasattr(estimator, "transform") else []


def embedding_of(estimator: Any, X: Any) -> Any:
    """``X`` after every step that transforms: the model's embedding, or what a plain classifier receives."""
    for step in transformers_in(estimator):
        X = step.transform(X)
    return X
