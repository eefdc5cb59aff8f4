"""Sensitive features to group codes. Every rule about them is here, once."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._spelling import is_no_answer, value_key
from .._validation import listing, warn
from ..exceptions import ManyGroupsWarning, MergedSpellingsWarning
from ._columns import Column, columns_of

#: The code of a row whose group is not known.
UNKNOWN = -1
#: Far above any real set of groups, and far below most IDs.
MAX_GROUPS = 1000
#: The limit where columns are not intersected, and their combinations only serve to gather means.
MAX_COMBINATIONS = 20_000
#: A numeric column with more distinct values than this is a measurement, unless they count up from 0 or 1.
MAX_NUMERIC_LEVELS = 20
#: A group with fewer rows than this in a class has a rate that is mostly noise.
SMALL_CELL = 30
#: This many yes-or-no columns are overlapping identities, more likely than attributes to intersect.
_MANY_FLAGS = 4
#: How far probabilities that were saved with two decimals may sum from 1.
_ROUNDING = 0.03
#: Known groups crossed with probable ones take a column of probabilities each.
_MOST_CROSSED = 100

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

    codes: NDArray[np.intp]
    labels: list[Any]
    names: list[Any]
    probabilities: NDArray[np.float64] | None = None
    #: Why there may be more groups than the user meant, and the remedy.
    caution: str = ""
    #: The groups of each column by itself, if there are several.
    attributes: tuple["Groups", ...] = ()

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

    def take(self, rows: Any) -> "Groups":
        """The groups of some rows, under the same labels."""
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        attributes = tuple(attribute.take(rows) for attribute in self.attributes)
        return replace(self, codes=self.codes[rows], probabilities=probabilities, attributes=attributes)

    def warn_if_many(self, n_directions: int | None = None) -> None:
        """Give the ``caution``, with the number of directions that an eraser spent on the groups."""
        if self.caution:
            cost = f"up to {self.n_groups - 1}" if n_directions is None else n_directions
            warn(
                f"sensitive_features makes {self.n_groups} groups, and hiding them takes {cost} directions. "
                + self.caution,
                ManyGroupsWarning,
            )


def sensitive_columns_of(sensitive_features: Any, n_rows: int) -> list[Column]:
    """The columns of ``sensitive_features``, checked to have a value for each row."""
    if sensitive_features is None:
        raise ValueError(f"sensitive_features is None, and groups are needed. {TWO_WAYS_IN}")
    columns = columns_of(sensitive_features, "sensitive_features")
    for column in columns:
        if len(column.values) != n_rows:
            remedy = "Pass one value a row."
            if isinstance(sensitive_features, Mapping):
                remedy = "Cross-validation does not slice a dict: pass a DataFrame."
            raise ValueError(
                f"sensitive_features column {column.name!r} has length {len(column.values)}, "
                f"but there are {n_rows} rows. {remedy}"
            )
    return columns


def intersect(
    columns: Sequence[Column],
    *,
    partial: bool = False,
    force: bool = False,
    allow_unknown: bool = False,
    overlapping: bool = False,
    answers: Collection[Any] = (),
) -> Groups:
    """Code the combinations of values that occur in ``columns``.

    ``partial`` is for one batch of many: it accepts one group, or one row a group. ``force`` takes numbers
    for categories even where they look like a measurement. With ``allow_unknown``, a row with a missing value
    in any column has no group. ``overlapping`` is for a caller that compares the groups of each column alone.
    ``answers`` are groups even where they are words for no answer.
    """
    names, merged = [column.name for column in columns], list[str]()
    n_rows = None if partial else len(columns[0].values)
    coded = [_encode_column(column, force, allow_unknown, n_rows, merged, answers) for column in columns]
    known = np.logical_and.reduce([codes != UNKNOWN for codes, _ in coded]) if allow_unknown else slice(None)
    codes: Any = 0
    labels: list[tuple[Any, ...]] = [()]
    for level_codes, levels in coded:
        codes = codes * len(levels) + level_codes[known]
        occurs = np.bincount(codes) > 0
        pairs = (divmod(int(code), len(levels)) for code in np.flatnonzero(occurs))
        if not overlapping:
            _check_count(int(occurs.sum()), n_rows, names)
        elif occurs.sum() > MAX_COMBINATIONS:
            raise ValueError(
                f"The columns of sensitive_features occur in over {MAX_COMBINATIONS} combinations, which is "
                "the limit. Use fewer columns or fewer rows."
            )
        labels = [(*labels[before], levels[level]) for before, level in pairs]
        if not occurs.all():
            codes = (np.cumsum(occurs) - 1)[codes]
    if allow_unknown:
        codes, known_codes = np.full(len(columns[0].values), UNKNOWN), codes
        codes[known] = known_codes
    caution = _caution(columns, [levels for _, levels in coded], 0 if overlapping else len(labels), force)
    groups = Groups(codes, [label[0] for label in labels], names, caution=caution)
    if len(columns) > 1:
        attributes = tuple(Groups(*each, [name]) for each, name in zip(coded, names, strict=True))
        groups = replace(groups, labels=labels, attributes=attributes)
    if groups.n_groups < 2 and not partial:
        found = f"only one group, {groups.labels[0]!r}" if labels else "no rows with a group"
        raise ValueError(
            f"sensitive_features ({listing(names)}) has {found} (n_samples={len(codes)}). "
            "Pass rows from at least two groups."
        )
    if merged:
        warn(f"Merged spellings in sensitive_features: {'; '.join(merged)}.", MergedSpellingsWarning)
    return groups


def match_groups(
    columns: Sequence[Column], labels: Sequence[Any], *, allow_unknown: bool
) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's place among a fitted model's ``labels``, and the groups that are not among them."""
    answers = {value_key(part) for label in labels for part in (label if len(columns) > 1 else [label])}
    groups = intersect(columns, partial=True, force=True, allow_unknown=allow_unknown, answers=answers)
    places = {label_order(label): place for place, label in enumerate(labels)}
    own = [places.get(label_order(label), UNKNOWN) for label in groups.labels]
    unseen = [label for label, place in zip(groups.labels, own, strict=True) if place == UNKNOWN]
    return np.array([*own, UNKNOWN])[groups.codes], unseen


