"""Whether arguments that hold a value a row are in the same order."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ._columns import Column


def check_alignment(arguments: Mapping[str, Any], groups: Sequence[Column] = (), name: str = "") -> None:
    """Refuse two arguments that have one pandas index in different orders.

    ``groups`` are the columns of one more argument, ``name``.
    """
    indexes = {argument: getattr(value, "index", None) for argument, value in arguments.items()}
    indexes |= {f"{name} column {column.name!r}": column.index for column in groups}
    distinct: dict[str, pd.Index] = {}
    for argument, index in indexes.items():
        if isinstance(index, pd.Index) and not any(index.equals(seen) for seen in distinct.values()):
            distinct[argument] = index
    for first, second in combinations(distinct, 2):
        if _is_reordering(distinct[first], distinct[second]):
            raise ValueError(
                f"The index of {second} is a reordering of the index of {first}, and rows are matched by "
                "position. Align them with .loc[other.index], or pass .to_numpy() if they agree."
            )


def _is_reordering(index: pd.Index, other: pd.Index) -> bool:
    if len(index) != len(other):
        return False
    codes, labels = pd.factorize(index.to_flat_index().append(other.to_flat_index()), use_na_sentinel=False)
    ours, theirs = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    return np.array_equal(ours, theirs) and not np.array_equal(codes[: len(index)], codes[len(index) :])
