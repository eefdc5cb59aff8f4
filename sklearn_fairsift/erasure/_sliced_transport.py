"""Sliced optimal transport: match the cells' quantiles along the directions in which they differ most."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._maps._transport import Floats, locate, sliced_move

#: Orthonormal directions matched in one round. Together they cost little more to apply than one does.
_N_DIRECTIONS = 24
_N_KNOTS = 16
_LEVELS = (np.arange(64) + 0.5) / 64
#: Steps of ascent from random directions, and the length of the first. Random directions alone differ little.
_N_STEPS = 6
_FIRST_STEP = 0.5
#: A cell with this many rows for each component moves half as far. In a smaller one the search for directions
#: mostly finds sampling noise, and undoing noise would mark the cell.
_HALF_TRUST_ROWS = 8


@dataclass(frozen=True)
class SlicedCells:
    """Where each cell's points lie in an array that is sorted by cell, and what each cell is moved towards.

    Row ``c`` of ``mixture`` holds the shares of the cells of ``c``'s stratum. ``width`` counts the
    components among which the directions are sought.
    """

    cells: NDArray[np.intp]
    mixture: Floats
    width: int

    def matching(self, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """The first knots, their spacing, and each cell's moves towards its stratum's mean quantiles."""
        bounds = np.searchsorted(self.cells, np.arange(len(self.mixture) + 1))
        quantiles = np.array(
            [np.sort(scores[:, a:b])[:, (_LEVELS * (b - a)).astype(int)] for a, b in pairwise(bounds)]
        )
        distances = np.tensordot(self.mixture, quantiles, axes=1) - quantiles
        distances /= 1 + (_HALF_TRUST_ROWS * self.width / np.diff(bounds))[:, None, None] ** 2
        starts, ends = quantiles[..., 0].min(axis=0), quantiles[..., -1].max(axis=0)
        steps = np.maximum((ends - starts) / (_N_KNOTS - 1), np.float32(1e-6))
        knots = starts[:, None] + steps[:, None] * np.arange(_N_KNOTS)
        moves = [list(map(np.interp, knots, *cell)) for cell in zip(quantiles, distances, strict=True)]
        return starts, steps, np.array(moves, dtype=np.float32)

    def own_moves(self, scores: Floats, starts: Floats, steps: Floats, moves: Floats) -> Floats:
        """How far each point is from where its own cell's matching puts it, along each direction."""
        below, fraction = locate((scores - starts[:, None]) / steps[:, None], _N_KNOTS)
        below += self.cells * moves[0].size
        below += _N_KNOTS * np.arange(len(scores))[:, None]
        fraction *= np.diff(moves.ravel()).take(below)
        return np.add(fraction, moves.take(below), out=fraction)


def match_slices(
    points: Floats, shares: Floats, cells: SlicedCells, n_rounds: int, rate: float, rng: np.random.Generator
) -> tuple[list[Floats], list[float]]:
    """The stacked arguments of ``sliced_move`` for each round, and the squared distance that each one found.

    The distance is measured between the true cells, but points move by the guessed ``shares``, as new rows
    will. So later rounds make up for the guess. Each goes ``rate`` of the way, which averages out the noise.
    """
    points, width = points.copy(), points.shape[1]
    if len(points) == 0:
        return [np.empty((0,) * n_axes, dtype=np.float32) for n_axes in (3, 2, 2, 4)], []
    rounds, distances = [], []
    for _ in range(n_rounds):
        directions = _orthonormal(rng.standard_normal((min(_N_DIRECTIONS, width), width), dtype=np.float32))
        for length in np.linspace(_FIRST_STEP, 0, _N_STEPS + 2)[:-2].tolist():
            scores = directions @ points.T
            ascent = -cells.own_moves(scores, *cells.matching(scores)) @ points
            ascent -= directions * (directions * ascent).sum(axis=1, keepdims=True)
            ascent /= np.linalg.norm(ascent, axis=1, keepdims=True) + np.float32(1e-12)
            directions = _orthonormal(directions + length * ascent)
        scores = directions @ points.T
        starts, steps, moves = cells.matching(scores)
        distances.append(float(np.square(cells.own_moves(scores, starts, steps, moves)).mean()))
        rounds.append((directions, starts, steps, np.float32(rate) * moves))
        points += sliced_move(points, shares, *rounds[-1])
    return [np.array(part) for part in zip(*rounds, strict=True)], distances


def _orthonormal(vectors: Floats) -> Floats:
    """The nearest orthonormal rows."""
    left, _, right = np.linalg.svd(vectors, full_matrices=False)
    return left @ right
