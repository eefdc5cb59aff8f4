"""Every model for which we have no converter, through skl2onnx."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.base import BaseEstimator, is_classifier
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags

from .._maps._arrays import Array
from ._errors import Unconvertible, first_line
from ._frame import Frame, Precision, finite
from ._graph import OPSETS

SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
#: onnxruntime lacks many operators for float64, but has those of these. Their outputs often feed the splits
#: of trees, or a rule that reads the logarithm of a small probability.
IN_FLOAT64 = (*SCALERS, PCA, TruncatedSVD, LogisticRegression, LinearRegression, Ridge, ElasticNet)
FLOAT32_DIGITS = 7
TENSOR_TYPES = {"object": StringTensorType, "float32": FloatTensorType, "float64": DoubleTensorType}


def library_outputs(model: BaseEstimator, frame: Frame, methods: Sequence[str]) -> dict[str, Array]:
    """A predictor's labels or values, and a classifier's probabilities or scores."""
    gives_scores = "decision_function" in methods
    options = {}
    if isinstance(model, SVC | NuSVC) or (is_classifier(model) and hasattr(model, "predict_proba")):
        options["zipmap"] = False
    if gives_scores:
        options["raw_scores"] = True
    # Its converters send NaN the wrong way in a model that holds trees.
    first, *others = _include(model, frame, options, takes_nan=False)

    outputs = {"predict": first if first.shape[1:] > (1,) else first.reshape(-1)}
    if is_classifier(model) and np.asarray(model.classes_).dtype.kind in "bf":  # they became integers
        outputs["predict"] = outputs["predict"].astype(model.classes_.dtype)
    if gives_scores and others:
        outputs["decision_function"] = others[0][:, -1] if len(model.classes_) == 2 else others[0]
    elif others:
        outputs["predict_proba"] = others[0]
    return outputs


def library_transform(model: BaseEstimator, frame: Frame) -> Frame:
    """A transformer's columns. Those of a scaler can still be traced to their inputs."""
    takes_nan = get_tags(model).input_tags.allow_nan
    if not isinstance(model, SCALERS):
        return Frame.from_matrix(_include(model, frame, {}, takes_nan=takes_nan)[-1].astype(np.float64))
    [matrix] = _include(model, _with_decimals_restored(frame), {}, takes_nan=takes_nan)
    at_zero, at_one = np.asarray(model.inverse_transform(np.repeat([[0.0], [1.0]], len(frame), axis=1)))
    scaled = Frame()
    for j, field in enumerate(frame):
        field.note_points([at_zero[j], at_one[j]])
        # scikit-learn scales float32 in float32.
        is_exact = field.precision is Precision.EXACT and (
            field.domain is None or field.domain.sample.dtype != "f4"
        )
        scaled.append(
            replace(
                field,
                matrix=matrix,
                index=j,
                precision=Precision.EXACT if is_exact else Precision.COMPUTED,
                scale=field.scale * (at_one[j] - at_zero[j]),
                offset=field.as_input(at_zero[j]).item(),
            )
        )
    return scaled


def _with_decimals_restored(frame: Frame) -> Frame:
    """Each rounded number as the short decimal that it was, if there is one: 98.6 for 98.599998.

    A forest's split often lies half way between two decimals, and so on a third. Which side that one takes
    after a scaler depends on its last bits.
    """
    is_rounded = np.array([field.precision is Precision.ROUNDED for field in frame])
    if not is_rounded.any():
        return frame
    numbers = frame.matrix(np.float64)
    n_places = FLOAT32_DIGITS - 1 - np.floor(np.log(np.abs(numbers)) / np.log(10))
    decimals = np.round(numbers * 10.0**n_places) / 10.0**n_places
    was_decimal = (decimals.astype(np.float32).astype(np.float64) == numbers) & is_rounded
    restored: Array = np.where(was_decimal, decimals, numbers)
    return Frame.from_matrix(restored)


def _include(model: BaseEstimator, frame: Frame, options: dict[str, bool], *, takes_nan: bool) -> list[Array]:
    """Write the library's graph into ours, and give its outputs."""
    floats = np.float64 if isinstance(model, IN_FLOAT64) else np.float32
    is_mixed = len({field.is_text for field in frame}) > 1
    inputs: list[Array] = []
    for part in [Frame([field]) for field in frame] if is_mixed else [frame]:
        if part[0].is_text:  # it knows a missing category by the way that NaN prints
            texts = part.matrix(object)
            inputs.append(np.where(texts == np.array("", object), np.array("nan", object), texts))
        else:
            inputs.append(part.matrix(floats) if takes_nan else finite(part.matrix(floats)))

    converted = _convert(model, inputs, options)
    _note_splits(converted, frame)
    names = inputs[0].graph.include(converted, [each.name for each in inputs])
    outputs = []
    for name, output in zip(names, converted.graph.output, strict=True):
        if output.type.HasField("tensor_type"):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
            row_shape = [size.dim_value for size in output.type.tensor_type.shape.dim[1:]]
            outputs.append(inputs[0].beside(name, dtype, *row_shape))
    return outputs


def _convert(model: BaseEstimator, inputs: list[Array], options: dict[str, bool]) -> onnx.ModelProto:
    types = [(f"input_{j}", TENSOR_TYPES[each.dtype.name](each.shape)) for j, each in enumerate(inputs)]
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it reads deprecated names
            return skl2onnx.convert_sklearn(
                model, initial_types=types, target_opset=dict(OPSETS), options={id(model): options}
            )
    except Exception as error:  # its converters raise errors of any type
        raise Unconvertible(
            f"skl2onnx cannot convert it ({first_line(error)}). Replace it, or leave it out and do its work "
            "before the graph."
        ) from error


def _note_splits(converted: onnx.ModelProto, frame: Frame) -> None:
    """Tell the check of the splits of any trees that read the columns as they are."""
    for node in converted.graph.node:
        if node.op_type.startswith("TreeEnsemble") and node.input[0] == converted.graph.input[0].name:
            attributes = {attribute.name: attribute for attribute in node.attribute}
            is_split = np.array(attributes["nodes_modes"].strings) != b"LEAF"
            features = np.array(attributes["nodes_featureids"].ints)[is_split]
            thresholds = np.array(attributes["nodes_values"].floats)[is_split]
            for j in np.unique(features):
                frame[j].note_points(thresholds[features == j])
