"""Forward passes, a block of rows at a time, from and to NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._rows import row_slices
from ._networks import Predictor
from ._pruning import Pruning

#: A row's inner layers are taken to be at least this wide, in sizing blocks.
_INNER_WIDTH = 512


def embed_blocks(
    predictor: Predictor, rows: Any, positions: torch.Tensor
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Z for blocks of the rows at ``positions``, each with its slice of them."""
    for block in row_slices(len(positions), max(4 * rows.row_size, _INNER_WIDTH)):
        with torch.no_grad():
            embedding = predictor.embed(rows[positions[block]])
        yield block, embedding.cpu().numpy()


def embed(predictor: Predictor, rows: Any, positions: torch.Tensor) -> NDArray[Any]:
    """Z for the rows at ``positions``."""
    return np.concatenate([embedding for _, embedding in embed_blocks(predictor, rows, positions)])


def logits_of(predictor: Predictor, pruning: Pruning, embedding: NDArray[Any], device: Any) -> NDArray[Any]:
    """The head's output for what pruning keeps of Z."""
    kept = torch.as_tensor(pruning.restore(pruning.project(embedding)), dtype=predictor.precision)
    with torch.no_grad():
        return predictor.logits(kept.to(device)).cpu().numpy()
