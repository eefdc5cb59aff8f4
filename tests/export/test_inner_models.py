import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, LGBMRegressor
from packaging.version import Version
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC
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


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=5),
        LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
        make_pipeline(SimpleImputer(), StandardScaler(), LinearSVC()),
    ],
    ids=["XGBoost", "LightGBM", "Pipeline"],
)
def test_calibration_around_any_model(model, method, people, assert_served):
    if method == "temperature" and Version(sklearn.__version__) < Version("1.8"):
        pytest.skip("Temperature scaling needs scikit-learn 1.8.")
    X, score, new = people
    for y in targets(model, score):
        calibrated = CalibratedClassifierCV(model, method=method, cv=2).fit(X[NUMBERS], y)
        assert_served(calibrated, X[NUMBERS], new[NUMBERS])


def test_a_threshold_on_the_decision_function(people, assert_served):
    X, score, new = people
    inner = make_pipeline(SimpleImputer(), StandardScaler(), LinearSVC())
    for label in True, False:
        model = FixedThresholdClassifier(inner, threshold=0.4, pos_label=label).fit(X[NUMBERS], score > 6)
        assert_served(model, X[NUMBERS], new[NUMBERS])


def test_xgboost_with_lower_case_categories_and_after_sparse_columns(people, assert_served):
    X, score, _ = people
    X = X[["age", "remote"]].assign(job=pd.Categorical([f"job{age % 30}" for age in X["age"]]))
    assert_served(XGBClassifier(n_estimators=5, enable_categorical=True).fit(X, score > 6), X, X)
    columns = ColumnTransformer([("job", OneHotEncoder(), ["job"])], remainder="passthrough")
    model = make_pipeline(columns, XGBClassifier(n_estimators=5)).fit(X, score > 6)
    assert columns.sparse_output_
    assert_served(model, X, X)


@pytest.mark.parametrize("missing", [np.nan, None])
def test_a_category_called_none_is_not_imputed(missing, assert_served):
    X = pd.DataFrame({"plan": np.resize(["basic", "None", "basic", missing, "gold"], 200)}, dtype=object)
    model = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(), Ridge())
    assert_served(model.fit(X, np.arange(200) % 5), X, X)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LGBMClassifier(n_estimators=3, linear_tree=True, verbose=-1, n_jobs=1), "linear_tree"),
        (XGBClassifier(n_estimators=3, booster="gblinear"), "gblinear"),
        (XGBClassifier(n_estimators=3, multi_strategy="multi_output_tree"), "multi_strategy"),
    ],
)
def test_an_option_that_has_no_graph_is_named(model, cause, people):
    X, score, _ = people
    with pytest.raises(ValueError, match=f"{type(model).__name__}.*{cause}"):
        to_onnx(model.fit(X[NUMBERS], np.digitize(score, [5, 7])), X[NUMBERS][:5])


def test_boosters_that_stopped_early(people, assert_served):
    X, score, new = people
    X, y = X[NUMBERS], score > 6
    watched = [(X[:200], np.roll(y[:200], 1))]
    xgboost = XGBClassifier(early_stopping_rounds=3).fit(X, y, eval_set=watched, verbose=False)
    assert xgboost.best_iteration + 1 < xgboost.get_booster().num_boosted_rounds()
    assert_served(xgboost, X, new[NUMBERS])
