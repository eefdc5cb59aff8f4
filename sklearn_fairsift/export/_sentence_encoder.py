"""The graph from a SentenceTransformer's tokens to its embeddings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import onnx
import torch

from .._nn import copy_module
from ._errors import Unconvertible
from ._runtime import Session, differing_rows
from ._torch import export_function

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

OUTPUT = "embedding"
#: The last is cut at the longest length that the encoder reads, if that is up to 512 tokens.
TEST_TEXTS = ["Hello", "After the meeting, they walked to the station.", "One more word, " * 130]


def sentence_encoder_graph(model: "SentenceTransformer", texts: Sequence[str]) -> onnx.ModelProto:
    """The graph, checked against ``encode`` on batches of several sizes and lengths."""
    if isinstance(texts, str) or not len(texts) or not all(isinstance(text, str) for text in texts):
        raise TypeError("For a sentence encoder, X_sample must be a list of texts.")
    texts = list(texts)
    path = [type(model).__name__]
    if prompt := model.prompts.get(model.default_prompt_name):
        raise Unconvertible(
            f"With default_prompt_name={model.default_prompt_name!r}, encode puts the prompt {prompt!r} "
            "before each text, and a graph starts after the tokenizer. Set default_prompt_name to None, and "
            "put the prompt before each text where you serve it.",
            path,
        )
    encoder = copy_module(model).cpu().float().eval()
    # The exporter would take a size of 1 for a fixed one.
    features = encoder.preprocess([f"{texts[0]} {texts[0]}", texts[-1]])
    names = [name for name, value in features.items() if isinstance(value, torch.Tensor)]

    def embed(*tensors: torch.Tensor) -> torch.Tensor:
        embeddings = encoder(dict(features) | dict(zip(names, tensors, strict=True)))["sentence_embedding"]
        return embeddings[:, : encoder.truncate_dim]

    examples = [features[name] for name in names]
    graph = export_function(encoder, embed, examples, {0: "n", 1: "tokens"}, names=[*names, OUTPUT])
    session = Session(graph)
    for batch in texts[:1], texts, TEST_TEXTS:
        tokens = encoder.preprocess(batch)
        [output] = session.run({name: tokens[name].numpy() for name in names})
        if differing_rows(output, encoder.encode(batch, show_progress_bar=False)).any():
            raise Unconvertible(
                f"torch.onnx wrote a graph that differs from encode on {len(batch)} texts. A module may "
                "branch on the number or the length of the texts.",
                path,
            )
    return graph
