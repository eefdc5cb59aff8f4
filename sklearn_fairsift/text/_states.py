"""The states that an eraser in a layer of a language model will meet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from .._data import Codes, Singles
from .._nn import standard_torch
from .._validation import check_number
from ._folders import is_sentence_encoder
from ._layers import find_layer, first_tensor, hook_after_erasers
from ._texts import read_texts

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@standard_torch()
def collect_states(
    model: nn.Module,
    tokenizer: "PreTrainedTokenizerBase",
    texts: Iterable[str],
    *,
    layer: str,
    max_length: int | None = None,
) -> tuple[Singles, Codes]:
    """Run a language model on texts, and return the states that an eraser in one of its layers will meet.

    Each text is run alone and without dropout, so no state belongs to padding. The model stops at the layer,
    and is left as it was. See :doc:`/language_model`.

    Parameters
    ----------
    model : torch.nn.Module
        It takes token ids as its first argument, as the models of transformers do. Of a model with an
        encoder and a decoder, only the encoder is run.
    tokenizer : PreTrainedTokenizer
        The model's tokenizer.
    texts : list of str
        Running text like that which the model will meet.
    layer : str
        The submodule's name, as for :func:`with_eraser`.
    max_length : int, default=None
        How many tokens of each text to read. With None, a text that is too long for the model is refused.

    Returns
    -------
    states : ndarray of shape (n_states, n_features)
        In float32, text by text. A text has a row for each token, or one row if the layer pools them.
    text_numbers : ndarray of shape (n_states,)
        The position in ``texts`` of each state's text, so that ``groups[text_numbers]`` gives its group.

    Examples
    --------
    >>> from sklearn_fairsift import SUPProjector
    >>> from sklearn_fairsift.text import collect_states
    >>> states, numbers = collect_states(model, tokenizer, texts, layer="transformer.ln_f")  # doctest: +SKIP
    >>> eraser = SUPProjector().fit(states, sensitive_features=genders[numbers])  # doctest: +SKIP
    """
    if not isinstance(model, nn.Module) or is_sentence_encoder(model):
        raise TypeError(
            f"model must be a torch module that takes token ids; got a {type(model).__name__}. Of a "
            "SentenceTransformer, pass model.transformers_model, or use encode for its last output."
        )
    check_number("max_length", max_length, low=1, integer=True, also=(None,))
    target = find_layer(model, layer)
    config = getattr(model, "config", None)
    tokens = _tokenize(tokenizer, read_texts(texts, "texts"), max_length, config)
    encoder = model
    if getattr(config, "is_encoder_decoder", False):
        encoder = model.get_encoder()  # type: ignore[operator]
    device = next(model.parameters(), torch.zeros(())).device

    recorder = _Recorder(layer)
    numbers = [number for number, ids in enumerate(tokens) if ids]
    with _evaluation_mode(model), hook_after_erasers(target, recorder.hook), torch.no_grad():
        states = [recorder.run(encoder, torch.tensor([tokens[number]], device=device)) for number in numbers]
    return torch.cat(states).numpy(), np.repeat(numbers, [len(block) for block in states])


@contextmanager
def _evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Switch off dropout, and afterwards give each submodule its own mode back."""
    was_training = [(part, part.training) for part in model.modules()]
    try:
        model.eval()
        yield
    finally:
        for part, is_training in was_training:
            part.training = is_training


def _tokenize(
    tokenizer: "PreTrainedTokenizerBase", texts: list[str], max_length: int | None, config: object
) -> list[list[int]]:
    """Each text's token ids. A text that is still too long for the model is refused."""
    tokens = []
    if texts:
        encoded = tokenizer(texts, truncation=max_length is not None, max_length=max_length, verbose=False)
        tokens = encoded["input_ids"]
    if not any(tokens):
        raise ValueError("texts has no tokens. Pass a list of texts like those that the model will meet.")
    n_positions = getattr(config, "max_position_embeddings", None) or 0
    limit = min(length for length in (tokenizer.model_max_length, n_positions) if length > 0)
    longest = np.argmax([len(ids) for ids in tokens])
    if len(tokens[longest]) > limit:
        raise ValueError(
            f"Text {longest} has {len(tokens[longest])} tokens, and the model takes at most {limit}. Pass "
            f"max_length={limit} or less to read the start of each text, or split the long ones."
        )
    return tokens


class _Reached(Exception):
    """The layer has given all its states, so the rest of the model need not run."""


class _Recorder:
    """Keeps a layer's outputs. The first text runs to the end, to count the calls of a shared layer."""

    def __init__(self, layer: str) -> None:
        self.layer = layer
        #: How often the model calls the layer for one text, or 0 before the first.
        self.n_calls = 0
        self.outputs: list[Tensor] = []

    def hook(self, module: nn.Module, inputs: object, output: object) -> None:
        states = first_tensor(output)
        self.outputs.append(states.reshape(-1, states.shape[-1]).to("cpu", torch.float32, copy=True))
        if len(self.outputs) == self.n_calls:
            raise _Reached

    def run(self, model: nn.Module, ids: Tensor) -> Tensor:
        """The layer's states for one text."""
        self.outputs = []
        with suppress(_Reached):
            model(ids)
        if not self.outputs:
            raise ValueError(
                f"The model does not call layer={self.layer!r} when it reads a text. Name one that it "
                "calls; in a model with an encoder and a decoder, name one in the encoder."
            )
        if self.n_calls == 0:
            self.n_calls = len(self.outputs)
        return torch.cat(self.outputs)
