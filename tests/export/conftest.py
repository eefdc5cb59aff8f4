import os

import numpy as np
import pandas as pd
import pytest

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.export import to_onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before any test imports onnxruntime


def table(n_rows, seed):
    """Numbers and text, each with missing values, and a target that depends on every column."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["Female", "Male"], n_rows)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "pay rate": rng.lognormal(sex == "Male", 1.5).round(1),
            "remote": rng.random(n_rows) < 0.3,
            "job": rng.choice([" Sales", "Tech", "École", "HR"], n_rows),
            "site": pd.Categorical(rng.integers(100, 108, n_rows)),
            "sex": sex,
        }
    )
    score = X["age"] / 20 + np.log1p(X["pay rate"]) + X["remote"] + (X["job"] == "Tech") * 2
    score += (X["site"].cat.codes % 3 == 0) * 2 + rng.normal(size=n_rows)
    for name in "pay rate", "job", "site":
        X[name] = X[name].mask(rng.random(n_rows) < 0.08)
    return X, score.to_numpy()


@pytest.fixture(scope="session")
def people():
    """Rows to fit on, their scores, and new rows, which also have an unseen job and missing ages."""
    (X, score), (new, _) = table(900, 0), table(400, 1)
    new["job"] = new["job"].mask(new.index % 17 == 0, "Pilot")
    new["age"] = new["age"].mask(new.index % 19 == 0)
    return X, score, new


@pytest.fixture(scope="session")
def serve():
    """Run a graph as a server would, from the documented types alone."""

    import onnxruntime

    def run(graph, X):
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        feed = {}
        for each in session.get_inputs():
            values = X[[each.name]] if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
            is_text = each.type == "tensor(string)"
            feed[each.name] = (
                values.astype(object).fillna("").map(str).to_numpy(object)
                if is_text
                else values.to_numpy("f8" if each.type == "tensor(double)" else "f4")
            )
        return session.run(None, feed)

    return run


@pytest.fixture(scope="session")
def assert_served(serve):
    """Export on five rows, and compare every output on others."""

    def compare(model, sample, new):
        methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
        if isinstance(model, FairClassifier):
            methods.append("decision_function")
        outputs = serve(to_onnx(model, sample[:5]), new)
        for method, output in zip(methods, outputs, strict=True):
            expected = np.asarray(getattr(model, method)(new))
            assert output.shape == expected.shape
            if output.dtype.kind == "f":
                np.testing.assert_allclose(output, expected, atol=1e-4, rtol=1e-5)
            else:
                assert output.tolist() == expected.tolist()

    return compare
