"""A fairness criterion as a value: which rates it compares, of which classes, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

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

    def targets(self, classes: Sequence[Any], pos_label: Any = None) -> NDArray[np.intp]:
        """The positions in ``classes`` of those that are taken as the positive one."""
        if not self.positive_only:
            return np.arange(len(classes))
        if pos_label is None and len(classes) > 2:
            raise ValueError(
                f"{self.name} needs pos_label, one of {listing(classes)}: there are over two classes."
            )
        return np.array([positive_class(classes, pos_label)])

    def strata(self, classes: Sequence[Any], pos_label: Any = None) -> NDArray[np.intp]:
        """For each class, the set of rows within which groups are compared, or ``UNCOMPARED``."""
        if not self.needs_labels:
            return np.zeros(max(len(classes), 1), dtype=np.intp)
        codes = np.arange(len(classes))
        is_target = codes == self.targets(classes, pos_label)[:, None]
        is_compared = (is_target & ("tpr" in self.rates)) | (~is_target & ("fpr" in self.rates))
        return np.where(is_compared.any(axis=0), codes, UNCOMPARED)

    def disparity(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        """Highest less lowest along the last axis, or lowest over highest. NaN without two rates."""
        low, high = np.fmin.reduce(rates, axis=-1), np.fmax.reduce(rates, axis=-1)
        with np.errstate(invalid="ignore"):
            return np.where(
                np.isfinite(rates).sum(axis=-1) >= 2, low / high if self.by_ratio else high - low, np.nan
            )


DEMOGRAPHIC_PARITY = Criterion("demographic_parity", ("selection_rate",))
EQUALIZED_ODDS = Criterion("equalized_odds", ("tpr", "fpr"))
EQUAL_OPPORTUNITY = Criterion("equal_opportunity", ("tpr",), positive_only=True)
IMPACT_RATIO = Criterion("impact_ratio", ("selection_rate",), positive_only=True, by_ratio=True)

#: What ``constraint`` may name.
CONSTRAINTS = {c.name: c for c in (DEMOGRAPHIC_PARITY, EQUALIZED_ODDS, EQUAL_OPPORTUNITY)}


def get_criterion(constraint: Any) -> Criterion:
    """The criterion that a ``constraint`` parameter names."""
    check_option("constraint", constraint, list(CONSTRAINTS))
    return CONSTRAINTS[constraint]


def positive_class(classes: Sequence[Any], pos_label: Any) -> int:
    """The position of ``pos_label`` in the sorted ``classes``. None means the greatest."""
    if pos_label is not None and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not among the labels, {listing(classes)}.")
    return len(classes) - 1 if pos_label is None else list(classes).index(pos_label)
