"""Embeddings with dead columns, few rows, extreme values or repeated rows."""

import re
import tracemalloc

import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler, TargetEncoder

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift.metrics import mutual_information

ERASERS = {
    "projector": SUPProjector(),
    "linear": EARTransformer(auxiliary="linear"),
    "network": EARTransformer(auxiliary="mlp", max_iter=2, random_state=0),
    "transport": EARTransformer(max_advantage=None, max_iter=2, random_state=0),
    "autoencoder": SAENeutralizer(max_iter=2, random_state=0),
}

pytestmark = pytest.mark.filterwarnings("error::sklearn_fairsift.exceptions.FairsiftWarning")


@pytest.fixture(params=ERASERS)
def eraser(request):
    return clone(ERASERS[request.param])


def make(n_rows, width, seed=0, shift=0.3):
    groups = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, width)) + shift * groups[:, None], groups


def distortion(X, edited):
    return ((edited - X) ** 2).sum(axis=1).mean() / X.var(axis=0).sum()


@pytest.mark.parametrize(("n_dead", "size"), [(1, 1e-33), (1, 1e-9), (7, 1e-33)])
def test_dead_columns_are_set_to_their_centre_and_never_read(eraser, n_dead, size):
    X, groups = make(400, 12)
    X[:, :n_dead] *= size
    expected = eraser.fit_transform(X, sensitive_features=groups)
    assert np.ptp(expected[:, :n_dead], axis=0).max() == 0
    X[:, :n_dead] = 1e-3
    assert np.allclose(eraser.transform(X), expected)
    assert np.allclose(eraser.transform(X.astype(np.float16)), expected, atol=0.05)


def test_the_classifier_does_not_read_a_dead_column():
    X, groups = make(400, 4)
    X[:, 0] *= 1e-33
    model = IterativeSifting(max_iter=1, random_state=0).fit(X, X[:, 1] > 0, sensitive_features=groups)
    assert np.array_equal(model.predict_proba(X + np.array([1e-7, 0, 0, 0])), model.predict_proba(X))


@given(st.integers(0, 99), st.sampled_from(["projector", "linear"]))
def test_single_precision_leaves_no_trace_of_the_groups_along_the_removed_direction(seed, name):
    X, groups = make(4000, 5, seed, shift=2)
    eraser = clone(ERASERS[name]).fit(X := X.astype(np.float32) - 1, sensitive_features=groups)
    assert abs(np.corrcoef(eraser.transform(X) @ eraser.components_[0], groups)[0, 1]) < 0.06


def test_a_flag_beside_large_amounts_is_not_dead():
    X, groups = make(400, 5)
    X = np.column_stack([X * 1e9, np.arange(400) % 3 == 0])
    assert SUPProjector().fit_transform(X, sensitive_features=groups)[:, -1].std() > 0.4


@pytest.mark.parametrize("n_rows", [60, 100, 104])
def test_about_as_many_rows_as_columns_distort_new_rows_little(eraser, n_rows):
    X, groups = make(600, 100)
    assert (
        distortion(X[200:], eraser.fit(X[:n_rows], sensitive_features=groups[:n_rows]).transform(X[200:]))
        < 0.15
    )


@given(st.integers(0, 99), st.integers(6, 60), st.sampled_from(["auto", None, 0.3, 1]))
def test_any_shrinkage_gives_the_closed_form_and_equal_means(seed, n_rows, shrinkage):
    X, groups = make(n_rows, 4, seed)
    X = X @ np.triu(np.ones((4, 4))) * [1, 10, 0.1, 3]
    share = 4 / (n_rows + 4) if shrinkage == "auto" else shrinkage or 0
    covariance = np.cov(X.T, bias=True)
    difference = X[groups == 1].mean(axis=0) - X[groups == 0].mean(axis=0)
    readout = np.linalg.solve((1 - share) * covariance + share * np.diag(covariance.diagonal()), difference)
    expected = X - np.outer((X - X.mean(axis=0)) @ readout / (difference @ readout), difference)
    for eraser in (
        SUPProjector(shrinkage=shrinkage),
        EARTransformer(auxiliary="linear", shrinkage=shrinkage),
    ):
        Z = eraser.fit_transform(X, sensitive_features=groups)
        assert np.allclose(Z, expected, atol=1e-7)
        assert np.allclose(Z[groups == 0].mean(axis=0), Z[groups == 1].mean(axis=0), atol=1e-10)


def test_batches_dask_and_the_unit_of_the_weights_shrink_alike():
    X, groups = make(50, 48)
    X[:, 0] *= 1e-33
    new, batched = make(20, 48, seed=1)[0], SUPProjector()
    expected = SUPProjector().fit(X, sensitive_features=groups).transform(new)
    for rows in np.split(np.arange(50), 5):
        batched.partial_fit(X[rows], sensitive_features=groups[rows])
    for projector in (
        batched,
        SUPProjector().fit(dask.array.from_array(X, chunks=20), sensitive_features=groups),
        SUPProjector().fit(X, sensitive_features=groups, sample_weight=np.full(50, 1 / 50)),
    ):
        assert np.allclose(projector.transform(new), expected)


