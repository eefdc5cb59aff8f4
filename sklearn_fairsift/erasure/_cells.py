"""Cells: the combinations of a class and a group, or of a class and a slice, that occur."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: A mean row is kept for each cell.
MAX_CELLS = 20_000


@dataclass(frozen=True)
class Cells:
    """Row ``i`` is in cell ``codes[i]``. Cell ``c`` is group or slice ``members[c]`` of ``classes[c]``."""

    codes: NDArray[np.intp]
    classes: NDArray[np.intp]
    members: NDArray[np.intp]

    @classmethod
    def of(cls, classes: NDArray[np.intp], members: NDArray[Any]) -> "Cells":
        """The cells of rows with these codes, sorted by class and then by member."""
        n_members = int(members.max()) + 1
        codes, pairs = pd.factorize(classes * n_members + members, sort=True)
        if len(pairs) > MAX_CELLS:
            raise ValueError(
                f"The classes, groups and slices make {len(pairs)} combinations, and the limit is "
                f"{MAX_CELLS}. Use fewer sensitive columns, fewer classes in y or a lower n_slices."
            )
        return cls(codes, *np.divmod(pairs, n_members))

    def __len__(self) -> int:
        return len(self.classes)


def cross(first: NDArray[np.intp], *others: NDArray[np.intp]) -> NDArray[np.intp]:
    """A code for each combination of the codes that occurs."""
    for other in others:
        first = Cells.of(first, other).codes
    return first
