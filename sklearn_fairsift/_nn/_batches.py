"""Whole batches of rows, with no per-row work in Python. A batch is a tensor of row positions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from .._data import Rows, row_slices

#: Bytes of the host's memory that a converted copy of the rows may take.
_HOST_BUDGET = 2**28


class DeviceRows:
    """Rows as tensors on a device, with floats as ``dtype``. Sparse rows are tokens, offsets and weights.

    Dense rows are converted once and kept there if they fit: in half of a GPU's free memory, or in 256 MB of
    the host's. Otherwise each batch is read from the source, so that memory-mapped input stays on disk. Rows
    that are read only once need no ``keep``.
    """

    def __init__(
        self, source: Rows, device: torch.device, dtype: Any = np.float32, *, keep: bool = True
    ) -> None:
        self.source, self.device, self.dtype = source, device, dtype
        first = self._read(slice(0, 1))
        budget = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _HOST_BUDGET
        self.resident: torch.Tensor | None = None
        if keep and isinstance(first, torch.Tensor) and first.nbytes * len(self) <= budget:
            self.resident = first.new_empty((len(self), *first.shape[1:]))
            for rows in row_slices(len(self), source.row_size):
                self.resident[rows] = self._read(rows)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: torch.Tensor) -> Any:
        if self.resident is not None:
            return self.resident.index_select(0, rows)
        return self._read(rows.cpu().numpy())

    def _read(self, rows: Any) -> Any:
        block = self.source[rows]
        if sparse.issparse(block):
            positions = (part.astype(np.int64) for part in (block.indices, block.indptr[:-1]))
            return (*map(self._tensor, positions), self._tensor(block.data))
        return self._tensor(block)

    def _tensor(self, block: NDArray[Any]) -> torch.Tensor:
        block = np.require(block, self.dtype if block.dtype.kind == "f" else None, ["C", "W", "E"])
        return torch.from_numpy(block).to(self.device)


class CellSampler:
    """An endless supply of batches, whose rows are drawn with replacement, each from a stated cell.

    ``rows`` are positions sorted by cell, and ``sizes`` counts them. ``slots(n_steps)`` gives the cell of
    each place in that many batches.
    """

    def __init__(
        self, rows: Any, sizes: Any, slots: Callable[[int], torch.Tensor], generator: torch.Generator
    ) -> None:
        self.rows, self.sizes = (torch.as_tensor(v, device=generator.device).ravel() for v in (rows, sizes))
        self.starts, self.slots, self.generator = self.sizes.cumsum(0) - self.sizes, slots, generator

    @classmethod
    def fixed(cls, rows: Any, sizes: Any, cells: torch.Tensor, generator: torch.Generator) -> "CellSampler":
        """The same place always holds a row of the same one of ``cells``."""
        return cls(rows, sizes, lambda n_steps: cells.expand(n_steps, -1), generator)

    @classmethod
    def uniform(cls, rows: Any, batch_size: int, generator: torch.Generator) -> "CellSampler":
        """All the rows as one cell."""
        cells = torch.zeros(batch_size, dtype=torch.int64, device=generator.device)
        return cls.fixed(rows, [len(rows)], cells, generator)

    def __call__(self, n_steps: int) -> Iterator[torch.Tensor]:
        cells, bound = self.slots(n_steps), len(self.rows) if len(self.sizes) == 1 else 2**62
        draws = torch.randint(bound, cells.shape, generator=self.generator, device=self.rows.device)
        return iter(self.rows[self.starts[cells] + draws % self.sizes[cells]])
