"""Direct standardisation: each group's rates in the levels of the controls, weighted as the population is.

    r[g, h] = sum_l N[l] r[l, g] / sum_l N[l],    over the levels l that both g and h have.

Going by pairs keeps a group that has few levels from hiding a gap in the others.

References
----------
Fleiss, J. L., Levin, B. and Paik, M. C. (2003). Statistical Methods for Rates and Proportions, chapter 19.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._data import UNKNOWN, Codes, Floats
from ._arrays import Matrix, divide_or_nan, divide_or_zero, scale_rows
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
from ._rates import Rates, group_rates
from ._table import ContingencyTable


def standardised_rates(
    table: ContingencyTable, definitions: RateDefinitions, exclusion: Exclusion
) -> tuple[Disparity, Disparity]:
    """From a table with a slice for each level: a row for each rate and pair, and each group's own rates.

    A group's own rate is over the levels that it shares with any other.
    """
    n_levels, _, n_groups, _ = table.shape
    weights = table.frequencies.weights
    cell_codes = np.where(table.groups == UNKNOWN, UNKNOWN, table.slices * n_groups + table.groups)
    by_cell = table.with_groups(cell_codes, n_levels * n_groups).with_slices(np.zeros_like(cell_codes), 1)
    cells = group_rates(by_cell, definitions)
    _, cell_weights = by_cell.rate_sums(definitions, weights)
    _, populations = table.with_groups(table.slices, n_levels).rate_sums(definitions, weights)

    pairs = np.column_stack(np.triu_indices(n_groups, 1))
    shape = (n_levels, n_groups)
    pairwise = []
    own = []
    for m, (scope, is_hit) in enumerate(table.indicators(definitions)):
        rates = np.nan_to_num(cells.values[m]).reshape(shape)
        sizes = np.nan_to_num(cells.sizes[m]).reshape(shape)
        counts = cells.counts[m].reshape(shape)
        # Column h marks the levels of the partner h, and the last column those that any two groups share.
        is_shared = (counts > 0).sum(axis=1) > 1
        partners = np.column_stack([counts > 0, is_shared]).astype(np.float64)
        standard = populations[m][:, None] * (counts > 0)

        # These have the axes (group, partner).
        totals = standard.T @ partners
        values = divide_or_nan((standard * rates).T @ partners, totals).clip(0, 1)
        shrunk = _shrunk_rates(rates, sizes)
        cell_variances = shrunk * (1 - shrunk) * (1 + 1 / (sizes + 1))
        squared_weights = divide_or_zero(standard**2, sizes)
        variances = divide_or_nan((squared_weights * cell_variances).T @ partners, totals**2)
        covariance = None
        if table.clusters is not None:
            slopes = divide_or_zero(standard * is_shared[:, None], cell_weights[m].reshape(shape))
            residuals = scope * (is_hit - shrunk.ravel()[cell_codes])
            influence = scale_rows(table.membership, residuals * slopes.ravel()[cell_codes])
            variances *= _design_effects(table, influence)[:, None]
            covariance = _pair_covariance(table.covariance(influence), variances, pairs)
        implied = divide_or_nan(values * (1 - values), variances)
        kish = divide_or_zero(totals**2, squared_weights.T @ partners)
        effective_sizes = np.where(implied > 0, implied, kish)
        n_compared = counts.T @ partners

        in_pairs = (pairs, pairs[:, ::-1])
        pairwise.append(Rates(values[in_pairs], n_compared[in_pairs], effective_sizes[in_pairs], covariance))
        own.append(Rates(values[None, :, -1], n_compared[None, :, -1], effective_sizes[None, :, -1]))
    return _disparities(Rates.stack(pairwise), Rates.stack(own), pairs, table, exclusion)


def _disparities(
    pairwise: Rates, own: Rates, pairs: Codes, table: ContingencyTable, exclusion: Exclusion
) -> tuple[Disparity, Disparity]:
    n_rates = len(own.values)
    rate_ids = np.arange(n_rates).repeat(len(pairs))
    groups = np.tile(pairs, (n_rates, 1))
    is_excused = exclusion.excuses(table)
    disparity = Disparity.from_rates([pairwise], is_excused[groups], exclusion.min_cell_size)
    # A group that lacks a rate altogether leaves its partners without one too, and alone counts as missing.
    lacks_rate = (own.counts < exclusion.min_cell_size)[rate_ids[:, None], groups]
    is_missing = np.where(lacks_rate.any(axis=1, keepdims=True), lacks_rate, disparity.missing)
    is_missing &= ~is_excused[groups].any(axis=1, keepdims=True)
    disparity = replace(disparity, rate_ids=rate_ids, groups=groups, missing=is_missing)
    return disparity, Disparity.from_rates([own], is_excused, exclusion.min_cell_size)


def _shrunk_rates(rates: Floats, sizes: Floats) -> Floats:
    """Each cell's rate with one more sample at its level's rate, so that a cell of one has a variance."""
    hits = rates * sizes
    overall = (hits.sum() + 0.5) / (sizes.sum() + 1)
    of_level = (hits.sum(axis=1, keepdims=True) + overall) / (sizes.sum(axis=1, keepdims=True) + 1)
    return (hits + of_level) / (sizes + 1)


def _design_effects(table: ContingencyTable, influence: Matrix) -> Floats:
    """By how much clusters that span levels raise each group's variance."""
    assert table.clusters is not None
    cut_at_levels, _ = pd.factorize(table.clusters * table.shape[0] + table.slices)
    within_levels = replace(table, clusters=cut_at_levels).variance(influence)
    return np.fmax(divide_or_nan(table.variance(influence), within_levels), 1)


def _pair_covariance(sandwich: Floats, variances: Floats, pairs: Codes) -> Floats:
    """The covariance of each pair's two rates: their own ``variances``, with the sandwich's correlation."""
    scales = np.sqrt(np.diag(sandwich))
    correlation = divide_or_zero(sandwich, np.outer(scales, scales))
    errors = np.sqrt(np.nan_to_num(variances))[pairs, pairs[:, ::-1]]
    return correlation[pairs[:, :, None], pairs[:, None]] * errors[:, :, None] * errors[:, None]
