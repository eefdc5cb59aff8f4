"""A batch of rows with its classes and attributes, and the running statistics of several batches."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._columns import Column
from .._groups import MAX_GROUPS, Groups, continuous_values, intersect, is_continuous, label_order
from .._labels import encode_labels
from .._rows import NumericRows
from .._validation import check_weights, listing, warn
from ..exceptions import MergedSpellingsWarning
from ._cells import Cells
from ._dask import DaskRows, summarize
from ._moments import Floats, Moments, check_width, measure_moments, product_dtype


@dataclass(frozen=True)
class Tally:
    """The moments of labelled cells: cell ``c`` is group ``cell_groups[c]`` in class ``cell_classes[c]``.

    Without classes or without groups, that list of labels is empty and the codes are zero.
    """

    classes: list[Any]
    groups: list[Any]
    cell_classes: NDArray[np.intp]
    cell_groups: NDArray[np.intp]
    moments: Moments

    @property
    def n_contrasts(self) -> int:
        """The number of mean differences between groups within classes."""
        classes = self.cell_classes[self.moments.cells.weights > 0]
        return len(classes) - len(np.unique(classes))

    def lacks_groups(self) -> str:
        """A message if there are groups but no two to compare, and otherwise nothing."""
        seen = np.unique(self.cell_groups[self.moments.cells.weights > 0])
        if len(seen) > 1 or not self.groups:
            return ""
        return (
            f"sensitive_features has only one group with any weight, {self.groups[seen[0]]!r}. "
            "Pass rows from at least two groups."
        )

    def merge(self, new: "Tally") -> "Tally":
        """The tally of both batches, whose labels are matched by name."""
        classes, of_class = _unite(self.classes, new.classes, "y")
        groups, of_group = _unite(self.groups, new.groups, "sensitive_features")
        cells = Cells.of(
            np.concatenate([of_class[0][self.cell_classes], of_class[1][new.cell_classes]]),
            np.concatenate([of_group[0][self.cell_groups], of_group[1][new.cell_groups]]),
        )
        ours, theirs = np.split(cells.codes, [len(self.cell_groups)])
        moments = self.moments.renumber(ours, len(cells)).merge(new.moments.renumber(theirs, len(cells)))
        return Tally(classes, groups, cells.classes, cells.members, moments)

    def to_state(self) -> dict[str, Any]:
        return {**vars(self), "moments": self.moments.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Tally":
        moments = Moments.from_state(state["moments"])
        return cls(state["classes"], state["groups"], state["cell_classes"], state["cell_groups"], moments)


@dataclass(frozen=True)
class Batch:
    """The checked arguments of one call. ``groups`` intersects the attributes that are not continuous."""

    rows: NumericRows | DaskRows
    weights: Floats | None
    classes: NDArray[np.intp]
    class_labels: list[Any]
    groups: Groups
    continuous: list[Floats]

    @classmethod
    def read(
        cls,
        rows: NumericRows | DaskRows,
        y: Any,
        columns: list[Column],
        sample_weight: Any,
        *,
        by_class: bool,
        kind: str,
        whole: bool,
    ) -> "Batch":
        """Check the arguments. ``kind`` is a ``sensitive_type``; unless ``whole``, one group is enough."""
        n_rows, width = rows.shape
        check_width(width)
        zeros = np.zeros(n_rows, dtype=np.intp)
        classes, class_labels = encode_labels(y, n_rows=n_rows) if by_class else (zeros, np.empty(0))
        categorical, continuous = [], []
        for column in columns:
            if kind == "continuous" or (kind == "auto" and is_continuous(column)):
                continuous.append(_varying_values(column))
            else:
                categorical.append(column)
        groups = Groups(zeros, [], [])
        if categorical:
            groups = intersect(categorical, allow_single=not whole, force=True)
        weights = check_weights(sample_weight, n_rows)
        return cls(rows, weights, classes, class_labels.tolist(), groups, continuous)

    def measure(self) -> Tally:
        cells = Cells.of(self.classes, self.groups.codes)
        dtype = product_dtype(self.rows.shape, self.rows.dtype)
        measure = partial(measure_moments, n_cells=len(cells), dtype=dtype)
        moments = summarize(self.rows, measure, Moments.merge, cells.codes, self.weights)
        return Tally(self.class_labels, self.groups.labels, cells.classes, cells.members, moments)


def _varying_values(column: Column) -> Floats:
    values = continuous_values(column)
    if values.min() == values.max():
        raise ValueError(
            f"sensitive_features column {column.name!r} has only one value (n_samples={len(values)}). "
            "Pass rows that differ in it."
        )
    return values


def _unite(old: list[Any], new: list[Any], argument: str) -> tuple[list[Any], list[NDArray[np.intp]]]:
    """The sorted labels of two batches, and the positions of each batch's labels among them."""
    if _form(old) != _form(new):
        raise ValueError(
            f"{argument} was {_form(old)} in earlier batches and is {_form(new)} in this one. Pass it in the "
            "same way, under the same constraint, in every call of partial_fit."
        )
    united = {label_order(label): label for label in [*new, *old]}
    if len(united) > MAX_GROUPS:
        raise ValueError(
            f"{argument} has had {len(united)} distinct values over the batches, and the limit is "
            f"{MAX_GROUPS}. Bin it into a few ranges first, for example with pandas.cut."
        )
    if respelt := [label for label in new if united[label_order(label)] != label]:
        message = f"Merged spellings in {argument} with those of earlier batches: {listing(respelt)}."
        warn(message, MergedSpellingsWarning)
    index = {key: position for position, key in enumerate(sorted(united))}
    positions = [np.array([index[label_order(label)] for label in labels] or [0]) for labels in (old, new)]
    return [united[key] for key in index], positions


def _form(labels: list[Any]) -> str:
    if not labels:
        return "left out"
    return f"{len(labels[0])} columns" if isinstance(labels[0], tuple) else "one column"
