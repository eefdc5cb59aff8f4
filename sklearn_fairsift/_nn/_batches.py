"""Whole batches of rows, with no per-row work in Python. A batch is a tensor of row positions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.constants import golden

from .._data import Codes, Floats, Rows, UserData, row_slices
from .._data._typing import RowIndex

#: What a loss is given. As rows, it is a tensor, a dict of tensors, or the three tensors of sparse rows.
Batch: TypeAlias = Any

#: Bytes of the host's memory that a converted copy of the rows may take.
_HOST_BUDGET = 2**28


class DeviceRows:
    """Rows on a device, as :func:`as_tensors` gives them.

    Dense rows are converted once and kept there if they fit: in half of a GPU's free memory, or in 256 MB of
    the host's. Otherwise each batch is read from the source, so that memory-mapped input stays on disk. Rows
    that are read only once need no ``keep``.
    """

    def __init__(
        self, source: Rows, device: torch.device, dtype: DTypeLike = np.float32, *, keep: bool = True
    ) -> None:
        self.source = source
        self.device = device
        self.dtype = dtype
        first = self._read(slice(0, 1))
        budget = _HOST_BUDGET
        if device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(device)
            budget = free_bytes // 2
        self.resident: torch.Tensor | None = None
        if keep and isinstance(first, torch.Tensor) and first.nbytes * len(self) <= budget:
            self.resident = first.new_empty((len(self), *first.shape[1:]))
            for rows in row_slices(len(self), source.row_size):
                self.resident[rows] = self._read(rows)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: torch.Tensor) -> Batch:
        if self.resident is not None:
            return self.resident.index_select(0, rows)
        return self._read(rows.cpu().numpy())

    def _read(self, rows: RowIndex) -> Batch:
        return as_tensors(self.source[rows], self.device, self.dtype)


def as_tensors(block: UserData, device: torch.device, dtype: DTypeLike) -> Batch:
    """A block of rows on a device, with floats as ``dtype``.

    Sparse rows become tokens, offsets and weights, and a dict of arrays becomes a dict of tensors.
    """
    if isinstance(block, Mapping):
        return {name: as_tensors(values, device, dtype) for name, values in block.items()}
    if sparse.issparse(block):
        parts = block.indices.astype(np.int64), block.indptr[:-1].astype(np.int64), block.data
        return tuple(as_tensors(part, device, dtype) for part in parts)
    block = np.require(block, dtype if block.dtype.kind == "f" else None, ["C", "W", "E"])
    return torch.from_numpy(block).to(device)


class CellSampler:
    """An endless supply of batches, in which each place holds a row of a stated cell.

    ``rows`` are positions sorted by cell, and ``picks(n_steps)`` indexes them for that many batches. In the
    constructors, ``sizes`` counts the rows of each cell.
    """

    def __init__(self, rows: torch.Tensor, picks: Callable[[int], Iterable[torch.Tensor]]) -> None:
        self.rows = rows
        self.picks = picks

    def __call__(self, n_steps: int) -> Iterator[torch.Tensor]:
        return (self.rows[batch] for batch in self.picks(n_steps))

    @classmethod
    def random(
        cls,
        rows: Codes | torch.Tensor,
        sizes: Codes | torch.Tensor,
        slots: Callable[[int], torch.Tensor],
        generator: torch.Generator,
    ) -> "CellSampler":
        """Independent draws. ``slots(n_steps)`` gives the cell of each place in that many batches."""
        device = generator.device
        counts = torch.as_tensor(sizes, device=device).ravel()
        starts = counts.cumsum(0) - counts
        # The remainder of so large a number is as good as uniform, whatever the size of the cell.
        bound = len(rows) if len(counts) == 1 else 2**62

        def picks(n_steps: int) -> torch.Tensor:
            cells = slots(n_steps)
            draws = torch.randint(bound, cells.shape, generator=generator, device=device)
            return starts[cells] + draws % counts[cells]

        return cls(torch.as_tensor(rows, device=device), picks)

    @classmethod
    def uniform(
        cls, rows: Codes | torch.Tensor, batch_size: int, generator: torch.Generator
    ) -> "CellSampler":
        """Independent draws from all the rows as one cell."""
        cells = torch.zeros(batch_size, dtype=torch.int64, device=generator.device)
        return cls.random(rows, np.array([len(rows)]), lambda n_steps: cells.expand(n_steps, -1), generator)

    @classmethod
    def systematic(
        cls, rows: Codes, sizes: Codes, shares: Floats, cells: torch.Tensor, generator: torch.Generator
    ) -> "CellSampler":
        """Fills the sorted ``cells`` with rows that are evenly spaced in their cell's cumulative ``shares``.

        The offset moves by the golden ratio at each step, so any few batches cover the rows almost evenly.
        Independent draws would add noise that a small table's few steps cannot average out.
        """
        device = generator.device
        counts = torch.as_tensor(sizes, device=device)
        first_rows = (counts.cumsum(0) - counts)[cells]
        last_rows = counts.cumsum(0)[cells] - 1
        # Each cell's shares add up to 1, so the rows of the k-th occupied cell end between k and k + 1.
        ends = torch.as_tensor(np.cumsum(shares), device=device)
        occupied_before = (counts > 0).cumsum(0)[cells] - 1
        spacing = 1 / torch.bincount(cells)[cells].double()
        ranks = torch.arange(len(cells), device=device) - torch.searchsorted(cells, cells)
        starts = occupied_before + ranks * spacing
        offsets = ends.new_empty(len(counts)).uniform_(generator=generator)[cells]

        def picks(n_steps: int) -> Iterator[torch.Tensor]:
            # One place's rows lie close together, so its steps are searched together, within the cache.
            for steps in row_slices(n_steps, len(cells)):
                moved = [offsets.add_(golden).frac_().clone() for _ in range(n_steps)[steps]]
                points = starts.addcmul(torch.stack(moved), spacing).T.contiguous()
                yield from torch.searchsorted(ends, points).T.contiguous().clamp_(first_rows, last_rows)

        return cls(torch.as_tensor(rows, device=device), picks)
