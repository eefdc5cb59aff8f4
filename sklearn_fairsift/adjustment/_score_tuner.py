"""Tunes a rule that moves a continuous prediction: a regressor's value, or a classifier's log-odds.

The prediction gets a position on a scale of ``LEVELS``. The solver chooses among those levels, with each
cell's share above each cut as the rates. A calibration curve then turns the new position back into a
prediction.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.metrics import r2_score

from .._data import AnyArray, Codes, Floats, Mask
from .._learning._calibration import fit_odds_curve
from .._learning._search import RuleSearch, Solution
from .._learning._validation_set import ValidationSet
from .._maps._adjustment import LEVELS, Decision, Rescoring, along_curve, in_blocks, mean_level, penalised
from .._stats import Disparity, RateDefinitions, Requirement, largest_gap
from ._held_out import HeldOut
from ._models import Predictions
from ._problem import Problem
from ._review import Quality, Review
from ._tuner import MAX_CAP_COST, TunedRule

#: The solver's time grows with the classes times the groups times the levels.
MAX_CELLS = 200

#: The scale has two knots a level, and leaves this share of the rows beyond each end.
N_KNOTS = 49
TAIL_SHARE = 0.002
#: It then runs on straight, for this many times the distance between its last knots.
EXTRAPOLATION = 1e6
#: The largest of many rates' gaps cannot be controlled more finely than this.
PRECISION = 0.002
#: A margin is paid for at every threshold, so it is half of a decision's.
MARGIN = 0.5
#: A score's gap is measured at these quantiles.
THRESHOLD_QUANTILES = np.arange(1, 100) / 100

#: The cap holds back rows that the calibration pushes past it. That may add this much to the gap.
MAX_ADDED_GAP = 0.003
#: If it adds more, the rule is solved again under the new curve, unless that moves probabilities by under
#: this.
MIN_CALIBRATION_SHIFT = 0.012
#: A cap may add this much to the calibration error, and three standard errors.
MAX_ADDED_ERROR = 0.02
MAX_LOGIT = 30

#: A blind score that keeps under this share of its model's skill has been scrambled, if there was some.
MIN_SKILL_KEPT = 2 / 3
MIN_SKILL = 0.1


@dataclass(frozen=True)
class Classification:
    """What makes the predictions log-odds: their class, and how they are turned into decisions."""

    positive: int
    cut: float
    class_weights: Floats | None


class ScoreTuner:
    """A ``Tuner`` for one row of held-out values, which are log-odds if there is a ``classification``."""

    def __init__(
        self,
        problem: Problem,
        held: HeldOut,
        validation: ValidationSet,
        classification: Classification | None = None,
        cap: float | None = None,
    ) -> None:
        self.held = held
        self.cap = cap
        self.classification = classification
        self.is_blind = not problem.reads_groups
        self.values = held.predictions.task[0]
        self.validation = replace(validation, definitions=_shares_above_inner_cuts(validation.definitions))
        knots, positions = self._scale()
        self.unadjusted = Rescoring(
            penalty=np.zeros((*held.predictions.joint.shape[:2], len(LEVELS))),
            values=knots,
            positions=positions,
            curve=knots,
            anchors=np.interp(LEVELS, positions, knots),
            limit=None if cap is None else float(np.log(cap)),
            is_monotone=problem.is_monotone,
        )
        self.search = self._search_for(self.unadjusted)

    def finish(self, requirement: Requirement, solution: Solution) -> TunedRule:
        """Calibrate the score. If the cap would then undo the parity, solve once more under that curve."""
        rule = replace(self.unadjusted, penalty=solution.penalty)
        tuned = TunedRule(rule, self, solution, self.search, solution)
        if not solution.penalty.any():
            return tuned
        curve, calibrated = self._calibrate(rule)
        if self._fits_under_cap(curve, calibrated):
            return replace(tuned, rule=replace(rule, curve=curve))
        shift = self.held.mean(np.abs(expit(calibrated) - expit(self.outputs(rule, self.held.predictions))))
        if shift < MIN_CALIBRATION_SHIFT or not tuned.meets(requirement):
            return tuned
        return self._solve_under_curve(requirement, tuned, curve)

    def _solve_under_curve(self, requirement: Requirement, tuned: TunedRule, curve: Floats) -> TunedRule:
        """The rule whose cap applies to the calibrated values, or ``tuned`` if that one misses."""
        solution = tuned.solution
        anchors = np.interp(LEVELS, self.unadjusted.positions, curve)
        rule = replace(self.unadjusted, penalty=solution.penalty, curve=curve, anchors=anchors)
        search = self._search_for(rule)
        again = search.solve(requirement, search.evaluate(solution.multipliers, solution.call))
        if not search.meets(requirement, again.rates):
            return tuned
        rule = replace(rule, penalty=again.penalty)
        curve, calibrated = self._calibrate(rule)
        if self._fits_under_cap(curve, calibrated):
            rule = replace(rule, curve=curve)
        return TunedRule(rule, self, solution, search, again)

    def cap_may_cost(self, tuned: TunedRule) -> bool:
        """Whether the cap changes enough decisions to cost that much, or spoils the score's calibration."""
        assert isinstance(tuned.rule, Rescoring) and self.classification is not None
        capped = self.outputs(tuned.rule, self.held.predictions)
        lifted = self.outputs(replace(tuned.rule, limit=None), self.held.predictions)
        cut = self.classification.cut
        if self.held.mean((capped > cut) != (lifted > cut)) >= MAX_CAP_COST:
            return True
        is_positive = self.held.sample.labels == self.classification.positive
        return _calibration_error(capped, is_positive, self.held.weights) > MAX_ADDED_ERROR

    def outputs(self, rule: Decision | Rescoring, predictions: Predictions) -> Floats:
        return in_blocks(rule, *predictions)

    def disparity(self, outputs: AnyArray, validation: ValidationSet) -> Disparity:
        quantiles = np.quantile(
            outputs, THRESHOLD_QUANTILES, weights=validation.weights, method="inverted_cdf"
        )
        cuts = np.unique(quantiles)
        definitions = validation.definitions.above(len(cuts) + 1)
        return replace(validation, definitions=definitions).disparity(cuts.searchsorted(outputs))

    def quality(self, outputs: AnyArray, rows: HeldOut) -> Quality:
        if self.classification is None:
            r2 = r2_score(rows.y, outputs, sample_weight=rows.weights)
            return Quality({"r2": r2}, accuracy=np.nan, information=np.sqrt(max(r2, 0)))
        labels = rows.sample.labels
        is_positive = labels == self.classification.positive
        auc = _auc(outputs, is_positive, rows.weights)
        figures = {"auc": auc, "calibration_error": _calibration_error(outputs, is_positive, rows.weights)}
        class_weights = self.classification.class_weights
        weights = rows.weights if class_weights is None else rows.weights * class_weights[labels]
        accuracy = np.average((outputs > self.classification.cut) == is_positive, weights=weights)
        return Quality(figures, float(accuracy), information=2 * auc - 1)

    def review(self, quality: Quality, unadjusted: Quality, n_rows: int) -> Review:
        review = Review()
        if self.cap is not None:
            error = quality.figures["calibration_error"]
            if error - unadjusted.figures["calibration_error"] > MAX_ADDED_ERROR + 3 * np.sqrt(0.25 / n_rows):
                review = Review(
                    refusal=f"The tolerance can be met within max_odds_shift={self.cap:g} only by "
                    f"probabilities that are wrong by {error:.3f} on average. Raise max_odds_shift, or pass "
                    "None, or loosen the tolerance."
                )
        had_skill = unadjusted.information > MIN_SKILL
        if self.is_blind and had_skill and quality.information < MIN_SKILL_KEPT * unadjusted.information:
            name = "r2" if self.classification is None else "auc"
            review = replace(
                review,
                collapse=f"The tolerance lowers {name} from {unadjusted.figures[name]:.2f} to "
                f"{quality.figures[name]:.2f} on held-out rows. Where the other columns say little about the "
                "group beyond the prediction itself, a blind rule can bring the groups together only by "
                "scrambling it. filter_input=False lets the rule read the group, and front_ shows what "
                "looser tolerances cost.",
            )
        return review

    def _means_of(self, values: Floats) -> Floats:
        """The values on the scale of the target's mean: probabilities for log-odds."""
        return values if self.classification is None else expit(values)

    def _scale(self) -> tuple[Floats, Floats]:
        """Knots, and their positions on a scale half way between a value and its rank.

        The rank spreads out the crowded values, and the value keeps distant ones apart.
        """
        values, codes = np.unique(self.values, return_inverse=True)
        shares = np.bincount(codes, self.held.weights) / self.held.weights.sum()
        if len(values) == 1:
            values = values + np.array([-1, 0, 1]) * max(abs(values[0]), 1)
            shares = np.array([0.0, 1, 0])
        ranks = shares.cumsum() - shares / 2
        means = self._means_of(values)
        low, high = np.interp([TAIL_SHARE, 1 - TAIL_SHARE], ranks, means)
        scale = ranks + (means - low) / max(high - low, np.finfo(float).tiny)
        first, last = np.interp([TAIL_SHARE, 1 - TAIL_SHARE], ranks, scale)
        knots = np.interp(np.linspace(first, last, N_KNOTS), scale, values)
        return _extended(knots), _extended(np.linspace(LEVELS[1], LEVELS[-2], N_KNOTS))

    def _search_for(self, rule: Rescoring) -> RuleSearch:
        """The search for that rule's penalty."""
        joint = self.held.predictions.joint
        utilities = in_blocks(rule.utilities, self.values)
        cuts = self._cuts(rule.curve)
        # Single precision is enough to find a row's level, and twice as fast.
        singles = (utilities.astype(np.float32), joint.astype(np.float32))

        def mean_levels(penalty: AnyArray) -> Floats:
            penalty = penalty.astype(np.float32)
            return in_blocks(lambda own, cells: mean_level(penalised(own, cells, penalty)), *singles)

        unpenalised = mean_levels(np.zeros_like(rule.penalty))

        def decide(penalty: Floats) -> Codes:
            moved: Floats = rule.moved(self.values, unpenalised, mean_levels(penalty))
            return cuts.searchsorted(moved)

        return RuleSearch(
            utilities,
            joint,
            self.validation,
            temperature=1,
            decide=decide,
            precision=PRECISION,
            margin=MARGIN,
        )

    def _cuts(self, curve: Floats) -> Floats:
        """The values that part the levels under a curve."""
        return np.interp(LEVELS[1:] - 0.5, self.unadjusted.positions, curve)

    def _fits_under_cap(self, curve: Floats, calibrated: Floats) -> bool:
        """Whether the groups stay as close when the calibrated values are held within the cap."""
        limit = self.unadjusted.limit
        if limit is None:
            return True

        def gap(values: Floats) -> float:
            return largest_gap(self.validation.rate_values(self._cuts(curve).searchsorted(values)))

        return (
            gap(calibrated.clip(self.values - limit, self.values + limit)) <= gap(calibrated) + MAX_ADDED_GAP
        )

    def _calibrate(self, rule: Rescoring) -> tuple[Floats, Floats]:
        """A strictly increasing curve that gives each new position the mean prediction of the rows there.

        The second result is each row's value under it.
        """
        grid = rule.positions
        weights = self.held.weights
        positions = np.interp(self.outputs(rule, self.held.predictions), rule.curve, grid)
        places, means = _isotonic_means(positions, self._means_of(self.values), weights)
        curve = np.interp(grid, places, means if self.classification is None else logit(means))
        # Beyond the rows, the curve runs beside the model's own.
        first, last = places[[0, -1]].clip(grid[0], grid[-1])
        curve += rule.values - np.interp(grid.clip(first, last), grid, rule.values)
        if self.classification is not None:
            logits = np.interp(positions, grid, curve).clip(-MAX_LOGIT, MAX_LOGIT)
            correction = fit_odds_curve(
                logits, self.held.sample.labels == self.classification.positive, weights
            )
            if correction is not None:
                curve = along_curve(curve, correction)
        return curve, np.interp(positions, grid, curve)


