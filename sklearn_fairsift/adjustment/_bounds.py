"""A confidence limit for fixed clusters, from rows that had no part in choosing them."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from .._data import Codes, Sample
from .._stats import Measures, Tally, rates_of, share


def total_variation(sample: Sample, outputs: Codes, confidence: float) -> tuple[float, float]:
    """The largest total-variation distance between two groups' outputs, and a bound on the true one.

    The measured distance is convex in the shares, so its mean is at least the true distance. A cluster, or a
    row with its copies, moves it by at most its share of the two groups. So McDiarmid's inequality bounds how
    far it falls below that mean.

    Weighting rows by calibrated probabilities ``p`` of a group gives a population whose distance from the
    true group is at most its mean of ``1 - p``. The bound adds that, and its sampling error.
    """
    n_outputs, chances = int(outputs.max()) + 1, sample.groups.probabilities
    rows = replace(Tally.of_rows(sample), clusters=sample.cv_groups).with_outputs(outputs, n_outputs)
    measures, weights = Measures.overall(np.eye(n_outputs)), rows.amounts.weights
    totals, (a, b) = rows.by_group(weights), np.triu_indices(rows.n_groups, 1)
    if not totals.all():
        return np.nan, 1.0
    overlaps = rows.covariance(rows.members) / np.outer(totals, totals)
    squares = overlaps[a, a] + overlaps[b, b] + 2 * overlaps[a, b]
    margins = np.sqrt(np.log(len(a) / (1 - confidence)) / 2 * squares)
    if chances is not None:
        doubts = weights @ (chances * (1 - chances)) / totals
        margins = 2 * margins + doubts[a] + doubts[b]
    weighted = share(*rows.sums(measures, weights))
    estimated = rates_of(replace(rows, clusters=None), measures).values
    distances, bounds = pdist(estimated.T, "cityblock") / 2, pdist(weighted.T, "cityblock") / 2 + margins
    bound = float(min(bounds.max(), 1))
    return float(np.minimum(distances.max(), bound)), bound
