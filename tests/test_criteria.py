"""The three constraints and the impact ratio, in the metrics, the scorers and the estimators."""

import fairlearn.metrics
import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift._criteria import CONSTRAINTS
from sklearn_fairsift._data import UNKNOWN, Cells, Table, read_sample
from sklearn_fairsift.exceptions import UndefinedRateWarning
from sklearn_fairsift.metrics import fairness_gap, impact_ratio, make_fairness_scorer
from sklearn_fairsift.model_selection import most_accurate_within

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.SmallCellWarning")


def make(n_rows=3000, seed=0):
    """Each class's groups differ in a column of their own, which a classifier is tempted to use."""
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(2, size=(2, n_rows))
    return rng.normal(size=(n_rows, 4)) + np.c_[y, 2 * y * groups, 2 * (1 - y) * groups, 0 * y], y, groups


def difference(Z, groups, rows):
    return np.abs(Z[rows & (groups == 1)].mean(axis=0) - Z[rows & (groups == 0)].mean(axis=0)).max()


@settings(max_examples=6)
@given(st.integers(0, 999), st.booleans())
def test_each_measure_equals_fairlearns(seed, is_weighted):
    rng = np.random.default_rng(seed)
    y, decisions = rng.integers(2, size=(2, 200))
    options = {"sensitive_features": rng.integers(2, size=(200, 2))}
    options["sample_weight"] = rng.exponential(size=200) if is_weighted else None
    for name in CONSTRAINTS:
        theirs = getattr(fairlearn.metrics, f"{name}_difference")(y, decisions, **options)
        assert fairness_gap(y, decisions, constraint=name, **options) == pytest.approx(theirs)
    assert impact_ratio(decisions, **options) == pytest.approx(
        fairlearn.metrics.demographic_parity_ratio(y, decisions, **options)
    )


def test_pos_label_chooses_the_class():
    groups, y = list("aaaabbbb"), ["no", "no", "yes", "yes"] * 2
    decisions = ["no", "no", "yes", "yes", "no", "no", "no", "yes"]
    options = {"sensitive_features": groups, "constraint": "equal_opportunity"}
    assert [fairness_gap(y, decisions, pos_label=label, **options) for label in (" YES", "no")] == [0.5, 0]
    assert impact_ratio(decisions, sensitive_features=groups, pos_label="no") == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="pos_label='Yea' is not among"):
        fairness_gap(y, decisions, pos_label="Yea", **options)
    with pytest.raises(ValueError, match="needs pos_label"):
        impact_ratio(list("xyzxyzxy"), sensitive_features=groups)
    with pytest.raises(ValueError, match="y_true is None"):
        fairness_gap(None, decisions, **options)


@pytest.mark.parametrize("no, yes", [(False, True), (0, 1), (0.0, 1.0), (-1, 1), ("FALSE", "TRUE")])
def test_truth_values_imply_the_positive_class(no, yes):
    decisions = [yes, no, no, no, yes, yes, no, no]
    assert impact_ratio(decisions, sensitive_features=list("aaaabbbb")) == 0.5


@pytest.mark.parametrize("no, yes", [("rejected", "hired"), ("no", "yes"), (2, 1), (1, 2), (0, -1)])
def test_other_labels_need_pos_label_only_where_it_matters(no, yes):
    y, decisions = [yes, yes, no, no] * 2, [yes, no, no, no, yes, yes, no, no]
    options = {"sensitive_features": list("aaaabbbb")}
    for constraint in ("demographic_parity", "equalized_odds"):
        assert fairness_gap(y, decisions, constraint=constraint, **options) in (0.25, 0.5)
    for constraint, gap in [("equal_opportunity", 0.5), ("false_positive_rate", 0)]:
        assert fairness_gap(y, decisions, constraint=constraint, pos_label=yes, **options) == gap
        with pytest.raises(ValueError, match="needs pos_label"):
            fairness_gap(y, decisions, constraint=constraint, **options)
    with pytest.raises(ValueError, match="needs pos_label"):
        impact_ratio(decisions, **options)


def test_a_ratio_where_nobody_is_selected_is_not_parity():
    with pytest.warns(UndefinedRateWarning, match="Nobody is selected"):
        assert np.isnan(impact_ratio([0] * 4, sensitive_features=list("aabb")))
    with pytest.raises(ValueError, match="needs pos_label"):
        impact_ratio(["declined"] * 4, sensitive_features=list("aabb"))
    assert impact_ratio([1] * 4, sensitive_features=list("aabb")) == 1


def test_rows_of_unknown_group_are_left_out_on_request():
    groups = ["a", "a", "b", "b", None]
    assert impact_ratio([1, 1, 1, 0, 0], sensitive_features=groups, missing_groups="ignore") == 0.5


def test_a_search_takes_a_floor_on_the_ratio():
    X, y, groups = make()
    search = GridSearchCV(
        FixedThresholdClassifier(LogisticRegression()),
        {"threshold": [0.02, 0.5]},
        scoring={
            "accuracy": "accuracy",
            "fairness": make_fairness_scorer("impact_ratio", sensitive_columns=[4]),
        },
        refit=False,
        cv=2,
    ).fit(np.c_[X, groups], y | groups & (X[:, 3] > 0))
    low, high = np.sort(search.cv_results_["mean_test_fairness"])
    assert 0 < low < 0.9 < high <= 1
    assert [most_accurate_within(min_ratio=floor)(search.cv_results_) for floor in (0.9, low)] == [0, 1]
    for rule, message in [
        ({"min_ratio": 1}, "No candidate has a ratio"),
        ({"max_gap": 0.1}, "give min_ratio"),
    ]:
        with pytest.raises(ValueError, match=message):
            most_accurate_within(**rule)(search.cv_results_)


