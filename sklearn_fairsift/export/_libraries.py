"""The models that skl2onnx and onnxmltools convert, written into our graph."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from scipy.special import expit
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import get_tags

from ._frame import Field, Frame, Unconvertible, codes_of, finite
from ._graph import OPSETS
from ._symbol import Symbol
from ._trees import rounding_margins

#: onnxruntime lacks many operators for float64, but has those of these. Scalers often feed the splits of
#: trees, and a rule reads the logarithm of a small probability.
_IN_FLOAT64 = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, LogisticRegression)


def lightgbm_outputs(model: Any, frame: Frame) -> Any:
    """The probabilities or the predictions of a LightGBM model."""
    known = model.booster_.pandas_categorical or []
    positions = [j for j, field in enumerate(frame) if field.is_text]
    if len(positions) != len(known):
        raise Unconvertible(
            f"It was fitted on {len(known)} categorical columns, and X_sample has {len(positions)}. Give "
            "its columns the types that they had in fit."
        )
    rows = _coded(frame, zip(positions, known, strict=True))
    if not is_classifier(model):
        return _boosted(model, frame, rows, onnxmltools.convert_lightgbm)
    numbered = copy.copy(model)  # the converter takes only integers and text for classes
    numbered._classes = np.arange(len(model.classes_))
    return _boosted(numbered, frame, rows, onnxmltools.convert_lightgbm, zipmap=False)


def xgboost_outputs(model: Any, frame: Frame) -> Any:
    """The probabilities or the predictions of an XGBoost model."""
    booster, known = model.get_booster().copy(), []
    if any(field.is_text for field in frame):
        columns = enumerate(booster.get_categories(export_to_arrow=True).to_arrow())
        known = [(j, _whole(kept, frame[j])) for j, (_, kept) in columns if kept is not None]
    rows = _coded(frame, known)
    if not np.isnan(model.missing):
        rows = np.where(rows == model.missing, np.nan, rows)
    # The converter takes no names, no columns of truth values, and no other mark than NaN.
    booster.feature_names, plain = None, copy.copy(model)
    booster.feature_types = [kind if kind == "c" else "float" for kind in booster.feature_types or ()] or None
    plain._Booster, plain.missing = booster, np.nan
    return _boosted(plain, frame, rows, onnxmltools.convert_xgboost)


def skl2onnx_outputs(model: Any, frame: Frame, *, transforms: bool) -> list[Symbol]:
    """The first output of any other model, and any probabilities."""
    kinds = {field.is_text for field in frame}
    parts = [frame] if len(kinds) == 1 else [Frame([field]) for field in frame]
    # Its converters keep NaN through a transformer, but send it the wrong way in a model that holds trees.
    passes_nan = transforms and get_tags(model).input_tags.allow_nan
    floats, kind = (
        (np.float64, DoubleTensorType) if isinstance(model, _IN_FLOAT64) else (np.float32, FloatTensorType)
    )
    inputs = [part.matrix(object if part[0].is_text else floats) for part in parts]
    inputs = [
        _with_nan(each) if each.dtype == object else each if passes_nan else finite(each) for each in inputs
    ]
    types = [
        (f"input_{index}", (StringTensorType if each.dtype == object else kind)(each.shape))
        for index, each in enumerate(inputs)
    ]
    converted = _converted(
        skl2onnx.convert_sklearn,
        model,
        initial_types=types,
        target_opset=dict(OPSETS),
        options={id(model): {"zipmap": False}}
        if is_classifier(model) and hasattr(model, "predict_proba")
        else None,
    )
    outputs = []
    names = inputs[0].graph.include(converted, [each.name for each in inputs])
    for name, output in zip(names, converted.graph.output, strict=True):
        if not output.type.HasField("tensor_type"):
            continue
        dtype = onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
        sizes = [size.dim_value for size in output.type.tensor_type.shape.dim[1:]]
        outputs.append(inputs[0].beside(name, dtype, *sizes))
    return outputs


def _whole(kept: Any, field: Field) -> list[Any]:
    """A column's categories. XGBoost cuts those that it keeps in the wrong places unless they are ASCII."""
    declared = [text for text in field.seen if text]
    if all(text.isascii() for text in declared):
        return list(kept.to_pylist())
    if len(declared) != len(kept):
        raise Unconvertible(f"Give column {field.name!r} of X_sample the categories that it had in fit.")
    return declared


def _with_nan(texts: Any) -> Any:
    """skl2onnx knows a missing category by the way that NaN prints."""
    return np.where(texts == np.array("", object), np.array("nan", object), texts)


def _coded(frame: Frame, known: Iterable[tuple[int, list[Any]]]) -> Any:
    """The rows, with the codes of the ``known`` categories. An unseen one is missing."""
    frame = Frame(frame)
    for j, categories in known:
        codes = frame[j].look_up(codes_of(categories), unseen=-1, missing=-1)
        frame[j] = Field(
            frame[j].name, codes.index_into(np.array([*range(len(categories)), np.nan], np.float32))
        )
    return frame.matrix(np.float32)


def _boosted(model: Any, frame: Frame, rows: Symbol, convert: Callable[..., Any], **options: Any) -> Any:
    converted = _converted(convert, model, initial_types=[("rows", BoosterInput(rows.shape))], **options)
    trees = next(node for node in converted.graph.node if node.op_type.startswith("TreeEnsemble"))
    own = {attribute.name: attribute for attribute in trees.attribute}
    # XGBoost's splits, which test for less, lie on values of the rows of fit.
    values, modes = np.array(own["nodes_values"].floats), np.array(own["nodes_modes"].strings)
    splits = np.where(modes == b"BRANCH_LT", own["nodes_featureids"].ints, -1)
    own["nodes_values"].floats[:] = values - rounding_margins(values, splits, frame)
    # onnxruntime's logistic function has no digits left under 1e-7, where a rule still reads the odds.
    width = len(model.classes_) if is_classifier(model) else 1
    gives_odds = width == 2 and own["post_transform"].s == b"LOGISTIC"
    if gives_odds:
        own["post_transform"].s = b"NONE"
    name = rows.graph.include(converted, [rows.name])[-1]
    outputs = rows.beside(name, np.float32, width).astype(np.float64)
    if not gives_odds:
        return outputs
    second = expit(outputs[:, 1:]).astype(np.float32 if hasattr(model, "get_booster") else np.float64)
    return np.concat([1 - second, second], axis=1).astype(np.float64)


def _converted(convert: Callable[..., Any], model: Any, **options: Any) -> onnx.ModelProto:
    try:
        return convert(model, **options)
    except Exception as error:  # the converters raise errors of any type
        library, reason = convert.__module__.partition(".")[0], str(error).strip().split("\n")[0]
        raise Unconvertible(
            f"{library} cannot convert it ({reason[:200]}). Replace it, or leave it out and do its work "
            "before the graph."
        ) from error
