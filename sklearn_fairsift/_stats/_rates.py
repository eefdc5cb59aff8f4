"""A tally's rates and means, with what is needed to say how far each can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from .._data import Codes, Floats
from ._definitions import RateDefinitions
from ._table import ContingencyTable, divide_or_nan, times

#: Clusters that span groups correlate their rates. Between two of more groups than this, that is ignored.
_MOST_CORRELATED = 50
#: The bounds gather rows in this many equal ranges of a group's probability, and those of 0 apart.
_N_RANGES = 10
#: The quantile at which few clusters are allowed for.
_QUANTILE = 0.975


@dataclass(frozen=True)
class Rates:
    """Rates of shape (rows, groups). One that is undefined, or left out, is NaN.

    ``counts`` are the rows behind each, and ``sizes`` the number of unweighted, independent rows that would
    be as precise. ``covariance`` is between the groups, and None where they are independent. Unless
    ``are_proportions``, the values are means of any amount.
    """

    values: Floats
    counts: Floats
    sizes: Floats
    covariance: Floats | None = None
    are_proportions: bool = True

    @classmethod
    def stack(cls, parts: Sequence["Rates"]) -> "Rates":
        """The rows of all the parts."""
        if len(parts) == 1:
            return parts[0]
        values, counts, sizes = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "counts", "sizes")
        )
        blocks = [part.covariance for part in parts if part.covariance is not None]
        covariance = np.concatenate(blocks) if len(blocks) == len(parts) else None
        return cls(values, counts, sizes, covariance, parts[0].are_proportions)

    def __getitem__(self, rows: Any) -> "Rates":
        covariance = None if self.covariance is None else self.covariance[rows]
        return Rates(self.values[rows], self.counts[rows], self.sizes[rows], covariance, self.are_proportions)

    def take(self, rows: Codes, columns: Codes) -> "Rates":
        """A row for each of ``rows``, with the groups that the same row of ``columns`` lists."""
        cells = rows[:, None], columns
        covariance = self.covariance
        if covariance is not None:
            covariance = covariance[rows[:, None, None], columns[:, :, None], columns[:, None]]
        return Rates(
            self.values[cells], self.counts[cells], self.sizes[cells], covariance, self.are_proportions
        )

    def without(self, dropped: NDArray[np.bool_]) -> "Rates":
        return replace(self, values=np.where(dropped, np.nan, self.values))

    def scaled(self, factor: float) -> "Rates":
        """The same rates on ``factor`` times as many rows."""
        if factor == 1:
            return self
        covariance = None if self.covariance is None else self.covariance / factor
        return replace(self, counts=self.counts * factor, sizes=self.sizes * factor, covariance=covariance)

    def paired(self, pairs: Codes) -> "Rates":
        """For each row and each of the ``pairs`` of columns, a row of just those two."""
        values, counts, sizes = (x[:, pairs].reshape(-1, 2) for x in (self.values, self.counts, self.sizes))
        covariance = self.covariance
        if covariance is not None:
            covariance = covariance[:, pairs[:, :, None], pairs[:, None]].reshape(-1, 2, 2)
        return Rates(values, counts, sizes, covariance, self.are_proportions)


def group_rates(tally: ContingencyTable, measures: RateDefinitions, *, unmixed: bool = True) -> Rates:
    """The rates, with a row for each slice and measure.

    With probable groups, they come from a regression on them if ``unmixed``, or else by weighting.
    """
    return Rates.stack([_rates(part, measures, unmixed) for part in tally.parts()])


def group_means(tally: ContingencyTable, values: Floats, scope: Any = 1.0) -> Rates:
    """One row: each group's mean of a value for each entry, among the entries in ``scope``."""
    scope = np.broadcast_to(scope * 1.0, len(tally))
    presence = times(tally.loadings, scope)
    totals = presence.T @ tally.frequencies.weights
    means = divide_or_nan(presence.T @ (tally.frequencies.weights * values), totals)
    units = kish_size(tally, presence)
    covariance = tally.covariance(mean_influence(means, presence, values, totals)) * _outer(bessel(units))
    counts = tally.group_sums(tally.frequencies.counts * scope)
    return Rates(means[None], counts[None], units[None], covariance[None], are_proportions=False)


def rate_bounds(tally: ContingencyTable, measures: RateDefinitions) -> Rates:
    """The least rates of all the groups and then the greatest, that any calibrated probabilities allow.

    Among rows of like probability, a group may hold as many of the hits as there are, or as it has members.
    These are the bounds of Kallus, Mao and Zhou (2022).
    """
    assert tally.probabilities is not None
    P, weights = tally.probabilities, tally.frequencies.weights
    ranges = np.ceil(P * _N_RANGES).astype(np.intp) * tally.n_groups + np.arange(tally.n_groups)

    def most(flags: Floats) -> Floats:
        """Each entry's part in the most that each group can have of the flagged rows."""
        spare = np.bincount(ranges.ravel(), ((P - flags[:, None]) * weights[:, None]).ravel())
        return np.where(spare[ranges] > 0, flags[:, None], P)

    values, covariance = [], []
    for scope, earned in tally.indicators(measures):
        hits, misses = scope * earned, scope * (1 - earned)
        top = np.hstack([P - most(1 - hits), most(hits)])
        whole = top + np.hstack([most(misses), P - most(1 - misses)])
        totals = weights @ whole
        values.append(
            np.where(totals > 0, divide_or_nan(weights @ top, totals), np.repeat([0, 1], tally.n_groups))
        )
        covariance.append(tally.covariance(np.nan_to_num(divide_or_nan(top - values[-1] * whole, totals))))
    mixed = _rates(tally, measures, unmixed=False)
    return Rates(
        np.clip(values, 0, 1), np.tile(mixed.counts, 2), np.tile(mixed.sizes, 2), np.array(covariance)
    )


