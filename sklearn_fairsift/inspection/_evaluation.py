"""From the checked rows to a report. Every audit, and each candidate of a comparison, goes this way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._criteria import CONSTRAINTS, DEMOGRAPHIC_PARITY
from .._data import UNKNOWN, Floats
from .._stats import chance_gap, rows_needed
from ._audit_data import AuditData, group_index
from ._audit_report import AuditReport
from ._classification import ClassificationContrast, accuracies
from ._contrast import Contrast
from ._disparities import disparity_frame, overall_status
from ._options import AuditOptions
from ._periods import follow_periods
from ._regression import RegressionContrast, r2
from ._scores import score_tables
from ._summary import Grouping


def evaluate(
    data: AuditData, options: AuditOptions, rng: np.random.Generator, scores: Floats | None = None
) -> AuditReport:
    """The ``scores`` are for the favourable class or, if there is none, a column for each class."""
    if not data.classes:
        return _evaluate_regression(data, options)
    return _evaluate_classification(data, options, rng, scores)


def _evaluate_classification(
    data: AuditData, options: AuditOptions, rng: np.random.Generator, scores: Floats | None
) -> AuditReport:
    whole = ClassificationContrast.from_options(data, options)
    contrasts = whole.by_grouping()
    options = replace(options, constraint=whole.criterion.name, pos_label=data.classes[whole.positive])
    if scores is None:
        report = _report(data, options, contrasts)
    else:
        tables = score_tables(contrasts, scores if scores.ndim == 1 else scores[:, whole.positive])
        report = replace(
            _report(data, options, contrasts, tables.by_group),
            by_threshold=tables.by_threshold,
            calibration=tables.calibration,
            _score_cut=tables.cut,
        )
    if report.gap_pair is not None:
        rates = [contrast.gap_rates() for contrast in contrasts if contrast.is_leading]
        report = replace(report, chance_gap=chance_gap(rates, rng))
    if data.true is not None:
        report = replace(report, **accuracies(contrasts[0].data)._asdict())
    return replace(
        report, has_favourable_class=whole.is_favourable, selection_rate=contrasts[0].overall_mean()
    )


def _evaluate_regression(data: AuditData, options: AuditOptions) -> AuditReport:
    data = data.take(np.argsort(data.predicted))  # each grouping's distances and quantiles then sort quickly
    contrasts = RegressionContrast.from_options(data, options).by_grouping()
    report = _report(data, replace(options, constraint=DEMOGRAPHIC_PARITY.name), contrasts)
    return report if data.true is None else replace(report, r2=r2(data))


def _report(
    data: AuditData,
    options: AuditOptions,
    contrasts: Sequence[Contrast],
    score_columns: Sequence[pd.DataFrame] = (),
) -> AuditReport:
    """What decisions and continuous outcomes share."""
    rates = _rate_frame(contrasts)
    disparities = disparity_frame(
        row for contrast in contrasts for row in contrast.disparity_rows(_figures(contrast))
    )
    views = [_grouping(contrast, options, rates, disparities, score_columns) for contrast in contrasts]
    timeline = follow_periods(contrasts)

    def status_on(growth: float) -> str | None:
        statuses = [status for contrast in contrasts for status in contrast.projected_statuses(growth)]
        return overall_status(statuses, options)

    is_open = overall_status(disparities["status"], options) == "inconclusive" and timeline.alarm is None
    controls = data.controls
    return AuditReport(
        **vars(options),
        task="classification" if data.classes else "regression",
        outcome_name=data.outcome_name,
        has_labels=data.true is not None,
        is_weighted=data.frequencies.is_weighted,
        n_rows=data.n_rows,
        n_clusters=data.n_clusters,
        n_unknown=round(data.frequencies.counts[data.groups.codes == UNKNOWN].sum()),
        missing_values=data.groups.missing_values,
        controls=[] if controls is None else [*controls.levels, *controls.numbers],
        numeric_controls=[] if controls is None else list(controls.numbers),
        views=views,
        rows_needed=rows_needed(data.n_rows, status_on) if is_open else None,
        by_period=timeline.by_period,
        rates_by_period=timeline.rates_by_period,
        alarm=timeline.alarm,
        alarm_pair=timeline.alarm_pair,
        alarm_view=None if timeline.alarm_grouping is None else views[timeline.alarm_grouping],
        latest_periods=timeline.latest_periods,
        latest_status=timeline.latest_status,
    )


def _figures(contrast: Contrast) -> list[str]:
    """The gap under the other constraints is only reported overall."""
    return [figure for figure in contrast.disparities if contrast.is_leading or figure not in CONSTRAINTS]


def _rate_frame(contrasts: Sequence[Contrast]) -> pd.DataFrame:
    """A row for each grouping, class and group."""
    labels = np.array(contrasts[0].data.classes or [None], dtype=object)
    parts = []
    for contrast in contrasts:
        groups = np.fromiter(contrast.data.groups.labels, dtype=object)
        keys = {"grouping": np.array(contrast.grouping), "label": labels[:, None], "group": groups}
        columns = keys | contrast.group_columns()
        shape = (len(labels), len(groups))
        parts.append({name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()})
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _grouping(
    contrast: Contrast,
    options: AuditOptions,
    rates: pd.DataFrame,
    disparities: pd.DataFrame,
    score_columns: Sequence[pd.DataFrame],
) -> Grouping:
    groups = contrast.data.groups
    unknown = contrast.take(np.flatnonzero(groups.codes == UNKNOWN))
    return Grouping(
        name=None if groups.attributes else groups.names[0],
        reference=None if contrast.reference is None else groups.labels[contrast.reference],
        from_probabilities=groups.probabilities is not None,
        n_unknown=unknown.data.n_rows,
        unknown_mean=unknown.overall_mean(),
        _index=group_index(groups),
        _rates=rates[rates["grouping"] == contrast.grouping],
        _disparities=disparities[disparities["grouping"] == contrast.grouping],
        _score_columns=score_columns[contrast.grouping] if score_columns else None,
        _options=options,
        _outcome_name=contrast.data.outcome_name,
    )
