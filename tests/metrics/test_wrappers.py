"""The mutual-information scorer finds a wrapped model's embedding, or says which wrapper hides it."""

import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RANSACRegressor, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, StandardScaler

from sklearn_fairsift import FairClassifier, audit
from sklearn_fairsift.metrics import make_mutual_information_scorer

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=600)
X = np.column_stack([GROUPS, RNG.normal(size=(600, 2))])
Y = (X[:, 1] + RNG.normal(size=600) > 0).astype(int)
SCORER = make_mutual_information_scorer(sensitive_columns=[0])


def without_the_groups(X):
    return X[:, 1:]


def blind(model):
    return make_pipeline(FunctionTransformer(without_the_groups), model)


class Service(ClassifierMixin, BaseEstimator):
    """A user's wrapper, which keeps its fitted steps to itself."""

    def __init__(self, erases=True):
        self.erases = erases

    def fit(self, X, y):
        self._labels = LabelEncoder().fit(y)
        self.classes_ = self._labels.classes_
        model = blind(LogisticRegression()) if self.erases else LogisticRegression()
        self._state = {"models": [model.fit(X, y)], "owner": self}
        return self

    def predict(self, X):
        return self._state["models"][0].predict(X)


def test_a_transformed_target_and_several_targets_are_seen_through():
    scaled = TransformedTargetRegressor(blind(Ridge()), transformer=StandardScaler()).fit(X, X[:, 1])
    assert SCORER(scaled, X) > -0.03
    assert SCORER(MultiOutputRegressor(blind(Ridge())).fit(X, X[:, 1:]), X) > -0.03
    assert SCORER(scaled.set_params(regressor=Ridge()).fit(X, X[:, 1]), X) < -0.65


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Service(), "Service"),
        (make_pipeline(StandardScaler(), Service()), "Service"),
        (GridSearchCV(Service(), {"erases": [True]}, cv=2), "Service"),
        (VotingClassifier([("plain", LogisticRegression()), ("wrapped", Service())]), "Service"),
        (
            FairClassifier(blind(LogisticRegression()), sensitive_columns=[0], random_state=0),
            "FairClassifier",
        ),
    ],
)
def test_a_wrapper_that_hides_its_embedding_is_named(model, name):
    model.fit(X, Y)
    with pytest.raises(ValueError, match=f"{name} holds a transformer"):
        SCORER(model, X)
    report = audit(model, X, Y, sensitive_features=GROUPS, random_state=0)
    assert report.leakage is None and f"inside {name} cannot be reached" in " ".join(str(report).split())


def test_other_libraries_wrappers_are_named_too():
    robust = RANSACRegressor(blind(Ridge()), min_samples=50, max_trials=2, random_state=0).fit(X, X[:, 1])
    thresholds = ThresholdOptimizer(estimator=blind(LogisticRegression())).fit(
        X, Y, sensitive_features=GROUPS
    )
    for model in (robust, thresholds):
        with pytest.raises(ValueError, match=type(model).__name__):
            SCORER(model, X)


@pytest.mark.parametrize(
    "model",
    [
        RidgeClassifier(),
        HistGradientBoostingClassifier(max_iter=2, categorical_features=[0]),
        RandomForestClassifier(2),
        Service(erases=False),
        FairClassifier(LogisticRegression(), sensitive_columns=[0], random_state=0),
        make_pipeline(StandardScaler(), "passthrough"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_ordinary_model_is_scored_by_what_it_receives(model):
    assert SCORER(model.fit(X, Y), X) == pytest.approx(-np.log(2), abs=0.02)
