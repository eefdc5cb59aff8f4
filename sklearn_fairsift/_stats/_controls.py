"""Groups compared at like values of legitimate factors, by standardisation or by regression."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from .._data import UNKNOWN, Codes, Floats
from ._definitions import RateDefinitions
from ._disparity import Disparity, Exclusion
from ._rates import Rates, bessel, group_rates, kish_size, small_sample_factor
from ._table import ContingencyTable, dense, divide_or_nan, sum_by, times

#: The most levels to standardise over, and the most columns of a regression.
MAX_LEVELS, MAX_COLUMNS = 20_000, 2000
#: A rate is a broken line in a numeric control, which bends at these quantiles of it.
_KNOTS = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
#: A direction with less than this share of the design's largest variance is taken to have none.
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Controls:
    """Each row's code in each control that has levels, and its value in each that is a number."""

    levels: dict[Any, Codes]
    numbers: dict[Any, Floats]

    def take(self, rows: Any) -> "Controls":
        levels = {name: pd.factorize(codes[rows])[0] for name, codes in self.levels.items()}
        return Controls(levels, {name: values[rows] for name, values in self.numbers.items()})

    def crossed(self) -> list[Codes]:
        """One code for each combination of the levels, if there are any."""
        crossed = list(self.levels.values())
        while len(crossed) > 1:
            last = crossed.pop()
            crossed[0] = pd.factorize(crossed[0] * (last.max(initial=0) + 1) + last)[0]
        return crossed


class AdjustedRates(NamedTuple):
    """The comparisons, each group's own adjusted rates, and its rows at levels that no other group has."""

    disparity: Disparity
    own: Disparity
    unmatched: Floats


def adjusted_rates(
    rows: ContingencyTable, measures: RateDefinitions, controls: Controls, exclusion: Exclusion
) -> AdjustedRates:
    """The rates of a tally with an entry for each row, if the groups were alike in the controls."""
    levels, excused = controls.crossed(), exclusion.excuses(rows)
    unmatched = _unmatched(rows, levels)
    if not controls.numbers:
        n_levels = _within_limit(int(levels[0].max(initial=0)) + 1, MAX_LEVELS)
        pairs, own = _standardised(rows.with_slices(levels[0], n_levels).merged(), measures, exclusion)
        return AdjustedRates(pairs, Disparity.from_rates([own], excused, exclusion.min_cell_size), unmatched)
    bends = [np.maximum(x - knot, 0) for x in controls.numbers.values() for knot in np.quantile(x, _KNOTS)]
    design = _design(rows, levels, [*controls.numbers.values(), *bends])
    fitted = Rates.stack(
        [_regressed(rows, design, earned, scope) for scope, earned in rows.indicators(measures)]
    )
    assert fitted.covariance is not None
    factors, values = small_sample_factor(fitted.sizes) / bessel(fitted.sizes), fitted.values.clip(0, 1)
    covariance = fitted.covariance * factors[:, :, None] * factors[:, None]
    rates = Rates(values, fitted.counts, group_rates(rows.merged(), measures).sizes, covariance)
    disparity = Disparity.from_rates([rates], excused, exclusion.min_cell_size)
    return AdjustedRates(disparity, disparity, unmatched)


def adjusted_means(rows: ContingencyTable, values: Floats, controls: Controls) -> tuple[Rates, Floats]:
    """The same for an amount, by least squares with a term for each control. Also the unmatched rows."""
    levels = list(controls.levels.values())
    design = _design(rows, levels, list(controls.numbers.values()))
    return _regressed(rows, design, values, np.ones(len(rows))), _unmatched(rows, levels)


