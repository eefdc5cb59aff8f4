"""Tables in any container, and named columns out of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ._validation import listing


@dataclass(frozen=True)
class Column:
    """One column. ``values`` is a NumPy or a pandas array; ``index`` is its pandas index, if any."""

    name: Any
    values: Any
    index: pd.Index | None = None

    @property
    def is_declared_categorical(self) -> bool:
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    def factorize(self) -> tuple[NDArray[np.intp], list[Any]]:
        """Codes, -1 where missing, and the distinct values as Python objects."""
        codes, values = pd.factorize(self.values)
        return codes, [v.item() if isinstance(v, np.generic) else v for v in pd.Index(values).tolist()]


def is_frame(X: Any) -> bool:
    """Whether ``X`` is a DataFrame of pandas, polars or another library that narwhals knows."""
    return nw.dependencies.is_into_dataframe(X)


def spelling_key(value: Any) -> Any:
    """What two spellings of one category share: text loses its case and outer spaces."""
    return value.strip().casefold() if isinstance(value, str) else value


def as_column(values: Any, name: Any) -> Column:
    """A one-dimensional container as a :class:`Column`, with no value changing type on the way."""
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(values, copy=False)
        array = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        return Column(name, array, values.index if isinstance(values, pd.Series) else None)
    if nw.dependencies.is_into_series(values):
        other = nw.from_native(values, series_only=True)
        if other.dtype in (nw.Categorical, nw.Enum):
            return Column(name, pd.Categorical(other.cast(nw.String).to_numpy()))
        return Column(name, other.to_numpy())
    return Column(name, as_array(values))


def as_array(values: Any) -> NDArray[Any]:
    """``np.asarray``, except that numbers and gaps listed beside strings do not turn into strings."""
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def columns_of(table: Any, argument: str) -> list[Column]:
    """The columns of a frame, a dict of columns, a 2-D array or a single column."""
    if isinstance(table, pd.DataFrame):
        columns = [as_column(values, name) for name, values in table.items()]
    elif is_frame(table):
        columns = [as_column(s.to_native(), s.name) for s in nw.from_native(table).iter_columns()]
    elif isinstance(table, Mapping):
        columns = [as_column(values, name) for name, values in table.items()]
    else:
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


def as_table(X: Any, *, allow_nd: bool = False) -> Any:
    """``X`` with rows and columns, as a frame, a CSR matrix or an array. Arrays are not copied."""
    if sparse.issparse(X):
        X = X.tocsr() if X.ndim == 2 else X
    elif not is_frame(X):
        X = X if isinstance(X, np.memmap) else as_array(X)
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported in X.")
    if len(X.shape) == 0 or (len(X.shape) != 2 and not allow_nd):
        raise ValueError(
            f"Expected a 2D array or a DataFrame as X, got shape {X.shape}. Reshape your data to one row a "
            "sample: X.reshape(-1, 1) for a single feature, X.reshape(1, -1) for a single sample."
        )
    if 0 in X.shape:
        kind = "sample" if X.shape[0] == 0 else "feature"
        raise ValueError(f"X has 0 {kind}(s) (shape={X.shape}) while a minimum of 1 is required.")
    return X


def column_positions(X: Any, wanted: Any, argument: str) -> NDArray[np.intp]:
    """The positions in ``X`` of columns given by name or by position. None gives none."""
    wanted = [] if wanted is None else [wanted] if isinstance(wanted, str | Integral) else list(wanted)
    if wanted and len(X.shape) != 2:
        raise ValueError(f"{argument} needs an X with rows and columns; got shape {X.shape}.")
    names = list(nw.from_native(X).columns) if is_frame(X) else []
    positions = []
    for column in wanted:
        if isinstance(column, str) and column in names:
            positions.append(names.index(column))
        elif isinstance(column, str):
            have = f"has {listing(names, 20)}" if names else "has no column names, so give positions"
            raise ValueError(f"{argument} names {column!r}, which is not a column of X. X {have}.")
        elif isinstance(column, int | np.integer) and not isinstance(column, bool):
            if not -X.shape[1] <= column < X.shape[1]:
                raise ValueError(f"{argument} has position {column}, but X has {X.shape[1]} columns.")
            positions.append(int(column) % X.shape[1])
        else:
            raise ValueError(f"{argument} must be a list of column names or positions; got {column!r} in it.")
    if len(set(positions)) < len(positions):
        raise ValueError(f"{argument} lists a column twice: {listing(wanted)}.")
    return np.array(positions, dtype=np.intp)


def take_columns(X: Any, positions: NDArray[np.intp]) -> Any:
    """Those columns of a table from :func:`as_table`, in the same kind of container."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, positions]
    if is_frame(X):
        return nw.from_native(X)[:, positions.tolist()].to_native()
    return X[:, positions]
