"""What holds for every estimator. A new one joins by being added to ESTIMATORS."""

import functools
import io
import pickle
import pickletools
import random
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
import torch
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from sklearn_fairsift import (
    EARTransformer,
    FairClassifier,
    FairQuantizer,
    FairRegressor,
    FairScoreClassifier,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
)
from sklearn_fairsift.exceptions import MergedSpellingsWarning, ModelFormatError, NoSensitiveFeaturesWarning
from sklearn_fairsift.metrics import make_equalized_odds_scorer
from sklearn_fairsift.sifting._settings import RECIPES

#: Each estimator, with parameters that keep a fit short.
ESTIMATORS = {
    IterativeSifting: {"max_iter": 2},
    SUPProjector: {},
    SAENeutralizer: {"max_iter": 2},
    EARTransformer: {"max_iter": 2},
    FairClassifier: {"estimator": LogisticRegression(), "cv": 2},
    FairScoreClassifier: {"estimator": LogisticRegression(), "cv": 2},
    FairRegressor: {"cv": 2},
    FairQuantizer: {"n_clusters": 4, "group_estimator": LogisticRegression(), "cv": 2},
}
#: These hold the user's fitted models, or scikit-learn's trees.
WRAPPERS = (FairClassifier, FairScoreClassifier, FairRegressor, FairQuantizer)

