"""The first period at which a breach of a requirement is established, however often one looks.

For each ordered pair of groups, a gambler stakes on ``ratio * first - second`` being above ``gap``. While the
requirement holds, no stake gains on average, so by Ville's inequality the chance that the wealth ever reaches
``1 / level`` is at most ``level``. The capital is shared between stakes of several sizes and between all the
periods in which to start, so that a late change is found after a long fair run.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from .._data import Codes, Floats
from ._disparity import Disparity
from ._intervals import correlation, margins
from ._rates import Rates
from ._requirement import Requirement
from ._table import divide_or_nan

#: The breaches that the stakes suit best, in standard deviations of one row.
_EFFECTS = 0.005 * 2.0 ** np.arange(8)
#: Guesses at the rates, for the first period. Each counts as one row.
_GUESSES = np.array([0.5, 0.1, 0.01])
#: Half the capital goes to the first so many periods.
_EARLY = 12
#: No row can lose more than this share of the wealth.
_MOST_RISKED = 0.75
#: A mean's standard error is taken from its margin at this tail, which allows for few rows.
_DEEP_TAIL = 1e-3
#: Pairs are taken in blocks of about this many pairs times periods.
_BLOCK = 20_000


class Breach(NamedTuple):
    """The position of the period, the measure, and the two groups."""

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

    Where clusters span periods, ``covariance_over_time(measure, group)`` gives that of the group's rate.
    """
    first, width = periods[0], periods[0].groups.shape[1]
    columns = np.argwhere(~np.eye(width, dtype=bool))
    groups, measures = first.groups[:, columns].reshape(-1, 2), first.rate_ids.repeat(len(columns))
    estimates = [
        [period.compared[e].paired(columns) for period in periods] for e in range(len(first.compared))
    ]
    is_tested = np.any([np.isfinite(rates.values).all(axis=1) for rates in estimates[0]], axis=0)
    tested = np.flatnonzero(is_tested & (reference is None or (groups == reference).any(axis=1)))
    if not len(tested) or (first.estimates[0].are_proportions and requirement.gap >= requirement.ratio):
        return None
    starts, goal, found = np.arange(len(periods)), np.log(len(tested) / level), []
    capital = np.log(_EARLY / ((starts + _EARLY) * (starts + _EARLY + 1)))
    for block in np.array_split(tested, -(-len(tested) * len(periods) // _BLOCK)):
        # Where groups are probabilities, both estimates must show the breach.
        gains = np.array([_log_gains([rates[block] for rates in each], requirement) for each in estimates])
        totals = np.insert(np.cumsum(gains, axis=1), 0, 0, axis=1)
        at_most = (totals - np.minimum.accumulate(totals, axis=1))[:, 1:].max(axis=-1).min(axis=0)
        for t, i in np.argwhere(at_most >= goal):
            pair, windows = block[i], totals[:, t + 1, None, i] - totals[:, : t + 1, i]
            if covariance_over_time is not None:
                inflations = (_inflation(covariance_over_time(measures[pair], g), t) for g in groups[pair])
                windows /= np.fmax(*inflations)[:, None]
            wealth = special.logsumexp(windows + capital[: t + 1, None], axis=(1, 2)) - np.log(
                gains.shape[-1]
            )
            if wealth.min() >= goal:
                found.append(Breach(int(t), int(measures[pair]), *groups[pair].tolist()))
                break
    return min(found, default=None)


def covariance_over_time(periods: Codes, clusters: Codes, weights: Floats, values: Floats) -> Floats:
    """Between the periods' weighted sums of ``values``, each about its own mean."""
    means = np.nan_to_num(
        divide_or_nan(np.bincount(periods, weights * values), np.bincount(periods, weights))
    )
    sums = sparse.csr_array((weights * (values - means[periods]), (clusters, periods)))
    return (sums.T @ sums).toarray()


def _inflation(covariance: Floats, end: int) -> Floats:
    """For each start, the variance of the sum from there to ``end``, over that of independent periods."""
    block = covariance[end::-1, end::-1]
    together = np.diag(block.cumsum(axis=0).cumsum(axis=1))
    return np.fmax(divide_or_nan(together, np.diag(block).cumsum()), 1)[::-1]


def _log_gains(periods: list[Rates], requirement: Requirement) -> Floats:
    """The log of what each stake multiplies the wealth by: (periods, pairs, stakes)."""
    rates, slope = Rates.stack(periods), requirement.ratio
    sides = np.zeros((len(rates.values), 1), dtype=np.intp)
    linked = np.broadcast_to(correlation(rates, sides, sides + 1), (len(sides), 1, 1))[:, 0, 0]
    is_defined = np.isfinite(rates.values).all(axis=1) & (rates.sizes > 0).all(axis=1)
    shape = (len(periods), -1, 1)
    if not rates.are_proportions:
        u, v = np.transpose(margins(rates, _DEEP_TAIL)[0]) / -special.ndtri(_DEEP_TAIL)
        error = np.sqrt(np.abs((slope * u) ** 2 + v**2 - 2 * linked * slope * u * v))
        z = divide_or_nan(rates.values @ [slope, -1] - requirement.gap, error).reshape(shape)
        stakes = np.sqrt(rates.sizes.min(axis=1) / 2).reshape(shape) * _EFFECTS
        return np.nan_to_num(stakes * z - stakes**2 / 2)
    values, sizes = (np.where(np.expand_dims(is_defined, 1), x, 0) for x in (rates.values, rates.sizes))
    if rates.covariance is not None:
        errors = np.einsum("mgg->mg", rates.covariance)
        sizes = np.fmin(sizes, np.where(values % 1 > 0, divide_or_nan(values * (1 - values), errors), np.nan))
        sizes /= 1 - np.minimum(linked, 0)[:, None]
    a, b, n_a, n_b = (x.reshape(shape) for x in (*values.T, *sizes.T))
    return _bets(a, b, n_a, n_b, requirement)


def _bets(a: Floats, b: Floats, n_a: Floats, n_b: Floats, requirement: Requirement) -> Floats:
    """Each row multiplies the wealth by ``1 + stake * (outcome - centre)``.

    The two groups' centres lie on the limit, where the earlier periods' rates come nearest to it. Whatever
    they are, the product's mean is at most 1 if the requirement holds, at any number of rows.
    """
    slope, gap = requirement.ratio, requirement.gap
    hits_a, hits_b, seen_a, seen_b = (np.cumsum(x, axis=0) - x for x in (a * n_a, b * n_b, n_a, n_b))
    guesses = _GUESSES.repeat(len(_EFFECTS))
    x = (guesses + hits_a + slope * (hits_b + gap * seen_b)) / (1 + seen_a + slope**2 * seen_b)
    x = x.clip(gap / slope + 1e-9, 1 - 1e-9)
    y, m_a, m_b = slope * x - gap, np.where(n_a > 0, n_a, 1), np.where(n_b > 0, n_b, 1)
    spread_a, spread_b = x * (1 - x), y * (1 - y)
    stakes = np.tile(_EFFECTS, len(_GUESSES)) * np.sqrt((spread_a + spread_b) / 2)
    stakes /= slope**2 * spread_a / m_a + spread_b / m_b
    stakes = np.minimum(stakes, _MOST_RISKED * np.minimum(m_a / (slope * x), m_b / (1 - y)))

    def gain(stake: Floats, rate: Floats, centre: Floats) -> Floats:
        return rate * np.log1p(stake * (1 - centre)) + (1 - rate) * np.log1p(-stake * centre)

    return n_a * gain(slope * stakes / m_a, a, x) + n_b * gain(-stakes / m_b, b, y)
