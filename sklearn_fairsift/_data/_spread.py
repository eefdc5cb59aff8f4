"""Columns whose standard deviation misleads: dead ones, and those that a few extreme values rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._rows import Floats

#: A column is dead if its spread is below this share of the median column's, and below this number too: a
#: 0-or-1 flag is alive however large the amounts beside it.
_DEAD = 1e-6
#: Columns this much narrower than the widest are left out of that median, in case most columns are dead.
_NEGLIGIBLE = 1e-20


def dead_columns(spreads: Floats) -> NDArray[np.bool_]:
    """Which columns vary by rounding error only. Standardising one would magnify any later error."""
    counted = spreads[spreads > _NEGLIGIBLE * spreads.max(initial=0)]
    return (spreads > 0) & (spreads < _DEAD * min(np.median(counted) if len(counted) else 0, 1))


def middle_and_deviation(block: NDArray[Any], quantile: Any = 0.5) -> tuple[Floats, Floats]:
    """Each column's median, and quantiles of the distances from it of the values that differ from it.

    Neither moves with a few extreme values. The distance is NaN where no value differs. NaN is skipped.
    """

    def quantiles(values: Floats, levels: Any) -> Floats:
        values.sort(axis=0)
        places = np.multiply.outer(levels, (~np.isnan(values)).sum(axis=0)).astype(np.intp)
        return values[places, np.arange(values.shape[1])]

    middle = quantiles(block.astype(np.float64), 0.5)
    distances = np.abs(block - middle)
    distances[distances == 0] = np.nan
    return middle, quantiles(distances, quantile)
