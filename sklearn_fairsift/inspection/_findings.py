"""What an audit was asked and what it found, as values. The report adds the ways to show them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._stats import NO_INTERVAL, Interval

#: A mean of amounts or scores over fewer people than this is withheld, since it could give theirs away.
MIN_PEOPLE = 5


class Comparison(NamedTuple):
    """Two groups, and the rate (``"selection_rate"``, ``"tpr"`` or ``"fpr"``) of a class that they differ in.

    For amounts the rate is ``"prediction"``, or ``"mean"`` with controls, and the label is None.
    """

    rate: str
    label: Any
    higher: Any
    lower: Any


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Figures:
    """How some groups differ. With controls, the raw figures are those without them."""

    status: str | None
    gap: float
    gap_interval: Interval
    gap_pair: Comparison | None
    established_pair: Comparison | None
    impact_ratio: float
    impact_ratio_interval: Interval
    ratio_pair: Comparison | None
    #: With probable groups, the worst values that any calibrated probabilities allow.
    gap_bound: float
    ratio_bound: float
    left_out: list[Any]
    #: Those left out that ``min_group_share`` does not excuse.
    uncovered: list[Any]
    from_probabilities: bool
    n_unknown: int
    raw_gap: float = np.nan
    raw_gap_interval: Interval = NO_INTERVAL
    raw_impact_ratio: float = np.nan
    raw_impact_ratio_interval: Interval = NO_INTERVAL
    n_unmatched: int = 0
    by_class: dict[Any, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class View(Figures):
    """The groups of the sensitive column ``name`` alone or, if that is None, the intersections."""

    name: Any
    table: pd.DataFrame
    gap_status: str | None
    ratio_status: str | None
    reference: Any
    unknown_mean: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Findings(Figures):
    """The figures of an :class:`~sklearn_fairsift.inspection.AuditReport`, which documents them."""

    task: str
    model_name: str | None = None
    n_rows: int
    n_clusters: int | None
    constraint: str
    tolerance: float | None
    min_ratio: float | None
    min_cell_size: int
    min_group_share: float
    missing_groups: str
    missing_values: Mapping[Any, Mapping[str, int]]
    assume_group_only: bool
    intersectional: bool
    reference: Any
    controls: list[Any]
    #: Those of the controls that were taken as numbers, and not as levels.
    numeric_controls: list[Any]
    pos_label: Any = None
    has_favourable_class: bool = False
    threshold: float | None = None
    n_folds: int | None = None
    has_labels: bool
    is_weighted: bool

    rows_needed: int | None
    chance_gap: float = np.nan
    accuracy: float = np.nan
    balanced_accuracy: float = np.nan
    majority_rate: float = np.nan
    r2: float = np.nan
    leakage: float | None = None
    max_leakage: float = np.nan

    views: list[View]
    deciding_view: View
    gaps: pd.DataFrame
    by_group: pd.DataFrame
    by_attribute: dict[Any, pd.DataFrame]
    unknown: pd.DataFrame
    by_threshold: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None

    by_period: pd.DataFrame | None = None
    rates_by_period: pd.DataFrame | None = None
    alarm: Any = None
    alarm_pair: Comparison | None = None
    alarm_view: View | None = None

    _unknown_mean: float
    _why_no_leakage: str = ""
    _score_cut: float | None = None
