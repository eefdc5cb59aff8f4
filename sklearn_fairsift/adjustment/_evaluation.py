"""Measures each tuned rule on rows that did not tune it, which gives the front."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data import AnyArray, Cells, Codes
from .._learning._folds import deal_folds
from .._learning._validation_set import ValidationSet
from .._maps._adjustment import Decision, Rescoring
from .._stats import Disparity, Requirement, smallest_ratio
from ._front import Front, tolerance_of
from ._held_out import HeldOut
from ._models import FoldModels
from ._problem import Goal, Problem
from ._review import Quality, Review, obstacles_of
from ._tuner import TunedRule, Tuner

#: The rule is solved again without each of this many parts of the rows.
N_PARTS = 3
#: An output's share may differ between parts by this much, and by four standard errors.
MAX_PART_SPREAD = 0.05


class Adjusted(NamedTuple):
    """What a fit ends with: the inner models, the front, and the row of the rule to use."""

    models: FoldModels
    front: Front
    chosen: int


class Measurement(NamedTuple):
    """How good and how unequal some outputs are."""

    quality: Quality
    disparity: Disparity


@dataclass(frozen=True)
class EvaluatedRule:
    """A rule, with its measurement and its review."""

    rule: Decision | Rescoring
    quality: Quality
    disparity: Disparity
    review: Review


class Evaluator:
    """Measures rules on the ``test`` rows, or else on each part of the held-out rows in turn."""

    def __init__(self, problem: Problem, goal: Goal, held: HeldOut, test: HeldOut | None) -> None:
        self.problem = problem
        self.by_ratio = goal.by_ratio
        self.has_test = test is not None
        self.rows = held if test is None else test
        self.validation = problem.validation_set(self.rows.sample, goal.definitions, as_audited=True)
        codes = _parts(held) if test is None else np.zeros(len(test.rows), dtype=np.intp)
        self.part_codes = codes
        self.parts = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
        self.part_predictions = [self.rows.predictions.take(part) for part in self.parts]

    def results(self, rules: dict[Requirement, TunedRule]) -> dict[Requirement, EvaluatedRule]:
        """Each rule's result. The first rule must be the unadjusted one."""
        by_identity: dict[int, EvaluatedRule] = {}
        unadjusted = next(iter(rules.values()))
        for tuned in rules.values():
            if id(tuned) not in by_identity:
                first = by_identity.get(id(unadjusted))
                by_identity[id(tuned)] = self._result(
                    tuned, unadjusted, None if first is None else first.quality
                )
        return {requirement: by_identity[id(tuned)] for requirement, tuned in rules.items()}

    def measure(self, tuner: Tuner, outputs: AnyArray) -> Measurement:
        return Measurement(tuner.quality(outputs, self.rows), tuner.disparity(outputs, self.validation))

    def reviewed(
        self,
        tuner: Tuner,
        rule: Decision | Rescoring,
        measurement: Measurement,
        baseline: Quality | None,
        obstacles: str,
    ) -> EvaluatedRule:
        """The measurement with its review. ``baseline`` is None for the unadjusted rule."""
        quality, disparity = measurement
        review = tuner.review(quality, baseline or quality, min(len(self.rows.rows), len(tuner.held.rows)))
        if not self.problem.has_groups:
            return EvaluatedRule(rule, quality, disparity, Review(refusal=review.refusal))
        named = _name_groups(self.validation, disparity, self.by_ratio)
        return EvaluatedRule(rule, quality, disparity, replace(review, obstacles=obstacles, **named))

    def _result(self, tuned: TunedRule, unadjusted: TunedRule, baseline: Quality | None) -> EvaluatedRule:
        tuner = tuned.tuner
        is_unstable = not self.has_test and self._tells_folds_apart(tuned, unadjusted)
        outputs = (
            tuner.outputs(tuned.rule, self.rows.predictions) if self.has_test else self._cross_fit(tuned)
        )
        measurement = self.measure(tuner, outputs)
        if is_unstable:  # new rows may then fare like any one fold
            by_part = [
                tuner.disparity(tuner.outputs(tuned.rule, predictions), self.validation.take(part))
                for part, predictions in zip(self.parts, self.part_predictions, strict=True)
            ]
            worst = max(by_part, key=lambda own: np.nan_to_num(own.gap().value))
            measurement = measurement._replace(disparity=worst)
        obstacles = obstacles_of(self.problem, tuner.cap, is_unstable=is_unstable)
        return self.reviewed(tuner, tuned.rule, measurement, baseline, obstacles)

    def _cross_fit(self, tuned: TunedRule) -> AnyArray:
        """Each part's outputs under the penalty that the other parts give."""
        pieces = []
        for code, predictions in enumerate(self.part_predictions):
            penalty = tuned.last_search.penalty_without(self.part_codes == code, tuned.last_solution)
            pieces.append(tuned.tuner.outputs(replace(tuned.rule, penalty=penalty), predictions))
        outputs = np.empty(len(self.part_codes), dtype=pieces[0].dtype)
        outputs[np.concatenate(self.parts)] = np.concatenate(pieces)
        return outputs

    def _tells_folds_apart(self, tuned: TunedRule, unadjusted: TunedRule) -> bool:
        """Whether the rule draws on differences between the folds' models, as it cannot on new rows."""

        def spread(outputs: Codes) -> float:
            counts = Cells.from_codes(self.part_codes, outputs).sizes().cumsum(axis=1)
            return float(np.ptp(counts / counts[:, -1:], axis=0).max())

        by_chance = MAX_PART_SPREAD + 4 * np.sqrt(0.25 / min(map(len, self.parts)))
        return spread(tuned.last_solution.outputs) > spread(unadjusted.solution.outputs) + by_chance


