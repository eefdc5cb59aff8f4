"""FairRegressor, judged on unseen rows with SciPy's Kolmogorov-Smirnov distance."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_fairsift import FairRegressor


def linear(**params):
    return FairRegressor(LinearRegression(), group_estimator=LogisticRegression(), random_state=0, **params)


def distance(predicted, is_first):
    return ks_2samp(predicted[is_first], predicted[~is_first], method="asymp").statistic


@pytest.mark.parametrize("max_gap", [0.02, 0.15])
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("short_front")
def test_the_distance_on_unseen_rows_is_the_one_asked_for(train, unseen, max_gap):
    model = linear(max_gap=max_gap).fit(train.X, 1e6 * train.amount, sensitive_features=train.sex)
    plain = LinearRegression().fit(train.X, train.amount)
    assert distance(model.predict(unseen.X), unseen.sex == "Male") == pytest.approx(max_gap, abs=0.03)
    assert (
        model.gap_ == pytest.approx(max_gap, abs=0.012) and model.score(unseen.X, 1e6 * unseen.amount) > 0.42
    )
    assert model.front_["r2"].iloc[0] == pytest.approx(plain.score(unseen.X, unseen.amount), abs=0.02)
    moved = model.explain(unseen.X)
    assert np.array_equal(moved["score"], model.predict(unseen.X)) and moved["score"].is_unique
    assert moved["model_score"].to_numpy() == pytest.approx(1e6 * plain.predict(unseen.X), abs=1e4)
    assert (
        moved["adjustment"][unseen.sex == "Male"].mean()
        < 0
        < moved["adjustment"][unseen.sex != "Male"].mean()
    )


@pytest.mark.usefixtures("short_front")
def test_groups_far_apart_meet_at_their_barycentre():
    """No unadjusted prediction is anywhere near the right answer, which is x + 5."""
    x, group = np.random.default_rng(0).normal(size=3000), np.arange(3000) % 2
    X = np.c_[x, group]
    predicted = (
        linear(sensitive_columns=[1], filter_input=False, max_gap=0.005).fit(X, x + 10 * group).predict(X)
    )
    assert distance(predicted, group == 0) < 0.05 and np.median(np.abs(predicted - x - 5)) < 0.15


@pytest.mark.usefixtures("short_front")
def test_predictions_within_the_tolerance_are_left_alone(train):
    model = linear(max_gap=0.5).fit(train.X, train.amount, sensitive_features=train.sex)
    plain = LinearRegression().fit(train.X, train.amount).predict(train.X)
    assert model.predict(train.X) == pytest.approx(plain, abs=0.005) and model.status_ == "pass"
    assert model.gap_ == pytest.approx(distance(plain, train.sex == "Male"), abs=0.005)


@pytest.mark.parametrize(
    ("y", "message"), [([np.nan] * 10, "NaN"), (np.ones((10, 2)), "shape"), ([1] * 9, "inconsistent")]
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        linear().fit(np.eye(10), y, sensitive_features=np.arange(10) % 2)


def test_a_classifier_is_refused(train):
    with pytest.raises(TypeError, match=r"is a classifier.*FairClassifier.*FairScoreClassifier"):
        FairRegressor(LogisticRegression()).fit(train.X, train.y, sensitive_features=train.sex)
