"""Which rates to take of a tally."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._criteria import Criterion
from .._data import Floats

#: The kinds of rate. They are shares of all rows, of those in a class, and of those outside it.
RATE_KINDS = ("selection_rate", "tpr", "fpr")


@dataclass(frozen=True)
class RateDefinitions:
    """Rate ``m`` is the mean of ``indicators[m, output]`` over the classes that ``classes[strata[m]]`` marks.

    If ``classes`` has one column, all rows count as one class.
    """

    classes: Floats  # (strata, classes), of zeros and ones
    strata: NDArray[np.intp]  # (rates,)
    indicators: Floats  # (rates, outputs), of zeros and ones
    #: Each rate's kind and the position of its positive class, if it has them.
    names: tuple[tuple[str, int], ...] = ()

    @classmethod
    def overall(cls, indicators: Floats) -> "RateDefinitions":
        """Rates over all rows."""
        return cls(np.ones((1, 1)), np.zeros(len(indicators), dtype=np.intp), indicators)

    @classmethod
    def named(cls, kinds: Sequence[str], targets: Any, n_classes: int) -> "RateDefinitions":
        """Each kind of rate of each class in ``targets``, where the outputs are the classes."""
        names = tuple((kind, int(target)) for kind in kinds for target in targets)
        own = np.eye(n_classes)[targets]
        if set(kinds) == {"selection_rate"}:
            return replace(cls.overall(own), names=names)
        within = {"selection_rate": np.ones((1, n_classes)), "tpr": own, "fpr": 1 - own}
        starts = np.cumsum([0] + [len(within[kind]) for kind in kinds])
        strata = [starts[k] + np.arange(len(own)) % len(within[kind]) for k, kind in enumerate(kinds)]
        classes = np.concatenate([within[kind] for kind in kinds])
        return cls(classes, np.concatenate(strata), np.tile(own, (len(kinds), 1)), names)

    @classmethod
    def from_criterion(
        cls, criterion: Criterion, classes: Sequence[Any], pos_label: Any = None
    ) -> "RateDefinitions":
        """The rates of a criterion, where the outputs are the classes."""
        if len(classes) == 2 or criterion.by_ratio:  # of two classes, one's rates give the other's
            criterion = replace(criterion, positive_only=True)
        return cls.named(criterion.rates, criterion.targets(classes, pos_label), len(classes))

    def __len__(self) -> int:
        return len(self.strata)

    def above(self, n_levels: int) -> "RateDefinitions":
        """Where the outputs are ordered levels: in each stratum, the share above each cut between them."""
        cuts, n_strata = np.triu(np.ones((n_levels, n_levels)))[1:], len(self.classes)
        return RateDefinitions(
            self.classes, np.arange(n_strata).repeat(len(cuts)), np.tile(cuts, (n_strata, 1))
        )

    def by_stratum(self, by_class: NDArray[Any]) -> Floats:
        """Sums, along the first axis, over the classes of each stratum."""
        return np.tensordot(self.classes, by_class, 1)

    @cached_property
    def hits(self) -> sparse.csr_array:
        """What each pair of a class and an output adds to each rate: (rates, classes * outputs)."""
        rates, outputs = np.nonzero(self.indicators)
        which, classes = np.nonzero((self.classes > 0)[self.strata[rates]])
        places = rates[which], classes * self.indicators.shape[1] + outputs[which]
        shape = len(self), self.classes.shape[1] * self.indicators.shape[1]
        return sparse.csr_array((self.indicators[rates, outputs][which], places), shape=shape)
