"""Each group's area under the ROC curve.

References
----------
DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing the areas under two or more
correlated receiver operating characteristic curves: A nonparametric approach. Biometrics.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from .._data import Floats, Mask
from ._arrays import divide_or_nan, scale_rows
from ._rates import Rates, kish_size, small_sample_factor
from ._table import ContingencyTable

#: Few samples hold too few misranked pairs to show their variance. So the effective size is at most this many
#: times ``n_pos n_neg / n``, as it is under normal scores.
MAX_EFFICIENCY = 3
#: That limit rises by one for each so many samples of the rarer class.
SAMPLES_PER_EFFICIENCY = 100


def group_auc(rows: ContingencyTable, scores: Floats, is_positive: Mask) -> Rates:
    """One row: each group's area, as a proportion whose effective size follows DeLong's variance."""
    loadings = sparse.csc_array(rows.loadings)
    loadings.eliminate_zeros()
    areas = np.full(rows.n_groups, np.nan)
    influence = loadings * 0.0
    for group, (start, stop) in enumerate(pairwise(loadings.indptr)):
        members = loadings.indices[start:stop]
        loading = loadings.data[start:stop]
        weights = loading * rows.frequencies.weights[members]
        areas[group], of_members = _delong(scores[members], is_positive[members], weights)
        influence.data[start:stop] = loading * of_members
    areas = areas.round(12).clip(0, 1)

    classes = (is_positive, ~is_positive)
    n_rarer = np.min([kish_size(rows, scale_rows(rows.loadings, in_class)) for in_class in classes], axis=0)
    n_positive, n_negative = (rows.group_sums(rows.frequencies.counts * in_class) for in_class in classes)
    counts = n_positive + n_negative
    efficiency = MAX_EFFICIENCY + n_rarer / SAMPLES_PER_EFFICIENCY
    max_sizes = efficiency * divide_or_nan(n_positive * n_negative, counts)
    implied = divide_or_nan(areas * (1 - areas), rows.variance(influence) * small_sample_factor(n_rarer) ** 2)
    sizes = np.where((implied > 0) & (n_rarer >= 2), np.minimum(implied, max_sizes), n_rarer)
    return Rates(areas[None], counts[None], sizes[None])


def _delong(scores: Floats, is_positive: Mask, weights: Floats) -> tuple[float, Floats]:
    """The area, and what a unit of each sample's weight adds to it. Ties count as a half."""
    _, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    total_positive = positives.sum()
    total_negative = negatives.sum()
    if min(total_positive, total_negative) <= 0:
        return np.nan, np.zeros(len(scores))
    negatives_below = (negatives.cumsum() - negatives / 2) / total_negative
    positives_above = 1 - (positives.cumsum() - positives / 2) / total_positive
    area = positives @ negatives_below / total_positive
    placements = np.where(is_positive, negatives_below[ranks], positives_above[ranks])
    return float(area), (placements - area) / np.where(is_positive, total_positive, total_negative)
