"""What SUPProjector guarantees about categorical attributes, and how it takes its input."""

import pickle
import subprocess
import sys
import tracemalloc

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.exceptions import (
    CollapseWarning,
    MergedSpellingsWarning,
    NoSensitiveFeaturesWarning,
    RankWarning,
    WeakRemovalWarning,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def make(seed=0, n_rows=600, width=8, n_groups=3):
    """Correlated features whose mean depends on the group, on the class and on both together."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(n_rows) % n_groups
    y = (rng.random(n_rows) < 0.3 + 0.4 * (groups == 0)).astype(int)
    X = rng.normal(size=(n_rows, width)) @ (np.eye(width) + rng.normal(size=(width, width)) / width)
    return X + rng.normal(size=(2, n_groups, width))[y, groups] + 3, y, groups


def spread(Z, groups, X):
    """The largest difference between two groups' means, in standard deviations of the input."""
    means = pd.DataFrame(np.asarray(Z, dtype=float)).groupby(np.asarray(groups)).mean()
    scale = np.std(X, axis=0, dtype=float)
    return (np.ptp(means.to_numpy(), axis=0) / np.where(scale > 1e-12, scale, 1)).max()


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(0, 2))
def test_oblique_form_is_a_projection_that_equalises_means(seed, n_groups, extra):
    X, _, groups = make(seed, n_groups=n_groups)
    projector = SUPProjector(n_components=n_groups - 1 + extra).fit(X, sensitive_features=groups)
    Z = projector.transform(X)
    assert spread(Z, groups, X) < 1e-10
    assert_allclose(Z.mean(axis=0), X.mean(axis=0))
    assert_allclose(projector.transform(Z), Z, atol=1e-10)
    assert np.linalg.matrix_rank(Z - Z.mean(axis=0), tol=1e-8) == 8 - projector.n_components


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_ten_groups_of_one_hot_adult(adult, dtype):
    table, _ = adult
    one_hot = pd.get_dummies(table.drop(columns=["sex", "race"]))
    one_hot["white man"] = (table["sex"] == "Male") & (table["race"] == "White")
    X = one_hot.to_numpy(dtype)
    groups = table[["sex", "race"]]
    left_out = SUPProjector().fit(X, sensitive_features=groups).sensitive_indices_
    assert one_hot.columns[left_out].tolist() == ["white man"]
    # A Dask array is not searched for such columns, so that one is erased instead.
    projector = SUPProjector().fit(dask.array.from_array(X), sensitive_features=groups)
    Z = projector.transform(X)
    assert (len(projector.groups_), projector.n_components_, Z.dtype) == (10, 9, dtype)
    assert spread(Z, table["sex"] + table["race"], X) < 1e-6
    # Not even rounding error is left in a column that spells out a group.
    assert one_hot.columns[np.ptp(Z, axis=0) == 0].tolist() == ["white man"]


def test_xor_of_two_attributes():
    rng = np.random.default_rng(0)
    S = rng.integers(2, size=(2000, 2))
    X = rng.normal(size=(2000, 6))
    X[:, 0] += 3 * (S[:, 0] ^ S[:, 1])
    projector = SUPProjector().fit(X, sensitive_features=S)
    assert projector.groups_ == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert spread(projector.transform(X), S[:, 0] ^ S[:, 1], X) < 1e-10


@pytest.mark.parametrize(("n_rows", "width"), [(600, 8), (30, 50)])
def test_equals_unshrunk_leace_on_new_rows(n_rows, width):
    import torch
    from concept_erasure import LeaceEraser

    X, _, groups = make(n_rows=n_rows, width=width)
    new = make(1, width=width)[0]
    one_hot = torch.eye(3, dtype=torch.float64)[groups]
    leace = LeaceEraser.fit(torch.from_numpy(X), one_hot, shrinkage=False, svd_tol=1e-7)
    ours = SUPProjector(shrinkage=0).fit(X, sensitive_features=groups)
    assert_allclose(ours.transform(new), leace(torch.from_numpy(new)).numpy(), atol=1e-8)


def test_orthogonal_form_leaves_the_closed_form_difference():
    unit = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    noise = unit @ np.linalg.cholesky([[1, 0.8], [0.8, 1]]).T
    X = np.vstack([noise + np.array([1, 0]), noise])
    projector = SUPProjector(projection="orthogonal").fit(X, sensitive_features=[0] * 4 + [1] * 4)
    Z = projector.transform(X)
    assert_allclose(Z[:4].mean(axis=0) - Z[4:].mean(axis=0), [0.390, 0.488], atol=1e-3)
    assert_allclose(Z, X @ (np.eye(2) - projector.components_.T @ projector.components_))


