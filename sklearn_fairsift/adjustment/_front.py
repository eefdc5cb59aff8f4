"""The front of an adjuster: a rule for each of a range of tolerances, of which the estimator uses one."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data import Floats, Label
from .._saving import Saved
from .._stats import Estimate, Requirement
from .._validation import check_share, warn
from ..exceptions import CollapseWarning, SmallCellWarning, ToleranceError
from ._review import Review

#: The figures that only decide the status.
HIDDEN_FIGURES = ["low", "high", "bound"]
#: Tolerances that are nearer than this are the same.
ROUNDING = 1e-12


def check_requirement(max_gap: float | None, min_ratio: float | None) -> Requirement:
    """What the parameters ask for. ``min_ratio`` replaces ``max_gap``."""
    if min_ratio is None:
        return Requirement(max_gap=check_share("max_gap", max_gap))
    return Requirement(min_ratio=check_share("min_ratio", min_ratio))


def tolerance_of(requirement: Requirement) -> float:
    return requirement.gap if requirement.min_ratio is None else requirement.ratio


@dataclass(frozen=True)
class Front(Saved, kind="tolerance_front"):
    """A rule, a row of figures and a review for each tolerance, loosest first.

    The figures ``low``, ``high`` and ``bound`` are those of an ``Estimate`` of the gap or the ratio. Where a
    rate is missing, the bound is one that no tolerance meets.
    """

    #: Maps of ``_maps._adjustment``, all of one kind.
    rules: list[Any]
    figures: dict[str, Floats]
    by_ratio: bool
    reviews: list[Review]

    @property
    def parameter(self) -> str:
        return "min_ratio" if self.by_ratio else "max_gap"

    @property
    def limited(self) -> str:
        """The figure that the tolerance limits."""
        return "ratio" if self.by_ratio else "gap"

    @property
    def sign(self) -> int:
        """A tolerance, or a figure, times this is higher where it is stricter."""
        return 1 if self.by_ratio else -1

    def row(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.figures.items()}

    def index(self, tolerance: float) -> int:
        return int(np.abs(self.figures["tolerance"] - tolerance).argmin())

    def status(self, index: int, tolerance: float) -> str | None:
        """As an audit would judge that row's rule by a tolerance."""
        row = self.row(index)
        estimate = Estimate(interval=(row["low"], row["high"]), bound=row["bound"])
        if self.by_ratio:
            return Requirement(min_ratio=tolerance).ratio_status(estimate)
        return Requirement(max_gap=tolerance).gap_status(estimate)

    def including(self, tolerance: float) -> Self:
        """With a rule for this tolerance, which is interpolated between its two neighbours."""
        strictness = self.sign * self.figures["tolerance"]
        asked = self.sign * tolerance
        if np.abs(strictness - asked).min() < ROUNDING:
            return self
        if len(self.rules) == 1:
            raise ValueError("This model was saved with one rule. Set the tolerance and fit it again.")
        place = int(strictness.searchsorted(asked))
        stricter = min(place, len(strictness) - 1)
        looser = stricter - 1
        # Tolerances that the unadjusted model meets all have the same rule.
        start = np.fmax(strictness[looser], self.sign * self.figures[self.limited][0])
        span = strictness[stricter] - start
        share = float(np.clip((asked - start) / span, 0, 1)) if span > 0 else 1.0

        first = self.row(looser)
        second = self.row(stricter)
        row = {name: first[name] + share * (second[name] - first[name]) for name in first}
        row["tolerance"] = tolerance
        review = self.reviews[stricter if share > 0 else looser]
        if 0 < share < 1:  # nobody measured this rule, so it passes only if both of its neighbours would
            row["bound"] = self._worst_limit(first, second)
            review = replace(review, refusal=review.refusal or self.reviews[looser].refusal)
        rule = self.rules[looser].towards(self.rules[stricter], share)
        return replace(
            self,
            rules=[*self.rules[:place], rule, *self.rules[place:]],
            figures={name: np.insert(values, place, row[name]) for name, values in self.figures.items()},
            reviews=[*self.reviews[:place], review, *self.reviews[place:]],
        )

    def _worst_limit(self, *rows: dict[str, float]) -> float:
        """The lowest ratio, or the largest gap, that any of those rows' intervals and bounds allow."""
        if self.by_ratio:
            return np.fmin.reduce([row[name] for row in rows for name in ("low", "bound")])
        return np.fmax.reduce([row[name] for row in rows for name in ("high", "bound")])

    def to_frame(self, chosen: int, *, has_groups: bool) -> pd.DataFrame:
        """A row for each distinct rule: its loosest tolerance, or the chosen one."""
        frame = pd.DataFrame(self.figures).drop(columns=HIDDEN_FIGURES)
        measured = frame.columns.drop("tolerance").tolist()
        rule_codes = frame.groupby(measured, dropna=False, sort=False).ngroup()
        is_adjusted = (rule_codes > 0) | (len(frame) == 1)
        frame["status"] = [
            self.status(index, tolerance) if has_groups and is_adjusted[index] else None
            for index, tolerance in enumerate(frame["tolerance"])
        ]
        frame["chosen"] = frame.index == chosen
        is_listed = frame["chosen"] | (~rule_codes.duplicated() & (rule_codes != rule_codes[chosen]))
        return frame[is_listed].reset_index(drop=True)

    def miss_message(self, index: int, tolerance: float) -> str:
        """Why a row's rule fails the tolerance, and the nearest tolerance that does not."""
        row = self.row(index)
        review = self.reviews[index]
        interval = f"95% interval {row['low']:.3f} to {row['high']:.3f}"
        found = f"a {self.limited} of {row[self.limited]:.3f} ({interval})"
        if review.widest_pair:
            found += f", between {review.widest_pair}"
        # A tolerance is in reach if it allows what its own rule, or a looser one's, was found to have.
        reached = np.fmin(self.sign * self.figures[self.limited], self.sign * self.figures["tolerance"])
        nearest = abs(np.floor(100 * np.nanmax(reached) + 1e-9) / 100)
        sentences = [
            f"{self.parameter}={tolerance:g} is missed: on rows that did not tune it, the nearest rule has "
            f"{found}. The nearest tolerance that can be reached is about {self.parameter}={nearest:g}.",
            review.small_cell,
            review.obstacles,
        ]
        return " ".join(filter(None, sentences))


