"""Whether one column all but determines another."""

import numpy as np

from ._levels import cross_codes
from ._typing import Codes

#: A column determines another if knowing it removes this share of the errors in guessing the other.
MIN_ERROR_REDUCTION = 0.95
#: A value that occurs once predicts anything. With fewer repeats than this, chance could explain the rest.
MIN_REPEATS = 20


def error_reduction(codes: Codes, target: Codes) -> float:
    """Goodman and Kruskal's lambda, adjusted for the number of codes, over the rows where both are known.

    It is the share of the errors in guessing the commonest ``target`` that knowing ``codes`` removes.
    """
    is_known = (codes >= 0) & (target >= 0)
    codes = codes[is_known]
    target = target[is_known]
    n_rows = len(codes)
    n_repeats = n_rows - np.count_nonzero(np.bincount(codes))
    if n_repeats < MIN_REPEATS or np.ptp(target) == 0:
        return 0.0
    pairs = cross_codes(codes, target)
    n_right = np.zeros(codes.max() + 1, dtype=np.intp)
    np.maximum.at(n_right, codes, np.bincount(pairs)[pairs])
    error_rate = (n_rows - n_right.sum()) / n_repeats
    blind_error_rate = (n_rows - np.bincount(target).max()) / (n_rows - 1)
    return float(1 - error_rate / blind_error_rate)
