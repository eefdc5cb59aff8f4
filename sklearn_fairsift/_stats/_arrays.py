"""Small operations on arrays, and on matrices that may be sparse or dense."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._data import Codes, Floats, Mask

Matrix: TypeAlias = Floats | sparse.sparray


def divide_or_nan(part: ArrayLike, whole: ArrayLike) -> Floats:
    """``part / whole``, and NaN where ``whole`` is not positive."""
    result = np.full(np.broadcast(part, whole).shape, np.nan)
    return np.divide(part, whole, out=result, where=np.greater(whole, 0))


def divide_or_zero(part: ArrayLike, whole: ArrayLike) -> Floats:
    return np.nan_to_num(divide_or_nan(part, whole))


def sum_by(codes: Codes, weights: Floats, n_codes: int | None = None) -> sparse.csc_array:
    """The matrix that sums rows by their code, each times its weight: (codes, rows)."""
    if n_codes is None:
        n_codes = codes.max(initial=0) + 1
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(n_codes, len(codes)))


def scale_rows(matrix: Matrix, factors: Floats | Mask) -> Matrix:
    """``factors[:, None] * matrix``, which SciPy is slow at for a sparse matrix."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    rows = matrix.tocsr()
    data = rows.data * factors.repeat(np.diff(rows.indptr))
    return sparse.csr_array((data, rows.indices, rows.indptr), shape=rows.shape)


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def ordered_pairs(n_groups: int) -> Codes:
    """Every ``(i, j)`` with ``i != j``: (pairs, 2)."""
    return np.argwhere(~np.eye(n_groups, dtype=bool))
