"""What an audit was asked and what it found, as values. The report adds the ways to show them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._status import Interval

NO_INTERVAL = (np.nan, np.nan)


class Comparison(NamedTuple):
    """Two groups, and the rate (``"selection_rate"``, ``"tpr"`` or ``"fpr"``) of a class that they differ in.

    For a regressor the rate is ``"prediction"``, and the label is None.
    """

    rate: str
    label: Any
    higher: Any
    lower: Any


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Findings:
    """The figures of an :class:`~sklearn_fairsift.inspection.AuditReport`, which documents them."""

    task: str
    model_name: str | None = None
    n_rows: int
    constraint: str
    tolerance: float | None
    min_ratio: float | None
    min_cell_size: int
    min_group_share: float
    pos_label: Any = None
    threshold: float | None = None
    n_folds: int | None = None
    has_labels: bool
    is_weighted: bool
    from_probabilities: bool = False

    status: str | None
    rows_needed: int | None
    gap: float
    gap_interval: Interval
    gap_pair: Comparison | None
    established_pair: Comparison | None
    chance_gap: float = np.nan
    impact_ratio: float = np.nan
    impact_ratio_interval: Interval = NO_INTERVAL
    ratio_pair: Comparison | None = None
    left_out: list[Any]
    n_unknown: int
    accuracy: float = np.nan
    balanced_accuracy: float = np.nan
    majority_rate: float = np.nan
    r2: float = np.nan
    leakage: float | None = None
    max_leakage: float = np.nan

    gaps: pd.DataFrame
    by_group: pd.DataFrame
    by_class: dict[Any, pd.DataFrame] = field(default_factory=dict)
    by_attribute: dict[Any, pd.DataFrame]
    unknown: pd.DataFrame
    by_threshold: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None

    _unknown_mean: float
    _why_no_leakage: str = ""
    _score_cut: float | None = None