def read_probabilities(group_probabilities: Any, n_rows: int, *, allow_unknown: bool) -> Groups:
    """Groups from a column of probabilities for each. A row of missing values has no group, and zeros."""
    columns = sorted(
        columns_of(group_probabilities, "group_probabilities"), key=lambda c: label_order(c.name)
    )
    try:
        values = np.column_stack([pd.Series(c.values).to_numpy(np.float64, na_value=np.nan) for c in columns])
    except (TypeError, ValueError) as error:
        raise ValueError(f"group_probabilities must hold only numbers: {error}.") from error
    if len(values) != n_rows or not 2 <= len(columns) <= MAX_GROUPS:
        raise ValueError(
            f"group_probabilities has shape {values.shape}. Pass {n_rows} rows, and a column for each of 2 "
            f"to {MAX_GROUPS} groups."
        )
    unknown, totals = np.isnan(values).all(axis=1), values.sum(axis=1)
    if not allow_unknown:
        _refuse_missing("group_probabilities", int(unknown.sum()))
    wrong = ~unknown & ~((np.abs(totals - 1) <= _ROUNDING) & (values >= 0).all(axis=1))
    if wrong.any() or unknown.all():
        raise ValueError(
            "Each row of group_probabilities must hold numbers from 0 to 1 that sum to 1, and row "
            f"{wrong.argmax()} is {values[wrong.argmax()].tolist()}. Add a column for any other group, and "
            "divide percentages by 100."
        )
    values = np.nan_to_num(values / totals[:, None])
    labels = [_plain(column.name) for column in columns]
    return Groups(np.where(unknown, UNKNOWN, values.argmax(axis=1)), labels, ["group"], values)


