"""Means and covariances of rows in cells, gathered in one pass and merged exactly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._data import Floats, Rows, checksums
from .._saving import Saved
from ._distinct_rows import DistinctRows

#: Given as many rows, the covariance is a square of this side, and its eigenvectors take cubic time.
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
class Moments(Saved, kind="cell_moments"):
    """Cell means, and the rows' scatter about their overall mean.

    While the rows are fewer than the columns, ``scatter`` is not that square but a thin factor ``F`` of it,
    which is ``F.T @ F``. ``resolution`` is the variance, relative to the largest, that is rounding error.
    """

    cells: CellMeans
    scatter: Floats
    resolution: float
    distinct: DistinctRows

    @property
    def is_thin(self) -> bool:
        return len(self.scatter) < self.scatter.shape[1]

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return float(self.cells.weights.sum())

    @property
    def n_rows(self) -> float:
        """How many equally weighted, distinct rows these are worth."""
        return self.distinct.effective_size(self.total)

    @property
    def variances(self) -> Floats:
        """Those of the columns."""
        sums = np.square(self.scatter).sum(axis=0) if self.is_thin else self.scatter.diagonal().clip(0)
        return sums / self.total

    def covariances(self, filters: Floats) -> Floats:
        """``filters`` times the covariance matrix."""
        return (filters @ self.scatter.T if self.is_thin else filters) @ self.scatter / self.total

    def correlation_axes(self, columns: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Rising eigenvalues of those columns' correlations, and vectors that span at least the rows."""
        scale = np.sqrt(self.variances[columns] * self.total)
        if self.is_thin:
            _, sizes, axes = np.linalg.svd(self.scatter[:, columns] / scale, full_matrices=False)
            return sizes[::-1] ** 2, axes[::-1].T
        return np.linalg.eigh(self.scatter[np.ix_(columns, columns)] / scale / scale[:, None])

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by the pairwise update of Chan, Golub and LeVeque."""
        shift = other.cells.mean - self.cells.mean
        shift *= np.sqrt(self.total * _share(other.total, self.total + other.total))
        if len(self.scatter) + len(other.scatter) + 1 < len(shift):
            scatter = _thin_factor(np.vstack([self.scatter, other.scatter, shift]))
        else:
            scatter = np.outer(shift, shift)
            for part in self, other:
                scatter += part.scatter.T @ part.scatter if part.is_thin else part.scatter
        resolution = max(self.resolution, other.resolution)
        return Moments(
            self.cells.merge(other.cells), scatter, resolution, self.distinct.merge(other.distinct)
        )

    def renumber(self, positions: Any, n_cells: int) -> "Moments":
        """The same moments with cell ``i`` at ``positions[i]``, among ``n_cells``."""
        weights, means = np.zeros(n_cells), np.zeros((n_cells, self.scatter.shape[1]))
        weights[positions], means[positions] = self.cells.weights, self.cells.means
        return replace(self, cells=CellMeans(weights, means))


def check_width(n_features: int) -> None:
    """Refuse rows too wide for their covariance."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features, and the limit is {MAX_FEATURES}, because their covariance is "
            "computed. Reduce X first, for example with TruncatedSVD."
        )


def product_dtype(shape: tuple[int, ...], dtype: Any) -> Any:
    """The type in which to multiply rows: float64, unless they are float32 and the product is costly."""
    n_rows, width = shape
    return dtype if width >= _COSTLY_WIDTH and n_rows * width**2 > _COSTLY_PRODUCT else np.float64


def measure_means(
    rows: Rows, cells: NDArray[np.intp], weights: Floats | None = None, *, n_cells: int
) -> CellMeans:
    """The means of the rows, where row ``i`` is in cell ``cells[i]``."""
    origin = _typical_row(rows, weights)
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
    check_width(width := rows.shape[1])
    is_thin = len(rows) < width
    dtype, keys = np.float64 if is_thin else dtype, []
    sums, scatter = np.zeros((n_cells, width)), np.zeros((min(len(rows), width), width))
    with np.errstate(over="ignore", invalid="ignore"):
        origin = _typical_row(rows, weights).astype(dtype)
        for part, block in rows.chunks():
            shifted = block - origin
            keys.append(checksums(block))
            _add_by_cell(sums, shifted, cells[part], None if weights is None else weights[part])
            if weights is not None:
                shifted *= np.sqrt(weights[part], dtype=dtype)[:, None]
            if is_thin:
                scatter[part] = shifted
            else:
                scatter += shifted.T @ shifted
            if not np.isfinite(np.vdot(shifted, shifted) if is_thin else scatter.trace()):
                assert_all_finite(block, input_name="X")
                if dtype == np.float64:
                    raise ValueError("X has values too large to square. Rescale it first.")
                return measure_moments(rows, cells, weights, n_cells=n_cells)
    totals, total = np.bincount(cells, weights, n_cells), sums.sum(axis=0)
    if is_thin:
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights)
        scatter = _thin_factor(scatter - np.outer(roots, _share(total, totals.sum())))
    else:
        scatter -= np.outer(total, _share(total, totals.sum()))
    distinct = DistinctRows.of(np.concatenate(keys), weights)
    return Moments(_cell_means(sums, origin, totals), scatter, _RESOLUTION[np.dtype(dtype)], distinct)


def _typical_row(rows: Rows, weights: Floats | None) -> Floats:
    """A value from the middle of each column. Sums taken about it do not cancel, and constants vanish."""
    counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    if len(counted) == 0:
        return np.zeros(rows.shape[1])
    sample = np.sort(rows[counted[:: len(counted) // _TYPICAL_ROWS + 1]], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def _thin_factor(centred: Floats) -> Floats:
    """A factor that depends on the rows' scatter alone, so that a saved one does not hold the rows."""
    return np.asarray(np.linalg.qr(centred, mode="r"))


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
