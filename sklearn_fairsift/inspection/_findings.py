"""What an audit found, as values. The report adds the ways to show them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd


class Comparison(NamedTuple):
    """Two groups, and the rate (``"tpr"`` or ``"fpr"``) of the class in which they differ."""

    rate: str
    label: Any
    higher: Any
    lower: Any


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The figures of an :class:`~sklearn_fairsift.inspection.AuditReport`, which documents them."""

    model_name: str
    accuracy: float
    majority_rate: float
    balanced_accuracy: float
    threshold: float | None
    gap: float
    gap_interval: tuple[float, float]
    chance_gap: float
    gap_pair: Comparison | None
    established_pair: Comparison | None
    left_out: list[Any]
    leakage: float | None
    max_leakage: float
    by_class: dict[Any, pd.DataFrame]
    pos_label: Any
    min_cell_size: int
    _why_no_leakage: str

    @property
    def by_group(self) -> pd.DataFrame:
        """A DataFrame with a row for each group, and ``pos_label`` as the positive class.

        Its columns are ``count``, ``positives``, ``negatives``, ``accuracy``, ``selection_rate``, ``tpr``
        and ``fpr``, the ends of their 95% intervals (``tpr_low``, ``tpr_high``, ``fpr_low``, ``fpr_high``),
        and ``small``, which is true where a rate rests on under 30 rows.
        """
        return self.by_class[self.pos_label]