@pytest.mark.parametrize("projection", ["oblique", "orthogonal"])
@pytest.mark.parametrize("n_components", [None, 6])
def test_equalized_odds_equalises_within_classes_and_keeps_the_class(projection, n_components):
    X, y, groups = make(width=20)
    projector = SUPProjector(constraint="equalized_odds", projection=projection, n_components=n_components)
    Z = projector.fit_transform(X, y, sensitive_features=groups)
    assert projector.n_components_ == (n_components or 4)
    assert max(spread(Z[y == label], groups[y == label], X) for label in (0, 1)) < 1e-10
    assert spread(Z, y, X) > 0.5


def test_a_group_absent_from_a_class_costs_no_direction():
    X, y, groups = make()
    y[groups == 2] = 0
    assert SUPProjector(constraint="equalized_odds").fit(X, y, sensitive_features=groups).n_components_ == 3


def test_two_hundred_groups():
    X, _, groups = make(n_rows=2000, width=220, n_groups=200)
    Z = SUPProjector(sensitive_type="categorical").fit_transform(X, sensitive_features=groups)
    assert spread(Z, groups, X) < 1e-10


@pytest.mark.parametrize("n_components", [None, 4])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_awkward_columns(dtype, n_components):
    X, _, groups = make()
    X = np.column_stack([X * [1e5, 1e-5, 1, 1, 1, 1, 1, 1], np.full(600, 0.1), X[:, 2] + X[:, 3]]).astype(
        dtype
    )
    X.flags.writeable = False
    Z = SUPProjector(n_components=n_components).fit_transform(X, sensitive_features=groups)
    assert Z.dtype == dtype
    assert spread(Z, groups, X) < 1e-6
    assert_array_equal(Z[:, 8], X[:, 8])
    assert_allclose(Z[:, 9], Z[:, 2] + Z[:, 3], atol=1e-5)


def test_units_and_offsets_do_not_matter():
    X, _, groups = make()
    scale, offset = 10.0 ** np.arange(-4, 12, 2), 10.0 ** np.arange(2, 18, 2)
    Z = SUPProjector().fit_transform(X * scale + offset, sensitive_features=groups)
    assert_allclose(
        (Z - offset) / scale, SUPProjector().fit_transform(X, sensitive_features=groups), atol=1e-7
    )


