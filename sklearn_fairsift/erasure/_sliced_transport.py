"""Sliced optimal transport: match the cells' quantiles along the directions in which they differ most.

Points are sorted by cell. Row ``c`` of ``mixture`` holds the shares of the cells in the stratum of cell
``c``.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data import Codes, Floats, Singles
from .._maps._transport import sliced_move

#: Orthonormal directions matched in one round. Together they cost little more to apply than one does.
N_DIRECTIONS = 24
#: A cell's move along a direction is linear between this many knots.
N_KNOTS = 16
QUANTILE_LEVELS = (np.arange(64) + 0.5) / 64
#: The lengths of the steps of ascent from random directions, along which the cells would differ little.
STEP_LENGTHS = (0.9, 0.7, 0.55, 0.4, 0.28, 0.15)
#: A cell with this many rows for each component moves half as far. In a smaller one the search for directions
#: mostly finds sampling error, and undoing that would mark the cell.
HALF_MOVE_ROWS = 8


class Matching(NamedTuple):
    """Along direction j, cell c is ``moves[c, j, k]`` from its target at ``starts[j] + k * steps[j]``."""

    starts: Singles
    steps: Singles
    moves: Singles


class Rounds(NamedTuple):
    """The arguments of ``sliced_move``, stacked over the rounds, and the squared distance that each found."""

    directions: Singles
    starts: Singles
    steps: Singles
    moves: Singles
    distances: list[float]


def match_slices(
    points: Singles,
    cells: Codes,
    probabilities: Singles,
    mixture: Floats,
    n_rounds: int,
    rate: float,
    rng: np.random.Generator,
) -> Rounds:
    """Move the points ``rate`` of the way to their targets in each round, which averages out the noise.

    The distance is measured between the true ``cells``, but points move by their cells' ``probabilities``, as
    new rows will. So later rounds make up for what an uncertain estimate left undone.
    """
    width = points.shape[1]
    n_directions = min(N_DIRECTIONS, width)
    n_rounds = n_rounds if len(points) else 0
    rounds = Rounds(
        directions=np.empty((n_rounds, n_directions, width), np.float32),
        starts=np.empty((n_rounds, n_directions), np.float32),
        steps=np.empty((n_rounds, n_directions), np.float32),
        moves=np.empty((n_rounds, len(mixture), n_directions, N_KNOTS), np.float32),
        distances=[],
    )
    bounds = np.searchsorted(cells, np.arange(len(mixture) + 1))
    for index in range(n_rounds):
        directions = _search(points, bounds, mixture, n_directions, rng)
        scores = directions @ points.T
        matching = _match(scores, bounds, mixture, width)
        rounds.distances.append(float(np.square(_displacements(scores, bounds, matching)).mean()))
        rounds.directions[index] = directions
        rounds.starts[index] = matching.starts
        rounds.steps[index] = matching.steps
        rounds.moves[index] = rate * matching.moves
        points = points + sliced_move(
            points, probabilities, directions, matching.starts, matching.steps, rounds.moves[index]
        )
    return rounds


def _search(
    points: Singles, bounds: Codes, mixture: Floats, n_directions: int, rng: np.random.Generator
) -> Singles:
    """Orthonormal directions, by gradient ascent on the cells' squared Wasserstein distances along them."""
    width = points.shape[1]
    directions = _orthonormal(rng.standard_normal((n_directions, width), dtype=np.float32))
    for length in STEP_LENGTHS:
        scores = directions @ points.T
        # The displacements point to the targets, so this is minus the gradient.
        gradient = _displacements(scores, bounds, _match(scores, bounds, mixture, width)) @ points
        gradient -= directions * (directions * gradient).sum(axis=1, keepdims=True)
        gradient /= np.linalg.norm(gradient, axis=1, keepdims=True) + np.finfo(np.float32).tiny
        directions = _orthonormal(directions - length * gradient)
    return directions


def _match(scores: Singles, bounds: Codes, mixture: Floats, width: int) -> Matching:
    """Each cell's moves towards the mean of its stratum's quantiles, which is their barycentre on a line."""
    quantiles = np.array(
        [
            np.sort(scores[:, start:stop])[:, (QUANTILE_LEVELS * (stop - start)).astype(np.intp)]
            for start, stop in pairwise(bounds)
        ]
    )
    distances = np.tensordot(mixture, quantiles, axes=1) - quantiles
    distances /= 1 + (HALF_MOVE_ROWS * width / np.diff(bounds))[:, None, None] ** 2
    starts = quantiles[..., 0].min(axis=0)
    steps = np.maximum((quantiles[..., -1].max(axis=0) - starts) / (N_KNOTS - 1), np.finfo(np.float32).eps)
    # With each direction shifted to a stretch of its own, one interpolation serves all of a cell's
    # directions.
    offsets = N_KNOTS * np.arange(len(scores))[:, None]
    positions = (quantiles - starts[:, None]) / steps[:, None]
    knots = np.arange(N_KNOTS).clip(positions[..., :1], positions[..., -1:])
    moves = [
        np.interp(at + offsets, (known + offsets).ravel(), values.ravel())
        for at, known, values in zip(knots, positions, distances, strict=True)
    ]
    return Matching(starts, steps, np.array(moves, dtype=np.float32))


def _displacements(scores: Singles, bounds: Codes, matching: Matching) -> Singles:
    """How far each point is from where its own cell's matching puts it, along each direction."""
    positions = (scores - matching.starts[:, None]) / matching.steps[:, None]
    positions.clip(0, N_KNOTS - 1, out=positions)
    below = np.floor(positions)
    positions -= below
    indices = below.astype(np.intp)
    indices += N_KNOTS * np.arange(len(scores))[:, None]
    for moves, (start, stop) in zip(matching.moves, pairwise(bounds), strict=True):
        slopes = np.diff(moves, append=moves[:, -1:])
        own = indices[:, start:stop]
        positions[:, start:stop] *= slopes.take(own)
        positions[:, start:stop] += moves.take(own)
    return positions


def _orthonormal(vectors: Singles) -> Singles:
    """The nearest orthonormal rows."""
    left, _, right = np.linalg.svd(vectors, full_matrices=False)
    return left @ right
