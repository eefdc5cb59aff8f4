"""An audit's charts: the overview, then each attribute alone, then the intersections."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._data import SMALL_CELL
from .._report import COLOURS, Block, Chart, Charts, Heading, Line, LineChart, Span, SpanChart
from ._findings import Findings, View
from ._tables import RESTS_ON
from ._wording import RATE_NAMES, criterion_name, gap_name, group_name, listed, shown_views, view_name

#: A chart shows this many groups: those that the findings cite, and the largest. The tables have all.
MAX_PICTURED = 24
#: A point of a calibration curve rests on at least this many rows.
MIN_BIN = 10

_AMONG = {
    "selection_rate": "of all rows",
    "tpr": "among rows that are in it",
    "fpr": "among rows that are not in it",
}


def charts(report: Findings) -> Iterator[Block]:
    """A section for each kind of chart that there is."""
    sections = [("How the groups differ", _overview(report)), ("Over time", _trends(report))]
    sections += [(f"By {view_name(report, view)}", _by_group(report, view)) for view in shown_views(report)]
    for heading, found in [*sections, ("Scores", _scores(report))]:
        if own := list(found):
            yield from (Heading(heading), Charts(own))


def _overview(report: Findings) -> Iterator[Chart]:
    worst = sorted(report.views, key=lambda view: -np.nan_to_num(view.gap_interval[0]))[:MAX_PICTURED]
    views = report.views if report.intersectional else worst

    def spans(figure: str, status: str) -> Iterator[Span]:
        for view in views:
            for column, suffix, tone in (
                _raw_and_adjusted(f"raw_{figure}", figure) if report.controls else [(figure, "", "")]
            ):
                low, high = getattr(view, f"{column}_interval")
                name = f"by {view_name(report, view)}{suffix}"
                yield Span(name, getattr(view, column), low, high, tone or getattr(view, status) or "")

    note = "Bars are 95% intervals." + _some(len(views), len(report.views), "columns")
    note += f" Adjusted figures allow for {listed(report.controls)}." if report.controls else ""
    title, about = gap_name(report).capitalize(), f"The largest difference between two groups. {note}"
    yield SpanChart(
        title,
        about + _rule("tolerance", report.tolerance),
        list(spans("gap", "gap_status")),
        report.tolerance,
    )
    if any(view.ratio_pair is not None for view in views):
        ratios = list(spans("impact_ratio", "ratio_status"))
        yield SpanChart(
            "Lowest impact ratio", note + _rule("minimum", report.min_ratio), ratios, report.min_ratio
        )
    if len(report.gaps) > 1:
        others = [Span(criterion_name(name), *figures) for name, *figures in report.gaps.itertuples()]
        where = f"By {view_name(report, views[-1])}." if report.intersectional else "In the worst column."
        yield SpanChart("The gap by each criterion", where, others)


def _trends(report: Findings) -> Iterator[Chart]:
    table, rates = report.by_period, report.rates_by_period
    if table is None or rates is None or len(table) < 2:
        return
    x, labels = np.arange(len(table)), list(map(str, table.index))
    alarm = [([x[table["alarm"]][0]] * 2, None)] if table["alarm"].any() else []
    marked = f" The upright line marks the alarm, in {report.alarm}." * bool(alarm)
    # A period of a few rows, such as the first days of a month, would set the scale with its noise.
    is_drawn = table["count"] >= min(SMALL_CELL * len(report.by_group), table["count"].median() / 4)
    table, rates = table[is_drawn].reindex(table.index), rates[is_drawn].reindex(table.index)
    marked += " A period with few rows is in the table only." * (not is_drawn.all())
    figures = [(gap_name(report), "gap", "tolerance", report.tolerance)]
    figures += [("impact ratio", "impact_ratio", "minimum", report.min_ratio)] * ("impact_ratio" in table)
    for name, column, word, limit in [each for each in figures if each[3] is not None] or figures:
        line = Line(name, x, table[column], (table[f"{column}_low"], table[f"{column}_high"]))
        note = f"Each period alone, with its 95% interval.{_rule(word, limit)}{marked}"
        guides: list[Any] = [*alarm, *[(None, [limit, limit])] * (limit is not None)]
        yield LineChart(name.capitalize(), note, "period", [line], guides, labels)
    largest = np.sort(np.argsort(-report.by_group["count"].to_numpy())[: len(COLOURS)])
    names = _names(report.by_group)
    title = "Mean" if report.task == "regression" else f"Selection rate of class {report.pos_label}"
    note = "Each group in each period." + _some(len(largest), len(names)) + marked
    yield LineChart(
        title, note, "period", [Line(names[g], x, rates.iloc[:, g]) for g in largest], alarm, labels
    )


def _by_group(report: Findings, view: View) -> Iterator[Chart]:
    pairs = view.gap_pair, view.established_pair, view.ratio_pair
    is_cited = view.table.index.isin([group for pair in pairs if pair for group in (pair.higher, pair.lower)])
    rows = np.sort(np.lexsort((-view.table["count"], ~is_cited))[:MAX_PICTURED])
    table, some = view.table.iloc[rows], _some(len(rows), len(view.table))
    prefix = "adjusted_" * bool(report.controls)
    if report.task == "regression":
        quantiles = table[["prediction_median", "prediction_p10", "prediction_p90"]].to_numpy()
        spans = [Span(name, *row) for name, row in zip(_names(table), quantiles, strict=True)]
        yield SpanChart(
            "Spread", f"Each group's median, and the range of its middle 80%.{some}", spans, start=None
        )
        note = f"Bars are 95% intervals.{some}"
        yield SpanChart(
            "Mean", note, _spans(table, "mean_prediction", "adjusted_mean" * bool(prefix)), start=None
        )
        if report.has_labels:
            yield SpanChart(
                "Mean error", f"Above 0, predictions are too high. {note}", _spans(table, "mean_error"), 0
            )
            yield SpanChart("Mean absolute error", note, _spans(table, "mae"))
        return
    base = "the highest" if report.intersectional else "the highest in its column, or the reference"
    if view.reference is not None:
        base = f"that of {group_name(view.reference, table.index.names)}"
    note = f"Each group's selection rate over {base}. Bars are 95% intervals.{some}"
    note += _rule("minimum", report.min_ratio)
    is_either = len(view.by_class) == 2 and not report.has_favourable_class
    for label in view.by_class if is_either else [report.pos_label]:
        spans = _spans(
            view.by_class[label].iloc[rows], "impact_ratio", f"{prefix}impact_ratio" * bool(prefix)
        )
        spans = [span._replace(tone=span.tone or _ratio_tone(span, view, report.min_ratio)) for span in spans]
        yield SpanChart(
            "Impact ratio" + f" of class {label}" * (not report.has_favourable_class),
            note,
            spans,
            report.min_ratio,
        )
    for kind, among in _AMONG.items():
        if kind in table:
            note = f"The share given class {report.pos_label}, {among}.{some}"
            yield SpanChart(
                RATE_NAMES[kind].capitalize(), note, _spans(table, kind, (prefix + kind) * bool(prefix))
            )


def _scores(report: Findings) -> Iterator[Chart]:
    table, bins, cut = report.by_threshold, report.calibration, report._score_cut
    if table is not None and len(table) > 1:
        x = table.index.to_numpy()
        lines = [Line(gap_name(report), x, table["gap"], (table["gap_low"], table["gap_high"]))]
        beside = "accuracy" if report.has_labels else "selection_rate", "impact_ratio"
        lines += [Line(column.replace("_", " "), x, table[column]) for column in beside if column in table]
        note = (
            "If rows with at least each score were selected"
            + ", without the controls" * bool(report.controls)
            + "."
        )
        note += "" if cut is None else f" The dashed line is the least score selected here, {cut:.4g}."
        yield LineChart(
            "Other thresholds", note, "threshold", lines, [([cut, cut], None)] * (cut is not None)
        )
    if bins is not None:
        largest, bins = report.by_group.nlargest(len(COLOURS), "count"), bins[bins["count"] >= MIN_BIN]
        curves = zip(
            _names(largest), (bins[bins.index.isin([label])] for label in largest.index), strict=True
        )
        if lines := [
            Line(name, own["mean_score"], own["observed_rate"]) for name, own in curves if len(own) > 1
        ]:
            ends = [min(line.x.min() for line in lines), max(line.x.max() for line in lines)]
            note = (
                f"The share of rows in class {report.pos_label} at each score. Calibrated scores follow the "
            )
            note += f"dashed line.{_some(len(lines), len(report.by_group))}"
            yield LineChart("Calibration", note, "score", lines, [(ends, ends)])


def _spans(table: pd.DataFrame, column: str, adjusted: str = "") -> list[Span]:
    """Each group's figure and, if a column of them is named, its adjusted figure under it."""
    kinds = _raw_and_adjusted(column, adjusted) if adjusted else [(column, "", "")]
    return [
        Span(
            name + suffix,
            row[c],
            row[f"{c}_low"],
            row[f"{c}_high"],
            "small" if row[RESTS_ON.get(column, "count")] < SMALL_CELL else tone,
        )
        for name, row in zip(_names(table), table.to_dict("records"), strict=True)
        for c, suffix, tone in kinds
    ]


def _raw_and_adjusted(raw: str, adjusted: str) -> list[tuple[str, str, str]]:
    """Each one's column, the end of its name, and its tone."""
    return [(raw, ", raw", "raw"), (adjusted, ", adjusted", "")]


def _ratio_tone(span: Span, view: View, least: float | None) -> str:
    """A group's colour never says more than its table's status."""
    if least is None or view.ratio_status is None or (span.low >= least and view.ratio_bound < least):
        return ""
    return (
        "pass"
        if span.low >= least
        else "fail"
        if span.high < least and view.ratio_status == "fail"
        else "inconclusive"
    )


def _names(table: pd.DataFrame) -> list[str]:
    return [group_name(label, table.index.names) for label in table.index]


def _some(n_drawn: int, n_all: int, things: str = "groups") -> str:
    return f" {n_drawn} of the {n_all} {things} are drawn." * (n_drawn < n_all)


def _rule(name: str, value: float | None) -> str:
    return "" if value is None else f" The dashed line is the {name}, {value:g}."
