"""Sensitive features, or the probabilities of groups, as each row's group."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import pandas as pd

from .._spelling import category_key, is_no_answer, value_key
from .._validation import listing, warn
from ..exceptions import ManyGroupsWarning, MergedSpellingsWarning
from ._columns import Column
from ._levels import MAX_NUMERIC_LEVELS, UNKNOWN, Levels, encode_levels, label_order
from ._numbers import parse_plain
from ._typing import Codes, Floats, Label, Mask, RowIndex

#: Far above any real set of groups, and far below most IDs.
MAX_GROUPS = 1000
#: The limit where columns are not intersected, and their combinations only serve to gather means.
MAX_COMBINATIONS = 20_000
#: A group with fewer rows than this in a class has a rate that is mostly noise.
SMALL_CELL = 30
#: This many yes-or-no columns are overlapping identities, more likely than attributes to intersect.
_MANY_FLAGS = 4
#: Codes count up from 0 or 1, and at least this share of them occur in the rows at hand.
_MIN_CODES_PRESENT = 0.9
#: How far probabilities that were saved with two decimals may sum from 1.
_ROUNDING = 0.03
#: Known groups crossed with probable ones take a column of probabilities each.
_MAX_CROSSED_GROUPS = 100

TWO_WAYS_IN = (
    "Either name columns of X with sensitive_columns=[...], or pass sensitive_features=... (which reaches "
    "the steps of a Pipeline, and a scorer, under sklearn.set_config(enable_metadata_routing=True))."
)
_BIN_IT = "Bin it into a few ranges first, for example with pandas.cut"


@dataclass(frozen=True)
class Groups:
    """Each row's group.

    ``labels[codes[i]]`` is the group of row ``i``: a value for one column, a tuple for several. Labels are
    sorted, and only those that occur are listed. ``names`` are the columns' names. A code of ``UNKNOWN`` is a
    row whose group is not known. With ``probabilities``, of shape (rows, groups), the codes are the likeliest
    groups. Where no groups were given there are no labels, and every code is 0.
    """

    codes: Codes
    labels: list[Label]
    names: list[Label]
    probabilities: Floats | None = None
    #: Why there may be more groups than the user meant, and the remedy.
    caution: str = ""
    #: The groups of each column by itself, if there are several.
    attributes: tuple["Groups", ...] = ()
    #: For each column, the values that were taken as missing, with their counts.
    missing_values: Mapping[Label, Mapping[str, int]] = field(default_factory=dict)

    @classmethod
    def none(cls, n_rows: int) -> "Groups":
        return cls(np.zeros(n_rows, dtype=np.intp), [], [])

    @property
    def n_groups(self) -> int:
        return len(self.labels)

    @property
    def columns(self) -> tuple["Groups", ...]:
        """The groups of each sensitive column by itself."""
        return self.attributes or (self,)

    def compared(self, intersectional: bool) -> tuple["Groups", ...]:
        """The sets of groups that are compared among themselves."""
        return (self,) if intersectional else self.columns

    def take(self, rows: RowIndex) -> "Groups":
        """The groups of some rows, under the same labels."""
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        attributes = tuple(attribute.take(rows) for attribute in self.attributes)
        return replace(self, codes=self.codes[rows], probabilities=probabilities, attributes=attributes)

    def without(self, rows: Mask) -> "Groups":
        """The same groups, with those of some rows unknown."""
        probabilities = None if self.probabilities is None else np.where(rows[:, None], 0, self.probabilities)
        return replace(self, codes=np.where(rows, UNKNOWN, self.codes), probabilities=probabilities)

    def drawn(self, rng: np.random.Generator) -> "Groups":
        """The groups with each row's code drawn from its probabilities, for steps that need just one."""
        if self.probabilities is None:
            return self
        uniform = rng.random((len(self.codes), 1))
        drawn = (self.probabilities.cumsum(axis=1)[:, :-1] <= uniform).sum(axis=1)
        return replace(self, codes=np.where(self.codes == UNKNOWN, UNKNOWN, drawn))

    def warn_if_many(self, n_directions: int | None = None) -> None:
        """Give the ``caution``, with the number of directions that an eraser spent on the groups."""
        if self.caution:
            cost = f"up to {self.n_groups - 1}" if n_directions is None else n_directions
            warn(
                f"sensitive_features makes {self.n_groups} groups, and hiding them takes {cost} directions. "
                + self.caution,
                ManyGroupsWarning,
            )


