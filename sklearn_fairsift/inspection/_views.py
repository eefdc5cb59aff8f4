"""The tables that an audit judges: each sensitive column alone, and the intersections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .._data import UNKNOWN, Floats, Groups, label_order
from .._stats import (
    AdjustedRates,
    Difference,
    Disparity,
    Estimate,
    Requirement,
    divide_or_nan,
    worst_estimate,
    worst_status,
)
from .._validation import listing
from ._findings import MIN_PEOPLE, Comparison, View
from ._outcomes import Outcomes, Question, group_index


@dataclass(frozen=True)
class Measured:
    """Every rate of some groups as it is and, with controls, as it is judged."""

    raw: Disparity
    adjusted: AdjustedRates | None = None

    @property
    def judged(self) -> Disparity:
        return self.raw if self.adjusted is None else self.adjusted.disparity


class Task(Protocol):
    """What differs between decisions and amounts."""

    question: Question
    #: The measures that the gap covers, and the one that the impact ratio is of, if there is one.
    gap_measures: list[int]
    ratio_measures: list[int]
    #: The name of the mean of :meth:`outcome`.
    outcome_name: str

    def measure(self, outcomes: Outcomes) -> Measured: ...

    def outcome(self, outcomes: Outcomes, measure: int | None = None) -> tuple[Any, Floats]:
        """The rows that a measure is among, and the value of each. Without one, the outcome to show."""

    def name(self, measure: int) -> tuple[str, Any]:
        """The rate and the class of a :class:`Comparison`."""

    def tables(self, judgement: "Judgement") -> tuple[pd.DataFrame, dict[Any, pd.DataFrame]]:
        """The table by group, and that of each class."""

    def findings(self, outcomes: Outcomes, judgements: list["Judgement"], rng: Any) -> dict[str, Any]:
        """The fields of the report that only this task has."""


@dataclass(frozen=True)
class Judgement:
    """One table's groups, measured and held against the requirement."""

    task: Task
    outcomes: Outcomes
    reference: int | None
    n_tables: int = 1

    @property
    def groups(self) -> Groups:
        return self.outcomes.sample.groups

    @cached_property
    def index(self) -> pd.Index:
        return group_index(self.groups)

    @cached_property
    def measured(self) -> Measured:
        return self.task.measure(self.outcomes)

    @cached_property
    def gaps(self) -> Disparity:
        return self.only(self.task.gap_measures)

    @cached_property
    def ratios(self) -> Disparity:
        return self.only(self.task.ratio_measures)

    @cached_property
    def gap(self) -> Estimate:
        return self.gaps.gap()

    @cached_property
    def ratio(self) -> Estimate:
        return self.ratio_of(self.ratios)

    def only(self, measures: Sequence[int], disparity: Disparity | None = None) -> Disparity:
        return replace((disparity or self.measured.judged).only(measures), n_tables=self.n_tables)

    def ratio_of(self, ratios: Disparity, growth: float = 1) -> Estimate:
        return ratios.ratio(growth, self.reference) if len(ratios.rate_ids) else Estimate()

    def statuses(self, growth: float = 1) -> tuple[str | None, str | None]:
        """Of the gap and of the ratio. None if it was not asked for, or no two groups need comparing."""
        requirement, gap, ratio = self.task.question.requirement, self.gap, self.ratio
        if self.gaps.is_vacuous:
            return None, None
        if growth != 1:
            gap = gap if requirement.max_gap is None else self.gaps.gap(growth)
            ratio = ratio if requirement.min_ratio is None else self.ratio_of(self.ratios, growth)
        return requirement.gap_status(gap), requirement.ratio_status(ratio)

    def describe(self, pair: Difference | None) -> Comparison | None:
        if pair is None:
            return None
        return Comparison(
            *self.task.name(pair.row), self.groups.labels[pair.higher], self.groups.labels[pair.lower]
        )

    def view(self, name: Any) -> View:
        gap, ratio, labels = self.gap, self.ratio, self.groups.labels
        (table, by_class), (gap_status, ratio_status) = self.task.tables(self), self.statuses()
        requirement = self.task.question.requirement
        asked = [self.gaps] * (requirement.min_ratio is None or requirement.max_gap is not None)
        asked += [self.ratios] * (requirement.min_ratio is not None)
        left_out = np.union1d(self.gaps.left_out, self.ratios.left_out)
        return View(
            name=name,
            table=table,
            by_class=by_class,
            status=worst_status([gap_status, ratio_status]),
            gap_status=gap_status,
            ratio_status=ratio_status,
            gap=gap.value,
            gap_interval=gap.interval,
            gap_pair=self.describe(gap.pair),
            established_pair=self.describe(gap.established),
            gap_bound=gap.bound,
            impact_ratio=ratio.value,
            impact_ratio_interval=ratio.interval,
            ratio_pair=self.describe(ratio.pair),
            ratio_bound=ratio.bound,
            reference=None if self.reference is None else labels[self.reference],
            left_out=[labels[g] for g in left_out],
            uncovered=[labels[g] for g in np.unique(np.concatenate([each.uncovered for each in asked]))],
            from_probabilities=self.groups.probabilities is not None,
            **self._unknown(),
            **self._raw(),
        )

    def _unknown(self) -> dict[str, Any]:
        unknown = self.outcomes.take(np.flatnonzero(self.groups.codes == UNKNOWN))
        weights = unknown.frequencies.weights
        mean = float(divide_or_nan(weights @ self.task.outcome(unknown)[1], weights.sum()))
        if self.outcomes.classes is None and unknown.rows().pooled().n_people()[0] < MIN_PEOPLE:
            mean = np.nan
        return {"n_unknown": unknown.count(), "unknown_mean": mean}

    def _raw(self) -> dict[str, Any]:
        raw, adjusted = self.measured.raw, self.measured.adjusted
        if adjusted is None:
            return {}
        gap = self.only(self.task.gap_measures, raw).gap()
        ratio = self.ratio_of(self.only(self.task.ratio_measures, raw))
        return {
            "raw_gap": gap.value,
            "raw_gap_interval": gap.interval,
            "raw_impact_ratio": ratio.value,
            "raw_impact_ratio_interval": ratio.interval,
            "n_unmatched": round(adjusted.unmatched.sum()),
        }


