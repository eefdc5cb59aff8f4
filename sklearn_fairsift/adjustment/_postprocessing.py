"""``strategy="postprocess"``: cross-fit the models, tune a rule for each tolerance, and measure those rules.

There is one function for each kind of output: decisions, probabilities and a regressor's values.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._learning._calibration import fit_odds_curve
from .._maps._adjustment import MIN_ODDS, LogOdds
from .._stats import Requirement
from .._validation import listing
from ._confidence import confirmed_index, predict_test_rows, set_aside
from ._cross_fit import CrossFit, cross_fit
from ._decision_tuner import DecisionTuner, unadjusted_decision
from ._evaluation import Adjusted, Evaluator, front_of
from ._held_out import HeldOut
from ._models import FoldModels
from ._monotone import keeping_monotone
from ._problem import Goal, Problem
from ._score_tuner import Classification, ScoreTuner
from ._tuner import TunedRule, tune_rules

#: The tolerances that every front has, from none at all to the strictest. A score's cost more to solve for.
DECISION_GAPS = (1.0, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0)
DECISION_RATIOS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)
SCORE_GAPS = (1.0, 0.2, 0.1, 0.05, 0.02)
SCORE_RATIOS = (0.0, 0.4, 0.6, 0.8, 0.9)


def postprocess_decisions(problem: Problem, goal: Goal, rng: np.random.Generator) -> Adjusted:
    """The models and the rules of ``FairClassifier``."""
    problem = keeping_monotone(problem)
    test_rows = set_aside(problem, goal.confidence, rng)
    # A monotone rule needs the same probabilities in its utilities and its cells. Class weights calibrate
    # both.
    calibrates_classes = not problem.is_monotone or goal.class_weights is not None
    fitted = cross_fit(problem, rng, kept_out=test_rows, calibrates_classes=calibrates_classes)
    held = fitted.held

    validation = problem.validation_set(held.sample, goal.definitions)
    make_tuner = partial(DecisionTuner, goal, held, validation, unadjusted_decision(problem, goal, fitted))
    standard = goal.standard_requirements(DECISION_GAPS, DECISION_RATIOS)
    rules = tune_rules(make_tuner, goal.caps, standard, goal.requirement)
    return _evaluate(
        problem, goal, fitted.models, rules, held, predict_test_rows(problem, fitted.models, test_rows)
    )


def postprocess_probabilities(
    problem: Problem, goal: Goal, rng: np.random.Generator
) -> tuple[Adjusted, LogOdds]:
    """The models and the rules of ``FairScoreClassifier``, and the log-odds that those rules take."""
    problem = keeping_monotone(problem)
    if problem.is_monotone and problem.by_class and problem.has_groups:
        raise ValueError(
            f"The model is monotone in {listing(map(problem.sample.X.name, problem.monotone_columns))}. A "
            "score whose groups are compared within the classes cannot keep that, since each row's shift "
            "depends on its probability. Pass constraint='demographic_parity', or use FairClassifier, whose "
            "decisions keep it, or drop the model's constraints."
        )
    test_rows = set_aside(problem, goal.confidence, rng)
    fitted = cross_fit(problem, rng, kept_out=test_rows, breaks_ties=True)
    log_odds = _fit_log_odds(fitted, goal)
    held = _in_log_odds(fitted.held, log_odds)

    validation = problem.validation_set(held.sample, goal.definitions)
    classification = Classification(log_odds.positive, log_odds.cut, goal.class_weights)
    make_tuner = partial(ScoreTuner, problem, held, validation, classification)
    standard = goal.standard_requirements(SCORE_GAPS, SCORE_RATIOS)
    rules = tune_rules(make_tuner, goal.caps, standard, goal.requirement)
    test = predict_test_rows(problem, fitted.models, test_rows)
    if test is not None:
        test = _in_log_odds(test, log_odds)
    return _evaluate(problem, goal, fitted.models, rules, held, test), log_odds


def postprocess_values(problem: Problem, goal: Goal, rng: np.random.Generator) -> Adjusted:
    """The models and the rules of ``FairRegressor``."""
    problem = keeping_monotone(problem)
    fitted = cross_fit(problem, rng)
    validation = problem.validation_set(fitted.held.sample, goal.definitions)
    make_tuner = partial(ScoreTuner, problem, fitted.held, validation, None)
    standard = goal.standard_requirements(SCORE_GAPS, SCORE_RATIOS)
    rules = tune_rules(make_tuner, goal.caps, standard, goal.requirement)
    return _evaluate(problem, goal, fitted.models, rules, fitted.held, test=None)


def _evaluate(
    problem: Problem,
    goal: Goal,
    models: FoldModels,
    rules: dict[Requirement, TunedRule],
    held: HeldOut,
    test: HeldOut | None,
) -> Adjusted:
    """Measure the rules, and choose the one that was asked for, or the loosest that a test confirms."""
    results = Evaluator(problem, goal, held, test).results(rules)
    chosen = list(results).index(goal.requirement)
    if goal.confidence is not None:
        n_rows = len(problem.sample)
        chosen = confirmed_index(list(results.values()), chosen, goal.requirement, goal.confidence, n_rows)
    return Adjusted(models, front_of(list(results.items())), chosen)


def _fit_log_odds(fitted: CrossFit, goal: Goal) -> LogOdds:
    """The calibration of the favourable class's log-odds, and the cut that class weights or the model set."""
    held = fitted.held
    positive = goal.favourable
    [raw] = LogOdds(positive)(held.predictions.task)
    log_odds = LogOdds(positive, fit_odds_curve(raw, held.sample.labels == positive, held.weights))
    if goal.class_weights is not None:
        logs = np.log(np.maximum(goal.class_weights, MIN_ODDS))
        return replace(log_odds, cut=float(logs[1 - positive] - logs[positive]))
    if fitted.threshold != 0.5:
        at_threshold = np.array([[1 - fitted.threshold], [fitted.threshold]])
        return replace(log_odds, cut=log_odds(at_threshold).item())
    return log_odds


def _in_log_odds(rows: HeldOut, log_odds: LogOdds) -> HeldOut:
    predictions = rows.predictions._replace(task=log_odds(rows.predictions.task))
    return replace(rows, predictions=predictions)
