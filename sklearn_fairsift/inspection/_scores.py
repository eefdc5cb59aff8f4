"""What scores add to decisions: ranking and calibration by group, and the gap at other thresholds."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._criteria import Criterion
from .._data import Floats
from .._stats import (
    RATE_KINDS,
    TAIL,
    ContingencyTable,
    Disparity,
    RateDefinitions,
    divide_or_nan,
    group_auc,
    group_means,
    group_rates,
    margins,
    rate_limits,
)
from ._findings import MIN_PEOPLE
from ._outcomes import Outcomes, group_index
from ._views import Judgement, with_limits, worst_figures

#: Thresholds are tried at these quantiles of the scores, and at as many even steps over their range.
QUANTILES = np.r_[0.01, np.linspace(0.1, 0.9, 9), 0.99]
#: Calibration is measured in this many equal ranges of the probability. More would mostly measure noise.
N_BINS = 5
#: Scores that fall as the decisions rise, by this many standard errors, are for the other class.
_CONTRARY = 4


class _Bins(NamedTuple):
    """The share of positives and the mean score in each range of the probability: (bins, groups)."""

    observed: Any
    expected: Floats
    weights: Floats
    people: Floats


def mean_columns(name: str, rows: ContingencyTable, values: Floats) -> dict[str, Floats]:
    """Each group's mean of an amount, with its limits, unless it is of too few people."""
    means = group_means(rows, values).without(rows.n_people() < MIN_PEOPLE)
    [mean], [margin] = means.values, margins(means)[0]
    return with_limits(name, mean, mean - margin, mean + margin)


def score_columns(outcomes: Outcomes, scores: Floats, positive: int) -> dict[str, Any]:
    """Columns for the table by group."""
    rows, bins = outcomes.rows(), _bins(outcomes, scores, positive)
    columns = mean_columns("mean_score", rows, scores)
    is_above, is_withheld = scores > np.median(scores), rows.n_people() < MIN_PEOPLE
    weights = rows.frequencies.weights
    columns["above_median"] = divide_or_nan(
        rows.loadings.T @ (weights * is_above), rows.loadings.T @ weights
    ).clip(0, 1)
    if outcomes.true is not None:
        auc = group_auc(rows, scores, outcomes.true == positive)
        columns |= with_limits("auc", *(x[0] for x in (auc.values, *rate_limits(auc.values, auc.sizes))))
    if bins is not None:
        figures = _calibration_error(bins, rows.clusters is not None)
        columns |= with_limits("calibration_error", *np.where(is_withheld, np.nan, figures))
    return columns | {"withheld": is_withheld}


def calibration_table(outcomes: Outcomes, scores: Floats, positive: int) -> pd.DataFrame | None:
    """For probabilities with labels, a row for each group and range of the probability that has rows."""
    bins, index = _bins(outcomes, scores, positive), group_index(outcomes.sample.groups)
    if bins is None:
        return None
    observed, (below, above) = bins.observed.values, margins(bins.observed)
    columns = {
        "count": bins.observed.counts,
        "mean_score": np.where(bins.people < MIN_PEOPLE, np.nan, bins.expected),
    }
    columns |= with_limits(
        "observed_rate", observed, (observed - below).clip(0), (observed + above).clip(max=1)
    )
    columns = {"bin": np.tile(np.arange(N_BINS), len(index))} | {
        name: x.T.ravel() for name, x in columns.items()
    }
    table = pd.DataFrame(columns, index=index.repeat(N_BINS))
    return table[table["count"] > 0]


def check_direction(scores: Floats, outcomes: Outcomes, positive: int) -> None:
    """Refuse scores that plainly fall with the decisions, unless they rise with the true labels."""

    def rise(codes: Any) -> float:
        centred = (codes == positive) - np.mean(codes == positive)
        return float(divide_or_nan(centred @ scores, np.sqrt(centred @ centred) * scores.std()))

    if rise(outcomes.predicted) < -_CONTRARY and not (outcomes.true is not None and rise(outcomes.true) > 0):
        raise ValueError(
            f"The rows with the decision {outcomes.sample.classes.tolist()[positive]!r} have lower scores "
            "than the others, and y_score must be for pos_label. Negate it (for a probability, take it from "
            "1), or set pos_label."
        )


def score_cut(scores: Floats, selected: Any) -> float | None:
    """The least score that is selected, if every higher one is selected too."""
    if selected.all() or not selected.any() or scores[selected].min() <= scores[~selected].max():
        return None
    return float(scores[selected].min())