def mean_influence(means: Floats, presence: Any, values: Floats, totals: Floats) -> Any:
    """What a unit of each entry's weight adds to each group's mean of ``values``: (entries, groups)."""
    means, slopes = np.nan_to_num(means), np.nan_to_num(divide_or_nan(1, totals))
    if not sparse.issparse(presence):
        return presence * (values[:, None] - means) * slopes
    presence = presence.tocsr()
    residuals = values.repeat(np.diff(presence.indptr)) - means[presence.indices]
    data = presence.data * residuals * slopes[presence.indices]
    return sparse.csr_array((data, presence.indices, presence.indptr), shape=presence.shape)


def kish_size(tally: ContingencyTable, presence: Any) -> Floats:
    """Kish's effective number of clusters, or else of rows, behind each column of ``presence``."""
    return np.nan_to_num(
        divide_or_nan((presence.T @ tally.frequencies.weights) ** 2, tally.variance(presence))
    )


def small_sample_factor(units: Floats) -> Floats:
    """By how much a standard error from so few clusters must grow, for normal limits to be Student's."""
    return bessel(units) * special.stdtrit(np.maximum(units - 1, 1), _QUANTILE) / special.ndtri(_QUANTILE)


def bessel(units: Floats) -> Floats:
    """The same for the variance alone to be unbiased."""
    return np.sqrt(np.maximum(units, 2) / np.maximum(units - 1, 1))


def _rates(tally: ContingencyTable, measures: RateDefinitions, unmixed: bool) -> Rates:
    frequencies, is_probable = tally.frequencies, tally.probabilities is not None
    chosen, counts = hits, totals = of_hits, squares = tally.rate_sums(measures, frequencies.counts)
    if frequencies.is_weighted:
        hits, totals = tally.rate_sums(measures, frequencies.weights)
    if is_probable and unmixed:
        hits, totals = hits @ tally.unmixing.T, totals @ tally.unmixing.T
    values = divide_or_nan(hits, totals).clip(0, 1)
    if is_probable:
        members = tally.loadings if unmixed else tally.membership
        effective = [
            divide_or_nan(total**2, (frequencies.squares * scope) @ members**2)
            for total, (scope, _) in zip(totals, tally.indicators(measures), strict=True)
        ]
        return _with_sandwich(tally, measures, members, Rates(values, counts, np.nan_to_num(effective)))
    sizes = counts
    if frequencies.is_weighted:
        values[(chosen == counts) & (counts > 0)] = 1  # whatever the order of the two sums
        of_hits, squares = tally.rate_sums(measures, frequencies.squares)
        # Korn and Graubard's effective size, but no more than Kish's: a sample that happens to lack the
        # heavy rows of one outcome understates the sandwich variance.
        spread = divide_or_nan(
            of_hits * (1 - values) ** 2 + (squares - of_hits) * values**2, values * (1 - values)
        )
        sizes = np.nan_to_num(divide_or_nan(totals**2, np.fmax(squares, spread)))
    rates = Rates(values, counts, sizes)
    return rates if tally.clusters is None else _with_sandwich(tally, measures, tally.membership, rates)


def _with_sandwich(tally: ContingencyTable, measures: RateDefinitions, members: Any, rates: Rates) -> Rates:
    """The rates with their covariance, and with the sizes that any clusters leave them."""
    is_correlated = tally.probabilities is not None or tally.n_groups <= _MOST_CORRELATED
    sizes, covariances = rates.sizes.copy(), []
    for m, (scope, earned) in enumerate(tally.indicators(measures)):
        presence, values = times(members, scope), rates.values[m]
        influence = mean_influence(values, presence, earned, presence.T @ tally.frequencies.weights)
        if tally.clusters is not None:
            units = kish_size(tally, presence)
            influence = times(influence, by_column=small_sample_factor(units))
            # At worst a cluster is worth one row. That is also all that is known where a rate is 0 or 1.
            implied = divide_or_nan(
                values * (1 - values), tally.variance(influence) + np.finfo(float).eps ** 2
            )
            sizes[m] = np.fmin(np.fmax(implied * (units >= 2), units), sizes[m])
        if is_correlated:
            covariances.append(tally.covariance(influence))
    return replace(rates, sizes=sizes, covariance=np.array(covariances) if is_correlated else None)


def _outer(values: Floats) -> Floats:
    return values[:, None] * values
