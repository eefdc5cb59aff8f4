"""One column of values, from any container."""

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ._typing import AnyArray, Codes, Label, UserData

Kind = Literal["numeric", "categorical"]
Problem = Literal["number", "date", "decimal mark", "date order", "period order", "kind", "sentinel"]
Uniques = TypeVar("Uniques")


class Factorized(NamedTuple, Generic[Uniques]):
    """Each row's code, which is -1 for a null, and the distinct values in order of appearance."""

    codes: Codes
    values: Uniques


@dataclass(frozen=True)
class Column:
    """A column of an ``argument``. ``values`` is a NumPy or a pandas array, and ``index`` its pandas index.

    ``declared`` is how the user said that it is to be read, as a categorical dtype does.
    """

    name: Label
    values: UserData
    index: pd.Index | None = None
    argument: str = "X"
    declared: Kind | None = None

    def __str__(self) -> str:
        """What a message calls it."""
        if self.argument == "X":
            return f"Column {self.name!r} of X"
        return f"{self.argument} column {self.name!r}"

    def __len__(self) -> int:
        return len(self.values)

    def hashable(self) -> UserData:
        """The values, with bytes in place of lists and the like, which a user's own model may read."""
        if self.values.dtype != object or all(map(pd.api.types.is_hashable, self.values)):
            return self.values
        return np.array([pickle.dumps(value) for value in self.values], dtype=object)

    def distinct(self) -> Factorized[pd.Index]:
        """The rows' codes, and the distinct values as an index."""
        try:
            codes, values = pd.factorize(self.values)
        except (TypeError, NotImplementedError) as error:
            raise _not_scalar(self.name) from error
        if isinstance(values, pd.Categorical):
            return Factorized(codes, values.categories[values.codes])
        return Factorized(codes, pd.Index(values, tupleize_cols=False))

    def factorize(self) -> Factorized[list[Label]]:
        """The same, with the values as Python objects."""
        codes, values = self.distinct()
        labels = [value.item() if isinstance(value, np.generic) else value for value in values.tolist()]
        return Factorized(codes, labels)


def dense_codes(values: UserData, *, null_is_value: bool = False) -> Codes:
    """A code for each distinct value, from 0 in order of appearance. A null gets -1, unless it is a value."""
    codes, _ = pd.factorize(values, use_na_sentinel=not null_is_value)
    return codes


def first_rows_of(codes: Codes) -> Codes:
    """The position of the first row that has each code, in the order of the codes."""
    _, positions = np.unique(codes, return_index=True)
    return positions


class ColumnError(ValueError):
    """A column that has no reading, or two.

    The command words it anew, with the line of the first value whose ``category_key`` is in ``culprits``.
    """

    def __init__(
        self, message: str, name: Label = None, problem: Problem = "kind", culprits: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.name = name
        self.problem = problem
        self.culprits = set(culprits)


def is_frame(X: UserData) -> bool:
    """Whether ``X`` is a DataFrame of pandas, polars or another library that narwhals knows."""
    if isinstance(X, np.ndarray):  # narwhals would try each library in turn
        return False
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def as_column(values: UserData, name: Label, argument: str = "X") -> Column:
    """A one-dimensional container as a :class:`Column`, with no value changing type on the way."""
    if isinstance(values, Column):
        return values
    array = _values_of(values, name)
    index = values.index if isinstance(values, pd.Series) else None
    is_categorical = isinstance(array.dtype, pd.CategoricalDtype)
    return Column(name, array, index, argument, "categorical" if is_categorical else None)


def as_array(values: UserData) -> AnyArray:
    """``np.asarray``, which also takes any torch tensor, and leaves numbers beside text as they are."""
    if hasattr(values, "requires_grad"):
        lacks_numpy_type = values.is_floating_point() and values.element_size() < 4
        return (values.float() if lacks_numpy_type else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def refuse_lazy(values: UserData, argument: str) -> None:
    """Refuse a lazy frame, with the call that computes it."""
    kind = type(values)
    calls = [name for name in ("compute", "collect") if hasattr(kind, name)]
    if calls and hasattr(kind, "columns"):
        library, _, _ = kind.__module__.partition(".")
        raise TypeError(
            f"{argument} is a lazy {library} {kind.__name__}, which is not "
            f"supported. Pass a DataFrame in memory, such as {argument}.{calls[0]}()."
        )


def columns_of(table: UserData, argument: str, n_rows: int | None = None) -> list[Column]:
    """The columns of a frame, a dict of columns, a 2-D array or a single column, each of ``n_rows``."""
    columns = [as_column(values, name, argument) for name, values in _named_columns(table, argument)]
    if not columns:
        raise ValueError(f"{argument} has no columns.")
    for column in columns:
        if column.values.ndim != 1:
            raise ValueError(
                f"{argument} must hold one value a row in each column, as a list, array, Series or "
                f"DataFrame; got a {type(table).__name__} with values of shape {column.values.shape}."
            )
        if n_rows is not None and len(column) != n_rows:
            remedy = "Pass the column itself, with one value a row."
            if isinstance(table, Mapping):
                remedy = "Cross-validation does not slice a dict: pass a DataFrame."
            raise ValueError(f"{column} has length {len(column)}, but there are {n_rows} rows. {remedy}")
    return columns


def _named_columns(table: UserData, argument: str) -> Iterable[tuple[Label, UserData]]:
    if isinstance(table, pd.DataFrame | Mapping):
        return table.items()
    if is_frame(table):
        return [(series.name, series.to_native()) for series in nw.from_native(table).iter_columns()]
    if hasattr(type(table), "compute"):  # a few columns in Dask are small enough to gather
        return _named_columns(table.compute(), argument)
    refuse_lazy(table, argument)
    name = getattr(table, "name", None)
    whole = as_column(table.toarray() if sparse.issparse(table) else table, name or 0, argument)
    return enumerate(whole.values.T) if whole.values.ndim == 2 else [(whole.name, whole)]


def _values_of(values: UserData, name: Label) -> UserData:
    """A NumPy array or, where that would lose a time zone, categories or nulls, a pandas one."""
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        if not isinstance(series.dtype, pd.ArrowDtype) or series.dtype.kind in "biufU":
            return series.array
        values = series.array.__arrow_array__()
    if type(values).__module__.startswith("pyarrow"):
        return _values_of(values.to_pandas(), name)
    if not nw.dependencies.is_into_series(values):
        return as_array(values)
    series = nw.from_native(values, series_only=True)
    if series.dtype.is_nested():
        raise _not_scalar(name)
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.cast(nw.String).to_numpy(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        return pd.Categorical(series.cast(nw.String).to_numpy())
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        in_utc = pd.to_datetime(series.to_numpy(), utc=True)
        return in_utc.tz_convert(series.dtype.time_zone).array
    return series.to_numpy()


def _not_scalar(name: Label) -> TypeError:
    return TypeError(
        f"Column {name!r} holds lists or other objects, and each value of this argument must be a "
        "string or a number. Give each element a column of its own."
    )
