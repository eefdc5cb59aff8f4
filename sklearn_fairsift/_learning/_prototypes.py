"""A few prototypes, and the rule that sends each row to one so that every group fills them alike.

A row goes to its nearest prototype, less a price for each group that it may belong to. Many rows then share
one output, so even a table of categories, which any one-to-one edit leaves readable, hides its groups.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Cells, Floats
from .._maps._adjustment import penalised
from .._stats import Measures
from ._penalty import find_penalty

#: k-means sees at most this many rows.
_ROWS = 10_000
#: Besides being near, a prototype gains this much for the probability of its likeliest class, in units of the
#: outcomes' spread. That puts a boundary between prototypes where the best fair decision changes.
_DECISION_WEIGHT = 1.5
#: In units of the rows' total variance.
_TEMPERATURE = 0.01


class Prototypes(NamedTuple):
    """A row's gain from each prototype is ``slopes @ [outcomes, features] + intercepts``.

    It goes to the best of ``penalised(gains, joint, penalty)``, which is ``chosen`` for the fitted rows. Each
    prototype is chosen by some. ``nearest`` is where they would go with no penalty, in other codes.
    """

    slopes: Floats
    intercepts: Floats
    penalty: Floats
    chosen: NDArray[np.intp]
    nearest: NDArray[np.intp]


def fit_prototypes(
    features: Any,
    outcomes: Floats,
    joint: Floats,
    cells: Cells,
    count: int,
    rng: np.random.Generator,
    compared: Floats | None = None,
) -> Prototypes:
    """At most ``count`` prototypes of the rows of ``features``, which are scaled, and dense or sparse.

    A task's ``outcomes``, of shape (outcomes, rows), have as much say in the distance as all the features.
    ``joint`` is each row's probability of each of ``cells``: (classes, groups, rows). Groups are compared
    within the classes that each row of ``compared`` marks, or else over all rows.
    """
    weights = np.ones(features.shape[0]) if cells.weights is None else cells.weights
    slopes, intercepts = _fit_nearness(features, outcomes, weights, count, rng)
    gains = slopes[:, : len(outcomes)] @ outcomes + (features @ slopes[:, len(outcomes) :].T).T
    gains += intercepts[:, None]
    compared = np.ones((1, len(joint))) if compared is None else compared
    shares = np.tile(np.eye(len(gains)), (len(compared), 1))
    measures = Measures(compared, np.arange(len(compared)).repeat(len(gains)), shares)
    penalty = find_penalty(gains, joint, cells, measures, temperature=_TEMPERATURE)
    used, chosen = np.unique(penalised(gains, joint, penalty).argmax(axis=0), return_inverse=True)
    return Prototypes(slopes[used], intercepts[used], penalty[..., used], chosen, gains.argmax(axis=0))


def _fit_nearness(
    features: Any, outcomes: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Minus the squared distance to each k-means centre, less a term that all share: a linear function."""
    rows = rng.permutation(len(weights))[:_ROWS]
    blocks = [outcomes.T[rows], features[rows].toarray() if sparse.issparse(features) else features[rows]]
    shares = weights[rows] / weights[rows].sum()
    spreads = np.sqrt([(shares @ (block - shares @ block) ** 2).sum() for block in blocks])
    factors = np.divide(
        1, spreads * np.sqrt(2 if len(outcomes) else 1), out=np.zeros(2), where=spreads > 1e-9
    )
    scale = np.repeat(factors, [block.shape[1] for block in blocks])
    model = KMeans(min(count, len(rows)), n_init=1, random_state=rng.integers(2**31 - 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few distinct rows
        model.fit(np.column_stack(blocks) * scale, sample_weight=shares * len(rows))
    centres = np.unique(model.cluster_centers_, axis=0)
    slopes = 2 * centres * scale
    if len(outcomes) > 1:
        likeliest = centres[:, : len(outcomes)].argmax(axis=1)
        slopes[np.arange(len(centres)), likeliest] += _DECISION_WEIGHT * np.sqrt(2) * factors[0]
    return slopes, -(centres**2).sum(axis=1)
