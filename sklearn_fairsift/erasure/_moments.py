"""The means of cells and the covariance of their rows, gathered in one pass and merged exactly."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Cells, Codes, Floats, Label, Mask, Rows, Sample, checksums, evenly_spaced
from .._saving import Saved

#: For each type, the variance, relative to the largest, below which a product of rows is rounding error.
RESOLUTIONS = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-11}
#: float32 rows are multiplied in float32 only from this width and this many operations on.
MIN_FLOAT32_WIDTH = 128
MIN_FLOAT32_OPERATIONS = 2**32
#: Up to this many distinct rows their effective number is exact. Past it, it comes from a sample of them.
MAX_CHECKSUMS = 8192
#: Rows that are enough to find the middle of each column.
N_TYPICAL_ROWS = 31


class ColumnSummary(NamedTuple):
    """Each column's mean, standard deviation, lowest value and highest value."""

    mean: Floats
    std: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Moments(Saved, kind="cell_moments"):
    """Cell ``c`` is ``groups[cell_groups[c]]`` in ``classes[cell_classes[c]]``, with a weight and a mean row.

    ``scatter`` is the rows' scatter matrix about their overall mean. While the rows are fewer than the
    columns, it is a thin factor ``F`` of that matrix, which is ``F.T @ F``. ``keys`` are the lowest checksums
    among the rows, and ``key_weights`` the total weight of the rows that have each.
    """

    classes: list[Label]
    groups: list[Label]
    cell_classes: Codes
    cell_groups: Codes
    weights: Floats
    means: Floats
    scatter: Floats
    resolution: float
    low: Floats
    high: Floats
    keys: NDArray[np.uint64]
    key_weights: Floats

    @classmethod
    def from_sample(cls, sample: Sample, rows: Rows, dtype: DTypeLike = np.float64) -> "Moments":
        """The moments of the sample's ``rows``, multiplied in ``dtype``. NaN and infinity are refused."""
        membership, cell_classes, cell_groups = cell_membership(sample.cells)
        measure = partial(
            _measure, sample.classes.tolist(), sample.groups.labels, cell_classes, cell_groups, dtype
        )
        return rows.summarize(measure, cls.merge, membership)

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return float(self.weights.sum())

    @property
    def n_rows(self) -> float:
        """Kish's effective number of rows, in which duplicates count as one row of their total weight."""
        shares = self.key_weights / self.total
        return float(shares.sum() / (shares @ shares))

    @cached_property
    def mean(self) -> Floats:
        """The mean of all rows. It is exact in a constant column."""
        anchor = self.means[self.weights.argmax()]
        return anchor + _ratio(self.weights, self.weights.sum()) @ (self.means - anchor)

    @property
    def is_thin(self) -> bool:
        return len(self.scatter) < self.scatter.shape[1]

    @property
    def variances(self) -> Floats:
        """Those of the columns."""
        if self.is_thin:
            return np.square(self.scatter, dtype=np.float64).sum(axis=0) / self.total
        return self.scatter.diagonal().clip(0) / self.total

    @property
    def columns(self) -> ColumnSummary:
        return ColumnSummary(self.mean, np.sqrt(self.variances), self.low, self.high)

    def times_covariance(self, filters: Floats) -> Floats:
        """``filters`` times the covariance matrix."""
        if self.is_thin:
            filters = filters @ self.scatter.T
        return filters @ self.scatter / self.total

    def strata(self, class_strata: Codes) -> Codes:
        """Each cell's stratum, given those of the classes."""
        return cell_strata(self.cell_classes, self.cell_groups, class_strata)

    def n_contrasts(self, strata: Codes) -> int:
        """The number of independent differences between the means of cells of one stratum."""
        filled = strata[self.weights > 0]
        return len(filled) - len(np.unique(filled))

    def select(self, columns: Mask) -> Self:
        """The moments of some columns."""
        if columns.all():
            return self
        scatter = self.scatter[:, columns] if self.is_thin else self.scatter[np.ix_(columns, columns)]
        if self.is_thin and len(scatter) >= scatter.shape[1]:
            scatter = _scatter_matrix(scatter)
        return replace(
            self,
            means=self.means[:, columns],
            scatter=scatter,
            low=self.low[columns],
            high=self.high[columns],
        )

    def merge(self, other: "Moments") -> "Moments":
        """The moments of two sets of rows in the same cells, by the update of Chan, Golub and LeVeque."""
        shift = (other.mean - self.mean) * np.sqrt(self.total * _ratio(other.total, self.total + other.total))
        factors = [part.scatter for part in (self, other) if part.is_thin]
        matrices = [part.scatter for part in (self, other) if not part.is_thin]
        scatter = np.vstack([*factors, shift], dtype=np.result_type(*factors or [shift]))
        if matrices or len(scatter) >= len(shift):
            scatter = _scatter_matrix(scatter)
            for matrix in matrices:
                scatter += matrix
        weights = self.weights + other.weights
        keys, key_weights = _lowest_keys(
            np.r_[self.keys, other.keys], np.r_[self.key_weights, other.key_weights]
        )
        return replace(
            self,
            weights=weights,
            means=self.means + _ratio(other.weights, weights)[:, None] * (other.means - self.means),
            scatter=scatter,
            resolution=max(self.resolution, other.resolution),
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            keys=keys,
            key_weights=key_weights,
        )


def cell_strata(cell_classes: Codes, cell_groups: Codes, class_strata: Codes) -> Codes:
    """Each cell's stratum, given those of the classes. A cell that is compared with none has its own."""
    strata = class_strata[cell_classes]
    is_alone = (strata == UNCOMPARED) | (cell_groups == UNKNOWN)
    return np.where(is_alone, len(class_strata) + np.arange(len(strata)), strata)


