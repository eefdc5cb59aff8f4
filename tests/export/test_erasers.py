import dataclasses

import numpy as np
import pytest

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift._maps import PrototypeEdit
from sklearn_fairsift.export import to_onnx

QUICK = {"max_iter": 3, "batch_size": 64, "random_state": 0}
ERASERS = {
    "sup": SUPProjector(),
    "transport": EARTransformer(max_advantage=None, **QUICK),
    "mlp": EARTransformer(auxiliary="mlp", max_advantage=None, **QUICK),
    "nothing": EARTransformer(strength=0, max_advantage=None, **QUICK),
    "sae": SAENeutralizer(**QUICK),
    "topk": SAENeutralizer(sparsity="topk", top_k=4, keep_residual=False, **QUICK),
}
GROUPS = np.arange(420) % 3
X = np.random.default_rng(0).normal(size=(420, 8)) * (1 + GROUPS[:, None]) + 3 * np.eye(8)[GROUPS] + 5
X[:, 7] *= 1e-30


@pytest.mark.parametrize("name", ERASERS)
def test_any_number_of_rows(name, serve):
    eraser = ERASERS[name].fit(X[:360], sensitive_features=GROUPS[:360])
    graph, expected = to_onnx(eraser, X[:5]), eraser.transform(X[360:])
    for n_rows in 1, 5, 60:
        (output,) = serve(graph, X[360 : 360 + n_rows])
        assert output.dtype == np.float32
        np.testing.assert_allclose(output, expected[:n_rows], atol=1e-4)
    with pytest.raises(Exception, match="X contains NaN"):
        serve(graph, np.full((1, 8), np.nan))


def test_the_stronger_edits_of_ear(assert_served, monkeypatch):
    """A fit needs thousands of rows to reach them, so the maps are put in place."""
    eraser = ERASERS["transport"].fit(X[:360], sensitive_features=GROUPS[:360])
    transport, rng = eraser._maps()[0], np.random.default_rng(0)
    network = transport.hidden_weights, transport.hidden_bias, transport.output_weights, transport.output_bias
    prototypes = PrototypeEdit(
        transport.center, *network, *(rng.normal(size=s) for s in [(5, 8), (3, 5), (5, 8)])
    )
    eraser.reference_ = None
    for edit in dataclasses.replace(transport, keeps_rest=False), prototypes:
        monkeypatch.setattr(eraser, "_maps", lambda edit=edit: [edit])
        assert_served(eraser, X, X[360:])
