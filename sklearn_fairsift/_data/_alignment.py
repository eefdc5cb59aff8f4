"""Whether arguments that hold a value a row are in the same order."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ._columns import Column, dense_codes
from ._typing import UserData


def check_alignment(arguments: Mapping[str, UserData], columns: Sequence[Column] = ()) -> None:
    """Refuse two arguments, or further columns, that have one pandas index in different orders."""
    indexes = {argument: getattr(value, "index", None) for argument, value in arguments.items()}
    indexes |= {str(column): column.index for column in columns}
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
    codes = dense_codes(index.to_flat_index().append(other.to_flat_index()), null_is_value=True)
    first, second = np.split(codes, 2)
    same_labels = np.array_equal(np.sort(first), np.sort(second))
    return same_labels and not np.array_equal(first, second)
