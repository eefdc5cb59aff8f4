import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import LabelSpreading
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor, FairScoreClassifier
from sklearn_fairsift.export import to_onnx

SETTINGS = {"sensitive_columns": ["sex"], "cv": 2, "random_state": 0}
NUMBERS = ["age", "pay rate"]


def linear():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["job", "site"]), remainder="passthrough"
    )
    return make_pipeline(columns, LogisticRegression())


def as_categories(X):
    return X.astype({"job": pd.CategoricalDtype([" Sales", "HR", "Tech", "École"]), "sex": "category"})


@pytest.mark.parametrize("kind", [FairClassifier, FairScoreClassifier, FairRegressor, FairQuantizer])
def test_the_default_models(kind, people, assert_served):
    X, score, new = people
    y = score if kind is FairRegressor else np.where(score > 6, "yes", "no")
    model = kind(**SETTINGS, **({} if kind is FairQuantizer else {"max_gap": 0.05})).fit(X, y)
    assert model.explain(new)["adjustment"].abs().max() > 0
    assert_served(model, X.drop(columns="sex"), new.drop(columns="sex"))


def test_boosters_for_three_classes_and_for_the_groups(people, assert_served):
    X, score, new = people
    X, new = as_categories(X), as_categories(new[new["job"] != "Pilot"])
    task, group = (
        XGBClassifier(n_estimators=5, enable_categorical=True),
        LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    )
    model = FairClassifier(task, group_estimator=group, max_gap=0.15, **SETTINGS)
    assert_served(model.fit(X, np.digitize(score, [5, 7])), X, new)


def test_pipelines_inside_and_a_threshold_outside(people, assert_served):
    X, score, new = people
    frozen = FrozenEstimator(linear().fit(X[:300].drop(columns="sex"), score[:300] > 6))
    model = FairScoreClassifier(frozen, group_estimator=linear(), max_gap=0.1, **SETTINGS)
    cut = FixedThresholdClassifier(model, threshold=0.3, pos_label=False)
    assert_served(cut.fit(X[300:], score[300:] > 6), X, new)


def test_a_forest_on_an_array(people, assert_served):
    X, score, new = people
    model = FairRegressor(RandomForestRegressor(5, min_samples_leaf=5), cv=2, max_gap=0.1, random_state=0)
    rows = X[NUMBERS].to_numpy()
    assert_served(model.fit(rows, score, sensitive_features=X["sex"]), rows, new[NUMBERS].to_numpy())


def test_a_score_that_breaks_a_forests_ties(people, assert_served):
    X, score, new = people
    columns = [*NUMBERS, "sex"]
    model = FairScoreClassifier(RandomForestClassifier(5), max_gap=0.1, **SETTINGS).fit(X[columns], score > 6)
    assert model._models.tie_models
    assert_served(model, X[columns], new[columns])


@pytest.mark.parametrize("intersectional", [True, False])
def test_a_rule_that_reads_the_groups(intersectional, people, assert_served, serve):
    X, score, new = people
    X, new = (rows.assign(sex=rows["sex"].mask(rows.index % 11 == 0)) for rows in (X, new))
    model = FairClassifier(
        **SETTINGS, constraint="demographic_parity", max_gap=0.1, intersectional=intersectional
    )
    model.set_params(sensitive_columns=["sex", "remote"], filter_input=False, missing_groups="ignore")
    assert_served(model.fit(X, score > 6), X, new)
    with pytest.raises(Exception, match="that fit never saw"):
        serve(to_onnx(model, X[:5]), new.assign(sex="Other"))


def test_an_inner_model_without_a_converter_is_named(people):
    X, score, _ = people
    model = FairClassifier(LabelSpreading(gamma=0.1), max_gap=0.5, **SETTINGS).fit(
        X[["age", "sex"]], score > 6
    )
    with pytest.raises(ValueError, match="FairClassifier > estimator > LabelSpreading"):
        to_onnx(model, X[["age", "sex"]][:5])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["classifier", "regressor", "quantizer"])
def test_a_model_of_format_2(name, serve):
    record = pickle.loads(
        (Path(__file__).parents[1] / f"saved_models/format_2/fair_{name}.pickle").read_bytes()
    )
    X = pd.DataFrame(record["X"]) if isinstance(record["X"], dict) else np.array(record["X"])
    expected = np.array(record["outputs"]["transform" if name == "quantizer" else "predict"])
    output = serve(to_onnx(record["model"], X), X)[0]
    assert output.tolist() == (
        pytest.approx(expected, abs=1e-4) if expected.dtype.kind == "f" else expected.tolist()
    )


def test_a_retrained_model_is_its_one_model_and_a_threshold(people, assert_served):
    X, score, new = people
    X = as_categories(X)
    new = as_categories(new[new["job"] != "Pilot"])
    inner = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    model = FairClassifier(inner, strategy="retrain", max_gap=0.1, **SETTINGS)
    assert_served(model.fit(X, np.where(score > 6, "yes", "no")), X, new)
    graph = to_onnx(model, X[:5]).graph
    assert [node.op_type for node in graph.node].count("TreeEnsembleRegressor") == 1
    assert [output.name for output in graph.output] == ["prediction", "score"]


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_the_linear_model_of_the_groups_in_an_embedding(constraint, assert_served):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=1200)
    X = (rng.normal(size=(1200, 80)) + 0.3 * groups[:, None]).astype(np.float32)
    y = X[:, :5].sum(axis=1) + rng.logistic(size=1200) > 0.7
    model = FairClassifier(LogisticRegression(), constraint=constraint, max_gap=0.1, random_state=0)
    assert_served(model.fit(X[:1000], y[:1000], sensitive_features=groups[:1000]), X[:1000], X[1000:])


def test_a_rule_that_keeps_a_model_monotone(people, assert_served):
    X, score, new = people
    columns = [*NUMBERS, "sex"]
    inner = LGBMClassifier(n_estimators=10, monotone_constraints=[1, 0], verbose=-1, n_jobs=1)
    model = FairClassifier(inner, max_gap=0.2, **SETTINGS).fit(X[columns], score > 6)
    assert_served(model, X[columns], new[columns])
