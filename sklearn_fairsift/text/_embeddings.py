"""Checks that an eraser was fitted on the kind of embedding that a sentence encoder gives."""

import math

import numpy as np
import torch
from torch import Tensor

from .._data import Floats
from ..erasure import SAENeutralizer
from ..erasure._base import Eraser
from ..metrics._word_vectors import as_floats

#: Texts of several lengths, whose embeddings show what an encoder returns.
EXAMPLES = [
    "Hello",
    "This is a sentence.",
    "After the meeting, they walked to the station and took a train home.",
]
#: Two sets of embeddings whose typical lengths differ by more than this factor are on different scales.
MAX_LENGTH_RATIO = 1.25
#: How far the typical length of the fitted rows may read from 1 if they were normalised.
UNIT_LENGTH_TOLERANCE = 0.05
#: A normalised row is this near to unit length, unless its type is too coarse for that.
MAX_NORM_ERROR = 1e-4


def is_normalised(embeddings: Tensor) -> bool:
    """Whether every row has unit length, to the precision of its type."""
    tolerance = max(MAX_NORM_ERROR, 2 * torch.finfo(embeddings.dtype).eps)
    return np.allclose(np.linalg.norm(as_floats(embeddings), axis=1), 1, rtol=0, atol=tolerance)


def check_fitted_on(embeddings: Tensor, eraser: Eraser) -> None:
    """Refuse an eraser of another width, or one of normalised rows for others, and the reverse."""
    rows = as_floats(embeddings)
    width = len(eraser._feature_indices())
    if rows.shape[1] != width:
        raise ValueError(
            f"The model's embeddings have {rows.shape[1]} columns, and the eraser was fitted on {width} "
            "features. Fit it on the output of model.encode."
        )
    fitted = _fitted_length(eraser)
    if fitted is None:
        return
    length = math.sqrt(_mean_square(rows))
    one_is_normalised = is_normalised(embeddings) or abs(fitted - 1) < UNIT_LENGTH_TOLERANCE
    if one_is_normalised and max(length, fitted) > MAX_LENGTH_RATIO * min(length, fitted):
        raise ValueError(
            f"The model's embeddings have a length of about {length:.2g}, and the eraser was fitted on "
            f"rows of length about {fitted:.2g}. Fit it on model.encode(texts), without "
            "normalize_embeddings or other scaling. For normalised embeddings, first append a Normalize "
            "module to the model."
        )


def _fitted_length(eraser: Eraser) -> float | None:
    """The root mean square length of the fitted rows, if the eraser remembers enough of them."""
    if (reference := eraser.reference_) is not None:
        center = reference.center
        deviations = 1 / reference.inverse_scale[reference.inverse_scale > 0]
        total_variance = np.square(deviations).sum()
    elif isinstance(eraser, SAENeutralizer):
        center = eraser.center_
        # The decoder's rows have unit length before they take the columns' standard deviations.
        total_variance = len(center) * _mean_square(eraser.decoder_)
    else:
        return None
    return math.sqrt(np.square(center).sum() + total_variance)


def _mean_square(rows: Floats) -> float:
    return np.square(rows).sum(axis=1).mean()
