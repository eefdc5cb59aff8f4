"""The first period at which a breach of a requirement is established, however often one looks.

This is testing by betting. For each ordered pair of groups, a gambler stakes on ``ratio * first - second``
being above ``gap``. While the requirement holds, no stake gains on average, so by Ville's inequality the
chance that the wealth ever reaches ``1 / level`` is at most ``level``. The capital is shared between stakes
of several sizes and between all the periods in which to start, so that a late change is found after a long
fair run.

References
----------
Chugg, B., Cortes-Gomez, S., Wilder, B. and Ramdas, A. (2023). Auditing fairness by betting. NeurIPS.
Shin, J., Ramdas, A. and Rinaldo, A. (2024). E-detectors: A nonparametric framework for sequential change
detection. The New England Journal of Statistics in Data Science. The mixture over starts.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from .._data import Codes, Floats
from ._arrays import divide_or_nan, divide_or_zero, ordered_pairs
from ._disparity import Disparity
from ._intervals import combined_margin, margins, pair_correlation
from ._rates import Rates
from ._requirement import Requirement

#: The breaches that the stakes suit best, in standard deviations of one sample.
EFFECT_SIZES = 0.005 * 2.0 ** np.arange(8)
#: Guesses at the rates, for the first period. Each counts as one sample.
PRIOR_RATES = np.array([0.5, 0.1, 0.01])
#: Half the capital goes to starts in the first so many periods: a year of months.
MEDIAN_START = 12
#: No sample can lose more than this share of the wealth.
MAX_LOSS = 0.75
#: A centre stays this far inside its range, so that stakes are finite.
CENTRE_MARGIN = 1e-9
#: A mean's standard error is taken from its margin at this tail, which allows for few samples.
DEEP_TAIL = 1e-3
#: Pairs are taken in blocks of about this many pairs times periods, to bound the memory.
BLOCK_SIZE = 20_000


class Breach(NamedTuple):
    """The position of the period, the rate, and the two groups."""

    period: int
    rate_id: int
    higher: int
    lower: int


def first_breach(
    periods: Sequence[Disparity],
    requirement: Requirement,
    level: float,
    *,
    reference: int | None = None,
    covariance_over_time: Callable[[int, int], Floats] | None = None,
) -> Breach | None:
    """For a requirement of one kind, and the same comparisons in each period.

    With a ``reference``, only the pairs that include it are tested. Where clusters span periods,
    ``covariance_over_time(rate_id, group)`` gives that of the group's rate.
    """
    first = periods[0]
    if first.estimates[0].are_proportions and requirement.gap >= requirement.ratio:
        return None
    columns = ordered_pairs(first.groups.shape[1])
    groups = first.groups[:, columns].reshape(-1, 2)
    rate_ids = first.rate_ids.repeat(len(columns))
    estimates = [
        [period.compared[e].paired(columns) for period in periods] for e in range(len(first.compared))
    ]
    is_tested = np.any([np.isfinite(pairs.values).all(axis=1) for pairs in estimates[0]], axis=0)
    if reference is not None:
        is_tested &= (groups == reference).any(axis=1)
    tested = np.flatnonzero(is_tested)
    if not len(tested):
        return None

    log_threshold = np.log(len(tested) / level)
    breaches = []
    for block in np.array_split(tested, math.ceil(len(tested) * len(periods) / BLOCK_SIZE)):
        # The axes are estimates, periods, pairs and stakes. Every estimate must show the breach.
        gains = np.array([_log_gains([pairs[block] for pairs in each], requirement) for each in estimates])
        totals = np.insert(np.cumsum(gains, axis=1), 0, 0, axis=1)
        # The wealth is at most that of the best start and stake, which is quick to find.
        best = (totals - np.minimum.accumulate(totals, axis=1))[:, 1:].max(axis=-1).min(axis=0)
        for period, position in np.argwhere(best >= log_threshold):
            pair = block[position]
            since_start = totals[:, period + 1, None, position] - totals[:, : period + 1, position]
            if covariance_over_time is not None:
                covariances = [covariance_over_time(rate_ids[pair], group) for group in groups[pair]]
                since_start /= np.fmax(*(_design_effects(each, period) for each in covariances))[:, None]
            if _log_wealth(since_start).min() >= log_threshold:
                breaches.append(Breach(int(period), int(rate_ids[pair]), *groups[pair].tolist()))
                break
    return min(breaches, default=None)


def covariance_over_time(periods: Codes, clusters: Codes, weights: Floats, values: Floats) -> Floats:
    """Between the periods' weighted sums of ``values``, each about its own mean."""
    means = divide_or_zero(np.bincount(periods, weights * values), np.bincount(periods, weights))
    sums = sparse.csr_array((weights * (values - means[periods]), (clusters, periods)))
    return (sums.T @ sums).toarray()


