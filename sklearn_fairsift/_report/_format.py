"""Numbers and users' names as text."""

import math
from collections.abc import Iterable

#: A sentence names this many things, and counts the rest.
MAX_NAMED = 10


def printable(value: object) -> str:
    """The value as one line, with control characters spelled out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def numbers(*values: float) -> list[str]:
    """All to three decimals, unless the size of the largest calls for fewer or more."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    form = "z.3f"
    if size >= 1000:
        form = "z,.0f"
    elif 1e-12 < size < 5e-4:
        form = ".2g"
    return ["n/a" if math.isnan(value) else format(value, form) for value in values]


def number(value: float) -> str:
    return numbers(value)[0]


def whole_number(value: float) -> str:
    return f"{value:z,.0f}"


def beside(value: float, limit: float) -> str:
    """The number with enough digits to tell it from the limit, so that 0.7998 is not shown as 0.800."""
    text = number(value)
    if math.isclose(value, limit) or text != number(limit):
        return text
    decimals = 1 - math.floor(math.log10(abs(value - limit)))
    return f"{value:,.{decimals}f}"


def quoted(name: object) -> str:
    return f"'{printable(name)}'"


def listed(items: Iterable[object]) -> str:
    """As in "a, b and c"."""
    names = list(map(printable, items))
    if len(names) > MAX_NAMED:
        names[MAX_NAMED:] = [f"{len(names) - MAX_NAMED} more"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
