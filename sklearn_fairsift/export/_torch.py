"""Torch modules, through torch's own exporter."""

import logging
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import torch
from numpy.typing import DTypeLike

from .._maps._arrays import Array
from .._nn import copy_module, standard_torch
from ..sifting._networks import Predictor
from ._errors import Unconvertible, first_line
from ._graph import OPSETS
from ._symbol import Symbol

TorchFunction = Callable[..., torch.Tensor]


class TorchNetwork:
    """The encoder and the head of a classifier with a user's modules, on symbolic arrays."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = copy_module(predictor).cpu()

    def embed(self, block: Symbol | dict[str, Symbol]) -> Array:
        if isinstance(block, Symbol):
            return self._call(self.predictor.embed, [block], self.predictor.input_dtype)
        return self._call(
            lambda *values: self.predictor.embed(dict(zip(block, values, strict=True))),
            list(block.values()),
            self.predictor.input_dtype,
        )

    def logits(self, embedding: Symbol) -> Array:
        return self._call(self.predictor.logits, [embedding], np.float32)

    def _call(self, function: TorchFunction, inputs: list[Symbol], floats: DTypeLike) -> Array:
        inputs = [each.astype(floats) if each.dtype.kind == "f" else each for each in inputs]
        examples = [torch.from_numpy(each.examples[0].copy()) for each in inputs]
        model = export_function(self.predictor, function, examples, {0: "n"})
        [name] = inputs[0].graph.include(model, [each.name for each in inputs])
        width = model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
        return inputs[0].beside(name, np.float32, width).astype(np.float64)


def export_function(
    owner: torch.nn.Module,
    function: TorchFunction,
    examples: Sequence[torch.Tensor],
    free_axes: dict[int, str],
    names: Sequence[str] = (),
) -> onnx.ModelProto:
    """The graph of a function that uses the weights of ``owner``, and takes tensors like the examples.

    ``names`` are for its inputs and then its output.
    """
    axes = []
    for index, example in enumerate(examples):
        # Axes of one name must be of one size.
        suffix = "" if len(example) == len(examples[0]) else f"_{index}"
        axes.append({axis: name + suffix for axis, name in free_axes.items() if axis < example.ndim})
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists the libraries that are not installed
    try:
        with standard_torch(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _FunctionModule(owner, function).eval(),
                (list(examples),),
                dynamic_shapes=(axes,),
                opset_version=OPSETS[""],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = first_line(error.__cause__ or error)
        raise Unconvertible(f"torch.onnx cannot export its module ({reason}).") from error
    finally:
        logger.setLevel(level)
    assert program is not None
    graph = program.model.graph
    inner = [value for node in graph.all_nodes() for value in node.outputs]
    for value in inner:  # the exporter names values after their operators, such as "embedding"
        if value.name in names:
            value.name = f"inner_{value.name}"
    for value, name in zip([*graph.inputs, *graph.outputs], names, strict=False):
        value.name = name
    model = program.model_proto
    if not model.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise Unconvertible("Its module fixes the number of rows. Write x.shape[0] in it, not len(x).")
    return model


class _FunctionModule(torch.nn.Module):
    def __init__(self, owner: torch.nn.Module, function: TorchFunction) -> None:
        super().__init__()
        self.owner = owner
        self.function = function

    def forward(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        return self.function(*tensors)
