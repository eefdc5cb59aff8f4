"""The solver in one call, for a model that brings its own gains and its own guess at the groups."""

import numpy as np

from .._data import Cells, Floats
from .._maps._adjustment import penalised
from .._stats import Measures, Requirement, Tally
from ._evidence import Evidence
from ._search import Search

__all__ = ["find_penalty", "penalised", "temperature_for"]

#: The argmax is smoothed over this share of the spread of the gains, and never less than the floor.
_SMOOTHING, _LEAST_TEMPERATURE = 0.015, 1e-3


def find_penalty(
    gains: Floats,
    joint: Floats,
    cells: Cells,
    measures: Measures,
    *,
    max_gap: float = 0.0,
    temperature: float | None = None,
) -> Floats:
    """The penalty, (classes, groups, outputs), under which the best-scoring outputs are within ``max_gap``.

    ``gains`` is (outputs, rows), and ``joint`` is each row's probability of each of ``cells``: (classes,
    groups, rows). Both must come from models that did not fit these rows. A row's output is then the argmax
    of ``penalised(gains, joint, penalty)``. Where no rule is within ``max_gap``, this is the nearest found.
    """
    evidence = Evidence((Tally.of_rows(cells),), measures)
    search = Search(
        gains,
        joint,
        evidence,
        temperature=temperature or temperature_for(gains, evidence.weights),
        precision=0.001,
    )
    return search.within(Requirement(max_gap), search.unadjusted).penalty


def temperature_for(gains: Floats, weights: Floats) -> float:
    """How much to smooth the choice among classes that have these gains."""
    centred = gains - gains.mean(axis=0)
    centred -= np.average(centred, axis=1, weights=weights)[:, None]
    spread = np.sqrt(np.average(centred**2, axis=1, weights=weights).mean())
    return max(_SMOOTHING * float(spread), _LEAST_TEMPERATURE)