def threshold_table(
    judgements: list[Judgement], scores: Floats, positive: int, criterion: Criterion, cut: float | None
) -> pd.DataFrame:
    """The figures, without controls, if the rows with at least each threshold were selected."""
    ordered, first = np.sort(scores), judgements[0]
    quantiles = ordered[(QUANTILES * len(ordered)).astype(np.intp)]
    steps = ordered[np.searchsorted(ordered, np.linspace(quantiles[0], quantiles[-1], len(quantiles)))]
    thresholds = np.unique([*quantiles, *steps, *([] if cut is None else [cut])])
    has_labels, n = first.outcomes.true is not None, len(thresholds)
    measures = RateDefinitions.named(RATE_KINDS[: None if has_labels else 1], [1], 2).above(n + 1)
    levels, actual = (
        np.searchsorted(thresholds, scores, side="right"),
        first.outcomes.sample.labels == positive,
    )
    tallies = [
        each.outcomes.rows().with_classes(actual, 2).with_outputs(levels, n + 1).merged()
        for each in judgements
    ]
    exclusion = first.task.question.exclusion
    tables = [
        (
            each,
            Disparity.from_table(
                t,
                measures,
                exclusion,
                assume_group_only=first.task.question.assume_group_only,
                with_bounds=False,
            ),
        )
        for each, t in zip(judgements, tallies, strict=True)
    ]
    starts, lines = np.array([RATE_KINDS.index(kind) * n for kind in criterion.rates]), []
    for t in range(n):
        line = worst_figures("gap", [each.only(starts + t, table).gap() for each, table in tables])
        if len(first.task.ratio_measures):
            ratios = [each.ratio_of(each.only([t], table)) for each, table in tables]
            line["impact_ratio"] = worst_figures("impact_ratio", ratios)["impact_ratio"]
        lines.append(line)
    hits, totals = (
        x.reshape(-1, n) for x in tallies[0].pooled().rate_sums(measures, tallies[0].frequencies.weights)
    )
    overall = {"selection_rate": hits[0] / totals[0]}
    if has_labels:
        right = np.array([hits[1], totals[2] - hits[2]])
        overall["accuracy"] = right.sum(axis=0) / totals[0]
        overall["balanced_accuracy"] = np.nanmean(divide_or_nan(right, totals[1:]), axis=0)
    return pd.DataFrame(overall).join(pd.DataFrame(lines)).set_index(pd.Index(thresholds, name="threshold"))


def _bins(outcomes: Outcomes, scores: Floats, positive: int) -> _Bins | None:
    if outcomes.true is None or scores.min() < 0 or scores.max() > 1:
        return None
    codes = np.minimum(scores * N_BINS, N_BINS - 1).astype(np.intp)
    rows = outcomes.rows().with_classes(codes, N_BINS).with_outputs(outcomes.true == positive, 2)
    tally, measures = (
        rows.merged(),
        RateDefinitions(np.eye(N_BINS), np.arange(N_BINS), np.tile([0.0, 1.0], (N_BINS, 1))),
    )
    weights = tally.rate_sums(measures, tally.frequencies.weights)[1] @ tally.unmixing.T
    expected = divide_or_nan(
        rows.rate_sums(measures, rows.frequencies.weights * scores)[1] @ tally.unmixing.T, weights
    )
    people = np.array([tally.n_people(tally.classes == b) for b in range(N_BINS)])
    return _Bins(group_rates(tally, measures), expected.clip(0, 1), weights.clip(0), people)


def _calibration_error(bins: _Bins, is_clustered: bool) -> Floats:
    """The mean distance between the two over the bins, with its limits.

    Noise in any bin adds to it, so the lower limit shares its tail between all the patterns of signs. The
    bins' margins add in squares, unless clusters may link them.
    """
    excess, shares = (
        bins.observed.values - bins.expected,
        divide_or_nan(bins.weights, bins.weights.sum(axis=0)),
    )
    power = 1 if is_clustered else 2
    inward = np.where(excess > 0, *margins(bins.observed, TAIL / 2**N_BINS))
    down, up = (
        np.nansum((shares * x) ** power, axis=0) ** (1 / power)
        for x in (inward, np.maximum(*margins(bins.observed)))
    )
    error = np.where(bins.weights.any(axis=0), np.nansum(shares * np.abs(excess), axis=0), np.nan)
    return np.clip([error, error - down, error + up], 0, 1)
