"""An audit's charts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._data import SMALL_CELL
from .._report import COLOURS, Chart, Line, LineChart, Span, SpanChart, printable
from . import _wording
from ._findings import Findings
from ._status import Requirement

#: A picture shows this many groups: those that the findings cite, and the largest. The tables have all.
MAX_PICTURED = 24
#: A point of a calibration curve rests on at least this many rows.
MIN_BIN = 10


def charts(report: Findings) -> list[Chart]:
    return list(_amount_pictures(report) if report.task == "regression" else _rate_pictures(report))


def _rate_pictures(report: Findings) -> Iterable[Chart]:
    table, requirement = _pictured(report), Requirement(report.tolerance, report.min_ratio)
    yield _gap_picture(report)
    note = "Each group's selection rate over the highest. Bars are 95% intervals." + _rule(
        "minimum", report.min_ratio
    )
    ratios = [
        span._replace(tone=requirement.ratio_status((span.low, span.high)) or span.tone)
        for span in _spans(table, "impact_ratio", "count")
    ]
    yield SpanChart("Impact ratio", note + _some(report, table), ratios, report.min_ratio)
    shares = {
        "selection_rate": ("count", "of all rows"),
        "tpr": ("positives", "among rows that are in it"),
        "fpr": ("negatives", "among rows that are not in it"),
    }
    for kind, (size, among) in shares.items():
        if kind in table:
            note = f"The share given class {printable(report.pos_label)}, {among}.{_some(report, table)}"
            yield SpanChart(_wording.RATE_NAMES[kind].capitalize(), note, _spans(table, kind, size))
    if report.by_threshold is not None and len(report.by_threshold) > 1:
        yield _threshold_picture(report, report.by_threshold)
    if report.calibration is not None:
        yield from _calibration_picture(report, report.calibration)


def _amount_pictures(report: Findings) -> Iterable[Chart]:
    table = _pictured(report)
    yield _gap_picture(report)
    quantiles = table[["prediction_median", "prediction_p10", "prediction_p90"]].to_numpy()
    spans = [Span(name, *row) for name, row in zip(_names(table), quantiles, strict=True)]
    note = "Each group's median, and the range of its middle 80%." + _some(report, table)
    yield SpanChart("Predictions", note, spans, start=None)
    if report.has_labels:
        spans = [
            Span(name, e, min(e, 0), max(e, 0))
            for name, e in zip(_names(table), table["mean_error"], strict=True)
        ]
        yield SpanChart("Mean error", "Above 0, the group's predictions are too high.", spans, rule=0)


def _gap_picture(report: Findings) -> Chart:
    status = Requirement(report.tolerance, None).gap_status(report.gap_interval) or ""
    spans = [
        Span(_wording.criterion_name(name), gap, low, high, status * (name == report.constraint))
        for name, gap, low, high in report.gaps.itertuples()
    ]
    note = "The largest difference between two groups. Bars are 95% intervals."
    note += _rule(f"tolerance for {_wording.criterion_name(report.constraint)}", report.tolerance)
    return SpanChart("Gap", note, spans, report.tolerance)


def _threshold_picture(report: Findings, table: pd.DataFrame) -> Chart:
    x, band = table.index.to_numpy(), (table["gap_low"].to_numpy(), table["gap_high"].to_numpy())
    lines = [Line(f"{_wording.criterion_name(report.constraint)} gap", x, table["gap"], band)]
    beside = "accuracy" if report.has_labels else "selection_rate"
    lines += [Line(column.replace("_", " "), x, table[column]) for column in (beside, "impact_ratio")]
    cut, note = report._score_cut, "If rows with at least each score were selected."
    note += "" if cut is None else f" The dashed line is the least score selected here, {cut:.4g}."
    return LineChart(
        "Other thresholds", note, "threshold", lines, [] if cut is None else [([cut, cut], None)]
    )


def _calibration_picture(report: Findings, bins: pd.DataFrame) -> Iterable[Chart]:
    table = report.by_group.nlargest(len(COLOURS), "count")
    lines = []
    for name, label in zip(_names(table), table.index, strict=True):
        own = bins[bins.index.isin([label]) & (bins["count"] >= MIN_BIN)]
        if len(own) > 1:
            lines.append(Line(name, own["mean_score"], own["observed_rate"]))
    if lines:
        ends = [0, min(max(line.x.max() for line in lines), max(line.y.max() for line in lines))]
        ends[0] = min(ends[1], *(line.x.min() for line in lines))
        note = f"The share of rows in class {printable(report.pos_label)} at each score. Calibrated scores "
        note += f"follow the dashed line.{_some(report, table)}"
        yield LineChart("Calibration", note, "score", lines, [(ends, ends)])


def _pictured(report: Findings) -> pd.DataFrame:
    table, pairs = report.by_group, (report.gap_pair, report.established_pair, report.ratio_pair)
    is_cited = table.index.isin([group for pair in pairs if pair for group in (pair.higher, pair.lower)])
    return table.iloc[np.sort(np.lexsort((-table["count"], ~is_cited))[:MAX_PICTURED])]


def _spans(table: pd.DataFrame, column: str, size: str) -> list[Span]:
    rows = table[[column, f"{column}_low", f"{column}_high", size]].to_numpy()
    return [
        Span(name, value, low, high, "small" * bool(n < SMALL_CELL))
        for name, (value, low, high, n) in zip(_names(table), rows, strict=True)
    ]


def _names(table: pd.DataFrame) -> list[str]:
    return [_wording.group_name(label, table.index.names) for label in table.index]


def _some(report: Findings, table: pd.DataFrame) -> str:
    n_groups = len(report.by_group)
    return "" if len(table) == n_groups else f" {len(table)} of the {n_groups} groups are drawn."


def _rule(name: str, value: float | None) -> str:
    return "" if value is None else f" The dashed line is the {name}, {value:g}."
