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
