"""What the user passed, aligned and checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._spelling import is_blank, value_key
from .._validation import check_option
from ._alignment import check_alignment
from ._cells import Cells
from ._columns import Column, columns_of, dense_codes, first_rows_of
from ._duplicates import connect, find_duplicates, hash_columns, row_hashes
from ._groups import (
    TWO_WAYS_IN,
    Groups,
    cross_probable,
    is_continuous,
    read_continuous_attribute,
    read_groups,
    read_probable_groups,
)
from ._labels import encode_labels
from ._levels import UNKNOWN, cross_codes
from ._table import Table
from ._typing import AnyArray, Codes, Floats, Label, UserData
from ._weights import check_weights


@dataclass(frozen=True)
class Sample:
    """The rows of one call. Row ``i`` has the class ``classes[labels[i]]``.

    Where labels were not read there are no classes, and every label is 0. ``continuous`` has the sensitive
    attributes that are measurements, and ``groups`` intersects the others. Rows with the same code in
    ``clusters`` are not independent, as those of one person are not.
    """

    table: Table | None
    labels: Codes
    classes: AnyArray
    groups: Groups
    weights: Floats | None = None
    continuous: tuple[Floats, ...] = ()
    clusters: Codes | None = None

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
    def duplicates(self) -> Codes:
        """A code for each row, which only its duplicates share."""
        if self.table is None:
            return np.arange(len(self))
        return find_duplicates(self.table, self.cells.codes)

    @cached_property
    def cv_groups(self) -> Codes:
        """A code for each row. No split may part the rows of one code: a cluster, or duplicates."""
        return self.duplicates if self.clusters is None else connect(self.duplicates, self.clusters)

    @cached_property
    def originals(self) -> Codes:
        """The positions of the rows that have weight, and are not duplicates of an earlier one."""
        weighted = np.flatnonzero(self.row_weights)
        return weighted[first_rows_of(self.duplicates[weighted])]

    def take(self, rows: Codes) -> "Sample":
        """Some of the rows, under the same classes and groups."""
        return Sample(
            table=None if self.table is None else Table(self.table.take(rows), allow_nd=True),
            labels=self.labels[rows],
            classes=self.classes,
            groups=self.groups.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            continuous=tuple(values[rows] for values in self.continuous),
            clusters=None if self.clusters is None else dense_codes(self.clusters[rows]),
        )

    def reweighted(self, weights: Floats) -> "Sample":
        """The same rows with other weights. Their duplicates are not searched for again."""
        other = replace(self, weights=weights)
        vars(other)["duplicates"] = self.duplicates
        return other

    def with_duplicates_clustered(self) -> "Sample":
        """The same rows with :attr:`cv_groups` as their clusters, or none if every row stands alone."""
        stand_alone = self.cv_groups.max() + 1 == len(self)
        return replace(self, clusters=None if stand_alone else self.cv_groups)

    def merged(self, *per_row: AnyArray) -> tuple["Sample", Codes]:
        """The :meth:`distinct` rows with their weights, and where each came from."""
        first, weights = self.distinct(*per_row)
        return replace(self.take(first), weights=weights), first

    def distinct(self, *per_row: AnyArray) -> tuple[Codes, Floats]:
        """One row for each set of duplicates, in an order set by the rows' values, and the weight of the set.

        The weights have a mean of 1. A random fit on the result is then the same for a weight as for repeats,
        in any order and at any scale of the weights. Duplicates must also agree in their class, group and
        cluster, and in each of ``per_row``. No row of weight 0 is among them.
        """
        contents = [self.labels, self.groups.codes, *per_row, *self.continuous, row_hashes(self.X)]
        if self.groups.probabilities is not None:
            contents.extend(self.groups.probabilities.T)
        clusters = [] if self.clusters is None else [self.clusters]
        keys = [self.duplicates, *clusters, hash_columns(contents)]
        order = np.lexsort([self.row_weights == 0, *keys])
        starts_a_set = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
        starts = np.r_[0, 1 + np.flatnonzero(starts_a_set)]
        weights = np.add.reduceat(self.row_weights[order], starts)
        has_weight = weights > 0
        return order[starts[has_weight]], weights[has_weight] / weights[has_weight].mean()


def read_sample(
    table: Table | None,
    y: UserData,
    sensitive_features: UserData,
    *,
    group_probabilities: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    y_name: str = "y",
    needs_labels: bool = True,
    needs_groups: bool = True,
    sensitive_type: str | None = None,
    partial: bool = False,
    overlapping: bool = False,
    n_rows: int | None = None,
    row_counts: Floats | None = None,
    aligned_with: Mapping[str, UserData] | None = None,
) -> Sample:
    """Check the arguments of one call against each other.

    The rows are counted by ``table``, ``n_rows`` or ``y``, and each may stand for ``row_counts`` of a log.
    ``aligned_with`` names any further arguments that hold a value a row. Without a ``sensitive_type``, which
    ``SUPProjector`` has, a measurement is refused as groups. ``partial`` is for one batch of many.
    """
    check_option("missing_groups", missing_groups, ("error", "ignore"))
    allow_unknown = missing_groups == "ignore"
    if table is not None:
        n_rows = len(table)
    if needs_labels or n_rows is None:
        labels, classes = encode_labels(y, y_name, n_rows)
        n_rows = len(labels)
    else:
        labels = np.zeros(n_rows, dtype=np.intp)
        classes = np.empty(0)

    sensitive = []
    if sensitive_features is not None:
        sensitive = columns_of(sensitive_features, "sensitive_features", n_rows)
    elif needs_groups and group_probabilities is None:
        raise ValueError(f"sensitive_features is None, and groups are needed. {TWO_WAYS_IN}")
    probable = [] if group_probabilities is None else columns_of(group_probabilities, "group_probabilities")
    arguments = {"X": table, y_name: y, "sample_weight": sample_weight, "clusters": clusters}
    check_alignment({**arguments, **(aligned_with or {})}, [*sensitive, *probable])

    categorical, continuous = _split_by_type(sensitive, sensitive_type)
    groups = Groups.none(n_rows)
    if categorical:
        groups = read_groups(
            categorical,
            allow_unknown=allow_unknown,
            is_batch=partial,
            overlapping=overlapping,
            row_counts=row_counts,
        )
    if probable:
        probable_groups = read_probable_groups(probable, n_rows, allow_unknown=allow_unknown)
        groups = cross_probable(groups, probable_groups) if groups.labels else probable_groups
    weights = check_weights(sample_weight, n_rows)
    return Sample(table, labels, classes, groups, weights, continuous, read_clusters(clusters, n_rows))


def read_clusters(clusters: UserData, n_rows: int) -> Codes | None:
    """An ID a row, as codes. Several columns make one ID together."""
    if clusters is None:
        return None
    codes = np.zeros(n_rows, dtype=np.intp)
    for column in columns_of(clusters, "clusters"):
        if len(column) != n_rows:
            raise ValueError(f"clusters has length {len(column)}, but there are {n_rows} rows.")
        ids = _id_codes(column)
        if n_missing := int((ids == UNKNOWN).sum()):
            raise ValueError(
                f"clusters has {n_missing} missing values. Drop those rows, or give each an ID of its own."
            )
        codes = cross_codes(codes, ids)
    if not codes.any():
        raise ValueError("clusters has one ID for every row. Pass an ID for each person or other unit.")
    return codes


def _split_by_type(
    columns: list[Column], sensitive_type: str | None
) -> tuple[list[Column], tuple[Floats, ...]]:
    """The sensitive columns that hold groups, and the values of those that are measurements."""
    categorical = []
    continuous = []
    for column in columns:
        if sensitive_type == "continuous" or (sensitive_type == "auto" and is_continuous(column)):
            continuous.append(read_continuous_attribute(column))
        elif sensitive_type == "categorical":
            categorical.append(replace(column, declared="categorical"))
        else:
            categorical.append(column)
    return categorical, tuple(continuous)


def _id_codes(column: Column) -> Codes:
    if column.values.dtype.kind in "biufM":
        return column.distinct().codes
    codes, ids = column.factorize()
    keys = pd.Series([_id_key(value) for value in ids], dtype=object)
    return np.append(dense_codes(keys), UNKNOWN)[codes]


def _id_key(value: Label) -> Label:
    """IDs may differ in case alone, so only outer spaces and the type do not count."""
    if is_blank(value):
        return None
    key = value_key(value)
    return value.strip() if isinstance(key, str) else key
