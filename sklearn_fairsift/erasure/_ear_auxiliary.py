"""``EARTransformer``'s auxiliary regression: a small network that gives each row's probability of each cell.

It is a network, and not the package's group model, because it must read groups whose means are equal, and run
inside the edit, which is continuous and passes gradients.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._data import Codes, Floats, NumericRows, Singles, capped_sample
from .._learning._folds import hold_out
from .._maps._transport import cell_probabilities
from .._nn import (
    CellSampler,
    DeviceRows,
    EarlyStopping,
    Trainer,
    linear,
    make_generator,
    resolve_device,
    save_weights,
    standard_torch,
)
from .._stopping import Stopper
from ._ear_rows import FitData
from ._training import Training

#: The network is small, and stops early, since probabilities that overfit fail on new rows.
N_HIDDEN = 64
PATIENCE = 3
VALIDATION_SHARE = 0.1
#: In nats. Where the cells are separable, the loss would otherwise fall for ever.
MIN_LOSS_GAIN = 0.002
#: A round has a step for this many rows, up to ``MAX_STEPS``.
ROWS_PER_STEP = 30
MAX_STEPS = 25
#: It learns from this many rows, or from more while they make ``MAX_VALUES``.
MAX_ROWS = 20_000
MAX_VALUES = 2**24


class Auxiliary(NamedTuple):
    """The fitted network, on rows less ``center``. Its outputs stand for the ``cells`` that it was given."""

    center: Floats
    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    cells: Codes

    @property
    def layers(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias

    def probabilities(self, block: Floats) -> Floats:
        return cell_probabilities(block - self.center, *self.layers)


class AuxiliaryNetwork(nn.Module):
    """A linear regression plus an MLP, from features to the logits of the cells."""

    def __init__(self, width: int, n_cells: int, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = linear(width, N_HIDDEN, generator)
        self.output = zero_layer(width + N_HIDDEN, n_cells)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(torch.cat([x, self.hidden(x).relu()], dim=1))


class AuxiliaryTrainer(Trainer):
    """Minimises the cross-entropy of the cells."""

    def __init__(
        self, module: AuxiliaryNetwork, features: DeviceRows, cells: Tensor, **settings: Any
    ) -> None:
        super().__init__(module, **settings)
        self.features = features
        self.cells = cells

    def batch_loss(self, batch: Tensor) -> Tensor:
        return functional.cross_entropy(self.module_(self.features[batch]), self.cells[batch])


def fit_auxiliary(
    data: FitData, cells: Codes, filters: Floats, training: Training, rng: np.random.Generator
) -> Auxiliary:
    """Learn ``cells``, which has a code for each row, from what the ``filters`` read of the rows."""
    present, codes, sizes = np.unique(cells[data.drawn], return_inverse=True, return_counts=True)
    chosen = sample_for_auxiliary(codes, len(filters), rng)
    center = data.whitening.mean
    features = data.coordinates(data.drawn[chosen], center, filters)
    weights = train_auxiliary(
        features, codes[chosen], data.sample.cv_groups[data.drawn[chosen]], training, rng
    )

    direct, from_hidden = np.split(weights["output.weight"], [len(filters)], axis=1)
    # The sample keeps the small cells whole, so the cells' shares are put back.
    log_ratios = np.log(sizes / np.bincount(codes[chosen]))
    return Auxiliary(
        center=center,
        hidden_weights=weights["hidden.weight"] @ filters,
        hidden_bias=weights["hidden.bias"].astype(np.float64),
        output_weights=np.hstack([direct @ filters, from_hidden]),
        output_bias=weights["output.bias"] + log_ratios,
        cells=present,
    )


def sample_for_auxiliary(cells: Codes, width: int, rng: np.random.Generator) -> Codes:
    """The positions of as many rows of that width as it learns from, in random order."""
    return capped_sample(cells, max(MAX_ROWS, MAX_VALUES // width), rng)


@standard_torch()
def train_auxiliary(
    features: Singles, cells: Codes, cv_groups: Codes, training: Training, rng: np.random.Generator
) -> dict[str, Floats]:
    """The weights of an ``AuxiliaryNetwork``. Held-out rows say when to stop, if any can be spared."""
    device = resolve_device(training.device)
    seed = int(rng.integers(2**31))
    train, validation = hold_out(cells, cv_groups, VALIDATION_SHARE, rng)
    scored = torch.as_tensor(validation if len(validation) else train, device=device)
    trainer = AuxiliaryTrainer(
        AuxiliaryNetwork(features.shape[1], int(cells.max()) + 1, make_generator(seed)),
        DeviceRows(NumericRows(features), device),
        torch.as_tensor(cells, device=device),
        batches=CellSampler.uniform(
            train, min(training.batch_size, len(train)), make_generator(seed, device)
        ),
        max_epochs=training.max_iter,
        steps_per_epoch=min(MAX_STEPS, math.ceil(len(cells) / ROWS_PER_STEP)),
        lr=training.learning_rate,
        device=device,
        verbose=training.verbose,
        callbacks=[
            EarlyStopping(lambda net: net.batch_loss(scored), Stopper(PATIENCE, MIN_LOSS_GAIN), restore=True)
        ],
        user_callbacks=training.callbacks,
    ).train()
    return save_weights(trainer.module_)


def zero_layer(n_in: int, n_out: int) -> nn.Linear:
    """A linear layer whose output starts at zero."""
    layer = linear(n_in, n_out, make_generator(0))
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
