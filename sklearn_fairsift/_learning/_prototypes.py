"""A few prototypes, and the rule that sends each row to one so that every group fills them alike.

A row goes to its nearest prototype, less a Lagrange multiplier for each group that it may belong to. Many
rows then share one output, so even a table of categories, which any one-to-one edit leaves readable, hides
its groups.
"""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Cells, Codes, Floats, Mask
from .._maps._adjustment import penalised
from .._stats import RateDefinitions
from ._group_model import Matrix
from ._search import equalising_penalty
from ._validation_set import ValidationSet

#: k-means sees at most this many rows.
MAX_KMEANS_ROWS = 10_000
#: Besides being near, a prototype has this utility for the probability of its likeliest class, in units of
#: the probabilities' spread. That puts a boundary between prototypes where the best fair decision changes.
DECISION_WEIGHT = 1.5
#: The choice among prototypes is smoothed by this temperature, in units of the rows' total variance.
TEMPERATURE = 0.01
#: A block of columns with a smaller spread is constant.
MIN_SPREAD = 1e-9


class Prototypes(NamedTuple):
    """A row's utility of each prototype is ``slopes @ [probabilities, features] + intercepts``.

    It goes to the best of ``penalised(utilities, joint, penalty)``, which is ``chosen`` for the fitted rows.
    Each prototype is chosen by some. ``nearest`` is where they would go with no penalty, in other codes.
    """

    slopes: Floats
    intercepts: Floats
    penalty: Floats
    chosen: Codes
    nearest: Codes


def fit_prototypes(
    features: Matrix,
    probabilities: Floats,
    joint: Floats,
    cells: Cells,
    count: int,
    rng: np.random.Generator,
    compared: Floats | None = None,
    is_excused: Mask | None = None,
) -> Prototypes:
    """At most ``count`` prototypes of the rows of ``features``, which are scaled, and dense or sparse.

    A task's predicted ``probabilities``, of shape (classes, rows), count as much in the distance as all the
    features. ``joint`` is each row's probability of each of ``cells``: (classes, groups, rows). Groups are
    compared within the classes that each row of ``compared`` marks, or else over all rows. Those that
    ``is_excused`` marks, of shape (1, groups), are not compared.
    """
    slopes, intercepts = _fit_nearness(features, probabilities, cells.row_weights, count, rng)
    on_probabilities, on_features = np.split(slopes, [len(probabilities)], axis=1)
    utilities = on_probabilities @ probabilities + (features @ on_features.T).T
    utilities += intercepts[:, None]

    # Each prototype's share of the rows must be the same for every group, in each set of classes.
    compared = np.ones((1, len(joint))) if compared is None else compared
    indicators = np.tile(np.eye(len(utilities)), (len(compared), 1))
    rates = RateDefinitions(compared, np.arange(len(compared)).repeat(len(utilities)), indicators)
    validation = ValidationSet.from_cells(cells, rates, is_excused)
    penalty = equalising_penalty(utilities, joint, validation, TEMPERATURE)

    used, chosen = np.unique(penalised(utilities, joint, penalty).argmax(axis=0), return_inverse=True)
    return Prototypes(slopes[used], intercepts[used], penalty[..., used], chosen, utilities.argmax(axis=0))


def _fit_nearness(
    features: Matrix, probabilities: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Minus the squared distance to each k-means centre, less a term that all share: a linear function."""
    rows = rng.permutation(len(weights))[:MAX_KMEANS_ROWS]
    sampled = features[rows]
    blocks = [probabilities.T[rows], sampled if isinstance(sampled, np.ndarray) else sampled.toarray()]
    shares = weights[rows] / weights[rows].sum()
    spreads = np.sqrt([(shares @ (block - shares @ block) ** 2).sum() for block in blocks])
    n_blocks = 2 if len(probabilities) else 1
    factors = np.divide(1, spreads * np.sqrt(n_blocks), out=np.zeros(2), where=spreads > MIN_SPREAD)
    scale = np.repeat(factors, [block.shape[1] for block in blocks])
    model = KMeans(min(count, len(rows)), n_init=1, random_state=rng.integers(2**31 - 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few distinct rows
        model.fit(np.column_stack(blocks) * scale, sample_weight=shares * len(rows))
    centers = np.unique(model.cluster_centers_, axis=0)
    slopes = 2 * centers * scale
    if len(probabilities) > 1:
        likeliest = centers[:, : len(probabilities)].argmax(axis=1)
        slopes[np.arange(len(centers)), likeliest] += DECISION_WEIGHT * np.sqrt(n_blocks) * factors[0]
    return slopes, -(centers**2).sum(axis=1)
