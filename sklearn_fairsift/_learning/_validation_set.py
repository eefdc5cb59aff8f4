"""Rows whose classes and groups are known, on which a rule's outputs are measured."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data import SMALL_CELL, Cells, Codes, Floats, Groups, Mask, Sample
from .._stats import ContingencyTable, Difference, Disparity, Frequencies, RateDefinitions, Rates, group_rates


@dataclass(frozen=True)
class ValidationSet:
    """The rows, once for each attribute: a set of groups that are compared among themselves.

    Arrays of rates have a row for each attribute and measure, and a column for each group.
    """

    tables: tuple[ContingencyTable, ...]
    definitions: RateDefinitions
    #: The groups that are too rare to be compared: (attributes, groups).
    is_excused: Mask
    attributes: tuple[Groups, ...] = ()

    @classmethod
    def from_sample(
        cls, sample: Sample, attributes: tuple[Groups, ...], definitions: RateDefinitions, is_excused: Mask
    ) -> Self:
        rows = ContingencyTable.from_rows(sample)
        n_groups = is_excused.shape[1]
        tables = tuple(rows.with_groups(own.codes, n_groups, own.probabilities) for own in attributes)
        return cls(tables, definitions, is_excused, attributes)

    @classmethod
    def from_cells(cls, cells: Cells, definitions: RateDefinitions, is_excused: Mask | None = None) -> Self:
        if is_excused is None:
            is_excused = np.zeros((1, cells.shape[1]), dtype=bool)
        return cls((ContingencyTable.from_rows(cells),), definitions, is_excused)

    @property
    def weights(self) -> Floats:
        return self.tables[0].frequencies.weights

    @property
    def excused_rates(self) -> Mask:
        return self.is_excused.repeat(len(self.definitions), axis=0)

    def take(self, rows: Codes) -> Self:
        return replace(self, tables=tuple(table.take(rows) for table in self.tables))

    def rate_values(self, outputs: Codes, weights: Floats | None = None) -> Floats:
        """The rates alone, which is quick. ``weights`` take the place of the rows' own."""
        weights = self.weights if weights is None else weights
        frequencies = Frequencies(weights, weights, weights)
        tables = (replace(table, frequencies=frequencies, clusters=None) for table in self.tables)
        values = np.concatenate(
            [self._count(table, outputs).rate_values(self.definitions) for table in tables]
        )
        return np.where(self.excused_rates, np.nan, values)

    def rates(self, outputs: Codes) -> Rates:
        """The rates with their effective sample sizes."""
        return group_rates(self._stacked(outputs), self.definitions).without(self.excused_rates)

    def disparity(self, outputs: Codes) -> Disparity:
        found = Disparity.from_table(self._stacked(outputs), self.definitions)
        excused = found.excused | self.excused_rates
        return replace(found, excused=excused, missing=found.missing & ~excused)

    def name_pair(self, disparity: Disparity, pair: Difference) -> str:
        """The two groups of a difference, as a phrase."""
        attribute = self._attribute(disparity, pair)
        return (
            f"{attribute.labels[pair.lower]!r} and {attribute.labels[pair.higher]!r}{self._where(attribute)}"
        )

    def name_small_cell(self, disparity: Disparity, pair: Difference) -> str:
        """The group of a difference whose rate rests on few rows, as a phrase, or else an empty one."""
        attribute = self._attribute(disparity, pair)
        counts = disparity.estimates[0].counts[pair.row]
        group = min(pair.lower, pair.higher, key=lambda group: counts[group])
        if counts[group] >= SMALL_CELL:
            return ""
        rows = "1 row" if round(counts[group]) == 1 else f"{counts[group]:.0f} rows"
        return f"{attribute.labels[group]!r}{self._where(attribute)}, whose rate rests on {rows}"

    def _attribute(self, disparity: Disparity, pair: Difference) -> Groups:
        n_definitions = len(disparity.rate_ids) // len(self.attributes)
        return self.attributes[pair.row // n_definitions]

    def _where(self, attribute: Groups) -> str:
        is_one_of_several = len(self.attributes) > 1 and len(attribute.names) == 1
        return f" in column {attribute.names[0]!r}" if is_one_of_several else ""

    def _count(self, table: ContingencyTable, outputs: Codes) -> ContingencyTable:
        return table.with_outputs(outputs, self.definitions.indicators.shape[1]).merged()

    def _stacked(self, outputs: Codes) -> ContingencyTable:
        return ContingencyTable.stacked([self._count(table, outputs) for table in self.tables])
