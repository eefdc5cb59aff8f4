"""A raw table as compact rows of numbers, with no one-hot copy of the whole.

:func:`plan_table` learns how to encode each column, as plain values that are saved with the model.
:class:`TableRows` applies that plan to the rows asked for. A row comes out as three blocks:

- the standardised numbers, and a flag for each numeric column that had gaps;
- each binned number's place on its quantile scale, which the network spreads into a piecewise-linear code;
- each category's token, which the network looks up.
"""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from .._columns import Column, as_column, columns_of, is_frame, spelling_key
from .._rows import row_slices
from .._validation import warn
from ..exceptions import FairsiftWarning, IgnoredColumnWarning

Plan = dict[str, Any]

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
#: Standardised values are cut here, so that one wild value cannot outvote the rest of its row.
_CLIP = 6.0
#: Bins are parameters: there is at most one for this many rows, and a bounded number in all.
_ROWS_PER_BIN, _MOST_BINS = 100, 1024
_QUANTILE_ROWS = 50_000


def plan_table(X: Any, used: NDArray[np.intp], declared: NDArray[np.intp], n_bins: int) -> Plan:
    """Learn an encoding of the ``used`` columns. Those ``declared`` are categories, whatever they hold."""
    columns = _columns(X)
    numeric, categorical, categories, counts = [], [], [], []
    for position in used.tolist():
        column = columns[position]
        kind = "category" if position in declared else column_kind(column)
        if kind == "number":
            numeric.append(position)
            if is_frame(X):
                _warn_if_row_number(column)
        elif kind == "time":
            _ignore(column, "holds dates or times. Turn it into numbers, such as an age or a weekday")
        elif frequent := _frequent_categories(column):
            categorical.append(position)
            categories.append(list(frequent))
            counts += [X.shape[0] - sum(frequent.values()), *frequent.values()]
    if not numeric and not categorical:
        raise ValueError("X has no column to learn from: each is sensitive, free text, an ID or a date.")
    plan: Plan = {"kind": "table", "numeric": numeric, "categorical": categorical, "categories": categories}
    plan["token_counts"] = np.array(counts, dtype=np.int64)
    return plan | _plan_numbers(_Numbers(X, columns, numeric), n_bins)


def column_kind(column: Column) -> str:
    """``"number"``, ``"time"`` or ``"category"``, from the type of the values."""
    if column.is_declared_categorical:
        return "category"
    inferred = pd.api.types.infer_dtype(column.values)
    return "number" if inferred in _NUMBERS else "time" if inferred in _TIMES else "category"


class TableRows:
    """The rows of ``X`` under a plan. Numbers are read from ``X`` when asked for, and never copied whole."""

    def __init__(self, X: Any, plan: Plan) -> None:
        columns = _columns(X)
        self.plan = plan
        self.numbers = _Numbers(X, columns, plan["numeric"])
        self.tokens, first = [], 0
        for position, known in zip(plan["categorical"], plan["categories"], strict=True):
            codes, keys = _keyed_codes(columns[position])
            # A column's first token stands for every rare or unseen category.
            lookup = first + 1 + pd.Index(known).get_indexer(keys)
            first += len(known) + 1
            self.tokens.append(lookup.astype(np.min_scalar_type(first))[codes])
        width = len(plan["numeric"]) + len(plan["flagged"]) + len(plan["binned"]) + len(self.tokens)
        self.shape = (X.shape[0], width)

    def __getitem__(self, rows: Any) -> NDArray[np.float64]:
        plan, numbers = self.plan, self.numbers[rows]
        gaps = np.isnan(numbers)
        if gaps.any():
            numbers = np.where(gaps, plan["mean"], numbers)
        standard = numbers - plan["mean"]
        standard /= plan["scale"]
        standard.clip(-_CLIP, _CLIP, out=standard)
        places = [
            np.interp(numbers[:, j], edges, np.arange(len(edges)))
            for j, edges in zip(plan["binned"], plan["edges"], strict=True)
        ]
        return np.column_stack([standard, gaps[:, plan["flagged"]], *places, *(t[rows] for t in self.tokens)])


class _Numbers:
    """Numeric columns, read as float64 with NaN for gaps."""

    def __init__(self, X: Any, columns: list[Column], positions: list[int]) -> None:
        self.names = [columns[j].name for j in positions]
        self.shape = (X.shape[0], len(positions))
        self.matrix = X if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" else None
        self.positions = slice(None) if len(positions) == X.shape[1] else positions
        self.arrays = [_as_numbers(columns[j]) for j in positions] if self.matrix is None else []

    def __getitem__(self, rows: Any) -> NDArray[np.float64]:
        if self.matrix is not None:
            block = np.asarray(self.matrix[rows][:, self.positions], dtype=np.float64)
        elif self.arrays:
            block = np.array([array[rows] for array in self.arrays], dtype=np.float64).T
        else:
            block = np.empty((self.shape[0], 0))[rows]
        if np.isinf(block).any():
            name = self.names[np.isinf(block).any(axis=0).argmax()]
            raise ValueError(f"Column {name!r} of X contains infinity. Replace it with NaN or a number.")
        return block


