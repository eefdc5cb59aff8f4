import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import equalized_odds_difference
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.metrics import make_equalized_odds_scorer, make_mutual_information_scorer

CV = KFold(2)
GRID = {"logisticregression__C": [1.0, 0.01]}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    s, y = rng.integers(2, size=(2, 600))
    X = pd.DataFrame({"clean": y + rng.normal(size=600), "proxy": y + 6 * s + rng.normal(0, 0.5, 600)})
    return X.assign(sex=np.array(["f", "m"])[s]), y


def pipeline(*columns):
    return make_pipeline(make_column_transformer(("passthrough", list(columns))), LogisticRegression())


def fold_gaps(X, y, weights=None, fit_weighted=False):
    gaps = []
    for train, test in CV.split(X):
        params = {"sample_weight": weights[train]} if fit_weighted else {}
        model = LogisticRegression().fit(X[["clean", "proxy"]].iloc[train], y[train], **params)
        predicted = model.predict(X[["clean", "proxy"]].iloc[test])
        scored = {} if weights is None else {"sample_weight": weights[test]}
        groups = X["sex"].iloc[test]
        gaps.append(equalized_odds_difference(y[test], predicted, sensitive_features=groups, **scored))
    return np.array(gaps)


@pytest.mark.parametrize(("routing", "by_name"), [(False, True), (True, True), (True, False)])
def test_both_scorers_in_cross_validate_and_a_search(data, routing, by_name):
    X, y = data
    columns, params = (["sex"], {}) if by_name else (None, {"sensitive_features": X["sex"]})
    scoring = {
        "gap": make_equalized_odds_scorer(sensitive_columns=columns),
        "leak": make_mutual_information_scorer(sensitive_columns=columns, conditional=True),
    }
    model = pipeline("clean", "proxy")
    with config_context(enable_metadata_routing=routing):
        scores = cross_validate(model, X, y, scoring=scoring, cv=CV, params=params)
        search = GridSearchCV(model, GRID, scoring=scoring, cv=CV, refit="gap").fit(X, y, **params)
    np.testing.assert_allclose(scores["test_gap"], -fold_gaps(X, y))
    np.testing.assert_allclose(scores["test_leak"], -np.log(2), atol=0.02)
    for name in scoring:
        assert search.cv_results_[f"mean_test_{name}"][0] == pytest.approx(scores[f"test_{name}"].mean())


def test_routing_to_a_lone_scorer_in_worker_processes(data):
    X, y = data
    with config_context(enable_metadata_routing=True):
        scorer = make_equalized_odds_scorer().set_score_request(sensitive_features="scored_by")
        search = GridSearchCV(pipeline("clean", "proxy"), GRID, scoring=scorer, cv=CV, n_jobs=2)
        search.fit(X, y, scored_by=X["sex"])
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(-fold_gaps(X, y).mean())


@pytest.mark.parametrize("routing", [False, True])
def test_sample_weight_reaches_the_scorer_in_a_dict(data, routing):
    X, y = data
    weights = np.random.default_rng(1).exponential(size=len(y))
    coded = X.assign(sex=X["sex"] == "m")

    class WithoutSex(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X.drop(columns="sex"), y, sample_weight)

        def predict(self, X):
            return super().predict(X.drop(columns="sex"))

    model, accuracy = WithoutSex(), make_scorer(accuracy_score)
    scoring = {"accuracy": accuracy, "gap": make_equalized_odds_scorer(sensitive_columns="sex")}
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True)
            accuracy.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"C": [1.0]}, scoring=scoring, cv=CV, refit=False)
        search.fit(coded, y, sample_weight=weights)
    expected = -fold_gaps(X, y, weights, fit_weighted=True).mean()
    assert search.cv_results_["mean_test_gap"][0] == pytest.approx(expected)


def test_the_embedding_scorer_gets_a_searchs_weights(data):
    X, y = data
    X, scorer = X.assign(sex=X["sex"] == "m"), make_mutual_information_scorer(sensitive_columns=[2])
    scoring, weights = {"accuracy": "accuracy", "leak": scorer}, np.where(X["sex"], 9.0, 1.0)
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, scoring=scoring, cv=CV, refit=False)
    share = np.average(X["sex"], weights=weights)
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    leak = -search.fit(X, y, sample_weight=weights).cv_results_["mean_test_leak"][0]
    assert leak == pytest.approx(entropy, abs=0.06) and entropy < 0.5


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        make_pipeline,
        lambda model: GridSearchCV(model, GRID, cv=2),
        FixedThresholdClassifier,
    ],
)
def test_the_embedding_is_what_the_last_step_receives(data, wrap):
    X, y = data
    scorer = make_mutual_information_scorer(sensitive_columns=["sex"])
    assert scorer(wrap(pipeline("clean")).fit(X, y), X, y) > -0.01
    assert scorer(FrozenEstimator(wrap(pipeline("proxy")).fit(X, y)), X, y) < -0.65