RNG = np.random.default_rng(0)
SEX, RACE = RNG.choice(["Female", "Male"], 300), RNG.choice(["Black", "White"], 300)
X = RNG.normal(size=(300, 6)) + np.outer(SEX == "Male", [2, 1, 0, 0, 0, 0])
Y = (X[:, 2] + 0.3 * X[:, 0] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(sex=SEX, race=RACE)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")


def groups_for(X):
    """Two groups that follow a row's values, so that repeating a row equals weighting it."""
    try:
        first = np.asarray(X.toarray() if sparse.issparse(X) else X)[:, 0].astype(np.float32)
    except (TypeError, ValueError, IndexError):
        return None  # the estimator should refuse this X by itself
    groups = np.array([zlib.crc32(value.tobytes()) % 2 for value in first])
    return groups if len(set(groups)) == 2 else np.arange(len(first)) % 2


class GroupsDidNotArrive(BaseException):
    """Not an Exception, so that no check can take it for the refusal that it expects."""


def injecting(method):
    """The public ``method``, given groups that follow the rows. It fails unless they reach the model."""

    @functools.wraps(method)
    def with_groups(self, X, y=None, **params):
        with warnings.catch_warnings(action="ignore"):
            groups = groups_for(X)
        method(self, X, y, **{"sensitive_features": groups, **params})
        if not self.groups_:
            raise GroupsDidNotArrive
        return self

    return with_groups


def with_injected_groups(cls):
    methods = {name: injecting(getattr(cls, name)) for name in ("fit", "partial_fit") if hasattr(cls, name)}
    return type(f"{cls.__name__}WithGroups", (cls,), {"__module__": __name__, **methods})


WITH_GROUPS = [with_injected_groups(cls) for cls in ESTIMATORS]
globals().update({cls.__name__: cls for cls in WITH_GROUPS})  # so that they can be pickled
INJECTED = [
    cls(random_state=0, **params) for cls, params in zip(WITH_GROUPS, ESTIMATORS.values(), strict=True)
]


@pytest.fixture
def short_start(monkeypatch):
    """Most of a short fit of ``IterativeSifting`` is its initialisation, which no parameter shortens."""
    monkeypatch.setitem(RECIPES, "default", replace(RECIPES["default"], init_rounds=2))


@pytest.fixture(params=ESTIMATORS, ids=lambda cls: cls.__name__)
def estimator(request, short_start, short_front):
    return request.param(random_state=0, **ESTIMATORS[request.param])


def fit(estimator, X=X, groups=SEX):
    return clone(estimator).fit(X, Y, sensitive_features=groups)


def unchecked(estimator):
    """Without EAR's probes, which take most of a short fit, for the tests that fit many times."""
    return estimator.set_params(max_advantage=None) if isinstance(estimator, EARTransformer) else estimator


def output(fitted, X):
    if isinstance(fitted, FairScoreClassifier):
        return fitted.predict_proba(X)[:, 1]
    method = next(m for m in ("transform", "decision_function", "predict") if hasattr(fitted, m))
    return getattr(fitted, method)(X)


@estimator_checks.parametrize_with_checks([cls() for cls in ESTIMATORS] + INJECTED)
def test_scikit_learns_checks(estimator, check, monkeypatch, request):
    """The adjusters run as shipped, without groups and with them."""
    if type(estimator) in WITH_GROUPS:
        request.getfixturevalue("short_start")
    is_long = getattr(check, "func", check).__name__ == "check_class_weight_classifiers"
    if is_long and isinstance(estimator, IterativeSifting):  # it asks for 1,000 rounds, which take minutes
        set_params = IterativeSifting.set_params

        def with_few_rounds(self, **params):
            return set_params(self, **params | ({"max_iter": 12} if params.get("max_iter") == 1000 else {}))

        monkeypatch.setattr(IterativeSifting, "set_params", with_few_rounds)
    check(estimator)


@pytest.mark.parametrize("injected", INJECTED, ids=lambda e: type(e).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.usefixtures("short_start", "short_front")
def test_scikit_learns_checks_on_names_and_output(injected, check):
    if not hasattr(injected, "transform") and "consistency" not in check:
        pytest.skip("for transformers")
    getattr(estimator_checks, check)(type(injected).__name__, injected)


@pytest.mark.parametrize("injected", INJECTED, ids=lambda e: type(e).__name__)
def test_the_injected_checks_fail_if_no_groups_arrive(injected, monkeypatch):
    assert clone(injected).fit(X, Y).groups_ == [0, 1]
    monkeypatch.setitem(globals(), "groups_for", lambda X: None)
    with pytest.raises(GroupsDidNotArrive):
        estimator_checks.check_estimators_dtypes(type(injected).__name__, injected)


def test_both_ways_in_and_every_container_agree(estimator):
    by_name = clone(unchecked(estimator)).set_params(sensitive_columns=["sex", "race"]).fit(FRAME, Y)
    expected = output(by_name, FRAME)
    assert by_name.groups_ == [(s, r) for s in ("Female", "Male") for r in ("Black", "White")]
    assert by_name.feature_names_in_.tolist() == list(FRAME)
    assert np.array_equal(output(by_name, FRAME.drop(columns=["sex", "race"])), expected)
    assert np.array_equal(output(by_name, FRAME.assign(sex="Male", race=None)), expected)

    groups = FRAME[["sex", "race"]]
    for given in (groups, groups.to_numpy(), groups.astype("category"), dict(groups), pl.from_pandas(groups)):
        assert np.allclose(output(fit(estimator, groups=given), X), expected, atol=1e-6)
    coded = np.c_[X, SEX == "Male", RACE == "White"]
    by_position = clone(estimator).set_params(sensitive_columns=[6, 7]).fit(coded, Y)
    assert np.allclose(output(by_position, coded), expected, atol=1e-6)


def test_no_groups_warns_and_removes_nothing(estimator):
    with pytest.warns(NoSensitiveFeaturesWarning, match="sensitive_columns.*sensitive_features"):
        result = output(clone(estimator).fit(X, Y), X)
    if isinstance(estimator, WRAPPERS):
        assert np.corrcoef(result.reshape(len(X), -1).sum(axis=1), X[:, 2])[0, 1] > 0.3
    elif is_classifier(estimator):
        ordinary = clone(estimator).set_params(lambda_sift=0).fit(X, Y)
        assert np.array_equal(result, output(ordinary, X)) and ordinary.n_active_components_ == 8
    else:
        assert np.allclose(result, X)


def test_respelt_groups_give_the_clean_result_and_one_warning(estimator):
    respelt = np.where(np.arange(300) % 7, SEX, np.char.add(" ", np.char.upper(SEX)))
    with pytest.warns(MergedSpellingsWarning) as caught:
        result = output(fit(estimator, groups=respelt), X)
    assert sum(w.category is MergedSpellingsWarning for w in caught) == 1
    assert np.array_equal(result, output(fit(estimator), X))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["Male"] * 300, "only one group"),
        ([None, *SEX[1:]], "1 missing value"),
        (SEX[1:], "length 299"),
        (FRAME["sex"][::-1], "reordering"),
        ([f"id{i}" for i in range(300)], "Bin it"),
    ],
)
def test_a_refused_fit_leaves_the_data_and_the_earlier_fit_alone(estimator, groups, message):
    features = FRAME[list("abcdef")].copy()
    fitted = fit(estimator, features)
    before = output(fitted, features)
    with pytest.raises(ValueError, match=message):
        fitted.fit(features, Y, sensitive_features=groups)
    assert np.array_equal(features, X) and np.array_equal(output(fitted, features), before)


def test_score_reads_its_arguments_as_fit_does(estimator):
    if not hasattr(estimator, "score"):
        pytest.skip("for predictors")
    features, fitted = FRAME[list("abcdef")], fit(estimator, FRAME[list("abcdef")])
    assert fitted.score(features, [f" {label}" for label in Y]) == fitted.score(features, Y)
    with pytest.raises(ValueError, match="reordering"):
        fitted.score(features, pd.Series(Y)[::-1])


def test_groups_given_twice_and_wrong_columns_are_refused(estimator):
    estimator.set_params(sensitive_columns=["sex", "race"])
    with pytest.raises(ValueError, match="given twice"):
        estimator.fit(FRAME, Y, sensitive_features=SEX)
    with pytest.raises(ValueError, match="'race', which is not a column"):
        estimator.fit(FRAME.drop(columns="race"), Y)
    estimator.fit(FRAME, Y)
    for wrong in (FRAME[FRAME.columns[::-1]], FRAME.drop(columns="a"), FRAME.drop(columns=["a", "sex"])):
        with pytest.raises(ValueError, match="feature names should match"):
            output(estimator, wrong)


