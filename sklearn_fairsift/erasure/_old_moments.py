"""The statistics that ``SUPProjector.partial_fit`` saved in earlier formats."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Floats
from .._saving import Saved
from ._distinct_rows import DistinctRows
from ._moments import CellMeans, Moments
from ._running_moments import RunningMoments


@dataclass(frozen=True)
class Format2Moments(Saved, kind="moments"):
    """``n_repeats`` counts the rows if their weights were whole numbers, or is NaN."""

    cells: CellMeans
    scatter: Floats
    resolution: float
    spread_limits: Floats
    squared_weights: float
    n_repeats: float

    def upgraded(self) -> Moments:
        total = float(self.cells.weights.sum())
        n_rows = total**2 / self.squared_weights if total else 0
        return Moments(self.cells, self.scatter, self.resolution, DistinctRows.unknown(n_rows, total))


def from_format_1(state: dict[str, Any]) -> RunningMoments:
    """That format had dicts, and one triangle of the scatter."""
    old = state["moments"]
    lower = np.tri(old["means"].shape[1], dtype=bool)
    scatter = np.empty(lower.shape)
    scatter[lower] = scatter.T[lower] = old["scatter"]
    cells = CellMeans(old["weights"], old["means"])
    distinct = DistinctRows.unknown(cells.weights.sum(), cells.weights.sum())
    moments = Moments(cells, scatter, old["resolution"], distinct)
    return RunningMoments(
        state["classes"], state["groups"], state["cell_classes"], state["cell_groups"], moments
    )
