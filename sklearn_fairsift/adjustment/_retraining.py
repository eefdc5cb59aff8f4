"""``strategy="retrain"``: one clone of the user's model, fitted on labels and weights that carry the rule.

Under the Lagrange multipliers of a rule, predicting the second class for row i rather than the first gains

    d[i] = c[1] y[i] - c[0] (1 - y[i]) + shift[i],

where c are the class weights, and the shift is what the rule's penalty adds to that row's difference of
scores. A classifier that is fitted on the labels d > 0, with the weights |d|, maximises the Lagrangian. This
is the cost-sensitive step of Agarwal et al.'s reduction, with multipliers from the solver in place of their
game.

A regularised model follows only part of the shift. So clones are cross-fitted, their rates are measured, and
the programme is solved again with the offset between those rates and its own. The final model, which is
fitted on all the rows, differs from the clones by chance. The same iteration removes that difference.

References
----------
Agarwal, A., Beygelzimer, A., Dudík, M., Langford, J. and Wallach, H. (2018). A reductions approach to fair
classification. International Conference on Machine Learning.
Walker, H. F. and Ni, P. (2011). Anderson acceleration for fixed-point iterations. SIAM Journal on Numerical
Analysis.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._data import Codes, Floats
from .._learning._search import Quota
from .._learning._solver import Multipliers
from .._learning._validation_set import ValidationSet
from .._maps._adjustment import Decision, Membership, in_blocks
from ._confidence import confirmed_index, predict_test_rows, set_aside, tightened_for_test
from ._cross_fit import CrossFit, Learner, cross_fit, task_learner
from ._decision_tuner import DecisionTuner, unadjusted_decision
from ._evaluation import Adjusted, Evaluator, Measurement, front_of
from ._held_out import UNTESTED, fold_codes
from ._models import FoldModels, Predictions
from ._problem import Goal, Problem
from ._routing import weight_argument

#: After the usual number of rounds, more follow only while the miss is beyond noise.
USUAL_ROUNDS = 3
MAX_ROUNDS = 8
#: A miss of this many standard errors is not worth another round.
SLACK = 0.25
#: A model follows a change of the multipliers far more gradually than the rule does. The programme mimics
#: that at this many times the rule's temperature.
SMOOTHING = 16.0
#: A regularised model still follows only part of a correction, so each is enlarged.
STEP = 1.25

OBSTACLES = (
    "A retrained model can offset the groups only as far as its columns, its size and its own constraints "
    "allow. Use a more flexible model, or strategy='postprocess'."
)


@dataclass(frozen=True)
class Round:
    """The models that were fitted for one rule: a clone for each fold, or else the final model alone."""

    models: list[BaseEstimator]
    #: On the probability of the favourable class.
    threshold: float
    #: The models' decisions for the held-out rows, and the rates that they have on new rows.
    decisions: Codes
    rates: Floats
    #: The rule's multipliers, and the offset that they were solved with.
    multipliers: Multipliers
    offset: Floats


@dataclass(frozen=True)
class Drift:
    """How the final model differs from the clones: the decisions of each, on rows that each was fitted on."""

    of_final: Codes
    of_clones: Codes
    weights: Floats

    def applied(self, clones: Measurement, validation: ValidationSet, quota: Quota | None) -> Measurement:
        """The final model's figures on new rows, given the clones'."""
        final_rates = validation.rate_values(self.of_final, self.weights)
        change = np.nan_to_num(final_rates - validation.rate_values(self.of_clones, self.weights))
        figures = dict(clones.quality.figures)
        if quota is not None and self.weights.any():
            gained = np.subtract(self.of_final == quota.output, self.of_clones == quota.output, dtype=float)
            figures["selection_rate"] += np.average(gained, weights=self.weights)
        return Measurement(clones.quality._replace(figures=figures), clones.disparity.shifted(change))


def retrain_decisions(problem: Problem, goal: Goal, rng: np.random.Generator) -> Adjusted:
    """The one model, and a front of two rows: the model as it was, and as it is retrained."""
    check_retrainable(problem)
    test_rows = set_aside(problem, goal.confidence, rng)
    fitted = cross_fit(problem, rng, kept_out=test_rows, predicts_all=True)
    held = fitted.held
    validation = problem.validation_set(held.sample, goal.definitions)
    tuner = DecisionTuner(goal, held, validation, unadjusted_decision(problem, goal, fitted), goal.caps[-1])
    before = tuner.outputs(tuner.unadjusted, held.predictions)
    requirement = goal.requirement
    if goal.confidence is not None and test_rows is not None:
        requirement = tightened_for_test(
            requirement, validation.disparity(before), len(test_rows) / len(held.rows), goal.confidence
        )

    retrainer = Retrainer(
        problem, replace(goal, requirement=requirement), fitted, tuner, int(rng.integers(2**31 - 1))
    )
    clones = retrainer.tune_clones()
    final, drift = retrainer.tune_final_model(clones)
    rule = cut_off(goal.favourable, final.threshold)
    models = FoldModels(
        problem.classes,
        fitted.models.task_inputs,
        final.models,
        Membership.without_groups(),
        sensitive_columns=fitted.models.sensitive_columns,
    )

    test = predict_test_rows(problem, fitted.models, test_rows)
    evaluator = Evaluator(problem, goal, held, test)
    if test is None:
        after = drift.applied(evaluator.measure(tuner, clones.decisions), evaluator.validation, goal.quota)
    else:
        before = tuner.outputs(tuner.unadjusted, test.predictions)
        after = evaluator.measure(tuner, tuner.outputs(rule, models.predict(test.sample.X)))
    unadjusted = evaluator.reviewed(tuner, rule, evaluator.measure(tuner, before), None, obstacles="")
    result = evaluator.reviewed(tuner, rule, after, unadjusted.quality, OBSTACLES)
    if goal.confidence is not None:
        confirmed_index([result], 0, goal.requirement, goal.confidence, len(problem.sample))
    [nothing] = goal.standard_requirements(gaps=[1.0], ratios=[0.0])
    return Adjusted(models, front_of([(nothing, unadjusted), (goal.requirement, result)]), chosen=1)


def check_retrainable(problem: Problem) -> None:
    """Refuse a model or a target that retraining cannot serve."""
    remedy = "strategy='postprocess' adjusts it as it is."
    if len(problem.sample.classes) > 2:
        raise ValueError(
            f"Only binary classification is supported by strategy='retrain', and y has "
            f"{len(problem.sample.classes)} classes. Merge them into two, or use strategy='postprocess'."
        )
    if problem.is_frozen:
        raise TypeError(
            f"strategy='retrain' fits the model again, so it cannot be frozen. Unfreeze it, or {remedy}"
        )
    if problem.estimator is not None and weight_argument(problem.estimator) is None:
        raise TypeError(
            f"strategy='retrain' weights the rows, and {type(problem.estimator).__name__} takes no "
            f"sample_weight. Use a model that does, or {remedy}"
        )


class Retrainer:
    """Searches for the rule under which a retrained model meets the goal."""

    def __init__(
        self, problem: Problem, goal: Goal, fitted: CrossFit, tuner: DecisionTuner, seed: int
    ) -> None:
        inputs = fitted.models.task_inputs
        assert inputs is not None
        self.problem = problem
        self.goal = goal
        self.folds = fitted.folds
        #: For each row, a fold that usually trains on it.
        self.next_folds = (fold_codes(self.folds, len(problem.sample)) + 1) % len(self.folds)
        self.held = fitted.held
        self.task = _with_untested_rows(problem, fitted).task
        # A clone's labels must not draw on the groups of the rows that test it, or it would look too fair.
        self.joints = [fitted.predictions.joint.copy() for _ in self.folds]
        for code, fold in enumerate(self.folds):
            rows = np.union1d(fold.train, np.flatnonzero(self.next_folds == code))
            table = problem.sample.take(rows).X
            self.joints[code][..., rows] = fitted.models.joint_under_fold(code, table, self.task[:, rows])
        self.unadjusted = tuner.unadjusted
        self.search = tuner.search
        self.learner = task_learner(problem, inputs, inputs(problem.sample.X), seed)
        #: The search's programme with a softmax that is SMOOTHING times softer. Every multiplier here is
        #: in its units, and ``_penalty`` converts them back.
        self.soft_programme = replace(
            self.search.programme, utilities=self.search.programme.utilities / SMOOTHING
        )
        self.tightened = self.search.constraints(goal.requirement, self.search.margin)
        self.loosest = self.search.constraints(goal.requirement, self.search.margin / 2)
        self.strictest = self.search.constraints(goal.requirement, 2 * self.search.margin)

    def tune_clones(self) -> Round:
        """The cross-fitted clones whose held-out decisions meet the requirement, or come nearest."""
        rule = self.search.solve(self.goal.requirement, self.search.unadjusted())
        multipliers = rule.multipliers.scaled(1 / SMOOTHING)
        rounds = [self._fit_clones(multipliers, self._offset(rule.rates, multipliers))]
        while self._needs_another_round(rounds, allowed_miss=0):
            rounds.append(self._fit_clones(*self._next_rule(rounds)))
        return min(rounds, key=self._miss)

    def tune_final_model(self, clones: Round) -> tuple[Round, Drift]:
        """A model of all the rows that is as near to the requirement as the clones, or comes nearest.

        No row is new to it. So its rates are the clones', plus its difference from them on rows that they
        were fitted on too, where overfitting flatters both sides. It is not pushed further than the clones
        went, since a model that overfits would not show the effect on those rows.
        """
        clone_scores, weights = self._training_scores(clones)
        clone_decisions = self._decisions(clone_scores, clones.threshold)
        rows = np.unique(np.concatenate([np.r_[fold.train, fold.test] for fold in self.folds]))
        joint = np.choose(self.next_folds, self.joints)
        if not weights.any():
            model = _fit_weighted(self._cost_sensitive(clones.multipliers, joint), rows)
            return replace(clones, models=[model]), Drift(clone_decisions, clone_decisions, weights)
        share = float(np.average(clone_decisions == self.goal.favourable, weights=weights))
        clone_threshold = threshold_selecting(share, clone_scores, weights)
        clone_rates = self._rates(clone_decisions, weights)

        def fit_final(multipliers: Multipliers, offset: Floats) -> Round:
            model = _fit_weighted(self._cost_sensitive(multipliers, joint), rows)
            scores = self._scores(model, self.held.rows)
            moved = threshold_selecting(share, scores, weights) - clone_threshold
            threshold = float(np.clip(clones.threshold + moved, 0, 1))
            decisions = self._decisions(scores, threshold)
            rates = clones.rates + self._rates(decisions, weights) - clone_rates
            return Round([model], threshold, decisions, rates, multipliers, offset)

        rounds = [fit_final(clones.multipliers, clones.offset)]
        while self._needs_another_round(rounds, allowed_miss=self._miss(clones)):
            rounds.append(fit_final(*self._next_rule(rounds)))
        best = min(rounds, key=self._miss)
        return best, Drift(best.decisions, clone_decisions, weights)

    def _needs_another_round(self, rounds: list[Round], allowed_miss: float) -> bool:
        best = min(rounds, key=self._miss)
        is_near = self.search.meets(self.goal.requirement, best.rates, n_errors=1)
        return self._miss(best) > allowed_miss and len(rounds) < (USUAL_ROUNDS if is_near else MAX_ROUNDS)

    def _next_rule(self, rounds: list[Round]) -> tuple[Multipliers, Floats]:
        """The multipliers and their offset after one more step of the fixed-point iteration."""
        offsets = np.array([own.offset for own in rounds])
        residuals = np.array([self._residual(own) for own in rounds])
        offset = anderson_step(offsets, residuals, STEP, noise=self.search.standard_errors.mean() / 2)
        return self.soft_programme.solve(self.tightened, rounds[-1].multipliers, offset), offset

    def _residual(self, candidate: Round) -> Floats:
        """The offset's error, less each rate's mean over the groups, which no constraint sees."""
        is_constrained = self.soft_programme.is_constrained
        residual = is_constrained * (self._offset(candidate.rates, candidate.multipliers) - candidate.offset)
        n_groups = is_constrained.sum(axis=1, keepdims=True)
        means = residual.sum(axis=1, keepdims=True) / np.maximum(n_groups, 1)
        return residual - means * (is_constrained & (n_groups > 1))

    def _offset(self, rates: Floats, multipliers: Multipliers) -> Floats:
        """Real rates, less the programme's."""
        _, smoothed_rates = self.soft_programme.smoothed(multipliers.net)
        return np.nan_to_num(rates - smoothed_rates)

    def _fit_clones(self, multipliers: Multipliers, offset: Floats) -> Round:
        """The clones for a rule. Their threshold selects as many rows as the rule does."""
        jobs = (
            delayed(_fit_weighted)(self._cost_sensitive(multipliers, joint), fold.train)
            for fold, joint in zip(self.folds, self.joints, strict=True)
        )
        models = Parallel(n_jobs=self.problem.n_jobs)(jobs)
        scores = np.empty(len(self.held.rows))
        for code in np.unique(self.held.folds):
            in_fold = self.held.folds == code
            scores[in_fold] = self._scores(models[code], self.held.rows[in_fold])
        share = self._share_to_select(self.search.decide(self._penalty(multipliers)))
        threshold = threshold_selecting(share, scores, self.held.weights)
        decisions = self._decisions(scores, threshold)
        rates = self._rates(decisions, self.held.weights)
        return Round(models, threshold, decisions, rates, multipliers, offset)

    def _rates(self, decisions: Codes, weights: Floats) -> Floats:
        """The estimated rates. A quota is taken as met, since that is for the threshold to do."""
        rates = self.search.estimate_rates(decisions, weights)
        if self.goal.quota is not None:
            rates[-1, 0] = self.goal.quota.share
        return rates

    def _share_to_select(self, decisions: Codes) -> float:
        if self.goal.quota is not None:
            return self.goal.quota.share
        return self.held.mean(decisions == self.goal.favourable)

    def _penalty(self, multipliers: Multipliers) -> Floats:
        return self.search.penalty(multipliers.scaled(SMOOTHING))

    def _training_scores(self, clones: Round) -> tuple[Floats, Floats]:
        """Each held-out row's score from the next fold's clone, and its weight: 0 unless it saw the row."""
        rows = self.held.rows
        scores = np.zeros(len(rows))
        weights = np.zeros(len(rows))
        for code, (model, fold) in enumerate(zip(clones.models, self.folds, strict=True)):
            is_seen = (self.next_folds[rows] == code) & np.isin(rows, fold.train)
            if is_seen.any():
                scores[is_seen] = self._scores(model, rows[is_seen])
                weights[is_seen] = self.held.weights[is_seen]
        return scores, weights

    def _cost_sensitive(self, multipliers: Multipliers, joint: Floats) -> Learner:
        rule = replace(self.unadjusted, penalty=self._penalty(multipliers))
        return cost_sensitive(self.learner, self.problem.sample.labels, rule, Predictions(self.task, joint))

    def _scores(self, model: BaseEstimator, rows: Codes) -> Floats:
        return self.learner.predict(model, rows)[self.goal.favourable]

    def _decisions(self, scores: Floats, threshold: float) -> Codes:
        return np.where(scores > threshold, self.goal.favourable, 1 - self.goal.favourable)

    def _miss(self, candidate: Round) -> float:
        """How far the rates are from having between half the margin and twice it. More costs accuracy."""
        n_rates = len(self.search.sizes)
        rates = candidate.rates[:n_rates]
        shortfall = self.loosest.first(n_rates).violation(rates)
        excess = -self.strictest.first(n_rates).violation(rates) if candidate.multipliers.net.any() else 0
        slack = max(SLACK * self.search.standard_errors.max(), self.tightened.precision)
        return max(shortfall - slack, excess - slack, 0)


