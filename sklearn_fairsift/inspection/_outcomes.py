"""What an audit is of, and what it is asked, once the input has been checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import Codes, Groups, Sample
from .._stats import ContingencyTable, Controls, Exclusion, Frequencies, Requirement
from .._validation import check_number, check_option, check_share


class Periods(NamedTuple):
    """Each row's period, as a code into the periods in order of time."""

    codes: Codes
    index: pd.Index


@dataclass(frozen=True)
class Outcomes:
    """A sample with its predictions. A row may stand for several, as ``frequencies`` says.

    ``true`` and ``predicted`` are codes into ``classes`` or, if that is None, a regressor's numbers.
    """

    sample: Sample
    true: Any
    predicted: Any
    frequencies: Frequencies
    controls: Controls | None = None
    periods: Periods | None = None

    @property
    def classes(self) -> list[Any] | None:
        return self.sample.classes.tolist() or None

    def rows(self) -> ContingencyTable:
        """An entry for each row, with any decisions as the outputs."""
        rows = ContingencyTable.from_rows(self.sample, self.frequencies)
        return rows.with_outputs(self.predicted, len(self.sample.classes)) if self.classes else rows

    def tally(self) -> ContingencyTable:
        return self._tally

    @cached_property
    def _tally(self) -> ContingencyTable:
        return self.rows().merged()

    def count(self) -> int:
        return round(self.frequencies.counts.sum())

    def by(self, groups: Groups) -> "Outcomes":
        """The same rows in other groups."""
        return replace(self, sample=replace(self.sample, groups=groups))

    def take(self, rows: Codes) -> "Outcomes":
        """Some of the rows, without their periods."""
        true = None if self.true is None else self.true[rows]
        controls = None if self.controls is None else self.controls.take(rows)
        frequencies = self.frequencies.map(lambda amount: amount[rows])
        return Outcomes(self.sample.take(rows), true, self.predicted[rows], frequencies, controls)


@dataclass(frozen=True)
class Question:
    """What to compare, and what counts as good enough."""

    constraint: str | None
    pos_label: Any
    requirement: Requirement
    exclusion: Exclusion
    reference: Any
    assume_group_only: bool
    intersectional: bool
    missing_groups: str

    @classmethod
    def of(
        cls,
        *,
        constraint: str | None = None,
        pos_label: Any = None,
        tolerance: float | None = None,
        min_ratio: float | None = None,
        min_cell_size: int = 1,
        min_group_share: float = 0.0,
        reference: Any = None,
        assume_group_only: bool = False,
        intersectional: bool = True,
        missing_groups: str = "error",
    ) -> "Question":
        """From the user's arguments."""
        check_number("tolerance", tolerance, also=[None])
        check_share("min_ratio", min_ratio or 0)
        check_option("assume_group_only", assume_group_only, (True, False))
        check_option("intersectional", intersectional, (True, False))
        requirement = Requirement(
            *(None if limit is None else float(limit) for limit in (tolerance, min_ratio))
        )
        limits = requirement, Exclusion(min_cell_size, min_group_share)
        return cls(
            constraint, pos_label, *limits, reference, assume_group_only, intersectional, missing_groups
        )

    @property
    def needs_bounds(self) -> bool:
        """Whether probable groups must also be judged without assuming that only the group matters."""
        return self.requirement != Requirement() and not self.assume_group_only


def group_index(groups: Groups) -> pd.Index:
    """The groups as an index, with a level for each sensitive column."""
    names = [name if isinstance(name, str) and name else None for name in groups.names]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(groups.labels, names=names)
    return pd.Index(groups.labels, name=names[0], tupleize_cols=False)


def rows_by_code(codes: Codes, n_codes: int) -> list[Codes]:
    """Each code's row positions, in order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(n_codes)))[1:]
