"""Periods are in order of time, by the clock that wrote them, or they are refused."""

import datetime
import enum

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_fairsift import audit_predictions

MONTHS = pd.period_range("2022-01", "2024-12", freq="M")
QUARTERS = pd.period_range("2022Q3", "2024Q2", freq="Q")


def periods_of(periods, rows=None):
    rows = np.arange(len(periods)) if rows is None else rows
    report = audit_predictions(None, rows % 5 < 2, sensitive_features=rows % 2, periods=periods)
    return report.by_period.index.tolist()


def shuffled(labels):
    return np.random.default_rng(0).permutation(np.repeat(np.array(labels, dtype=object), 8))


@pytest.mark.parametrize(
    "labels",
    [
        *(MONTHS.strftime(form) for form in ["%b-%y", "%b '%y", "%B %y", "%m/%y", "%y-%m", "%YM%m", "%Y.%m"]),
        *(QUARTERS.strftime(form) for form in ["Q%q FY%y", "FY%y-Q%q", "%qQ%y", "Q%q/%Y", "%Y%q", "%Y.%q"]),
        [int(f"{month.year}{month.month}") for month in MONTHS],
        [int(f"{month.month}{month.year}") for month in MONTHS],
        ["2023-W51", "2023-W52", "2024-W1", "2024-W2", "2024-W10"],
        ["Week -2", "Week -1", "Week 0", "Week 1"],
        ["2009-10", "2010-11", "2011-12", "2012-13"],
        ["2021/22", "2022/23", "2023/24"],
        ["Year 1 term 3", "Year 2 term 1", "Year 2 term 2"],
        [-1, 0.25, 0.5, 2],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_labels_are_put_in_order_of_time(labels):
    assert periods_of(shuffled(labels)) == list(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["24/01/31", "24/02/29", "24/03/31"],
        ["Fall 2023", "Spring 2024", "Fall 2024"],
        ["before", "after"],
        ["Jul FY23", "Jan FY23", "Jul FY24"],
        ["1-2", "2-1", "2-2"],
        ["0123", "0223", "0124"],
        [31012024, 1022024],
        ["2023.9", "2023.11"],
        ["1.9", "1.11", "1.12"],
        ["1123", "1223", "0124"],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_labels_with_two_orders_or_none_are_refused(labels):
    with pytest.raises(ValueError, match=r"periods column.*(order in time|cannot be told apart)"):
        periods_of(shuffled(labels))


@pytest.mark.parametrize(
    "form", ["%d/%m/%y", "%m/%d/%y", "%Y%m%d", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M -0500"]
)
def test_dates_as_text_go_by_month(form):
    days = pd.date_range("2023-12-01 23:30", periods=62)
    assert periods_of(shuffled(days.strftime(form))) == ["2023-12", "2024-01"]


STAGES = ["pilot", "launch", "now"]
Stage = enum.Enum("Stage", STAGES)
ORDERED = pa.array(pd.Categorical(shuffled(STAGES), STAGES, ordered=True))


@pytest.mark.parametrize(
    "periods",
    [
        pl.Series(shuffled(STAGES).tolist(), dtype=pl.Enum(STAGES)),
        ORDERED,
        pa.chunked_array([ORDERED]),
        pd.Series(pd.arrays.ArrowExtensionArray(ORDERED)),
        [Stage[name] for name in shuffled(STAGES)],
    ],
    ids=["polars", "arrow", "chunked", "pandas", "python"],
)
def test_an_enum_or_an_ordered_dictionary_keeps_its_order(periods):
    assert periods_of(periods) == STAGES


TIMES = pd.Series(pd.to_datetime(["2024-01-31 20:00", "2024-02-15 12:00"] * 30)).dt.tz_localize(
    "America/New_York"
)
CONTAINERS = {
    "pandas": TIMES,
    "categorical": TIMES.astype("category"),
    "polars": pl.from_pandas(TIMES),
    "arrow": pa.array(TIMES),
    "pandas on arrow": TIMES.astype(pd.ArrowDtype(pa.timestamp("us", "America/New_York"))),
    "list": TIMES.tolist(),
    "two zones": [*TIMES[:-1], pd.Timestamp("2024-02-01 01:00", tz="Asia/Tokyo")],
    "text": TIMES.astype(str),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_zoned_time_is_in_its_local_month(container):
    assert periods_of(CONTAINERS[container]) == ["2024-01", "2024-02"]


@pytest.mark.parametrize("times", [TIMES, [datetime.date(2024, 1 + i % 2, 9) for i in range(60)]])
def test_dates_in_dask_go_by_local_month(times, tmp_path):
    rows = np.arange(60)
    pd.DataFrame({"hired": rows % 5 < 2, "sex": rows % 3, "day": times}).to_parquet(tmp_path / "log.parquet")
    with dask.config.set(scheduler="sync"):
        log = dd.read_parquet(tmp_path / "log.parquet")
        report = audit_predictions(None, log["hired"], sensitive_features=log["sex"], periods=log["day"])
    assert report.by_period["count"].to_dict() == {"2024-01": 30, "2024-02": 30}
