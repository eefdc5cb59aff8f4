"""Checks on arguments, and warnings that point at the caller's line."""

import inspect
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

#: What a ``random_state`` parameter takes.
RandomState = int | np.random.RandomState | None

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


def suggest(name: str, options: Iterable[Any]) -> str:
    """A sentence that offers the nearest of the options, or nothing.

    A name that holds the wanted one comes first, since a ``ColumnTransformer`` adds a prefix to each.
    """
    by_key = {str(option).strip().casefold(): str(option).strip() for option in options}
    holding = [key for key in by_key if re.search(rf"(?<![^\W_]){re.escape(name.casefold())}(?![^\W_])", key)]
    nearest = sorted(holding, key=len) or get_close_matches(name.casefold(), by_key, n=1, cutoff=0.5)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""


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
    try:
        ends = "neither" if strict else "left"
        check_scalar(
            value, name, Integral if integer else Real, min_val=low, max_val=high, include_boundaries=ends
        )
        is_valid = not isinstance(value, bool) and not math.isnan(value)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        wanted = "an integer" if integer else "a finite number"
        wanted += f" above {low}" if strict else f" of at least {low}"
        wanted += f" and below {high}" if high < math.inf else ""
        wanted += f", or {listing(also)}" if also else ""
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def check_share(name: str, value: Any) -> float:
    """Refuse anything but a number from 0 to 1."""
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, not a percentage; got {value!r}.")
    return float(value)


def draw_seed(random_state: Any) -> int:
    """One seed for a whole fit. None draws fresh entropy, and leaves NumPy's global state alone."""
    source = np.random.RandomState() if random_state is None else check_random_state(random_state)
    return int(source.randint(2**31 - 1))
