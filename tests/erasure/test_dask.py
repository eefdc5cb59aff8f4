"""On a real cluster: two worker processes on loopback."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
GROUPS, Y = np.sort(RNG.integers(3, size=900)), RNG.integers(2, size=900)
X = RNG.normal(size=(900, 8)) + RNG.normal(size=(2, 3, 8))[Y, GROUPS]
#: Uneven blocks: one empty, one of a single row, and most with one group. Rows are split too.
CHUNKS = ((200, 0, 1, 299, 250, 150), (5, 3))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def tasks_run(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


@pytest.mark.parametrize(
    ("parameters", "attribute"),
    [
        ({}, GROUPS),
        ({"constraint": "equalized_odds", "projection": "orthogonal"}, GROUPS),
        ({"n_components": 6}, GROUPS > 0),
        ({}, X[:, 0] + X[:, 1] ** 2),
    ],
    ids=["default", "equalized odds", "probability slices and clusters", "continuous"],
)
def test_result_is_that_in_memory(client, parameters, attribute):
    weights = np.where(np.arange(900) < 201, 0, np.linspace(1, 2, 900))  # the first blocks weigh nothing
    expected = SUPProjector(**parameters).fit_transform(
        X, Y, sensitive_features=attribute, sample_weight=weights
    )
    y, attribute, weights = (da.from_array(values, chunks=400) for values in (Y, attribute, weights))
    Z = SUPProjector(**parameters).fit_transform(
        da.from_array(X, chunks=CHUNKS), y, sensitive_features=attribute, sample_weight=weights
    )
    assert isinstance(Z, da.Array)
    assert_allclose(Z.compute(), expected, atol=1e-9)


def test_workers_fit_without_gathering_and_transform_waits(client, monkeypatch):
    lazy = da.from_array(X.astype(np.float32), chunks=(50, 8)).map_blocks(np.copy)
    monkeypatch.setattr(da.Array, "compute", lambda *_, **__: pytest.fail("X was gathered"))
    start = tasks_run(client)
    projector = SUPProjector().fit(lazy, sensitive_features=GROUPS)
    fitted = tasks_run(client)
    Z = projector.transform(lazy)
    assert (fitted > start).tolist() == [True, True]
    assert (tasks_run(client) == fitted).all()
    assert (Z.chunks, Z.dtype) == (lazy.chunks, np.float32)


def test_sensitive_columns_unknown_chunk_sizes_and_partial_fit(client):
    table = da.from_array(np.column_stack([GROUPS, X]), chunks=(200, 4))
    kept = table[table[:, 1] > 0]
    projector = SUPProjector(sensitive_columns=[0]).fit(kept).partial_fit(table[table[:, 1] <= 0])
    expected = SUPProjector().fit_transform(X, sensitive_features=GROUPS)
    assert_allclose(projector.transform(kept).compute(), expected[X[:, 0] > 0], atol=1e-9)


def test_bad_arrays(client):
    projector = SUPProjector().fit(X, sensitive_features=GROUPS)
    with_gap = da.from_array(np.where(X > 4, np.nan, X), chunks=300)
    with pytest.raises(ValueError, match="NaN"):
        projector.fit(with_gap, sensitive_features=GROUPS)
    with pytest.raises(ValueError, match="NaN"):
        projector.transform(with_gap).compute()
    with pytest.raises(ValueError, match="expecting 8 features"):
        projector.transform(da.ones((5, 3)))
    with pytest.raises(ValueError, match="two-dimensional"):
        projector.transform(da.ones(8))


@pytest.mark.parametrize(
    ("estimator", "parameter", "values"),
    [
        (SUPProjector(), "n_components", [1, 4]),
        (SAENeutralizer(n_latents=8, max_iter=2), "n_neutralized", [1, 4]),
        (EARTransformer(max_distortion=None, max_iter=2), "strength", [0, 1]),
        (IterativeSifting(max_iter=2, batch_size=64), "lambda_sift", [0, 1]),
    ],
    ids=["SUP", "SAE", "EAR", "sifting"],
)
def test_search_on_the_dask_backend_equals_a_local_one(client, estimator, parameter, values):
    table = pd.DataFrame(X).add_prefix("x").assign(group=np.array(list("abc"))[GROUPS])
    table, y = table.sample(frac=1, random_state=0), pd.Series(Y).sample(frac=1, random_state=0)
    steps = [("fair", clone(estimator).set_params(sensitive_columns=["group"], random_state=0))]
    steps += [] if is_classifier(estimator) else [("classify", LogisticRegression())]
    search = GridSearchCV(
        Pipeline(steps),
        {f"fair__{parameter}": values},
        scoring="neg_log_loss",
        cv=2,
        refit=False,
        error_score="raise",
    )
    local = search.fit(table, y).cv_results_["mean_test_score"]
    start = tasks_run(client)
    with parallel_config(backend="dask"):
        remote = search.set_params(n_jobs=2).fit(table, y).cv_results_["mean_test_score"]
    assert tasks_run(client).sum() > start.sum()
    assert local[0] != local[1]
    assert_allclose(remote, local, rtol=1e-4)
