"""Models saved by earlier releases open, whole, and give the output that they gave then."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline

from sklearn_fairsift._saving import FORMAT_VERSION

HERE = Path(__file__).parent
PATHS = sorted(HERE.glob("format_*/*.pickle"))
VERSIONS = range(1, FORMAT_VERSION + 1)
#: The first format in which each estimator was saved.
FIRST_FORMATS = dict.fromkeys(["IterativeSifting", "SUPProjector", "SAENeutralizer", "EARTransformer"], 1)
FIRST_FORMATS |= dict.fromkeys(["FairClassifier", "FairRegressor", "FairQuantizer"], 2) | {
    "FairScoreClassifier": 3
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def over(pattern):
    """Run a test on the files of that name in every format."""
    paths = sorted(HERE.glob(f"format_*/{pattern}.pickle"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}")


def load(path):
    record = pickle.loads(path.read_bytes())
    X = pd.DataFrame(record["X"]) if isinstance(record["X"], dict) else np.array(record["X"])
    return record["model"], X, record


@pytest.mark.parametrize("version", VERSIONS)
def test_every_format_has_a_model_of_each_estimator(version):
    kinds = {type(load(path)[0]).__name__ for path in HERE.glob(f"format_{version}/*.pickle")}
    assert kinds >= {name for name, first in FIRST_FORMATS.items() if first <= version}


def test_a_file_takes_only_the_steps_from_its_own_format_on():
    sae = load(HERE / "format_2" / "sae_topk.pickle")[0]
    state = sae.__getstate__()
    assert state["_format_version"] == FORMAT_VERSION
    again = object.__new__(type(sae))
    again.__setstate__(state | {"_format_version": 2, "reference_": None, "erased_features_": np.array([1])})
    assert again.erased_features_.tolist() == [1]


@over("*")
def test_the_output_is_unchanged_also_after_saving_again(path):
    first, X, record = load(path)
    inner = getattr(first, "best_estimator_", first)
    inner = inner[-1] if isinstance(inner, Pipeline) else inner
    n_groups = {"sup_midway_one_group": 1, "sup_midway_overlapping": 4}.get(path.stem, 2)
    assert len(inner.groups_) == n_groups and repr(clone(inner)) == repr(inner)
    for model in (first, pickle.loads(pickle.dumps(first))):
        for method, expected in record["outputs"].items():
            if method == "predict" and is_regressor(model):
                np.testing.assert_allclose(model.predict(X), expected, rtol=1e-12)
            elif method == "predict":
                assert model.predict(X).tolist() == expected
            else:
                np.testing.assert_allclose(getattr(model, method)(X), expected, atol=1e-5)


@over("sup_midway*")
def test_a_saved_partial_fit_continues_as_it_would_have(path):
    model, X, record = load(path)
    continued = model.partial_fit(X[3:], record["y"][3:]).transform(X)
    np.testing.assert_allclose(continued, record["continued"], atol=1e-5)
    if "transform" in record["outputs"]:
        assert not np.allclose(continued, record["outputs"]["transform"], atol=0.01)


@over("explained_*")
def test_a_saved_adjuster_keeps_its_explanation_and_its_front(path):
    model, X, record = load(path)
    loosened = model.with_tolerance(0.35)
    found = {"explanation": model.explain(X), "loosened": loosened.explain(X)}
    for name, frame in found.items():
        expected = pd.DataFrame(record[name])
        pd.testing.assert_frame_equal(frame, expected, check_dtype=False, rtol=0, atol=1e-9)

    # A rule that was recorded under several tolerances is listed once, and the unadjusted one has no status.
    recorded = pd.DataFrame(record["front"]).sort_values("chosen", ascending=False, kind="stable")
    figures = recorded.columns.drop(["tolerance", "status", "chosen"])
    expected = recorded.drop_duplicates(figures).sort_index(ignore_index=True)
    expected["status"] = expected["status"].where(expected.index > 0)
    pd.testing.assert_frame_equal(model.front_, expected, check_dtype=False, rtol=0, atol=1e-9)


@over("ear_stage_*")
def test_a_saved_editor_keeps_its_stage(path):
    assert load(path)[0].stage_ == path.stem.removeprefix("ear_stage_")


@over("search_by_ratio")
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")
def test_a_saved_search_over_an_adjuster_keeps_its_ratio(path):
    search, X, record = load(path)
    assert search.scorer_["fairness"](search, X, record["y"]) == pytest.approx(record["ratio"])
    assert search.refit(search.cv_results_) == search.best_index_


@pytest.mark.parametrize("path", sorted(HERE.glob("format_*/modules.torch")), ids=lambda p: p.parent.name)
def test_pickled_torch_modules_keep_their_output(path):
    import torch

    for module, rows, expected in pickle.loads(path.read_bytes()).values():
        X = pd.DataFrame(rows) if isinstance(rows, dict) else torch.tensor(rows)
        np.testing.assert_allclose(module(X).detach(), expected, atol=1e-4)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")
def test_a_saved_search_keeps_its_scorers_and_its_refit_rule(version):
    search, X, record = load(HERE / f"format_{version}" / "search.pickle")
    assert -search.scorer_["fairness"](search, X, record["y"]) == pytest.approx(record["gap"])
    assert -np.log(2) <= search.scorer_["leakage"](search, X, record["y"]) <= 0
    assert search.refit(search.cv_results_) == search.best_index_ and search.refit.max_gap == 0.5


def test_a_parameter_that_is_newer_than_a_saved_model_takes_its_default():
    model = load(HERE / "format_1" / "sup.pickle")[0]
    del model.n_slices
    assert pickle.loads(pickle.dumps(model)).n_slices == type(model)().n_slices


def test_models_load_and_predict_where_torch_cannot_be_imported():
    code = """
import sys, runpy

class NoTorch:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("torch", "skorch"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
tests = runpy.run_path(sys.argv[1])
paths = [path for path in tests["PATHS"] if "custom" not in path.stem]
for path in paths:
    tests["test_the_output_is_unchanged_also_after_saving_again"](path)
print(len(paths))
"""
    result = subprocess.run([sys.executable, "-c", code, __file__], stdout=subprocess.PIPE, check=True)
    assert int(result.stdout) >= 17
