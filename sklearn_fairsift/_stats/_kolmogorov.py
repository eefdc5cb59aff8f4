"""The gap of a continuous variable: the largest Kolmogorov-Smirnov distance between two groups.

References
----------
Massart, P. (1990). The tight constant in the Dvoretzky-Kiefer-Wolfowitz inequality. Annals of Probability.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import sparse, special

from .._data import Floats
from ._arrays import divide_or_nan, divide_or_zero, sum_by
from ._definitions import RateDefinitions
from ._disparity import NO_EXCLUSION, Disparity, Exclusion
from ._intervals import Difference
from ._rates import Rates, kish_size
from ._requirement import Estimate
from ._table import ContingencyTable

#: Where a variable is needed as rates, they are the shares above these quantiles of it.
CUT_QUANTILES = np.linspace(0.05, 0.95, 19)


def quantile_cuts(values: Floats) -> Floats:
    return np.unique(np.quantile(values, CUT_QUANTILES, method="inverted_cdf"))


@dataclass(frozen=True, kw_only=True)
class KSDisparity(Disparity):
    """The shares above some cuts, with a :meth:`gap` that covers every value."""

    #: By estimate e, the most by which group i's share above some value exceeds group j's: (e, i, j).
    distances: Floats
    #: ``1 / n_i + 1 / n_j`` at the effective sizes: four times the greatest variance of such a difference.
    inverse_sizes: Floats

    @classmethod
    def from_values(
        cls,
        rows: ContingencyTable,
        values: Floats,
        exclusion: Exclusion = NO_EXCLUSION,
        *,
        cuts: Floats | None = None,
        assume_group_only: bool = False,
        with_bounds: bool = True,
    ) -> Self:
        """From a table with a row for each of the ``values``."""
        if cuts is None:
            cuts = quantile_cuts(values)
        shares = Disparity.from_table(
            rows.with_outputs(np.searchsorted(cuts, values), len(cuts) + 1).merged(),
            RateDefinitions.overall(np.ones((1, 1))).above(len(cuts) + 1),
            exclusion,
            assume_group_only=assume_group_only,
            with_bounds=with_bounds,
        )
        _, ranks = np.unique(values, return_inverse=True)
        sum_by_rank = sum_by(ranks, rows.frequencies.weights)
        memberships = [rows.loadings, rows.membership][: len(shares.estimates)]
        distances = np.array([_one_sided_distances(sparse.csc_array(sum_by_rank @ M)) for M in memberships])
        is_left_out = np.isin(np.arange(rows.n_groups), shares.left_out)
        distances[:, is_left_out | is_left_out[:, None] | np.eye(rows.n_groups, dtype=bool)] = np.nan
        inherited = {field.name: getattr(shares, field.name) for field in fields(shares)}
        return cls(**inherited, distances=distances, inverse_sizes=_inverse_sizes(rows, shares.estimates[0]))

    def gap(self, growth: float = 1) -> Estimate:
        """The lower limit holds at all values at once (Dvoretzky-Kiefer-Wolfowitz), and pairs share its tail.

        The upper limit need only hold at the truly widest value.
        """
        n_pairs = np.isfinite(self.distances[0]).sum()
        if not n_pairs:
            return Estimate(is_partial=True)
        inverse_sizes = self.inverse_sizes / growth
        uniform_margins = np.sqrt(np.log(n_pairs * self.n_tables / self.tail) / 2 * inverse_sizes)
        pointwise_margins = -special.ndtri(self.tail) * np.sqrt(inverse_sizes / 4)
        widest = _largest(self.distances[0])
        low = _largest(self.distances.min(axis=0) - uniform_margins)
        high = _largest(self.distances.max(axis=0) + pointwise_margins)
        return Estimate(
            value=widest.size,
            interval=(max(low.size, 0.0), min(high.size, 1.0)),
            pair=widest,
            established=low if low.size > 0 else None,
            bound=np.nan if self.bounds is None else super().gap(growth).bound,
            is_partial=bool(self.missing.any()),
        )


def _one_sided_distances(weights: sparse.csc_array) -> Floats:
    """``max_x F_j(x) - F_i(x)``, from each group's weight at each of the sorted values: (values, groups).

    The maximum lies at one of group j's own values, so the matrix can stay sparse.
    """
    weights.sum_duplicates()
    n_ranks, n_groups = weights.shape
    ranks = weights.indices
    starts = weights.indptr
    n_values = np.diff(starts)
    masses = divide_or_zero(weights.data, weights.sum(axis=0).repeat(n_values))
    own_cdfs = np.concatenate([np.cumsum(part) for part in np.split(masses, starts[1:-1])])
    distances = np.full((n_groups, n_groups), np.nan)
    present = np.flatnonzero(n_values)
    for i in present:
        own = slice(starts[i], starts[i + 1])
        cdf = np.bincount(ranks[own], masses[own], minlength=n_ranks).cumsum()
        distances[i, present] = np.maximum.reduceat(own_cdfs - cdf[ranks], starts[present])
    return distances.clip(0, 1)


def _inverse_sizes(rows: ContingencyTable, shares: Rates) -> Floats:
    if rows.clusters is None:
        sizes = kish_size(rows, rows.loadings)
    else:
        median_cuts = np.nan_to_num(np.abs(shares.values - 0.5)).argmin(axis=0)
        sizes = shares.sizes[median_cuts, np.arange(rows.n_groups)]
    inverses = divide_or_nan(1, sizes)
    if_independent = inverses[:, None] + inverses
    if shares.covariance is None:
        return if_independent
    variances = shares.standard_errors**2
    of_differences = variances[:, :, None] + variances[:, None] - 2 * shares.covariance
    return np.fmax(if_independent, 4 * of_differences.max(axis=0))


def _largest(distances: Floats) -> Difference:
    higher, lower = np.unravel_index(np.nanargmax(distances), distances.shape)
    return Difference(float(distances[higher, lower]), 0, int(higher), int(lower))
