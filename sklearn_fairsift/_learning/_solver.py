"""The best rule under linear fairness constraints, found through the dual of its linear programme.

A rule picks one of K outputs for each row. A *rate* is the mean, over the rows of one stratum and one group,
of a number that the output earns. The rule that gains most while the groups' rates stay close is

    argmax over k of  gains[k] - sum over cells j of  cells[j] * penalty[j, k],

where ``cells[j]`` is the row's probability of being in cell j, over that probability's mean. So only the
small matrix ``penalty`` has to be found. The exact programme is degenerate when the groups are known, so the
argmax is smoothed: gains and prices are in units of its temperature. Rows run along the last axis of every
array, which is the fast way round.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import softmax

from .._data import Floats

#: A solve moves a band, for a unit of unbalanced price, by this many times the share of the rows that are in
#: doubt, within these limits. With more it takes many steps, and with less the band falls short.
_YIELD, _YIELDS = 10.0, (0.03, 0.3)
#: How hard a solve holds the prices near their last values, which keeps them finite for any input.
_RIDGE = 1e-4
_MAX_ITERATIONS, _DENSE = 100, 50_000
#: An output this far behind the best has no weight. Smaller exponentials are slow to compute.
_NEGLIGIBLE = -30.0
#: Where no rule is within the band, the prices stop here. A point of a rate then costs about ten of accuracy.
MOST_PRICE = 1000.0


def best_of(scores: Floats) -> NDArray[np.intp]:
    """Each row's highest-scoring output. NumPy's ``argmax`` is slow down two long rows."""
    return (scores[1] > scores[0]).astype(np.intp) if len(scores) == 2 else scores.argmax(axis=0)


@dataclass(frozen=True)
class Band:
    """Each group's rate lies between a top and ``ratio * top - gap``, to within ``precision``.

    The arrays are (rates, 1). Where ``top`` is NaN, the solver chooses it.
    """

    gap: Floats
    ratio: Floats
    top: Floats
    precision: float = 1e-3

    def excess(self, rates: Floats) -> float:
        """How far the worst rate is outside the band. NaN rates are left out."""
        highest = np.fmax(self.top, np.fmax.reduce(rates, axis=1, keepdims=True))
        lowest = np.fmin(self.top, np.fmin.reduce(rates, axis=1, keepdims=True))
        return float(np.fmax.reduce(self.ratio * highest - self.gap - lowest, axis=None, initial=-1))


@dataclass(frozen=True)
class Multipliers:
    """A point of the dual: the prices of each rate's upper and lower limit, and the tops of the bands."""

    upper: Floats  # (rates, groups)
    lower: Floats  # (rates, groups)
    top: Floats  # (rates, 1)

    @property
    def prices(self) -> Floats:
        """What a unit of each group's rate costs."""
        return self.upper - self.lower


