"""The findings about a regressor's predictions: errors by group, and the distance between distributions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import r2_score

from .._criteria import DEMOGRAPHIC_PARITY
from .._data import SMALL_CELL
from .._validation import warn
from ..exceptions import UndefinedRateWarning
from ._counts import Codes, Floats, share
from ._findings import NO_INTERVAL, Comparison
from ._log import Grouping, Log, Question
from ._scores import rows_by_group
from ._status import Interval
from ._uncertainty import TAIL

#: The quantiles of each group's predictions that the table gives.
QUANTILES = {"prediction_p10": 0.1, "prediction_median": 0.5, "prediction_p90": 0.9}


def regression_findings(log: Log, question: Question) -> dict[str, Any]:
    """The fields of :class:`Findings`."""
    _refuse_what_needs_classes(log, question)
    weights = np.ones(len(log.predicted)) if log.weights is None else log.weights
    table, (codes, index) = _table(log, log.groups, weights), log.groups
    counts = table["count"].to_numpy()
    dropped = question.exclusion.drops(counts, counts)
    found: dict[str, Any] = {"gap": np.nan, "gap_pair": None, "established_pair": None}
    kept, rows = index[~dropped].tolist(), np.r_[~dropped, False][codes] & (weights > 0)
    distances = None
    if len(kept) < 2:
        warn("No two groups have enough rows, so the gap is NaN.", UndefinedRateWarning)
    else:
        distances = _Distances(log.predicted[rows], (np.cumsum(~dropped) - 1)[codes[rows]], weights[rows])
        found["gap"], found["gap_pair"] = float(np.nanmax(distances.excess)), _pair(distances.excess, kept)
        if distances.interval(1)[0] > 0:
            found["established_pair"] = _pair(distances.lower_limits(1), kept)

    def intervals(growth: float) -> tuple[Interval, Interval]:
        return NO_INTERVAL if distances is None else distances.interval(growth), NO_INTERVAL

    interval, requirement = intervals(1)[0], question.requirement
    status = requirement.status(interval, NO_INTERVAL)
    if log.true is not None:
        found["r2"] = float(r2_score(log.true, log.predicted, sample_weight=log.weights))
    gaps = [(found["gap"], *interval)], pd.Index([DEMOGRAPHIC_PARITY.name], name="constraint")
    return found | {
        "task": "regression",
        "constraint": DEMOGRAPHIC_PARITY.name,
        "status": status,
        "rows_needed": requirement.rows_needed(log.count(), intervals) if status == "inconclusive" else None,
        "gap_interval": interval,
        "gaps": pd.DataFrame(*gaps, ["gap", "low", "high"]),
        "left_out": index[dropped].tolist(),
        "by_group": table,
        "by_attribute": {name: _table(log, grouping, weights) for name, grouping in log.attributes.items()},
        **log.unknown_findings("mean_prediction", log.predicted),
    }


class _Distances:
    """One-sided Kolmogorov-Smirnov distances.

    ``excess[i, j]`` is the most by which the share of group i that is above some value exceeds group j's.
    """

    def __init__(self, values: Floats, codes: Codes, weights: Floats) -> None:
        n_groups, ranks = codes.max() + 1, np.unique(values, return_inverse=True)[1]
        order = np.lexsort((ranks, codes))
        ranks, codes, weights = ranks[order], codes[order], weights[order]
        totals, starts = np.bincount(codes, weights), np.searchsorted(codes, np.arange(n_groups))
        shares = weights / totals[codes]
        # Each group's shares add up to 1, so its code is what the groups before it have added.
        own, self.excess = np.cumsum(shares) - codes, np.empty((n_groups, n_groups))
        for group, rows in enumerate(np.split(np.arange(len(codes)), starts[1:])):
            below = np.bincount(ranks[rows], shares[rows], minlength=ranks.max() + 1).cumsum()
            self.excess[group] = np.maximum.reduceat(own - below[ranks], starts).clip(0, 1)
        np.fill_diagonal(self.excess, np.nan)
        inverse_sizes = np.bincount(codes, shares**2)
        self._variances = inverse_sizes[:, None] + inverse_sizes

    def lower_limits(self, growth: float) -> Floats:
        """The Dvoretzky-Kiefer-Wolfowitz bound holds at all values at once. The pairs share the tail."""
        n_pairs = self.excess.size - len(self.excess)
        return self.excess - np.sqrt(np.log(n_pairs / TAIL) / 2 * self._variances / growth)

    def interval(self, growth: float) -> Interval:
        """The upper limit need only hold at the truly widest value. A row's variance is at most 1/4."""
        upper = self.excess - special.ndtri(TAIL) * np.sqrt(self._variances / growth / 4)
        return max(float(np.nanmax(self.lower_limits(growth))), 0.0), min(float(np.nanmax(upper)), 1.0)


def _pair(excess: Floats, labels: list[Any]) -> Comparison:
    higher, lower = np.unravel_index(np.nanargmax(excess), excess.shape)
    return Comparison("prediction", None, labels[higher], labels[lower])


def _table(log: Log, grouping: Grouping, weights: Floats) -> pd.DataFrame:
    def total(values: Any) -> Any:
        return np.bincount(grouping.members + 1, values, minlength=len(grouping.index) + 1)[1:]

    def mean(values: Floats) -> Floats:
        return share(total(weights * values), total(weights))

    columns: dict[str, Any] = {"count": total(weights > 0).astype(np.intp)}
    if log.weights is not None:
        columns["weight"] = total(weights)
    quantiles = [
        np.quantile(
            log.predicted[rows], list(QUANTILES.values()), weights=weights[rows], method="inverted_cdf"
        )
        if weights[rows].any()
        else np.full(len(QUANTILES), np.nan)
        for rows in rows_by_group(grouping.members, len(grouping.index))
    ]
    columns |= {"mean_prediction": mean(log.predicted)} | dict(
        zip(QUANTILES, np.transpose(quantiles), strict=True)
    )
    if log.true is not None:
        errors = log.predicted - log.true
        columns |= {"mean_true": mean(log.true), "mean_error": mean(errors)}
        columns |= {"mae": mean(np.abs(errors)), "rmse": np.sqrt(mean(errors**2))}
    return pd.DataFrame(columns | {"small": columns["count"] < SMALL_CELL}, index=grouping.index)


def _refuse_what_needs_classes(log: Log, question: Question) -> None:
    given = {
        f"constraint={question.constraint!r}": question.constraint not in (None, DEMOGRAPHIC_PARITY.name),
        "min_ratio": question.requirement.min_ratio is not None,
        "pos_label": question.pos_label is not None,
        "group_probabilities": log.groups.members.ndim == 2,
    }
    for name, is_given in given.items():
        if is_given:
            raise ValueError(
                f"{name} applies to decisions, and these are a regressor's predictions. Leave it out, "
                "or audit the decisions that follow from them, such as y_pred > cutoff."
            )
