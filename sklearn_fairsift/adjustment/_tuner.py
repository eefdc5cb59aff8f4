"""The rules for a range of tolerances, each under the tightest cap on the odds that costs it little."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from .._data import AnyArray
from .._learning._search import RuleSearch, Solution
from .._learning._validation_set import ValidationSet
from .._maps._adjustment import Decision, Rescoring
from .._stats import Disparity, Requirement
from .._validation import check_number
from ._held_out import HeldOut
from ._models import Predictions
from ._review import Quality, Review

#: What ``max_odds_shift="auto"`` tries, in order. The last is finite, so a probability of 0 or 1 is never
#: overruled: the folds' mean, which new rows get, is seldom as certain, and the rule would overshoot on them.
AUTO_CAPS = (9.0, 14.0, 24.0, 49.0, 99.0, 9999.0)
#: It loosens a cap that costs this much accuracy.
MAX_CAP_COST = 0.005
#: Once this many tolerances in a row are missed, stricter ones are out of reach too.
MAX_MISSES = 2


@dataclass(frozen=True)
class TunedRule:
    """A rule, with the tuner that found it and its solution in the tuner's search."""

    rule: Decision | Rescoring
    tuner: "Tuner"
    solution: Solution
    #: The search and the solution that the rule's penalty came from. A score may have been solved again.
    last_search: RuleSearch
    last_solution: Solution

    def meets(self, requirement: Requirement) -> bool:
        return self.tuner.search.meets(requirement, self.solution.rates)


class Tuner(Protocol):
    """Finds one kind of rule under one cap, on the held-out rows, and measures its outputs on any rows."""

    held: HeldOut
    search: RuleSearch
    cap: float | None

    def finish(self, requirement: Requirement, solution: Solution) -> TunedRule:
        """The rule for a solution of the search."""

    def cap_may_cost(self, tuned: TunedRule) -> bool:
        """False where it is plain, with no further solve, that the cap costs the rule little."""

    def outputs(self, rule: Decision | Rescoring, predictions: Predictions) -> AnyArray:
        """Each row's decision or score."""

    def disparity(self, outputs: AnyArray, validation: ValidationSet) -> Disparity:
        """How the groups differ in the outputs."""

    def quality(self, outputs: AnyArray, rows: HeldOut) -> Quality:
        """How good the outputs are."""

    def review(self, quality: Quality, unadjusted: Quality, n_rows: int) -> Review:
        """What speaks against a rule of that quality on so many rows."""


def caps_for(max_odds_shift: float | str | None) -> Sequence[float | None]:
    """The caps to try, in order."""
    check_number("max_odds_shift", max_odds_shift, low=1, strict=True, also=["auto", None])
    return AUTO_CAPS if isinstance(max_odds_shift, str) else [max_odds_shift]


def tune_rules(
    make_tuner: Callable[[float | None], Tuner],
    caps: Sequence[float | None],
    standard: Sequence[Requirement],
    asked: Requirement,
) -> dict[Requirement, TunedRule]:
    """A rule for each requirement, loosest first. The first of the ``standard`` ones asks nothing.

    Each search starts from the standard rule before it. So a fit at a standard tolerance gives the rule that
    any other fit lists for it.
    """
    tuner_for = cache(make_tuner)
    requirements = sorted({*standard, asked}, key=lambda requirement: requirement.ratio - requirement.gap)
    unadjusted = tune(tuner_for(caps[0]), requirements[0])
    rules = {}
    previous = unadjusted
    n_misses = 0
    for requirement in requirements:
        if requirement in standard and n_misses >= MAX_MISSES:
            rules[requirement] = previous
            continue
        tuned = tune(previous.tuner, requirement, previous)
        looser_caps = caps[caps.index(tuned.tuner.cap) + 1 :]
        if looser_caps and tuned is not previous and tuned.tuner.cap_may_cost(tuned):
            tuned = _loosen_cap(tuned, unadjusted, requirement, tuner_for, looser_caps)
        rules[requirement] = tuned
        if requirement in standard:
            previous = tuned
            n_misses = 0 if tuned.meets(requirement) else n_misses + 1

    # Where real outputs follow the multipliers badly, a search can stop short though a stricter one did not.
    stricter = previous
    for requirement in reversed(requirements):
        if not rules[requirement].meets(requirement) and stricter.meets(requirement):
            rules[requirement] = stricter
        if requirement in standard:
            stricter = rules[requirement]
    return rules


def tune(tuner: Tuner, requirement: Requirement, start: TunedRule | None = None) -> TunedRule:
    """The tuner's rule for the requirement. It is ``start``, a rule for a looser one, if that will do."""
    first = tuner.search.unadjusted() if start is None else start.solution
    solution = tuner.search.solve(requirement, first)
    if start is not None and solution is first:
        return start
    return tuner.finish(requirement, solution)


def _loosen_cap(
    tuned: TunedRule,
    unadjusted: TunedRule,
    requirement: Requirement,
    tuner_for: Callable[[float | None], Tuner],
    looser_caps: Sequence[float | None],
) -> TunedRule:
    """The first rule, as the cap is loosened, that is nearly as good as the one under the loosest."""
    held = tuned.tuner.held

    def quality_of(candidate: TunedRule) -> Quality:
        return candidate.tuner.quality(candidate.tuner.outputs(candidate.rule, held.predictions), held)

    baseline = quality_of(unadjusted)
    loosest = tune(tuner_for(looser_caps[-1]), requirement)
    best = quality_of(loosest)
    if loosest.tuner.review(best, baseline, len(held.rows)) != Review():
        return tuned

    def is_good_enough(candidate: TunedRule) -> bool:
        quality = quality_of(candidate)
        if candidate.tuner.review(quality, baseline, len(held.rows)).refusal:
            return False
        if candidate.meets(requirement) != loosest.meets(requirement):
            return candidate.meets(requirement)
        return best.accuracy - quality.accuracy < MAX_CAP_COST

    for cap in looser_caps:
        if is_good_enough(tuned):
            break
        tuned = loosest if cap == looser_caps[-1] else tune(tuner_for(cap), requirement)
    return tuned
