"""``EARTransformer``'s editing network, which the auxiliary's guess of a row's cell steers."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from .._data import MappedRows, PickedRows
from .._maps import NetworkEdit
from .._nn import (
    CellSampler,
    DeviceRows,
    Trainer,
    floats,
    linear,
    make_generator,
    resolve_device,
    save_weights,
    standard_torch,
)
from ._ear_auxiliary import Auxiliary, train_auxiliary, training_settings, zero_layer
from ._ear_axes import MAX_EDITED_COMPONENTS, PrincipalAxes
from ._ear_rows import CellRows
from ._training import Training

#: What ``strength=1`` weighs readability by, in units of its chance level, against the relative change.
_READABILITY_WEIGHT = 0.03
#: Past this many rows, the noise of a batch and not that of the sample limits what training can see.
_ENOUGH_ROWS = 10_000
#: A floor under the kernel's spread, without which very wide rows would get an unbounded weight.
_LEAST_KERNEL_SPREAD = 0.01
#: The widest kernel is ``exp(-_SHARPNESS)`` at the typical distance. Each next one is the last one's square.
_SHARPNESS = 3.0
_N_KERNELS = 3
#: Noise on the editor's input in training, in standard deviations. It keeps single rows from being fitted.
_JITTER = 0.2
#: Rows drawn from a cell at once, so that a row has others of its cell beside it however many cells there
#: are.
_ROWS_PER_DRAW = 4
#: The weight of the newest batch in the running mean of the readability, whose sign one batch cannot tell.
_RUNNING_RATE = 0.05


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
        self.gains = nn.Parameter(
            0.5 * torch.randn(n_cells, n_hidden, generator=generator, dtype=spreads.dtype)
        )
        self.output = zero_layer(width + n_cells + n_hidden, width)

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


def balanced_sampler(
    codes: torch.Tensor, batch_size: int, generator: torch.Generator
) -> tuple[CellSampler, torch.Tensor]:
    """Draws cells in proportion to the square root of their size, so that small groups are seen often.

    Also gives each cell's importance: the weight that turns a batch's mean back into a mean over the rows.
    """
    sizes, n_draws = codes.bincount(), max(batch_size // _ROWS_PER_DRAW, 2)
    chances = sizes.float().sqrt() / sizes.float().sqrt().sum()

    def slots(n_steps: int) -> torch.Tensor:
        cells = torch.multinomial(chances, n_steps * n_draws, True, generator=generator)
        return cells.view(n_steps, -1).repeat_interleave(_ROWS_PER_DRAW, dim=1)

    sampler = CellSampler.random(codes.argsort(stable=True), sizes, slots, generator)
    return sampler, sizes.float() / sizes.sum() / chances


class EditorTrainer(Trainer):
    """Minimises the squared change plus ``weight`` times what is left to read."""

    def __init__(
        self,
        module: Editor,
        data: DeviceRows,
        codes: torch.Tensor,
        strata: torch.Tensor,
        weight: float,
        batch_size: int,
        generator: torch.Generator,
        **settings: Any,
    ) -> None:
        batches, self.importance = balanced_sampler(codes, batch_size, generator)
        super().__init__(module, batches, **settings)
        self.data, self.codes, self.strata, self.weight, self.generator = (
            data,
            codes,
            strata,
            weight,
            generator,
        )
        self.running_readability = floats(0, data.device)
        # Below chance, more cells mean more sampling noise to fit, so the penalty is scaled down.
        self.below_chance_scale = (len(strata) - len(strata.unique())) ** -0.5

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        editor, rows, cells = self.module_, self.data[batch], self.codes[batch]
        guess = editor.guess(rows)
        rows = rows + _JITTER * torch.empty_like(rows).normal_(generator=self.generator)
        change = editor(rows, guess) * editor.spreads
        distinct, classes = batch[:, None] != batch, self.strata[cells]
        left = readability(
            kernel_matrix(rows * editor.spreads + change),
            ((cells[:, None] == cells) & distinct).float(),
            ((classes[:, None] == classes) & distinct).float(),
        )
        weight = self.weight * torch.where(self.running_readability >= 0, 1.0, self.below_chance_scale)
        self.running_readability = self.running_readability.lerp(left.detach(), _RUNNING_RATE)
        return (change.square().mean(dim=1) * self.importance[cells]).mean() + weight * left


@standard_torch()
def train_editor(
    fitted: CellRows, axes: PrincipalAxes, n_hidden: int, training: Training, rng: np.random.Generator
) -> tuple[NetworkEdit, list[float]]:
    """Fit the auxiliary and then the editor, in the damped ``axes``. Returns the edit and its loss curve."""
    rows, cells = PickedRows(fitted.rows, fitted.drawn), fitted.cells.codes[fitted.drawn]
    erased, units = axes.cheap_differences(fitted.whitening.moments), fitted.sample.cv_groups[fitted.drawn]
    device, seed, n_rows = resolve_device(training.device), int(rng.integers(2**31)), len(rows)
    edited = slice(-MAX_EDITED_COMPONENTS, None)
    damping = axes.damping[edited]
    filters, patterns = axes.filters[edited] * damping[:, None], axes.patterns[edited] / damping[:, None]
    spreads = axes.spreads[edited] / np.sqrt(np.mean(axes.spreads[edited] ** 2)) / damping
    basis = np.linalg.qr((erased[:, edited] * damping).T).Q.T
    editor = Editor(floats(spreads), floats(basis), len(axes.strata), n_hidden, make_generator(seed))
    data = DeviceRows(MappedRows(rows, lambda block: (block - axes.center) @ filters.T), device)
    codes, strata = (torch.tensor(values, device=device) for values in (cells, axes.strata))
    generator, (batch_size, settings) = make_generator(seed, device), training_settings(training, data)
    order = torch.randperm(n_rows, generator=generator, device=device)
    train_auxiliary(editor.auxiliary, data, cells, units, replace(training, callbacks=None), rng)

    sample = data[order[:512]] * editor.spreads.to(device)
    chance = chance_readability(sample, n_rows, len(strata) - len(strata.unique()))
    weight = _READABILITY_WEIGHT * axes.strength / chance
    settings |= {"lr": training.learning_rate}
    trainer = EditorTrainer(editor, data, codes, strata, weight, batch_size, generator, **settings).train()
    return NetworkEdit(axes.center, filters, patterns, save_weights(editor)), trainer.history[:, "train_loss"]