def test_a_scorer_gives_the_groups_to_a_model_that_needs_them_and_explains_tuned_thresholds():
    X, y, groups = make()
    scorer, table = make_fairness_scorer("equalized_odds", sensitive_columns=[4]), np.c_[X, groups]
    model = make_pipeline(
        StandardScaler(), ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds")
    )
    model.fit(table, y, thresholdoptimizer__sensitive_features=table[:, 4])
    assert -0.05 < scorer(model, table, y) == scorer(model, table, y)
    with pytest.raises(TypeError, match=r"TunedThresholdClassifierCV.*FixedThresholdClassifier"):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer).fit(table, y)


@pytest.mark.parametrize("pos_label", [None, 0])
@pytest.mark.parametrize(
    "eraser", [SUPProjector(), SUPProjector(n_components=2), EARTransformer(auxiliary="linear")]
)
def test_equal_opportunity_equalises_the_positive_class_alone(eraser, pos_label):
    X, y, groups = make()
    eraser.set_params(constraint="equal_opportunity", pos_label=pos_label)
    Z, is_positive = eraser.fit_transform(X, y, sensitive_features=groups), y == (pos_label is None)
    assert difference(Z, groups, is_positive) < 1e-10
    assert difference(Z, groups, ~is_positive) > 0.5


def test_batches_may_lack_the_positive_class():
    X, y, groups = make()
    projector = SUPProjector(constraint="equal_opportunity", pos_label=1)
    projector.partial_fit(X[y == 0], y[y == 0], sensitive_features=groups[y == 0])
    with pytest.raises(ValueError, match="pos_label=1 is not among the labels"):
        projector.transform(X)
    Z = projector.partial_fit(X[y == 1], y[y == 1], sensitive_features=groups[y == 1]).transform(X)
    assert np.allclose(Z, projector.fit_transform(X, y, sensitive_features=groups))


def test_the_classifier_equalises_the_true_positive_rate_alone():
    (X, y, groups), (X_new, y_new, groups_new) = make(), make(10_000, seed=1)

    def gaps(**params):
        model = IterativeSifting(constraint="equal_opportunity", random_state=0, **params).fit(
            X, y, sensitive_features=groups
        )
        options = {"sensitive_features": groups_new, "constraint": "equal_opportunity"}
        assert model.score(X_new, y_new) > 0.7
        return [fairness_gap(y_new, model.predict(X_new), pos_label=label, **options) for label in (1, 0)]

    (before, _), (after, other) = gaps(lambda_sift=0), gaps()
    assert before > 0.15 and after < 0.05 and other > 0.15


def test_false_positive_rate_equalises_the_other_class_alone():
    X, y, groups = make()
    Z = SUPProjector(constraint="false_positive_rate").fit_transform(X, y, sensitive_features=groups)
    assert difference(Z, groups, y == 0) < 1e-10 < 0.5 < difference(Z, groups, y == 1)


@pytest.mark.parametrize(
    "eraser",
    [SUPProjector(), EARTransformer(max_iter=3, random_state=0), SAENeutralizer(max_iter=3, random_state=0)],
)
def test_erasers_take_the_groups_from_the_rows_that_have_one(eraser):
    X, _, groups = make()
    known = pd.Series(groups).where(np.arange(3000) % 3 == 0)
    with pytest.raises(ValueError, match=r"2000 missing values.*missing_groups='ignore'"):
        eraser.fit(X, sensitive_features=known)
    Z = eraser.set_params(missing_groups="ignore").fit_transform(X, sensitive_features=known)
    assert eraser.groups_ == [0, 1] and difference(Z, groups, known.isna().to_numpy()) < 0.3


@given(st.integers(0, 99))
def test_cells_count_codes_as_they_count_certain_probabilities(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(2, size=30), rng.integers(UNKNOWN, 3, size=30)
    weights, values = rng.integers(3, size=30) * 0.5, rng.normal(size=(30, 2))
    certain = (groups[:, None] == np.arange(3)) * 1.0
    expected = np.einsum("nc,ng,n,nf->cgf", np.eye(2)[labels], certain, weights, values)
    for cells in (Cells(labels, groups, (2, 3), weights), Cells(labels, groups, (2, 3), weights, certain)):
        assert np.allclose(cells.totals(values), expected)
        assert np.allclose(cells.totals(values[:, 0]), expected[..., 0])
        assert cells.sizes().sum() == ((weights > 0) & (groups != UNKNOWN)).sum()


@given(st.integers(0, 99))
def test_merged_rows_are_the_same_for_weights_as_for_shuffled_repeats(seed):
    X, y, groups = make(20, seed)
    counts = np.r_[1, 1, np.random.default_rng(seed).integers(3, size=18)]
    groups[:2], y[:2] = [0, 1], [0, 1]
    order = np.random.default_rng(seed).permutation(np.arange(20).repeat(counts))
    weighted, _ = read_sample(Table(X), y, groups, sample_weight=counts).merged()
    repeated, _ = read_sample(Table(X[order]), y[order], groups[order]).merged()
    assert np.array_equal(weighted.X.native, repeated.X.native) and len(weighted) == np.count_nonzero(counts)
    assert np.array_equal(weighted.weights, repeated.weights)
