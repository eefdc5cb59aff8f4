"""The figures and tables of one grouping, or of the worst of several, as read from an audit's two frames."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._data import Label, label_order
from .._stats import Interval, largest_gap, worst_status
from ._disparities import DISPARITY_FIGURES, DisparityRow, Pair, worst_row
from ._options import AuditOptions

#: Columns that count rows. They are whole numbers, unless groups are probabilities.
COUNTS = ("count", "positives", "negatives", "selected", "unmatched")
#: Columns with each group's share of a quarter of a continuous outcome, and that quarter's name.
QUARTILES = {
    "quartile_1": "lower",
    "quartile_2": "lower middle",
    "quartile_3": "upper middle",
    "quartile_4": "upper",
}


class Summary(ABC):
    """:class:`~sklearn_fairsift.inspection.AuditReport` documents these attributes."""

    @property
    @abstractmethod
    def _rows(self) -> list[DisparityRow]:
        """Its rows of the frame of disparities."""

    @cached_property
    def _worst_rows(self) -> dict[str, DisparityRow]:
        figures = dict.fromkeys(row.figure for row in self._rows)
        return {figure: worst_row([row for row in self._rows if row.figure == figure]) for figure in figures}

    def _figure(self, figure: str) -> DisparityRow:
        return self._worst_rows.get(figure, DisparityRow(figure))

    @property
    def gap(self) -> float:
        return self._figure("gap").value

    @property
    def gap_interval(self) -> Interval:
        return self._figure("gap").interval

    @property
    def gap_pair(self) -> Pair | None:
        return self._figure("gap").pair

    @property
    def established_pair(self) -> Pair | None:
        return self._figure("gap").established

    @property
    def gap_bound(self) -> float:
        return self._figure("gap").bound

    @property
    def impact_ratio(self) -> float:
        return self._figure("impact_ratio").value

    @property
    def impact_ratio_interval(self) -> Interval:
        return self._figure("impact_ratio").interval

    @property
    def ratio_pair(self) -> Pair | None:
        return self._figure("impact_ratio").pair

    @property
    def ratio_bound(self) -> float:
        return self._figure("impact_ratio").bound

    @property
    def raw_gap(self) -> float:
        return self._figure("raw_gap").value

    @property
    def raw_gap_interval(self) -> Interval:
        return self._figure("raw_gap").interval

    @property
    def raw_impact_ratio(self) -> float:
        return self._figure("raw_impact_ratio").value

    @property
    def raw_impact_ratio_interval(self) -> Interval:
        return self._figure("raw_impact_ratio").interval

    @property
    def left_out(self) -> list[Label]:
        return _distinct([group for figure in DISPARITY_FIGURES for group in self._figure(figure).left_out])

    def _uncovered(self, options: AuditOptions) -> list[Label]:
        figures = options._limits or ["gap"]
        return _distinct([group for figure in figures for group in self._figure(figure).uncovered])


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Grouping(Summary):
    """The groups of the sensitive column ``name`` alone or, if that is None, the intersections."""

    name: Label
    reference: Label
    from_probabilities: bool
    #: The rows whose group is unknown, and their selection rate or mean.
    n_unknown: int
    unknown_mean: float

    _index: pd.Index
    #: Its parts of the audit's two frames.
    _rates: pd.DataFrame
    _disparities: pd.DataFrame
    #: What scores add to the table of the positive class.
    _score_columns: pd.DataFrame | None
    _options: AuditOptions
    _outcome_name: str

    @cached_property
    def _rows(self) -> list[DisparityRow]:
        return list(map(DisparityRow._make, self._disparities.to_numpy().tolist()))

    @property
    def status(self) -> str | None:
        return worst_status([self.gap_status, self.ratio_status])

    @property
    def gap_status(self) -> str | None:
        return self._figure("gap").status

    @property
    def ratio_status(self) -> str | None:
        return self._figure("impact_ratio").status

    @property
    def uncovered(self) -> list[Label]:
        return self._uncovered(self._options)

    @property
    def n_unmatched(self) -> int:
        return int(self.table["unmatched"].sum()) if "unmatched" in self._rates else 0

    @property
    def median_gap(self) -> float:
        if "prediction_median" not in self._rates:
            return np.nan
        left_out = self.left_out
        is_compared = [group not in left_out for group in self._rates["group"]]
        return largest_gap(self._rates["prediction_median"].to_numpy()[None, is_compared])

    @property
    def table(self) -> pd.DataFrame:
        return self._tables[self._options.pos_label]

    @property
    def by_class(self) -> Mapping[Label, pd.DataFrame]:
        return {} if self._options.pos_label is None else self._tables

    @cached_property
    def _tables(self) -> dict[Label, pd.DataFrame]:
        """By class. A continuous outcome has one, under None."""
        figures = self._rates.drop(columns=["grouping", "label", "group"])
        if not self.from_probabilities:
            counts = [column for column in COUNTS if column in figures]
            figures[counts] = figures[counts].round().astype(np.intp)
        n_groups = len(self._index)
        tables = {
            label: figures.iloc[position * n_groups : (position + 1) * n_groups].set_axis(self._index)
            for position, label in enumerate(self._rates["label"].iloc[::n_groups])
        }
        if self._score_columns is not None:
            parts = [tables[self._options.pos_label], self._score_columns.set_axis(self._index)]
            tables[self._options.pos_label] = pd.concat(parts, axis=1)
        return tables


def _distinct(groups: list[Label]) -> list[Label]:
    return sorted(dict.fromkeys(groups), key=label_order)
