"""A long log as its distinct rows. One in Dask columns is reduced to them on the workers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from .._data import as_column, local_months, time_kind
from .._spelling import is_blank, is_no_answer
from .._stats import Frequencies

#: Decisions, labels and groups make few distinct rows, and clusters a few each. More are scores or IDs.
MAX_DISTINCT, MAX_CLUSTERED = 200_000, 5_000_000
#: The distinct rows are repeated, in proportion, to about this many. The checks on groups and labels then see
#: how common each spelling is, and how many rows a group has.
N_STAND_INS = 50_000
#: A log in memory is reduced in parts of this many rows.
PART_ROWS = 500_000
_COLUMNS, _TABLES = ("y_true", "y_pred", "periods"), ("sensitive_features", "clusters", "controls")
_NOT_ALIKE = (
    "The Dask columns do not hold the same rows in the same partitions. Take them from one DataFrame."
)


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection, or a dict that holds one."""
    return any(map(is_lazy, value.values())) if isinstance(value, Mapping) else hasattr(value, "to_delayed")


def reduced(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an audit of decisions, with a few rows that stand for all and give the same report."""
    weights, missing_groups = arguments.get("sample_weight"), arguments["missing_groups"]
    given = {name: arguments[name] for name in (*_COLUMNS, *_TABLES) if arguments.get(name) is not None}
    tables = {name: _columns_of(given.pop(name)) for name in _TABLES if name in given}
    flat = given | {
        f"{name} column {key!r}": column for name, table in tables.items() for key, column in table.items()
    }
    flat |= {} if weights is None else {"sample_weight": weights}
    table = _count_lazily(flat) if is_lazy(flat["y_pred"]) else _count_in_parts(flat)
    table = table[table["counts"] > 0]
    if table.empty:
        raise ValueError("The log has no rows, or none with a weight above zero.")
    _refuse_missing(table, missing_groups)
    rows, frequencies = _stand_ins(
        table, *(table[name] for name in Frequencies._fields[: 1 if weights is None else 3])
    )
    found = {name: {key: rows[f"{name} column {key!r}"] for key in table} for name, table in tables.items()}
    return arguments | found | {name: rows[name] for name in given} | {"sample_weight": frequencies}


def _count_lazily(columns: dict[str, Any]) -> pd.DataFrame:
    import dask

    for name, column in columns.items():
        if not is_lazy(column) or column.ndim != 1:
            raise TypeError(
                f"{name} must be one Dask column, since other arguments are in Dask. Pass columns of "
                "the same Dask DataFrame, or compute them all."
            )
    parts = dask.compute(
        *(dask.delayed(_within_limit)(dask.delayed(_count)(p)) for p in _partitions(columns))
    )
    return _within_limit(_add_up(pd.concat(parts)))


def _count_in_parts(columns: dict[str, Any]) -> pd.DataFrame:
    parts = gen_batches(len(columns["y_pred"]), PART_ROWS)
    return _add_up(
        pd.concat(_count({name: column[rows] for name, column in columns.items()}) for rows in parts)
    )


def _stand_ins(
    distinct: pd.DataFrame, counts: Any, weights: Any = None, squares: Any = None
) -> tuple[pd.DataFrame, Frequencies]:
    """Rows that stand for a log, and the amounts to pass as their ``sample_weight``.

    Each distinct row stands for ``counts`` rows, with these sums of weights and of squared weights.
    """
    counts = np.asarray(counts, dtype=np.int64)
    copies = np.ceil(counts * min(1, N_STAND_INS / counts.sum())).astype(np.intp)
    rows = np.repeat(np.arange(len(counts)), copies)
    each, extra = np.divmod(counts[rows], copies[rows])
    own = (each + (np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows] < extra)).astype(np.float64)
    frequencies = Frequencies(own, own, own)
    if weights is not None:
        frequencies = Frequencies(
            own, *(np.asarray(sums)[rows] * own / counts[rows] for sums in (weights, squares))
        )
    return distinct.iloc[rows].reset_index(drop=True), frequencies


def _refuse_missing(table: pd.DataFrame, missing_groups: str) -> None:
    """Here, where the count is that of the log."""
    for name in table.columns.difference(Frequencies._fields):
        is_group = name.startswith("sensitive_features")
        words = [value for value in table[name].unique() if (is_no_answer if is_group else is_blank)(value)]
        count = int(table["counts"][table[name].isna() | table[name].isin(words)].sum())
        if count and not (is_group and missing_groups == "ignore"):
            remedy = ", or pass missing_groups='ignore'" * is_group
            raise ValueError(f"{name} has {count} missing values. Drop those rows{remedy}.")


def _columns_of(table: Any) -> dict[Any, Any]:
    if isinstance(table, Mapping):
        return dict(table)
    if getattr(table, "ndim", 1) == 2:
        if hasattr(table, "columns"):
            return {name: table[name] for name in table.columns}
        return {j: table[:, j] for j in range(table.shape[1])}
    # A Dask array's name is a token of its graph.
    return {table.name if hasattr(table, "to_frame") else 0: table}


def _partitions(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """For each block of rows, its part of each column. Rows are matched by position, as in memory."""
    first, parts = columns["y_pred"], []
    for column in columns.values():
        if all(
            hasattr(c, "chunks") and c.shape == first.shape and not np.isnan(c.size) for c in (column, first)
        ):
            column = column.rechunk(first.chunks)
        # Optimised apart, columns of one frame would each read the files, and could be divided differently.
        parts.append(column.to_delayed(optimize_graph=False))
    if len({len(blocks) for blocks in parts}) > 1:
        raise ValueError(_NOT_ALIKE)
    return [dict(zip(columns, blocks, strict=True)) for blocks in zip(*parts, strict=True)]


def _count(partition: dict[str, Any]) -> pd.DataFrame:
    indexes = [column.index for column in partition.values() if isinstance(column, pd.Series)]
    if len(set(map(len, partition.values()))) > 1 or not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError(_NOT_ALIKE)
    frame = pd.DataFrame({name: getattr(column, "array", column) for name, column in partition.items()})
    if "periods" in frame:
        periods = as_column(frame["periods"], "periods")
        frame["periods"] = local_months(periods) if time_kind(periods) == "date" else periods.values
    weights = np.asarray(frame.get("sample_weight", np.ones(len(frame))), dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative.")
    keys = frame.drop(columns="sample_weight", errors="ignore")
    return _add_up(keys.assign(**Frequencies.from_weights(weights, len(weights))._asdict()))


def _add_up(frame: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in frame.columns if name not in Frequencies._fields]
    return frame.groupby(keys, dropna=False, observed=True, sort=False).sum().reset_index()


def _within_limit(table: pd.DataFrame) -> pd.DataFrame:
    limit = MAX_CLUSTERED if any(key.startswith("clusters") for key in table) else MAX_DISTINCT
    if len(table) > limit:
        raise ValueError(
            f"The Dask columns make over {limit:,} distinct rows, so one holds scores or IDs. Pass decisions "
            "as y_pred, such as score > cutoff, and bin any measurement among the groups and the controls."
        )
    return table
