"""The findings about amounts, such as a regressor's predictions or pay."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._criteria import DEMOGRAPHIC_PARITY
from .._data import SMALL_CELL, Floats
from .._stats import (
    AdjustedRates,
    ContingencyTable,
    Disparity,
    KSDisparity,
    Rates,
    adjusted_means,
    group_means,
    quantile_cuts,
)
from .._validation import check_share
from ._findings import MIN_PEOPLE
from ._outcomes import Outcomes, Question
from ._scores import mean_columns
from ._views import Judgement, Measured, ratio_columns, with_limits, worst_figures

#: The quantiles of each group's predictions that the table gives.
QUANTILES = {"prediction_p10": 0.1, "prediction_median": 0.5, "prediction_p90": 0.9}


class RegressorAudit:
    """The task of amounts. It compares whole distributions or, with controls, means."""

    outcome_name = "mean_prediction"

    def __init__(self, outcomes: Outcomes, question: Question) -> None:
        self.question, self.by_means = question, outcomes.controls is not None
        given = {
            f"constraint={question.constraint!r}": question.constraint not in (None, DEMOGRAPHIC_PARITY.name),
            "pos_label": question.pos_label is not None,
            "min_ratio": question.requirement.min_ratio is not None and not self.by_means,
            "reference": question.reference is not None and not self.by_means,
        }
        for name in filter(given.get, given):
            raise ValueError(
                f"{name} applies to decisions, and these are a regressor's predictions. Leave it out, "
                "or audit the decisions that follow from them, such as y_pred > cutoff."
            )
        if not self.by_means:
            check_share("tolerance", question.requirement.gap)
        self.cuts = quantile_cuts(outcomes.predicted)
        self.gap_measures = [0] if self.by_means else list(range(len(self.cuts)))
        self.ratio_measures = [0] * self.by_means

    def measure(self, outcomes: Outcomes) -> Measured:
        rows, exclusion = outcomes.rows(), self.question.exclusion
        if outcomes.controls is None:
            return Measured(
                KSDisparity.from_values(
                    rows,
                    outcomes.predicted,
                    exclusion,
                    cuts=self.cuts,
                    assume_group_only=self.question.assume_group_only,
                    with_bounds=self.question.needs_bounds,
                )
            )

        def compared(means: Rates) -> Disparity:
            shown = means.without(rows.n_people() < MIN_PEOPLE)
            return Disparity.from_rates([shown], exclusion.excuses(rows), exclusion.min_cell_size)

        means, unmatched = adjusted_means(rows, outcomes.predicted, outcomes.controls)
        adjusted = compared(means)
        return Measured(
            compared(group_means(rows, outcomes.predicted)), AdjustedRates(adjusted, adjusted, unmatched)
        )

    def outcome(self, outcomes: Outcomes, measure: int | None = None) -> tuple[Any, Floats]:
        is_mean = measure is None or self.by_means
        return 1, outcomes.predicted if is_mean else (outcomes.predicted > self.cuts[measure]) * 1.0

    def name(self, measure: int) -> tuple[str, Any]:
        return "mean" if self.by_means else "prediction", None

    def tables(self, judgement: Judgement) -> tuple[pd.DataFrame, dict[Any, pd.DataFrame]]:
        outcomes, rows = judgement.outcomes, judgement.outcomes.rows()
        counts, is_withheld = rows.membership.T @ rows.frequencies.counts, rows.n_people() < MIN_PEOPLE
        columns: dict[str, Any] = {"count": counts.astype(np.intp) if rows.probabilities is None else counts}
        if rows.frequencies.is_weighted:
            columns["weight"] = rows.loadings.T @ rows.frequencies.weights
        columns |= mean_columns("mean_prediction", rows, outcomes.predicted)
        columns |= zip(
            QUANTILES, np.where(is_withheld, np.nan, _quantiles(rows, outcomes.predicted)), strict=True
        )
        if outcomes.true is not None:
            errors = outcomes.predicted - outcomes.true
            columns["mean_true"] = mean_columns("mean", rows, outcomes.true)["mean"]
            columns |= mean_columns("mean_error", rows, errors)
            columns |= {name: x.clip(0) for name, x in mean_columns("mae", rows, np.abs(errors)).items()}
            columns |= {name: np.sqrt(x.clip(0)) for name, x in mean_columns("rmse", rows, errors**2).items()}
        if adjusted := judgement.measured.adjusted:
            figures = adjusted.own.estimates[0].values, *adjusted.own.limits()
            columns |= with_limits("adjusted_mean", *(x[0] for x in figures))
            columns |= ratio_columns("adjusted_impact_ratio", adjusted.own, judgement.reference, len(counts))
            columns["unmatched"] = adjusted.unmatched.astype(np.intp)
        return pd.DataFrame(
            columns | {"small": counts < SMALL_CELL, "withheld": is_withheld}, judgement.index
        ), {}

    def findings(self, outcomes: Outcomes, judgements: list[Judgement], rng: Any) -> dict[str, Any]:
        gap = worst_figures("gap", [each.gap for each in judgements]).values()
        index = pd.Index([DEMOGRAPHIC_PARITY.name], name="constraint")
        found = {
            "task": "regression",
            "constraint": index[0],
            "gaps": pd.DataFrame([gap], index, ["gap", "low", "high"]),
        }
        if outcomes.true is not None:
            true, weights = outcomes.true, outcomes.frequencies.weights
            errors, spread = (
                weights @ (true - x) ** 2 for x in (outcomes.predicted, np.average(true, weights=weights))
            )
            found["r2"] = float(1 - errors / spread if np.ptp(true[weights > 0]) else errors == 0)
        return found


def _quantiles(rows: ContingencyTable, values: Floats) -> Floats:
    """The least value at which each group's share reaches each of the ``QUANTILES``: (quantiles, groups)."""
    order, found = np.argsort(values), np.full((len(QUANTILES), rows.n_groups), np.nan)
    members = sparse.csc_array(rows.loadings[order])
    for group, own in enumerate(np.split(np.arange(members.nnz), members.indptr[1:-1])):
        places = order[members.indices[own]]
        totals = np.cumsum(members.data[own] * rows.frequencies.weights[places])
        if len(totals) and totals[-1] > 0:
            reached = np.maximum.accumulate(totals / totals[-1])
            found[:, group] = values[places[np.searchsorted(reached, list(QUANTILES.values()))]]
    return found
