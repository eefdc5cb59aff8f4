"""An embedding made ready for the estimators of mutual information."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, sparse, special
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from .._data import Cells, NumericRows, as_array, is_frame, row_slices

#: Up to this many columns, whitening buries nothing, and trees can look at all of them.
NARROW = 32
#: Whitening takes cubic time, so more columns than this are reduced: to this many singular directions, and to
#: as many of the columns that differ most by group.
MAX_WIDTH, REDUCED_WIDTH = 2048, 256
#: A smaller gain in held-out log-loss, in nats, is not worth training on for.
LEAST_GAIN = 1e-4
#: The share of the rows that choose those columns. They are not probed, or the choice would invent leakage.
_SCREENING_SHARE = 0.25
#: Rows with equal values are copies of one record if this share of such sets agree in their group, and the
#: set holds no more than this share of the rows. A commoner value is a category, and may be what leaks.
_AGREEMENT, _MOST_COPIES = 0.8, 0.025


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
        kept = without_copies(Z, groups)
        if len(kept) < len(groups):
            Z, groups, classes = Z[kept], groups[kept], classes[kept]
        if Z.shape[1] > MAX_WIDTH:
            screens = rng.permutation(len(groups)) < _SCREENING_SHARE * len(groups)
            Z, groups, classes = _reduce(Z, groups, screens, draw(rng)), groups[~screens], classes[~screens]
        groups, classes = (np.unique(codes, return_inverse=True)[1] for codes in (groups, classes))
        scaled = _standardise(Z.toarray() if sparse.issparse(Z) else Z)
        whitened = _whiten(scaled).astype(np.float32)
        return cls(scaled.astype(np.float32), whitened, groups, classes, _split(groups, classes, rng))

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def cells(self) -> Cells:
        return Cells.of(self.classes, self.groups)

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
        Z = Z if is_frame(Z) else as_array(Z)
        rows = NumericRows(Z[:, None] if len(Z.shape) == 1 else Z)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Z must be a table of numbers with one row a sample, such as the output of transform: {error}"
        ) from error
    rows.check_finite("Z")
    return rows


def draw(rng: np.random.Generator) -> int:
    """A seed for scikit-learn or torch."""
    return int(rng.integers(2**31 - 1))


def conditional_entropy(groups: NDArray[np.intp], classes: NDArray[np.intp]) -> float:
    """H(S | Y) in nats, from the shares in these rows."""
    counts = Cells.of(classes, groups).sizes()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return float(np.abs(special.xlogy(counts, shares).sum()) / len(groups))


def group_contrast(block: NDArray[Any], groups: NDArray[np.intp]) -> NDArray[np.float64]:
    """How far each column's mean, or its mean distance from its centre, differs by group, in any unit."""
    cells = Cells.of(np.zeros_like(groups), groups)
    contrasts = []
    for values in (block, np.abs(block - block.mean(axis=0))):
        values = values - values.mean(axis=0, dtype=np.float64)
        between = (cells.totals(values)[0] ** 2 / cells.sizes()[0].clip(1)[:, None]).sum(axis=0)
        contrasts.append(between / values.var(axis=0).clip(np.finfo(np.float64).tiny))
    return np.maximum(*contrasts)


def without_copies(Z: Any, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """The rows to probe. A probe that met a copy of a test row in training would know its group by heart."""
    if sparse.issparse(Z):
        values, per_row = Z.data, np.diff(Z.indptr)
        parts = (slice(*ends) for ends in pairwise(Z.indptr))
        keys = [hash(Z.indices[part].tobytes() + Z.data[part].tobytes()) for part in parts]
    else:
        values, per_row = Z, np.count_nonzero(Z, axis=1)
        keys = [hash(row.astype(np.float32).tobytes()) for row in Z]
    sets = pd.Series(groups).groupby(keys)
    sizes, agrees, is_first = sets.transform("size"), sets.transform("nunique") == 1, sets.cumcount() == 0
    is_one_code = per_row.max() <= 1 and not (values % 1).any()  # a single category, such as a postcode
    if is_one_code or not agrees[is_first & (sizes > 1)].mean() >= _AGREEMENT:
        return np.arange(len(groups))
    return np.flatnonzero(is_first | ~agrees | (sizes > _MOST_COPIES * len(groups)))


def _reduce(Z: Any, groups: NDArray[np.intp], screens: NDArray[np.bool_], seed: int) -> NDArray[np.float32]:
    """The rows that are not ``screens``, along the leading singular directions and in the best columns."""
    screening, Z = Z[screens], Z[~screens]
    blocks = (screening[:, part] for part in row_slices(Z.shape[1], screening.shape[0]))
    scores = [group_contrast(b.toarray() if sparse.issparse(b) else b, groups[screens]) for b in blocks]
    best = Z[:, np.argsort(np.concatenate(scores))[-REDUCED_WIDTH:]]
    # Not the left singular vectors: past the rank of Z they follow the rows' order, which may give the group.
    _, strengths, axes = randomized_svd(Z, min(REDUCED_WIDTH, Z.shape[0]), random_state=seed)
    axes = axes[strengths > 1e-5 * strengths[0]].astype(np.float64) / (strengths[0] or 1)
    leading = np.vstack([Z[rows] @ axes.T for rows in row_slices(*Z.shape)])
    return np.hstack([leading, best.toarray() if sparse.issparse(best) else best]).astype(np.float32)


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
