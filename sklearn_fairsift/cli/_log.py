"""A file's columns in their roles, typed by the library's reader."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._data import (
    Column,
    Conventions,
    Kind,
    Label,
    as_column,
    declare_controls,
    infer_format,
    parse_labels,
    read_periods,
    read_quantities,
)
from .._spelling import is_blank, is_no_answer
from ._files import read_file
from ._refusals import (
    as_text,
    errors_by_line,
    refuse_idle_threshold,
    refuse_measurements,
    refuse_unusable_values,
)
from ._selection import drop_incomplete, keep_rows, without_words


@dataclass(frozen=True)
class Log:
    """The rows that are audited, as typed columns indexed by line. Only groups may still be missing."""

    frame: pd.DataFrame
    #: The rows that ``--drop-incomplete`` left out.
    dropped: pd.DataFrame
    #: For each column, the text of each value that was taken as missing, by line.
    missing_texts: dict[str, pd.Series]
    n_rows_in_file: int
    is_regression: bool

    def where(self, name: str, value: Label) -> "Log":
        """The part of the log in which a column has that value."""
        frame = self.frame[self.frame[name] == value]
        dropped = self.dropped[self.dropped[name] == value]
        lines = frame.index.union(dropped.index)
        missing_texts = {
            column: texts[texts.index.isin(lines)] for column, texts in self.missing_texts.items()
        }
        return replace(self, frame=frame, dropped=dropped, missing_texts=missing_texts)

    def missing_values(self) -> dict[str, dict[str, int]]:
        """For each column, the values that were taken as missing, with their counts."""
        return {
            name: texts.value_counts().to_dict() for name, texts in self.missing_texts.items() if len(texts)
        }


def read_log(flags: Namespace) -> Log:
    whole = read_file(flags.file, list({**flags.roles, **flags.keep}), flags.sheet, flags.encoding)
    conventions = Conventions(
        decimal=flags.decimal,
        day_first=None if flags.date_order is None else flags.date_order == "day-first",
        # Where a comma separates the values, the locale that wrote them has a decimal dot.
        prefers_dot=whole.attrs.get("delimiter") == ",",
    )
    raw = keep_rows(whole, flags.keep)
    answers = {name: without_words(raw[name], flags.na_values) for name in flags.roles}
    with errors_by_line(raw):
        is_regression = _is_regression(answers, flags, conventions)
        frame = pd.DataFrame(
            _typed_columns(answers, flags, conventions, is_regression), raw.index, copy=False
        )
        if flags.na_values:  # again, now that "-999,0" is known to be -999
            frame = frame.apply(without_words, words=flags.na_values)
        refuse_measurements(frame, flags)
        missing_texts = {
            name: as_text(raw[name][frame[name].isna()]) for name in frame if frame[name].hasnans
        }
        frame, dropped = drop_incomplete(frame, flags)
        refuse_unusable_values(raw, frame, flags)
        refuse_idle_threshold(frame, flags)
        if flags.periods is not None:
            periods = read_periods(_column(frame[flags.periods]), conventions)
            frame = frame.assign(
                **{flags.periods: periods.rename_categories(parse_labels(periods.categories))}
            )
    return Log(frame, dropped, missing_texts, len(whole), is_regression)


def _is_regression(answers: dict[str, pd.Series], flags: Namespace, conventions: Conventions) -> bool:
    """A score is a prediction of a quantity, unless a flag or the label says who is selected."""
    if flags.task or flags.selects or flags.pos_label:
        return flags.task == "regression"
    if flags.label is None or flags.label in flags.numeric:
        return True
    if flags.label in flags.categorical:
        return False
    n_labels = len(_labels(answers[flags.label], is_no_answer).categories)
    return n_labels > 2 and infer_format(_column(answers[flags.label]), conventions) is not None


def _typed_columns(
    answers: dict[str, pd.Series], flags: Namespace, conventions: Conventions, is_regression: bool
) -> dict[str, np.ndarray | pd.api.extensions.ExtensionArray]:
    """Each column as its role needs it, with nulls for missing values."""
    typed = {}
    for name, role in flags.roles.items():
        if role in ("score", "weights") or (role == "label" and is_regression):
            typed[name] = read_quantities(_column(answers[name]), conventions)
        elif role in ("clusters", "periods"):
            typed[name] = _without(answers[name], is_blank).array
        elif role != "controls":
            typed[name] = _labels(answers[name], is_no_answer if role == "groups" else is_blank)
    if flags.controls:
        controls = [_column(answers[name], _declared_kind(name, flags)) for name in flags.controls]
        if flags.by is not None:  # each of its values is audited alone, which divides the levels
            controls.append(_column(answers[flags.by], "categorical"))
        for control in declare_controls(
            controls, are_crossed=not is_regression, file_conventions=conventions
        ):
            is_numeric = control.declared == "numeric"
            typed[control.name] = control.values if is_numeric else _labels(answers[control.name], is_blank)
    return typed


def _declared_kind(name: str, flags: Namespace) -> Kind | None:
    if name in flags.numeric:
        return "numeric"
    return "categorical" if name in flags.categorical or name == flags.clusters else None


def _column(values: pd.Series, declared: Kind | None = None) -> Column:
    """A file's text is held as a categorical to save memory, which declares nothing."""
    return replace(as_column(values, values.name), declared=declared)


def _without(values: pd.Series, is_missing: Callable[[Label], bool]) -> pd.Series:
    """The values with nulls for those that are missing, and with any text as a categorical."""
    if values.dtype.kind != "O":
        return values
    values = values.astype("category")
    missing = [value for value in values.cat.categories if is_missing(value)]
    return values.cat.remove_categories(missing) if missing else values


def _labels(values: pd.Series, is_missing: Callable[[Label], bool]) -> pd.Categorical:
    categorical = _without(values, is_missing).astype("category").array
    codes, labels = pd.factorize(parse_labels(categorical.categories))
    new_codes = np.append(codes, -1).astype(categorical.codes.dtype)
    return pd.Categorical.from_codes(new_codes[categorical.codes], labels)
