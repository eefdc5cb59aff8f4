"""What a model's members read is found, however they are wrapped."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_fairsift import audit
from sklearn_fairsift.metrics._embedding import embedding_of, transformers_in

rng = np.random.default_rng(0)
GROUPS = rng.integers(2, size=300)
X = rng.normal(size=(300, 3)) + np.outer(GROUPS, [8, 0, 0])
Y = (X[:, 1] > 0).astype(int)

WRAPPERS = {
    "voting": lambda model: VotingClassifier([("a", model), ("b", clone(model))]),
    "stacking": lambda model: StackingClassifier([("a", model)], cv=2),
    "bagging": lambda model: BaggingClassifier(model, n_estimators=2, random_state=0),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=2),
    "one against the rest": OneVsRestClassifier,
}


def strongest_trace(model):
    Z = embedding_of(model.fit(X, Y), X)
    return np.abs(np.corrcoef(Z.T, GROUPS)[-1, :-1]).max()


def blind():
    return make_pipeline(FunctionTransformer(lambda X: X[:, 1:]), LogisticRegression())


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_the_embedding_is_what_the_members_receive(wrap):
    assert strongest_trace(make_pipeline(StandardScaler(), wrap(LogisticRegression()))) > 0.9
    assert strongest_trace(wrap(make_pipeline(StandardScaler(), LogisticRegression()))) > 0.9
    assert strongest_trace(wrap(blind())) < 0.2
    assert not transformers_in(wrap(LogisticRegression()).fit(X, Y))


def test_one_reader_of_the_input_is_enough():
    assert strongest_trace(VotingClassifier([("a", blind()), ("b", LogisticRegression())])) > 0.9
    assert strongest_trace(StackingClassifier([("a", blind())], passthrough=True, cv=2)) > 0.9
    assert strongest_trace(make_pipeline(StandardScaler(), LinearDiscriminantAnalysis())) > 0.9


def test_the_audit_finds_leakage_behind_a_vote():
    model = make_pipeline(StandardScaler(), WRAPPERS["voting"](LogisticRegression())).fit(X, Y)
    assert audit(model, X, Y, sensitive_features=GROUPS, random_state=0).leakage > 0.6
