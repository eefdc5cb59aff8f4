"""The columns of ``X`` that repeat the groups, and that no model may therefore read."""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from .._spelling import is_no_answer
from ._association import MIN_ERROR_REDUCTION, MIN_REPEATS, error_reduction
from ._columns import Column, dense_codes, first_rows_of
from ._duplicates import equal_rows
from ._groups import is_continuous
from ._levels import UNKNOWN, cross_codes, encode_levels
from ._table import Table
from ._typed import PLAIN, holds_numbers, to_numbers
from ._typing import Codes, Floats

#: Columns are screened on about this many rows of each group, so that a wide table costs little.
_SCREENED_ROWS = 60
#: One that reaches this error reduction there is tested on all the rows.
_MIN_SCREENED_REDUCTION = 0.6
#: A cross-fitted target encoding gives each group a value for each fold.
_MAX_VALUES_PER_GROUP = 20
#: With further values in more of the rows than this, a column says more than the groups do.
_MAX_PLACEHOLDER_SHARE = 0.2


def columns_repeating(table: Table, sensitive: Sequence[Column]) -> Codes:
    """The positions of the columns that say the same as a sensitive column, or as their intersection.

    They are copies in any coding, dummies and target encodings, even with a few rows missing or corrected. A
    column of the same name counts too, such as the ages from which ranges were made.
    """
    if len(table.shape) != 2 or table.is_dask:
        return np.empty(0, dtype=np.intp)
    names = [column.name for column in sensitive if isinstance(column.name, str)]
    found = {position for position, name in enumerate(table.names or ()) if name in names}
    groupings = []
    for column in sensitive:
        if len(table) < 2 * MIN_REPEATS:  # too few rows for any test but equality
            found.update(_equal_columns(table, column))
        if is_continuous(column):
            found.update(_multiples(table, column))
        else:
            groupings.append(_codes(column))
    if len(groupings) > 1:
        is_known = np.min(groupings, axis=0) != UNKNOWN
        groupings.append(np.where(is_known, reduce(cross_codes, groupings), UNKNOWN))
    for groups in groupings:
        found.update(_recodings(table, groups, found).tolist())
    return np.array(sorted(found), dtype=np.intp)


def same_groups(column: Column, other: Column) -> bool:
    """Whether the two divide the rows alike, whatever they call the parts."""
    return np.array_equal(dense_codes(_codes(column)), dense_codes(_codes(other)))


def _recodings(table: Table, groups: Codes, known: Collection[int]) -> Codes:
    """The columns that repeat the groups, less those ``known`` already. A sample screens them first."""
    sizes = np.bincount(groups - UNKNOWN)[groups - UNKNOWN]
    # A generator with a usual seed could be the very one that simulated the groups.
    uniform = pd.util.hash_array(np.arange(len(groups))) / 2.0**64
    is_drawn = uniform < _SCREENED_ROWS / sizes
    rows = np.flatnonzero(is_drawn & (groups != UNKNOWN))
    if len(rows) < MIN_REPEATS:
        return np.empty(0, dtype=np.intp)
    screened = Table(table.take(rows))
    positions = np.setdiff1d(_discrete_columns(screened, n_groups=groups.max() + 1), list(known))
    suspects = positions[_associations(screened, positions, groups[rows]) >= _MIN_SCREENED_REDUCTION]
    return suspects[_associations(table, suspects, groups) >= MIN_ERROR_REDUCTION]


def _associations(table: Table, positions: Codes, groups: Codes) -> Floats:
    """How well the groups predict each column or, if it may be a target encoding, it predicts them."""
    distinct_rows = None
    associations = np.zeros(len(positions))
    for index, column in enumerate(table.columns(positions)):
        codes = _codes(column)
        # A missing value may be a gap in a copy, or stand for the other group.
        readings = [_without_placeholders(column, codes, groups), codes - UNKNOWN]
        reductions = [error_reduction(groups, reading) for reading in readings]
        has_few_values = codes.max() < _MAX_VALUES_PER_GROUP * (groups.max() + 1)
        if (
            has_few_values
            and column.values.dtype.kind == "f"
            and (column.values > np.floor(column.values)).any()
        ):
            if distinct_rows is None:  # among duplicates, every column would predict the groups
                distinct_rows = first_rows_of(equal_rows(table))
            reductions.append(error_reduction(codes[distinct_rows], groups[distinct_rows]))
        associations[index] = max(reductions)
    return associations


def _without_placeholders(column: Column, codes: Codes, groups: Codes) -> Codes:
    """Values that are no group's usual one, such as "U" or -1, as missing, if they are in few rows."""
    is_known = (codes != UNKNOWN) & (groups != UNKNOWN)
    pairs = cross_codes(groups, codes)
    n_alike = np.bincount(pairs, is_known)[pairs]
    most_alike = np.zeros(groups.max() + 2)
    np.maximum.at(most_alike, groups, n_alike)
    is_usual = is_known & (n_alike == most_alike[groups])
    is_placeholder = is_known & ~np.isin(codes, codes[is_usual])
    if holds_numbers(column) and is_usual.any():  # a number between the usual ones is a count or a degree
        numbers = to_numbers(column, PLAIN)
        is_placeholder &= (numbers < numbers[is_usual].min()) | (numbers > numbers[is_usual].max())
    is_few = is_placeholder.sum() <= _MAX_PLACEHOLDER_SHARE * is_known.sum()
    return np.where(is_placeholder & is_few, UNKNOWN, codes)


def _discrete_columns(screened: Table, n_groups: int) -> Codes:
    """The columns that are worth a test. Those of an embedding, and a vocabulary's rare words, are not."""
    X = screened.native
    if screened.is_sparse:
        n_nonzero = np.bincount(X.indices, minlength=X.shape[1])
        return np.flatnonzero(n_nonzero >= min(MIN_REPEATS, len(screened) / n_groups) / 2)
    ordered = np.sort(screened.as_floats(), axis=0)
    is_repeat = ~(ordered[1:] > ordered[:-1])  # missing values count, and so does text, which is NaN here
    return np.flatnonzero(is_repeat.sum(axis=0) >= MIN_REPEATS / 2)


def _multiples(table: Table, measurement: Column) -> list[int]:
    """The columns that are a linear function of the measurement, in nearly all rows."""
    rows = np.random.default_rng(0).integers(len(table), size=4 * _SCREENED_ROWS)
    screened = Table(table.take(rows))
    steps = np.diff(np.asarray(measurement.values[rows], dtype=np.float64))
    slopes = np.diff(screened.as_floats(), axis=0)[steps != 0] / steps[steps != 0, None]
    slopes = np.ma.masked_invalid(slopes)
    typical = np.ma.median(slopes, axis=0)
    agreement = (np.abs(slopes - typical) < 1e-3 * np.abs(typical)).mean(axis=0)
    return np.flatnonzero(agreement.filled(0) >= MIN_ERROR_REDUCTION**2).tolist()  # a slope takes two rows


def _equal_columns(table: Table, given: Column) -> list[int]:
    cells = np.asarray(table.native.toarray() if table.is_sparse else table.native, dtype=object)
    is_equal = pd.DataFrame(cells, dtype=object).eq(pd.Series(given.values, dtype=object), axis=0)
    return np.flatnonzero(is_equal.all()).tolist()


def _codes(column: Column) -> Codes:
    """Codes without regard to spelling. No answer is ``UNKNOWN``."""
    if holds_numbers(column):
        return column.distinct().codes
    return encode_levels(Column(column.name, column.hashable()), is_no_answer).codes
