"""The frame of disparities, from which every overall figure, interval and status of an audit is read.

It has a row for each grouping and figure. A grouping is one sensitive column alone, or the intersections of
all. The figures are ``"gap"`` and ``"impact_ratio"``, their ``"raw_"`` forms without the controls, and the
gap under each other constraint, by that constraint's name.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data import AnyArray, Label
from .._stats import Interval, worst_status
from ._audit_data import with_limits
from ._options import AuditOptions

#: The figures that a requirement can be about.
DISPARITY_FIGURES = ("gap", "impact_ratio")


class Pair(NamedTuple):
    """Two groups, and the rate (``"selection_rate"``, ``"tpr"`` or ``"fpr"``) of a class that they differ in.

    For a continuous outcome the rate is ``"prediction"``, for its distribution, or ``"mean"``, and the label
    is None.
    """

    rate: str
    label: Label
    higher: Label
    lower: Label


class DisparityRow(NamedTuple):
    """The frame's columns. The defaults are those of a figure that cannot be measured."""

    figure: str
    #: The grouping's position.
    grouping: int = 0
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    #: With probable groups, the worst value that any calibrated probabilities allow.
    bound: float = np.nan
    status: str | None = None
    #: The pair that sets the value, and the one that sets a gap's lower limit if that is above 0.
    pair: Pair | None = None
    established: Pair | None = None
    #: The groups that were not compared, and those of them that are not excused.
    left_out: Sequence[Label] = ()
    uncovered: Sequence[Label] = ()

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    def columns(self) -> dict[str, float]:
        """As a table has it."""
        return {self.figure: self.value, f"{self.figure}_low": self.low, f"{self.figure}_high": self.high}


def disparity_frame(rows: Iterable[DisparityRow]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, dtype=object)
    return frame.astype({"grouping": int, "value": float, "low": float, "high": float, "bound": float})


def is_ratio(figure: str) -> bool:
    return figure.endswith("ratio")


def worst_row(rows: Sequence[DisparityRow]) -> DisparityRow:
    """One figure over several groupings: the largest gap or the least ratio, with limits that cover all."""
    worst = np.fmin if is_ratio(rows[0].figure) else np.fmax
    value, low, high, bound = worst.reduce(
        [(row.value, row.low, row.high, row.bound) for row in rows]
    ).tolist()
    furthest = next((row for row in rows if row.value == value), rows[0])
    surest = max(rows, key=lambda row: np.nan_to_num(row.low))
    return furthest._replace(
        low=low,
        high=high,
        bound=bound,
        status=worst_status(row.status for row in rows),
        established=surest.established,
        left_out=[group for row in rows for group in row.left_out],
        uncovered=[group for row in rows for group in row.uncovered],
    )


def worst_by(disparities: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each value of the column ``key``, each figure over the groupings, with its limits."""
    columns: dict[str, AnyArray] = {}
    for figure, rows in disparities.groupby("figure", sort=False):
        limits = rows.groupby(key)[["value", "low", "high"]]
        worst = limits.min() if is_ratio(figure) else limits.max()
        columns |= with_limits(figure, worst["value"], worst["low"], worst["high"])
    return pd.DataFrame(columns)


def overall_status(statuses: Iterable[str | None], options: AuditOptions) -> str | None:
    """The worst of them. A requirement that no grouping can judge is not met."""
    if not options._limits:
        return None
    return worst_status(statuses) or "inconclusive"