def anderson_step(points: Floats, residuals: Floats, step: float, noise: float) -> Floats:
    """The next point of a fixed-point iteration, by Anderson acceleration. Rounds run along the first axis.

    A model follows some changes of the rule far more than others, which no single step size suits. The ridge
    penalty keeps differences between residuals that are within ``noise`` from being extrapolated.
    """
    changes = (residuals[-1] - residuals[:-1]).reshape(len(residuals) - 1, residuals[0].size)
    gram = changes @ changes.T + noise**2 * np.eye(len(changes))
    coefficients = np.linalg.solve(gram, changes @ residuals[-1].ravel())
    stepped = points + step * residuals
    return stepped[-1] - np.tensordot(coefficients, stepped[-1] - stepped[:-1], 1)


def cost_sensitive(learner: Learner, labels: Codes, rule: Decision, predictions: Predictions) -> Learner:
    """The learner with the labels d > 0 and the weights |d|."""
    shifts = in_blocks(rule, *predictions) - rule.utilities(predictions.task)
    d = np.where(labels == 1, rule.worth[1], -rule.worth[0]) + shifts[1] - shifts[0]
    weights = learner.weights * np.abs(d)
    assert learner.classes is not None
    y = learner.classes[(d > 0).astype(np.intp)]
    return replace(learner, y=y, weights=weights / weights[learner.weights > 0].mean())


