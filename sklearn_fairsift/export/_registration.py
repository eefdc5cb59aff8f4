"""Our estimators as skl2onnx's converters, for a Pipeline that goes through ``skl2onnx.to_onnx``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter, update_registered_parser
from skl2onnx._parse import sklearn_parsers_map
from skl2onnx.common import data_types
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

import sklearn_fairsift

from .._base import FairEstimator
from ._frame import Field, Frame, Unconvertible
from ._graph import OPSETS, Graph
from ._steps import predicted, transformed
from ._symbol import Symbol

_ALIAS = "Fairsift{}"
_TYPES = {
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(bool): data_types.BooleanTensorType,
    np.dtype(object): data_types.StringTensorType,
}


def register_converters() -> None:
    """Register every public estimator."""
    # A Pipeline sets zipmap on any classifier. Our outputs are plain tensors whatever it is.
    options = {"zipmap": [True, False], "transform": [True, False]}
    names = [name for name in dir(sklearn_fairsift) if name[0].isupper()]
    for kind in (getattr(sklearn_fairsift, name) for name in names):
        if issubclass(kind, FairEstimator):
            alias = _ALIAS.format(kind.__name__)
            update_registered_converter(kind, alias, _set_types, _convert, parser=_parse, options=options)
    for kind in Pipeline, FeatureUnion, ColumnTransformer:
        update_registered_parser(kind, _marking_transformers(sklearn_parsers_map[kind]))


def _marking_transformers(parse: Callable[..., Any]) -> Callable[..., Any]:
    """skl2onnx would pass on the labels of a classifier that stands where a transformer does."""

    def marked(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
        for step in _transformers(model):
            scope.add_options(id(step), {"transform": True})
        return parse(scope, model, inputs, custom_parsers=custom_parsers)

    return marked


def _transformers(model: Any) -> Iterator[FairEstimator]:
    steps = model.steps[:-1] if isinstance(model, Pipeline) else getattr(model, "transformers_", None)
    for _, step, *_ in model.transformer_list if steps is None else steps:
        while isinstance(step, Pipeline):
            step = step[-1]
        if isinstance(step, FairEstimator):
            yield step


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(_ALIAS.format(type(model).__name__), model)
    operator.inputs = inputs
    names = ["label", "probabilities"][: 1 + hasattr(model, "predict_proba")]
    if _transforms(scope, model) or not is_classifier(model):
        names = ["variable"]
    for name in names:  # the true type is set once that of the inputs is known
        operator.outputs.append(scope.declare_local_variable(name, data_types.FloatTensorType()))
    return operator.outputs


def _transforms(scope: Any, model: Any) -> bool:
    return not hasattr(model, "predict") or bool(scope.get_options(model, {}, fail=False).get("transform"))


def _traced(operator: Any) -> list[Symbol]:
    """The operator's outputs, in a graph of their own. They are made once, for both types and nodes."""
    if not hasattr(operator, "fairsift_outputs"):
        model, graph, frame = operator.raw_operator, Graph(operator.onnx_name), Frame()
        for variable in operator.inputs:
            dtype = helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)
            matrix = Symbol.of_rows(graph, variable.onnx_name, dtype, *variable.type.shape[1:])
            frame += Frame.of(matrix) if matrix.shape[1] > 1 else [Field(variable.raw_name, matrix)]
        floats = np.float64 if all(field.source.dtype == np.float64 for field in frame) else np.float32
        try:
            if _transforms(operator.scope_inst, model):
                outputs = [transformed(model, frame).matrix(floats)]
            elif is_classifier(model):
                own = predicted(model, frame)
                outputs = [own["predict"], *(own[m].astype(floats) for m in ["predict_proba"] if m in own)]
            else:
                outputs = [predicted(model, frame)["predict"][:, None].astype(floats)]
        except Unconvertible as error:
            raise error.for_user() from error.__cause__
        operator.fairsift_outputs = outputs
    return list(operator.fairsift_outputs)


def _set_types(operator: Any) -> None:
    for variable, output in zip(operator.outputs, _traced(operator), strict=True):
        variable.type = _TYPES[output.dtype](list(output.shape))


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OPSETS[""]:
        raise ValueError(f"{type(operator.raw_operator).__name__} needs target_opset={OPSETS['']} or more.")
    outputs = _traced(operator)
    nodes, constants = outputs[0].graph.needed(output.name for output in outputs)
    for tensor in constants:
        container.add_node("Constant", [], [tensor.name], value=tensor)
    for node in nodes:
        container.nodes.append(node)
        container.node_domain_version_pair_sets.add((node.domain, OPSETS[node.domain]))
    for variable, output in zip(operator.outputs, outputs, strict=True):
        container.add_node("Identity", [output.name], [variable.onnx_name])