def _standardised(
    tally: ContingencyTable, measures: RateDefinitions, exclusion: Exclusion
) -> tuple[Disparity, Rates]:
    """Each pair's rates over the slices that both have, weighted as the whole population is.

    A group's own rate is over the slices that it shares with any other.
    """
    n_slices, n_groups = tally.shape[0], tally.n_groups
    codes = np.where(tally.groups == UNKNOWN, UNKNOWN, tally.slices * n_groups + tally.groups)
    crossed = tally.with_groups(codes, n_slices * n_groups).with_slices(np.zeros_like(codes), 1)
    cells, (_, totals) = (
        group_rates(crossed, measures),
        crossed.rate_sums(measures, tally.frequencies.weights),
    )
    population = tally.with_groups(tally.slices, n_slices).rate_sums(measures, tally.frequencies.weights)[1]
    pairs, by_pair, own = np.column_stack(np.triu_indices(n_groups, 1)), [], []
    for m, (scope, earned) in enumerate(tally.indicators(measures)):
        rate, count, size, total = (
            np.nan_to_num(x[m]).reshape(n_slices, n_groups)
            for x in (cells.values, cells.counts, cells.sizes, totals)
        )
        partners = np.column_stack([count > 0, (count > 0).sum(axis=1) > 1]) * 1.0
        weight = population[m][:, None] * (count > 0)
        mass, squares = weight.T @ partners, np.nan_to_num(divide_or_nan(weight**2, size))
        values, likely = divide_or_nan((weight * rate).T @ partners, mass).clip(0, 1), _shrunk(rate, size)
        variances = divide_or_nan(
            (squares * likely * (1 - likely) * (1 + 1 / (size + 1))).T @ partners, mass**2
        )
        correlation = None
        if tally.clusters is not None:
            slopes = np.nan_to_num(divide_or_nan(weight * partners[:, -1:], total)).ravel()
            influence = tally.membership * (scope * (earned - likely.ravel()[codes]) * slopes[codes])[:, None]
            inflation, correlation = _across_slices(tally, influence)
            variances *= inflation[:, None]
        sizes = divide_or_nan(values * (1 - values), variances)
        sizes = np.nan_to_num(np.where(sizes > 0, sizes, divide_or_nan(mass**2, squares.T @ partners)))
        figures, covariance = (values, count.T @ partners, sizes), None
        if correlation is not None:
            errors = np.sqrt(np.nan_to_num(variances))[pairs, pairs[:, ::-1]]
            covariance = correlation[pairs[:, :, None], pairs[:, None]] * errors[:, :, None] * errors[:, None]
        first, second, third = (x[pairs, pairs[:, ::-1]] for x in figures)
        by_pair.append(Rates(first, second, third, covariance))
        own.append(Rates(*(x[None, :, -1] for x in figures)))  # type: ignore[arg-type]
    members, own_rates = np.tile(pairs, (len(measures), 1)), Rates.stack(own)
    of_row, excused = np.arange(len(measures)).repeat(len(pairs)), exclusion.excuses(tally)[members]
    disparity = Disparity.from_rates([Rates.stack(by_pair)], excused, exclusion.min_cell_size)
    # A group that lacks a rate altogether leaves its partners without one too, and alone takes the blame.
    is_thin = (own_rates.counts < exclusion.min_cell_size)[of_row[:, None], members]
    missing = np.where(is_thin.any(axis=1, keepdims=True), is_thin, disparity.missing)
    missing &= ~excused.any(axis=1, keepdims=True)
    return replace(disparity, rate_ids=of_row, groups=members, missing=missing), own_rates


def _shrunk(rates: Floats, sizes: Floats) -> Floats:
    """Each cell's rate with one more row at its slice's rate, so that a cell of one row has a variance."""
    hits = rates * sizes
    overall = (hits.sum() + 0.5) / (sizes.sum() + 1)
    of_slice = (hits.sum(axis=1, keepdims=True) + overall) / (sizes.sum(axis=1, keepdims=True) + 1)
    return (hits + of_slice) / (sizes + 1)