def read_groups(
    columns: Sequence[Column],
    *,
    allow_unknown: bool = False,
    is_batch: bool = False,
    overlapping: bool = False,
    known_answers: Collection[Label] = (),
    row_counts: Floats | None = None,
) -> Groups:
    """The combinations of values that occur in ``columns``.

    With ``allow_unknown``, a row with a missing value in any column has no group. One batch of many may have
    one group, or one row a group. ``overlapping`` is for a caller that compares the groups of each column
    alone. ``known_answers`` are groups even where they are words for no answer.
    """
    n_rows = None if is_batch else len(columns[0])
    names = [column.name for column in columns]
    levels = [_read_attribute(column, known_answers, n_rows, row_counts) for column in columns]
    if not allow_unknown:
        for column, own in zip(columns, levels, strict=True):
            _refuse_missing(str(column), own.missing)
    attributes = [Groups(own.codes, own.labels, [name]) for name, own in zip(names, levels, strict=True)]
    groups = attributes[0] if len(columns) == 1 else _intersect(attributes, n_rows, overlapping)
    if groups.n_groups < 2 and not is_batch:
        found = f"only one group, {groups.labels[0]!r}" if groups.labels else "no rows with a group"
        raise ValueError(
            f"sensitive_features ({listing(names)}) has {found} (n_samples={n_rows}). "
            "Pass rows from at least two groups."
        )
    merged = [
        f"{phrase} in column {name!r}"
        for name, own in zip(names, levels, strict=True)
        for phrase in own.merged
    ]
    if merged:
        warn(f"Merged spellings in sensitive_features: {'; '.join(merged)}.", MergedSpellingsWarning)
    missing_values = {name: own.missing for name, own in zip(names, levels, strict=True) if own.missing}
    return replace(groups, caution=_caution(columns, groups, overlapping), missing_values=missing_values)


def match_groups(
    columns: Sequence[Column], labels: Sequence[Label], *, allow_unknown: bool
) -> tuple[Codes, list[Label]]:
    """Each row's place among a fitted model's ``labels``, and the groups that are not among them."""
    parts = [part for label in labels for part in label] if len(columns) > 1 else labels
    groups = read_groups(
        [replace(column, argument="sensitive_features", declared="categorical") for column in columns],
        allow_unknown=allow_unknown,
        is_batch=True,
        known_answers=set(map(value_key, parts)),
    )
    # A code such as "1.10" may have become a number since fit.
    by_number = pd.Series(range(len(labels)), [repr(_as_numbers(label)) for label in labels])
    by_number = by_number[~by_number.index.duplicated(keep=False)]
    by_spelling = {label_order(label): place for place, label in enumerate(labels)}
    places = [
        by_spelling.get(label_order(label), by_number.get(repr(_as_numbers(label)), UNKNOWN))
        for label in groups.labels
    ]
    unseen = [label for label, place in zip(groups.labels, places, strict=True) if place == UNKNOWN]
    return np.array([*places, UNKNOWN])[groups.codes], unseen


def read_probable_groups(columns: Sequence[Column], n_rows: int, *, allow_unknown: bool) -> Groups:
    """Groups from a column of probabilities for each. A row of missing values has no group, and zeros."""
    columns = sorted(columns, key=lambda column: label_order(column.name))
    try:
        values = np.column_stack([pd.Series(c.values).to_numpy(np.float64, na_value=np.nan) for c in columns])
    except (TypeError, ValueError) as error:
        raise ValueError(f"group_probabilities must hold only numbers: {error}.") from error
    if len(values) != n_rows or not 2 <= len(columns) <= MAX_GROUPS:
        raise ValueError(
            f"group_probabilities has shape {values.shape}. Pass {n_rows} rows, and a column for each of 2 "
            f"to {MAX_GROUPS} groups."
        )
    is_unknown = np.isnan(values).all(axis=1)
    if not allow_unknown:
        _refuse_missing("group_probabilities", {"": int(is_unknown.sum())})
    totals = values.sum(axis=1)
    is_distribution = (np.abs(totals - 1) <= _ROUNDING) & (values >= 0).all(axis=1)
    is_wrong = ~is_unknown & ~is_distribution
    if is_wrong.any() or is_unknown.all():
        raise ValueError(
            "Each row of group_probabilities must hold numbers from 0 to 1 that sum to 1, and row "
            f"{is_wrong.argmax()} is {values[is_wrong.argmax()].tolist()}. Add a column for any other group, "
            "and divide percentages by 100."
        )
    probabilities = np.nan_to_num(values / totals[:, None])
    codes = np.where(is_unknown, UNKNOWN, probabilities.argmax(axis=1))
    return Groups(codes, [_plain(column.name) for column in columns], ["group"], probabilities)


