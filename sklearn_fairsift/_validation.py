"""Checks on arguments, and warnings that point at the caller's line."""

import inspect
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from types import FrameType
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

#: What a ``random_state`` parameter takes.
RandomState = int | np.random.RandomState | None

#: The packages whose frames may lie between the user's call and a warning.
_LIBRARIES = ("sklearn_fairsift", "sklearn", "skorch", "joblib", "contextlib")
#: A name is offered if about half of its letters match the wanted one's. A wrong offer costs little.
_MIN_SIMILARITY = 0.5


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first frame that is the user's code."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and _package_of(frame) in _LIBRARIES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def _package_of(frame: FrameType) -> str:
    package, _, _ = frame.f_globals.get("__name__", "").partition(".")
    return package


def listing(items: Iterable[object], max_shown: int = 10) -> str:
    """The items as a phrase for a message, cut after ``max_shown``."""
    texts = [repr(item) for item in items]
    shown = ", ".join(texts[:max_shown])
    if len(texts) <= max_shown:
        return shown
    return f"{shown} and {len(texts) - max_shown} more"


def suggest(name: str, options: Iterable[object]) -> str:
    """A sentence that offers the nearest of the options, or nothing.

    A name that holds the wanted one comes first, since a ``ColumnTransformer`` adds a prefix to each.
    """
    wanted = name.casefold()
    by_key = {str(option).strip().casefold(): str(option).strip() for option in options}
    # No letter or digit may stand beside it, but an underscore may.
    as_word = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])")
    nearest = sorted(filter(as_word.search, by_key), key=len)
    if not nearest:
        nearest = get_close_matches(wanted, by_key, n=1, cutoff=_MIN_SIMILARITY)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""


def check_option(name: str, value: object, options: Sequence[object]) -> None:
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
    also: Sequence[object] = (),
) -> None:
    """Refuse a value outside ``[low, high)``, or ``(low, high)`` if ``strict``, unless it is in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if is_number and (low < value < high if strict else low <= value < high):
        return
    wanted = "an integer" if integer else "a finite number"
    wanted += f" above {low}" if strict else f" of at least {low}"
    if high < math.inf:
        wanted += f" and below {high}"
    if also:
        wanted += f", or {listing(also)}"
    raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def check_share(name: str, value: object) -> float:
    """Refuse anything but a number from 0 to 1."""
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, not a percentage; got {value!r}.")
    return float(value)


def draw_seed(random_state: RandomState) -> int:
    """One seed for a whole fit. None draws fresh entropy, and leaves NumPy's global state alone."""
    source = np.random.RandomState() if random_state is None else check_random_state(random_state)
    return int(source.randint(np.iinfo(np.int32).max))
