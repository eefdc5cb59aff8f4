"""``EARTransformer``'s networks: an auxiliary that guesses a row's cell, and an editor that it steers."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from skorch.callbacks import Callback
from torch import nn
from torch.nn import functional

from .._nn import DeviceRows, RandomBatches, StopTraining, Trainer, linear, load_weights, make_generator
from ._cells import Cells

#: What ``strength=1`` weighs readability by, in units of its chance level, against the relative change.
_READABILITY_WEIGHT = 0.03
#: Past this many rows, the noise of a batch and not that of the sample limits what training can see.
_ENOUGH_ROWS = 10_000
_LEAST_KERNEL_SPREAD = 0.01
#: The widest kernel is ``exp(-_SHARPNESS)`` at the typical distance. Each next one is the last one's square.
_SHARPNESS = 3.0
_N_KERNELS = 3
#: Noise on the editor's input in training, in standard deviations. It keeps single rows from being fitted.
_JITTER = 0.2
_ROWS_PER_DRAW = 4
_AUXILIARY_UNITS = 64
_MOST_VALIDATION_ROWS = 4096
_PATIENCE = 3
#: The auxiliary's gradients are far less noisy than the editor's, so its steps are this many times longer.
_AUXILIARY_PACE = 3


class Auxiliary(nn.Module):
    """A linear regression plus an MLP, from whitened coordinates to the logits of the cells."""

    def __init__(self, spreads: torch.Tensor, n_cells: int, generator: torch.Generator) -> None:
        super().__init__()
        self.spreads = nn.Buffer(spreads.clone())
        self.hidden = linear(len(spreads), _AUXILIARY_UNITS, generator)
        self.output = _zero_layer(len(spreads) + _AUXILIARY_UNITS, n_cells)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        rows = rows * self.spreads
        return self.output(torch.cat([rows, self.hidden(rows).relu()], dim=1))


class Editor(nn.Module):
    """The change to a row, in whitened coordinates, given the auxiliary's guess of its cell.

    The guess shifts and scales the hidden units, so each cell has a map of its own at the cost of one.
    ``spreads`` are the coordinates' standard deviations before whitening, with a mean square of one. The
    change also zeroes the orthonormal directions ``erased``, exactly, which training alone would not.
    """

    def __init__(
        self,
        spreads: torch.Tensor,
        erased: torch.Tensor,
        n_cells: int,
        n_hidden: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        width = len(spreads)
        self.spreads = nn.Buffer(spreads.clone())
        self.erased = nn.Buffer(erased.clone())
        self.auxiliary = Auxiliary(spreads, n_cells, generator)
        self.hidden = linear(width + n_cells, n_hidden, generator)
        self.gains = nn.Parameter(0.5 * torch.randn(n_cells, n_hidden, generator=generator))
        self.output = _zero_layer(width + n_cells + n_hidden, width)

    @classmethod
    def from_weights(cls, weights: Mapping[str, NDArray[Any]]) -> Self:
        """A trained editor, in float64 on the CPU."""
        n_cells, n_hidden = weights["gains"].shape
        spreads, erased = torch.tensor(weights["spreads"]), torch.tensor(weights["erased"])
        editor = cls(spreads, erased, n_cells, n_hidden, make_generator(0))
        load_weights(editor, weights)
        return editor.double().requires_grad_(False)

    def guess(self, rows: torch.Tensor) -> torch.Tensor:
        """The probabilities of the cells, centred, with a range of two."""
        with torch.no_grad():
            probabilities = self.auxiliary(rows).softmax(dim=1)
        return 2 * (probabilities - 1 / len(self.gains))

    def forward(self, rows: torch.Tensor, guess: torch.Tensor) -> torch.Tensor:
        inputs = torch.cat([rows * self.spreads, guess], dim=1)
        hidden = functional.silu(self.hidden(inputs)) * (1 + guess @ self.gains / 2)
        change = self.output(torch.cat([inputs, hidden], dim=1))
        return change - (rows + change) @ self.erased.T @ self.erased


def kernel_matrix(rows: torch.Tensor) -> torch.Tensor:
    """A sum of Gaussian kernels between the rows, with widths in proportion to their spread."""
    rows = rows - rows.mean(dim=0)
    squares = rows.square().sum(dim=1)
    distances = torch.addmm(squares[:, None] + squares, rows, rows.T, alpha=-2)
    kernel = torch.exp(distances * (-_SHARPNESS / (2 * squares.detach().mean() + 1e-6)))
    total = kernel
    for _ in range(_N_KERNELS - 1):
        kernel = kernel.clamp(min=1e-8).square()  # subnormal numbers are slow
        total = total + kernel
    return total


def readability(kernel: torch.Tensor, same_cell: torch.Tensor, same_class: torch.Tensor) -> torch.Tensor:
    """What a kernel regression can read of the groups within classes. Its expectation is 0 if nothing.

    It is the mean kernel between rows of one cell less that between rows of one class, which estimates the
    variance of the cells' kernel mean embeddings. The masks mark those pairs, without a row's own copies.
    """
    in_cell, in_class = same_cell.sum(dim=1, keepdim=True), same_class.sum(dim=1, keepdim=True)
    weights = (same_cell / in_cell.clamp(min=1) - same_class / in_class.clamp(min=1)) * (in_cell > 0)
    return (kernel * weights).sum() / len(kernel)


def chance_readability(sample: torch.Tensor, n_rows: int, n_contrasts: int) -> float:
    """The size of the readability that ``n_rows`` rows like the sample's show for random groups.

    It is far larger for narrow rows than for wide ones, and grows with ``n_contrasts``, the cells less the
    classes. In this unit one strength suits them all, and few rows do not spend their change on noise.
    """
    kernel = kernel_matrix(sample)
    between = kernel[~torch.eye(len(kernel), dtype=torch.bool, device=kernel.device)]
    return max(float(between.std()), _LEAST_KERNEL_SPREAD) * n_contrasts**0.5 / min(n_rows, _ENOUGH_ROWS)


class CellBatches:
    """Row positions, a few at a time from cells drawn in proportion to the square root of their size.

    So small groups are seen often, and a row has others of its cell beside it however many cells there are.
    """

    def __init__(self, codes: torch.Tensor, batch_size: int, generator: torch.Generator) -> None:
        self.order, self.sizes = codes.argsort(stable=True), codes.bincount()
        self.starts = self.sizes.cumsum(dim=0) - self.sizes
        self.chances = self.sizes.sqrt() / self.sizes.sqrt().sum()
        self.n_draws, self.generator = max(batch_size // _ROWS_PER_DRAW, 2), generator

    def __call__(self, n_steps: int) -> Iterator[torch.Tensor]:
        cells = torch.multinomial(self.chances, n_steps * self.n_draws, True, generator=self.generator)
        cells = cells.view(n_steps, -1).repeat_interleave(_ROWS_PER_DRAW, dim=1)
        draws = torch.randint(2**62, cells.shape, generator=self.generator, device=cells.device)
        return iter(self.order[self.starts[cells] + draws % self.sizes[cells]])

    def importance(self) -> torch.Tensor:
        """For each cell, the weight that turns a batch's mean back into a mean over the rows."""
        return self.sizes / self.sizes.sum() / self.chances


