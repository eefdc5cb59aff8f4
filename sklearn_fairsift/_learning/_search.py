"""Finds the rule whose hard decisions meet a tolerance on the true labels and groups.

The solver knows only smoothed decisions and predicted cells. Each round measures by how much its rates miss,
and solves again with that offset.
"""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from .._data import SMALL_CELL, Floats
from .._learning._solver import Multipliers, Programme, Solver, Tolerance
from ._comparison import ObservedRates

#: The solver sees at most this many rows. The offsets, measured on all rows, make up for the rest.
_SOLVER_ROWS = 4_000
#: The usual error of a predicted rate. A measured rate counts for half when its own error is as large.
_MODEL_ERROR = 0.03
#: However wrong the models are, an estimate stays within this many standard errors of the measured rate.
_MAX_STANDARD_ERRORS = 2.0
#: A blind rule has little hold on the error rates of a minority, and closes the last hundredths of their gap
#: only by discarding the model's signal. So a lenient search tells the solver how uncertain those rates are.
#: A minority has less than this share of its stratum.
_MINORITY_SHARE = 0.2
#: A search aims this far inside the tolerance, and ends when it is that near its aim.
_PRECISION = 0.001
#: Of two rules, the nearer to the tolerance wins, unless each unit of nearness costs more than this many
#: times the range of the gains.
_EXCESS_COST = 10.0
#: What the solver is told is rounded to this many places, for the reason given in ``Programme.canonical``.
_DIGITS = 8
_MAX_ROUNDS, _BISECTIONS = 6, 5
#: The least share of the rows that a cell is taken to have, so that dividing by it is safe.
_SMALLEST_CELL = 1e-9


@dataclass(frozen=True)
class Rule:
    """One rule, and how it did on the rows."""

    multipliers: Multipliers
    decisions: NDArray[np.int16]
    gain: float
    measured: Floats  # its rates on the true labels and groups
    estimated: Floats  # the best guess at its rates in the population
    offset: Floats  # that guess, less the solver's rates


class Search:
    """``gains`` is (outputs, rows). ``joint`` is each cell's probability: (classes, groups, rows)."""

    def __init__(
        self,
        gains: Floats,
        joint: Floats,
        weights: Floats,
        observed: ObservedRates,
        *,
        temperature: float,
        lenient: bool = False,
    ) -> None:
        comparison, weights = observed.comparison, weights / weights.sum()
        means = np.maximum(comparison.by_stratum(joint @ weights), _SMALLEST_CELL)
        self._sizes = np.where(observed.sizes >= SMALL_CELL, observed.sizes, 0)
        self.observed, self._loadings = observed, observed.unmixing / means[:, None, :]
        cells = self._loadings @ comparison.by_stratum(joint)
        self.programme = Programme(
            gains, cells, weights, comparison.strata, comparison.earned, observed.sizes > 0
        )
        errors = np.sqrt(self._variances(observed(gains.argmax(axis=0))))
        few = _MINORITY_SHARE * observed.sizes.sum(axis=1, keepdims=True)
        errors *= lenient & (observed.sizes < few)
        self._solver = Solver(
            self.programme.thinned(_SOLVER_ROWS).canonical(),
            temperature=temperature,
            errors=errors.round(_DIGITS),
        )
        self.unadjusted = self._try(self._solver.unconstrained())

    def penalty(self, rule: Rule) -> Floats:
        """The rule for new rows: what ``joint`` pays for each output, (classes, groups, outputs)."""
        by_stratum = self._loadings.mT @ self.programme.penalty(rule.multipliers.prices)
        return np.tensordot(self.observed.comparison.classes.T, by_stratum, 1)

    def excess(self, tolerance: Tolerance, rule: Rule) -> float:
        """How far the rule is outside the tolerance, with the allowances for uncertain rates."""
        margin, given = self._solver.allowances(tolerance, rule.multipliers.prices)
        return tolerance.excess(np.hstack([rule.estimated - given + margin, rule.estimated - given - margin]))

    def within(self, tolerance: Tolerance, start: Rule) -> Rule:
        """The best rule found within the tolerance, or else the nearest. ``start`` meets a looser one."""
        if self.excess(tolerance, start) <= 0:
            return start
        aim, offset = tolerance.tightened(_PRECISION), start.offset
        best = rule = start
        for done in range(_MAX_ROUNDS):
            rule = self._try(self._solver.solve(aim, rule.multipliers, offset))
            best = self._better(tolerance, best, rule)
            if abs(self.excess(aim, rule)) <= _PRECISION:
                break
            # Hard decisions move in jumps, so later rounds average the offsets instead of chasing them.
            offset = offset + (rule.offset - offset) / max(1, done / 2)
        return best

    def between(self, tolerance: Tolerance, outside: Rule, inside: Rule) -> Rule:
        """The best rule that bisection finds between one outside the tolerance and one inside."""
        best = self._better(tolerance, outside, inside)
        for _ in range(_BISECTIONS):
            ends = zip(astuple(outside.multipliers), astuple(inside.multipliers), strict=True)
            rule = self._try(Multipliers(*((a + b) / 2 for a, b in ends)))
            if self.excess(tolerance, rule) > 0:
                outside = rule
            else:
                inside, best = rule, self._better(tolerance, best, rule)
        return best

    def _better(self, tolerance: Tolerance, *rules: Rule) -> Rule:
        cost = _EXCESS_COST * max(
            np.ptp(self._solver.programme.gains, axis=0) @ self._solver.programme.weights, 1
        )
        return max(rules, key=lambda rule: rule.gain - cost * max(self.excess(tolerance, rule), 0))

    def _try(self, multipliers: Multipliers) -> Rule:
        programme = self.programme
        decisions = programme.scores(multipliers.prices).argmax(axis=0)
        choices = decisions == np.arange(len(programme.gains))[:, None]
        gain = float(np.einsum("kn,kn,n->", programme.gains, choices, programme.weights))
        measured = self.observed(decisions)
        estimated = self._blend(measured, programme.rates(choices))
        offset = np.nan_to_num(estimated - self._solver.smoothed(multipliers.prices)[1]).round(_DIGITS)
        return Rule(multipliers, decisions.astype(np.int16), gain, measured, estimated, offset)

    def _variances(self, measured: Floats) -> Floats:
        """Each rate's sampling variance, at the groups' pooled rate. It is 0 for a tiny cell."""
        chosen = (self._sizes * np.nan_to_num(measured).clip(0, 1)).sum(axis=1, keepdims=True)
        pooled = (chosen + 1) / (self._sizes.sum(axis=1, keepdims=True) + 2)
        return pooled * (1 - pooled) / np.where(self._sizes > 0, self._sizes, np.inf)

    def _blend(self, measured: Floats, predicted: Floats) -> Floats:
        """Large cells get their measured rates. Small ones, which are noisy, lean on the models."""
        rows = self._sizes
        total = rows.sum(axis=1, keepdims=True)
        errors = np.nan_to_num(measured - predicted)
        shared = (rows * errors).sum(axis=1, keepdims=True) / np.maximum(total, 1)
        variance = self._variances(measured)
        limit = _MAX_STANDARD_ERRORS * np.sqrt(variance)
        noise = np.clip((errors - shared) * variance / (variance + _MODEL_ERROR**2), -limit, limit)
        estimated = np.where(rows > 0, measured - noise, predicted + shared)
        return np.where(self.programme.defined, estimated, np.nan)


def penalised(gains: Floats, joint: Floats, penalty: Floats) -> Floats:
    """Each output's score under a rule, (outputs, rows). The highest is chosen."""
    return gains - np.tensordot(penalty, joint, ((0, 1), (0, 1)))
