"""The directions that ``SUPProjector`` takes from slices, after those of the groups' means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Rows, Sample, cross
from ._projection import Directions, Whitening
from ._regions import find_regions
from ._slicing import InverseRegression, slice_probabilities, slice_values

#: The published number of slices for probabilities, and the usual one in sliced inverse regression.
_PROBABILITY_SLICES = 100
_VALUE_SLICES = 10
#: Slice means lie on a smooth curve for each probability. Past a few directions, they give only noise.
_CLEAR_DIRECTIONS = 3


@dataclass(frozen=True)
class SliceSettings:
    """The estimator's parameters of these names. ``joint`` is SIR, ``is_published`` the published form."""

    n_components: int | None
    n_slices: int | None
    pms_weights: str
    intersectional: bool
    random_state: Any
    joint: bool
    is_published: bool


def inverse_regression(
    sample: Sample, rows: Rows, of_class: NDArray[np.intp], whitening: Whitening
) -> InverseRegression:
    """The rows to slice, given each class's stratum. Those that are compared with none get no weight."""
    strata, weights = of_class[sample.labels], sample.weights
    if not (is_compared := (strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN)).all():
        weights = is_compared * (1.0 if weights is None else weights)
    return InverseRegression(rows, strata.clip(0), weights, whitening)


def add_value_directions(
    settings: SliceSettings, known: Directions, regression: InverseRegression, sample: Sample
) -> Directions:
    """Add the directions of the continuous attributes."""
    groups, n_slices = sample.groups.codes.clip(0), settings.n_slices or _VALUE_SLICES
    groups = groups if settings.intersectional else np.zeros_like(groups)
    slicings = slice_values(sample.continuous, groups, regression.weights, n_slices, joint=settings.joint)
    if settings.n_components is not None:
        return known.then(regression.directions(slicings, settings.pms_weights, known))
    least = len(sample.continuous)
    if not settings.is_published:
        known, least = known.then(regression.covariance_directions(sample.continuous, groups, known)), 0
    found = regression.directions(slicings, settings.pms_weights, known)
    return known.then(
        found.first(max(int((found.eigenvalues > regression.noise_level(slicings)).sum()), least))
    )


def add_further_directions(
    settings: SliceSettings, known: Directions, regression: InverseRegression, sample: Sample
) -> Directions:
    """Add the clear directions of probability slices, then those within regions, then the faint ones."""
    count, groups = (
        len(known) if settings.n_components is None else settings.n_components,
        sample.groups.codes.clip(0),
    )
    fitted = regression.sample(groups, settings.random_state)
    n_slices = settings.n_slices or _PROBABILITY_SLICES
    slicings = slice_probabilities(regression, groups, fitted, n_slices, joint=settings.joint)
    if settings.is_published:
        return regression.directions(slicings, settings.pms_weights, known.first(0)).first(count)
    found = regression.directions(slicings, settings.pms_weights, known)
    known = known.then(found.first(_CLEAR_DIRECTIONS * (sample.groups.n_groups - 1)))
    if len(known) < count:
        local = replace(regression, strata=cross(regression.strata, find_regions(regression, fitted)))
        known = known.then(local.directions([groups], settings.pms_weights, known))
    if len(known) < count:
        known = known.then(regression.directions(slicings, settings.pms_weights, known))
    return known
