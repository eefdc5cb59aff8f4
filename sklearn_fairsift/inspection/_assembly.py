"""The findings of an audit, put together from those of its tables."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from .._stats import Estimate, rows_needed, worst_estimate
from ._classification import ClassifierAudit
from ._findings import Comparison, Figures, View
from ._outcomes import Outcomes, Question
from ._periods import period_findings
from ._regression import RegressorAudit
from ._views import Task, judgements_of, stacked, status_of


def findings_of(
    outcomes: Outcomes, question: Question, y_score: Any, rng: np.random.Generator, *, is_models: bool = False
) -> dict[str, Any]:
    """The fields of a report that do not depend on a model. ``is_models`` says whose the scores are."""
    if outcomes.classes is None and y_score is not None:
        raise ValueError("y_score is for a classifier, and y_pred holds a regressor's predictions.")
    task: Task = (
        RegressorAudit(outcomes, question)
        if outcomes.classes is None
        else ClassifierAudit(outcomes, question, y_score, is_models)
    )
    by_name = judgements_of(task, outcomes)
    judgements, views = list(by_name.values()), [each.view(name) for name, each in by_name.items()]
    n_leading = 1 if question.intersectional else len(views)
    columns, status = [view for view in views if view.name is not None], status_of(judgements)
    found = _settings(outcomes, question) | _figures(views[-n_leading:], outcomes)
    found |= {
        "status": status,
        "rows_needed": None,
        "views": views,
        "deciding_view": _deciding(views, views[-n_leading:], status),
        "by_attribute": {view.name: view.table for view in columns},
        "unknown": pd.DataFrame(
            [(view.n_unknown, view.unknown_mean) for view in columns],
            pd.Index([view.name for view in columns], name="attribute", tupleize_cols=False),
            ["count", task.outcome_name],
        ),
    }
    found |= task.findings(outcomes, judgements[-n_leading:], rng)
    if outcomes.periods is not None:
        found |= period_findings(judgements, views, n_leading)
        if found.get("alarm_view") is not None and status != "fail":
            found |= {"status": "fail", "deciding_view": found["alarm_view"]}
    if found["status"] == "inconclusive":
        found["rows_needed"] = rows_needed(outcomes.count(), lambda growth: status_of(judgements, growth))
    return found


def _settings(outcomes: Outcomes, question: Question) -> dict[str, Any]:
    controls, clusters = outcomes.controls, outcomes.sample.clusters
    return {
        "n_rows": outcomes.count(),
        "n_clusters": None
        if clusters is None
        else np.count_nonzero(np.bincount(clusters, outcomes.frequencies.counts)),
        "has_labels": outcomes.true is not None,
        "is_weighted": outcomes.frequencies.is_weighted,
        "tolerance": question.requirement.max_gap,
        "min_ratio": question.requirement.min_ratio,
        **vars(question.exclusion),
        "missing_groups": question.missing_groups,
        "missing_values": outcomes.sample.groups.missing_values,
        "assume_group_only": question.assume_group_only,
        "intersectional": question.intersectional,
        "reference": question.reference,
        "controls": [] if controls is None else [*controls.levels, *controls.numbers],
        "numeric_controls": [] if controls is None else list(controls.numbers),
    }


def _figures(views: list[View], outcomes: Outcomes) -> dict[str, Any]:
    """The overall figures: those of one table or, of overlapping columns, the worst."""
    if len(views) == 1:
        found = {field.name: getattr(views[0], field.name) for field in fields(Figures)}
        return found | {"by_group": views[0].table, "_unknown_mean": views[0].unknown_mean}
    found = {}
    for name in ("gap", "impact_ratio", "raw_gap", "raw_impact_ratio"):
        worst = _worst(views, name)[1]
        found |= {name: worst.value, f"{name}_interval": worst.interval}
    widest, least = (views[_worst(views, name)[0]] for name in ("gap", "impact_ratio"))
    surest = max(views, key=lambda view: np.nan_to_num(view.gap_interval[0]))
    is_unknown = outcomes.sample.groups.codes < 0
    return found | {
        "gap_pair": _in_column(widest.gap_pair, widest),
        "ratio_pair": _in_column(least.ratio_pair, least),
        "established_pair": _in_column(surest.established_pair, surest),
        "gap_bound": float(np.fmax.reduce([view.gap_bound for view in views])),
        "ratio_bound": float(np.fmin.reduce([view.ratio_bound for view in views])),
        "left_out": [(view.name, group) for view in views for group in view.left_out],
        "uncovered": [(view.name, group) for view in views for group in view.uncovered],
        "from_probabilities": any(view.from_probabilities for view in views),
        "n_unknown": round(outcomes.frequencies.counts[is_unknown].sum()),
        "n_unmatched": max(view.n_unmatched for view in views),
        "by_group": stacked({view.name: view.table for view in views}),
        "by_class": {c: stacked({view.name: view.by_class[c] for view in views}) for c in views[0].by_class},
        "_unknown_mean": np.nan,
    }


def _worst(views: list[View], name: str) -> tuple[int, Estimate]:
    estimates = [Estimate(getattr(view, name), getattr(view, f"{name}_interval")) for view in views]
    return worst_estimate(estimates, by_ratio=name.endswith("ratio"))


def _in_column(pair: Comparison | None, view: View) -> Comparison | None:
    return pair and pair._replace(higher=(view.name, pair.higher), lower=(view.name, pair.lower))


def _deciding(views: list[View], leading: list[View], status: str | None) -> View:
    """Of the tables with the overall status, the one that is furthest out.

    A failure is shown where the most is established. Otherwise it is where the most remains possible.
    """
    candidates = [view for view in views if status is not None and view.status == status] or leading
    end = 0 if status in ("fail", None) else 1

    def extent(view: View) -> tuple[bool, float]:
        by_ratio = status is not None and view.ratio_status == status
        return by_ratio, np.nan_to_num(
            1 - view.impact_ratio_interval[1 - end] if by_ratio else view.gap_interval[end]
        )

    return max(reversed(candidates), key=extent)
