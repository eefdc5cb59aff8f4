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
        array = table.native.toarray() if table.is_sparse else np.asarray(table.native)
        values = _on_the_wire(Column(ARRAY, array.ravel()))
        return {ARRAY: values.reshape(len(array), *(array.shape[1:] or [1]))}
    columns = table.columns(np.arange(table.shape[1]))
    feed = {str(column.name): _on_the_wire(column)[:, None] for column in columns}
    if len(feed) < len(columns) or "" in feed:
        raise ValueError("The columns of X_sample become inputs by name, so each needs a name of its own.")
    return feed


def declare(graph: Graph, X: Any) -> tuple[list[Symbol], Frame]:
    """The symbolic inputs for rows like those, and their columns."""
    table, inputs, frame = Table(X, allow_nd=True), [], Frame()
    columns = table.columns(np.arange(table.shape[1])) if table.is_frame else []
    for index, (name, values) in enumerate(feed_of(X).items()):
        inputs.append(Symbol.of_rows(graph, name, values.dtype, *values.shape[1:]))
        if columns and columns[index].is_declared_categorical:
            values = _on_the_wire(Column(name, columns[index].values.categories.astype(str)))[:, None]
        for j in range(values.shape[1]):
            seen = tuple(pd.unique(values[:, j])) if values.dtype == object else ()
            frame.append(Field(columns[index].name if columns else j, inputs[-1], j, seen))
    return inputs, frame


def _on_the_wire(column: Column) -> NDArray[Any]:
    values = pd.Series(column.values, copy=False)
    if holds_numbers(column) and (values.dtype != object or values.notna().any()):
        return values.to_numpy(np.float32, na_value=np.nan)
    return np.array(["" if pd.isna(value) else str(value) for value in values.astype(object)], dtype=object)
