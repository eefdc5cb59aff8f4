"""A log in Dask columns, reduced on the workers to its distinct rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import Floats

#: Decisions, labels and groups make few distinct rows. More than this are scores or IDs.
MAX_DISTINCT = 200_000
#: The distinct rows are repeated, in proportion, to about this many. The checks on groups then see how
#: common each spelling is, and how many rows a group has.
N_STAND_INS = 50_000
_SUMS = ["repeats", "weights", "squares"]
_NOT_ALIKE = (
    "The Dask columns do not hold the same rows in the same partitions. Take them from one DataFrame."
)


class Reduced(NamedTuple):
    """Rows in memory that stand for the log, with the amounts that :class:`Decisions` describes."""

    y_true: Any
    y_pred: Any
    sensitive_features: dict[Any, Any]
    repeats: Floats
    weights: Floats | None
    squares: Floats | None


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection, or a dict that holds one."""
    return any(map(is_lazy, value.values())) if isinstance(value, Mapping) else hasattr(value, "to_delayed")


def reduce_log(y_true: Any, y_pred: Any, groups: Any, sample_weight: Any, missing_groups: str) -> Reduced:
    """Count the distinct rows of each partition where it is, and add up the counts."""
    import dask

    attributes = _attributes(groups)
    keys = [f"sensitive_features column {name!r}" for name in attributes]
    given = {"y_true": y_true, "y_pred": y_pred, "sample_weight": sample_weight}
    columns = {name: column for name, column in given.items() if column is not None}
    columns |= dict(zip(keys, attributes.values(), strict=True))
    for name, column in columns.items():
        if not is_lazy(column) or column.ndim != 1:
            raise TypeError(
                f"{name} must be one Dask column, since other arguments are in Dask. Pass columns of "
                "the same Dask DataFrame, or compute them all."
            )
    table = _add_up(pd.concat(dask.compute(*map(dask.delayed(_count), _partitions(columns)))))
    table = table[table["repeats"] > 0]
    if table.empty:
        raise ValueError("The Dask columns have no rows, or none with a weight above zero.")
    for name in table.columns.difference(_SUMS if missing_groups == "error" else _SUMS + keys):
        if count := int(table["repeats"][table[name].isna()].sum()):
            remedy = ", or pass missing_groups='ignore'" if name in keys else ""
            raise ValueError(f"{name} has {count} missing values. Drop those rows{remedy}.")
    copies = np.ceil(table["repeats"].to_numpy() * min(1, N_STAND_INS / table["repeats"].sum())).astype(int)
    table = table.iloc[np.repeat(np.arange(len(table)), copies)].reset_index(drop=True)
    repeats, *weighted = (table[name].to_numpy(float) / np.repeat(copies, copies) for name in _SUMS)
    weights, squares = (None, None) if sample_weight is None else weighted
    named = {name: table[key] for name, key in zip(attributes, keys, strict=True)}
    return Reduced(table.get("y_true"), table["y_pred"], named, repeats, weights, squares)


def _attributes(groups: Any) -> dict[Any, Any]:
    if isinstance(groups, Mapping):
        return dict(groups)
    if getattr(groups, "ndim", 1) == 2:
        if hasattr(groups, "columns"):
            return {name: groups[name] for name in groups.columns}
        return {j: groups[:, j] for j in range(groups.shape[1])}
    # A Dask array's name is a token of its graph.
    return {groups.name if hasattr(groups, "to_frame") else 0: groups}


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
    weights = np.asarray(frame.get("sample_weight", np.ones(len(frame))), dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative.")
    keys = frame.drop(columns="sample_weight", errors="ignore")
    return _add_up(keys.assign(repeats=weights > 0, weights=weights, squares=weights**2))


def _add_up(frame: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in frame.columns if name not in _SUMS]
    table = frame.groupby(keys, dropna=False, observed=True, sort=False).sum().reset_index()
    if len(table) > MAX_DISTINCT:
        raise ValueError(
            f"The Dask columns make over {MAX_DISTINCT:,} distinct rows, so one holds scores or IDs. Pass "
            "decisions as y_pred, such as score > cutoff, and bin any measurement among the groups."
        )
    return table