def threshold_selecting(share: float, scores: Floats, weights: Floats) -> float:
    """The threshold, half way between two scores, above which the nearest share of the weight lies."""
    values, codes = np.unique(scores, return_inverse=True)
    shares_above = 1 - np.r_[0, np.bincount(codes, weights).cumsum()] / weights.sum()
    edges = np.r_[0, values, 1]
    nearest = np.abs(shares_above - share).argmin()
    return float(edges[nearest : nearest + 2].mean())


def cut_off(selected: int, threshold: float) -> Decision:
    """The rule that gives that class wherever its probability is above the threshold."""
    class_weights = np.where(np.arange(2) == selected, 1 - threshold, threshold)
    return Decision(np.zeros((1, 1, 2)), 2 * class_weights)


def _with_untested_rows(problem: Problem, fitted: CrossFit) -> Predictions:
    """The held-out predictions, and the final ones for the rows that a splitter only trains on."""
    is_untested = fold_codes(fitted.folds, len(problem.sample)) == UNTESTED
    trained = np.unique(np.concatenate([fold.train for fold in fitted.folds]))
    rows = trained[is_untested[trained]]
    if not len(rows):
        return fitted.predictions
    return fitted.predictions.replaced(rows, fitted.models.predict(problem.sample.take(rows).X))


def _fit_weighted(learner: Learner, rows: Codes) -> BaseEstimator:
    """A model that is given the learner's weights, whatever it requests under metadata routing."""
    if learner.estimator is None:
        return learner.fit(rows)
    unrouted_name = str(weight_argument(learner.estimator))
    others = {
        name: value for name, value in learner.params.items() if name not in ("sample_weight", unrouted_name)
    }
    # Routed arguments have names that only routing can deliver.
    is_routed = get_config()["enable_metadata_routing"] and bool(others)
    name = "sample_weight" if is_routed else unrouted_name
    with config_context(enable_metadata_routing=is_routed):
        return replace(learner, params=others | {name: learner.weights}).fit(rows)