class AuxiliaryTrainer(Trainer):
    """Fits the auxiliary to the cells."""

    def __init__(self, module: Auxiliary, data: DeviceRows, codes: torch.Tensor, **settings: Any) -> None:
        super().__init__(module, **settings)
        self.data, self.codes = data, codes

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.module_(self.data[batch]), self.codes[batch])


class KeepBest(Callback):
    """Ends on the weights with the lowest loss on ``held_out``: a memorised guess fails on new rows."""

    def __init__(self, held_out: torch.Tensor) -> None:
        self.held_out = held_out

    def on_train_begin(self, net: Trainer, **kwargs: Any) -> None:
        self.losses_: list[float] = []

    def on_epoch_end(self, net: Trainer, **kwargs: Any) -> None:
        with torch.no_grad():
            self.losses_.append(float(net.batch_loss(self.held_out)))
        since_best = len(self.losses_) - 1 - np.argmin(self.losses_)
        if since_best == 0:
            self.best_ = {name: value.clone() for name, value in net.module_.state_dict().items()}
        elif since_best >= _PATIENCE:
            raise StopTraining

    def on_train_end(self, net: Trainer, **kwargs: Any) -> None:
        net.module_.load_state_dict(self.best_)


class EditorTrainer(Trainer):
    """Minimises the squared change plus ``weight`` times what is left to read."""

    def __init__(
        self,
        module: Editor,
        data: DeviceRows,
        codes: torch.Tensor,
        classes: torch.Tensor,
        weight: float,
        **settings: Any,
    ) -> None:
        super().__init__(module, **settings)
        self.data, self.codes, self.cell_classes, self.weight = data, codes, classes, weight
        self.generator, self.importance = settings["batches"].generator, settings["batches"].importance()
        self.recent, self.easing = (
            torch.zeros((), device=data.device),
            (len(classes) - len(classes.unique())) ** -0.5,
        )

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        editor, rows, cells = self.module_, self.data[batch], self.codes[batch]
        guess = editor.guess(rows)
        rows = rows + _JITTER * torch.randn(rows.shape, generator=self.generator, device=rows.device)
        change = editor(rows, guess) * editor.spreads
        distinct, classes = batch[:, None] != batch, self.cell_classes[cells]
        left = readability(
            kernel_matrix(rows * editor.spreads + change),
            ((cells[:, None] == cells) & distinct).float(),
            ((classes[:, None] == classes) & distinct).float(),
        )
        # Below chance, more cells mean more sampling noise to fit, so training eases off.
        weight = self.weight * torch.where(self.recent >= 0, 1.0, self.easing)
        self.recent = self.recent.lerp(left.detach(), 0.05)
        return (change.square().mean(dim=1) * self.importance[cells]).mean() + weight * left


