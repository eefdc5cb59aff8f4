"""The classifier's dense layers, and the pruning between its encoder and its head."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data import AnyArray, Floats, SparseEncoding, TableEncoding
from ._arrays import Array, cast, namespace, relu, sum_rows, sum_sparse

#: Beside training noise of 1, the head can hardly use a direction this faint. A probe would rescale it.
MIN_DEVIATION = 0.5


class Pruning(NamedTuple):
    """``components`` has an orthonormal row for each direction kept, then a row of zeros for each other."""

    center: Floats
    components: Floats

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.zeros(width), np.eye(width))

    @classmethod
    def from_embedding(cls, embedding: AnyArray, weights: Floats, noise: float = 1.0) -> Self:
        """Keep the principal directions that stand out from the ``noise``, and always the first."""
        center = weights @ embedding
        centred = embedding - center
        variances, directions = np.linalg.eigh((centred.T * weights) @ centred)
        is_kept = np.sqrt(variances[::-1].clip(0)) >= MIN_DEVIATION * noise
        is_kept[0] = True
        return cls(center, np.where(is_kept[:, None], directions.T[::-1], 0))

    def project(self, embedding: Array) -> Array:
        """What ``transform`` returns."""
        return (embedding - self.center) @ self.components.T

    def prune(self, embedding: Array) -> Array:
        """What the head receives: that alone, back in the encoder's coordinates."""
        return self.project(embedding) @ self.components + self.center


@dataclass(frozen=True)
class DenseNetwork:
    """The built-in encoder and head, in float64, so that a row's result does not depend on its neighbours.

    ``weights`` are named as in ``sifting._networks.Predictor``. A block of rows comes from ``encoding``.
    """

    encoding: TableEncoding | SparseEncoding
    weights: Mapping[str, AnyArray]

    def embed(self, block: Array) -> Array:
        """The embedding, before pruning."""
        hidden = self._first_layer(block)
        if "encoder.2.bias" in self.weights:
            hidden = self._layers("encoder", 2, relu(hidden))
        return affine(hidden, self.weights, "mixer") if "mixer.bias" in self.weights else hidden

    def logits(self, embedding: Array) -> Array:
        return self._layers("head", 0, embedding)

    def _first_layer(self, block: Array) -> Array:
        tokens = self.weights["encoder.0.tokens"]
        bias = self.weights["encoder.0.bias"]
        if sparse.issparse(block):
            return sum_sparse(tokens, block.data, block.indices, block.indptr) + bias
        if isinstance(self.encoding, SparseEncoding):
            return block @ cast(tokens, block) + bias
        xp = namespace(block)
        n_numbers = self.encoding.n_numbers
        numbers = block[:, :n_numbers]
        if self.encoding.numbers.binned:
            numbers = _piecewise_linear_code(numbers, self.encoding)
        weight = self.weights["encoder.0.weight"] * cast(self.weights["encoder.0.gains"], block)
        hidden = numbers @ weight
        if block.shape[1] > n_numbers:
            hidden = hidden + sum_rows(tokens, xp.astype(block[:, n_numbers:], xp.int64), block)
        return hidden + bias

    def _layers(self, part: str, index: int, values: Array) -> Array:
        """The linear layers from ``index`` on, which have every other place, with a ReLU between each two."""
        values = affine(values, self.weights, f"{part}.{index}")
        is_last = f"{part}.{index + 2}.bias" not in self.weights
        return values if is_last else self._layers(part, index + 2, relu(values))


def _piecewise_linear_code(numbers: Array, encoding: TableEncoding) -> Array:
    """The numbers, with a column for each bin of those that are binned."""
    xp = namespace(numbers)
    sources, limits = encoding.bins
    shift, low, high = xp.asarray(limits, dtype=numbers.dtype, device=numbers.device)
    repeated = xp.take(numbers, xp.asarray(sources, device=numbers.device), axis=1)
    return xp.minimum(xp.maximum(repeated - shift, low), high)


def affine(values: Array, weights: Mapping[str, Array], layer: str) -> Array:
    """The linear layer of that name."""
    return values @ cast(weights[f"{layer}.weight"], values).T + weights[f"{layer}.bias"]
