"""Groups compared at like values of legitimate factors, by standardisation or by regression."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data import UNKNOWN, Codes, Floats, Label, Mask
from ._arrays import divide_or_nan, divide_or_zero, sum_by
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
from ._intervals import TAIL
from ._least_squares import least_squares_means
from ._rates import Rates, group_rates, student_factor
from ._standardisation import standardised_rates
from ._table import ContingencyTable

#: Standardisation holds a rate for each level and group.
MAX_LEVELS = 20_000
#: A regression inverts a dense matrix with this many columns in a few seconds.
MAX_COLUMNS = 2000
#: A rate is a linear spline in a numeric control, with knots at these quantiles of it.
KNOT_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
#: For overlap, a numeric control is cut at its deciles. Finer ranges would lack a small group by chance.
OVERLAP_QUANTILES = np.linspace(0.1, 0.9, 9)
#: A sample is the counterpart of at most this many, so that one man does not match 9,000 women.
MAX_MATCHES = 100


@dataclass(frozen=True)
class Controls:
    """Each sample's code in each control that has levels, and its value in each that is a number."""

    levels: dict[Label, Codes]
    numbers: dict[Label, Floats]
    #: Codes that give a number's common values a term each in the regression. They are never crossed.
    fixed_effects: dict[Label, Codes] = field(default_factory=dict)

    def take(self, rows: Codes | Mask | slice) -> "Controls":
        levels = {name: pd.factorize(codes[rows])[0] for name, codes in self.levels.items()}
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        fixed_effects = {name: pd.factorize(codes[rows])[0] for name, codes in self.fixed_effects.items()}
        return Controls(levels, numbers, fixed_effects)

    def crossed(self) -> list[Codes]:
        """One code for each combination of the levels, if there are any."""
        crossed = list(self.levels.values())
        while len(crossed) > 1:
            last = crossed.pop()
            crossed[0], _ = pd.factorize(crossed[0] * _n_levels(last) + last)
        return crossed


class AdjustedRates(NamedTuple):
    """The comparisons, each group's own adjusted rates, and its samples at levels that no other group has."""

    disparity: Disparity
    own: Disparity
    unmatched: Floats


def adjusted_rates(
    rows: ContingencyTable, definitions: RateDefinitions, controls: Controls, exclusion: Exclusion
) -> AdjustedRates:
    """The rates of a table with a row for each sample, if the groups were alike in the controls."""
    levels = controls.crossed()
    unmatched = _unmatched(rows, levels)
    if controls.numbers:
        rates = _linear_probability_rates(rows, definitions, controls)
        disparity = Disparity.from_rates([rates], exclusion.excuses(rows), exclusion.min_cell_size)
        return AdjustedRates(disparity, disparity, unmatched)
    [strata] = levels
    _check_size(_n_levels(strata), MAX_LEVELS)
    table = rows.with_slices(strata, _n_levels(strata)).merged()
    pairwise, own = standardised_rates(table, definitions, exclusion)
    return AdjustedRates(pairwise, own, unmatched)


def adjusted_means(rows: ContingencyTable, values: Floats, controls: Controls) -> tuple[Rates, Floats]:
    """The same for a continuous variable, with a linear term for each control. Also the unmatched samples."""
    levels = list(controls.levels.values())
    design, absorbed = _design(rows, levels, controls.fixed_effects.values(), list(controls.numbers.values()))
    return least_squares_means(rows, design, absorbed, values, np.ones(len(rows))), _unmatched(rows, levels)


def unmatched_share(
    rows: ContingencyTable, controls: Controls, *, crossed: bool, is_excused: Mask | None = None
) -> Floats:
    """The share of each group's weight that has no counterpart in another group, at like controls.

    An adjusted figure leaves those samples out, or extrapolates to them. Levels are ``crossed`` for rates,
    and taken one control at a time for means. Two groups may each have counterparts and still not meet, so
    a group's share is at least what it and any one other both lack of each other.
    """
    strata = controls.crossed() if crossed else list(controls.levels.values())
    strata += [np.searchsorted(np.quantile(x, OVERLAP_QUANTILES), x) for x in controls.numbers.values()]
    counts = rows.frequencies.counts * (rows.groups != UNKNOWN)
    sizes = rows.group_sums(counts)
    n_rest = sizes.sum() - sizes
    matched = np.ones(len(rows))
    between_pairs = np.zeros(rows.n_groups)
    for codes in strata:
        n_own = rows.crosstab(codes, counts)
        n_others = n_own.sum(axis=1, keepdims=True) - n_own
        matched = np.fmin(matched, _matched(n_own, n_others, sizes, n_rest)[codes, rows.groups])
        by_pair = _unmatched_by_pair(n_own, rows.crosstab(codes, rows.frequencies.weights))
        mutual = np.fmin(by_pair, by_pair.T)
        compared = mutual if is_excused is None else mutual[:, ~is_excused]
        between_pairs = np.fmax(between_pairs, compared.max(axis=1, initial=0))
    for codes in controls.fixed_effects.values():
        # The values may be a quantity's, so one counts only if chance would seldom leave it to one group.
        n_own = rows.crosstab(codes, counts)
        n_all = n_own.sum(axis=1, keepdims=True)
        is_telling = (sizes / sizes.sum()) ** n_all < TAIL
        shares = np.where(is_telling, _matched(n_own, n_all - n_own, sizes, n_rest), 1)
        matched = np.fmin(matched, shares[codes, rows.groups])
    weights = rows.frequencies.weights
    return np.maximum(
        divide_or_nan(rows.group_sums(weights * (1 - matched)), rows.group_sums(weights)), between_pairs
    )


