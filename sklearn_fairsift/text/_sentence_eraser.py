"""An eraser as the last module of a SentenceTransformer.

Saved models name ``SentenceEraser`` by this file's path, so it must stay importable from here.
"""

import json
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from .._data import NumericRows
from .._maps import LowRankEdit
from .._nn import copy_module
from .._saving import FORMAT_VERSION
from ..erasure._torch_maps import TorchEraser
from ..exceptions import ModelFormatError

try:
    from sentence_transformers.sentence_transformer.modules import Dense
except ImportError:  # older releases
    from sentence_transformers.models import Dense

_KEY = "sentence_embedding"


class SentenceEraser(nn.Module):
    """Edits the sentence embedding. It is saved as ``config.json`` and ``model.safetensors``."""

    def __init__(self, eraser: TorchEraser) -> None:
        super().__init__()
        self.eraser = eraser

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        features[_KEY] = self.eraser(features[_KEY])
        return features

    def save(self, output_path: str, *args: Any, **kwargs: Any) -> None:
        config = {"format_version": FORMAT_VERSION} | self.eraser.config()
        Path(output_path, "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
        save_file(self.eraser.state_dict(), Path(output_path, "model.safetensors"))

    @classmethod
    def load(cls, input_path: str) -> Self:
        config = json.loads(Path(input_path, "config.json").read_text(encoding="utf-8"))
        if config["format_version"] > FORMAT_VERSION:
            raise ModelFormatError(
                f"This eraser was saved in format version {config['format_version']}, and this release of "
                f"sklearn_fairsift reads up to version {FORMAT_VERSION}. Upgrade sklearn_fairsift."
            )
        return cls(TorchEraser.from_config(config, load_file(Path(input_path, "model.safetensors"))))


def with_last_module(model: Any, eraser: Any) -> Any:
    """A copy of the SentenceTransformer whose embeddings pass through the eraser."""
    module = eraser.to_torch()
    edited: Any = copy_module(model)
    example = edited.encode(["This is a sentence."], convert_to_tensor=True, show_progress_bar=False)
    if model.truncate_dim is not None:
        raise ValueError(
            "The model cuts its embeddings to truncate_dim after its last module, so an eraser there would "
            "not see what encode returns. Set model.truncate_dim = None, and fit on whole embeddings."
        )
    if example.shape[1] != len(module.kept):
        raise ValueError(
            f"The model's embeddings have {example.shape[1]} columns, and the eraser was fitted on "
            f"{len(module.kept)} features. Fit it on the output of model.encode."
        )
    # This warns if the eraser was fitted on another scale, such as that of normalize_embeddings=True.
    eraser._apply_and_check(NumericRows(example.double().cpu().numpy()))
    if all(isinstance(each, LowRankEdit) for each in eraser._maps()):
        last = _as_dense(module).to(example.device, example.dtype)
    else:
        last = SentenceEraser(module).to(example.device, torch.promote_types(example.dtype, torch.float32))
    edited.append(last)
    return edited.train(model.training)


def _as_dense(linear: TorchEraser) -> Any:
    """A linear eraser as the library's own layer, which loads without this package."""
    width = len(linear.kept)
    images = linear(torch.eye(width + 1, width, dtype=torch.float64, device="cpu"))
    weight, bias = (images[:-1] - images[-1]).T.contiguous(), images[-1].clone()
    with torch.random.fork_rng(devices=[]):  # the layer draws weights before it takes ours
        return Dense(width, width, activation_function=nn.Identity(), init_weight=weight, init_bias=bias)
