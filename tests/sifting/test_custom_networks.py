import copy
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch import nn

from sklearn_fairsift import IterativeSifting

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
Y, GROUPS = X[:, 0] > 0, np.arange(400) % 2


def quick(**params):
    return IterativeSifting(**{"max_iter": 6, "learning_rate": 0.03, "random_state": 0, **params})


def with_dropout(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, n_out))


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.LazyLinear(8))

    def forward(self, images):
        assert images.dtype == torch.uint8
        return self.layers(images / 255 - 0.5)


class Graph(nn.Module):
    """Holds its graph, as a sparse buffer, and is asked for node numbers."""

    def __init__(self, features):
        super().__init__()
        self.adjacency = nn.Buffer(torch.eye(len(features)).roll(1, 1).to_sparse())
        self.features, self.layer = torch.tensor(features, dtype=torch.float32), nn.Linear(4, 8)

    def forward(self, nodes):
        return (self.adjacency @ self.layer(self.features))[nodes.reshape(-1)]


def test_factories_get_the_widths():
    calls = {}

    def factory(name):
        return lambda *widths: calls.setdefault(name, widths) and nn.Linear(*widths)

    networks = {name: factory(name) for name in ("encoder", "head", "projection_network")}
    model = quick(sensitive_columns=[4], n_components=5, **networks).fit(np.c_[X, GROUPS], Y)
    assert calls == {"encoder": (4, 5), "head": (5, 2), "projection_network": (5, 8)}
    assert model.score(np.c_[X, GROUPS], Y) > 0.9


def test_modules_and_global_state_are_untouched_and_results_repeat():
    networks = {
        "encoder": with_dropout(4, 8),
        "head": with_dropout(8, 1),
        "projection_network": nn.Linear(8, 3),
    }
    before = copy.deepcopy({name: module.state_dict() for name, module in networks.items()})
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    model = quick(**networks).fit(X, Y, sensitive_features=GROUPS)
    first = model.predict_proba(X)
    assert torch.get_rng_state().equal(torch_state) and random.getstate() == python_state
    for name, module in networks.items():
        assert module.training and all(p.requires_grad and p.grad is None for p in module.parameters())
        assert all(value.equal(before[name][key]) for key, value in module.state_dict().items())

    assert model.score(X, Y) > 0.9
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), first)
    assert np.allclose(model.predict_proba(X[:1]), first[:1], atol=1e-6)
    torch.rand(1)
    assert np.array_equal(model.fit(X, Y, sensitive_features=GROUPS).predict_proba(X), first)


def test_images_reach_a_lazy_cnn_unchanged():
    images = (128 + 30 * X).clip(0, 255).astype(np.uint8).reshape(-1, 1, 2, 2)
    model = quick(encoder=Images(), max_iter=10).fit(images, Y, sensitive_features=GROUPS)
    assert model.score(images, Y) > 0.9
    with pytest.raises(ValueError, match=r"shape \(1, 4, 1\), and in fit \(1, 2, 2\)"):
        model.predict(images.reshape(-1, 1, 4, 1))


@pytest.mark.parametrize(
    "nodes", [np.arange(400), np.arange(400)[:, None], pd.DataFrame({"node": range(400)})]
)
def test_node_numbers_reach_a_graph_network(nodes):
    model = quick(encoder=Graph(np.roll(X, 1, axis=0))).fit(
        nodes[:300], Y[:300], sensitive_features=GROUPS[:300]
    )
    assert model.score(nodes[300:], Y[300:]) > 0.9


@pytest.mark.parametrize(
    "table",
    [pd.DataFrame({"a": np.where(Y, "up", "down"), "b": np.where(GROUPS, np.nan, 1)}), sparse.csr_array(X)],
)
def test_a_factory_gets_raw_tables_and_sparse_rows_as_dense_numbers(table):
    assert quick(encoder=nn.Linear).fit(table, Y, sensitive_features=GROUPS).score(table, Y) > 0.9


@pytest.mark.parametrize("encoder", [nn.Linear(4, 4).double(), nn.Identity()])
def test_encoders_in_double_precision_or_with_no_parameters(encoder):
    assert quick(encoder=encoder, n_components=4).fit(X, Y, sensitive_features=GROUPS).score(X, Y) > 0.9


@pytest.mark.parametrize(
    ("networks", "error", "message"),
    [
        ({"encoder": nn.Linear(4, 3)}, ValueError, r"shape \(3,\), and n_components is 8"),
        ({"encoder": nn.Linear(9, 8)}, ValueError, r"encoder failed on torch.float32 rows of shape \(4,\)"),
        ({"head": nn.Linear(8, 3)}, ValueError, "one logit for each of the 2 classes"),
        ({"projection_network": nn.Linear(2, 2)}, ValueError, "projection_network failed"),
        ({"head": "mlp"}, TypeError, "head must be a torch module"),
    ],
)
def test_networks_that_do_not_fit_are_named(networks, error, message):
    with pytest.raises(error, match=message):
        quick(**networks).fit(X, Y, sensitive_features=GROUPS)
