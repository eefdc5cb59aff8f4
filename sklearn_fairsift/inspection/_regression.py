"""How a continuous outcome, such as pay or a regressor's predictions, differs between groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._criteria import DEMOGRAPHIC_PARITY
from .._data import SMALL_CELL, AnyArray, Floats, Label, Mask
from .._stats import (
    AdjustedRates,
    ContingencyTable,
    Disparity,
    KSDisparity,
    adjusted_means,
    divide_or_nan,
    group_means,
    group_quantiles,
    margins,
    mean_disparity,
    quantile_cuts,
    quartile_shares,
)
from .._validation import check_share
from ._audit_data import MIN_PEOPLE, AuditData, with_limits
from ._contrast import Contrast
from ._options import AuditOptions
from ._summary import QUARTILES

#: The quantiles of each group's outcome that its table gives.
QUANTILES = {"prediction_p10": 0.1, "prediction_median": 0.5, "prediction_p90": 0.9}


@dataclass(frozen=True, kw_only=True)
class RegressionContrast(Contrast):
    """The ratio is of means. The gap is between whole distributions or, with controls, between means."""

    #: The distributions' rates are the shares above these values.
    cuts: Floats

    @classmethod
    def from_options(cls, data: AuditData, options: AuditOptions) -> Self:
        if options.pos_label is not None or options.constraint not in (None, DEMOGRAPHIC_PARITY.name):
            name = f"constraint={options.constraint!r}" if options.pos_label is None else "pos_label"
            raise ValueError(
                f"{name} applies to decisions, and these are a regressor's predictions. Leave it out, "
                "or audit the decisions that follow from them, such as y_pred > cutoff."
            )
        if data.controls is None:
            check_share("tolerance", options.tolerance or 0)
        return cls(data=data, options=options, cuts=quantile_cuts(data.predicted))

    @cached_property
    def is_withheld(self) -> Mask:
        return self.data.rows.n_people() < MIN_PEOPLE

    @cached_property
    def means(self) -> Disparity:
        return mean_disparity(
            self.data.rows,
            self.data.predicted,
            self.options._exclusion,
            min_people=MIN_PEOPLE,
            assume_group_only=self.options.assume_group_only,
            with_bounds=self.options.min_ratio is not None,
        )

    @cached_property
    def adjusted(self) -> AdjustedRates | None:
        if self.data.controls is None:
            return None
        means, unmatched = adjusted_means(self.data.rows, self.data.predicted, self.data.controls)
        excused = self.options._exclusion.excuses(self.data.rows)
        disparity = Disparity.from_rates(
            [means.without(self.is_withheld)], excused, self.options.min_cell_size
        )
        return AdjustedRates(disparity, disparity, unmatched)

    @cached_property
    def disparities(self) -> dict[str, Disparity]:
        if self.adjusted is not None:
            adjusted = self.adjusted.disparity
            return {
                "gap": adjusted,
                "impact_ratio": adjusted,
                "raw_gap": self.means,
                "raw_impact_ratio": self.means,
            }
        distributions = KSDisparity.from_values(
            self.data.rows,
            self.data.predicted,
            self.options._exclusion,
            cuts=self.cuts,
            assume_group_only=self.options.assume_group_only,
            with_bounds=self.options._needs_bounds,
        )
        return {"gap": distributions, "impact_ratio": self.means}

    def rate_name(self, figure: str, rate_id: int) -> tuple[str, Label]:
        return "prediction" if self._is_distance(figure) else "mean", None

    def row_values(self, figure: str, rate_id: int) -> tuple[Floats | float, Floats]:
        if self._is_distance(figure):
            return 1.0, (self.data.predicted > self.cuts[rate_id]).astype(np.float64)
        return 1.0, self.data.predicted

    def overall_mean(self) -> float:
        if self.data.rows.pooled().n_people().item() < MIN_PEOPLE:
            return np.nan
        weights = self.data.frequencies.weights
        return float(divide_or_nan(weights @ self.data.predicted, weights.sum()))

    def mean_by_group(self) -> Floats:
        return self.means.estimates[0].values[0]

    def group_columns(self) -> dict[str, AnyArray]:
        rows = self.data.rows
        columns: dict[str, AnyArray] = {"count": rows.group_sums(rows.frequencies.counts)}
        if rows.frequencies.is_weighted:
            columns["weight"] = rows.loadings.T @ rows.frequencies.weights
        columns |= _limit_columns("mean_prediction", self.means)
        columns |= self.ratio_columns("impact_ratio", self.means)
        columns |= self.significance_columns()
        quantiles = group_quantiles(rows, self.data.predicted, list(QUANTILES.values()))
        columns |= zip(QUANTILES, np.where(self.is_withheld, np.nan, quantiles), strict=True)
        shares = quartile_shares(rows, self.data.predicted)
        columns |= zip(QUARTILES, np.where(self.is_withheld, np.nan, shares), strict=True)
        if self.data.true is not None:
            columns |= self._error_columns(self.data.true)
        if self.adjusted is not None:
            columns |= _limit_columns("adjusted_mean", self.adjusted.own)
            columns |= self.ratio_columns("adjusted_impact_ratio", self.adjusted.own)
            columns["unmatched"] = self.adjusted.unmatched
            columns["unmatched_share"] = self.unmatched_shares
        columns["small"] = columns["count"] < SMALL_CELL
        columns["withheld"] = self.is_withheld
        return columns

    def _is_distance(self, figure: str) -> bool:
        return figure == "gap" and self.data.controls is None

    def _error_columns(self, true: Floats) -> dict[str, AnyArray]:
        rows = self.data.rows
        errors = self.data.predicted - true
        mean_true, _, _ = mean_with_limits(rows, true)
        return {
            "mean_true": mean_true,
            **with_limits("mean_error", *mean_with_limits(rows, errors)),
            **with_limits("mae", *mean_with_limits(rows, np.abs(errors)).clip(0)),
            **with_limits("rmse", *np.sqrt(mean_with_limits(rows, errors**2).clip(0))),
        }


def mean_with_limits(rows: ContingencyTable, values: Floats) -> Floats:
    """Each group's mean, lower limit and upper limit, in three rows. NaN for a group of too few people."""
    means = group_means(rows, values).without(rows.n_people() < MIN_PEOPLE)
    below, above = margins(means)
    return np.vstack([means.values, means.values - below, means.values + above])


def r2(data: AuditData) -> float:
    """R² over all the rows. A constant target scores 1 if it is predicted exactly, and otherwise 0."""
    assert data.true is not None
    weights = data.frequencies.weights
    residual = weights @ (data.true - data.predicted) ** 2
    if np.ptp(data.true[weights > 0]) == 0:
        return float(residual == 0)
    total = weights @ (data.true - np.average(data.true, weights=weights)) ** 2
    return float(1 - residual / total)


def _limit_columns(name: str, means: Disparity) -> dict[str, AnyArray]:
    return with_limits(name, *np.vstack([means.estimates[0].values, *means.limits()]))