def test_large_float32_file_stays_on_disk_and_loses_a_faint_difference(tmp_path):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=150_000)
    X = np.memmap(tmp_path / "X", np.float32, "w+", shape=(150_000, 192))
    X[:] = rng.standard_normal(X.shape, dtype=np.float32)
    X[:, 0] += groups == 0
    X[:, 2] = X[:, 1] + 1e-4 * (groups == 1)  # below what float32 products resolve
    tracemalloc.start()
    projector = SUPProjector().fit(X, sensitive_features=groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert spread(projector.transform(X)[:, :8], groups, X[:, :8]) < 1e-6


@given(st.integers(0, 1000), st.sampled_from([None, 4, 10]))
def test_weights_are_repeats(seed, n_components):
    X, _, groups = make(seed, width=12)
    counts = np.random.default_rng(seed).integers(3, size=len(X))
    projector = SUPProjector(n_components=n_components)
    weighted = projector.fit(X, sensitive_features=groups, sample_weight=counts / 7).transform(X)
    projector.fit(X.repeat(counts, axis=0), sensitive_features=groups.repeat(counts))
    assert_allclose(weighted, projector.transform(X), atol=1e-7)


def test_a_group_without_weight_is_ignored():
    X, _, groups = make()
    assert SUPProjector().fit(X, sensitive_features=groups, sample_weight=groups > 0).n_components_ == 1
    with pytest.raises(ValueError, match="only one group"):
        SUPProjector().fit(X, sensitive_features=groups, sample_weight=groups == 1)


@pytest.mark.parametrize("library", [pd, pl])
def test_sensitive_columns_are_left_out_and_not_needed_later(library):
    X, _, groups = make(width=3, n_groups=2)
    features = dict(zip("abc", X.T, strict=True))
    table = library.DataFrame({"sex": np.array(["F", "M"])[groups], **features})
    projector = SUPProjector(sensitive_columns=["sex"]).set_output(transform="pandas").fit(table)
    Z = projector.transform(library.DataFrame(features))
    assert (Z.columns.tolist(), projector.groups_) == (["a", "b", "c"], ["F", "M"])
    assert_allclose(Z, SUPProjector().fit_transform(X, sensitive_features=groups.astype(float)))


def test_n_components_in_a_routed_search():
    X, y, groups = make()
    pipeline = make_pipeline(SUPProjector(), LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, {"supprojector__n_components": [0, 1, 2, 5]}, cv=2, error_score="raise"
        )
        search.fit(X, y, sensitive_features=groups)
    assert len(set(search.cv_results_["mean_test_score"])) == 4


def test_saved_model_is_thin():
    X, _, groups = make(width=300)
    assert len(pickle.dumps(SUPProjector().fit(X, sensitive_features=groups))) < 10 * 300 * 8


def test_without_groups_nothing_is_removed():
    X, y, _ = make()
    with pytest.warns(NoSensitiveFeaturesWarning):
        assert_array_equal(SUPProjector(n_components=3).fit_transform(X, y), X)


def test_past_the_rank_the_guarantee_holds():
    X, _, groups = make()
    X = np.hstack([X, X])
    with pytest.warns(RankWarning, match="capped at 8"), pytest.warns(CollapseWarning):
        Z = SUPProjector(n_components=12).fit_transform(X, sensitive_features=groups)
    assert np.ptp(Z, axis=0).max() == 0


def test_equal_means_remove_nothing():
    X, _, groups = make()
    Z = SUPProjector().fit_transform(X, sensitive_features=groups)
    for equal, attribute in [(Z, groups), (np.ones((600, 2)), groups), (np.ones((600, 2)), X[:, 0])]:
        with pytest.warns(WeakRemovalWarning):
            assert_array_equal(SUPProjector().fit_transform(equal, sensitive_features=attribute), equal)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n_components", [0, None])
def test_values_that_are_not_finite(value, n_components):
    X, _, groups = make()
    X[:, 0] = 1  # a column that the map never reads
    projector = SUPProjector(n_components=n_components).fit(X, sensitive_features=groups)
    X[5, 0] = value
    for call in (lambda: projector.fit(X, sensitive_features=groups), lambda: projector.transform(X)):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            call()


@pytest.mark.parametrize(
    "parameters",
    [
        {"constraint": "parity"},
        {"method": "pca"},
        {"projection": None},
        {"n_components": 0.5},
        {"n_slices": 1},
        {"pms_weights": "equal"},
        {"sensitive_type": "ordinal"},
    ],
)
def test_bad_parameters(parameters):
    X, y, groups = make()
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        SUPProjector(**parameters).fit(X, y, sensitive_features=groups)


def test_limits():
    with pytest.raises(ValueError, match="limit is 10000"):
        SUPProjector().fit(np.zeros((4, 100_000)), sensitive_features=[0, 0, 1, 1])
    y, groups = np.divmod(np.arange(40_000), 200)
    with pytest.raises(ValueError, match="40000 combinations"):
        SUPProjector(constraint="equalized_odds").fit(
            np.zeros((40_000, 2)), y.astype(str), sensitive_features=groups
        )
    with pytest.raises(ValueError, match="too large"):
        SUPProjector().fit([[1e200], [0], [1], [2]], sensitive_features=[0, 0, 1, 1])


def test_neither_torch_nor_dask_is_imported():
    code = (
        "import sys; from sklearn_fairsift import SUPProjector, metrics, text;"
        "metrics.seat, text.label_by_hints;"
        "SUPProjector().fit([[0, 1], [1, 3], [2, 0], [4, 1]], sensitive_features=[0, 0, 1, 1]);"
        "assert not {'torch', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@given(
    st.lists(st.integers(1, 599), min_size=1, max_size=4, unique=True),
    st.sampled_from(["demographic_parity", "equalized_odds"]),
    st.sampled_from(["oblique", "orthogonal"]),
)
def test_partial_fit_equals_fit_though_batches_lack_groups_and_classes(cuts, constraint, projection):
    X, y, groups = make()
    y, names = np.array(["no", "yes"])[y], np.array(["c", "a", "b"])[groups]
    weights = np.random.default_rng(0).random(600)
    whole, parts = (SUPProjector(constraint=constraint, projection=projection) for _ in range(2))
    whole.fit(X, y, sensitive_features=names, sample_weight=weights)
    for rows in np.split(np.lexsort([y, groups]), sorted(cuts)):
        parts.partial_fit(X[rows], y[rows], sensitive_features=names[rows], sample_weight=weights[rows])
        parts = pickle.loads(pickle.dumps(parts))
    assert parts.groups_ == whole.groups_
    assert_allclose(parts.eigenvalues_, whole.eigenvalues_)
    assert_allclose(parts.transform(X), whole.transform(X), atol=1e-9)


def test_partial_fit_continues_a_fit_and_merges_spellings():
    X, _, groups = make(n_groups=2)
    names = np.array(["Female", "Male"])[groups]
    projector = SUPProjector().fit(X[:300], sensitive_features=names[:300])
    saved = pickle.dumps(projector)
    with pytest.warns(MergedSpellingsWarning, match="'FEMALE', 'MALE'"):
        projector.partial_fit(X[300:], sensitive_features=np.char.upper(names[300:]))
    assert projector.groups_ == ["Female", "Male"]
    assert spread(projector.transform(X), groups, X) < 1e-10
    with pytest.raises(ValueError, match="saved after fit"):
        pickle.loads(saved).partial_fit(X, sensitive_features=names)


def test_partial_fit_on_batches_smaller_than_the_number_of_groups():
    X, _, groups = make(n_rows=400, width=60, n_groups=50)
    projector = SUPProjector(sensitive_type="categorical")
    for rows in np.split(np.arange(400), 10):
        projector.partial_fit(X[rows], sensitive_features=groups[rows])
    assert spread(projector.transform(X), groups, X) < 1e-10


def test_one_group_so_far_cannot_transform():
    X, _, _ = make()
    projector = SUPProjector().partial_fit(X, sensitive_features=["a"] * 600)
    with pytest.raises(ValueError, match="only one group"):
        projector.transform(X)


def test_partial_fit_refuses_slices():
    X, _, groups = make()
    for projector, attribute in [
        (SUPProjector(n_components=3), groups),
        (SUPProjector(method="pms", projection="orthogonal"), groups),
        (SUPProjector(), X[:, 0] + X[:, 1]),
    ]:
        with pytest.raises(ValueError, match="hard labels only"):
            projector.partial_fit(X, sensitive_features=attribute)
        assert not hasattr(projector, "n_features_in_")


def test_a_refused_batch_changes_nothing():
    X, _, groups = make()
    projector = SUPProjector().partial_fit(X, sensitive_features=groups)
    before = pickle.dumps(projector)
    with pytest.raises(ValueError, match="NaN"):
        projector.partial_fit(X * np.nan, sensitive_features=groups)
    with pytest.raises(ValueError, match="one column in earlier batches and is 2 columns"):
        projector.partial_fit(X, sensitive_features=np.column_stack([groups, groups]))
    assert pickle.dumps(projector) == before


@pytest.mark.parametrize("copy", ["exact", "recoded", "with slips", "none"])
def test_partial_fit_on_sorted_rows_leaves_out_the_columns_that_fit_does(copy):
    X, _, groups = make(n_rows=1200, n_groups=3 if copy == "recoded" else 2)
    slips = np.arange(1200) % 100 == 0
    column = {"exact": groups, "recoded": 10 - groups**2, "with slips": groups ^ slips, "none": X[:, 0] > 3}[
        copy
    ]
    order = np.argsort(groups, kind="stable")
    X, groups, batched = np.column_stack([X, column])[order], groups[order], SUPProjector()
    for rows in np.split(np.arange(1200), 6):
        batched = pickle.loads(pickle.dumps(batched.partial_fit(X[rows], sensitive_features=groups[rows])))
    whole = SUPProjector().fit(X, sensitive_features=groups)
    assert (
        batched.sensitive_indices_.tolist()
        == whole.sensitive_indices_.tolist()
        == ([] if copy == "none" else [8])
    )
    assert_allclose(batched.transform(X), whole.transform(X), atol=1e-9)


def test_a_stream_of_batches_is_solved_once_and_again_after_more(monkeypatch):
    X, _, groups = make()
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    projector = SUPProjector()
    for rows in np.split(np.arange(500), 5):
        projector.partial_fit(X[rows], sensitive_features=groups[rows])
    assert not calls and projector.n_components_ == 2
    assert spread(projector.transform(X[:500]), groups[:500], X) < 1e-10 and len(calls) == 1
    assert (
        spread(projector.partial_fit(X[500:], sensitive_features=groups[500:]).transform(X), groups, X)
        < 1e-10
    )


def test_a_saved_stream_of_few_wide_rows_does_not_hold_them():
    X, _, groups = make(n_rows=12, width=40)
    saved = pickle.loads(pickle.dumps(SUPProjector().partial_fit(X, sensitive_features=groups)))
    assert not np.tril(saved.moments_.scatter, -1).any()
    assert_allclose(
        saved.moments_.scatter.T @ saved.moments_.scatter / 12, np.cov(X.T, bias=True), atol=1e-10
    )


def test_batches_are_solved_under_the_parameters_that_they_were_added_with():
    X, _, groups = make()
    projector = SUPProjector().partial_fit(X, sensitive_features=groups).set_params(n_components=0)
    assert spread(projector.transform(X), groups, X) < 1e-10


def test_batches_meet_the_guards_of_fit_when_they_are_used():
    X, y, groups = make()
    with pytest.raises(ValueError, match="No class of y"):
        SUPProjector(constraint="equalized_odds").partial_fit(X, groups, sensitive_features=groups).transform(
            X
        )
    with pytest.warns(CollapseWarning):
        SUPProjector().partial_fit(X[:, :2], sensitive_features=groups).transform(X[:, :2])
    projector = SUPProjector(constraint="equal_opportunity")
    for rows in y == 0, y == 1:
        projector.partial_fit(X[rows], y[rows], sensitive_features=groups[rows])
    assert spread(projector.transform(X[y == 1]), groups[y == 1], X) < 1e-10
