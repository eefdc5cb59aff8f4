"""What a report calls its groups, rates and tables, and the facts about it that its templates word."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from .._criteria import get_criterion
from .._data import SMALL_CELL, Groups, Label
from .._report import MAX_NAMED, Wording, listed, printable
from ._audit_data import MAX_UNMATCHED_SHARE, MIN_PEOPLE, group_index
from ._disparities import Pair
from ._result import AuditResult
from ._summary import Grouping

RATE_NAMES = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
}
#: The column that counts the rows behind each figure.
RESTS_ON = {"selection_rate": "count", "mean_prediction": "count", "tpr": "positives", "fpr": "negatives"}
#: A ratio moves far with each selected row, if a group has no more than this.
MAX_FEW_SELECTED = 5

#: What a table or a chart is of: one grouping, or all the overlapping columns together.
Shown = Grouping | AuditResult


def group_name(label: Label, columns: Iterable[Label]) -> str:
    """A group for a sentence or a legend. A bare number says little, so it gets its column's name."""
    columns = list(columns)
    if columns == ["column", "group"]:  # overlapping columns
        return printable("{}={}".format(*label))
    if len(columns) > 1:
        parts = (group_name(part, [column]) for part, column in zip(label, columns, strict=True))
        return f"({', '.join(parts)})"
    if isinstance(label, str):
        return printable(label)
    return printable(f"{columns[0]}={label}" if columns[0] else f"group {label}")


def group_names(groups: Groups) -> list[str]:
    columns = group_index(groups).names
    return [group_name(label, columns) for label in groups.labels]


def criterion_name(constraint: str) -> str:
    return constraint.replace("_", " ")


def rate_name(rate: str, label: Label, n_classes: int) -> str:
    if n_classes <= 2 and label == 1:
        return RATE_NAMES[rate]
    return f"{RATE_NAMES[rate]} of class {printable(label)}"


def gap_name(report: AuditResult) -> str:
    if report.task == "regression":
        return f"gap in {'mean' if report.controls else 'the distribution of'} {report.outcome_name}"
    return f"{criterion_name(report.constraint)} gap"


def ratio_name(report: AuditResult) -> str:
    return f"ratio of mean {report.outcome_name}" if report.task == "regression" else "impact ratio"


def capitalised(text: str) -> str:
    """A user's name in it keeps its own case."""
    return text[:1].upper() + text[1:]


def view_name(report: AuditResult, view: Shown) -> str:
    """What a table is by."""
    if isinstance(view, AuditResult):
        return "each column"
    if view.name is None:
        return listed(view_name(report, column) for column in report.views[:-1])
    if isinstance(view.name, str) and view.name:
        return printable(view.name)
    return "group" if len(report.views) == 1 else f"column {view.name}"


def by(report: AuditResult, view: Grouping) -> str:
    """Names the table, if there are several."""
    return f" by {view_name(report, view)}" if len(report.views) > 1 else ""


def shown_views(report: AuditResult) -> Sequence[Shown]:
    """Each column alone and then the intersections, or else all the overlapping columns as one table."""
    return report.views if len(report._leading) == 1 else [report]


def headline_view(report: AuditResult) -> Grouping:
    """The view that sets the status or, if none was asked for, the one in which the most is established."""
    if report.status is not None or all(view.established_pair is None for view in report.views):
        return report.deciding_view
    return surest_view(report)


def surest_view(report: AuditResult) -> Grouping:
    return max(report.views, key=lambda view: np.nan_to_num(view.gap_interval[0]))


def in_words(view: Grouping, pair: Pair) -> Pair:
    """The pair with the names of its rate and its groups."""
    higher, lower = (group_name(group, view.table.index.names) for group in (pair.higher, pair.lower))
    if view.by_class:
        rate = rate_name(pair.rate, pair.label, len(view.by_class))
    else:
        rate = f"mean {view._outcome_name}" if pair.rate == "mean" else view._outcome_name
    return Pair(printable(rate), pair.label, higher, lower)


def rests_on_few_rows(view: Grouping, figure: str) -> bool:
    """Whether one of the two groups that set the figure has few rows, or for a ratio few selected."""
    pair = view._figure(figure).pair
    if pair is None:
        return False
    table = view.by_class.get(pair.label, view.table)
    in_pair = [group in (pair.higher, pair.lower) for group in table.index]
    is_few = table[RESTS_ON.get(pair.rate, "count")].to_numpy() < SMALL_CELL
    if figure == "impact_ratio" and "selected" in table:
        is_few |= table["selected"].between(1, MAX_FEW_SELECTED).to_numpy()
    return bool(is_few[in_pair].any())


def wording(name: str, **more_names: object) -> Wording:
    """The template of that name, which can use the names in this module."""
    functions: list[Callable[..., object]] = [
        by,
        gap_name,
        get_criterion,
        group_name,
        in_words,
        ratio_name,
        rests_on_few_rows,
        view_name,
    ]
    names: dict[str, object] = {function.__name__: function for function in functions}
    constants = {
        "RATE_NAMES": RATE_NAMES,
        "SMALL_CELL": SMALL_CELL,
        "MIN_PEOPLE": MIN_PEOPLE,
        "MAX_NAMED": MAX_NAMED,
        "MAX_UNMATCHED_SHARE": MAX_UNMATCHED_SHARE,
    }
    return Wording(__package__, name, names | constants | more_names)


PAGE = wording("page")


def missing_value_notes(missing_values: Mapping[Label, Mapping[str, int]]) -> list[str]:
    return PAGE.statements("missing_values", missing_values)


def outside_notes(tolerance: float | None, min_ratio: float | None) -> list[str]:
    return PAGE.statements("outside", min_ratio, tolerance)
