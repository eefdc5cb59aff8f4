"""The edit that replaces each row by one of a few prototypes."""

from dataclasses import dataclass

from .._data import Floats
from .._saving import Saved
from ._arrays import Array, look_up, namespace
from ._transport import cell_probabilities


@dataclass(frozen=True)
class PrototypeEdit(Saved, kind="prototypes"):
    """Sends a row to the best of ``prototypes``, by its nearness and by a network's estimate of its cell.

    The utilities are linear in the row, by ``slopes``, and in the cells' probabilities, by ``rewards``.
    """

    center: Floats
    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    slopes: Floats
    rewards: Floats
    prototypes: Floats

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 2 * max(*self.output_weights.shape, len(self.prototypes))

    def __call__(self, block: Array) -> Array:
        centered = block - self.center
        probabilities = cell_probabilities(
            centered, self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias
        )
        utilities = centered @ self.slopes.T + probabilities @ self.rewards
        return look_up(self.prototypes, namespace(block).argmax(utilities, axis=1))
