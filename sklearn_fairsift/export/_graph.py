"""An ONNX graph while it is being written."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from .. import __version__
from .._data import AnyArray

#: The domain of the operators for trees and categories.
ML = "ai.onnx.ml"
#: The oldest sets that have regular expressions, and the newest with the trees that other converters write.
OPSETS = {"": 20, ML: 3}


class Value(Protocol):
    """An input or an output. None in its shape stands for the number of rows."""

    name: str

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def shape(self) -> tuple[int | None, ...]: ...


class Graph:
    """Nodes in the order in which they were added."""

    #: The names of its inner values start with this.
    prefix = "fairsift"

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        #: The names of what has been written, by its content.
        self._written: dict[Hashable, list[str]] = {}
        self._numbers = itertools.count()

    def constant(self, value: AnyArray) -> str:
        """The name of a constant."""
        content = tuple(value.flat) if value.dtype == object else value.tobytes()
        key = (value.dtype.str, value.shape, content)
        if key not in self._written:
            name = self._new_name()
            self._written[key] = [name]
            self.constants[name] = numpy_helper.from_array(value, name)
        return self._written[key][0]

    def add(
        self, operator: str, inputs: Sequence[str], n_outputs: int = 1, title: str = "", **attributes: object
    ) -> list[str]:
        """The names of a node's outputs. A node that is asked for twice is written once.

        onnxruntime shows the ``title`` if the node fails.
        """
        domain = "" if onnx.defs.has(operator) else ML
        node = helper.make_node(operator, inputs, [], domain=domain)
        node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
        key = node.SerializeToString()
        if key not in self._written:
            self._written[key] = [self._new_name() for _ in range(n_outputs)]
            node.output.extend(self._written[key])
            node.name = f"{title} ({node.output[0]})" if title else node.output[0]
            self.nodes.append(node)
        return self._written[key]

    def include(self, model: onnx.ModelProto, inputs: Sequence[str]) -> list[str]:
        """Write another converter's model on these inputs. Returns the names of its outputs."""
        if any(each.domain == "" and each.version != OPSETS[""] for each in model.opset_import):
            model = version_converter.convert_version(model, OPSETS[""])
        graph = onnx.compose.add_prefix_graph(model.graph, f"{self._new_name()}_")
        for own, given in zip(graph.input, inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [given], [own.name], own.name))
        self.nodes += graph.node
        self.constants |= {tensor.name: tensor for tensor in graph.initializer}
        return [output.name for output in graph.output]

    def model(self, inputs: Sequence[Value], outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """The finished model, from its symbolic inputs to those outputs, without what they do not need."""
        needed = {value.name for value in outputs.values()}
        nodes = [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(_inputs_of(node))
        graph = helper.make_graph(
            nodes[::-1],
            "model",
            inputs=[_declare(value.name, value) for value in inputs],
            outputs=[_declare(name, value) for name, value in outputs.items()],
            initializer=[tensor for name, tensor in self.constants.items() if name in needed],
        )
        return helper.make_model_gen_version(
            graph,
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in OPSETS.items()],
            producer_name="sklearn_fairsift",
            producer_version=__version__,
        )

    def _new_name(self) -> str:
        return f"{self.prefix}_{next(self._numbers)}"


def _attribute(name: str, value: object) -> onnx.AttributeProto:
    """Arrays skip the helper, which checks the type of each of a forest's millions of values."""
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
    return onnx.AttributeProto(name=name, type=field.upper(), **{field: value.tolist()})


def _inputs_of(node: onnx.NodeProto) -> list[str]:
    """A loop or a branch may also read values from around it."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _inputs_of(each))]


def _declare(name: str, value: Value) -> onnx.ValueInfoProto:
    shape = ["n" if size is None else size for size in value.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
