"""The edit that a network makes, given its estimate of a row's cell."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._data import Floats
from .._saving import Saved
from ._arrays import Array, namespace, relu, sigmoid, softmax
from ._dense import affine


@dataclass(frozen=True)
class NetworkEdit(Saved, kind="network"):
    """Adds ``editor``'s change to a row. It works in the coordinates ``(x - center) @ filters.T``.

    ``editor`` holds the weights of ``erasure._ear_network.Editor``. With z the whitened row, u = z * spreads,
    and p the estimate of its cell:

        hidden = silu(affine(u, p)) * (1 + p @ gains / 2)
        change = affine(u, p, hidden)

    The change is then corrected so that z + change is 0 along the orthonormal directions ``erased``.
    """

    center: Floats
    filters: Floats
    patterns: Floats
    editor: Mapping[str, Floats]

    @property
    def work_width(self) -> int:
        """About how many values it holds for one row."""
        return 4 * self.editor["output.weight"].shape[1]

    def __call__(self, block: Array) -> Array:
        xp = namespace(block)
        weights = self.editor
        whitened = (block - self.center) @ self.filters.T
        rows = whitened * weights["spreads"]
        cell_estimate = self._cell_estimate(rows)
        inputs = xp.concat([rows, cell_estimate], axis=1)
        hidden = _silu(affine(inputs, weights, "hidden")) * (1 + cell_estimate @ weights["gains"] / 2)
        change = affine(xp.concat([inputs, hidden], axis=1), weights, "output")
        change = change - (whitened + change) @ weights["erased"].T @ weights["erased"]
        return block + change @ self.patterns

    def _cell_estimate(self, rows: Array) -> Array:
        """The probabilities of the cells, centred, with a range of two."""
        hidden = relu(affine(rows, self.editor, "auxiliary.hidden"))
        features = namespace(rows).concat([rows, hidden], axis=1)
        probabilities = softmax(affine(features, self.editor, "auxiliary.output"))
        n_cells = self.editor["gains"].shape[0]
        return 2 * (probabilities - 1 / n_cells)


def _silu(values: Array) -> Array:
    return values * sigmoid(values)