def _matched(n_own: Floats, n_others: Floats, sizes: Floats, other_sizes: Floats) -> Floats:
    """The share of each group's samples at each level for which the others have a counterpart."""
    # A group that outnumbers the others needs each of their samples so many more times.
    capacity = MAX_MATCHES * np.fmax(divide_or_nan(sizes, other_sizes), 1)
    return np.fmin(divide_or_nan(capacity * n_others, n_own), 1)


def _unmatched_by_pair(counts: Floats, weights: Floats) -> Floats:
    """From sums by level and group, the share of group ``i`` that has no counterpart in group ``j``."""
    sizes = counts.sum(axis=0)
    unmatched = [
        (weights * (1 - _matched(counts, counts[:, [other]], sizes, sizes[other]))).sum(axis=0)
        for other in range(len(sizes))
    ]
    return divide_or_zero(unmatched, weights.sum(axis=0)).T


def _linear_probability_rates(
    rows: ContingencyTable, definitions: RateDefinitions, controls: Controls
) -> Rates:
    numbers = list(controls.numbers.values())
    hinges = [np.maximum(x - knot, 0) for x in numbers for knot in np.quantile(x, KNOT_QUANTILES)]
    design, absorbed = _design(rows, controls.crossed(), controls.fixed_effects.values(), numbers + hinges)
    indicators = rows.indicators(definitions)
    means = Rates.stack(
        [least_squares_means(rows, design, absorbed, is_hit, scope) for scope, is_hit in indicators]
    )
    assert means.covariance is not None
    # A proportion gets normal limits from its covariance, where a mean gets Student's.
    factors = student_factor(means.sizes)
    covariance = means.covariance * factors[:, :, None] * factors[:, None]
    sizes = group_rates(rows.merged(), definitions).sizes
    return Rates(means.values.clip(0, 1), means.counts, sizes, covariance)


def _design(
    rows: ContingencyTable, levels: list[Codes], fixed_effects: Iterable[Codes], numbers: list[Floats]
) -> tuple[sparse.csr_array, Codes]:
    """The groups' columns and then the controls', and the factor with the most levels, which takes none.

    A number is allowed for without its fixed effects if there is no room for them.
    """
    factors = sorted([np.zeros(len(rows), dtype=np.intp), *levels], key=_n_levels)
    _check_size(sum(map(_n_levels, factors[1:-1])) + len(numbers), MAX_COLUMNS)
    for codes in fixed_effects:
        with_these = sorted([*factors, codes], key=_n_levels)
        if sum(map(_n_levels, with_these[1:-1])) + len(numbers) <= MAX_COLUMNS:
            factors = with_these
    dummies = [sum_by(codes, np.ones(len(rows))).T for codes in factors[1:-1]]
    columns = [sum_by(np.zeros(len(x), dtype=np.intp), x - x.min()).T for x in numbers]
    design = sparse.hstack([rows.membership, *dummies, *columns], format="csr")
    design.eliminate_zeros()
    return design, factors[-1]


def _unmatched(rows: ContingencyTable, levels: list[Codes]) -> Floats:
    is_alone = np.zeros(len(rows), dtype=bool)
    for codes in levels:
        counts = rows.crosstab(codes, rows.frequencies.counts)
        is_alone |= (counts > 0).sum(axis=1)[codes] < 2
    return rows.group_sums(rows.frequencies.counts * is_alone)


def _n_levels(codes: Codes) -> int:
    return int(codes.max(initial=0)) + 1


def _check_size(n_levels: int, limit: int) -> None:
    if n_levels > limit:
        raise ValueError(
            f"The controls have {n_levels:,} levels, and the limit here is {limit:,}. "
            "Use fewer or coarser ones."
        )