def cell_membership(cells: Cells) -> tuple[sparse.csr_array, Codes, Codes]:
    """The weight of each row in each cell that occurs, as a matrix, and those cells' classes and groups.

    A class's rows of unknown group are a cell of their own. A row with probabilities is shared among cells.
    """
    n_rows = len(cells.labels)
    if cells.probabilities is None:
        rows = np.arange(n_rows)
        groups = cells.groups
        shares = np.ones(n_rows)
    else:
        table = np.column_stack([cells.groups == UNKNOWN, cells.probabilities])
        rows, columns = np.nonzero(table)
        groups = columns + UNKNOWN
        shares = table[rows, columns]
    if cells.weights is not None:
        shares = shares * cells.weights[rows]
    occupied = Cells(cells.labels[rows], groups, cells.shape).occupied()
    membership = sparse.csr_array((shares, (rows, occupied.codes)), shape=(n_rows, occupied.n_cells))
    return membership, occupied.classes, occupied.groups


def weighted_sums(rows: Rows, coefficients: sparse.csr_array | Floats, center: Floats) -> Floats:
    """``coefficients.T @ (rows - center)``, a block of rows at a time."""
    return rows.summarize(partial(_weighted_sums, center), operator.add, coefficients)


def product_dtype(n_rows: float, rows: Rows) -> DTypeLike:
    """The type in which to multiply that many such rows: their own if float64 would be slow."""
    width = rows.shape[1]
    is_costly = width >= MIN_FLOAT32_WIDTH and n_rows * width**2 > MIN_FLOAT32_OPERATIONS
    return rows.dtype if is_costly else np.float64


def _weighted_sums(center: Floats, rows: Rows, coefficients: sparse.csr_array | Floats) -> Floats:
    sums = np.zeros((coefficients.shape[1], rows.shape[1]))
    for part, block in rows.chunks():
        sums += coefficients[part].T @ (block - center)
    return sums


def _measure(
    classes: list[Label],
    groups: list[Label],
    cell_classes: Codes,
    cell_groups: Codes,
    dtype: DTypeLike,
    rows: Rows,
    membership: sparse.csr_array,
) -> Moments:
    """One pass over the rows. The cells' sums are always float64, since equal means depend on them alone."""
    width = rows.shape[1]
    is_thin = len(rows) < width
    row_weights = membership.sum(axis=1)
    roots = np.sqrt(row_weights, dtype=dtype)[:, None]
    is_weighted = (roots != 1).any()
    origin = _typical_row(rows, row_weights).astype(dtype)
    sums = np.zeros((membership.shape[1], width))
    scatter = np.zeros((len(rows), width), dtype) if is_thin else np.zeros((width, width))
    low = np.full(width, np.inf)
    high = np.full(width, -np.inf)
    keys = []
    with np.errstate(over="ignore", invalid="ignore"):
        for part, block in rows.chunks():
            low = np.minimum(low, block.min(axis=0))
            high = np.maximum(high, block.max(axis=0))
            keys.append(checksums(block))
            shifted = block - origin
            sums += membership[part].T @ shifted
            if is_weighted:
                shifted *= roots[part]
            if is_thin:
                scatter[part] = shifted
            else:
                scatter += shifted.T @ shifted
        sum_of_squares = np.vdot(scatter, scatter) if is_thin else scatter.trace()
    assert_all_finite(np.r_[low, high], input_name="X")
    if not np.isfinite(sum_of_squares):
        if dtype == np.float64:
            raise ValueError("X has values too large to square. Rescale it first.")
        return _measure(classes, groups, cell_classes, cell_groups, np.float64, rows, membership)

    weights = membership.sum(axis=0)
    offset = _ratio(sums.sum(axis=0), weights.sum())
    scatter -= roots * offset if is_thin else np.outer(sums.sum(axis=0), offset)
    means = np.where(weights[:, None] > 0, origin + _ratio(sums, weights[:, None]), 0.0)
    resolution = RESOLUTIONS[np.dtype(dtype)]
    lowest_keys = _lowest_keys(np.concatenate(keys), row_weights)
    return Moments(
        classes,
        groups,
        cell_classes,
        cell_groups,
        weights,
        means,
        scatter,
        resolution,
        low,
        high,
        *lowest_keys,
    )


def _typical_row(rows: Rows, weights: Floats) -> Floats:
    """A value from the middle of each column. Sums taken about it do not cancel, and constants vanish."""
    counted = np.flatnonzero(weights)
    if len(counted) == 0:
        return np.zeros(rows.shape[1])
    sample = np.sort(rows[counted[evenly_spaced(len(counted), N_TYPICAL_ROWS)]], axis=0)
    return sample[len(sample) // 2]


def _lowest_keys(keys: NDArray[np.uint64], weights: Floats) -> tuple[NDArray[np.uint64], Floats]:
    """A bottom-k sketch of the distinct rows, which is the same however they are batched."""
    distinct, positions = np.unique(keys[weights > 0], return_inverse=True)
    totals = np.bincount(positions, weights[weights > 0]).astype(np.float64)
    return distinct[:MAX_CHECKSUMS].copy(), totals[:MAX_CHECKSUMS].copy()


def _scatter_matrix(factor: Floats) -> Floats:
    return (factor.T @ factor).astype(np.float64, copy=False)


def _ratio(part: Floats | float, whole: Floats | float) -> Floats:
    """``part / whole``, for a part that is zero wherever the whole is."""
    return part / np.where(np.greater(whole, 0), whole, 1)
