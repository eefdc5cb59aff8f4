"""Runs the folds' models on new rows."""

import copy
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._data import Floats, Table
from .._learning._crossfit import places_of, predict_outcomes
from .._learning._inputs import Inputs, Reader
from .._maps._arrays import softmax

#: Up to this many rows, a model's time goes on being called and not on the rows.
_FEW_ROWS = 200
#: A rule works on this many rows at a time, which stay in the processor's cache.
_BLOCK = 2048
#: Less would break the ties too, but not in the same order for a fold's model and for the folds' mean.
_FINER_SHARE = 0.15


def in_blocks(function: Callable[..., Any], *arrays: Any) -> Floats:
    """The function of arrays whose rows run along the last axis, computed for some rows at a time."""
    starts = range(0, arrays[0].shape[-1], _BLOCK)
    return np.concatenate([function(*(a[..., k : k + _BLOCK] for a in arrays)) for k in starts], axis=-1)


def mean_outcomes(models: list[Any], X: Any, labels: NDArray[Any] | None) -> Floats:
    """The mean of the models' outcomes."""
    if (matrix := _for_lightgbm(models, X)) is None:
        return np.mean([predict_outcomes(*_past_the_encoder(model, X), labels) for model in models], axis=0)
    mean = np.mean([model.booster_.predict(matrix, num_threads=1) for model in models], axis=0)
    if labels is None:
        return mean[None]
    outcomes = np.zeros((len(labels), len(matrix)))
    outcomes[places_of(models[0].classes_, labels)] = mean.T if mean.ndim > 1 else [1 - mean, mean]
    return outcomes


def _past_the_encoder(model: Any, X: Any) -> tuple[Any, Any]:
    """For a few rows of a matrix, scikit-learn's boosted trees without their encoder, and what it would give.

    It puts the categorical columns first and numbers their values, which takes ten times as long as the
    trees.
    """
    is_trees = type(model) in (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    if not (is_trees and getattr(model, "_preprocessor", None) and isinstance(X, np.ndarray)):
        return model, X
    if len(X) > _FEW_ROWS or X.dtype != np.float64:
        return model, X
    bare, columns = copy.copy(model), []
    known_values, bare._preprocessor = model._preprocessor.named_transformers_["encoder"].categories_, None
    for values, known in zip(X.T[model.is_categorical_], known_values, strict=True):
        places = known.searchsorted(values).clip(max=len(known) - 1)
        columns.append(np.where(known[places] == values, places, np.nan))
    return bare, np.column_stack([*columns, X[:, ~model.is_categorical_]])


def _for_lightgbm(models: list[Any], X: Any) -> Floats | None:
    """A few rows as the matrix that all these models would make of them, if they are LightGBM's.

    LightGBM takes fifty times as long to convert a row of a frame as to predict it, so it is done once.
    """
    if not isinstance(X, pd.DataFrame) or len(X) > _FEW_ROWS or len({type(model) for model in models}) > 1:
        return None
    first = models[0]
    if type(first).__module__ != "lightgbm.sklearn" or callable(first.objective_):
        return None
    levels, classes = first.booster_.pandas_categorical, getattr(first, "classes_", ())
    columns = [column.array for _, column in X.items()]
    coded = [j for j, column in enumerate(columns) if isinstance(column, pd.Categorical)]
    if (
        any(
            m.booster_.pandas_categorical != levels or not np.array_equal(getattr(m, "classes_", ()), classes)
            for m in models
        )
        or len(coded) != len(levels or ())
        or len(coded) + sum(column.dtype.kind in "biuf" for column in columns) != len(columns)
    ):
        return None
    for j, known in zip(coded, levels or (), strict=True):
        places = {level: place for place, level in enumerate(known)}
        columns[j] = pd.array([places.get(value, np.nan) for value in columns[j]], dtype=np.float64)
    return np.column_stack([column.to_numpy(np.float64, na_value=np.nan) for column in columns])


def with_ties_broken(outcomes: Any, finer: Any) -> Any:
    """Coarse outcomes, with a little of a finer model's."""
    return outcomes + _FINER_SHARE * (finer - outcomes)


def predict_groups(models: list[Any], inputs: Inputs, shape: tuple[int, ...]) -> Floats:
    """Each group's mean probability if the row were of each class, (classes, groups, rows)."""
    (n_classes, n_groups), n_rows = shape, inputs.X.shape[0]
    if n_classes == 1:
        return mean_outcomes(models, inputs.X, np.arange(n_groups))[None]
    if n_rows > _FEW_ROWS:
        return np.mean([_for_each_class(model, inputs, n_classes, n_groups) for model in models], axis=0)
    codes, rows = np.divmod(np.arange(n_classes * n_rows), n_rows)
    outcomes = mean_outcomes(models, inputs.take(rows).with_class(codes).X, np.arange(n_groups))
    return outcomes.reshape(n_groups, n_classes, n_rows).swapaxes(0, 1)


def _for_each_class(model: Any, inputs: Inputs, n_classes: int, n_groups: int) -> Any:
    """Most of the default's trees never ask for the class, and are run only once."""
    tables, groups = (
        (inputs.with_class(np.full(inputs.X.shape[0], c)).X for c in range(n_classes)),
        np.arange(n_groups),
    )
    if inputs.is_category is None or type(model) is not HistGradientBoostingClassifier:
        return np.stack([predict_outcomes(model, X, groups) for X in tables])
    asking, others = (_with_trees(model, asks_for_class=asks) for asks in (True, False))
    outcomes, shared = np.zeros((n_classes, n_groups, inputs.X.shape[0])), None
    for own, X in zip(outcomes, tables, strict=True):
        shared = others.decision_function(X) - model._baseline_prediction[0] if shared is None else shared
        logits = (shared + asking.decision_function(X)).T
        own[model.classes_] = softmax(logits if logits.ndim > 1 else np.stack([0 * logits, logits]), axis=0)
    return outcomes


def _with_trees(model: Any, *, asks_for_class: bool) -> Any:
    """The model with only the trees that split on its last column, or only the others."""

    def is_kept(tree: Any) -> bool:
        return (model.n_features_in_ - 1 in tree.nodes["feature_idx"]) == asks_for_class

    part, silent = copy.copy(model), SimpleNamespace(predict=lambda *_, **__: 0)
    part._predictors = [[tree if is_kept(tree) else silent for tree in trees] for trees in model._predictors]
    return part


def taking_tables(models: list[Any], reader: Reader | None, *, has_class: bool) -> list[Any]:
    """The models, each behind a step that encodes a table if it is a default one that needs it."""
    if reader is None or not (reader.encoding or reader.hashes_words):
        return list(models)
    encode = FunctionTransformer(partial(reader.encode, has_class=has_class))
    return [make_pipeline(encode, model) for model in models]


def explanation(table: Table, before: Floats, after: Floats, decisions: Any = ()) -> pd.DataFrame:
    """The frame that ``explain`` gives. ``decisions`` are those of the model and of the rule, if any."""
    columns = {"model_score": before, "adjustment": after - before, "score": after}
    return pd.DataFrame(
        columns | dict(zip(("model_decision", "decision"), decisions, strict=False)), index=table.index
    )
