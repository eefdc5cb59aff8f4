"""A confidence limit for fixed clusters, from rows that had no part in choosing them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from .._data import Codes, Mask, Sample
from .._stats import ContingencyTable, RateDefinitions, divide_or_nan, group_rates


class Certificate(NamedTuple):
    """The largest total-variation distance between two groups' outputs, and a bound on the true one."""

    distance: float
    bound: float


def total_variation(
    sample: Sample, outputs: Codes, confidence: float, is_excused: Mask | None = None
) -> Certificate:
    """The certificate of these outputs, for the groups that are not excused.

    The measured distance is convex in the shares, so its mean is at least the true distance. A cluster, or a
    row with its duplicates, moves it by at most its share of the two groups. So McDiarmid's inequality bounds
    how far it falls below that mean. With c_i that share for cluster i, and a union bound over the pairs,

        margin = sqrt(log(n_pairs / (1 - confidence)) * sum_i c_i^2 / 2).

    Weighting rows by calibrated probabilities ``p`` of a group gives a population whose distance from the
    true group is at most its mean of ``1 - p``. The bound adds that, and one more margin for its
    sampling error.
    """
    n_outputs = int(outputs.max()) + 1
    rows = replace(ContingencyTable.from_rows(sample), clusters=sample.cv_groups).with_outputs(
        outputs, n_outputs
    )
    weights = rows.frequencies.weights
    compared = np.arange(rows.n_groups) if is_excused is None else np.flatnonzero(~is_excused)
    totals = rows.group_sums(weights)[compared]
    if len(compared) < 2 or not totals.all():
        return Certificate(np.nan, 1.0)

    a, b = np.triu_indices(len(compared), 1)
    # The sum over the clusters of the product of their shares in two groups. Nothing is centred.
    overlaps = rows.covariance(rows.membership)[np.ix_(compared, compared)] / np.outer(totals, totals)
    squared_influences = overlaps[a, a] + overlaps[b, b] + 2 * overlaps[a, b]
    margins = np.sqrt(np.log(len(a) / (1 - confidence)) / 2 * squared_influences)
    if (p := sample.groups.probabilities) is not None:
        impurities = (weights @ (p * (1 - p)))[compared] / totals
        margins = 2 * margins + impurities[a] + impurities[b]

    definitions = RateDefinitions.overall(np.eye(n_outputs))
    weighted_shares = divide_or_nan(*rows.rate_sums(definitions, weights)).T[compared]
    estimated_shares = group_rates(replace(rows, clusters=None), definitions).values.T[compared]
    bound = min((pdist(weighted_shares, "cityblock") / 2 + margins).max(), 1)
    distance = np.minimum(pdist(estimated_shares, "cityblock").max() / 2, bound)
    return Certificate(float(distance), float(bound))