def cross_probable(known: Groups, probable: Groups) -> Groups:
    """The intersections of known groups and probable ones, such as a recorded sex and an estimated race."""
    assert probable.probabilities is not None
    if (count := known.n_groups * probable.n_groups) > _MOST_CROSSED:
        raise ValueError(
            f"sensitive_features crossed with group_probabilities makes {count} groups, and the limit is "
            f"{_MOST_CROSSED}. Use fewer columns."
        )
    is_in = known.codes[:, None] == np.arange(known.n_groups)
    shares = (is_in[:, :, None] * probable.probabilities[:, None]).reshape(len(is_in), -1)
    codes = np.where(shares.any(axis=1), shares.argmax(axis=1), UNKNOWN)
    labels = [(*(a if known.attributes else (a,)), b) for a in known.labels for b in probable.labels]
    name = "probable group" if "group" in known.names else "group"
    attributes = (*known.columns, replace(probable, names=[name]))
    return Groups(codes, labels, [*known.names, name], shares, attributes=attributes)


def is_continuous(column: Column) -> bool:
    """Whether the column is a measurement such as age, and not a set of category codes."""
    if column.is_declared_categorical or column.values.dtype.kind in "US":
        return False
    # If the first rows already hold more values than codes can have, the rest need not be hashed.
    head = pd.unique(column.values[: 10 * MAX_GROUPS])
    is_settled = column.values.dtype.kind in "iuf" and len(head) > MAX_GROUPS + 1
    return _is_measurement(head if is_settled else pd.unique(column.values))


def continuous_values(column: Column) -> NDArray[np.float64]:
    """A continuous attribute as finite floats."""
    _refuse_missing(f"sensitive_features column {column.name!r}", int(pd.isna(column.values).sum()))
    try:
        values = np.asarray(column.values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sensitive_features column {column.name!r} is not numeric, so it cannot be continuous."
        ) from error
    if not np.isfinite(values).all():
        raise ValueError(f"sensitive_features column {column.name!r} contains infinity. Drop those rows.")
    return values


def label_order(label: Any) -> tuple[Any, ...]:
    """The sort key of a group's label. Two spellings of one group have the same key."""
    if isinstance(label, tuple):
        return (3, tuple(label_order(part) for part in label))
    if isinstance(label, pd.Interval):
        return (2, str(type(label.left)), label.left, label.right)
    key = label if isinstance(label, Real) else value_key(str(label))
    return (int(isinstance(key, str)), key)


def merge_spellings(
    values: Sequence[Any], counts: Sequence[int], is_missing: Sequence[bool]
) -> tuple[NDArray[np.intp], list[Any], list[str]]:
    """For distinct values, their codes into the sorted levels, those levels, and a phrase for each merger.

    A level is spelt in its commonest way, and as a number if any of its spellings is one. The codes have one
    more entry, which is ``UNKNOWN``, as are those of the missing values.
    """
    spellings: dict[Any, list[int]] = {}
    for position, value in enumerate(values):
        if not is_missing[position]:
            spellings.setdefault(label_order(value), []).append(position)

    def preference(p: int) -> tuple[Any, ...]:
        return not isinstance(values[p], str), counts[p], str(values[p]).istitle(), str(values[p])

    recode, levels, phrases = np.full(len(values) + 1, UNKNOWN), list[Any](), []
    for key in sorted(spellings):
        recode[spellings[key]] = len(levels)
        levels.append(values[max(spellings[key], key=preference)])
        if len(spellings[key]) > 1:
            phrases.append(f"{listing(values[p] for p in spellings[key])} as {levels[-1]!r}")
    return recode, levels, phrases