def test_results_repeat_row_by_row_and_in_threads_and_global_state_is_untouched(estimator):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps(
            [random.getstate(), numpy_state, torch.get_rng_state().numpy(), torch.get_num_threads()]
        )

    before = state()
    fitted = fit(estimator)
    expected = output(fitted, X)
    fit(clone(estimator).set_params(random_state=None))
    assert state() == before
    assert np.array_equal(output(fitted.fit(X, Y, sensitive_features=SEX), X), expected)
    assert np.allclose([output(fitted, row[None])[0] for row in X[:20]], expected[:20], atol=1e-9, rtol=0)
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(output(f, X), expected) for f in pool.map(fit, [estimator] * 2))


def test_pickle_joblib_and_skops_give_the_same_output(estimator):
    fitted = estimator.set_params(sensitive_columns=["sex", "race"]).fit(FRAME, Y)
    buffer = io.BytesIO()
    joblib.dump(fitted, buffer)
    buffer.seek(0)
    archive = skops.io.dumps(fitted)
    own_class = f"{type(fitted).__module__}.{type(fitted).__name__}"
    theirs = [name for name in skops.io.get_untrusted_types(data=archive) if "fairsift" not in name]
    trusted = [own_class, *theirs] if isinstance(fitted, WRAPPERS) else [own_class]
    for loaded in (
        pickle.loads(pickle.dumps(fitted)),
        joblib.load(buffer),
        skops.io.loads(archive, trusted),
    ):
        assert np.array_equal(output(loaded, FRAME), output(fitted, FRAME))
        assert loaded.groups_ == fitted.groups_


def test_a_saved_model_names_nothing_but_its_own_class_and_numpy(estimator):
    saved = pickle.dumps(estimator.set_params(sensitive_columns=["sex", "race"]).fit(FRAME, Y), protocol=3)
    names = {argument for opcode, argument, _ in pickletools.genops(saved) if opcode.name == "GLOBAL"}
    own_class = f"{type(estimator).__module__} {type(estimator).__name__}"
    # "_loss" is how scikit-learn 1.7 names the module of its boosted trees' losses.
    allowed = (
        ("numpy", "sklearn.", "_loss Cy", "_loss __pyx_unpickle_Cy")
        if isinstance(estimator, WRAPPERS)
        else "numpy"
    )
    assert {name for name in names if not name.startswith(allowed)} == {own_class}


def test_a_newer_format_is_refused(estimator, monkeypatch):
    fitted = fit(estimator)
    with monkeypatch.context() as patch:
        patch.setattr("sklearn_fairsift._saving.FORMAT_VERSION", 99)
        saved = pickle.dumps(fitted)
    with pytest.raises(ModelFormatError, match=r"format version 99.*Upgrade"):
        pickle.loads(saved)


@pytest.mark.parametrize(("routing", "n_jobs"), [(True, None), (False, 2)])
def test_grid_search_over_a_pipeline(estimator, routing, n_jobs):
    columns = None if routing else ["sex", "race"]
    if isinstance(estimator, FairRegressor):
        pytest.skip("the fairness scorer is for classifiers")
    last = [] if isinstance(estimator, FairClassifier | FairScoreClassifier) else [LogisticRegression()]
    search = GridSearchCV(
        make_pipeline(unchecked(estimator).set_params(sensitive_columns=columns), *last),
        {"logisticregression__C": [0.1, 1]}
        if last
        else {f"{type(estimator).__name__.lower()}__max_gap": [0.05, 0.1]},
        scoring={"accuracy": "accuracy", "fairness": make_equalized_odds_scorer(sensitive_columns=columns)},
        refit="accuracy",
        cv=2,
        n_jobs=None if hasattr(estimator, "device") else n_jobs,  # test_dask.py sends those to workers
        error_score="raise",
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, Y, sensitive_features=FRAME[["sex", "race"]]) if routing else search.fit(FRAME, Y)
    assert (search.cv_results_["mean_test_fairness"] <= 0).all()
    assert search.best_score_ > 0.6
    assert len(search.best_estimator_[0].groups_) == 4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("cls", [IterativeSifting, SAENeutralizer, EARTransformer])
def test_a_model_fitted_on_a_gpu_loads_without_one(cls, tmp_path, monkeypatch):
    fitted = fit(cls(device="cuda", random_state=0))
    joblib.dump((fitted, X, fitted.transform(X)), tmp_path / "saved")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = "import joblib; m, X, Z = joblib.load('saved'); assert abs(m.transform(X) - Z).max() < 1e-5"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_the_linear_tools_do_not_import_torch():
    code = """
import sys, numpy as np
from sklearn_fairsift import SUPProjector, audit, datasets, metrics, model_selection
X, groups = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
metrics.mutual_information(SUPProjector().fit_transform(X, sensitive_features=groups), groups)
metrics.weat, metrics.make_equalized_odds_scorer(), datasets.load_adult
print("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
