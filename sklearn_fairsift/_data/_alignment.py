"""Whether arguments that hold a value a row are in the same order."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .._validation import warn
from ..exceptions import AlignmentWarning
from ._columns import Column

_REMEDY = (
    "rows are matched by position. Align them with .loc[other.index], or pass .to_numpy() if they agree."
)


def check_alignment(arguments: Mapping[str, Any], groups: Sequence[Column] = (), name: str = "") -> None:
    """Warn if two of the named arguments have one pandas index in different orders.

    For the columns of ``groups``, from the argument ``name``, that is an error: it makes a model look fairer.
    """
    indexes = {argument: getattr(value, "index", None) for argument, value in arguments.items()}
    for column in groups:
        for other, index in {**indexes, f"column {groups[0].name!r}": groups[0].index}.items():
            if _is_reordering(column.index, index):
                raise ValueError(
                    f"The index of {name} column {column.name!r} is a reordering of the index of {other}, "
                    f"and {_REMEDY}"
                )
    for first, second in combinations(indexes, 2):
        if _is_reordering(indexes[first], indexes[second]):
            warn(
                f"The index of {second} is a reordering of the index of {first}, and {_REMEDY}",
                AlignmentWarning,
            )
            return


def _is_reordering(index: Any, other: Any) -> bool:
    if not (isinstance(index, pd.Index) and isinstance(other, pd.Index)):
        return False
    if len(index) != len(other) or index.equals(other):
        return False
    codes, labels = pd.factorize(index.to_flat_index().append(other.to_flat_index()), use_na_sentinel=False)
    ours, theirs = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    return np.array_equal(ours, theirs) and not np.array_equal(codes[: len(index)], codes[len(index) :])
