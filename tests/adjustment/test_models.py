"""How the inner and the group models are fed, fitted and kept."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor
from sklearn_fairsift.exceptions import ColumnDriftWarning, FairsiftWarning

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.ToleranceWarning")


@pytest.fixture
def table(train):
    return train.X.assign(sex=train.sex)[:1000], train.y[:1000]


def linear(estimator=None, **params):
    estimator = LogisticRegression() if estimator is None else estimator
    params = {
        "sensitive_columns": ["sex"],
        "group_estimator": LogisticRegression(),
        "random_state": 0,
    } | params
    return FairClassifier(estimator, **params)


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.X_, self.classes_ = X, np.unique(y)
        return self

    def predict_proba(self, X):
        return np.tile([0.4, 0.6], (len(X), 1))


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.CollapseWarning")
def test_the_frame_reaches_the_inner_model_unchanged(table):
    X, y = table
    X = X.assign(
        job=pd.Categorical(np.resize([" A", "b", None], 1000)), n=pd.array([1, None] * 500)
    ).set_axis(X.index + 5)
    seen = linear(Recorder(), group_estimator=None).fit(X, np.where(y, "yes", "no")).estimators_[0]
    pd.testing.assert_frame_equal(seen.X_, X.drop(columns="sex").loc[seen.X_.index])
    assert len(seen.X_) == 666 and seen.classes_.tolist() == ["no", "yes"]


def test_the_default_trees_learn_from_each_of_600_levels_beside_missing_values():
    rng = np.random.default_rng(0)
    level = rng.integers(600, size=16_000)
    X = pd.DataFrame(
        {"code": np.char.add("c", level.astype(str)), "age": np.where(level % 7, "30", "?"), "none": np.nan}
    )
    y, groups = level % 2, rng.integers(2, size=16_000)
    model = FairClassifier(max_gap=0.1, cv=2, group_estimator=Recorder(), random_state=0)
    assert (
        model.fit(X[:15_000], y[:15_000], sensitive_features=groups[:15_000]).score(X[15_000:], y[15_000:])
        > 0.95
    )


def test_the_default_trees_learn_from_a_table_of_few_distinct_rows():
    X = np.random.default_rng(0).integers(2, size=(3000, 3))
    y = (X[:, 0] & X[:, 1]) ^ (np.arange(3000) % 10 == 0)
    assert FairClassifier(sensitive_columns=[2], max_gap=0.2, random_state=0).fit(X, y).score(X, y) == 0.9


def test_containers_agree(table):
    X, y = table
    expected = linear().fit(X, y).decision_function(X)
    assert linear().fit(pl.from_pandas(X), y).decision_function(
        pl.from_pandas(X).drop("sex")
    ) == pytest.approx(expected)
    coded = X.assign(sex=X["sex"] == "Male").to_numpy(float)
    for other in (coded, pd.DataFrame(coded), sparse.csr_array(coded)):
        assert linear(sensitive_columns=[3]).fit(other, y).decision_function(other) == pytest.approx(
            expected, abs=1e-4
        )
    assert linear(sensitive_columns=[3], group_estimator=None).fit(other, y).gap_ < 0.1


def test_weights_reach_the_end_of_a_pipeline_or_are_reported(table):
    X, y = table
    columns = make_column_transformer((StandardScaler(), ["skill", "proxy"]), (OneHotEncoder(), ["sex"]))
    model = linear(make_pipeline(columns, LogisticRegression()), filter_input=False, max_gap=1)
    assert model.fit(X, y, sample_weight=1 + 9 * y).predict(X).mean() > y.mean() + 0.2
    with pytest.warns(FairsiftWarning, match="KNeighborsClassifier takes no sample_weight"):
        linear(KNeighborsClassifier()).fit(X, y, sample_weight=1 + y)


def test_a_frozen_model_is_used_as_it_is(train, table):
    (X, y), inner = table, LogisticRegression().fit(train.X[4000:], train.y[4000:])
    for blind in (True, False):
        model = linear(FrozenEstimator(inner), max_gap=1, filter_input=blind).fit(X, y)
        assert np.array_equal(model.predict(X), inner.predict(X.drop(columns="sex")))
    assert model.set_params(max_gap=0.03).fit(X, y).gap_ < 0.07 and model.estimators_[0].estimator is inner
    with pytest.raises(ValueError, match="frozen model predicts 0, 1, and y has 1, 2"):
        model.fit(X, y + 1)


def test_a_frozen_model_that_saw_the_rows_or_the_groups_is_reported(table):
    X, y = table
    with pytest.warns(FairsiftWarning, match="rows that it has never seen"):
        linear(FrozenEstimator(DecisionTreeClassifier().fit(X.drop(columns="sex"), y))).fit(X, y)
    coded = X.assign(sex=X["sex"] == "Male")
    with pytest.raises(ValueError, match="filter_input=False"):
        linear(FrozenEstimator(LogisticRegression().fit(coded, y))).fit(coded, y)


def test_a_rule_that_reads_the_group_needs_it_and_reads_any_spelling(train, table):
    X, y = table
    inner = FrozenEstimator(LogisticRegression().fit(train.X[4000:], train.y[4000:]))
    model = linear(inner, filter_input=False).fit(X, y)
    assert np.array_equal(model.predict(X.assign(sex=" " + X["sex"].str.upper())), model.predict(X))
    assert model.predict(X.assign(sex="Female")).sum() > model.predict(X.assign(sex="Male")).sum()
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X.drop(columns="sex"))
    with pytest.raises(ValueError, match="missing value"):
        model.predict(X.assign(sex=None))
    with pytest.warns(ColumnDriftWarning, match="never saw: 'F'"):
        assert model.score(X.assign(sex="F"), y) > 0.75
    partly = X.assign(sex=X["sex"].where(X.index % 2 == 0))
    assert model.set_params(missing_groups="ignore").fit(partly, y).score(X.assign(sex=None), y) > 0.75


def test_processes_and_a_dask_cluster_give_the_same_rule(table):
    distributed = pytest.importorskip("distributed")
    (X, y), model = table, linear(RandomForestClassifier(3, max_depth=3))
    expected = model.fit(X, y).decision_function(X)
    assert np.array_equal(model.set_params(n_jobs=2).fit(X, y).decision_function(X), expected)
    with (
        distributed.Client(processes=False, dashboard_address=None) as client,
        joblib.parallel_config(backend="dask"),
        distributed.get_task_stream(client) as stream,
    ):
        model.fit(X, y)
    assert stream.data and model.decision_function(X) == pytest.approx(expected, abs=1e-6)


def test_saved_models_predict_the_same_without_torch(table, tmp_path):
    X, y = table[0][:150], table[1][:150]
    models = [cls(sensitive_columns=["sex"], cv=2).fit(X, y) for cls in (FairClassifier, FairRegressor)]
    with pytest.warns(FairsiftWarning, match="promises little"):
        quantizer = FairQuantizer(sensitive_columns=["sex"], cv=2).fit(X, y)
    methods = [models[0].decision_function, models[1].predict, quantizer.transform]
    (tmp_path / "saved").write_bytes(pickle.dumps((X, [(method, method(X)) for method in methods])))
    code = f"""
