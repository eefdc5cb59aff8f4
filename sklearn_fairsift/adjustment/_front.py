"""The rules for a range of tolerances, each measured on rows that did not tune it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data import Cells, Codes
from .._learning._evidence import Evidence
from .._learning._folds import deal_folds
from .._learning._search import Rule, Search
from .._saving import Saved
from .._stats import Disparity, Estimate, Requirement, ratio_of
from ._held_out import HeldOut
from ._serving import in_blocks
from ._tuning import Tuner

#: Once this many tolerances in a row are missed, stricter ones are out of reach too.
_MOST_MISSES = 2
#: The rule is tuned again without each of this many parts of the rows.
_N_PARTS = 3
#: An output's share may differ between folds by this much, and this much over the root of a fold's rows.
_FOLD_SPREAD, _FOLD_NOISE = 0.05, 2.0


@dataclass(frozen=True)
class Front(Saved, kind="tolerance_front"):
    """A rule and a row of figures for each tolerance, loosest first.

    ``low``, ``high`` and ``bound`` are those of an ``Estimate`` of what the tolerance limits, with a bound
    that no tolerance meets where a rate is missing.
    """

    rules: list[Any]
    figures: dict[str, NDArray[Any]]
    by_ratio: bool = False

    def requirement(self, tolerance: float) -> Requirement:
        return Requirement(min_ratio=tolerance) if self.by_ratio else Requirement(tolerance)

    def row(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.figures.items()}

    def index(self, tolerance: float) -> int:
        return int(np.abs(self.figures["tolerance"] - tolerance).argmin())

    def status(self, index: int, tolerance: float | None = None) -> str | None:
        """As an audit would judge that row's rule, by its own tolerance or another."""
        row = self.row(index)
        estimate = Estimate(interval=(row["low"], row["high"]), bound=row["bound"])
        requirement = self.requirement(row["tolerance"] if tolerance is None else tolerance)
        return requirement.ratio_status(estimate) or requirement.gap_status(estimate)

    def including(self, tolerance: float) -> Self:
        """With a rule for this tolerance, and its figures, between those of its two neighbours."""
        sign = 1 if self.by_ratio else -1
        strictness, asked = sign * self.figures["tolerance"], sign * tolerance
        if np.abs(strictness - asked).min() < 1e-12:
            return self
        if len(self.rules) == 1:
            raise ValueError("This model was saved with one rule. Set the tolerance and fit it again.")
        place = int(strictness.searchsorted(asked))
        stricter = min(place, len(strictness) - 1)
        # Tolerances that the unadjusted model meets all have the same rule.
        start = np.fmax(strictness[stricter - 1], sign * self.figures["ratio" if self.by_ratio else "gap"][0])
        span = strictness[stricter] - start
        share = float(np.clip((asked - start) / span, 0, 1)) if span > 0 else 1.0
        rule = self.rules[stricter - 1].towards(self.rules[stricter], share)
        ends = {name: values[stricter - 1 : stricter + 1] for name, values in self.figures.items()}
        row = {name: a + share * (b - a) for name, (a, b) in ends.items()} | {"tolerance": tolerance}
        if 0 < share < 1:  # nobody measured this rule, so it passes only if both of its neighbours would
            limits = np.r_[ends["low" if self.by_ratio else "high"], ends["bound"]]
            row["bound"] = np.fmin.reduce(limits) if self.by_ratio else np.fmax.reduce(limits)
        figures = {name: np.insert(values, place, row[name]) for name, values in self.figures.items()}
        return replace(self, rules=[*self.rules[:place], rule, *self.rules[place:]], figures=figures)


@dataclass(frozen=True)
class Trial:
    """A rule's map, and how good and how unequal its outputs are on the rows that judge it."""

    rule: Any
    quality: dict[str, float]
    disparity: Disparity
    is_unstable: bool = False


class Parts:
    """The held-out rows in a few parts, each of which judges the rules that are tuned without it."""

    def __init__(self, held: HeldOut) -> None:
        folds, sample = np.unique(held.folds, return_inverse=True)[1], held.sample
        self.codes = folds % _N_PARTS
        if not folds.any():
            self.codes = deal_folds(sample.cells.codes, sample.clusters, 2, np.random.default_rng(0))
        self.masks = self.codes == np.arange(self.codes.max() + 1)[:, None]
        self.inputs = [
            (held.outcomes.compress(rows, -1), held.joint.compress(rows, -1)) for rows in self.masks
        ]
        #: Where each row stands once the parts follow each other.
        self.places = np.argsort(np.argsort(self.codes, kind="stable"))

    def spread(self, outputs: Codes) -> float:
        """The most by which two parts differ in their share up to an output."""
        counts = Cells.from_codes(self.codes, outputs).sizes().cumsum(axis=1)
        return float(np.ptp(counts / counts[:, -1:], axis=0).max())


