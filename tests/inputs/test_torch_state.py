"""torch's global state, its tensors, and modules that are hard to copy."""

import pickle
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import sklearn
import torch
from sklearn.base import clone
from torch import nn

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift.metrics import fairness_gap, mutual_information

RNG = np.random.default_rng(0)
GROUPS = np.arange(120) % 2
X = (RNG.normal(size=(120, 4)) + GROUPS[:, None]).astype(np.float32)
Y = X[:, 0] > X[:, 1]
QUICK = {"max_iter": 1, "random_state": 0}
ESTIMATORS = [
    IterativeSifting(**QUICK),
    SUPProjector(),
    SAENeutralizer(max_iter=1, random_state=0),
    EARTransformer(auxiliary="mlp", max_iter=1, random_state=0),
]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


STATES = {
    "float64": float64,
    "another device": lambda: torch.device("meta"),
    "inference mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "pandas output": lambda: sklearn.config_context(transform_output="pandas"),
}


def output(estimator, X=X):
    return np.asarray(clone(estimator).fit(X, Y, sensitive_features=GROUPS).transform(X))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_global_state_and_tensors_give_the_usual_result(estimator):
    expected = output(estimator)
    for name, state in STATES.items():
        with state():
            assert np.array_equal(output(estimator), expected), name
    assert np.array_equal(output(estimator, torch.tensor(X, requires_grad=True)), expected)
    rounded = torch.tensor(X).bfloat16()
    assert np.array_equal(output(estimator, rounded), output(estimator, rounded.float().numpy()))


@pytest.mark.parametrize("method", ["probe", "mine"])
def test_so_does_the_leakage(method):
    expected = mutual_information(X, GROUPS, method=method, random_state=0)
    with float64(), torch.inference_mode(), STATES["pandas output"]():
        assert mutual_information(torch.tensor(X), GROUPS, method=method, random_state=0) == expected


def test_so_do_labels_and_weights_in_tensors():
    weights, labels = torch.ones(120, requires_grad=True), torch.tensor(Y).bfloat16()
    gap = fairness_gap(
        labels, torch.tensor(GROUPS), sensitive_features=torch.tensor(GROUPS), sample_weight=weights
    )
    assert gap == 1


class Locked(nn.Linear):
    def __init__(self, n_in, n_out):
        super().__init__(n_in, n_out)
        self.lock = threading.Lock()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("make", [Locked, lambda *widths: nn.utils.weight_norm(nn.Linear(*widths))])
def test_an_encoder_with_no_deep_copy_is_trained_and_left_alone(make):
    module = make(4, 8)
    before = module.bias.detach().clone()
    for encoder in (make, module):
        model = clone(IterativeSifting(encoder=encoder, max_iter=3, random_state=0)).fit(
            X, Y, sensitive_features=GROUPS
        )
        assert model.score(X, Y) > 0.8
    assert module.bias.equal(before)


def test_predict_never_touches_a_global_generator(monkeypatch):
    model = pickle.loads(
        pickle.dumps(IterativeSifting(encoder=nn.Linear, **QUICK).fit(X, Y, sensitive_features=GROUPS))
    )
    for name in ("random.seed", "random.setstate", "numpy.random.seed", "torch.random.fork_rng"):
        monkeypatch.setattr(name, lambda *args, name=name, **kwargs: pytest.fail(f"predict called {name}"))
    state = torch.get_rng_state()
    model.predict(X)
    assert torch.get_rng_state().equal(state)


class Sampling(nn.Linear):
    def forward(self, rows):
        mean = super().forward(rows)
        return mean + torch.randn_like(mean)


def test_an_encoder_that_samples_in_eval_mode_still_repeats():
    model = IterativeSifting(encoder=Sampling, **QUICK).fit(X, Y, sensitive_features=GROUPS)
    assert np.array_equal(model.transform(X), model.transform(X))
