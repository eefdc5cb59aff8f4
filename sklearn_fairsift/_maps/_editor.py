"""The edit that a network makes, steered by its guess of a row's cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._data import Floats
from ._dense import affine


@dataclass(frozen=True)
class NetworkEdit:
    """Adds ``editor``'s change to a row. It works in the coordinates ``(x - center) @ filters.T``.

    ``editor`` holds the weights of ``erasure._ear_network.Editor``, which explains them.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    editor: Mapping[str, NDArray[Any]]

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 4 * self.editor["output.weight"].shape[1]

    def __call__(self, block: Floats) -> Floats:
        weights, whitened = self.editor, (block - self.center) @ self.filters.T
        rows = whitened * weights["spreads"]
        features = np.hstack([rows, np.maximum(affine(rows, weights, "auxiliary.hidden"), 0)])
        guess = 2 * (
            softmax(affine(features, weights, "auxiliary.output"), axis=1) - 1 / len(weights["gains"])
        )
        inputs = np.hstack([rows, guess])
        hidden = affine(inputs, weights, "hidden")
        with np.errstate(over="ignore"):  # SiLU; an infinite divisor gives its limit, 0
            hidden /= 1 + np.exp(-hidden)
        hidden *= 1 + guess @ weights["gains"] / 2
        change = affine(np.hstack([inputs, hidden]), weights, "output")
        change -= (whitened + change) @ weights["erased"].T @ weights["erased"]
        return block + change @ self.patterns