def _shares_above_inner_cuts(definitions: RateDefinitions) -> RateDefinitions:
    """In each stratum, the share above each cut between levels but the outermost, which few rows pass."""
    above = definitions.above(len(LEVELS))
    is_inner = np.ones(len(LEVELS) - 1, dtype=bool)
    is_inner[[0, -1]] = False
    is_inner = np.tile(is_inner, len(above.classes))
    return RateDefinitions(above.classes, above.strata[is_inner], above.indicators[is_inner])


def _extended(knots: Floats) -> Floats:
    """The knots, with a distant one at each end that continues their line."""
    first = knots[0] - EXTRAPOLATION * (knots[1] - knots[0])
    last = knots[-1] + EXTRAPOLATION * (knots[-1] - knots[-2])
    return np.r_[first, knots, last]


def _isotonic_means(positions: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean position and the mean value of each level's rows, with levels pooled until the values rise."""
    levels = np.floor(positions.clip(LEVELS[0], LEVELS[-1]))
    _, codes = np.unique(levels, return_inverse=True)
    totals = np.bincount(codes, weights)
    pooled = isotonic_regression(np.bincount(codes, weights * values) / totals, weights=totals)
    starts = pooled.blocks[:-1]
    return np.add.reduceat(np.bincount(codes, weights * positions), starts) / pooled.weights, pooled.x[starts]


def _auc(scores: Floats, is_positive: Mask, weights: Floats) -> float:
    """The area under the ROC curve, which is 0 where a class is absent."""
    _, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    n_pairs = max(negatives.sum() * positives.sum(), np.finfo(float).tiny)
    return float(positives @ (negatives.cumsum() - negatives / 2) / n_pairs)


def _calibration_error(logits: Floats, is_positive: Mask, weights: Floats) -> float:
    """The expected calibration error over tenths of the rows. Equal scores are in one tenth."""
    weights = weights / weights.sum()
    _, ranks = np.unique(logits, return_inverse=True)
    tenths = (10 * np.bincount(ranks, weights).cumsum() - 1e-9).astype(np.intp)[ranks]
    return float(np.abs(np.bincount(tenths, weights * (expit(logits) - is_positive))).sum())
