"""How the numeric columns of a table are scaled and binned."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special
from sklearn.preprocessing import StandardScaler

from .._saving import Saved
from ._rows import Floats, Rows, row_slices
from ._spread import dead_columns, middle_and_deviation

#: Standardised values are cut here, so that one wild value cannot outvote the rest of its row.
CLIP = 6.0
#: Bins are parameters: there is at most one for this many rows, and a bounded number in all.
_ROWS_PER_BIN, _MOST_BINS = 100, 1024
#: Quantiles come from this many evenly spaced rows, and medians from this many.
_QUANTILE_ROWS, _MEDIAN_ROWS = 50_000, 500
#: A standard deviation this many times the typical deviation, twice a normal column's ratio, is owed to a few
#: extreme values. Dividing by it would leave the others nearly equal.
_HEAVY_TAILS = 3.0
#: The normal scores at which such a column's quantiles are taken.
_SCORES = np.linspace(-3, 3, 31)


@dataclass(frozen=True)
class NumberCodes(Saved, kind="number_codes"):
    """Turns a block of numbers into standardised values, flags for missing ones, and places among bins.

    ``mean`` stands in for a missing value. ``flagged``, ``binned`` and ``ranked`` list columns of the block.
    A binned column has ``edges``, and its place runs from 0 to the number of bins. A ranked column has heavy
    tails, and is standardised by interpolating from its ``knots`` to its ``scores``.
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
        scaler, low, high = StandardScaler(), np.full(width, np.inf), np.full(width, -np.inf)
        for _, block in numbers.chunks():
            with np.errstate(invalid="ignore", divide="ignore"):  # a column may have no value at all
                scaler.partial_fit(block)
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        mean, spreads = np.nan_to_num(scaler.mean_), np.sqrt(np.nan_to_num(scaler.var_))
        varies = (high > low) & ~dead_columns(spreads)
        # A column that never varied gets no say, whatever it holds later.
        scale = np.where(varies, scaler.scale_, np.inf)
        # Standardising would inflate a rare 0-or-1 flag. Only two values reach this bound on the variance.
        with np.errstate(invalid="ignore"):
            two_valued = varies & np.isclose(scaler.var_, (high - mean) * (mean - low), atol=0)
        scale[two_valued] = (high - low)[two_valued] / 2
        missing = 1 - np.broadcast_to(scaler.n_samples_seen_, width) / n_rows
        codes = cls(mean, scale, missing, flagged=np.flatnonzero((missing > 0) & (missing < 1)).tolist())

        _, deviations = middle_and_deviation(numbers[_evenly(n_rows, _MEDIAN_ROWS)])
        is_heavy = varies & (spreads > _HEAVY_TAILS * deviations)
        is_binned = varies & ~two_valued
        n_bins = min(n_bins, min(n_rows // _ROWS_PER_BIN, _MOST_BINS) // max(is_binned.sum(), 1))
        is_binned &= n_bins >= 2
        if chosen := np.flatnonzero(is_binned | is_heavy).tolist():
            sample = _evenly(n_rows, _QUANTILE_ROWS)
            blocks = [numbers[sample[rows]][:, chosen] for rows in row_slices(len(sample), width)]
            for j, values in zip(chosen, np.concatenate(blocks).T, strict=True):
                values = values[~np.isnan(values)]
                if is_heavy[j]:
                    codes._add_ranks(j, values)
                if is_binned[j]:
                    codes._add_bins(j, values, n_bins)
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


def _evenly(n_rows: int, most: int) -> np.ndarray:
    return np.linspace(0, n_rows - 1, min(n_rows, most)).astype(np.intp)
