"""An audit's report: the order of its page, its overall figures, and its JSON."""

import inspect
from collections.abc import Iterator

import numpy as np

from .._report import (
    Block,
    Facts,
    Figure,
    Figures,
    Heading,
    JsonValues,
    Listing,
    Method,
    Note,
    Report,
    Title,
    Verdict,
    listed,
    number,
)
from ._charts import charts
from ._disparities import DISPARITY_FIGURES
from ._names import PAGE, by, capitalised, headline_view, ratio_name, view_name
from ._result import AuditResult
from ._summary import Summary
from ._tables import tables
from ._verdict import audit_verdict


class AuditReport(AuditResult, Report):
    """What :func:`~sklearn_fairsift.audit` or :func:`~sklearn_fairsift.audit_predictions` found.

    It prints as text, and shows itself in a notebook. Intervals are 95% ones. A figure that cannot be
    measured, such as the accuracy without labels, is NaN. With several sensitive columns, the figures are
    those of the intersections or, under ``intersectional=False``, of the worst column. With ``controls`` they
    are the adjusted ones. The options that it was made with are attributes too.

    Attributes
    ----------
    status : {"pass", "fail", "inconclusive"} or None
        ``"pass"`` if the whole interval is within ``tolerance`` or above ``min_ratio``, and ``"fail"`` if
        none of it is, or if there is an ``alarm``. The worst of the requirements and of the ``views`` counts.
        None if no requirement was given.
    rows_needed : int or None
        If inconclusive, about how many more rows would decide it. None if more rows are unlikely to.
    gap : float
        The largest difference between two groups in a rate that ``constraint`` compares. For a continuous
        outcome, the largest Kolmogorov-Smirnov distance or, with controls, the largest difference of means.
    impact_ratio : float
        The lowest rate at which a group is given ``pos_label``, over the highest. With a ``reference``, only
        the pairs that include it count. NaN unless ``has_favourable_class``. For a continuous outcome, the
        ratio of the means.
    median_gap : float
        For a continuous outcome, the largest difference between two groups' medians, without controls.
    gap_interval, impact_ratio_interval : tuple of float
        Intervals for the true values. That of the gap starts at 0 unless some difference is more than noise.
    gaps : DataFrame
        The ``gap``, with its ``low`` and ``high`` limit, for each constraint that these rows can measure.
        The false positive rate is listed only if it is the constraint.
    chance_gap : float
        The median gap that a perfectly fair classifier would show with cells of these sizes.
    gap_pair, ratio_pair : named tuple or None
        What sets the gap, and the ratio: the ``rate``, the class ``label``, and the groups with the
        ``higher`` and the ``lower`` value.
    established_pair : named tuple or None
        The same for the lower end of the gap's interval, or None if that is 0. Where a small cell sets the
        gap, this is often another pair.
    gap_bound, ratio_bound : float
        With probabilities of groups, the worst values that they allow, which a pass must clear.
    raw_gap, raw_impact_ratio : float
        With controls, the figures without them. Each has its ``_interval`` too.
    left_out, uncovered : list
        The groups with a rate that rests on too few rows to compare, and those of them that
        ``min_group_share`` does not excuse. The latter rule out a pass.
    views : list
        Each sensitive column alone, and then the intersections. Each has its ``name`` (None for the
        intersections), its ``table``, and its own ``status``, figures, intervals and pairs.
    deciding_view : view
        The one that sets the status.
    n_rows, n_unknown, n_unmatched : int
        The number of rows, of those whose group is unknown, and of those with no counterpart in the controls.
    missing_values : dict
        For each sensitive column, the values that were taken as missing, with their counts. ``""`` stands for
        nulls and empty text.
    accuracy, balanced_accuracy, majority_rate, r2 : float
        Over all the rows. ``majority_rate`` is the accuracy of always predicting the most common class, and
        ``r2`` is for a regressor.
    selection_rate : float
        The share of all the rows that are given ``pos_label``.
    outcome_name : str
        What the report calls the outcome. A continuous one has its column's name, if it has one.
    model_details : dict of str
        If the model is or holds one of this package's estimators: its inner model, its settings, and what it
        does with the group.
    threshold : float or None
        The score for ``pos_label`` at which the model decides, if it has a threshold. With
        ``selection_rate``, the least score that is selected.
    leakage : float or None
        What fresh probes read about the groups from the embedding, in nats, within the classes that
        ``constraint`` compares. The embedding is the output of ``transform``, or what the last step of a
        Pipeline or the members of an ensemble receive. None if there is none.
    max_leakage : float
        The leakage of an embedding that gives every row's group away.
    by_group : DataFrame
        A row for each group, with ``pos_label`` as the positive class. :ref:`audit_columns` lists its
        columns.
    by_attribute, by_class : dict of DataFrame
        The same for each sensitive column alone, and with each class as the positive one.
    unknown : DataFrame
        For each sensitive column, the ``count`` of rows in which it is unknown, and their ``selection_rate``
        or ``mean_prediction``.
    by_quartile : DataFrame or None
        For a continuous outcome, a row for each quarter of it from the lowest up, with each group's share.
    by_threshold : DataFrame or None
        With scores: the selection rate, accuracy, gap and impact ratio at about twenty thresholds, without
        controls.
    calibration : DataFrame or None
        With probabilities and labels: the ``count``, ``mean_score`` and ``observed_rate`` of each group in
        each ``bin``, which is a fifth of the range from 0 to 1.
    by_period, rates_by_period : DataFrame or None
        With periods: each one's figures and status, and each group's selection rate or mean in it.
    alarm : period or None
        The first period at which a breach is established. ``alarm_pair`` and ``alarm_view`` say where.
    latest_status : {"pass", "fail", "inconclusive"} or None
        The status of ``latest_periods``: the last period or, if that alone is inconclusive, the last three.
    """

    def _verdict(self) -> Verdict:
        return audit_verdict(self)

    def _blocks(self) -> list[Block]:
        has_small = any(view._rates["small"].any() for view in self.views)
        has_withheld = any(np.any(view.table.get("withheld", False)) for view in self.views)
        blocks: list[Block] = [
            Title(PAGE.text("title", self)),
            self._verdict(),
            Figures(list(self._figures())),
        ]
        if self.model_details:
            blocks.append(Listing("The model", self.model_details))
        return [
            *blocks,
            *charts(self),
            Heading("Tables"),
            *tables(self),
            *map(Note, PAGE.statements("notes", self, has_small, has_withheld)),
            *method_section(self, PAGE.statements("method", self)),
            JsonValues(self._json_values()),
        ]

    def _figures(self) -> Iterator[Figure]:
        """The figure that a requirement is about comes first."""
        view = headline_view(self)
        for figure in sorted(DISPARITY_FIGURES, key=lambda figure: figure not in self._limits):
            row = view._figure(figure)
            if row.pair is None:
                continue
            name = "gap" if figure == "gap" else ratio_name(self)
            name = f"Adjusted {name}" if self.controls else capitalised(name)
            yield Figure(name + by(self, view), number(row.value), PAGE.text("disparity", self, view, figure))
            if figure == "gap" and np.isfinite(self.chance_gap) and self._leading == [view]:
                yield Figure("Chance gap", number(self.chance_gap), PAGE.text("chance_gap"))
        if np.isfinite(view.median_gap):
            yield Figure(
                "Median gap" + by(self, view), number(view.median_gap), PAGE.text("median_gap", self)
            )
        if self.by_period is not None and self.status is not None:
            yield Figure("Alarm", "none" if self.alarm is None else str(self.alarm), PAGE.text("alarm", self))
        if np.isfinite(self.r2):
            yield Figure("R²", number(self.r2), PAGE.text("r2"))
        if np.isfinite(self.accuracy):
            yield Figure("Accuracy", number(self.accuracy), PAGE.text("accuracy", self))
        if self.leakage is not None:
            yield Figure("Leakage", number(self.leakage), PAGE.text("leakage", self))

    def _json_values(self) -> dict[str, object]:
        """The attributes. A view's table that is also another attribute stands once."""
        views = []
        for view in self.views:
            values = _attributes(view, hidden=["table"])
            if self._leading == [view]:
                del values["by_class"]
            views.append(values)
        return _attributes(self, hidden=["verdict", "caveats"]) | {
            "views": views,
            "deciding_view": view_name(self, self.deciding_view),
            "alarm_view": self.alarm_view and view_name(self, self.alarm_view),
        }


