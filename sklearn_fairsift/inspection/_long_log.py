"""A long log as its distinct rows. One in Dask columns is reduced to them on the workers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from .._data import Label, UserData, as_column, local_months, time_kind
from .._spelling import is_blank, is_no_answer
from .._stats import Frequencies

#: Decisions, labels and groups make few distinct rows. More than this are scores or IDs.
MAX_DISTINCT = 200_000
#: Clusters make a few distinct rows each.
MAX_CLUSTERED = 5_000_000
#: The distinct rows are repeated, in proportion, to about this many. The checks on groups and labels then see
#: how common each spelling is, and how many rows a group has.
N_STAND_INS = 50_000
#: A log in memory is reduced in parts of this many rows.
PART_ROWS = 500_000
#: The arguments that are one column, and those that may be several.
_COLUMNS = ("y_true", "y_pred", "periods")
_TABLES = ("sensitive_features", "clusters", "controls")
_NOT_ALIKE = (
    "The Dask columns do not hold the same rows in the same partitions. Take them from one DataFrame."
)


def is_lazy(value: UserData) -> bool:
    """Whether it is a Dask collection, or a dict that holds one."""
    return any(map(is_lazy, value.values())) if isinstance(value, Mapping) else hasattr(value, "to_delayed")


def reduce_log(**arguments: UserData) -> dict[str, UserData]:
    """The arguments of an audit of decisions, with a few rows that stand for all and give the same report."""
    given = {name: value for name, value in arguments.items() if value is not None}
    tables = {name: _columns_of(given[name]) for name in _TABLES if name in given}
    columns = {name: given[name] for name in (*_COLUMNS, "sample_weight") if name in given}
    for name, table in tables.items():
        columns |= {_title(name, key): column for key, column in table.items()}

    distinct = _count_lazily(columns) if is_lazy(columns["y_pred"]) else _count_in_parts(columns)
    distinct = distinct[distinct["counts"] > 0]
    if distinct.empty:
        raise ValueError("The log has no rows, or none with a weight above zero.")
    _refuse_missing(distinct, arguments["missing_groups"])

    rows, frequencies = _stand_ins(distinct, is_weighted="sample_weight" in given)
    reduced = arguments | {name: rows[name] for name in _COLUMNS if name in given}
    for name, table in tables.items():
        reduced[name] = {key: rows[_title(name, key)] for key in table}
    return reduced | {"sample_weight": frequencies}


def _title(argument: str, column: Label) -> str:
    return f"{argument} column {column!r}"


def _count_lazily(columns: dict[str, UserData]) -> pd.DataFrame:
    import dask

    for name, column in columns.items():
        if not is_lazy(column) or column.ndim != 1:
            raise TypeError(
                f"{name} must be one Dask column, since other arguments are in Dask. Pass columns of "
                "the same Dask DataFrame, or compute them all."
            )
    counted = [dask.delayed(_count)(partition) for partition in _partitions(columns)]
    parts = dask.compute(*map(dask.delayed(_within_limit), counted))
    return _within_limit(_add_up(pd.concat(parts)))


def _count_in_parts(columns: dict[str, UserData]) -> pd.DataFrame:
    parts = gen_batches(len(columns["y_pred"]), PART_ROWS)
    return _add_up(
        pd.concat(_count({name: column[rows] for name, column in columns.items()}) for rows in parts)
    )


def _stand_ins(distinct: pd.DataFrame, *, is_weighted: bool) -> tuple[pd.DataFrame, Frequencies]:
    """Copies of the distinct rows, and how many of the log's rows each copy stands for."""
    counts = distinct["counts"].to_numpy(np.int64)
    n_copies = np.ceil(counts * min(1, N_STAND_INS / counts.sum())).astype(np.intp)
    sources = np.repeat(np.arange(len(counts)), n_copies)
    copy_numbers = np.arange(len(sources)) - (np.cumsum(n_copies) - n_copies)[sources]
    quotients, remainders = np.divmod(counts[sources], n_copies[sources])
    own_counts = np.where(copy_numbers < remainders, quotients + 1.0, quotients)
    rows = distinct.iloc[sources].reset_index(drop=True)
    if not is_weighted:
        return rows, Frequencies(own_counts, own_counts, own_counts)
    shares = own_counts / counts[sources]
    return rows, Frequencies(
        own_counts, rows["weights"].to_numpy() * shares, rows["squares"].to_numpy() * shares
    )


def _refuse_missing(table: pd.DataFrame, missing_groups: str) -> None:
    """Here, where the count is that of the log."""
    for name in table.columns.difference(Frequencies._fields):
        is_group = name.startswith("sensitive_features")
        words = [value for value in table[name].unique() if (is_no_answer if is_group else is_blank)(value)]
        count = int(table["counts"][table[name].isna() | table[name].isin(words)].sum())
        if count and not (is_group and missing_groups == "ignore"):
            remedy = ", or pass missing_groups='ignore'" if is_group else ""
            raise ValueError(f"{name} has {count} missing values. Drop those rows{remedy}.")


def _columns_of(table: UserData) -> dict[Label, UserData]:
    if isinstance(table, Mapping):
        return dict(table)
    if getattr(table, "ndim", 1) == 2:
        if hasattr(table, "columns"):
            return {name: table[name] for name in table.columns}
        return {j: table[:, j] for j in range(table.shape[1])}
    # A Dask array's name is a token of its graph.
    return {table.name if hasattr(table, "to_frame") else 0: table}


def _partitions(columns: dict[str, UserData]) -> list[dict[str, UserData]]:
    """For each block of rows, its part of each column. Rows are matched by position, as in memory."""
    first = columns["y_pred"]
    parts = []
    for column in columns.values():
        if _is_sized_array(column) and _is_sized_array(first) and column.shape == first.shape:
            column = column.rechunk(first.chunks)
        # Optimised apart, columns of one frame would each read the files, and could be divided differently.
        parts.append(column.to_delayed(optimize_graph=False))
    if len({len(blocks) for blocks in parts}) > 1:
        raise ValueError(_NOT_ALIKE)
    return [dict(zip(columns, blocks, strict=True)) for blocks in zip(*parts, strict=True)]


def _is_sized_array(column: UserData) -> bool:
    return hasattr(column, "chunks") and not np.isnan(column.size)


def _count(partition: dict[str, UserData]) -> pd.DataFrame:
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
