"""An embedding as the user gave it, checked, and reduced if it is too wide to probe."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from .._data import Cells, Codes, Floats, NumericRows, UserData, as_array, is_frame, row_slices
from .._learning._probe_views import Matrix

#: A finite matrix that takes row positions.
Embedding: TypeAlias = NumericRows | sparse.csr_array

#: Whitening takes cubic time in the columns, so a wider embedding is reduced.
MAX_WIDTH = 2048
#: It keeps this many singular directions and as many columns: together, the width of a usual embedding.
REDUCED_WIDTH = 256
#: In float32, a singular value under this share of the largest is rounding error.
MIN_SINGULAR_SHARE = 1e-5


def as_embedding(Z: UserData) -> Embedding:
    """``Z``, checked. An array is not copied."""
    if sparse.issparse(Z):
        return check_array(Z, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="Z")
    try:
        Z = Z if is_frame(Z) else as_array(Z)
        rows = NumericRows(Z[:, None] if len(Z.shape) == 1 else Z)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Z must be a table of numbers with one row a sample, such as the output of transform: {error}"
        ) from error
    rows.check_finite("Z")
    return rows


def dense(block: Matrix | sparse.csr_array) -> Matrix:
    return block if isinstance(block, np.ndarray) else block.toarray()


def reduce_width(
    Z: Matrix | sparse.csr_array, screening: Matrix | sparse.csr_array, groups: Codes, seed: int
) -> Matrix:
    """``Z`` along its leading singular directions, and in the columns that tell ``groups`` apart best.

    Those are the groups of the other rows ``screening``. A choice made on ``Z`` would invent leakage.
    """
    n_rows, n_columns = Z.shape
    statistics = []
    for columns in row_slices(n_columns, len(groups)):
        block = dense(screening[:, columns])
        deviations = np.abs(block - block.mean(axis=0))
        statistics.append(np.maximum(_between_groups(block, groups), _between_groups(deviations, groups)))
    best = np.argsort(np.concatenate(statistics))[-REDUCED_WIDTH:]

    # Not the left singular vectors: past the rank of Z they follow the rows' order, which may give the group.
    _, values, axes = randomized_svd(Z, min(REDUCED_WIDTH, n_rows), random_state=seed)
    axes = axes[values > MIN_SINGULAR_SHARE * values[0]].astype(np.float64) / (values[0] or 1)
    leading = np.vstack([Z[rows] @ axes.T for rows in row_slices(n_rows, n_columns)])
    return np.hstack([leading, dense(Z[:, best])]).astype(np.float32)


def _between_groups(block: Matrix, groups: Codes) -> Floats:
    """Each column's sum of squares between the groups, over its variance."""
    cells = Cells.from_codes(np.zeros_like(groups), groups)
    centered = block - block.mean(axis=0, dtype=np.float64)
    between = np.square(cells.totals(centered)[0]) / cells.sizes()[0].clip(1)[:, None]
    return between.sum(axis=0) / centered.var(axis=0).clip(np.finfo(np.float64).tiny)
