"""Which slices ``SUPProjector`` takes its directions from, and in what order.

Each function is given the directions that are ``known`` already, and returns those and its own. ``cells`` has
each row's stratum as its label, and weight 0 for a row that is compared with none.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Cells, Codes, Floats, Rows, Sample, cross, label_order
from .._validation import RandomState
from ._moments import Moments, weighted_sums
from ._projection import Directions, Whitening
from ._sir import MIN_EIGENVALUE, centered_in_strata, chance_eigenvalue, slice_directions
from ._slices import cluster_rows

#: The slice means of one probability lie on a smooth curve. Past this many directions they give only noise.
N_CLEAR_DIRECTIONS = 3
#: The classifier and the clusters are fitted on a sample of about this many values, and at least this many
#: rows.
MAX_TRAINING_VALUES = 2**24
MIN_TRAINING_ROWS = 10_000


def compared_cells(sample: Sample, class_strata: Codes) -> Cells:
    """The sample's rows as the other functions take them."""
    strata = class_strata[sample.labels]
    is_compared = (strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN)
    weights = np.where(is_compared, sample.row_weights, 0)
    if not weights.any():
        raise ValueError("No row that the constraint compares has any weight, so nothing could be removed.")
    groups = sample.groups.drawn(np.random.default_rng(0)).codes
    return replace(Cells.from_codes(strata.clip(0), groups.clip(0)), weights=weights)


def sliced(cells: Cells, slices: Codes) -> Cells:
    """The same rows and strata, with ``slices`` in place of the groups."""
    return replace(Cells.from_codes(cells.labels, slices), weights=cells.weights)


def training_rows(cells: Cells, width: int, random_state: RandomState) -> Codes:
    """Sorted positions of rows that have weight, few enough to copy, with every group among them."""
    size = max(MAX_TRAINING_VALUES // width, MIN_TRAINING_ROWS)
    counted = np.flatnonzero(cells.row_weights)
    if len(counted) <= size:
        return counted
    drawn = check_random_state(random_state or 0).choice(counted, size, replace=False)
    first_of_each = counted[np.unique(cells.groups[counted], return_index=True)[1]]
    return np.union1d(drawn, first_of_each)


def main_effects(moments: Moments, strata: Codes) -> Moments:
    """The moments with each cell's mean replaced by its additive fit, for identities that overlap.

    In a stratum, the means are regressed on one indicator for each value of each sensitive column. Equal
    fitted means are then equal means for the values of each column, at one direction for each value but the
    first.
    """
    values = [[label_order(value) for value in moments.groups[code]] for code in moments.cell_groups]
    codes = [pd.factorize(pd.Series(column))[0] for column in zip(*values, strict=True)]
    indicators = np.hstack([np.eye(column.max() + 1)[column] for column in codes])
    centered = centered_in_strata(moments.weights, moments.means, strata)
    fitted = np.zeros_like(centered)
    for stratum in np.unique(strata[moments.weights > 0]):
        cells = strata == stratum
        roots = np.sqrt(moments.weights[cells])[:, None]
        effects = np.linalg.lstsq(roots * indicators[cells], roots * centered[cells], rcond=1e-10)[0]
        fitted[cells] = indicators[cells] @ effects
    return replace(moments, means=fitted)


def add_covariance_directions(
    known: Directions, rows: Rows, cells: Cells, attributes: tuple[Floats, ...], whitening: Whitening
) -> Directions:
    """Add those in which the rows covary with continuous attributes, in each stratum, within the groups.

    Slice means only approach these, and without them a linear model could still read an attribute.
    """
    weights = cells.row_weights
    codes = cross(cells.labels, cells.groups)
    totals = np.bincount(codes, weights).clip(np.finfo(float).tiny)
    Z = np.column_stack([z - (np.bincount(codes, weights * z) / totals)[codes] for z in attributes])
    Z = np.hstack([np.where(cells.labels[:, None] == stratum, Z, 0) for stratum in np.unique(cells.labels)])
    norms = np.sqrt(weights @ Z**2 * weights.sum()).clip(np.finfo(float).tiny)
    correlations = weighted_sums(rows, weights[:, None] * Z / norms, whitening.mean) @ whitening.matrix
    _, singular_values, vectors = np.linalg.svd(known.project_out(correlations), full_matrices=False)
    return known + Directions(vectors, singular_values**2)[singular_values**2 > MIN_EIGENVALUE]


def count_above_chance(found: Directions, slicings: list[Cells], whitening: Whitening) -> int:
    """How many of the directions that those slicings gave stand above sampling error."""
    weights = slicings[0].row_weights
    n_slices = max(slices.occupied().n_cells for slices in slicings)
    n_rows = weights.sum() ** 2 / (weights @ weights)
    return int((found.eigenvalues > chance_eigenvalue(whitening.rank, n_slices, n_rows)).sum())


def add_nonlinear_directions(
    known: Directions,
    rows: Rows,
    cells: Cells,
    slicings: list[Cells],
    train: Codes,
    whitening: Whitening,
    *,
    count: int,
    pms_weights: str,
) -> Directions:
    """Add the clear directions of ``slicings``, then those within clusters, then the faint ones.

    It stops once there are ``count`` directions.
    """
    n_clear = N_CLEAR_DIRECTIONS * (cells.shape[1] - 1)
    known += slice_directions(rows, slicings, whitening, known, pms_weights)[:n_clear]
    if len(known) < count:
        clusters = cluster_rows(rows, cells.row_weights, train, whitening)
        local = replace(Cells.from_codes(cross(cells.labels, clusters), cells.groups), weights=cells.weights)
        known += slice_directions(rows, [local], whitening, known, pms_weights)
    if len(known) < count:
        known += slice_directions(rows, slicings, whitening, known, pms_weights)
    return known