def _across_slices(tally: ContingencyTable, influence: Any) -> tuple[Floats, Floats]:
    """By how much clusters that span slices raise each group's variance, and the groups' correlation."""
    assert tally.clusters is not None
    covariance = tally.covariance(influence)
    apart = replace(tally, clusters=pd.factorize(tally.clusters * tally.shape[0] + tally.slices)[0])
    errors = np.sqrt(np.diag(covariance))
    correlation = np.nan_to_num(divide_or_nan(covariance, np.outer(errors, errors)))
    return np.fmax(divide_or_nan(errors**2, apart.variance(influence)), 1), correlation


def _design(rows: ContingencyTable, levels: list[Codes], numbers: list[Floats]) -> sparse.csr_array:
    """The groups' columns, then the controls'."""
    ones = np.ones(len(rows))
    columns = [sum_by(codes, codes.max(initial=0) + 1, ones).T for codes in levels]
    _within_limit(sum(part.shape[1] for part in columns) + len(numbers), MAX_COLUMNS)
    columns += [sparse.csr_array((x - np.median(x))[:, None]) for x in numbers]
    return sparse.hstack([rows.membership, *columns], format="csr")


def _regressed(rows: ContingencyTable, design: sparse.csr_array, values: Floats, scope: Floats) -> Rates:
    """The mean of all the rows in scope, plus each group's coefficient less the mean coefficient.

    It is NaN for a group that the controls set apart from the largest one.
    """
    scope, n_groups = scope * (rows.groups != UNKNOWN), rows.n_groups
    weights = rows.frequencies.weights * scope
    gram = dense(design.T @ (times(design, weights)))
    scale = np.nan_to_num(divide_or_nan(1, np.sqrt(np.diag(gram))))
    inverse, rank = linalg.pinvh(gram * np.outer(scale, scale), rtol=_COLLINEAR, return_rank=True)
    inverse *= np.outer(scale, scale)
    totals, n_rows = np.diag(gram)[:n_groups], rows.frequencies.counts @ scope
    contrasts = np.eye(n_groups, len(gram)) - np.eye(n_groups, len(gram))[totals.argmax()]
    error = np.abs((contrasts @ inverse @ gram - contrasts) * scale).max(axis=1)
    is_estimable = (totals > 0) & (error < _COLLINEAR**0.5 * scale[:n_groups]) & (n_rows > rank)
    contrasts -= np.nan_to_num(divide_or_nan(totals * is_estimable, totals @ is_estimable)) @ contrasts
    mean = np.nan_to_num(divide_or_nan(weights @ values, weights.sum()))
    coefficients = inverse @ (design.T @ (weights * (values - mean)))
    residuals = scope * (values - mean - design @ coefficients) * np.sqrt(n_rows / max(n_rows - rank, 1))
    of_mean = np.nan_to_num(divide_or_nan(scope * (values - mean), weights.sum()))
    meat = rows.covariance(sparse.hstack([times(design, residuals), sparse.csr_array(of_mean[:, None])]))
    units = kish_size(rows, times(rows.membership, scope))
    bread = np.column_stack([contrasts @ inverse, np.ones(n_groups)]) * bessel(units)[:, None]
    means = np.where(is_estimable, mean + contrasts @ coefficients, np.nan)
    counts = rows.group_sums(rows.frequencies.counts * scope)
    return Rates(
        means[None], counts[None], units[None], (bread @ meat @ bread.T)[None], are_proportions=False
    )


def _unmatched(rows: ContingencyTable, levels: list[Codes]) -> Floats:
    is_alone = np.zeros(len(rows), dtype=bool)
    for codes in levels:
        counts = sum_by(codes, codes.max(initial=0) + 1, rows.frequencies.counts) @ rows.membership
        is_alone |= (counts > 0).sum(axis=1)[codes] < 2
    return rows.group_sums(rows.frequencies.counts * is_alone)


def _within_limit(count: int, limit: int) -> int:
    if count > limit:
        raise ValueError(
            f"The controls have {count:,} levels, and the limit here is {limit:,}. Use fewer or coarser ones."
        )
    return count
