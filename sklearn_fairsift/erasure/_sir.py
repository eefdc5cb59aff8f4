"""Sliced inverse regression (SIR) and pooled marginal slicing (PMS).

The symbols are those of Shi, Ding, Kong and Jiang (2024), Appendices A.1 and A.2. Slices are ``Cells`` whose
labels are strata: a slice's mean is taken relative to that of its stratum. With one stratum, as in the paper,
that is the mean of all rows.
"""

from collections.abc import Iterable

import numpy as np

from .._data import Cells, Codes, Floats, Rows
from ._moments import Moments, cell_membership, weighted_sums
from ._projection import Directions, Whitening

#: An eigenvalue, which is a share of a direction's variance, is rounding error below this.
MIN_EIGENVALUE = 1e-12
#: A difference between two means, in standard deviations, is rounding error below this.
MIN_MEAN_DIFFERENCE = 1e-8

NO_CONTRASTS = (
    "No class of y that the constraint compares holds two groups that have weight, so nothing could be "
    "removed. Check y, the groups and the weights."
)


def sir(weights: Floats, means: Floats, strata: Codes, whiten: Floats) -> Floats:
    """A matrix ``A`` such that ``A.T @ A`` is M = sum_h p_h m_h m_h' (A.1).

    Slice h has a total weight, a mean row and a stratum. ``whiten`` is C^(-1/2), up to a rotation that
    cancels.
    """
    p = weights / weights.sum()
    m = centered_in_strata(weights, means, strata) @ whiten
    return np.sqrt(p)[:, None] * m


def pms(factors: Iterable[Floats], pms_weights: str) -> Floats:
    """M = sum_j w_j M_j (A.2, Algorithm 2), from the :func:`sir` of each variable j. The w_j add up to 1.

    The rows are standardised as in A.1, where line 5 of the algorithm prints C^-1 X without centring.
    """
    M: Floats | float = 0.0
    total = 0.0
    for A in factors:
        w = float(np.linalg.norm(A, 2) ** 2) if pms_weights == "eigenvalue" else 1.0
        M = M + w * (A.T @ A)
        total += w
    return np.asarray(M) / (total or 1)


def group_directions(moments: Moments, strata: Codes, whitening: Whitening) -> Directions:
    """SIR with the cells as slices. Its directions span every difference between their means in a stratum.

    They are taken as the singular vectors of ``A``, since forming M would lose a rare group in rounding
    error.
    """
    A = sir(moments.weights, moments.means, strata, whitening.matrix)
    _, singular_values, vectors = np.linalg.svd(A, full_matrices=False)
    smallest_share = moments.weights[moments.weights > 0].min() / moments.total
    rank = int((singular_values > MIN_MEAN_DIFFERENCE * np.sqrt(smallest_share)).sum())
    return Directions(vectors, singular_values**2)[: min(rank, moments.n_contrasts(strata))]


def require_contrasts(moments: Moments, strata: Codes) -> None:
    """Refuse rows among which no two groups are compared."""
    if moments.n_contrasts(strata) == 0:
        raise ValueError(NO_CONTRASTS)


def slice_directions(
    rows: Rows, slicings: Iterable[Cells], whitening: Whitening, known: Directions, pms_weights: str
) -> Directions:
    """The eigenvectors of PMS, in what the ``known`` directions leave. For one slicing, PMS is SIR."""
    whiten = whitening.matrix.copy()
    whiten[:, whitening.rank :] = 0
    whiten = known.project_out(whiten)

    def sir_of(slices: Cells) -> Floats:
        membership, strata, _ = cell_membership(slices)
        weights = membership.sum(axis=0)
        sums = weighted_sums(rows, membership, whitening.mean)
        return sir(weights, sums / np.where(weights > 0, weights, 1)[:, None], strata, whiten)

    eigenvalues, vectors = np.linalg.eigh(pms(map(sir_of, slicings), pms_weights))
    rank = min(int((eigenvalues > MIN_EIGENVALUE).sum()), max(whitening.rank - len(known), 0))
    found = Directions(vectors.T[::-1], eigenvalues[::-1])[:rank]
    # Small eigenvalues have imprecise vectors, and any overlap with the known ones would undo those.
    return Directions(known.project_out(found.vectors), found.eigenvalues)


def chance_eigenvalue(n_dimensions: int, n_slices: int, n_rows: float) -> float:
    """An eigenvalue that SIR is unlikely to reach if the slices are independent of the rows.

    ``A`` is then a Gaussian matrix, whose norm is near the sum of the roots of its sides.
    """
    return float((np.sqrt(n_dimensions) + np.sqrt(n_slices) + 2) ** 2 / n_rows)


def centered_in_strata(weights: Floats, means: Floats, strata: Codes) -> Floats:
    """Each mean row, less the weighted mean of those in its stratum."""
    centered = np.zeros_like(means)
    for stratum in np.unique(strata[weights > 0]):
        members = np.flatnonzero((strata == stratum) & (weights > 0))
        offsets = means[members] - means[members[0]]  # so that equal means cancel exactly
        centered[members] = offsets - np.average(offsets, axis=0, weights=weights[members])
    return centered
