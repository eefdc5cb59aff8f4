"""The best rule under linear fairness constraints, found through the dual of its linear programme.

A rule picks one of K outputs for each row. A *rate* is the mean, over the rows of one stratum and one group,
of a number that the output earns. The rule that gains most while the groups' rates stay close is

    argmax over k of  gains[k] - sum over cells j of  cells[j] * penalty[j, k],

where ``cells[j]`` is the row's probability of being in cell j, over that probability's mean. So only the
small matrix ``penalty`` has to be found. Rows run along the last axis of every array, which is the fast way
round.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from .._data import Floats

#: How hard a solve holds the groups' common rate near its last value. It sets the speed, not the solution.
_STIFFNESS = 10.0
#: How hard a solve holds the prices near their last values, which keeps them finite for any input.
_RIDGE = 0.01
#: An uncertain rate gives way by this much for each unit of its price.
_GIVE = 0.2
#: It ends at most this many standard errors outside its limit, and at most this many times the gap.
_LEEWAY, _MOST_GIVEN = 2.0, 0.75
#: A rate's margin is at most this share of the gap, which leaves room for one at each end.
_MOST_MARGIN = 0.4
#: A solve ends when no rate is further than about this from its limit.
_RATE_PRECISION = 1e-3
_MAX_ITERATIONS = 300
#: An output this many temperatures behind the best has no weight. Smaller exponentials are slow to compute.
_NEGLIGIBLE = -30.0


def gap_of(rates: Floats) -> float:
    """The largest difference between two groups in ``rates``: (rates, groups), with NaN where undefined."""
    return float(np.fmax.reduce(np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1), initial=0))


def ratio_of(rates: Floats) -> float:
    """The smallest ratio between two groups in ``rates``. Rates that are all 0 are equal."""
    lowest, highest = np.fmin.reduce(rates, axis=1), np.fmax.reduce(rates, axis=1)
    return float(np.min(lowest[highest > 0] / highest[highest > 0], initial=1))


@dataclass(frozen=True)
class Tolerance:
    """Every group's rate is at least ``ratio`` times the highest, less ``gap``."""

    gap: float = 0.0
    ratio: float = 1.0

    def excess(self, rates: Floats) -> float:
        """How far the gap of ``rates`` is above ``gap``, or their ratio below ``ratio`` if that is set."""
        return self.ratio - ratio_of(rates) if self.ratio < 1 else gap_of(rates) - self.gap

    def tightened(self, margin: float) -> "Tolerance":
        """The same kind of tolerance, stricter by ``margin``."""
        if self.ratio < 1:
            return Tolerance(ratio=min(self.ratio + margin, 1))
        return Tolerance(gap=max(self.gap - margin, 0))


@dataclass(frozen=True)
class Multipliers:
    """A point of the dual: the prices of each rate's upper and lower limit, and the highest rates."""

    upper: Floats  # (rates, groups)
    lower: Floats  # (rates, groups)
    highest: Floats  # (rates,)

    @property
    def prices(self) -> Floats:
        """What a unit of each group's rate costs."""
        return self.upper - self.lower


@dataclass(frozen=True)
class Programme:
    """The rows, and the rates that must be close."""

    gains: Floats  # (outputs, rows)
    cells: Floats  # (strata, groups, rows), with a weighted mean of 1 over the rows
    weights: Floats  # (rows,), summing to 1
    strata: NDArray[np.intp]  # (rates,): the stratum in which each rate is taken
    earned: Floats  # (rates, outputs): what each output adds to each rate
    defined: NDArray[np.bool_]  # (rates, groups): False leaves that group's rate free

    def penalty(self, prices: Floats) -> Floats:
        """What a unit of each cell pays for each output, (strata, groups, outputs), at these prices."""
        penalty = np.zeros((*self.cells.shape[:2], len(self.gains)))
        np.add.at(penalty, self.strata, prices[:, :, None] * self.earned[:, None, :])
        return penalty

    def scores(self, prices: Floats) -> Floats:
        """Each output's gain less its penalty, of shape (outputs, rows)."""
        return self.gains - self.penalty(prices).reshape(-1, len(self.gains)).T @ self._flat_cells

    def rates(self, choices: Floats) -> Floats:
        """The rates, (rates, groups), of a rule that picks each output with these chances."""
        shares = (self._flat_cells @ (choices * self.weights).T).reshape(*self.cells.shape[:2], -1)
        return np.einsum("mgk,mk->mg", shares[self.strata], self.earned)

    def thinned(self, n_rows: int) -> "Programme":
        """About the same programme on at most ``n_rows`` rows, with many from the small cells."""
        if len(self.weights) <= n_rows:
            return self
        importance = self.weights * (1 + np.abs(self._flat_cells).mean(axis=0))
        chances = np.minimum(importance * (n_rows / importance.sum()), 1)
        kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
        weights = self.weights[kept] / chances[kept]
        gains, cells = self.gains.take(kept, axis=-1), self.cells.take(kept, axis=-1)
        return replace(self, gains=gains, cells=cells, weights=weights / weights.sum())

    def canonical(self) -> "Programme":
        """Equal rows as one, in the order of their values, and rounded to single precision.

        The solver magnifies differences in the last digits. This removes those that come from the order of
        the rows, from their container, and from giving a weight in place of repeats.
        """
        values = np.vstack([self.gains, self._flat_cells]).astype(np.float32)
        values, copies = np.unique(values, axis=1, return_inverse=True)
        weights = np.bincount(copies.ravel(), self.weights).astype(np.float32).astype(np.float64)
        gains, cells = np.split(
            values.compress(weights > 0, axis=1).astype(np.float64, order="C"), [len(self.gains)]
        )
        return replace(
            self, gains=gains, cells=cells.reshape(*self.cells.shape[:2], -1), weights=weights[weights > 0]
        )

    @property
    def _flat_cells(self) -> Floats:
        return self.cells.reshape(-1, self.cells.shape[-1])


