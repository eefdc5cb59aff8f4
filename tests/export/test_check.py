"""The check finds a wrong graph whatever the sample holds, and numbers get the digits that they need."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier, IterativeSifting, SUPProjector
from sklearn_fairsift.exceptions import FairsiftWarning
from sklearn_fairsift.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(365, size=2000), "D")
SEX = RNG.choice(["F", "M"], 2000)


def booster():
    return LGBMClassifier(n_estimators=10, min_data_per_group=10, verbose=-1, n_jobs=1)


def input_types(graph):
    return {each.name: each.type.tensor_type.elem_type for each in graph.graph.input}


@pytest.fixture(scope="module")
def adjusted(people):
    """A model, and one row that has no zero, no missing value and no rare value."""
    X, score, _ = people
    X = X.astype({"job": "category"})
    model = FairClassifier(booster(), sensitive_columns=["sex"], max_gap=0.2, cv=2, random_state=0)
    return model.fit(X, score > 6), X.dropna().query("job == 'Tech' and age < 50 and remote")[:1]


@pytest.mark.parametrize(
    ("is_wrong", "rows"),
    [
        (lambda X: X["age"] > 64, "rows of the values that it knows"),
        (lambda X: X["job"] == "HR", "rows of the values that it knows"),
        (lambda X: X["age"] == 0, "rows with zeros"),
        (lambda X: X["pay rate"].isna(), "rows with missing values"),
        (lambda X: ~X["job"].isin([" Sales", "Tech", "École", "HR", np.nan]), "rows with unseen categories"),
    ],
    ids=["beyond a split", "a category", "zero", "missing", "unseen"],
)
def test_a_small_fault_in_an_inner_model_is_found_and_named(is_wrong, rows, adjusted, monkeypatch):
    model, sample = adjusted
    inner = model.estimators_[1]
    right = inner.predict_proba
    monkeypatch.setattr(inner, "predict_proba", lambda X: right(X) + 0.001 * is_wrong(X).to_numpy()[:, None])
    with pytest.raises(ValueError, match=rf"FairClassifier > estimator > LGBMClassifier\. .* of \d+ {rows}"):
        to_onnx(model, sample)


def test_a_missing_number_is_tried_in_a_network(people, monkeypatch):
    X, score, _ = people
    model = IterativeSifting(sensitive_columns=["sex"], max_iter=2, random_state=0).fit(X, score > 6)
    right = model.predict_proba
    monkeypatch.setattr(model, "predict_proba", lambda X: right(X.fillna({"age": 99})))
    with pytest.raises(ValueError, match="rows with missing values"):
        to_onnx(model, X[:5])


@pytest.mark.filterwarnings("error")
def test_ordinary_numbers_stay_float32_and_the_graph_is_the_same_for_any_sample(adjusted, people):
    model, sample = adjusted
    graph = to_onnx(model, sample)
    assert input_types(graph)["age"] == input_types(graph)["pay rate"] == 1
    assert graph == to_onnx(model, people[0].astype({"job": "category"}))


@pytest.mark.parametrize(
    "model",
    [
        FairClassifier(max_gap=0.2, cv=2, random_state=0),
        FairClassifier(booster(), max_gap=0.2, cv=2, random_state=0),
        FairClassifier(make_pipeline(StandardScaler(), booster()), max_gap=0.2, cv=2, random_state=0),
    ],
    ids=["default", "booster", "scaled"],
)
@pytest.mark.parametrize("dtype", [int, float])
def test_dates_written_as_integers_get_a_wider_input(model, dtype, assert_served):
    X = pd.DataFrame({"other": np.arange(2000) % 7 / 10, "day": DAYS.strftime("%Y%m%d").astype(dtype)})
    model.fit(X[:1500], DAYS.day[:1500] > 15, sensitive_features=SEX[:1500])
    with pytest.warns(FairsiftWarning, match="more digits of 'day'"):
        assert input_types(to_onnx(model, X[:1])) == {"other": 1, "day": 11}
        assert_served(model, X, X[1500:])


def test_a_narrow_range_far_from_zero_gets_a_wider_input(assert_served):
    X = np.random.default_rng(0).normal(size=(2000, 3)) / 1000 + [50, 0, 0] + (SEX == "F")[:, None] / 1000
    model = make_pipeline(SUPProjector(), StandardScaler(), LogisticRegression())
    model.fit(X, X[:, 0] > 50, supprojector__sensitive_features=SEX)
    with pytest.warns(FairsiftWarning, match="more digits of 0"):
        assert_served(model, X, X)


def test_long_codes_are_told_apart_or_refused(assert_served):
    codes = np.arange(600) % 6
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["code"]))
    model = make_pipeline(encoder, LogisticRegression())
    X = pd.DataFrame({"code": 10**9 + codes})
    with pytest.warns(FairsiftWarning, match="more digits of 'code'"):
        assert_served(model.fit(X, codes % 2), X, pd.concat([X, X + 4]))
    with pytest.raises(ValueError, match=r"OneHotEncoder\. It needs more digits of 'code'"):
        to_onnx(model.fit(X + 10**18, codes % 2), X + 10**18)


def test_a_step_that_runs_in_float32_is_refused_for_a_timestamp():
    X = pd.DataFrame({"time": 1.7e9 + np.arange(300.0)})
    model = MLPRegressor(hidden_layer_sizes=[1], activation="identity", max_iter=1).fit(X, np.arange(300))
    model.coefs_ = [np.ones((1, 1)), np.ones((1, 1))]
    model.intercepts_ = [np.array([-1.7e9]), np.zeros(1)]
    with pytest.raises(ValueError, match=r"MLPRegressor\. It needs more digits of 'time'"):
        to_onnx(model, X[:5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [XGBClassifier(n_estimators=20), HistGradientBoostingClassifier(max_iter=20), RandomForestClassifier(20)],
    ids=lambda model: type(model).__name__,
)
def test_rounded_measurements_keep_their_side_of_a_split_behind_a_scaler(model, assert_served):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"fever": rng.uniform(97, 100, 3000).round(1), "visits": np.log1p(rng.integers(9, size=3000))}
    )
    y = X["fever"] + X["visits"] + rng.normal(size=3000) > 100
    assert_served(make_pipeline(StandardScaler(), model).fit(X[:2000], y[:2000]), X, X[2000:])


def test_a_graph_that_is_wrong_on_a_few_rows_of_the_sample_is_refused():
    X = pd.DataFrame({"job": pd.Series(["a", "b", np.nan] * 100, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(
        X, [0, 0, 1] * 100
    )
    assert to_onnx(model, X[:3])
    with pytest.raises(ValueError, match="2 of 3 rows of X_sample"):
        to_onnx(model, pd.DataFrame({"job": ["None", "None", "a"]}, dtype=object))


def test_an_encoder_may_name_its_outputs_as_it_likes(assert_served):
    X = pd.DataFrame({"job": list("abc") * 100, "site": list("xy") * 150})
    encoder = OneHotEncoder(feature_name_combiner=lambda column, category: f"{category}@{column}")
    assert_served(make_pipeline(encoder, LogisticRegression()).fit(X, [0, 0, 1] * 100), X, X)