def test_a_continuous_attribute_keeps_no_covariance_on_few_rows():
    X = make(100, 120)[0]
    age = X[:, 0] + X[:, 1]
    projector = SUPProjector().fit(X, sensitive_features=age)
    assert np.abs((age - age.mean()) @ projector.transform(X)).max() < 1e-9
    assert projector.to_torch() is not None


@pytest.mark.parametrize("kind", ["sentinel", "heavy tails"])
def test_an_eraser_names_a_telling_column_that_extreme_values_rule(eraser, kind):
    X, groups = make(1000, 6, shift=0)
    X[:, 2] += 2 * groups
    X[5:20, 2] = -999 if kind == "sentinel" else np.exp(np.arange(15))
    with pytest.raises(ValueError, match="column 2 of X, such as " + "-999" * (kind == "sentinel")):
        eraser.fit(X, sensitive_features=groups)


@pytest.mark.parametrize("extremes", [-999, np.linspace(2000, 3000, 20)], ids=["sentinel", "first tokens"])
def test_a_projection_erases_the_ordinary_rows_beside_extreme_values_in_another_column(extremes):
    X, groups = make(3000, 6, shift=0)
    X[:, 0] += 2 * groups
    X[1:40:2, 2] = extremes
    Z = SUPProjector().fit(X[:1000], sensitive_features=groups[:1000]).transform(X)
    assert np.allclose(np.delete(Z[1:1000:2], range(20), axis=0).mean(axis=0), Z[:1000:2].mean(axis=0))
    assert np.abs(Z[1000::2].mean(axis=0) - Z[1001::2].mean(axis=0)).max() < 0.25
    assert np.abs(Z - X)[:40].max() < 6


@pytest.mark.parametrize("count", [3, 40, 600])
@pytest.mark.parametrize(
    ("ordinary", "sentinel"),
    [(range(18, 91), -999), (range(18, 91), 9999), ([0, 1], -99), ([0] * 30 + [1], 99), (range(1, 6), 1e30)],
)
def test_sentinels_are_found_in_any_kind_of_column_and_container(ordinary, sentinel, count):
    X, groups = make(2000, 3, shift=0)
    X[:, 1] = np.random.default_rng(0).choice(ordinary, 2000)
    X[::2, 1] = np.maximum(X[::2, 1], np.random.default_rng(1).choice(ordinary, (8, 1000)).max(axis=0))
    X[1 : 2 * count : 2, 1] = sentinel
    for fit, rows in [
        (SUPProjector().fit, pd.DataFrame(X).add_prefix("x")),
        (SUPProjector().fit, dask.array.from_array(X, chunks=700)),
        (SUPProjector().partial_fit, X),
    ]:
        with pytest.raises(ValueError, match=re.escape(f"such as {sentinel:g} ({count} of 2000")):
            fit(rows, sensitive_features=groups)
    Z = SUPProjector().fit_transform(X[-800:], sensitive_features=groups[-800:])
    weighted = SUPProjector().fit(X, sensitive_features=groups, sample_weight=np.arange(2000) >= 1200)
    assert np.allclose(weighted.transform(X[-800:]), Z)


@pytest.mark.parametrize("n_rows", [300, 2000, 30_000])
def test_amounts_of_money_and_rare_categories_are_not_taken_for_sentinels(adult, n_rows):
    table = adult[0][:n_rows]
    X, is_male = pd.get_dummies(table.drop(columns="sex")).to_numpy(float), table["sex"] == "Male"
    Z = SUPProjector().fit_transform(X, sensitive_features=is_male)
    assert np.allclose(Z[is_male].mean(axis=0), Z[~is_male].mean(axis=0))


def test_a_group_far_from_the_others_is_erased_and_not_refused():
    X, is_far = make(1000, 3)[0], np.arange(1000) % 5 == 0
    X[:, 0] -= 500 * is_far
    Z = SUPProjector().fit_transform(X, sensitive_features=is_far)
    assert np.allclose(Z[is_far].mean(axis=0), Z[~is_far].mean(axis=0))


@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.sampled_from([5, 80]))
def test_weights_are_proportions_and_equal_repeats(seed, unit, width):
    X, groups = make(40, width, seed)
    counts, new = np.random.default_rng(seed).integers(1, 9, 40), make(5, width, seed + 1)[0]
    expected = SUPProjector().fit(X, sensitive_features=groups, sample_weight=unit * counts).transform(new)
    X, groups, batched = X.repeat(counts, axis=0), groups.repeat(counts), SUPProjector()
    for start in range(3):
        batched.partial_fit(X[start::3], sensitive_features=groups[start::3])
    for projector in SUPProjector().fit(X, sensitive_features=groups), batched:
        assert np.allclose(projector.transform(new), expected)


