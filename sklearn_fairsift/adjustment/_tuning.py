"""The two kinds of rule, as the front needs them: one that decides, and one that moves a score."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.metrics import r2_score

from .._data import Floats
from .._learning._calibration import fit_odds_curve
from .._learning._evidence import Evidence
from .._learning._penalty import temperature_for
from .._learning._search import Rule, Search
from .._learning._solver import best_of
from .._maps._adjustment import LEVELS, Decision, Rescoring, mean_level, penalised
from .._stats import Disparity, Measures, Requirement, gap_of
from ._held_out import HeldOut
from ._serving import in_blocks

#: A score's scale has this many knots, between these tails of the rows. It runs on straight to this distance.
_KNOTS, _TAIL, _FAR = 49, 0.002, 1e6
#: The largest of many rates' gaps cannot be steered more finely than this.
_PRECISION = 0.002
#: A margin is paid for at every threshold, so it is this share of a decision's.
_MARGIN = 0.5
#: A score is measured at these quantiles.
_THRESHOLDS = np.arange(1, 100) / 100
#: The limit holds back rows that a calibration pushes past it. That may add this much to the gap.
_LITTLE_HARM = 0.003
#: Under a limit, the rule is solved again until calibration would move the probabilities less than this.
_CALIBRATED, _MAX_PASSES = 0.012, 2


class Tuner(ABC):
    """Finds one kind of rule on held-out rows, and measures its outputs."""

    search: Search
    #: The tolerances that every front has, from none at all to the strictest.
    gaps: tuple[float, ...] = (1.0, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0)
    ratios: tuple[float, ...] = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)

    def __init__(self, held: HeldOut) -> None:
        self.held = held

    @abstractmethod
    def finish(self, requirement: Requirement, rule: Rule) -> tuple[Any, Search, Rule]:
        """The map for a rule of ``search``, and the search and the rule that its penalty came from."""

    @abstractmethod
    def disparity(self, outputs: Floats, evidence: Evidence) -> Disparity:
        """How the groups differ in a map's outputs."""

    @abstractmethod
    def quality(self, outputs: Floats, held: HeldOut) -> dict[str, float]:
        """How good a map's outputs are."""


class DecisionTuner(Tuner):
    """``blank`` is the rule with no penalty. ``quota`` is a class, and the share of the rows to give it."""

    def __init__(
        self, held: HeldOut, evidence: Evidence, blank: Decision, quota: tuple[int, float] | None
    ) -> None:
        super().__init__(held)
        self._blank, self._quota, gains = blank, quota, blank.gains(held.outcomes)
        allowed = blank.max_shift is None or gains * blank.max_shift >= gains.max(axis=0)

        def decide(penalty: Floats) -> Any:
            return in_blocks(replace(blank, penalty=penalty).scores, gains, held.joint).argmax(axis=0)

        self.search = Search(
            np.where(allowed, gains, -np.inf),
            held.joint,
            evidence,
            temperature=temperature_for(gains, held.weights),
            decide=decide if len(gains) > 2 else None,  # of two classes, the limit only forbids one
            quota=quota,
        )

    def finish(self, requirement: Requirement, rule: Rule) -> tuple[Decision, Search, Rule]:
        return replace(self._blank, penalty=rule.penalty), self.search, rule

    def disparity(self, outputs: Floats, evidence: Evidence) -> Disparity:
        return evidence.disparity(best_of(outputs))

    def quality(self, outputs: Floats, held: HeldOut) -> dict[str, float]:
        labels, decisions = held.sample.labels, best_of(outputs)
        totals, right = (np.bincount(labels, held.weights * flags) for flags in (1, decisions == labels))
        found = {
            "accuracy": right.sum() / totals.sum(),
            "balanced_accuracy": (right[totals > 0] / totals[totals > 0]).mean(),
        }
        if self._quota is not None:
            found["selection_rate"] = np.average(decisions == self._quota[0], weights=held.weights)
        return found


