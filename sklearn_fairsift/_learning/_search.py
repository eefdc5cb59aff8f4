"""Finds the rule whose real outputs meet a requirement on the true labels and groups.

The solver knows only smoothed outputs and predicted cells. Each round measures by how much its rates miss,
and solves again with that offset.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import SMALL_CELL, Codes, Floats
from .._maps._adjustment import penalised
from .._stats import Requirement, share
from ._evidence import Evidence
from ._solver import MOST_PRICE, Band, Multipliers, Programme, best_of

#: The solver sees this many gains, of rows within these limits. The offsets, from all rows, make up the rest.
_SOLVER_GAINS, _SOLVER_ROWS = 50_000, (1_500, 4_000)
#: The usual error of a predicted rate. A measured rate counts for half when its own error is as large.
_MODEL_ERROR = 0.03
#: The extremes of more cells than this are more and more noise, so their errors count as larger.
_FEW_CELLS = 8
#: However wrong the models are, an estimate stays within this many standard errors of the measured rate.
_MAX_STANDARD_ERRORS = 2.0
#: What the solver is told is rounded to this many places, for the reason given in ``Programme.thinned``.
_DIGITS = 8
#: Outputs move in jumps, so a rule within this many times the precision is near its aim.
_NEAR = 3
_ROW_SHARE = 0.25
_MAX_ROUNDS = 8
#: The least share of the rows that a cell is taken to have, so that dividing by it is safe.
_SMALLEST_CELL = 1e-9


@dataclass(frozen=True)
class Rule:
    """One rule, and how it did on the rows."""

    multipliers: Multipliers
    penalty: Floats  # (classes, groups, outputs)
    outputs: Codes
    gain: float
    estimated: Floats  # the best guess at its rates in the population
    offset: Floats  # that guess, less the solver's rates
    origin: tuple[Band, Multipliers, Floats] | None = None  # the arguments of the solve that gave it


class Search:
    """``gains`` is (outputs, rows), and ``joint`` is each cell's probability: (classes, groups, rows).

    ``decide`` gives the outputs under a penalty, if they are not simply the best-scoring ones. ``quota`` is
    an output, and the share of the rows that must get it. A search aims up to ``margin`` standard errors
    inside a requirement, and ends within ``precision`` of that.
    """

    def __init__(
        self,
        gains: Floats,
        joint: Floats,
        evidence: Evidence,
        *,
        temperature: float,
        decide: Callable[[Floats], Any] | None = None,
        quota: tuple[int, float] | None = None,
        precision: float = 0.0005,
        margin: float = 1.0,
    ) -> None:
        self.evidence, self._temperature, self._quota, self._margin = evidence, temperature, quota, margin
        self._decide = decide or (lambda penalty: best_of(penalised(gains, joint, penalty)))
        measures, n_attributes = evidence.measures, len(evidence.tallies)
        weights, first = evidence.weights / evidence.weights.sum(), best_of(gains)
        rates = evidence.rates(first)
        # A rate moves by whole rows, so it cannot be steered more finely than some share of one.
        self._precision = max(precision, round(_ROW_SHARE / np.median(rates.sizes[rates.sizes > 0]), _DIGITS))
        self._sizes = np.where(rates.sizes >= SMALL_CELL, rates.sizes, 0)
        chosen = (self._sizes * np.nan_to_num(rates.values)).sum(axis=1, keepdims=True)
        self._pooled = (chosen + 1) / (self._sizes.sum(axis=1, keepdims=True) + 2)

        self._classes = np.kron(np.eye(n_attributes), measures.classes)
        unmixing = evidence.tallies[0].unmixing
        cells = unmixing @ np.tensordot(self._classes, joint, 1)
        means = np.maximum(cells @ weights, _SMALLEST_CELL)[..., None]
        cells /= means
        self._loadings = unmixing / means
        strata = (measures.strata + len(measures.classes) * np.arange(n_attributes)[:, None]).ravel()
        earned, defined = np.tile(measures.earned, (n_attributes, 1)), np.isfinite(rates.values)
        defined &= defined.sum(axis=1, keepdims=True) > 1
        if quota is not None:  # one more rate, in a stratum whose only cell is all the rows
            strata, earned = np.r_[strata, len(cells)], np.r_[earned, np.eye(len(gains))[[quota[0]]]]
            cells, defined = (
                np.r_[cells, np.ones_like(cells[:1])],
                np.r_[defined, np.eye(1, len(unmixing)) > 0],
            )
        self._crowding = max(np.log(means.size / n_attributes) / np.log(_FEW_CELLS), 1) ** 2
        self._whole = Programme(gains / temperature, cells, weights, strata, earned, defined)
        self._solver = self._whole.thinned(int(np.clip(_SOLVER_GAINS / len(gains), *_SOLVER_ROWS)))
        self.unadjusted = self.rule_at(self._solver.unconstrained())

    def within(self, requirement: Requirement, start: Rule) -> Rule:
        """The best rule found within the requirement, or else the nearest. ``start`` meets a looser one."""
        aim = self._band(requirement, 1)
        if aim.excess(start.estimated) <= aim.precision:
            return start
        return self._best([start, *self._rounds(requirement, start)], requirement)

    def without(self, rows: Any, rule: Rule) -> Floats:
        """The rule's penalty, solved again without what the labels and groups of this mask's rows told it."""
        if rule.origin is None:
            return rule.penalty
        change = np.nan_to_num(self._estimate(rule.outputs, ~rows) - rule.estimated).round(_DIGITS)
        aim, start, offset = rule.origin
        return self._penalty(self._solver.solve(aim, start, offset + change, rule.multipliers))

    def meets(self, requirement: Requirement, rule: Rule) -> bool:
        """Whether the rule's estimated rates are within the requirement itself."""
        limit = self._band(requirement, 0)
        return limit.excess(rule.estimated) <= _NEAR * limit.precision

    def rule_at(
        self, multipliers: Multipliers, origin: tuple[Band, Multipliers, Floats] | None = None
    ) -> Rule:
        """The rule at these prices, measured on the rows."""
        penalty = self._penalty(multipliers)
        outputs = self._decide(penalty)
        gains = self._whole.gains.take(outputs * len(outputs) + np.arange(len(outputs)))
        estimated = self._estimate(outputs)
        offset = np.nan_to_num(estimated - self._solver.smoothed(multipliers.prices)[1]).round(_DIGITS)
        gain = float(np.where(np.isfinite(gains), gains, 0) @ self._whole.weights)
        return Rule(multipliers, penalty, outputs.astype(np.int16), gain, estimated, offset, origin)

    def _rounds(self, requirement: Requirement, rule: Rule) -> list[Rule]:
        """Solve and measure in turn, until a rule is at its aim or the prices are at their highest."""
        aim, offset, step, miss, tried = self._band(requirement, 1), rule.offset, 1.0, 0 * rule.offset, []
        for _ in range(_MAX_ROUNDS):
            origin = aim, rule.multipliers, offset
            rule = self.rule_at(self._solver.solve(*origin), origin)
            if -_NEAR * aim.precision <= aim.excess(rule.estimated) <= aim.precision:
                return [rule]
            tried.append(rule)
            if np.abs(rule.multipliers.prices).max() > 0.99 * MOST_PRICE:
                break
            # Real outputs can answer to a price more sharply than smoothed ones. An overshoot halves the
            # step.
            step = step / 2 if np.vdot(miss, rule.offset - offset) < 0 else step
            miss = rule.offset - offset
            offset = offset + step * miss
        return tried

    def _best(self, rules: list[Rule], requirement: Requirement) -> Rule:
        """The one that gains most, once each has paid the highest price for lacking half its margin."""
        limit = self._band(requirement, 1 / 2)
        return max(rules, key=lambda r: r.gain - MOST_PRICE * max(limit.excess(r.estimated), limit.precision))

    def _penalty(self, multipliers: Multipliers) -> Floats:
        paid = self._temperature * self._solver.penalty(multipliers.prices)
        penalty = np.tensordot(self._classes.T, self._loadings.mT @ paid[: len(self._classes)], 1)
        # Each attribute's joint sums to 1, so the price of a quota can be spread over the cells.
        return penalty if self._quota is None else penalty + paid[-1, 0] / len(self.evidence.tallies)

    def _band(self, requirement: Requirement, part: float) -> Band:
        """The requirement, drawn in by this part of the margin for each rate's widest difference.

        That keeps the population inside it more often than not. As the errors grow to the size of the
        tolerance, no aim can do so, and the margins fade.
        """
        room = requirement.gap + (1 - requirement.ratio) * self._pooled
        sizes = np.where(self._whole.defined[: len(room)], np.maximum(self._sizes, 1), np.inf)
        errors = np.sqrt(self._pooled * (1 - self._pooled) * np.sort(1 / sizes)[:, -2:].sum(1, keepdims=True))
        margins = (
            part * self._margin * errors * max(1 - np.nan_to_num(share(errors, room), nan=1).max() ** 2, 0)
        )
        precision = self._precision * (
            1 if requirement.min_ratio is None else min(3 * self._pooled.mean(), 1)
        )
        gap = requirement.gap - np.minimum(np.maximum(margins, precision), room).round(_DIGITS)
        ratio, top = np.full_like(gap, requirement.ratio), np.full_like(gap, np.nan)
        if self._quota is not None:
            gap, ratio, top = np.r_[gap, [[0]]], np.r_[ratio, [[1]]], np.r_[top, [[self._quota[1]]]]
        return Band(gap, ratio, top, precision)

    def _estimate(self, outputs: Codes, rows: Any = None) -> Floats:
        """Large cells get their measured rates. Small ones, which are noisy, lean on the predicted ones."""
        weights = self._whole.weights if rows is None else self._whole.weights * rows
        estimated, measured = self._whole.decided(outputs, weights), self.evidence.values(outputs, weights)
        sizes, predicted = self._sizes, estimated[: len(measured)]
        errors = np.nan_to_num(measured - predicted)
        shared = (sizes * errors).sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        variance = self._crowding * self._pooled * (1 - self._pooled) / np.maximum(sizes, 1)
        limit = _MAX_STANDARD_ERRORS * np.sqrt(variance)
        noise = np.clip((errors - shared) * variance / (variance + _MODEL_ERROR**2), -limit, limit)
        predicted += np.where(sizes > 0, errors - noise, shared)
        return np.where(self._whole.defined, estimated, np.nan)
