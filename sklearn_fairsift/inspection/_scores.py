"""What scores add to decisions: ranking and calibration by group, and the figures at other thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data import AnyArray, Floats, Mask
from .._stats import (
    TAIL,
    ContingencyTable,
    Disparity,
    RateDefinitions,
    Rates,
    divide_or_nan,
    group_auc,
    group_rates,
    margins,
    rate_limits,
)
from ._audit_data import MIN_PEOPLE, AuditData, group_index, stacked, with_limits
from ._classification import ClassificationContrast
from ._disparities import worst_by
from ._regression import mean_with_limits

#: Thresholds are tried at these quantiles of the scores, and at as many even steps over their range.
QUANTILES = np.r_[0.01, np.linspace(0.1, 0.9, 9), 0.99]
#: Calibration is measured in this many equal ranges of the probability. More would mostly measure noise.
N_BINS = 5


class ScoreTables(NamedTuple):
    #: For each grouping, columns for the positive class's table.
    by_group: list[pd.DataFrame]
    by_threshold: pd.DataFrame
    calibration: pd.DataFrame | None
    #: The least score that is selected, if every higher one is selected too.
    cut: float | None


class _Bins(NamedTuple):
    """Each group's rows in each range of the probability: (bins, groups)."""

    observed_rates: Rates
    mean_scores: Floats
    weights: Floats
    n_people: Floats


def score_tables(contrasts: Sequence[ClassificationContrast], scores: Floats) -> ScoreTables:
    """The scores are for the positive class."""
    data = contrasts[0].data
    positive = contrasts[0].positive
    actual = None if data.true is None else data.true == positive
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    above_median = scores > np.median(scores)
    by_group = []
    calibration = {}
    for contrast in contrasts:
        rows = contrast.data.rows
        bins = _bins(rows, scores, actual) if actual is not None and are_probabilities else None
        by_group.append(_score_columns(rows, scores, above_median, actual, bins))
        if bins is not None and contrast.is_leading:
            calibration[contrast.data.groups.names[0]] = _calibration_table(contrast.data, bins)
    cut = _cut(scores, data.predicted == positive)
    by_threshold = _threshold_table([contrast for contrast in contrasts if contrast.is_leading], scores, cut)
    return ScoreTables(by_group, by_threshold, stacked(calibration) if calibration else None, cut)


def _score_columns(
    rows: ContingencyTable, scores: Floats, above_median: Mask, actual: Mask | None, bins: _Bins | None
) -> pd.DataFrame:
    weights = rows.frequencies.weights
    is_withheld = rows.n_people() < MIN_PEOPLE
    columns = with_limits("mean_score", *mean_with_limits(rows, scores))
    share_above = divide_or_nan(rows.loadings.T @ (weights * above_median), rows.loadings.T @ weights)
    columns["above_median"] = share_above.clip(0, 1)
    if actual is not None:
        auc = group_auc(rows, scores, actual)
        columns |= with_limits("auc", *np.vstack([auc.values, *rate_limits(auc.values, auc.sizes)]))
    if bins is not None:
        error = _calibration_error(bins, is_clustered=rows.clusters is not None)
        columns |= with_limits("calibration_error", *np.where(is_withheld, np.nan, error))
    return pd.DataFrame(columns).assign(withheld=is_withheld)


def _bins(rows: ContingencyTable, scores: Floats, actual: Mask) -> _Bins:
    codes = np.minimum(scores * N_BINS, N_BINS - 1).astype(np.intp)
    rows = rows.with_classes(codes, N_BINS).with_outputs(actual, 2)
    table = rows.merged()
    share_of_positives = RateDefinitions(np.eye(N_BINS), np.arange(N_BINS), np.tile([0.0, 1.0], (N_BINS, 1)))
    _, weights = table.rate_sums(share_of_positives, table.frequencies.weights)
    _, score_sums = rows.rate_sums(share_of_positives, rows.frequencies.weights * scores)
    weights = weights @ table.unmixing.T
    return _Bins(
        observed_rates=group_rates(table, share_of_positives),
        mean_scores=divide_or_nan(score_sums @ table.unmixing.T, weights).clip(0, 1),
        weights=weights.clip(0),
        n_people=np.array([table.n_people(table.classes == code) for code in range(N_BINS)]),
    )


