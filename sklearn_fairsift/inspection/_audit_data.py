"""The rows that an audit is of, once the input has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data import AnyArray, Codes, Groups, Label, Sample
from .._stats import ContingencyTable, Controls, Frequencies

#: A mean of values or scores over fewer people than this is withheld, since it could give theirs away.
MIN_PEOPLE = 5
#: An adjusted figure is about the rows that have a counterpart. A pass needs those to be most of each group.
MAX_UNMATCHED_SHARE = 0.25


@dataclass(frozen=True)
class AuditData:
    """A sample with its predictions. A row may stand for several, as ``frequencies`` says.

    ``true`` and ``predicted`` are codes into ``classes`` or, for a continuous outcome, its values.
    """

    sample: Sample
    true: AnyArray | None
    predicted: AnyArray
    frequencies: Frequencies
    controls: Controls | None = None
    #: Its categories are in order of time.
    periods: pd.Categorical | None = None
    outcome_name: str = "decisions"

    @property
    def classes(self) -> list[Label]:
        """Empty for a continuous outcome."""
        return self.sample.classes.tolist()

    @property
    def groups(self) -> Groups:
        return self.sample.groups

    @property
    def n_rows(self) -> int:
        return round(self.frequencies.counts.sum())

    @property
    def n_clusters(self) -> int | None:
        if self.sample.clusters is None:
            return None
        return int(np.count_nonzero(np.bincount(self.sample.clusters, self.frequencies.counts)))

    @cached_property
    def rows(self) -> ContingencyTable:
        """An entry for each row, with any decisions as the outputs."""
        rows = ContingencyTable.from_rows(self.sample, self.frequencies)
        return rows.with_outputs(self.predicted, len(self.classes)) if self.classes else rows

    @cached_property
    def table(self) -> ContingencyTable:
        """The counts by class, group, decision and cluster."""
        return self.rows.merged()

    def with_groups(self, groups: Groups) -> Self:
        return replace(self, sample=replace(self.sample, groups=groups))

    def take(self, rows: Codes) -> Self:
        return replace(
            self,
            sample=self.sample.take(rows),
            true=None if self.true is None else self.true[rows],
            predicted=self.predicted[rows],
            frequencies=self.frequencies.map(lambda values: values[rows]),
            controls=None if self.controls is None else self.controls.take(rows),
            periods=None if self.periods is None else self.periods[rows],
        )


def group_index(groups: Groups) -> pd.Index:
    """The groups as an index, with a level for each sensitive column."""
    names = [name if isinstance(name, str) and name else None for name in groups.names]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(groups.labels, names=names)
    return pd.Index(groups.labels, name=names[0], tupleize_cols=False)


def stacked(tables: Mapping[Label, pd.DataFrame]) -> pd.DataFrame:
    """The tables of overlapping columns as one. A single table stays as it is."""
    first, *others = tables.values()
    return pd.concat(tables, names=["column", "group"]) if others else first


def with_limits(name: str, value: ArrayLike, low: ArrayLike, high: ArrayLike) -> dict[str, AnyArray]:
    """The three columns of a figure and its interval."""
    return {name: np.asarray(value), f"{name}_low": np.asarray(low), f"{name}_high": np.asarray(high)}
