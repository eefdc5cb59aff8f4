"""The result of an audit."""

from typing import Any

from .._report import Block, Figures, Heading, Note, Report, Title, Values, Verdict
from ._charts import charts
from ._findings import Findings
from ._method import method
from ._tables import tables
from ._verdict import verdict
from ._wording import figures, notes, title, view_name


class AuditReport(Findings, Report):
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
        The largest difference between two groups in a rate that ``constraint`` compares. For amounts, the
        largest Kolmogorov-Smirnov distance between two groups or, with controls, difference of their means.
    impact_ratio : float
        The lowest rate at which a group is given ``pos_label``, over the highest or over that of the
        ``reference``. NaN unless ``has_favourable_class``. For amounts with controls, the ratio of the means.
    gap_interval, impact_ratio_interval : tuple of float
        Intervals for the true values. That of the gap starts at 0 unless some difference is more than noise.
    gaps : DataFrame
        The ``gap``, with its ``low`` and ``high`` limit, for each constraint that these rows can measure.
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
    threshold : float or None
        The score at which the model decides, if it has a threshold.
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
    """

    def _verdict(self) -> Verdict:
        return verdict(self)

    def _blocks(self) -> list[Block]:
        return [
            Title(title(self)),
            self._verdict(),
            Figures(list(figures(self))),
            *charts(self),
            Heading("Tables"),
            *tables(self),
            *map(Note, notes(self)),
            *method(self),
            Values(self._values()),
        ]

    def _values(self) -> dict[str, Any]:
        """The attributes. A table of a view that is also another attribute stands once."""
        values = {"verdict": self.verdict} | {k: v for k, v in vars(self).items() if not k.startswith("_")}
        views = [
            {k: v for k, v in vars(view).items() if k != "table" and v is not self.by_class}
            for view in self.views
        ]
        cited = {"deciding_view": self.deciding_view, "alarm_view": self.alarm_view}
        return (
            values | {"views": views} | {key: view and view_name(self, view) for key, view in cited.items()}
        )
