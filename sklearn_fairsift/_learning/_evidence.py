"""Rows whose classes and groups are known, on which a rule's outputs are measured."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data import Codes, Floats, Groups, Sample
from .._stats import Amounts, Disparity, Measures, Rates, Tally, rates_of


@dataclass(frozen=True)
class Evidence:
    """A tally with an entry for each row, for each attribute whose groups are compared among themselves.

    Rates have a row for each attribute and measure.
    """

    tallies: tuple[Tally, ...]
    measures: Measures
    attributes: tuple[Groups, ...] = ()

    @classmethod
    def of(cls, sample: Sample, attributes: tuple[Groups, ...], measures: Measures) -> Self:
        rows, width = Tally.of_rows(sample), max(max(groups.n_groups for groups in attributes), 1)
        return cls(
            tuple(rows.with_groups(g.codes, width, g.probabilities) for g in attributes), measures, attributes
        )

    @property
    def weights(self) -> Floats:
        return self.tallies[0].amounts.weights

    def take(self, rows: Any) -> Self:
        return replace(self, tallies=tuple(tally.take(rows) for tally in self.tallies))

    def values(self, outputs: Codes, weights: Floats | None = None) -> Floats:
        """The rates alone, which is quick. ``weights`` take the place of the rows' own."""
        amounts = Amounts(*[self.weights if weights is None else weights] * 3)
        tallies = (replace(tally, amounts=amounts, clusters=None) for tally in self.tallies)
        return np.concatenate([self._count(tally, outputs).values(self.measures) for tally in tallies])

    def rates(self, outputs: Codes) -> Rates:
        return rates_of(self._tally(outputs), self.measures)

    def disparity(self, outputs: Codes) -> Disparity:
        return Disparity.of(self._tally(outputs), self.measures)

    def widest(self, disparity: Disparity) -> str:
        """The two groups that differ most, as a phrase."""
        if (pair := disparity.observed()) is None:
            return "no two groups"
        own = self.attributes[pair.row * len(self.attributes) // len(disparity.measures)]
        where = f" in {own.names[0]!r}" * (len(self.attributes) > 1 and len(own.names) == 1)
        return f"{own.labels[pair.lower]!r} and {own.labels[pair.higher]!r}{where}"

    def _count(self, tally: Tally, outputs: Codes) -> Tally:
        return tally.with_outputs(outputs, self.measures.earned.shape[1]).merged()

    def _tally(self, outputs: Codes) -> Tally:
        return Tally.stacked([self._count(tally, outputs) for tally in self.tallies])
