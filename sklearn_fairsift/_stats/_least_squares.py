"""Each group's mean at like values of the controls, by weighted least squares with robust errors.

References
----------
MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix estimators with
improved finite sample properties. Journal of Econometrics. HC1.
"""

import numpy as np
from scipy import linalg, sparse

from .._data import UNKNOWN, Codes, Floats
from ._arrays import dense, divide_or_zero, scale_rows, sum_by
from ._rates import Rates, bessel_factor, kish_size
from ._table import ContingencyTable

#: A direction with less than this share of its columns' mean squares is taken to have no variance.
RANK_TOLERANCE = 1e-10


def least_squares_means(
    rows: ContingencyTable, design: sparse.csr_array, absorbed: Codes, y: Floats, scope: Floats
) -> Rates:
    """The mean of all the rows in ``scope``, plus each group's coefficient less the mean coefficient.

    The first columns of ``design`` are the groups'. Each level of ``absorbed`` has an intercept too. A group
    that the controls set apart from the largest one gets NaN.
    """
    n_groups = rows.n_groups
    scope = scope * (rows.groups != UNKNOWN)
    weights = rows.frequencies.weights * scope
    n_samples = rows.frequencies.counts @ scope
    mean = divide_or_zero(weights @ y, weights.sum())

    # The intercepts are partialled out by centring within their levels (Frisch-Waugh-Lovell).
    level_weights = np.bincount(absorbed, weights).astype(np.float64)
    averaging = sum_by(absorbed, weights * divide_or_zero(1, level_weights)[absorbed])
    level_means = sparse.csr_array(averaging.tocsr() @ design)
    centred_y = y - (averaging @ y)[absorbed]
    uncentred = dense(design.T @ scale_rows(design, weights))
    gram = uncentred - dense(level_means.T @ scale_rows(level_means, level_weights))
    scales = divide_or_zero(1, np.sqrt(np.diag(uncentred)))
    inverse, rank = linalg.pinvh(gram * np.outer(scales, scales), atol=RANK_TOLERANCE, return_rank=True)
    inverse *= np.outer(scales, scales)
    coefficients = inverse @ (design.T @ (weights * centred_y))
    residuals = centred_y - design @ coefficients + (level_means @ coefficients)[absorbed]
    n_parameters = rank + np.count_nonzero(level_weights)

    # A contrast is estimable if it lies in the row space of the design.
    group_weights = np.diag(uncentred)[:n_groups]
    contrasts = np.eye(n_groups, len(gram))
    contrasts = contrasts - contrasts[group_weights.argmax()]
    outside = np.abs((contrasts @ inverse @ gram - contrasts) * scales).max(axis=1)
    is_estimable = outside < np.sqrt(RANK_TOLERANCE) * scales[:n_groups]
    is_estimable &= (group_weights > 0) & (n_samples > n_parameters)
    contrasts -= divide_or_zero(group_weights * is_estimable, group_weights @ is_estimable) @ contrasts
    means = np.where(is_estimable, mean + contrasts @ coefficients, np.nan)

    # The sandwich covers the coefficients, the intercepts and, in its last column, the overall mean.
    residuals *= scope * np.sqrt(n_samples / max(n_samples - n_parameters, 1))
    on_mean = divide_or_zero(scope * (y - mean), weights.sum())
    on_levels = sum_by(absorbed, residuals).T
    influence = sparse.hstack([scale_rows(design, residuals), on_levels, sparse.csr_array(on_mean[:, None])])
    on_contrasts = inverse @ contrasts.T
    sizes = kish_size(rows, scale_rows(rows.membership, scope))
    bread = np.vstack([on_contrasts, -level_means @ on_contrasts, np.ones(n_groups)]) * bessel_factor(sizes)
    covariance = rows.covariance_of_combinations(influence, bread)
    return Rates.from_means(means, rows.group_sums(rows.frequencies.counts * scope), sizes, covariance)
