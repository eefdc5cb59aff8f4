"""Layers that start from a private generator, and weights as NumPy arrays."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from numpy.typing import ArrayLike
from torch import nn

from .._data._typing import AnyArray
from ._runtime import Device

Module = TypeVar("Module", bound=nn.Module)


def floats(values: ArrayLike, device: Device = "cpu") -> torch.Tensor:
    """A float32 copy of an array, whatever torch's default dtype."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def uniform(shape: tuple[int, ...], bound: float, generator: torch.Generator) -> nn.Parameter:
    """A parameter that starts within ``bound`` of 0."""
    return nn.Parameter(torch.empty(shape, dtype=torch.float32).uniform_(-bound, bound, generator=generator))


def linear(n_in: int, n_out: int, generator: torch.Generator) -> nn.Linear:
    """``nn.Linear`` with torch's usual start, drawn from a CPU ``generator`` and not the global one."""
    layer = nn.Linear(n_in, n_out, device="meta")
    layer.weight = uniform((n_out, n_in), n_in**-0.5, generator)
    layer.bias = uniform((n_out,), n_in**-0.5, generator)
    return layer


def mlp(widths: Sequence[int], generator: torch.Generator) -> nn.Sequential:
    """Linear layers through ``widths``, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths):
        layers += [linear(n_in, n_out, generator), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def copy_module(module: Module) -> Module:
    """A deep copy, also of a module that holds computed tensors or something with no copy, such as a lock."""
    memo: dict[int, object] = {}
    for part in module.modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
            elif name not in ("_modules", "_parameters") and not isinstance(value, torch.Tensor):
                try:
                    copy.deepcopy(value, dict(memo))
                except (TypeError, RuntimeError):
                    memo[id(value)] = value
    return copy.deepcopy(module, memo)


def save_weights(module: nn.Module) -> dict[str, AnyArray]:
    """A copy of the module's state, free of torch and of its device.

    Sparse tensors, such as a graph's adjacency, are constants that come with the module, and are left out.
    """
    dense = {name: value for name, value in module.state_dict().items() if value.layout == torch.strided}
    return {name: value.detach().cpu().numpy().copy() for name, value in dense.items()}


def load_weights(module: nn.Module, weights: Mapping[str, AnyArray]) -> None:
    """Undo :func:`save_weights`."""
    state = module.state_dict(keep_vars=True)
    sparse = {name: value for name, value in state.items() if value.layout != torch.strided}
    module.load_state_dict(sparse | {name: torch.tensor(value) for name, value in weights.items()})
