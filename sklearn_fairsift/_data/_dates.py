"""Dates and times, in a column of their own type or typed as text. pandas parses them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._spelling import is_no_answer
from .._validation import listing
from ._columns import Column

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
#: pandas would also take "may", "18-24" or "1.5" for a date.
_DATE = re.compile(
    r"([a-z]+day,? |(mon|tue|wed|thu|fri|sat|sun),? )?"
    rf"((19|2\d)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+(\d\d){{1,2}}|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d|{_MONTH}[- ]\d{{4}})"
    r"([t, ]+\d\d?:.*)?",
    re.IGNORECASE,
)
#: Where the day may come before or after the month.
_NUMBERS_FIRST = r"^(\d\d?)[-/.](\d\d?)[-/.]\d"
_CLOCK = r"\d+:\d\d(:\d\d(\.\d+)?)?"
_DATE_TYPES = ("datetime64", "datetime", "date", "period")
_SPAN_TYPES = ("timedelta64", "timedelta", "time")


class AmbiguousDatesError(ValueError):
    """The day cannot be told from the month."""


def time_kind(column: Column) -> str | None:
    """``"date"``, or ``"span"`` for durations and times of day, if the values are of such a type."""
    inferred = pd.api.types.infer_dtype(column.values)
    return "date" if inferred in _DATE_TYPES else "span" if inferred in _SPAN_TYPES else None


def typed_time_kind(texts: pd.Series) -> str | None:
    """The same for texts, if most of them are spelt so."""
    if texts.map(_DATE.fullmatch).notna().mean() > 0.5:
        return "date"
    return "span" if texts.str.fullmatch(_CLOCK).mean() > 0.5 else None


def is_day_first(texts: pd.Series, where: str) -> bool | None:
    """Whether the day comes before the month, or None if no text depends on that."""
    parts = texts.str.extract(_NUMBERS_FIRST).dropna().astype(int)
    first, second = (parts[0] > 12).any(), (parts[1] > 12).any()
    may_start_with_year = texts[parts.index].str.fullmatch(r"\d\d-\d\d-\d\d").any()
    if (first == second and (parts[0] != parts[1]).any()) or may_start_with_year:
        raise AmbiguousDatesError(
            f"{where} has dates such as {listing(texts[parts.index][:2])}, and their day, month and year "
            "cannot be told apart. Convert it with pandas.to_datetime and a format."
        )
    return None if first == second else bool(first)


def parse_dates(texts: pd.Series, day_first: bool | None, where: str) -> pd.Series:
    """Texts as times in UTC, with NaT for what is no date. Without ``day_first``, the texts must show it."""
    texts = texts.str.upper().where(texts.map(_DATE.fullmatch).notna(), "")
    day_first = is_day_first(texts, where) if day_first is None else day_first
    parts = texts.str.extract(_NUMBERS_FIRST).astype(float)
    texts = texts.mask(parts[int(bool(day_first))] > 12, "")  # pandas would swap the two
    parsed = [
        pd.to_datetime(texts[rows], format="mixed", dayfirst=first, utc=True, errors="coerce").dt.as_unit(
            "us"
        )
        for rows, first in [(parts[0].notna(), bool(day_first)), (parts[0].isna(), False)]
    ]
    return pd.concat(parsed).sort_index()


def parse_local_dates(texts: pd.Series, day_first: bool | None, where: str) -> pd.Series:
    """The same in the time of the clock that wrote them, which says what month a row is in."""
    texts = texts.str.replace(r"(?<=:\d\d)(\.\d+)? ?[-+]\d\d:?\d\d$", "", regex=True)
    return parse_dates(texts, day_first, where).dt.tz_localize(None)


def parse_spans(texts: pd.Series) -> pd.Series:
    """Texts such as "8:30" as durations, with NaT for what is none."""
    texts = texts.where(texts.str.contains(":"), "").str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(texts, errors="coerce")


def as_times(column: Column) -> pd.Series:
    """A column of a :func:`time_kind` as times in UTC, or as durations."""
    values = pd.Series(column.values)
    if time_kind(column) == "span":
        return values if values.dtype.kind == "m" else pd.to_timedelta(values.map(str, na_action="ignore"))
    return pd.to_datetime(
        values.dt.start_time if isinstance(values.dtype, pd.PeriodDtype) else values, utc=True
    )


def in_days(times: pd.Series) -> NDArray[np.float64]:
    """Durations in days, and times in days since 1970."""
    spans = times if times.dtype.kind == "m" else times - pd.Timestamp(0, unit="s", tz="UTC")
    return (spans.dt.total_seconds() / 86_400).to_numpy(np.float64)


def read_dates(
    column: Column, argument: str = "periods", day_first: bool | None = None
) -> NDArray[Any] | None:
    """The column as ``datetime64``, with NaT where missing, or None if it does not hold dates.

    A column with a time zone keeps its local times.
    """
    if isinstance(column.values.dtype, pd.DatetimeTZDtype):
        return pd.Series(column.values).dt.tz_localize(None).to_numpy()
    if time_kind(column) == "date":
        return as_times(column).dt.tz_localize(None).to_numpy()
    codes, values = column.factorize()
    texts = pd.Series([" ".join(str(value).split()) for value in values], dtype=object)
    is_given = ~texts.map(is_no_answer).astype(bool)
    if not is_given.any() or typed_time_kind(texts[is_given]) != "date":
        return None
    where = f"{argument} column {column.name!r}"
    dates = parse_local_dates(texts, day_first, where)
    if (unread := texts[is_given & dates.isna()]).size:
        raise ValueError(f"{where} holds dates, and also {listing(unread, 3)}. Correct those values.")
    return np.append(dates.to_numpy(), np.datetime64("NaT"))[codes]
