import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import equalized_odds_difference
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_fairsift.exceptions import MergedSpellingsWarning, SmallCellWarning, UndefinedRateWarning
from sklearn_fairsift.metrics import max_equalized_odds_difference

small_cells = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.SmallCellWarning")

# Group a is predicted perfectly, and group b has half of its positives missed.
TRUE = np.array([1, 1, 0, 0, 1, 1, 0, 0] * 20)
PREDICTED = np.array([1, 1, 0, 0, 1, 0, 0, 0] * 20)
GROUPS = list("aaaabbbb") * 20


def gap(y_true=TRUE, y_pred=PREDICTED, groups=GROUPS, **options):
    return max_equalized_odds_difference(y_true, y_pred, sensitive_features=groups, **options)


def sample(seed, n_classes, n_groups):
    """Rows in which every group has every class."""
    rng = np.random.default_rng(seed)
    n_cells = n_classes * n_groups
    groups, true = np.divmod(np.r_[np.arange(n_cells), rng.integers(n_cells, size=80)], n_classes)
    return true, rng.integers(n_classes, size=len(true)), groups, rng.exponential(size=len(true))


@small_cells
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(2, 5), st.booleans())
def test_equals_fairlearn_one_against_rest(seed, n_classes, n_groups, weighted):
    true, predicted, groups, weights = sample(seed, n_classes, n_groups)
    weights = weights if weighted else None
    expected = max(
        equalized_odds_difference(true == c, predicted == c, sensitive_features=groups, sample_weight=weights)
        for c in range(n_classes == 2, n_classes)
    )
    assert gap(true, predicted, groups, sample_weight=weights) == pytest.approx(expected)


@small_cells
@given(st.integers(0, 2**32))
def test_weights_are_repeats_and_order_does_not_matter(seed):
    true, predicted, groups, weights = sample(seed, 3, 3)
    repeats = np.ceil(weights).astype(int)
    rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(true)), repeats))
    expected = gap(true, predicted, groups, sample_weight=repeats)
    assert gap(true[rows], predicted[rows], groups[rows]) == pytest.approx(expected)


def test_equals_fairlearn_on_adults_intersections(adult):
    X, y = adult
    X, y = X[:10_000], y[:10_000]
    predicted, groups = (X["education-num"] > 12).astype(int), X[["sex", "race"]]
    with pytest.warns(SmallCellWarning):
        ours = gap(y, predicted, groups)
    assert ours == pytest.approx(equalized_odds_difference(y, predicted, sensitive_features=groups))


def test_an_undefined_rate_is_left_out():
    with pytest.warns(UndefinedRateWarning, match="class 1 in group 'b'"):
        assert gap([0, 1, 0, 0], [0, 1, 0, 0], list("aabb")) == 0


def test_rows_of_weight_zero_do_not_define_a_rate():
    with pytest.warns(UndefinedRateWarning, match="'b'"):
        assert gap(sample_weight=[1, 1, 1, 1, 0, 0, 1, 1] * 20) == 0


def test_nan_if_no_two_groups_can_be_compared():
    with pytest.warns(UndefinedRateWarning, match="NaN"):
        assert np.isnan(gap([0, 0, 1, 1], [0, 1, 0, 1], list("aabb")))


def test_a_small_cell_that_sets_the_gap():
    rows = [*TRUE, 1, 0], [*PREDICTED, 0, 0], [*GROUPS, "c", "c"]
    with pytest.warns(SmallCellWarning, match=r"'c' \(1 rows?\).*min_cell_size"):
        assert gap(*rows) == 1
    assert gap(*rows, min_cell_size=30) == 0.5


@pytest.mark.filterwarnings("error")
def test_a_small_cell_that_does_not_set_the_gap_is_no_cause_for_a_warning():
    assert gap([*TRUE, 1, 0], [*PREDICTED, 1, 0], [*GROUPS, "c", "c"]) == 0.5


@pytest.mark.parametrize(
    "container",
    [
        np.array,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda values: {"g": values},
        lambda values: pd.DataFrame({"g": values, "constant": 1}),
        lambda values: pl.DataFrame({"g": values}),
        lambda values: [("a b", "c") if value == "a" else ("a", "b c") for value in values],
        lambda values: ["x" * 30 + value for value in values],
    ],
)
def test_forms_of_groups(container):
    assert gap(groups=container(GROUPS)) == 0.5


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [1, 2], [-1, 1], [1.0, 0.0]])
def test_forms_of_labels(labels):
    labels = np.array(labels)
    assert gap(pd.DataFrame(labels[TRUE]), labels[PREDICTED].tolist()) == 0.5


def test_a_constant_prediction_has_no_gap():
    assert gap(y_pred=np.ones_like(TRUE)) == 0


def test_spellings_are_merged():
    with pytest.warns(MergedSpellingsWarning) as caught:
        assert gap(groups=[" a", "A", *GROUPS[2:]]) == 0.5
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": ["a"] * 160}, "only one group"),
        ({"groups": [None, *GROUPS[1:]]}, "1 missing value"),
        ({"groups": pd.Series([pd.NA, np.nan, *GROUPS[2:]], name="sex")}, "'sex' has 2 missing values"),
        ({"groups": pl.Series("sex", [None, *GROUPS[1:]])}, "'sex' has 1 missing value"),
        ({"groups": 18 + np.arange(160) % 60}, "Bin it"),
        ({"groups": [f"id{i}" for i in range(160)]}, "like an ID"),
        ({"groups": GROUPS[1:]}, "has length 159"),
        ({"y_true": pd.Series(TRUE), "groups": pd.Series(GROUPS)[::-1]}, "reordering"),
        (
            {"y_true": pd.Series(TRUE), "y_pred": pd.Series(PREDICTED)[::-1], "groups": pd.Series(GROUPS)},
            "reord",
        ),
        ({"y_pred": PREDICTED * 0.9}, "output of predict"),
        ({"y_pred": np.eye(2)[PREDICTED]}, "output of predict"),
        ({"y_pred": PREDICTED + 1}, "Code them alike"),
        ({"y_pred": PREDICTED[1:]}, "inconsistent"),
        ({"y_true": [], "y_pred": [], "groups": []}, "no rows"),
        ({"sample_weight": -np.ones(160)}, "not negative"),
        ({"min_cell_size": 0}, "min_cell_size"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        gap(**change)