class FrontMixin:
    """For an adjuster that keeps a front: ``front_``, ``with_tolerance``, and the attributes of its rule."""

    groups_: list[Label]

    @property
    def front_(self) -> pd.DataFrame:
        """What each tolerance costs, from the unadjusted model to the strictest rule.

        ``tolerance`` is a value of ``max_gap``, or of ``min_ratio`` if that was given, and ``chosen`` marks
        the fitted rule. Tolerances that give one rule share a row. Every figure is measured as ``gap_`` is.
        The unadjusted model, in the first row, has no ``status``.
        """
        check_is_fitted(self)
        return self._front.to_frame(self._chosen, has_groups=bool(self.groups_))

    def with_tolerance(self: Any, tolerance: float) -> Any:
        """Get the model for another tolerance, without fitting again.

        Parameters
        ----------
        tolerance : float
            A value of ``max_gap``, or of ``min_ratio`` if that was given. Between two tolerances that ``fit``
            solved for, the rule and its figures are interpolated. Beyond the last, it is the last rule.

        Returns
        -------
        estimator
            A fitted copy with that tolerance. It shares the folds' models with this one.

        Raises
        ------
        ToleranceError
            Wherever ``fit`` would raise it for that tolerance.
        """
        self._require_groups("with_tolerance")
        if getattr(self, "confidence", None) is not None:
            raise ValueError(
                "With confidence, only the fitted rule is guaranteed. Set the tolerance and refit."
            )
        if self._is_retrained:
            raise ValueError("With strategy='retrain', each tolerance needs its own model. Set it and refit.")
        tolerance = check_share("tolerance", tolerance)
        front = self._front.including(tolerance)
        other = copy.copy(self).set_params(**{front.parameter: tolerance})
        other._use_rule(front, front.index(tolerance), tolerance)
        return other

    #: Whether the one model is the result, and the rule only its threshold.
    _is_retrained = False

    @property
    def _rule(self) -> Any:
        return self._front.rules[self._chosen]

    def _use_rule(self, front: Front, index: int, tolerance: float) -> None:
        """Make a row of the front the fitted rule, unless it misses the tolerance or is refused."""
        status = front.status(index, tolerance) if self.groups_ else None
        review = front.reviews[index]
        if status == "fail":
            raise ToleranceError(front.miss_message(index, tolerance))
        if review.refusal:
            raise ToleranceError(review.refusal)
        if review.collapse:
            warn(review.collapse, CollapseWarning)
        if review.small_cell:
            warn(review.small_cell, SmallCellWarning)
        row = front.row(index)
        self._front = front
        self._chosen = index
        self.gap_ = row["gap"]
        self.ratio_ = row["ratio"]
        self.gap_interval_ = (row["gap_low"], row["gap_high"])
        self.status_ = status
