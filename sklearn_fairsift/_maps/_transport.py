"""The transport edit: guess a row's cell, and move the row as that cell's rows were moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._saving import Saved
from ._arrays import Array, cast, namespace, pick, relu, softmax, with_leading

Floats = NDArray[np.floating[Any]]


def locate(positions: Array, n_knots: int) -> tuple[Array, Array]:
    """For positions counted in knots, the knot below each and the share of the way to the next one."""
    xp, positions = namespace(positions), positions.clip(0, n_knots - 1)
    below = xp.astype(positions, xp.int64).clip(0, n_knots - 2)
    return below, positions - cast(below, positions)


def sliced_move(
    points: Array, shares: Array, directions: Array, starts: Array, steps: Array, moves: Array
) -> Array:
    """The displacement of the points in one round of quantile matching.

    Along orthonormal direction ``j``, cell ``c`` moves by ``moves[c, j, k]`` at ``starts[j] + k * steps[j]``.
    The move is linear between those knots and constant beyond them. ``shares`` mixes the cells for a point.
    """
    xp, (n_cells, n_directions, n_knots) = namespace(points), moves.shape
    below, fraction = locate((points @ directions.T - starts) / steps, n_knots)
    mixed = shares @ xp.reshape(moves, (n_cells, -1))
    below = below + n_knots * xp.arange(n_directions, device=points.device)
    return (pick(mixed, below) * (1 - fraction) + pick(mixed, below + 1) * fraction) @ directions


@dataclass(frozen=True)
class Transport(Saved, kind="transport"):
    """A continuous edit of the coordinates ``(x - center) @ filters.T``, which ``patterns`` maps back.

    A network with one hidden layer and a direct connection gives each cell's probability, and a row's move is
    the cells' moves weighted by those. Every cell has a shift. The ``shaped`` cells also have a linear map of
    the first coordinates, and then a round of :func:`sliced_move` for each entry of ``directions``. Without
    ``keeps_rest``, whatever a row has outside these coordinates is dropped.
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
    keeps_rest: bool = True

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 4 * max(*self.output_weights.shape, int(np.prod(self.moves.shape[2:])))

    def __call__(self, block: Array) -> Array:
        centered = block - self.center
        shares = cell_probabilities(
            centered, self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias
        )
        before = centered @ self.filters.T
        points = before + affine_move(before, shares, self.shifts, self.shaped, self.stretches)
        leading = points[:, : self.directions.shape[-1]]
        shares = shares[:, self.shaped]
        for parameters in zip(self.directions, self.starts, self.steps, self.moves, strict=True):
            leading = leading + sliced_move(leading, shares, *parameters)
        points = with_leading(points, leading)
        if self.keeps_rest:
            return block + (points - before) @ self.patterns
        return self.center + points @ self.patterns


def cell_probabilities(
    centered: Array, hidden_weights: Array, hidden_bias: Array, output_weights: Array, output_bias: Array
) -> Array:
    hidden = relu(centered @ hidden_weights.T + hidden_bias)
    return softmax(namespace(centered).concat([centered, hidden], axis=1) @ output_weights.T + output_bias)


def affine_move(points: Array, shares: Array, shifts: Array, shaped: Array, stretches: Array) -> Array:
    """The displacement of the points by the cells' shifts and linear maps."""
    move, width = shares @ shifts, stretches.shape[-1]
    leading, shares = move[:, :width], shares[:, shaped]
    for index, stretch in enumerate(stretches):
        leading = leading + shares[:, index : index + 1] * (points[:, :width] @ stretch)
    return with_leading(move, leading)
