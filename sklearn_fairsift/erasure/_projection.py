"""The linear eraser, from moments to a finished map.

Let the columns of D be the differences between the groups' means, and C be any positive-definite matrix. Then

    x - D (D' C^-1 D)^-1 D' C^-1 (x - mean)

gives every group the same mean, and with the covariance as C it changes the rows least. So the work has three
steps: :class:`Whitening` makes C the identity, sliced inverse regression (``_sir``) spans D there, and
:func:`oblique` maps that projection back. Since the means come out equal for any C, it can be shrunk at no
cost to the guarantee.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from .._data import Floats, Mask, dead_columns
from .._maps import LowRankEdit
from .._validation import check_number
from ._moments import Moments

Shrinkage = float | str | None


def check_shrinkage(shrinkage: Shrinkage) -> None:
    """Refuse a value of the erasers' ``shrinkage`` that is not "auto", None or from 0 to 1."""
    if shrinkage != 1:
        check_number("shrinkage", shrinkage, high=1, also=("auto", None))


class Whitening:
    """Coordinates ``(x - mean) @ matrix`` in which the shrunk covariance C is the identity.

    The correlations are shrunk towards 0, so that no column's unit matters. With d columns and n rows, "auto"
    shrinks by d / (n + d), as d more rows of uncorrelated columns would.

    The first ``rank`` coordinates are those in which the rows vary, and ``variances`` are the rows' own
    there. The rest span the numerical null space and are not magnified, but they are kept, so that a mean
    difference too faint for the covariance to resolve is still removed. Only the ``varying`` columns take
    part, which are neither constant nor ``dead``.
    """

    def __init__(self, moments: Moments, shrinkage: Shrinkage) -> None:
        self.moments = moments
        self.mean = moments.mean
        std = np.sqrt(moments.variances)
        std[std <= 8 * np.finfo(float).eps * np.abs(self.mean)] = 0
        self.dead = dead_columns(std)
        self.varying = (std > 0) & ~self.dead
        std = std[self.varying]
        self.shrinkage = (
            len(std) / (moments.n_rows + len(std)) if shrinkage == "auto" else float(shrinkage or 0)
        )

        # Rank is judged on correlations, so that a column's unit does not hide the other columns.
        if moments.is_thin:
            standardized = moments.scatter[:, self.varying] / (std * np.sqrt(moments.total))
            _, singular_values, axes = np.linalg.svd(standardized, full_matrices=False)
            eigenvalues = singular_values[::-1] ** 2
            axes = axes[::-1].T
        else:
            covariance = moments.scatter[np.ix_(self.varying, self.varying)] / moments.total
            eigenvalues, axes = np.linalg.eigh(covariance / np.outer(std, std))
        is_live = eigenvalues > moments.resolution * eigenvalues.max(initial=0)
        shrunk = (1 - self.shrinkage) * eigenvalues[is_live] + self.shrinkage
        self.rank = int(is_live.sum())
        self.variances = eigenvalues[is_live] / shrunk

        live = axes[:, is_live] / std[:, None] / np.sqrt(shrunk)
        null = axes[:, ~is_live] / std[:, None]
        inverse = np.hstack([axes[:, is_live] * np.sqrt(shrunk), axes[:, ~is_live]]) * std[:, None]
        # As with a pseudo-inverse, what a new row has outside the span of the fitted rows does not count.
        if moments.is_thin:
            span = np.linalg.qr(inverse[:, : self.rank]).Q
            live = span @ (span.T @ live)
        else:
            complement = np.linalg.qr(null).Q
            live -= complement @ (complement.T @ live)
        self.matrix = np.zeros((len(self.mean), len(eigenvalues)))
        self.matrix[self.varying] = np.hstack([live, null])
        self._inverse = np.zeros_like(self.matrix)
        self._inverse[self.varying] = inverse

    @property
    def root(self) -> Floats:
        """``rank`` rows ``R``, such that ``R.T @ R`` is the covariance."""
        return (self._inverse[:, : self.rank] * np.sqrt(self.variances)).T

    def unwhiten(self, vectors: Floats) -> Floats:
        """The displacements of a row whose whitened coordinates are the rows of ``vectors``."""
        displacements = vectors @ self._inverse.T
        # A move in the null space also shows in the other coordinates, and the second term takes that back.
        return displacements + (vectors - displacements @ self.matrix) @ self._inverse.T

    def variances_of(self, filters: Floats) -> Floats:
        """The variance of the rows' product with each filter."""
        return (self.moments.times_covariance(filters) * filters).sum(axis=1)


