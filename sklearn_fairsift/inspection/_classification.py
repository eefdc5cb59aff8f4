"""How a classifier's decisions differ between groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._criteria import (
    CONSTRAINTS,
    FALSE_POSITIVE_RATE,
    Criterion,
    choose_criterion,
    favourable_class,
    positive_class,
)
from .._data import SMALL_CELL, AnyArray, Floats, Label
from .._stats import (
    RATE_KINDS,
    AdjustedRates,
    Disparity,
    RateDefinitions,
    Rates,
    adjusted_rates,
    divide_or_nan,
)
from .._validation import check_share
from ._audit_data import AuditData, with_limits
from ._contrast import Contrast
from ._options import AuditOptions


@dataclass(frozen=True, kw_only=True)
class ClassificationContrast(Contrast):
    """It estimates each kind of rate of each class. A figure compares some of those."""

    criterion: Criterion
    #: The code of the favourable class or, if there is none, of the class to show.
    positive: int
    is_favourable: bool

    @classmethod
    def from_options(cls, data: AuditData, options: AuditOptions) -> Self:
        check_share("tolerance", options.tolerance or 0)
        criterion = choose_criterion(options.constraint, has_labels=data.true is not None)
        if criterion.needs_pos_label:
            positive_class(data.classes, options.pos_label, criterion.name)
        if options.min_ratio is not None:
            positive_class(data.classes, options.pos_label, "min_ratio")
        favourable = favourable_class(data.classes, options.pos_label)
        return cls(
            data=data,
            options=options,
            criterion=criterion,
            positive=_class_to_show(data, criterion, options) if favourable is None else favourable,
            is_favourable=favourable is not None,
        )

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("selection_rate",) if self.data.true is None else RATE_KINDS

    @cached_property
    def definitions(self) -> RateDefinitions:
        n_classes = len(self.data.classes)
        return RateDefinitions.named(self.kinds, np.arange(n_classes), n_classes)

    @cached_property
    def raw(self) -> Disparity:
        return Disparity.from_table(
            self.data.table,
            self.definitions,
            self.options._exclusion,
            assume_group_only=self.options.assume_group_only,
            with_bounds=self.options._needs_bounds,
        )

    @cached_property
    def adjusted(self) -> AdjustedRates | None:
        if self.data.controls is None:
            return None
        return adjusted_rates(self.data.rows, self.definitions, self.data.controls, self.options._exclusion)

    @cached_property
    def disparities(self) -> dict[str, Disparity]:
        rate_ids = {"gap": self._rate_ids(self.criterion)}
        if self.is_favourable:
            rate_ids["impact_ratio"] = [self.definitions.names.index(("selection_rate", self.positive))]
        compared = self.raw if self.adjusted is None else self.adjusted.disparity
        disparities = {figure: compared.only(ids) for figure, ids in rate_ids.items()}
        if self.adjusted is not None:
            disparities |= {f"raw_{figure}": self.raw.only(ids) for figure, ids in rate_ids.items()}
        for criterion in self._other_criteria():
            disparities[criterion.name] = compared.only(self._rate_ids(criterion))
        return disparities

    def gap_rates(self) -> Rates:
        """Each group's own value of the rates that the gap compares."""
        own = self.raw if self.adjusted is None else self.adjusted.own
        return own.only(self._rate_ids(self.criterion)).compared[0]

    def rate_name(self, figure: str, rate_id: int) -> tuple[str, Label]:
        kind, code = self.definitions.names[rate_id]
        return kind, self.data.classes[code]

    def row_values(self, figure: str, rate_id: int) -> tuple[Floats | float, Floats]:
        kind, code = self.definitions.names[rate_id]
        is_selected = (self.data.predicted == code).astype(np.float64)
        if kind == "selection_rate":
            return 1.0, is_selected
        in_class = self.data.sample.labels == code
        return (in_class if kind == "tpr" else ~in_class).astype(np.float64), is_selected

    def overall_mean(self) -> float:
        weights = self.data.table.frequencies.weights
        return float(divide_or_nan(weights @ (self.data.table.outputs == self.positive), weights.sum()))

    def mean_by_group(self) -> Floats:
        return self.raw.estimates[0].values[self.positive]

    def group_columns(self) -> dict[str, AnyArray]:
        table = self.data.table
        n_classes = len(self.data.classes)
        counts = self._by_kind(self.raw.estimates[0].counts)
        rates = self._rate_columns(self.raw)
        columns = {"count": counts["selection_rate"]}
        if table.frequencies.is_weighted:
            columns["weight"] = table.loadings.T @ table.frequencies.weights
        if self.data.true is not None:
            columns["positives"] = counts["tpr"]
            columns["negatives"] = counts["fpr"]
            columns["accuracy"] = self._accuracy_by_group()
            columns["balanced_accuracy"] = (rates["tpr"] + 1 - rates["fpr"]) / 2
        if table.probabilities is None:
            every_class = RateDefinitions.overall(np.eye(n_classes))
            columns["selected"], _ = table.rate_sums(every_class, table.frequencies.counts)
        else:
            columns["selected"] = columns["count"] * rates["selection_rate"]
        columns |= rates
        columns |= with_limits("impact_ratio", *self.raw.only(np.arange(n_classes)).ratios(self.reference))
        if self.is_favourable:
            is_positive = np.arange(n_classes)[:, None] == self.positive
            tests = self.significance_columns()
            columns |= {name: np.where(is_positive, values, np.nan) for name, values in tests.items()}
        if self.data.true is not None:
            columns |= self._predictive_values()
        if self.adjusted is not None:
            columns |= self._adjusted_columns(self.adjusted)
        columns["small"] = np.min(list(counts.values()), axis=0) < SMALL_CELL
        return columns

    def _rate_ids(self, criterion: Criterion) -> list[int]:
        """Two classes mirror each other, so only the positive one's rates are listed."""
        every_class = (
            len(self.data.classes) > 2 and not criterion.of_class(self.options.pos_label).positive_only
        )
        return [
            rate_id
            for rate_id, (kind, code) in enumerate(self.definitions.names)
            if kind in criterion.rates and (every_class or code == self.positive)
        ]

    def _other_criteria(self) -> list[Criterion]:
        """Those that the rows can measure. False positive rates are in equalized odds."""
        return [
            criterion
            for criterion in CONSTRAINTS.values()
            if criterion not in (self.criterion, FALSE_POSITIVE_RATE)
            and (self.is_favourable or not criterion.needs_pos_label)
            and (self.data.true is not None or not criterion.needs_labels)
        ]

    def _by_kind(self, values: Floats) -> dict[str, Floats]:
        return dict(zip(self.kinds, np.split(values, len(self.kinds)), strict=True))

    def _rate_columns(self, disparity: Disparity, prefix: str = "") -> dict[str, AnyArray]:
        values = self._by_kind(disparity.estimates[0].values)
        low, high = map(self._by_kind, disparity.limits())
        columns: dict[str, AnyArray] = {}
        for kind in self.kinds:
            columns |= with_limits(prefix + kind, values[kind], low[kind], high[kind])
        return columns

    def _adjusted_columns(self, adjusted: AdjustedRates) -> dict[str, AnyArray]:
        columns = self._rate_columns(adjusted.own, "adjusted_")
        columns["unmatched"] = adjusted.unmatched
        columns["unmatched_share"] = self.unmatched_shares
        ratios = [
            self.ratio_columns("adjusted_impact_ratio", adjusted.disparity.only([code]))
            for code in range(len(self.data.classes))
        ]
        return columns | {name: np.array([of_class[name] for of_class in ratios]) for name in ratios[0]}

    def _accuracy_by_group(self) -> Floats:
        table = self.data.table
        weights = table.frequencies.weights
        right = table.loadings.T @ (weights * (table.outputs == table.classes))
        return divide_or_nan(right, table.loadings.T @ weights).clip(0, 1)

    def _predictive_values(self) -> dict[str, AnyArray]:
        """With labels and decisions swapped, the TPR is the precision, and the FPR is 1 less the NPV."""
        n_classes = len(self.data.classes)
        definitions = RateDefinitions.named(["tpr", "fpr"], np.arange(n_classes), n_classes)
        swapped = Disparity.from_table(
            self.data.table.transposed(),
            definitions,
            assume_group_only=self.options.assume_group_only,
            with_bounds=False,
        )
        precision, omission = np.split(np.array([swapped.estimates[0].values, *swapped.limits()]), 2, axis=1)
        npv, npv_high, npv_low = 1 - omission
        return with_limits("precision", *precision) | with_limits("npv", npv, npv_low, npv_high)


class Accuracies(NamedTuple):
    accuracy: float
    balanced_accuracy: float
    majority_rate: float


def accuracies(data: AuditData) -> Accuracies:
    """Over all the rows, whether or not their group is known."""
    table = data.table
    weights = table.frequencies.weights
    sizes = np.bincount(table.classes, weights)
    right = np.bincount(table.classes, weights * (table.classes == table.outputs))
    return Accuracies(
        accuracy=float(right.sum() / sizes.sum()),
        balanced_accuracy=float(np.nanmean(divide_or_nan(right, sizes))),
        majority_rate=float(sizes.max() / sizes.sum()),
    )


def _class_to_show(data: AuditData, criterion: Criterion, options: AuditOptions) -> int:
    """The last of two classes, or else the one that sets the gap."""
    last = len(data.classes) - 1
    if last < 2:
        return last
    table = data.with_groups(data.groups.compared(options.intersectional)[0]).table
    definitions = RateDefinitions.from_criterion(criterion, data.classes)
    widest = Disparity.from_table(table, definitions, options._exclusion, with_bounds=False).observed()
    if widest is None:
        return last
    _, code = definitions.names[widest.row]
    return code
