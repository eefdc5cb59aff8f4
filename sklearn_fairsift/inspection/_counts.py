"""Decisions to rates, with what is needed to say how far each can be trusted.

A rate is a ratio of two weighted totals. Its variance needs the totals of the squared weights as well, so
those are kept beside them: the sandwich estimate of survey sampling.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data import Cells, Floats

Codes = NDArray[np.intp]

#: Each kind of rate, and the rows that it is a share of: whether it counts those outside and in the class.
RATE_KINDS = {"selection_rate": (1, 1), "tpr": (0, 1), "fpr": (1, 0)}
#: Past this condition number, the columns of probabilities cannot be told apart in double precision.
MAX_CONDITION = 1e8


@dataclass(frozen=True)
class Decisions:
    """Rows of a log. One may stand for several that are alike.

    ``groups`` holds a code for each row, -1 where unknown, or a row of probabilities, all 0 where unknown.
    ``repeats``, ``weights`` and ``squares`` are the number of rows that each stands for, and the sums of
    their weights and squared weights. None means 1.
    """

    true: Codes
    predicted: Codes
    n_classes: int
    groups: NDArray[Any]
    n_groups: int
    repeats: Floats | None = None
    weights: Floats | None = None
    squares: Floats | None = None


@dataclass(frozen=True)
class Rates:
    """Rates with a last axis over the groups. One that is undefined, or left out, is NaN.

    ``counts`` are the rows behind each, and ``sizes`` the number of unweighted rows that would be as precise.
    ``covariance`` is between the groups, and None where they are independent.
    """

    values: Floats
    counts: Floats
    sizes: Floats
    covariance: Floats | None = None

    def __getitem__(self, key: Any) -> "Rates":
        covariance = None if self.covariance is None else self.covariance[key]
        return Rates(self.values[key], self.counts[key], self.sizes[key], covariance)

    def without(self, dropped: NDArray[np.bool_]) -> Self:
        return replace(self, values=np.where(dropped, np.nan, self.values))

    def scaled(self, factor: float) -> "Rates":
        """The same rates on ``factor`` times as many rows."""
        covariance = None if self.covariance is None else self.covariance / factor
        return Rates(self.values, self.counts * factor, self.sizes * factor, covariance)


@dataclass(frozen=True)
class Confusion:
    """Each class against the rest, on the axes (in the class, selected, class, group).

    Where rows are shared between groups, ``squares`` has a second axis over the groups.
    """

    counts: Floats
    totals: Floats
    squares: Floats

    @property
    def group_counts(self) -> Floats:
        return self.counts[:, :, 0].sum(axis=(0, 1))

    @property
    def group_totals(self) -> Floats:
        return self.totals[:, :, 0].sum(axis=(0, 1))

    @property
    def accuracy(self) -> Floats:
        return np.clip(share(self.totals[1, 1].sum(axis=0), self.group_totals), 0, 1)

    def rates(self) -> Rates:
        """Rates on the axes (kind, class, group), with the kinds in the order of ``RATE_KINDS``."""
        counts, totals, (of_others, of_selected) = (
            np.einsum("ka,as...->sk...", list(RATE_KINDS.values()), table)
            for table in (self.counts, self.totals, self.squares)
        )
        counts, total = counts.sum(axis=0), totals.sum(axis=0)
        values, squares = np.clip(share(totals[1], total), 0, 1), of_others + of_selected
        if self.squares.ndim > self.totals.ndim:
            hit, miss = share(1 - values, total), share(values, total)
            covariance = of_selected * _outer(hit) + of_others * _outer(miss)
            return Rates(values, counts, _kish(total, np.einsum("...gg->...g", squares)), covariance)
        # Korn and Graubard's effective size, but no more than Kish's: a sample that happens to lack the
        # heavy rows of one outcome understates the sandwich variance.
        spread = share(of_selected * (1 - values) ** 2 + of_others * values**2, values * (1 - values))
        return Rates(values, counts, _kish(total, np.fmax(squares, spread)))


def confusions(decisions: Decisions) -> list[Confusion]:
    """One table where the groups are known. From probabilities, two: by regression, then by weighting."""
    counts, is_weighted = _tally(decisions, decisions.repeats), decisions.weights is not None
    totals = _tally(decisions, decisions.weights) * (counts > 0) if is_weighted else counts
    if decisions.groups.ndim == 1:
        squares = _tally(decisions, decisions.squares) * (counts > 0) if is_weighted else counts
        return [Confusion(counts, totals, squares)]
    unmix, squares = _unmixing(decisions), _shared_squares(decisions)
    return [
        Confusion(counts, totals @ unmix.T, unmix @ squares @ unmix.T),
        Confusion(counts, totals, squares),
    ]


def share(part: Any, whole: Any) -> Floats:
    """``part / whole``, and NaN where there is no whole."""
    return np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole > 0)


def _tally(decisions: Decisions, amounts: Floats | None) -> Floats:
    """The sum of ``amounts`` in each part of a :class:`Confusion`."""
    shape, is_right = (decisions.n_classes, decisions.n_groups), decisions.true == decisions.predicted
    if decisions.groups.ndim == 1:
        cells = Cells(decisions.true, decisions.groups, shape, amounts)
    else:
        cells = Cells(decisions.true, np.zeros_like(decisions.true), shape, amounts, decisions.groups)
    missed, hit = cells.totals(~is_right), cells.totals(is_right)
    mistaken = replace(cells, labels=decisions.predicted).totals(~is_right)
    # A product, since "total less own" would lose light rows beside heavy ones to rounding.
    rest = (1 - np.eye(len(hit))) @ (hit + missed)
    return np.array([[np.maximum(rest - mistaken, 0), mistaken], [missed, hit]])


def _shared_squares(decisions: Decisions) -> Floats:
    """The sums of squared weights, times the product of each two groups' probabilities."""
    squares = np.zeros((2, 2, decisions.n_classes, decisions.n_groups, decisions.n_groups))
    for actual, selected, c in np.ndindex(squares.shape[:3]):
        rows = ((decisions.true == c) == actual) & ((decisions.predicted == c) == selected)
        P = decisions.groups[rows]
        squares[actual, selected, c] = (
            P.T if decisions.squares is None else P.T * decisions.squares[rows]
        ) @ P
    return squares


def _unmixing(decisions: Decisions) -> NDArray[Any]:
    """The matrix that turns totals weighted by the probabilities into those that a regression on them gives.

    A rate within a class is then the ratio of two regressions on all the rows, so the probabilities need not
    be calibrated within each class.
    """
    P = decisions.groups
    weighted = P if decisions.weights is None else P * decisions.weights[:, None]
    mixing = share(weighted.T @ P, weighted.sum(axis=0))
    if not np.isfinite(mixing).all() or np.linalg.cond(mixing) > MAX_CONDITION:
        raise ValueError(
            "group_probabilities cannot tell the groups apart: a column is the same in every row, or follows "
            "from the others. Add such columns together, or use probabilities that vary from row to row."
        )
    return np.linalg.inv(mixing)


def _kish(total: Floats, squares: Floats) -> Floats:
    return np.nan_to_num(share(total**2, squares))


def _outer(values: Floats) -> Floats:
    return values[..., :, None] * values[..., None, :]
