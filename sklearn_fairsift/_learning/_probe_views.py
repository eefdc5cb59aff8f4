"""The forms in which an embedding is shown to the probes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._data import Codes

Matrix = NDArray[np.floating]

#: An embedding of up to this many components is narrow: a model can search all of its directions.
NARROW = 32
#: In float64, a variance under this share of the largest is rounding error.
MIN_VARIANCE_SHARE = 1e-12
#: Naive Bayes counts the rows in this many bins of each column, so that each bin holds many rows.
N_COARSE_BINS = 8
#: The quantiles of this many rows place a bin's edge to within about 1% of the rows.
MAX_QUANTILE_ROWS = 2000


class Views:
    """An embedding, in forms that no column's unit changes. None of them has seen the groups.

    The forms are float32, which halves the probes' time. The principal axes are found in float64, because
    a direction that an edit has shrunk a hundred thousand times still counts.
    """

    def __init__(self, Z: Matrix) -> None:
        self._standardized = standardize(Z)
        self.columns = self._standardized.astype(np.float32)

    @property
    def is_constant(self) -> bool:
        return self.columns.shape[1] == 0

    @property
    def is_narrow(self) -> bool:
        return self.components.shape[1] <= NARROW

    @cached_property
    def components(self) -> Matrix:
        """The principal components of ``columns``, largest first: the same distances, in no more columns."""
        _, axes = principal_axes(self._standardized, MIN_VARIANCE_SHARE)
        return (self._standardized @ axes).astype(np.float32)

    @cached_property
    def variances(self) -> Matrix:
        """The variance of each component."""
        return np.square(self.components).mean(axis=0)

    @cached_property
    def whitened(self) -> Matrix:
        """The components at unit variance, so that a faint direction counts as much as any other."""
        return self.components / np.sqrt(self.variances)

    @cached_property
    def coarse_bins(self) -> NDArray[np.uint8]:
        """Each value's bin in its column."""
        return quantile_bins(self.columns, N_COARSE_BINS)


def standardize(Z: Matrix) -> Matrix:
    """The columns that vary, at mean 0 and variance 1, in float64."""
    highest = Z.max(axis=0).astype(np.float64)
    lowest = Z.min(axis=0).astype(np.float64)
    magnitude = np.maximum(highest, -lowest)
    # A column that varies in its last few bits only is a constant with rounding error.
    varies = highest - lowest > 4 * np.finfo(Z.dtype).eps * magnitude
    columns = Z.compress(varies, axis=1) / magnitude[varies]  # so that no square overflows
    columns -= columns.mean(axis=0)
    columns /= np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
    return columns


def with_strata(view: NDArray[np.number], strata: Codes) -> Matrix:
    """The view with each row's stratum appended. One stratum needs no column, and two need one."""
    n_strata = strata.max() + 1
    first = 1 if n_strata <= 2 else 0
    indicators = strata[:, None] == np.arange(first, n_strata)
    return np.hstack([view, indicators], dtype=np.float32)


def quantile_bins(columns: Matrix, n_bins: int) -> NDArray[np.uint8]:
    """Each value's bin in its column, which no outlier can squeeze. Equal values share a bin.

    One edge in eight is put in one of the column's widest gaps. That parts a rare category from the other
    rows, even after an edit has blurred it.
    """
    sampled = np.random.default_rng(0).permutation(len(columns))[:MAX_QUANTILE_ROWS]
    ordered = np.sort(np.ascontiguousarray(columns[sampled].T), axis=1)
    n_gaps = min(n_bins // 8, len(sampled) - 1)
    gaps = np.diff(ordered, axis=1)
    widest = np.argpartition(gaps, -n_gaps, axis=1)[:, -n_gaps:]
    gap_edges = np.take_along_axis(ordered, widest, axis=1) + np.take_along_axis(gaps, widest, axis=1) / 2
    quantiles = np.linspace(0, len(sampled) - 1, n_bins - n_gaps + 1).astype(np.intp)[1:-1]
    bins = np.zeros(columns.shape, dtype=np.uint8)
    for edge in np.vstack([ordered[:, quantiles].T, gap_edges.T]).copy(order="C"):
        bins += columns > edge
    return bins


def principal_axes(rows: Matrix, min_share: float) -> tuple[Matrix, Matrix]:
    """The eigenvalues of ``rows.T @ rows``, largest first, and their vectors as columns.

    Those under ``min_share`` times the largest are left out.
    """
    is_wide = rows.shape[1] > len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = np.flatnonzero(values > min_share * values.max(initial=0))[::-1]
    values = values[kept]
    vectors = vectors[:, kept]
    if is_wide:
        vectors = rows.T @ (vectors / np.sqrt(values))
    return values, vectors
