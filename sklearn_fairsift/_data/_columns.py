"""One column of values, from any container."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class Column:
    """One column. ``values`` is a NumPy or a pandas array; ``index`` is its pandas index, if any."""

    name: Any
    values: Any
    index: pd.Index | None = None

    @property
    def is_declared_categorical(self) -> bool:
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    def hashable(self) -> Any:
        """The values, with bytes in place of lists and the like, which a user's own model may read."""
        if self.values.dtype != object or all(map(pd.api.types.is_hashable, self.values)):
            return self.values
        return np.array([pickle.dumps(value) for value in self.values], dtype=object)

    def factorize(self) -> tuple[NDArray[np.intp], list[Any]]:
        """Codes, -1 where missing, and the distinct values as Python objects."""
        try:
            codes, values = pd.factorize(self.values)
        except (TypeError, NotImplementedError) as error:
            raise _not_scalar(self.name) from error
        return codes, [v.item() if isinstance(v, np.generic) else v for v in pd.Index(values).tolist()]


def is_frame(X: Any) -> bool:
    """Whether ``X`` is a DataFrame of pandas, polars or another library that narwhals knows."""
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def as_column(values: Any, name: Any) -> Column:
    """A one-dimensional container as a :class:`Column`, with no value changing type on the way."""
    if isinstance(values, pd.Series):
        return Column(
            name, values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array, values.index
        )
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return Column(name, as_column(pd.Series(values, copy=False), name).values)
    if nw.dependencies.is_into_series(values):
        other = nw.from_native(values, series_only=True)
        if other.dtype.is_nested():
            raise _not_scalar(name)
        if other.dtype in (nw.Categorical, nw.Enum):
            return Column(name, pd.Categorical(other.cast(nw.String).to_numpy()))
        return Column(name, other.to_numpy())
    return Column(name, as_array(values))


def as_array(values: Any) -> NDArray[Any]:
    """``np.asarray``, which also takes any torch tensor, and leaves numbers beside text as they are."""
    if hasattr(values, "requires_grad"):
        lacks_numpy_type = values.is_floating_point() and values.element_size() < 4
        return (values.float() if lacks_numpy_type else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def refuse_lazy(values: Any, argument: str) -> None:
    """Refuse a lazy frame, with the call that computes it."""
    kind = type(values)
    calls = [name for name in ("compute", "collect") if hasattr(kind, name)]
    if calls and hasattr(kind, "columns"):
        raise TypeError(
            f"{argument} is a lazy {kind.__module__.partition('.')[0]} {kind.__name__}, which is not "
            f"supported. Pass a DataFrame in memory, such as {argument}.{calls[0]}()."
        )


def columns_of(table: Any, argument: str) -> list[Column]:
    """The columns of a frame, a dict of columns, a 2-D array or a single column."""
    if isinstance(table, pd.DataFrame | Mapping):
        columns = [as_column(values, name) for name, values in table.items()]
    elif is_frame(table):
        columns = [as_column(s.to_native(), s.name) for s in nw.from_native(table).iter_columns()]
    elif hasattr(type(table), "compute"):  # a few columns in Dask are small enough to gather
        return columns_of(table.compute(), argument)
    else:
        refuse_lazy(table, argument)
        name = getattr(table, "name", None)
        whole = as_column(table.toarray() if sparse.issparse(table) else table, 0 if name is None else name)
        if whole.values.ndim == 2:
            columns = [Column(j, whole.values[:, j]) for j in range(whole.values.shape[1])]
        else:
            columns = [whole]
    if not columns:
        raise ValueError(f"{argument} has no columns.")
    for column in columns:
        if column.values.ndim != 1:
            raise ValueError(
                f"{argument} must hold one value a row in each column, as a list, array, Series or "
                f"DataFrame; got a {type(table).__name__} with values of shape {column.values.shape}."
            )
    return columns


def _not_scalar(name: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} holds lists or other objects, and each value of this argument must be a "
        "string or a number. Give each element a column of its own."
    )
