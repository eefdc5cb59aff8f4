import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from sklearn_fairsift.exceptions import SmallCellWarning
from sklearn_fairsift.text import label_by_hints

WORDS = ["church", "mosque", "temple", "people", "priest", "imam", "rabbi", "faith"]
VECTORS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [4, 1, 0], [0, 4, 1], [1, 0, 4], [3, 2, 2]])


def labelled(hints, **options):
    positions, labels = label_by_hints(WORDS, VECTORS, hints, **options)
    return [(WORDS[position], label) for position, label in zip(positions, labels, strict=True)]


@given(st.integers(0, 1000))
def test_two_hints_keep_both_ends_of_their_difference(seed):
    vectors = np.random.default_rng(seed).normal(size=(200, 6))
    units = normalize(vectors)
    order = np.argsort(units @ (units[1] - units[0]))
    positions, labels = label_by_hints(map(str, range(200)), vectors, ["0", "1"], top_k=20)
    assert positions.tolist() == [*order[:20], *order[::-1][:20]]
    assert labels.tolist() == ["0"] * 20 + ["1"] * 20


def test_three_hints_in_another_case_and_exclusions():
    found = labelled(["Church", "Mosque", "Temple"], top_k=1, exclude=["CHURCH", "mosque", "temple"])
    assert found == [("priest", "Church"), ("imam", "Mosque"), ("rabbi", "Temple")]


def test_phrases_and_several_hints_a_group():
    found = dict(labelled({0: "church people", 1: ["mosque", "temple"]}))
    assert len(found) == len(WORDS)
    assert [found[word] for word in ("priest", "faith", "imam", "rabbi")] == [0, 0, 1, 1]


def test_a_short_group_is_not_filled_from_another():
    with pytest.warns(SmallCellWarning, match="'mosque': 2"):
        found = labelled(["church", "mosque"], top_k=3, exclude=["people", "temple"])
    assert [word for word, label in found if label == "mosque"] == ["mosque", "imam"]


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ("church", "at least two"),
        ({"a": "church", "b": []}, "at least two"),
        (["church", "church"], "distinct"),
        ([["church"], ["imam"]], "pass a dict"),
        (["church", "white people"], "lacks the hints 'white'"),
        ({"a": "church", "b": "church"}, "same vector"),
    ],
)
def test_bad_hints(hints, message):
    with pytest.raises(ValueError, match=message):
        labelled(hints)


def test_documents_are_labelled_by_whole_words_and_the_longest_hint():
    documents = [
        "The theme: nothing here.",
        "SHE's late.",
        "He met her.",
        "Ask Mr. Li; he knows her.",
        "An African\n American study.",
        "Mrs Li and her American friend took her car.",
    ]
    hints = {"M": ["he", "Mr."], "F": ["she", "her"], 0: "american", 1: "African American"}
    positions, labels = label_by_hints([*documents, "American"], hints=hints)
    assert list(zip(positions, labels, strict=True)) == [(3, "M"), (1, "F"), (5, "F"), (6, 0), (4, 1)]


@given(st.lists(st.lists(st.sampled_from(["he", "she", "the", "shed"]))))
def test_a_document_gets_the_group_that_it_mentions_most(documents):
    documents = [["he"], ["she"], *documents]
    leads = np.array([words.count("he") - words.count("she") for words in documents])
    positions, labels = label_by_hints(map(", ".join, documents), None, ["he", "she"])
    assert sorted(positions) == np.flatnonzero(leads).tolist()
    assert labels.tolist() == np.where(leads[positions] > 0, "he", "she").tolist()
    assert leads[positions[0]] == leads.max()


def test_pronouns_give_the_biographies_their_genders(data_dir):
    bios = pd.read_csv(data_dir / "text" / "bios_surgeon_nurse.csv.gz")
    positions, labels = label_by_hints(bios["text"], hints={"M": ["he", "him", "his"], "F": ["she", "her"]})
    assert len(positions) > 0.8 * len(bios) and np.mean(labels == bios["gender"][positions]) > 0.99


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((["he", "she"], ["he", "she"]), TypeError, "hints is missing"),
        ((["he", "it"], None, ["he", "she"]), ValueError, "belongs to 'she'"),
        ((["he", None], None, ["he", "she"]), ValueError, "must hold text"),
        ((["he", "she"], None, ["he", "He"]), ValueError, "for two groups"),
        ((["he", "she"], None, ["he", " "]), ValueError, "each with a word"),
        ((["he is", "she is"], np.eye(2), ["he", "she"]), ValueError, "leave out vectors"),
    ],
)
def test_bad_documents(arguments, error, message):
    with pytest.raises(error, match=message):
        label_by_hints(*arguments)


def test_bad_vectors():
    with pytest.raises(ValueError, match="7 words and 8 vectors"):
        label_by_hints(WORDS[1:], VECTORS, ["imam", "rabbi"])
    with pytest.raises(ValueError, match=r"zero vector.*'<pad>'"):
        label_by_hints([*WORDS, "<pad>"], [*VECTORS, [0, 0, 0]], ["imam", "rabbi"])
