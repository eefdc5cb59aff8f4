"""Texts to vectors, and vectors to unit length."""

import re
from collections.abc import Sequence

import numpy as np

from .._data import Floats, UserData, as_array
from .._validation import listing

_WORD = re.compile(r'[^\s.,;:!?"()\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}]+')
_POSSESSIVE = re.compile(r"['\N{RIGHT SINGLE QUOTATION MARK}]s\b")


def look_up(texts: Sequence[str], vectors: UserData) -> tuple[dict[str, Floats], list[str]]:
    """The vector of each text that has one in a mapping, and the words that the mapping lacks.

    A text that is not itself a key gets the mean of its words. A mapping that has none of the capitalised
    words is taken for uncased, and is asked for them in lower case.
    """
    words = {text: [text] if _is_key(text, vectors) else _split(text) for text in texts}
    distinct = dict.fromkeys(word for parts in words.values() for word in parts)
    is_cased = any(word != word.lower() and word in vectors for word in distinct)
    keys = {word: word if is_cased else word.lower() for word in distinct}
    absent = [word for word, key in keys.items() if key not in vectors]
    known = {word: as_floats(vectors[key]) for word, key in keys.items() if key in vectors}
    shapes = {vector.shape for vector in known.values()}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"Every word needs a vector of one length; got shapes {listing(sorted(shapes))}.")
    return {
        text: np.mean([known[word] for word in parts], axis=0)
        for text, parts in words.items()
        if all(word in known for word in parts)
    }, absent


def as_floats(vectors: UserData) -> Floats:
    """An array-like or a torch tensor as float64."""
    return np.asarray(as_array(vectors), dtype=np.float64)


def unit_rows(vectors: Floats, names: Sequence[str], owner: str) -> Floats:
    """The rows at length one. Those without a direction are refused by name."""
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    bad = np.flatnonzero(~np.isfinite(largest) | (largest == 0))
    if len(bad):
        raise ValueError(
            f"A cosine needs a finite vector that is not zero, and {owner} has a zero vector, NaN or "
            f"infinity for {listing((names[row] for row in bad.tolist()), 50)}. Leave those out."
        )
    scaled = vectors / largest
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)


def _is_key(text: str, vectors: UserData) -> bool:
    return text in vectors or text.lower() in vectors


def _split(text: str) -> list[str]:
    return _WORD.findall(_POSSESSIVE.sub("", text)) or [text]
