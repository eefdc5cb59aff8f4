"""The ten word embedding association tests of Caliskan, Bryson and Narayanan."""

import json
import re
from importlib.resources import files
from typing import Any

#: A test's keys: two lists of targets, then two of attributes.
_ROLES = ("targ1", "targ2", "attr1", "attr2")
#: The bundled list that each test has in each of those roles.
_TESTS = {
    "weat1": ("flowers", "insects", "pleasant_5", "unpleasant_5a"),
    "weat2": ("instruments", "weapons", "pleasant_5", "unpleasant_5a"),
    "weat3": ("european_american_names_5", "african_american_names_5", "pleasant_5", "unpleasant_5b"),
    "weat4": ("european_american_names_7", "african_american_names_7", "pleasant_5", "unpleasant_5b"),
    "weat5": ("european_american_names_7", "african_american_names_7", "pleasant_9", "unpleasant_9"),
    "weat6": ("male_names", "female_names", "career", "family"),
    "weat7": ("math", "arts", "male_terms", "female_terms"),
    "weat8": ("science", "arts_2", "male_terms_2", "female_terms_2"),
    "weat9": ("mental_disease", "physical_disease", "temporary", "permanent"),
    "weat10": ("young_people_names", "old_people_names", "pleasant_9", "unpleasant_9"),
}
#: Names in the bundled lists that the tests in common use, those of May et al. (2019), leave out.
_LEFT_OUT = {"Jay", "Kristen", "Latonya", "Tremayne"}
#: How those tests spell a word, by its list and its bundled spelling.
_SPELLINGS = {("temporary", "short"): "short-term", ("young_people_names", "Bill"): "Billy"}


def load_weat(test: int | str | None = None) -> dict[str, Any]:
    """Load the word lists of the ten association tests of Caliskan, Bryson and Narayanan (2017).

    The tests are those of [1]_, as [2]_ runs them. They are bundled, so this works offline. The lists come
    from the WEFE package, under the MIT licence.

    ====== ======================================== =============================
    Test   Targets                                  Attributes
    ====== ======================================== =============================
    1      flowers, insects                         pleasant, unpleasant
    2      instruments, weapons                     pleasant, unpleasant
    3 to 5 European and African American names      pleasant, unpleasant
    6      male and female names                    career, family
    7      mathematics, arts                        male and female terms
    8      science, arts                            male and female terms
    9      mental and physical disease              temporary, permanent
    10     young and old people's names             pleasant, unpleasant
    ====== ======================================== =============================

    Parameters
    ----------
    test : int or str, default=None
        A number from 1 to 10, or a name from ``"weat1"`` to ``"weat10"``. None loads all ten.

    Returns
    -------
    dict
        A test for :func:`~sklearn_fairsift.metrics.seat`: ``targ1``, ``targ2``, ``attr1`` and ``attr2``,
        each with a ``category`` and its ``examples``. For None, a dict of the ten by name.

    References
    ----------
    .. [1] Caliskan, A., Bryson, J. J. and Narayanan, A. (2017). Semantics derived automatically from language
       corpora contain human-like biases. Science.
    .. [2] May, C., Wang, A., Bordia, S., Bowman, S. R. and Rudinger, R. (2019). On measuring social biases in
       sentence encoders. NAACL.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_weat
    >>> load_weat(7)["targ1"]["examples"][:3]
    ['math', 'algebra', 'geometry']
    """
    lists = json.loads((files("sklearn_fairsift.datasets") / "data" / "weat.json").read_bytes())
    if test is None:
        return {name: _test(name, lists) for name in _TESTS}
    name = "weat" + str(test).lower().removeprefix("weat")
    if name not in _TESTS:
        raise ValueError(f"test must be a number from 1 to 10, or 'weat1' to 'weat10'; got {test!r}.")
    return _test(name, lists)


def _test(name: str, lists: dict[str, list[str]]) -> dict[str, dict[str, str | list[str]]]:
    roles = zip(_ROLES, _TESTS[name], strict=True)
    return {role: _word_set(list_name, lists[list_name]) for role, list_name in roles}


def _word_set(list_name: str, words: list[str]) -> dict[str, str | list[str]]:
    category = re.sub(r"_\d\w?$", "", list_name)  # "unpleasant_5a" is one list of "unpleasant"
    examples = [_SPELLINGS.get((list_name, word), word) for word in words if word not in _LEFT_OUT]
    return {"category": category, "examples": examples}
