"""How the inner and the group models are fed, fitted and kept."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor, FairScoreClassifier
from sklearn_fairsift.exceptions import FairsiftWarning

pytestmark = pytest.mark.usefixtures("short_front")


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


def test_the_default_trees_learn_from_each_of_520_levels_beside_missing_values():
    rng = np.random.default_rng(0)
    level = rng.integers(520, size=16_000)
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


def test_a_frozen_model_is_used_as_it_is(train, table):
    (X, y), inner = table, LogisticRegression().fit(train.X[4000:], train.y[4000:])
    for blind in (True, False):
        model = linear(FrozenEstimator(inner), max_gap=1, filter_input=blind).fit(X, y)
        assert np.array_equal(model.predict(X), inner.predict(X.drop(columns="sex")))
    assert model.set_params(max_gap=0.03).fit(X, y).gap_ < 0.07 and model.estimators_[0].estimator is inner
    with pytest.raises(ValueError, match="model predicts 0, 1, and y has 1, 2"):
        model.fit(X, y + 1)


def test_a_frozen_model_gets_its_columns_by_name_and_its_labels_by_value(train, table):
    (X, y), old = table, train.X[4000:].rename(columns={"skill": "own skill"})[["proxy", "own skill"]]
    X, inner = (
        X.rename(columns={"skill": "own skill"}),
        LGBMClassifier(n_estimators=5, verbose=-1).fit(old, train.y[4000:]),
    )
    model = linear(FrozenEstimator(inner), max_gap=1).fit(X, y == 1)
    assert np.array_equal(model.predict(X), inner.predict(X[list(old)]) == 1)
    with pytest.raises(ValueError, match="reads 'proxy', which X does not have"):
        model.fit(X.drop(columns="proxy"), y)
    with pytest.raises(ValueError, match="reads 2 columns, and X has 3"):
        linear(FrozenEstimator(inner), sensitive_columns=None).fit(
            train.X.to_numpy(), train.y, sensitive_features=train.sex
        )


def test_a_frozen_model_is_refused_on_its_own_rows_and_accepted_where_it_is_just_good(train, table):
    (X, y), forest = table, RandomForestClassifier(15, random_state=0)
    with pytest.raises(ValueError, match="frozen model seems to have been trained on these rows"):
        linear(FrozenEstimator(forest.fit(train.X[:3000], train.y[:3000]))).fit(X, y)
    with pytest.raises(ValueError, match="trained on these rows"):
        tree = FrozenEstimator(DecisionTreeRegressor().fit(train.X[:1000], train.amount[:1000]))
        FairRegressor(tree, sensitive_columns=["sex"], group_estimator=LogisticRegression()).fit(
            X, train.amount[:1000]
        )
    for easy in (
        train.X["skill"] > 0,
        train.X.sum(axis=1) > 1,
        train.X["skill"] * (train.X["habit"] - 1) > 0,
    ):
        frozen = FrozenEstimator(forest.fit(train.X[1000:], easy[1000:]))
        assert linear(frozen, max_gap=1).fit(X, easy[:1000]).score(X, easy[:1000]) > 0.96


@pytest.mark.parametrize("n_columns, n_new", [(200, 600), (20, 150)])
def test_a_frozen_model_that_learned_from_far_more_rows_is_accepted(n_columns, n_new):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, n_columns))
    y = 8 * X.sum(axis=1) / np.sqrt(n_columns) + rng.logistic(size=6000) > 0
    frozen = FrozenEstimator(LogisticRegression().fit(X[n_new:], y[n_new:]))
    model = FairClassifier(frozen, max_gap=0.3, random_state=0)
    model.fit(X[:n_new], y[:n_new], sensitive_features=rng.integers(2, size=n_new))
    assert model.score(X[:n_new], y[:n_new]) > 0.85


@pytest.mark.parametrize("cls", [FairClassifier, FairScoreClassifier])
@pytest.mark.parametrize("is_tuned", [False, True])
def test_the_rule_starts_from_the_models_own_threshold(train, unseen, cls, is_tuned):
    X, rare, inner = train.X[:3000], np.where(train.amount[:3000] > 3.5, "a", "b"), LogisticRegression()
    inner = (
        TunedThresholdClassifierCV(inner, cv=2, thresholds=12)
        if is_tuned
        else FixedThresholdClassifier(inner, threshold=0.15, pos_label="a")
    )
    inner = FrozenEstimator(inner.fit(X, rare)) if is_tuned else make_pipeline(StandardScaler(), inner)
    model = cls(inner, group_estimator=LogisticRegression(), max_gap=1).fit(
        X, rare, sensitive_features=train.sex[:3000]
    )
    assert np.mean(model.predict(unseen.X) == inner.fit(X, rare).predict(unseen.X)) > 0.99


def test_a_stack_and_a_pipeline_on_texts_work(train, table):
    (X, y), models = table, [("a", LogisticRegression()), ("b", LogisticRegression(C=0.01))]
    assert linear(StackingClassifier(models, cv=2)).fit(X, y).score(X, y) > 0.7
    texts = [f"s{round(a)} p{round(b)} h{round(c)}".replace("-", "m") for a, b, c in train.X.to_numpy()]
    model = FairClassifier(
        make_pipeline(CountVectorizer(), LogisticRegression()), constraint="equal_opportunity", cv=2
    )
    model.fit(pd.Series(texts[:3000]), train.y[:3000], sensitive_features=train.sex[:3000])
    found = pd.Series(model.predict(texts))[train.y == 1].groupby(train.sex[train.y == 1]).mean()
    assert np.ptp(found) < 0.09 < model.front_["gap"][0] and model.score(texts, train.y) > 0.72
    assert model.group_estimators_[0].predict(["hm1 fairsift_class_0", "h3 fairsift_class_0"]).tolist() == [
        0,
        1,
    ]


def test_xgboost_works_where_a_fold_lacks_a_class_and_a_group(table):
    (X, y), trees = table, XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)
    X, y = X.assign(sex=X["sex"].mask(X.index == 0, "Agender")), np.where(X.index == 1, 1, 2 * y)
    model = linear(trees, group_estimator=trees, constraint="demographic_parity", max_gap=0.9).fit(X, y)
    assert model.score(X, y) > 0.7 and len(model.groups_) == 3


def test_the_default_models_take_the_documented_columns(table):
    X, y = table
    X = X[["skill", "sex", "habit"]].assign(job=np.where(X["proxy"] > 0.5, "smith", "nurse"))
    model, blind = FairClassifier(sensitive_columns=["sex"], max_gap=1, cv=2).fit(X, y), X.drop(columns="sex")
    inner = np.mean([m.predict_proba(blind)[:, 1] for m in model.estimators_], axis=0)
    assert np.allclose(inner, model.explain(X)["model_score"])
    inferred = model.group_estimators_[0].predict(blind.assign(fairsift_class=y))
    assert np.mean(np.array(model.groups_)[inferred] == X["sex"]) > 0.8
    with pytest.raises(ValueError, match="reads 3 and then the class"):
        model.group_estimators_[0].predict(blind)


def test_many_groups_are_inferred_by_one_forest():
    rng = np.random.default_rng(0)
    group, noise = rng.integers(20, size=12_000), rng.normal(size=(2, 12_000))
    X, y = (
        np.c_[group + noise[0] / 10, noise[1] + group / 20],
        noise[1] + group / 20 + rng.logistic(size=12_000) > 0.5,
    )
    model = FairClassifier(LogisticRegression(), constraint="demographic_parity", cv=2, random_state=0)
    moved = model.fit(X[:4000], y[:4000], sensitive_features=group[:4000]).explain(X[4000:])
    before, after = moved[["model_decision", "decision"]].groupby(group[4000:]).mean().std()
    assert after < before / 2


def test_a_frozen_model_that_reads_the_groups_needs_leave_to(table):
    X, y = table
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
    with pytest.raises(ValueError, match=r"never saw.*'F'"):
        model.predict(X.assign(sex="F"))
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
    models = [
        cls(sensitive_columns=["sex"], max_gap=0.1, cv=2).fit(X, y)
        for cls in (FairScoreClassifier, FairRegressor)
    ]
    with pytest.warns(FairsiftWarning, match="promises little"):
        quantizer = FairQuantizer(sensitive_columns=["sex"], cv=2).fit(X, y)
    methods = [models[0].predict_proba, models[1].predict, quantizer.transform]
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
        ({"cv": [(np.arange(900), np.arange(800, 1000))]}, ValueError, "also trains on"),
        ({"selection_rate": 20}, ValueError, "selection_rate must be"),
        ({"max_odds_shift": 0.5}, ValueError, "max_odds_shift must be"),
        ({"group_columns": ["sex"]}, ValueError, "filter_input=False"),
        ({"class_weight": {0: -1, 1: 1}}, ValueError, r"class_weight\[0\] must be"),
        ({"pos_label": "yes"}, ValueError, "pos_label='yes' is not among"),
    ],
)
def test_bad_parameters_are_named(table, params, error, message):
    with pytest.raises(error, match=message):
        clone(linear()).set_params(**params).fit(*table)


def test_too_many_cells_are_refused_before_any_fit():
    rows = np.arange(12_000)
    with pytest.raises(ValueError, match="limits are 500 cells"):
        FairClassifier().fit(rows[:, None], rows % 7, sensitive_features=(rows % 900).astype(str))


@pytest.mark.parametrize("kind", ["default", "LightGBM", "three classes", "regression"])
def test_a_few_rows_get_what_they_get_among_many(train, kind):
    jobs = np.array(["nurse", "clerk", "smith", None, "pilot"])[np.digitize(train.X["proxy"], [0, 1, 2, 3.8])]
    X = train.X.assign(proxy=pd.Categorical(jobs), sex=train.sex, n=pd.array([1, None] * 4000))
    y = {"three classes": np.digitize(train.amount, [0, 2]), "regression": train.amount}.get(kind, train.y)
    cls, trees = (FairRegressor, LGBMRegressor) if kind == "regression" else (FairClassifier, LGBMClassifier)
    inner = None if kind == "default" else trees(n_estimators=8, verbose=-1, n_jobs=1)
    model = cls(inner, sensitive_columns=["sex"], max_gap=0.15, cv=2, random_state=0).fit(X[:500], y[:500])
    new = X[500:1000].assign(proxy=X["proxy"].cat.reorder_categories(["smith", "pilot", "nurse", "clerk"]))
    new.loc[500, "proxy"] = "pilot"
    assert np.allclose(
        model.explain(new[:100])["score"], model.explain(new)["score"][:100], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("n_groups", [2, 3])
@pytest.mark.usefixtures("short_front")
def test_the_inferred_group_does_not_depend_on_the_batch(n_groups):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=1500)
    X = pd.DataFrame({"x": rng.normal(size=1500) + groups, "kind": rng.choice(list("abc"), 1500)})
    y = X["x"] - 0.5 * groups + rng.logistic(size=1500) > 0
    model = FairClassifier(max_gap=0.1, cv=2, random_state=0).fit(X, y, sensitive_features=groups)
    in_parts = [model.decision_function(X[start : start + 100]) for start in range(0, 400, 100)]
    np.testing.assert_allclose(model.decision_function(X[:400]), np.concatenate(in_parts), atol=1e-10)
    assert model.explain(X)["adjustment"].abs().max() > 0.01


def test_a_booster_that_stops_predicting_early_scores_any_batch_alike(train):
    stop = {"pred_early_stop": True, "pred_early_stop_margin": 1.0, "pred_early_stop_freq": 3}
    inner = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1, **stop)
    model = FairScoreClassifier(inner, max_gap=0.2, cv=2, random_state=0)
    model.fit(train.X[:2000], train.y[:2000], sensitive_features=train.sex[:2000])
    assert np.allclose(model.predict_proba(train.X[:50]), model.predict_proba(train.X[:1000])[:50], atol=1e-9)


def test_the_group_in_an_embedding_is_inferred_by_a_linear_model(train, unseen):
    mixing = np.random.default_rng(0).normal(size=(3, 100))

    def embed(people):
        return people.X.to_numpy() @ mixing + np.random.default_rng(1).normal(size=(len(people.y), 100))

    model = FairClassifier(LogisticRegression(), constraint="demographic_parity", random_state=0)
    chosen = model.fit(embed(train), train.y, sensitive_features=train.sex).predict(embed(unseen))
    assert isinstance(model.group_estimators_[0][-1], LogisticRegression)
    assert abs(chosen[unseen.sex == "Male"].mean() - chosen[unseen.sex == "Female"].mean()) < 0.06
