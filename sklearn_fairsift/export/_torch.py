"""Torch modules, through torch's own exporter: a user's encoder or head, and a sentence encoder."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch

from .._nn import copy_module, standard_torch
from ._check import compare, open_session
from ._frame import Unconvertible
from ._graph import OPSETS
from ._symbol import Symbol


class TorchNetwork:
    """The encoder and the head of a classifier with a user's modules, on symbolic arrays."""

    def __init__(self, predictor: Any) -> None:
        self.predictor: Any = copy_module(predictor).cpu()

    def embed(self, block: Symbol | dict[str, Symbol]) -> Any:
        if isinstance(block, Symbol):
            return self._call(self.predictor.embed, [block], self.predictor.input_dtype)
        return self._call(
            lambda *values: self.predictor.embed(dict(zip(block, values, strict=True))),
            list(block.values()),
            self.predictor.input_dtype,
        )

    def logits(self, embedding: Symbol) -> Any:
        return self._call(self.predictor.logits, [embedding], np.float32)

    def _call(self, function: Callable[..., Any], inputs: list[Symbol], floats: Any) -> Any:
        inputs = [each.astype(floats) if each.dtype.kind == "f" else each for each in inputs]
        examples = [torch.from_numpy(each.examples[0].copy()) for each in inputs]
        model = _exported(self.predictor, function, examples, {0: "n"})
        (name,) = inputs[0].graph.include(model, [each.name for each in inputs])
        width = model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
        return inputs[0].beside(name, np.float32, width).astype(np.float64)


def sentence_encoder_graph(model: Any, texts: Any) -> onnx.ModelProto:
    """The checked graph from a SentenceTransformer's tokens to its embeddings."""
    if isinstance(texts, str) or not len(texts) or not all(isinstance(text, str) for text in texts):
        raise TypeError("For a sentence encoder, X_sample must be a list of texts.")
    encoder: Any = copy_module(model).cpu().float().eval()
    texts = list(texts)
    # The exporter would take a size of 1 for a fixed one.
    features = encoder.preprocess([f"{texts[0]} {texts[0]}", texts[-1]])
    names = [name for name, value in features.items() if isinstance(value, torch.Tensor)]

    def embed(*tensors: torch.Tensor) -> Any:
        return encoder(dict(features) | dict(zip(names, tensors, strict=True)))["sentence_embedding"]

    options = {"input_names": names, "output_names": ["embedding"]}
    graph = _exported(encoder, embed, [features[name] for name in names], {0: "n", 1: "tokens"}, **options)
    run = open_session(graph)
    for batch in texts[:1], [*texts, *texts[:2]]:
        tokens = encoder.preprocess(batch)
        outputs = run({name: tokens[name].numpy() for name in names})
        compare(["encode"], outputs, [encoder.encode(batch, show_progress_bar=False)], "texts of X_sample")
    return graph


class _Call(torch.nn.Module):
    def __init__(self, owner: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.function = owner, function

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        return self.function(*tensors)


def _exported(
    owner: Any, function: Callable[..., Any], examples: Sequence[Any], free: dict[int, str], **options: Any
) -> onnx.ModelProto:
    """``function`` of tensors like the examples, whose ``free`` axes may have any size."""
    axes: list[dict[int, str]] = []
    for index, each in enumerate(examples):  # axes of one name must be of one size
        is_like_first = len(each) == len(examples[0])
        axes.append(
            {a: name if is_like_first else f"{name}_{index}" for a, name in free.items() if a < each.ndim}
        )
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists the libraries that are not installed
    try:
        with standard_torch(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Call(owner, function).eval(),
                (list(examples),),
                dynamic_shapes=(axes,),
                opset_version=OPSETS[""],
                dynamo=True,
                verbose=False,
                **options,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().split("\n")[0]
        raise Unconvertible(f"torch.onnx cannot export its module ({reason[:200]}).") from error
    finally:
        logger.setLevel(level)
    assert program is not None
    if not program.model_proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise Unconvertible("Its module fixes the number of rows. Write x.shape[0] in it, not len(x).")
    return program.model_proto
