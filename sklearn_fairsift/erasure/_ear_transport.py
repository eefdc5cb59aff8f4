"""``EARTransformer``'s transport edit, from the rows to a finished map.

It projects out the mean differences, trains the auxiliary to guess each row's cell, and then matches the
cells' covariances and their quantiles in the principal components that are left.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, capped_sample, row_slices
from .._learning._folds import deal_folds
from .._learning._probe_views import principal_axes
from .._maps import LowRankEdit, Transport
from .._maps._transport import affine_move, cell_probabilities
from ._ear_axes import MAX_EDITED_COMPONENTS, is_worth_removing
from ._ear_rows import CellRows
from ._gaussian_transport import N_FOLDS, match_gaussians
from ._moments import Moments
from ._projection import Directions, Whitening, group_directions, oblique
from ._sliced_transport import SlicedCells, match_slices
from ._training import Training

#: Quantiles are matched on this many rows at most. Covariances use more, while they make this many values.
_MOST_SLICED_ROWS, _MOST_VALUES = 20_000, 2**24
#: A cell needs this many rows for its shape to be estimated. The time grows with the cells that have one.
_LEAST_SHAPED_ROWS, _MOST_SHAPED_CELLS = 40, 64
#: The values in all the cells' linear maps together, which bounds their width.
_MOST_STRETCH_VALUES = 2**21
#: Quantiles are matched in the leading components: beyond these, sampling noise outweighs clusters.
_MOST_SLICED_COMPONENTS, _ROWS_PER_SLICED_COMPONENT = 64, 50
#: Where components had to be dropped, that noise is what leaks, so each needs this many times the rows.
_NARROWED_CAUTION = 4
#: The strength at which a round goes half of the way.
_HALF_RATE_STRENGTH = 1.5
#: The share of the variance that each unit of strength above 1 drops, and the most that is dropped.
_DROPPED_PER_STRENGTH, _MOST_DROPPED = 0.04, 0.5


class TransportFit(NamedTuple):
    """The nonlinear edit, the linear one that follows it, and the distance that each round found."""

    transport: Transport | None
    linear: LowRankEdit
    distances: list[float]


def fit_transport(
    data: CellRows, strength: float, training: Training, rng: np.random.Generator, most: int | None = None
) -> TransportFit:
    """The edit of all principal components, or one that keeps only the ``most`` largest."""
    from ._ear_auxiliary import fit_auxiliary

    whitening = data.whitening
    linear = oblique(_cheap_directions(whitening.moments, data.strata, whitening, strength), whitening)
    filters, patterns, variances = _remaining_components(linear, whitening)
    if len(variances) == 0:
        return TransportFit(None, linear, [])
    dropped = min(_DROPPED_PER_STRENGTH * (strength - 1), _MOST_DROPPED) * whitening.varying.sum()
    n_kept = max(int((variances[::-1].cumsum() > dropped).sum()), 1)
    last = replace(
        linear,
        filters=np.vstack([linear.filters, filters[n_kept:]]),
        patterns=np.vstack([linear.patterns, patterns[n_kept:]]),
    )
    n_kept = min(n_kept, most or MAX_EDITED_COMPONENTS)
    filters, patterns = filters[:n_kept].copy(), patterns[:n_kept].copy()

    # The auxiliary also reads what the projection removes, as loudly as the first component.
    removed = linear.filters / _spreads(linear.filters, whitening)[:, None] * np.sqrt(variances[0])
    readouts = np.vstack([filters, removed])
    present, codes, sizes = np.unique(data.cells.codes[data.known], return_inverse=True, return_counts=True)
    chosen = capped_sample(codes, max(_MOST_SLICED_ROWS, _MOST_VALUES // len(readouts)), rng)
    features, units = data.read(data.known[chosen], readouts), data.sample.cv_groups[data.known[chosen]]
    layers = fit_auxiliary(features, codes[chosen], units, training, rng)
    layers[-1] += np.log(sizes / np.bincount(codes[chosen]))

    rows = _TrainingRows(features, len(filters), codes[chosen], units, sizes, data.strata[present])
    caution = 1 if most is None else _NARROWED_CAUTION
    moves, distances = rows.fit_moves(layers, strength, training.max_iter, caution, rng)
    hidden, hidden_bias, output, output_bias = layers
    output = np.hstack([output[:, : len(readouts)] @ readouts, output[:, len(readouts) :]])
    auxiliary = (hidden @ readouts, hidden_bias, output, output_bias)
    transport = Transport(whitening.mean, filters, patterns, *auxiliary, *moves)
    return TransportFit(replace(transport, keeps_rest=most is None), last, distances)


@dataclass(frozen=True)
class _TrainingRows:
    """Rows in random order, whose first ``width`` features are edited, and each one's cell and unit.

    ``sizes`` counts the cells among all the rows, of which these may be a sample.
    """

    features: NDArray[np.float32]
    width: int
    cells: NDArray[np.intp]
    units: NDArray[np.intp]
    sizes: NDArray[np.intp]
    strata: NDArray[np.intp]

    def fit_moves(
        self, layers: list[Floats], strength: float, n_rounds: int, caution: int, rng: np.random.Generator
    ) -> tuple[list[Any], list[float]]:
        """The fields of ``Transport`` from ``shifts`` on, and the distance that each round found."""
        n_units = np.bincount(np.unique(np.column_stack([self.cells, self.units]), axis=0)[:, 0])
        shaped = _shaped_cells(self.sizes * (n_units >= 2 * N_FOLDS), self.strata)
        points = self.features[:, : self.width]
        folds = deal_folds(self.cells, self.units, N_FOLDS, rng) if len(shaped) else self.cells
        width = min(self.width, int(np.sqrt(_MOST_STRETCH_VALUES / max(len(shaped), 1))))
        whole_way = match_gaussians(points, self.cells, self.strata, self.sizes, shaped, width, folds)
        shifts, stretches = (min(strength, 1) * part for part in whole_way)

        rows = np.flatnonzero(np.isin(self.cells, shaped))
        rows = rows[capped_sample(self.cells[rows], _MOST_SLICED_ROWS, rng)]
        rows = rows[np.argsort(self.cells[rows], kind="stable")]
        width = min(
            self.width, _MOST_SLICED_COMPONENTS, max(len(rows) // (caution * _ROWS_PER_SLICED_COMPONENT), 2)
        )
        leading, shares = (np.empty((len(rows), count), dtype=np.float32) for count in (width, len(shaped)))
        for part in row_slices(len(rows), max(self.features.shape[1], len(self.sizes))):
            block, guess = points[rows[part]], cell_probabilities(self.features[rows[part]], *layers)
            leading[part] = (block + affine_move(block, guess, shifts, shaped, stretches))[:, :width]
            shares[part] = guess[:, shaped]
        mixture = (self.strata[shaped, None] == self.strata[shaped]) * self.sizes[shaped]
        cells = SlicedCells(
            np.searchsorted(shaped, self.cells[rows]), mixture / mixture.sum(axis=1)[:, None], width
        )
        rate = strength / (strength + _HALF_RATE_STRENGTH)
        rounds, distances = match_slices(leading, shares, cells, n_rounds, rate, rng)
        return [shifts, shaped, stretches, *rounds], distances


def _cheap_directions(
    moments: Moments, strata: NDArray[np.intp], whitening: Whitening, strength: float
) -> Directions:
    """The directions of the cells' mean differences that are worth their squared change."""
    found = group_directions(moments, strata, whitening)
    variances, varying = _spreads(found.vectors @ whitening.matrix.T, whitening) ** 2, whitening.varying
    moves = whitening.unwhiten(found.vectors)[:, varying] ** 2 / whitening.moments.variances[varying]
    shares = found.eigenvalues / np.maximum(variances, found.eigenvalues)
    is_cheap = is_worth_removing(
        shares, variances * moves.mean(axis=1), moments, strata, whitening.rank, strength
    )
    return Directions(found.vectors[is_cheap], found.eigenvalues[is_cheap])


