"""The dual of the linear programme whose solution is the best rule under constraints on the groups' rates.

A randomised rule gives row i the output k with probability pi[k, i]. Rate m of group g is linear in it:

    r[m, g] = sum_ik w[i] u[s, g, i] A[m, k] pi[k, i],    where s = strata[m].

Here w are the rows' weights, A is the indicator matrix of the rates, and u[s, g, i] is the probability that
row i is in the cell of stratum s and group g, over that probability's mean. The primal problem is

    maximise    sum_ik w[i] pi[k, i] U[k, i]
    subject to  ratio[m] t[m] - gap[m] <= r[m, g] <= t[m],

where U are the utilities, and t[m] is the upper bound of the interval that holds every group's rate. With the
Lagrange multipliers ``upper`` and ``lower`` of its two sides, the Lagrangian is maximised row by row:

    argmax_k  U[k, i] - sum_sg u[s, g, i] L[s, g, k],
    where     L[s, g, k] = sum_{m in s} A[m, k] (upper - lower)[m, g].

So only the small matrix L, the *penalty*, has to be found. The exact programme is degenerate when the groups
are known. An entropy term makes the argmax a softmax, and the dual smooth:

    D = sum_i w[i] logsumexp_k(U - u L) + sum_mg gap[m] lower[m, g] + sum_mg t[m] (upper - ratio lower)[m, g].

Utilities and multipliers are in units of the softmax's temperature. A free t[m] requires its factor in D to
be 0, which an augmented Lagrangian enforces. Rows run along the last axis of every array.

References
----------
Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in classification.
Rockafellar, R. T. (1976). Augmented Lagrangians and applications of the proximal point algorithm in convex
programming. Mathematics of Operations Research.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import softmax

from .._data import Codes, Floats, Mask

#: Where no rule is feasible, the multipliers stop here. A point of a rate then costs about ten of accuracy.
MAX_MULTIPLIER = 1000.0
#: The weight of the proximal term, which holds the multipliers near their last values.
PROXIMAL_WEIGHT = 1e-4
#: The step size for t is this many times the share of the rows that the softmax leaves undecided. A larger
#: one makes the dual ill-conditioned, and with a smaller one t converges slowly.
STEP_PER_UNDECIDED = 10.0
STEP_RANGE = (0.03, 0.3)
MAX_ITERATIONS = 100
#: An output this far behind the best has no weight. Smaller exponentials are slow to compute.
MIN_LOGIT = -30.0
#: A larger indicator matrix is kept sparse.
MAX_DENSE_SIZE = 50_000


def best_outputs(scores: Floats) -> Codes:
    """``scores.argmax(axis=0)``, which NumPy is slow at for two long rows."""
    return (scores[1] > scores[0]).astype(np.intp) if len(scores) == 2 else scores.argmax(axis=0)


@dataclass(frozen=True)
class Constraints:
    """Each group's rate lies between ``ratio * bound - gap`` and ``bound``, to within ``precision``.

    The arrays are (rates, 1). Where ``bound`` is NaN, it is a variable of the programme.
    """

    gap: Floats
    ratio: Floats
    bound: Floats
    precision: float = 1e-3

    def first(self, n_rates: int) -> "Constraints":
        return Constraints(self.gap[:n_rates], self.ratio[:n_rates], self.bound[:n_rates], self.precision)

    def violation(self, rates: Floats) -> float:
        """By how much the worst constraint is broken, or minus its slack. NaN rates are left out."""
        highest = np.fmax(self.bound, np.fmax.reduce(rates, axis=1, keepdims=True))
        lowest = np.fmin(self.bound, np.fmin.reduce(rates, axis=1, keepdims=True))
        return float(np.fmax.reduce(self.ratio * highest - self.gap - lowest, axis=None, initial=-1))


@dataclass(frozen=True)
class Multipliers:
    """The Lagrange multipliers of each rate's two limits, and the upper bounds t that go with them."""

    upper: Floats  # (rates, groups)
    lower: Floats  # (rates, groups)
    bound: Floats  # (rates, 1)

    @property
    def net(self) -> Floats:
        return self.upper - self.lower

    def scaled(self, factor: float) -> "Multipliers":
        """The same penalty, in the units of a temperature that is lower by this factor."""
        return Multipliers(factor * self.upper, factor * self.lower, self.bound)


