"""``EARTransformer``'s linear steps: projections, and the components that the other steps work in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import Floats
from .._learning._probe_views import principal_axes
from .._maps import LowRankEdit
from ._ear_rows import FitData
from ._projection import Directions, Whitening, oblique
from ._sir import group_directions

#: A nonlinear edit moves this many principal components at most. The linear step covers them all.
MAX_EDITED_COMPONENTS = 1024
#: What ``strength=1`` weighs the groups' share of a direction's variance by, against the cost of removing it.
LINEAR_WEIGHT = 10.0
#: A direction left with less than this share of its variance has been shrunk to hide it.
MIN_VARIANCE_LEFT = 0.03
#: A component is rounding error below this many times the moments' resolution.
MIN_RESOLUTIONS = 100


class Components(NamedTuple):
    """Principal components, largest first. A centred row ``x`` has the scores ``x @ filters.T``.

    ``scores @ patterns`` maps those back to the columns.
    """

    filters: Floats
    patterns: Floats
    variances: Floats

    def first(self, count: int) -> "Components":
        return Components(self.filters[:count].copy(), self.patterns[:count].copy(), self.variances[:count])


def regression_edit(data: FitData, strength: float) -> LowRankEdit:
    """Move each row until least squares predicts the groups' shares for it, or ``strength`` of the way."""
    edit = oblique(group_directions(data.moments, data.strata, data.whitening), data.whitening)
    if strength >= 1:
        return edit
    return replace(edit, patterns=strength * edit.patterns, erased=np.flatnonzero(data.whitening.dead))


def cheap_projection(data: FitData, strength: float) -> LowRankEdit:
    """The projection of those of the cells' mean differences that are worth their squared change."""
    whitening = data.whitening
    directions = group_directions(data.moments, data.strata, whitening)
    variances = whitening.variances_of(directions.vectors @ whitening.matrix.T).clip(np.finfo(float).eps)
    shares = directions.eigenvalues / np.maximum(variances, directions.eigenvalues)
    patterns = whitening.unwhiten(directions.vectors)[:, whitening.varying]
    costs = variances * (patterns**2 / data.moments.variances[whitening.varying]).mean(axis=1)
    # Sampling error in many cells' means spreads over many directions: this is its largest share of one.
    n_contrasts = data.moments.n_contrasts(data.strata)
    chance = (np.sqrt(n_contrasts) + np.sqrt(min(n_contrasts, whitening.rank))) ** 2 / data.moments.total
    return oblique(directions[LINEAR_WEIGHT * strength * (shares - chance) > costs], whitening)


def remaining_components(data: FitData, projection: LowRankEdit) -> Components:
    """The principal components of what the projection leaves.

    They are those of the standardised columns, so units do not matter, and exact linear relations survive.
    """
    std = np.where(data.whitening.varying & ~data.is_dominated, np.sqrt(data.moments.variances), 0)
    inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
    root = data.whitening.root
    variances, axes = principal_axes(
        (root - root @ projection.filters.T @ projection.patterns) * inverse_std, 0
    )
    is_live = variances > MIN_RESOLUTIONS * data.moments.resolution * variances.max(initial=1)
    filters = axes.T[is_live] * inverse_std
    filters -= filters @ projection.patterns.T @ projection.filters
    return Components(filters, axes.T[is_live] * std, variances[is_live])


def also_removing(projection: LowRankEdit, filters: Floats, patterns: Floats) -> LowRankEdit:
    """The projection, extended by directions among those that it leaves."""
    return replace(
        projection,
        filters=np.vstack([projection.filters, filters]),
        patterns=np.vstack([projection.patterns, patterns]),
    )


def remove_shrunk(
    edited: FitData, projection: LowRankEdit, components: Components, strength: float
) -> LowRankEdit:
    """The projection, extended by what a network left for a probe to rescale.

    That is the directions that it shrank, and the remaining mean differences that are worth their squared
    change.
    """
    stds = np.sqrt(components.variances)[:, None]
    whiten = components.filters / stds
    variances, axes = np.linalg.eigh(edited.moments.times_covariance(whiten) @ whiten.T)
    shrunk = axes.T[variances < MIN_VARIANCE_LEFT] @ (components.patterns * stds)
    patterns = np.vstack([shrunk, cheap_projection(edited, strength).patterns])
    _, singular_values, vectors = np.linalg.svd(patterns @ edited.whitening.matrix, full_matrices=False)
    vectors = vectors[singular_values**2 > edited.moments.resolution * singular_values.max(initial=0) ** 2]
    second = oblique(Directions(vectors, np.zeros(len(vectors))), edited.whitening)
    filters = second.filters - second.filters @ projection.patterns.T @ projection.filters
    return also_removing(projection, filters, second.patterns)


def auxiliary_filters(components: Components, projection: LowRankEdit, whitening: Whitening) -> Floats:
    """What the auxiliary reads: the components, and what the projection removes, on the first one's scale."""
    variances = whitening.variances_of(projection.filters).clip(np.finfo(float).eps)
    removed = projection.filters * np.sqrt(components.variances.max(initial=1) / variances)[:, None]
    return np.vstack([components.filters[:MAX_EDITED_COMPONENTS], removed])
