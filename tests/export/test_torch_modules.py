from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift.export import to_onnx
from sklearn_fairsift.text import with_eraser

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_a_sentence_encoder_with_an_eraser_takes_any_batch():
    folder = Path(__file__).parents[1] / "text" / "saved" / "ear"
    encoder = SentenceTransformer(str(folder), device="cpu", trust_remote_code=True)
    session = onnxruntime.InferenceSession(to_onnx(encoder, ["a c d", "k"]).SerializeToString())
    for texts in ["b e"], ["a", "b e f g", "k", "c d", "e e e e e e e"]:
        tokens = encoder.preprocess(texts)
        (output,) = session.run(None, {each.name: tokens[each.name].numpy() for each in session.get_inputs()})
        np.testing.assert_allclose(output, encoder.encode(texts), atol=1e-4)


JOBS = ["nurse", "pilot", "judge", "chef", "teacher", "farmer", "dentist", "clerk", "poet", "guard"]
PLACES = ["Leeds", "Ohio", "Lagos", "a small town", "the capital", "Peru", "the north", "Oslo"]
NEW_TEXTS = ["", "She runs the ward.", "He has flown freight across the Atlantic for twenty years. " * 9]


@pytest.fixture(scope="module")
def minilm():
    """MiniLM, the embeddings of some sentences, and whether each is about a woman."""
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    texts = [f"{who} is a {job} in {place}." for job in JOBS for place in PLACES for who in ("He", "She")]
    return encoder, encoder.encode(texts), np.arange(len(texts)) % 2


def assert_equals_encode(encoder):
    session = onnxruntime.InferenceSession(to_onnx(encoder, ["A sentence.", "Another."]).SerializeToString())
    assert [each.name for each in session.get_outputs()] == ["embedding"]
    for texts in NEW_TEXTS[:1], NEW_TEXTS:
        tokens = encoder.preprocess(texts)
        [output] = session.run(None, {each.name: tokens[each.name].numpy() for each in session.get_inputs()})
        np.testing.assert_allclose(output, encoder.encode(texts), atol=1e-4, strict=True)


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")
@pytest.mark.parametrize(
    "eraser",
    [
        SUPProjector(),
        EARTransformer(max_iter=2, max_advantage=None, max_distortion=None, random_state=0),
        SAENeutralizer(max_iter=2, random_state=0),
    ],
    ids=lambda eraser: type(eraser).__name__,
)
def test_minilm_with_each_eraser(eraser, minilm):
    encoder, embeddings, groups = minilm
    edited = with_eraser(encoder, eraser.fit(embeddings, sensitive_features=groups))
    assert np.abs(edited.encode(NEW_TEXTS) - encoder.encode(NEW_TEXTS)).max() > 1e-3
    assert_equals_encode(edited)


def test_truncate_dim_is_followed_and_a_prompt_is_named():
    folder = Path(__file__).parents[1] / "text" / "saved" / "sup"
    assert_equals_encode(SentenceTransformer(str(folder), device="cpu", truncate_dim=3))
    prompted = SentenceTransformer(str(folder), device="cpu", prompts={"q": "a b "}, default_prompt_name="q")
    with pytest.raises(ValueError, match="default_prompt_name='q'"):
        to_onnx(prompted, ["a c"])
    prompted.default_prompt_name = None
    assert_equals_encode(prompted)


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
