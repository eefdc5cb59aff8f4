"""``X`` in any container."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._validation import listing, suggest
from ._columns import Column, as_array, as_column, columns_of, is_frame, refuse_lazy
from ._dask import DaskRows, check_dask_table, is_dask_array
from ._rows import NumericRows, Rows
from ._typed import PLAIN, ColumnFormat, holds_numbers, infer_format, to_numbers
from ._typing import AnyArray, Codes, Floats, Label, RowIndex, UserData


class Table:
    """A frame, a CSR matrix or an array, in ``native``. An array is not copied.

    ``allow_nd`` accepts rows of any shape, such as images or texts, and a dict of arrays, such as a
    tokenizer's output. ``allow_dask`` leaves a Dask array lazy. ``names`` are a frame's column labels, and
    ``index`` is the pandas index, or else None.
    """

    def __init__(self, X: UserData, *, allow_nd: bool = False, allow_dask: bool = False) -> None:
        self.is_frame = is_frame(X)
        self.is_sparse = sparse.issparse(X)
        self.is_dask = allow_dask and is_dask_array(X)
        self.is_mapping = isinstance(X, Mapping) and not self.is_sparse
        self.index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        self.names: list[Label] | None = None
        if self.is_frame:
            self.names = X.columns.tolist() if isinstance(X, pd.DataFrame) else nw.from_native(X).columns
        elif self.is_sparse:
            X = X.tocsr() if X.ndim == 2 else X
        elif self.is_dask:
            X = check_dask_table(X)
        elif self.is_mapping:
            X = _as_arrays(X, allow_nd)
        else:
            refuse_lazy(X, "X")
            X = X if isinstance(X, np.memmap) else as_array(X)
            if X.dtype.kind == "c":
                raise ValueError("Complex data not supported in X.")
        shape = next(iter(X.values())).shape[:1] if self.is_mapping else tuple(X.shape)
        if len(shape) == 0 or (len(shape) != 2 and not allow_nd):
            raise ValueError(
                f"Expected a 2D array or a DataFrame as X, got shape {shape}. Reshape your data to one "
                "row a sample: X.reshape(-1, 1) for a single feature, X.reshape(1, -1) for a single sample."
            )
        if 0 in shape:
            kind = "sample" if shape[0] == 0 else "feature"
            raise ValueError(f"X has 0 {kind}(s) (shape={shape}) while a minimum of 1 is required.")
        self.native = X
        self.shape = shape
        self.is_numeric_array = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        self._places = np.arange(shape[1] if len(shape) > 1 else 0)

    def __len__(self) -> int:
        return int(self.shape[0])

    def number_as(self, names: Sequence[Label], own: Sequence[Label]) -> None:
        """Give the columns, labelled ``own``, their positions in a frame that had the columns ``names``."""
        places = {name: place for place, name in enumerate(own)}
        self._places = np.array([places.get(name, len(places)) for name in names])
        self.names = list(names)
        self.shape = (len(self), len(names))

    def name(self, position: int) -> Label:
        """What a message calls that column."""
        return int(position) if self.names is None else self.names[position]

    def positions(self, wanted: UserData, argument: str) -> Codes:
        """The positions of columns given by name, by position or by a selector. None gives none."""
        if wanted is None:
            wanted = []
        elif isinstance(wanted, str | Integral):
            wanted = [wanted]
        elif callable(wanted):
            wanted = self._selected_by(wanted, argument)
        wanted = list(wanted)
        if wanted and len(self.shape) != 2:
            raise ValueError(f"{argument} needs an X with rows and columns; got shape {self.shape}.")
        positions = [self._position(column, argument) for column in wanted]
        if len(set(positions)) < len(positions):
            raise ValueError(f"{argument} lists a column twice: {listing(wanted)}.")
        return np.array(positions, dtype=np.intp)

    def select(self, positions: Codes | list[int]) -> UserData:
        """Those columns, in the same kind of container."""
        if len(self.shape) == 1:
            return self.native
        places = self._places[positions]
        if np.array_equal(places, np.arange(self.native.shape[1])):
            return self.native
        if isinstance(self.native, pd.DataFrame):
            return self.native.iloc[:, places]
        if self.is_frame:
            return nw.from_native(self.native)[:, places.tolist()].to_native()
        return self.native[:, places]

    def take(self, rows: RowIndex) -> UserData:
        """The rows at a slice or at positions, in the same kind of container."""
        if isinstance(self.native, pd.DataFrame):
            return self.native.iloc[rows]
        if self.is_mapping:
            return {name: values[rows] for name, values in self.native.items()}
        return nw.from_native(self.native)[rows].to_native() if self.is_frame else self.native[rows]

    def columns(self, positions: Collection[int]) -> list[Column]:
        """Those columns, one by one."""
        positions = np.array(list(positions), dtype=np.intp)
        if not len(positions):
            return []
        if isinstance(self.native, pd.DataFrame):
            items = list(self.native.items())
            picked = [items[place] for place in self._places[positions]]
            return [as_column(values, name) for name, values in picked]
        if self.is_frame or self.is_dask or self.is_sparse:
            columns = columns_of(self.select(positions), "X")
            return [replace(column, name=self.name(j)) for j, column in zip(positions, columns, strict=True)]
        return [Column(int(j), self.native[:, j]) for j in positions]

    def as_matrix(self, positions: Codes | list[int]) -> AnyArray | None:
        """Those columns of a pandas frame as one array if, as in an embedding, they have one float type.

        pandas usually holds such columns as one array already, and is slow to hand over hundreds one by one.
        """
        if not isinstance(self.native, pd.DataFrame):
            return None
        dtypes = set(self.native.dtypes.to_numpy()[self._places[positions]])
        is_matrix = dtypes in ({np.dtype(np.float32)}, {np.dtype(np.float64)})
        return self.select(positions).to_numpy() if is_matrix else None

    def as_floats(self) -> Floats:
        """A dense copy, with NaN for the columns that are not of a numeric type."""
        if self.is_sparse or self.is_numeric_array:
            return np.asarray(self.native.toarray() if self.is_sparse else self.native, dtype=np.float64)
        floats = np.full(self.shape, np.nan)
        for position, column in enumerate(self.columns(range(self.shape[1]))):
            if holds_numbers(column):
                floats[:, position] = to_numbers(column, PLAIN)
        return floats

    def numeric_rows(
        self, positions: Codes, owner: str, formats: Mapping[int, ColumnFormat] | None = None
    ) -> Rows:
        """Those columns as dense floats, not yet checked as finite. ``owner`` is who needs them so.

        ``formats`` are those that were inferred from the table of ``fit``, if this is a later one.
        """
        if self.is_dask:
            return DaskRows(self.native, positions)
        if self.is_numeric_array or self.is_sparse:
            return NumericRows(self.native, positions if len(positions) < self.shape[1] else None)
        if not self.is_frame:
            return NumericRows(self.select(positions))
        formats = self.infer_formats(positions) if formats is None else formats
        features = self.select(positions)
        if formats:
            pairs = zip(positions, self.columns(positions), strict=True)
            features = np.column_stack([to_numbers(column, formats.get(j, PLAIN)) for j, column in pairs])
        try:
            rows = NumericRows(features)
        except (TypeError, ValueError):
            self._refuse_unusable_columns(positions, owner, may_be_text=True)
            raise
        if np.isnan(rows[:1]).any():
            self._refuse_unusable_columns(positions, owner, may_be_text=False)
        return rows

    def infer_formats(self, positions: Codes) -> dict[int, ColumnFormat]:
        """Of those columns of a frame, the ones that hold dates, or numbers as text, and how."""
        if not self.is_frame:
            return {}
        if isinstance(self.native, pd.DataFrame):  # a wide frame of numbers is not taken apart
            dtypes = self.native.dtypes.iloc[self._places[positions]]
            positions = positions[[dtype.kind not in "biuf" for dtype in dtypes]]
        formats = {}
        for position, column in zip(positions.tolist(), self.columns(positions), strict=True):
            if not holds_numbers(column) and (column_format := infer_format(column)):
                formats[position] = column_format
        return formats

    @property
    def float_dtype(self) -> type[np.float32 | np.float64]:
        """The type of a model's output for this input: float32 stays float32."""
        if isinstance(self.native, pd.DataFrame):
            sizes = {dtype.itemsize for dtype in self.native.dtypes.tolist() if dtype.kind == "f"}
            return np.float32 if 4 in sizes and 8 not in sizes else np.float64
        if self.is_frame:
            dtypes = nw.from_native(self.native).schema.dtypes()
            return np.float32 if nw.Float32 in dtypes and nw.Float64 not in dtypes else np.float64
        if self.is_mapping:
            return np.float64
        return np.float32 if self.native.dtype in (np.float32, np.float16) else np.float64

    def _refuse_unusable_columns(self, positions: Codes, owner: str, *, may_be_text: bool) -> None:
        columns = self.columns(positions)
        if empty := [column.name for column in columns if pd.isna(column.values).all()]:
            raise ValueError(f"These columns of X hold only None or NaN: {listing(empty)}. Drop them.")
        others = [column.name for column in columns if column.values.dtype.kind not in "biuf"]
        if may_be_text and others:
            raise ValueError(
                f"{owner} needs numbers, and these columns of X are not numeric: {listing(others)}. Encode "
                "them first, for example with OneHotEncoder, or list them in sensitive_columns."
            )

    def _selected_by(self, selector: UserData, argument: str) -> list[Label]:
        """The columns that a callable such as ``make_column_selector`` picks, by name or by a mask."""
        selected = np.asarray(selector(self.native))
        selected = np.flatnonzero(selected) if selected.dtype == bool else selected
        if not selected.size:
            raise ValueError(f"The selector in {argument} matches no column of X.")
        return selected.tolist()

    def _position(self, column: Label, argument: str) -> int:
        names = self.names or []
        width = self.shape[1]
        if isinstance(column, str):
            if column in names:
                return names.index(column)
            have = f"has {listing(names, 20)}" if names else "has no column names, so give positions"
            raise ValueError(
                f"{argument} names {column!r}, which is not a column of X.{suggest(column, names)} X {have}."
            )
        if not isinstance(column, int | np.integer) or isinstance(column, bool):
            raise ValueError(f"{argument} must be a list of column names or positions; got {column!r} in it.")
        named = f" The column named {column} is at position {names.index(column)}." if column in names else ""
        if not -width <= column < width:
            raise ValueError(f"{argument} has position {column}, but X has {width} columns.{named}")
        if named and names[column] != column:
            raise ValueError(
                f"{column} in {argument} has two readings. Position {column} is the column named "
                f"{names[column]!r}.{named} Rename the columns to text, as with X.rename(columns=str), and "
                "give the name."
            )
        return int(column) % width


def _as_arrays(X: Mapping[Label, UserData], is_allowed: bool) -> dict[Label, AnyArray]:
    """A network's named inputs, as arrays of numbers with the same number of rows."""
    try:
        arrays = {name: as_array(values) for name, values in X.items()} if is_allowed else {}
    except ValueError as error:
        raise ValueError(
            "The rows of an entry of X differ in length. Pad them, as with padding=True."
        ) from error
    if not any(a.ndim > 1 for a in arrays.values()) or any(
        a.dtype.kind not in "biuf" for a in arrays.values()
    ):
        raise TypeError("X is a dict, which is not supported. Pass pandas.DataFrame(X), or DataFrame([X]).")
    if len({array.shape[:1] for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name!r} has {array.shape}" for name, array in arrays.items())
        raise ValueError(f"Each entry of X must have a row for each sample, and {shapes}.")
    return arrays
