"""An eraser as the last module of a SentenceTransformer.

Saved models name ``SentenceEraser`` by this file's path, so it must stay importable from here.
"""

from pathlib import Path
from typing import Self

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize
from torch import Tensor, nn

from .._data import NumericRows
from .._maps import LowRankEdit
from .._nn import copy_module
from ..erasure._base import Eraser
from ..erasure._torch_maps import TorchEraser
from ..metrics._word_vectors import as_floats
from ._embeddings import EXAMPLES, check_fitted_on, is_normalised
from ._folders import load_eraser, save_eraser

_KEY = "sentence_embedding"


class SentenceEraser(nn.Module):
    """Edits the sentence embedding. It is saved as ``config.json`` and ``model.safetensors``."""

    def __init__(self, eraser: TorchEraser) -> None:
        super().__init__()
        self.eraser = eraser

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        features[_KEY] = self.eraser(features[_KEY])
        return features

    def save(self, output_path: str, *args: object, **kwargs: object) -> None:
        save_eraser(self.eraser, Path(output_path))

    @classmethod
    def load(cls, input_path: str) -> Self:
        return cls(load_eraser(Path(input_path)))


def with_last_module(model: SentenceTransformer, eraser: Eraser) -> SentenceTransformer:
    """A copy of the SentenceTransformer whose embeddings pass through the eraser, and keep a unit length."""
    module = eraser.to_torch()
    edited = copy_module(model)
    example = edited.encode(EXAMPLES, convert_to_tensor=True, show_progress_bar=False)
    if model.truncate_dim is not None:
        raise ValueError(
            "The model cuts its embeddings to truncate_dim after its last module, so an eraser there would "
            "not see what encode returns. Set model.truncate_dim = None, and fit on whole embeddings."
        )
    check_fitted_on(example, eraser)
    eraser._edit_rows(NumericRows(as_floats(example)))  # refuses embeddings far from the fitted rows
    if all(isinstance(each, LowRankEdit) for each in eraser._maps()):
        last = _as_dense(module).to(example.dtype)
    else:
        last = SentenceEraser(module).to(torch.promote_types(example.dtype, torch.float32))
    edited.append(last.to(example.device))  # after the cast, because Apple's GPUs have no float64
    if is_normalised(example):
        edited.append(Normalize())
    return edited.train(model.training)


def _as_dense(linear: TorchEraser) -> Dense:
    """A linear eraser as the library's own layer, which loads without this package."""
    width = len(linear.kept)
    # The images of the unit vectors, and then of the origin.
    images = linear(torch.eye(width + 1, width, dtype=torch.float64, device="cpu"))
    bias = images[-1].clone()
    weight = (images[:-1] - bias).T.contiguous()
    with torch.random.fork_rng(devices=[]):  # the layer draws weights before it takes ours
        return Dense(width, width, activation_function=nn.Identity(), init_weight=weight, init_bias=bias)
