"""Means and covariances of rows in cells, gathered in one pass and merged exactly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._rows import NumericRows

Floats = NDArray[np.float64]

#: The covariance is a square of this side in memory, and its eigenvectors take cubic time.
MAX_FEATURES = 10_000


@dataclass(frozen=True)
class CellMeans:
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

    def contrasts(self, classes: NDArray[np.intp]) -> Floats:
        """Each cell's mean less that of its class, times the root of its share of the rows.

        ``classes`` gives each cell's class. With ``D`` the result, ``D.T @ D`` is the covariance between
        cells within classes.
        """
        contrasts = np.zeros_like(self.means)
        for code in np.unique(classes):
            cells = classes == code
            contrasts[cells] = self.means[cells] - CellMeans(self.weights[cells], self.means[cells]).mean
        return contrasts * np.sqrt(self.weights / self.weights.sum())[:, None]


@dataclass(frozen=True)
class Moments:
    """Cell means, and the rows' scatter about their overall mean.

    ``resolution`` is the variance, relative to the largest, below which the scatter is rounding error.
    """

    cells: CellMeans
    scatter: Floats
    resolution: float

    @property
    def covariance(self) -> Floats:
        return self.scatter / self.cells.weights.sum()

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by the pairwise update of Chan, Golub and LeVeque."""
        ours, theirs = self.cells.weights.sum(), other.cells.weights.sum()
        shift = other.cells.mean - self.cells.mean
        scatter = self.scatter + other.scatter + np.outer(shift, shift * ours * _share(theirs, ours + theirs))
        return Moments(self.cells.merge(other.cells), scatter, max(self.resolution, other.resolution))

    def renumber(self, positions: Any, n_cells: int) -> "Moments":
        """The same moments with cell ``i`` at ``positions[i]``, among ``n_cells``."""
        weights, means = np.zeros(n_cells), np.zeros((n_cells, len(self.scatter)))
        weights[positions], means[positions] = self.cells.weights, self.cells.means
        return replace(self, cells=CellMeans(weights, means))

    def to_state(self) -> dict[str, Any]:
        """Plain values to save, with one triangle of the scatter."""
        triangle = self.scatter[np.tri(len(self.scatter), dtype=bool)]
        return {**vars(self.cells), "scatter": triangle, "resolution": self.resolution}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Moments":
        lower = np.tri(state["means"].shape[1], dtype=bool)
        scatter = np.empty(lower.shape)
        scatter[lower] = scatter.T[lower] = state["scatter"]
        return cls(CellMeans(state["weights"], state["means"]), scatter, state["resolution"])


def check_width(n_features: int) -> None:
    """Refuse rows too wide for their covariance."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features, and the limit is {MAX_FEATURES}, because their covariance is "
            "computed. Reduce X first, for example with PCA."
        )


def product_dtype(shape: tuple[int, int], dtype: Any) -> Any:
    """The type in which to multiply rows: float64, unless they are float32 and the product is costly."""
    n_rows, width = shape
    return dtype if width >= 128 and n_rows * width**2 > 2**32 else np.float64


def measure_means(
    rows: NumericRows, cells: NDArray[np.intp], weights: Floats | None = None, *, n_cells: int
) -> CellMeans:
    """The means of the rows, where row ``i`` is in cell ``cells[i]``."""
    origin = _typical_row(rows, weights)
    sums = np.zeros((n_cells, rows.shape[1]))
    for part, block in rows.chunks():
        _add_by_cell(sums, block - origin, cells[part], None if weights is None else weights[part])
    return _cell_means(sums, origin, np.bincount(cells, weights, n_cells))


def measure_moments(
    rows: NumericRows,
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
        origin = _typical_row(rows, weights).astype(dtype)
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
    resolution = 1e-6 if dtype == np.float32 else 1e-11
    return Moments(_cell_means(sums, origin, totals), products, resolution)


def _typical_row(rows: NumericRows, weights: Floats | None) -> Floats:
    """A value from the middle of each column. Sums taken about it do not cancel, and constants vanish."""
    counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    if len(counted) == 0:
        return np.zeros(rows.shape[1])
    sample = np.sort(rows[counted[:: len(counted) // 256 + 1]], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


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
