"""Group labels for a vocabulary, from a few hint words."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import NumericRows, row_slices
from .._validation import check_number, listing, warn
from ..exceptions import SmallCellWarning
from ..metrics._word_vectors import as_floats, look_up, unit_rows


def label_by_hints(
    words: Iterable[str], vectors: Any, hints: Any, *, top_k: int | None = None, exclude: Iterable[str] = ()
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Give each word the group of the hint with which it has the highest cosine, and keep the clearest.

    A word is clearer the further that cosine is above the next group's. With two hints this ranks the words
    by their cosine with the difference of the hints at unit length, such as he - she.

    Parameters
    ----------
    words : iterable of str
        The vocabulary.
    vectors : array-like of shape (n_words, n_features)
        A vector for each word. From gensim, pass ``model.index_to_key`` and ``model.vectors``.
    hints : list of str, or dict
        A word or phrase for each of two or more groups, which also names it; or a dict from each group's
        name to one or several of them. A phrase is the mean of its words. If the vocabulary has none of
        the capitalised words, they are looked up in lower case.
    top_k : int, default=None
        How many words to keep in each group. A group with fewer keeps them all, with a warning. None keeps
        every word.
    exclude : iterable of str, default=()
        Words never to label, in any case, such as those of the tests that will judge the result.

    Returns
    -------
    positions : ndarray of int
        Positions in ``words``, group by group, the clearest first.
    labels : ndarray
        The group of each.

    Examples
    --------
    >>> from sklearn_fairsift.text import label_by_hints
    >>> words = ["he", "she", "king", "queen", "table"]
    >>> vectors = [[1, 0], [0, 1], [3, 1], [1, 3], [1, 0.9]]
    >>> positions, labels = label_by_hints(words, vectors, ["he", "she"], top_k=1, exclude=["he", "she"])
    >>> [words[i] for i in positions], labels.tolist()
    (['king', 'queen'], ['he', 'she'])
    """
    check_number("top_k", top_k, low=1, integer=True, also=(None,))
    words, rows = [str(word) for word in words], NumericRows(vectors)
    if len(words) != len(rows):
        raise ValueError(f"There are {len(words)} words and {len(rows)} vectors. Pass one vector a word.")
    phrases = _read_hints(hints)
    anchors = _anchors(phrases, _Vocabulary(words, rows))
    excluded = {word.casefold() for word in ([exclude] if isinstance(exclude, str) else exclude)}
    candidates = np.flatnonzero([word.casefold() not in excluded for word in words])

    cosines = np.empty((len(candidates), len(anchors)))
    for part in row_slices(len(candidates), rows.shape[1]):
        names = [words[position] for position in candidates[part]]
        cosines[part] = unit_rows(as_floats(rows[candidates[part]]), names, "vectors") @ anchors.T
    ranked = np.sort(cosines, axis=1)
    order = np.argsort(ranked[:, -2] - ranked[:, -1], kind="stable")
    nearest = cosines.argmax(axis=1)[order]
    members = {name: candidates[order[nearest == group]][:top_k] for group, name in enumerate(phrases)}
    if short := {name: len(kept) for name, kept in members.items() if len(kept) < (top_k or 1)}:
        warn(f"Some groups have fewer than {top_k or 1} words: {short}. All are kept.", SmallCellWarning)
    labels = np.fromiter((name for name, kept in members.items() for _ in kept), dtype=object)
    return np.concatenate(list(members.values())), labels


class _Vocabulary:
    """Rows by word. Of a repeated word, the first counts."""

    def __init__(self, words: list[str], rows: NumericRows) -> None:
        self.positions = {word: position for position, word in reversed(list(enumerate(words)))}
        self.rows = rows

    def __contains__(self, word: str) -> bool:
        return word in self.positions

    def __getitem__(self, word: str) -> NDArray[Any]:
        return self.rows[self.positions[word]]


def _read_hints(hints: Any) -> dict[Any, list[str]]:
    """Each group's phrases."""
    if not isinstance(hints, Mapping):
        hints = [hints] if isinstance(hints, str) else list(hints)
        if not all(isinstance(hint, str) for hint in hints) or len(set(hints)) < len(hints):
            raise ValueError(
                f"hints must list distinct words; got {listing(hints)}. For several words a group, pass a "
                "dict such as {'male': ['he', 'man'], 'female': ['she', 'woman']}."
            )
        hints = {str(hint): hint for hint in hints}
    phrases = {name: [given] if isinstance(given, str) else list(given) for name, given in hints.items()}
    if len(phrases) < 2 or not all(
        given and all(isinstance(p, str) for p in given) for given in phrases.values()
    ):
        raise ValueError(f"hints needs at least two groups, each with a word; got {phrases}.")
    return phrases


def _anchors(phrases: dict[Any, list[str]], vocabulary: _Vocabulary) -> NDArray[np.float64]:
    """A unit vector for each group."""
    found, absent = look_up([phrase for given in phrases.values() for phrase in given], vocabulary)
    if absent:
        raise ValueError(f"words lacks the hints {listing(absent)}. Choose hints from the vocabulary.")
    means = [
        unit_rows(np.array([found[p] for p in given]), given, "vectors").mean(axis=0)
        for given in phrases.values()
    ]
    anchors = unit_rows(np.array(means), list(phrases), "hints")
    if len(np.unique(anchors, axis=0)) < len(anchors):
        raise ValueError(f"Two of the hints {listing(phrases)} have the same vector. Choose distinct ones.")
    return anchors
