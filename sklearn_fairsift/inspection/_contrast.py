"""The groups of one grouping, contrasted with each other: from their counts to rows of an audit's frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data import AnyArray, Codes, Floats, Groups, Label, label_order
from .._stats import Difference, Disparity, Estimate, significance, unmatched_share
from .._validation import listing
from ._audit_data import MAX_UNMATCHED_SHARE, AuditData, with_limits
from ._disparities import DISPARITY_FIGURES, DisparityRow, Pair, is_ratio
from ._options import AuditOptions


@dataclass(frozen=True, kw_only=True)
class Contrast(ABC):
    """What decisions and continuous outcomes share. It starts from the groups of ``data``.

    A *grouping* is one sensitive column, or their intersections. A contrast computes its figures, and a
    report reads them back through a ``Grouping``, which it calls a *view*.
    """

    data: AuditData
    options: AuditOptions
    #: The position of this grouping among the audit's, and the code of its reference group.
    grouping: int = 0
    reference: int | None = None
    #: The groupings, this one included, that share the chance of a false failure (Bonferroni). A column
    #: beside the intersections is not counted, since its rates are only means of theirs.
    n_searched: int = 1
    #: Whether it gives the overall figures, as the intersections do, or each of the overlapping columns.
    is_leading: bool = True

    @property
    @abstractmethod
    def disparities(self) -> Mapping[str, Disparity]:
        """The rates that each figure compares."""

    @abstractmethod
    def group_columns(self) -> dict[str, AnyArray]:
        """Counts and rates, each of shape (classes, groups), or (groups,) if the classes share it."""

    @abstractmethod
    def rate_name(self, figure: str, rate_id: int) -> tuple[str, Label]:
        """The ``rate`` and the ``label`` of a :class:`Pair`."""

    @abstractmethod
    def row_values(self, figure: str, rate_id: int) -> tuple[Floats | float, Floats]:
        """Which rows a rate is the mean over, and their values."""

    @abstractmethod
    def overall_mean(self) -> float:
        """The selection rate, or the mean outcome, of all the rows."""

    @abstractmethod
    def mean_by_group(self) -> Floats:
        """The same for each group."""

    def by_grouping(self) -> list[Self]:
        """A contrast for each sensitive column alone and, last, one for their intersections."""
        groups = self.data.groups
        if len(set(groups.names)) < len(groups.columns):
            raise ValueError(f"The sensitive columns must have different names; got {listing(groups.names)}.")
        groupings = list(groups.columns)
        references = _column_references(self.options.reference, groups.columns)
        if self.options.intersectional and groups.attributes:
            groupings.append(groups)
            references.append(_joint_reference(groups, references))
        return [
            replace(
                self,
                data=self.data.with_groups(grouping),
                grouping=position,
                reference=references[position],
                n_searched=1 if self.options.intersectional else len(groupings),
                is_leading=grouping is groups or not self.options.intersectional,
            )
            for position, grouping in enumerate(groupings)
        ]

    def take(self, rows: Codes) -> Self:
        return replace(self, data=self.data.take(rows))

    @cached_property
    def disparity_figures(self) -> list[str]:
        """The gap and, if there is one, the impact ratio."""
        return [figure for figure in DISPARITY_FIGURES if figure in self.disparities]

    @cached_property
    def unmatched_shares(self) -> Floats:
        """The share of each group that the controls leave without a counterpart in another group."""
        rows = self.data.rows
        controls = self.data.controls
        assert controls is not None
        is_excused = self.options._exclusion.excuses(rows)
        return unmatched_share(rows, controls, crossed=bool(self.data.classes), is_excused=is_excused)

    @cached_property
    def lacks_overlap(self) -> bool:
        """Whether too much of a group that needs comparing has no counterpart."""
        if self.data.controls is None:
            return False
        is_excused = self.options._exclusion.excuses(self.data.rows)
        return bool((self.unmatched_shares[~is_excused] > MAX_UNMATCHED_SHARE).any())

    def disparity_rows(self, figures: Iterable[str]) -> list[DisparityRow]:
        return [self.disparity_row(figure, self.disparities[figure]) for figure in figures]

    def disparity_row(self, figure: str, disparity: Disparity) -> DisparityRow:
        estimate = self.estimate(figure, disparity)
        labels = self.data.groups.labels
        low, high = estimate.interval
        return DisparityRow(
            figure=figure,
            grouping=self.grouping,
            value=estimate.value,
            low=low,
            high=high,
            bound=estimate.bound,
            status=self._status(figure, disparity, estimate),
            pair=self.named_pair(figure, estimate.pair),
            established=self.named_pair(figure, estimate.established),
            left_out=[labels[group] for group in disparity.left_out],
            uncovered=[labels[group] for group in disparity.uncovered],
        )

    def projected_statuses(self, growth: float) -> list[str | None]:
        """The status of each requirement on ``growth`` times as many rows with the same rates."""
        statuses = []
        for figure in self.options._limits:
            disparity = self.disparities[figure]
            statuses.append(self._status(figure, disparity, self.estimate(figure, disparity, growth)))
        return statuses

    def named_pair(self, figure: str, difference: Difference | None) -> Pair | None:
        if difference is None:
            return None
        labels = self.data.groups.labels
        return Pair(
            *self.rate_name(figure, difference.row), labels[difference.higher], labels[difference.lower]
        )

    def ratio_columns(self, name: str, disparity: Disparity) -> dict[str, Floats]:
        """Each group's least ratio over the comparisons that it is in, with its limits."""
        columns = np.full((3, self.data.groups.n_groups), np.nan)
        for column, ratios in zip(columns, disparity.ratios(self.reference), strict=True):
            np.fmin.at(column, disparity.groups.ravel(), ratios.ravel())
        return with_limits(name, *columns)

    def significance_columns(self) -> dict[str, Floats]:
        """Each group against the reference or the highest group, in the rate or mean that the ratio is of."""
        tests = significance(self.disparities["impact_ratio"], self.reference)
        return {"shortfall": tests.shortfall, "z": tests.z, "p_value": tests.p_value}

    def estimate(self, figure: str, disparity: Disparity, growth: float = 1) -> Estimate:
        if self.n_searched > 1:
            disparity = replace(disparity, n_tables=self.n_searched)
        return disparity.ratio(growth, self.reference) if is_ratio(figure) else disparity.gap(growth)

    def _status(self, figure: str, disparity: Disparity, estimate: Estimate) -> str | None:
        """None if no requirement is about the figure, or if no two groups need comparing."""
        if figure not in self.options._limits or disparity.is_vacuous:
            return None
        if self.lacks_overlap:
            estimate = estimate._replace(is_partial=True)
        requirement = self.options._requirement
        return requirement.ratio_status(estimate) if is_ratio(figure) else requirement.gap_status(estimate)