def cross_probable(known: Groups, probable: Groups) -> Groups:
    """The intersections of known groups and probable ones, such as a recorded sex and an estimated race."""
    assert probable.probabilities is not None
    if (count := known.n_groups * probable.n_groups) > _MAX_CROSSED_GROUPS:
        raise ValueError(
            f"sensitive_features crossed with group_probabilities makes {count} groups, and the limit is "
            f"{_MAX_CROSSED_GROUPS}. Use fewer columns."
        )
    is_member = known.codes[:, None] == np.arange(known.n_groups)
    probabilities = (is_member[:, :, None] * probable.probabilities[:, None]).reshape(len(is_member), -1)
    known_labels = known.labels if known.attributes else [(label,) for label in known.labels]
    name = "probable group" if "group" in known.names else "group"
    return Groups(
        codes=np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), UNKNOWN),
        labels=[(*first, last) for first in known_labels for last in probable.labels],
        names=[*known.names, name],
        probabilities=probabilities,
        attributes=(*known.columns, replace(probable, names=[name])),
        missing_values=known.missing_values,
    )


def is_continuous(column: Column) -> bool:
    """Whether the column is a measurement such as age, and not a set of category codes."""
    numeric_types = ("integer", "floating", "mixed-integer-float", "decimal")
    if column.declared == "categorical" or pd.api.types.infer_dtype(column.values) not in numeric_types:
        return False
    # If the first rows already hold more values than codes can have, the rest need not be hashed.
    if pd.Series(column.values[: 10 * MAX_GROUPS]).nunique() > MAX_GROUPS:
        return True
    numbers = pd.Series(pd.unique(column.values)).dropna().to_numpy(np.float64)
    if len(numbers) <= MAX_NUMERIC_LEVELS:
        return False
    counts_up = numbers.min() in (0, 1) and _MIN_CODES_PRESENT * numbers.max() <= len(numbers) <= MAX_GROUPS
    return not (counts_up and (numbers == numbers.round()).all())


