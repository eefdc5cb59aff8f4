"""The transport edit: estimate a row's cell, and move the row as that cell's rows were moved.

References
----------
Peyré, G. and Cuturi, M. (2019). Computational optimal transport. Foundations and Trends in Machine Learning.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .._data import Codes, Floats, Singles
from .._saving import Saved
from ._arrays import Array, cast, namespace, pick, relu, softmax, with_leading


@dataclass(frozen=True)
class Transport(Saved, kind="transport"):
    """A continuous edit of the coordinates ``(x - center) @ filters.T``, which ``patterns`` maps back.

    A row's displacement is the mean of the cells' displacements under :func:`cell_probabilities`.

    First comes cell c's Gaussian optimal-transport map, ``z + z @ A_c + b_c``. Every cell has a b_c in
    ``shifts``. Only the ``shaped`` cells have an A_c in ``stretches``, which acts on the first coordinates.
    Those cells then take a round of :func:`sliced_move` for each entry of ``directions``. Without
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
    shaped: Codes
    stretches: Floats
    directions: Floats | Singles
    starts: Floats | Singles
    steps: Floats | Singles
    moves: Floats | Singles
    keeps_rest: bool = True

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 4 * max(*self.output_weights.shape, int(np.prod(self.moves.shape[2:])))

    def astype(self, dtype: DTypeLike) -> Self:
        """The same edit, computed in that type."""
        fields = vars(self).copy()
        for name, value in fields.items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                fields[name] = value.astype(dtype)
        return type(self)(**fields)

    def restricted(self, basis: Floats) -> Self:
        """The same edit, projected on the orthonormal rows of ``basis``, which are in its coordinates."""
        patterns = basis.T @ (basis @ self.patterns)
        return replace(self, patterns=patterns.astype(self.patterns.dtype), keeps_rest=False)

    def __call__(self, block: Array) -> Array:
        centered = cast(block - self.center, self.filters)
        probabilities = cell_probabilities(
            centered, self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias
        )
        before = centered @ self.filters.T
        points = before + affine_move(before, probabilities, self.shifts, self.shaped, self.stretches)
        leading = points[:, : self.directions.shape[-1]]
        probabilities = probabilities[:, self.shaped]
        rounds = zip(self.directions, self.starts, self.steps, self.moves, strict=True)
        for directions, starts, steps, moves in rounds:
            leading = leading + sliced_move(leading, probabilities, directions, starts, steps, moves)
        points = with_leading(points, leading)
        if self.keeps_rest:
            return block + (points - before) @ self.patterns
        return self.center + points @ self.patterns


def cell_probabilities(
    centered: Array, hidden_weights: Array, hidden_bias: Array, output_weights: Array, output_bias: Array
) -> Array:
    """Each cell's probability, from a network with one hidden layer and a direct connection."""
    width = hidden_weights.shape[1]
    hidden = relu(centered @ hidden_weights.T + hidden_bias)
    direct = centered @ output_weights[:, :width].T
    return softmax(direct + hidden @ output_weights[:, width:].T + output_bias)


def affine_move(points: Array, probabilities: Array, shifts: Array, shaped: Array, matrices: Array) -> Array:
    """The displacement of the points by the cells' Gaussian optimal-transport maps."""
    n_in, n_out = matrices.shape[-2:]
    move = probabilities @ shifts
    leading = move[:, :n_out]
    probabilities = probabilities[:, shaped]
    for index, matrix in enumerate(matrices):
        leading = leading + probabilities[:, index : index + 1] * (points[:, :n_in] @ matrix)
    return with_leading(move, leading)


def sliced_move(
    points: Array, probabilities: Array, directions: Array, starts: Array, steps: Array, moves: Array
) -> Array:
    """The displacement of the points in one round of quantile matching.

    Along orthonormal direction ``j``, cell ``c`` moves by ``moves[c, j, k]`` at ``starts[j] + k * steps[j]``.
    The move is linear between those knots and constant beyond them. A point mixes the cells by its
    ``probabilities``.
    """
    xp = namespace(points)
    n_cells, n_directions, n_knots = moves.shape
    positions = ((points @ directions.T - starts) / steps).clip(0, n_knots - 1)
    below = xp.floor(positions).clip(0, n_knots - 2)
    places = xp.astype(below, xp.int64) + n_knots * xp.arange(n_directions, device=points.device)
    mixed = probabilities @ xp.reshape(moves, (n_cells, -1))
    at_below = pick(mixed, places)
    at_above = pick(mixed, places + 1)
    return (at_below + (positions - below) * (at_above - at_below)) @ directions
