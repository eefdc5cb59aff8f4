"""The transport edit: guess a row's cell, and move the row as that cell's rows were moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

Floats = NDArray[np.floating[Any]]


def locate(positions: Floats, n_knots: int) -> tuple[NDArray[np.intp], Floats]:
    """For positions counted in knots, the knot below each and the share of the way to the next one."""
    positions = positions.clip(0, n_knots - 1)
    below = np.minimum(positions.astype(np.intp), n_knots - 2)
    return below, positions - below.astype(positions.dtype)


def sliced_move(
    points: Floats, shares: Floats, directions: Floats, starts: Floats, steps: Floats, moves: Floats
) -> Floats:
    """The displacement of the points in one round of quantile matching.

    Along orthonormal direction ``j``, cell ``c`` moves by ``moves[c, j, k]`` at ``starts[j] + k * steps[j]``.
    The move is linear between those knots and constant beyond them. ``shares`` mixes the cells for a point.
    """
    n_cells, n_directions, n_knots = moves.shape
    below, fraction = locate((points @ directions.T - starts) / steps, n_knots)
    mixed = (shares @ moves.reshape(n_cells, -1)).ravel()
    below += n_knots * np.arange(below.size).reshape(-1, n_directions)
    return (mixed[below] * (1 - fraction) + mixed[below + 1] * fraction) @ directions


@dataclass(frozen=True)
class Transport:
    """A continuous edit of the coordinates ``(x - center) @ filters.T``, which ``patterns`` maps back.

    A network with one hidden layer and a direct connection gives each cell's probability, and a row's move is
    the cells' moves weighted by those. Every cell has a shift. The ``shaped`` cells also have a linear map of
    the first coordinates, and then a round of :func:`sliced_move` for each entry of ``directions``.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    shifts: Floats
    shaped: NDArray[np.intp]
    stretches: Floats
    directions: Floats
    starts: Floats
    steps: Floats
    moves: Floats

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 4 * max(*self.output_weights.shape, int(np.prod(self.moves.shape[2:])))

    def __call__(self, block: Floats) -> Floats:
        centered = block - self.center
        shares = cell_probabilities(
            centered, self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias
        )
        before = centered @ self.filters.T
        points = before + affine_move(before, shares, self.shifts, self.shaped, self.stretches)
        leading, shares = points[:, : self.directions.shape[-1]], shares[:, self.shaped]
        for parameters in zip(self.directions, self.starts, self.steps, self.moves, strict=True):
            leading += sliced_move(leading, shares, *parameters)
        return block + (points - before) @ self.patterns


def cell_probabilities(
    centered: Floats, hidden_weights: Floats, hidden_bias: Floats, output_weights: Floats, output_bias: Floats
) -> Floats:
    hidden = np.maximum(centered @ hidden_weights.T + hidden_bias, 0)
    return softmax(np.hstack([centered, hidden]) @ output_weights.T + output_bias, axis=1)


def affine_move(
    points: Floats, shares: Floats, shifts: Floats, shaped: NDArray[np.intp], stretches: Floats
) -> Floats:
    """The displacement of the points by the cells' shifts and linear maps."""
    move, width = shares @ shifts, stretches.shape[-1]
    for cell, stretch in zip(shaped, stretches, strict=True):
        move[:, :width] += shares[:, [cell]] * (points[:, :width] @ stretch)
    return move
