"""Intervals for the difference between two models that decided the same rows.

Each figure is a smooth function of the joint counts, so the variance that resampling them would give is
the sum over the cells of their squared influence. A gap is the largest of several such figures, which
resampling gets wrong where they nearly tie: :func:`_difference_of_maxima` bounds it instead.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ._counts import RATE_KINDS, Codes, Decisions, Floats, Rates
from ._uncertainty import TAIL

#: A difference may be the largest unless it is this many standard errors below the best, at each end.
SCREEN = 2.0
#: With more that may be the largest, pairing gains nothing over the two models' own intervals.
MAX_CONTENDERS = 300
#: The most differences, or influences on them, to hold in memory.
MAX_ENTRIES = 10_000_000

UNBOUNDED = (-np.inf, np.inf)


class Side(NamedTuple):
    """One model's cells and rates, with the kind and the class of each row of rates."""

    cells: Decisions
    rates: Rates
    kinds: Codes
    classes: Codes


class _Figures(NamedTuple):
    """Figures, each cell's influence on them, and a variance for outcomes that the rows happen to lack."""

    values: Floats
    influence: Floats
    floor: Floats


def joint_cells(first: Decisions, second: Decisions) -> tuple[Decisions, Decisions]:
    """Both models' decisions, with the rows that agree in every respect merged."""
    key = ((first.groups + 1) * first.n_classes + first.true) * first.n_classes + first.predicted
    cells, keys = pd.factorize(key * first.n_classes + second.predicted)
    groups, true, one, other = np.unravel_index(keys, (first.n_groups + 1, *[first.n_classes] * 3))
    sums = [
        np.bincount(cells, amounts).astype(float) for amounts in (first.repeats, first.weights, first.squares)
    ]
    merged = Decisions(true, one, first.n_classes, groups - 1, first.n_groups, *sums)
    return merged, replace(merged, predicted=other)


def accuracy_difference(first: Decisions, second: Decisions, *, balanced: bool) -> tuple[float, float]:
    """Limits on the second model's accuracy less the first's, from :func:`joint_cells`."""
    strata = pd.factorize(first.true)[0] if balanced else np.zeros_like(first.true)
    gained = (second.predicted == second.true) * 1.0 - (first.predicted == first.true)
    totals, squares = np.bincount(strata, first.weights), np.bincount(strata, first.squares)
    means = np.bincount(strata, gained * first.weights) / totals
    variances = np.bincount(strata, (gained - means[strata]) ** 2 * first.squares) / totals**2
    error = np.sqrt((variances + 2 * _floor(totals**2 / squares)).sum()) / len(totals)
    margin = -special.ndtri(TAIL) * error
    return float(means.mean() - margin), float(means.mean() + margin)


def gap_difference(first: Side, second: Side) -> tuple[float, float]:
    """Limits on the second model's gap less the first's. They are infinite where pairing cannot help."""
    return _difference_of_maxima(first, second, as_ratio=False)


def ratio_difference(first: Side, second: Side) -> tuple[float, float]:
    """The same for the impact ratio, which is the negative of the largest negated ratio."""
    return _difference_of_maxima(second, first, as_ratio=True)


def _difference_of_maxima(first: Side, second: Side, *, as_ratio: bool) -> tuple[float, float]:
    """Limits on ``max(b) - max(a)``, where ``a`` and ``b`` are each side's figures for the pairs."""
    if first.rates.values.size * first.cells.n_groups > MAX_ENTRIES:
        return UNBOUNDED
    in_a, in_b = _may_be_largest(first.rates, as_ratio), _may_be_largest(second.rates, as_ratio)
    pairs = np.nonzero(in_a | in_b)
    if not (in_a.any() and in_b.any()) or len(pairs[0]) > min(
        MAX_CONTENDERS, MAX_ENTRIES / len(first.cells.true)
    ):
        return UNBOUNDED
    a, b = (_figures(side, pairs, as_ratio) for side in (first, second))
    in_a, in_b = in_a[pairs], in_b[pairs]
    own_a, own_b = ((figures.influence**2).sum(axis=0) + figures.floor for figures in (a, b))
    errors = np.sqrt(np.maximum(own_a[:, None] + own_b - 2 * a.influence.T @ b.influence, 0))
    differences = b.values - a.values[:, None]

    # max(b) - max(a) is the largest over b of the least over a. Only the outer choice can flatter a limit,
    # so only it shares the tail.
    block = np.ix_(in_a, in_b)
    low = (differences + special.ndtri(TAIL / in_b.sum()) * errors)[block].min(axis=0).max()
    high = (differences - special.ndtri(TAIL / in_a.sum()) * errors)[block].max(axis=1).min()
    # It also lies between the changes in the two pairs that set the maxima: tighter, for alike models.
    change, margin = np.diag(differences), -special.ndtri(TAIL) * np.diag(errors)
    return float(np.fmax(low, (change - margin)[in_a].min())), float(
        np.fmin(high, (change + margin)[in_b].max())
    )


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


def _figures(side: Side, pairs: tuple[Codes, ...], as_ratio: bool) -> _Figures:
    (rows, higher, lower), cells, rates = pairs, side.cells, side.rates
    assert cells.squares is not None
    values, *slopes = _compared(rates.values[rows, higher], rates.values[rows, lower], as_ratio)
    counted = np.array(list(RATE_KINDS.values()), dtype=bool)[side.kinds[rows]]
    in_scope = np.where(cells.true[:, None] == side.classes[rows], counted[:, 1], counted[:, 0])
    selected = cells.predicted[:, None] == side.classes[rows]
    influence, floor = np.zeros(selected.shape), np.zeros(len(rows))
    for group, slope in zip((higher, lower), slopes, strict=True):
        within = in_scope & (cells.groups[:, None] == group)
        influence += within * (selected - rates.values[rows, group]) * slope / (cells.weights @ within)
        floor += slope**2 * _floor(rates.sizes[rows, group])
    return _Figures(values, influence * np.sqrt(cells.squares)[:, None], floor)


def _floor(sizes: Floats) -> Floats:
    """The variance that one more row of each outcome gives a rate of 0 or 1, as Agresti and Caffo add."""
    return 1 / (sizes + 2) ** 2
