"""What the gap term remembers of each group's rates."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softshrink

from .._data import Floats
from ._averaging import averaging_rate
from ._cells import Layout

#: A short memory damps the rates' swings. A long one, weighted more, takes out what the short one leaves.
_FAST_RATE, _SLOW_RATE, _SLOW_WEIGHT = 0.2, 0.002, 30.0
#: How far a rate on training rows is expected to be from the same rate on unseen rows.
_OVERFIT = 0.02
#: The long memory ignores a deviation within half of the smallest cell's sampling error, up to this much:
#: removing it would cost accuracy, and could not show on new rows.
_TOLERANCE = 0.02
#: A typical variance of one decision: that of a rate of about 0.3 or 0.7.
_DECISION_VARIANCE = 0.2
#: Logits are divided by this, which makes decisions nearly hard. Fully hard ones jump when many rows lie near
#: the threshold, as with a hard label, and the rates then swing without settling.
_SOFTNESS = 0.1


def sharpen(logits: Tensor) -> Tensor:
    """Nearly hard decisions, a column for each class."""
    return (logits / _SOFTNESS).softmax(1)


class GapMemory:
    """Running means of the deviations of the groups' rates, for nearly hard decisions."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.n_steps = layout, 0
        self.tolerance = min(_TOLERANCE, layout.standard_error / 2)
        n_classes, n_groups, _ = layout.counts.shape
        self.rates = layout.counts.new_zeros(n_classes, n_groups, n_classes)
        self.correction = torch.zeros_like(self.rates)
        self.fast, self.slow = layout.deviations(self.rates), layout.deviations(self.rates)

    def update(self, logits: Tensor) -> Tensor:
        """Take in a batch's decisions. Returns the remembered deviations, (strata, groups, classes)."""
        self.n_steps += 1
        rates = self.layout.cell_means(sharpen(logits))
        self.rates.lerp_(rates, averaging_rate(self.n_steps))
        deviations = self.layout.deviations(rates + self.correction)
        self.fast.lerp_(deviations, _FAST_RATE)
        self.slow = softshrink(self.slow.lerp(deviations, _SLOW_RATE), _SLOW_RATE * self.tolerance)
        # Where every cell is a handful of rows, chasing their rates at full strength can collapse the model.
        return self.fast.add(self.slow, alpha=_SLOW_WEIGHT).mul_(self.layout.reliability)

    def correct(self, held_out_rates: Floats, n_held_out: Floats, n_training: Floats) -> None:
        """Allow for overfitting, which flatters a small group's rates on the training rows most.

        Each cell's rates move towards those on held-out rows, as far as minimises their expected error.
        """
        if self.n_steps == 0:
            return
        differences = held_out_rates - self.rates.cpu().numpy()
        error_variance = _OVERFIT**2 + _DECISION_VARIANCE / np.maximum(n_training, 1)
        reliability = (error_variance * n_held_out / (error_variance * n_held_out + _DECISION_VARIANCE))[
            ..., None
        ]
        # What all groups of a class share is no gap, and must not become one by being trusted unequally.
        shared = (reliability * differences).sum(1, keepdims=True) / np.maximum(
            reliability.sum(1, keepdims=True), 1e-12
        )
        self.correction.copy_(torch.from_numpy(reliability * (differences - shared)))
