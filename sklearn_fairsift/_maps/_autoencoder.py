"""The clamping of a sparse autoencoder's latents.

References
----------
Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES. Section 3.2.
"""

from dataclasses import dataclass

from .._data import Codes, Floats
from .._saving import Saved
from ._arrays import Array, keep_largest, relu, reset_columns


@dataclass(frozen=True)
class AutoencoderEdit(Saved, kind="autoencoder"):
    """Sets the ``clamped`` latents to ``neutral``, and the ``erased`` columns to their centre."""

    center: Floats
    encoder: Floats
    encoder_bias: Floats
    top_k: int | None
    decoder: Floats
    decoder_bias: Floats
    clamped: Codes
    neutral: Floats
    keep_residual: bool
    erased: Codes

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return len(self.encoder)

    def encode(self, block: Array) -> Array:
        """The latents: the positive inputs, and only the ``top_k`` largest of those."""
        latents = relu((block - self.center) @ self.encoder.T + self.encoder_bias)
        return latents if self.top_k is None else keep_largest(latents, self.top_k)

    def decode(self, latents: Array) -> Array:
        return latents @ self.decoder + self.decoder_bias

    def __call__(self, block: Array) -> Array:
        latents = self.encode(block)
        start = block if self.keep_residual else self.decode(latents)
        shifts = self.neutral - latents[:, self.clamped]
        edited = start + shifts @ self.decoder[self.clamped]  # in one expression, NumPy reuses the product
        return reset_columns(edited, self.erased, self.center)
