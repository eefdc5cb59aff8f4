"""Gaps, ratios and tables by group, from one set of decisions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._criteria import Criterion
from .._data import SMALL_CELL
from .._validation import check_number
from ._counts import RATE_KINDS, Codes, Decisions, Floats, Rates, confusions, share
from ._findings import NO_INTERVAL
from ._status import Interval
from ._uncertainty import Difference, comparable_rows, gap_limits, margins, observed_gap, ratio_limits

SELECTION, TPR, FPR = range(len(RATE_KINDS))


class RateRows(NamedTuple):
    """The kind and the class of each rate to compare."""

    kinds: Codes
    classes: Codes


def rows_of(criterion: Criterion, n_classes: int, positive: int) -> RateRows:
    """Two classes mirror each other, so only the positive one's rates are listed."""
    kinds = [list(RATE_KINDS).index(rate) for rate in criterion.rates]
    classes = np.array([positive]) if criterion.positive_only or n_classes <= 2 else np.arange(n_classes)
    return RateRows(np.repeat(kinds, len(classes)), np.tile(classes, len(kinds)))


@dataclass(frozen=True)
class Exclusion:
    """Which rates are too thin to compare."""

    min_cell_size: int = 1
    min_group_share: float = 0.0

    def __post_init__(self) -> None:
        check_number("min_cell_size", self.min_cell_size, low=1, integer=True)
        check_number("min_group_share", self.min_group_share, low=0, high=0.5)

    def drops(self, cell_counts: Floats, group_counts: Floats) -> Any:
        return (cell_counts < self.min_cell_size) | (group_counts < self.min_group_share * group_counts.sum())


class Estimate(NamedTuple):
    """A gap or a ratio, the pair that sets it and, for a gap, the pair that sets its lower limit."""

    value: float = np.nan
    interval: Interval = NO_INTERVAL
    pair: Difference | None = None
    established: Difference | None = None


class Disparity:
    """How the groups' rates differ.

    Where groups are probabilities there are two estimates of each rate. Values come from the first, and every
    interval covers both. ``growth`` gives the interval that so many times the rows would have.
    """

    def __init__(self, decisions: Decisions, exclusion: Exclusion) -> None:
        tables = confusions(decisions)
        self.confusion, self.is_weighted = tables[0], decisions.weights is not None
        self.all_rates = [table.rates() for table in tables]
        self.dropped = exclusion.drops(self.all_rates[0].counts, self.confusion.group_counts)
        for rates in self.all_rates:
            self.dropped |= np.isnan(rates.values)
        self._estimates = [rates.without(self.dropped) for rates in self.all_rates]

    def rates(self, rows: RateRows) -> Rates:
        return self._estimates[0][rows]

    def observed(self, rows: RateRows) -> Difference | None:
        rates = self.rates(rows)
        return observed_gap(rates) if len(comparable_rows(rates)) else None

    def gap(self, rows: RateRows, growth: float = 1) -> Estimate:
        widest = self.observed(rows)
        if widest is None:
            return Estimate()
        lows, highs = zip(*(gap_limits(rates[rows].scaled(growth)) for rates in self._estimates), strict=True)
        low = min(lows)
        interval = max(low.size, 0.0), min(max(highs).size, 1.0)
        return Estimate(widest.size, interval, widest, low if low.size > 0 else None)

    def ratio(self, positive: int, growth: float = 1) -> Estimate:
        widest = self.observed(RateRows(np.array([SELECTION]), np.array([positive])))
        values = self._estimates[0].values[SELECTION, positive]
        if widest is None or values[widest.higher] == 0:
            return Estimate()
        low, high = self._ratio_limits(positive, growth, jointly=True)
        interval = float(np.nanmin(low)), float(np.nanmin(high))
        return Estimate(float(values[widest.lower] / values[widest.higher]), interval, widest)

    def left_out(self, rows: RateRows) -> Codes:
        """The groups that lack a rate which some group has rows for."""
        return np.flatnonzero(self.dropped[rows][self.rates(rows).counts.any(axis=1)].any(axis=0))

    def tables(self, index: pd.Index, classes: Any, positive: int, has_labels: bool) -> list[pd.DataFrame]:
        """For each of ``classes``, taken as the positive one, a table with a row for each group."""
        kinds = list(RATE_KINDS)[: None if has_labels else 1]
        estimates = [rates[: len(kinds), classes] for rates in self.all_rates]
        below, above = np.stack([margins(rates) for rates in estimates], axis=1)
        values = np.array([rates.values for rates in estimates])
        low, high = (values - below).min(axis=0).clip(0, 1), (values + above).max(axis=0).clip(0, 1)
        whole = estimates[0].covariance is None
        counts = estimates[0].counts.round().astype(np.intp) if whole else estimates[0].counts
        selected = self.confusion.counts[:, 1, classes].sum(axis=0)
        if not whole:
            selected = counts[SELECTION] * values[0, SELECTION]
        accuracy, tables = self.confusion.accuracy, []
        for i, c in enumerate(classes):
            columns: dict[str, Any] = {"count": counts[SELECTION, i]}
            if self.is_weighted:
                columns["weight"] = self.confusion.group_totals
            if has_labels:
                balanced = (values[0, TPR, i] + 1 - values[0, FPR, i]) / 2
                columns |= {"positives": counts[TPR, i], "negatives": counts[FPR, i]}
                columns |= {"accuracy": accuracy, "balanced_accuracy": balanced}
            columns["selected"] = selected[i].round().astype(np.intp) if whole else selected[i]
            for k, kind in enumerate(kinds):
                columns |= {kind: values[0, k, i], f"{kind}_low": low[k, i], f"{kind}_high": high[k, i]}
            if c == positive:
                columns |= self._ratio_columns(positive)
            tables.append(
                pd.DataFrame(columns | {"small": counts[:, i].min(axis=0) < SMALL_CELL}, index=index)
            )
        return tables

    def _ratio_columns(self, positive: int) -> dict[str, Floats]:
        values = self._estimates[0].values[SELECTION, positive]
        ratios = share(values, np.fmax.reduce(values)) if np.isfinite(values).sum() > 1 else values * np.nan
        low, high = np.where(np.isnan(ratios), np.nan, self._ratio_limits(positive, 1, jointly=False))
        return {"impact_ratio": ratios, "impact_ratio_low": low, "impact_ratio_high": high}

    def _ratio_limits(self, positive: int, growth: float, *, jointly: bool) -> tuple[Floats, Floats]:
        rows = (rates[SELECTION, positive].scaled(growth) for rates in self._estimates)
        lows, highs = zip(*(ratio_limits(row, jointly=jointly) for row in rows), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)


class Overall(NamedTuple):
    """Figures over all the rows, whether or not their group is known."""

    accuracy: float
    balanced_accuracy: float
    majority_rate: float


def overall(decisions: Decisions) -> Overall:
    amounts = decisions.repeats if decisions.weights is None else decisions.weights
    key = 2 * decisions.true + (decisions.true == decisions.predicted)
    wrong, right = np.bincount(key, amounts, minlength=2 * decisions.n_classes).reshape(-1, 2).T
    sizes = wrong + right
    figures = right.sum() / sizes.sum(), np.nanmean(share(right, sizes)), sizes.max() / sizes.sum()
    return Overall(*map(float, figures))
