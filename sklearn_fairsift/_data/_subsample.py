"""A sample of the rows that keeps the small cells whole."""

import numpy as np
from numpy.typing import NDArray


def capped_sample(cells: NDArray[np.intp], most: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The positions of at most ``most`` rows, in random order. The largest cells lose rows first."""
    order = rng.permutation(len(cells))
    order = order[np.argsort(cells[order], kind="stable")]
    ranks = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return rng.permutation(order[np.argsort(ranks, kind="stable")[:most]])
