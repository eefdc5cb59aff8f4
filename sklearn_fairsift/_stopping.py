"""The one stopping rule, for torch's networks and scikit-learn's probes alike."""

import math
from dataclasses import dataclass


@dataclass
class Stopper:
    """Follows a loss, until ``patience`` values in a row have not lowered it by ``tolerance``."""

    patience: int
    tolerance: float = 0.0
    best: float = math.inf
    waited: int = 0

    def update(self, loss: float) -> bool:
        """Take in the next loss. Returns whether it is the lowest so far."""
        self.waited = 0 if loss < self.best - self.tolerance else self.waited + 1
        is_lowest = loss < self.best
        self.best = min(self.best, loss)
        return is_lowest

    @property
    def exhausted(self) -> bool:
        return self.waited >= self.patience
