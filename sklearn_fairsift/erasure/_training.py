"""How an eraser's networks are trained. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

from sklearn.base import BaseEstimator

if TYPE_CHECKING:
    import torch
    from skorch.callbacks import Callback

Callbacks: TypeAlias = "Sequence[Callback | tuple[str, Callback]] | None"
Device: TypeAlias = "str | torch.device"


@dataclass(frozen=True)
class Training:
    """The estimators' parameters of these names."""

    batch_size: int
    learning_rate: float
    max_iter: int
    callbacks: Callbacks
    device: Device
    verbose: int

    @classmethod
    def from_estimator(cls, eraser: BaseEstimator) -> Self:
        return cls(
            batch_size=int(eraser.batch_size),
            learning_rate=eraser.learning_rate,
            max_iter=int(eraser.max_iter),
            callbacks=eraser.callbacks,
            device=eraser.device,
            verbose=eraser.verbose,
        )