class ScoreTuner(Tuner):
    """The outcomes are one row of values. With ``positive``, they are the log-odds of that class."""

    gaps, ratios = (1.0, 0.2, 0.1, 0.05, 0.02), (0.0, 0.4, 0.6, 0.8, 0.9)

    def __init__(
        self, held: HeldOut, evidence: Evidence, *, positive: int | None = None, limit: float | None = None
    ) -> None:
        super().__init__(held)
        self._values, self._positive, self._are_odds = held.outcomes[0], positive, positive is not None
        self._amounts = expit(self._values) if self._are_odds else self._values
        above = evidence.measures.above(len(LEVELS))
        inner = np.tile(np.abs(LEVELS[1:] - 0.5 - LEVELS.mean()) < len(LEVELS) / 2 - 1.5, len(above.classes))
        self._evidence = replace(
            evidence, measures=Measures(above.classes, above.strata[inner], above.earned[inner])
        )
        values, positions = self._scale()
        penalty = np.zeros((*held.joint.shape[:2], len(LEVELS)))
        self._blank = Rescoring(
            penalty, values, positions, values, np.interp(LEVELS, positions, values), limit
        )
        self.search = self._search(self._blank)

    def finish(self, requirement: Requirement, rule: Rule) -> tuple[Rescoring, Search, Rule]:
        """Calibrate the score. If the limit then holds many rows back, solve again under that calibration."""
        search, found = self.search, replace(self._blank, penalty=rule.penalty)
        for done in range(_MAX_PASSES * bool(rule.penalty.any())):
            scores = in_blocks(found, self.held.outcomes, self.held.joint)
            positions = np.interp(scores, found.curve, found.positions)
            curve = self._calibration(positions)
            calibrated = np.interp(positions, found.positions, curve)
            held_back = (
                calibrated
                if found.limit is None
                else calibrated.clip(self._values - found.limit, self._values + found.limit)
            )
            if self._gap(held_back, curve) <= self._gap(calibrated, curve) + _LITTLE_HARM:
                return replace(found, curve=curve), search, rule
            is_near = self._mean(np.abs(expit(calibrated) - expit(scores))) < _CALIBRATED
            if is_near or done + 1 == _MAX_PASSES or not search.meets(requirement, rule):
                break
            walled = replace(found, curve=curve, anchors=np.interp(LEVELS, found.positions, curve))
            again = self._search(walled)
            solved = again.within(requirement, again.rule_at(rule.multipliers, rule.origin))
            if not again.meets(requirement, solved):
                break
            found, search, rule = replace(walled, penalty=solved.penalty), again, solved
        return found, search, rule

    def disparity(self, outputs: Floats, evidence: Evidence) -> Disparity:
        cuts = np.unique(np.quantile(outputs, _THRESHOLDS, weights=evidence.weights, method="inverted_cdf"))
        measures = evidence.measures.above(len(cuts) + 1)
        return replace(evidence, measures=measures).disparity(cuts.searchsorted(outputs))

    def quality(self, outputs: Floats, held: HeldOut) -> dict[str, float]:
        if not self._are_odds:
            return {"r2": r2_score(held.y, outputs, sample_weight=held.weights)}
        labels, weights = held.sample.labels == self._positive, held.weights / held.weights.sum()
        ranks = np.unique(outputs, return_inverse=True)[1]
        negatives, positives = (np.bincount(ranks, weights * (labels == code)) for code in (0, 1))
        pairs = max(negatives.sum() * positives.sum(), np.finfo(float).tiny)
        tenths = (10 * np.cumsum(negatives + positives) - 1e-9).astype(np.intp)[ranks]
        return {
            "auc": positives @ (negatives.cumsum() - negatives / 2) / pairs,
            "calibration_error": np.abs(np.bincount(tenths, weights * (expit(outputs) - labels))).sum(),
        }

    def _mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.held.weights))

    def _cuts(self, curve: Floats) -> Floats:
        return np.interp(LEVELS[1:] - 0.5, self._blank.positions, curve)

    def _gap(self, scores: Floats, curve: Floats) -> float:
        return gap_of(self._evidence.values(self._cuts(curve).searchsorted(scores)))

    def _scale(self) -> tuple[Floats, Floats]:
        """Knots of a scale half way between a value and its rank, which spreads out the crowded values."""
        values, codes = np.unique(self._values, return_inverse=True)
        shares = np.bincount(codes, self.held.weights) / self.held.weights.sum()
        if len(values) == 1:
            values, shares = values + np.array([-1, 0, 1]) * max(abs(values[0]), 1), np.array([0.0, 1, 0])
        ranks, amounts = shares.cumsum() - shares / 2, expit(values) if self._are_odds else values
        low, high = np.interp([_TAIL, 1 - _TAIL], ranks, amounts)
        scale = ranks + (amounts - low) / max(high - low, np.finfo(float).tiny)
        first, last = np.interp([_TAIL, 1 - _TAIL], ranks, scale)
        knots = np.interp(np.linspace(first, last, _KNOTS), scale, values)
        positions = np.linspace(LEVELS[1], LEVELS[-2], _KNOTS)
        return extended(knots, _FAR), extended(positions, _FAR)

    def _search(self, blank: Rescoring) -> Search:
        gains, cuts = in_blocks(blank.gains, self._values), self._cuts(blank.curve)
        short = gains.astype(np.float32), self.held.joint.astype(np.float32)  # precise enough to pick a bin

        def levels(penalty: Any) -> Floats:
            penalty = penalty.astype(np.float32)
            return in_blocks(lambda gains, joint: mean_level(penalised(gains, joint, penalty)), *short)

        def decide(penalty: Floats) -> Any:
            return cuts.searchsorted(blank.finish(self._values, levels(penalty) - start))

        start = levels(0 * blank.penalty)
        return Search(
            gains,
            self.held.joint,
            self._evidence,
            temperature=1,
            decide=decide,
            precision=_PRECISION,
            margin=_MARGIN,
        )

    def _calibration(self, positions: Floats) -> Floats:
        """The strictly increasing curve that gives each position the mean prediction of the rows there."""
        grid, own, weights = self._blank.positions, self._blank.values, self.held.weights
        bins = np.floor(positions.clip(LEVELS[0], LEVELS[-1]) - LEVELS[0]).astype(np.intp)
        totals, *sums = (np.bincount(bins, weights * values) for values in (1, positions, self._amounts))
        totals, (places, means) = (
            totals[totals > 0],
            np.compress(totals > 0, sums, axis=1) / totals[totals > 0],
        )
        fitted = isotonic_regression(means, weights=totals)
        starts = fitted.blocks[:-1]
        places = np.add.reduceat(places * totals, starts) / fitted.weights
        means = logit(fitted.x[starts]) if self._are_odds else fitted.x[starts]
        # Beyond the rows, the curve runs beside the model's own.
        ends = places.clip(grid[0], grid[-1])[[0, -1]]
        curve = np.interp(grid, places, means) + own - np.interp(grid.clip(*ends), grid, own)
        if self._are_odds:
            mended = fit_odds_curve(
                np.interp(positions, grid, curve).clip(-30, 30),
                self.held.sample.labels == self._positive,
                weights,
            )
            curve = curve if mended is None else along(curve, mended)
        return curve


def extended(knots: Floats, reach: float) -> Floats:
    """The knots, with one more at each end, ``reach`` steps further on."""
    return np.r_[knots[0] - reach * (knots[1] - knots[0]), knots, knots[-1] + reach * (knots[-1] - knots[-2])]


def along(values: Any, curve: Floats) -> Any:
    """Log-odds through the knots of a curve. Beyond them, it has a tenth of their own slope."""
    return np.interp(values, *curve) + (values - np.clip(values, curve[0, 0], curve[0, -1])) / 10
