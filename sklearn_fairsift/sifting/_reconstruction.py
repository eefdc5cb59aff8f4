"""The term that keeps more of a row in the embedding than the label needs."""

from typing import Any

import torch
from torch import Tensor, nn

from .._data import SparseEncoding, TableEncoding
from .._nn import linear
from ._cells import Layout
from ._first_layer import SparseLayer, TableLayer

#: A random projection of this width stands in for a row's inputs, however many they are.
_SKETCH_WIDTH = 64
#: The standard deviation of every column. ``transform`` rounds to whole multiples of it, since a probe can
#: read the groups from shifts that are too small for any loss to notice.
DEVIATION = 3.0
_TINY = 1e-6


class Reconstruction:
    """The share of the inputs' variance that the embedding cannot explain, and its distance from white.

    Both are centred in each cell first, so that nothing is gained by encoding the group. White matters
    because the kernel term cannot see into a faint direction, and a probe can.
    """

    def __init__(self, encoding: Any, layout: Layout, start: torch.Generator) -> None:
        self.layout = layout
        self.sketch: nn.Module
        if isinstance(encoding, TableEncoding):
            self.sketch = TableLayer(encoding, _SKETCH_WIDTH, start)
        elif isinstance(encoding, SparseEncoding):
            self.sketch = SparseLayer(encoding, _SKETCH_WIDTH, start)
        elif encoding.keys:
            raise ValueError(
                "for_embedding needs X as a table or an array, and X is a dict. Use the default."
            )
        else:
            self.sketch = linear(encoding.width, _SKETCH_WIDTH, start)
        self.sketch.requires_grad_(False).to(layout.cells.device)

    def __call__(self, inputs: Any, embedding: Tensor) -> Tensor:
        if isinstance(inputs, Tensor):
            inputs = inputs.reshape(len(inputs), -1).float()
        z, target = self._centred(embedding) / DEVIATION, self._centred(self.sketch(inputs))
        covariance, identity = z.T @ z, torch.eye(z.shape[1], dtype=z.dtype, device=z.device)
        cross = z.T @ target
        explained = (cross * torch.linalg.solve(covariance + identity / DEVIATION**2, cross)).sum()
        return (
            1
            - explained / (target.square().sum() + _TINY)
            + (covariance - identity).square().sum() / len(identity)
        )

    def _centred(self, values: Tensor) -> Tensor:
        """Less their cells' means, and scaled so that a sum of products is a weighted mean."""
        means = self.layout.cell_means(values).flatten(0, 1).index_select(0, self.layout.cells)
        return (values - means) * self.layout.true_weights.sqrt()[:, None]
