"""An embedding as the user gave it, checked, and narrowed if it is too wide to probe."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from .._data import Cells, NumericRows, as_array, is_frame, row_slices

#: Whitening takes cubic time, so more columns than this are reduced: to this many singular directions, and to
#: as many of the columns that differ most by group.
MAX_WIDTH, REDUCED_WIDTH = 2048, 256


def as_embedding(Z: Any) -> Any:
    """``Z`` as a finite matrix that takes row positions. An array is not copied."""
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


def narrowed(Z: Any, screening: Any, groups: NDArray[np.intp], seed: int) -> NDArray[np.float32]:
    """``Z`` along its leading singular directions, and in the columns that tell ``groups`` apart best.

    Those are the groups of the other rows ``screening``. A choice made on ``Z`` would invent leakage.
    """
    blocks = (screening[:, part] for part in row_slices(Z.shape[1], screening.shape[0]))
    scores = [_group_contrast(b.toarray() if sparse.issparse(b) else b, groups) for b in blocks]
    best = Z[:, np.argsort(np.concatenate(scores))[-REDUCED_WIDTH:]]
    # Not the left singular vectors: past the rank of Z they follow the rows' order, which may give the group.
    _, strengths, axes = randomized_svd(Z, min(REDUCED_WIDTH, Z.shape[0]), random_state=seed)
    axes = axes[strengths > 1e-5 * strengths[0]].astype(np.float64) / (strengths[0] or 1)
    leading = np.vstack([Z[rows] @ axes.T for rows in row_slices(*Z.shape)])
    return np.hstack([leading, best.toarray() if sparse.issparse(best) else best]).astype(np.float32)


def _group_contrast(block: NDArray[Any], groups: NDArray[np.intp]) -> NDArray[np.float64]:
    """How far each column's mean, or its mean distance from its centre, differs by group, in any unit."""
    cells = Cells.from_codes(np.zeros_like(groups), groups)
    contrasts = []
    for values in (block, np.abs(block - block.mean(axis=0))):
        values = values - values.mean(axis=0, dtype=np.float64)
        between = (cells.totals(values)[0] ** 2 / cells.sizes()[0].clip(1)[:, None]).sum(axis=0)
        contrasts.append(between / values.var(axis=0).clip(np.finfo(np.float64).tiny))
    return np.maximum(*contrasts)
