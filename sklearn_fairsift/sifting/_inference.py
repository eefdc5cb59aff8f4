"""Forward passes through the torch modules, from and to NumPy: in training, and for a user's modules."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._data import Rows, row_slices
from .._maps import Pruning
from .._nn import DeviceRows, isolated_rng, load_weights, make_generator, resolve_device, standard_torch
from ._design import Design
from ._networks import Predictor

#: A row's inner layers are taken to be at least this wide, in sizing blocks.
_INNER_WIDTH = 512


@torch.no_grad()
def embed(predictor: Predictor, rows: DeviceRows, positions: torch.Tensor) -> NDArray[Any]:
    """Z for the rows at ``positions``."""
    blocks = row_slices(len(positions), max(4 * rows.source.row_size, _INNER_WIDTH))
    return np.concatenate([predictor.embed(rows[positions[block]]).cpu().numpy() for block in blocks])


@torch.no_grad()
def logits_of(predictor: Predictor, pruning: Pruning, embedding: NDArray[Any], device: Any) -> NDArray[Any]:
    """The head's output for what pruning keeps of Z."""
    kept = torch.as_tensor(pruning.restore(pruning.project(embedding)), dtype=torch.float32, device=device)
    return predictor.logits(kept).cpu().numpy()


class CustomNetwork:
    """A fitted model with a user's encoder or head. It is built once, since building draws random numbers."""

    def __init__(self, design: Design, weights: Any, encoder: Any, head: Any, device: Any) -> None:
        self.device = resolve_device(device if torch.cuda.is_available() else "cpu")
        self.seed = design.seed
        self.is_random: bool | None = None
        with standard_torch(), isolated_rng(self.seed, self.device):
            self.predictor = Predictor(design, encoder, head, make_generator(0))
            load_weights(self.predictor, weights)
            self.predictor.eval().to(self.device)

    def __deepcopy__(self, memo: Any) -> "CustomNetwork":
        return self  # it never changes, and a user's module may have no deep copy

    def forward(self, source: Rows, pruning: Pruning, logits: bool) -> NDArray[Any]:
        """The logits, or the pruned embedding."""

        def run(n_rows: int) -> NDArray[Any]:
            z = embed(self.predictor, rows, torch.arange(n_rows))
            return logits_of(self.predictor, pruning, z, self.device) if logits else pruning.project(z)

        with standard_torch():
            rows = DeviceRows(source, self.device, self.predictor.input_dtype, keep=False)
            if self.is_random is None:
                self.is_random = not np.array_equal(run(1), run(1), equal_nan=True)
            if not self.is_random:
                return run(len(rows))
            with isolated_rng(self.seed, self.device):  # a module that samples in eval mode must repeat too
                return run(len(rows))
