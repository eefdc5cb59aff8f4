"""A fairness criterion as a value: which rates it compares, of which classes, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._spelling import value_key
from ._validation import check_option, listing

#: The stratum of a class whose rows a criterion does not compare.
UNCOMPARED = -1


@dataclass(frozen=True)
class Criterion:
    """The groups must be alike in each of ``rates``, with each class in turn taken as the positive one.

    A rate is ``"selection_rate"``, ``"tpr"`` or ``"fpr"``. With ``positive_only``, only the class
    ``pos_label`` is taken so. With ``by_ratio``, groups are compared by the ratio of their rates.
    """

    name: str
    rates: tuple[str, ...]
    positive_only: bool = False
    by_ratio: bool = False

    @property
    def needs_labels(self) -> bool:
        """Whether groups are compared within the true classes."""
        return "selection_rate" not in self.rates

    @property
    def needs_pos_label(self) -> bool:
        """Whether its figure changes when two classes swap places."""
        return self.by_ratio or self.rates in [("tpr",), ("fpr",)]

    def of_class(self, pos_label: object) -> Self:
        """What a measurement compares if it names a favourable class: that class's rates alone."""
        return self if pos_label is None else replace(self, positive_only=True)

    def targets(self, classes: Sequence[object], pos_label: object = None) -> NDArray[np.intp]:
        """The positions in ``classes`` of those that are taken as the positive one."""
        if not self.positive_only:
            return np.arange(len(classes))
        if pos_label is None and len(classes) == 2 and not self.needs_pos_label:
            return np.array([1])
        needed_by = "The ratio" if self.by_ratio else self.name
        return np.array([positive_class(classes, pos_label, needed_by)])

    def strata(self, classes: Sequence[object], pos_label: object = None) -> NDArray[np.intp]:
        """For each class, the set of rows within which groups are compared, or ``UNCOMPARED``."""
        if not self.needs_labels:
            return np.zeros(max(len(classes), 1), dtype=np.intp)
        codes = np.arange(len(classes))
        is_target = codes == self.targets(classes, pos_label)[:, None]
        is_compared = np.zeros(len(classes), dtype=bool)
        if "tpr" in self.rates:
            is_compared |= is_target.any(axis=0)
        if "fpr" in self.rates:
            is_compared |= (~is_target).any(axis=0)
        return np.where(is_compared, codes, UNCOMPARED)


DEMOGRAPHIC_PARITY = Criterion("demographic_parity", ("selection_rate",))
EQUALIZED_ODDS = Criterion("equalized_odds", ("tpr", "fpr"))
EQUAL_OPPORTUNITY = Criterion("equal_opportunity", ("tpr",), positive_only=True)
FALSE_POSITIVE_RATE = Criterion("false_positive_rate", ("fpr",), positive_only=True)
IMPACT_RATIO = Criterion("impact_ratio", ("selection_rate",), positive_only=True, by_ratio=True)

#: What ``constraint`` may name.
CONSTRAINTS = {
    c.name: c for c in (DEMOGRAPHIC_PARITY, EQUALIZED_ODDS, EQUAL_OPPORTUNITY, FALSE_POSITIVE_RATE)
}

#: The labels that say by themselves which class is the positive one.
_TRUTH_VALUES = {1, 0, -1}


def get_criterion(constraint: str) -> Criterion:
    """The criterion that a ``constraint`` parameter names."""
    check_option("constraint", constraint, list(CONSTRAINTS))
    return CONSTRAINTS[constraint]


def choose_criterion(
    constraint: str | None, *, min_ratio: float | None = None, has_labels: bool = True
) -> Criterion:
    """The criterion for a ``constraint`` that may be None.

    None means equalized odds, or demographic parity with ``min_ratio`` or without labels.
    """
    if constraint is None:
        return EQUALIZED_ODDS if has_labels and min_ratio is None else DEMOGRAPHIC_PARITY
    criterion = get_criterion(constraint)
    if criterion.needs_labels and not has_labels:
        raise ValueError(
            f"constraint={criterion.name!r} compares errors, so it needs the true labels. "
            "Without them, use 'demographic_parity' or min_ratio."
        )
    return criterion


def favourable_class(classes: Sequence[object], pos_label: object) -> int | None:
    """The position of ``pos_label`` in ``classes``, or of the class that they imply. None if neither says.

    Only True and False, 0 and 1, and -1 and 1 imply one. ``pos_label`` may differ in case and spaces.
    """
    keys = [value_key(label) for label in classes]
    if pos_label is None:
        implies_one = 1 in keys and len(keys) <= 2 and _TRUTH_VALUES.issuperset(keys)
        return keys.index(1) if implies_one else None
    if value_key(pos_label) not in keys:
        raise ValueError(f"pos_label={pos_label!r} is not among the labels, {listing(classes)}.")
    if pos_label in classes:
        return list(classes).index(pos_label)
    return keys.index(value_key(pos_label))


def positive_class(classes: Sequence[object], pos_label: object, needed_by: str = "The result") -> int:
    """The :func:`favourable_class`, for a result that depends on it."""
    position = favourable_class(classes, pos_label)
    if position is None:
        raise ValueError(
            f"{needed_by} needs pos_label: it depends on which of {listing(classes)} is the positive, or "
            "favourable, outcome. Only True and False, 0 and 1, or -1 and 1 say that by themselves."
        )
    return position


def with_absent_class(classes: Sequence[Any], known: Sequence[Any]) -> list[Any]:
    """Where rows show only one class, it and any other ``known`` ones, sorted.

    Failing those, 0 and -1 are taken to go with 1, and 1 with 0.
    """
    if len(classes) != 1:
        return list(classes)
    [only] = classes
    is_text = isinstance(only, str)
    alike = {label for label in known if label is not None and isinstance(label, str) == is_text}
    others = {label for label in alike if value_key(label) != value_key(only)}
    if not others and not is_text and only in _TRUTH_VALUES:
        opposite = 0 if only == 1 else 1
        others = {type(only)(opposite)}
    return sorted({only, *others})
