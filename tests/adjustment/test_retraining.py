"""``strategy="retrain"``: one ordinary model, judged on unseen rows with fairlearn's metrics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as peer
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.adjustment._retraining import threshold_selecting
from sklearn_fairsift.exceptions import ToleranceError


def retrained(estimator=None, **params):
    estimator = LogisticRegression() if estimator is None else estimator
    params = {"constraint": "demographic_parity", "max_gap": 0.05, "random_state": 0} | params
    return FairClassifier(estimator, strategy="retrain", group_estimator=LogisticRegression(), **params)


def selection_rates(chosen, groups, weights=1):
    return np.array([np.average(chosen, weights=weights * (groups == own)) for own in np.unique(groups)])


@pytest.mark.parametrize(
    "constraint, difference",
    [
        ("demographic_parity", peer.demographic_parity_difference),
        ("equalized_odds", peer.equalized_odds_difference),
        ("equal_opportunity", peer.true_positive_rate_difference),
        ("false_positive_rate", peer.false_positive_rate_difference),
    ],
)
def test_each_constraint_holds_on_unseen_rows(train, unseen, constraint, difference):
    model = retrained(constraint=constraint).fit(train.X, train.y, sensitive_features=train.sex)
    predicted = model.predict(unseen.X)
    gap = difference(unseen.y[:15_000], predicted[:15_000], sensitive_features=unseen.sex[:15_000] == "Male")
    assert gap < 0.08 and model.front_["gap"][0] > 0.1
    assert np.mean(predicted == unseen.y) == pytest.approx(model.front_["accuracy"][1], abs=0.02)
    assert np.mean(predicted == unseen.y) > 0.73


@pytest.mark.parametrize(
    "inner",
    [
        LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1),
        HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=8),
        RandomForestClassifier(10, min_samples_leaf=20),
        DecisionTreeClassifier(min_samples_leaf=50),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=lambda inner: type(inner).__name__,
)
def test_the_result_is_one_clone_and_a_threshold(train, unseen, inner):
    model = retrained(inner, sensitive_columns=["sex"]).fit(train.X.assign(sex=train.sex), train.y)
    assert type(model.estimator_) is type(inner) and model.estimator_ is not inner
    assert model.estimators_ == [model.estimator_] and model.group_estimators_ == []
    predicted = model.predict(unseen.X)
    assert np.array_equal(predicted, model.estimator_.predict_proba(unseen.X)[:, 1] > model.threshold_)
    assert np.ptp(selection_rates(predicted, unseen.sex)) < 0.09
    assert np.mean(predicted == unseen.y) > 0.72


def test_no_other_model_is_saved_and_the_fit_repeats(train):
    inner = RandomForestClassifier(10, min_samples_leaf=20)
    model = retrained(inner).fit(train.X, train.y, sensitive_features=train.sex)
    saved = pickle.dumps(model)
    assert len(saved) < len(pickle.dumps(model.estimator_)) + 10_000 and b"LogisticRegression" in saved
    again = retrained(inner).fit(train.X, train.y, sensitive_features=train.sex)
    assert np.array_equal(again.decision_function(train.X), pickle.loads(saved).decision_function(train.X))


def test_a_lender_gets_the_ratio_the_share_and_no_reversal(train, unseen):
    inner = LGBMClassifier(
        n_estimators=30, num_leaves=8, monotone_constraints=[-1, -1, 0], verbose=-1, n_jobs=1
    )
    model = retrained(inner, min_ratio=0.8, selection_rate=0.6, pos_label="approved")
    model.fit(train.X, np.where(train.y, "approved", "refused"), sensitive_features=train.sex)
    approved = model.predict(unseen.X) == "approved"
    assert approved.mean() == pytest.approx(0.6, abs=0.03)
    assert 0.75 < np.divide(*selection_rates(approved, unseen.sex)) < 0.92
    improved = model.predict(unseen.X.assign(proxy=unseen.X["proxy"] + 0.3)) == "approved"
    assert (improved >= approved).all()

    moved = model.explain(unseen.X)
    assert np.array_equal(moved["decision"] == "approved", approved) and not moved["adjustment"].any()
    assert np.allclose(moved["score"], model.estimator_.predict_proba(unseen.X)[:, 0])


def test_a_model_that_is_fair_already_is_fitted_as_usual(train, unseen):
    model = retrained(max_gap=0.9).fit(train.X, train.y, sensitive_features=train.sex)
    plain = LogisticRegression().fit(train.X, train.y)
    assert np.allclose(model.estimator_.coef_, plain.coef_, atol=1e-3)
    assert np.mean(model.predict(unseen.X) == plain.predict(unseen.X)) > 0.99


def test_weights_set_the_population_in_which_the_rates_are_equal(train, unseen):
    def weights(people):
        return np.where((people.sex == "Male") & (people.X["skill"] > 0), 3.0, 1.0)

    model = retrained().fit(train.X, train.y, weights(train), sensitive_features=train.sex)
    predicted = model.predict(unseen.X)
    assert np.ptp(selection_rates(predicted, unseen.sex, weights(unseen))) < 0.08
    assert np.ptp(selection_rates(predicted, unseen.sex)) > 0.08


def test_clusters_widen_the_interval(train):
    rows = np.arange(1500).repeat(4)
    X = train.X.iloc[rows] + np.random.default_rng(0).normal(0, 0.01, (len(rows), 3))
    widths = [
        np.ptp(retrained().fit(X, train.y[rows], sensitive_features=train.sex[rows], **given).gap_interval_)
        for given in ({}, {"clusters": rows})
    ]
    assert widths[1] > 1.3 * widths[0]


def test_probable_groups_limit_the_true_gap(train, unseen):
    signal = np.random.default_rng(0).normal(2.0 * (train.sex == "Male"))
    male = expit(2 * signal - 2 + np.log(1.5))
    probabilities = pd.DataFrame({"Female": 1 - male, "Male": male})
    model = retrained().fit(train.X, train.y, group_probabilities=probabilities)
    assert np.ptp(selection_rates(model.predict(unseen.X), unseen.sex)) < 0.09


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3), ShuffleSplit(1, test_size=0.4, random_state=0), 2], ids=str
)
def test_any_splitter_works(train, unseen, cv):
    model = retrained(cv=cv).fit(train.X, train.y, sensitive_features=train.sex)
    assert np.ptp(selection_rates(model.predict(unseen.X), unseen.sex)) < 0.1


def test_routing_delivers_the_weights_to_a_model_that_does_not_request_them(train, unseen):
    with config_context(enable_metadata_routing=True):
        model = retrained(make_pipeline(StandardScaler(), LogisticRegression()), cv=GroupKFold(3))
        model.fit(train.X, train.y, sensitive_features=train.sex, groups=np.arange(8000) // 2)
    assert np.ptp(selection_rates(model.predict(unseen.X), unseen.sex)) < 0.08


def test_confidence_tests_the_model_itself(train, unseen):
    model = retrained(max_gap=0.12, confidence=0.9).fit(train.X, train.y, sensitive_features=train.sex)
    assert np.ptp(selection_rates(model.predict(unseen.X), unseen.sex)) < 0.12


def test_a_model_that_cannot_follow_the_rule_is_refused(train):
    inner = LGBMClassifier(n_estimators=1, num_leaves=2, verbose=-1, n_jobs=1)
    model = retrained(inner, max_gap=0.01, selection_rate=0.35)
    with pytest.raises(ToleranceError, match=r"is missed"):
        model.fit(train.X, train.y, sensitive_features=train.sex)


def test_what_cannot_be_retrained_gets_its_cause(train):
    def fit(inner, y=train.y):
        return retrained(inner).fit(train.X, y, sensitive_features=train.sex)

    with pytest.raises(TypeError, match="KNeighborsClassifier takes no sample_weight"):
        fit(KNeighborsClassifier())
    with pytest.raises(TypeError, match="cannot be frozen"):
        fit(FrozenEstimator(LogisticRegression().fit(train.X, train.y)))
    with pytest.raises(ValueError, match="y has 3 classes"):
        fit(LogisticRegression(), np.digitize(train.amount, [0, 2]))
    with pytest.raises(ValueError, match="each tolerance needs its own model"):
        fit(LogisticRegression()).with_tolerance(0.1)


@pytest.mark.usefixtures("short_front")
def test_only_a_retrained_model_has_one_estimator(train):
    model = retrained().fit(train.X, train.y, sensitive_features=train.sex)
    model.set_params(strategy="postprocess").fit(train.X, train.y, sensitive_features=train.sex)
    assert not hasattr(model, "estimator_") and len(model.estimators_) == 3


@given(st.lists(st.integers(1, 19), min_size=1, max_size=30), st.floats(0, 1))
def test_no_threshold_selects_a_share_that_is_nearer(twentieths, share):
    scores = np.array(twentieths) / 20
    threshold = threshold_selecting(share, scores, np.ones(len(scores)))
    nearest = min(abs(np.mean(scores > cut) - share) for cut in np.arange(21) / 20)
    assert abs(np.mean(scores > threshold) - share) == pytest.approx(nearest) and threshold not in scores
