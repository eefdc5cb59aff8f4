"""An audit's tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from .._report import Table
from ._findings import Findings, View
from ._wording import criterion_name, listed, shown_views, view_name

#: With more classes than this, a table for each would make the page too long to open. ``by_class`` has all.
MAX_CLASS_TABLES = 20
#: The rows behind each figure that is marked when they are few.
RESTS_ON = {"selection_rate": "count", "mean_prediction": "count", "tpr": "positives", "fpr": "negatives"}

_COUNTS = ("count", "selected", "positives", "unmatched")
_HEADINGS = {
    "count": "rows",
    "balanced_accuracy": "balanced",
    "mean_true": "mean true value",
    "unmatched": "rows with no counterpart",
    "adjusted_tpr": "adjusted TPR",
    "adjusted_fpr": "adjusted FPR",
} | {name: name.upper() for name in ("tpr", "fpr", "npv", "auc", "mae", "rmse")}


def headings(columns: str) -> dict[str, str]:
    return {column: _HEADINGS.get(column, column.replace("_", " ")) for column in columns.split()}


def tables(report: Findings) -> Iterator[Table]:
    if len(report.views) > 1 or report.controls:
        yield _overview(report)
    if len(report.gaps) > 1:
        gaps = report.gaps.rename(index=criterion_name, columns={"low": "gap_low", "high": "gap_high"})
        of = f", by {view_name(report, report.views[-1])}" * (len(report.views) > 1 and report.intersectional)
        yield Table(f"The gap by each criterion{of} (95% intervals in brackets)", gaps, headings("gap"))
    if report.by_period is not None:
        periods = report.by_period.assign(alarm=report.by_period["alarm"].map({True: "raised", False: ""}))
        columns = "count selection_rate gap impact_ratio" + " status alarm" * (report.status is not None)
        yield Table("Each period alone", periods, headings(columns))
    for view in shown_views(report):
        yield from _tables_of(report, view)
    if report.by_threshold is not None:
        frame, columns = report.by_threshold, "selection_rate accuracy balanced_accuracy gap impact_ratio"
        caption = "If rows with at least each score were selected" + ", without the controls" * bool(
            report.controls
        )
        yield Table(caption, frame.rename(index="{:.4g}".format), headings(columns), folded=True)


def _overview(report: Findings) -> Table:
    names = ["gap", *["impact_ratio"] * any(view.ratio_pair is not None for view in report.views)]
    names = [prefix + name for name in names for prefix in (["raw_", ""] if report.controls else [""])]
    lines = [
        {"status": view.status or ""}
        | {
            name + end: value
            for name in names
            for end, value in zip(
                ("", "_low", "_high"), (getattr(view, name), *getattr(view, f"{name}_interval")), strict=True
            )
        }
        for view in report.views
    ]
    frame = pd.DataFrame(lines, pd.Index([view_name(report, view) for view in report.views], name="by"))
    shown = headings(" ".join(names) + " status" * (report.status is not None))
    if report.controls:
        shown |= {name: f"adjusted {shown[name]}" for name in names[1::2]}
    return Table("The figures of each table (95% intervals in brackets)", frame, shown)


def _tables_of(report: Findings, view: View) -> Iterator[Table]:
    def table(what: str, columns: str, label: Any = report.pos_label, **options: Any) -> Table:
        rest = " against the rest" if len(view.by_class) > 2 else " as the positive one"
        caption = f"{what} by {view_name(report, view)}" + f", with class {label}{rest}" * (label is not None)
        return Table(
            caption, view.by_class.get(label, view.table), headings(columns), _COUNTS, RESTS_ON, **options
        )

    def adjusted(columns: str) -> Table:
        own = table("Raw and adjusted figures", f"{columns} unmatched")
        return replace(own, caption=f"{own.caption}, allowing for {listed(report.controls)}")

    unknown = {"count": view.n_unknown} | dict.fromkeys(
        ("selection_rate", "mean_prediction"), view.unknown_mean
    )
    footer: Mapping[str, Any] = {"(unknown)": unknown} if view.n_unknown else {}
    if report.task == "regression":
        yield table(
            "Predictions" if report.has_labels else "Amounts",
            "count mean_prediction mean_true",
            footer=footer,
        )
        if report.has_labels:
            yield table("Errors", "mean_error mae rmse")
        if report.controls:
            yield adjusted("mean_prediction adjusted_mean adjusted_impact_ratio")
        return
    selection, errors = (
        "count selected selection_rate impact_ratio",
        "positives accuracy balanced_accuracy tpr fpr",
    )
    others = [
        label
        for label in view.by_class
        if label != report.pos_label and len(view.by_class) <= MAX_CLASS_TABLES
    ]
    yield table("Selection", selection, footer=footer)
    if len(others) > 1 or not report.has_favourable_class:
        yield from (
            table("Selection", selection, label, folded=report.has_favourable_class) for label in others
        )
    if report.controls:
        yield adjusted("selection_rate adjusted_selection_rate impact_ratio adjusted_impact_ratio")
    if report.has_labels:
        yield table("Errors", errors)
        yield from (table("Errors", errors, label, folded=True) for label in others if len(others) > 1)
        if report.controls:
            yield adjusted("tpr adjusted_tpr fpr adjusted_fpr")
        yield table("Predictive values", "precision npv")
    if "mean_score" in view.table:
        yield table("Scores", "mean_score above_median auc calibration_error")
