"""From moments to directions, and from directions to a map that removes them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite

from .._rows import NumericRows
from ._moments import Floats, Moments

#: A difference between means, in standard deviations, that is taken for rounding error.
_NEGLIGIBLE = 1e-8
#: Values in one block of ``Projection.apply``: few enough to stay in the processor's cache.
_CACHED_VALUES = 2**17


class Whitening:
    """Coordinates ``(x - mean) @ matrix`` in which the rows have unit covariance.

    The first ``rank`` coordinates are those in which the rows vary. The rest span the numerical null space
    and are not magnified, but they are kept, so that a mean difference too faint for the covariance to
    resolve is still removed. Constant columns are left out.
    """

    def __init__(self, moments: Moments) -> None:
        self.mean = moments.cells.mean
        self.covariance = moments.covariance
        self.resolution = moments.resolution
        scale = np.sqrt(self.covariance.diagonal().clip(0))
        self.varying = scale > 8 * np.finfo(float).eps * np.abs(self.mean)
        scale = scale[self.varying]
        # Rank is judged on correlations, so that a column's unit does not hide the other columns.
        correlation = self.covariance[np.ix_(self.varying, self.varying)] / scale / scale[:, None]
        variances, axes = np.linalg.eigh(correlation)
        live = variances > self.resolution * variances.max(initial=0)
        axes /= scale[:, None]
        inside, null = axes[:, live] / np.sqrt(variances[live]), axes[:, ~live]
        # As with a pseudo-inverse, what a new row has outside the span of the fitted rows does not count.
        outside = np.linalg.qr(null).Q
        inside -= outside @ (outside.T @ inside)
        self.rank = int(live.sum())
        self.matrix = np.zeros((len(self.mean), len(scale)))
        self.matrix[self.varying] = np.hstack([inside, null])

    def unwhiten(self, vectors: Floats) -> Floats:
        """The displacements of a row whose whitened coordinates are the rows of ``vectors``."""
        displacements = np.zeros((len(vectors), len(self.mean)))
        displacements[:, self.varying] = np.linalg.solve(self.matrix[self.varying].T, vectors.T).T
        return displacements


@dataclass(frozen=True)
class Directions:
    """Orthonormal rows in whitened coordinates, and the share of each one's variance that slices explain."""

    vectors: Floats
    eigenvalues: Floats

    @classmethod
    def none(cls, whitening: Whitening) -> "Directions":
        return cls(np.empty((0, whitening.matrix.shape[1])), np.empty(0))

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def first(self, count: int | None) -> "Directions":
        return Directions(self.vectors[:count], self.eigenvalues[:count])

    def then(self, other: "Directions") -> "Directions":
        return Directions(
            np.vstack([self.vectors, other.vectors]), np.concatenate([self.eigenvalues, other.eigenvalues])
        )


def group_directions(moments: Moments, classes: NDArray[np.intp], whitening: Whitening) -> Directions:
    """Sliced inverse regression with the cells as slices: the span of their mean differences in each class.

    It takes singular vectors of the contrasts, not eigenvectors of their square, to keep rare groups.
    """
    weights = moments.cells.weights
    filled = weights > 0
    _, spreads, vectors = np.linalg.svd(
        moments.cells.contrasts(classes) @ whitening.matrix, full_matrices=False
    )
    most = filled.sum() - len(np.unique(classes[filled]))
    found = (spreads > _NEGLIGIBLE * np.sqrt(weights[filled].min() / weights.sum())).sum()
    return Directions(vectors, spreads**2).first(min(most, found))


@dataclass(frozen=True)
class Projection:
    """The map ``x - (x - center) @ filters.T @ patterns``, where ``filters @ patterns.T`` is the identity.

    ``erased`` lists the columns of which nothing is left. They are set to exactly their centre, because
    their rounding error would still tell the groups apart.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    erased: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    @classmethod
    def oblique(cls, directions: Directions, whitening: Whitening) -> "Projection":
        """The map that zeroes the directions with the least squared change."""
        filters = directions.vectors @ whitening.matrix.T
        patterns = whitening.unwhiten(directions.vectors)
        signs = _signs(filters)
        before = whitening.covariance.diagonal()
        after = before - (patterns**2).sum(axis=0)
        erased = np.flatnonzero(whitening.varying & (np.abs(after) < whitening.resolution * before))
        return cls(whitening.mean, signs * filters, signs * patterns, erased)

    @classmethod
    def orthogonal(cls, vectors: Floats) -> "Projection":
        """The map onto the orthogonal complement of the rows of ``vectors``."""
        basis = np.linalg.qr(vectors.T).Q.T
        basis = _signs(basis) * basis
        return cls(np.zeros(vectors.shape[1]), basis, basis.copy())

    def apply(self, rows: NumericRows) -> NDArray[Any]:
        """The projected rows, in their own float type. NaN and infinity are refused."""
        result = np.empty(rows.shape, dtype=rows.dtype)
        offset, patterns = self.filters @ self.center, self.patterns.astype(rows.dtype)
        step = max(_CACHED_VALUES // rows.shape[1], 16)
        with np.errstate(invalid="ignore"):
            for start in range(0, len(rows), step):
                block = rows[start : start + step]
                # Scores cancel large terms, so they are float64. NaN and infinity reach them.
                scores = np.dot(block.astype(np.float64, copy=False), self.filters.T) - offset
                if scores.size == 0 or not np.isfinite(scores).all():
                    assert_all_finite(block, input_name="X")
                change = np.dot(scores.astype(rows.dtype), patterns)
                projected = np.subtract(block, change, out=result[start : start + step])
                projected[:, self.erased] = self.center[self.erased]
        return result


def _signs(vectors: Floats) -> Floats:
    """A column of signs that makes each row's largest entry positive."""
    return np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1))