def trace(
    tuner: Tuner, evidence: Evidence, asked: Requirement, tested: HeldOut | None = None
) -> tuple[Front, list[Trial]]:
    """The front, judged on the ``tested`` rows, or else on each part by the rules tuned without it.

    ``evidence`` is of whichever rows judge it.
    """
    blank = Front([], {}, by_ratio=asked.min_ratio is not None)
    standard, value = (tuner.ratios, asked.ratio) if blank.by_ratio else (tuner.gaps, asked.gap)
    requirements = {
        key: blank.requirement(key) for key in sorted({*standard, value}, reverse=not blank.by_ratio)
    }
    trials, rows, parts, last = list[Trial](), [], Parts(tuner.held), None
    for key, rule in _solve(tuner.search, requirements, standard).items():
        if rule is not last:
            found, search, tuned = tuner.finish(requirements[key], rule)
            if tested is None:
                trial = _cross_fitted(tuner, evidence, found, search, tuned, parts)
            else:
                outputs = in_blocks(found, tested.outcomes, tested.joint)
                trial = Trial(found, tuner.quality(outputs, tested), tuner.disparity(outputs, evidence))
            row, last = trial.quality | _figures(trial.disparity, by_ratio=blank.by_ratio), rule
        trials.append(trial)
        rows.append({"tolerance": key} | row)
    figures = {name: np.array([row[name] for row in rows], dtype=np.float64) for name in rows[0]}
    return replace(blank, rules=[trial.rule for trial in trials], figures=figures), trials


def _solve(
    search: Search, requirements: dict[float, Requirement], standard: tuple[float, ...]
) -> dict[float, Rule]:
    """Each starts from the standard one before it, so a refit with another value gives its listed rule."""
    rules, start, misses = {}, search.unadjusted, 0
    for key, requirement in requirements.items():
        is_hopeless = misses >= _MOST_MISSES and key in standard
        rules[key] = start if is_hopeless else search.within(requirement, start)
        if key in standard:
            start, misses = rules[key], 0 if search.meets(requirement, rules[key]) else misses + 1
    # Where real outputs follow the prices badly, a search can stop short although a stricter one got there.
    stricter = start
    for key, requirement in reversed(requirements.items()):
        if not search.meets(requirement, rules[key]) and search.meets(requirement, stricter):
            rules[key] = stricter
        stricter = rules[key] if key in standard else stricter
    return rules


def _cross_fitted(
    tuner: Tuner,
    evidence: Evidence,
    found: Any,
    search: Search,
    rule: Rule,
    parts: Parts,
) -> Trial:
    held, masks = tuner.held, parts.masks
    pieces = [
        in_blocks(replace(found, penalty=search.without(rows, rule)), *inputs)
        for rows, inputs in zip(masks, parts.inputs, strict=True)
    ]
    outputs = np.concatenate(pieces, axis=-1).take(parts.places, axis=-1)
    quality = tuner.quality(outputs, held)
    by_chance = _FOLD_SPREAD + _FOLD_NOISE / np.sqrt(masks.sum(axis=1).min())
    if parts.spread(rule.outputs) <= parts.spread(search.unadjusted.outputs) + by_chance:
        return Trial(found, quality, tuner.disparity(outputs, evidence))
    # The rule tells the folds' models apart, as it cannot on new rows. Those may fare like any one fold.
    whole = in_blocks(found, held.outcomes, held.joint)
    each = [tuner.disparity(whole[..., rows], evidence.take(rows)) for rows in masks]
    return Trial(found, quality, max(each, key=lambda own: np.nan_to_num(own.gap().value)), is_unstable=True)


def _figures(disparity: Disparity, *, by_ratio: bool) -> dict[str, float]:
    gap = disparity.gap()
    limited = disparity.ratio() if by_ratio else gap
    return {
        "gap": gap.value,
        "gap_low": gap.interval[0],
        "gap_high": gap.interval[1],
        "ratio": ratio_of(disparity.compared[0].values),
        "low": limited.interval[0],
        "high": limited.interval[1],
        "bound": (-1 if by_ratio else 2) if limited.is_partial else limited.bound,
    }
