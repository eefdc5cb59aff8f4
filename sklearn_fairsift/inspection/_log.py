"""What an audit is of, once the input has been checked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._counts import Decisions, Floats
from ._disparity import Exclusion
from ._status import Requirement


class Grouping(NamedTuple):
    """A code for each row (-1 where unknown) or a row of probabilities, and the groups' names."""

    members: Any
    index: pd.Index

    @property
    def is_unknown(self) -> Any:
        return self.members < 0 if self.members.ndim == 1 else ~self.members.any(axis=1)


@dataclass(frozen=True)
class Log:
    """Outcomes, and the groups of their rows: as intersections, and for each attribute alone.

    ``true`` and ``predicted`` are codes into ``classes`` or, if that is None, a regressor's numbers.
    ``repeats``, ``weights`` and ``squares`` are as in :class:`Decisions`.
    """

    true: Any | None
    predicted: Any
    classes: list[Any] | None
    groups: Grouping
    attributes: dict[Any, Grouping]
    repeats: Floats | None = None
    weights: Floats | None = None
    squares: Floats | None = None

    def decisions(self, grouping: Grouping | None = None) -> Decisions:
        members, index = self.groups if grouping is None else grouping
        true = self.predicted if self.true is None else self.true
        amounts = self.repeats, self.weights, self.squares
        return Decisions(true, self.predicted, len(self.classes or ()), members, len(index), *amounts)

    def count(self, rows: Any = slice(None)) -> int:
        return len(self.predicted[rows]) if self.repeats is None else round(self.repeats[rows].sum())

    def unknown_findings(self, name: str, values: Any) -> dict[str, Any]:
        """The rows of unknown group, and of each unknown attribute, with their mean of ``values``."""
        amounts = self.repeats if self.weights is None else self.weights

        def describe(grouping: Grouping) -> tuple[int, float]:
            rows = np.flatnonzero(grouping.is_unknown)
            count, weights = self.count(rows), None if amounts is None else amounts[rows]
            return count, float(np.average(values[rows], weights=weights)) if count else np.nan

        index = pd.Index(list(self.attributes), name="attribute", tupleize_cols=False)
        table = pd.DataFrame(map(describe, self.attributes.values()), index, ["count", name])
        count, mean = describe(self.groups)
        return {"unknown": table, "n_unknown": count, "_unknown_mean": mean}


@dataclass(frozen=True)
class Question:
    """What to compare, and what counts as good enough."""

    constraint: str | None
    pos_label: Any
    requirement: Requirement
    exclusion: Exclusion
