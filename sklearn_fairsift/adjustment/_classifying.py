"""What the two classifiers share: their parameters, the course of a fit, and ``confidence``."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator

from .._base import CheckedClassifierMixin, atomic_fit
from .._criteria import Criterion, choose_criterion, favourable_class
from .._data import Floats, Sample, class_weights
from .._learning._crossfit import places_of
from .._learning._evidence import Evidence
from .._learning._folds import hold_out
from .._stats import Measures, Requirement
from .._validation import check_number, check_option, check_share, draw_seed, listing, warn
from ._front import Front, Trial, trace
from ._held_out import HeldOut, held_out
from ._tolerant import TolerantAdjuster
from ._tuning import Tuner

#: The share of the rows that tests the rule, under ``confidence``.
_TEST_SHARE = 0.4
#: A test passes about four times in five when its margin is this share of the tolerance. The rest is taken up
#: by the errors of the fit and of the test's own rates.
_AFFORDABLE_MARGIN = 0.45


class AdjustedClassifier(CheckedClassifierMixin, TolerantAdjuster):
    """Base of the classifiers. A subclass says which kind of rule it tunes."""

    constraint: str | None
    min_ratio: float | None
    max_odds_shift: float | None
    intersectional: bool
    confidence: float | None
    class_weight: Any
    pos_label: Any

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        clusters: Any = None,
        **params: Any,
    ) -> Self:
        """Cross-fit the models, find the rule, and measure it on rows that did not tune it.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features), or list of str
            The rows. Sparse ones, and texts, need an ``estimator`` that takes them.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the models, the accuracy and the rates. Only their proportions count.
        sensitive_features : array-like or DataFrame, default=None
            The groups, if they are not ``sensitive_columns``.
        group_probabilities : DataFrame or array-like of shape (n_samples, n_groups), default=None
            In place of the groups, each row's probability of each, as from names and addresses.
        clusters : array-like of shape (n_samples,), default=None
            An ID that dependent rows share, such as the person. No split parts a cluster, and the intervals
            allow for them.
        **params : dict
            ``groups`` for ``cv``, and arguments for the ``fit`` of ``estimator``, such as ``eval_set``. Under
            metadata routing, each goes to whichever of the two requests it.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ToleranceError
            If the held-out rows show that the tolerance is missed.
        """
        requirement = self._check_parameters()
        own = {"sensitive_features": sensitive_features, "group_probabilities": group_probabilities}
        own |= {"sample_weight": sample_weight, "clusters": clusters}
        sample, routed = self._read_fit(X, y, own, params, overlapping=not self.intersectional)
        if isinstance(y, np.ndarray) and y.ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning
            )
        self._read_classes(sample)
        measures = Measures.of(self._criterion, self.classes_.tolist(), self.pos_label)
        rng, kept_out = np.random.default_rng(draw_seed(self.random_state)), np.empty(0, dtype=np.intp)
        if self.confidence is not None:
            if not sample.groups.labels or group_probabilities is not None:
                raise ValueError(
                    "confidence needs known groups: pass sensitive_columns or sensitive_features."
                )
            kept_out = hold_out(sample.cells.codes, sample.cv_groups, _TEST_SHARE, rng)[1]
        y, by_class = self.classes_[sample.labels], self._criterion.needs_labels
        held = self._cross_fit(sample, y, routed, rng, by_class=by_class, kept_out=kept_out)
        tuner = self._tuner(held, self._evidence(held.sample, measures))
        if self.confidence is None:
            self._tune(tuner, measures, requirement)
        else:
            tested = sample.take(kept_out)
            outcomes, joint = self._predict_models(tested.X)
            rows = held_out(
                tested, None, self._for_rule(outcomes), joint, np.zeros(len(tested), dtype=np.intp)
            )
            self._front, trials = trace(tuner, self._judge(rows.sample, measures), requirement, rows)
            self._choose(self._confirmed(trials, requirement, len(sample)))
        self._review(tuner.held)
        return self

    def _tuner(self, held: HeldOut, evidence: Evidence) -> Tuner:
        raise NotImplementedError

    def _review(self, held: HeldOut) -> None:
        """Refuse, or warn of, a chosen rule that is fair and not what the user wanted."""
        raise NotImplementedError

    def _for_rule(self, outcomes: Any) -> Any:
        """The outcomes as the rule takes them."""
        return outcomes

    @property
    def _criterion(self) -> Criterion:
        criterion = choose_criterion(self.constraint, min_ratio=self.min_ratio)
        return replace(criterion, by_ratio=self.min_ratio is not None)

    @property
    def _explained(self) -> int:
        """Of two classes, the one whose probability ``explain`` shows."""
        favourable = favourable_class(self.classes_.tolist(), self.pos_label)
        return 1 if favourable is None else favourable

    def _check_parameters(self) -> Requirement:
        check_option("intersectional", self.intersectional, (True, False))
        check_number("confidence", self.confidence, low=0.5, high=1, also=[None])
        check_number("max_odds_shift", self.max_odds_shift, low=1, strict=True, also=[None])
        if self.min_ratio is None:
            return Requirement(check_share("max_gap", self.max_gap))
        return Requirement(min_ratio=check_share("min_ratio", self.min_ratio))

    def _read_classes(self, sample: Sample) -> None:
        self.classes_, totals = sample.classes, sample.class_totals
        if np.count_nonzero(totals) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_[totals.argmax()]!r}. Pass rows of at least two."
            )
        if isinstance(self.estimator, FrozenEstimator) and hasattr(self.estimator, "classes_"):
            places = places_of(self.estimator.classes_, self.classes_)
            if absent := np.delete(self.classes_, places).tolist():
                raise ValueError(
                    f"y has {listing(absent)}, which the frozen model never predicts. Drop those rows."
                )
        self._class_worth(sample)

    def _class_worth(self, sample: Sample) -> Floats | None:
        """``class_weight`` as an array, with a mean of 1 over the rows."""
        if self.class_weight is None:
            return None
        totals = sample.class_totals
        worth = class_weights(self.class_weight, self.classes_.tolist(), totals) * (totals > 0)
        return worth / np.average(worth, weights=totals)

    def _confirmed(self, trials: list[Trial], requirement: Requirement, n_rows: int) -> int:
        """The last rule to pass, when they are tested from the strictest to the one asked for until a miss.

        An order fixed beforehand needs no correction: any wrong pass requires passing the first unfair rule.
        """
        assert self.confidence is not None
        front: Front = self._front
        value, confirmed = requirement.ratio if front.by_ratio else requirement.gap, None
        for index in reversed(range(front.index(value), len(trials))):
            disparity = replace(trials[index].disparity, tail=1 - self.confidence)
            if disparity.status(requirement) == "pass":
                confirmed = index
            elif confirmed is not None or np.isfinite(front.figures["ratio"][index]):  # or it selects nobody
                break
        if confirmed is not None:
            return confirmed
        found = disparity.ratio() if front.by_ratio else disparity.gap()
        margin = found.value - found.interval[0] if front.by_ratio else found.interval[1] - found.value
        room, sizes = 1 - value if front.by_ratio else value, disparity.estimates[0].sizes
        remedy = "No number of rows can show that: loosen the tolerance."
        if room > 0 and np.isfinite(margin):
            factor = max((margin / (_AFFORDABLE_MARGIN * room)) ** 2, 1.5)
            remedy = (
                f"It would need about {float(f'{factor * n_rows:.2g}'):,.0f} rows, or a looser tolerance."
            )
            if disparity.status(requirement) == "fail":
                remedy += " More rows may not be enough, since the rule misses by more than chance."
        raise ValueError(
            f"{n_rows:,} rows cannot show that {self._tolerance_name}={value:g} holds with confidence="
            f"{self.confidence:g}. The strictest rule has {found.value:.3f} on the test rows, give or take "
            f"{margin:.3f}, and one rate rests on {sizes[~disparity.excused].min():.0f} of them. {remedy}"
        )
