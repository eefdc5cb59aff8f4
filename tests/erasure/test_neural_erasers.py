"""What SAENeutralizer and EARTransformer must both do with awkward input, and on a GPU."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from sklearn_fairsift import EARTransformer, SAENeutralizer
from sklearn_fairsift.exceptions import CollapseWarning, DivergenceError, WeakRemovalWarning


@pytest.fixture(
    params=[
        SAENeutralizer,
        partial(EARTransformer, max_advantage=None),
        partial(EARTransformer, auxiliary="mlp"),
    ],
    ids=["sae", "transport", "mlp"],
)
def eraser(request):
    return request.param(max_iter=3, batch_size=128, random_state=0)


def shifted(n_rows=300, width=6):
    """Two groups that differ by 3 in column 0."""
    X, groups = np.random.default_rng(0).normal(size=(n_rows, width)), np.arange(n_rows) % 2
    X[:, 0] += 3 * groups
    return X, groups


def gap(Z):
    return np.abs(Z[0::2].mean(axis=0) - Z[1::2].mean(axis=0))


def test_constant_columns_stay_and_collinear_ones_work(eraser):
    X, groups = shifted()
    X = np.column_stack([X, 2 * X[:, 0], np.zeros(300), np.full(300, 0.1)])
    Z = eraser.fit_transform(X, sensitive_features=groups)
    np.testing.assert_array_equal(Z[:, -2:], X[:, -2:])
    assert gap(Z).max() < 0.3


def test_a_huge_float32_column_hides_nothing(eraser):
    X, groups = shifted()
    units = np.array([1, 1e5, 1, 1, 1, 1], dtype=np.float32)
    Z = eraser.fit_transform(X.astype(np.float32) * units, sensitive_features=groups)
    assert Z.dtype == np.float32
    np.testing.assert_allclose(Z / units, eraser.fit_transform(X, sensitive_features=groups), atol=0.1)
    assert gap(Z / units).max() < 0.3


def test_more_columns_than_rows(eraser):
    X, groups = shifted(20, 100)
    X += groups[:, None]
    assert np.linalg.norm(gap(eraser.fit_transform(X, sensitive_features=groups))) < 0.2 * np.linalg.norm(
        gap(X)
    )


def test_a_group_of_one_row(eraser):
    X, groups = shifted()
    groups[0] = 2
    assert gap(eraser.fit_transform(X, sensitive_features=groups)).max() < 0.3


def test_rows_are_transformed_alone(eraser):
    X, groups = shifted()
    Z = eraser.fit_transform(X, sensitive_features=groups)
    np.testing.assert_allclose(np.vstack([eraser.transform(row[None]) for row in X[:10]]), Z[:10], atol=1e-12)


def test_constant_input_warns(eraser):
    with pytest.warns(WeakRemovalWarning, match="constant"):
        Z = eraser.fit_transform(np.ones((20, 3)), sensitive_features=np.arange(20) % 2)
    np.testing.assert_array_equal(Z, 1)


def test_removing_everything_warns(eraser):
    X, groups = shifted(width=1)
    with pytest.warns(CollapseWarning):
        eraser.fit(X, sensitive_features=groups)


def test_divergence_is_an_error(eraser):
    X, groups = shifted()
    with pytest.raises(DivergenceError):
        eraser.set_params(learning_rate=1e30).fit(X, sensitive_features=groups)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(eraser, value, message):
    X, groups = shifted()
    eraser.fit(X, sensitive_features=groups)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=message):
        eraser.transform(X)
    with pytest.raises(ValueError, match=message):
        eraser.fit(X, sensitive_features=groups)


def test_sparse_rows_give_what_dense_ones_do(eraser):
    X, groups = shifted()
    X[X < 0] = 0
    expected = eraser.fit_transform(X, sensitive_features=groups)
    np.testing.assert_allclose(eraser.fit_transform(sparse.csc_array(X), sensitive_features=groups), expected)


def test_memory_mapped_input_is_read_in_blocks(eraser, tmp_path, monkeypatch):
    X, groups = shifted(40_000, 64)
    np.save(tmp_path / "X.npy", X)
    for module in ("_ear_transport", "_ear_auxiliary"):
        monkeypatch.setattr(f"sklearn_fairsift.erasure.{module}.MAX_VALUES", 2**16)
        monkeypatch.setattr(f"sklearn_fairsift.erasure.{module}.MAX_ROWS", 1000)
    expected = eraser.set_params(max_iter=1).fit(X, sensitive_features=groups).transform(X[:50])
    monkeypatch.setattr("sklearn_fairsift._nn._batches._HOST_BUDGET", 0)
    monkeypatch.setattr("sklearn_fairsift._data._rows._CHUNK_VALUES", 2**16)
    tracemalloc.start()
    try:
        eraser.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), sensitive_features=groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes * 0.6
    np.testing.assert_allclose(eraser.transform(X[:50]), expected, atol=0.02)


class HostReads(TorchDispatchMode):
    """Counts the operations that would make a GPU wait for its result."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += operation.overloadpacket.__name__ in ("_local_scalar_dense", "nonzero", "masked_select")
        return operation(*args, **(kwargs or {}))


def test_nothing_is_read_back_between_steps(eraser):
    counts = []
    for n_rows in (60, 600):  # a round has more steps on more rows
        X, groups = shifted(n_rows)
        with HostReads() as reads:
            eraser.set_params(max_iter=1).fit(X, sensitive_features=groups)
        counts.append(reads.count)
    assert counts[0] == counts[1] > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_model_fitted_on_a_gpu_holds_nothing_of_it(eraser):
    X, groups = shifted()
    Z = eraser.set_params(device="cuda").fit_transform(X, sensitive_features=groups)
    assert gap(Z).max() < 0.3
    saved = pickle.dumps(eraser)
    assert b"torch" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).transform(X), Z)
