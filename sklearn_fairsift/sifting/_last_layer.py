"""The encoder's last linear layer, whose inputs keep the groups readable for steering."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import torch
from torch import Tensor, nn

from .._nn import linear
from ._cells import Layout
from ._networks import Predictor

#: Steering solves a linear system in the layer's inputs, so a wider layer is not taken.
_MOST_INPUTS = 2048
#: The groups are read as points in at most this many dimensions.
_READER_WIDTH = 8


def find_last_layer(predictor: Predictor, inputs: Any) -> str:
    """The name of the trainable linear layer that gives the embedding. One is added if there is none."""
    layers = {
        name: layer
        for name, layer in predictor.named_modules()
        if type(layer) is nn.Linear
        and isinstance(layer.weight, nn.Parameter)
        and layer.weight.requires_grad
        and layer.bias is not None
        and layer.in_features <= _MOST_INPUTS
    }
    with ExitStack() as stack, torch.no_grad():
        seen = {name: stack.enter_context(recording(layer)) for name, layer in layers.items()}
        embedding = predictor.embed(inputs)
    for name, layer in layers.items():
        if len(seen[name]) == 1 and layer(seen[name][0]).float().equal(embedding):
            return name
    predictor.add_mixer(embedding.device)
    return "mixer"


def layer_of(predictor: Predictor, name: str) -> nn.Linear:
    return cast(nn.Linear, predictor.get_submodule(name))


@contextmanager
def recording(layer: nn.Module) -> Iterator[list[Tensor]]:
    """A list that receives the layer's input at each call."""
    calls: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: calls.extend(inputs[:1])):
        yield calls


class Reader(nn.Module):
    """The share of the groups' variance, within the strata, that a linear map of a layer's inputs misses."""

    def __init__(self, layer: nn.Linear, layout: Layout, start: torch.Generator) -> None:
        super().__init__()
        n_groups = layout.group_weights.shape[1]
        points = torch.randn(n_groups, min(n_groups, _READER_WIDTH), generator=start, dtype=torch.float32)
        points = torch.linalg.qr(points).Q.to(layout.cells.device)
        self.layout, self.map = layout, linear(layer.in_features, points.shape[1], start)
        weights = nn.functional.one_hot(layout.strata).T * layout.code_weights
        self.by_stratum = nn.functional.normalize(weights, p=1)
        self.targets = self._centred(points[layout.groups])
        self.weights = layout.code_weights / (self.targets.square().sum(1) @ layout.code_weights).clamp(1e-3)
        layer.register_forward_pre_hook(self._keep)

    def forward(self) -> Tensor:
        """The loss of the batch that last went through the layer."""
        errors = self._centred(self.map(self.inputs.float())) - self.targets
        return errors.square().sum(1) @ self.weights

    def _keep(self, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        self.inputs: Tensor = inputs[0]

    def _centred(self, values: Tensor) -> Tensor:
        return values - (self.by_stratum @ values).index_select(0, self.layout.strata)
