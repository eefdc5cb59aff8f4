"""Finds the rule whose real outputs meet a requirement on the true labels and groups.

The programme of ``_solver`` knows only softmax outputs and predicted cells. Each round measures the offset
between its rates and the real ones, and solves it again with that offset: a fixed-point iteration.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data import SMALL_CELL, Codes, Floats, Mask
from .._maps._adjustment import penalised
from .._stats import Requirement, divide_or_nan
from ._solver import MAX_MULTIPLIER, Constraints, Multipliers, Programme, best_outputs
from ._validation_set import ValidationSet

#: The programme has about this many utilities, of a number of rows in this range. The offsets, which come
#: from all the rows, correct its sampling error.
SOLVER_SIZE = 50_000
SOLVER_ROWS = (1500, 4000)
MAX_ROUNDS = 8

#: The usual error of a predicted rate. A measured rate counts for half when its own error is as large.
MODEL_ERROR = 0.03

#: Outputs change in jumps, so a rule within this many times the precision counts as converged.
SLACK = 3
#: A rate changes by whole rows, so its precision is at best this share of one.
ROW_PRECISION = 0.25
#: The solver's inputs are rounded to this many places, for the reason given in ``Programme.subsampled``.
DIGITS = 8
#: The least share of the rows that a cell is taken to have, so that dividing by it is safe.
MIN_CELL_SHARE = 1e-9

#: The softmax's temperature is this share of the utilities' spread.
RELATIVE_TEMPERATURE = 0.015
MIN_TEMPERATURE = 1e-3


class Quota(NamedTuple):
    """The share of all rows that must get one output."""

    output: int
    share: float


class SolverCall(NamedTuple):
    """The arguments of ``Programme.solve``."""

    constraints: Constraints
    start: Multipliers
    offset: Floats


@dataclass(frozen=True)
class Solution:
    """A point of the dual, and how its rule does on the validation set."""

    multipliers: Multipliers
    penalty: Floats  # (classes, groups, outputs)
    outputs: Codes
    utility: float
    #: The estimate of its rates in the population.
    rates: Floats
    #: That estimate, less the programme's rates.
    offset: Floats
    #: None where the multipliers were not solved for.
    call: SolverCall | None = None


class RuleSearch:
    """The search for one set of utilities, under any requirement.

    Parameters
    ----------
    utilities : ndarray of shape (outputs, rows)
    joint : ndarray of shape (classes, groups, rows)
        Each cell's probability. Like the utilities, it must come from models that did not fit these rows.
    validation : ValidationSet
        The same rows.
    temperature : float
    decide : callable, default=None
        Gives the rows' outputs under a penalty. None takes the highest penalised utility.
    quota : Quota, default=None
    precision : float
        How near to its constraints a search ends.
    margin : float
        By how many standard errors, at most, the constraints are tighter than the requirement.
    """

    def __init__(
        self,
        utilities: Floats,
        joint: Floats,
        validation: ValidationSet,
        *,
        temperature: float,
        decide: Callable[[Floats], Codes] | None = None,
        quota: Quota | None = None,
        precision: float = 0.0005,
        margin: float = 1.0,
    ) -> None:
        self.validation = validation
        self.temperature = temperature
        self.decide = decide or (lambda penalty: best_outputs(penalised(utilities, joint, penalty)))
        self.quota = quota
        self.margin = margin

        rates = validation.rates(best_outputs(utilities))
        sizes = np.where(validation.excused_rates, 0, rates.sizes)
        self.precision = max(
            precision, round(ROW_PRECISION / np.median(rates.sizes[rates.sizes > 0]), DIGITS)
        )
        #: Each rate's effective sample size, or 0 where it is too small to be measured.
        self.sizes = np.where(sizes >= SMALL_CELL, sizes, 0)
        #: Each rate over all groups, by Laplace's rule of succession. It sets the sampling variances.
        n_hits = (self.sizes * np.nan_to_num(rates.values)).sum(axis=1, keepdims=True)
        self.pooled_rates = (n_hits + 1) / (self.sizes.sum(axis=1, keepdims=True) + 2)

        # The programme's cells are u = M S P / mean(M S P), of shape (strata, groups, rows). P is ``joint``,
        # S adds up the classes of each stratum, and M undoes the mixing of probable groups.
        #: S, of shape (strata, classes), with a block for each sensitive attribute.
        self.stratum_classes = np.kron(np.eye(len(validation.tables)), validation.definitions.classes)
        unmixing = validation.tables[0].unmixing
        cells = unmixing @ np.tensordot(self.stratum_classes, joint, 1)
        weights = validation.weights / validation.weights.sum()
        cell_shares = np.maximum(cells @ weights, MIN_CELL_SHARE)[..., None]
        #: What turns a stratum's joint probabilities into its cells u.
        self.loadings = unmixing / cell_shares
        cells /= cell_shares
        self.whole = self._programme(utilities / temperature, cells, weights, np.isfinite(rates.values))
        self.programme = self.whole.subsampled(int(np.clip(SOLVER_SIZE / len(utilities), *SOLVER_ROWS)))

    def unadjusted(self) -> Solution:
        """The rule without any penalty."""
        return self.evaluate(self.programme.unconstrained())

    def solve(self, requirement: Requirement, start: Solution) -> Solution:
        """The best rule found within the requirement, or else the nearest. ``start`` meets a looser one."""
        constraints = self.constraints(requirement, self.margin)
        if constraints.violation(start.rates) <= constraints.precision:
            return start
        tried = [start]
        offset = start.offset
        step = 1.0
        residual = np.zeros_like(offset)
        for _ in range(MAX_ROUNDS):
            call = SolverCall(constraints, tried[-1].multipliers, offset)
            solution = self.evaluate(self.programme.solve(*call), call)
            violation = constraints.violation(solution.rates)
            if -SLACK * constraints.precision <= violation <= constraints.precision:
                return solution
            tried.append(solution)
            if np.abs(solution.multipliers.net).max() > 0.99 * MAX_MULTIPLIER:
                break
            # Where many rows are near a tie, real outputs react far more than the softmax, and overshoot.
            if np.vdot(solution.offset - offset, residual) < 0:
                step /= 2
            residual = solution.offset - offset
            offset = (offset + step * residual).round(DIGITS)
        acceptable = self.constraints(requirement, self.margin / 2)
        return max(tried, key=lambda solution: self.merit(solution, acceptable))

    def merit(self, solution: Solution, constraints: Constraints) -> float:
        """The utility, less an exact penalty for breaking the constraints."""
        violation = max(constraints.violation(solution.rates), constraints.precision)
        return solution.utility - MAX_MULTIPLIER * violation

    def meets(self, requirement: Requirement, rates: Floats, n_errors: float = 0) -> bool:
        """Whether estimated rates meet the requirement, to within so many standard errors."""
        constraints = self.constraints(requirement, margin=0)
        gap = constraints.gap.copy()
        gap[: len(self.sizes)] += n_errors * self.standard_errors
        return replace(constraints, gap=gap).violation(rates) <= SLACK * constraints.precision

    @cached_property
    def standard_errors(self) -> Floats:
        """For each rate, that of the difference between its two smallest groups."""
        sizes = np.where(self.whole.is_constrained[: len(self.sizes)], np.maximum(self.sizes, 1), np.inf)
        two_smallest = np.sort(sizes)[:, :2]
        variances = self.pooled_rates * (1 - self.pooled_rates) / two_smallest
        return np.sqrt(variances.sum(axis=1, keepdims=True))

    def penalty_without(self, is_left_out: Mask, solution: Solution) -> Floats:
        """The rule's penalty, solved again without the labels and groups of some rows."""
        if solution.call is None:
            return solution.penalty
        rates = self.estimate_rates(solution.outputs, self.whole.weights * ~is_left_out)
        constraints, start, offset = solution.call
        offset = offset + np.nan_to_num(rates - solution.rates).round(DIGITS)
        return self.penalty(self.programme.solve(constraints, start, offset, warm_start=solution.multipliers))

    def evaluate(self, multipliers: Multipliers, call: SolverCall | None = None) -> Solution:
        """The rule at these multipliers, measured on the validation set."""
        penalty = self.penalty(multipliers)
        outputs = self.decide(penalty)
        utilities = self.whole.utilities.take(outputs * len(outputs) + np.arange(len(outputs)))
        rates = self.estimate_rates(outputs, self.whole.weights)
        _, smoothed_rates = self.programme.smoothed(multipliers.net)
        return Solution(
            multipliers,
            penalty,
            outputs=outputs.astype(np.int16),
            utility=float(np.where(np.isfinite(utilities), utilities, 0) @ self.whole.weights),
            rates=rates,
            offset=np.nan_to_num(rates - smoothed_rates).round(DIGITS),
            call=call,
        )

    def penalty(self, multipliers: Multipliers) -> Floats:
        """The programme's L, in the units of the utilities and for the joint probabilities."""
        of_cells = self.temperature * self.programme.penalty(multipliers.net)
        of_strata = self.loadings.mT @ of_cells[: len(self.stratum_classes)]
        penalty = np.tensordot(self.stratum_classes.T, of_strata, 1)
        if self.quota is not None:
            # Each attribute's joint probabilities sum to 1, so a term that all rows pay can be spread over
            # them.
            penalty += of_cells[-1, 0] / len(self.validation.tables)
        return penalty

    def constraints(self, requirement: Requirement, margin: float) -> Constraints:
        """The requirement, tightened by up to ``margin`` standard errors of each rate's noisiest difference.

        That keeps the population inside it more often than not. As the errors grow to the size of the
        tolerance, no margin can do so, and the margins fade.
        """
        pooled = self.pooled_rates
        width = requirement.gap + (1 - requirement.ratio) * pooled
        errors = self.standard_errors
        fading = max(1 - np.nan_to_num(divide_or_nan(errors, width), nan=1).max() ** 2, 0)
        precision = self.precision
        if requirement.min_ratio is not None:  # a ratio of low rates needs them more exactly
            precision *= min(3 * pooled.mean(), 1)
        tightening = np.clip(margin * fading * errors, precision, width)
        gap = requirement.gap - tightening.round(DIGITS)
        ratio = np.full_like(gap, requirement.ratio)
        bound = np.full_like(gap, np.nan)
        if self.quota is not None:
            gap = np.vstack([gap, 0])
            ratio = np.vstack([ratio, 1])
            bound = np.vstack([bound, self.quota.share])
        return Constraints(gap, ratio, bound, precision)

    def _programme(self, utilities: Floats, cells: Floats, weights: Floats, is_defined: Mask) -> Programme:
        """The attributes' rates, one after another, and then the quota's."""
        definitions = self.validation.definitions
        n_attributes = len(self.validation.tables)
        strata = (definitions.strata + len(definitions.classes) * np.arange(n_attributes)[:, None]).ravel()
        indicators = np.tile(definitions.indicators, (n_attributes, 1))
        is_constrained = is_defined & (is_defined.sum(axis=1, keepdims=True) > 1)
        if self.quota is not None:  # a rate in a stratum whose only cell is all the rows
            strata = np.append(strata, len(cells))
            indicators = np.vstack([indicators, np.arange(len(utilities)) == self.quota.output])
            is_constrained = np.vstack([is_constrained, np.arange(cells.shape[1]) == 0])
            cells = np.concatenate([cells, np.ones_like(cells[:1])])
        return Programme(utilities, cells, weights, strata, indicators, is_constrained)

    def estimate_rates(self, outputs: Codes, weights: Floats) -> Floats:
        """The measured rates, shrunk towards the predicted ones by empirical Bayes.

        A large cell keeps its measured rate. One that is too small to be measured gets its predicted rate,
        plus the mean error of the others' predictions.
        """
        rates = self.whole.predicted_rates(outputs, weights)
        measured = self.validation.rate_values(outputs, weights)
        errors = np.nan_to_num(measured - rates[: len(measured)])
        total_sizes = np.maximum(self.sizes.sum(axis=1, keepdims=True), 1)
        mean_errors = (self.sizes * errors).sum(axis=1, keepdims=True) / total_sizes

        variances = self.pooled_rates * (1 - self.pooled_rates) / np.maximum(self.sizes, 1)
        reliability = np.where(self.sizes > 0, MODEL_ERROR**2 / (MODEL_ERROR**2 + variances), 0)
        rates[: len(measured)] += mean_errors + reliability * (errors - mean_errors)
        return np.where(self.whole.is_constrained, rates, np.nan)


def equalising_penalty(
    utilities: Floats, joint: Floats, validation: ValidationSet, temperature: float
) -> Floats:
    """The penalty under which the groups' rates are equal, or as near to it as can be found."""
    search = RuleSearch(utilities, joint, validation, temperature=temperature, precision=0.001)
    return search.solve(Requirement(max_gap=0.0), search.unadjusted()).penalty


def temperature_for(utilities: Floats, weights: Floats) -> float:
    """How much to smooth the choice among classes that have these utilities."""
    centred = utilities - utilities.mean(axis=0)
    centred -= np.average(centred, axis=1, weights=weights)[:, None]
    spread = np.sqrt(np.average(centred**2, axis=1, weights=weights).mean())
    return max(RELATIVE_TEMPERATURE * float(spread), MIN_TEMPERATURE)