def _encode_column(
    column: Column,
    force: bool,
    allow_unknown: bool,
    n_rows: int | None,
    merged: list[str],
    answers: Collection[Any],
) -> tuple[NDArray[np.intp], list[Any]]:
    """Codes into the column's sorted levels. Appends a phrase to ``merged`` for each respelt level."""
    if not force and is_continuous(column):
        raise ValueError(
            f"sensitive_features column {column.name!r} has more than {MAX_NUMERIC_LEVELS} distinct numbers "
            f"and looks like a measurement or an ID, not groups. {_BIN_IT}; if the numbers are codes, "
            "pass them as strings or as a categorical."
        )
    codes, values = column.factorize()
    if len(values) > 10 * MAX_GROUPS:  # too many for respellings to explain: skip the work on each value
        _check_count(len(values), n_rows, [column.name])
    n_missing, *counts = np.bincount(codes + 1, minlength=len(values) + 1).tolist()
    is_missing = [is_no_answer(value) and value_key(value) not in answers for value in values]
    if not allow_unknown:
        words = [value for value in compress(values, is_missing) if value.strip()]
        n_missing += sum(compress(counts, is_missing))
        _refuse_missing(f"sensitive_features column {column.name!r}", n_missing, words)
    recode, levels, phrases = merge_spellings(values, counts, is_missing)
    _check_count(len(levels), n_rows, [column.name])
    merged += [f"{phrase} in column {column.name!r}" for phrase in phrases]
    return recode[codes], [_plain(level) for level in levels]


def _is_measurement(distinct: Any) -> bool:
    if len(distinct) <= MAX_NUMERIC_LEVELS:
        return False
    distinct = distinct[~pd.isna(distinct)]
    if pd.api.types.infer_dtype(distinct) not in ("integer", "floating", "mixed-integer-float", "decimal"):
        return False
    numbers = np.asarray(distinct, dtype=np.float64)
    # Codes count up from 0 or 1. A few may be absent from the rows at hand.
    are_codes = (
        numbers.min() in (0, 1)
        and 0.9 * numbers.max() <= len(numbers) <= MAX_GROUPS
        and (numbers == np.round(numbers)).all()
    )
    return not are_codes


def _check_count(n_groups: int, n_rows: int | None, names: list[Any]) -> None:
    if n_groups > MAX_GROUPS or (n_rows is not None and n_groups > max(MAX_NUMERIC_LEVELS, n_rows / 2)):
        raise ValueError(
            f"sensitive_features ({listing(names)}) makes {n_groups} groups, like an ID. "
            f"The limit is {MAX_GROUPS} groups, with two rows a group on average. {_BIN_IT}, "
            "or use fewer columns."
        )


def _refuse_missing(where: str, count: int, words: Sequence[str] = ()) -> None:
    if count:
        written = f", counting {listing(words)} as no answer" if words else ""
        raise ValueError(
            f"{where} has {count} missing value{'s' * (count > 1)}{written}. Pass missing_groups='ignore' to "
            "take those rows as of unknown group, drop them, or make them a group under a name of your own, "
            "such as 'non-respondents'."
        )


def _plain(level: Any) -> Any:
    """Intervals, dates and the like become text, so that a saved model holds plain values only."""
    if isinstance(level, str):
        return " ".join(unicodedata.normalize("NFC", level).split())
    return level if isinstance(level, int | float | bytes | tuple) else str(level)


def _caution(columns: Sequence[Column], levels: list[list[Any]], n_groups: int, force: bool) -> str:
    for column, values in zip(columns, levels, strict=True):
        are_numbers = not column.is_declared_categorical and all(isinstance(v, Real) for v in values)
        if are_numbers and len(values) > MAX_NUMERIC_LEVELS and not force:
            return (
                f"Each of the {len(values)} numbers in column {column.name!r} is a group. If it is a "
                "measurement such as age, bin it with pandas.cut, or give SUPProjector "
                "sensitive_type='continuous'. If they are codes, pass them as a categorical."
            )
    n_flags = sum(len(values) == 2 for values in levels)
    if n_flags >= _MANY_FLAGS and n_groups > 2 * len(columns):
        return (
            f"Every combination of the {n_flags} yes-or-no columns is a group. Use fewer columns, or give "
            "SUPProjector intersectional=False, which takes one direction a column."
        )
    return ""
