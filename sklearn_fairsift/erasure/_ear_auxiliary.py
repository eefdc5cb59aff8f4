"""``EARTransformer``'s auxiliary: a network that guesses a row's cell."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from .._data import Floats, NumericRows
from .._learning._folds import hold_out
from .._nn import (
    CellSampler,
    DeviceRows,
    EarlyStopping,
    Trainer,
    floats,
    linear,
    make_generator,
    resolve_device,
    save_weights,
    standard_torch,
)
from .._stopping import Stopper
from ._training import Training

#: The auxiliary only steers, so it is small, and stops early: a memorised guess fails on new rows.
_AUXILIARY_UNITS, _MOST_VALIDATION_ROWS, _PATIENCE = 64, 4096, 3
#: The auxiliary's gradients are far less noisy than the editor's, so its steps are this many times longer.
_AUXILIARY_PACE = 3
#: The most steps in a round. Few rows get fewer, which they would only be memorised by.
_MOST_STEPS = 50


class Auxiliary(nn.Module):
    """A linear regression plus an MLP, from coordinates times ``spreads`` to the logits of the cells."""

    def __init__(self, spreads: torch.Tensor, n_cells: int, generator: torch.Generator) -> None:
        super().__init__()
        self.spreads = nn.Buffer(spreads.clone())
        self.hidden = linear(len(spreads), _AUXILIARY_UNITS, generator)
        self.output = zero_layer(len(spreads) + _AUXILIARY_UNITS, n_cells)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        rows = rows * self.spreads
        return self.output(torch.cat([rows, self.hidden(rows).relu()], dim=1))


class AuxiliaryTrainer(Trainer):
    """Fits the auxiliary to the cells."""

    def __init__(self, module: Auxiliary, data: DeviceRows, codes: torch.Tensor, **settings: Any) -> None:
        super().__init__(module, **settings)
        self.data, self.codes = data, codes

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.module_(self.data[batch]), self.codes[batch])


def training_settings(training: Training, data: DeviceRows) -> tuple[int, dict[str, Any]]:
    """The batch size, and a ``Trainer``'s other settings."""
    return min(training.batch_size, max(len(data) // 2, 32)), {
        "max_epochs": training.max_iter,
        "steps_per_epoch": math.ceil(min(_MOST_STEPS, math.sqrt(len(data)) / 2, len(data) / 30)),
        "weight_decay": 0.01,
        "device": data.device,
        "verbose": training.verbose,
        "user_callbacks": training.callbacks,
    }


def train_auxiliary(
    auxiliary: Auxiliary,
    data: DeviceRows,
    cells: NDArray[np.intp],
    units: NDArray[np.intp],
    training: Training,
    rng: np.random.Generator,
) -> None:
    """Fit the auxiliary to the cells. A tenth of the units says when to stop, if there are that many."""
    batch_size, settings = training_settings(training, data)
    train, stop = hold_out(cells, units, min(0.1, _MOST_VALIDATION_ROWS / len(data)), rng)
    codes, kept, held = (
        torch.tensor(each, device=data.device) for each in (cells, train, stop if len(stop) else train)
    )
    AuxiliaryTrainer(
        auxiliary,
        data,
        codes,
        batches=CellSampler.uniform(kept, batch_size, make_generator(int(rng.integers(2**31)), data.device)),
        lr=_AUXILIARY_PACE * training.learning_rate,
        callbacks=[EarlyStopping(lambda net: net.batch_loss(held), Stopper(_PATIENCE), restore=True)],
        **settings,
    ).train()


@standard_torch()
def fit_auxiliary(
    features: NDArray[Any],
    cells: NDArray[np.intp],
    units: NDArray[np.intp],
    training: Training,
    rng: np.random.Generator,
) -> list[Floats]:
    """An auxiliary that is fitted by itself, as the arguments of ``cell_probabilities``."""
    generator = make_generator(int(rng.integers(2**31)))
    auxiliary = Auxiliary(floats(np.ones(features.shape[1])), int(cells.max()) + 1, generator)
    data = DeviceRows(NumericRows(features), resolve_device(training.device))
    train_auxiliary(auxiliary, data, cells, units, training, rng)
    weights = save_weights(auxiliary)
    return [
        weights[f"{layer}.{part}"].astype(np.float64)
        for layer in ("hidden", "output")
        for part in ("weight", "bias")
    ]


def zero_layer(n_in: int, n_out: int) -> nn.Linear:
    """A linear layer whose output starts at zero."""
    layer = linear(n_in, n_out, make_generator(0))
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
