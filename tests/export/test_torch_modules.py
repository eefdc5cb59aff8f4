from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_a_sentence_encoder_with_an_eraser_takes_any_batch():
    folder = Path(__file__).parents[1] / "text" / "saved" / "ear"
    encoder = SentenceTransformer(str(folder), device="cpu", trust_remote_code=True)
    session = onnxruntime.InferenceSession(to_onnx(encoder, ["a c d", "k"]).SerializeToString())
    for texts in ["b e"], ["a", "b e f g", "k", "c d", "e e e e e e e"]:
        tokens = encoder.preprocess(texts)
        (output,) = session.run(None, {each.name: tokens[each.name].numpy() for each in session.get_inputs()})
        np.testing.assert_allclose(output, encoder.encode(texts), atol=1e-4)


def test_a_classifier_with_modules_of_your_own(people, assert_served):
    X, score, new = people
    model = IterativeSifting(
        sensitive_columns=["sex"], encoder=torch.nn.Linear, head=torch.nn.Linear, max_iter=2
    )
    assert_served(model.fit(X, score > 6), X, new)


class Tokens(torch.nn.Embedding):
    def forward(self, rows):
        return super().forward(rows["ids"]).mean(dim=1) * rows["size"][:, None]


def test_a_dict_of_arrays_has_an_input_for_each():
    rng = np.random.default_rng(0)
    X = {"ids": rng.integers(9, size=(200, 5)), "size": rng.random(200)}
    model = IterativeSifting(encoder=Tokens(9, 4), n_components=4, max_iter=2)
    model.fit(X, X["size"] > 0.5, sensitive_features=np.arange(200) % 2)
    graph = to_onnx(model, {name: values[:5] for name, values in X.items()})
    feed = {name: values.astype(np.float32) for name, values in X.items()}
    probabilities = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feed)[1]
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-4)
