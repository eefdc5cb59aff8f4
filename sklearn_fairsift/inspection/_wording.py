"""What an audit calls its groups, rates and tables, and its title, overall figures and notes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._criteria import get_criterion
from .._data import SMALL_CELL
from .._report import Figure, number, numbers, printable
from .._stats import Interval
from ._findings import MIN_PEOPLE, Comparison, Findings, View

RATE_NAMES = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "prediction": "prediction",
    "mean": "mean",
}
#: A sentence names this many groups or tables, and counts the rest.
MAX_NAMED = 10
#: A ratio moves far with each selected row, if a group has no more than this.
HANDFUL = 5
#: The index of the table of overlapping columns.
_STACKED = ["column", "group"]


def group_name(label: Any, columns: Any) -> str:
    """A group for a sentence or a legend. A bare number says little, so it gets its column's name."""
    if list(columns) == _STACKED:
        return printable("{}={}".format(*label))
    parts = [
        printable(part if isinstance(part, str) else f"{column}={part}" if column else f"group {part}")
        for part, column in zip(label if len(columns) > 1 else [label], columns, strict=True)
    ]
    return f"({', '.join(parts)})" if len(parts) > 1 else parts[0]


def criterion_name(constraint: str) -> str:
    return constraint.replace("_", " ")


def gap_name(report: Findings) -> str:
    if report.task == "regression":
        return "gap between means" if report.controls else "gap between predictions"
    return f"{criterion_name(report.constraint)} gap"


def view_name(report: Findings, view: View) -> str:
    """What a table is by."""
    if view.name is None:
        return listed([view_name(report, each) for each in report.views[:-1]])
    if isinstance(view.name, str) and view.name:
        return printable(view.name)
    return "group" if len(report.views) == 1 else f"column {view.name}"


def by(report: Findings, view: View) -> str:
    """Names the table, if there are several."""
    return f" by {view_name(report, view)}" * (len(report.views) > 1)


def leading_view(report: Findings) -> View:
    """The table that sets a pass or a failure, and otherwise the one in which the most is established."""
    if report.status in ("fail", "pass") or all(view.established_pair is None for view in report.views):
        return report.deciding_view
    return max(report.views, key=lambda view: np.nan_to_num(view.gap_interval[0]))


def shown_views(report: Findings) -> list[View]:
    """Each attribute alone and then the intersections, or else all the overlapping columns as one table."""
    if report.intersectional or len(report.views) == 1:
        return report.views
    same = "by_class", "gap_pair", "established_pair", "ratio_pair"
    whole = replace(report.deciding_view, **{name: getattr(report, name) for name in same})
    return [
        replace(
            whole, name="each column", table=report.by_group, n_unknown=0, ratio_status=None, reference=None
        )
    ]


def listed(names: list[Any]) -> str:
    *others, last = [
        *map(printable, names[:MAX_NAMED]),
        *[f"{len(names) - MAX_NAMED} more"] * (len(names) > MAX_NAMED),
    ]
    return f"{', '.join(others)} and {last}" if others else last


def interval(ends: Interval) -> str:
    return "95% interval {} to {}".format(*numbers(*ends))


def rate_name(rate: str, label: Any, n_classes: int) -> str:
    return RATE_NAMES[rate] + f" of class {printable(label)}" * (n_classes > 2 or label not in (None, 1))


def parts(view: View, pair: Comparison) -> tuple[str, str, str]:
    """The rate, and the group in which it is higher and the one in which it is lower."""
    higher, lower = (group_name(group, view.table.index.names) for group in (pair.higher, pair.lower))
    return rate_name(pair.rate, pair.label, len(view.by_class)), higher, lower


def is_thin(view: View, pair: Comparison, *, as_ratio: bool = False) -> bool:
    """Whether few rows of one of the two groups set the figure, which then should not lead."""
    table = view.by_class.get(pair.label, view.table)
    both = table[table.index.isin([pair.higher, pair.lower])]
    is_few = both[{"tpr": "positives", "fpr": "negatives"}.get(pair.rate, "count")] < SMALL_CELL
    if as_ratio and "selected" in both:
        is_few |= both["selected"].between(1, HANDFUL)
    return bool(is_few.any())


def title(report: Findings) -> str:
    subject = report.model_name or ("amounts" if report.task == "regression" else "decisions")
    at = "" if report.threshold is None else f" at a threshold of {report.threshold:.4g},"
    return printable(f"Audit of {subject}{at} on {size(report)}")


def size(report: Findings) -> str:
    clusters = "" if report.n_clusters is None else f" of {report.n_clusters:,} clusters"
    if report.intersectional:
        return f"{report.n_rows:,} rows{clusters} in {len(report.by_group)} groups"
    return f"{report.n_rows:,} rows{clusters}, by each of {len(report.views)} columns"


