"""The paper's four parts: encoder F, head H, projection G and the codebook."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._data import TableEncoding
from .._nn import (
    copy_module,
    isolated_rng,
    linear,
    load_weights,
    make_generator,
    mlp,
    standard_torch,
    uniform,
)
from ._design import Design
from ._first_layer import SparseLayer, SpreadTable, TableLayer

#: The width of a code, and of the head's hidden layer: small, since both read an embedding of a few columns.
CODE_WIDTH = 8
_HEAD_WIDTH = 16


class Predictor(nn.Module):
    """F and H: the part that is kept.

    An encoder that does not end in a linear layer which steering can move is followed by one, ``mixer``.
    """

    def __init__(self, design: Design, encoder: Any, head: Any, generator: torch.Generator) -> None:
        super().__init__()
        hidden, width = design.hidden_layer_sizes, design.n_components
        encoding: Any = design.encoding
        self.width = width
        self.mixer: nn.Module = nn.Identity()
        is_table = isinstance(encoding, TableEncoding)
        self.spread = SpreadTable(encoding) if encoder is not None and is_table else nn.Identity()
        if encoder is not None:
            self.encoder = user_module("encoder", encoder, encoding.width, width)
            self.takes_keywords = _takes_keywords(self.encoder, getattr(encoding, "keys", None) or [])
        else:
            widths: list[int] = [*hidden, width]
            first, *rest = widths
            layer = (TableLayer if is_table else SparseLayer)(encoding, first, generator)
            later = [nn.ReLU(), *mlp(widths, generator)] if rest else []
            self.encoder = nn.Sequential(layer, *later).float()
            self.takes_keywords = False
        if head is not None:
            self.head = user_module("head", head, width, design.n_classes)
        else:
            self.head = mlp([width, max(_HEAD_WIDTH, design.n_classes), design.n_classes], generator)
        self.head.float()

    @classmethod
    def restored(
        cls, design: Design, weights: Mapping[str, NDArray[Any]], encoder: Any, head: Any
    ) -> "Predictor":
        """The networks with their trained weights, in eval mode on the CPU."""
        with standard_torch(), isolated_rng(design.seed):
            predictor = cls(design, encoder, head, make_generator(0)).cpu()
            if "mixer.weight" in weights:
                predictor.add_mixer("cpu")
            load_weights(predictor, weights)
        return predictor.eval()

    def add_mixer(self, device: Any) -> None:
        """It starts as the identity."""
        self.mixer = mixer = linear(self.width, self.width, make_generator(0)).to(device)
        nn.init.eye_(mixer.weight)
        nn.init.zeros_(mixer.bias)

    @property
    def input_dtype(self) -> type[np.floating[Any]]:
        """The precision that the encoder works in."""
        is_double = any(parameter.dtype == torch.float64 for parameter in self.encoder.parameters())
        return np.float64 if is_double else np.float32

    def embed(self, rows: Any) -> Tensor:
        """Z, before any noise or pruning."""
        output = self.encoder(**rows) if self.takes_keywords else self.encoder(self.spread(rows))
        if not isinstance(output, Tensor):
            raise TypeError(
                f"encoder must return a tensor with a row for each row of X; got a {type(output).__name__}. "
                "Wrap it in a module that pools its output and ends in a linear layer."
            )
        if output.shape[1:] != (self.width,):
            raise ValueError(
                f"encoder gives rows of shape {tuple(output.shape[1:])}, and n_components is {self.width}. "
                "It must give one flat row of n_components values for each row of X."
            )
        embedding: Tensor = self.mixer(output.float())
        return embedding

    def logits(self, embedding: Tensor) -> Tensor:
        """One column a class, also from a binary head that has a single output."""
        logits: Tensor = self.head(embedding).reshape(embedding.shape[0], -1)
        return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


class Codebook(nn.Module):
    """G and the codes. With several strata, each has its own codes and its own linear read-out of G."""

    def __init__(
        self, projection: nn.Module, width: int, shape: tuple[int, int], generator: torch.Generator
    ) -> None:
        """``width`` is that of G's output, and ``shape`` is (strata, groups)."""
        super().__init__()
        self.projection = projection
        self.readout = linear(width, shape[0] * CODE_WIDTH, generator) if shape[0] > 1 else None
        self.codes = uniform((*shape, CODE_WIDTH if shape[0] > 1 else width), 0.5, generator)

    def project(self, embedding: Tensor, strata: Tensor) -> Tensor:
        """Each row's place among the codes of its stratum."""
        projected: Tensor = self.projection(embedding)
        if self.readout is None:
            return projected
        own = strata[:, None, None].expand(-1, 1, CODE_WIDTH)
        return self.readout(projected).view(len(strata), -1, CODE_WIDTH).gather(1, own).squeeze(1)

    def distances(self, embedding: Tensor, strata: Tensor) -> Tensor:
        """From each row to every code of its stratum: (rows, groups)."""
        offsets = self.project(embedding, strata)[:, None] - self.codes.index_select(0, strata)
        return torch.linalg.vector_norm(offsets, dim=2)


def _takes_keywords(module: nn.Module, keys: list[str]) -> bool:
    """Whether ``forward`` names the keys of a dict of inputs. If not, it gets the dict itself."""
    try:
        inspect.signature(module.forward).bind(**dict.fromkeys(keys))
    except TypeError:
        return False
    return bool(keys)


def user_module(name: str, given: Any, n_in: int, n_out: int) -> nn.Module:
    """A private copy of a module, or of what a factory makes for these widths."""
    module = given if isinstance(given, nn.Module) or not callable(given) else given(n_in, n_out)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"{name} must be a torch module, or a function of the input and output widths that returns one; "
            f"got {module!r}."
        )
    return copy_module(module)


def try_predictor(predictor: Predictor, inputs: Any, n_classes: int) -> torch.Tensor:
    """Z for a few rows, having checked that a user's modules fit together."""
    predictor.eval()
    embedding = try_module("encoder", predictor.embed, inputs)
    if try_module("head", predictor.logits, embedding).shape[1] != n_classes:
        raise ValueError(f"head must give one logit for each of the {n_classes} classes of y.")
    return embedding


def try_module(name: str, forward: Callable[[Any], torch.Tensor], inputs: Any) -> torch.Tensor:
    try:
        with torch.no_grad():
            return forward(inputs)
    except RuntimeError as error:
        given = (
            f"a dict of {list(inputs)}"
            if isinstance(inputs, dict)
            else f"{inputs.dtype} rows of shape {tuple(inputs.shape[1:])}"
        )
        raise ValueError(
            f"{name} failed on {given}: {error}. A function of the input and output widths that returns a "
            "module always gets the right widths."
        ) from error
