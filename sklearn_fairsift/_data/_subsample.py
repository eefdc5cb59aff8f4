"""Samples of the rows that keep the small cells whole."""

import numpy as np
import pandas as pd

from ._rows import Codes, Floats

#: A draw by weight has at most this many times the rows.
_MOST_GROWTH = 4


def capped_sample(cells: Codes, most: int, rng: np.random.Generator) -> Codes:
    """The positions of at most ``most`` rows, in random order. The largest cells lose rows first."""
    order = rng.permutation(len(cells))
    order = order[np.argsort(cells[order], kind="stable")]
    ranks = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return rng.permutation(order[np.argsort(ranks, kind="stable")[:most]])


def drawn_by_weight(cells: Codes, weights: Floats | None) -> Codes:
    """Positions in which each row stands in proportion to its weight within its cell, a median row once."""
    if weights is None:
        return np.arange(len(cells))
    by_cell, order = pd.Series(weights).groupby(cells), np.argsort(cells, kind="stable")
    units = np.maximum(by_cell.transform("median"), by_cell.transform("mean") / _MOST_GROWTH).to_numpy()
    counts = np.diff(np.floor(np.cumsum((weights / units)[order]) + 0.5), prepend=0)
    return np.sort(order.repeat(counts.astype(np.intp)))
