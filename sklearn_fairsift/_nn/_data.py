"""Whole batches of rows, with no per-row work in Python."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._rows import row_slices

_HOST_BUDGET = 2**28


class DeviceRows:
    """Rows of an array-like as tensors on a device.

    They are converted once and kept there if they fit: in half of a GPU's free memory, or in 256 MB of the
    host's. Otherwise each batch is read from the source, so that memory-mapped input stays on disk.

    ``source`` has a ``shape`` and takes a slice or an array of positions. ``prepare`` maps a block of its
    rows to the array that the network receives; by default, to float32. Rows that are read only once need no
    ``keep``.
    """

    def __init__(
        self,
        source: Any,
        device: torch.device,
        prepare: Callable[[Any], NDArray[Any]] | None = None,
        *,
        keep: bool = True,
    ) -> None:
        self.source, self.device = source, device
        self.prepare = prepare or (lambda block: np.asarray(block, dtype=np.float32))
        first = self._read(slice(0, 1))
        budget = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _HOST_BUDGET
        self.resident: torch.Tensor | None = None
        self.row_size = first.numel()
        if keep and first.nbytes * len(self) <= budget:
            self.resident = first.new_empty((len(self), *first.shape[1:]))
            for rows in row_slices(len(self), self.row_size):
                self.resident[rows] = self._read(rows)

    def __len__(self) -> int:
        return int(self.source.shape[0])

    def __getitem__(self, rows: torch.Tensor) -> torch.Tensor:
        if self.resident is not None:
            return self.resident.index_select(0, rows)
        return self._read(rows.cpu().numpy())

    def _read(self, rows: Any) -> torch.Tensor:
        block = np.require(self.prepare(self.source[rows]), requirements=["C", "W", "E"])
        return torch.from_numpy(block).to(self.device)


class RandomBatches:
    """An endless supply of row positions, drawn uniformly with replacement from ``rows``."""

    def __init__(self, rows: torch.Tensor, batch_size: int, generator: torch.Generator) -> None:
        self.rows, self.batch_size, self.generator = rows, batch_size, generator

    def __call__(self, n_steps: int) -> Iterator[torch.Tensor]:
        shape = (n_steps, self.batch_size)
        draws = torch.randint(len(self.rows), shape, generator=self.generator, device=self.rows.device)
        return iter(self.rows[draws])
