"""What the user passed, aligned and checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._spelling import is_blank, value_key
from .._validation import check_option
from ._alignment import check_alignment
from ._cells import Cells
from ._columns import Column, columns_of
from ._copies import find_copies, join
from ._groups import (
    Groups,
    continuous_values,
    cross_probable,
    intersect,
    is_continuous,
    read_probabilities,
    sensitive_columns_of,
)
from ._labels import encode_labels
from ._rows import Floats
from ._table import Table
from ._weights import check_weights


@dataclass(frozen=True)
class Sample:
    """The rows of one call. Row ``i`` has the class ``classes[labels[i]]``.

    Where labels were not read there are no classes, and every label is 0. ``continuous`` has the sensitive
    attributes that are measurements, and ``groups`` intersects the others. Rows with the same code in
    ``clusters`` are not independent, as those of one person are not.
    """

    table: Table | None
    labels: NDArray[np.intp]
    classes: NDArray[Any]
    groups: Groups
    weights: Floats | None = None
    continuous: tuple[Floats, ...] = ()
    clusters: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def X(self) -> Table:
        """The table, for callers that passed one."""
        assert self.table is not None
        return self.table

    @property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def class_totals(self) -> Floats:
        """The weight of each class's rows."""
        return np.bincount(self.labels, self.weights, len(self.classes)).astype(np.float64)

    @property
    def cells(self) -> Cells:
        shape = (max(len(self.classes), 1), max(self.groups.n_groups, 1))
        return Cells(self.labels, self.groups.codes, shape, self.weights, self.groups.probabilities)

    @cached_property
    def copies(self) -> NDArray[np.intp]:
        """A code for each row, which only its copies share."""
        if self.table is None:
            return np.arange(len(self))
        return find_copies(self.table, self.cells.codes)

    @cached_property
    def units(self) -> NDArray[np.intp]:
        """A code for each row. No split may part the rows of one code: a cluster, or copies of a row."""
        return self.copies if self.clusters is None else join(self.copies, self.clusters)

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        """Some of the rows, under the same classes and groups."""
        return Sample(
            None if self.table is None else Table(self.table.take(rows), allow_nd=True),
            self.labels[rows],
            self.classes,
            self.groups.take(rows),
            None if self.weights is None else self.weights[rows],
            tuple(values[rows] for values in self.continuous),
            None if self.clusters is None else pd.factorize(self.clusters[rows])[0],
        )

    def merged(self, *per_row: NDArray[Any]) -> tuple["Sample", NDArray[np.intp]]:
        """The :meth:`distinct` rows with their weights, and where each came from."""
        first, weights = self.distinct(*per_row)
        return replace(self.take(first), weights=weights), first

    def distinct(self, *per_row: NDArray[Any]) -> tuple[NDArray[np.intp], Floats]:
        """One row for each set of copies, in an order set by the rows' values, and the weight of the set.

        The weights have a mean of 1. A random fit on the result is then the same for a weight as for repeats,
        in any order and at any scale of the weights. Copies must also agree in their class, group and
        cluster, and in each of ``per_row``. Rows of weight 0 are dropped.
        """
        parts = [self.labels, self.groups.codes, *per_row, *self.continuous, self.X.row_hashes()]
        parts += [] if self.groups.probabilities is None else list(self.groups.probabilities.T)
        keys = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(parts))), index=False).to_numpy()
        kinds = [self.copies, keys] if self.clusters is None else [self.copies, self.clusters, keys]
        order = np.lexsort(kinds)
        starts = np.r_[0, 1 + np.flatnonzero(np.any([np.diff(kind[order]) != 0 for kind in kinds], axis=0))]
        weights = np.add.reduceat(self.row_weights[order], starts)
        first, weights = order[starts[weights > 0]], weights[weights > 0]
        return first, weights / weights.mean()