def judgements_of(task: Task, outcomes: Outcomes) -> dict[Any, Judgement]:
    """By the name of each sensitive column and, last and under None, for their intersections."""
    groups, question = outcomes.sample.groups, task.question
    columns = groups.columns
    references, n_tables = (
        _references(question.reference, columns),
        1 if question.intersectional else len(columns),
    )
    found = {
        each.names[0]: Judgement(task, outcomes.by(each), reference, n_tables)
        for each, reference in zip(columns, references, strict=True)
    }
    if len(found) < len(columns):
        raise ValueError(f"The sensitive columns must have different names; got {listing(groups.names)}.")
    if question.intersectional and groups.attributes:
        both = tuple(
            None if r is None else each.labels[r] for each, r in zip(columns, references, strict=True)
        )
        if None not in both and both not in groups.labels:
            raise ValueError(f"No row is in the reference group {both!r}. Choose another.")
        found[None] = Judgement(task, outcomes, None if None in both else groups.labels.index(both))
    return found


def status_of(judgements: Sequence[Judgement], growth: float = 1) -> str | None:
    """The worst over the tables. A requirement that none of them can judge is not met."""
    status = worst_status(status for judgement in judgements for status in judgement.statuses(growth))
    return status or (None if judgements[0].task.question.requirement == Requirement() else "inconclusive")


def stacked(tables: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """The tables of overlapping columns as one. A single table stays as it is."""
    first, *others = tables.values()
    return pd.concat(tables, names=["column", "group"]) if others else first


def with_limits(name: str, value: Any, low: Any, high: Any) -> dict[str, Any]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def worst_figures(name: str, estimates: Sequence[Estimate]) -> dict[str, float]:
    """The ``"gap"`` or the ``"impact_ratio"`` over several tables, with its limits."""
    worst = worst_estimate(estimates, by_ratio=name == "impact_ratio")[1]
    return with_limits(name, worst.value, *worst.interval)


def ratio_columns(name: str, disparity: Disparity, reference: int | None, n_groups: int) -> dict[str, Floats]:
    """Each group's least ratio over the rows that it is in, with its limits."""
    columns = np.full((3, n_groups), np.nan)
    for column, figures in zip(columns, disparity.ratios(reference), strict=True):
        np.fmin.at(column, disparity.groups.ravel(), figures.ravel())
    return with_limits(name, *columns)


def _references(reference: Any, columns: Sequence[Groups]) -> list[int | None]:
    """Each column's reference group. One value serves every column that has it."""
    names = [each.names[0] for each in columns]
    if reference is None:
        return [None] * len(columns)
    if isinstance(reference, tuple | list) and len(reference) == len(columns):
        reference = dict(zip(names, reference, strict=True))
    wanted = reference if isinstance(reference, Mapping) else dict.fromkeys(names, reference)
    found = {
        name: g
        for name, each in zip(names, columns, strict=True)
        for g, label in enumerate(each.labels)
        if name in wanted and label_order(label) == label_order(wanted[name])
    }
    if len(found) < (len(wanted) if isinstance(reference, Mapping) else 1):
        choices = "; ".join(f"{each.names[0]!r} has {listing(each.labels)}" for each in columns)
        raise ValueError(
            f"reference={reference!r} is not among the groups. Pass a group, or a dict of one for each "
            f"column: column {choices}."
        )
    return [found.get(name) for name in names]
