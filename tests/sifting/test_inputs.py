"""Awkward tables, sparse and memory-mapped matrices, and the limits on them."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.exceptions import DataConversionWarning
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift._data import Table, TableEncoding
from sklearn_fairsift.exceptions import FairsiftWarning, IgnoredColumnWarning
from sklearn_fairsift.sifting._first_layer import SpreadTable, TableLayer, _bag, _HostLookUp

N = 600
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "text": RNG.choice(np.array(["Red", "Green", None]), N),
        "category": pd.Categorical(RNG.choice([10, 20, 30], N)),
        "flag": RNG.random(N) < 0.5,
        "nullable": pd.array(RNG.choice(np.array([1, 2, 3, None]), N), dtype="Int64"),
        "maybe": pd.array(RNG.choice(np.array([True, False, None]), N), dtype="boolean"),
        "number": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(size=N)),
        "empty": np.nan,
        "constant": 0.1,
        "sex": RNG.choice(["F", "M"], N),
    }
)
Y = ((TABLE["text"] == "Red") | (TABLE["category"] == 20)).to_numpy()
GROUPS = TABLE["sex"].to_numpy()
DENSE = RNG.normal(size=(N, 5))
SIGN = DENSE[:, 0] > 0

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def quick(**params):
    return IterativeSifting(**{"max_iter": 5, "random_state": 0, **params})


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error"):
        return quick(sensitive_columns=["sex"]).fit(TABLE, Y)


@pytest.mark.parametrize(
    "signal",
    [TABLE["text"].isna(), TABLE["flag"], TABLE["nullable"].isna(), TABLE["maybe"].fillna(False), Y],
    ids=["missing in text", "boolean", "missing in integers", "nullable boolean", "categories"],
)
def test_it_learns_from_every_kind_of_column(signal):
    y = np.asarray(signal, dtype=bool)
    assert quick(sensitive_columns=["sex"]).fit(TABLE[:400], y[:400]).score(TABLE[400:], y[400:]) > 0.97


def test_polars_and_object_arrays_give_what_pandas_gives(model):
    frame = pl.from_pandas(TABLE.astype({"category": str})).cast({"category": pl.Categorical})
    expected = model.predict_proba(TABLE)
    assert np.allclose(model.predict_proba(frame), expected)
    assert np.allclose(
        quick(sensitive_columns=["sex"]).fit(frame, Y).predict_proba(frame.drop("sex")), expected
    )
    array = TABLE.to_numpy(dtype=object)
    assert np.allclose(
        quick(sensitive_columns=[8], categorical_features=[1]).fit(array, Y).predict_proba(array), expected
    )


def test_respelt_categories_predict_the_same_and_unseen_ones_count_as_rare(model):
    respelt = TABLE.assign(text=" " + TABLE["text"].str.upper(), category=TABLE["category"].astype(float))
    assert np.array_equal(model.predict_proba(respelt), model.predict_proba(TABLE))

    with_rare = TABLE.assign(text=["Mauve", *TABLE["text"][1:]])
    fitted = quick(sensitive_columns=["sex"]).fit(with_rare, Y)
    rare, unseen, seen = (fitted.predict_proba(TABLE.assign(text=t)) for t in ("Mauve", "Teal", "Red"))
    assert np.array_equal(rare, unseen)
    assert not np.allclose(rare, seen)


def test_a_column_that_never_varied_has_no_say(model):
    assert np.array_equal(
        model.predict_proba(TABLE.assign(constant=9e9, empty=3.0)), model.predict_proba(TABLE)
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_free_text_is_left_out_by_name(container):
    X = container(TABLE[["text", "flag"]].assign(extra=[f"note number {i}" for i in range(N)]))
    with pytest.warns(IgnoredColumnWarning, match="'extra'"):
        fitted = quick(max_iter=1).fit(X, Y, sensitive_features=GROUPS)
    without = quick(max_iter=1).fit(X[["text", "flag"]], Y, sensitive_features=GROUPS)
    assert np.array_equal(fitted.predict_proba(X), without.predict_proba(X[["text", "flag"]]))


def test_a_numeric_id_is_named():
    with pytest.warns(FairsiftWarning, match="'customer'.*ID"):
        quick(sensitive_columns="sex", max_iter=1).fit(TABLE.assign(customer=RNG.permutation(2 * N)[:N]), Y)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (TABLE.assign(number=np.inf), ValueError, "'number'.*infinity"),
        (TABLE.assign(tags=[["a"]] * N), TypeError, "'tags' holds lists"),
        (pl.DataFrame({"tags": [[1, 2]] * N}), TypeError, "'tags' holds lists"),
        (pd.DataFrame({"id": np.arange(N).astype(str)}), ValueError, "no column to learn from"),
        (sparse.csr_array(np.full((N, 2), np.nan)), ValueError, "NaN"),
        (
            sparse.csr_array((np.ones(120_000), np.arange(120_000), 200 * np.arange(N + 1))),
            ValueError,
            "limit",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.IgnoredColumnWarning")
def test_refusals_name_the_cause(X, error, message):
    with pytest.raises(error, match=message):
        quick().fit(X, Y, sensitive_features=GROUPS)


def test_bad_values_at_predict_name_the_column(model):
    with pytest.raises(ValueError, match=r"'number'.*infinity"):
        model.predict(TABLE.assign(number=-np.inf))
    with pytest.raises(ValueError, match="'number' of X held numbers"):
        model.predict(TABLE.assign(number="many"))


def test_too_many_categories_or_cells_are_refused(monkeypatch):
    rows = np.arange(60_000)
    monkeypatch.setattr("sklearn_fairsift._data._encoding.MAX_INPUTS", 1000)
    X = pd.DataFrame({"shop": pd.Categorical(rows // 50), "size": rows % 50})
    with pytest.raises(ValueError, match="'shop' has 1200 categories"):
        quick().fit(X, rows % 2, sensitive_features=rows % 3)
    with pytest.raises(ValueError, match="6000 cells, and the limit is 5000"):
        quick().fit(rows[:, None], rows % 30, sensitive_features=rows % 200)


@pytest.mark.parametrize("declared", [["code"], [0], [True, False]])
def test_categorical_features_turns_codes_into_categories(declared):
    X = pd.DataFrame({"code": RNG.integers(30, size=2 * N), "noise": RNG.normal(size=2 * N)})
    fitted = quick(categorical_features=declared).fit(X, X["code"] % 2, sensitive_features=np.tile(GROUPS, 2))
    assert fitted.score(X.assign(noise=RNG.normal(size=2 * N)), X["code"] % 2) > 0.97


def test_float32_with_wild_scales_and_copies_stays_float32_and_learns():
    X = np.c_[DENSE, DENSE[:, 1] * 1e5 + 1e6, DENSE[:, :2], np.ones(N)].astype(np.float32)
    fitted = quick().fit(X[:400], SIGN[:400], sensitive_features=GROUPS[:400])
    assert fitted.transform(X).dtype == fitted.predict_proba(X).dtype == np.float32
    assert fitted.score(X[400:], SIGN[400:]) > 0.9


@pytest.mark.parametrize(
    "transformer",
    [
        preprocessing.OneHotEncoder(),
        preprocessing.SplineTransformer(),
        preprocessing.TargetEncoder(),
        preprocessing.KBinsDiscretizer(),
        preprocessing.PolynomialFeatures(),
        PCA(),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::FutureWarning:sklearn")
def test_it_learns_from_the_output_of_default_transformers_on_150_rows(transformer):
    X = np.random.default_rng(0).integers(5, size=(N, 3)).astype(float)
    y = X[:, 0] >= 2
    pipeline = make_pipeline(transformer, quick())
    pipeline.fit(X[:150], y[:150], iterativesifting__sensitive_features=GROUPS[:150])
    assert pipeline.score(X[150:], y[150:]) > 0.9


def test_more_columns_than_rows():
    y, scores = np.arange(260) % 2, []
    for rng in map(np.random.default_rng, range(3)):
        X = rng.normal(size=(260, 500)) + 0.6 * y[:, None] * rng.normal(size=500)
        model = IterativeSifting(random_state=0).fit(
            X[:60], y[:60], sensitive_features=rng.choice(["F", "M"], 60)
        )
        scores.append(model.score(X[60:], y[60:]))
    assert min(scores) > 0.9


def test_the_quick_gradient_of_the_look_up_is_torchs():
    tokens, offsets, weights = torch.tensor([2, 0, 2, 3, 2]), torch.tensor([0, 3, 3]), torch.arange(1.0, 6)
    vectors, upstream = torch.ones(5, 2, requires_grad=True), torch.arange(6.0).view(3, 2)
    ours, theirs = (
        torch.autograd.grad(look_up(vectors, tokens, offsets, weights), vectors, upstream)[0]
        for look_up in (_HostLookUp.apply, _bag)
    )
    assert ours.equal(theirs)


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_is_learned_without_a_dense_copy(kind):
    words = sparse.random_array((N, 500_000), density=4e-6, random_state=np.random.default_rng(0))
    X = kind(sparse.hstack([np.c_[GROUPS == "F", SIGN].astype(float), words]))
    quick(max_iter=0).fit(DENSE, SIGN, sensitive_features=GROUPS)  # imports count as memory
    fitted, peak = peak_bytes(lambda: quick(sensitive_columns=[0]).fit(X, SIGN))
    assert peak < N * X.shape[1] * 4 / 20
    unseen = np.zeros((2, X.shape[1]))
    unseen[1, 1] = 1
    assert fitted.predict(unseen).tolist() == fitted.predict(kind(unseen)).tolist() == [False, True]


def test_a_large_memory_map_stays_on_disk(tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", RNG.normal(size=(10_000, 400)))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y, groups = X[:, 0] > 0, RNG.random(len(X)) < 0.5
    model = quick(max_iter=0, batch_size=256, hidden_layer_sizes=(8,))
    expected = model.fit(np.array(X), y, sensitive_features=groups).predict_proba(X)
    monkeypatch.setattr("sklearn_fairsift._nn._batches._HOST_BUDGET", 2**20)
    monkeypatch.setattr("sklearn_fairsift._data._rows._CHUNK_VALUES", 2**17)
    result, peak = peak_bytes(lambda: model.fit(X, y, sensitive_features=groups).predict_proba(X))
    assert peak < X.nbytes / 3
    assert np.allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("labels", "container"),
    [
        (["no", "yes"], pd.Categorical),
        (["no", "yes"], pl.Series),
        ([False, True], pd.Series),
        ([1, 2], list),
        ([-1, 1], pd.DataFrame),
        ([0.0, 1.0], pl.Series),
    ],
)
def test_labels_come_back_as_given(labels, container):
    y = [labels[int(sign)] for sign in SIGN]
    with warnings.catch_warnings(action="error", category=DataConversionWarning):
        predicted = (
            quick(max_iter=2).fit(DENSE, container(y), sensitive_features=GROUPS).predict(DENSE).tolist()
        )
    assert {type(label) for label in predicted} == {type(labels[0])}
    assert np.mean(np.array(predicted) == y) > 0.9


@given(st.integers(0, 50))
def test_the_first_layer_is_linear_in_a_piecewise_linear_one_hot_code(seed):
    rng = np.random.default_rng(seed)
    gains = rng.exponential(size=N) * (rng.random(N) < 0.3)
    X = pd.DataFrame({"gain": gains, "colour": rng.choice(list("abc"), N)})
    encoding = TableEncoding.fit(Table(X), np.arange(2), n_bins=4)
    rows = torch.tensor(encoding.rows(Table(X))[:], dtype=torch.float32)

    edges = np.r_[0, np.quantile(gains[gains > 0], np.linspace(0, 1, 5), method="nearest")]
    bins = ((gains[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1)
    standard = ((gains - gains.mean()) / gains.std()).clip(max=6)
    expected = np.c_[standard, bins - bins.mean(0), np.zeros(N), pd.get_dummies(X["colour"])]
    assert np.allclose(SpreadTable(encoding)(rows), expected, atol=1e-5)

    layer = TableLayer(encoding, 3, torch.Generator()).requires_grad_(False)
    weights = torch.cat([layer.weight, layer.tokens]).numpy()
    assert np.allclose(layer(rows), expected @ weights + layer.bias.numpy(), atol=1e-5)
