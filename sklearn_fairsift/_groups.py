"""Sensitive features to group codes. Every rule about them is here, once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._columns import Column, columns_of, spelling_key
from ._validation import listing, warn
from .exceptions import MergedSpellingsWarning

MAX_GROUPS = 1000
#: A numeric column with more distinct values than this is a measurement, unless they count up from 0 or 1.
MAX_NUMERIC_LEVELS = 20
#: A group with fewer rows than this in a class has a rate that is mostly noise.
SMALL_CELL = 30

TWO_WAYS_IN = (
    "Either name columns of X with sensitive_columns=[...], or pass sensitive_features=... (which reaches "
    "the steps of a Pipeline, and a scorer, under sklearn.set_config(enable_metadata_routing=True))."
)
_BIN_IT = "Bin it into a few ranges first, for example with pandas.cut"


@dataclass(frozen=True)
class Groups:
    """Each row's group.

    ``labels[codes[i]]`` is the group of row ``i``: a value for one column, a tuple for several. Labels are
    sorted, and only those that occur are listed. ``names`` are the columns' names.
    """

    codes: NDArray[np.intp]
    labels: list[Any]
    names: list[Any]

    @property
    def n_groups(self) -> int:
        return len(self.labels)


def encode_groups(
    sensitive_features: Any, *, n_rows: int, aligned_with: Mapping[str, Any] | None = None
) -> Groups:
    """Check ``sensitive_features`` and code the intersections of its columns."""
    return intersect(read_sensitive(sensitive_features, n_rows=n_rows, aligned_with=aligned_with))


def read_sensitive(
    sensitive_features: Any, *, n_rows: int, aligned_with: Mapping[str, Any] | None = None
) -> list[Column]:
    """The columns of ``sensitive_features``, checked to describe the same rows as the named arguments."""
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
        others = {name: getattr(other, "index", None) for name, other in (aligned_with or {}).items()}
        for name, index in {**others, f"column {columns[0].name!r}": columns[0].index}.items():
            if _is_reordering(column.index, index):
                raise ValueError(
                    f"The index of sensitive_features column {column.name!r} is a reordering of the index "
                    f"of {name}, and rows are matched by position. Align them with .loc[other.index], "
                    "or pass .to_numpy() if the order is right."
                )
    return columns


def intersect(columns: Sequence[Column], *, allow_single: bool = False, force: bool = False) -> Groups:
    """Code the combinations of values that occur in ``columns``.

    ``allow_single`` is for one batch of many: it accepts one group, or one row a group. ``force`` takes
    numbers for categories even where they look like a measurement.
    """
    codes = np.zeros(len(columns[0].values), dtype=np.intp)
    labels: list[tuple[Any, ...]] = [()]
    merged: list[str] = []
    n_rows = None if allow_single else len(codes)
    for column in columns:
        level_codes, levels = _encode_column(column, force, n_rows, merged)
        codes = codes * len(levels) + level_codes
        occurs = np.bincount(codes) > 0
        pairs = (divmod(int(code), len(levels)) for code in np.flatnonzero(occurs))
        _check_count(int(occurs.sum()), n_rows, [c.name for c in columns])
        labels = [(*labels[before], levels[level]) for before, level in pairs]
        if not occurs.all():
            codes = (np.cumsum(occurs) - 1)[codes]
    names = [column.name for column in columns]
    groups = Groups(codes, [label[0] for label in labels] if len(columns) == 1 else labels, names)
    if groups.n_groups < 2 and not allow_single:
        found = f"only one group, {groups.labels[0]!r}" if labels else "no rows"
        raise ValueError(
            f"sensitive_features ({listing(names)}) has {found} (n_samples={len(codes)}). "
            "Pass rows from at least two groups."
        )
    if merged:
        warn(f"Merged spellings in sensitive_features: {'; '.join(merged)}.", MergedSpellingsWarning)
    return groups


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
    _refuse_missing(column, int(pd.isna(column.values).sum()))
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
    if isinstance(label, Real):
        return (0, label)
    if isinstance(label, pd.Interval):
        return (2, str(type(label.left)), label.left, label.right)
    return (1, spelling_key(str(label)), isinstance(label, str))


def _encode_column(
    column: Column, force: bool, n_rows: int | None, merged: list[str]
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
    blank = sum(count for value, count in zip(values, counts, strict=True) if spelling_key(value) == "")
    _refuse_missing(column, n_missing + blank)

    spellings: dict[Any, list[int]] = {}
    for position, value in enumerate(values):
        spellings.setdefault(label_order(value), []).append(position)
    _check_count(len(spellings), n_rows, [column.name])
    levels: list[Any] = []
    recode = np.empty(len(values), dtype=np.intp)
    for key in sorted(spellings):
        positions = spellings[key]
        level = values[max(positions, key=lambda p: (counts[p], str(values[p]).istitle(), str(values[p])))]
        level = level.strip() if isinstance(level, str) else level
        if len(positions) > 1:
            merged.append(f"{listing(values[p] for p in positions)} as {level!r} in column {column.name!r}")
        recode[positions] = len(levels)
        # Intervals, dates and the like become text, so that a saved model holds plain values only.
        levels.append(level if isinstance(level, str | int | float | bytes | tuple) else str(level))
    return recode[codes], levels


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


def _refuse_missing(column: Column, count: int) -> None:
    if count:
        raise ValueError(
            f"sensitive_features column {column.name!r} has {count} missing value{'s' * (count > 1)}. "
            "Drop those rows, or give them a group of their own such as 'unknown'."
        )


def _is_reordering(index: Any, other: Any) -> bool:
    if not (isinstance(index, pd.Index) and isinstance(other, pd.Index)):
        return False
    if len(index) != len(other) or index.equals(other):
        return False
    codes, labels = pd.factorize(index.to_flat_index().append(other.to_flat_index()), use_na_sentinel=False)
    ours, theirs = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    return np.array_equal(ours, theirs) and not np.array_equal(codes[: len(index)], codes[len(index) :])
