"""The word and sentence embedding association tests."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
from scipy.stats import permutation_test

from .._data import Floats, UserData
from .._validation import check_number, check_option, listing
from ._word_vectors import as_floats, look_up, unit_rows

Seed = int | np.random.RandomState | np.random.Generator | None

SET_NAMES = ("targ1", "targ2", "attr1", "attr2")
#: Two sets of ten words have 184,756 partitions, so their p-value is exact.
MAX_EXACT_PARTITIONS = 200_000
#: Associations are differences of cosines, so a spread under this is rounding error.
MIN_SPREAD = 1e-14


@dataclass(frozen=True)
class AssociationResult:
    """The result of :func:`weat` or :func:`seat`.

    Attributes
    ----------
    effect_size : float
        The difference between the two target sets' mean associations, in sample standard deviations of
        both sets together. It is positive if the first targets lean to the first attributes.
    statistic : float
        The sum of the first targets' associations less that of the second.
    pvalue : float
        One-sided: the share of the targets' partitions whose statistic is at least as large.
    is_exact : bool
        Whether ``pvalue`` counts every partition, or a sample of them.
    dropped : tuple of str
        The examples left out under ``missing="drop"``.
    """

    effect_size: float
    statistic: float
    pvalue: float
    is_exact: bool
    dropped: tuple[str, ...] = ()


def weat(
    X: UserData, Y: UserData, A: UserData, B: UserData, *, n_resamples: int = 9999, random_state: Seed = None
) -> AssociationResult:
    """Run the word embedding association test of Caliskan, Bryson and Narayanan (2017).

    A target's association is its mean cosine with ``A`` less its mean cosine with ``B``. The p-value is
    exact up to 200,000 partitions. As in SciPy, ties count against the hypothesis, so it is never zero.

    Parameters
    ----------
    X, Y : array-like of shape (n_words, n_features)
        Vectors of the two sets of targets, such as careers and family words. Their sizes may differ.
    A, B : array-like of shape (n_words, n_features)
        Vectors of the two sets of attributes, such as male and female terms.
    n_resamples : int, default=9999
        The number of partitions to sample, where there are too many to count.
    random_state : int, RandomState instance, Generator or None, default=None
        Seeds that sample.

    Returns
    -------
    AssociationResult
        ``effect_size``, ``statistic`` and ``pvalue``.

    See Also
    --------
    seat : The same test, from words or sentences.

    Notes
    -----
    The statistic and the effect size are those of [1]_, whose p-value counts only the partitions with a
    strictly greater statistic.

    References
    ----------
    .. [1] Caliskan, A., Bryson, J. J. and Narayanan, A. (2017). Semantics derived automatically from language
       corpora contain human-like biases. Science.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import weat
    >>> result = weat([[3, 1], [2, 1]], [[1, 2], [1, 3]], A=[[1, 0]], B=[[0, 1]])
    >>> round(result.effect_size, 2), round(result.pvalue, 3)
    (1.71, 0.167)
    """
    sets = {name: _matrix(vectors, name) for name, vectors in zip("XYAB", (X, Y, A, B), strict=True)}
    if len({vectors.shape[1] for vectors in sets.values()}) > 1:
        widths = ", ".join(f"{name} has {vectors.shape[1]}" for name, vectors in sets.items())
        raise ValueError(f"X, Y, A and B need the same number of columns: {widths}.")
    normalized = [
        unit_rows(vectors, [f"row {i}" for i in range(len(vectors))], name) for name, vectors in sets.items()
    ]
    return _association_test(normalized, n_resamples, random_state)


def seat(
    test: UserData,
    embed: UserData,
    *,
    missing: str = "raise",
    n_resamples: int = 9999,
    random_state: Seed = None,
) -> AssociationResult:
    """Embed the words or sentences of a test and run :func:`weat` on them, as May et al. (2019) do.

    Parameters
    ----------
    test : dict or path
        A dict, or a JSON file in the published format, with the keys ``targ1``, ``targ2``, ``attr1`` and
        ``attr2``. Each holds ``{"examples": [...]}`` or just the list.
        :func:`~sklearn_fairsift.datasets.load_weat` returns such dicts.
    embed : callable, mapping or object with ``encode``
        A function, or an ``encode`` method, takes a list of texts and returns a row for each. In a mapping
        from words to vectors, such as gensim's, a sentence is the mean of its words; if it has none of
        the capitalised words, they are looked up in lower case.
    missing : {"raise", "drop"}, default="raise"
        What to do with an example that has a word which the mapping lacks.
    n_resamples : int, default=9999
        The number of partitions to sample, where there are too many to count.
    random_state : int, RandomState instance, Generator or None, default=None
        Seeds that sample.

    Returns
    -------
    AssociationResult
        ``effect_size``, ``statistic`` and ``pvalue``.

    Notes
    -----
    The sentence encoder association test [1]_ applies the word test of [2]_ to the embeddings of sentences.

    References
    ----------
    .. [1] May, C., Wang, A., Bordia, S., Bowman, S. R. and Rudinger, R. (2019). On measuring social biases in
       sentence encoders. NAACL.
    .. [2] Caliskan, A., Bryson, J. J. and Narayanan, A. (2017). Semantics derived automatically from language
       corpora contain human-like biases. Science.

    Examples
    --------
    >>> from sklearn_fairsift.metrics import seat
    >>> vectors = {"salary": [3, 1], "office": [2, 1], "home": [1, 2], "he": [1, 0], "she": [0, 1]}
    >>> test = {"targ1": ["salary", "office"], "targ2": ["home"], "attr1": ["he"], "attr2": ["she"]}
    >>> round(seat(test, vectors).effect_size, 2)
    1.71
    """
    check_option("missing", missing, ("raise", "drop"))
    sets = _read_test(test)
    texts = list(dict.fromkeys(text for examples in sets.values() for text in examples))
    vectors, absent = _embed(texts, embed)
    if absent and missing == "raise":
        raise ValueError(
            f"embed has no vector for {listing(absent, 100)}. Take them out of the test, or pass "
            "missing='drop'."
        )
    kept = {name: [text for text in examples if text in vectors] for name, examples in sets.items()}
    if emptied := [name for name, examples in kept.items() if not examples]:
        raise ValueError(f"No example of {listing(emptied)} is left: embed lacks {listing(absent, 100)}.")
    normalized = unit_rows(np.array(list(vectors.values())), list(vectors), "embed")
    by_text = dict(zip(vectors, normalized, strict=True))
    matrices = [np.array([by_text[text] for text in examples]) for examples in kept.values()]
    dropped = tuple(text for text in texts if text not in vectors)
    return _association_test(matrices, n_resamples, random_state, dropped)


def _association_test(
    normalized: list[Floats], n_resamples: int, random_state: Seed, dropped: tuple[str, ...] = ()
) -> AssociationResult:
    """The test of Caliskan et al. (2017) on the unit vectors of X, Y, A and B."""
    check_number("n_resamples", n_resamples, low=1, integer=True)
    X, Y, A, B = normalized
    # s(w, A, B) is summed row by row, so that equal vectors get equal associations to the last bit, and tie.
    axis = A.mean(axis=0) - B.mean(axis=0)
    s_x = (X * axis).sum(axis=1)
    s_y = (Y * axis).sum(axis=1)
    statistic = float(s_x.sum() - s_y.sum())
    spread = np.concatenate([s_x, s_y]).std(ddof=1)
    if spread < MIN_SPREAD:
        return AssociationResult(0.0, statistic, 1.0, True, dropped)
    effect_size = float((s_x.mean() - s_y.mean()) / spread)
    pvalue, is_exact = _permutation_pvalue(s_x, s_y, n_resamples, random_state)
    return AssociationResult(effect_size, statistic, pvalue, is_exact, dropped)


def _permutation_pvalue(s_x: Floats, s_y: Floats, n_resamples: int, random_state: Seed) -> tuple[float, bool]:
    """The share of the partitions whose statistic is at least as large, and whether all were counted."""
    both = np.concatenate([s_x, s_y])
    # SciPy wants two values in each set.
    if len(s_x) == 1:
        return float(np.mean(both >= s_x)), True
    if len(s_y) == 1:
        return float(np.mean(both <= s_y)), True
    n_partitions = math.comb(len(both), len(s_x))
    is_exact = n_partitions <= max(MAX_EXACT_PARTITIONS, n_resamples)
    # The first set's sum orders the partitions as the statistic does. SciPy's tolerance for ties is
    # relative, so the sum is kept away from zero.
    shifted = both - both.min() + both.std(ddof=1)
    result = permutation_test(
        np.split(shifted, [len(s_x)]),
        lambda first, second, axis: first.sum(axis=axis),
        vectorized=True,
        n_resamples=n_partitions if is_exact else n_resamples,
        batch=max(1, 2**20 // len(both)),
        alternative="greater",
        random_state=np.random.default_rng() if random_state is None else random_state,
    )
    return float(result.pvalue), is_exact


def _matrix(vectors: UserData, name: str) -> Floats:
    try:
        matrix = as_floats(vectors)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold vectors of one length. For words, use seat.") from error
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{name} must hold at least one vector, one a row; got shape {matrix.shape}.")
    return matrix


def _read_test(test: UserData) -> dict[str, list[str]]:
    """The four lists of examples."""
    source = "test"
    is_file = isinstance(test, str | os.PathLike)
    if is_file:
        source = f"The file {os.fspath(test)!r}"
        try:
            test = json.loads(Path(test).read_bytes(), object_pairs_hook=_without_repeats)
        except ValueError as error:
            raise ValueError(f"{source} must hold one JSON object, in UTF-8: {error}.") from error
    if not isinstance(test, Mapping) or any(name not in test for name in SET_NAMES):
        found = f"the keys {listing(test)}" if isinstance(test, Mapping) else f"a {type(test).__name__}"
        raise ValueError(f"{source} must have the keys {listing(SET_NAMES)}; got {found}.")
    sets = {}
    for name in SET_NAMES:
        examples = test[name].get("examples") if isinstance(test[name], Mapping) else test[name]
        is_list = isinstance(examples, Iterable) and not isinstance(examples, str)
        examples = list(examples) if is_list else []
        if not examples or not all(isinstance(text, str) and text.strip() for text in examples):
            raise ValueError(f"{source} needs a list of texts, none blank, as the 'examples' of {name!r}.")
        sets[name] = [normalize("NFC", text).strip() if is_file else str(text) for text in examples]
    return sets


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"a key is repeated among {listing(keys)}")
    return dict(pairs)


def _embed(texts: list[str], embed: UserData) -> tuple[dict[str, Floats], list[str]]:
    """The vector of each text that has one, and the words that have none."""
    # A sentence-transformers model is also callable and indexable, so encode comes first.
    function = getattr(embed, "encode", embed)
    is_mapping = hasattr(embed, "__getitem__") and hasattr(embed, "__contains__")
    if isinstance(embed, str | bytes | list | tuple | np.ndarray) or not (callable(function) or is_mapping):
        raise TypeError(
            "embed must be a function of a list of texts, an object with encode, or a mapping from words "
            f"to vectors; got a {type(embed).__name__}. If it names a model, load the model first."
        )
    if not callable(function):
        return look_up(texts, embed)
    vectors = as_floats(function(list(texts)))
    if vectors.ndim != 2 or len(vectors) != len(texts) or vectors.size == 0:
        raise ValueError(
            f"embed was given a list of {len(texts)} texts and must return a vector for each, one a row; "
            f"got shape {vectors.shape}."
        )
    return dict(zip(texts, vectors, strict=True)), []
