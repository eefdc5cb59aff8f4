"""A symbolic array. NumPy code that is run on one writes itself into an ONNX graph.

ndonnx does this job, but it puts each matrix product in a conditional subgraph, which takes a quarter of a
second to write, hides the widths that the maps read, and slows a single row.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper

from .._data import AnyArray
from .._maps._arrays import Array
from ._graph import Graph

#: Each operation is tried on two numbers of rows. An axis whose size differs between them holds the rows.
EXAMPLE_ROWS = (2, 3)
MAX_INDEX = np.iinfo(np.int64).max

#: The translation of each NumPy function. ``_operations`` fills it.
OPERATIONS: dict[object, Callable[..., Array]] = {}


class Symbol(NDArrayOperatorsMixin):
    """A value of ``graph``. ``examples`` are arrays of its type and shape, one for each number of rows."""

    device = "cpu"

    def __init__(self, graph: Graph, name: str, examples: Sequence[AnyArray]) -> None:
        self.graph = graph
        self.name = name
        self.examples = [np.broadcast_to(np.zeros((), each.dtype), each.shape) for each in examples]

    @classmethod
    def for_rows(cls, graph: Graph, name: str, dtype: DTypeLike, *row_shape: int) -> "Symbol":
        """The value of that name, which has any number of rows of that shape."""
        return cls(graph, name, [np.empty((n_rows, *row_shape), dtype) for n_rows in EXAMPLE_ROWS])

    def beside(self, name: str, dtype: DTypeLike, *row_shape: int) -> "Symbol":
        """The value of that name, which has as many rows as this one."""
        return Symbol(self.graph, name, [np.empty((len(each), *row_shape), dtype) for each in self.examples])

    def examples_as(self, dtype: DTypeLike) -> list[AnyArray]:
        """The examples of a value that has this one's shape and that type."""
        return [np.empty(each.shape, dtype) for each in self.examples]

    @property
    def dtype(self) -> np.dtype:
        return self.examples[0].dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """None stands for a size that depends on the number of rows."""
        first, second = (each.shape for each in self.examples)
        return tuple(size if size == other else None for size, other in zip(first, second, strict=True))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Array:
        return np.transpose(self)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Symbol":
        if self.dtype == dtype:
            return Symbol(self.graph, self.name, self.examples)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return node("Cast", [self], self.examples_as(dtype), to=to)

    def reshape(self, *shape: int | tuple[int, ...]) -> Array:
        return np.reshape(self, shape if len(shape) > 1 else shape[0])

    def topk(self, count: int) -> list["Symbol"]:
        """The largest values along the last axis, in order, and their places, as in torch."""
        names = self.graph.add("TopK", [self.name, self.graph.constant(np.array([count]))], 2)
        examples = [each[..., :count] for each in self.examples]
        places = [each.astype(np.int64) for each in examples]
        return [Symbol(self.graph, names[0], examples), Symbol(self.graph, names[1], places)]

    def index_into(self, table: Array, title: str = "") -> "Symbol":
        """``table[self]``. onnxruntime shows the ``title`` if an index is out of range."""
        return node("Gather", [table, self], on_examples(np.take, table, self, axis=0), title=title)

    def __getattr__(self, name: str) -> Callable[..., Array]:
        """Methods such as ``sum`` and ``clip``."""
        if name.startswith("_") or getattr(np, name, None) not in OPERATIONS:
            raise AttributeError(f"A symbolic array has no {name}.")
        return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)

    def __getitem__(self, key: Any) -> Array:
        parts = list(key) if isinstance(key, tuple) else [key]
        n_indexed = sum(part is not None and part is not Ellipsis for part in parts)
        if sum(np.ndim(part) > 0 for part in parts) > 1:
            raise TypeError("A symbolic array takes one array of indices at a time.")
        result: Array = self
        axis = 0
        for part in parts:
            if part is Ellipsis:
                axis += self.ndim - n_indexed
            elif part is None:
                result = np.expand_dims(result, axis)
                axis += 1
            elif isinstance(part, slice):
                result = result._slice(part, axis)
                axis += 1
            else:
                result = np.take(result, part, axis=axis)
                axis += np.ndim(part)
        return result

    def __setitem__(self, key: tuple[slice, int], column: Array) -> None:
        """Only ``x[:, j] = column``. Views of ``x`` do not change."""
        rows, index = key
        if rows != slice(None) or not isinstance(index, int | np.integer):
            raise TypeError("A symbolic array can be written to only a column at a time.")
        written: Array = np.where(np.arange(self.shape[1]) == index, column[:, None], self)
        self.name = written.name

    def __len__(self) -> int:
        if self.shape[0] is None:
            raise TypeError("The number of rows is not known when a graph is written.")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Symbol"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("The values of the rows are not known when a graph is written.")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("A symbolic array cannot become a NumPy array.")

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Array, **options: object) -> Array:
        if method != "__call__":
            return NotImplemented
        return self.__array_function__(function, (), arguments, options)

    def __array_function__(
        self,
        function: Callable[..., Array],
        types: Collection[type],
        arguments: Sequence[Array],
        options: dict[str, Any],
    ) -> Array:
        if function not in OPERATIONS:
            return NotImplemented
        out = options.pop("out", None)
        out = out[0] if isinstance(out, tuple) else out
        result = OPERATIONS[function](*arguments, **options)
        if out is None:
            return result
        out.name = result.astype(out.dtype).name
        return out

    def _slice(self, part: slice, axis: int) -> "Symbol":
        examples = [each[(slice(None),) * axis + (part,)] for each in self.examples]
        step = part.step or 1
        if step == 1 and [each.shape for each in examples] == [each.shape for each in self.examples]:
            return self
        first, last = (0, MAX_INDEX) if step > 0 else (-1, -MAX_INDEX)
        start = first if part.start is None else part.start
        stop = last if part.stop is None else part.stop
        return node("Slice", [self, *np.array([[start], [stop], [axis], [step]])], examples)


def on_examples(function: Callable[..., Array], *arguments: Array, **options: object) -> list[AnyArray]:
    """What NumPy gives for each example of the symbolic arguments, which may be in lists."""

    def example(value: Array, index: int) -> Array:
        if isinstance(value, list):
            return [example(each, index) for each in value]
        return value.examples[index] if isinstance(value, Symbol) else value

    with np.errstate(all="ignore"):
        return [np.asarray(function(*example(list(arguments), index), **options)) for index in range(2)]


def node(operator: str, inputs: Sequence[Array], examples: Sequence[AnyArray], **attributes: Any) -> Symbol:
    """The output of a new node. Its inputs are symbols and constants."""
    graph = next(each.graph for each in inputs if isinstance(each, Symbol))
    names = [each.name if isinstance(each, Symbol) else graph.constant(np.asarray(each)) for each in inputs]
    return Symbol(graph, graph.add(operator, names, **attributes)[0], examples)
