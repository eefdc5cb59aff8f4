"""Limits on the difference between two models that decided the same rows.

Each figure is a smooth function of the joint table, so the delta method gives its variance. A gap is the
largest of several such figures, which that method and the bootstrap both get wrong where they nearly tie:
:func:`_difference_of_maxima` bounds it instead.

References
----------
Agresti, A. and Caffo, B. (2000). Simple and effective confidence intervals for proportions and differences of
proportions result from adding two successes and two failures. The American Statistician.
Romano, J. P., Shaikh, A. M. and Wolf, M. (2014). A practical two-step method for testing moment inequalities.
Econometrica. Screening out the figures that are clearly not the largest.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from .._data import Codes, Floats, Mask, Sample
from ._arrays import Matrix, dense
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
from ._rates import Rates, group_means, kish_size, mean_influence, small_sample_factor
from ._requirement import Interval
from ._table import ContingencyTable

#: A pair's figure may be the largest unless it is clear of the best by this many standard errors of each.
SCREENING_ERRORS = 2.0
#: With more pairs that may be the largest, pairing gains nothing over the two models' own intervals.
MAX_CANDIDATES = 300
#: The most differences, or influences on them, to hold in memory.
MAX_ARRAY_SIZE = 10_000_000

UNBOUNDED = (-np.inf, np.inf)


class _ModelRates(NamedTuple):
    """One estimate of one model's rates, and each row's part in each group's."""

    table: ContingencyTable
    definitions: RateDefinitions
    rates: Rates
    membership: Matrix


class _Contrasts(NamedTuple):
    """A figure for each of some pairs of groups, each row's influence on it, and a variance to add to it."""

    values: Floats
    influence: Floats
    added_variance: Floats


@dataclass(frozen=True)
class PairedTables:
    """Two tables that differ only in their outputs. Limits are on the second's figure less the first's."""

    first: ContingencyTable
    second: ContingencyTable
    #: On each side of an interval.
    tail: float

    @classmethod
    def from_sample(cls, sample: Sample, first: Codes, second: Codes, n_outputs: int, tail: float) -> Self:
        joint = ContingencyTable.from_outputs(sample, first * n_outputs + second, n_outputs**2)
        first, second = np.divmod(joint.outputs, n_outputs)
        return cls(joint.with_outputs(first, n_outputs), joint.with_outputs(second, n_outputs), tail)

    def accuracy(self, *, balanced: bool) -> Interval:
        """It is over all the rows, whether or not their group is known."""
        classes = self.first.classes
        strata = np.unique(classes, return_inverse=True)[1] if balanced else np.zeros_like(classes)
        n_strata = strata.max() + 1
        gains = np.subtract(self.second.outputs == classes, self.first.outputs == classes, dtype=np.float64)
        means = group_means(self.first.with_groups(strata, n_strata), gains)
        assert means.covariance is not None
        error = np.sqrt(means.covariance.sum() + 2 * _added_variance(means.sizes).sum()) / n_strata
        margin = -special.stdtrit(max(means.sizes.min() - 1, 1), self.tail) * error
        return float(means.values.mean() - margin), float(means.values.mean() + margin)

    def disparity(
        self,
        definitions: RateDefinitions,
        exclusion: Exclusion,
        *,
        as_ratio: bool = False,
        assume_group_only: bool = False,
    ) -> Interval:
        """The gap, or the ratio. The limits are infinite where pairing cannot help.

        Where groups are probabilities, they cover each of the estimates.
        """

        def estimates(table: ContingencyTable) -> list[_ModelRates]:
            disparity = Disparity.from_table(
                table, definitions, exclusion, assume_group_only=assume_group_only, with_bounds=False
            )
            found = zip(disparity.compared, (table.loadings, table.membership), strict=False)
            return [_ModelRates(table, definitions, rates, membership) for rates, membership in found]

        # The least ratio is the negative of the largest negated ratio, so the two models change places.
        tables = [self.second, self.first] if as_ratio else [self.first, self.second]
        pairs = zip(*map(estimates, tables), strict=True)
        limits = [_difference_of_maxima(a, b, self.tail, as_ratio) for a, b in pairs]
        return min(low for low, _ in limits), max(high for _, high in limits)


