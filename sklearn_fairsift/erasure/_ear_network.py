"""``EARTransformer``'s editing network, which minimises the squared change plus the cells' MMD."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._data import MappedRows, PickedRows
from .._maps import NetworkEdit
from .._nn import (
    CellSampler,
    DeviceRows,
    MatrixKernel,
    Trainer,
    floats,
    linear,
    load_weights,
    make_generator,
    resolve_device,
    save_weights,
    squared_mmd,
    standard_torch,
)
from ._ear_auxiliary import AuxiliaryNetwork, sample_for_auxiliary, train_auxiliary, zero_layer
from ._ear_linear import MAX_EDITED_COMPONENTS, cheap_projection, remaining_components, remove_shrunk
from ._ear_rows import FitData
from ._ear_transport import Edit
from ._moments import cell_strata
from ._training import Training

#: What ``strength=1`` weighs the MMD by, in units of its sampling error, against the relative squared change.
MMD_WEIGHT = 0.03
#: Past this many rows, the noise of a batch and not that of the sample limits what training can see.
MAX_EFFECTIVE_ROWS = 10_000
#: Rows that are enough to measure the kernel's spread.
N_SPREAD_ROWS = 512
#: A floor under that spread, without which very wide rows would get an unbounded weight.
MIN_KERNEL_SPREAD = 0.01
#: The kernel is a sum of Gaussians, which are ``exp(-sharpness)`` at the typical distance.
KERNEL_SHARPNESSES = (3.0, 6.0, 12.0)
#: A smaller kernel would be a subnormal number, which is slow.
MIN_LOG_KERNEL = -40.0
#: Noise on the input in training, in standard deviations. It keeps single rows from being fitted.
JITTER = 0.2
#: Rows drawn from a cell at once, so that a row has others of its cell beside it however many cells there
#: are.
ROWS_PER_DRAW = 4
#: A round has a step for this many rows, up to ``MAX_STEPS``.
ROWS_PER_STEP = 120
MAX_STEPS = 50


class Editor(nn.Module):
    """The change to a row, in whitened coordinates, given the auxiliary's probabilities of its cell.

    They shift and scale the hidden units, so each cell has a map of its own at the cost of one. ``spreads``
    are the coordinates' standard deviations before whitening, with a mean square of one. The change also
    zeroes the orthonormal directions ``erased``.
    """

    def __init__(
        self, spreads: Tensor, erased: Tensor, n_cells: int, n_hidden: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        width = len(spreads)
        self.spreads = nn.Buffer(spreads)
        self.erased = nn.Buffer(erased)
        self.auxiliary = AuxiliaryNetwork(width, n_cells, generator)
        self.hidden = linear(width + n_cells, n_hidden, generator)
        self.gains = nn.Parameter(
            torch.randn(n_cells, n_hidden, generator=generator, dtype=spreads.dtype) / 2
        )
        self.output = zero_layer(width + n_cells + n_hidden, width)

    @torch.no_grad()
    def cell_estimate(self, x: Tensor) -> Tensor:
        """The probabilities of the cells, centred, with a range of two."""
        return 2 * (self.auxiliary(x * self.spreads).softmax(dim=1) - 1 / len(self.gains))

    def forward(self, x: Tensor, cell_estimate: Tensor) -> Tensor:
        inputs = torch.cat([x * self.spreads, cell_estimate], dim=1)
        hidden = functional.silu(self.hidden(inputs)) * (1 + cell_estimate @ self.gains / 2)
        change = self.output(torch.cat([inputs, hidden], dim=1))
        return change - (x + change) @ self.erased.T @ self.erased


class EditorTrainer(Trainer):
    """Minimises the mean squared change plus ``mmd_weight`` times the cells' squared MMD."""

    def __init__(
        self,
        module: Editor,
        rows: DeviceRows,
        cells: Tensor,
        strata: Tensor,
        mmd_weight: float,
        batch_size: int,
        generator: torch.Generator,
        **settings: Any,
    ) -> None:
        batches, self.importance = balanced_sampler(cells, batch_size, generator)
        super().__init__(module, batches, **settings)
        self.rows = rows
        self.cells = cells
        self.strata = strata
        self.mmd_weight = mmd_weight
        self.generator = generator

    def batch_loss(self, batch: Tensor) -> Tensor:
        editor = self.module_
        x = self.rows[batch]
        cells = self.cells[batch]
        cell_estimate = editor.cell_estimate(x)
        x = x + JITTER * torch.empty_like(x).normal_(generator=self.generator)
        change = editor(x, cell_estimate) * editor.spreads
        kernel = MatrixKernel(gaussian_kernel(x * editor.spreads + change), row_ids=batch)
        mmd = squared_mmd(kernel, cells, self.strata[cells], x.new_full((len(x),), 1 / len(x)))
        return (change.square().mean(dim=1) * self.importance[cells]).mean() + self.mmd_weight * mmd


