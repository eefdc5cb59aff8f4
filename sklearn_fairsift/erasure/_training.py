"""How an eraser's networks are trained. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Training:
    """The estimators' parameters of these names."""

    batch_size: int
    learning_rate: float
    max_iter: int
    callbacks: Any
    device: Any
    verbose: int
