"""Samples of the rows that keep the small cells whole."""

import numpy as np
import pandas as pd

from ._typing import Codes, Floats

#: A draw by weight has at most this many times the rows.
_MAX_GROWTH = 4


def capped_sample(cells: Codes, max_rows: int, rng: np.random.Generator) -> Codes:
    """The positions of at most ``max_rows`` rows, in random order. The largest cells lose rows first."""
    order = rng.permutation(len(cells))
    order = order[np.argsort(cells[order], kind="stable")]
    rank_in_cell = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return rng.permutation(order[np.argsort(rank_in_cell, kind="stable")[:max_rows]])


def drawn_by_weight(cells: Codes, weights: Floats | None) -> Codes:
    """Positions in which each row stands in proportion to its weight within its cell, a median row once.

    It is systematic resampling, so a row's count is within 1 of its expected count.
    """
    if weights is None:
        return np.arange(len(cells))
    by_cell = pd.Series(weights).groupby(cells)
    unit_weight = np.maximum(by_cell.transform("median"), by_cell.transform("mean") / _MAX_GROWTH).to_numpy()
    order = np.argsort(cells, kind="stable")
    expected_counts = (weights / unit_weight)[order]
    counts = np.diff(np.floor(np.cumsum(expected_counts) + 0.5), prepend=0)
    return np.sort(order.repeat(counts.astype(np.intp)))
