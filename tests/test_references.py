"""Every estimator and metric cites its sources, and the bibliography lists them."""

import inspect
import re
from pathlib import Path

import pytest

import sklearn_fairsift
from sklearn_fairsift import metrics

BIBLIOGRAPHY = Path(__file__).parents[1] / "docs" / "bibliography.rst"

ESTIMATORS = [
    "FairClassifier",
    "FairScoreClassifier",
    "FairRegressor",
    "FairQuantizer",
    "IterativeSifting",
    "SUPProjector",
    "SAENeutralizer",
    "EARTransformer",
]
PUBLIC = [getattr(sklearn_fairsift, name) for name in ESTIMATORS]
PUBLIC += filter(inspect.isfunction, (getattr(metrics, name) for name in metrics.__all__))


def first_author_and_year(entry):
    match = re.match(r"([\w-]+)[^(]*\((\d{4})\)", entry)
    assert match, f"Expected 'Author (year)' at the start of {entry!r}."
    return match.groups()


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_references_are_in_the_bibliography(public):
    _, heading, section = inspect.getdoc(public).partition("\nReferences\n----------\n")
    assert heading, "The docstring has no References section."
    references = re.split(r"^\.\. \[\d+\] ", section, flags=re.MULTILINE)[1:]
    assert references, "The References section is empty."

    entries = BIBLIOGRAPHY.read_text(encoding="utf-8").split("\n- ")[1:]
    listed = {first_author_and_year(entry) for entry in entries}
    for reference in references:
        assert first_author_and_year(reference) in listed
