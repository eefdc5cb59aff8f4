"""The classifier's dense layers, and the pruning between its encoder and its head."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data import SparseEncoding, TableEncoding
from ._arrays import Array, cast, namespace, relu, sum_rows, sum_sparse

#: Beside training noise of 1, the head can hardly use a direction this faint. A probe would rescale it.
_LEAST_DEVIATION = 0.5
#: The kernel term cannot see into a direction this much fainter than the first, so groups could hide there.
_LEAST_RATIO = 0.1


class Pruning(NamedTuple):
    """``components`` has an orthonormal row for each direction kept, then a row of zeros for each other."""

    center: NDArray[np.float64]
    components: NDArray[np.float64]

    @classmethod
    def none(cls, width: int) -> "Pruning":
        return cls(np.zeros(width), np.eye(width))

    @classmethod
    def of(
        cls, embedding: NDArray[Any], weights: NDArray[np.float64], n_classes: int, strength: float = 1.0
    ) -> "Pruning":
        """Keep the principal directions that stand out from the noise, and always the first.

        A decision needs at most one fewer than the classes. Any more must also stand out beside the first.
        ``strength`` scales both limits, and at 0 every direction is kept.
        """
        center = weights @ embedding
        centred = embedding - center
        variances, directions = np.linalg.eigh((centred.T * weights) @ centred)
        deviations = np.sqrt(variances[::-1].clip(0))
        keep = deviations >= strength * _LEAST_DEVIATION
        keep[n_classes - 1 :] &= deviations[n_classes - 1 :] >= strength * _LEAST_RATIO * deviations[0]
        keep[0] = True
        return cls(center, directions.T[::-1] * keep[:, None])

    def project(self, embedding: Array) -> Array:
        """What ``transform`` returns."""
        return (embedding - self.center) @ self.components.T

    def restore(self, projected: Array) -> Array:
        """What the head receives: that alone, back in the encoder's coordinates."""
        return projected @ self.components + self.center


@dataclass(frozen=True)
class DenseNetwork:
    """The built-in encoder and head, in float64, so that a row's result does not depend on its neighbours.

    ``weights`` are named as in ``sifting._networks.Predictor``. A block of rows comes from ``encoding``.
    """

    encoding: TableEncoding | SparseEncoding
    weights: Mapping[str, NDArray[Any]]

    def embed(self, block: Array) -> Array:
        """The embedding, before pruning."""
        hidden = self._first_layer(block)
        if "encoder.2.bias" in self.weights:
            hidden = self._layers("encoder", 2, relu(hidden))
        return affine(hidden, self.weights, "mixer") if "mixer.bias" in self.weights else hidden

    def logits(self, embedding: Array) -> Array:
        return self._layers("head", 0, embedding)

    def _first_layer(self, block: Array) -> Array:
        tokens, bias = self.weights["encoder.0.tokens"], self.weights["encoder.0.bias"]
        if sparse.issparse(block):
            return sum_sparse(tokens, block.data, block.indices, block.indptr) + bias
        if isinstance(self.encoding, SparseEncoding):
            return block @ cast(tokens, block) + bias
        xp, n_numbers = namespace(block), self.encoding.n_numbers
        numbers = block[:, :n_numbers]
        if self.encoding.numbers.binned:
            sources, limits = self.encoding.bins
            shift, low, high = xp.asarray(limits, dtype=block.dtype, device=block.device)
            spread = xp.take(numbers, xp.asarray(sources, device=block.device), axis=1)
            numbers = xp.minimum(xp.maximum(spread - shift, low), high)
        hidden = numbers @ (self.weights["encoder.0.weight"] * cast(self.weights["encoder.0.gains"], block))
        if block.shape[1] > n_numbers:
            hidden = hidden + sum_rows(tokens, xp.astype(block[:, n_numbers:], xp.int64), block)
        return hidden + bias

    def _layers(self, part: str, index: int, values: Array) -> Array:
        """The linear layers from ``index`` on, which have every other place, with a ReLU between each two."""
        values = affine(values, self.weights, f"{part}.{index}")
        is_last = f"{part}.{index + 2}.bias" not in self.weights
        return values if is_last else self._layers(part, index + 2, relu(values))


def affine(values: Array, weights: Mapping[str, Array], layer: str) -> Array:
    """The linear layer of that name."""
    return values @ cast(weights[f"{layer}.weight"], values).T + weights[f"{layer}.bias"]
