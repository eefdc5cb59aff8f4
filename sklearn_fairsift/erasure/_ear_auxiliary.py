"""``EARTransformer``'s auxiliary: a network that guesses a row's cell."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from .._data import NumericRows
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


def training_settings(params: Any, data: DeviceRows) -> tuple[int, dict[str, Any]]:
    """The batch size, and a ``Trainer``'s other settings. ``params`` has the estimator's as attributes."""
    return min(int(params.batch_size), max(len(data) // 2, 32)), {
        "max_epochs": params.max_iter,
        "steps_per_epoch": math.ceil(min(_MOST_STEPS, math.sqrt(len(data)) / 2, len(data) / 30)),
        "weight_decay": 0.01,
        "device": data.device,
        "verbose": params.verbose,
    }


def train_auxiliary(
    params: Any,
    auxiliary: Auxiliary,
    data: DeviceRows,
    codes: torch.Tensor,
    order: torch.Tensor,
    generator: torch.Generator,
    callbacks: Any = None,
) -> None:
    """Fit the auxiliary to the cells ``codes``. The first tenth of ``order`` says when to stop."""
    batch_size, settings = training_settings(params, data)
    held_out = order[: min(max(len(data) // 10, 1), _MOST_VALIDATION_ROWS)]
    AuxiliaryTrainer(
        auxiliary,
        data,
        codes,
        batches=CellSampler.uniform(order[len(held_out) :], batch_size, generator),
        lr=_AUXILIARY_PACE * params.learning_rate,
        callbacks=[EarlyStopping(lambda net: net.batch_loss(held_out), Stopper(_PATIENCE), restore=True)],
        user_callbacks=callbacks,
        **settings,
    ).train()


@standard_torch()
def auxiliary_weights(
    params: Any, features: NDArray[Any], cells: NDArray[np.intp], seed: int
) -> dict[str, NDArray[Any]]:
    """The weights of an auxiliary that is fitted by itself, on rows in random order."""
    device = resolve_device(params.device)
    auxiliary = Auxiliary(floats(np.ones(features.shape[1])), int(cells.max()) + 1, make_generator(seed))
    data, codes = DeviceRows(NumericRows(features), device), torch.tensor(cells, device=device)
    order = torch.arange(len(data), device=device)
    train_auxiliary(params, auxiliary, data, codes, order, make_generator(seed, device), params.callbacks)
    return save_weights(auxiliary)


def zero_layer(n_in: int, n_out: int) -> nn.Linear:
    """A linear layer whose output starts at zero."""
    layer = linear(n_in, n_out, make_generator(0))
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