def train_editor(
    data: DeviceRows,
    cells: Cells,
    spreads: NDArray[Any],
    erased: NDArray[Any],
    *,
    strength: float,
    n_hidden: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
    **settings: Any,
) -> Trainer:
    """Fit the auxiliary, and then the editor, to whitened rows. ``settings`` go to both trainers."""
    device, n_rows = data.device, len(data)
    generator = make_generator(seed, device)
    basis = torch.tensor(np.linalg.qr(erased.T).Q.T, dtype=torch.float32)
    editor = Editor(
        torch.tensor(spreads, dtype=torch.float32), basis, len(cells), n_hidden, make_generator(seed)
    )
    codes, classes = (torch.tensor(values, device=device) for values in (cells.codes, cells.classes))
    settings = {**settings, "device": device, "weight_decay": 0.01}

    order = torch.randperm(n_rows, generator=generator, device=device)
    n_held_out = min(max(n_rows // 10, 1), _MOST_VALIDATION_ROWS)
    batches = RandomBatches(order[n_held_out:], batch_size, generator)
    first = {"lr": _AUXILIARY_PACE * learning_rate, "callbacks": [KeepBest(order[:n_held_out])], **settings}
    AuxiliaryTrainer(editor.auxiliary, data, codes, batches=batches, **first).train()

    sample = data[order[:512]] * editor.spreads.to(device)
    chance = chance_readability(sample, n_rows, len(cells) - len(np.unique(cells.classes)))
    second = {"lr": learning_rate, "batches": CellBatches(codes, batch_size, generator), **settings}
    return EditorTrainer(
        editor, data, codes, classes, _READABILITY_WEIGHT * strength / chance, **second
    ).train()


def _zero_layer(n_in: int, n_out: int) -> nn.Linear:
    layer = linear(n_in, n_out, make_generator(0))
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
