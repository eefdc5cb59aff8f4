"""The weights of the rows and of the classes."""

from collections.abc import Mapping

import numpy as np

from .._validation import check_number, check_option, listing
from ._columns import as_array
from ._typed import read_continuous
from ._typing import Floats, Label, UserData


def check_weights(sample_weight: UserData, n_rows: int) -> Floats | None:
    """``sample_weight`` as one finite, non-negative float a row, or None."""
    if sample_weight is None:
        return None
    weights = as_array(sample_weight)
    if weights.ndim == 1 and weights.dtype.kind not in "biuf":
        weights = read_continuous(sample_weight, "sample_weight")
    weights = weights.astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; pass one weight a row, ({n_rows},).")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
    return weights


def class_weights(
    class_weight: Mapping[Label, float] | str | None, classes: list[Label], totals: Floats
) -> Floats:
    """The weight of each class, whose rows weigh ``totals``."""
    if not isinstance(class_weight, Mapping):
        check_option("class_weight, unless it is a dict,", class_weight, (None, "balanced"))
    weights = np.ones(len(totals))
    if class_weight == "balanced":
        np.divide(totals.sum(), totals, out=weights, where=totals > 0)
    elif isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            check_number(f"class_weight[{label!r}]", weight)
            if label in classes:
                weights[classes.index(label)] = weight
        # A fold may lack a class that the dict names, but then the dict names all of the others.
        if (strange := set(class_weight) - set(classes)) and set(classes) - set(class_weight):
            raise ValueError(f"class_weight names {listing(list(strange))}, and y has {listing(classes)}.")
    if np.count_nonzero(totals * weights) < 2:
        raise ValueError(
            "sample_weight and class_weight leave weight on only one class, or none. Two are needed."
        )
    return weights
