"""An audit's tables as cells of text, shared by its printed form and its page."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from .._data import SMALL_CELL
from ._findings import Findings
from ._markup import printable
from ._wording import criterion_name

_SELECTION = {
    "count": "rows",
    "selected": "selected",
    "selection_rate": "selection rate",
    "impact_ratio": "impact ratio",
}
_ERRORS = {
    "positives": "positives",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "tpr": "TPR",
    "fpr": "FPR",
}
_SCORES = {
    "mean_score": "mean score",
    "above_median": "above median",
    "auc": "AUC",
    "calibration_error": "calibration error",
}
_AMOUNTS = {
    "count": "rows",
    "mean_prediction": "mean prediction",
    "mean_true": "mean true value",
    "mean_error": "mean error",
    "mae": "MAE",
    "rmse": "RMSE",
}
_THRESHOLDS = {
    "selection_rate": "selection rate",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "gap": "gap",
    "impact_ratio": "impact ratio",
}
#: The rows behind each figure that is marked when they are few.
_RESTS_ON = {"selection_rate": "count", "mean_prediction": "count", "tpr": "positives", "fpr": "negatives"}
_COUNTS = ("count", "selected", "positives")


class TextTable(NamedTuple):
    """A caption, a header and rows. The first ``n_names`` columns name the row."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    n_names: int

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = "<" * self.n_names + ">" * (len(widths) - self.n_names)
        return "\n".join(
            [self.caption, *("  ".join(map("{:{}{}}".format, line, sides, widths)) for line in lines)]
        )


def text_table(caption: str, table: pd.DataFrame, headings: Mapping[str, str]) -> TextTable:
    """Those of the columns in ``headings`` that the table has, each with its interval if it has one."""
    shown = [column for column in headings if column in table]
    names = [printable(name or "group") for name in table.index.names]
    rows = [
        [*map(printable, label if len(names) > 1 else [label]), *(_cell(row, column) for column in shown)]
        for label, row in zip(table.index, table.to_dict("records"), strict=True)
    ]
    return TextTable(caption, [*names, *(headings[column] for column in shown)], rows, len(names))


def gap_table(report: Findings) -> list[TextTable]:
    if len(report.gaps) == 1:
        return []
    gaps = report.gaps.rename(index=criterion_name, columns={"low": "gap_low", "high": "gap_high"})
    return [text_table("The gap by each criterion (95% intervals in brackets)", gaps, {"gap": "gap"})]


def group_tables(report: Findings) -> list[TextTable]:
    """The tables by the intersections."""
    return _tables_of(
        report, report.by_group, "group", report.pos_label, report.n_unknown, report._unknown_mean
    )


def attribute_tables(report: Findings) -> list[TextTable]:
    """The tables by each attribute alone, if there are several."""
    tables = []
    for (name, table), unknown in zip(report.by_attribute.items(), report.unknown.to_numpy(), strict=True):
        by = name if isinstance(name, str) else f"column {name}"
        tables += _tables_of(report, table, printable(by), report.pos_label, *unknown)
    return tables if len(report.by_attribute) > 1 else []


def class_tables(report: Findings, labels: Iterable[Any]) -> list[TextTable]:
    """The tables by group with each of these classes as the positive one."""
    return [
        table
        for label in labels
        for table in _tables_of(report, report.by_class[label], "group", label, 0, 0)
    ]


def threshold_table(report: Findings) -> list[TextTable]:
    if report.by_threshold is None:
        return []
    caption = "If rows with at least each score were selected"
    return [text_table(caption, report.by_threshold.rename(index="{:.4g}".format), _THRESHOLDS)]


def _tables_of(
    report: Findings, table: pd.DataFrame, by: str, label: Any, n_unknown: float, unknown_mean: float
) -> list[TextTable]:
    if report.task == "regression":
        tables = [text_table(f"Predictions by {by}", table, _AMOUNTS)]
    else:
        rest = " against the rest" if len(report.by_class) > 2 else " as the positive one"
        positive = f", with class {printable(label)}{rest}"
        tables = [text_table(f"Selection by {by}{positive}", table, _SELECTION)]
        if "tpr" in table:
            tables.append(text_table(f"Errors by {by}{positive}", table, _ERRORS))
        if "mean_score" in table:
            tables.append(text_table(f"Scores by {by}", table, _SCORES))
    if n_unknown:
        first = tables[0]
        cells = {"rows": f"{n_unknown:,.0f}"}
        cells |= dict.fromkeys(("selection rate", "mean prediction"), _number(unknown_mean))
        figures = [cells.get(heading, "") for heading in first.header[first.n_names :]]
        first.rows.append(["(unknown)", *[""] * (first.n_names - 1), *figures])
    return tables


def _cell(row: dict[str, Any], column: str) -> str:
    value, n_rows = row[column], row.get(_RESTS_ON.get(column, ""), SMALL_CELL)
    if isinstance(value, str):
        return value
    mark = " *" if n_rows < SMALL_CELL else ""
    if pd.isna(value):
        return f"no rows{mark}" if n_rows == 0 else "n/a"
    if column in _COUNTS:
        return f"{value:,.0f}"
    if f"{column}_low" in row:
        return f"{value:.3f} [{row[f'{column}_low']:.3f}, {row[f'{column}_high']:.3f}]{mark}"
    return _number(value) + mark


def _number(value: float) -> str:
    """Three decimals, unless the size of a score or an amount calls for fewer or more."""
    return (
        f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2g}" if 0 < abs(value) < 5e-4 else f"{value:.3f}"
    )
