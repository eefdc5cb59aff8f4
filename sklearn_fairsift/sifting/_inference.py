"""Forward passes through the torch modules, from and to NumPy: in training, and for a user's modules."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._data import Rows
from .._maps import Pruning
from .._nn import DeviceRows, as_tensors, isolated_rng, resolve_device, standard_torch
from ._design import Design, blocks_of
from ._entries import Entries
from ._last_layer import recording
from ._networks import Predictor


@dataclass(frozen=True)
class Measured:
    """Entries, and what a network makes of each. ``features`` are the inputs of one of its layers."""

    entries: Entries
    features: NDArray[Any]
    embedding: NDArray[Any]
    logits: NDArray[Any]

    @classmethod
    @torch.no_grad()
    def of(cls, entries: Entries, predictor: Predictor, rows: DeviceRows, layer: str = "") -> "Measured":
        """The embedding, and the features if ``layer`` names one. The logits come with :meth:`pruned`."""
        positions, copies = np.unique(entries.rows, return_inverse=True)
        chosen = torch.as_tensor(positions, device=rows.device)
        blocks = [chosen[block] for block in blocks_of(rows.source, len(chosen))]
        with ExitStack() as stack:
            calls = stack.enter_context(recording(predictor.get_submodule(layer))) if layer else []
            embedding = torch.cat([predictor.embed(rows[block]) for block in blocks]).cpu().numpy()[copies]
        nothing = np.empty((len(entries), 0))
        return cls(entries, torch.cat(calls).cpu().numpy()[copies] if calls else nothing, embedding, nothing)

    @torch.no_grad()
    def pruned(self, predictor: Predictor, pruning: Pruning, device: torch.device) -> "Measured":
        """With what pruning keeps of the embedding, and the head's output for that."""
        kept = pruning.restore(pruning.project(self.embedding)).astype(np.float32)
        logits = predictor.logits(torch.as_tensor(kept, device=device)).cpu().numpy()
        return replace(self, embedding=kept, logits=logits)

    def take(self, chosen: Any) -> "Measured":
        arrays = (self.features, self.embedding, self.logits)
        return Measured(self.entries.take(chosen), *(values[chosen] for values in arrays))


class CustomNetwork:
    """A fitted model with a user's encoder or head. It is built once, since building draws random numbers."""

    def __init__(
        self, design: Design, weights: Mapping[str, NDArray[Any]], encoder: Any, head: Any, device: Any
    ) -> None:
        self.device = resolve_device(device if torch.cuda.is_available() else "cpu")
        self.seed = design.seed
        self.is_random: bool | None = None
        self.predictor = Predictor.restored(design, weights, encoder, head).to(self.device)

    def __deepcopy__(self, memo: Any) -> "CustomNetwork":
        return self  # it never changes, and a user's module may have no deep copy

    @contextmanager
    def running(self, rows: Rows) -> Iterator[None]:
        """The state in which to work on these rows. A module that samples in eval mode must repeat too."""
        with standard_torch(), torch.no_grad():
            if self.is_random is None:
                first, second = (self.logits(self.embed(rows[:1])) for _ in range(2))
                self.is_random = not np.array_equal(first, second, equal_nan=True)
            with isolated_rng(self.seed, self.device) if self.is_random else nullcontext():
                yield

    def embed(self, block: Any) -> NDArray[Any]:
        return self.predictor.embed(as_tensors(block, self.device, self.predictor.input_dtype)).cpu().numpy()

    def logits(self, embedding: NDArray[Any]) -> NDArray[Any]:
        return self.predictor.logits(as_tensors(embedding, self.device, np.float32)).cpu().numpy()