def test_a_search_without_a_model_is_not_scored_by_its_input(data):
    search = GridSearchCV(pipeline("clean"), GRID, cv=2, refit=False).fit(*data)
    with pytest.raises(NotFittedError, match="refit"):
        make_mutual_information_scorer(sensitive_columns=["sex"])(search, *data)


def test_positions_polars_and_pickling(data):
    X, y = data
    model = make_pipeline(SUPProjector(sensitive_columns=["sex"]), LogisticRegression()).fit(X, y)
    expected = -equalized_odds_difference(y, model.predict(X), sensitive_features=X["sex"])
    scorer = pickle.loads(pickle.dumps(make_equalized_odds_scorer(sensitive_columns=[-1])))
    assert scorer(model, pl.from_pandas(X), y) == pytest.approx(expected)


@pytest.mark.parametrize("make", [make_equalized_odds_scorer, make_mutual_information_scorer])
def test_faults_in_the_groups(data, make):
    X, y = data
    model = pipeline("clean").fit(X, y)
    with pytest.raises(ValueError, match=r"sensitive_columns=.*enable_metadata_routing"):
        make()(model, X, y)
    with pytest.raises(ValueError, match="twice"):
        make(sensitive_columns=["sex"])(model, X, y, sensitive_features=X["sex"])
    with pytest.raises(ValueError, match="'gender', which is not a column"):
        make(sensitive_columns=["gender"])(model, X, y)
    with pytest.raises(ValueError, match="reordering"):
        make()(model, X, y, sensitive_features=X["sex"][::-1])
    with config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="pass a DataFrame"):
        params = {"sensitive_features": {"sex": X["sex"].to_numpy()}}
        cross_validate(model, X, y, scoring=make(), params=params, error_score="raise")


def test_conditional_needs_labels(data):
    X, y = data
    with pytest.raises(ValueError, match="Pass y"):
        make_mutual_information_scorer(sensitive_columns=[2], conditional=True)(
            pipeline("clean").fit(X, y), X
        )


@pytest.mark.parametrize(
    "amounts", [np.linspace(0, 1, 1200), np.arange(1200) * 7], ids=["fractions", "whole"]
)
def test_a_continuous_target_is_refused_with_the_constraint(amounts):
    X = np.column_stack([np.arange(1200) % 2, amounts])
    model = Ridge().fit(X, amounts)
    with pytest.raises(ValueError, match="constraint 'equalized_odds'"):
        make_equalized_odds_scorer(sensitive_columns=[0])(model, X, amounts)
    with pytest.raises(ValueError, match=r"constraint.*conditional=False"):
        make_mutual_information_scorer(sensitive_columns=[0], conditional=True)(model, X, amounts)


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.SmallCellWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("transformer", "column"),
    [(OneHotEncoder(), "sex"), (KBinsDiscretizer(), "proxy"), (SplineTransformer(), "proxy")],
)
def test_both_scorers_on_150_rows_of_sparse_or_dense_output(data, transformer, column):
    X, y = (part[:300] for part in data)
    model = make_pipeline(
        make_column_transformer((transformer, [column]), sparse_threshold=1), LogisticRegression()
    )
    scoring = {
        "gap": make_equalized_odds_scorer(sensitive_columns=["sex"]),
        "leak": make_mutual_information_scorer(sensitive_columns=["sex"], conditional=True),
    }
    scores = cross_validate(model, X, y, scoring=scoring, cv=CV, error_score="raise")
    assert np.isfinite(scores["test_gap"]).all() and (scores["test_leak"] < -0.4).all()


def test_missing_values_in_the_embedding_have_a_remedy(data):
    X = np.column_stack([data[0]["sex"] == "m", np.where(np.arange(600) % 9, 1.0, np.nan)])
    scorer = make_mutual_information_scorer(sensitive_columns=[0])
    with pytest.raises(ValueError, match=r"contains NaN.*SimpleImputer"):
        scorer(make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X, data[1]), X)
    assert scorer(make_pipeline(SimpleImputer(), DecisionTreeClassifier()).fit(X, data[1]), X) < -0.65
