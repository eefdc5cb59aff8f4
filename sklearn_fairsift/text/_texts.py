"""Reading a user's list of texts."""

from collections.abc import Iterable

from .._validation import listing

#: A message quotes no more of a text than this, since it may be a whole document.
MAX_QUOTED_LENGTH = 50


def read_texts(texts: Iterable[str], name: str) -> list[str]:
    """The texts as a list. One string and a whole table are refused, because they too iterate as strings."""
    if isinstance(texts, str):
        start = texts[:MAX_QUOTED_LENGTH]
        raise TypeError(f"{name} must be a list of strings, not one string. Pass [{start!r}].")
    if hasattr(texts, "columns"):
        raise TypeError(f"{name} must be a list of strings, not a table. Pass the column that holds them.")
    texts = list(texts)
    if others := [position for position, text in enumerate(texts) if not isinstance(text, str)]:
        raise ValueError(
            f"{name} must hold text, and has {texts[others[0]]!r} or the like at positions "
            f"{listing(others)}. Drop those entries."
        )
    return list(map(str, texts))
