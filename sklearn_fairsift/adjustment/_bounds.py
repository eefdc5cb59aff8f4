"""Confidence limits for a fixed rule, from rows that had no part in choosing it."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import beta

from .._data import Floats
from .._learning._solver import Tolerance


def shortfalls(
    rates: Floats, sizes: Floats, tolerance: Tolerance, confidence: float
) -> tuple[Floats, Floats]:
    """``ratio * rate_a - rate_b - gap`` for every rate and ordered pair of groups, and its margin of error.

    The tolerance holds if every shortfall is at most 0. Each margin is one-sided, and combines the two rates'
    Clopper-Pearson limits by Zou and Donner's recovery of variances. A rule that breaks the tolerance does so
    for some pair, and passes only if that pair's limit fails: so many pairs need no correction.
    """
    chosen = np.nan_to_num(rates).clip(0, 1) * sizes
    rates = chosen / np.where(sizes > 0, sizes, 1)
    low = np.nan_to_num(beta.ppf(1 - confidence, chosen, sizes - chosen + 1), nan=0)
    high = np.nan_to_num(beta.ppf(confidence, chosen + 1, sizes - chosen), nan=1)
    a, b = np.nonzero(~np.eye(rates.shape[1], dtype=bool))
    shortfall = tolerance.ratio * rates[:, a] - rates[:, b] - tolerance.gap
    return shortfall, np.hypot(tolerance.ratio * (high - rates)[:, a], (rates - low)[:, b])


def total_variation_bound(counts: Floats, confidence: float) -> float:
    """A bound on the total-variation distance between any two groups. ``counts`` is (groups, clusters).

    The measured distance is convex in the shares, so its mean is at least the true distance. One row moves it
    by at most one over its group's size, so McDiarmid's inequality bounds how far it falls below that mean.
    """
    sizes = counts.sum(axis=1)
    if not sizes.all():
        return 1.0
    a, b = np.triu_indices(len(sizes), 1)
    distances = pdist(counts / sizes[:, None], "cityblock") / 2
    margins = np.sqrt(np.log(len(a) / (1 - confidence)) / 2 * (1 / sizes[a] + 1 / sizes[b]))
    return float(min((distances + margins).max(), 1))