class Solver:
    """Minimises the dual, with the argmax smoothed by ``temperature``.

    The exact programme is degenerate when the groups are known, and then its prices do not determine a rule.

    A rate that is given a standard error in ``errors`` is uncertain. It is kept that far inside its limits
    where this is cheap, and may pass them where holding it is dear.
    """

    def __init__(self, programme: Programme, *, temperature: float, errors: Floats | float = 0.0) -> None:
        self.programme, self.temperature, self.errors = programme, temperature, errors
        # A small cell's rate answers to its price far more than a large one's. This evens out the curvature.
        self._scale = np.sqrt(1 + programme.cells**2 @ programme.weights)[programme.strata]

    def unconstrained(self) -> Multipliers:
        """The point at which nothing is penalised."""
        zeros = np.zeros(self.programme.defined.shape)
        return Multipliers(zeros, zeros, self.smoothed(zeros)[1].mean(axis=1))

    def allowances(self, tolerance: Tolerance, prices: Floats) -> tuple[Floats, Floats]:
        """How far each rate's limits are drawn in, and how far it may then pass them at these prices."""
        margin = np.minimum(self.errors, _MOST_MARGIN * tolerance.gap)
        most = margin + np.minimum(_LEEWAY * self.errors, _MOST_GIVEN * tolerance.gap)
        return margin, np.clip(_GIVE * prices, -most, most)

    def smoothed(self, prices: Floats) -> tuple[float, Floats]:
        """The mean of the rows' smoothed best scores, and the smoothed rule's rates: minus its gradient."""
        choices = self.programme.scores(prices)
        best = choices.max(axis=0)
        choices -= best
        choices /= self.temperature
        np.exp(np.maximum(choices, _NEGLIGIBLE, out=choices), out=choices)
        totals = choices.sum(axis=0)
        choices /= totals
        value = (best + self.temperature * np.log(totals)) @ self.programme.weights
        return float(value), self.programme.rates(choices)

    def solve(self, tolerance: Tolerance, start: Multipliers, offset: Floats | float = 0.0) -> Multipliers:
        """The prices at which the smoothed rule's rates, plus ``offset``, are within the tolerance.

        Each rate is held between ``highest`` and ``ratio * highest - gap``. A call is one step of the
        proximal method of multipliers: it comes close, and calls that start from its result converge.
        """
        shape = (2, *self._scale.shape)

        def imbalance(upper: Floats, lower: Floats) -> Floats:
            return (upper - tolerance.ratio * lower).sum(axis=1)

        def dual(point: Floats) -> tuple[float, Floats]:
            upper, lower = point.reshape(shape) / self._scale
            prices, step = upper - lower, _STIFFNESS * imbalance(upper, lower)
            value, rates = self.smoothed(prices)
            move, (margin, given) = prices - start.prices, self.allowances(tolerance, prices)
            value += np.sum(given * (prices - given / (2 * _GIVE)) - margin * (upper + lower))
            value += tolerance.gap * lower.sum() + np.sum(_RIDGE / 2 * move**2 - prices * offset)
            value += (start.highest + step / 2) @ step / _STIFFNESS
            rates, highest = rates + offset - given - _RIDGE * move, (start.highest + step)[:, None]
            slack = np.stack([highest - rates, rates - tolerance.ratio * highest + tolerance.gap]) - margin
            return value, (slack / self._scale).ravel()

        limits = np.broadcast_to(np.where(self.programme.defined, np.inf, 0), shape).ravel()
        result = minimize(
            dual,
            (np.stack([start.upper, start.lower]) * self._scale).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, limits),
            options={"maxiter": _MAX_ITERATIONS, "ftol": 0, "gtol": _RATE_PRECISION / self._scale.mean()},
        )
        upper, lower = result.x.reshape(shape) / self._scale
        return Multipliers(upper, lower, start.highest + _STIFFNESS * imbalance(upper, lower))
