"""An audit's charts: the overview, then each column alone, then the intersections."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from .._data import SMALL_CELL, Codes
from .._report import COLOURS, Block, Chart, Charts, Heading, Line, LineChart, ReferenceLine, Span, SpanChart
from .._stats import RATE_KINDS
from ._disparities import DISPARITY_FIGURES
from ._names import (
    RATE_NAMES,
    RESTS_ON,
    Shown,
    capitalised,
    criterion_name,
    gap_name,
    group_name,
    ratio_name,
    shown_views,
    view_name,
    wording,
)
from ._result import AuditResult
from ._summary import Grouping

#: A chart shows this many groups: those that the findings cite, and the largest. The tables have all.
MAX_DRAWN = 24
#: A point of a calibration curve rests on at least this many rows.
MIN_BIN_ROWS = 10

note = wording("charts").text


def charts(report: AuditResult) -> Iterator[Block]:
    """A section for each kind of chart that there is."""
    sections = [("How the groups differ", _overview(report)), ("Over time", _trends(report))]
    sections += [(f"By {view_name(report, view)}", _by_group(report, view)) for view in shown_views(report)]
    sections.append(("Scores", _scores(report)))
    for heading, section in sections:
        if drawn := list(section):
            yield Heading(heading)
            yield Charts(drawn)


def figure_title(report: AuditResult, figure: str) -> str:
    return capitalised(gap_name(report) if figure == "gap" else ratio_name(report))


def _overview(report: AuditResult) -> Iterator[Chart]:
    views = report.views
    if not report.intersectional:
        views = sorted(views, key=lambda view: -np.nan_to_num(view.gap_interval[0]))[:MAX_DRAWN]
    for figure in DISPARITY_FIGURES:
        if all(view._figure(figure).pair is None for view in views):
            continue
        spans = []
        for view in views:
            name = f"by {view_name(report, view)}"
            if report.controls:
                raw = view._figure(f"raw_{figure}")
                spans.append(Span(f"{name}, raw", raw.value, raw.low, raw.high, "raw"))
                name += ", adjusted"
            row = view._figure(figure)
            spans.append(Span(name, row.value, row.low, row.high, row.status or ""))
        about = note("overview", report, figure, len(views))
        yield SpanChart(figure_title(report, figure), about, spans, report._limits.get(figure))
    if len(report.gaps) > 1:
        spans = [Span(criterion_name(name), *figures) for name, *figures in report.gaps.itertuples()]
        yield SpanChart("The gap by each criterion", note("criteria", report), spans)


def _trends(report: AuditResult) -> Iterator[Chart]:
    table = report.by_period
    if table is None or report.rates_by_period is None or len(table) < 2:
        return
    x = np.arange(len(table))
    labels = list(map(str, table.index))
    alarm = [ReferenceLine(x=[position, position]) for position in x[table["alarm"]][:1]]
    # A period of a few rows, such as the first days of a month, would set the scale with its noise.
    is_drawn = table["count"] >= min(SMALL_CELL * len(report.by_group), table["count"].median() / 4)
    drawn = table[is_drawn].reindex(table.index)
    for figure in report._limits or [figure for figure in DISPARITY_FIGURES if figure in table]:
        title = figure_title(report, figure)
        line = Line(
            figure.replace("_", " "), x, drawn[figure], drawn[f"{figure}_low"], drawn[f"{figure}_high"]
        )
        guides = list(alarm)
        if figure in report._limits:
            guides.append(ReferenceLine(y=[report._limits[figure]] * 2))
        about = note("figure_by_period", report, figure, is_drawn.all())
        yield LineChart(title, about, "period", [line], guides, labels)

    rates = report.rates_by_period[is_drawn].reindex(table.index)
    largest = np.sort(np.argsort(-report.by_group["count"].to_numpy())[: len(COLOURS)])
    names = _names(report.by_group)
    lines = [Line(names[group], x, rates.iloc[:, group]) for group in largest]
    title = f"Mean {report.outcome_name}" if report.task == "regression" else "Selection rate"
    about = note("groups_by_period", report, len(lines), is_drawn.all())
    yield LineChart(title, about, "period", lines, alarm, labels)


def _by_group(report: AuditResult, view: Shown) -> Iterator[Chart]:
    table = view.table if isinstance(view, Grouping) else view.by_group
    pairs = filter(None, [view.gap_pair, view.established_pair, view.ratio_pair])
    is_cited = table.index.isin([group for pair in pairs for group in (pair.higher, pair.lower)])
    rows = np.sort(np.lexsort((-table["count"], ~is_cited))[:MAX_DRAWN])
    some = note("some", len(rows), len(table))
    if report.task == "regression":
        drawn = _regression_charts(report, table.iloc[rows])
    else:
        drawn = _classification_charts(report, view, rows)
    for chart in drawn:
        yield replace(chart, note=f"{chart.note} {some}".strip())


def _regression_charts(report: AuditResult, table: pd.DataFrame) -> Iterator[SpanChart]:
    quantiles = table[["prediction_median", "prediction_p10", "prediction_p90"]].to_numpy()
    spreads = [Span(name, *row) for name, row in zip(_names(table), quantiles, strict=True)]
    yield SpanChart(f"Spread of {report.outcome_name}", note("spread"), spreads, start=None)
    means = _spans(table, "mean_prediction", "adjusted_mean")
    yield SpanChart(f"Mean {report.outcome_name}", note("intervals"), means, start=None)
    if report.has_labels:
        yield SpanChart("Mean error", note("mean_error"), _spans(table, "mean_error"), rule=0)
        yield SpanChart("Mean absolute error", note("intervals"), _spans(table, "mae"))


def _classification_charts(report: AuditResult, view: Shown, rows: Codes) -> Iterator[SpanChart]:
    table = view.by_class[report.pos_label].iloc[rows]
    reference = None
    if isinstance(view, Grouping) and view.reference is not None:
        reference = group_name(view.reference, table.index.names)
    shows_both = len(view.by_class) == 2 and not report.has_favourable_class
    for label in view.by_class if shows_both else [report.pos_label]:
        spans = _spans(view.by_class[label].iloc[rows], "impact_ratio", "adjusted_impact_ratio")
        spans = [span._replace(tone=span.tone or _ratio_tone(span, view, report.min_ratio)) for span in spans]
        title = "Impact ratio" if report.has_favourable_class else f"Impact ratio of class {label}"
        yield SpanChart(title, note("ratio", report, reference), spans, report.min_ratio)
    for kind in RATE_KINDS:
        if kind in table:
            spans = _spans(table, kind, f"adjusted_{kind}")
            yield SpanChart(RATE_NAMES[kind].capitalize(), note("rate", report, kind), spans)


def _scores(report: AuditResult) -> Iterator[Chart]:
    table = report.by_threshold
    if table is not None and len(table) > 1:
        x = table.index.to_numpy()
        lines = [Line(gap_name(report), x, table["gap"], table["gap_low"], table["gap_high"])]
        for column in ("accuracy" if report.has_labels else "selection_rate", "impact_ratio"):
            if column in table:
                lines.append(Line(column.replace("_", " "), x, table[column]))
        guides = [] if report._score_cut is None else [ReferenceLine(x=[report._score_cut] * 2)]
        yield LineChart("Other thresholds", note("thresholds", report), "threshold", lines, guides)
    if report.calibration is None:
        return
    bins = report.calibration[report.calibration["count"] >= MIN_BIN_ROWS]
    largest = report.by_group.nlargest(len(COLOURS), "count")
    curves = []
    for name, label in zip(_names(largest), largest.index, strict=True):
        own = bins[bins.index.isin([label])]
        if len(own) > 1:
            curves.append(Line(name, own["mean_score"], own["observed_rate"]))
    if curves:
        scores = np.concatenate([curve.x for curve in curves])
        ends = [np.nanmin(scores), np.nanmax(scores)]
        about = note("calibration", report, len(curves))
        yield LineChart("Calibration", about, "score", curves, [ReferenceLine(ends, ends)])


def _spans(table: pd.DataFrame, column: str, adjusted: str = "") -> list[Span]:
    """Each group's figure and, if the table has the ``adjusted`` column, that figure under it."""
    spans = []
    for name, values in zip(_names(table), table.to_numpy(np.float64), strict=True):
        row = dict(zip(table.columns.tolist(), values, strict=True))
        tone = "small" if row[RESTS_ON.get(column, "count")] < SMALL_CELL else ""
        if adjusted in table:
            spans.append(span_of(f"{name}, raw", row, column, tone or "raw"))
            spans.append(span_of(f"{name}, adjusted", row, adjusted, tone))
        else:
            spans.append(span_of(name, row, column, tone))
    return spans


def span_of(name: str, row: Mapping[str, float], column: str, tone: str) -> Span:
    return Span(name, row[column], row[f"{column}_low"], row[f"{column}_high"], tone)


def _ratio_tone(span: Span, view: Shown, min_ratio: float | None) -> str:
    """A group's colour never says more than its table's status."""
    status = view._figure("impact_ratio").status
    if not min_ratio or status is None:
        return ""
    max_ratio = 1 / min_ratio  # a ratio to a reference can be over 1
    if min_ratio <= span.low and span.high <= max_ratio:
        return "" if view.ratio_bound < min_ratio else "pass"
    is_outside = span.high < min_ratio or span.low > max_ratio
    return "fail" if is_outside and status == "fail" else "inconclusive"


def _names(table: pd.DataFrame) -> list[str]:
    return [group_name(label, table.index.names) for label in table.index]