def read_continuous_attribute(column: Column) -> Floats:
    """A sensitive measurement as finite floats."""
    _refuse_missing(str(column), {"": int(pd.isna(column.values).sum())})
    try:
        values = np.asarray(column.values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{column} is not numeric, so it cannot be continuous.") from error
    if not np.isfinite(values).all():
        raise ValueError(f"{column} contains infinity. Drop those rows.")
    if values.min() == values.max():
        raise ValueError(
            f"{column} has only one value (n_samples={len(values)}). Pass rows that differ in it."
        )
    return values


def _read_attribute(
    column: Column, known_answers: Collection[Label], n_rows: int | None, row_counts: Floats | None
) -> Levels:
    if is_continuous(column):
        raise ValueError(
            f"{column} has more than {MAX_NUMERIC_LEVELS} distinct numbers and looks like a measurement or "
            f"an ID, not groups. {_BIN_IT}; if the numbers are codes, pass them as strings or as a "
            "categorical."
        )
    # An ID has too many values for respellings to explain, and they would be slow to compare.
    n_first_values = len(replace(column, values=column.values[: 100 * MAX_GROUPS]).distinct().values)
    if n_first_values > 10 * MAX_GROUPS:
        _check_count(len(column.distinct().values), n_rows, [column.name])
    levels = encode_levels(
        column, lambda value: is_no_answer(value) and value_key(value) not in known_answers, row_counts
    )
    _check_count(len(levels.labels), n_rows, [column.name])
    return levels._replace(labels=[_plain(label) for label in levels.labels])


def _intersect(attributes: list[Groups], n_rows: int | None, overlapping: bool) -> Groups:
    """The combinations that occur, in sorted order. A row lacks one if it lacks any attribute."""
    names = [attribute.names[0] for attribute in attributes]
    is_known = np.logical_and.reduce([attribute.codes != UNKNOWN for attribute in attributes])
    known = slice(None) if is_known.all() else is_known
    codes = np.zeros(is_known.sum(), dtype=np.intp)
    labels: list[tuple[Label, ...]] = [()]
    for attribute in attributes:
        codes = codes * attribute.n_groups + attribute.codes[known]
        occurs = np.bincount(codes) > 0
        if not overlapping:
            _check_count(int(occurs.sum()), n_rows, names)
        elif occurs.sum() > MAX_COMBINATIONS:
            raise ValueError(
                f"The columns of sensitive_features occur in over {MAX_COMBINATIONS} combinations, which is "
                "the limit. Use fewer columns or fewer rows."
            )
        pairs = (divmod(int(code), attribute.n_groups) for code in np.flatnonzero(occurs))
        labels = [(*labels[so_far], attribute.labels[level]) for so_far, level in pairs]
        if not occurs.all():
            codes = (np.cumsum(occurs) - 1)[codes]
    all_codes = np.full(len(is_known), UNKNOWN)
    all_codes[known] = codes
    return Groups(all_codes, list(labels), names, attributes=tuple(attributes))


def _check_count(n_groups: int, n_rows: int | None, names: list[Label]) -> None:
    has_few_rows = n_rows is not None and n_groups > max(MAX_NUMERIC_LEVELS, n_rows / 2)
    if n_groups > MAX_GROUPS or has_few_rows:
        raise ValueError(
            f"sensitive_features ({listing(names)}) makes {n_groups} groups, like an ID. "
            f"The limit is {MAX_GROUPS} groups, with two rows a group on average. {_BIN_IT}, "
            "or use fewer columns."
        )


def _refuse_missing(where: str, missing: Mapping[str, int]) -> None:
    if count := sum(missing.values()):
        words = [word for word in missing if word]
        counted = f", counting {listing(words)} as no answer" if words else ""
        raise ValueError(
            f"{where} has {count} missing {'value' if count == 1 else 'values'}{counted}. Pass "
            "missing_groups='ignore' to take those rows as of unknown group, drop them, or make them a group "
            "under a name of your own, such as 'non-respondents'."
        )


def _plain(label: Label) -> Label:
    """Intervals, dates and the like become text, so that a saved model holds plain values only."""
    if isinstance(label, str):
        return " ".join(unicodedata.normalize("NFC", label).split())
    return label if isinstance(label, int | float | bytes | tuple) else str(label)


def _as_numbers(label: Label) -> list[str | float]:
    keys = [category_key(part) for part in (label if isinstance(label, tuple) else [label])]
    return [key if np.isnan(number) else number for key, number in zip(keys, parse_plain(keys), strict=True)]


def _caution(columns: Sequence[Column], groups: Groups, overlapping: bool) -> str:
    for column, attribute in zip(columns, groups.columns, strict=True):
        are_numbers = column.declared is None and all(isinstance(label, Real) for label in attribute.labels)
        if are_numbers and attribute.n_groups > MAX_NUMERIC_LEVELS:
            return (
                f"Each of the {attribute.n_groups} numbers in column {column.name!r} is a group. If it is a "
                "measurement such as age, bin it with pandas.cut, or give SUPProjector "
                "sensitive_type='continuous'. If they are codes, pass them as a categorical."
            )
    n_flags = sum(attribute.n_groups == 2 for attribute in groups.columns)
    if n_flags >= _MANY_FLAGS and groups.n_groups > 2 * len(columns) and not overlapping:
        return (
            f"Every combination of the {n_flags} yes-or-no columns is a group. Use fewer columns, or give "
            "SUPProjector intersectional=False, which takes one direction a column."
        )
    return ""
