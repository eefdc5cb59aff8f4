"""What scores add to decisions: ranking and calibration by group, and the gap at other thresholds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from .._criteria import Criterion
from ._counts import Codes, Decisions, Floats, share
from ._disparity import Disparity, Exclusion, overall, rows_of

#: Thresholds are tried at these quantiles of the scores, and at as many even steps over their range.
QUANTILES = np.r_[0.01, np.linspace(0.1, 0.9, 9), 0.99]
#: Calibration is measured in this many equal ranges of the probability. More would mostly measure noise.
N_BINS = 5


def score_columns(
    decisions: Decisions, scores: Floats, positive: int, has_labels: bool
) -> tuple[dict[str, Floats], Floats | None]:
    """Columns for the table by group and, if the scores are probabilities, the calibration bins.

    The bins hold the rows, the mean score and the share of positives, on the axes (figure, group, bin).
    """
    actual = decisions.true == positive
    is_probability = has_labels and scores.min() >= 0 and scores.max() <= 1
    bins = np.minimum(scores * N_BINS, N_BINS - 1).astype(np.intp) if is_probability else None
    median, figures, calibration = np.median(scores), [], []
    for rows, portions in _members(decisions):
        weights = portions if decisions.weights is None else portions * decisions.weights[rows]
        own = scores[rows]
        row: dict[str, Any] = {"mean_score": share(weights @ own, weights.sum())}
        row["above_median"] = share(weights @ (own > median), weights.sum())
        if has_labels:
            row["auc"] = _auc(own, actual[rows], weights)
        if bins is not None:
            amounts = (portions * (weights > 0), weights, weights * own, weights * actual[rows])
            count, total, expected, observed = (np.bincount(bins[rows], a, minlength=N_BINS) for a in amounts)
            row["calibration_error"] = share(np.abs(expected - observed).sum(), total.sum())
            calibration.append([count, share(expected, total), share(observed, total)])
        figures.append(row)
    columns = {name: np.array([row[name] for row in figures], dtype=float) for name in figures[0]}
    return columns, np.stack(calibration, axis=1) if calibration else None


def calibration_table(bins: Floats, index: pd.Index) -> pd.DataFrame:
    """A row for each group and range of the probability that has rows."""
    columns = dict(zip(("count", "mean_score", "observed_rate"), bins.reshape(3, -1), strict=True))
    table = pd.DataFrame(
        {"bin": np.tile(np.arange(N_BINS), len(index))} | columns, index=index.repeat(N_BINS)
    )
    return table[table["count"] > 0]


def score_cut(scores: Floats, selected: Any) -> float | None:
    """The least score that is selected, if every higher one is selected too."""
    if selected.all() or not selected.any() or scores[selected].min() <= scores[~selected].max():
        return None
    return float(scores[selected].min())


def threshold_table(
    decisions: Decisions,
    scores: Floats,
    positive: int,
    criterion: Criterion,
    exclusion: Exclusion,
    has_labels: bool,
) -> pd.DataFrame:
    """The figures if the rows with at least each threshold were selected, with one class against the rest."""
    cut = score_cut(scores, decisions.predicted == positive)
    ordered = np.sort(scores)
    quantiles = ordered[(QUANTILES * len(ordered)).astype(np.intp)]
    steps = ordered[np.searchsorted(ordered, np.linspace(quantiles[0], quantiles[-1], len(quantiles)))]
    thresholds = np.unique([*quantiles, *steps, *([] if cut is None else [cut])])
    actual, lines = (decisions.true == positive).astype(np.intp), []
    for threshold in thresholds:
        selected = (scores >= threshold).astype(np.intp)
        moved = replace(decisions, true=actual if has_labels else selected, predicted=selected, n_classes=2)
        disparity = Disparity(moved, exclusion)
        gap, line = disparity.gap(rows_of(criterion, 2, 1)), {}
        line["selection_rate"] = np.average(selected, weights=decisions.weights)
        if has_labels:
            line["accuracy"], line["balanced_accuracy"], _ = overall(moved)
        line |= {"gap": gap.value, "gap_low": gap.interval[0], "gap_high": gap.interval[1]}
        lines.append(line | {"impact_ratio": disparity.ratio(1).value})
    return pd.DataFrame(lines, index=pd.Index(thresholds, name="threshold"))


def rows_by_group(codes: Codes, n_groups: int) -> list[Codes]:
    """Each group's row positions, in order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(n_groups)))[1:]


def _members(decisions: Decisions) -> list[tuple[Any, Floats]]:
    """Each group's rows, and how much of each row belongs to it."""
    if decisions.groups.ndim == 2:
        return [(slice(None), column) for column in decisions.groups.T]
    return [(rows, np.ones(len(rows))) for rows in rows_by_group(decisions.groups, decisions.n_groups)]


def _auc(scores: Floats, actual: Any, weights: Floats) -> float:
    if not (weights[actual].any() and weights[~actual].any()):
        return np.nan
    return float(roc_auc_score(actual, scores, sample_weight=weights))
