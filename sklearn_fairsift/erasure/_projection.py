"""The linear eraser, from moments to a finished map.

Let the columns of D be the differences between the groups' means, and S be any positive-definite matrix. Then

    x - D (D' S^-1 D)^-1 D' S^-1 (x - mean)

gives every group the same mean, and with the covariance as S it changes the rows least. So the work has three
steps: :class:`Whitening` makes S the identity, :func:`group_directions` spans D there, and :func:`oblique`
maps that projection back. Since the means come out equal for any S, it can be shrunk at no cost to the
guarantee.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, dead_columns
from .._maps import LowRankEdit
from .._validation import check_number
from ._moments import Moments

#: A difference between means, in standard deviations, that is taken for rounding error.
_NEGLIGIBLE = 1e-8


def check_shrinkage(shrinkage: Any) -> None:
    """Refuse a value of the erasers' ``shrinkage`` that is not "auto", None or from 0 to 1."""
    if shrinkage != 1:
        check_number("shrinkage", shrinkage, high=1, also=("auto", None))


class Whitening:
    """Coordinates ``(x - mean) @ matrix`` in which the shrunk covariance is the identity.

    The correlations are shrunk towards 0, so that no column's unit matters. With p columns and n rows, "auto"
    shrinks by p / (n + p), as p more rows of uncorrelated columns would. ``variances`` are the rows' own, in
    these coordinates.

    The first ``rank`` coordinates are those in which the rows vary. The rest span the numerical null space
    and are not magnified, but they are kept, so that a mean difference too faint for the covariance to
    resolve is still removed. Constant and ``dead`` columns are left out.
    """

    def __init__(self, moments: Moments, shrinkage: Any) -> None:
        self.moments, self.mean, self.resolution = moments, moments.cells.mean, moments.resolution
        scale = np.sqrt(moments.variances)
        scale[scale <= 8 * np.finfo(float).eps * np.abs(self.mean)] = 0
        self.dead = dead_columns(scale)
        self.varying = (scale > 0) & ~self.dead
        scale = scale[self.varying, None]
        self.shrinkage = len(scale) / (moments.n_rows + len(scale)) if shrinkage == "auto" else shrinkage or 0
        # Rank is judged on correlations, so that a column's unit does not hide the other columns.
        variances, axes = moments.correlation_axes(self.varying)
        live = variances > self.resolution * variances.max(initial=0)
        shrunk = (1 - self.shrinkage) * variances[live] + self.shrinkage
        self.rank, self.variances = int(live.sum()), variances[live] / shrunk
        inside, null = axes[:, live] / scale / np.sqrt(shrunk), axes[:, ~live] / scale
        moves = np.hstack([axes[:, live] * np.sqrt(shrunk), axes[:, ~live]]) * scale
        # As with a pseudo-inverse, what a new row has outside the span of the fitted rows does not count.
        basis = np.linalg.qr(moves[:, : self.rank] if moments.is_thin else null).Q
        inside = basis @ (basis.T @ inside) if moments.is_thin else inside - basis @ (basis.T @ inside)
        self.matrix, self._moves = np.zeros((2, len(self.mean), len(variances)))
        self.matrix[self.varying], self._moves[self.varying] = np.hstack([inside, null]), moves

    @property
    def root(self) -> Floats:
        """``rank`` rows ``R``, such that ``R.T @ R`` is the covariance."""
        return (self._moves[:, : self.rank] * np.sqrt(self.variances)).T

    def unwhiten(self, vectors: Floats) -> Floats:
        """The displacements of a row whose whitened coordinates are the rows of ``vectors``."""
        displacements = vectors @ self._moves.T
        # A move in the null space also shows in the other coordinates, and the second term takes that back.
        return displacements + (vectors - displacements @ self.matrix) @ self._moves.T

    def variances_of(self, filters: NDArray[Any]) -> Floats:
        """The variance of what each filter reads."""
        return (self.moments.covariances(filters) * filters).sum(axis=1)


@dataclass(frozen=True)
class Directions:
    """Orthonormal rows in whitened coordinates, and the share of each one's variance that slices explain."""

    vectors: Floats
    eigenvalues: Floats

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def first(self, count: int | None) -> "Directions":
        return Directions(self.vectors[:count], self.eigenvalues[:count])

    def then(self, other: "Directions") -> "Directions":
        return Directions(
            np.vstack([self.vectors, other.vectors]), np.concatenate([self.eigenvalues, other.eigenvalues])
        )


def count_contrasts(moments: Moments, strata: NDArray[np.intp]) -> int:
    """The number of mean differences between cells of one stratum."""
    filled = strata[moments.cells.weights > 0]
    return len(filled) - len(np.unique(filled))


def require_contrasts(moments: Moments, strata: NDArray[np.intp]) -> None:
    """Refuse rows among which no two groups are compared."""
    if count_contrasts(moments, strata) == 0:
        raise ValueError(
            "No class of y that the constraint compares holds two groups, so nothing could be removed. "
            "Check y and the groups, or use constraint='demographic_parity'."
        )


def group_directions(moments: Moments, strata: NDArray[np.intp], whitening: Whitening) -> Directions:
    """Sliced inverse regression with the cells as slices: the span of their mean differences in each stratum.

    It takes singular vectors of the contrasts, not eigenvectors of their square, to keep rare groups.
    """
    weights, contrasts = moments.cells.weights, moments.cells.contrasts(strata)
    _, spreads, vectors = np.linalg.svd(contrasts @ whitening.matrix, full_matrices=False)
    found = (spreads > _NEGLIGIBLE * np.sqrt(weights[weights > 0].min() / weights.sum())).sum()
    return Directions(vectors, spreads**2).first(min(count_contrasts(moments, strata), found))


def oblique(directions: Directions, whitening: Whitening) -> LowRankEdit:
    """The map that zeroes the directions with the least squared change."""
    filters, patterns = directions.vectors @ whitening.matrix.T, whitening.unwhiten(directions.vectors)
    signs, before = _signs(filters), whitening.moments.variances
    moved = whitening.moments.covariances(filters)
    after = before + (patterns * (moved @ filters.T @ patterns - 2 * moved)).sum(axis=0)
    # Of a column that only spells out the groups, shrinkage would leave a faint mix of the other columns.
    unexplained = before - directions.eigenvalues @ patterns**2
    is_gone = np.minimum(np.abs(after), np.abs(unexplained)) < whitening.resolution * before
    is_erased = whitening.dead | (whitening.varying & is_gone)
    return LowRankEdit(whitening.mean, signs * filters, signs * patterns, np.flatnonzero(is_erased))


def exact_in(dtype: Any, edit: LowRankEdit) -> LowRankEdit:
    """The projection, with patterns that ``transform`` need not round to that type.

    Rounding would shrink a direction a hundred million times without removing it, and a probe could rescale.
    """
    if dtype == np.float64 or len(edit.filters) == 0:
        return edit
    patterns = edit.patterns.astype(dtype).astype(np.float64)
    filters = np.linalg.solve(edit.filters @ patterns.T, edit.filters).astype(np.float64)
    return replace(edit, filters=filters, patterns=patterns)


def orthogonal(vectors: Floats) -> LowRankEdit:
    """The map onto the orthogonal complement of the rows of ``vectors``."""
    basis = np.linalg.qr(vectors.T).Q.T
    basis = _signs(basis) * basis
    return LowRankEdit(np.zeros(vectors.shape[1]), basis, basis.copy())


def _signs(vectors: Floats) -> Floats:
    """A column of signs that makes each row's largest entry positive."""
    return np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1))
