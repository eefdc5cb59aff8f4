"""A file's columns in their roles. The library's reader types them, and an error here adds the line."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from .._data import (
    MAX_NUMERIC_LEVELS,
    Column,
    ColumnError,
    Conventions,
    Label,
    as_column,
    declare_controls,
    infer_format,
    parse_labels,
    read_periods,
    read_quantities,
    time_kind,
)
from .._spelling import category_key, is_blank, is_no_answer
from ._files import read_file

#: What is wrong with a value, or with a whole column, and the remedy.
_PROBLEMS = {
    "number": "is not a number like the others. Correct it.",
    "date": "is not a date like the others. Correct it.",
    "decimal mark": "may have a decimal mark or a separator of thousands. Name the decimal mark with "
    "--decimal.",
    "date order": (
        "does not show the order of its day, month and year. Pass --date-order day-first or month-first, or "
        "write a year that comes first in full."
    ),
    "period order": "has labels that do not show their order in time. Write them as dates, or as in 2024 Q1.",
    "kind": (
        "may hold codes or a quantity, and as levels its values would have few rows each. Name it with "
        "--numeric or --categorical."
    ),
}


@dataclass(frozen=True)
class Log:
    """The typed columns, indexed by line. Only groups may still be missing."""

    frame: pd.DataFrame
    is_regression: bool
    #: For each column, the values that were taken as missing, with their counts.
    missing_values: dict[str, dict[str, int]]


def read_log(flags: Namespace) -> Log:
    raw = read_file(flags.file, list(flags.roles), flags.sheet, flags.encoding)
    conventions = Conventions(
        decimal=flags.decimal,
        day_first=None if flags.date_order is None else flags.date_order == "day-first",
        # Where a comma separates the values, the locale that wrote them has a decimal dot.
        prefers_dot=raw.attrs.get("delimiter") == ",",
    )
    with _errors_by_line(raw):
        is_regression = _is_regression(raw, flags, conventions)
        frame = _typed_columns(raw, flags, conventions, is_regression)
        _refuse_measurements(raw, frame, flags, conventions)
        missing_values = {name: _count_values(raw[name][frame[name].isna()]) for name in frame}
        _refuse_missing(raw, frame, flags)
        if flags.periods is not None:
            periods = read_periods(_column(frame[flags.periods]), conventions)
            frame[flags.periods] = periods.rename_categories(parse_labels(periods.categories))
    return Log(frame, is_regression, {name: counts for name, counts in missing_values.items() if counts})


def _is_regression(raw: pd.DataFrame, flags: Namespace, conventions: Conventions) -> bool:
    """A score is a prediction of a quantity, unless a flag or the label says who is selected."""
    if flags.decision or flags.threshold is not None or flags.local_law_144 or flags.pos_label:
        return False
    return flags.label is None or _holds_quantities(raw[flags.label], conventions, max_levels=2)


def _typed_columns(
    raw: pd.DataFrame, flags: Namespace, conventions: Conventions, is_regression: bool
) -> pd.DataFrame:
    """Each column as its role needs it, with nulls for missing values."""
    typed = {}
    for name, role in flags.roles.items():
        if role in ("score", "weights") or (role == "label" and is_regression):
            typed[name] = read_quantities(_column(raw[name]), conventions)
        elif role in ("groups", "decision", "label"):
            typed[name] = _labels(raw[name], is_no_answer if role == "groups" else is_blank)
        elif role != "controls":
            typed[name] = _without(raw[name], is_blank).array
    controls = [_column(raw[name]) for name in flags.controls]
    for control in declare_controls(controls, are_crossed=not is_regression, file_conventions=conventions):
        is_numeric = control.declared == "numeric"
        typed[control.name] = control.values if is_numeric else _labels(raw[control.name], is_blank)
    return pd.DataFrame(typed, raw.index, copy=False)


def _column(values: pd.Series) -> Column:
    """A file's text is held as a categorical to save memory, which declares nothing."""
    return Column(values.name, as_column(values, values.name).values)


def _without(values: pd.Series, is_missing: Callable[[Label], bool]) -> pd.Series:
    """The values with nulls for those that are missing, and with any text as a categorical."""
    if time_kind(_column(values)) or values.dtype.kind in "biuf":
        return values
    values = values.astype("category")
    return values.cat.remove_categories([value for value in values.cat.categories if is_missing(value)])


def _labels(values: pd.Series, is_missing: Callable[[Label], bool]) -> pd.Categorical:
    categorical = _without(values, is_missing).astype("category").array
    codes, labels = pd.factorize(parse_labels(categorical.categories))
    new_codes = np.append(codes, -1).astype(categorical.codes.dtype)
    return pd.Categorical.from_codes(new_codes[categorical.codes], labels)


def _holds_quantities(values: pd.Series, conventions: Conventions, max_levels: int) -> bool:
    has_many_values = len(set(parse_labels(_without(values, is_no_answer).dropna().unique()))) > max_levels
    return has_many_values and infer_format(_column(values), conventions) is not None


def _refuse_measurements(
    raw: pd.DataFrame, frame: pd.DataFrame, flags: Namespace, conventions: Conventions
) -> None:
    for name in flags.groups:
        labels = frame[name].cat.categories
        if labels.dtype.kind in "iuf" and len(labels) > MAX_NUMERIC_LEVELS:
            raise ValueError(
                f"Column {name!r} has more than {MAX_NUMERIC_LEVELS} distinct numbers, and looks like a "
                "measurement, not groups. Add a column of ranges, such as 'under 40' and '40 or over'."
            )
    has_many_decisions = flags.decision and len(frame[flags.decision].cat.categories) > MAX_NUMERIC_LEVELS
    if has_many_decisions and infer_format(_column(raw[flags.decision]), conventions):
        raise ValueError(f"Column {flags.decision!r} holds amounts, not decisions. Name it with --score.")


def _refuse_missing(raw: pd.DataFrame, frame: pd.DataFrame, flags: Namespace) -> None:
    for name, role in flags.roles.items():
        values = frame[name]
        if role != "groups" and values.hasnans:
            _refuse(raw[name], values.isna(), "is missing. Fill it in, or delete the row.")
        if flags.missing_groups == "error" and values.hasnans:
            remedy = "Pass --missing-groups ignore to count such rows apart from the groups."
            _refuse(raw[name], values.isna(), f"is missing or no answer. {remedy}")
        if values.dtype.kind == "f" and np.isinf(values).any():
            _refuse(raw[name], np.isinf(values), _PROBLEMS["number"])
        if role == "weights" and (values < 0).any():
            _refuse(raw[name], values < 0, "is negative, and a weight cannot be. Correct it.")


def _count_values(values: pd.Series) -> dict[str, int]:
    """The rows of each value, as text. Nulls count under ""."""
    texts = values.astype(object).fillna("").astype(str).str.strip()
    return texts.value_counts(sort=False).to_dict()


@contextmanager
def _errors_by_line(raw: pd.DataFrame) -> Iterator[None]:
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
    text = "" if pd.isna(values[line]) else str(values[line])
    shown = repr(text[:60]) if text.strip() else "the value"
    others = f" {is_wrong.sum():,} rows have such a value." if is_wrong.sum() > 1 else ""
    raise ValueError(f"{values.index.name} {line}, column {values.name!r}: {shown} {problem}{others}")
