"""A running average of a network's weights.

The fairness terms and the network chase each other, so the groups' rates swing by several points from one
step to the next. The average sits at the centre of those swings. torch's ``AveragedModel`` takes several
times as long a step (``benchmarks/overhead.py``).
"""

from typing import Any, cast

import torch
from skorch.callbacks import Callback

from .._nn import copy_module
from ._networks import Predictor

#: The share of the steps so far that the average looks back over: several swings, and little of the ramp.
_WINDOW = 0.25


class WeightAverage(Callback):
    """Keeps ``average``, a copy of ``predictor`` in eval mode that follows it over the rounds."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.average = (
            predictor,
            cast(Predictor, copy_module(predictor)).eval().requires_grad_(False),
        )
        pairs = zip(self.average.parameters(), predictor.parameters(), strict=True)
        self.pairs = [(mean.detach(), live.detach()) for mean, live in pairs if live.requires_grad]
        self.n_steps = 0

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        if net.round == 0:
            self._step()
            self.hook = net.optimizer_.register_step_post_hook(self._step)
        with torch.no_grad():
            for mean, live in zip(self.average.buffers(), self.predictor.buffers(), strict=True):
                mean.copy_(live)

    def _step(self, *hook_arguments: Any) -> None:
        self.n_steps += 1
        rate = min(1.0, 1 / (_WINDOW * self.n_steps))
        for mean, live in self.pairs:
            mean.lerp_(live, rate)
