"""The bundled pairs of words that differ in gender alone."""

import csv
from importlib.resources import files
from typing import Any

import numpy as np


def load_gendered_pairs(*, return_rows: bool = False) -> Any:
    """Load English words and short phrases in pairs that differ in gender alone, such as actor and actress.

    The list is model-written for this package and has its licence. It covers pronouns, kinship, titles and
    occupations, in lower case, and no entry occurs twice. It knows two genders only.

    Parameters
    ----------
    return_rows : bool, default=False
        Return one row a word, as :meth:`SAENeutralizer.fit <sklearn_fairsift.SAENeutralizer.fit>` takes them.

    Returns
    -------
    list of tuple, or tuple
        The ``(male, female)`` pairs. With ``return_rows``, ``(words, genders, pair_ids)``: a list of strings,
        an array of ``"male"`` and ``"female"``, and an array with the number of each word's pair.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_gendered_pairs
    >>> load_gendered_pairs()[:2]
    [('he', 'she'), ('him', 'her')]
    >>> words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    >>> words[:3], genders[:3].tolist(), pair_ids[:3].tolist()
    (['he', 'she', 'him'], ['male', 'female', 'male'], [0, 0, 1])
    """
    text = (files("sklearn_fairsift.datasets") / "data" / "gendered_pairs.csv").read_text(encoding="utf-8")
    genders, *pairs = map(tuple, csv.reader(text.splitlines()))
    if not return_rows:
        return pairs
    words = [word for pair in pairs for word in pair]
    pair_ids = np.repeat(np.arange(len(pairs)), len(genders))
    return words, np.tile(genders, len(pairs)), pair_ids
