"""The contingency table: sums of rows by slice, class, group and output, which add up over parts of the data.

References
----------
Liang, K.-Y. and Zeger, S. L. (1986). Longitudinal data analysis using generalized linear models. Biometrika.
The sandwich covariance with clusters.
Chen, J. et al. (2019). Fairness under unawareness: Assessing disparity when protected class is unobserved.
FAT*. The bias of weighting by the groups' probabilities.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data import UNKNOWN, Cells, Codes, Floats, Mask, Sample, row_slices
from ._arrays import Matrix, dense, divide_or_nan, scale_rows, sum_by
from ._definitions import RateDefinitions

#: Probabilities that shrink a difference between groups to less than this share say nothing about it in
#: double precision.
MIN_SIGNAL = 1e-8
#: Undoing a stronger shrinkage multiplies the noise by over 1,000, which only an interval would reveal.
MIN_SIGNAL_WITHOUT_INTERVAL = 1e-3
#: Up to this many cells, counting into a full array is quicker than sorting or a sparse product.
MAX_DENSE_CELLS = 2**16

_AXES = ("slices", "classes", "groups", "outputs", "clusters", "probabilities")


class Frequencies(NamedTuple):
    """The number of samples behind each row of a table, and the sums of their weights and squared weights.

    A sample of weight 0 is not counted. Without weights, the three are one array.
    """

    counts: Floats
    weights: Floats
    squares: Floats

    @classmethod
    def from_counts(cls, counts: Floats) -> Self:
        return cls(counts, counts, counts)

    @classmethod
    def from_weights(cls, weights: Floats | None, n_rows: int) -> Self:
        if weights is None:
            return cls.from_counts(np.ones(n_rows))
        return cls(np.sign(weights), weights, weights**2)

    @property
    def is_weighted(self) -> bool:
        return self.weights is not self.counts

    def map(self, function: Callable[[Floats], np.ndarray]) -> "Frequencies":
        """``function`` of each of the three."""
        if self.is_weighted:
            return Frequencies(function(self.counts), function(self.weights), function(self.squares))
        return Frequencies.from_counts(function(self.counts))


@dataclass(frozen=True)
class ContingencyTable:
    """A sparse table. Each row has a code on each axis of ``shape``: slices, classes, groups and outputs.

    An output is a decision, or a bin of a score. A slice is a period, a level of a control, or one of several
    overlapping columns. A row of ``UNKNOWN`` group counts in no group. With ``probabilities``, of shape
    (rows, groups), it counts in part in each. Rows of one cluster are not independent.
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
    def from_rows(cls, rows: Sample | Cells, frequencies: Frequencies | None = None) -> Self:
        """A row for each sample, in their order, with one slice and one output."""
        cells = rows.cells if isinstance(rows, Sample) else rows
        clusters = rows.clusters if isinstance(rows, Sample) else None
        zeros = np.broadcast_to(np.intp(0), len(cells.labels))
        if frequencies is None:
            frequencies = Frequencies.from_weights(cells.weights, len(zeros))
        shape = (1, *cells.shape, 1)
        return cls(
            shape, zeros, cells.labels, cells.groups, zeros, frequencies, clusters, cells.probabilities
        )

    @classmethod
    def from_outputs(cls, rows: Sample | Cells, outputs: NDArray[np.integer], n_outputs: int) -> Self:
        """The table of one output for each sample."""
        return cls.from_rows(rows).with_outputs(outputs, n_outputs).merged()

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """The table of all their samples. A code must mean the same in each, a cluster's included."""
        if len(tables) == 1:
            return tables[0]
        axes = {name: np.concatenate([getattr(table, name) for table in tables]) for name in tables[0]._axes}
        counts, weights, squares = np.concatenate([table.frequencies for table in tables], axis=1)
        is_weighted = any(table.frequencies.is_weighted for table in tables)
        frequencies = (
            Frequencies(counts, weights, squares) if is_weighted else Frequencies.from_counts(counts)
        )
        shape = tuple(np.max([table.shape for table in tables], axis=0).tolist())
        return cls(shape, frequencies=frequencies, **axes).merged()

    @classmethod
    def stacked(cls, tables: Sequence[Self]) -> Self:
        """A slice for each table, such as a sensitive column with its own groups."""
        slices = [table.with_slices(np.full(len(table), j), len(tables)) for j, table in enumerate(tables)]
        return cls.concatenate(slices)

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def n_groups(self) -> int:
        return self.shape[2]

    @property
    def _axes(self) -> list[str]:
        return [name for name in _AXES if getattr(self, name) is not None]

    def with_slices(self, slices: Codes, n_slices: int) -> Self:
        return replace(self, shape=(n_slices, *self.shape[1:]), slices=slices)

    def with_classes(self, classes: NDArray[np.integer] | Mask, n_classes: int) -> Self:
        shape = (self.shape[0], n_classes, *self.shape[2:])
        return replace(self, shape=shape, classes=classes.astype(np.intp, copy=False))

    def with_groups(self, groups: Codes, n_groups: int, probabilities: Floats | None = None) -> Self:
        shape = (*self.shape[:2], n_groups, self.shape[3])
        return replace(self, shape=shape, groups=groups, probabilities=probabilities)

    def with_outputs(self, outputs: NDArray[np.integer] | Mask, n_outputs: int) -> Self:
        return replace(self, shape=(*self.shape[:3], n_outputs), outputs=outputs.astype(np.intp, copy=False))

    def pooled(self) -> Self:
        """With every row in one group, also those whose own is unknown."""
        return self.with_groups(np.zeros(len(self), dtype=np.intp), 1)

    def transposed(self) -> Self:
        """With classes and outputs swapped, so that a true positive rate becomes a precision."""
        _, n_classes, _, n_outputs = self.shape
        return self.with_classes(self.outputs, n_outputs).with_outputs(self.classes, n_classes)

    def take(self, rows: Codes | Mask | slice) -> Self:
        """Some of the rows, on the same axes."""
        axes = {name: getattr(self, name)[rows] for name in self._axes}
        return replace(self, frequencies=self.frequencies.map(lambda sums: sums[rows]), **axes)

    def parts(self) -> Iterator[Self]:
        """The table of each slice."""
        n_slices = self.shape[0]
        if n_slices == 1:
            yield self
            return
        order = np.argsort(self.slices, kind="stable")
        starts = np.searchsorted(self.slices[order], np.arange(1, n_slices))
        for rows in np.split(order, starts):
            yield self.take(rows).with_slices(np.zeros_like(rows), 1)

    def merged(self) -> Self:
        """Rows that are alike as one. Those with probabilities are seldom alike, and stay apart."""
        if self.probabilities is not None:
            return self
        n_slices, n_classes, n_groups, n_outputs = self.shape
        n_clusters = 1 if self.clusters is None else int(self.clusters.max(initial=0)) + 1
        grid = (n_groups + 1, n_clusters, n_slices, n_classes, n_outputs)
        cells = self.groups - UNKNOWN  # UNKNOWN is -1, so it takes place 0
        for codes, size in zip(
            (self.clusters, self.slices, self.classes, self.outputs), grid[1:], strict=True
        ):
            if size > 1 and codes is not None:
                cells *= size
                cells += codes
        if math.prod(grid) > max(MAX_DENSE_CELLS, len(self)):
            cells, grid_positions = pd.factorize(cells, sort=True)
        else:
            grid_positions = np.arange(math.prod(grid))

        totals = self.frequencies.map(lambda sums: np.bincount(cells, sums))
        occupied = np.flatnonzero(totals.counts)
        groups, clusters, slices, classes, outputs = np.unravel_index(grid_positions[occupied], grid)
        return type(self)(
            self.shape,
            slices,
            classes,
            groups + UNKNOWN,
            outputs,
            totals.map(lambda sums: sums[occupied]),
            None if self.clusters is None else clusters,
        )

    @cached_property
    def membership(self) -> Matrix:
        """Each row's share in each group: (rows, groups)."""
        if self.probabilities is not None:
            return self.probabilities
        is_known = (self.groups != UNKNOWN).astype(np.float64)
        return sum_by(self.groups.clip(0), is_known, self.n_groups).T

    @cached_property
    def unmixing(self) -> Floats:
        """What turns sums weighted by the probabilities P into those that a regression on them gives.

        It is ``diag(P'w) (P'WP)^-1``. Weighting mixes the groups, and so understates their differences. A
        rate within a class is a ratio of two regressions on all the rows, so the probabilities need not be
        calibrated within each class. A group that they cannot tell from the others gets a row of zeros, and
        so no rates.
        """
        if self.probabilities is None:
            return np.eye(self.n_groups)
        gram = (self.probabilities.T * self.frequencies.weights) @ self.probabilities
        scales = np.sqrt(np.where(gram.any(axis=0), gram.sum(axis=0), 1))
        eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(scales, scales))
        is_null = eigenvalues < MIN_SIGNAL
        inverse = eigenvectors[:, ~is_null] / eigenvalues[~is_null] @ eigenvectors[:, ~is_null].T
        is_identified = (eigenvectors[:, is_null] ** 2).sum(axis=1) < MIN_SIGNAL
        return inverse * np.outer(scales * is_identified, 1 / scales)

    @cached_property
    def loadings(self) -> Matrix:
        """The ``membership``, unmixed: a mean weighted by a column of these estimates that group's mean."""
        return self.membership if self.probabilities is None else self.probabilities @ self.unmixing.T

    def check_groups(self, *, has_intervals: bool = False) -> None:
        """Refuse probabilities from which the groups' rates cannot be estimated.

        Intervals show what weak ones are worth, so then it is enough that two groups can be told apart.
        """
        if self.probabilities is None:
            return
        is_identified = self.unmixing.any(axis=1)
        if has_intervals:
            is_usable = is_identified.sum() >= 2
        else:
            is_present = self.group_sums(self.frequencies.weights) > 0
            amplification = np.abs(np.linalg.eigvals(self.unmixing)).max()
            is_usable = (
                np.all(is_identified | ~is_present) and amplification <= 1 / MIN_SIGNAL_WITHOUT_INTERVAL
            )
        if not is_usable:
            raise ValueError(
                "group_probabilities cannot tell the groups apart: a column is nearly the same in every row, "
                "or follows from the others. Add such columns together, or pass sharper probabilities."
            )

    def group_sums(self, values: Floats) -> Floats:
        """Each group's sum of a value for each row, weighted by ``membership``."""
        if self.probabilities is not None:
            return values @ self.probabilities
        return np.bincount(self.groups - UNKNOWN, values, self.n_groups + 1)[1:].astype(np.float64)

    def n_people(self, scope: Floats | Mask | float = 1.0) -> Floats:
        """Each group's clusters, or else its samples, among the rows in ``scope``."""
        counts = self.frequencies.counts * scope
        if self.clusters is None:
            return self.group_sums(counts)
        by_cluster = sum_by(self.clusters, counts) @ self.membership
        at_most_one = by_cluster.minimum(1) if sparse.issparse(by_cluster) else by_cluster.clip(max=1)
        return at_most_one.sum(axis=0)

    def rate_sums(self, definitions: RateDefinitions, weights: Floats) -> tuple[Floats, Floats]:
        """Each rate's numerator and denominator over all slices, by ``membership``: (rates, groups)."""
        n_classes = definitions.classes.shape[1]
        n_outputs = definitions.indicators.shape[1]
        classes = self._classes_for(definitions)
        by_class_and_output = self._crosstab(
            classes * n_outputs + self.outputs, n_classes * n_outputs, weights
        )
        by_stratum = definitions.by_stratum(dense(self._crosstab(classes, n_classes, weights)))
        return dense(definitions.numerators @ by_class_and_output), by_stratum[definitions.strata]

    def rate_values(self, definitions: RateDefinitions) -> Floats:
        """The rates alone, (slices * rates, groups), with NaN where there are no rows."""
        rates = []
        for part in self.parts():
            hits, totals = part.rate_sums(definitions, part.frequencies.weights)
            if part.probabilities is not None:
                part.check_groups()
                hits = hits @ part.unmixing.T
                totals = totals @ part.unmixing.T
            rates.append(divide_or_nan(hits, totals).clip(0, 1))
        return np.concatenate(rates)

    def indicators(self, definitions: RateDefinitions) -> Iterator[tuple[Floats, Floats]]:
        """For each rate, whether each row is in its denominator, and whether its output is a hit."""
        classes = self._classes_for(definitions)
        for stratum, is_hit in zip(definitions.strata, definitions.indicators, strict=True):
            yield definitions.classes[stratum, classes], is_hit[self.outputs]

    def covariance(self, influence: Matrix) -> Floats:
        """The sandwich covariance of some estimates.

        ``influence``, of shape (rows, estimates), is what a unit of each row's weight adds to each.
        """
        scores = self._independent_scores(influence)
        return dense(scores.T @ scores)

    def covariance_of_combinations(self, influence: Matrix, combinations: Floats) -> Floats:
        """That of ``influence @ combinations``, without holding that product or a matrix of all estimates."""
        scores = self._independent_scores(influence)
        n_combinations = combinations.shape[1]
        covariance = np.zeros((n_combinations, n_combinations))
        for part in row_slices(scores.shape[0], n_combinations):
            combined = scores[part] @ combinations
            covariance += combined.T @ combined
        return covariance

    def variance(self, influence: Matrix) -> Floats:
        """The diagonal of the :meth:`covariance`."""
        scores = self._independent_scores(influence)
        if isinstance(scores, np.ndarray):
            return (scores**2).sum(axis=0)
        return np.bincount(scores.indices, scores.data**2, scores.shape[1]).astype(np.float64)

    def crosstab(self, codes: Codes, weights: Floats) -> Floats:
        """The sums of the weights, by code and group."""
        return dense(self._crosstab(codes, codes.max(initial=0) + 1, weights))

    def _classes_for(self, definitions: RateDefinitions) -> Codes:
        return self.classes if definitions.classes.shape[1] > 1 else np.zeros_like(self.classes)

    def _crosstab(self, codes: Codes, n_codes: int, weights: Floats) -> Matrix:
        """Sums by code and group."""
        width = self.n_groups + 1
        if self.probabilities is not None or n_codes * width > MAX_DENSE_CELLS:
            return sum_by(codes, weights, n_codes) @ self.membership
        sums = np.bincount(codes * width + self.groups - UNKNOWN, weights, n_codes * width)
        return sums.reshape(n_codes, width)[:, 1:].astype(np.float64)

    def _independent_scores(self, influence: Matrix) -> Matrix:
        """The influence of each cluster, or else of each row's samples together."""
        if self.clusters is None:
            return scale_rows(influence, np.sqrt(self.frequencies.squares))
        return self._sum_by_cluster @ influence

    @cached_property
    def _sum_by_cluster(self) -> sparse.csr_array:
        assert self.clusters is not None
        return sum_by(self.clusters, self.frequencies.weights).tocsr()
