"""How the groups' rates differ: the gap and the ratio, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data import Codes, Floats, Mask
from .._validation import check_number
from ._arrays import divide_or_nan, ordered_pairs
from ._bounds import rate_bounds
from ._definitions import RateDefinitions
from ._intervals import (
    Difference,
    comparable_rows,
    extremes,
    gap_limits,
    greatest_ratios,
    least_ratios,
    margins,
    n_comparisons,
    observed_gap,
)
from ._rates import TAIL, Rates, group_rates
from ._requirement import Estimate, Requirement, worst_status
from ._table import ContingencyTable


@dataclass(frozen=True)
class Exclusion:
    """Which rates rest on too few samples to compare, and which groups are too rare to need comparing."""

    min_cell_size: int = 1
    min_group_share: float = 0.0

    def __post_init__(self) -> None:
        check_number("min_cell_size", self.min_cell_size, low=1, integer=True)
        check_number("min_group_share", self.min_group_share, low=0, high=0.5)

    def excuses(self, table: ContingencyTable) -> Mask:
        """The groups that have no samples, or under their share of all, those of unknown group included."""
        counts = table.group_sums(table.frequencies.counts)
        return (counts == 0) | (counts < self.min_group_share * table.frequencies.counts.sum())


NO_EXCLUSION = Exclusion()


@dataclass(frozen=True)
class Disparity:
    """Rates that are compared within each row.

    Row ``i`` holds the rate ``rate_ids[i]``, and its column ``j`` the group ``groups[i, j]``. A rate is left
    out if it is ``excused``, or if it is ``missing``: undefined, or on too few samples.

    Where groups are probabilities there are two ``estimates``, by regression and by weighting. Values come
    from the first, every interval covers both, and a pass must also hold within ``bounds``.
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
        table: ContingencyTable,
        definitions: RateDefinitions,
        exclusion: Exclusion = NO_EXCLUSION,
        *,
        assume_group_only: bool = False,
        with_bounds: bool = True,
    ) -> "Disparity":
        """The groups compared within each slice. Its rows are those of :func:`group_rates`.

        With ``assume_group_only``, probabilities are taken to say nothing about the output once the group is
        known. The regression is then unbiased, and is the only estimate. Only a status needs the bounds, so
        ``with_bounds=False`` saves their time.
        """
        parts = list(table.parts())
        estimates = [Rates.stack([group_rates(part, definitions) for part in parts])]
        bounds = None
        if table.probabilities is not None and not assume_group_only:
            mixed = [group_rates(part, definitions, unmixed=False) for part in parts]
            estimates.append(Rates.stack(mixed))
            if with_bounds:
                slices = zip(parts, mixed, strict=True)
                bounds = Rates.stack([rate_bounds(part, definitions, rates) for part, rates in slices])
        excused = np.repeat([exclusion.excuses(part) for part in parts], len(definitions), axis=0)
        return replace(cls.from_rates(estimates, excused, exclusion.min_cell_size), bounds=bounds)

    @staticmethod
    def from_rates(
        estimates: Sequence[Rates], excused: Mask | bool = False, min_count: int = 1
    ) -> "Disparity":
        """The same for rates at hand, with a row for each rate and a column for each group."""
        n_rates, n_groups = shape = estimates[0].values.shape
        is_excused = np.broadcast_to(excused, shape)
        is_undefined = np.any([np.isnan(rates.values) for rates in estimates], axis=0)
        is_missing = (is_undefined | (estimates[0].counts < min_count)) & ~is_excused
        groups = np.broadcast_to(np.arange(n_groups), shape)
        return Disparity(tuple(estimates), np.arange(n_rates), groups, is_excused, is_missing)

    def only(self, rate_ids: Sequence[int] | Codes) -> Self:
        """The rows of these rates."""
        rows = np.flatnonzero(np.isin(self.rate_ids, rate_ids))
        return replace(
            self,
            estimates=tuple(rates[rows] for rates in self.estimates),
            rate_ids=self.rate_ids[rows],
            groups=self.groups[rows],
            excused=self.excused[rows],
            missing=self.missing[rows],
            bounds=None if self.bounds is None else self.bounds[rows],
        )

    def pairs_with(self, reference: int) -> Self:
        """A row of two groups for each pair that includes ``reference``, which comes first."""
        is_reference = self.groups == reference
        rows, others = np.nonzero(is_reference.any(axis=1, keepdims=True) & ~is_reference)
        columns = np.column_stack([is_reference.argmax(axis=1)[rows], others])
        bound_columns = np.hstack([columns, columns + self.groups.shape[1]])
        return replace(
            self,
            estimates=tuple(rates.take(rows, columns) for rates in self.estimates),
            rate_ids=self.rate_ids[rows],
            groups=self.groups[rows[:, None], columns],
            excused=self.excused[rows[:, None], columns],
            missing=self.missing[rows[:, None], columns],
            bounds=None if self.bounds is None else self.bounds.take(rows, bound_columns),
        )

    def shifted(self, change: Floats) -> Self:
        """With ``change``, of shape (rows, groups), added to every estimate's rates and to the bounds."""

        def shift(rates: Rates, by: Floats) -> Rates:
            return replace(rates, values=(rates.values + by).clip(0, 1))

        bounds = None if self.bounds is None else shift(self.bounds, np.tile(change, 2))
        return replace(self, estimates=tuple(shift(rates, change) for rates in self.estimates), bounds=bounds)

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
        low = (values - below).min(axis=0)
        high = (values + above).max(axis=0)
        return (low.clip(0, 1), high.clip(0, 1)) if self.estimates[0].are_proportions else (low, high)

    def observed(self) -> Difference | None:
        """The largest difference, with its rate's id as the row."""
        rates = self.compared[0]
        return self._with_ids(observed_gap(rates)) if len(comparable_rows(rates.values)) else None

    def gap(self, growth: float = 1) -> Estimate:
        """The largest difference. ``growth`` gives the interval that so many times the samples would have."""
        widest = self.observed()
        if widest is None:
            return Estimate(is_partial=True)
        limits = [gap_limits(rates.scaled(growth), self.tail, self.n_tables) for rates in self.compared]
        low = min(low for low, _ in limits)
        high = max(high for _, high in limits)
        largest_possible = 1.0 if self.estimates[0].are_proportions else np.inf
        bound = np.nan
        if self.bounds is not None:
            _, worst_case = gap_limits(self._worst_cases(growth), self.tail)
            bound = min(worst_case.size, largest_possible)
        return Estimate(
            value=widest.size,
            interval=(max(low.size, 0.0), min(high.size, largest_possible)),
            pair=widest,
            established=self._with_ids(low) if low.size > 0 else None,
            bound=bound,
            is_partial=bool(self.missing.any()),
        )

    def ratio(self, growth: float = 1, reference: int | None = None) -> Estimate:
        """The least ratio of a lower rate to a higher one, among all pairs or those with ``reference``."""
        if reference is not None:
            return self.pairs_with(reference).ratio(growth)
        rates = self.compared[0]
        ratios = self._ratios()
        is_defined = np.isfinite(ratios)
        if not is_defined.any():
            return Estimate(is_partial=True)
        row, column = np.unravel_index(np.nanargmin(ratios), ratios.shape)
        low, high = self._ratio_limits(n_comparisons(rates) * self.n_tables, growth=growth)
        bound = np.nan
        if self.bounds is not None:
            cases = self._worst_cases(growth)
            first_column = np.zeros(len(cases.values), dtype=np.intp)
            bound = float(np.nanmin(least_ratios(cases, self.tail, first_column)))
        return Estimate(
            value=float(ratios[row, column]),
            interval=(float(np.nanmin(low[is_defined])), float(np.nanmin(high[is_defined]))),
            pair=self._with_ids(extremes(rates, int(row))),
            bound=bound,
            is_partial=bool(self.missing.any()),
        )

    def ratios(self, reference: int | None = None) -> tuple[Floats, Floats, Floats]:
        """Each rate over the highest of its row, or over that of the group ``reference``, with its limits.

        The upper limit shares its tail between the groups that may be the highest.
        """
        ratios = self._ratios(reference)
        has_no_limits = np.isnan(ratios)
        if reference is None:
            n_groups = len(np.unique(self.groups[np.isfinite(ratios)]))
            low, high = self._ratio_limits(max(n_groups - 1, 1))
        else:
            is_reference = self.groups == reference
            low, high = self._ratio_limits(1, reference_columns=is_reference.argmax(axis=1))
            has_no_limits |= is_reference
        return ratios, np.where(has_no_limits, ratios, low), np.where(has_no_limits, ratios, high)

    def status(self, requirement: Requirement) -> str | None:
        """Whether the whole interval meets the requirement, or none of it."""
        of_gap = None if requirement.max_gap is None else requirement.gap_status(self.gap())
        of_ratio = None if requirement.min_ratio is None else requirement.ratio_status(self.ratio())
        return worst_status([of_gap, of_ratio])

    def _with_ids(self, pair: Difference) -> Difference:
        """With the rate's id for the row, and the groups for the columns."""
        higher, lower = self.groups[pair.row, [pair.higher, pair.lower]].tolist()
        return Difference(pair.size, int(self.rate_ids[pair.row]), higher, lower)

    def _ratios(self, reference: int | None = None) -> Floats:
        """NaN in a row that has a negative mean, or under two rates."""
        values = self.compared[0].values
        is_usable = (np.isfinite(values).sum(axis=1) >= 2) & ~(values < 0).any(axis=1)
        bases = values if reference is None else np.where(self.groups == reference, values, np.nan)
        base = np.where(is_usable, np.fmax.reduce(bases, axis=1), np.nan)
        return divide_or_nan(values, base[:, None])

    def _ratio_limits(
        self, n_sharing_tail: int, *, growth: float = 1, reference_columns: Codes | None = None
    ) -> tuple[Floats, Floats]:
        estimates = [rates.scaled(growth) for rates in self.compared]
        lows = [least_ratios(rates, self.tail, reference_columns) for rates in estimates]
        highs = [greatest_ratios(rates, self.tail / n_sharing_tail, reference_columns) for rates in estimates]
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def _worst_cases(self, growth: float) -> Rates:
        """For each ordered pair of groups, the greatest rate of the first and the least of the second."""
        assert self.bounds is not None
        n_groups = self.groups.shape[1]
        bounds = self.bounds.without(np.tile(self.excused | self.missing, 2))
        return bounds.scaled(growth).paired(ordered_pairs(n_groups) + np.array([n_groups, 0]))
