"""Which way ``X`` reaches the encoder: as an encoded table, as sparse rows, or unchanged."""

from typing import Any

import narwhals as nw
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._columns import columns_of, is_frame, take_columns
from .._nn import DeviceRows
from ._table import Plan, TableRows, column_kind, plan_table

#: The most inputs that the first layer takes: numbers, bins and categories together.
MAX_INPUTS = 100_000


def plan_input(
    X: Any, used: NDArray[np.intp], declared: NDArray[np.intp], sensitive: Any, n_bins: int, custom: bool
) -> Plan:
    """Learn how to read the ``used`` columns of ``X``. A ``custom`` encoder gets numbers unchanged.

    In a table, the ``declared`` and the ``sensitive`` columns are categories whatever they hold.
    """
    if sparse.issparse(X):
        if len(declared):
            raise ValueError("categorical_features needs a dense X. One-hot encode those columns instead.")
        plan = _plan_raw(X, used) if custom else _plan_sparse(X, used)
    elif custom and not len(declared) and (len(X.shape) != 2 or _is_numeric(X, used)):
        return _plan_raw(X, used)
    else:
        _check_width(len(used), "")
        plan = plan_table(X, used, np.union1d(declared, sensitive), n_bins)
    detail = ""
    if sizes := [len(known) for known in plan.get("categories", [])]:
        widest = plan["categorical"][int(np.argmax(sizes))]
        detail = f" (column {X.columns[widest] if is_frame(X) else widest!r} has {max(sizes)} categories)"
    _check_width(input_width(plan), detail)
    return plan


def input_width(plan: Plan) -> int:
    """The width of a row once its bins and categories are spread out; for other arrays, its size."""
    if plan["kind"] != "table":
        return int(np.prod(plan["row_shape"]))
    n_bins = sum(len(edges) - 1 for edges in plan["edges"])
    return len(plan["numeric"]) + len(plan["flagged"]) + n_bins + len(plan["token_counts"])


def open_rows(X: Any, plan: Plan, device: torch.device, dtype: Any, *, keep: bool) -> Any:
    """An object that maps a tensor of row positions to the encoder's input. Floats become ``dtype``.

    ``keep`` allows a converted copy, where it is small enough, for rows that are read many times.
    """
    if plan["kind"] == "sparse":
        return _SparseRows(X, plan, device, dtype)
    if plan["kind"] == "table":
        source: Any = TableRows(X.toarray() if sparse.issparse(X) else X, plan)
    else:
        source = _RawRows(X, plan)
    return DeviceRows(source, device, lambda b: b.astype(dtype) if b.dtype.kind == "f" else b, keep=keep)


def output_dtype(X: Any) -> type[np.floating[Any]]:
    """float32 stays float32."""
    if is_frame(X):
        dtypes = nw.from_native(X).schema.dtypes()
        is_single = nw.Float32 in dtypes and nw.Float64 not in dtypes
    else:
        is_single = X.dtype in (np.float32, np.float16)
    return np.float32 if is_single else np.float64


def _is_numeric(X: Any, used: NDArray[np.intp]) -> bool:
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return True
    columns = columns_of(take_columns(X, used), "X")
    return all(column_kind(c) == "number" and np.isfinite(np.asarray(c.values, float)).all() for c in columns)


def _check_width(width: int, detail: str) -> None:
    if width > MAX_INPUTS:
        raise ValueError(
            f"X makes {width} inputs{detail}, and the limit is {MAX_INPUTS}. Merge rare categories, keep "
            "fewer columns (a vectorizer's max_features), or reduce them with TruncatedSVD."
        )


def _plan_raw(X: Any, used: NDArray[np.intp]) -> Plan:
    picks = len(X.shape) == 2 and len(used) < X.shape[1]
    row_shape = [len(used)] if picks else list(X.shape[1:])
    return {"kind": "raw", "columns": used if picks else None, "row_shape": row_shape}


def _plan_sparse(X: Any, used: NDArray[np.intp]) -> Plan:
    """Keep the columns that are ever non-zero, under one scale, which preserves weights such as TF-IDF."""
    assert_all_finite(X.data, input_name="X")
    counts = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    columns = used[counts[used] > 0]
    columns = columns if len(columns) else used[:1]
    largest = np.zeros(X.shape[1])
    np.maximum.at(largest, X.indices, np.abs(X.data.astype(np.float32, copy=False)))
    # Only columns far larger than is typical, such as an amount beside 0-or-1 flags, are scaled apart.
    typical = np.median(largest[columns]) or 1.0
    scale = np.maximum(largest[columns] / 4, typical)
    plan = {"kind": "sparse", "columns": columns, "row_shape": [len(columns)]}
    return plan | {"scale": scale, "token_counts": counts[columns]}


class _RawRows:
    """Rows as they are, less any sensitive columns."""

    def __init__(self, X: Any, plan: Plan) -> None:
        self.X, self.columns = X, plan["columns"]
        if is_frame(X) or X.dtype.kind not in "biuf":
            kept = X if self.columns is None else take_columns(X, self.columns)
            self.X, self.columns = _as_numeric_array(kept), None
        self.shape = (X.shape[0], *plan["row_shape"])
        if self.columns is None and self.X.shape != self.shape:
            raise ValueError(f"Rows of X have shape {self.X.shape[1:]}, and in fit {self.shape[1:]}.")

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        block = self.X[rows] if self.columns is None else self.X[rows][:, self.columns]
        block = block.toarray() if sparse.issparse(block) else np.asarray(block)
        assert_all_finite(block, input_name="X")
        return block


def _as_numeric_array(X: Any) -> NDArray[Any]:
    array = np.asarray(X)
    try:
        array = array if array.dtype.kind in "biuf" else np.array(array.tolist())
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The encoder takes X as numbers, and X has other values: {error}") from error


class _SparseRows:
    """Rows of a CSR matrix as the tokens, offsets and weights of an embedding bag."""

    def __init__(self, X: Any, plan: Plan, device: torch.device, dtype: Any) -> None:
        self.X, self.device, self.dtype = X, device, dtype
        if is_frame(X) or X.dtype.kind not in "biuf":
            self.X = sparse.csr_array(_as_numeric_array(take_columns(X, plan["columns"])))
            self.tokens, self.factors = np.arange(len(plan["columns"])), 1 / plan["scale"]
        else:  # a column that is left out counts with a factor of 0
            self.tokens, self.factors = np.zeros(X.shape[1], dtype=np.int64), np.zeros(X.shape[1])
            self.tokens[plan["columns"]] = np.arange(len(plan["columns"]))
            self.factors[plan["columns"]] = 1 / plan["scale"]
        self.row_size = self.X.size // X.shape[0]

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __getitem__(self, rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
        block = sparse.csr_array(self.X[rows.cpu().numpy()])
        assert_all_finite(block.data, input_name="X")
        weights = (block.data * self.factors[block.indices]).astype(self.dtype)
        parts = self.tokens[block.indices], block.indptr[:-1].astype(np.int64), weights
        return tuple(torch.from_numpy(part).to(self.device) for part in parts)