def _remaining_components(linear: LowRankEdit, whitening: Whitening) -> tuple[Floats, Floats, Floats]:
    """The filters, patterns and variances of the principal components that ``linear`` leaves, largest first.

    They are those of the standardised columns, so units do not matter, and exact linear relations survive.
    """
    scale = np.sqrt(whitening.moments.variances) * whitening.varying
    inverse = whitening.varying / np.where(whitening.varying, scale, 1)
    root = whitening.root
    variances, axes = principal_axes((root - root @ linear.filters.T @ linear.patterns) * inverse, 0)
    live = variances > 100 * whitening.resolution * variances.max(initial=1)
    filters = axes.T[live] * inverse
    return filters - filters @ linear.patterns.T @ linear.filters, axes.T[live] * scale, variances[live]


def _shaped_cells(sizes: NDArray[np.intp], strata: NDArray[np.intp]) -> NDArray[np.intp]:
    """The largest cells that have enough rows, and another such cell in their stratum to be matched with."""

    def with_partner(cells: NDArray[np.intp]) -> NDArray[np.intp]:
        _, codes, counts = np.unique(strata[cells], return_inverse=True, return_counts=True)
        return cells[counts[codes] > 1]

    cells = with_partner(np.flatnonzero(sizes >= _LEAST_SHAPED_ROWS))
    return np.sort(with_partner(cells[np.argsort(-sizes[cells], kind="stable")[:_MOST_SHAPED_CELLS]]))


def _spreads(filters: Floats, whitening: Whitening) -> Floats:
    """The standard deviation of what each filter reads."""
    return np.sqrt(whitening.variances_of(filters).clip(np.finfo(float).eps))
