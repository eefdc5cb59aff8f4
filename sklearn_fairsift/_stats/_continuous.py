"""A continuous outcome such as pay, by group: the ratio of means, the median gap and the quartile bands.

Each function takes a table with a row for each of the ``values``.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._data import UNKNOWN, Floats
from ._arrays import divide_or_nan, divide_or_zero, sum_by
from ._bounds import mean_bounds
from ._controls import Controls, adjusted_means
from ._disparity import NO_EXCLUSION, Disparity, Exclusion
from ._rates import group_means
from ._table import ContingencyTable

#: A cumulative share this near a quantile is taken to equal it, whatever the order of the sum.
ROUNDING = 1e-10


def mean_disparity(
    rows: ContingencyTable,
    values: Floats,
    exclusion: Exclusion = NO_EXCLUSION,
    controls: Controls | None = None,
    *,
    min_people: int = 0,
    assume_group_only: bool = False,
    with_bounds: bool = True,
) -> Disparity:
    """The groups' means, at like values of any ``controls``. Its ``ratio()`` has Fieller's interval.

    A group of under ``min_people`` is missing. The last two arguments are as in ``Disparity.from_table``.
    """
    estimates = [group_means(rows, values) if controls is None else adjusted_means(rows, values, controls)[0]]
    bounds = None
    if rows.probabilities is not None and not assume_group_only:
        mixed = group_means(rows, values, unmixed=False)
        estimates.append(mixed)
        if with_bounds:
            bounds = mean_bounds(rows, values, mixed)
    is_withheld = rows.n_people() < min_people
    estimates = [means.without(is_withheld) for means in estimates]
    disparity = Disparity.from_rates(estimates, exclusion.excuses(rows), exclusion.min_cell_size)
    return replace(disparity, bounds=bounds)


def group_quantiles(rows: ContingencyTable, values: Floats, quantiles: ArrayLike) -> Floats:
    """Each group's weighted quantiles: (quantiles, groups).

    Where a quantile falls between two values it is their midpoint, so the median is the usual one.
    """
    quantiles = np.asarray(quantiles)
    order = np.argsort(values)
    weights = sparse.csc_array(
        sum_by(np.argsort(order), rows.frequencies.weights, len(order)) @ rows.loadings
    )
    weights.sort_indices()
    found = np.full((len(quantiles), rows.n_groups), np.nan)
    for group, (start, stop) in enumerate(pairwise(weights.indptr)):
        cumulative = np.cumsum(weights.data[start:stop])
        if stop > start and cumulative[-1] > 0:
            # Loadings from probabilities may be negative.
            cdf = np.maximum.accumulate(cumulative / cumulative[-1])
            positions = np.searchsorted(cdf, [quantiles - ROUNDING, quantiles + ROUNDING]).clip(
                max=len(cdf) - 1
            )
            found[:, group] = values[order[weights.indices[start + positions]]].mean(axis=0)
    return found


def quartile_shares(rows: ContingencyTable, values: Floats) -> Floats:
    """Each group's share of each quarter of the rows, from the lowest values to the highest: (4, groups).

    Rows of unknown group are left out. Rows that tie across a boundary are split in proportion, so that no
    group gains from their order.
    """
    weights = rows.frequencies.weights
    if rows.probabilities is None:
        weights = weights * (rows.groups != UNKNOWN)
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    below_boundaries = [np.zeros(rows.n_groups)]
    for boundary in cumulative[-1] * np.array([0.25, 0.5, 0.75, 1]):
        cut = values[order[np.searchsorted(cumulative, boundary)]]
        below = weights * (values < cut)
        tied = weights * (values == cut)
        tied_share = divide_or_zero(boundary - below.sum(), tied.sum())
        below_boundaries.append(rows.loadings.T @ (below + tied_share * tied))
    totals = np.diff(below_boundaries, axis=0).clip(0)
    return divide_or_nan(totals, totals.sum(axis=1, keepdims=True))
