"""Which rows are duplicates: one record that was entered, or resampled, more than once."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ._association import MIN_ERROR_REDUCTION, error_reduction
from ._columns import Column, columns_of, dense_codes, first_rows_of
from ._rows import evenly_spaced, row_slices
from ._table import Table
from ._typing import AnyArray, Codes, Floats, Mask

Hashes = NDArray[np.uint64]

#: Equal rows are different people, unless they are this many times commoner than independent columns would
#: make them. It leaves room for columns that are correlated.
_MIN_EXCESS_OVER_CHANCE = 50
#: In a wider table, chance does not make rows equal often enough to be worth estimating.
_MAX_COLUMNS = 64
#: In a table of any size, a record may have been resampled this often.
_MAX_OCCURRENCES = 20
#: A row that occurs more often than that, and fills more than this share of the table, is a category.
_MAX_SHARE = 0.08
#: This many distinct rows show which columns determine others.
_SAMPLED_ROWS = 5000


def find_duplicates(table: Table, cells: Codes) -> Codes:
    """A code for each row, which only its duplicates share. ``cells`` gives each row's class and group.

    In a table of a few coarse columns, different people have equal rows. They are no duplicates: a model must
    meet them on both sides of a split, as it will in use. They show in two ways: equal rows often
    differ in class or group, or chance explains how many there are.
    """
    own_codes = np.arange(len(table))
    if table.is_dask:
        return own_codes
    row_codes = equal_rows(table)
    sizes = np.bincount(row_codes)[row_codes]
    is_duplicate = (sizes > 1) & (sizes <= max(_MAX_OCCURRENCES, _MAX_SHARE * len(table)))
    if not is_duplicate.any():
        return own_codes
    first_rows = first_rows_of(row_codes)
    if _differ_as_strangers_would(row_codes, first_rows, cells):
        return own_codes
    if len(table.shape) == 2 and table.shape[1] <= _MAX_COLUMNS:
        is_duplicate = _exceed_chance(is_duplicate, sizes, table.columns(np.arange(table.shape[1])))
        if is_duplicate.mean() > 0.5:  # columns that determine each other can make any row seem too common
            is_duplicate = _exceed_chance(is_duplicate, sizes, _undetermined_columns(table, first_rows))
    return dense_codes(np.where(is_duplicate, -1 - row_codes, own_codes))


def equal_rows(table: Table) -> Codes:
    """A code for each distinct row. Of a matrix, only the rows whose checksums meet are hashed in full."""
    if not table.is_numeric_array or len(table.shape) != 2:
        return dense_codes(row_hashes(table))
    keys = np.concatenate([checksums(table.take(part)) for part in row_slices(*table.shape)])
    suspects = np.flatnonzero(pd.Series(keys).duplicated(keep=False))
    for part in row_slices(len(suspects), table.shape[1]):
        keys[suspects[part]] = row_hashes(Table(table.take(suspects[part])))
    return dense_codes(keys)


def row_hashes(table: Table) -> Hashes:
    """A number for each row that depends on nothing but its values."""
    X = table.native
    if table.is_mapping:
        return hash_columns([row_hashes(Table(values, allow_nd=True)) for values in X.values()])
    if table.is_sparse:
        entry_hashes = hash_columns([X.indices.astype(np.int64), X.data.astype(np.float64)])
        entry_hashes = np.where(X.data != 0, entry_hashes, np.uint64(0))
        return np.diff(np.r_[np.uint64(0), entry_hashes].cumsum()[X.indptr])
    if table.is_numeric_array:
        return np.concatenate([_block_hashes(X[part]) for part in row_slices(len(X), X[0].size)])
    return hash_columns([column.hashable() for column in columns_of(X, "X")])


def _block_hashes(block: AnyArray) -> Hashes:
    # Adding zero turns -0.0 into 0.0. pandas hashes a column at a time, hence the order.
    numbers = np.add(block.reshape(len(block), -1), 0.0, dtype=np.float64, order="F")
    return pd.util.hash_pandas_object(pd.DataFrame(numbers, copy=False), index=False).to_numpy()


def hash_columns(columns: list[AnyArray]) -> Hashes:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()


def checksums(block: AnyArray) -> Hashes:
    """A quick number for each row, which it shares with the rows that equal it in single precision."""
    with np.errstate(over="ignore"):
        bits = np.add(block, 0, dtype=np.float32, order="C").view(np.uint32)
    factors = pd.util.hash_array(np.arange(1, block.shape[1] + 1)) | np.uint64(1)
    return pd.util.hash_array(np.einsum("ij,j->i", bits, factors))


def connect(first: Codes, second: Codes) -> Codes:
    """A code for each set of rows that are linked, directly or not, by a code of either kind."""
    n_first = first.max() + 1
    n_nodes = n_first + second.max() + 1
    links = sparse.coo_array((np.ones(len(first)), (first, n_first + second)), shape=(n_nodes, n_nodes))
    _, components = connected_components(links, directed=False)
    return dense_codes(components[first])


def _differ_as_strangers_would(row_codes: Codes, first_rows: Codes, cells: Codes) -> bool:
    """Whether sets of equal rows mix cells at least half as often as random sets of their sizes would."""
    sizes = np.bincount(row_codes)
    is_mixed = np.bincount(row_codes, cells != cells[first_rows[row_codes]]) > 0
    shares = np.bincount(cells) / len(cells)
    distinct_sizes, n_sets = np.unique(sizes, return_counts=True)
    chance_of_mixing = 1 - (shares[shares > 0] ** distinct_sizes[:, None]).sum(axis=1)
    expected_rows = (n_sets * distinct_sizes) @ chance_of_mixing
    return bool(is_mixed.any() and sizes[is_mixed].sum() > expected_rows / 2)


def _exceed_chance(is_suspect: Mask, sizes: Codes, columns: Iterable[Column]) -> Mask:
    """The suspect rows that occur far more often than they would if the columns were independent."""
    expected: Floats = np.full(len(sizes), float(len(sizes)))
    for column in columns:
        codes = dense_codes(column.hashable(), null_is_value=True)
        expected *= np.bincount(codes)[codes] / len(sizes)
        if (sizes > _MIN_EXCESS_OVER_CHANCE * expected)[is_suspect].all():  # further columns only lower it
            break
    return is_suspect & (sizes > _MIN_EXCESS_OVER_CHANCE * expected)


def _undetermined_columns(table: Table, distinct_rows: Codes) -> Iterator[Column]:
    """The columns, finest first, less each that a finer one determines, as a job's title does its code."""
    positions = np.arange(table.shape[1])
    sample = Table(table.take(distinct_rows[evenly_spaced(len(distinct_rows), _SAMPLED_ROWS)]))
    codes = [dense_codes(column.hashable(), null_is_value=True) for column in sample.columns(positions)]
    kept: list[int] = []
    for position in sorted(positions, key=lambda position: -codes[position].max()):
        if all(error_reduction(codes[finer], codes[position]) < MIN_ERROR_REDUCTION for finer in kept):
            kept.append(position)
            yield from table.columns([position])
