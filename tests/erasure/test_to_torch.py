import json

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.erasure._torch_maps import TorchEraser

QUICK = {"max_iter": 3, "batch_size": 64, "random_state": 0}
ERASERS = {
    "sup": SUPProjector(),
    "orthogonal": SUPProjector(projection="orthogonal"),
    "transport": EARTransformer(max_distortion=None, **QUICK),
    "strong": EARTransformer(strength=5, max_distortion=None, **QUICK),
    "mlp": EARTransformer(auxiliary="mlp", **QUICK),
    "sae": SAENeutralizer(**QUICK),
    "topk": SAENeutralizer(sparsity="topk", top_k=4, keep_residual=False, **QUICK),
}
GROUPS = np.arange(420) % 3
X = np.random.default_rng(0).normal(size=(420, 8)) * (1 + GROUPS[:, None]) + 3 * np.eye(8)[GROUPS] + 5
X[:, 7] *= 1e-30  # a column of which nothing is left
NEW = X[360:]


@pytest.fixture(scope="module", params=ERASERS)
def eraser(request):
    return ERASERS[request.param].fit(X[:360], sensitive_features=GROUPS[:360])


def test_it_equals_transform_on_the_last_axis(eraser):
    module, expected = eraser.to_torch(), eraser.transform(NEW)
    assert np.abs(expected - NEW).max() > 0.1
    np.testing.assert_allclose(module(torch.tensor(NEW).view(4, 15, 8)).view(60, 8), expected, atol=1e-9)
    np.testing.assert_allclose(module(torch.tensor(NEW[0])), expected[0], atol=1e-9)
    assert module(torch.empty(0, 8)).shape == (0, 8)
    with pytest.raises(ValueError, match=r"fitted on 8 features.*has 7"):
        module(torch.zeros(2, 7))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 0.1)])
def test_it_follows_to(eraser, dtype, tolerance):
    module = eraser.to_torch().to(dtype)
    output = module(torch.tensor(NEW, dtype=dtype))
    assert output.dtype == dtype
    np.testing.assert_allclose(output.double(), eraser.transform(NEW), atol=tolerance)
    assert {buffer.device.type for buffer in module.to("meta").buffers()} == {"meta"}


def test_gradients_are_those_of_the_map(eraser):
    module = eraser.to_torch()
    assert not list(module.parameters())
    assert torch.autograd.gradcheck(
        module, torch.tensor(NEW[:2], requires_grad=True), atol=1e-4, fast_mode=True
    )


def test_it_is_rebuilt_from_json_and_tensors_and_shares_nothing_with_the_eraser(eraser):
    module, expected = eraser.to_torch(), eraser.transform(NEW)
    rebuilt = TorchEraser.from_config(json.loads(json.dumps(module.config())), module.state_dict())
    np.testing.assert_allclose(rebuilt(torch.tensor(NEW)), expected, atol=1e-9)
    for buffer in module.buffers():
        buffer.zero_()
    np.testing.assert_array_equal(eraser.transform(NEW), expected)


def test_a_trace_keeps_the_number_of_rows_free(eraser):
    rows = {0: torch.export.Dim("rows")}
    traced = torch.export.export(eraser.to_torch(), (torch.tensor(NEW[:3]),), dynamic_shapes=[rows])
    np.testing.assert_allclose(traced.module()(torch.tensor(NEW)), eraser.transform(NEW), atol=1e-9)


def test_sensitive_columns_may_be_present_or_absent():
    table = np.column_stack([GROUPS, X])
    eraser = SUPProjector(sensitive_columns=[0]).fit(table)
    for rows in (table, X):
        np.testing.assert_allclose(eraser.to_torch()(torch.tensor(rows)), eraser.transform(table), atol=1e-9)


def test_an_eraser_that_cannot_transform_has_no_module():
    with pytest.raises(NotFittedError):
        EARTransformer().to_torch()
    with pytest.raises(ValueError, match="cannot transform yet"):
        SUPProjector().partial_fit(X[::3], sensitive_features=GROUPS[::3]).to_torch()
