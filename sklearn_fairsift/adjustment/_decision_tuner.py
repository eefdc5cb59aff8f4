"""Tunes a rule that decides among classes."""

from dataclasses import replace

import numpy as np

from .._data import AnyArray, Codes, Floats
from .._learning._calibration import fit_calibration
from .._learning._search import Quota, RuleSearch, Solution, temperature_for
from .._learning._solver import best_outputs
from .._learning._validation_set import ValidationSet
from .._maps._adjustment import Decision, Rescoring, in_blocks, penalised
from .._stats import Disparity, Requirement
from ._cross_fit import CrossFit
from ._held_out import HeldOut
from ._models import Predictions
from ._problem import Goal, Problem
from ._review import Quality, Review, collapse_message
from ._tuner import MAX_CAP_COST, TunedRule

#: The share that is selected may miss ``selection_rate`` by this much, and by three standard errors.
QUOTA_SLACK = 0.01
#: Utilities are taken to be at least this, so that their odds are finite.
MIN_UTILITY = 1e-12


def unadjusted_decision(problem: Problem, goal: Goal, fitted: CrossFit) -> Decision:
    """The rule with no penalty: the model's own decision, unless class weights or a quota set another."""
    held = fitted.held
    n_classes = len(problem.sample.classes)
    penalty = np.zeros((*held.predictions.joint.shape[:2], n_classes))
    rule = Decision(penalty, np.ones(n_classes), is_monotone=problem.is_monotone and problem.by_class)
    if goal.class_weights is not None:  # the probabilities must then be right
        calibration = fitted.models.membership.class_calibration
        if calibration is None:
            is_class = held.sample.labels == np.arange(n_classes)[:, None]
            calibration = fit_calibration(held.predictions.task, is_class, held.weights)
        rule = replace(rule, worth=goal.class_weights, calibration=calibration)
    elif n_classes == 2:
        rule = replace(rule, worth=2 * np.array([fitted.threshold, 1 - fitted.threshold]))
    if (quota := goal.quota) is None:
        return rule
    odds = _odds_of(quota.output, rule.utilities(held.predictions.task))
    weights = rule.worth.copy()
    weights[quota.output] /= np.quantile(odds, 1 - quota.share, weights=held.weights, method="inverted_cdf")
    return replace(rule, worth=weights / weights.mean())


class DecisionTuner:
    """A ``Tuner`` whose rules are ``unadjusted`` with a penalty."""

    def __init__(
        self, goal: Goal, held: HeldOut, validation: ValidationSet, unadjusted: Decision, cap: float | None
    ) -> None:
        self.held = held
        self.cap = cap
        self.unadjusted = replace(unadjusted, max_shift=cap)
        self.class_weights = goal.class_weights
        self.quota = goal.quota
        self.utilities = unadjusted.utilities(held.predictions.task)
        #: The same, with minus infinity for a class that the cap forbids.
        self.allowed = self.utilities
        if cap is not None:
            self.allowed = np.where(
                self.utilities * cap >= self.utilities.max(axis=0), self.utilities, -np.inf
            )

        def decide(penalty: Floats) -> Codes:
            return self.outputs(replace(self.unadjusted, penalty=penalty), held.predictions)

        # Of two classes, the cap only forbids one. The search's own decisions are then the rule's, and
        # quicker.
        is_plain = len(self.utilities) == 2 and not unadjusted.is_monotone
        self.search = RuleSearch(
            self.allowed,
            held.predictions.joint,
            validation,
            temperature=temperature_for(self.utilities, held.weights),
            decide=None if is_plain else decide,
            quota=goal.quota,
        )

    def finish(self, requirement: Requirement, solution: Solution) -> TunedRule:
        rule = replace(self.unadjusted, penalty=solution.penalty)
        return TunedRule(rule, self, solution, self.search, solution)

    def cap_may_cost(self, tuned: TunedRule) -> bool:
        """By weak duality, the cap costs at most what lifting it would add to the Lagrangian."""
        scores = penalised(self.utilities, self.held.predictions.joint, tuned.rule.penalty)
        allowed_scores = np.where(np.isfinite(self.allowed), scores, -np.inf)
        return self.held.mean(scores.max(axis=0) - allowed_scores.max(axis=0)) >= MAX_CAP_COST

    def outputs(self, rule: Decision | Rescoring, predictions: Predictions) -> Codes:
        return best_outputs(in_blocks(rule, *predictions))

    def disparity(self, outputs: AnyArray, validation: ValidationSet) -> Disparity:
        return validation.disparity(outputs)

    def quality(self, outputs: AnyArray, rows: HeldOut) -> Quality:
        labels = rows.sample.labels
        n_classes = len(self.utilities)
        totals = np.bincount(labels, rows.weights, n_classes)
        right = np.bincount(labels, rows.weights * (outputs == labels), n_classes)
        shares = np.bincount(outputs, rows.weights, n_classes) / totals.sum()
        figures = {
            "accuracy": right.sum() / totals.sum(),
            "balanced_accuracy": np.mean(right[totals > 0] / totals[totals > 0]),
        }
        if self.quota is not None:
            figures["selection_rate"] = shares[self.quota.output]
        class_weights = np.ones(n_classes) if self.class_weights is None else self.class_weights
        accuracy = (class_weights @ right) / (class_weights @ totals)
        return Quality(figures, float(accuracy), information=1 - shares.max())

    def review(self, quality: Quality, unadjusted: Quality, n_rows: int) -> Review:
        if self.quota is not None:
            return Review(refusal=self._missed_quota(self.quota, quality, unadjusted, n_rows))
        if message := collapse_message(unadjusted.information, quality.information):
            remedy = "Loosen the tolerance, or pass class_weight='balanced' if a class is rare."
            return Review(collapse=f"{message} {remedy}")
        return Review()

    def _missed_quota(self, quota: Quota, quality: Quality, unadjusted: Quality, n_rows: int) -> str:
        """A sentence with the cause, if the share that is selected is too far from the quota."""
        slack = QUOTA_SLACK + 3 * np.sqrt(0.25 / n_rows)
        selected = quality.figures["selection_rate"]
        if abs(selected - quota.share) <= slack:
            return ""
        odds = _odds_of(quota.output, self.utilities)
        tied_share = self.held.mean(np.isclose(odds, 1))
        if abs(unadjusted.figures["selection_rate"] - quota.share) <= slack:
            cause = (
                f"The unadjusted model selects {unadjusted.figures['selection_rate']:.3f}, so the tolerance "
                "stands in the way. Loosen it, or max_odds_shift."
            )
        elif tied_share > QUOTA_SLACK:
            cause = (
                f"{tied_share:.0%} of the rows have the very prediction at the threshold, and are decided "
                "alike. Use a model whose probabilities take more values."
            )
        else:
            cause = (
                "The threshold is set on single folds' models, and new rows get their mean, which is less "
                "spread out. Use a more regularised model, more rows, or more folds in cv."
            )
        return (
            f"selection_rate={quota.share:g} is missed: the rule selects {selected:.3f} of the rows. {cause}"
        )


def _odds_of(output: int, utilities: Floats) -> Floats:
    """That output's utility, over the highest of the others."""
    utilities = np.maximum(utilities, MIN_UTILITY)
    return utilities[output] / np.delete(utilities, output, axis=0).max(axis=0)
