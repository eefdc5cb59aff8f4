"""Limits on the difference between two models that decided the same rows.

Each figure is a smooth function of the joint tally, so the variance that resampling it would give is the
sum of its entries' squared influence. A gap is the largest of several such figures, which resampling gets
wrong where they nearly tie: :func:`_difference_of_maxima` bounds it instead.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data import Codes, Floats, Sample
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
from ._rates import Rates, group_means, kish_size, mean_influence, small_sample_factor
from ._requirement import Interval
from ._table import ContingencyTable, dense

#: A difference may be the largest unless it is this many standard errors below the best, at each end.
SCREEN = 2.0
#: With more that may be the largest, pairing gains nothing over the two models' own intervals.
MAX_CONTENDERS = 300
#: The most differences, or influences on them, to hold in memory.
MAX_ENTRIES = 10_000_000

UNBOUNDED = (-np.inf, np.inf)


class _Side(NamedTuple):
    """One model's rates, and each entry's part in each group's."""

    tally: ContingencyTable
    measures: RateDefinitions
    rates: Rates
    members: Any


class _Figures(NamedTuple):
    """Figures, each entry's influence on them, and a variance for outcomes that the rows happen to lack."""

    values: Floats
    influence: Floats
    floor: Floats


@dataclass(frozen=True)
class PairedTables:
    """Two tallies that differ only in their outputs. Limits are on the second's figure less the first's."""

    first: ContingencyTable
    second: ContingencyTable
    #: On each side of an interval.
    tail: float

    @classmethod
    def from_sample(
        cls, sample: Sample, first: Codes, second: Codes, n_outputs: int, tail: float
    ) -> "PairedTables":
        joint = ContingencyTable.from_outputs(sample, first * n_outputs + second, n_outputs**2)
        one, other = (joint.with_outputs(own, n_outputs) for own in np.divmod(joint.outputs, n_outputs))
        return cls(one, other, tail)

    def accuracy(self, *, balanced: bool) -> Interval:
        """It is over all the rows, whether or not their group is known."""
        classes = self.first.classes
        strata = np.unique(classes * balanced, return_inverse=True)[1]
        gained = (self.second.outputs == classes) * 1.0 - (self.first.outputs == classes)
        means = group_means(self.first.with_groups(strata, strata.max() + 1), gained)
        assert means.covariance is not None
        error = np.sqrt(means.covariance.sum() + 2 * _floor(means.sizes).sum()) / means.values.size
        margin = -special.stdtrit(max(means.sizes.min() - 1, 1), self.tail) * error
        return float(means.values.mean() - margin), float(means.values.mean() + margin)

    def disparity(
        self,
        measures: RateDefinitions,
        exclusion: Exclusion,
        *,
        as_ratio: bool = False,
        assume_group_only: bool = False,
    ) -> Interval:
        """The gap, or the ratio. The limits are infinite where pairing cannot help.

        Where groups are probabilities, they cover both estimates.
        """
        sides = []
        for tally in (self.first, self.second):
            estimates = Disparity.from_table(
                tally, measures, exclusion, assume_group_only=assume_group_only, with_bounds=False
            ).compared
            members = zip(estimates, (tally.loadings, tally.membership), strict=False)
            sides.append([_Side(tally, measures, *each) for each in members])
        # The least ratio is the negative of the largest negated ratio, so the two change places.
        pairs = zip(*(sides[::-1] if as_ratio else sides), strict=True)
        lows, highs = zip(*(_difference_of_maxima(a, b, self.tail, as_ratio) for a, b in pairs), strict=True)
        return min(lows), max(highs)


