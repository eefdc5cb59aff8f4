"""The gap on new rows when the training rows are overfitted, dicts of tensors, and to_torch."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import equalized_odds_difference
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import nn

from sklearn_fairsift import IterativeSifting

N_WORDS, LENGTH = 3000, 24
TRAIN, TEST = slice(2500), slice(2500, None)


def documents(n_rows=12_500):
    """Words 1 and 2 nearly give the group away, which says much of the label. Twenty others say a little."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    groups = (rng.random(n_rows) < np.where(y, 0.8, 0.2)).astype(int)
    words = rng.integers(23, N_WORDS, size=(n_rows, LENGTH))
    words[:, :2] = 1 + (groups[:, None] ^ (rng.random((n_rows, 2)) < 0.02))
    words[:, 2:8] = (
        3 + rng.integers(10, size=(n_rows, 6)) + 10 * (y[:, None] ^ (rng.random((n_rows, 6)) < 0.3))
    )
    return words, y, groups


WORDS, Y, GROUPS = documents()
COUNTS = sparse.coo_array((np.ones(WORDS.size), (np.arange(len(Y)).repeat(LENGTH), WORDS.ravel()))).tocsr()


def tokens(rows, padding=0):
    ids = nn.functional.pad(torch.tensor(WORDS[rows]), (0, padding))
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


class Bag(nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.vectors, self.output = nn.Embedding(N_WORDS, 16), nn.Linear(16, n_out)
        nn.init.normal_(self.vectors.weight, std=0.1)

    def forward(self, input_ids, attention_mask):
        return self.output(
            nn.functional.embedding_bag(input_ids * attention_mask, self.vectors.weight, padding_idx=0)
        )


class ShiftedBag(Bag):
    """Takes the dict whole, and does not end in a linear layer."""

    def forward(self, batch):
        return super().forward(batch["input_ids"], batch["attention_mask"]) + 1


def gap(model, X, rows=TEST):
    return equalized_odds_difference(Y[rows], model.predict(X), sensitive_features=GROUPS[rows])


def fit(X, **params):
    model = IterativeSifting(**{"max_iter": 6, "random_state": 0, **params})
    return model.fit(X, Y[TRAIN], sensitive_features=GROUPS[TRAIN])


@pytest.fixture(scope="module")
def text_model():
    return fit(tokens(TRAIN), encoder=Bag)


@pytest.mark.parametrize("hidden", [(64,), ()])
def test_the_gap_holds_on_new_rows_and_is_reported_honestly(hidden):
    plain, sifted = (fit(COUNTS[TRAIN], lambda_sift=weight, hidden_layer_sizes=hidden) for weight in (0, 1))
    assert gap(plain, COUNTS[TEST]) > 0.25 and gap(sifted, COUNTS[TEST]) < 0.12
    assert sifted.score(COUNTS[TEST], Y[TEST]) > 0.73
    for model in (plain, sifted):
        assert model.gap_interval_[0] - 0.02 <= gap(model, COUNTS[TEST]) <= model.gap_interval_[1] + 0.02


def test_so_it_does_with_a_users_encoder(text_model):
    for model in (text_model, fit(tokens(TRAIN), encoder=ShiftedBag)):
        assert gap(model, tokens(TEST)) < 0.13 and model.score(tokens(TEST), Y[TEST]) > 0.65


def test_the_biographies(data_dir):
    table = pd.read_csv(data_dir / "text" / "bios_surgeon_nurse.csv.gz").sample(frac=1, random_state=0)
    X, y, gender = (
        TfidfVectorizer(min_df=2).fit_transform(table["text"]),
        table["profession"],
        table["gender"],
    )
    model = IterativeSifting(random_state=0).fit(X[:3000], y[:3000], sensitive_features=gender[:3000])
    y, predicted = y[3000:] == "surgeon", model.predict(X[3000:]) == "surgeon"
    assert np.mean(predicted == y) > 0.89  # an ordinary network has a gap of over 0.3
    assert equalized_odds_difference(y, predicted, sensitive_features=gender[3000:]) < 0.17


def test_a_dict_may_have_any_length_and_container_at_predict(text_model):
    expected = text_model.predict_proba(tokens(slice(50)))
    longer = tokens(slice(50), padding=7)
    for X in (longer, {name: values.tolist() for name, values in reversed(longer.items())}):
        assert text_model.predict_proba(X) == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(pickle.loads(pickle.dumps(text_model)).predict_proba(tokens(slice(50))), expected)
    with pytest.raises(ValueError, match="attention_mask"):
        text_model.predict({"input_ids": longer["input_ids"]})
    with pytest.raises(ValueError, match="for_embedding needs X as a table or an array"):
        IterativeSifting.for_embedding(encoder=Bag).fit(longer, Y[:50], sensitive_features=GROUPS[:50])


def test_a_dict_with_unknown_groups():
    hidden = np.where(np.arange(600) % 2, np.nan, GROUPS[:600])
    model = IterativeSifting(encoder=Bag, missing_groups="ignore", max_iter=2, random_state=0)
    assert (
        model.fit(tokens(slice(600)), Y[:600], sensitive_features=hidden).score(tokens(TEST), Y[TEST]) > 0.55
    )


def assert_same(network, inputs, model, X):
    with torch.no_grad():
        assert network(inputs).softmax(1).numpy() == pytest.approx(model.predict_proba(X), abs=1e-4)
        assert network.embed(inputs).numpy() == pytest.approx(model.transform(X), abs=1e-3)


def test_to_torch_is_a_trainable_copy_that_takes_a_dict_whole_or_by_name(text_model):
    network, batch = text_model.to_torch(), tokens(slice(50), padding=3)
    assert_same(network, batch, text_model, batch)
    assert isinstance(network.encoder, Bag) and not network.training
    before = text_model.predict_proba(batch)
    network(**batch)[:, 0].sum().backward()
    torch.optim.SGD(network.parameters(), 1.0).step()
    assert not np.allclose(network(batch).softmax(1).detach(), before, atol=0.01)
    assert np.array_equal(text_model.predict_proba(batch), before)


@pytest.mark.parametrize("make", [IterativeSifting, IterativeSifting.for_embedding])
def test_to_torch_takes_a_raw_table(make):
    X = pd.DataFrame(
        {"number": WORDS[:400, 2], "word": [f"w{w}" for w in WORDS[:400, 3] // 5], "sex": GROUPS[:400]}
    )
    model = make(sensitive_columns=["sex"], max_iter=1, random_state=0).fit(X, Y[:400])
    assert_same(pickle.loads(pickle.dumps(model.to_torch())), X[:20].drop(columns="sex"), model, X[:20])


@pytest.mark.parametrize("encoder", [None, nn.Linear])
def test_to_torch_takes_a_tensor_with_the_sensitive_column(encoder):
    X = np.c_[GROUPS[:400], WORDS[:400, 2:8] / 10]
    model = IterativeSifting(sensitive_columns=[0], encoder=encoder, max_iter=1, random_state=0).fit(
        X, Y[:400]
    )
    inputs = torch.tensor(X, requires_grad=True)
    assert_same(model.to_torch(), inputs, model, X)
    if encoder:
        model.to_torch()(inputs)[:, 0].sum().backward()
        assert inputs.grad[:, 1:].any() and not inputs.grad[:, 0].any()
