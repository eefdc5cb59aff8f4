"""The ten word embedding association tests of Caliskan, Bryson and Narayanan."""

import json
import re
from importlib.resources import files
from typing import Any

#: The word lists of each test: two of targets, then two of attributes.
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
#: Where the tests in common use, those of May et al. (2019), differ from the bundled lists.
_LEFT_OUT = {"Jay", "Kristen", "Latonya", "Tremayne"}
_SPELLINGS = {("temporary", "short"): "short-term", ("young_people_names", "Bill"): "Billy"}


def load_weat(test: int | str | None = None) -> dict[str, Any]:
    """Load the word lists of the ten association tests of Caliskan, Bryson and Narayanan (2017).

    They are bundled, so this works offline. The lists come from the WEFE package, under the MIT licence.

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

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_weat
    >>> load_weat(7)["targ1"]["examples"][:3]
    ['math', 'algebra', 'geometry']
    """
    lists = json.loads((files("sklearn_fairsift.datasets") / "data" / "weat.json").read_bytes())
    tests = {
        name: {
            key: _word_set(category, lists[category])
            for key, category in zip(("targ1", "targ2", "attr1", "attr2"), categories, strict=True)
        }
        for name, categories in _TESTS.items()
    }
    if test is None:
        return tests
    name = "weat" + str(test).lower().removeprefix("weat")
    if name not in tests:
        raise ValueError(f"test must be a number from 1 to 10, or 'weat1' to 'weat10'; got {test!r}.")
    return tests[name]


def _word_set(list_name: str, words: list[str]) -> dict[str, Any]:
    examples = [_SPELLINGS.get((list_name, word), word) for word in words if word not in _LEFT_OUT]
    return {"category": re.sub(r"_\d\w?$", "", list_name), "examples": examples}
