"""The Census Bureau's person files: where they are published, and how one is cached, checked and read."""

import csv
import os
import shutil
import tempfile
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from folktables.load_acs import _STATE_CODES

from .._validation import listing

STATE_CODES = {**_STATE_CODES, "DC": "11"}

_URL = "https://www2.census.gov/programs-surveys/acs"
#: Seconds of silence after which a download fails. A slow download that keeps arriving may take any time.
_TIMEOUT = 60.0
#: The 5-Year files of 2014 and 2015 span a change of codes. A row fills one column of each of these pairs,
#: and has "N.A.", a negative number or nothing in the other.
_VINTAGES = {"OCCP": ["OCCP12", "OCCP10"], "POBP": ["POBP12", "POBP05"]}
#: The Bureau caps ages here, so a row above it is not a person: a spreadsheet's totals, for example.
_MAX_AGE = 99
#: From this year on, a file is named by its state's number, and not by its year and its state's letters.
_FIRST_NUMBERED_YEAR = 2017
#: What the connection, the archive or the file in it may raise.
_DOWNLOAD_ERRORS = (
    OSError,
    HTTPException,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    csv.Error,
)


class _CutShort(OSError):
    """The end of a file is missing."""


def read_state(
    root: Path, state: str, year: int, horizon: str, columns: list[str], *, download: bool
) -> pd.DataFrame:
    """Those columns of a state's file as floats, from the cache or else from the Bureau."""
    path = root / str(year) / horizon / _file_name(state, year)
    try:
        return _read(path, columns)
    except _CutShort as error:
        if not download:
            raise OSError(f"{error}. Pass download_if_missing=True to replace it.") from None
    except FileNotFoundError:
        if not download:
            raise FileNotFoundError(
                f"{path} is not there. Pass download_if_missing=True to download it."
            ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a person file as the Census Bureau publishes them: {error}. "
            "Correct it, or move it away so that it is downloaded again."
        ) from error
    return _download(_archive_url(state, year, horizon), path, columns)


def _file_name(state: str, year: int) -> str:
    if year >= _FIRST_NUMBERED_YEAR:
        return f"psam_p{STATE_CODES[state]}.csv"
    return f"ss{year % 100}p{state.lower()}.csv"


def _archive_url(state: str, year: int, horizon: str) -> str:
    is_experimental = year == 2020 and horizon == "1-Year"
    folder = f"experimental/{year}/data/pums" if is_experimental else f"data/pums/{year}"
    return f"{_URL}/{folder}/{horizon}/csv_p{state.lower()}.zip"


def _download(url: str, path: Path, columns: list[str]) -> pd.DataFrame:
    """Fetch and read a state's file. It takes the place of ``path`` only once it has been read whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch, tempfile.TemporaryFile(dir=scratch) as copy:
        try:
            # scikit-learn's fetch_file takes no timeout, short of setting one for the whole process.
            with urlopen(url, timeout=_TIMEOUT) as response:
                shutil.copyfileobj(response, copy)
            with zipfile.ZipFile(copy) as archive:
                fresh = Path(archive.extract(path.name, scratch))
            table = _read(fresh, columns)
        except _DOWNLOAD_ERRORS as error:
            raise OSError(
                f"Could not download {url} ({type(error).__name__}: {error}). Check the connection and that "
                f"the Census Bureau has published that year, or unzip the file yourself as {path}."
            ) from error
        fresh.replace(path)
    _size_record(path).write_text(str(path.stat().st_size))
    return table


def _size_record(path: Path) -> Path:
    """Holds the size of a download, which alone can show a later cut at the end of a line."""
    return path.with_suffix(".size")


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    """Those columns as floats. A ``ValueError`` says how the file differs from the Bureau's."""
    _check_size(path)
    header = _checked_header(path)
    sources = {name: [name] if name in header else _VINTAGES.get(name, [name]) for name in columns}
    if absent := [name for name, parts in sources.items() if not set(parts) <= set(header)]:
        raise ValueError(f"its first line, split at commas, has no column {listing(absent)}")
    table = pd.read_csv(
        path,
        usecols=[part for parts in sources.values() for part in parts],
        dtype="float64",
        na_values=["N.A."],
        skipinitialspace=True,
        index_col=False,
    )
    for name, parts in sources.items():
        if len(parts) > 1:
            table[name] = table[parts].where(table[parts] >= 0).max(axis=1)
        values = table[name].dropna()
        if len(fractions := values[values % 1 != 0]):
            raise ValueError(f"{name} has {fractions.iloc[0]}, which is not a whole number")
    if (oldest := table["AGEP"].max()) > _MAX_AGE:
        raise ValueError(f"a row has the age {oldest:.0f}, and may be a row of totals")
    return table[columns]


def _check_size(path: Path) -> None:
    """Refuse a file that has lost more than its last line break since it was downloaded."""
    size = path.stat().st_size
    record = _size_record(path)
    if record.exists() and size + len("\r\n") < int(record.read_text() or 0):
        raise _CutShort(f"{path} is cut short: it is smaller than when it was downloaded")


def _checked_header(path: Path) -> list[str]:
    """The column names, if the file is whole. pandas would pad a short row and trim a long one in silence."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file, skipinitialspace=True)
        rows = filter(any, reader)
        header = next(rows, [])
        row = None
        for row in rows:
            if len(row) < len(header) or any(row[len(header) :]):
                fault = f"line {reader.line_num} has {len(row)} fields, and the header has {len(header)}"
                if len(row) < len(header) and next(rows, None) is None:
                    raise _CutShort(f"{path} is cut short: {fault}")
                raise ValueError(fault)
    if row is None:
        raise _CutShort(f"{path} is cut short: it has no rows")
    if not row[len(header) - 1] and _last_byte(path) == b",":
        raise _CutShort(f"{path} is cut short: it ends in a comma")
    return header


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read()
