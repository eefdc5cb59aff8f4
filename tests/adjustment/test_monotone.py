"""An adjusted model keeps its model's monotone constraints, or ``fit`` says why it cannot."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import uniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier, FairRegressor, FairScoreClassifier

pytestmark = pytest.mark.usefixtures("short_front")

SMALL = {"n_estimators": 25, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
#: Each rises in ``proxy``, which is also a sign of the group.
MODELS = {
    "LightGBM": LGBMClassifier(monotone_constraints=[0, 1, 0], **SMALL),
    "XGBoost by name": XGBClassifier(
        n_estimators=15, max_depth=3, monotone_constraints={"proxy": 1}, n_jobs=1
    ),
    "XGBoost as text": XGBClassifier(n_estimators=15, max_depth=3, monotone_constraints="(0,1,0)", n_jobs=1),
    "boosting": HistGradientBoostingClassifier(max_iter=25, max_leaf_nodes=8, monotonic_cst={"proxy": 1}),
    "forest": RandomForestClassifier(10, min_samples_leaf=20, monotonic_cst=[0, 1, 0]),
    "reordered": make_pipeline(
        make_column_transformer((StandardScaler(), ["proxy"]), remainder="passthrough"),
        LGBMClassifier(monotone_constraints=[1, 0, 0], **SMALL),
    ),
    "calibrated": CalibratedClassifierCV(LGBMClassifier(monotone_constraints=[0, 1, 0], **SMALL), cv=2),
    "in a grid": GridSearchCV(LGBMClassifier(**SMALL), {"monotone_constraints": [[0, 1, 0]]}, cv=2),
    "as a searched step": RandomizedSearchCV(
        Pipeline([("model", LogisticRegression())]),
        {"model": [LGBMClassifier(monotone_constraints=[0, 1, 0], **SMALL)], "model__reg_alpha": uniform()},
        n_iter=1,
        cv=2,
    ),
}


def fit(cls, inner, people, y=None, **params):
    params = {"max_gap": 0.1, "group_estimator": LogisticRegression(), "random_state": 0} | params
    y = people.y if y is None else y
    return cls(inner, **params).fit(people.X[:4000], y[:4000], sensitive_features=people.sex[:4000])


def n_reversals(output, people):
    X = people.X[:8000]
    return np.sum(output(X.assign(proxy=X["proxy"] + 0.4)) < output(X) - 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_no_approval_is_lost_as_the_column_rises(train, unseen, name):
    model = fit(FairClassifier, MODELS[name], train, constraint="demographic_parity")
    assert n_reversals(model.predict, unseen) == 0
    assert model.group_estimators_[0].feature_names_in_.tolist() == ["skill", "habit"]
    chosen = model.predict(unseen.X)
    assert abs(chosen[unseen.sex == "Male"].mean() - chosen[unseen.sex == "Female"].mean()) < 0.14


@pytest.mark.parametrize(
    "params",
    [{}, {"constraint": "equal_opportunity"}, {"class_weight": {0: 1, 1: 2}}, {"max_odds_shift": None}],
    ids=str,
)
def test_nor_is_one_where_groups_are_compared_within_the_classes(train, unseen, params):
    model = fit(FairClassifier, MODELS["LightGBM"], train, **params)
    assert n_reversals(model.predict, unseen) == 0
    assert model.gap_ < 0.12 < model.front_["gap"][0]


def test_a_frozen_model_keeps_them_too(train, unseen):
    inner = LGBMClassifier(monotone_constraints=[0, 1, 0], **SMALL).fit(train.X[4000:], train.y[4000:])
    model = fit(FairClassifier, FrozenEstimator(inner), train, constraint="demographic_parity")
    assert n_reversals(model.predict, unseen) == 0


def test_scores_and_values_never_fall(train, unseen):
    score = fit(FairScoreClassifier, MODELS["LightGBM"], train, constraint="demographic_parity", max_gap=0.2)
    assert n_reversals(lambda X: score.predict_proba(X)[:, 1], unseen) == 0
    inner = LGBMRegressor(monotone_constraints=[0, 1, 0], **SMALL)
    assert n_reversals(fit(FairRegressor, inner, train, train.amount, max_gap=0.2).predict, unseen) == 0


def test_a_model_without_constraints_leaves_every_column_to_the_rule(train):
    inner = LGBMClassifier(monotone_constraints=[0, 0, 0], **SMALL)
    model = fit(FairClassifier, inner, train, constraint="demographic_parity")
    assert model.group_estimators_[0].feature_names_in_.tolist() == ["skill", "proxy", "habit"]


def test_what_cannot_be_kept_is_refused_with_the_column(train):
    inner = MODELS["LightGBM"]
    with pytest.raises(ValueError, match=r"monotone in 'proxy'.*within the classes"):
        fit(FairScoreClassifier, inner, train)
    with pytest.raises(ValueError, match=r"monotone in 'proxy'.*out of group_columns"):
        fit(FairClassifier, inner, train, group_columns=["proxy", "habit"])
    reads_sex = LGBMClassifier(monotone_constraints=[0, 0, 0, 1], **SMALL)
    with pytest.raises(ValueError, match="monotone in 'male'"):
        FairClassifier(reads_sex, sensitive_columns=["male"], filter_input=False).fit(
            train.X.assign(male=train.sex == "Male"), train.y
        )
