"""Which rows are copies of one another, and which must stay together when the rows are split."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ._rows import Codes, row_slices
from ._table import Table

#: Equal rows are different people, unless they are this many times commoner than independent columns would
#: make them. It leaves room for columns that depend on each other.
_BEYOND_CHANCE = 50
#: In a wider table, chance does not make rows equal often enough to be worth estimating.
_MOST_COLUMNS = 64
#: A value in more than this many rows, and this share of them, is a category however wide the table.
_FEW_ROWS, _LARGE_SHARE = 20, 0.08


def find_copies(table: Table, outcomes: Codes | None = None) -> Codes:
    """A code for each row, which only its copies share.

    In a table of a few coarse columns, different people have equal rows. Those are no copies: a model must
    meet them on both sides of a split, as it will in use. They show in two ways: chance explains how many
    there are, or most of them differ in ``outcomes``, such as their class and group.
    """
    alone = np.arange(len(table))
    if table.is_dask:
        return alone
    kinds = _kinds(table)
    sizes = np.bincount(kinds)[kinds]
    is_copy = (sizes > 1) & (sizes <= max(_FEW_ROWS, _LARGE_SHARE * len(table)))
    if outcomes is not None and is_copy.any():
        first = np.unique(kinds, return_index=True)[1]
        is_mixed = np.bincount(kinds, outcomes != outcomes[first[kinds]])[kinds] > 0
        is_copy &= is_mixed.sum() <= is_copy.sum() / 2
    if is_copy.any() and len(table.shape) == 2 and table.shape[1] <= _MOST_COLUMNS:
        doubted = np.flatnonzero(is_copy)
        expected = np.full(len(doubted), float(len(table)))
        for column in table.columns(np.arange(table.shape[1])):
            codes = pd.factorize(column.hashable())[0] + 1
            expected *= np.bincount(codes)[codes[doubted]] / len(table)
            is_copy[doubted] = sizes[doubted] > _BEYOND_CHANCE * expected
            if is_copy[doubted].all():  # more columns can only lower what is expected
                break
    return pd.factorize(np.where(is_copy, -1 - kinds, alone))[0]


def checksums(block: NDArray[Any]) -> NDArray[np.uint64]:
    """A quick number for each row, which it shares with the rows that equal it in single precision."""
    with np.errstate(over="ignore"):
        bits = np.add(block, 0, dtype=np.float32, order="C").view(np.uint32)
    factors = pd.util.hash_array(np.arange(1, block.shape[1] + 1)) | np.uint64(1)
    return pd.util.hash_array(np.einsum("ij,j->i", bits, factors))


def _kinds(table: Table) -> Codes:
    """A code for each distinct row. Of a matrix, only the rows whose checksums meet are hashed in full."""
    if not table.is_numeric_array or len(table.shape) != 2:
        return pd.factorize(table.row_hashes())[0]
    keys = np.concatenate([checksums(table.take(part)) for part in row_slices(*table.shape)])
    suspects = np.flatnonzero(pd.Series(keys).duplicated(keep=False))
    for part in row_slices(len(suspects), table.shape[1]):
        keys[suspects[part]] = Table(table.take(suspects[part])).row_hashes()
    return pd.factorize(keys)[0]


def join(first: Codes, second: Codes) -> Codes:
    """A code for each set of rows that are linked, directly or not, by a code of either kind."""
    n_first = first.max() + 1
    size = n_first + second.max() + 1
    links = sparse.coo_array((np.ones(len(first)), (first, n_first + second)), shape=(size, size))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]
