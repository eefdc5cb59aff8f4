"""Means and covariances of rows in cells, gathered in one pass and merged exactly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._data import Floats, Rows, middle_and_spread_limit
from .._saving import Saved

#: The covariance is a square of this side in memory, and its eigenvectors take cubic time.
MAX_FEATURES = 10_000
#: The variance, relative to the largest, below which a scatter multiplied in each type is rounding error.
_RESOLUTION = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-11}
#: Rows are multiplied in float32 only if they are this wide, and the product takes this many operations.
_COSTLY_WIDTH, _COSTLY_PRODUCT = 128, 2**32
#: Rows that are enough to find the middle of each column.
_TYPICAL_ROWS = 256


@dataclass(frozen=True)
class CellMeans(Saved, kind="cell_means"):
    """The total weight and the mean row of each cell. An empty cell has zeros."""

    weights: Floats
    means: Floats

    @property
    def mean(self) -> Floats:
        """The mean of all rows. It is exact in a constant column."""
        anchor = self.means[self.weights.argmax()]
        return anchor + _share(self.weights, self.weights.sum()) @ (self.means - anchor)

    def merge(self, other: "CellMeans") -> "CellMeans":
        weights = self.weights + other.weights
        step = _share(other.weights, weights)[:, None]
        return CellMeans(weights, self.means + step * (other.means - self.means))

    def contrasts(self, strata: NDArray[np.intp]) -> Floats:
        """Each cell's mean less that of its stratum, times the root of its share of the rows.

        ``strata`` gives each cell's stratum. With ``D`` the result, ``D.T @ D`` is the covariance between
        cells within strata.
        """
        contrasts = np.zeros_like(self.means)
        for code in np.unique(strata):
            cells = strata == code
            contrasts[cells] = self.means[cells] - CellMeans(self.weights[cells], self.means[cells]).mean
        return contrasts * np.sqrt(self.weights / self.weights.sum())[:, None]


@dataclass(frozen=True)
class Moments(Saved, kind="moments"):
    """Cell means, and the rows' scatter about their overall mean.

    ``resolution`` is the variance, relative to the largest, below which the scatter is rounding error.
    ``spread_limits`` are each column's largest ordinary deviation, or NaN. ``squared_weights`` is the
    sum of the squares of the rows' weights. ``n_repeats`` counts the rows if the weights are repeats, or is
    NaN.
    """

    cells: CellMeans
    scatter: Floats
    resolution: float
    spread_limits: Floats
    squared_weights: float
    n_repeats: float

    @property
    def n_rows(self) -> float:
        """The rows behind the moments. Weights that are not repeats give Kish's effective sample size."""
        return (
            self.cells.weights.sum() ** 2 / self.squared_weights
            if np.isnan(self.n_repeats)
            else self.n_repeats
        )

    @property
    def covariance(self) -> Floats:
        return self.scatter / self.cells.weights.sum()

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by the pairwise update of Chan, Golub and LeVeque."""
        ours, theirs = self.cells.weights.sum(), other.cells.weights.sum()
        shift = other.cells.mean - self.cells.mean
        scatter = self.scatter + other.scatter + np.outer(shift, shift * ours * _share(theirs, ours + theirs))
        return Moments(
            self.cells.merge(other.cells),
            scatter,
            max(self.resolution, other.resolution),
            np.fmax(self.spread_limits, other.spread_limits),
            self.squared_weights + other.squared_weights,
            self.n_repeats + other.n_repeats,
        )

    def renumber(self, positions: Any, n_cells: int) -> "Moments":
        """The same moments with cell ``i`` at ``positions[i]``, among ``n_cells``."""
        weights, means = np.zeros(n_cells), np.zeros((n_cells, len(self.scatter)))
        weights[positions], means[positions] = self.cells.weights, self.cells.means
        return replace(self, cells=CellMeans(weights, means))


def check_width(n_features: int) -> None:
    """Refuse rows too wide for their covariance."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features, and the limit is {MAX_FEATURES}, because their covariance is "
            "computed. Reduce X first, for example with PCA."
        )