def _columns(X: Any) -> list[Column]:
    if not is_frame(X) or isinstance(X, pd.DataFrame):
        return columns_of(X, "X")
    columns = []
    for series in nw.from_native(X).iter_columns():
        if series.dtype.is_nested():
            raise _not_scalar(series.name)
        columns.append(as_column(series.to_native(), series.name))
    return columns


def _as_numbers(column: Column) -> NDArray[Any]:
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    try:
        if column_kind(column) == "time":
            raise TypeError("it holds dates or times")
        return pd.Series(values, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} of X held numbers in fit, and now {error}.") from error


def _plan_numbers(numbers: _Numbers, n_bins: int) -> Plan:
    n_rows, width = numbers.shape
    plan: Plan = {"mean": np.zeros(0), "scale": np.ones(0)}
    plan |= {"flagged": [], "binned": [], "edges": [], "bin_means": []}
    if width == 0:
        return plan
    scaler, low, high = StandardScaler(), np.full(width, np.inf), np.full(width, -np.inf)
    for rows in row_slices(n_rows, width):
        block = numbers[rows]
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be all gaps
            scaler.partial_fit(block)
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    mean = np.nan_to_num(scaler.mean_)
    # A column that never varied gets no say, whatever it holds later.
    scale = np.where(high > low, scaler.scale_, np.inf)
    # Standardising would inflate a rare 0-or-1 flag. Only two values reach this bound on the variance.
    with np.errstate(invalid="ignore"):
        two_valued = (high > low) & np.isclose(scaler.var_, (high - mean) * (mean - low), atol=0)
    scale[two_valued] = (high - low)[two_valued] / 2
    plan |= {"mean": mean, "scale": scale}
    n_present = np.broadcast_to(scaler.n_samples_seen_, width)
    plan["flagged"] = np.flatnonzero((n_present > 0) & (n_present < n_rows)).tolist()

    candidates = np.flatnonzero((high > low) & ~two_valued).tolist()
    n_bins = min(n_bins, min(n_rows // _ROWS_PER_BIN, _MOST_BINS) // max(len(candidates), 1))
    if n_bins >= 2 and candidates:
        sample = np.linspace(0, n_rows - 1, min(n_rows, _QUANTILE_ROWS)).astype(np.intp)
        blocks = [numbers[sample[rows]][:, candidates] for rows in row_slices(len(sample), width)]
        for j, values in zip(candidates, np.concatenate(blocks).T, strict=True):
            values = values[~np.isnan(values)]
            edges = _bin_edges(values, n_bins)
            if len(edges) > 2:
                plan["binned"].append(j)
                plan["edges"].append(edges)
                filled = (values[:, None] - edges[:-1]) / np.diff(edges)
                plan["bin_means"].append(filled.clip(0, 1).mean(axis=0))
    return plan


def _bin_edges(values: NDArray[np.float64], n_bins: int) -> NDArray[np.float64]:
    """Quantiles taken without the mode, which would use most of them up in a column that is mostly 0."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= n_bins + 1:
        return distinct
    mode = distinct[counts.argmax()]
    quantiles = np.quantile(values[values != mode], np.linspace(0, 1, n_bins + 1), method="nearest")
    return np.union1d(quantiles, [mode] if counts.max() > len(values) / n_bins else [])


def _keyed_codes(column: Column) -> tuple[NDArray[np.intp], list[str]]:
    """Codes into keys that ignore spelling and type, so that 1, 1.0 and " 1" agree. A gap's key is ""."""
    try:
        codes, values = column.factorize()
    except (TypeError, NotImplementedError) as error:
        raise _not_scalar(column.name) from error
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return codes, [*(spelling_key(str(value)) for value in whole), ""]


def _frequent_categories(column: Column) -> dict[str, int]:
    """Counts of the categories with rows enough to learn from. Empty, with a warning, for text or an ID."""
    codes, keys = _keyed_codes(column)
    counts = pd.Series(np.roll(np.bincount(codes + 1, minlength=len(keys)), -1)).groupby(keys).sum()
    present = counts.drop("")
    if (present == 1).sum() > max(present.sum() / 2, 10):
        _ignore(column, "looks like free text or an ID: most of its values occur once. Embed it or drop it")
        return {}
    return counts[counts >= np.clip(len(codes) // 100, 1, 5)].to_dict() or {"": 0}


def _warn_if_row_number(column: Column) -> None:
    values = column.values
    if values.dtype.kind not in "iu" or len(values) < 100 or pd.isna(values).any():
        return
    # So many draws from so short a range would repeat, unless they were handed out one by one.
    expected_repeats = len(values) ** 2 / (2 * (float(values.max()) - float(values.min()) + 1))
    if expected_repeats > 20 and not pd.Index(values).has_duplicates:
        message = f"Column {column.name!r} of X looks like an ID, and is used as a number. Drop it if so."
        warn(message, FairsiftWarning)


def _ignore(column: Column, reason: str) -> None:
    warn(f"Column {column.name!r} of X is left out, because it {reason}.", IgnoredColumnWarning)


def _not_scalar(name: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} of X holds lists or other objects, and each value of this argument must be a "
        "string or a number. Give each element a column of its own."
    )
