"""Groups compared at like values of legitimate factors, by standardisation or by regression."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data import UNKNOWN, Codes, Floats, Label, Mask
from ._arrays import divide_or_nan, sum_by
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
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
        factors = [*levels, *controls.fixed_effects.values()]
        rates = _linear_probability_rates(rows, definitions, factors, list(controls.numbers.values()))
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
    design = _design_matrix(
        rows, [*levels, *controls.fixed_effects.values()], list(controls.numbers.values())
    )
    return least_squares_means(rows, design, values, np.ones(len(rows))), _unmatched(rows, levels)


def unmatched_share(rows: ContingencyTable, controls: Controls, *, crossed: bool) -> Floats:
    """The share of each group's weight that has no counterpart in another group, at like controls.

    An adjusted figure leaves those samples out, or extrapolates to them. Levels are ``crossed`` for rates,
    and taken one control at a time for means.
    """
    strata = controls.crossed() if crossed else list(controls.levels.values())
    strata += [np.searchsorted(np.quantile(x, OVERLAP_QUANTILES), x) for x in controls.numbers.values()]
    counts = rows.frequencies.counts * (rows.groups != UNKNOWN)
    sizes = rows.group_sums(counts)
    # A group that outnumbers the rest needs each of their samples so many more times.
    capacity = MAX_MATCHES * np.fmax(divide_or_nan(sizes, sizes.sum() - sizes), 1)[rows.groups]
    matched = np.ones(len(rows))
    for codes in strata:
        cells, _ = pd.factorize(codes * (rows.n_groups + 1) + rows.groups - UNKNOWN)
        n_own = np.bincount(cells, counts)[cells]
        n_others = np.bincount(codes, counts)[codes] - n_own
        matched = np.fmin(matched, divide_or_nan(capacity * n_others, n_own))
    weights = rows.frequencies.weights
    return divide_or_nan(rows.group_sums(weights * (1 - matched)), rows.group_sums(weights))


def _linear_probability_rates(
    rows: ContingencyTable, definitions: RateDefinitions, levels: list[Codes], numbers: list[Floats]
) -> Rates:
    hinges = [np.maximum(x - knot, 0) for x in numbers for knot in np.quantile(x, KNOT_QUANTILES)]
    design = _design_matrix(rows, levels, numbers + hinges)
    indicators = rows.indicators(definitions)
    means = Rates.stack([least_squares_means(rows, design, is_hit, scope) for scope, is_hit in indicators])
    assert means.covariance is not None
    # A proportion gets normal limits from its covariance, where a mean gets Student's.
    factors = student_factor(means.sizes)
    covariance = means.covariance * factors[:, :, None] * factors[:, None]
    sizes = group_rates(rows.merged(), definitions).sizes
    return Rates(means.values.clip(0, 1), means.counts, sizes, covariance)


def _design_matrix(rows: ContingencyTable, levels: list[Codes], numbers: list[Floats]) -> sparse.csr_array:
    """The groups' columns, then the controls'."""
    _check_size(sum(map(_n_levels, levels)) + len(numbers), MAX_COLUMNS)
    dummies = [sum_by(codes, np.ones(len(rows))).T for codes in levels]
    centred = [sparse.csr_array((x - np.median(x))[:, None]) for x in numbers]
    return sparse.hstack([rows.membership, *dummies, *centred], format="csr")


def _unmatched(rows: ContingencyTable, levels: list[Codes]) -> Floats:
    is_alone = np.zeros(len(rows), dtype=bool)
    for codes in levels:
        counts = sum_by(codes, rows.frequencies.counts) @ rows.membership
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