def front_of(results: list[tuple[Requirement, EvaluatedRule]]) -> Front:
    """The front of these results, loosest first."""
    by_ratio = results[0][0].min_ratio is not None
    rows = [
        {"tolerance": tolerance_of(requirement)}
        | result.quality.figures
        | _figures(result.disparity, by_ratio)
        for requirement, result in results
    ]
    return Front(
        rules=[result.rule for _, result in results],
        figures={name: np.array([row[name] for row in rows], dtype=np.float64) for name in rows[0]},
        by_ratio=by_ratio,
        reviews=[result.review for _, result in results],
    )


def _parts(held: HeldOut) -> Codes:
    """Each row's part, which is made of whole folds if there are several."""
    _, folds = np.unique(held.folds, return_inverse=True)
    if folds.any():
        return folds % N_PARTS
    return deal_folds(held.sample.cells.codes, held.sample.clusters, 2, np.random.default_rng(0))


def _figures(disparity: Disparity, by_ratio: bool) -> dict[str, float]:
    gap = disparity.gap()
    limited = disparity.ratio() if by_ratio else gap
    never_met = -1 if by_ratio else 2
    return {
        "gap": gap.value,
        "gap_low": gap.interval[0],
        "gap_high": gap.interval[1],
        "ratio": smallest_ratio(disparity.compared[0].values),
        "low": limited.interval[0],
        "high": limited.interval[1],
        "bound": never_met if limited.is_partial else limited.bound,
    }


def _name_groups(validation: ValidationSet, disparity: Disparity, by_ratio: bool) -> dict[str, str]:
    """The parts of a review that name the groups which decide the gap or the ratio."""
    pair = disparity.ratio().pair if by_ratio else disparity.observed()
    if pair is None:
        return {}
    named = {"widest_pair": validation.name_pair(disparity, pair)}
    if small := validation.name_small_cell(disparity, pair):
        named["small_cell"] = (
            f"{'ratio_' if by_ratio else 'gap_'} is decided by the group {small}, and so is mostly noise. "
            "Merge that group with another, or excuse it with min_group_share."
        )
    return named
