"""Checks that an eraser was fitted on the kind of embedding that a sentence encoder gives."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..metrics._word_vectors import as_floats

#: Texts of several lengths, whose embeddings show what an encoder returns.
EXAMPLES = [
    "Hello",
    "This is a sentence.",
    "After the meeting, they walked to the station and took a train home.",
]
#: Two sets of embeddings whose typical lengths differ by more than this factor are on different scales.
_SAME_SCALE = 1.25
#: How far the typical length of the fitted rows may read from 1 if they were normalised.
_UNIT_LENGTH_TOLERANCE = 0.05


def is_normalised(embeddings: Tensor) -> bool:
    """Whether every row has unit length, to the precision of its type."""
    tolerance = max(1e-4, 2 * torch.finfo(embeddings.dtype).eps)
    return np.allclose(np.linalg.norm(as_floats(embeddings), axis=1), 1, rtol=0, atol=tolerance)


def check_fitted_on(embeddings: Tensor, eraser: Any) -> None:
    """Refuse an eraser of another width, or one of normalised rows for others, and the reverse."""
    rows, width = as_floats(embeddings), len(eraser._feature_indices())
    if rows.shape[1] != width:
        raise ValueError(
            f"The model's embeddings have {rows.shape[1]} columns, and the eraser was fitted on {width} "
            "features. Fit it on the output of model.encode."
        )
    if (fitted := _fitted_length(eraser)) is not None:
        length = math.sqrt(np.square(rows).sum(axis=1).mean())
        one_is_normalised = is_normalised(embeddings) or abs(fitted - 1) < _UNIT_LENGTH_TOLERANCE
        if one_is_normalised and max(length, fitted) > _SAME_SCALE * min(length, fitted):
            raise ValueError(
                f"The model's embeddings have a length of about {length:.2g}, and the eraser was fitted on "
                f"rows of length about {fitted:.2g}. Fit it on model.encode(texts), without "
                "normalize_embeddings or other scaling. For normalised embeddings, first append a Normalize "
                "module to the model."
            )


def _fitted_length(eraser: Any) -> float | None:
    """The root mean square length of the fitted rows, if the eraser remembers enough of them."""
    if (reference := eraser.reference_) is not None:
        spreads = 1 / reference.inverse_scale[reference.inverse_scale > 0]
        return math.sqrt(np.square(reference.center).sum() + np.square(spreads).sum())
    if hasattr(eraser, "decoder_"):  # its rows have unit length before they take the columns' spreads
        variance = len(eraser.center_) * np.square(eraser.decoder_).sum(axis=1).mean()
        return math.sqrt(np.square(eraser.center_).sum() + variance)
    return None
