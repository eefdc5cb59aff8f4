"""Values that cannot be audited. An error gives the line, the column and the flag that is the remedy."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
import pandas as pd

from .._data import MAX_NUMERIC_LEVELS, Column, ColumnError, infer_format
from .._spelling import category_key

#: What is wrong with a value, or with a whole column, and the remedy.
_PROBLEMS = {
    "number": "is not a number like the others. Correct it, or name it with --na-values.",
    "date": "is not a date like the others. Correct it, or name it with --na-values.",
    "decimal mark": "may have a decimal mark or a separator of thousands. Name the decimal mark with "
    "--decimal.",
    "date order": (
        "does not show the order of its day, month and year. Pass --date-order day-first or month-first, or "
        "write a year that comes first in full."
    ),
    "period order": "has labels that do not show their order in time. Write them as dates, or as in 2024 Q1.",
    "sentinel": (
        "lies far from all the other values, as a code for a missing one does. Name it with --na-values and "
        "pass --drop-incomplete, or name the column with --categorical if it holds codes."
    ),
    "kind": (
        "may hold codes or a quantity, and as levels its values would have few rows each. Name it with "
        "--numeric or --categorical."
    ),
}


def as_text(values: pd.Series) -> pd.Series:
    """As a CSV file would hold them, so a null is empty."""
    distinct = values.dropna().unique()
    texts = {value: value.strip() if isinstance(value, str) else category_key(value) for value in distinct}
    return values.astype(object).map(texts).astype(object).fillna("")


def refuse_measurements(frame: pd.DataFrame, flags: Namespace) -> None:
    for name in filter(None, [*flags.groups, flags.decision]):
        labels = frame[name].cat.categories
        if name in flags.categorical or len(labels) <= MAX_NUMERIC_LEVELS:
            continue
        if name == flags.decision and infer_format(Column(name, labels.to_numpy())):
            raise ValueError(f"Column {name!r} holds amounts, not decisions. Name it with --score.")
        if labels.dtype.kind in "iuf":
            raise ValueError(
                f"Column {name!r} has more than {MAX_NUMERIC_LEVELS} distinct numbers, and looks like a "
                "measurement, not groups. Add a column of ranges, such as 'under 40' and '40 or over', or "
                "name it with --categorical if it holds codes."
            )


def refuse_unusable_values(raw: pd.DataFrame, frame: pd.DataFrame, flags: Namespace) -> None:
    for name, role in flags.roles.items():
        values = frame[name]
        if role != "groups" and values.hasnans:
            _refuse(raw[name], values.isna(), "is missing. Fill it in, or pass --drop-incomplete.")
        if flags.missing_groups == "error" and values.hasnans:
            remedy = "Pass --missing-groups ignore to count such rows apart from the groups."
            _refuse(raw[name], values.isna(), f"is missing or no answer. {remedy}")
        if values.dtype.kind == "f" and np.isinf(values).any():
            _refuse(raw[name], np.isinf(values), _PROBLEMS["number"])
        if role == "weights" and (values < 0).any():
            _refuse(raw[name], values < 0, "is negative, and a weight cannot be. Correct it.")


def refuse_idle_threshold(frame: pd.DataFrame, flags: Namespace) -> None:
    """On another scale than the scores, it would treat all rows alike, and so pass."""
    if flags.threshold in (None, "median"):
        return
    lowest, highest = frame[flags.score].agg(["min", "max"])
    if not lowest < flags.threshold <= highest:
        raise ValueError(
            f"--threshold {flags.threshold:g} treats every row alike, since {flags.score!r} runs from "
            f"{lowest:g} to {highest:g}. Pass a threshold in that range. A score of 85% is 0.85."
        )


@contextmanager
def errors_by_line(raw: pd.DataFrame) -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        values = raw[error.name]
        culprits = [value for value in values.dropna().unique() if category_key(value) in error.culprits]
        if culprits:
            _refuse(values, values.isin(culprits), _PROBLEMS[error.problem])
        raise ValueError(f"Column {error.name!r} {_PROBLEMS[error.problem]}") from error


def _refuse(values: pd.Series, is_wrong: pd.Series, problem: str) -> NoReturn:
    line = is_wrong.idxmax()
    text = as_text(values.loc[[line]])[line]
    shown = repr(text[:60]) if text else "the value"
    others = f" {is_wrong.sum():,} rows have such a value." if is_wrong.sum() > 1 else ""
    raise ValueError(f"{values.index.name} {line}, column {values.name!r}: {shown} {problem}{others}")
