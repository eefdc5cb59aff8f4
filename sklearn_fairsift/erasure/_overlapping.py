"""Overlapping identities: each sensitive column is equalised by itself, and their intersections are not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import label_order
from ._moments import CellMeans, Moments


def main_effects(moments: Moments, strata: NDArray[np.intp], labels: Sequence[tuple[Any, ...]]) -> Moments:
    """The moments with each cell's mean replaced by its additive fit. ``labels`` has each cell's values.

    In a stratum, the means are regressed on one indicator for each value of each column. The fitted means
    differ in the directions along which the features covary with some indicator, and in no other. So equal
    fitted means are equal means for the values of each column, at one direction for each value but the first.
    """
    columns = zip(*labels, strict=True)
    indicators = np.hstack([_indicators([label_order(value) for value in column]) for column in columns])
    weights, means = moments.cells.weights, moments.cells.means.copy()
    for code in np.unique(strata[weights > 0]):
        cells = (strata == code) & (weights > 0)
        mean, roots = CellMeans(weights[cells], means[cells]).mean, np.sqrt(weights[cells])[:, None]
        effects = np.linalg.lstsq(roots * indicators[cells], roots * (means[cells] - mean), rcond=1e-10)[0]
        means[cells] = mean + indicators[cells] @ effects
    return replace(moments, cells=CellMeans(weights, means))


def _indicators(values: Sequence[Any]) -> NDArray[np.bool_]:
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.array([codes[value] for value in values])[:, None] == np.arange(len(codes))