def _difference_of_maxima(first: _ModelRates, second: _ModelRates, tail: float, as_ratio: bool) -> Interval:
    """Limits on ``max(b) - max(a)``, where ``a`` and ``b`` are each model's contrasts between groups."""
    table = first.table
    if first.rates.values.size * table.n_groups > MAX_ARRAY_SIZE:
        return UNBOUNDED
    may_be_a = _may_be_largest(first.rates, as_ratio)
    may_be_b = _may_be_largest(second.rates, as_ratio)
    is_candidate = may_be_a | may_be_b
    n_candidates = is_candidate.sum()
    if not (may_be_a.any() and may_be_b.any()) or n_candidates > min(
        MAX_CANDIDATES, MAX_ARRAY_SIZE / len(table)
    ):
        return UNBOUNDED
    in_a = may_be_a[is_candidate]
    in_b = may_be_b[is_candidate]

    a = _contrasts(first, is_candidate, as_ratio)
    b = _contrasts(second, is_candidate, as_ratio)
    covariance = table.covariance(np.hstack([a.influence, b.influence]))
    variance_a, variance_b = np.split(np.diag(covariance) + np.r_[a.added_variance, b.added_variance], 2)
    between = covariance[:n_candidates, n_candidates:]
    errors = np.sqrt(np.maximum(variance_a[:, None] + variance_b - 2 * between, 0))
    differences = b.values - a.values[:, None]

    # max(b) - max(a) is the largest over b of the least over a. Only the outer choice can flatter a limit,
    # so only it shares the tail.
    block = np.ix_(in_a, in_b)
    z_low = -special.ndtri(tail / in_b.sum())
    z_high = -special.ndtri(tail / in_a.sum())
    minimax_low = (differences - z_low * errors)[block].min(axis=0).max()
    minimax_high = (differences + z_high * errors)[block].max(axis=1).min()

    # It also lies between the changes in the two pairs that set the maxima: tighter, for alike models.
    changes = np.diag(differences)
    margins = -special.ndtri(tail) * np.diag(errors)
    change_low = (changes - margins)[in_a].min()
    change_high = (changes + margins)[in_b].max()

    low = np.fmax.reduce([minimax_low, change_low, -np.inf])
    high = np.fmin.reduce([minimax_high, change_high, np.inf])
    return float(low), float(high)


def _contrast(higher: Floats, lower: Floats, as_ratio: bool) -> tuple[Floats, Floats, Floats]:
    """The difference or the negated ratio, and its derivative in each of the two rates."""
    if not as_ratio:
        return higher - lower, np.ones_like(higher), -np.ones_like(lower)
    higher = np.where(higher > 0, higher, np.nan)
    return -lower / higher, lower / higher**2, -1 / higher


def _may_be_largest(rates: Rates, as_ratio: bool) -> Mask:
    """On the axes (rate, higher group, lower group)."""
    values = rates.values
    variances = values * (1 - values) / np.maximum(rates.sizes, 1) + _added_variance(rates.sizes)
    contrasts, by_higher, by_lower = _contrast(values[:, :, None], values[:, None], as_ratio)
    contrasts[:, np.eye(values.shape[1], dtype=bool)] = np.nan
    errors = np.sqrt(by_higher**2 * variances[:, :, None] + by_lower**2 * variances[:, None])
    best_lower_limit = np.fmax.reduce(contrasts - SCREENING_ERRORS * errors, axis=None)
    return contrasts + SCREENING_ERRORS * errors >= best_lower_limit


def _contrasts(model: _ModelRates, is_candidate: Mask, as_ratio: bool) -> _Contrasts:
    table, definitions, rates, membership = model
    rate_ids, higher, lower = np.nonzero(is_candidate)
    values, by_higher, by_lower = _contrast(
        rates.values[rate_ids, higher], rates.values[rate_ids, lower], as_ratio
    )
    influence = np.zeros((len(table), len(values)))
    added_variance = np.zeros(len(values))
    for m, (scope, is_hit) in enumerate(table.indicators(definitions)):
        pairs = np.flatnonzero(rate_ids == m)
        if not len(pairs):
            continue
        for groups, derivatives in [(higher[pairs], by_higher[pairs]), (lower[pairs], by_lower[pairs])]:
            in_scope = dense(membership[:, groups]) * scope[:, None]
            totals = table.frequencies.weights @ in_scope
            on_rates = mean_influence(rates.values[m, groups], in_scope, is_hit, totals)
            if table.clusters is not None:
                on_rates *= small_sample_factor(kish_size(table, in_scope))
            influence[:, pairs] += on_rates * derivatives
            added_variance[pairs] += derivatives**2 * _added_variance(rates.sizes[m, groups])
    return _Contrasts(values, influence, added_variance)


def _added_variance(sizes: Floats) -> Floats:
    """The variance that one more sample of each outcome gives a rate of 0 or 1, as Agresti and Caffo add."""
    return 1 / (sizes + 2) ** 2
