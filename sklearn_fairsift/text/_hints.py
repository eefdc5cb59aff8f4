"""Group labels for a vocabulary or for documents, from a few hint words."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from .._data import Codes, Floats, Label, NumericRows, Singles, UserData, row_slices
from .._spelling import spelling_key
from .._validation import check_number, listing, warn
from ..exceptions import SmallCellWarning
from ..metrics._word_vectors import as_floats, look_up, unit_rows
from ._texts import read_texts

#: A phrase for each group, or each group's name with its phrases.
Hints = Iterable[str] | Mapping[Label, str | Iterable[str]]
#: The phrases of each group, by its name.
Phrases = dict[Label, list[str]]


def label_by_hints(
    words: Iterable[str],
    vectors: UserData = None,
    hints: Hints | None = None,
    *,
    top_k: int | None = None,
    exclude: Iterable[str] = (),
) -> tuple[Codes, NDArray[np.object_]]:
    """Label documents or words with groups, from a few hint words, to fit an eraser where none are known.

    Without ``vectors``, each document gets the group whose hints it mentions most often, as whole words and
    in any case. One that mentions no hint, or two groups' equally often, is left out.

    With ``vectors``, each word gets the group of the hint with which it has the highest cosine. With two
    hints this ranks the words by their cosine with the difference of the hints at unit length.

    Parameters
    ----------
    words : iterable of str
        The documents, or with ``vectors`` the vocabulary.
    vectors : array-like of shape (n_words, n_features), default=None
        A vector for each word. From gensim, pass ``model.index_to_key`` and ``model.vectors``.
    hints : list of str, or dict
        A word or phrase for each of two or more groups, which also names it; or a dict from each group's
        name to one or several of them. With ``vectors``, a phrase is the mean of its words, and if the
        vocabulary has none of the capitalised words, they are looked up in lower case.
    top_k : int, default=None
        How many of the clearest to keep in each group: those whose count or cosine is furthest above the
        next group's. A group with fewer keeps them all, with a warning. None keeps all.
    exclude : iterable of str, default=()
        Entries of ``words`` never to label, in any case, such as those of the tests that evaluate the result.

    Returns
    -------
    positions : ndarray of int
        Positions in ``words``, group by group, the clearest first.
    labels : ndarray
        The group of each.

    Examples
    --------
    >>> from sklearn_fairsift.text import label_by_hints
    >>> texts = ["She thanked her team.", "No one came.", "He told her that his train was late."]
    >>> positions, labels = label_by_hints(texts, hints={"M": ["he", "his"], "F": ["she", "her"]})
    >>> positions.tolist(), labels.tolist()
    ([2, 0], ['M', 'F'])

    >>> words = ["he", "she", "king", "queen", "table"]
    >>> vectors = [[1, 0], [0, 1], [3, 1], [1, 3], [1, 0.9]]
    >>> positions, labels = label_by_hints(words, vectors, ["he", "she"], top_k=1, exclude=["he", "she"])
    >>> [words[i] for i in positions], labels.tolist()
    (['king', 'queen'], ['he', 'she'])
    """
    check_number("top_k", top_k, low=1, integer=True, also=(None,))
    phrases = _read_hints(hints)
    words = read_texts(words, "words") if vectors is None else [str(word) for word in words]
    excluded = {word.casefold() for word in _as_list(exclude)}
    candidates = np.flatnonzero([word.casefold() not in excluded for word in words])
    if vectors is None:
        counts = _mentions([words[position] for position in candidates], phrases)
        rankings = _rank_by_margin(counts, keep_ties=False)
    else:
        cosines = _cosines(words, NumericRows(vectors), candidates, phrases)
        rankings = _rank_by_margin(cosines, keep_ties=True)

    members = {name: candidates[ranking[:top_k]] for name, ranking in zip(phrases, rankings, strict=True)}
    if empty := [name for name, kept in members.items() if not len(kept)]:
        raise ValueError(
            f"No entry of words belongs to {listing(empty)}. Give that group more hints, or leave it out."
        )
    if short := {name: len(kept) for name, kept in members.items() if len(kept) < (top_k or 1)}:
        warn(f"Some groups have fewer than {top_k} members: {short}. All are kept.", SmallCellWarning)
    labels = np.fromiter((name for name, kept in members.items() for _ in kept), dtype=object)
    return np.concatenate(list(members.values())), labels


def _rank_by_margin(scores: NDArray[np.number], *, keep_ties: bool) -> list[Codes]:
    """For each column, the rows whose highest score is in it, by falling margin over their second highest."""
    ranked = np.sort(scores, axis=1)
    margins = ranked[:, -1] - ranked[:, -2]
    order = np.argsort(-margins, kind="stable")
    if not keep_ties:
        order = order[margins[order] > 0]
    best = scores.argmax(axis=1)[order]
    return [order[best == group] for group in range(scores.shape[1])]


def _mentions(documents: list[str], phrases: Phrases) -> NDArray[np.intp]:
    """How often each document mentions each group's hints. Of two hints that overlap, the longer counts."""
    groups: dict[str, int] = {}
    for group, given in enumerate(phrases.values()):
        for phrase in given:
            if groups.setdefault(spelling_key(phrase), group) != group:
                raise ValueError(f"The hint {phrase!r} is given for two groups. Keep it in one.")
    choices = "|".join(map(re.escape, sorted(groups, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)")
    counts = np.zeros((len(documents), len(phrases)), dtype=np.intp)
    for row, document in zip(counts, documents, strict=True):
        for found in pattern.findall(spelling_key(document)):
            row[groups[found]] += 1
    return counts


def _cosines(words: list[str], rows: NumericRows, candidates: Codes, phrases: Phrases) -> Floats:
    """The cosine of each candidate with each group's hints."""
    if len(words) != len(rows):
        raise ValueError(f"There are {len(words)} words and {len(rows)} vectors. Pass one vector a word.")
    group_vectors = _group_vectors(phrases, _Vocabulary(words, rows))
    cosines = np.empty((len(candidates), len(group_vectors)))
    for part in row_slices(len(candidates), rows.shape[1]):
        names = [words[position] for position in candidates[part]]
        cosines[part] = unit_rows(as_floats(rows[candidates[part]]), names, "vectors") @ group_vectors.T
    return cosines


class _Vocabulary:
    """Rows by word. Of a repeated word, the first counts."""

    def __init__(self, words: list[str], rows: NumericRows) -> None:
        self.positions: dict[str, int] = {}
        for position, word in enumerate(words):
            self.positions.setdefault(word, position)
        self.rows = rows

    def __contains__(self, word: str) -> bool:
        return word in self.positions

    def __getitem__(self, word: str) -> Floats | Singles:
        return self.rows[np.array([self.positions[word]])][0]


def _read_hints(hints: Hints | None) -> Phrases:
    """Each group's phrases."""
    if hints is None:
        raise TypeError("hints is missing. For documents, call label_by_hints(texts, hints=['he', 'she']).")
    if isinstance(hints, Mapping):
        phrases = {name: _as_list(given) for name, given in hints.items()}
    else:
        words = _as_list(hints)
        if not all(isinstance(word, str) for word in words) or len(set(words)) < len(words):
            raise ValueError(
                f"hints must list distinct words; got {listing(words)}. For several words a group, pass a "
                "dict such as {'male': ['he', 'man'], 'female': ['she', 'woman']}."
            )
        phrases = {str(word): [word] for word in words}
    if len(phrases) < 2 or not all(map(_are_words, phrases.values())):
        raise ValueError(f"hints needs at least two groups, each with a word; got {phrases}.")
    return phrases


def _as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _are_words(phrases: list[str]) -> bool:
    """Whether there is a phrase, and each is text that is not blank."""
    return bool(phrases) and all(isinstance(phrase, str) and phrase.strip() for phrase in phrases)


def _group_vectors(phrases: Phrases, vocabulary: _Vocabulary) -> Floats:
    """For each group, the direction of the mean of its hints' unit vectors."""
    found, absent = look_up([phrase for given in phrases.values() for phrase in given], vocabulary)
    if absent:
        raise ValueError(
            f"words lacks the hints {listing(absent)}. Choose hints from the vocabulary. To label documents "
            "by the hints that they mention, leave out vectors."
        )
    means = [
        unit_rows(np.array([found[phrase] for phrase in given]), given, "vectors").mean(axis=0)
        for given in phrases.values()
    ]
    group_vectors = unit_rows(np.array(means), list(phrases), "hints")
    if len(np.unique(group_vectors, axis=0)) < len(group_vectors):
        raise ValueError(f"Two of the hints {listing(phrases)} have the same vector. Choose distinct ones.")
    return group_vectors