def figures(report: Findings) -> Iterator[Figure]:
    """The gap and the ratio are the leading table's. Where few rows set one, its limit stands first."""
    if report.task == "regression" and report.has_labels:
        yield Figure("R²", number(report.r2), "always predicting the mean gives 0")
    elif report.has_labels:
        majority = f"always predicting the most common class gives {report.majority_rate:.3f}"
        yield Figure(
            "Accuracy", number(report.accuracy), f"{report.balanced_accuracy:.3f} balanced; {majority}"
        )
    view = leading_view(report)
    yield _gap_figure(report, view)
    if np.isfinite(report.chance_gap) and view.table is report.by_group:
        yield Figure("Chance gap", number(report.chance_gap), "typical of a fair model at these cell sizes")
    if view.ratio_pair is not None:
        name = ("Adjusted impact ratio" if report.controls else "Impact ratio") + by(report, view)
        of = "of the means" if report.task == "regression" else f"for class {report.pos_label}"
        value, context = number(view.impact_ratio), f"{of}; {interval(view.impact_ratio_interval)}"
        if is_thin(view, view.ratio_pair, as_ratio=True):
            context = f"{context}; the lowest seen, {value}, rests on few rows"
            value = f"at most {number(view.impact_ratio_interval[1])}"
        yield Figure(name, value, context + f"; raw {number(view.raw_impact_ratio)}" * bool(report.controls))
    if report.by_period is not None and report.status is not None:
        alarm = "none" if report.alarm is None else str(report.alarm)
        yield Figure(
            "Alarm", alarm, f"the first period with an established breach, of {len(report.by_period)}"
        )
    if report.leakage is not None:
        criterion = get_criterion(report.constraint)
        given = ", within the class compared" if criterion.positive_only else ", given the label"
        scale = (
            f"nats about the groups{given * criterion.needs_labels}; {report.max_leakage:.3f} gives them away"
        )
        yield Figure("Leakage", number(report.leakage), scale)
    elif report._why_no_leakage:
        yield Figure("Leakage", "n/a", report._why_no_leakage)


def _gap_figure(report: Findings, view: View) -> Figure:
    name, measure = (
        ("Adjusted gap" if report.controls else "Gap") + by(report, view),
        criterion_name(report.constraint),
    )
    if report.task == "regression":
        measure = "difference of means" if report.controls else "Kolmogorov-Smirnov distance"
    if view.gap_pair is None:
        return Figure(name, "n/a", "no two groups can be compared")
    value, context = number(view.gap), f"{measure}; {interval(view.gap_interval)}"
    if is_thin(view, view.gap_pair):
        context = f"{context}; the widest seen, {value}, rests on few rows"
        value = "uncertain" if view.established_pair is None else f"at least {number(view.gap_interval[0])}"
    return Figure(name, value, context + f"; raw {number(view.raw_gap)}" * bool(report.controls))


def notes(report: Findings) -> Iterator[str]:
    tables = [table for view in report.views for table in (view.table, *view.by_class.values())]
    if any(table["small"].any() for table in tables):
        yield f"* marks a small cell: the figure rests on under {SMALL_CELL} rows."
    if any(table["withheld"].any() for table in tables if "withheld" in table):
        yield f"A mean of amounts or scores over fewer than {MIN_PEOPLE} people is withheld."
    if report.min_cell_size > 1:
        yield f"Rates that rest on under {report.min_cell_size} rows are left out of gaps and ratios."
    if report.min_group_share > 0:
        least = f"{100 * report.min_group_share:g}%"
        yield f"Groups with under {least} of the rows are shown, and left out of gaps and ratios."
    if len(report.left_out) > MAX_NAMED:
        names = (group_name(group, report.by_group.index.names) for group in report.left_out)
        yield f"Groups with a rate left out: {', '.join(names)}."
    for view in report.views if report.intersectional else [report.deciding_view]:
        if view.gap_pair is not None and view.gap > 0:
            rate, higher, lower = parts(view, view.gap_pair)
            kind = (
                "distance between the predictions for"
                if rate == "prediction"
                else f"difference in {rate} between"
            )
            yield f"The gap{by(report, view)} is the {kind} {higher} and {lower}."
        if view.ratio_pair is not None and view.impact_ratio != 1:
            rate, higher, lower = parts(view, view.ratio_pair)
            yield f"The impact ratio{by(report, view)} is the {rate} for {lower} over that for {higher}."
    if report.task != "regression" and not report.has_favourable_class:
        yield "No class is known to be favourable, so each has its own ratios. Name one with pos_label."
    yield from missing_value_notes(report.missing_values)
    if report.is_weighted:
        yield "Rates are weighted. Counts are of rows."
    if report.n_folds:
        yield f"Each row was predicted by a copy of the model fitted without it, in {report.n_folds} folds."


def missing_value_notes(missing_values: Mapping[Any, Mapping[str, int]]) -> Iterator[str]:
    for name, counts in missing_values.items():
        values = [
            f"{repr(value) if value else 'empty'} ({count:,})" for value, count in sorted(counts.items())
        ]
        where = f" in {name}" if isinstance(name, str) else ""
        yield f"Taken as missing{where}: {', '.join(values)}."
