"""An audit's tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from .._report import Table
from ._findings import Findings
from ._wording import criterion_name

#: With more classes than this, a table for each would make the page too long to open. ``by_class`` has all.
MAX_CLASS_TABLES = 20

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
RESTS_ON = {"selection_rate": "count", "mean_prediction": "count", "tpr": "positives", "fpr": "negatives"}
_COUNTS = ("count", "selected", "positives")


def tables(report: Findings) -> Iterator[Table]:
    if len(report.gaps) > 1:
        gaps = report.gaps.rename(index=criterion_name, columns={"low": "gap_low", "high": "gap_high"})
        yield Table("The gap by each criterion (95% intervals in brackets)", gaps, {"gap": "gap"})
    if len(report.by_attribute) > 1:
        for (name, table), unknown in zip(
            report.by_attribute.items(), report.unknown.to_numpy(), strict=True
        ):
            by = name if isinstance(name, str) else f"column {name}"
            yield from _tables_of(report, table, by, report.pos_label, *unknown)
    yield from _tables_of(
        report, report.by_group, "group", report.pos_label, report.n_unknown, report._unknown_mean
    )
    others = [label for label in report.by_class if label != report.pos_label]
    for label in others if 2 <= len(others) < MAX_CLASS_TABLES else []:
        for table in _tables_of(report, report.by_class[label], "group", label, 0, 0):
            yield replace(table, folded=True)
    if report.by_threshold is not None:
        caption = "If rows with at least each score were selected"
        yield Table(caption, report.by_threshold.rename(index="{:.4g}".format), _THRESHOLDS, folded=True)


def _tables_of(
    report: Findings, frame: pd.DataFrame, by: str, label: Any, n_unknown: float, unknown_mean: float
) -> Iterator[Table]:
    def table(caption: str, headings: Mapping[str, str]) -> Table:
        return Table(caption, frame, headings, _COUNTS, RESTS_ON)

    unknown = {"count": n_unknown, "selection_rate": unknown_mean, "mean_prediction": unknown_mean}
    footer = {"(unknown)": unknown} if n_unknown else {}
    if report.task == "regression":
        yield replace(table(f"Predictions by {by}", _AMOUNTS), footer=footer)
        return
    rest = " against the rest" if len(report.by_class) > 2 else " as the positive one"
    positive = f", with class {label}{rest}"
    yield replace(table(f"Selection by {by}{positive}", _SELECTION), footer=footer)
    if "tpr" in frame:
        yield table(f"Errors by {by}{positive}", _ERRORS)
    if "mean_score" in frame:
        yield table(f"Scores by {by}", _SCORES)