def read_sample(
    table: Table | None,
    y: Any,
    sensitive_features: Any,
    *,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    missing_groups: str = "error",
    y_name: str = "y",
    needs_labels: bool = True,
    needs_groups: bool = True,
    sensitive_type: str | None = None,
    partial: bool = False,
    overlapping: bool = False,
    n_rows: int | None = None,
    aligned_with: Mapping[str, Any] | None = None,
) -> Sample:
    """Check the arguments of one call against each other.

    The rows are counted by ``table``, ``n_rows`` or ``y``. ``aligned_with`` names any further arguments that
    hold a value a row. Without a ``sensitive_type``, as in ``SUPProjector``, a measurement is refused as
    groups. ``partial`` is for one batch of many, which may hold a single group.
    """
    check_option("missing_groups", missing_groups, ("error", "ignore"))
    n_rows = n_rows if table is None else len(table)
    if needs_labels or n_rows is None:
        labels, classes = encode_labels(y, y_name, n_rows)
    else:
        labels, classes = np.zeros(n_rows, dtype=np.intp), np.empty(0)
    n_rows, allow_unknown = len(labels), missing_groups == "ignore"
    arguments = {"X": table, y_name: y, "sample_weight": sample_weight, "clusters": clusters}
    arguments |= aligned_with or {}
    groups, continuous = Groups.none(n_rows), []
    if sensitive_features is None and (group_probabilities is not None or not needs_groups):
        check_alignment(arguments)
    else:
        columns, categorical = sensitive_columns_of(sensitive_features, n_rows), []
        check_alignment(arguments, columns, "sensitive_features")
        for column in columns:
            if sensitive_type == "continuous" or (sensitive_type == "auto" and is_continuous(column)):
                continuous.append(_varying_values(column))
            else:
                categorical.append(column)
        if categorical:
            force = sensitive_type == "categorical"
            groups = intersect(
                categorical,
                partial=partial,
                force=force,
                allow_unknown=allow_unknown,
                overlapping=overlapping,
            )
    if group_probabilities is not None:
        given = columns_of(group_probabilities, "group_probabilities")
        check_alignment(arguments | {"sensitive_features": sensitive_features}, given, "group_probabilities")
        probable = read_probabilities(group_probabilities, n_rows, allow_unknown=allow_unknown)
        groups = cross_probable(groups, probable) if groups.labels else probable
    weights, codes = check_weights(sample_weight, n_rows), read_clusters(clusters, n_rows)
    return Sample(table, labels, classes, groups, weights, tuple(continuous), codes)


def read_clusters(clusters: Any, n_rows: int) -> NDArray[np.intp] | None:
    """An ID a row, as codes. Several columns make one ID together."""
    if clusters is None:
        return None
    found = np.zeros(n_rows, dtype=np.intp)
    for column in columns_of(clusters, "clusters"):
        if len(column.values) != n_rows:
            raise ValueError(f"clusters has length {len(column.values)}, but there are {n_rows} rows.")
        if column.values.dtype.kind in "biufM":
            codes = pd.factorize(column.values)[0]
        else:  # IDs may differ in case alone, so only outer spaces and the type do not count
            codes, ids = column.factorize()
            keys = [None if is_blank(i) else _id_key(i) for i in ids]
            codes = np.append(pd.factorize(pd.Series(keys, dtype=object))[0], -1)[codes]
        if n_missing := int((codes < 0).sum()):
            raise ValueError(
                f"clusters has {n_missing} missing values. Drop those rows, or give each an ID of its own."
            )
        found = pd.factorize(found * (codes.max() + 1) + codes)[0]
    if not found.any():
        raise ValueError("clusters has one ID for every row. Pass an ID for each person or other unit.")
    return found


def _id_key(value: Any) -> Any:
    key = value_key(value)
    return value.strip() if isinstance(key, str) else key


def _varying_values(column: Column) -> Floats:
    values = continuous_values(column)
    if values.min() == values.max():
        raise ValueError(
            f"sensitive_features column {column.name!r} has only one value (n_samples={len(values)}). "
            "Pass rows that differ in it."
        )
    return values
