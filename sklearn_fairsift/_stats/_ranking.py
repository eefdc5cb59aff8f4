"""How well scores rank each group's rows."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._data import Floats
from ._rates import Rates, kish_size, small_sample_factor
from ._table import ContingencyTable, divide_or_nan, times

#: Few rows hold too few misranked pairs to show their variance. So an area is worth at most this many times
#: the rows of its rarer class, as under normal scores, and once more for each ``_TRUSTED`` of them.
_MOST_WORTH, _TRUSTED = 3, 100


def group_auc(rows: ContingencyTable, scores: Floats, actual: Any) -> Rates:
    """One row: each group's area under the ROC curve, as a rate whose size follows DeLong's variance."""
    members, weights = sparse.csc_array(rows.loadings), rows.frequencies.weights
    members.eliminate_zeros()
    areas, influence = np.full(rows.n_groups, np.nan), members * 0.0
    for group, (start, stop) in enumerate(pairwise(members.indptr)):
        own, loadings = members.indices[start:stop], members.data[start:stop]
        is_positive, ranks = actual[own], np.unique(scores[own], return_inverse=True)[1]
        sums = [np.bincount(ranks, loadings * weights[own] * side) for side in (is_positive, ~is_positive)]
        totals = [float(each.sum()) for each in sums]
        if min(totals) > 0:
            of_positives, of_negatives = ((each.cumsum() - each / 2) / each.sum() for each in sums)
            areas[group] = sums[0] @ of_negatives / totals[0]
            placements = np.where(is_positive, of_negatives[ranks], 1 - of_positives[ranks])
            influence.data[start:stop] = (
                loadings * (placements - areas[group]) / np.where(is_positive, *totals)
            )
    areas, sides = areas.round(12).clip(0, 1), [times(rows.loadings, side) for side in (actual, ~actual)]
    units = np.min([kish_size(rows, side) for side in sides], axis=0)
    counts = np.array([rows.group_sums(rows.frequencies.counts * side) for side in (actual, ~actual)])
    most = divide_or_nan(counts.prod(axis=0), counts.sum(axis=0)) * (_MOST_WORTH + units / _TRUSTED)
    implied = divide_or_nan(areas * (1 - areas), rows.variance(influence) * small_sample_factor(units) ** 2)
    sizes = np.where((implied > 0) & (units >= 2), np.minimum(implied, most), units)
    return Rates(areas[None], counts.sum(axis=0)[None], sizes[None])