def _calibration_error(bins: _Bins, *, is_clustered: bool) -> Floats:
    """The mean distance between observed rates and mean scores over the bins, and its two limits.

    Noise in any bin adds to it, so the lower limit shares its tail between all the patterns of signs. The
    bins' margins add in squares, unless clusters may link them.
    """
    excess = bins.observed_rates.values - bins.mean_scores
    shares = divide_or_nan(bins.weights, bins.weights.sum(axis=0))
    error = np.where(bins.weights.any(axis=0), np.nansum(shares * np.abs(excess), axis=0), np.nan)

    def combined(by_bin: Floats) -> Floats:
        return np.linalg.norm(np.nan_to_num(shares * by_bin), ord=1 if is_clustered else 2, axis=0)

    towards_zero = np.where(excess > 0, *margins(bins.observed_rates, TAIL / 2**N_BINS))
    either_way = np.maximum(*margins(bins.observed_rates))
    return np.clip([error, error - combined(towards_zero), error + combined(either_way)], 0, 1)


def _calibration_table(data: AuditData, bins: _Bins) -> pd.DataFrame:
    """A row for each group and range of the probability that has rows."""
    observed = bins.observed_rates.values
    below, above = margins(bins.observed_rates)
    columns: dict[str, AnyArray] = {
        "bin": np.indices(observed.shape)[0],
        "count": bins.observed_rates.counts,
        "mean_score": np.where(bins.n_people < MIN_PEOPLE, np.nan, bins.mean_scores),
        **with_limits("observed_rate", observed, (observed - below).clip(0), (observed + above).clip(max=1)),
    }
    index = group_index(data.groups).repeat(N_BINS)
    table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)
    return table[table["count"] > 0]


def _cut(scores: Floats, is_selected: Mask) -> float | None:
    least = scores.min(where=is_selected, initial=np.inf)
    greatest_other = scores.max(where=~is_selected, initial=-np.inf)
    return float(least) if -np.inf < greatest_other < least < np.inf else None


def _thresholds(scores: Floats, cut: float | None) -> Floats:
    ordered = np.sort(scores)
    quantiles = ordered[(QUANTILES * len(ordered)).astype(np.intp)]
    steps = ordered[np.searchsorted(ordered, np.linspace(quantiles[0], quantiles[-1], len(quantiles)))]
    thresholds = np.union1d(quantiles, steps)
    return thresholds if cut is None else np.union1d(thresholds, [cut])


def _threshold_table(
    contrasts: Sequence[ClassificationContrast], scores: Floats, cut: float | None
) -> pd.DataFrame:
    """The figures, without controls, if the rows with at least each threshold were selected.

    One table, whose outputs are the ranges between the thresholds, gives the rates at them all.
    """
    first = contrasts[0]
    thresholds = _thresholds(scores, cut)
    ranges = np.searchsorted(thresholds, scores, side="right")
    actual = first.data.sample.labels == first.positive
    definitions = RateDefinitions.named(first.kinds, [1], 2).above(len(thresholds) + 1)
    rate_ids = pd.DataFrame(np.arange(len(definitions)).reshape(len(first.kinds), -1).T, columns=first.kinds)
    compared = {"gap": list(first.criterion.rates), "impact_ratio": ["selection_rate"]}
    estimates = []
    for contrast in contrasts:
        table = contrast.data.rows.with_classes(actual, 2).with_outputs(ranges, len(thresholds) + 1).merged()
        disparity = Disparity.from_table(
            table,
            definitions,
            first.options._exclusion,
            assume_group_only=first.options.assume_group_only,
            with_bounds=False,
        )
        for figure in first.disparity_figures:
            for threshold, ids in zip(thresholds, rate_ids[compared[figure]].to_numpy(), strict=True):
                estimate = contrast.estimate(figure, disparity.only(ids))
                estimates.append((threshold, figure, estimate.value, *estimate.interval))
    figures = worst_by(
        pd.DataFrame(estimates, columns=["threshold", "figure", "value", "low", "high"]), "threshold"
    )
    overall = _overall_by_threshold(table.pooled(), definitions, rate_ids)
    return overall.join(figures).set_axis(pd.Index(thresholds, name="threshold"))


def _overall_by_threshold(
    pooled: ContingencyTable, definitions: RateDefinitions, rate_ids: pd.DataFrame
) -> pd.DataFrame:
    hits, totals = (sums.ravel() for sums in pooled.rate_sums(definitions, pooled.frequencies.weights))
    n_rows = totals[rate_ids["selection_rate"]]
    overall = pd.DataFrame({"selection_rate": hits[rate_ids["selection_rate"]] / n_rows})
    if "tpr" in rate_ids:
        sizes = np.array([totals[rate_ids["tpr"]], totals[rate_ids["fpr"]]])
        right = np.array([hits[rate_ids["tpr"]], totals[rate_ids["fpr"]] - hits[rate_ids["fpr"]]])
        overall["accuracy"] = right.sum(axis=0) / n_rows
        overall["balanced_accuracy"] = np.nanmean(divide_or_nan(right, sizes), axis=0)
    return overall
