import numpy as np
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


def test_bad_vectors():
    with pytest.raises(ValueError, match="7 words and 8 vectors"):
        label_by_hints(WORDS[1:], VECTORS, ["imam", "rabbi"])
    with pytest.raises(ValueError, match=r"zero vector.*'<pad>'"):
        label_by_hints([*WORDS, "<pad>"], [*VECTORS, [0, 0, 0]], ["imam", "rabbi"])
