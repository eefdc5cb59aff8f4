"""A table as the inputs of a graph."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._data import AnyArray, Column, Label, Table, UserData, evenly_spaced, holds_numbers
from ._domain import Domain
from ._frame import Field, Frame, Precision, Stage
from ._graph import Graph
from ._symbol import Symbol

Feed: TypeAlias = dict[str, AnyArray]

#: The name of the one input for an array.
ARRAY = "X"
#: The check runs no more of the sample's rows. All of them show how its texts are spelt.
MAX_SAMPLE_ROWS = 2000


class Inputs:
    """The inputs of a new graph, for rows like ``X_sample``. The ``wide`` columns are float64."""

    def __init__(self, X_sample: UserData, wide: Collection[Label]) -> None:
        self.table = Table(X_sample, allow_nd=True)
        self.sample = self.table.take(evenly_spaced(len(self.table), MAX_SAMPLE_ROWS))
        self.graph = Graph()
        self.symbols: list[Symbol] = []
        self.domains: list[Domain] = []
        frame = Frame()
        for name, values in _arrays_of(self.table).items():
            columns = self._columns_in(name, values)
            is_text = _is_text(values)
            is_wide = any(label in wide for label in columns)
            float_type = np.float64 if is_wide else np.float32
            dtype = object if is_text else float_type
            row_shape = values.shape[1:] if values.ndim > 1 or self.table.is_mapping else (1,)
            symbol = Symbol.for_rows(self.graph, name, dtype, *row_shape)
            self.symbols.append(symbol)
            for index, (label, column) in enumerate(columns.items()):
                domain = Domain(label, column, is_text)
                is_rounded = dtype is np.float32 and column.dtype.kind not in "biu" and column.dtype != dtype
                self.domains.append(domain)
                frame.append(
                    Field(label, symbol, index, Precision.ROUNDED if is_rounded else Precision.EXACT, domain)
                )
        self.stage = Stage(frame, in_python=lambda X: X)

    def feed(self, X: UserData) -> Feed:
        """The inputs for those rows: numbers with NaN, or text in which a missing value is empty."""
        feed = {}
        for symbol, values in zip(self.symbols, _arrays_of(Table(X, allow_nd=True)).values(), strict=True):
            flat = _flattened(values)
            if symbol.dtype == object:
                array = np.array(["" if pd.isna(value) else str(value) for value in flat], dtype=object)
            else:
                array = flat.to_numpy(symbol.dtype, na_value=np.nan)
            feed[symbol.name] = array.reshape(-1, *symbol.shape[1:])
        return feed

    def _columns_in(self, name: str, values: UserData) -> dict[Label, pd.Series]:
        """The columns of one input, by their labels. An entry of a dict counts as one."""
        if self.table.is_frame:
            return {values.name: values}
        if self.table.is_mapping or values.ndim == 1:
            return {name: _flattened(values)}
        return {j: _flattened(values[:, j]) for j in range(values.shape[1])}


def _arrays_of(table: Table) -> dict[str, UserData]:
    """Each input's series or array, by its name."""
    if table.is_mapping:
        return dict(table.native)
    if not table.is_frame:
        return {ARRAY: table.native.toarray() if table.is_sparse else np.asarray(table.native)}
    columns = table.columns(range(table.shape[1]))
    arrays = {str(own.name): pd.Series(own.values, dtype=own.values.dtype, name=own.name) for own in columns}
    if len(arrays) < len(columns) or "" in arrays:
        raise ValueError("The columns of X_sample become inputs by name, so each needs a name of its own.")
    return arrays


def _flattened(values: UserData) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    return pd.Series(values.ravel(), dtype=object if values.dtype.kind in "OU" else None, copy=False)


def _is_text(values: UserData) -> bool:
    flat = _flattened(values)
    is_empty = flat.dtype == object and flat.isna().all()
    return is_empty or isinstance(flat.dtype, pd.CategoricalDtype) or not holds_numbers(Column(ARRAY, flat))
