"""The columns of ``X`` that hold the groups, where those were passed beside it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._spelling import is_no_answer, value_key
from ._columns import Column
from ._groups import is_continuous
from ._table import Table

#: Columns are tried on about this many rows first, so that a wide table costs little.
_TRIAL_ROWS = 64
#: A column follows the groups by more than chance if this many of those differ, elsewhere, from
#: the first row of their group.
_LEAST_REPEATS = 16


def columns_holding(table: Table, given: Column) -> list[int]:
    """The positions of the columns that are ``given`` in some form.

    They are those that say nothing but its value (a copy, a recoding, its one-hot columns), and one of the
    same name from which it was derived, as ranges of age are from age.
    """
    if len(table.shape) != 2 or table.is_dask or len(given.values) != len(table):
        return []
    codes = _codes(given)
    rows = np.flatnonzero(codes >= 0)
    if not len(rows):
        return []
    codes, found = codes[rows], []
    named = [j for j, name in enumerate(table.names or ()) if isinstance(name, str) and name == given.name]
    suspects = sorted({*named, *_suspects(table, given, rows, codes)})
    for position, column in zip(suspects, table.columns(suspects) if suspects else (), strict=True):
        own = _codes(column)[rows] + 1
        is_copy = np.ptp(own) > 0 and _determines(codes, own)
        if is_copy or (position in named and _determines(own, codes)):
            found.append(position)
    return found


def same_groups(column: Column, other: Column) -> bool:
    """Whether the two divide the rows alike, whatever they call the parts."""
    return np.array_equal(_codes(column), _codes(other))


def _codes(column: Column) -> NDArray[np.intp]:
    """Codes in the order of first appearance, without regard to spelling. No answer is -1."""
    if column.values.dtype.kind in "biuf":
        return pd.factorize(column.values)[0]
    codes, values = column.factorize()
    keys = pd.Series([None if is_no_answer(value) else value_key(value) for value in values], dtype=object)
    return np.append(pd.factorize(keys)[0], -1)[codes]


def _determines(first: NDArray[np.intp], second: NDArray[np.intp]) -> bool:
    lookup = np.empty(first.max() + 1, dtype=np.intp)
    lookup[first] = second
    return np.array_equal(lookup[first], second)


def _suspects(table: Table, given: Column, rows: Any, codes: NDArray[np.intp]) -> list[int]:
    """The columns that pass on a few rows.

    A measurement may tell the people apart, and so fix every column. Only a multiple of it is suspect.
    """
    first = rows[np.unique(codes, return_index=True)[1]]
    tried = np.linspace(0, len(rows) - 1, min(len(rows), _TRIAL_ROWS)).astype(np.intp)
    block, values = _block(table, rows[tried]), np.asarray(given.values[rows[tried]], dtype=object)
    if is_continuous(given):
        numbers = pd.to_numeric(block.ravel(), errors="coerce").reshape(block.shape).astype(np.float64)
        numbers, line = numbers - numbers.mean(axis=0), values.astype(np.float64) - values.mean()
        passes = (line @ numbers) ** 2 > (1 - 1e-9) * (line @ line) * (numbers**2).sum(axis=0)
    elif (~(is_same := block == _block(table, first[codes[tried]])).all(axis=1)).sum() > _LEAST_REPEATS:
        examples = _block(table, first[:_TRIAL_ROWS])
        passes = is_same.all(axis=0) & ((examples != examples[0]).any(axis=0) | (len(first) > _TRIAL_ROWS))
    else:
        passes = (block.astype(object) == values[:, None]).all(axis=0)
    return np.flatnonzero(passes).tolist()


def _block(table: Table, rows: NDArray[np.intp]) -> NDArray[Any]:
    """Those rows, in a form in which missing values and two spellings of a word are equal."""
    block = table.take(rows)
    block = np.asarray(block.toarray() if table.is_sparse else block)
    if block.dtype.kind in "biuf":
        return np.nan_to_num(block)
    plain = np.frompyfunc(lambda v: value_key(v) if np.isscalar(v) and not pd.isna(v) else None, 1, 1)
    return plain(block)
