"""Class labels to codes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import columns_of
from ._validation import listing

MAX_CLASSES = 1000


def encode_labels(
    y: Any, name: str = "y", n_rows: int | None = None
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each row's class as a code, and the sorted classes, in the type that they were given in."""
    if y is None:
        raise ValueError(f"This method requires {name} to be passed, but the target {name} is None.")
    columns = columns_of(y, name)
    if len(columns) != 1:
        raise ValueError(
            f"{name} should be a 1d array of class labels, but has {len(columns)} columns. "
            "If they are probabilities, pass the output of predict."
        )
    values = columns[0].values
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: {name} has {len(values)}, not {n_rows}.")
    if len(values) == 0:
        raise ValueError(f"{name} has no rows.")
    codes, distinct = columns[0].factorize()
    if codes.min() < 0:
        raise ValueError(f"{name} contains NaN or None in {(codes < 0).sum()} rows. Drop those rows.")
    if any(isinstance(v, complex) or (isinstance(v, float) and not v.is_integer()) for v in distinct):
        raise ValueError(
            f"Unknown label type: {name} is continuous, complex or contains infinity, and class labels are "
            "needed. If it holds probabilities or scores, pass the output of predict."
        )
    if len({isinstance(v, str) for v in distinct}) > 1:
        raise ValueError(f"Unknown label type: {name} mixes strings and numbers: {listing(distinct)}.")
    if len(distinct) > MAX_CLASSES:
        raise ValueError(f"{name} has {len(distinct)} classes, and the limit is {MAX_CLASSES}. Bin it first.")
    dtype = object if isinstance(distinct[0], str) else None
    if isinstance(values, np.ndarray) and values.dtype != object:
        dtype = values.dtype.type
    classes, ranks = np.unique(np.array(distinct, dtype=dtype), return_inverse=True)
    return ranks[codes], classes