def test_the_effective_size_of_many_weighted_rows_is_near_kishs():
    X, groups = make(30_000, 2)
    weights = np.random.default_rng(0).integers(20, 300, 30_000)
    moments = SUPProjector().fit(X, sensitive_features=groups, sample_weight=weights).moments_
    assert moments.n_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum(), rel=0.02)


def test_few_very_wide_rows_need_memory_in_proportion():
    X, groups = make(100, 10_000)
    tracemalloc.start()
    try:
        Z = SUPProjector().fit_transform(X, sensitive_features=groups)
        assert tracemalloc.get_traced_memory()[1] < 15 * X.nbytes  # the covariance alone would be 100 times
    finally:
        tracemalloc.stop()
    assert np.allclose(Z[::2].mean(axis=0), Z[1::2].mean(axis=0))


def test_an_eraser_without_groups_is_not_shipped(eraser):
    with pytest.warns(UserWarning, match="no groups"), pytest.raises(ValueError, match="with no groups"):
        eraser.fit(make(60, 3)[0]).to_torch()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_leakage_is_found_in_a_faint_last_column_of_a_wide_embedding(container, monkeypatch):
    monkeypatch.setattr("sklearn_fairsift.metrics._mutual_information.MAX_WIDTH", 100)
    monkeypatch.setattr("sklearn_fairsift.metrics._probe_data.REDUCED_WIDTH", 8)
    Z, groups = make(300, 400, shift=0)
    assert mutual_information(container(Z), groups, random_state=0) < 0.03
    Z[:, -1] = 1e-3 * groups
    assert mutual_information(container(Z), groups, random_state=0) > 0.6


def test_repeated_rows_invent_no_leakage_and_hide_none():
    Z, groups = make(100, 3, shift=0)
    assert mutual_information(Z.repeat(8, axis=0), groups.repeat(8), random_state=0) < 0.05
    assert (
        mutual_information((Z + 9 * groups[:, None]).repeat(8, axis=0), groups.repeat(8), random_state=0)
        > 0.6
    )
    postcodes = np.eye(50).repeat(12, axis=0)  # each holds one group, which is a real leak
    assert mutual_information(postcodes, groups[:50].repeat(12), random_state=0) > 0.6


def test_a_rare_category_that_an_earlier_eraser_blurred_is_left_to_the_check():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=3000)
    table = np.c_[rng.normal(size=(3000, 3)) + group[:, None], rng.random(3000) < 0.02 + 0.02 * group]
    blurred = SUPProjector().fit_transform(table, sensitive_features=group)
    assert (
        EARTransformer(max_iter=8, random_state=0).fit(blurred, sensitive_features=group).advantage_ <= 1 / 3
    )
    with pytest.raises(ValueError, match="column 3"):
        EARTransformer(max_iter=2, max_advantage=None).fit(blurred, sensitive_features=group)


def test_codes_in_columns_that_do_not_tell_the_groups_mark_no_ordinary_row(eraser):
    X, groups = make(4000, 12, shift=0)
    X[:, 0] += 2 * groups
    X[:, 1] += 0.7 * groups
    is_code = np.random.default_rng(1).random((4000, 8)) < 0.01 + 0.02 * groups[:, None]
    X[:, 1:9][is_code] = -999
    eraser.set_params(**{"max_iter": 8} if hasattr(eraser, "max_iter") else {})
    ordinary = np.flatnonzero(~is_code.any(axis=1))
    train, test = np.array_split(ordinary[ordinary >= 2000], 2)
    Z = eraser.fit(X[:2000], sensitive_features=groups[:2000]).transform(X)
    probe = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")).fit(
        Z[train], groups[train]
    )
    assert probe.score(Z[test], groups[test]) < 0.58
    assert np.abs(Z - X)[ordinary].max() < 8


@pytest.mark.parametrize("share", [0.03, 0.3])
def test_target_encoded_flags_and_splines_are_erased_on_all_rows(eraser, share):
    X, groups = make(2000, 3)
    rng = np.random.default_rng(1)
    flag = rng.random((2000, 1)) < share * (1 + groups[:, None])
    y = rng.random(2000) < 0.2 + 0.5 * flag[:, 0]
    X = np.c_[SplineTransformer().fit_transform(X), TargetEncoder().fit_transform(flag, y)]
    Z = eraser.set_params(**{"max_iter": 8} if hasattr(eraser, "max_iter") else {}).fit_transform(
        X, sensitive_features=groups
    )
    before, after = (np.linalg.norm(rows[::2].mean(axis=0) - rows[1::2].mean(axis=0)) for rows in (X, Z))
    assert after < (1e-9 if isinstance(eraser, SUPProjector) else 0.3) * before
