"""The clamping of a sparse autoencoder's latents."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data import Floats


@dataclass(frozen=True)
class AutoencoderEdit:
    """Sets the ``clamped`` latents to ``neutral``, and the ``erased`` columns to their centre."""

    center: Floats
    encoder: Floats
    encoder_bias: Floats
    top_k: int | None
    decoder: Floats
    decoder_bias: Floats
    clamped: NDArray[np.intp]
    neutral: Floats
    keep_residual: bool
    erased: NDArray[np.intp]

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return len(self.encoder)

    def encode(self, block: Floats) -> Floats:
        """The latents: the positive inputs, and only the ``top_k`` largest of those."""
        latents = np.maximum((block - self.center) @ self.encoder.T + self.encoder_bias, 0)
        if self.top_k is not None:
            np.put_along_axis(latents, latents.argpartition(-self.top_k, axis=1)[:, : -self.top_k], 0, axis=1)
        return latents

    def decode(self, latents: Floats) -> Floats:
        return latents @ self.decoder + self.decoder_bias

    def __call__(self, block: Floats) -> Floats:
        latents = self.encode(block)
        start = block if self.keep_residual else self.decode(latents)
        edited = start + (self.neutral - latents[:, self.clamped]) @ self.decoder[self.clamped]
        edited[:, self.erased] = self.center[self.erased]
        return edited
