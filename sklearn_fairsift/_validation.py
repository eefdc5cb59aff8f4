"""Checks on arguments, and warnings that point at the caller's line."""

import inspect
import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONSTRAINTS = ("demographic_parity", "equalized_odds")

_LIBRARIES = ("sklearn_fairsift", "sklearn", "skorch", "joblib", "contextlib")


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first frame that is the user's code."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[Any], most: int = 10) -> str:
    """The items as a phrase for a message, cut after ``most``."""
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def check_option(name: str, value: Any, options: Sequence[Any]) -> None:
    """Refuse a value that is not one of ``options``."""
    if not (value is None or np.isscalar(value)) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    *,
    low: float = 0,
    high: float = math.inf,
    integer: bool = False,
    strict: bool = False,
    also: Sequence[Any] = (),
) -> None:
    """Refuse a value outside ``[low, high)``, or ``(low, high)`` if ``strict``, unless it is in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    number: Any = value
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if not (is_number and (low < number if strict else low <= number) and number < high):
        wanted = "an integer" if integer else "a finite number"
        wanted += f" above {low}" if strict else f" of at least {low}"
        wanted += f" and below {high}" if high < math.inf else ""
        wanted += f", or {listing(also)}" if also else ""
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """``sample_weight`` as one finite, non-negative float a row, or None."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; pass one weight a row, ({n_rows},).")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
    return weights
