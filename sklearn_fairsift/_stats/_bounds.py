"""The least and the greatest rates that any calibrated probabilities of the groups allow.

Among samples where a group's probability is p and a share q are hits, between max(0, p + q - 1) and min(p, q)
are both. Bounds are :class:`Rates` with the least rates of all the groups, and then the greatest.

References
----------
Kallus, N., Mao, X. and Zhou, A. (2022). Assessing algorithmic fairness with unobserved protected class using
data combination. Management Science.
"""

import numpy as np

from .._data import Codes, Floats
from ._arrays import divide_or_nan, divide_or_zero
from ._definitions import RateDefinitions
from ._rates import Rates
from ._table import ContingencyTable

#: A group's probability is cut into this many equal ranges, with 0 apart. Finer ones would fit noise.
N_BINS = 10


def rate_bounds(table: ContingencyTable, definitions: RateDefinitions, mixed: Rates) -> Rates:
    """The bounds in a table of one slice. ``mixed`` are its rates by weighting, which lend their sizes."""
    assert table.probabilities is not None
    P = table.probabilities
    weights = table.frequencies.weights
    bins = _bins(P) * table.n_groups + np.arange(table.n_groups)

    def most(flags: Floats) -> Floats:
        """The most that each group can have of the flagged rows, as a term for each row.

        That is min(p, q) in each bin. So a bin's rows take their flags or P, whichever has the smaller sum.
        """
        p_minus_q = np.bincount(bins.ravel(), ((P - flags[:, None]) * weights[:, None]).ravel())
        return np.where(p_minus_q[bins] > 0, flags[:, None], P)

    def least(flags: Floats) -> Floats:
        return P - most(1 - flags)

    values = []
    covariances = []
    for scope, is_hit in table.indicators(definitions):
        hits = scope * is_hit
        misses = scope * (1 - is_hit)
        numerators = np.hstack([least(hits), most(hits)])
        denominators = numerators + np.hstack([most(misses), least(misses)])
        totals = weights @ denominators
        no_information = np.repeat([0, 1], table.n_groups)
        bounds = np.where(totals > 0, divide_or_nan(weights @ numerators, totals), no_information)
        values.append(bounds)
        covariances.append(table.covariance(divide_or_zero(numerators - bounds * denominators, totals)))
    return Rates(
        np.clip(values, 0, 1), np.tile(mixed.counts, 2), np.tile(mixed.sizes, 2), np.array(covariances)
    )


def mean_bounds(rows: ContingencyTable, values: Floats, mixed: Rates) -> Rates:
    """The same for means: in each range of probability, a group holds the least values, or the greatest."""
    assert rows.probabilities is not None
    weights = rows.frequencies.weights
    ascending = np.argsort(values)
    means = []
    influences = []
    for order in (ascending, ascending[::-1]):
        for probabilities in rows.probabilities.T:
            bins = _bins(probabilities)
            masses = np.bincount(bins, weights * probabilities)
            shares = np.zeros(len(rows))
            cutoffs = np.zeros(len(rows))
            for code in np.flatnonzero(masses):
                members = order[bins[order] == code]
                weight_before = weights[members].cumsum() - weights[members]
                shares[members] = divide_or_zero(masses[code] - weight_before, weights[members]).clip(0, 1)
                cutoffs[members] = values[members[weight_before < masses[code]][-1]]
            mean = divide_or_nan((weights * shares) @ values, masses.sum())
            # A row that joins the group pushes out one at the cutoff, and its probability lets one in there.
            influence = shares * (values - cutoffs) + probabilities * (cutoffs - mean)
            means.append(mean)
            influences.append(divide_or_zero(influence, masses.sum()))
    covariance = rows.covariance(np.transpose(influences))
    return Rates.from_means(
        np.array(means), np.tile(mixed.counts[0], 2), np.tile(mixed.sizes[0], 2), covariance
    )


def _bins(probabilities: Floats) -> Codes:
    return np.ceil(probabilities * N_BINS).astype(np.intp)
