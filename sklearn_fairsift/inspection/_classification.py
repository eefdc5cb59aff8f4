"""The findings about a classifier's decisions."""

from typing import Any

import numpy as np
import pandas as pd

from .._criteria import (
    CONSTRAINTS,
    FALSE_POSITIVE_RATE,
    Criterion,
    choose_criterion,
    favourable_class,
    positive_class,
)
from .._data import SMALL_CELL, Floats
from .._stats import (
    RATE_KINDS,
    ContingencyTable,
    Disparity,
    RateDefinitions,
    adjusted_rates,
    chance_gap,
    divide_or_nan,
)
from .._validation import check_share
from ._outcomes import Outcomes, Question
from ._reading import read_scores
from ._scores import calibration_table, check_direction, score_columns, score_cut, threshold_table
from ._views import Judgement, Measured, ratio_columns, stacked, with_limits, worst_figures


class ClassifierAudit:
    """The task of decisions. It measures each kind of rate of each class, in the order of ``RATE_KINDS``."""

    outcome_name = "selection_rate"

    def __init__(self, outcomes: Outcomes, question: Question, y_score: Any, is_models: bool) -> None:
        check_share("tolerance", question.requirement.gap)
        self.question, self.classes = question, outcomes.classes or []
        self.has_labels, n_classes = outcomes.true is not None, len(self.classes)
        self.criterion = choose_criterion(question.constraint, has_labels=self.has_labels)
        self.kinds = RATE_KINDS[: None if self.has_labels else 1]
        self.measures = RateDefinitions.named(self.kinds, np.arange(n_classes), n_classes)
        if question.requirement.min_ratio is not None or self.criterion.needs_pos_label:
            needed_by = self.criterion.name if self.criterion.needs_pos_label else "min_ratio"
            positive_class(self.classes, question.pos_label, needed_by)
        favourable = favourable_class(self.classes, question.pos_label)
        self.is_favourable = favourable is not None
        self.positive = self._widest_class(outcomes) if favourable is None else favourable
        self.gap_measures = self._measures_of(self.criterion, self.positive)
        self.ratio_measures = [self.positive] * self.is_favourable
        self.scores = None
        if y_score is not None:
            self.scores = read_scores(y_score, outcomes, self.positive, self.is_favourable)
            if not is_models:
                check_direction(self.scores, outcomes, self.positive)

    def measure(self, outcomes: Outcomes) -> Measured:
        exclusion, controls = self.question.exclusion, outcomes.controls
        raw = Disparity.from_table(
            outcomes.tally(),
            self.measures,
            exclusion,
            assume_group_only=self.question.assume_group_only,
            with_bounds=self.question.needs_bounds,
        )
        if controls is None:
            return Measured(raw)
        return Measured(raw, adjusted_rates(outcomes.rows(), self.measures, controls, exclusion))

    def outcome(self, outcomes: Outcomes, measure: int | None = None) -> tuple[Any, Floats]:
        kind, c = self.measures.names[self.positive if measure is None else measure]
        scope = 1 if kind == "selection_rate" else (outcomes.true == c) == (kind == "tpr")
        return scope, (outcomes.predicted == c) * 1.0

    def name(self, measure: int) -> tuple[str, Any]:
        kind, c = self.measures.names[measure]
        return kind, self.classes[c]

    def tables(self, judgement: Judgement) -> tuple[pd.DataFrame, dict[Any, pd.DataFrame]]:
        n_classes, n_groups = len(self.classes), len(judgement.index)
        columns = self._columns(judgement).items()
        whole = pd.DataFrame({name: np.broadcast_to(x, (n_classes, n_groups)).ravel() for name, x in columns})
        tables = [
            whole[c * n_groups : (c + 1) * n_groups].set_axis(judgement.index) for c in range(n_classes)
        ]
        if adjusted := judgement.measured.adjusted:
            for c, table in enumerate(tables):
                ratios = adjusted.disparity.only([c]), judgement.reference, n_groups
                tables[c] = table.assign(**ratio_columns("adjusted_impact_ratio", *ratios))
        if self.scores is not None:
            scored = score_columns(judgement.outcomes, self.scores, self.positive)
            tables[self.positive] = tables[self.positive].assign(**scored)
        return tables[self.positive], dict(zip(self.classes, tables, strict=True))

    def findings(self, outcomes: Outcomes, judgements: list[Judgement], rng: Any) -> dict[str, Any]:
        gaps = {}
        for criterion in CONSTRAINTS.values():
            is_shown = criterion != FALSE_POSITIVE_RATE and (
                self.is_favourable or not criterion.needs_pos_label
            )
            if criterion == self.criterion:
                gaps[criterion.name] = worst_figures("gap", [each.gap for each in judgements])
            elif is_shown and (self.has_labels or not criterion.needs_labels):
                measures = self._measures_of(criterion, self.positive)
                gaps[criterion.name] = worst_figures(
                    "gap", [each.only(measures).gap() for each in judgements]
                )
        table = pd.DataFrame(gaps.values(), pd.Index(list(gaps), name="constraint"))
        found = {
            "task": "classification",
            "constraint": self.criterion.name,
            "pos_label": self.classes[self.positive],
            "has_favourable_class": self.is_favourable,
            "gaps": table.rename(columns={"gap_low": "low", "gap_high": "high"}),
        }
        if any(each.gap.pair for each in judgements):
            own = [
                each.measured.adjusted.own if each.measured.adjusted else each.measured.raw
                for each in judgements
            ]
            found["chance_gap"] = chance_gap([each.only(self.gap_measures).compared[0] for each in own], rng)
        if self.has_labels:
            found |= _overall(outcomes)
        return found | (
            {} if self.scores is None else self._score_findings(outcomes, judgements, self.scores)
        )

    def _measures_of(self, criterion: Criterion, positive: int) -> list[int]:
        """Two classes mirror each other, so only the positive one's rates are listed."""
        n_classes = len(self.classes)
        classes = [positive] if criterion.positive_only or n_classes <= 2 else np.arange(n_classes)
        return (
            np.add.outer([RATE_KINDS.index(kind) * n_classes for kind in criterion.rates], classes)
            .ravel()
            .tolist()
        )

    def _widest_class(self, outcomes: Outcomes) -> int:
        """The class to show where none is favourable: the last of two, or else the one that sets the gap."""
        last = len(self.classes) - 1
        if last < 2:
            return last
        tally = outcomes.by(outcomes.sample.groups.compared(self.question.intersectional)[0]).tally()
        measures = RateDefinitions.from_criterion(self.criterion, self.classes)
        widest = Disparity.from_table(tally, measures, self.question.exclusion, with_bounds=False).observed()
        return last if widest is None else measures.names[widest.row][1]

    def _columns(self, judgement: Judgement) -> dict[str, Any]:
        """The columns of all the classes' tables, each of shape (classes, groups) or (groups,)."""
        raw, adjusted, tally = judgement.measured.raw, judgement.measured.adjusted, judgement.outcomes.tally()
        n_classes, is_whole = len(self.classes), tally.probabilities is None

        def by_kind(figures: Any) -> Any:
            return np.reshape(figures, (-1, n_classes, tally.n_groups))

        def as_count(figures: Floats) -> Any:
            return figures.round().astype(np.intp) if is_whole else figures

        def rate_columns(names: list[str], disparity: Disparity) -> dict[str, Any]:
            figures = zip(
                names, *map(by_kind, (disparity.estimates[0].values, *disparity.limits())), strict=True
            )
            return {key: value for each in figures for key, value in with_limits(*each).items()}

        counts, rates = by_kind(raw.estimates[0].counts), rate_columns(list(self.kinds), raw)
        columns = {"count": as_count(counts[0])}
        if tally.frequencies.is_weighted:
            columns["weight"] = tally.loadings.T @ tally.frequencies.weights
        if self.has_labels:
            right = tally.with_outputs(tally.outputs == tally.classes, 2)
            hits, totals = right.rate_sums(
                RateDefinitions.overall(np.array([[0.0, 1.0]])), tally.frequencies.weights
            )
            columns |= {"positives": as_count(counts[1]), "negatives": as_count(counts[2])}
            columns["accuracy"] = divide_or_nan(
                *(x if is_whole else x @ tally.unmixing.T for x in (hits, totals))
            ).clip(0, 1)
            columns["balanced_accuracy"] = (rates["tpr"] + 1 - rates["fpr"]) / 2
        selected = tally.rate_sums(RateDefinitions.overall(np.eye(n_classes)), tally.frequencies.counts)[0]
        columns["selected"] = as_count(selected if is_whole else counts[0] * rates["selection_rate"])
        columns |= rates | with_limits(
            "impact_ratio", *raw.only(np.arange(n_classes)).ratios(judgement.reference)
        )
        if self.has_labels:
            columns |= _predictive_values(tally)
        if adjusted is not None:
            columns |= rate_columns([f"adjusted_{kind}" for kind in self.kinds], adjusted.own)
            columns["unmatched"] = as_count(adjusted.unmatched)
        return columns | {"small": counts.min(axis=0) < SMALL_CELL}

    def _score_findings(
        self, outcomes: Outcomes, judgements: list[Judgement], scores: Floats
    ) -> dict[str, Any]:
        cut = score_cut(scores, outcomes.predicted == self.positive)
        bins = {
            each.groups.names[0]: calibration_table(each.outcomes, scores, self.positive)
            for each in judgements
        }
        return {
            "calibration": None if any(table is None for table in bins.values()) else stacked(bins),
            "by_threshold": threshold_table(judgements, scores, self.positive, self.criterion, cut),
            "_score_cut": cut,
        }


def _predictive_values(tally: ContingencyTable) -> dict[str, Floats]:
    """Of the rows that are given a class, the share that are of it. Of the rest, the share that are not."""
    n_classes = tally.shape[1]
    measures = RateDefinitions.named(["tpr", "fpr"], np.arange(n_classes), n_classes)
    disparity = Disparity.from_table(tally.transposed(), measures, with_bounds=False)
    given, others = np.split(np.array([disparity.estimates[0].values, *disparity.limits()]), 2, axis=1)
    return with_limits("precision", *given) | with_limits("npv", *(1 - others[[0, 2, 1]]))


def _overall(outcomes: Outcomes) -> dict[str, float]:
    """Figures over all the rows, whether or not their group is known."""
    key, n_classes = 2 * outcomes.true + (outcomes.true == outcomes.predicted), len(outcomes.sample.classes)
    wrong, right = np.bincount(key, outcomes.frequencies.weights, minlength=2 * n_classes).reshape(-1, 2).T
    sizes = wrong + right
    return {
        "accuracy": float(right.sum() / sizes.sum()),
        "balanced_accuracy": float(np.nanmean(divide_or_nan(right, sizes))),
        "majority_rate": float(sizes.max() / sizes.sum()),
    }
