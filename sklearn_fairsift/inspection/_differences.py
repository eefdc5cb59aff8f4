"""How a candidate differs from the baseline on the same rows: in its figures, and for each group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from .._criteria import IMPACT_RATIO, get_criterion
from .._data import AnyArray
from .._stats import (
    TAIL,
    UNBOUNDED,
    Interval,
    PairedTables,
    RateDefinitions,
    divide_or_nan,
    largest_gap,
    quantile_cuts,
)
from ._audit_data import MIN_PEOPLE, AuditData
from ._disparities import DISPARITY_FIGURES
from ._result import AuditResult

#: The scores that the contingency table gives. Every comparison of classifiers has them.
ACCURACIES = ("accuracy", "balanced_accuracy")


def fairness_figures(report: AuditResult) -> list[str]:
    return [figure for figure in DISPARITY_FIGURES if figure in report._worst_rows]


def paired_figures(report: AuditResult) -> list[str]:
    """The figures of fairness that compare plain rates of one set of groups, and so can be paired."""
    if report.controls or len(report._leading) > 1:
        return []
    if report.has_favourable_class and report.reference is None:
        return ["gap", "impact_ratio"]
    return ["gap"]


def differences(
    old: AuditData, new: AuditData, old_report: AuditResult, new_report: AuditResult, tail: float
) -> dict[str, float]:
    """Each of the new figures less the old, with limits that leave ``tail`` on each side."""
    if old.classes:
        paired = _paired_limits(old, new, old_report, tail)
    else:
        paired = _paired_distance_limits(old, new, old_report, new_report, tail)
    limits = {name: paired[name] for name in ACCURACIES if name in paired}
    for figure in fairness_figures(old_report):
        # The candidates' own intervals bound it too, and more tightly if cells are tiny.
        own_low, own_high = _unpaired_limits(figure, old_report, new_report, tail)
        low, high = paired.get(figure, UNBOUNDED)
        limits[figure] = np.fmax(low, own_low), np.fmin(high, own_high)

    is_changed = old.predicted != new.predicted
    columns = {"changed": float(np.average(is_changed, weights=old.sample.weights))}
    for name, (low, high) in limits.items():
        value = getattr(new_report, name) - getattr(old_report, name)
        columns[f"{name}_difference"] = value
        columns[f"{name}_difference_low"] = np.minimum(low, value) if is_changed.any() else value
        columns[f"{name}_difference_high"] = np.maximum(high, value) if is_changed.any() else value
    return columns


def changes_by_group(old: AuditData, new: AuditData, baseline: AuditResult) -> pd.DataFrame:
    """A row for each group of ``baseline.by_group``."""
    changes = _row_changes(old, new, baseline)
    parts = []
    for groups in old.groups.compared(baseline.intersectional):
        rows = old.with_groups(groups).rows
        weights = rows.frequencies.weights
        totals = rows.loadings.T @ weights
        part = pd.DataFrame(
            {
                name: divide_or_nan(rows.loadings.T @ (weights * values), totals)
                for name, values in changes.items()
            }
        )
        shares = part.columns.drop("mean_change", errors="ignore")
        part[shares] = part[shares].clip(0, 1)
        if "mean_change" in part:
            part.loc[rows.n_people() < MIN_PEOPLE, "mean_change"] = np.nan
        parts.append(part)
    return baseline.by_group[["count"]].assign(**pd.concat(parts).set_axis(baseline.by_group.index))


def _row_changes(old: AuditData, new: AuditData, baseline: AuditResult) -> Mapping[str, AnyArray]:
    """Without a favourable class, nobody can be said to gain."""
    was = old.predicted
    now = new.predicted
    changes = {"changed": now != was}
    if not old.classes:
        return changes | {"raised": now > was, "lowered": now < was, "mean_change": now - was}
    if baseline.has_favourable_class:
        code = old.classes.index(baseline.pos_label)
        return changes | {"gained": (now == code) & (was != code), "lost": (was == code) & (now != code)}
    return changes | {f"to {label}": (now == code) & (was != code) for code, label in enumerate(old.classes)}


def _paired_limits(old: AuditData, new: AuditData, report: AuditResult, tail: float) -> dict[str, Interval]:
    paired = PairedTables.from_sample(old.sample, old.predicted, new.predicted, len(old.classes), tail)
    limits = {}
    if report.has_labels:
        limits["accuracy"] = paired.accuracy(balanced=False)
        limits["balanced_accuracy"] = paired.accuracy(balanced=True)
    favourable = report.pos_label if report.has_favourable_class else None
    criteria = {"gap": get_criterion(report.constraint).of_class(favourable), "impact_ratio": IMPACT_RATIO}
    for figure in paired_figures(report):
        limits[figure] = paired.disparity(
            RateDefinitions.from_criterion(criteria[figure], old.classes, report.pos_label),
            report._exclusion,
            as_ratio=figure == "impact_ratio",
            assume_group_only=report.assume_group_only,
        )
    return limits


def _paired_distance_limits(
    old: AuditData, new: AuditData, old_report: AuditResult, new_report: AuditResult, tail: float
) -> dict[str, Interval]:
    """Paired on the shares above each model's own quantiles, and widened by what lies between those."""
    if not paired_figures(old_report):
        return {}
    old_levels = np.searchsorted(quantile_cuts(old.predicted), old.predicted)
    new_levels = np.searchsorted(quantile_cuts(new.predicted), new.predicted)
    n_levels = max(old_levels.max(), new_levels.max(), 1) + 1
    paired = PairedTables.from_sample(old.sample, old_levels, new_levels, n_levels, tail)
    shares_above = RateDefinitions.overall(np.ones((1, 1))).above(n_levels)
    low, high = paired.disparity(
        shares_above, old_report._exclusion, assume_group_only=old_report.assume_group_only
    )
    old_missed = np.fmax(old_report.gap - largest_gap(paired.first.rate_values(shares_above)), 0)
    new_missed = np.fmax(new_report.gap - largest_gap(paired.second.rate_values(shares_above)), 0)
    return {"gap": (low - old_missed, high + new_missed)}


def _unpaired_limits(figure: str, old_report: AuditResult, new_report: AuditResult, tail: float) -> Interval:
    """From the far ends of the two intervals, rescaled from their own tail to this one."""
    old = old_report._figure(figure)
    new = new_report._figure(figure)
    difference = new.value - old.value
    scale = special.ndtri(tail) / special.ndtri(TAIL)
    low = difference + scale * (new.low - old.high - difference)
    high = difference + scale * (new.high - old.low - difference)
    return low, high
