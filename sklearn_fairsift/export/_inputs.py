"""A table as the inputs of a graph."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data import Column, Table, holds_numbers
from ._frame import Field, Frame
from ._graph import Graph
from ._symbol import Symbol

#: The name of the one input for an array.
ARRAY = "X"


def feed_of(X: Any) -> dict[str, NDArray[Any]]:
    """The graph's inputs for those rows: float32 with NaN, or text in which a missing value is empty."""
    table = Table(X, allow_nd=True)
    if not table.is_frame:
        return {name: _whole_array(array) for name, array in _arrays_of(table).items()}
    columns = table.columns(np.arange(table.shape[1]))
    feed = {str(column.name): _on_the_wire(column)[:, None] for column in columns}
    if len(feed) < len(columns) or "" in feed:
        raise ValueError("The columns of X_sample become inputs by name, so each needs a name of its own.")
    return feed


def declare(graph: Graph, X: Any) -> tuple[list[Symbol], Frame]:
    """The symbolic inputs for rows like those, and their columns."""
    table, inputs, frame = Table(X, allow_nd=True), [], Frame()
    columns = table.columns(np.arange(table.shape[1])) if table.is_frame else []
    given: Any = [column.values for column in columns] or _arrays_of(table).values()
    for index, ((name, values), own) in enumerate(zip(feed_of(X).items(), given, strict=True)):
        inputs.append(Symbol.of_rows(graph, name, values.dtype, *values.shape[1:]))
        if isinstance(own.dtype, pd.CategoricalDtype):
            values = own.categories.astype(str).to_numpy(object)[:, None]
        for j in range(1 if table.is_mapping else values.shape[1]):
            seen = tuple(pd.unique(values[:, j])) if values.dtype == object else ()
            label = columns[index].name if columns else name if table.is_mapping else j
            frame.append(Field(label, inputs[-1], j, seen, own.dtype.kind in "iu"))
    return inputs, frame


def _arrays_of(table: Table) -> dict[str, NDArray[Any]]:
    if table.is_mapping:
        return dict(table.native)
    array = table.native.toarray() if table.is_sparse else np.asarray(table.native)
    return {ARRAY: array if array.ndim > 1 else array[:, None]}


def _whole_array(array: NDArray[Any]) -> NDArray[Any]:
    return _on_the_wire(Column(ARRAY, array.ravel())).reshape(array.shape)


def _on_the_wire(column: Column) -> NDArray[Any]:
    values = pd.Series(column.values, copy=False)
    if holds_numbers(column) and (values.dtype != object or values.notna().any()):
        return values.to_numpy(np.float32, na_value=np.nan)
    return np.array(["" if pd.isna(value) else str(value) for value in values.astype(object)], dtype=object)
