"""A fitted classifier as one torch module. Pickles name this module, so it keeps its path."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from .._data import Encoding, RawEncoding, Rows, UserData
from .._maps import Pruning
from .._nn import Batch, as_tensors, floats
from ._networks import Predictor


class SiftedNetwork(nn.Module):
    """The trained ``encoder`` and ``head``, with the pruning between them and the calibration after them.

    Calling it gives the logits, a column for each class, and :meth:`embed` gives the embedding.
    """

    def __init__(
        self,
        predictor: Predictor,
        encoding: Encoding,
        read: Callable[[UserData], Rows],
        pruning: Pruning,
        temperature: float,
        resolution: float,
    ) -> None:
        super().__init__()
        self.predictor = predictor
        self.encoding = encoding
        self.read = read
        self.center = nn.Buffer(floats(pruning.center))
        self.components = nn.Buffer(floats(pruning.components))
        self.temperature = temperature
        self.resolution = resolution

    @property
    def encoder(self) -> nn.Module:
        return self.predictor.encoder

    @property
    def head(self) -> nn.Module:
        return self.predictor.head

    def forward(self, X: UserData = None, **tensors: Tensor) -> Tensor:
        """Compute the logits of ``X``, or of a dict's tensors given by name."""
        kept = self._project(tensors if X is None else X) @ self.components + self.center
        return self.predictor.logits(kept) / self.temperature

    def embed(self, X: UserData = None, **tensors: Tensor) -> Tensor:
        """Compute what ``transform`` returns."""
        embedding = self._project(tensors if X is None else X)
        step = self.resolution
        return step * (embedding / step).round() if step else embedding

    def _project(self, X: UserData) -> Tensor:
        return (self.predictor.embed(self._inputs(X)) - self.center) @ self.components.T

    def _inputs(self, X: UserData) -> Batch:
        """Tensors go straight to a user's encoder, so that they get gradients. The rest is read as in fit."""
        encoding = self.encoding
        dtype = self.predictor.input_dtype
        if isinstance(encoding, RawEncoding):
            precision = getattr(torch, dtype.__name__)

            def cast(values: Tensor) -> Tensor:
                return values.to(precision) if values.is_floating_point() else values

            keys = encoding.keys or []
            if keys and isinstance(X, Mapping) and all(isinstance(X.get(key), Tensor) for key in keys):
                return {key: cast(X[key]) for key in keys}
            if isinstance(X, Tensor):
                return cast(X if encoding.columns is None else X[:, encoding.columns.tolist()])
        return as_tensors(self.read(X)[:], self.center.device, dtype)
