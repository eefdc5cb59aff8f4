"""Decisions from scores, at a threshold or at a selection rate, in place of a model's own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._criteria import positive_class
from .._data import AnyArray, Floats, Label, Mask
from .._validation import check_number
from ._audit_data import AuditData


class Selection(NamedTuple):
    is_selected: Mask
    #: The threshold, or else the least score that is selected.
    cut: float
    #: The rows at that score, if only some of them are selected.
    n_tied: int = 0


@dataclass(frozen=True)
class OperatingPoint:
    """At most one of the two is set. With neither, a model's own decisions stand."""

    threshold: float | None = None
    selection_rate: float | None = None

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, low=-np.inf, strict=True, also=[None])
        check_number("selection_rate", self.selection_rate, high=1, strict=True, also=[None])
        if self.threshold is not None and self.selection_rate is not None:
            raise ValueError("threshold and selection_rate both say who is selected. Pass only one.")

    @property
    def argument(self) -> str | None:
        """The name of the one that is set."""
        return next((name for name, value in vars(self).items() if value is not None), None)

    def apply(self, data: AuditData, scores: AnyArray, pos_label: Label) -> tuple[AuditData, Selection]:
        """The data, which is of two classes, with ``pos_label`` given to the selected rows."""
        positive = positive_class(data.classes, pos_label, str(self.argument))
        selection = self.select(scores, data.frequencies.weights)
        predicted = np.where(selection.is_selected, positive, 1 - positive)
        sample = replace(data.sample, labels=predicted) if data.true is None else data.sample
        return replace(data, sample=sample, predicted=predicted), selection

    def select(self, scores: AnyArray, weights: Floats) -> Selection:
        if self.threshold is not None:
            return Selection(scores >= self.threshold, self.threshold)
        assert self.selection_rate is not None
        return _select_highest(scores, weights, self.selection_rate)


def _select_highest(scores: AnyArray, weights: Floats, share: float) -> Selection:
    """The highest scores, up to that share of the weight.

    Ties go by a lottery with a fixed seed, since the order of the rows may follow the groups.
    """
    lottery = np.random.default_rng(0).permutation(len(scores))
    order = lottery[np.argsort(-scores[lottery], kind="stable")]
    midpoints = np.cumsum(weights[order]) - weights[order] / 2
    n_selected = max(int(np.searchsorted(midpoints, share * weights.sum())), 1)
    is_selected = np.zeros(len(scores), dtype=bool)
    is_selected[order[:n_selected]] = True
    cut = scores[order[n_selected - 1]]
    is_tied = scores == cut
    return Selection(is_selected, float(cut), 0 if is_selected[is_tied].all() else int(is_tied.sum()))