@dataclass(frozen=True)
class Programme:
    """The data of the linear programme. A utility of minus infinity forbids that output."""

    utilities: Floats  # U: (outputs, rows)
    cells: Floats  # u: (strata, groups, rows)
    weights: Floats  # w: (rows,), summing to 1
    strata: Codes  # (rates,)
    indicators: Floats  # A: (rates, outputs)
    is_constrained: Mask  # (rates, groups)

    @property
    def n_outputs(self) -> int:
        return len(self.utilities)

    def penalty(self, net_multipliers: Floats) -> Floats:
        """L, of shape (strata, groups, outputs)."""
        by_stratum_and_output = self._stratified_indicators.T @ net_multipliers
        return by_stratum_and_output.reshape(len(self.cells), self.n_outputs, -1).mT

    def smoothed(self, net_multipliers: Floats) -> tuple[float, Floats]:
        """The first term of D, and the rates of the softmax rule, which are minus its gradient."""
        penalty = self.penalty(net_multipliers)
        # One array serves for the logits and then for the weighted probabilities, which halves the time.
        logits = penalty.reshape(-1, self.n_outputs).T @ self._flat_cells
        np.subtract(self.utilities, logits, out=logits)
        highest = logits.max(axis=0)
        logits -= highest
        odds = np.exp(np.maximum(logits, MIN_LOGIT, out=logits), out=logits)
        totals = odds.sum(axis=0)
        odds *= self.weights / totals
        shares = self._flat_cells @ odds.T
        value = (highest + np.log(totals)) @ self.weights
        return float(value), self._rates(shares.reshape(penalty.shape))

    def predicted_rates(self, outputs: Codes, weights: Floats) -> Floats:
        """r for a rule that gives these outputs, on rows of these weights."""
        is_output = outputs == np.arange(self.n_outputs)[:, None]
        totals = self._flat_cells @ (is_output * weights).T
        sizes = totals.sum(axis=1, keepdims=True)
        shares = totals / np.where(sizes > 0, sizes, 1)
        return self._rates(shares.reshape(*self.cells.shape[:2], -1))

    def subsampled(self, n_rows: int) -> "Programme":
        """About the same programme on at most ``n_rows`` distinct rows, with many from the small cells.

        The solver magnifies differences in the last digits. So the rows are sorted and rounded to single
        precision, which removes those that come from their order, their container, or a weight for repeats.
        """
        kept, weights = self._importance_sample(n_rows)
        rounded = np.vstack([self.utilities[:, kept], self._flat_cells[:, kept]]).astype(np.float32)
        distinct, duplicates = np.unique(rounded, axis=1, return_inverse=True)
        totals = np.bincount(duplicates.ravel(), weights / weights.sum())
        weights = totals.astype(np.float32).astype(np.float64)
        values = distinct[:, weights > 0].astype(np.float64, order="C")
        return replace(
            self,
            utilities=values[: self.n_outputs],
            cells=values[self.n_outputs :].reshape(*self.cells.shape[:2], -1),
            weights=weights[weights > 0],
        )

    def unconstrained(self) -> Multipliers:
        """The point at which every multiplier is 0."""
        zeros = np.zeros(self.is_constrained.shape)
        _, rates = self.smoothed(zeros)
        return Multipliers(zeros, zeros, rates.mean(axis=1, keepdims=True))

    def solve(
        self,
        constraints: Constraints,
        start: Multipliers,
        offset: Floats | float = 0.0,
        warm_start: Multipliers | None = None,
    ) -> Multipliers:
        """The multipliers at which the softmax rule's rates, plus ``offset``, meet the constraints.

        A call is one step of the proximal method of multipliers from ``start``. It comes close, and repeated
        calls converge. ``warm_start`` is where L-BFGS begins, which only saves time.
        """
        is_free = np.isnan(constraints.bound)
        bound = np.where(is_free, start.bound, constraints.bound)
        step = np.where(is_free, self._step_size, 0)
        shape = (2, *self.is_constrained.shape)
        start_net = start.net

        def residual_of(upper: Floats, lower: Floats) -> Floats:
            return (upper - constraints.ratio * lower).sum(axis=1, keepdims=True)

        def dual(point: Floats) -> tuple[float, Floats]:
            upper, lower = point.reshape(shape) / self._preconditioner
            net = upper - lower
            residual = residual_of(upper, lower)
            value, rates = self.smoothed(net)
            value += (constraints.gap * lower - offset * net).sum()
            value += np.vdot(bound + step / 2 * residual, residual)
            value += PROXIMAL_WEIGHT / 2 * ((net - start_net) ** 2).sum()
            # The gradient in each multiplier is its constraint's slack.
            rates += offset - PROXIMAL_WEIGHT * (net - start_net)
            new_bound = bound + step * residual
            slack = np.array([new_bound - rates, rates - constraints.ratio * new_bound + constraints.gap])
            return value, (slack / self._preconditioner).ravel()

        first = warm_start or start
        highest = np.where(self.is_constrained, MAX_MULTIPLIER * self._preconditioner, 0)
        result = minimize(
            dual,
            (np.stack([first.upper, first.lower]) * self._preconditioner).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.broadcast_to(highest, shape).ravel()),
            options={
                "maxiter": MAX_ITERATIONS,
                "ftol": 0,
                "gtol": constraints.precision / self._preconditioner.mean(),
            },
        )
        upper, lower = result.x.reshape(shape) / self._preconditioner
        return Multipliers(upper, lower, bound + step * residual_of(upper, lower))

    def _importance_sample(self, n_rows: int) -> tuple[Codes, Floats]:
        """Rows by systematic sampling in the order of their best output, and their new weights."""
        if len(self.weights) <= n_rows:
            return np.arange(len(self.weights)), self.weights
        importance = self.weights * (1 + np.abs(self._flat_cells).mean(axis=0))
        inclusion = np.minimum(importance * (n_rows / importance.sum()), 1)
        order = np.argsort(best_outputs(self.utilities), kind="stable")
        counts = np.diff(np.floor(np.cumsum(inclusion[order]) + 0.5), prepend=0)
        kept = order[counts > 0]
        return kept, self.weights[kept] / inclusion[kept]

    def _rates(self, shares: Floats) -> Floats:
        """The rates, (rates, groups), given each cell's share of each output: (strata, groups, outputs)."""
        return self._stratified_indicators @ shares.mT.reshape(-1, shares.shape[1])

    @cached_property
    def _step_size(self) -> float:
        undecided = (1 - softmax(self.utilities, axis=0).max(axis=0)) @ self.weights
        return float(np.clip(STEP_PER_UNDECIDED * undecided, *STEP_RANGE).round(3))

    @cached_property
    def _preconditioner(self) -> Floats:
        """About the root of the dual's curvature in each multiplier, which is far higher for a small cell."""
        return 0.1 * np.sqrt(1 + self.cells**2 @ self.weights)[self.strata]

    @cached_property
    def _stratified_indicators(self) -> Floats | sparse.csr_array:
        """A, with a column for each pair of a stratum and an output."""
        rates, outputs = np.nonzero(self.indicators)
        columns = self.strata[rates] * self.n_outputs + outputs
        shape = (len(self.strata), len(self.cells) * self.n_outputs)
        matrix = sparse.csr_array((self.indicators[rates, outputs], (rates, columns)), shape=shape)
        return matrix if np.prod(shape) > MAX_DENSE_SIZE else matrix.toarray()

    @property
    def _flat_cells(self) -> Floats:
        return self.cells.reshape(-1, self.cells.shape[-1])
