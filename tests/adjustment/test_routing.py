"""The adjusters as meta-estimators: splitters, clusters, weights and further arguments."""

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMClassifier, early_stopping
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor, FairScoreClassifier

pytestmark = pytest.mark.usefixtures("short_front")

SHARED = {"sensitive_columns": ["sex"], "group_estimator": LogisticRegression(), "random_state": 0}
PERSON = np.arange(1200) // 4


class Recorder(LogisticRegression):
    def fit(self, X, y, sample_weight=None, note=None):
        self.rows_, self.weights_, self.note_ = X.index.to_numpy(), sample_weight, note
        return super().fit(X, y, sample_weight)


@pytest.fixture
def table(train):
    return train.X.assign(sex=train.sex)[:1200], train.y[:1200]


def loose(estimator, **params):
    return FairClassifier(estimator, **{"max_gap": 1} | SHARED | params)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("cv", "name"),
    [
        (3, "clusters"),
        (KFold(3, shuffle=True), "clusters"),
        (GroupKFold(3), "clusters"),
        (GroupKFold(3), "groups"),
    ],
)
def test_no_fold_parts_a_person(table, routing, cv, name):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = loose(Recorder(), cv=cv).fit(*table, **{name: PERSON})
    seen = np.array([np.bincount(PERSON[fold.rows_], minlength=300) for fold in model.estimators_])
    assert set(seen.ravel()) == {0, 4} and (seen.sum(axis=0) == 8).all()


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(1, test_size=0.5, random_state=0)])
def test_the_rule_learns_from_the_rows_that_get_tested(train, unseen, cv):
    X = train.X.assign(sex=train.sex)
    model = loose(Recorder(), cv=cv, constraint="demographic_parity", max_gap=0.03).fit(X, train.y)
    assert [fold.rows_.tolist() for fold in model.estimators_] == [sorted(rows) for rows, _ in cv.split(X)]
    selected = model.predict(unseen.X)
    assert abs(selected[unseen.sex == "Male"].mean() - selected[unseen.sex != "Male"].mean()) < 0.06


def test_clusters_keep_a_model_that_knows_each_person_from_looking_fair(draw, unseen):
    people, person = draw(600, 2), np.arange(600).repeat(8)
    X = people.X.iloc[person].reset_index(drop=True) + np.random.default_rng(0).normal(0, 0.001, (4800, 3))
    X, y, model = X.assign(sex=people.sex[person]), people.y[person], loose(KNeighborsClassifier(5))
    assert model.fit(X, y).gap_ < 0.03
    low, high = model.fit(X, y, clusters=person).gap_interval_
    found = model.explain(unseen.X)["decision"].groupby([unseen.y, unseen.sex]).mean().unstack()
    assert low < np.ptp(found.to_numpy(), axis=1).max() < high and high - low > 0.15


@pytest.mark.parametrize("routing", [False, True])
def test_boosters_stop_early_on_an_eval_set_that_has_the_sensitive_column(train, table, routing):
    held = {"eval_set": [(train.X.assign(sex=train.sex)[7000:], train.y[7000:])]}
    xgb = XGBClassifier(n_estimators=200, early_stopping_rounds=2, n_jobs=1)
    lgbm, stop = LGBMClassifier(n_estimators=200, verbose=-1, n_jobs=1), [early_stopping(2, verbose=False)]
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            (
                xgb.set_fit_request(eval_set=True, verbose=True),
                lgbm.set_fit_request(eval_set=True, callbacks=True),
            )
        assert all(m.best_iteration < 50 for m in loose(xgb).fit(*table, **held, verbose=False).estimators_)
        assert all(
            0 < m.best_iteration_ < 80 for m in loose(lgbm).fit(*table, **held, callbacks=stop).estimators_
        )


@pytest.mark.parametrize("cls", [FairClassifier, FairScoreClassifier, FairQuantizer])
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.WeakRemovalWarning")
def test_requests_decide_what_the_model_gets_and_rows_are_cut_to_the_fold(table, cls):
    (X, y), weights = table, np.linspace(1, 3, 1200)
    with sklearn.config_context(enable_metadata_routing=True):
        inner = Recorder().set_fit_request(sample_weight=False, note="day")
        for fold in cls(estimator=inner, **SHARED).fit(X, y, weights, day=list(range(1200))).estimators_:
            assert fold.weights_ is None and fold.note_ == fold.rows_.tolist()
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            cls(estimator=Recorder(), **SHARED).fit(X, y, weights)
    with pytest.raises(TypeError, match="got 'sensitive_feature', which it does not take"):
        cls(**SHARED).fit(X, y, sensitive_feature=y)


@pytest.mark.parametrize(
    "inner",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression__C": [1.0]}, cv=2),
        VotingClassifier([("a", LogisticRegression())], voting="soft"),
    ],
    ids=lambda inner: type(inner).__name__,
)
def test_weights_reach_a_wrapped_model(table, inner):
    (X, y), weights = table, 1 + 4 * table[1]
    plain = LogisticRegression().fit(X.drop(columns="sex"), y, weights).predict(X.drop(columns="sex"))
    assert (
        np.mean(loose(inner).fit(X, y, weights).predict(X) == plain) > 0.98 and plain.mean() > y.mean() + 0.2
    )


def test_weights_reach_a_target_transformer_and_a_model_without_them_is_refused(train, table):
    (X, y), amount = table, train.amount[:1200]
    inner, weights = TransformedTargetRegressor(LinearRegression()), 1 + 9 * y
    predicted = FairRegressor(inner, max_gap=1, **SHARED).fit(X, amount, weights).predict(X)
    assert weights @ predicted / weights.sum() == pytest.approx(weights @ amount / weights.sum(), abs=0.02)
    with pytest.raises(TypeError, match="KNeighborsClassifier takes no sample_weight"):
        loose(KNeighborsClassifier()).fit(X, y, weights)


@pytest.mark.parametrize("cls", [FairClassifier, FairScoreClassifier])
def test_scaling_the_weights_changes_nothing(table, cls):
    (X, y), weights = table, np.random.default_rng(0).integers(20, 300, 1200)
    model = cls(LogisticRegression(C=0.01), constraint="demographic_parity", max_gap=0.1, **SHARED)
    first, second = (clone(model).fit(X, y, w) for w in (weights, weights * 1e-5))
    assert np.allclose(first.explain(X)["score"], second.explain(X)["score"], atol=1e-6)
    assert first.gap_interval_ == pytest.approx(second.gap_interval_)