def _difference_of_maxima(first: _Side, second: _Side, tail: float, as_ratio: bool) -> Interval:
    """Limits on ``max(b) - max(a)``, where ``a`` and ``b`` are each side's figures for the pairs."""
    tally = first.tally
    if first.rates.values.size * tally.n_groups > MAX_ENTRIES:
        return UNBOUNDED
    in_a, in_b = _may_be_largest(first.rates, as_ratio), _may_be_largest(second.rates, as_ratio)
    pairs = np.nonzero(in_a | in_b)
    if not (in_a.any() and in_b.any()) or len(pairs[0]) > min(MAX_CONTENDERS, MAX_ENTRIES / len(tally)):
        return UNBOUNDED
    a, b = (_figures(side, pairs, as_ratio) for side in (first, second))
    in_a, in_b, n_pairs = in_a[pairs], in_b[pairs], len(pairs[0])
    covariance = tally.covariance(np.hstack([a.influence, b.influence]))
    own_a, own_b = np.split(np.diag(covariance) + np.r_[a.floor, b.floor], 2)
    errors = np.sqrt(np.maximum(own_a[:, None] + own_b - 2 * covariance[:n_pairs, n_pairs:], 0))
    differences = b.values - a.values[:, None]

    # max(b) - max(a) is the largest over b of the least over a. Only the outer choice can flatter a limit,
    # so only it shares the tail.
    block = np.ix_(in_a, in_b)
    low = (differences + special.ndtri(tail / in_b.sum()) * errors)[block].min(axis=0).max()
    high = (differences - special.ndtri(tail / in_a.sum()) * errors)[block].max(axis=1).min()
    # It also lies between the changes in the two pairs that set the maxima: tighter, for alike models.
    change, margin = np.diag(differences), -special.ndtri(tail) * np.diag(errors)
    low, high = np.fmax(low, (change - margin)[in_a].min()), np.fmin(high, (change + margin)[in_b].max())
    return float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf))


def _compared(higher: Floats, lower: Floats, as_ratio: bool) -> tuple[Floats, Floats, Floats]:
    """A pair's figure, and its slope in each of the two rates."""
    if not as_ratio:
        return higher - lower, np.ones_like(higher), -np.ones_like(lower)
    higher = np.where(higher > 0, higher, np.nan)
    return -lower / higher, lower / higher**2, -1 / higher


def _may_be_largest(rates: Rates, as_ratio: bool) -> np.ndarray:
    """A mask on the axes (row, higher group, lower group)."""
    variances = rates.values * (1 - rates.values) / np.maximum(rates.sizes, 1) + _floor(rates.sizes)
    values, by_higher, by_lower = _compared(rates.values[:, :, None], rates.values[:, None], as_ratio)
    margins = SCREEN * np.sqrt(by_higher**2 * variances[:, :, None] + by_lower**2 * variances[:, None])
    values[:, np.eye(values.shape[1], dtype=bool)] = np.nan
    return values + margins >= np.fmax.reduce(values - margins, axis=None)


def _figures(side: _Side, pairs: tuple[Codes, ...], as_ratio: bool) -> _Figures:
    (rows, higher, lower), (tally, measures, rates, members) = pairs, side
    values, *slopes = _compared(rates.values[rows, higher], rates.values[rows, lower], as_ratio)
    influence, floor = np.zeros((len(tally), len(rows))), np.zeros(len(rows))
    for row, (scope, earned) in enumerate(tally.indicators(measures)):
        own = np.flatnonzero(rows == row)
        for groups, slope in zip((higher[own], lower[own]), slopes, strict=True) if len(own) else ():
            presence = dense(members[:, groups]) * scope[:, None]
            part = mean_influence(
                rates.values[row, groups], presence, earned, tally.frequencies.weights @ presence
            )
            widening = 1 if tally.clusters is None else small_sample_factor(kish_size(tally, presence))
            influence[:, own] += part * slope[own] * widening
            floor[own] += slope[own] ** 2 * _floor(rates.sizes[row, groups])
    return _Figures(values, influence, floor)


def _floor(sizes: Floats) -> Floats:
    """The variance that one more row of each outcome gives a rate of 0 or 1, as Agresti and Caffo add."""
    return 1 / (sizes + 2) ** 2
