"""Dates and times, in a column of their own type or typed as text. pandas parses them."""

import datetime
import re

import numpy as np
import pandas as pd

from .._validation import listing
from ._columns import Column, ColumnError
from ._typing import Floats

MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH = rf"({'|'.join(name[:3] for name in MONTH_NAMES.split())})[a-z]*\.?"
_MERIDIEM = r" ?[ap]\.?m\.?"
#: pandas would also take "may", "18-24" or "1.5" for a date.
_DATE = re.compile(
    r"([a-z]+day,? |(mon|tue|wed|thu|fri|sat|sun),? )?"
    rf"((19|2\d)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+(\d\d){{1,2}}|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
    rf"|\d\d{_MONTH}\d{{4}}|(19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d|{_MONTH}[- ]\d{{4}})"
    rf"([t, ]+\d\d?(:.*|{_MERIDIEM}))?",
    re.IGNORECASE,
)
#: Dates in which the day may come before or after the month.
_THREE_NUMBERS = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<last>\d+)"
_CLOCK_12 = rf"(?:0?[1-9]|1[0-2])(?::[0-5]\d){{0,2}}{_MERIDIEM}"
_CLOCK = rf"(?:-?\d+ days?,? \+?)?\d+:\d\d(?::\d\d(?:\.\d+)?)?|{_CLOCK_12}"
_UTC_OFFSET = r"(?<=:\d\d)(\.\d+)?( ?[ap]m)? ?(?:utc|gmt)?[-+]\d\d(?::?\d\d)?$"
#: In 31/01/24 either end may be the year. The day shows itself by taking more values than this.
_MAX_YEARS = 20
_SECONDS_PER_DAY = 86_400


def time_kind(column: Column) -> str | None:
    """``"date"``, or ``"span"`` for durations and times of day, if the values are of such a type."""
    inferred = pd.api.types.infer_dtype(column.values)
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "date"
    return "span" if inferred in ("timedelta64", "timedelta", "time") else None


def text_time_kind(texts: pd.Series) -> str | None:
    """The same for texts, if most of them are written so."""
    if texts.map(_DATE.fullmatch).notna().mean() > 0.5:
        return "date"
    return "span" if texts.str.fullmatch(_CLOCK).mean() > 0.5 else None


def infer_day_first(texts: pd.Series, column: Column) -> bool | None:
    """Whether the day comes before the month, or None if no text depends on that. Two orders are an error."""
    parts = texts.str.extract(_THREE_NUMBERS).dropna().astype(int)
    first_is_day = (parts["first"] > 12).any()
    second_is_day = (parts["second"] > 12).any()
    order_matters = (parts["first"] != parts["second"]).any()
    may_be_year_first = first_is_day and parts["last"].between(1, 31).all()
    shows_days = parts["first"].nunique() > _MAX_YEARS >= parts["last"].nunique()
    day_is_unclear = first_is_day == second_is_day and order_matters
    year_is_unclear = may_be_year_first and not shows_days
    if day_is_unclear or year_is_unclear:
        culprits = texts[parts.index]
        raise ColumnError(
            f"{column} has dates such as {listing(culprits[:2])}, and their day, month and year cannot be "
            "told apart. Convert it with pandas.to_datetime and a format.",
            column.name,
            "date order",
            culprits,
        )
    return None if first_is_day == second_is_day else bool(first_is_day)


def parse_dates(texts: pd.Series, day_first: bool | None, column: Column) -> pd.Series:
    """Texts as times in UTC, with NaT for what is no date. Without ``day_first``, the texts must show it."""
    texts = texts.where(texts.map(_DATE.fullmatch).notna(), "")
    if day_first is None:
        day_first = bool(infer_day_first(texts, column))
    months = texts.str.extract(_THREE_NUMBERS)["second" if day_first else "first"].astype(float)
    texts = texts.str.upper().mask(months > 12, "")  # pandas would swap the day and the month
    # It would also apply dayfirst to a date that starts with its year.
    parts = [_to_utc(texts[months.notna()], day_first), _to_utc(texts[months.isna()], day_first=False)]
    return pd.concat(parts).sort_index()


def parse_local_dates(texts: pd.Series, day_first: bool | None, column: Column) -> pd.Series:
    """The same, by the clock that wrote them."""
    without_zone = texts.str.replace(_UTC_OFFSET, r"\2", regex=True)
    return parse_dates(without_zone, day_first, column).dt.tz_localize(None)


def parse_spans(texts: pd.Series) -> pd.Series:
    """Texts such as "8:30" or "8:30 pm" as durations, with NaT for what is none."""
    has_meridiem = texts.str.fullmatch(_CLOCK_12).astype(bool)
    on_a_day = pd.to_datetime("1970-01-01 " + texts[has_meridiem], format="mixed")
    texts = texts.mask(has_meridiem, on_a_day.dt.strftime("%H:%M:%S"))
    texts = texts.where(texts.str.contains(":"), "").str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(texts, errors="coerce")


def as_times(column: Column) -> pd.Series:
    """A column of a :func:`time_kind` as times in UTC, or as durations."""
    values = pd.Series(column.values)
    if time_kind(column) == "span":
        return values if values.dtype.kind == "m" else pd.to_timedelta(values.map(str, na_action="ignore"))
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    return pd.to_datetime(values, utc=True)


def local_months(column: Column) -> pd.Series:
    """The month of each date, by its own clock. Periods stay as they are."""
    values = pd.Series(column.values)
    if values.dtype == object:  # each may have a zone of its own
        values = pd.Series(values.map(_without_zone).tolist())
    if isinstance(values.dtype, pd.PeriodDtype):
        return values
    return pd.to_datetime(values).dt.tz_localize(None).dt.to_period("M")


def in_days(times: pd.Series) -> Floats:
    """Durations in days, and times in days since 1970."""
    spans = times if times.dtype.kind == "m" else times - pd.Timestamp(0, unit="s", tz="UTC")
    return (spans.dt.total_seconds() / _SECONDS_PER_DAY).to_numpy(np.float64)


def _to_utc(texts: pd.Series, day_first: bool) -> pd.Series:
    times = pd.to_datetime(texts, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    return times.dt.as_unit("us")


def _without_zone(value: object) -> object:
    return value.replace(tzinfo=None) if isinstance(value, datetime.datetime) else value
