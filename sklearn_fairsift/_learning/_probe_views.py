"""The forms in which an embedding is shown to the probes."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

#: A share of the largest variance that is rounding error.
_ROUNDING = 1e-12
#: Up to this many components, whitening buries no strong direction among faint ones.
NARROW = 32
#: A column is cut at this many quantiles, which fit in a byte.
N_RANKS = 64


class Views:
    """An embedding, in forms that no column's unit changes. None of them has seen the groups."""

    def __init__(self, Z: NDArray[Any]) -> None:
        size = np.abs(Z).max(axis=0, initial=0).astype(np.float64)
        # A column that varies in its last few bits only is a constant with rounding error.
        varies = np.ptp(Z, axis=0) > 4 * np.finfo(Z.dtype).eps * size
        #: The columns that vary, standardised.
        self.columns = Z[:, varies] / size[varies]
        self.columns -= self.columns.mean(axis=0)
        self.columns /= self.columns.std(axis=0)

    @property
    def is_constant(self) -> bool:
        return self.columns.shape[1] == 0

    @property
    def is_narrow(self) -> bool:
        return self.components.shape[1] <= NARROW

    @cached_property
    def components(self) -> Matrix:
        """The principal components of ``columns``, largest first: the same distances, in no more columns."""
        return (self.columns @ principal_axes(self.columns, _ROUNDING)[1]).astype(np.float32)

    @cached_property
    def whitened(self) -> Matrix:
        """The components at unit variance, so that a faint direction is as loud as any other."""
        return self.components / self.components.std(axis=0)

    @cached_property
    def ranks(self) -> NDArray[np.uint8]:
        """Each value's quantile in its column, which no outlier can squeeze. Equal values share one."""
        return ranked(self.columns)


def with_strata(view: NDArray[Any], strata: NDArray[np.intp]) -> Matrix:
    """The view with each row's stratum appended, one-hot, if there are several."""
    marks = strata[:, None] == np.arange(strata.max() + 1)
    return np.hstack([view, marks[:, int(marks.shape[1] <= 2) :]], dtype=np.float32)


def ranked(columns: NDArray[Any]) -> NDArray[np.uint8]:
    """Each value's place among at most ``N_RANKS`` ranges of its column. A wide gap also ends a range."""
    ordered, n_gaps = np.sort(columns.T, axis=1), N_RANKS // 8
    steps = np.linspace(0, len(columns) - 1, N_RANKS - n_gaps + 1).astype(np.intp)[1:-1]
    gaps = np.argsort(np.diff(ordered, axis=1), axis=1)[:, -n_gaps:]
    ranks = [
        np.searchsorted(np.unique(np.r_[values[steps], values[wide]]), column)
        for column, values, wide in zip(columns.T, ordered, gaps, strict=True)
    ]
    return np.array(ranks, dtype=np.uint8).T


def principal_axes(rows: NDArray[Any], least: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The eigenvalues of ``rows.T @ rows`` above ``least`` times the largest, falling, and their vectors."""
    is_wide = rows.shape[1] > len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    live = np.flatnonzero(values > least * values.max(initial=0))[::-1]
    values, vectors = values[live], vectors[:, live]
    return values, rows.T @ (vectors / np.sqrt(values)) if is_wide else vectors
