"""An ONNX graph while it is being written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, version_converter

from .. import __version__

#: The domain of the operators for trees and categories.
ML = "ai.onnx.ml"
#: The oldest sets that have regular expressions, and the newest with the trees that other converters write.
OPSETS = {"": 20, ML: 3}


class Graph:
    """Nodes in the order in which they were added. The names of all values start with ``prefix``."""

    def __init__(self, prefix: str = "fairsift") -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        self._written: dict[Any, list[str]] = {}

    def constant(self, value: NDArray[Any]) -> str:
        """The name of a constant."""
        key = value.dtype.str, value.shape, tuple(value.flat) if value.dtype == object else value.tobytes()
        if key not in self._written:
            (name,) = self._written[key] = [self._new_name()]
            self.constants[name] = numpy_helper.from_array(value, name)
        return self._written[key][0]

    def add(
        self, operator: str, inputs: Sequence[str], n_outputs: int = 1, title: str = "", **attributes: Any
    ) -> list[str]:
        """The names of a node's outputs. A node that is asked for twice is written once.

        onnxruntime shows the ``title`` if the node fails.
        """
        domain = "" if onnx.defs.has(operator) else ML
        node = helper.make_node(operator, inputs, [], domain=domain)
        node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
        key = node.SerializeToString()
        if key not in self._written:
            self._written[key] = [f"{self._new_name()}_{index}" for index in range(n_outputs)]
            node.output.extend(self._written[key])
            node.name = f"{title} ({node.output[0]})" if title else node.output[0]
            self.nodes.append(node)
        return self._written[key]

    def include(self, model: onnx.ModelProto, inputs: Sequence[str]) -> list[str]:
        """Write another converter's model on these inputs. Returns the names of its outputs."""
        if any(each.domain == "" and each.version != OPSETS[""] for each in model.opset_import):
            model = version_converter.convert_version(model, OPSETS[""])
        graph = onnx.compose.add_prefix_graph(model.graph, f"{self._new_name()}_")
        self._written[graph.output[0].name] = []
        for own, given in zip(graph.input, inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [given], [own.name], own.name))
        self.nodes += graph.node
        self.constants |= {tensor.name: tensor for tensor in graph.initializer}
        return [output.name for output in graph.output]

    def needed(self, outputs: Iterable[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and the constants on which those values depend."""
        wanted, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if not wanted.isdisjoint(node.output):
                nodes.append(node)
                wanted.update(_inputs_of(node))
        return nodes[::-1], [tensor for name, tensor in self.constants.items() if name in wanted]

    def model(self, inputs: Sequence[Any], outputs: Mapping[str, Any]) -> onnx.ModelProto:
        """The finished model, from its symbolic inputs to those outputs."""
        nodes, constants = self.needed(value.name for value in outputs.values())
        nodes += [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        declared = (
            [_declare(value.name, value) for value in inputs],
            [*map(_declare, outputs, outputs.values())],
        )
        return helper.make_model_gen_version(
            helper.make_graph(nodes, "model", *declared, constants),
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            producer_name="sklearn_fairsift",
            producer_version=__version__,
        )

    def _new_name(self) -> str:
        return f"{self.prefix}_{len(self._written)}"


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    """Arrays skip the helper, which checks the type of each of a forest's millions of values."""
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
    return onnx.AttributeProto(name=name, type=field.upper(), **{field: value.tolist()})


def _inputs_of(node: onnx.NodeProto) -> list[str]:
    """A loop or a branch may also read values from around it."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _inputs_of(each))]


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    shape = ["n" if size is None else size for size in value.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
