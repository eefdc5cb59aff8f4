"""``EARTransformer``'s transport edit: equal means, then equal covariances, then equal quantiles."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._data import Codes, capped_sample, row_slices
from .._learning._folds import deal_folds
from .._maps import EraserMap, LowRankEdit, NetworkEdit, PrototypeEdit, Transport
from .._maps._transport import affine_move
from ._ear_linear import MAX_EDITED_COMPONENTS, also_removing, cheap_projection, remaining_components
from ._ear_rows import FitData
from ._gaussian_transport import N_FOLDS, match_gaussians
from ._moments import cell_strata
from ._sliced_transport import match_slices

if TYPE_CHECKING:
    from ._ear_auxiliary import Auxiliary

#: Quantiles are matched on this many rows at most. Covariances use more, while they make ``MAX_VALUES``.
MAX_ROWS = 20_000
MAX_VALUES = 2**24
#: A cell needs this many rows for its covariance and quantiles to be estimated.
MIN_MATCHED_ROWS = 40
#: The time grows with the cells that are matched.
MAX_MATCHED_CELLS = 64
#: The values in all those cells' matrices together, which bounds their width.
MAX_MATRIX_VALUES = 2**21
#: Quantiles are matched in the leading components. Beyond these, sampling error outweighs clusters.
MAX_SLICED_COMPONENTS = 96
ROWS_PER_SLICED_COMPONENT = 25
#: What lies beyond those components limits what more rounds can gain. So the rounds fall with the share of
#: the components that are sliced, down to this.
MIN_SHARE_OF_ROUNDS = 1 / 3
#: The strength at which a round of quantile matching goes half of the way.
HALF_RATE_STRENGTH = 1.8
#: The share of the variance that each unit of strength above 1 drops, and the most that is dropped.
DROPPED_PER_STRENGTH = 0.04
MAX_DROPPED_SHARE = 0.5


class Edit(NamedTuple):
    """A nonlinear map, the linear one that follows it, and the loss in each round."""

    network: Transport | NetworkEdit | PrototypeEdit | None
    linear: LowRankEdit
    losses: list[float]

    @property
    def maps(self) -> list[EraserMap]:
        return [self.linear] if self.network is None else [self.network, self.linear]


def fit_transport(
    data: FitData,
    auxiliary: "Auxiliary",
    strength: float,
    n_rounds: int,
    rng: np.random.Generator,
    n_kept: int | None = None,
) -> Edit:
    """The edit of all principal components, or one that keeps only the ``n_kept`` largest."""
    # Project out the mean differences and, above a strength of 1, the faintest components.
    projection = cheap_projection(data, strength)
    components = remaining_components(data, projection)
    if len(components.variances) == 0:
        return Edit(None, projection, [])
    dropped = min(DROPPED_PER_STRENGTH * (strength - 1), MAX_DROPPED_SHARE) * data.whitening.varying.sum()
    n_left = max(int((components.variances[::-1].cumsum() > dropped).sum()), 1)
    projection = also_removing(projection, components.filters[n_left:], components.patterns[n_left:])
    components = components.first(min(n_left, n_kept or MAX_EDITED_COMPONENTS))
    n_components = len(components.variances)

    # Sample the rows of the cells that the auxiliary knows, and number those cells as it does.
    grid = data.sample.cells
    positions = data.drawn[np.isin(grid.codes[data.drawn], auxiliary.cells)]
    cells = np.searchsorted(auxiliary.cells, grid.codes[positions])
    sizes = np.bincount(cells, minlength=len(auxiliary.cells))
    strata = cell_strata(*np.divmod(auxiliary.cells, grid.shape[1]), data.class_strata)
    chosen = capped_sample(cells, max(MAX_ROWS, MAX_VALUES // n_components), rng)
    positions = positions[chosen]
    cells = cells[chosen]
    points = data.coordinates(positions, auxiliary.center, components.filters)

    # Match the means and covariances.
    cv_groups = data.sample.cv_groups[positions]
    matched = _matched_cells(cells, cv_groups, sizes, strata)
    folds = deal_folds(cells, cv_groups, N_FOLDS, rng) if len(matched) else cells
    width = min(n_components, int(np.sqrt(MAX_MATRIX_VALUES / max(len(matched), 1))))
    shifts, matrices = match_gaussians(points, cells, folds, strata, sizes, matched, width)
    shifts *= min(strength, 1)
    matrices *= min(strength, 1)

    # Match the quantiles of the leading components, as the last step left them.
    chosen = np.flatnonzero(np.isin(cells, matched))
    chosen = chosen[capped_sample(cells[chosen], MAX_ROWS, rng)]
    chosen = chosen[np.argsort(cells[chosen], kind="stable")]
    width = min(n_components, MAX_SLICED_COMPONENTS, max(len(chosen) // ROWS_PER_SLICED_COMPONENT, 2))
    leading = np.empty((len(chosen), width), dtype=np.float32)
    probabilities = np.empty((len(chosen), len(matched)), dtype=np.float32)
    for part in row_slices(len(chosen), max(data.rows.shape[1], len(sizes))):
        block = points[chosen[part]]
        p = auxiliary.probabilities(data.rows[positions[chosen[part]]])
        leading[part] = block[:, :width] + affine_move(
            block, p, shifts[:, :width], matched, matrices[..., :width]
        )
        probabilities[part] = p[:, matched]
    mixture = np.where(strata[matched, None] == strata[matched], sizes[matched], 0)
    rounds = match_slices(
        leading,
        np.searchsorted(matched, cells[chosen]),
        probabilities,
        mixture / mixture.sum(axis=1, keepdims=True),
        n_rounds,
        rate=strength / (strength + HALF_RATE_STRENGTH),
        rng=rng,
    )

    transport = Transport(
        auxiliary.center,
        components.filters,
        components.patterns,
        *auxiliary.layers,
        shifts=shifts,
        shaped=matched,
        stretches=matrices,
        directions=rounds.directions,
        starts=rounds.starts,
        steps=rounds.steps,
        moves=rounds.moves,
        keeps_rest=n_kept is None,
    )
    return Edit(transport.astype(data.rows.dtype), projection, rounds.distances)


def count_rounds(data: FitData, max_iter: int) -> int:
    """The rounds of quantile matching that these rows are worth."""
    sliced_share = MAX_SLICED_COMPONENTS / data.whitening.rank
    return math.ceil(max_iter * np.clip(sliced_share, MIN_SHARE_OF_ROUNDS, 1))


def _matched_cells(cells: Codes, cv_groups: Codes, sizes: Codes, strata: Codes) -> Codes:
    """The largest cells that have enough rows, and another such cell in their stratum to be matched with."""

    def with_partner(candidates: Codes) -> Codes:
        return candidates[np.bincount(strata[candidates], minlength=1)[strata[candidates]] > 1]

    of_cv_groups = np.unique(np.column_stack([cells, cv_groups]), axis=0)[:, 0]
    has_two_a_fold = np.bincount(of_cv_groups, minlength=len(sizes)) >= 2 * N_FOLDS
    large = with_partner(np.flatnonzero((sizes >= MIN_MATCHED_ROWS) & has_two_a_fold))
    largest = large[np.argsort(-sizes[large], kind="stable")[:MAX_MATCHED_CELLS]]
    return np.sort(with_partner(largest))
