"""A log followed over time: each period's figures, the alarm, and whether the latest periods breach."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data import Codes, Floats, Label
from .._stats import Breach, Difference, Requirement, covariance_over_time, first_breach
from ._audit_data import group_index, stacked
from ._contrast import Contrast
from ._disparities import Pair, disparity_frame, overall_status, worst_by

#: The chance of ever raising a false alarm, which the groupings and the requirements share.
FALSE_ALARM_RATE = 0.05
#: If the last period alone is inconclusive, this many are pooled: a quarter, where periods are months.
N_POOLED_PERIODS = 3


class Timeline(NamedTuple):
    """What periods add to a report."""

    by_period: pd.DataFrame | None = None
    rates_by_period: pd.DataFrame | None = None
    alarm: Label = None
    alarm_pair: Pair | None = None
    alarm_grouping: int | None = None
    latest_periods: list[Label] | None = None
    latest_status: str | None = None


def follow_periods(contrasts: Sequence[Contrast]) -> Timeline:
    """The leading groupings give the figures. All of them count for the statuses and the alarm."""
    data = contrasts[0].data
    if data.periods is None:
        return Timeline()
    index = data.periods.categories.rename("period")
    period_rows = _rows_by_period(data.periods)
    histories = [[contrast.take(rows) for rows in period_rows] for contrast in contrasts]
    leading = [contrast for contrast in contrasts if contrast.is_leading]
    by_period = _period_table(histories, leading[0].grouping).set_axis(index)
    means = {}
    for contrast in leading:
        by_group = [period.mean_by_group() for period in histories[contrast.grouping]]
        means[contrast.data.groups.names[0]] = pd.DataFrame(
            by_group, index, group_index(contrast.data.groups)
        ).T
    timeline = Timeline(by_period.assign(alarm=False), stacked(means).T)

    limits = contrasts[0].options._limits
    if not limits:
        return timeline
    n_latest, latest_status = _latest_status(contrasts, period_rows, by_period["status"].iloc[-1])
    timeline = timeline._replace(latest_periods=index[-n_latest:].tolist(), latest_status=latest_status)

    level = FALSE_ALARM_RATE / (len(limits) * len(contrasts))
    first = len(index)
    for contrast, history in zip(contrasts, histories, strict=True):
        for figure in limits:
            breach = _first_breach(contrast, history, figure, level)
            if breach is not None and breach.period < first:
                first = breach.period
                difference = Difference(np.nan, breach.rate_id, breach.higher, breach.lower)
                timeline = timeline._replace(
                    by_period=by_period.assign(alarm=np.arange(len(index)) >= first),
                    alarm=index.tolist()[first],
                    alarm_pair=contrast.named_pair(figure, difference),
                    alarm_grouping=contrast.grouping,
                )
    return timeline


def _rows_by_period(periods: pd.Categorical) -> list[Codes]:
    order = np.argsort(periods.codes, kind="stable")
    return np.split(order, np.searchsorted(periods.codes[order], np.arange(1, len(periods.categories))))


def _period_table(histories: Sequence[Sequence[Contrast]], first_leading: int) -> pd.DataFrame:
    """From each grouping's contrast in each period."""
    periods = histories[-1]
    rows = []
    positions = []
    for history in histories:
        for position, period in enumerate(history):
            rows += period.disparity_rows(period.disparity_figures)
            positions += [position] * len(period.disparity_figures)
    disparities = disparity_frame(rows).assign(period=positions)

    table = pd.DataFrame({"count": [period.data.n_rows for period in periods]})
    if periods[0].data.classes:
        table["selection_rate"] = [period.overall_mean() for period in periods]
    table = table.join(worst_by(disparities[disparities["grouping"] >= first_leading], "period"))
    statuses = disparities.groupby("period")["status"]
    return table.assign(status=[overall_status(own, periods[0].options) for _, own in statuses])


def _latest_status(
    contrasts: Sequence[Contrast], period_rows: Sequence[Codes], last_status: str
) -> tuple[int, str | None]:
    """How many of the latest periods are judged together, and their status."""
    if last_status != "inconclusive":
        return 1, last_status
    latest = period_rows[-N_POOLED_PERIODS:]
    rows = np.concatenate(latest)
    statuses = [status for contrast in contrasts for status in contrast.take(rows).projected_statuses(1)]
    return len(latest), overall_status(statuses, contrasts[0].options)


def _first_breach(whole: Contrast, history: Sequence[Contrast], figure: str, level: float) -> Breach | None:
    data = whole.data
    clusters = data.sample.clusters

    @cache
    def covariance(rate_id: int, group: int) -> Floats:
        assert clusters is not None and data.periods is not None
        in_rate, values = whole.row_values(figure, rate_id)
        in_group = data.rows.membership @ np.eye(data.groups.n_groups)[group]
        weights = data.frequencies.weights * in_rate * in_group
        return covariance_over_time(data.periods.codes.astype(np.intp), clusters, weights, values)

    limit = whole.options._limits[figure]
    return first_breach(
        [period.disparities[figure] for period in history],
        Requirement(max_gap=limit) if figure == "gap" else Requirement(min_ratio=limit),
        level,
        reference=None if figure == "gap" else whole.reference,
        covariance_over_time=None if clusters is None else covariance,
    )