def product_dtype(shape: tuple[int, ...], dtype: Any) -> Any:
    """The type in which to multiply rows: float64, unless they are float32 and the product is costly."""
    n_rows, width = shape
    return dtype if width >= _COSTLY_WIDTH and n_rows * width**2 > _COSTLY_PRODUCT else np.float64


def measure_means(
    rows: Rows, cells: NDArray[np.intp], weights: Floats | None = None, *, n_cells: int
) -> CellMeans:
    """The means of the rows, where row ``i`` is in cell ``cells[i]``."""
    origin, _ = typical_row(rows, weights)
    sums = np.zeros((n_cells, rows.shape[1]))
    for part, block in rows.chunks():
        _add_by_cell(sums, block - origin, cells[part], None if weights is None else weights[part])
    return _cell_means(sums, origin, np.bincount(cells, weights, n_cells))


def measure_moments(
    rows: Rows,
    cells: NDArray[np.intp],
    weights: Floats | None = None,
    *,
    n_cells: int,
    dtype: Any = np.float64,
) -> Moments:
    """The moments of the rows, where row ``i`` is in cell ``cells[i]``. NaN and infinity are refused.

    Each block is multiplied in ``dtype``. Sums are always float64: equal group means depend on them alone.
    """
    width = rows.shape[1]
    check_width(width)
    sums, products = np.zeros((n_cells, width)), np.zeros((width, width))
    with np.errstate(over="ignore", invalid="ignore"):
        middle, spread_limits = typical_row(rows, weights)
        origin = middle.astype(dtype)
        for part, block in rows.chunks():
            shifted = block - origin
            _add_by_cell(sums, shifted, cells[part], None if weights is None else weights[part])
            if weights is not None:
                shifted *= np.sqrt(weights[part], dtype=dtype)[:, None]
            product = shifted.T @ shifted
            if not np.isfinite(product.diagonal()).all():
                assert_all_finite(block, input_name="X")
                if dtype == np.float64:
                    raise ValueError("X has values too large to square. Rescale it first.")
                return measure_moments(rows, cells, weights, n_cells=n_cells)
            products += product
    totals = np.bincount(cells, weights, n_cells)
    total = sums.sum(axis=0)
    products -= np.outer(total, _share(total, totals.sum()))
    counts = (
        (len(rows), len(rows)) if weights is None else (float(weights @ weights), _count_repeats(weights))
    )
    return Moments(
        _cell_means(sums, origin, totals), products, _RESOLUTION[np.dtype(dtype)], spread_limits, *counts
    )


def typical_row(rows: Rows, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """A value from the middle of each column, and the largest standard deviation that is ordinary there.

    Sums taken about it do not cancel, and constants vanish.
    """
    counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    if len(counted) == 0:
        return np.zeros(rows.shape[1]), np.full(rows.shape[1], np.nan)
    return middle_and_spread_limit(rows[counted[:: len(counted) // _TYPICAL_ROWS + 1]])


def _count_repeats(weights: Floats) -> float:
    """The rows that the weights stand for if they are whole numbers or multiples of the smallest, or NaN."""
    counts = weights / weights[weights > 0].min() if (weights % 1).any() else weights
    return float(counts.sum()) if np.allclose(counts, counts.round(), rtol=0) else np.nan


def _add_by_cell(sums: Floats, block: NDArray[Any], cells: NDArray[np.intp], weights: Floats | None) -> None:
    weights = np.ones(len(block)) if weights is None else weights
    membership = sparse.csc_array((weights, cells, np.arange(len(block) + 1)), (len(sums), len(block)))
    sums += membership @ block


def _cell_means(sums: Floats, origin: NDArray[Any], totals: NDArray[Any]) -> CellMeans:
    means = np.where(totals[:, None] > 0, origin + _share(sums, totals[:, None]), 0.0)
    return CellMeans(totals.astype(np.float64), means)


def _share(part: Any, whole: Any) -> Any:
    """``part / whole``, for a part that is zero wherever the whole is."""
    return part / np.where(whole > 0, whole, 1)
