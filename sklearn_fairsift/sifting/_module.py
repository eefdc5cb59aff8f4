"""A fitted classifier as one torch module."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._data import Encoding, RawEncoding, Rows
from .._maps import Pruning
from .._nn import as_tensors, floats
from ._networks import Predictor


class SiftedNetwork(nn.Module):
    """The trained ``encoder`` and ``head``, with the pruning between them and the calibration after them.

    Calling it gives the logits, a column for each class, and :meth:`embed` gives the embedding.
    """

    def __init__(
        self,
        predictor: Predictor,
        encoding: Encoding,
        read: Callable[[Any], Rows],
        pruning: Pruning,
        temperature: float,
        resolution: float,
    ) -> None:
        super().__init__()
        self.predictor, self.encoding, self.read = predictor, encoding, read
        self.center, self.components = (nn.Buffer(floats(values)) for values in pruning)
        self.temperature, self.resolution = temperature, resolution

    @property
    def encoder(self) -> nn.Module:
        return self.predictor.encoder

    @property
    def head(self) -> nn.Module:
        return self.predictor.head

    def forward(self, X: Any = None, **tensors: Tensor) -> Tensor:
        """Compute the logits of ``X``, or of a dict's tensors given by name."""
        kept = self._project(tensors if X is None else X) @ self.components + self.center
        return self.predictor.logits(kept) / self.temperature

    def embed(self, X: Any = None, **tensors: Tensor) -> Tensor:
        """Compute what ``transform`` returns."""
        embedding, step = self._project(tensors if X is None else X), self.resolution
        return step * (embedding / step).round() if step else embedding

    def _project(self, X: Any) -> Tensor:
        return (self.predictor.embed(self._inputs(X)) - self.center) @ self.components.T

    def _inputs(self, X: Any) -> Any:
        """Tensors go straight to a user's encoder, so that they get gradients. The rest is read as in fit."""
        encoding, dtype = self.encoding, self.predictor.input_dtype
        if isinstance(encoding, RawEncoding):
            precision = getattr(torch, dtype.__name__)

            def cast(values: Tensor) -> Tensor:
                return values.to(precision) if values.is_floating_point() else values

            if (
                isinstance(X, Mapping)
                and encoding.keys
                and all(isinstance(X.get(k), Tensor) for k in encoding.keys)
            ):
                return {key: cast(X[key]) for key in encoding.keys}
            if isinstance(X, Tensor):
                return cast(X if encoding.columns is None else X[:, encoding.columns.tolist()])
        return as_tensors(self.read(X)[:], self.center.device, dtype)
