"""Each group against one reference group: its shortfall, its z statistic and a two-sided p-value.

References
----------
Fisher, R. A. (1935). The logic of inductive inference. Journal of the Royal Statistical Society.
Fleiss, J. L., Levin, B. and Paik, M. C. (2003). Statistical Methods for Rates and Proportions, chapter 3.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._data import Floats
from ._arrays import divide_or_nan
from ._disparity import Disparity
from ._intervals import combined_margin, margins, pair_correlation
from ._rates import Rates

#: A p-value is sought down to that of this normal deviate, 2e-89. SciPy's quantiles fail in far deeper tails.
MAX_DEVIATE = 20.0
#: Bisections of that range, which give a p-value five significant digits.
N_BISECTIONS = 26
#: By Hoeffding's bound, a count this many times the root of the draws from its mean has a chance of 1e-347.
MAX_REACH = 20
#: Two tables whose log-probabilities differ by less than this are equally likely.
TIE_TOLERANCE = 1e-9


class Significance(NamedTuple):
    """A figure for each group, and NaN for one that is not compared with the ``reference``.

    ``shortfall`` is how many more of the group's samples would be selected at the reference's rate. ``z`` is
    the group's rate less the reference's, in standard errors. The reference itself has a shortfall of 0, and
    no test. The p-values are not corrected for the number of groups, nor for the choice of the highest.
    """

    reference: int
    shortfall: Floats
    z: Floats
    p_value: Floats


def significance(disparity: Disparity, reference: int | None = None) -> Significance:
    """For a disparity in one rate or mean, against ``reference`` or else the highest group.

    Plain counts get Fisher's exact test. With weights, clusters, controls, probabilities or means, the
    p-value is the level at which the interval of the difference just reaches 0.
    """
    if reference is None:
        reference = _highest_group(disparity)
    pairs = disparity.pairs_with(reference)
    rows = np.flatnonzero(~(pairs.excused | pairs.missing).any(axis=1))
    groups = pairs.groups[rows, 1]
    estimates = [rates[rows] for rates in pairs.estimates]
    differences = np.array([_differences(rates) for rates in estimates])

    shortfall, z, p_value = np.full((3, disparity.groups.max(initial=reference) + 1), np.nan)
    if len(rows):
        shortfall[reference] = 0
    shortfall[groups] = (0 - differences[0]) * estimates[0].counts[:, 1]
    z[groups] = np.where(
        differences[0] == 0, 0, divide_or_nan(differences[0], _standard_errors(estimates[0]))
    )
    # An interval covers every estimate, so it excludes 0 only if they all do, on the same side.
    have_one_sign = (np.sign(differences) == np.sign(differences[0])).all(axis=0)
    p_value[groups] = np.where(have_one_sign, np.max([_p_values(rates) for rates in estimates], axis=0), 1)
    return Significance(reference, shortfall, z, p_value)


def _highest_group(disparity: Disparity) -> int:
    """The group that is least far below any other in the rows that it is in. Of several, the largest."""
    rates = disparity.compared[0]
    n_groups = disparity.groups.max(initial=0) + 1
    deficits, counts = np.full((2, n_groups), np.nan)
    np.fmax.at(deficits, disparity.groups, np.fmax.reduce(rates.values, axis=1, keepdims=True) - rates.values)
    np.fmax.at(counts, disparity.groups, rates.counts)
    return int(np.lexsort((-counts, deficits))[0])


def _differences(pairs: Rates) -> Floats:
    return pairs.values[:, 1] - pairs.values[:, 0]


def _standard_errors(pairs: Rates) -> Floats:
    """Of each difference: the sandwich's where there is one, and else that at the pooled rate."""
    sandwich = combined_margin(
        pairs.standard_errors[:, 0], pairs.standard_errors[:, 1], pair_correlation(pairs)
    )
    if not pairs.are_proportions:
        return sandwich
    pooled = divide_or_nan((pairs.values * pairs.sizes).sum(axis=1), pairs.sizes.sum(axis=1))
    binomial = np.sqrt(pooled * (1 - pooled) * divide_or_nan(1, pairs.sizes).sum(axis=1))
    return np.where(sandwich > 0, sandwich, binomial)


def _p_values(pairs: Rates) -> Floats:
    is_binomial = (
        pairs.are_proportions and pairs.covariance is None and np.allclose(pairs.sizes, pairs.counts)
    )
    return _fisher_p_values(pairs) if is_binomial else _inverted_intervals(pairs)


def _fisher_p_values(pairs: Rates) -> Floats:
    hits = np.rint(pairs.values * pairs.counts).astype(int).tolist()
    return np.array(list(map(_fisher_p_value, hits, np.rint(pairs.counts).astype(int).tolist())))


def _fisher_p_value(hits: list[int], sizes: list[int]) -> float:
    """The hypergeometric probability of the tables that are no likelier than this one.

    It is what ``scipy.stats.fisher_exact`` gives, which takes a millisecond for each group.
    """
    n_hits = sum(hits)
    size, other_size = sizes
    expected = n_hits * size // sum(sizes)
    reach = int(MAX_REACH * np.sqrt(min(n_hits, size))) + 1
    k = np.arange(max(0, n_hits - other_size, expected - reach), min(n_hits, size, expected + reach) + 1.0)
    if not k[0] <= hits[0] <= k[-1]:
        return 0.0
    # P(k) / P(k - 1), for k hits in the first group.
    ratios = (n_hits - k[:-1]) * (size - k[:-1]) / (k[1:] * (other_size - n_hits + k[1:]))
    log_pmf = np.append(0, np.log(ratios).cumsum())
    pmf = special.softmax(log_pmf)
    return min(float(pmf[log_pmf <= log_pmf[k == hits[0]] + TIE_TOLERANCE].sum()), 1.0)


def _inverted_intervals(pairs: Rates) -> Floats:
    """Twice the tail at which each difference equals its margin, by bisection on the normal deviate."""
    differences = _differences(pairs)
    is_higher = pairs.values > pairs.values[:, ::-1]
    correlations = pair_correlation(pairs)
    deviates = np.zeros(len(differences))
    for step in MAX_DEVIATE / 2.0 ** np.arange(1, N_BISECTIONS + 1):
        below, above = margins(pairs, special.ndtr(-(deviates + step))[:, None])
        u, v = np.where(is_higher, below, above).T
        excludes_zero = np.abs(differences) > combined_margin(u, v, correlations)
        deviates[excludes_zero] += step
    return 2 * special.ndtr(-deviates)
