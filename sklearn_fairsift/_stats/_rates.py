"""Each group's rates and means, with the effective sample sizes and covariances behind them.

References
----------
Kish, L. (1965). Survey Sampling. The effective size of a weighted sample.
Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small expected number of
positive counts estimated from survey data. Survey Methodology.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special

from .._data import Codes, Floats, Mask
from ._arrays import Matrix, divide_or_nan, divide_or_zero, scale_rows
from ._definitions import RateDefinitions
from ._table import ContingencyTable

#: On each side of a 95% interval.
TAIL = 0.025
#: Clusters that span groups correlate their rates. With more groups than this that is ignored, since the
#: covariance grows with the square of their number.
MAX_CORRELATED_GROUPS = 50


@dataclass(frozen=True)
class Rates:
    """Rates of shape (rows, groups). One that is undefined, or left out, is NaN.

    ``counts`` are the samples behind each, and ``sizes`` the effective sample sizes. ``covariance`` is
    between the groups of each row, and None where they are independent. Unless ``are_proportions``, the
    values are means of a continuous variable.
    """

    values: Floats
    counts: Floats
    sizes: Floats
    covariance: Floats | None = None
    are_proportions: bool = True

    @classmethod
    def from_means(cls, means: Floats, counts: Floats, sizes: Floats, covariance: Floats) -> Self:
        """One row of means."""
        return cls(means[None], counts[None], sizes[None], covariance[None], are_proportions=False)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts."""
        if len(parts) == 1:
            return parts[0]
        covariances = [part.covariance for part in parts if part.covariance is not None]
        return cls(
            values=np.concatenate([part.values for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
            sizes=np.concatenate([part.sizes for part in parts]),
            covariance=np.concatenate(covariances) if len(covariances) == len(parts) else None,
            are_proportions=parts[0].are_proportions,
        )

    def __getitem__(self, rows: Codes | list[int] | slice) -> "Rates":
        covariance = None if self.covariance is None else self.covariance[rows]
        return Rates(self.values[rows], self.counts[rows], self.sizes[rows], covariance, self.are_proportions)

    def take(self, rows: Codes, columns: Codes) -> "Rates":
        """A row for each of ``rows``, with the groups that the same row of ``columns`` lists."""
        cells = (rows[:, None], columns)
        covariance = self.covariance
        if covariance is not None:
            covariance = covariance[rows[:, None, None], columns[:, :, None], columns[:, None]]
        return Rates(
            self.values[cells], self.counts[cells], self.sizes[cells], covariance, self.are_proportions
        )

    def paired(self, pairs: Codes) -> "Rates":
        """For each row and each of the ``pairs`` of columns, a row of just those two."""
        n_rows = len(self.values)
        return self.take(np.arange(n_rows).repeat(len(pairs)), np.tile(pairs, (n_rows, 1)))

    def without(self, is_dropped: Mask) -> Self:
        return replace(self, values=np.where(is_dropped, np.nan, self.values))

    def scaled(self, factor: float) -> Self:
        """The same rates on ``factor`` times as many samples."""
        if factor == 1:
            return self
        covariance = None if self.covariance is None else self.covariance / factor
        return replace(self, counts=self.counts * factor, sizes=self.sizes * factor, covariance=covariance)

    @property
    def standard_errors(self) -> Floats:
        """Those of the ``covariance``, and 0 without one."""
        if self.covariance is None:
            return np.zeros(self.values.shape)
        return np.sqrt(np.abs(np.einsum("mgg->mg", self.covariance)))


def group_rates(table: ContingencyTable, definitions: RateDefinitions, *, unmixed: bool = True) -> Rates:
    """The rates, with a row for each slice and definition.

    Where groups are probabilities, they come from a regression on them if ``unmixed``, or else by weighting.
    """
    if table.probabilities is None:
        return Rates.stack([_known_group_rates(part, definitions) for part in table.parts()])
    return Rates.stack([_probable_group_rates(part, definitions, unmixed) for part in table.parts()])


def group_means(
    table: ContingencyTable, values: Floats, scope: Floats | Mask | float = 1.0, *, unmixed: bool = True
) -> Rates:
    """One row: each group's mean of a value for each row of the table, among the rows in ``scope``."""
    weights = table.frequencies.weights
    in_scope = np.ones(len(table)) * scope
    membership = scale_rows(table.loadings if unmixed else table.membership, in_scope)
    totals = membership.T @ weights
    means = divide_or_nan(membership.T @ (weights * values), totals)
    sizes = kish_size(table, membership)
    correction = bessel_factor(sizes)
    covariance = table.covariance(mean_influence(means, membership, values, totals))
    counts = table.group_sums(table.frequencies.counts * in_scope)
    return Rates.from_means(means, counts, sizes, covariance * np.outer(correction, correction))


def mean_influence(means: Floats, membership: Matrix, values: Floats, totals: Floats) -> Matrix:
    """What a unit of each row's weight adds to each group's mean of ``values``: (rows, groups).

    It is ``membership * (value - mean) / total``, where ``totals`` are the groups' weights.
    """
    means = np.nan_to_num(means)
    slopes = divide_or_zero(1, totals)
    if isinstance(membership, np.ndarray):
        return membership * (values[:, None] - means) * slopes
    rows = membership.tocsr()
    residuals = values.repeat(np.diff(rows.indptr)) - means[rows.indices]
    data = rows.data * residuals * slopes[rows.indices]
    return sparse.csr_array((data, rows.indices, rows.indptr), shape=rows.shape)


def kish_size(table: ContingencyTable, membership: Matrix) -> Floats:
    """``(sum w)^2 / sum w^2`` over the clusters, or else the samples, in each column of ``membership``."""
    return divide_or_zero((membership.T @ table.frequencies.weights) ** 2, table.variance(membership))


def bessel_factor(sizes: Floats) -> Floats:
    """By how much a standard error from so few clusters must grow, for its square to be unbiased."""
    return np.sqrt(np.maximum(sizes, 2) / np.maximum(sizes - 1, 1))


def student_factor(sizes: Floats) -> Floats:
    """By how much an unbiased standard error must grow, for normal 95% limits to be Student's."""
    return special.stdtrit(np.maximum(sizes - 1, 1), TAIL) / special.ndtri(TAIL)


def small_sample_factor(sizes: Floats) -> Floats:
    return bessel_factor(sizes) * student_factor(sizes)


def _known_group_rates(table: ContingencyTable, definitions: RateDefinitions) -> Rates:
    frequencies = table.frequencies
    n_hits, counts = table.rate_sums(definitions, frequencies.counts)
    if frequencies.is_weighted:
        hits, totals = table.rate_sums(definitions, frequencies.weights)
        values = divide_or_nan(hits, totals).clip(0, 1)
        values[(n_hits == counts) & (counts > 0)] = 1  # whatever the order of the two sums
        sizes = _korn_graubard_size(values, totals, *table.rate_sums(definitions, frequencies.squares))
    else:
        values = divide_or_nan(n_hits, counts).clip(0, 1)
        sizes = counts
    rates = Rates(values, counts, sizes)
    return rates if table.clusters is None else _with_sandwich(table, definitions, table.membership, rates)


def _korn_graubard_size(rates: Floats, totals: Floats, hit_squares: Floats, squares: Floats) -> Floats:
    """``r (1 - r)`` over the sandwich variance, but no more than Kish's size.

    A sample that happens to lack the heavy rows of one outcome understates the sandwich variance.
    """
    residual_squares = hit_squares * (1 - rates) ** 2 + (squares - hit_squares) * rates**2
    return divide_or_zero(totals**2, np.fmax(squares, divide_or_nan(residual_squares, rates * (1 - rates))))


def _probable_group_rates(table: ContingencyTable, definitions: RateDefinitions, unmixed: bool) -> Rates:
    frequencies = table.frequencies
    hits, totals = table.rate_sums(definitions, frequencies.weights)
    counts = table.rate_sums(definitions, frequencies.counts)[1] if frequencies.is_weighted else totals
    membership = table.membership
    if unmixed:
        membership = table.loadings
        hits = hits @ table.unmixing.T
        totals = totals @ table.unmixing.T
    squares = [(frequencies.squares * scope) @ membership**2 for scope, _ in table.indicators(definitions)]
    rates = Rates(divide_or_nan(hits, totals).clip(0, 1), counts, divide_or_zero(totals**2, squares))
    return _with_sandwich(table, definitions, membership, rates)


def _with_sandwich(
    table: ContingencyTable, definitions: RateDefinitions, membership: Matrix, rates: Rates
) -> Rates:
    """The rates with their covariance, and with the effective sizes that any clusters leave them."""
    is_correlated = table.probabilities is not None or table.n_groups <= MAX_CORRELATED_GROUPS
    sizes = rates.sizes.copy()
    covariances = []
    for m, (scope, is_hit) in enumerate(table.indicators(definitions)):
        values = rates.values[m]
        in_scope = scale_rows(membership, scope)
        influence = mean_influence(values, in_scope, is_hit, in_scope.T @ table.frequencies.weights)
        inflation = np.ones(table.n_groups)
        if table.clusters is not None:
            n_clusters = kish_size(table, in_scope)
            inflation = small_sample_factor(n_clusters)
            variances = table.variance(influence) * inflation**2
            implied = divide_or_nan(values * (1 - values), variances + np.finfo(float).eps ** 2)
            implied[n_clusters < 2] = 0
            # At worst a cluster is worth one sample. That is also all that is known where a rate is 0 or 1.
            sizes[m] = np.fmin(np.fmax(implied, n_clusters), sizes[m])
        if is_correlated:
            covariances.append(table.covariance(influence) * np.outer(inflation, inflation))
    return replace(rates, sizes=sizes, covariance=np.array(covariances) if is_correlated else None)
