"""Optimal transport between Gaussians: the cells of a stratum get one mean and one covariance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._maps._transport import Floats

N_FOLDS = 4
#: Covariances are matched in one component for this many of a stratum's rows, so that they are invertible.
_ROWS_PER_COMPONENT = 8
#: A cell keeps at least this share of its stratum's variance in any direction, which bounds the stretch.
_LEAST_VARIANCE = 0.05
#: From this many components on, a row's length says little about its direction, and long rows are tempered.
_TEMPERED_WIDTH, _TEMPERING = 32, 0.4


def match_gaussians(
    points: Floats,
    cells: NDArray[np.intp],
    strata: NDArray[np.intp],
    sizes: NDArray[Any],
    shaped: NDArray[np.intp],
    width: int,
    folds: NDArray[np.intp],
) -> tuple[Floats, Floats]:
    """Each cell's shift, and each ``shaped`` cell's linear map less the identity, to its stratum's target.

    ``cells`` gives each point's cell, and ``folds`` its one of ``N_FOLDS``. ``strata`` and ``sizes`` describe
    the cells. The linear maps act on the first ``width`` coordinates.
    """
    members = [points[cells == cell] for cell in range(len(strata))]
    means = np.array([rows.mean(axis=0, dtype=np.float64) for rows in members])
    shifts, stretches = np.zeros_like(means), np.zeros((len(shaped), width, width))
    for code in np.unique(strata):
        within = strata == code
        shifts[within] = np.average(means[within], axis=0, weights=sizes[within]) - means[within]
        chosen = shaped[within[shaped]]
        if len(chosen):
            shares = sizes[chosen] / sizes[chosen].sum()
            count = min(width, sum(len(members[cell]) for cell in chosen) // _ROWS_PER_COMPONENT)
            residuals = [members[cell][:, :count] - means[cell, :count] for cell in chosen]
            stretches[within[shaped], :count, :count] = _transport_maps(
                _covariances(residuals, [folds[cells == cell] for cell in chosen], shares), shares
            )
    shifts[shaped, :width] -= np.einsum("ci,cij->cj", means[shaped, :width], stretches)
    return shifts, stretches


def _covariances(residuals: list[Floats], dealt: list[NDArray[np.intp]], shares: Floats) -> list[Floats]:
    """Each cell's covariance: the pooled one, plus as much of its difference as holds on other rows.

    Most of the sample's difference is noise where the rows are wide, and undoing noise would mark the cell.
    So its eigenvalues are cross-validated: the eigenvectors come from some rows, and those from the rest.
    """
    if residuals[0].shape[1] >= _TEMPERED_WIDTH:
        residuals = _tempered(residuals, shares)
    folds = np.array(
        [
            [_second_moment(rows[own == fold]) for fold in range(N_FOLDS)]
            for rows, own in zip(residuals, dealt, strict=True)
        ]
    )
    pooled_folds = np.tensordot(shares, folds, axes=1)
    pooled = pooled_folds.mean(axis=0)
    root, inverse_root = _roots(pooled)
    covariances = []
    for own in folds:
        differences = inverse_root @ (own - pooled_folds) @ inverse_root
        total, held_out = differences.sum(axis=0), []
        for difference in differences:
            axes = np.linalg.eigh(total - difference).eigenvectors
            held_out.append((difference @ axes * axes).sum(axis=0))
        axes = root @ np.linalg.eigh(total).eigenvectors
        covariances.append(axes * np.maximum(1 + np.mean(held_out, axis=0), _LEAST_VARIANCE) @ axes.T)
    return covariances


def _tempered(residuals: list[Floats], shares: Floats) -> list[Floats]:
    """The rows, drawn towards their cell's mean length, since long ones add most of the sampling error."""
    variances = sum(share * rows.var(axis=0) for share, rows in zip(shares, residuals, strict=True))
    tempered = []
    for rows in residuals:
        squares = (rows**2 / np.maximum(variances, 1e-30)).mean(axis=1) + 1e-12
        factors = squares**-_TEMPERING
        tempered.append(rows * (factors * np.sqrt(squares.sum() / (squares @ factors**2)))[:, None])
    return tempered


def _transport_maps(covariances: list[Floats], shares: Floats) -> list[Floats]:
    """The least-change maps to the square of the mean root, which is the barycentre if they commute."""
    roots = [_roots(covariance) for covariance in covariances]
    target_root = np.tensordot(shares, [root for root, _ in roots], axes=1)
    target, identity = target_root @ target_root, np.eye(len(target_root))
    return [inverse @ _roots(root @ target @ root, 1e-16)[0] @ inverse - identity for root, inverse in roots]


def _second_moment(rows: Floats) -> Floats:
    return rows.T @ rows / max(len(rows), 1)


def _roots(matrix: Floats, floor: float = 1e-8) -> tuple[Floats, Floats]:
    """The square root of a covariance, and its inverse. Variances are raised to ``floor`` of the largest."""
    variances, axes = np.linalg.eigh(matrix)
    spreads = np.sqrt(np.maximum(variances, floor * max(variances[-1], floor)))
    return axes * spreads @ axes.T, axes / spreads @ axes.T
