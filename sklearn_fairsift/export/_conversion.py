"""The walk through a fitted model, which gives each step to its converter and notes where to check it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

from .._base import FairEstimator
from .._data import UserData, is_frame
from .._maps._arrays import Array
from ._categories import encode, impute
from ._errors import Unconvertible
from ._estimators import own_outputs
from ._frame import Field, Frame, Stage, classifier_outputs
from ._lightgbm import lightgbm_outputs
from ._meta_estimators import calibrated_outputs, thresholded_outputs
from ._skl2onnx import library_outputs, library_transform
from ._sklearn_trees import BOOSTERS, FORESTS, boosting_outputs, forest_outputs
from ._xgboost import xgboost_outputs


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """One method of one step: its ``values`` in the graph, and how Python gets them from ``X``."""

    path: tuple[str, ...]
    model: BaseEstimator
    method: str
    values: Array
    step_input: Callable[[UserData], UserData]

    def in_python(self, X: UserData) -> UserData:
        return getattr(self.model, self.method)(self.step_input(X))


def unwrapped(model: BaseEstimator) -> BaseEstimator:
    """The model that a frozen one, or a search, stands for."""
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator)
    return unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


class Conversion:
    """Converts a model. ``checkpoints`` collects those of its steps, each after the steps that feed it."""

    def __init__(self, X_sample: UserData) -> None:
        self.X_sample = X_sample
        self.checkpoints: list[Checkpoint] = []
        self.path: tuple[str, ...] = ()

    def outputs(self, model: BaseEstimator, stage: Stage, methods: Sequence[str]) -> list[Checkpoint]:
        """The outputs of the whole model, in which all but labels are float32."""
        if methods == ["transform"]:
            values = {"transform": self.transform(model, stage).frame.matrix(np.float64)}
        else:
            values = self.predict(model, stage, methods)
        outputs = []
        for method in methods:
            is_label = method == "predict" and hasattr(model, "classes_")
            typed = values[method] if is_label else values[method].astype(np.float32)
            outputs.append(Checkpoint((type(model).__name__,), model, method, typed, stage.in_python))
        return outputs

    def predict(self, model: BaseEstimator, stage: Stage, methods: Sequence[str]) -> dict[str, Array]:
        """The output of each of those methods of a predictor."""
        model = unwrapped(model)
        if isinstance(model, Pipeline):
            name, last = model.steps[-1]
            stage = self.transform(model[:-1], stage)
            with self.within(f"step {name!r}"):
                return self.predict(last, stage, methods)
        with self.within(type(model).__name__):
            outputs = self._predictor_outputs(model, stage, methods)
            for method in methods:
                if method not in outputs:
                    raise Unconvertible(f"It has no graph for {method}.")
                self.checkpoints.append(
                    Checkpoint(self.path, model, method, outputs[method], stage.in_python)
                )
        return outputs

    def transform(self, model: BaseEstimator, stage: Stage) -> Stage:
        """The stage after a transformer."""
        model = unwrapped(model)
        if model is None or model == "passthrough":
            return stage
        if isinstance(model, Pipeline):
            for name, step in model.steps:
                with self.within(f"step {name!r}"):
                    stage = self.transform(step, stage)
            return stage
        if isinstance(model, ColumnTransformer):
            return stage.then(self._transform_by_columns(model, stage), model.transform)
        if isinstance(model, FunctionTransformer) and model.func is None:
            return stage
        with self.within(type(model).__name__):
            frame = self._transformer_output(model, stage)
            # Text is checked by the step that reads it.
            if frame and not any(field.is_text for field in frame):
                values = frame.matrix(np.float64)
                self.checkpoints.append(Checkpoint(self.path, model, "transform", values, stage.in_python))
        return stage.then(frame, model.transform)

    @contextmanager
    def within(self, part: str) -> Iterator[None]:
        """Add that part to the path of the checkpoints, and of any refusal."""
        self.path = (*self.path, part)
        try:
            yield
        except Unconvertible as error:
            error.path = error.path or self.path
            raise
        self.path = self.path[:-1]

    def _predictor_outputs(
        self, model: BaseEstimator, stage: Stage, methods: Sequence[str]
    ) -> dict[str, Array]:
        libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
        if isinstance(model, FairEstimator):
            return own_outputs(model, stage, self)
        if isinstance(model, CalibratedClassifierCV):
            return calibrated_outputs(model, stage, self)
        if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
            return thresholded_outputs(model, stage, self)
        if isinstance(model, FORESTS):
            return forest_outputs(model, stage.frame)
        if isinstance(model, BOOSTERS):
            return boosting_outputs(model, stage.frame)
        if "lightgbm" in libraries:
            return lightgbm_outputs(model, stage.frame)
        if "xgboost" in libraries:
            return xgboost_outputs(
                model, stage.frame, is_sparse=sparse.issparse(stage.in_python(self.X_sample))
            )
        if isinstance(model, DummyClassifier) and model.strategy == "prior":  # a fold that has one class
            zeros = stage.frame[0].look_up({}, unseen=0, missing=0)[:, 0]
            return classifier_outputs(zeros.index_into(model.class_prior_[None]), model.classes_)
        return library_outputs(model, stage.frame, methods)

    def _transformer_output(self, model: BaseEstimator, stage: Stage) -> Frame:
        if isinstance(model, FairEstimator):
            return Frame.from_matrix(own_outputs(model, stage, self)["transform"])
        if isinstance(model, OneHotEncoder | OrdinalEncoder | TargetEncoder):
            return encode(model, stage.frame)
        if isinstance(model, SimpleImputer):
            return impute(model, stage.frame)
        if isinstance(model, SelectorMixin):  # skl2onnx would round the columns to float32
            return stage.frame.select(model.get_support(indices=True))
        return library_transform(model, stage.frame)

    def _transform_by_columns(self, model: ColumnTransformer, stage: Stage) -> Frame:
        frame = stage.frame
        names = pd.Index(getattr(model, "feature_names_in_", range(model.n_features_in_)))
        is_by_name = hasattr(model, "feature_names_in_") and is_frame(stage.in_python(self.X_sample))
        if is_by_name and all(isinstance(field.name, str) for field in frame):
            given = {field.name: field for field in frame}
            frame = Frame(given.get(name, Field(name)) for name in names)
        positions = pd.DataFrame([range(len(names))], columns=names)

        result = Frame()
        for name, step, columns in model.transformers_:
            # A single key gives a single position, and the step then gets a flat column.
            chosen = np.asarray(_safe_indexing(positions, columns, axis=1))[0]
            if step == "drop" or not chosen.size:
                continue
            keys = np.asarray(names[chosen] if is_by_name else chosen).tolist()
            selected = stage.then(
                frame.select(np.atleast_1d(chosen)), partial(_safe_indexing, indices=keys, axis=1)
            )
            with self.within(f"transformer {name!r}"):
                own = self.transform(step, selected).frame
                if (weight := (model.transformer_weights or {}).get(name)) is not None:
                    own = Frame.from_matrix(weight * own.matrix(np.float64))
            result += own
        if not result:
            raise Unconvertible("It keeps no column.")
        return Frame(replace(field, name=j) for j, field in enumerate(result))
