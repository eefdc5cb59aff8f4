"""Any fitted model on symbolic columns: which converter it goes to, and the models that hold others."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.tree import BaseDecisionTree

from .._base import FairEstimator
from ._categories import encoded, imputed
from ._estimators import own_outputs
from ._frame import Field, Frame, Unconvertible, labels_at, within
from ._libraries import lightgbm_outputs, skl2onnx_outputs, xgboost_outputs
from ._trees import boosted_outputs, forest_outputs

_FORESTS = (
    BaseDecisionTree,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
_BOOSTERS = {"lightgbm": lightgbm_outputs, "xgboost": xgboost_outputs}


def unwrapped(model: Any) -> Any:
    """The model that a frozen one, or a search, stands for."""
    inner = (
        model.estimator if isinstance(model, FrozenEstimator) else getattr(model, "best_estimator_", model)
    )
    return model if inner is model else unwrapped(inner)


def predicted(model: Any, frame: Frame) -> dict[str, Any]:
    """The output of ``predict``, and of any other methods that the graph has, by their names."""
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        frame = transformed(model[:-1], frame)
        with within(f"step {name!r}"):
            return predicted(last, frame)
    with within(type(model).__name__):
        if isinstance(model, FairEstimator):
            return own_outputs(model, frame, predicted)
        if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
            return _thresholded(model, frame)
        if (values := _values(model, frame)) is None:
            first, *others = skl2onnx_outputs(model, frame, transforms=False)
            outputs = {"predict": first if first.shape[1:] > (1,) else first.reshape(-1)}
            if is_classifier(model) and np.asarray(model.classes_).dtype.kind in "bf":  # they became integers
                outputs["predict"] = outputs["predict"].astype(model.classes_.dtype)
            return outputs | ({"predict_proba": others[0]} if hasattr(model, "predict_proba") else {})
        if is_classifier(model):
            return {"predict": labels_at(values.argmax(axis=1), model.classes_), "predict_proba": values}
        return {"predict": values[:, 0]}


def transformed(model: Any, frame: Frame) -> Frame:
    """The output of ``transform``."""
    model = unwrapped(model)
    if model is None or model == "passthrough" or (isinstance(model, FunctionTransformer) and not model.func):
        return frame
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            with within(f"step {name!r}"):
                frame = transformed(step, frame)
        return frame
    if isinstance(model, ColumnTransformer):
        return _by_columns(model, frame)
    with within(type(model).__name__):
        if isinstance(model, FairEstimator):
            return Frame.of(own_outputs(model, frame, predicted)["transform"])
        if isinstance(model, OneHotEncoder | OrdinalEncoder | TargetEncoder):
            return encoded(model, frame)
        if isinstance(model, SimpleImputer):
            return imputed(model, frame)
        return Frame.of(skl2onnx_outputs(model, frame, transforms=True)[-1].astype(np.float64))


def _values(model: Any, frame: Frame) -> Any:
    """The probabilities, or a column of predictions, of a model that does not go to skl2onnx."""
    if isinstance(model, _FORESTS):
        return forest_outputs(model, frame)
    if isinstance(model, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return boosted_outputs(model, frame)
    if isinstance(model, DummyClassifier) and model.strategy == "prior":
        return frame[0].look_up({}, unseen=0, missing=0)[:, 0].index_into(model.class_prior_[None])
    libraries = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((_BOOSTERS[name](model, frame) for name in libraries if name in _BOOSTERS), None)


def _thresholded(model: Any, frame: Frame) -> dict[str, Any]:
    if model.response_method == "decision_function" or not hasattr(model, "predict_proba"):
        raise Unconvertible("Its threshold is on decision_function. Put it on predict_proba.")
    probabilities = predicted(getattr(model, "estimator_", model.estimator), frame)["predict_proba"]
    is_fixed = isinstance(model, FixedThresholdClassifier)
    threshold = model.threshold if is_fixed else model.best_threshold_
    label = model.pos_label if is_fixed else model._curve_scorer._get_pos_label()
    positive = 1 if label is None else model.classes_.tolist().index(label)
    is_chosen = probabilities[:, positive] >= (0.5 if threshold == "auto" else threshold)
    positions = np.where(is_chosen, positive, 1 - positive)
    return {"predict": labels_at(positions, model.classes_), "predict_proba": probabilities}


def _by_columns(model: ColumnTransformer, frame: Frame) -> Frame:
    names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    if all(isinstance(field.name, str) for field in frame) and hasattr(model, "feature_names_in_"):
        given = {field.name: field for field in frame}
        frame = Frame(given.get(name, Field(name)) for name in names)
    places, result = pd.Series(range(len(names)), index=names), Frame()
    for name, step, columns in model.transformers_:
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.atleast_1d(columns)
        chosen = np.atleast_1d(
            (places.loc if any(isinstance(k, str) for k in keys) else places.iloc)[columns]
        )
        if step == "drop" or not len(chosen):
            continue
        with within(f"transformer {name!r}"):
            own = transformed(step, frame.select(chosen))
            if (weight := (model.transformer_weights or {}).get(name)) is not None:
                own = Frame.of(weight * own.matrix(np.float64))
        result += own
    if not result:
        raise Unconvertible("It keeps no column.")
    return Frame(replace(field, name=j) for j, field in enumerate(result))
