import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from sklearn_fairsift.export import to_onnx

NUMBERS, TEXTS = ["age", "pay rate", "remote"], ["job", "site", "sex"]


def targets(model, score):
    return [score] if "Regress" in type(model).__name__ else [score > 6, np.digitize(score, [5, 7])]


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=10),
        HistGradientBoostingRegressor(max_iter=10, loss="poisson"),
        LGBMClassifier(n_estimators=10, min_data_per_group=10, verbose=-1, n_jobs=1),
        LGBMRegressor(n_estimators=10, min_data_per_group=10, objective="tweedie", verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=10, enable_categorical=True),
        XGBRegressor(n_estimators=10, enable_categorical=True, missing=30),
    ],
    ids=lambda model: type(model).__name__,
)
def test_boosters_with_categorical_columns(model, people, assert_served):
    X, score, new = people
    X = X.astype({"job": "category", "sex": "category"})
    if type(model).__name__.startswith("XGB"):  # it refuses an unseen category
        new = new[new["job"] != "Pilot"]
    new = new.astype({"job": "category", "sex": "category"})
    for y in targets(model, score.clip(0)):
        assert_served(type(model)(**model.get_params()).fit(X, y), X, new)


@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(5), ExtraTreesRegressor(5), DecisionTreeClassifier()],
    ids=lambda model: type(model).__name__,
)
def test_forests_send_missing_values_the_right_way(model, people, assert_served):
    X, score, new = people
    for y in targets(model, score):
        assert_served(model.set_params(random_state=0).fit(X[NUMBERS], y), X[NUMBERS], new[NUMBERS])


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        TargetEncoder(),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
    ],
    ids=["one-hot", "infrequent", "ordinal", "target", "imputed"],
)
def test_linear_models_behind_encoders(encoder, people, assert_served):
    X, score, new = people
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = ColumnTransformer([("numbers", numbers, NUMBERS), ("texts", encoder, TEXTS)])
    assert_served(make_pipeline(columns, Ridge()).fit(X, score), X, new)
    labels = np.array(["low", "mid", "high"])[np.digitize(score, [5, 7])]
    assert_served(make_pipeline(columns, LogisticRegression(max_iter=500)).fit(X, labels), X, new)


def test_a_split_on_a_scaled_value_keeps_its_rows_on_their_side(people, assert_served):
    X, score, new = people
    model = make_pipeline(StandardScaler(), XGBRegressor(n_estimators=20)).fit(X[NUMBERS], score)
    assert_served(model, X[NUMBERS], new[NUMBERS])


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=100, max_iter=999),
        LGBMClassifier(min_child_weight=0, learning_rate=0.2, verbose=-1, n_jobs=1),
    ],
    ids=["linear", "boosted"],
)
def test_small_probabilities_keep_their_digits(model, people, serve):
    ages = people[0][["age"]]
    expected = model.fit(ages, ages["age"] > 40).predict_proba(ages)
    is_kept = expected > 1e-11
    assert expected[is_kept].min() < 1e-8
    output = serve(to_onnx(model, ages[:5]), ages)[1]
    np.testing.assert_allclose(output[is_kept], expected[is_kept], rtol=1e-3)


def test_the_graph_fails_on_rows_that_the_model_refuses(people, serve):
    X, score, new = people
    columns = ColumnTransformer([("job", OneHotEncoder(), ["job"]), ("age", "passthrough", [0])])
    graph = to_onnx(make_pipeline(columns, LogisticRegression()).fit(X, score > 6), X[:5])
    with pytest.raises(Exception, match="'job' has an unknown category"):
        serve(graph, new[new["age"].notna()])
    with pytest.raises(Exception, match="X contains NaN"):
        serve(graph, new[new["job"] != "Pilot"])
