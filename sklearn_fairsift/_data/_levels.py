"""A column of groups, classes, controls or periods as codes into its sorted levels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._spelling import category_key, is_blank, value_key
from .._validation import listing
from ._columns import Column, dense_codes
from ._typing import AnyArray, Codes, Floats, Label

#: The code of a row whose value is missing.
UNKNOWN = -1
#: With more distinct numbers than this, a column may be a measurement.
MAX_NUMERIC_LEVELS = 20
#: A comma that cannot separate thousands.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")


class Levels(NamedTuple):
    """Row ``i`` has the label ``labels[codes[i]]``, unless its code is ``UNKNOWN``."""

    codes: Codes
    labels: list[Label]
    #: A phrase for each level that was spelt in several ways.
    merged: list[str]
    #: The rows of each value that was taken as missing. Nulls and empty text count under "".
    missing: dict[str, int]


def encode_levels(
    column: Column, is_missing: Callable[[Label], bool] = is_blank, row_counts: Floats | None = None
) -> Levels:
    """Two spellings of a value are one level. A row may stand for several, as ``row_counts`` says."""
    codes, values = column.factorize()
    n_null, *counts = np.bincount(codes + 1, row_counts, len(values) + 1).round().astype(int).tolist()
    missing = Counter({"": n_null})
    spellings: dict[Label, list[int]] = {}
    for position, value in enumerate(values):
        if is_missing(value):
            missing[value.strip()] += counts[position]
        else:
            spellings.setdefault(label_order(value), []).append(position)

    def preference(position: int) -> tuple[bool, int, bool, str]:
        """A level is spelt as a number if any of its spellings is one, and else in its commonest way."""
        value = values[position]
        return not isinstance(value, str), counts[position], str(value).istitle(), str(value)

    level_of_value = np.full(len(values) + 1, UNKNOWN)  # the last is that of a null
    labels: list[Label] = []
    merged = []
    for key in sorted(spellings):
        level_of_value[spellings[key]] = len(labels)
        labels.append(values[max(spellings[key], key=preference)])
        if len(spellings[key]) > 1:
            merged.append(f"{listing(values[position] for position in spellings[key])} as {labels[-1]!r}")
    return Levels(level_of_value[codes], labels, merged, dict(+missing))


def parse_labels(values: Iterable[Label]) -> pd.Index:
    """A file's distinct labels as truth values or numbers, if all of them spell one, and else as text.

    A table then has the same labels whether or not its file keeps types.
    """
    labels = [" ".join(value.split()) if isinstance(value, str) else value for value in values]
    keys = [
        value_key(_DECIMAL_COMMA.sub(".", label)) if isinstance(label, str) else label for label in labels
    ]
    if all(category_key(label) in ("true", "false") for label in labels):
        return pd.Index(keys, dtype=bool)
    if all(isinstance(key, Real) for key in keys):
        return pd.Index([int(key) if key % 1 == 0 else key for key in keys])
    return pd.Index(labels, dtype=object)


def require_complete(column: Column, levels: Levels) -> None:
    if count := sum(levels.missing.values()):
        raise ValueError(f"{column} has {count} missing values. Drop those rows, or fill them in.")


def label_order(label: Label) -> tuple[Label, ...]:
    """The sort key of a label. Two spellings of one label have the same key."""
    if isinstance(label, tuple):
        return (3, tuple(label_order(part) for part in label))
    if isinstance(label, pd.Interval):
        return (2, str(type(label.left)), label.left, label.right)
    key = label if isinstance(label, Real) else value_key(str(label))
    return (1, key) if isinstance(key, str) else (0, key)


def count_codes(codes: Codes, n_codes: int) -> AnyArray:
    """The rows of each code, without those that are ``UNKNOWN``."""
    return np.bincount(codes + 1, minlength=n_codes + 1)[1:]


def cross_codes(first: Codes, second: Codes) -> Codes:
    """A code for each pair of codes that occurs, in order of appearance."""
    return dense_codes(first * (second.max(initial=0) + 2) + second)
