"""A log followed over time: each period's figures, and the first period at which a breach is established."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .._data import Floats
from .._stats import Breach, Difference, Requirement, covariance_over_time, divide_or_nan, first_breach
from ._findings import MIN_PEOPLE, View
from ._outcomes import Outcomes, rows_by_code
from ._views import Judgement, stacked, status_of, worst_figures

#: The chance of ever raising a false alarm, which the tables and the requirements share.
FALSE_ALARMS = 0.05


def period_findings(judgements: list[Judgement], views: list[View], n_leading: int) -> dict[str, Any]:
    """The last ``n_leading`` tables give the figures. All of them count for the status and the alarm."""
    outcomes, task = judgements[-1].outcomes, judgements[-1].task
    assert outcomes.periods is not None
    index, spans = outcomes.periods.index, rows_by_code(outcomes.periods.codes, len(outcomes.periods.index))
    histories = [[replace(each, outcomes=each.outcomes.take(rows)) for rows in spans] for each in judgements]
    lines = []
    for period in zip(*histories, strict=True):
        leading, own = period[-n_leading:], period[-1].outcomes
        line: dict[str, Any] = {"count": own.count()}
        if own.classes is not None:
            line[task.outcome_name] = float(
                divide_or_nan(own.frequencies.weights @ task.outcome(own)[1], own.frequencies.weights.sum())
            )
        line |= worst_figures("gap", [each.gap for each in leading])
        if len(task.ratio_measures):
            line |= worst_figures("impact_ratio", [each.ratio for each in leading])
        lines.append(line | {"status": status_of(period)})
    means = {
        view.name: pd.DataFrame(np.transpose([_means(each) for each in history]), view.table.index, index)
        for view, history in zip(views[-n_leading:], histories[-n_leading:], strict=True)
    }
    asked = task.question.requirement
    kinds = [
        kind
        for kind in (Requirement(asked.max_gap), Requirement(None, asked.min_ratio))
        if kind != Requirement()
    ]
    breaches = [
        (breach, j)
        for j, (whole, history) in enumerate(zip(judgements, histories, strict=True))
        for kind in kinds
        if (breach := _breach(whole, history, kind, FALSE_ALARMS / len(kinds) / len(judgements)))
    ]
    found, first = {"rates_by_period": stacked(means).T}, len(index)
    if breaches:
        (first, *pair), j = min(breaches, key=lambda found: found[0].period)
        found |= {"alarm": index.tolist()[first], "alarm_view": views[j]}
        found["alarm_pair"] = judgements[j].describe(Difference(np.nan, *pair))
    return found | {"by_period": pd.DataFrame(lines, index).assign(alarm=np.arange(len(index)) >= first)}


def _means(judgement: Judgement) -> Floats:
    outcomes, rows = judgement.outcomes, judgement.outcomes.rows()
    weights, values = rows.frequencies.weights, judgement.task.outcome(outcomes)[1]
    means = divide_or_nan(rows.loadings.T @ (weights * values), rows.loadings.T @ weights)
    return means.clip(0, 1) if outcomes.classes else np.where(rows.n_people() < MIN_PEOPLE, np.nan, means)


def _breach(whole: Judgement, history: list[Judgement], kind: Requirement, level: float) -> Breach | None:
    outcomes: Outcomes = whole.outcomes
    clusters, periods, by_ratio = outcomes.sample.clusters, outcomes.periods, kind.min_ratio is not None

    @cache
    def over_time(measure: int, group: int) -> Floats:
        assert clusters is not None and periods is not None
        scope, values = whole.task.outcome(outcomes, measure)
        weights = (
            outcomes.frequencies.weights
            * scope
            * (outcomes.rows().membership @ np.eye(whole.groups.n_groups)[group])
        )
        return covariance_over_time(periods.codes, clusters, weights, values)

    return first_breach(
        [each.ratios if by_ratio else each.gaps for each in history],
        kind,
        level,
        reference=whole.reference if by_ratio else None,
        covariance_over_time=None if clusters is None else over_time,
    )
