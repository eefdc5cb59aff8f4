"""The gap between amounts: the largest Kolmogorov-Smirnov distance between two groups."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse, special

from .._data import Floats
from ._definitions import RateDefinitions
from ._disparity import NO_EXCLUSION, Disparity, Exclusion
from ._intervals import Difference
from ._rates import Rates, kish_size
from ._requirement import Estimate
from ._table import ContingencyTable, divide_or_nan, sum_by

#: The shares of the groups are tallied above these quantiles.
_QUANTILES = np.linspace(0.05, 0.95, 19)


@dataclass(frozen=True, kw_only=True)
class KSDisparity(Disparity):
    """The shares above some cuts, with a :meth:`gap` that covers every cut.

    ``excess[e, i, j]`` is the most by which the share of group i that is above some value exceeds group j's,
    by estimate ``e``. ``variances[i, j]`` is four times the greatest variance of such a difference.
    """

    excess: Floats
    variances: Floats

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
    ) -> "KSDisparity":
        """From a tally with an entry for each of the ``values``."""
        cuts = quantile_cuts(values) if cuts is None else cuts
        tally = rows.with_outputs(np.searchsorted(cuts, values), len(cuts) + 1).merged()
        measures = RateDefinitions.overall(np.ones((1, 1))).above(len(cuts) + 1)
        shares = Disparity.from_table(
            tally, measures, exclusion, assume_group_only=assume_group_only, with_bounds=with_bounds
        )
        memberships = [rows.loadings, rows.membership][: len(shares.estimates)]
        distinct, ranks = np.unique(values, return_inverse=True)
        by_rank = sum_by(ranks, len(distinct), rows.frequencies.weights)
        excess = np.array([_excess(sparse.csc_array(by_rank @ members)) for members in memberships])
        is_left_out = np.logical_or.reduce(shares.excused | shares.missing)
        excess[:, is_left_out | is_left_out[:, None] | np.eye(len(is_left_out), dtype=bool)] = np.nan
        inherited = {field.name: getattr(shares, field.name) for field in fields(shares)}
        return cls(**inherited, excess=excess, variances=_variances(rows, shares.estimates[0]))

    def gap(self, growth: float = 1) -> Estimate:
        """The lower limit holds at all values at once (Dvoretzky-Kiefer-Wolfowitz), and pairs share its tail.

        The upper limit need only hold at the truly widest value.
        """
        n_pairs = np.isfinite(self.excess[0]).sum()
        if not n_pairs:
            return Estimate(is_partial=True)
        variances = self.variances / growth
        lower = self.excess.min(axis=0) - np.sqrt(np.log(n_pairs * self.n_tables / self.tail) / 2 * variances)
        upper = self.excess.max(axis=0) - special.ndtri(self.tail) * np.sqrt(variances / 4)
        widest, low = _largest(self.excess[0]), _largest(lower)
        interval = max(low.size, 0.0), min(float(np.nanmax(upper)), 1.0)
        bound = np.nan if self.bounds is None else super().gap(growth).bound
        return Estimate(
            widest.size, interval, widest, low if low.size > 0 else None, bound, bool(self.missing.any())
        )


def quantile_cuts(values: Floats) -> Floats:
    return np.unique(np.quantile(values, _QUANTILES, method="inverted_cdf"))


def _excess(weights: sparse.csc_array) -> Floats:
    """From each group's weight at each of the sorted values."""
    weights.sum_duplicates()
    n_ranks, n_groups = weights.shape
    ranks, starts, sizes = weights.indices, weights.indptr, np.diff(weights.indptr)
    shares = np.nan_to_num(divide_or_nan(weights.data, weights.sum(axis=0).repeat(sizes)))
    own = np.concatenate([np.cumsum(part) for part in np.split(shares, starts[1:-1])])
    excess, present = np.full((n_groups, n_groups), np.nan), np.flatnonzero(sizes)
    for group in present:
        entries = slice(starts[group], starts[group + 1])
        below = np.bincount(ranks[entries], shares[entries], minlength=n_ranks).cumsum()
        excess[group, present] = np.maximum.reduceat(own - below[ranks], starts[present])
    return excess.clip(0, 1)


def _variances(rows: ContingencyTable, shares: Rates) -> Floats:
    if rows.clusters is None:
        inverse = divide_or_nan(1, kish_size(rows, rows.loadings))
    else:  # the size at the cut that comes nearest to halving the group
        middle = np.nan_to_num(np.abs(shares.values - 0.5)).argmin(axis=0)
        inverse = divide_or_nan(1, shares.sizes[middle, np.arange(len(middle))])
    variances = inverse[:, None] + inverse
    if shares.covariance is None:
        return variances
    own = np.einsum("mgg->mg", shares.covariance)
    return np.fmax(variances, 4 * (own[:, :, None] + own[:, None] - 2 * shares.covariance).max(axis=0))


def _largest(excess: Floats) -> Difference:
    higher, lower = np.unravel_index(np.nanargmax(excess), excess.shape)
    return Difference(float(excess[higher, lower]), 0, int(higher), int(lower))