def _column_references(reference: Label, columns: Sequence[Groups]) -> list[int | None]:
    """The code of each column's reference group. One value serves every column that has it."""
    names = [column.names[0] for column in columns]
    if reference is None:
        return [None] * len(columns)
    if isinstance(reference, tuple | list) and len(reference) == len(columns):
        reference = dict(zip(names, reference, strict=True))
    wanted = reference if isinstance(reference, Mapping) else dict.fromkeys(names, reference)
    codes = {
        name: code
        for name, column in zip(names, columns, strict=True)
        for code, label in enumerate(column.labels)
        if name in wanted and label_order(label) == label_order(wanted[name])
    }
    n_needed = len(wanted) if isinstance(reference, Mapping) else 1
    if len(codes) < n_needed:
        choices = "; ".join(f"{column.names[0]!r} has {listing(column.labels)}" for column in columns)
        raise ValueError(
            f"reference={reference!r} is not among the groups. Pass a group, or a dict of one for each "
            f"column: column {choices}."
        )
    return [codes.get(name) for name in names]


def _joint_reference(groups: Groups, references: Sequence[int | None]) -> int | None:
    """The intersection of the columns' references, if each column has one."""
    parts = zip(groups.columns, references, strict=True)
    label = tuple(column.labels[code] for column, code in parts if code is not None)
    if len(label) < len(references):
        return None
    if label not in groups.labels:
        raise ValueError(f"No row is in the reference group {label!r}. Choose another.")
    return groups.labels.index(label)
