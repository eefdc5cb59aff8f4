"""The solver in one call, for a model that brings its own gains and its own guess at the groups."""

import numpy as np

from .._data import Cells, Floats
from ._comparison import Comparison, ObservedRates
from ._search import Search, penalised
from ._solver import Tolerance

__all__ = ["Comparison", "find_penalty", "penalised"]


def find_penalty(
    gains: Floats,
    joint: Floats,
    cells: Cells,
    comparison: Comparison,
    *,
    max_gap: float = 0.0,
    temperature: float | None = None,
) -> Floats:
    """The penalty, (classes, groups, outputs), under which the best-scoring outputs are within ``max_gap``.

    ``gains`` is (outputs, rows), and ``joint`` is each row's probability of each of ``cells``: (classes,
    groups, rows). Both must come from models that did not fit these rows. A row's output is then the argmax
    of ``penalised(gains, joint, penalty)``. Where no rule is within ``max_gap``, this is the nearest found.
    """
    weights = np.ones(gains.shape[1]) if cells.weights is None else cells.weights
    if temperature is None:
        temperature = max(0.03 * float((gains - gains.mean(axis=0)).std()), 1e-3)
    search = Search(gains, joint, weights, ObservedRates(cells, comparison), temperature=temperature)
    return search.penalty(search.within(Tolerance(gap=max_gap), search.unadjusted))
