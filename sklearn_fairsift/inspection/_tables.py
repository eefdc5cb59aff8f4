"""An audit's tables."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from .._data import Label
from .._report import Limits, ReportTable, listed, whole_number
from ._disparities import DISPARITY_FIGURES
from ._names import RESTS_ON, Shown, capitalised, criterion_name, shown_views, view_name
from ._result import AuditResult
from ._summary import COUNTS, QUARTILES, Grouping

#: With more classes than this, a table for each would make the page too long to open. ``by_class`` has all.
MAX_CLASS_TABLES = 20

_TESTS = ["shortfall", "z", "p_value"]
_FORMATS = dict.fromkeys([*COUNTS, "shortfall"], whole_number) | {
    "z": "{:z.2f}".format,
    "p_value": lambda p: "<0.001" if p < 0.001 else f"{p:.3f}",
}
_HEADINGS = {
    **QUARTILES,
    "p_value": "p-value",
    "count": "rows",
    "balanced_accuracy": "balanced",
    "mean_true": "mean true value",
    "unmatched_share": "share with no counterpart",
    "adjusted_tpr": "adjusted TPR",
    "adjusted_fpr": "adjusted FPR",
} | {name: name.upper() for name in ("tpr", "fpr", "npv", "auc", "mae", "rmse")}


def headings(*columns: str) -> dict[str, str]:
    return {column: _HEADINGS.get(column, column.replace("_", " ")) for column in columns}


def limits_of(tolerance: float | None, min_ratio: float | None) -> dict[str, Limits]:
    """What the requirement accepts in each column of gaps or ratios."""
    limits = {}
    if tolerance is not None:
        limits["gap"] = Limits(high=tolerance)
    if min_ratio:
        ratios = ["impact_ratio", "raw_impact_ratio", "adjusted_impact_ratio"]
        limits |= dict.fromkeys(ratios, Limits(min_ratio, 1 / min_ratio))
    return limits


def tables(report: AuditResult) -> Iterator[ReportTable]:
    limits = limits_of(report.tolerance, report.min_ratio)
    if len(report.views) > 1 or report.controls:
        yield replace(_overview(report), limits=limits)
    if len(report.gaps) > 1:
        gaps = report.gaps.rename(index=criterion_name, columns={"low": "gap_low", "high": "gap_high"})
        caption = "The gap by each criterion"
        if report.views[-1].name is None:
            caption += f", by {view_name(report, report.views[-1])}"
        yield ReportTable(f"{caption} (95% intervals in brackets)", gaps, headings("gap"))
    if report.by_period is not None:
        periods = report.by_period.assign(alarm=report.by_period["alarm"].map({True: "raised", False: ""}))
        columns = ["count", "selection_rate", *DISPARITY_FIGURES]
        if report.status is not None:
            columns += ["status", "alarm"]
        yield ReportTable("Each period alone", periods, headings(*columns), limits=limits)
    for view in shown_views(report):
        by_group = _regression_tables if report.task == "regression" else _classification_tables
        yield from by_group(report, view)
    if report.by_threshold is not None:
        caption = "If rows with at least each score were selected"
        if report.controls:
            caption += ", without the controls"
        thresholds = report.by_threshold.rename(index="{:.4g}".format)
        columns = ["selection_rate", "accuracy", "balanced_accuracy", *DISPARITY_FIGURES]
        yield ReportTable(caption, thresholds, headings(*columns), limits=limits, folded=True)


def _overview(report: AuditResult) -> ReportTable:
    shown: dict[str, str] = {}
    for figure, heading in headings(*DISPARITY_FIGURES).items():
        if figure == "gap" or any(view.ratio_pair for view in report.views):
            if report.controls:
                shown |= {f"raw_{figure}": f"raw {heading}", figure: f"adjusted {heading}"}
            else:
                shown[figure] = heading
    records = []
    for view in report.views:
        record: dict[str, object] = {"status": view.status or ""}
        for row in map(view._figure, shown):
            record |= row.columns()
        records.append(record)
    if report.status is not None:
        shown["status"] = "status"
    frame = pd.DataFrame(records, pd.Index([view_name(report, view) for view in report.views], name="by"))
    return ReportTable("The figures of each table (95% intervals in brackets)", frame, shown)


def _regression_tables(report: AuditResult, view: Shown) -> Iterator[ReportTable]:
    name = report.outcome_name
    columns = ["count", "mean_prediction", "prediction_median", "impact_ratio", *_raw_tests(report)]
    yield replace(_group_table(report, view, capitalised(name), columns), footer=_unknown_row(view))
    if report.controls:
        yield _adjusted_table(report, view, ["adjusted_mean", "adjusted_impact_ratio", *_TESTS])
    yield _group_table(report, view, f"Share of each quartile of {name}", list(QUARTILES))
    if report.has_labels:
        yield _group_table(report, view, "Errors", ["mean_true", "mean_error", "mae", "rmse"])


def _raw_tests(report: AuditResult) -> list[str]:
    """With controls, the tests are of the adjusted figures, and stand beside those."""
    return [] if report.controls else _TESTS


def _classification_tables(report: AuditResult, view: Shown) -> Iterator[ReportTable]:
    """The other classes have tables only if none is known to be favourable."""
    others = []
    if not report.has_favourable_class and len(view.by_class) <= MAX_CLASS_TABLES:
        others = [label for label in view.by_class if label != report.pos_label]
    selection = ["count", "selected", "selection_rate", "impact_ratio", *_raw_tests(report)]
    yield replace(_group_table(report, view, "Selection", selection), footer=_unknown_row(view))
    for label in others:
        yield _group_table(report, view, "Selection", selection, label)
    if report.controls:
        yield _adjusted_table(report, view, ["adjusted_selection_rate", "adjusted_impact_ratio", *_TESTS])
    if report.has_labels:
        errors = ["positives", "accuracy", "balanced_accuracy", "tpr", "fpr"]
        yield _group_table(report, view, "Errors", errors)
        for label in others if len(others) > 1 else []:  # of two classes, one's errors give the other's
            yield replace(_group_table(report, view, "Errors", errors, label), folded=True)
        if report.controls:
            yield _adjusted_table(report, view, ["adjusted_tpr", "adjusted_fpr"])
        yield _group_table(report, view, "Predictive values", ["precision", "npv"])
    if report.by_threshold is not None:
        yield _group_table(report, view, "Scores", ["mean_score", "above_median", "auc", "calibration_error"])


def _group_table(
    report: AuditResult, view: Shown, title: str, columns: list[str], label: Label = None
) -> ReportTable:
    label = report.pos_label if label is None else label
    caption = f"{title} by {view_name(report, view)}"
    if label is None:
        frame = view.table if isinstance(view, Grouping) else view.by_group
    else:
        frame = view.by_class[label]
        role = "against the rest" if len(view.by_class) > 2 else "as the positive one"
        caption += f", with class {label} {role}"
    named = {
        "mean_prediction": f"mean {report.outcome_name}",
        "prediction_median": f"median {report.outcome_name}",
        "adjusted_mean": f"adjusted mean {report.outcome_name}",
    }
    shown = {column: named.get(column, heading) for column, heading in headings(*columns).items()}
    return ReportTable(caption, frame, shown, _FORMATS, RESTS_ON, limits_of(None, report.min_ratio))


def _adjusted_table(report: AuditResult, view: Shown, columns: list[str]) -> ReportTable:
    if any(grouping.table["unmatched_share"].any() for grouping in report.views):
        columns = [*columns, "unmatched_share"]
    table = _group_table(report, view, "Adjusted figures", columns)
    return replace(table, caption=f"{table.caption}, allowing for {listed(report.controls)}")


def _unknown_row(view: Shown) -> dict[str, dict[str, float]]:
    if not isinstance(view, Grouping) or not view.n_unknown:
        return {}
    mean = view.unknown_mean
    return {"(unknown)": {"count": view.n_unknown, "selection_rate": mean, "mean_prediction": mean}}
