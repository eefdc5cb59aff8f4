"""The paper's four parts: encoder F, head H, projection G and the codebook."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._data import TableEncoding
from .._nn import copy_module, linear, mlp, uniform
from ._design import Design
from ._first_layer import SparseLayer, SpreadTable, TableLayer

#: The width of a code, and of the head's hidden layer: small, since both read an embedding of a few columns.
CODE_WIDTH = 8
_HEAD_WIDTH = 16


class Predictor(nn.Module):
    """F and H: the part that is kept."""

    def __init__(self, design: Design, encoder: Any, head: Any, generator: torch.Generator) -> None:
        super().__init__()
        hidden, width = design.hidden_layer_sizes, design.n_components
        encoding: Any = design.encoding
        is_table = isinstance(encoding, TableEncoding)
        self.spread = SpreadTable(encoding) if encoder is not None and is_table else nn.Identity()
        if encoder is not None:
            self.encoder = user_module("encoder", encoder, encoding.width, width)
        else:
            widths: list[int] = [*hidden, width]
            first, *rest = widths
            layer = (TableLayer if is_table else SparseLayer)(encoding, first, generator)
            later = [nn.ReLU(), *mlp(widths, generator)] if rest else []
            self.encoder = nn.Sequential(layer, *later).float()
        if head is not None:
            self.head = user_module("head", head, width, design.n_classes)
        else:
            self.head = mlp([width, max(_HEAD_WIDTH, design.n_classes), design.n_classes], generator)
        self.head.float()

    @property
    def input_dtype(self) -> type[np.floating[Any]]:
        """The precision that the encoder works in."""
        is_double = any(parameter.dtype == torch.float64 for parameter in self.encoder.parameters())
        return np.float64 if is_double else np.float32

    def embed(self, rows: Any) -> Tensor:
        """Z, before any noise or pruning."""
        embedding: Tensor = self.encoder(self.spread(rows))
        return embedding.float()

    def logits(self, embedding: Tensor) -> Tensor:
        """One column a class, also from a binary head that has a single output."""
        logits: Tensor = self.head(embedding).reshape(len(embedding), -1)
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


def user_module(name: str, given: Any, n_in: int, n_out: int) -> nn.Module:
    """A private copy of a module, or of what a factory makes for these widths."""
    module = given if isinstance(given, nn.Module) or not callable(given) else given(n_in, n_out)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"{name} must be a torch module, or a function of the input and output widths that returns one; "
            f"got {module!r}."
        )
    return copy_module(module)
