"""Looking inside a fitted model: its representation, and what its ``predict`` needs."""

import inspect
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import ensemble, multiclass, multioutput
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer, LabelEncoder
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._data import Codes, UserData

#: Ensembles that give their whole input to each of ``estimators_``.
_COMMITTEES = (
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.AdaBoostClassifier,
    ensemble.AdaBoostRegressor,
    multiclass.OneVsRestClassifier,
    multiclass.OneVsOneClassifier,
    multiclass.OutputCodeClassifier,
    multioutput.MultiOutputClassifier,
    multioutput.MultiOutputRegressor,
)
_BAGS = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)


class _Member(NamedTuple):
    """A model in an ensemble, and the columns of the ensemble's input that it reads. None means all."""

    model: BaseEstimator
    columns: Codes | None = None


def layers_of(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The estimator, then each model that it wraps alone, as a search or a moved threshold does."""
    if isinstance(estimator, FrozenEstimator):
        inner = estimator.estimator
    elif isinstance(
        estimator, FixedThresholdClassifier | TunedThresholdClassifierCV | SelfTrainingClassifier
    ):
        inner = getattr(estimator, "estimator_", estimator.estimator)
    elif hasattr(estimator, "best_estimator_"):
        inner = estimator.best_estimator_
    elif hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        raise NotFittedError(f"This {type(estimator).__name__} holds no fitted model. Fit it with refit on.")
    else:
        return [estimator]
    return [estimator, *layers_of(inner)]


def unwrap(estimator: BaseEstimator) -> BaseEstimator:
    """The model inside a search, a frozen estimator or a classifier with a moved threshold."""
    return layers_of(estimator)[-1]


def predict_with_groups(
    estimator: BaseEstimator, X: UserData, sensitive_features: UserData, seed: int, method: str = "predict"
) -> UserData:
    """``predict`` or another method, given the groups and a seed if it asks for them, as fairlearn's do."""
    offered = {"sensitive_features": sensitive_features, "random_state": seed}

    def asked_by(model: BaseEstimator) -> dict[str, UserData]:
        parameters = inspect.signature(getattr(model, method)).parameters if hasattr(model, method) else {}
        return {name: value for name, value in offered.items() if name in parameters}

    before, last = _split(estimator)
    if asked_by(estimator) or not asked_by(last):
        return getattr(estimator, method)(X, **asked_by(estimator))
    for step in before:
        X = step.transform(X)
    return getattr(last, method)(X, **asked_by(last))


def transformers_in(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The steps that transform, in order, through any nesting. A plain classifier has none."""
    before, last = _split(estimator)
    members = _members(last)
    if members is None:
        return [*before, last] if hasattr(last, "transform") else before
    return before + [step for member in members for step in transformers_in(member.model)]


def embedding_of(estimator: BaseEstimator, X: UserData) -> UserData:
    """``X`` after every step that transforms: the model's embedding, or what a plain classifier receives.

    An ensemble's embedding is those of its members side by side. Its own ``transform`` gives their votes,
    which hide what the members read.
    """
    if (wrapper := opaque_wrapper(estimator)) is not None:
        raise ValueError(
            f"{type(wrapper).__name__} holds a transformer and has no transform of its own, so its embedding "
            "cannot be found. Put the transformer before it in a Pipeline, give it a transform method, or "
            "pass the embedding to mutual_information."
        )
    before, last = _split(estimator)
    for step in before:
        X = step.transform(X)
    members = _members(last)
    if members is None:
        return last.transform(X) if hasattr(last, "transform") else X
    embedders = [member for member in members if transformers_in(member.model)]
    parts = [embedding_of(model, _take(X, columns)) for model, columns in embedders]
    if len(embedders) < len(members):
        parts.append(X)
    if len(parts) == 1:
        return parts[0]
    return sparse.hstack(parts, format="csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)


def opaque_wrapper(estimator: BaseEstimator) -> BaseEstimator | None:
    """The first model in ``estimator`` that holds a transformer, and is of no kind that can be seen into.

    What such a model receives is not what its classifier reads, so it must not be taken for the embedding.
    """
    _, last = _split(estimator)
    members = _members(last)
    if members is not None:
        wrappers = (opaque_wrapper(member.model) for member in members)
        return next((wrapper for wrapper in wrappers if wrapper is not None), None)
    if not hasattr(last, "transform") and _holds_transformer(last, seen=set()):
        return last
    return None


def _holds_transformer(model: object, seen: set[int]) -> bool:
    """Whether a transformer of features is among the model's parts, at any depth."""
    for part in _parts(model):
        if id(part) in seen or isinstance(part, LabelEncoder | LabelBinarizer):
            continue
        seen.add(id(part))
        is_transformer = hasattr(part, "fit") and hasattr(part, "transform")
        if is_transformer or _holds_transformer(part, seen):
            return True
    return False


def _parts(model: object) -> Iterable[object]:
    """What a container or a model holds."""
    if isinstance(model, dict):
        return model.values()
    if isinstance(model, list | tuple):
        return model
    if isinstance(model, BaseEstimator) and type(model).__module__.startswith(
        ("sklearn.", "sklearn_fairsift.")
    ):
        # What these fit for themselves, such as the bins of a booster, is part of the classifier.
        return model.get_params(deep=False).values()
    if hasattr(model, "predict") or hasattr(model, "fit"):
        return getattr(model, "__dict__", {}).values()
    return ()


def _split(estimator: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The steps that feed the model's last one, and that one."""
    estimator = unwrap(estimator)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *steps, final = (step for _, step in estimator.steps)
    before, last = _split(final)
    # Discriminant analysis that ends a Pipeline is its classifier, and transforms to the classes' scores.
    last = None if isinstance(last, LinearDiscriminantAnalysis) else last
    return [step for step in steps if hasattr(step, "transform")] + before, last


def _members(estimator: BaseEstimator) -> list[_Member] | None:
    """The models in an ensemble, or the one whose output is changed afterwards. None for any other model."""
    if not isinstance(estimator, (*_COMMITTEES, *_BAGS, CalibratedClassifierCV, TransformedTargetRegressor)):
        return None
    check_is_fitted(estimator)
    if isinstance(estimator, CalibratedClassifierCV):
        return [_Member(fold.estimator) for fold in estimator.calibrated_classifiers_]
    if isinstance(estimator, TransformedTargetRegressor):
        return [_Member(estimator.regressor_)]
    if isinstance(estimator, _BAGS):
        return list(map(_Member, estimator.estimators_, estimator.estimators_features_))
    # With passthrough, a stack's final model reads the input too, as a plain member does.
    passed_through = [_Member(None)] if getattr(estimator, "passthrough", False) else []
    return [*map(_Member, estimator.estimators_), *passed_through]


def _take(X: UserData, columns: Codes | None) -> UserData:
    if columns is None:
        return X
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)[:, columns]
