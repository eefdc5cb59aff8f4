"""How the numeric columns of a table are scaled and binned."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.preprocessing import StandardScaler

from .._saving import Saved
from ._outliers import NEAR_TAIL, OUTLIER_SAMPLE_ROWS, dead_columns, outlier_limits
from ._rows import Rows, evenly_spaced, row_slices
from ._typing import Floats, Mask

#: Standardised values are cut here, so that one wild value cannot outvote the rest of its row.
CLIP = 6.0
#: Bins are parameters, so there is at most one for this many rows.
_ROWS_PER_BIN = 100
#: All the columns share this many, which bounds the width of the first layer.
_MAX_BINS = 1024
#: Quantiles come from this many evenly spaced rows.
_QUANTILE_ROWS = 50_000
#: The normal scores at which the quantiles of a ranked column are taken.
_SCORES = np.linspace(-3, 3, 31)


@dataclass(frozen=True)
class NumberCodes(Saved, kind="number_codes"):
    """Turns a block of numbers into standardised values, flags for missing ones, and places among bins.

    ``mean`` stands in for a missing value. ``flagged``, ``binned`` and ``ranked`` list columns of the block.
    A binned column has ``edges``, and its place runs from 0 to the number of bins. Outliers dominate a ranked
    column, so it is standardised by interpolating from its ``knots`` to its ``scores``.
    """

    mean: Floats
    scale: Floats
    missing_shares: Floats
    clip: float = CLIP
    flagged: list[int] = field(default_factory=list)
    binned: list[int] = field(default_factory=list)
    edges: list[Floats] = field(default_factory=list)
    bin_means: list[Floats] = field(default_factory=list)
    ranked: list[int] = field(default_factory=list)
    knots: list[Floats] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)

    @classmethod
    def fit(cls, numbers: Rows, n_bins: int) -> "NumberCodes":
        """Learn from rows that have NaN for missing values."""
        n_rows, width = numbers.shape
        if width == 0:
            return cls(np.zeros(0), np.ones(0), np.zeros(0))
        moments = _column_moments(numbers)
        # A column that never varied gets no say, whatever it holds later.
        scale = np.where(moments.varies, moments.std, np.inf)
        # Standardising would inflate a rare 0-or-1 flag.
        scale[moments.is_binary] = moments.range[moments.is_binary] / 2
        is_flagged = (moments.missing_shares > 0) & (moments.missing_shares < 1)
        codes = cls(moments.mean, scale, moments.missing_shares, flagged=np.flatnonzero(is_flagged).tolist())

        is_graded = moments.varies & ~moments.is_binary
        if not is_graded.any():
            return codes
        n_bins = min(n_bins, min(n_rows // _ROWS_PER_BIN, _MAX_BINS) // is_graded.sum())
        may_have_outliers = moments.std > _max_std(numbers[evenly_spaced(n_rows, OUTLIER_SAMPLE_ROWS)])
        columns = np.flatnonzero(is_graded if n_bins >= 2 else is_graded & may_have_outliers).tolist()
        for column, values in zip(columns, _sampled_values(numbers, columns), strict=True):
            if len(values) < 2:
                continue
            if may_have_outliers[column] and moments.std[column] > _max_std(values[:, None]):
                codes._add_ranks(column, values)
            if n_bins >= 2:
                codes._add_bins(column, values, n_bins)
        return codes

    @property
    def n_plain(self) -> int:
        """The standardised values and the flags, which come before the places."""
        return len(self.mean) + len(self.flagged)

    def encode(self, numbers: Floats) -> list[Floats]:
        """The blocks of columns that a block of numbers becomes."""
        missing = np.isnan(numbers)
        numbers = np.where(missing, self.mean, numbers)
        standard = numbers - self.mean
        standard /= self.scale
        for j, knots, scores in zip(self.ranked, self.knots, self.scores, strict=True):
            standard[:, j] = np.interp(numbers[:, j], knots, scores)
        standard.clip(-self.clip, self.clip, out=standard)
        places = [
            np.interp(numbers[:, j], edges, np.arange(len(edges)))
            for j, edges in zip(self.binned, self.edges, strict=True)
        ]
        return [standard, missing[:, self.flagged], *places]

    def _add_ranks(self, column: int, values: Floats) -> None:
        values = np.sort(values)
        knots = np.unique(np.quantile(values, special.ndtr(_SCORES), method="nearest"))
        if len(knots) > 1:
            ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values))
            ranked = np.interp(values, knots, special.ndtri(ranks))
            self.ranked.append(column)
            self.knots.append(knots)
            self.scores.append((special.ndtri(ranks) - ranked.mean()) / ranked.std())
            self.mean[column] = np.interp(0, self.scores[-1], knots)

    def _add_bins(self, column: int, values: Floats, n_bins: int) -> None:
        """Quantiles taken without the mode, which would use most of them up in a column that is mostly 0."""
        edges, counts = np.unique(values, return_counts=True)
        if len(edges) > n_bins + 1:
            mode = edges[counts.argmax()]
            quantiles = np.quantile(values[values != mode], np.linspace(0, 1, n_bins + 1), method="nearest")
            edges = np.union1d(quantiles, [mode] if counts.max() > len(values) / n_bins else [])
        if len(edges) > 2:
            self.binned.append(column)
            self.edges.append(edges)
            self.bin_means.append(((values[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1).mean(axis=0))


class _ColumnMoments(NamedTuple):
    mean: Floats
    std: Floats
    range: Floats
    missing_shares: Floats
    varies: Mask
    is_binary: Mask


def _column_moments(numbers: Rows) -> _ColumnMoments:
    n_rows, width = numbers.shape
    scaler = StandardScaler()
    low = np.full(width, np.inf)
    high = np.full(width, -np.inf)
    with np.errstate(invalid="ignore", divide="ignore"):  # a column may have no value at all
        for _, block in numbers.chunks():
            scaler.partial_fit(block)
            low = np.fmin(low, np.fmin.reduce(block))
            high = np.fmax(high, np.fmax.reduce(block))
        mean = np.nan_to_num(scaler.mean_)
        # Only a column of two values reaches this bound on the variance.
        is_at_bound = np.isclose(scaler.var_, (high - mean) * (mean - low), atol=0)
    std = np.sqrt(np.nan_to_num(scaler.var_))
    varies = (high > low) & (std > 0) & ~dead_columns(std)
    missing_shares = 1 - np.broadcast_to(scaler.n_samples_seen_, width) / n_rows
    return _ColumnMoments(mean, std, high - low, missing_shares, varies, varies & is_at_bound)


def _max_std(block: Floats) -> Floats:
    """Ranks keep all of a column's order, so even a moderately heavy tail is ranked."""
    # These slices are of the columns, each of which takes about ten temporary arrays.
    parts = row_slices(block.shape[1], 10 * len(block))
    return np.concatenate([outlier_limits(block[:, part], NEAR_TAIL).max_std for part in parts])


def _sampled_values(numbers: Rows, columns: list[int]) -> list[Floats]:
    """The values that each of those columns has in a sample of the rows, without the missing ones."""
    if not columns:
        return []
    rows = evenly_spaced(len(numbers), _QUANTILE_ROWS)
    blocks = [numbers[rows[part]][:, columns] for part in row_slices(len(rows), numbers.shape[1])]
    return [values[~np.isnan(values)] for values in np.concatenate(blocks).T]