import pickle, sys
X, pairs = pickle.load(open({str(tmp_path / "saved")!r}, "rb"))
print(all((method(X) == expected).all() for method, expected in pairs), "torch" in sys.modules)"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True False\n"
    )


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"estimator": LinearSVC()}, TypeError, "CalibratedClassifierCV"),
        ({"max_gap": 3}, ValueError, "max_gap must be a number from 0 to 1"),
        ({"min_ratio": 80, "constraint": "demographic_parity"}, ValueError, "not a percentage"),
        ({"confidence": 95}, ValueError, "confidence must be"),
        ({"constraint": "parity"}, ValueError, "constraint must be one of"),
        ({"cv": 1}, ValueError, "cv must be"),
        ({"cv": ShuffleSplit(3)}, ValueError, "exactly once"),
        ({"class_weight": {0: -1, 1: 1}}, ValueError, "class_weight must be"),
        ({"pos_label": "yes"}, ValueError, "pos_label='yes' is not among"),
    ],
)
def test_bad_parameters_are_named(table, params, error, message):
    with pytest.raises(error, match=message):
        clone(linear()).set_params(**params).fit(*table)


def test_too_many_cells_are_refused_before_any_fit():
    rows = np.arange(12_000)
    with pytest.raises(ValueError, match="limits are 5,000 cells"):
        FairClassifier().fit(rows[:, None], rows % 7, sensitive_features=(rows % 900).astype(str))
