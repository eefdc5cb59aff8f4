"""Rows on which to check a graph, made from what the model knows of its columns."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from .._data import AnyArray, Floats, Label, Table, UserData
from ._domain import Domain

UNSEEN = "a category that fit never saw"

#: With so many rows, a fault that touches 0.5% of them is all but certain to show.
N_ROWS = 2000
#: More rows are made if each category needs them, and fewer if the table would have more cells than this.
ROWS_PER_CATEGORY = 8
MAX_CELLS = 4_000_000
MIN_ROWS = 100
#: Numbers are drawn between this many quantiles of the known points, and up to this share beyond them.
N_QUANTILES = 33
OVERSHOOT = 0.1
#: The share of a column's values that are its probes or, in their own tables, zero, missing or unseen.
SPECIAL_SHARE = 0.25
#: If a change to all columns is refused, it is tried on so many parts of them.
MAX_PARTS = 64

Columns = list[AnyArray]


def make_test_rows(
    sample: Table, domains: Sequence[Domain], accepts: Callable[[UserData], bool], nudge: float = 0
) -> dict[str, UserData]:
    """Tables in the container of ``X_sample``, by their descriptions.

    A column keeps the values that it had if ``accepts`` rejects the new ones, as a linear model does NaN.
    ``nudge`` moves the random numbers by that share of their range, and changes nothing else.
    """
    if len(sample.shape) != 2:
        return {}
    rng = np.random.default_rng(0)
    n_categories = max(len(set(domain.categories)) for domain in domains)
    n_rows = max(min(max(N_ROWS, ROWS_PER_CATEGORY * n_categories), MAX_CELLS // len(domains)), MIN_ROWS)

    def is_accepted(columns: Columns) -> bool:
        return accepts(_as_table(columns, domains, sample))

    given = [np.resize(_sample_values(domain), n_rows) for domain in domains]
    drawn = {j: _draw(domain, given[j], rng, nudge) for j, domain in enumerate(domains)}
    ordinary = _changed_where_accepted(given, drawn, is_accepted)
    tables = {"rows of the values that it knows": ordinary}

    fewer = [column[: max(n_rows // 3, MIN_ROWS)] for column in ordinary]
    for description, special_values in _special_values(domains).items():
        changes = {j: _sprinkled(fewer[j], value, rng) for j, value in special_values.items()}
        tables[description] = _changed_where_accepted(fewer, changes, is_accepted)
    return {
        description: _as_table(columns, domains, sample)
        for description, columns in tables.items()
        if columns is not fewer
    }


def _special_values(domains: Sequence[Domain]) -> dict[str, dict[int, Label]]:
    """For each kind of special value, the columns that can have one, and what it is there."""
    zeros = {}
    missing = {}
    unseen = {}
    for j, domain in enumerate(domains):
        missing[j] = domain.missing
        if domain.categories and domain.takes_unseen:
            unseen[j] = unseen_category(domain.categories)
        if not domain.categories and not domain.is_text:
            zeros[j] = 0
    return {
        "rows with zeros": zeros,
        "rows with missing values": missing,
        "rows with unseen categories": unseen,
    }


def unseen_category(categories: list[Label]) -> Label:
    """A value that is not among those, and is a number if they are."""
    return max(categories, default=0) + 1 if all(map(pd.api.types.is_number, categories)) else UNSEEN


def _changed_where_accepted(
    columns: Columns, changes: dict[int, AnyArray], is_accepted: Callable[[Columns], bool]
) -> Columns:
    """The columns with all the changes, or else with the accepted ones. With none, it is ``columns``."""

    def with_changes(base: Columns, positions: Sequence[int]) -> Columns:
        changed = list(base)
        for j in positions:
            changed[j] = changes[j]
        return changed

    if not changes:
        return columns
    if is_accepted(changed := with_changes(columns, list(changes))):
        return changed
    for part in np.array_split(list(changes), min(len(changes), MAX_PARTS)):
        if is_accepted(changed := with_changes(columns, part.tolist())):
            columns = changed
    return columns


def _sample_values(domain: Domain) -> AnyArray:
    if domain.is_text:
        return domain.sample.to_numpy(object)
    if isinstance(domain.sample.dtype, np.dtype) and domain.sample.dtype != object:
        return domain.sample.to_numpy()
    return domain.sample.to_numpy(np.float64, na_value=np.nan)


def _draw(domain: Domain, given: AnyArray, rng: np.random.Generator, nudge: float) -> AnyArray:
    """A column of ordinary values, of the length and the type of the ``given`` one."""
    if domain.categories:
        categories = np.array(list(dict.fromkeys(domain.categories)), dtype=object)
        values = rng.permutation(np.resize(categories, len(given)))
        return values if domain.is_text else _typed(np.array(values.tolist()), given.dtype)
    if domain.is_text:
        return rng.permutation(given)
    if given.dtype == bool:
        return rng.random(len(given)) < 0.5
    numbers = _draw_numbers(domain, len(given), rng, nudge)
    return _typed(numbers.round() if domain.is_integer else numbers, given.dtype)


def _draw_numbers(domain: Domain, n_rows: int, rng: np.random.Generator, nudge: float) -> Floats:
    """A model's splits are quantiles of its rows, so these are spread about as those rows were."""
    points = domain.known_numbers
    width = np.ptp(points) or 1
    knots = np.quantile(points, np.linspace(0, 1, N_QUANTILES))
    knots = np.r_[points[0] - OVERSHOOT * width, knots, points[-1] + OVERSHOOT * width]
    numbers = np.interp(rng.random(n_rows), np.linspace(0, 1, len(knots)), knots)
    if not domain.is_coarse_in_float32:  # there, a row that rounding carries over a split is no accident
        numbers += nudge * width
    if domain.probes:
        numbers = np.where(rng.random(n_rows) < SPECIAL_SHARE, rng.choice(domain.probes, n_rows), numbers)
    return numbers


def _typed(numbers: AnyArray, dtype: np.dtype) -> AnyArray:
    """The numbers in that type, if it can hold them."""
    with np.errstate(invalid="ignore"):
        cast = numbers.astype(dtype)
    return cast if dtype.kind == "f" or np.array_equal(cast, numbers) else numbers


def _sprinkled(column: AnyArray, value: Label, rng: np.random.Generator) -> AnyArray:
    """The column with that value in some rows."""
    is_number = column.dtype != object and value is not None and not isinstance(value, str)
    changed = column.astype(np.result_type(column, value) if is_number else object)
    changed[rng.random(len(column)) < SPECIAL_SHARE] = value
    return changed


def _as_table(columns: Columns, domains: Sequence[Domain], sample: Table) -> UserData:
    if sample.is_frame:
        return pd.DataFrame(
            {own.name: _frame_column(column, own) for column, own in zip(columns, domains, strict=True)}
        )
    array = np.column_stack(columns)
    return sparse.csr_array(array) if sample.is_sparse else array


def _frame_column(column: AnyArray, domain: Domain) -> AnyArray | pd.Series:
    """Text needs a Series to keep its type. Numbers do not, and a Series for each is slow to make."""
    if not domain.is_text:
        return column
    series = pd.Series(column, dtype=column.dtype)
    dtype = domain.sample.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = list(dict.fromkeys([*dtype.categories, *series.dropna().unique()]))
        return series.astype(pd.CategoricalDtype(categories, dtype.ordered))
    return series
