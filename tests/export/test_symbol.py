"""Each NumPy operation on a symbolic array gives a graph that equals NumPy, for any number of rows."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

from sklearn_fairsift._maps._arrays import keep_largest, look_up, pick, softmax
from sklearn_fairsift.export import _operations  # noqa: F401
from sklearn_fairsift.export._graph import Graph
from sklearn_fairsift.export._symbol import Symbol

W = np.arange(16.0).reshape(4, 4) / 7 - 1
KNOTS = np.array([-2, 0, 0.5, 3])


def written(x):
    x = x + 0
    x[:, 1] = x[:, 2] * 2
    x /= 4
    return x.clip(-0.5, 0.5, out=x)


OPERATIONS = [
    lambda x: (2 - x) * W[0] / 3 + x**2 - np.abs(-x) * np.sign(x) + np.square(x),
    lambda x: np.log1p(np.sqrt(np.exp(x))) + np.tanh(x) + special.logit(special.expit(x)),
    lambda x: np.round(x) + np.floor(x) + np.clip(x, W[0], None) + np.clip(x, None, 1),
    lambda x: np.where((x > 0) & (x <= 2) | ~(x != 1) | (x < -2), x, W[1]) + (x >= 1) * x,
    lambda x: (W @ x.T).T + x @ W + x[:, :0] @ W[:0] + (x @ W[0])[:, None],
    lambda x: np.stack([x.sum(axis=1), x.mean(axis=-1), x.T.max(axis=0), x.min(axis=1)], axis=1),
    lambda x: np.column_stack([x.argmax(axis=1), x.argmin(axis=1), (x > 0).any(axis=1), (x > 0).all(axis=1)]),
    lambda x: np.hstack([x[:, ::-1], x[..., [3, 0]], x[:, 1:-1], x[:, :0], x.cumsum(axis=1)]),
    lambda x: np.transpose(x.reshape(-1, 2, 2), (0, 2, 1))[:, None, 1, :],
    lambda x: np.einsum("ni,ij->nj", x, W) + np.tensordot(W, x, axes=(0, 1)).T + np.tensordot(x, W, 1),
    lambda x: np.interp(x, KNOTS, W[0]) + np.searchsorted(KNOTS, x),
    lambda x: np.zeros_like(x) + np.full_like(x, 3) * np.ones_like(x, dtype=int),
    lambda x: look_up(W, x.argmax(axis=1)) + pick(x, (x > 0).astype(int)),
    lambda x: keep_largest(x, 2) + softmax(x.T, axis=0).T,
    lambda x: np.exp(x.T).T @ W[0] + W[1] @ np.tanh(x).T + (x.T - W[0, :, None]).T @ W[2],
    written,
]


@pytest.fixture(scope="module")
def session():
    graph = Graph()
    x = Symbol.for_rows(graph, "x", np.float64, 4)
    model = graph.model([x], {f"y{index}": operation(x) for index, operation in enumerate(OPERATIONS)})
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString())


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.just(4)), elements=st.integers(-8, 8).map(lambda n: n / 2))
)
def test_the_graph_equals_numpy(session, x):
    for operation, output in zip(OPERATIONS, session.run(None, {"x": x}), strict=True):
        np.testing.assert_allclose(output, operation(x), atol=1e-9, strict=True)


@pytest.mark.parametrize("operation", [len, bool, np.asarray, np.sort, lambda x: W[x.argmax(axis=1)]])
def test_what_would_freeze_the_rows_is_an_error(operation):
    with pytest.raises((TypeError, IndexError)):
        operation(Symbol.for_rows(Graph(), "x", np.float64, 4))
