"""Models saved by earlier releases open, whole, and give the output that they gave then."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sklearn_fairsift._saving import FORMAT_VERSION

HERE = Path(__file__).parent


def load(path):
    record = pickle.loads(path.read_bytes())
    X = pd.DataFrame(record["X"]) if isinstance(record["X"], dict) else np.array(record["X"])
    return record["model"], X, record["outputs"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_has_a_model_of_each_estimator(version):
    kinds = {type(load(path)[0]).__name__ for path in HERE.glob(f"format_{version}/*.pickle")}
    assert kinds >= {"IterativeSifting", "SUPProjector", "SAENeutralizer", "EARTransformer"}


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format_*/*.pickle")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_the_output_is_unchanged(path):
    model, X, outputs = load(path)
    assert len(model.groups_) == 2 and clone(model).get_params() == model.get_params()
    for method, expected in outputs.items():
        if method == "predict":
            assert model.predict(X).tolist() == expected
        else:
            np.testing.assert_allclose(getattr(model, method)(X), expected, atol=1e-5)


def test_a_saved_partial_fit_can_continue():
    model, X, outputs = load(HERE / "format_1" / "sup_partial.pickle")
    change = np.abs(model.partial_fit(X).transform(X) - outputs["transform"]).max()
    assert 0 < change < 0.1  # 40 more rows beside the 1,000 that it remembers


def test_a_parameter_that_is_newer_than_a_saved_model_takes_its_default():
    model = load(HERE / "format_1" / "sup.pickle")[0]
    del model.n_slices
    assert pickle.loads(pickle.dumps(model)).n_slices == type(model)().n_slices