def method_section(report: AuditResult, paragraphs: list[str], **own_settings: object) -> list[Block]:
    """The page's last section: the settings that have a value, then the paragraphs that apply."""
    levels = [name for name in report.controls if name not in report.numeric_controls]
    settings = {
        "constraint": report.constraint,
        "tolerance": report.tolerance,
        "min_ratio": report.min_ratio,
        "threshold": report.threshold,
        "selection_rate": report._operating_point.selection_rate,
        "reference": report.reference,
        "min_cell_size": report.min_cell_size,
        "min_group_share": report.min_group_share,
        "missing_groups": report.missing_groups,
        "pos_label": report.pos_label if report.has_favourable_class else None,
        "controls, by level": listed(levels) if levels else None,
        "controls, as numbers": listed(report.numeric_controls) if report.numeric_controls else None,
        "intersectional": report.intersectional if len(report.views) > 1 else None,
        "assume_group_only": report.assume_group_only if report.from_probabilities else None,
        **own_settings,
    }
    return [
        Heading("Method"),
        Facts({name: value for name, value in settings.items() if value is not None}),
        *map(Method, paragraphs),
    ]


def _attributes(summary: Summary, hidden: list[str]) -> dict[str, object]:
    """Its public fields and properties."""
    names = [name for name in dir(summary) if not name.startswith("_") and name not in hidden]
    values = {name: getattr(summary, name) for name in names}
    return {name: value for name, value in values.items() if not inspect.ismethod(value)}
