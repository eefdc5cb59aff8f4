"""Each group's mean at like values of the controls, by weighted least squares with robust errors.

References
----------
MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix estimators with
improved finite sample properties. Journal of Econometrics. HC1.
"""

import numpy as np
from scipy import linalg, sparse

from .._data import UNKNOWN, Floats
from ._arrays import dense, divide_or_zero, scale_rows
from ._rates import Rates, bessel_factor, kish_size
from ._table import ContingencyTable

#: A direction with less than this share of the design's largest variance is taken to have none.
RANK_TOLERANCE = 1e-10


def least_squares_means(rows: ContingencyTable, design: sparse.csr_array, y: Floats, scope: Floats) -> Rates:
    """The mean of all the rows in ``scope``, plus each group's coefficient less the mean coefficient.

    The first columns of ``design`` are the groups'. A group that the controls set apart from the largest one
    gets NaN.
    """
    n_groups = rows.n_groups
    scope = scope * (rows.groups != UNKNOWN)
    weights = rows.frequencies.weights * scope
    n_samples = rows.frequencies.counts @ scope

    gram = dense(design.T @ scale_rows(design, weights))
    scales = divide_or_zero(1, np.sqrt(np.diag(gram)))
    inverse, rank = linalg.pinvh(gram * np.outer(scales, scales), rtol=RANK_TOLERANCE, return_rank=True)
    inverse *= np.outer(scales, scales)
    mean = divide_or_zero(weights @ y, weights.sum())
    coefficients = inverse @ (design.T @ (weights * (y - mean)))

    # A contrast is estimable if it lies in the row space of the design.
    group_weights = np.diag(gram)[:n_groups]
    contrasts = np.eye(n_groups, len(gram))
    contrasts = contrasts - contrasts[group_weights.argmax()]
    outside = np.abs((contrasts @ inverse @ gram - contrasts) * scales).max(axis=1)
    is_estimable = outside < np.sqrt(RANK_TOLERANCE) * scales[:n_groups]
    is_estimable &= (group_weights > 0) & (n_samples > rank)
    contrasts -= divide_or_zero(group_weights * is_estimable, group_weights @ is_estimable) @ contrasts
    means = np.where(is_estimable, mean + contrasts @ coefficients, np.nan)

    # The sandwich covers the coefficients and, in its last column, the overall mean.
    hc1_factor = np.sqrt(n_samples / max(n_samples - rank, 1))
    residuals = scope * (y - mean - design @ coefficients) * hc1_factor
    on_mean = divide_or_zero(scope * (y - mean), weights.sum())
    meat = rows.covariance(sparse.hstack([scale_rows(design, residuals), sparse.csr_array(on_mean[:, None])]))
    sizes = kish_size(rows, scale_rows(rows.membership, scope))
    bread = np.column_stack([contrasts @ inverse, np.ones(n_groups)]) * bessel_factor(sizes)[:, None]
    counts = rows.group_sums(rows.frequencies.counts * scope)
    return Rates.from_means(means, counts, sizes, bread @ meat @ bread.T)