@dataclass(frozen=True)
class Directions:
    """Orthonormal rows Phi in whitened coordinates, and the variance of each that lies between slices."""

    vectors: Floats
    eigenvalues: Floats

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def __getitem__(self, chosen: slice | Mask) -> "Directions":
        return Directions(self.vectors[chosen], self.eigenvalues[chosen])

    def __add__(self, other: "Directions") -> "Directions":
        return Directions(
            np.vstack([self.vectors, other.vectors]), np.r_[self.eigenvalues, other.eigenvalues]
        )

    def project_out(self, vectors: Floats) -> Floats:
        """What is left of the rows of ``vectors`` without these directions."""
        return vectors - vectors @ self.vectors.T @ self.vectors


def oblique(directions: Directions, whitening: Whitening) -> LowRankEdit:
    """x - C^(1/2) Phi' Phi C^(-1/2) (x - mean), which zeroes the directions with the least squared change."""
    filters = directions.vectors @ whitening.matrix.T
    patterns = whitening.unwhiten(directions.vectors)

    before = whitening.moments.variances
    covariances = whitening.moments.times_covariance(filters)
    after = before + (patterns * (covariances @ filters.T @ patterns - 2 * covariances)).sum(axis=0)
    # Of a column that only spells out the groups, shrinkage would leave a faint mix of the other columns.
    within_groups = before - directions.eigenvalues @ patterns**2
    is_gone = np.minimum(np.abs(after), np.abs(within_groups)) < whitening.moments.resolution * before
    erased = np.flatnonzero(whitening.dead | (whitening.varying & is_gone))

    signs = _signs(filters)
    return LowRankEdit(whitening.mean, signs * filters, signs * patterns, erased)


def orthogonal(vectors: Floats) -> LowRankEdit:
    """(I - Psi' Psi) x, where Psi is an orthonormal basis of the rows of ``vectors``."""
    basis = np.linalg.qr(vectors.T).Q.T
    basis = _signs(basis) * basis
    return LowRankEdit(np.zeros(vectors.shape[1]), basis, basis.copy())


def exact_in(dtype: DTypeLike, edit: LowRankEdit) -> LowRankEdit:
    """The projection, with patterns that ``transform`` need not round to that type.

    Rounding would shrink a direction a hundred million times without removing it, and a probe could rescale.
    """
    if dtype == np.float64 or len(edit.filters) == 0:
        return edit
    patterns = edit.patterns.astype(dtype).astype(np.float64)
    filters = np.linalg.solve(edit.filters @ patterns.T, edit.filters).astype(np.float64)
    return replace(edit, filters=filters, patterns=patterns)


def edit_size(edit: LowRankEdit, moments: Moments) -> float:
    """The root mean square length of the edits of the rows that have these moments."""
    mean_scores = edit.filters @ (moments.mean - edit.center)
    second_moments = moments.times_covariance(edit.filters) @ edit.filters.T + np.outer(
        mean_scores, mean_scores
    )
    return float(np.sqrt(np.abs(np.vdot(second_moments, edit.patterns @ edit.patterns.T))))


def _signs(vectors: Floats) -> Floats:
    """A column of signs that makes each row's largest entry positive."""
    return np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1))
