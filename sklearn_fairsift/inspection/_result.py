"""An audit's result: its options, its two frames, and the attributes that are read from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from .._criteria import CONSTRAINTS
from .._data import Label
from ._audit_data import stacked
from ._disparities import DisparityRow, Pair, overall_status
from ._operating_point import OperatingPoint
from ._options import AuditOptions
from ._summary import QUARTILES, Grouping, Summary


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditResult(AuditOptions, Summary):
    """:class:`~sklearn_fairsift.inspection.AuditReport` documents these attributes, and shows them."""

    constraint: str = field()  # no longer None
    task: str
    outcome_name: str
    has_favourable_class: bool = False
    has_labels: bool
    is_weighted: bool
    n_rows: int
    n_clusters: int | None
    n_unknown: int
    missing_values: Mapping[Label, Mapping[str, int]]
    controls: list[Label]
    numeric_controls: list[Label]
    views: list[Grouping]

    rows_needed: int | None
    selection_rate: float = np.nan
    chance_gap: float = np.nan
    accuracy: float = np.nan
    balanced_accuracy: float = np.nan
    majority_rate: float = np.nan
    r2: float = np.nan

    by_threshold: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    _score_cut: float | None = None

    by_period: pd.DataFrame | None = None
    rates_by_period: pd.DataFrame | None = None
    alarm: Label = None
    alarm_pair: Pair | None = None
    alarm_view: Grouping | None = None
    latest_periods: list[Label] | None = None
    latest_status: str | None = None

    model_name: str | None = None
    model_details: Mapping[str, str] = field(default_factory=dict)
    threshold: float | None = None
    _operating_point: OperatingPoint = field(default_factory=OperatingPoint)
    #: The rows that tie at the cut-off of a selection rate, if only some of them are selected.
    _n_tied: int = 0
    n_folds: int | None = None
    leakage: float | None = None
    max_leakage: float = np.nan
    #: Why an embedding that the model has was not probed.
    _leakage_obstacle: str = ""

    @property
    def _leading(self) -> list[Grouping]:
        """The groupings that give the overall figures: the intersections, or all the overlapping columns."""
        return self.views[-1:] if self.intersectional else self.views

    @cached_property
    def _rows(self) -> list[DisparityRow]:
        if len(self._leading) == 1:
            return self._leading[0]._rows
        return [_with_column(row, view.name) for view in self._leading for row in view._rows]

    @property
    def status(self) -> str | None:
        if self.alarm_view is not None:
            return "fail"
        return overall_status((view.status for view in self.views), self)

    @cached_property
    def deciding_view(self) -> Grouping:
        # Of the views with the overall status, the one that is furthest out.
        status = self.status
        candidates = [view for view in self.views if status is not None and view.status == status]
        if not candidates and self.alarm_view is not None:
            return self.alarm_view

        def extent(view: Grouping) -> tuple[bool, float]:
            """A failure is shown where the most is established, and otherwise where the most is possible."""
            by_ratio = status is not None and view.ratio_status == status
            established, possible = view.gap_interval
            if by_ratio:
                lowest_ratio, highest_ratio = view.impact_ratio_interval
                established = 1 - highest_ratio
                possible = 1 - lowest_ratio
            return by_ratio, np.nan_to_num(established if status in ("fail", None) else possible)

        # A view that is decided by its ratio comes first. A tie goes to the last view: the intersections.
        return max(reversed(candidates or self._leading), key=extent)

    @property
    def uncovered(self) -> list[Label]:
        return self._uncovered(self)

    @property
    def from_probabilities(self) -> bool:
        return any(view.from_probabilities for view in self._leading)

    @property
    def n_unmatched(self) -> int:
        return max(view.n_unmatched for view in self._leading)

    @property
    def median_gap(self) -> float:
        return float(np.fmax.reduce([view.median_gap for view in self._leading]))

    @property
    def by_quartile(self) -> pd.DataFrame | None:
        if self.task != "regression":
            return None
        return self.by_group[list(QUARTILES)].rename(columns=QUARTILES).rename_axis(columns="quartile").T

    @cached_property
    def gaps(self) -> pd.DataFrame:
        rows = {**self._worst_rows, self.constraint: self._figure("gap")}
        names = [name for name in CONSTRAINTS if name in rows]
        figures = [(rows[name].value, *rows[name].interval) for name in names]
        return pd.DataFrame(figures, pd.Index(names, name="constraint"), ["gap", "low", "high"])

    @cached_property
    def by_group(self) -> pd.DataFrame:
        return stacked({view.name: view.table for view in self._leading})

    @cached_property
    def by_class(self) -> dict[Label, pd.DataFrame]:
        labels = self.views[0].by_class
        return {
            label: stacked({view.name: view.by_class[label] for view in self._leading}) for label in labels
        }

    @property
    def by_attribute(self) -> dict[Label, pd.DataFrame]:
        return {view.name: view.table for view in self.views if view.name is not None}

    @cached_property
    def unknown(self) -> pd.DataFrame:
        columns = [view for view in self.views if view.name is not None]
        return pd.DataFrame(
            [(view.n_unknown, view.unknown_mean) for view in columns],
            pd.Index([view.name for view in columns], name="attribute", tupleize_cols=False),
            ["count", "mean_prediction" if self.task == "regression" else "selection_rate"],
        )


def _with_column(row: DisparityRow, column: Label) -> DisparityRow:
    """Among overlapping columns, a group is known by its column and its value."""

    def qualified(pair: Pair | None) -> Pair | None:
        if pair is None:
            return None
        return pair._replace(higher=(column, pair.higher), lower=(column, pair.lower))

    return row._replace(
        pair=qualified(row.pair),
        established=qualified(row.established),
        left_out=[(column, group) for group in row.left_out],
        uncovered=[(column, group) for group in row.uncovered],
    )
