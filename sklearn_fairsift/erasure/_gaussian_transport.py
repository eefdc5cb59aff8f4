"""Optimal transport between Gaussians: the cells of a stratum get one mean and one covariance."""

import numpy as np
from numpy.typing import NDArray

from .._data import Codes, Floats, Singles

N_FOLDS = 4
#: Covariances are matched in one component for this many of a stratum's rows, so that they are invertible.
ROWS_PER_COMPONENT = 8
#: A cell keeps at least this share of its stratum's variance in any direction, which bounds its map.
MIN_VARIANCE_SHARE = 0.05
#: Before a root is inverted, its variances are raised to this share of the largest.
VARIANCE_FLOOR = 1e-8
#: From this many components on, a row's length says little about its direction, and long rows are shortened.
MIN_SHORTENED_WIDTH = 32
#: A row is divided by its squared length to this power. At 0.5, every row would get the same length.
SHORTENING_POWER = 0.4


def match_gaussians(
    points: Floats | Singles,
    cells: Codes,
    folds: Codes,
    strata: Codes,
    sizes: Codes,
    matched: Codes,
    width: int,
) -> tuple[Floats, Floats]:
    """Shifts b_c and matrices A_c, such that ``z + z @ A_c + b_c`` takes cell c to its stratum's Gaussian.

    ``cells`` gives each point's cell, and ``folds`` its one of ``N_FOLDS``. ``strata`` and ``sizes`` describe
    the cells. Every cell has a shift. Only the ``matched`` cells have a matrix, of the first ``width``
    coordinates.
    """
    means = np.array([points[cells == cell].mean(axis=0, dtype=np.float64) for cell in range(len(strata))])
    shifts = np.zeros_like(means)
    matrices = np.zeros((len(matched), width, width))
    for stratum in np.unique(strata):
        within = strata == stratum
        shifts[within] = np.average(means[within], axis=0, weights=sizes[within]) - means[within]
        members = matched[within[matched]]
        if len(members) == 0:
            continue
        shares = sizes[members] / sizes[members].sum()
        count = min(width, np.isin(cells, members).sum() // ROWS_PER_COMPONENT)
        by_fold = [
            _fold_covariances(points[cells == c, :count] - means[c, :count], folds[cells == c])
            for c in members
        ]
        covariances = _cross_validated(np.array(by_fold), shares)
        matrices[within[matched], :count, :count] = transport_maps(covariances, shares) - np.eye(count)
    shifts[matched, :width] -= np.einsum("ci,cij->cj", means[matched, :width], matrices)
    return shifts, matrices


def transport_maps(covariances: list[Floats], shares: Floats) -> Floats:
    """For each covariance S, the map S^(-1/2) (S^(1/2) T S^(1/2))^(1/2) S^(-1/2) to the target T.

    T is the square of the mean root, which is the Wasserstein barycentre if the covariances commute.
    """
    roots = [_roots(covariance) for covariance in covariances]
    mean_root = np.tensordot(shares, [root for root, _ in roots], axes=1)
    target = mean_root @ mean_root
    maps = []
    for root, inverse_root in roots:
        middle, _ = _roots(root @ target @ root, VARIANCE_FLOOR**2)
        maps.append(inverse_root @ middle @ inverse_root)
    return np.array(maps)


def _fold_covariances(residuals: NDArray[np.floating], folds: Codes) -> list[Floats]:
    if residuals.shape[1] >= MIN_SHORTENED_WIDTH:
        residuals = _shortened(residuals)
    parts = (residuals[folds == fold] for fold in range(N_FOLDS))
    return [part.T @ part / max(len(part), 1) for part in parts]


def _shortened(residuals: NDArray[np.floating]) -> NDArray[np.floating]:
    """The rows, drawn towards their mean length, since long ones add most of the sampling error."""
    tiny = np.finfo(np.float32).tiny
    squares = (residuals**2 / (residuals.var(axis=0) + tiny)).mean(axis=1) + tiny
    factors = squares**-SHORTENING_POWER
    return residuals * (factors * np.sqrt(squares.sum() / (squares @ factors**2)))[:, None]


def _cross_validated(by_fold: Floats, shares: Floats) -> list[Floats]:
    """Each cell's covariance: the pooled one, plus as much of its difference as holds on other rows.

    ``by_fold`` has a covariance for each cell and fold. Where the rows are wide, most of a difference is
    sampling error, and undoing that would mark the cell. So its eigenvectors come from some folds, and its
    eigenvalues from the other.
    """
    pooled = np.tensordot(shares, by_fold, axes=1)
    root, inverse_root = _roots(pooled.mean(axis=0))
    covariances = []
    for own in by_fold:
        differences = (inverse_root @ (own - pooled) @ inverse_root).astype(np.float32)
        total = differences.sum(axis=0)
        held_out = []
        for difference in differences:
            axes = np.linalg.eigh(total - difference).eigenvectors
            held_out.append((difference @ axes * axes).sum(axis=0))
        variances = np.maximum(1 + np.mean(held_out, axis=0), MIN_VARIANCE_SHARE)
        axes = root @ np.linalg.eigh(total).eigenvectors
        covariances.append(axes * variances @ axes.T)
    return covariances


def _roots(covariance: Floats, floor: float = VARIANCE_FLOOR) -> tuple[Floats, Floats]:
    """The square root of a covariance, and its inverse."""
    variances, axes = np.linalg.eigh(covariance)
    stds = np.sqrt(np.maximum(variances, floor * max(variances[-1], floor)))
    return axes * stds @ axes.T, axes / stds @ axes.T
