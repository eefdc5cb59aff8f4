"""The moments of a sample's cells under their labels, so that those of several batches can be merged."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import MAX_GROUPS, UNKNOWN, Cells, Occupied, Rows, Sample, label_order
from .._saving import Saved
from .._validation import listing, warn
from ..exceptions import MergedSpellingsWarning
from ._moments import Moments, check_width, measure_moments, product_dtype


@dataclass(frozen=True)
class RunningMoments(Saved, kind="running_moments"):
    """Cell ``c`` is group ``cell_groups[c]`` in class ``cell_classes[c]``.

    Without classes or without groups, that list of labels is empty and the codes are zero.
    """

    classes: list[Any]
    groups: list[Any]
    cell_classes: NDArray[np.intp]
    cell_groups: NDArray[np.intp]
    moments: Moments

    @classmethod
    def of(cls, sample: Sample, rows: Rows) -> "RunningMoments":
        check_width(rows.shape[1])
        cells = sample.cells.occupied()
        measure = partial(measure_moments, n_cells=cells.n_cells, dtype=product_dtype(rows.shape, rows.dtype))
        moments = rows.summarize(measure, Moments.merge, cells.codes, sample.weights)
        return cls(sample.classes.tolist(), sample.groups.labels, cells.classes, cells.groups, moments)

    def strata(self, of_class: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each cell's stratum, given those of the classes."""
        return Occupied(np.empty(0, dtype=np.intp), self.cell_classes, self.cell_groups).strata(of_class)

    def lacks_groups(self) -> str:
        """A message if there are groups but no two to compare, and otherwise nothing."""
        seen = np.setdiff1d(self.cell_groups[self.moments.cells.weights > 0], [UNKNOWN])
        if len(seen) > 1 or not self.groups:
            return ""
        return (
            "sensitive_features has only one group with any weight, "
            f"{listing(self.groups[g] for g in seen)}. Pass rows from at least two groups."
        )

    def merge(self, new: "RunningMoments", most_groups: int = MAX_GROUPS) -> "RunningMoments":
        """The moments of both batches, whose labels are matched by name."""
        classes, of_class = _unite(self.classes, new.classes, "y", MAX_GROUPS)
        groups, of_group = _unite(self.groups, new.groups, "sensitive_features", most_groups)
        cells = Cells.from_codes(
            np.concatenate([of_class[0][self.cell_classes], of_class[1][new.cell_classes]]),
            np.concatenate([of_group[0][self.cell_groups], of_group[1][new.cell_groups]]),
        ).occupied()
        ours, theirs = np.split(cells.codes, [len(self.cell_groups)])
        moments = self.moments.renumber(ours, cells.n_cells).merge(
            new.moments.renumber(theirs, cells.n_cells)
        )
        return RunningMoments(classes, groups, cells.classes, cells.groups, moments)


def _unite(
    old: list[Any], new: list[Any], argument: str, most: int
) -> tuple[list[Any], list[NDArray[np.intp]]]:
    """The sorted labels of two batches, and the positions of each batch's labels among them."""
    if _form(old) != _form(new):
        raise ValueError(
            f"{argument} was {_form(old)} in earlier batches and is {_form(new)} in this one. Pass it in the "
            "same way, under the same constraint, in every call of partial_fit."
        )
    united = {label_order(label): label for label in [*new, *old]}
    if len(united) > most:
        raise ValueError(
            f"{argument} has had {len(united)} distinct values over the batches, and the limit is "
            f"{most}. Bin it into a few ranges first, for example with pandas.cut."
        )
    if respelt := [label for label in new if united[label_order(label)] != label]:
        message = f"Merged spellings in {argument} with those of earlier batches: {listing(respelt)}."
        warn(message, MergedSpellingsWarning)
    index = {key: position for position, key in enumerate(sorted(united))}
    positions = [np.array([index[label_order(label)] for label in labels] or [0]) for labels in (old, new)]
    positions = [np.append(known, UNKNOWN) for known in positions]  # so that UNKNOWN, as a position, stays so
    return [united[key] for key in index], positions


def _form(labels: list[Any]) -> str:
    if not labels:
        return "left out"
    return f"{len(labels[0])} columns" if isinstance(labels[0], tuple) else "one column"
