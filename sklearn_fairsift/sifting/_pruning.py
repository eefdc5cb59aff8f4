"""Which directions of the embedding are kept."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: Beside training noise of 1, the head can hardly use a direction this faint. A probe would rescale it.
_LEAST_DEVIATION = 0.5
#: The kernel term cannot see into a direction this much fainter than the first, so groups could hide there.
_LEAST_RATIO = 0.1


class Pruning(NamedTuple):
    """``components`` has an orthonormal row for each direction kept, then a row of zeros for each other."""

    center: NDArray[np.float64]
    components: NDArray[np.float64]

    @classmethod
    def none(cls, width: int) -> "Pruning":
        return cls(np.zeros(width), np.eye(width))

    @classmethod
    def of(cls, embedding: NDArray[Any], weights: NDArray[np.float64], n_classes: int) -> "Pruning":
        """Keep the principal directions that stand out from the noise, and always the first.

        A decision needs at most one fewer than the classes. Any more must also stand out beside the first.
        """
        center = weights @ embedding
        centred = embedding - center
        variances, directions = np.linalg.eigh((centred.T * weights) @ centred)
        keep = variances[::-1] > _LEAST_DEVIATION**2
        keep[n_classes - 1 :] &= variances[::-1][n_classes - 1 :] > _LEAST_RATIO**2 * variances[-1]
        keep[0] = True
        return cls(center, directions.T[::-1] * keep[:, None])

    def project(self, embedding: NDArray[Any]) -> NDArray[np.float64]:
        """What ``transform`` returns."""
        return (embedding - self.center) @ self.components.T

    def restore(self, projected: NDArray[Any]) -> NDArray[np.float64]:
        """What the head receives: that alone, back in the encoder's coordinates."""
        return projected @ self.components + self.center