@dataclass(frozen=True)
class Programme:
    """The rows, and the rates that must be close. A gain of minus infinity forbids that output."""

    gains: Floats  # (outputs, rows)
    cells: Floats  # (strata, groups, rows), with a weighted mean of 1 over the rows
    weights: Floats  # (rows,), summing to 1
    strata: NDArray[np.intp]  # (rates,): the stratum in which each rate is taken
    earned: Floats  # (rates, outputs): what each output adds to each rate
    defined: NDArray[np.bool_]  # (rates, groups): False leaves that group's rate free

    def penalty(self, prices: Floats) -> Floats:
        """What a unit of each cell pays for each output, (strata, groups, outputs), at these prices."""
        return (self._earned.T @ prices).reshape(len(self.cells), len(self.gains), -1).mT

    def smoothed(self, prices: Floats) -> tuple[float, Floats]:
        """The mean of the rows' smoothed best scores, and the smoothed rule's rates: minus its gradient."""
        penalty = self.penalty(prices)
        choices = penalty.reshape(-1, len(self.gains)).T @ self._flat_cells
        np.subtract(self.gains, choices, out=choices)
        best = choices.max(axis=0)
        choices -= best
        np.exp(np.maximum(choices, _NEGLIGIBLE, out=choices), out=choices)
        totals = choices.sum(axis=0)
        choices *= self.weights / totals
        shares = self._flat_cells @ choices.T
        return float((best + np.log(totals)) @ self.weights), self._rates(shares.reshape(penalty.shape))

    def decided(self, outputs: NDArray[np.intp], weights: Floats) -> Floats:
        """The rates that the cells' probabilities predict for these outputs, on rows of these weights."""
        cells, n_outputs = self._flat_cells, len(self.gains)
        if n_outputs < len(cells):
            totals = cells @ ((outputs == np.arange(n_outputs)[:, None]) * weights).T
        else:
            totals = np.array([np.bincount(outputs, cell * weights, n_outputs) for cell in cells])
        sizes = totals.sum(axis=1, keepdims=True)
        return self._rates((totals / np.where(sizes > 0, sizes, 1)).reshape(*self.cells.shape[:2], -1))

    def thinned(self, n_rows: int) -> "Programme":
        """About the same programme on at most ``n_rows`` distinct rows, with many from the small cells.

        The solver magnifies differences in the last digits. So the rows are sorted and rounded to single
        precision, which removes those that come from their order, their container, or a weight for repeats.
        """
        kept, weights = np.arange(len(self.weights)), self.weights
        if len(kept) > n_rows:
            importance = weights * (1 + np.abs(self._flat_cells).mean(axis=0))
            chances = np.minimum(importance * (n_rows / importance.sum()), 1)
            order = np.argsort(self.gains.argmax(axis=0), kind="stable")
            kept = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
            weights = weights[kept] / chances[kept]
        values = np.vstack([self.gains[:, kept], self._flat_cells[:, kept]]).astype(np.float32)
        values, copies = np.unique(values, axis=1, return_inverse=True)
        weights = np.bincount(copies.ravel(), weights / weights.sum()).astype(np.float32).astype(np.float64)
        gains, cells = np.split(values[:, weights > 0].astype(np.float64, order="C"), [len(self.gains)])
        cells = cells.reshape(*self.cells.shape[:2], -1)
        return replace(self, gains=gains, cells=cells, weights=weights[weights > 0])

    def unconstrained(self) -> Multipliers:
        """The point at which nothing is penalised."""
        zeros = np.zeros(self.defined.shape)
        return Multipliers(zeros, zeros, self.smoothed(zeros)[1].mean(axis=1, keepdims=True))

    def solve(
        self, band: Band, start: Multipliers, offset: Floats | float = 0.0, guess: Multipliers | None = None
    ) -> Multipliers:
        """The prices at which the smoothed rule's rates, plus ``offset``, are within the band.

        A call is one step of the proximal method of multipliers: it comes close, and calls that start from
        its result converge. A ``guess`` at the result only saves time.
        """
        shape, is_free = (2, *self.defined.shape), np.isnan(band.top)
        guess, start_prices = guess or start, start.prices
        top = np.where(is_free, start.top, band.top)
        yields = self._yield * is_free

        def imbalance(upper: Floats, lower: Floats) -> Floats:
            return (upper - band.ratio * lower).sum(axis=1, keepdims=True)

        def dual(point: Floats) -> tuple[float, Floats]:
            upper, lower = point.reshape(shape) / self._scale
            prices, push = upper - lower, imbalance(upper, lower)
            value, rates = self.smoothed(prices)
            move, highest = prices - start_prices, top + yields * push
            value += (band.gap * lower - prices * offset).sum()
            value += _RIDGE / 2 * (move**2).sum() + np.vdot((top + highest) / 2, push)
            rates += offset - _RIDGE * move
            slack = np.array([highest - rates, rates - band.ratio * highest + band.gap])
            return value, (slack / self._scale).ravel()

        limits = np.broadcast_to(np.where(self.defined, MOST_PRICE * self._scale, 0), shape).ravel()
        result = minimize(
            dual,
            (np.stack([guess.upper, guess.lower]) * self._scale).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, limits),
            options={"maxiter": _MAX_ITERATIONS, "ftol": 0, "gtol": band.precision / self._scale.mean()},
        )
        upper, lower = result.x.reshape(shape) / self._scale
        return Multipliers(upper, lower, top + yields * imbalance(upper, lower))

    def _rates(self, totals: Floats) -> Floats:
        """The rates, (rates, groups), given each cell's share of each output: (strata, groups, outputs)."""
        return self._earned @ totals.mT.reshape(-1, totals.shape[1])

    @cached_property
    def _yield(self) -> float:
        doubt = (1 - softmax(self.gains, axis=0).max(axis=0)) @ self.weights
        return float(np.clip(_YIELD * doubt, *_YIELDS).round(3))

    @cached_property
    def _scale(self) -> Floats:
        """A small cell's rate answers to its price far more than a large one's. This evens that out."""
        return 0.1 * np.sqrt(1 + self.cells**2 @ self.weights)[self.strata]

    @cached_property
    def _earned(self) -> Any:
        """What each pair of a stratum and an output adds to each rate. A large matrix is sparse."""
        rates, outputs = np.nonzero(self.earned)
        places = rates, self.strata[rates] * len(self.gains) + outputs
        shape = len(self.strata), len(self.cells) * len(self.gains)
        matrix = sparse.csr_array((self.earned[rates, outputs], places), shape=shape)
        return matrix if np.prod(shape) > _DENSE else matrix.toarray()

    @property
    def _flat_cells(self) -> Floats:
        return self.cells.reshape(-1, self.cells.shape[-1])
