"""Which rates to take of a contingency table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .._criteria import Criterion
from .._data import Codes, Floats, Label

#: The kinds of rate. They are shares of all rows, of those in a class, and of those outside it.
RATE_KINDS = ("selection_rate", "tpr", "fpr")


@dataclass(frozen=True)
class RateDefinitions:
    """Rate ``m`` is the mean of ``indicators[m, output]`` over the classes that ``classes[strata[m]]`` marks.

    If ``classes`` has one column, all rows count as one class.
    """

    classes: Floats  # (strata, classes), of zeros and ones
    strata: Codes  # (rates,)
    indicators: Floats  # (rates, outputs), of zeros and ones
    #: Each rate's kind and the position of its positive class, if it has them.
    names: tuple[tuple[str, int], ...] = ()

    @classmethod
    def overall(cls, indicators: Floats) -> Self:
        """Rates over all rows."""
        return cls(np.ones((1, 1)), np.zeros(len(indicators), dtype=np.intp), indicators)

    @classmethod
    def named(cls, kinds: Sequence[str], targets: Sequence[int] | Codes, n_classes: int) -> Self:
        """Each kind of rate of each class in ``targets``, where the outputs are the classes."""
        names = tuple((kind, int(target)) for kind in kinds for target in targets)
        is_target = np.eye(n_classes)[np.asarray(targets)]
        if set(kinds) == {"selection_rate"}:
            return replace(cls.overall(is_target), names=names)
        strata_by_kind = {"selection_rate": np.ones((1, n_classes)), "tpr": is_target, "fpr": 1 - is_target}
        classes: list[Floats] = []
        strata: list[int] = []
        for kind in kinds:
            # Selection rates share one stratum. Each error rate has its own.
            n_strata = len(strata_by_kind[kind])
            strata.extend(len(classes) + np.arange(len(targets)) % n_strata)
            classes.extend(strata_by_kind[kind])
        return cls(np.array(classes), np.array(strata), np.tile(is_target, (len(kinds), 1)), names)

    @classmethod
    def from_criterion(cls, criterion: Criterion, classes: Sequence[Label], pos_label: Label = None) -> Self:
        """The rates of a criterion, where the outputs are the classes."""
        if len(classes) == 2 or criterion.by_ratio:  # of two classes, one's rates give the other's
            criterion = replace(criterion, positive_only=True)
        return cls.named(criterion.rates, criterion.targets(classes, pos_label), len(classes))

    def __len__(self) -> int:
        return len(self.strata)

    def above(self, n_levels: int) -> "RateDefinitions":
        """Where the outputs are ordered levels: in each stratum, the share above each cut between them."""
        is_above = np.triu(np.ones((n_levels, n_levels)))[1:]
        n_strata = len(self.classes)
        strata = np.arange(n_strata).repeat(len(is_above))
        return RateDefinitions(self.classes, strata, np.tile(is_above, (n_strata, 1)))

    def by_stratum(self, by_class: Floats) -> Floats:
        """Sums, along the first axis, over the classes of each stratum."""
        return np.tensordot(self.classes, by_class, 1)

    @cached_property
    def numerators(self) -> sparse.csr_array:
        """What each pair of a class and an output adds to each rate: (rates, classes * outputs)."""
        n_classes = self.classes.shape[1]
        n_outputs = self.indicators.shape[1]
        rates, outputs = np.nonzero(self.indicators)
        repeats, classes = np.nonzero((self.classes > 0)[self.strata[rates]])
        values = self.indicators[rates, outputs][repeats]
        columns = classes * n_outputs + outputs[repeats]
        return sparse.csr_array((values, (rates[repeats], columns)), shape=(len(self), n_classes * n_outputs))
