"""How the groups' rates differ: the gap and the ratio, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Codes, Floats
from .._validation import check_number
from ._definitions import RateDefinitions
from ._intervals import (
    TAIL,
    Difference,
    comparable_rows,
    ends_of,
    gap_limits,
    greatest_ratios,
    least_ratios,
    margins,
    n_pairs,
    observed_gap,
)
from ._rates import Rates, group_rates, rate_bounds
from ._requirement import Estimate, Requirement, worst_status
from ._table import ContingencyTable, divide_or_nan

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Exclusion:
    """Which rates are too thin to compare, and which groups too rare to need comparing."""

    min_cell_size: int = 1
    min_group_share: float = 0.0

    def __post_init__(self) -> None:
        check_number("min_cell_size", self.min_cell_size, low=1, integer=True)
        check_number("min_group_share", self.min_group_share, low=0, high=0.5)

    def excuses(self, tally: ContingencyTable) -> Mask:
        """The groups that have no rows, or under their share of all rows, those of unknown group included."""
        counts = tally.group_sums(tally.frequencies.counts)
        return (counts == 0) | (counts < self.min_group_share * tally.frequencies.counts.sum())


NO_EXCLUSION = Exclusion()


@dataclass(frozen=True)
class Disparity:
    """Rates that are compared within each row. Row ``i`` is of the measure ``measures[i]``.

    Column ``j`` of it is the group ``members[i, j]``. A rate is left out if it is ``excused``, or if it is
    ``missing``: undefined, or too thin. Where groups are probabilities there are two ``estimates``. Values
    come from the first, every interval covers both, and a pass must also hold within ``bounds``.
    """

    estimates: tuple[Rates, ...]
    rate_ids: Codes
    groups: Codes
    excused: Mask
    missing: Mask
    bounds: Rates | None = None
    #: On each side of an interval.
    tail: float = TAIL
    #: The tables, this one included, that are searched together for a failure.
    n_tables: int = 1

    @classmethod
    def from_table(
        cls,
        tally: ContingencyTable,
        measures: RateDefinitions,
        exclusion: Exclusion = NO_EXCLUSION,
        *,
        assume_group_only: bool = False,
        with_bounds: bool = True,
    ) -> "Disparity":
        """The groups compared within each slice. Its rows are those of :func:`rates_of`."""
        estimates, bounds = [group_rates(tally, measures)], None
        if tally.probabilities is not None and not assume_group_only:
            estimates.append(group_rates(tally, measures, unmixed=False))
            if with_bounds:
                bounds = Rates.stack([rate_bounds(part, measures) for part in tally.parts()])
        excused = np.repeat([exclusion.excuses(part) for part in tally.parts()], len(measures), axis=0)
        return replace(cls.from_rates(estimates, excused, exclusion.min_cell_size), bounds=bounds)

    @classmethod
    def from_rates(cls, estimates: Sequence[Rates], excused: Any = False, min_count: int = 1) -> "Disparity":
        """The same for rates at hand, with a row for each measure and a column for each group."""
        shape = estimates[0].values.shape
        excused, members = np.broadcast_to(excused, shape), np.broadcast_to(np.arange(shape[1]), shape)
        missing = np.any([np.isnan(rates.values) for rates in estimates], axis=0)
        missing |= estimates[0].counts < min_count
        return cls(tuple(estimates), np.arange(shape[0]), members, excused, missing & ~excused)

    def only(self, measures: Any) -> "Disparity":
        """The rows of these measures."""
        rows = np.flatnonzero(np.isin(self.rate_ids, measures))
        return replace(
            self,
            estimates=tuple(rates[rows] for rates in self.estimates),
            bounds=None if self.bounds is None else self.bounds[rows],
            **{name: getattr(self, name)[rows] for name in ("rate_ids", "groups", "excused", "missing")},
        )

    @cached_property
    def compared(self) -> list[Rates]:
        """The estimates, with NaN for what is left out."""
        return [rates.without(self.excused | self.missing) for rates in self.estimates]

    @property
    def left_out(self) -> Codes:
        return np.unique(self.groups[self.excused | self.missing])

    @property
    def uncovered(self) -> Codes:
        """The groups that lack a rate and are not excused. They rule out a pass."""
        return np.unique(self.groups[self.missing])

    @property
    def is_vacuous(self) -> bool:
        """Whether there are no two groups that need comparing."""
        return bool((~self.excused).sum(axis=1).max(initial=0) < 2)

    def limits(self) -> tuple[Floats, Floats]:
        """The interval of each rate, left out or not."""
        below, above = np.stack([margins(rates, self.tail) for rates in self.estimates], axis=1)
        values = np.array([rates.values for rates in self.estimates])
        low, high = (values - below).min(axis=0), (values + above).max(axis=0)
        return (low.clip(0, 1), high.clip(0, 1)) if self.estimates[0].are_proportions else (low, high)

    def observed(self) -> Difference | None:
        """The largest difference, with its measure as the row."""
        rates = self.compared[0]
        return self._named(observed_gap(rates)) if len(comparable_rows(rates)) else None

    def gap(self, growth: float = 1) -> Estimate:
        """The largest difference. ``growth`` gives the interval that so many times the rows would have."""
        widest, bound = self.observed(), np.nan
        if widest is None:
            return Estimate(is_partial=True)
        limits = (gap_limits(rates.scaled(growth), self.tail, self.n_tables) for rates in self.compared)
        lows, highs = zip(*limits, strict=True)
        low, most = min(lows), 1.0 if self.estimates[0].are_proportions else np.inf
        if self.bounds is not None:
            bound = min(gap_limits(self._worst_cases(growth), self.tail)[1].size, most)
        interval = max(low.size, 0.0), min(max(highs).size, most)
        established = self._named(low) if low.size > 0 else None
        return Estimate(widest.size, interval, widest, established, bound, bool(self.missing.any()))

    def ratio(self, growth: float = 1, reference: int | None = None) -> Estimate:
        """The least ratio of a lower rate to a higher one, among all pairs or those with ``reference``."""
        if reference is not None:
            return self._pairs_with(reference).ratio(growth)
        values, _ = self._ratios(None)
        if np.isnan(values).all():
            return Estimate(is_partial=True)
        row, column = np.unravel_index(np.nanargmin(values), values.shape)
        pair, bound = ends_of(self.compared[0], int(row)), np.nan
        limits = self._ratio_limits(growth, None, n_pairs(self.compared[0]) * self.n_tables)
        low, high = (float(np.nanmin(np.where(np.isnan(values), np.nan, end))) for end in limits)
        if self.bounds is not None:
            cases = self._worst_cases(growth)
            bound = np.nanmin(least_ratios(cases, self.tail, np.zeros(len(cases.values), dtype=np.intp)))
        value, is_partial = float(values[row, column]), bool(self.missing.any())
        return Estimate(value, (low, high), self._named(pair), None, float(bound), is_partial)

    def _pairs_with(self, reference: int) -> "Disparity":
        """A row of two groups for each pair that includes ``reference``."""
        width = self.groups.shape[1]
        is_reference = self.groups == reference
        rows, others = np.nonzero(is_reference.any(axis=1, keepdims=True) & ~is_reference)
        columns = np.column_stack([is_reference.argmax(axis=1)[rows], others])
        bounds = None
        if self.bounds is not None:
            bounds = self.bounds.take(rows, np.hstack([columns, columns + width]))
        return replace(
            self,
            estimates=tuple(rates.take(rows, columns) for rates in self.estimates),
            rate_ids=self.rate_ids[rows],
            groups=self.groups[rows[:, None], columns],
            excused=self.excused[rows[:, None], columns],
            missing=self.missing[rows[:, None], columns],
            bounds=bounds,
        )

    def ratios(self, reference: int | None = None) -> tuple[Floats, Floats, Floats]:
        """Each rate's own ratio, with limits whose tail is shared between the pairs that its group is in."""
        values, columns = self._ratios(reference)
        n_groups = len(np.unique(self.groups[np.isfinite(values)]))
        low, high = self._ratio_limits(1, columns, max(n_groups - 1, 1) if reference is None else 1)
        is_reference = self.groups == (-1 if reference is None else reference)
        low, high = (np.where(np.isnan(values) | is_reference, values, end) for end in (low, high))
        return values, low, high

    def status(self, requirement: Requirement) -> str | None:
        """Whether the whole interval meets the requirement, or none of it."""
        gap = None if requirement.max_gap is None else requirement.gap_status(self.gap())
        return worst_status(
            [gap, None if requirement.min_ratio is None else requirement.ratio_status(self.ratio())]
        )

    def _named(self, pair: Difference) -> Difference:
        higher, lower = self.groups[pair.row, [pair.higher, pair.lower]].tolist()
        return Difference(pair.size, int(self.rate_ids[pair.row]), higher, lower)

    def _ratios(self, reference: int | None) -> tuple[Floats, Codes | None]:
        """The ratios, and each row's column of the reference."""
        values, columns = self.compared[0].values, None
        is_base = np.ones(values.shape, dtype=bool)
        if reference is not None:
            is_base = self.groups == reference
            columns = is_base.argmax(axis=1)
        is_usable = (np.isfinite(values).sum(axis=1) >= 2) & ~(values < 0).any(axis=1)
        bases = np.fmax.reduce(np.where(is_base & is_usable[:, None], values, np.nan), axis=1, keepdims=True)
        return divide_or_nan(values, bases), columns

    def _ratio_limits(self, growth: float, columns: Codes | None, n_shared: int) -> tuple[Floats, Floats]:
        grown = [rates.scaled(growth) for rates in self.compared]
        low = np.min([least_ratios(rates, self.tail, columns) for rates in grown], axis=0)
        return low, np.max([greatest_ratios(rates, self.tail / n_shared, columns) for rates in grown], axis=0)

    def _worst_cases(self, growth: float) -> Rates:
        """For each ordered pair of groups, the greatest rate of the first and the least of the second."""
        assert self.bounds is not None
        n_groups = self.groups.shape[1]
        pairs = np.argwhere(~np.eye(n_groups, dtype=bool))
        bounds = self.bounds.without(np.tile(self.excused | self.missing, 2))
        return bounds.scaled(growth).paired(pairs + np.array([n_groups, 0]))
