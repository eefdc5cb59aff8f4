"""Sums of rows by slice, class, group and output, which add up over parts of the data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data import UNKNOWN, Cells, Codes, Floats, Sample
from ._definitions import RateDefinitions

#: Probabilities that shrink a difference between groups to less than this share say nothing about it in
#: double precision. A figure without an interval needs the second share.
_LEAST_SIGNAL, _CLEAR_SIGNAL = 1e-8, 1e-3
#: Cells are counted in a full grid if it has at most this many, or no more than there are rows.
_SMALL_GRID = 2**16


def divide_or_nan(part: Any, whole: Any) -> Floats:
    """``part / whole``, and NaN where there is no whole."""
    return np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole > 0)


class Frequencies(NamedTuple):
    """The rows that each entry stands for, and the sums of their weights and squared weights.

    A row of weight 0 is not counted. Without weights, the three are one array.
    """

    counts: Floats
    weights: Floats
    squares: Floats

    @classmethod
    def from_weights(cls, weights: Floats | None, n_rows: int) -> "Frequencies":
        if weights is None:
            return cls(*[np.ones(n_rows)] * 3)
        return cls(np.sign(weights), weights, weights**2)

    @property
    def is_weighted(self) -> bool:
        return self.weights is not self.counts

    def map(self, function: Any) -> "Frequencies":
        """``function`` of each of the three."""
        return Frequencies(*(map(function, self) if self.is_weighted else [function(self.counts)] * 3))


@dataclass(frozen=True)
class ContingencyTable:
    """A sparse table. Each entry has a code on each axis of ``shape``: slices, classes, groups and outputs.

    An output is a decision, or a bin of a score. A slice is a period, a level of a control, or one of several
    overlapping columns. An entry of ``UNKNOWN`` group counts in no group. With ``probabilities``, of shape
    (entries, groups), it counts in part in each. Entries of one cluster are not independent.
    """

    shape: tuple[int, int, int, int]
    slices: Codes
    classes: Codes
    groups: Codes
    outputs: Codes
    frequencies: Frequencies
    clusters: Codes | None = None
    probabilities: Floats | None = None

    @classmethod
    def from_outputs(
        cls, rows: Sample | Cells, outputs: NDArray[np.integer], n_outputs: int
    ) -> "ContingencyTable":
        """The tally of one output for each row."""
        return cls.from_rows(rows).with_outputs(outputs, n_outputs).merged()

    @classmethod
    def from_rows(cls, rows: Sample | Cells, frequencies: Frequencies | None = None) -> "ContingencyTable":
        """An entry for each row, in their order, with one slice and one output."""
        cells, clusters = (rows.cells, rows.clusters) if isinstance(rows, Sample) else (rows, None)
        zeros = np.broadcast_to(np.intp(0), len(cells.labels))
        frequencies = (
            Frequencies.from_weights(cells.weights, len(zeros)) if frequencies is None else frequencies
        )
        shape = (1, *cells.shape, 1)
        return cls(
            shape, zeros, cells.labels, cells.groups, zeros, frequencies, clusters, cells.probabilities
        )

    @staticmethod
    def stacked(parts: Sequence["ContingencyTable"]) -> "ContingencyTable":
        """A slice for each part, such as a sensitive column with its own groups."""
        first, *others = (part.with_slices(np.full(len(part), j), len(parts)) for j, part in enumerate(parts))
        return first.joined(*others) if others else first

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def n_groups(self) -> int:
        return self.shape[2]

    def with_slices(self, slices: Codes, n_slices: int) -> "ContingencyTable":
        return replace(self, shape=(n_slices, *self.shape[1:]), slices=slices)

    def with_classes(self, classes: NDArray[Any], n_classes: int) -> "ContingencyTable":
        shape = (self.shape[0], n_classes, *self.shape[2:])
        return replace(self, shape=shape, classes=classes.astype(np.intp, copy=False))

    def with_groups(
        self, groups: Codes, n_groups: int, probabilities: Floats | None = None
    ) -> "ContingencyTable":
        shape = (*self.shape[:2], n_groups, self.shape[3])
        return replace(self, shape=shape, groups=groups, probabilities=probabilities)

    def pooled(self) -> "ContingencyTable":
        """With every entry in one group, also those whose own is unknown."""
        return self.with_groups(np.zeros(len(self), dtype=np.intp), 1)

    def transposed(self) -> "ContingencyTable":
        """With classes and outputs swapped, so that a true positive rate becomes a precision."""
        return self.with_classes(self.outputs, self.shape[3]).with_outputs(self.classes, self.shape[1])

    def with_outputs(self, outputs: NDArray[Any], n_outputs: int) -> "ContingencyTable":
        return replace(self, shape=(*self.shape[:3], n_outputs), outputs=outputs.astype(np.intp, copy=False))

    def take(self, entries: Any) -> "ContingencyTable":
        """Some of the entries, on the same axes."""
        names = "slices", "classes", "groups", "outputs", "clusters", "probabilities"
        axes = {name: axis[entries] for name in names if (axis := getattr(self, name)) is not None}
        return replace(self, frequencies=self.frequencies.map(lambda amount: amount[entries]), **axes)

    def parts(self) -> Iterator["ContingencyTable"]:
        """The tally of each slice."""
        if self.shape[0] == 1:
            yield self
            return
        order = np.argsort(self.slices, kind="stable")
        for entries in np.split(order, np.searchsorted(self.slices[order], np.arange(1, self.shape[0]))):
            yield self.take(entries).with_slices(np.zeros_like(entries), 1)

    def joined(self, *others: "ContingencyTable") -> "ContingencyTable":
        """The tally of all their rows. A code must mean the same in each, a cluster's included."""
        tallies = (self, *others)

        def join(name: str) -> Any:
            return (
                None if getattr(self, name) is None else np.concatenate([getattr(t, name) for t in tallies])
            )

        frequencies = Frequencies(
            *map(np.concatenate, zip(*(tally.frequencies for tally in tallies), strict=True))
        )
        if not any(tally.frequencies.is_weighted for tally in tallies):
            frequencies = Frequencies(*[frequencies.counts] * 3)
        shape: Any = tuple(np.max([tally.shape for tally in tallies], axis=0).tolist())
        names = "slices", "classes", "groups", "outputs", "clusters", "probabilities"
        return ContingencyTable(
            shape, frequencies=frequencies, **{name: join(name) for name in names}
        ).merged()

    __add__ = joined

    def merged(self) -> "ContingencyTable":
        """Entries that are alike as one. Those with probabilities are seldom alike, and stay apart."""
        if self.probabilities is not None:
            return self
        n_clusters = 1 if self.clusters is None else int(self.clusters.max(initial=0)) + 1
        sizes = (self.n_groups + 1, n_clusters, *self.shape[:2], self.shape[3])
        key = self.groups - UNKNOWN
        for codes, size in zip(
            (self.clusters, self.slices, self.classes, self.outputs), sizes[1:], strict=True
        ):
            if size > 1 and codes is not None:
                key *= size
                key += codes
        keys = None
        if math.prod(sizes) > max(_SMALL_GRID, len(self)):
            key, keys = pd.factorize(key, sort=True)
        frequencies = self.frequencies.map(lambda amount: np.bincount(key, amount))
        kept = np.flatnonzero(frequencies.counts)
        groups, clusters, slices, classes, outputs = np.unravel_index(
            kept if keys is None else keys[kept], sizes
        )
        frequencies, ids = (
            frequencies.map(lambda sums: sums[kept]),
            None if self.clusters is None else clusters,
        )
        return ContingencyTable(self.shape, slices, classes, groups + UNKNOWN, outputs, frequencies, ids)

    @cached_property
    def membership(self) -> Any:
        """Each entry's share in each group: a sparse or a dense matrix of shape (entries, groups)."""
        if self.probabilities is not None:
            return self.probabilities
        parts = (self.groups != UNKNOWN) * 1.0, self.groups.clip(0), np.arange(len(self) + 1)
        return sparse.csr_array(parts, shape=(len(self), self.n_groups))

    @cached_property
    def unmixing(self) -> Floats:
        """What turns sums weighted by the probabilities into those that a regression on them gives.

        Weighting mixes the groups, and so understates their differences. A rate within a class is a ratio of
        two regressions on all the rows, so the probabilities need not be calibrated within each class. A
        group that they cannot tell from the others gets a row of zeros, and so no rates.
        """
        if self.probabilities is None:
            return np.eye(self.n_groups)
        gram = (self.probabilities.T * self.frequencies.weights) @ self.probabilities
        roots = np.sqrt(np.where(gram.any(axis=0), gram.sum(axis=0), 1))
        signals, axes = np.linalg.eigh(gram / np.outer(roots, roots))
        is_lost = signals < _LEAST_SIGNAL
        inverse = axes[:, ~is_lost] / signals[~is_lost] @ axes[:, ~is_lost].T
        is_told_apart = (axes[:, is_lost] ** 2).sum(axis=1) < _LEAST_SIGNAL
        return inverse * np.outer(roots * is_told_apart, 1 / roots)

    @cached_property
    def loadings(self) -> Any:
        """The ``members``, unmixed: a mean weighted by a column of these estimates that group's mean."""
        return self.membership if self.probabilities is None else self.probabilities @ self.unmixing.T

    def group_sums(self, amount: Floats) -> Floats:
        """Each group's sum of an amount, weighted by ``members``."""
        if self.probabilities is not None:
            return amount @ self.probabilities
        return np.bincount(self.groups - UNKNOWN, amount, self.n_groups + 1)[1:].astype(np.float64)

    def n_people(self, scope: Any = 1.0) -> Floats:
        """Each group's clusters, or else its rows, among the entries in ``scope``."""
        counts = self.frequencies.counts * scope
        if self.clusters is None:
            return self.group_sums(counts)
        by_cluster = sum_by(self.clusters, self.clusters.max(initial=0) + 1, counts) @ self.membership
        return (by_cluster.minimum(1) if sparse.issparse(by_cluster) else by_cluster.clip(max=1)).sum(axis=0)

    def check_groups(self, *, has_intervals: bool = False) -> None:
        """Refuse probabilities from which the groups' rates cannot be estimated.

        Intervals show what weak ones are worth, so then it is enough that two groups can be told apart.
        """
        if self.probabilities is None:
            return
        is_told_apart, is_present = self.unmixing.any(axis=1), self.group_sums(self.frequencies.weights) > 0
        is_weak = (is_present & ~is_told_apart).any()
        is_weak |= np.abs(np.linalg.eigvals(self.unmixing)).max() * _CLEAR_SIGNAL > 1
        if is_told_apart.sum() < 2 if has_intervals else is_weak:
            raise ValueError(
                "group_probabilities cannot tell the groups apart: a column is nearly the same in every row, "
                "or follows from the others. Add such columns together, or pass sharper probabilities."
            )

    def rate_sums(self, measures: RateDefinitions, amount: Floats) -> tuple[Floats, Floats]:
        """Each rate's numerator and denominator over all slices, (rates, groups), weighted by ``members``."""
        n_classes, n_outputs = measures.classes.shape[1], measures.indicators.shape[1]
        classes = self.classes * (n_classes > 1)
        by_pair = self._totals(classes * n_outputs + self.outputs, n_classes * n_outputs, amount)
        by_stratum = measures.by_stratum(dense(self._totals(classes, n_classes, amount)))
        return dense(measures.hits @ by_pair), by_stratum[measures.strata]

    def rate_values(self, measures: RateDefinitions) -> Floats:
        """The rates alone, (slices * rates, groups), with NaN where there are no rows."""
        found = []
        for part in self.parts():
            hits, totals = part.rate_sums(measures, part.frequencies.weights)
            if part.probabilities is not None:
                part.check_groups()
                hits, totals = hits @ part.unmixing.T, totals @ part.unmixing.T
            found.append(divide_or_nan(hits, totals).clip(0, 1))
        return np.concatenate(found)

    def indicators(self, measures: RateDefinitions) -> Iterator[tuple[Floats, Floats]]:
        """For each rate, whether each entry is among its rows, and what the entry earns there."""
        classes = self.classes * (measures.classes.shape[1] > 1)
        for stratum, earned in zip(measures.strata, measures.indicators, strict=True):
            yield measures.classes[stratum, classes], earned[self.outputs]

    def covariance(self, influence: Any) -> Floats:
        """The sandwich covariance of some figures, from what a unit of each entry's weight adds to each.

        ``influence`` is a sparse or a dense matrix of shape (entries, figures).
        """
        sums = self._by_unit(influence)
        return dense(sums.T @ sums)

    def variance(self, influence: Any) -> Floats:
        """The diagonal of the :meth:`covariance`."""
        sums = self._by_unit(influence)
        if sparse.issparse(sums):
            return np.bincount(sums.indices, sums.data**2, sums.shape[1]).astype(np.float64)
        return (sums**2).sum(axis=0)

    def _totals(self, codes: Codes, n_codes: int, amount: Floats) -> Any:
        """Sums by code and group, as a sparse matrix if there are many."""
        width = self.n_groups + 1
        if self.probabilities is not None or n_codes * width > _SMALL_GRID:
            return sum_by(codes, n_codes, amount) @ self.membership
        sums = np.bincount(codes * width + self.groups - UNKNOWN, amount, n_codes * width)
        return sums.reshape(n_codes, width)[:, 1:].astype(np.float64)

    def _by_unit(self, influence: Any) -> Any:
        """The influence of each cluster, or else of each entry's rows together."""
        if self.clusters is None:
            return times(influence, np.sqrt(self.frequencies.squares))
        return self._by_cluster @ influence

    @cached_property
    def _by_cluster(self) -> sparse.csr_array:
        assert self.clusters is not None
        return sum_by(self.clusters, self.clusters.max(initial=0) + 1, self.frequencies.weights).tocsr()


def sum_by(codes: Codes, n_codes: int, amount: Floats) -> sparse.csc_array:
    """The matrix that sums rows by their code, each times its amount."""
    return sparse.csc_array((amount, codes, np.arange(len(codes) + 1)), shape=(n_codes, len(codes)))


def times(matrix: Any, by_row: Any = None, by_column: Any = None) -> Any:
    """A sparse or a dense matrix with each row, or else each column, multiplied by its own factor."""
    if not sparse.issparse(matrix):
        return matrix * (by_column if by_row is None else by_row[:, None])
    matrix = matrix.tocsr()
    factors = by_column[matrix.indices] if by_row is None else by_row.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), shape=matrix.shape)


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
