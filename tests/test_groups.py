import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_fairsift._data import columns_of, match_groups, read_sample
from sklearn_fairsift.exceptions import MergedSpellingsWarning

CONTAINERS = [
    list,
    np.array,
    pd.Series,
    pd.Categorical,
    pl.Series,
    pd.DataFrame,
    pl.DataFrame,
    lambda v: {"s": v},
]


def encode(values, n_rows=None, **options):
    return read_sample(None, None, values, needs_labels=False, n_rows=n_rows or len(values), **options).groups


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", [["b", "a", "c", "a"], [1, 0, 2, 0], [1.0, 0.0, 2.0, 0.0]])
def test_every_container_gives_sorted_labels_and_the_same_codes(container, values):
    groups = encode(container(values), 4)
    assert groups.codes.tolist() == [1, 0, 2, 0]
    assert groups.labels == sorted(set(values))


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "a b", "x" * 30, "x" * 29 + "y"]), st.integers(0, 3)), min_size=2
    )
)
def test_a_rows_label_is_its_own_values(rows):
    rows = [*rows, ("p", 0), ("q", 0)]
    groups = encode(pd.DataFrame(rows))
    assert [groups.labels[code] for code in groups.codes] == rows
    assert groups.labels == sorted(set(rows))


def test_names_are_never_joined():
    assert encode([("a b", "c"), ("a", "b c")]).labels == [("a", "b c"), ("a b", "c")]


@pytest.mark.parametrize(
    "values",
    [
        {"race": ["a", None, "b", np.nan]},
        {"race": ["a", "", "b", " "]},
        pd.Series([1, np.nan, 2, np.nan], name="race"),
        pd.Series([1, pd.NA, 2, pd.NA], name="race", dtype="Int64"),
        pd.DataFrame({"sex": list("ffmm"), "race": pd.Categorical(["a", None, "b", None])}),
        pl.DataFrame({"race": ["a", None, "b", None]}),
        pl.Series("race", ["a", None, "b", None], dtype=pl.Categorical),
        pl.Series("race", [True, None, False, None]),
    ],
)
def test_gaps_are_refused_with_the_column_and_the_count(values):
    with pytest.raises(ValueError, match="'race' has 2 missing values"):
        encode(values, 4)


def test_respellings_merge_into_the_commonest_with_one_warning():
    with pytest.warns(MergedSpellingsWarning, match="'Male', ' male', 'MALE' as 'Male'") as caught:
        groups = encode(["Male", " male", "MALE", "Male", "Female"])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert (groups.labels, groups.codes.tolist()) == (["Female", "Male"], [1, 1, 1, 1, 0])


@pytest.mark.parametrize(
    "values",
    [np.arange(5000) % 60 + 18, np.linspace(0, 1, 5000), np.arange(5000), np.arange(5000).astype(str)],
    ids=["age", "score", "row number", "id"],
)
def test_measurements_and_ids_are_refused_with_advice_to_bin(values):
    with pytest.raises(ValueError, match="Bin it"):
        encode(values)


def test_the_limit_is_a_thousand_groups_also_for_intersections():
    rows = np.arange(20_000)
    assert encode(rows % 1000).n_groups == 1000
    assert encode(pd.cut(rows, 5)).n_groups == 5
    with pytest.raises(ValueError, match=r"1001 groups.*limit is 1000"):
        encode(np.c_[rows % 7, rows % 11, rows % 13])


def test_another_length_is_refused_and_a_dict_is_explained():
    with pytest.raises(ValueError, match=r"length 2, but there are 3 rows.*DataFrame"):
        encode({"sex": ["f", "m"]}, 3)


def test_only_a_reordered_index_is_refused():
    groups = pd.Series(list("abab"), index=[3, 1, 2, 0])
    with pytest.raises(ValueError, match="reordering of the index of y"):
        encode(groups, aligned_with={"y": pd.Series(range(4))})
    with warnings.catch_warnings(action="error"):
        for other in (
            pd.Series(range(4), index=[3, 1, 2, 0]),
            pd.Series(range(4), index=[7, 8, 9, 0]),
            [0] * 4,
        ):
            assert encode(groups, aligned_with={"y": other}).codes.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    "word",
    [
        *(
            "?",
            "-",
            "N/A",
            "n.a.",
            "NA",
            "UNKNOWN",
            "Not known",
            "Unspecified",
            "Not Reported",
            "No response",
        ),
        *(
            "Declined to answer",
            "Decline to self-identify",
            "Decline To State",
            "Refused",
            "Unknown/Declined",
        ),
        *(
            "Race Not Available",
            "Information not provided by applicant in mail, Internet, or telephone application",
            "Race/Ethnicity Unknown",
            "Unknown sex",
            "No Information Provided",
            "Unable to determine",
            "#REF!",
            "#NAME?",
            "Prefer not to say",
            "I'd rather not say",
            "I don\u2019t wish to answer",
            "I choose not to self identify",
        ),
    ],
)
def test_a_word_for_no_answer_is_a_missing_group(word):
    values = ["a", word, "b", word]
    with pytest.raises(ValueError, match=r"2 missing values, counting.*missing_groups='ignore'"):
        encode(values)
    groups = read_sample(None, [0, 1, 0, 1], values, missing_groups="ignore").groups
    assert (groups.labels, groups.codes.tolist()) == (["a", "b"], [0, -1, 1, -1])
    assert groups.missing_values == {0: {word: 2}}


@pytest.mark.parametrize(
    "word",
    [
        "None",
        "Other",
        "N",
        "No",
        "X",
        "Non-binary",
        "Not Hispanic",
        "I do not identify as a veteran",
        "Other/Unknown",
        "+",
        "Asian, not specified",
        "#1",
        "Other race",
    ],
)
def test_an_answer_is_a_group(word):
    assert word in encode(["a", word, "b"]).labels


def test_a_fitted_group_stays_one_whatever_its_name():
    codes, unseen = match_groups(
        columns_of(["unknown ", "F", "X"], "X"), ["F", "Unknown"], allow_unknown=False
    )
    assert (codes.tolist(), unseen) == ([1, 0, -1], ["X"])


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.MergedSpellingsWarning")
def test_a_number_and_its_text_are_one_group_but_a_leading_zero_makes_a_code():
    groups = encode(np.array([1, "1", " 1.0", "2", 2.0, "02"], dtype=object))
    assert (groups.labels, groups.codes.tolist()) == ([1, 2, "02"], [0, 0, 0, 1, 1, 2])


def test_codes_with_a_decimal_point_are_labels():
    assert encode(["1.1", "1.10", "1.2", "1.1"]).codes.tolist() == [0, 2, 1, 0]
    codes, unseen = match_groups(columns_of([1.1, 2.5], "X"), ["1.10", "2.50"], allow_unknown=False)
    assert (codes.tolist(), unseen) == ([0, 1], [])