def _log_wealth(log_gains: Floats) -> Floats:
    """For each estimate, the mixture of the gains on the axes (estimates, starts, stakes)."""
    _, n_starts, n_stakes = log_gains.shape
    shifted = np.arange(n_starts) + MEDIAN_START
    capital = MEDIAN_START / (shifted * (shifted + 1)) / n_stakes
    return special.logsumexp(log_gains + np.log(capital)[:, None], axis=(1, 2))


def _design_effects(covariance: Floats, end: int) -> Floats:
    """For each start, the variance of the sum from there to ``end``, over that of independent periods."""
    backwards = covariance[end::-1, end::-1]
    together = np.diag(backwards.cumsum(axis=0).cumsum(axis=1))
    return np.fmax(divide_or_nan(together, np.diag(backwards).cumsum()), 1)[::-1]


def _log_gains(periods: list[Rates], requirement: Requirement) -> Floats:
    """The log of what each stake multiplies the wealth by: (periods, pairs, stakes)."""
    pairs = Rates.stack(periods)
    shape = (len(periods), -1, 1)
    if not pairs.are_proportions:
        z = _z_scores(pairs, requirement).reshape(shape)
        stakes = np.sqrt(pairs.sizes.min(axis=1) / 2).reshape(shape) * EFFECT_SIZES
        return np.nan_to_num(stakes * z - stakes**2 / 2)
    is_defined = (np.isfinite(pairs.values) & (pairs.sizes > 0)).all(axis=1, keepdims=True)
    values = np.where(is_defined, pairs.values, 0)
    sizes = np.where(is_defined, pairs.sizes, 0)
    if pairs.covariance is not None:
        implied = divide_or_nan(values * (1 - values), pairs.standard_errors**2)
        sizes = np.fmin(sizes, np.where((values > 0) & (values < 1), implied, np.nan))
        sizes /= 1 - np.minimum(pair_correlation(pairs), 0)[:, None]
    a, b = values.T.reshape(2, *shape)
    n_a, n_b = sizes.T.reshape(2, *shape)
    return _binomial_log_gains(a, b, n_a, n_b, requirement)


def _z_scores(means: Rates, requirement: Requirement) -> Floats:
    """By how many standard errors each pair of means breaches the requirement."""
    below, _ = margins(means, DEEP_TAIL)
    error_a, error_b = below.T / -special.ndtri(DEEP_TAIL)
    error = combined_margin(requirement.ratio * error_a, error_b, pair_correlation(means))
    a, b = means.values.T
    return divide_or_nan(requirement.ratio * a - b - requirement.gap, error)


def _binomial_log_gains(a: Floats, b: Floats, n_a: Floats, n_b: Floats, requirement: Requirement) -> Floats:
    """For rates ``a`` and ``b``. Each sample multiplies the wealth by ``1 + stake * (outcome - centre)``.

    The two groups' centres x and y lie on the limit, where the earlier periods' rates come nearest to it.
    Whatever they are, the product's mean is at most 1 if the requirement holds, at any number of samples.
    """
    ratio = requirement.ratio
    gap = requirement.gap

    def earlier(sums: Floats) -> Floats:
        return np.cumsum(sums, axis=0) - sums

    def log_gain(stake: Floats, rate: Floats, centre: Floats) -> Floats:
        return rate * np.log1p(stake * (1 - centre)) + (1 - rate) * np.log1p(-stake * centre)

    priors = PRIOR_RATES.repeat(len(EFFECT_SIZES))
    hits = priors + earlier(a * n_a) + ratio * (earlier(b * n_b) + gap * earlier(n_b))
    x = hits / (1 + earlier(n_a) + ratio**2 * earlier(n_b))
    x = x.clip(gap / ratio + CENTRE_MARGIN, 1 - CENTRE_MARGIN)
    y = ratio * x - gap

    # The Kelly stake on the difference is the effect over its variance. Each group's samples share it.
    size_a = np.where(n_a > 0, n_a, 1)
    size_b = np.where(n_b > 0, n_b, 1)
    variance_a = x * (1 - x)
    variance_b = y * (1 - y)
    effects = np.tile(EFFECT_SIZES, len(PRIOR_RATES)) * np.sqrt((variance_a + variance_b) / 2)
    stakes = effects / (ratio**2 * variance_a / size_a + variance_b / size_b)
    stakes = np.minimum(stakes, MAX_LOSS * np.minimum(size_a / (ratio * x), size_b / (1 - y)))
    return n_a * log_gain(ratio * stakes / size_a, a, x) + n_b * log_gain(-stakes / size_b, b, y)