@standard_torch()
def fit_network(
    data: FitData, strength: float, n_hidden: int, training: Training, rng: np.random.Generator
) -> Edit:
    """Project out the mean differences, train the auxiliary and the editor, and remove what was shrunk."""
    projection = cheap_projection(data, strength)
    components = remaining_components(data, projection).first(MAX_EDITED_COMPONENTS)
    if len(components.variances) == 0:
        return Edit(None, projection, [])

    # The coordinates are the whitened components, and then what the projection removes, which is only read.
    n_removed = len(projection.filters)
    filters = np.vstack([components.filters, projection.filters])
    stds = np.sqrt(data.whitening.variances_of(filters).clip(np.finfo(float).eps))
    filters /= stds[:, None]
    patterns = np.vstack([components.patterns, np.zeros_like(projection.patterns)]) * stds[:, None]
    variances = np.r_[components.variances, np.full(n_removed, components.variances[0])]
    spreads = np.sqrt(variances / variances.mean())
    erased = np.eye(n_removed, len(filters), len(filters) - n_removed)

    center = data.whitening.mean
    grid = data.sample.cells
    present, cells = np.unique(grid.codes[data.drawn], return_inverse=True)
    strata = cell_strata(*np.divmod(present, grid.shape[1]), data.class_strata)
    seed = int(rng.integers(2**31))
    editor = Editor(floats(spreads), floats(erased), len(present), n_hidden, make_generator(seed))
    some = sample_for_auxiliary(cells, len(filters), rng)
    features = data.coordinates(data.drawn[some], center, filters * spreads[:, None])
    cv_groups = data.sample.cv_groups[data.drawn[some]]
    load_weights(
        editor.auxiliary,
        train_auxiliary(features, cells[some], cv_groups, replace(training, callbacks=None), rng),
    )

    device = resolve_device(training.device)
    n_contrasts = len(strata) - len(np.unique(strata))
    mmd_error = mmd_sampling_error(floats(features[:N_SPREAD_ROWS]), len(cells), max(n_contrasts, 1))
    trainer = EditorTrainer(
        editor,
        DeviceRows(
            MappedRows(PickedRows(data.rows, data.drawn), lambda block: (block - center) @ filters.T), device
        ),
        torch.as_tensor(cells, device=device),
        torch.as_tensor(strata, device=device),
        mmd_weight=MMD_WEIGHT * strength / mmd_error,
        batch_size=min(training.batch_size, len(cells)),
        generator=make_generator(seed, device),
        max_epochs=training.max_iter,
        steps_per_epoch=min(MAX_STEPS, math.ceil(len(cells) / ROWS_PER_STEP)),
        lr=training.learning_rate,
        device=device,
        verbose=training.verbose,
        user_callbacks=training.callbacks,
    ).train()

    network = NetworkEdit(center, filters, patterns, save_weights(editor))
    edited = replace(
        data, rows=MappedRows(data.rows, lambda block: projection(network(block)), network.work_width)
    )
    return Edit(
        network, remove_shrunk(edited, projection, components, strength), trainer.history[:, "train_loss"]
    )


def gaussian_kernel(rows: Tensor) -> Tensor:
    """A sum of Gaussian kernels between the rows, with widths in proportion to their spread."""
    rows = rows - rows.mean(dim=0)
    squares = rows.square().sum(dim=1)
    distances = torch.addmm(squares[:, None] + squares, rows, rows.T, alpha=-2)
    distances = distances / (2 * squares.detach().mean() + torch.finfo(rows.dtype).eps)
    kernels = [(-sharpness * distances).clamp(min=MIN_LOG_KERNEL).exp() for sharpness in KERNEL_SHARPNESSES]
    return sum(kernels[1:], start=kernels[0])


def mmd_sampling_error(sample: Tensor, n_rows: int, n_contrasts: int) -> float:
    """The size of the squared MMD that ``n_rows`` rows like the sample's show for random groups.

    It is far larger for narrow rows than for wide ones, and grows with ``n_contrasts``, the cells less the
    strata. In this unit one strength suits them all, and few rows do not spend their change on noise.
    """
    between_rows = gaussian_kernel(sample)[~torch.eye(len(sample), dtype=torch.bool)]
    spread = max(float(between_rows.std()), MIN_KERNEL_SPREAD)
    return spread * math.sqrt(n_contrasts) / min(n_rows, MAX_EFFECTIVE_ROWS)


def balanced_sampler(
    cells: Tensor, batch_size: int, generator: torch.Generator
) -> tuple[CellSampler, Tensor]:
    """Draws cells in proportion to the square root of their size, so that small groups are seen often.

    Also gives each cell's importance: the weight that turns a batch's mean back into a mean over the rows.
    """
    sizes = cells.bincount()
    chances = sizes.float().sqrt() / sizes.float().sqrt().sum()
    n_draws = max(batch_size // ROWS_PER_DRAW, 2)

    def cells_of_batches(n_steps: int) -> Tensor:
        drawn = torch.multinomial(chances, n_steps * n_draws, replacement=True, generator=generator)
        return drawn.view(n_steps, -1).repeat_interleave(ROWS_PER_DRAW, dim=1)

    sampler = CellSampler.random(cells.argsort(stable=True), sizes, cells_of_batches, generator)
    return sampler, sizes.float() / sizes.sum() / chances
