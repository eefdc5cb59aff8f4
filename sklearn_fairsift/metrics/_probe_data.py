"""An embedding made ready for the estimators of mutual information."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.extmath import randomized_svd

from .._rows import NumericRows, row_slices

NARROW = 32
MAX_WIDTH = 2048
REDUCED_WIDTH = 256


class Fold(NamedTuple):
    """Rows to train on, rows that say when to stop, and rows to score."""

    train: NDArray[np.intp]
    stop: NDArray[np.intp]
    test: NDArray[np.intp]


@dataclass(frozen=True)
class ProbeData:
    """Two views of an embedding, each row's group and class as gapless codes, and the folds.

    ``scaled`` has the columns that vary, standardised. ``whitened`` has its principal components, the
    largest first, all at unit variance: a faint direction is as loud there as any other.
    """

    scaled: NDArray[np.float32]
    whitened: NDArray[np.float32]
    groups: NDArray[np.intp]
    classes: NDArray[np.intp]
    folds: list[Fold]

    @classmethod
    def from_embedding(
        cls, Z: Any, groups: NDArray[np.intp], classes: NDArray[np.intp], rng: np.random.Generator
    ) -> Self:
        groups, classes = (np.unique(codes, return_inverse=True)[1] for codes in (groups, classes))
        if Z.shape[1] > MAX_WIDTH:
            Z = _reduce(Z, draw(rng))
        scaled = _standardise(Z.toarray() if sparse.issparse(Z) else Z)
        whitened = _whiten(scaled).astype(np.float32)
        return cls(scaled.astype(np.float32), whitened, groups, classes, _split(groups, classes, rng))

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def views(self) -> list[NDArray[np.float32]]:
        """The views to try. With many columns, whitening buries a strong direction among the faint ones."""
        return [self.whitened, self.scaled] if self.scaled.shape[1] > NARROW else [self.whitened]

    def with_classes(self, view: NDArray[np.float32]) -> NDArray[np.float32]:
        """The view with each row's class appended, one-hot, if there are several."""
        indicators = np.eye(self.classes.max() + 1, dtype=np.float32)
        return view if len(indicators) == 1 else np.hstack([view, indicators[self.classes]])


def as_embedding(Z: Any) -> Any:
    """``Z`` as a finite matrix that takes row positions. An array is not copied."""
    if sparse.issparse(Z):
        return check_array(Z, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="Z")
    try:
        rows = NumericRows(np.asarray(Z)[:, None] if np.ndim(Z) == 1 else Z)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Z must be a table of numbers with one row a sample, such as the output of transform: {error}"
        ) from error
    for _, block in rows.chunks():
        assert_all_finite(block, input_name="Z")
    return rows


def draw(rng: np.random.Generator) -> int:
    """A seed for scikit-learn or torch."""
    return int(rng.integers(2**31 - 1))


def cell_counts(groups: NDArray[np.intp], classes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Rows in each cell, of shape (classes, groups)."""
    shape = (classes.max() + 1, groups.max() + 1)
    return np.bincount(classes * shape[1] + groups, minlength=shape[0] * shape[1]).reshape(shape)


def conditional_entropy(groups: NDArray[np.intp], classes: NDArray[np.intp]) -> float:
    """H(S | Y) in nats, from the shares in these rows."""
    counts = cell_counts(groups, classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return float(np.abs(special.xlogy(counts, shares).sum()) / len(groups))


def _reduce(Z: Any, seed: int) -> NDArray[np.float32]:
    # Not the left singular vectors: past the rank of Z they follow the rows' order, which may give the group.
    _, strengths, axes = randomized_svd(Z, min(REDUCED_WIDTH, Z.shape[0]), random_state=seed)
    axes = axes[strengths > 1e-5 * strengths[0]].astype(np.float64) / (strengths[0] or 1)
    return np.vstack([Z[rows] @ axes.T for rows in row_slices(*Z.shape)]).astype(np.float32)


def _standardise(Z: NDArray[Any]) -> NDArray[np.float64]:
    size = np.abs(Z).max(axis=0).astype(np.float64)
    # A column that varies in its last few bits only is a constant with rounding error.
    varies = np.ptp(Z, axis=0) > 4 * np.finfo(Z.dtype).eps * size
    scaled = Z[:, varies] / size[varies]
    scaled -= scaled.mean(axis=0)
    scaled /= scaled.std(axis=0)
    return scaled


def _whiten(scaled: NDArray[np.float64]) -> NDArray[np.float64]:
    if scaled.shape[1] == 0:
        return scaled
    variances, axes = linalg.eigh(scaled.T @ scaled / len(scaled))
    live = np.flatnonzero(variances > 1e-14 * variances[-1])[::-1]
    return scaled @ (axes[:, live] / np.sqrt(variances[live]))


def _split(groups: NDArray[np.intp], classes: NDArray[np.intp], rng: np.random.Generator) -> list[Fold]:
    """Deal each cell's rows round the folds. Unlike StratifiedKFold, this takes cells of any size."""
    n_folds = 5 if len(groups) < 3000 else 3
    order = np.lexsort((rng.random(len(groups)), classes, groups))
    folds = []
    for start in range(n_folds):
        rest = np.delete(order, np.s_[start::n_folds])
        train, stop = np.delete(rest, np.s_[2::6]), rest[2::6]
        folds.append(Fold(train, stop, order[start::n_folds]))
    return folds
