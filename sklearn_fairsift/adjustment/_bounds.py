"""A confidence limit for fixed clusters, from rows that had no part in choosing them."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from .._data import Cells, Sample
from .._stats import Codes


def total_variation(sample: Sample, outputs: Codes, confidence: float) -> tuple[float, float]:
    """The largest total-variation distance between two groups' outputs, and a bound on the true one.

    The measured distance is convex in the shares, so its mean is at least the true distance. A cluster, or a
    row with its copies, moves it by at most its share of the two groups. So McDiarmid's inequality bounds how
    far it falls below that mean.
    """
    shape = 1, sample.groups.n_groups
    members = Cells(np.zeros_like(outputs), sample.groups.codes, shape, sample.weights).membership()
    totals = members.sum(axis=0)
    if not totals.all():
        return np.nan, 1.0
    rows = np.arange(len(sample))
    shares, by_unit = (
        sparse.csr_array((np.ones(len(rows)), (codes, rows))) @ members / totals
        for codes in (outputs, sample.units)
    )
    distances, overlaps = pdist(shares.toarray().T, "cityblock") / 2, (by_unit.T @ by_unit).toarray()
    a, b = np.triu_indices(len(totals), 1)
    squares = overlaps[a, a] + overlaps[b, b] + 2 * overlaps[a, b]
    margins = np.sqrt(np.log(len(a) / (1 - confidence)) / 2 * squares)
    return float(distances.max()), float(min((distances + margins).max(), 1))
