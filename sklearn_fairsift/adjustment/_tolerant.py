"""What the adjusters with a tolerance share: the front, the verdict on the chosen rule, and ``explain``."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data import UNKNOWN, Sample
from .._learning._evidence import Evidence
from .._stats import Measures, Requirement
from .._validation import check_share, warn
from ..exceptions import CollapseWarning, ToleranceError
from ._base import Adjuster
from ._front import Trial, trace
from ._tuning import Tuner

#: A score that keeps less than this share of its model's skill has been scrambled, if it had this much.
_SKILL_KEPT, _SOME_SKILL = 2 / 3, 0.1


class TolerantAdjuster(Adjuster):
    """Base of the estimators that keep a rule for each of a range of tolerances, and use one."""

    max_gap: float | None

    @property
    def front_(self) -> pd.DataFrame:
        """What each tolerance costs, from the unadjusted model to the strictest rule.

        ``tolerance`` is a value of ``max_gap``, or of ``min_ratio`` if that was given, and ``chosen`` marks
        the fitted rule. Every figure is from rows that tuned neither the models nor that rule.
        """
        check_is_fitted(self)
        front, rows = self._front, np.arange(len(self._front.rules))
        shown = {
            name: values for name, values in front.figures.items() if name not in ("low", "high", "bound")
        }
        statuses = [front.status(row) if self.groups_ else None for row in rows.tolist()]
        return pd.DataFrame(shown).assign(status=statuses, chosen=rows == self._chosen)

    def with_tolerance(self, tolerance: float) -> Self:
        """Get the model for another tolerance, without fitting again.

        Parameters
        ----------
        tolerance : float
            A value of ``max_gap``, or of ``min_ratio`` if that was given. Between two rows of ``front_``,
            the rule and its figures are interpolated. Beyond the last row, it is that row's rule.

        Returns
        -------
        estimator
            A fitted copy with that tolerance. It shares the folds' models with this one.

        Raises
        ------
        ToleranceError
            If the held-out rows show that the tolerance is missed.
        """
        self._require_groups("with_tolerance")
        if getattr(self, "confidence", None) is not None:
            raise ValueError(
                "With confidence, only the fitted rule is guaranteed. Set the tolerance and refit."
            )
        other = copy.copy(self).set_params(**{self._tolerance_name: check_share("tolerance", tolerance)})
        other._front = self._front.including(tolerance)
        other._choose(other._front.index(tolerance))
        other._refuse_if_missed()
        return other

    @property
    def _rule(self) -> Any:
        return self._front.rules[self._chosen]

    @property
    def _tolerance_name(self) -> str:
        return "min_ratio" if self._front.by_ratio else "max_gap"

    def _evidence(self, sample: Sample, measures: Measures) -> Evidence:
        return Evidence.of(sample, self._attributes(sample.groups), measures)

    def _judge(self, sample: Sample, measures: Measures) -> Evidence:
        """As in an audit, a column that is known on more rows than the intersections is also judged alone."""
        attributes, n_unknown = self._attributes(sample.groups), np.sum(sample.groups.codes == UNKNOWN)
        if len(attributes) == 1:
            attributes += tuple(
                own for own in sample.groups.attributes if np.sum(own.codes == UNKNOWN) < n_unknown
            )
        return Evidence.of(sample, attributes, measures)

    def _tune(self, tuner: Tuner, measures: Measures, requirement: Requirement) -> None:
        """Find the front, and use the rule for the requirement, unless its trial shows that it misses."""
        evidence = self._judge(tuner.held.sample, measures)
        self._front, trials = trace(tuner, evidence, requirement)
        self._choose(self._front.index(requirement.ratio if self._front.by_ratio else requirement.gap))
        self._refuse_if_missed(trials[self._chosen], evidence)

    def _choose(self, index: int) -> None:
        row, self._chosen = self._front.row(index), index
        self.gap_, self.ratio_, self.gap_interval_ = (
            row["gap"],
            row["ratio"],
            (row["gap_low"], row["gap_high"]),
        )
        self.status_ = (
            self._front.status(index, getattr(self, self._tolerance_name)) if self.groups_ else None
        )

    def _refuse_if_missed(self, trial: Trial | None = None, evidence: Evidence | None = None) -> None:
        if self.status_ != "fail":
            return
        front, name, row = self._front, self._tolerance_name, self._front.row(self._chosen)
        figure, sign = ("ratio", -1) if front.by_ratio else ("gap", 1)
        found = f"a {figure} of {row[figure]:.3f} (95% interval {row['low']:.3f} to {row['high']:.3f})"
        if trial is not None and evidence is not None:
            found += f", between {evidence.widest(trial.disparity)}"
        # A tolerance is in reach if it allows what its own rule, or a looser one's, was found to have.
        reached = np.fmax(sign * front.figures[figure], sign * front.figures["tolerance"])
        nearest = sign * np.ceil(100 * np.nanmin(reached) - 1e-9) / 100
        raise ToleranceError(
            f"{name}={getattr(self, name):g} is missed: on rows that did not tune it, the nearest rule has "
            f"{found}. The nearest tolerance that can be reached is about {name}={abs(nearest):g}. "
            + " ".join(self._obstacles(trial, evidence))
        )

    def _obstacles(self, trial: Trial | None, evidence: Evidence | None) -> list[str]:
        """What stands between this estimator's rules and a stricter tolerance."""
        found = []
        if trial is not None and trial.is_unstable:
            found.append(
                "The model gives too few distinct predictions for a threshold to be set between them."
            )
        if evidence is not None and len(evidence.attributes) > len(self._levels):
            found.append(
                "The rule is tuned on the rows whose groups are all known, and each column is also judged "
                "alone, wherever it is known. intersectional=False tunes it for those comparisons."
            )
        if (cap := getattr(self, "max_odds_shift", None)) is not None:
            found.append(f"max_odds_shift={cap:g} limits how far a row may be moved: raise it, or pass None.")
        if self.group_columns is not None and not self._reads_groups:
            found.append("The rule may infer the group only from group_columns: add columns to it.")
        if self._reads_groups:
            found.append(
                "A rule that reads the group treats rows with equal predictions alike, and a smaller gap may "
                "need random decisions. The blind rule of filter_input=True can come closer."
            )
        else:
            found.append(
                "A blind rule can move a group only as far as the other columns reveal it: "
                "filter_input=False lets it read sensitive_columns."
            )
        return found

    def _warn_if_scrambled(self, name: str, skills: Any) -> None:
        """Say so if a blind score has lost much of its model's skill. ``skills`` has one for each rule."""
        if (
            not self._reads_groups
            and skills[0] > _SOME_SKILL
            and skills[self._chosen] < _SKILL_KEPT * skills[0]
        ):
            before, after = self._front.figures[name][[0, self._chosen]]
            warn(
                f"The tolerance lowers {name} from {before:.2f} to {after:.2f} on held-out rows. Where the "
                "other columns say little about the group beyond the prediction itself, a blind rule can "
                "bring the groups together only by scrambling it. filter_input=False lets the rule read the "
                "group, and front_ shows what looser tolerances cost.",
                CollapseWarning,
            )
