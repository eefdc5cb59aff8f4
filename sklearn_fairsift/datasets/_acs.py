"""The ACSIncome task, from the Census Bureau's files."""

import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pandas as pd
from folktables import ACSIncome, adult_filter, state_list
from folktables.load_acs import _STATE_CODES, download_and_extract
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from .._validation import check_number, check_option, listing

_URL = "https://www2.census.gov/programs-surveys/acs/data/pums"
_NUMERIC = ("AGEP", "WKHP")
_TARGET = "PINCP_GT_50K"
_DESCR = """\
ACSIncome (Ding, Hardt, Miller and Schmidt, 2021), from the US Census Bureau's American Community Survey
Public Use Microdata Sample. Rows are people over 16 who worked and had an income above 100 dollars, and the
target is an income above 50,000 dollars. AGEP is age and WKHP weekly hours. The other columns are the
Bureau's codes: COW class of worker, SCHL schooling, MAR marital status, OCCP occupation, POBP place of birth,
RELP or RELSHIPP relationship, SEX (1 male, 2 female) and RAC1P race (1 White, 2 Black, 6 Asian, and others).
"""


def fetch_acs_income(
    *,
    states: Any = None,
    year: int = 2018,
    horizon: str = "1-Year",
    data_home: Any = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    as_frame: bool = True,
) -> Any:
    """Load the ACSIncome task of folktables, downloading the Census Bureau's files once.

    Parameters
    ----------
    states : str or list of str, default=None
        Two-letter codes such as ``"CA"``. None means the 50 states and Puerto Rico, a few gigabytes.
    year : int, default=2018
        The year of the survey, from 2014.
    horizon : {"1-Year", "5-Year"}, default="1-Year"
        The period that the survey covers.
    data_home : str or path, default=None
        The cache, laid out as folktables' ``root_dir``: for example ``2018/1-Year/psam_p06.csv``. None is
        the folder ``acs`` in scikit-learn's data home.
    download_if_missing : bool, default=True
        Download a file that is absent or incomplete. Otherwise raise an ``OSError``.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Return pandas objects. Otherwise ``data`` is an array of floats.

    Returns
    -------
    Bunch or tuple
        ``data`` has ten columns. All but ``AGEP`` and ``WKHP`` are categorical, and a missing value stays
        missing. From 2019 the Bureau's ``RELSHIPP``, which has other codes, stands in place of ``RELP``.
        ``target`` is 1 for an income above 50,000 dollars and otherwise 0. The Bunch also has ``frame``,
        ``feature_names``, ``target_names`` and ``DESCR``.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import fetch_acs_income
    >>> X, y = fetch_acs_income(states=["CA"], return_X_y=True)  # doctest: +SKIP
    """
    year = int(year) if isinstance(year, str) and year.isdecimal() else year
    check_number("year", year, low=2014, integer=True)
    check_option("horizon", horizon, ("1-Year", "5-Year"))
    root = Path(get_data_home()) / "acs" if data_home is None else Path(data_home).expanduser()
    features = ["RELSHIPP" if name == "RELP" and year >= 2019 else name for name in ACSIncome.features]

    tables = []
    for state in _check_states(states):
        name = f"psam_p{_STATE_CODES[state]}.csv" if year >= 2017 else f"ss{year % 100}p{state.lower()}.csv"
        path = root / str(year) / horizon / name
        if _is_complete(path):
            tables.append(_read(path, features))
        elif download_if_missing:
            tables.append(_download(f"{_URL}/{year}/{horizon}/csv_p{state.lower()}.zip", path, features))
        elif path.exists():
            raise OSError(f"{path} is cut short. Pass download_if_missing=True to replace it.")
        else:
            raise FileNotFoundError(f"{path} is not there. Pass download_if_missing=True to download it.")
    table = pd.concat(tables, ignore_index=True)

    data = pd.DataFrame({name: _typed(table[name]) for name in features})
    target = ACSIncome.target_transform(table[ACSIncome.target]).astype("int64").rename(_TARGET)
    frame = data.join(target) if as_frame else None
    if not as_frame:
        data, target = table[features].to_numpy(), target.to_numpy()
    if return_X_y:
        return data, target
    names = {"feature_names": features, "target_names": ["<=50K", ">50K"]}
    return Bunch(data=data, target=target, frame=frame, DESCR=_DESCR, **names)


def _check_states(states: Any) -> list[str]:
    given = state_list if states is None else [states] if isinstance(states, str) else states
    codes = list(dict.fromkeys(str(state).strip().upper() for state in given))
    unknown = [code for code in codes if code not in state_list]
    if unknown or not codes:
        raise ValueError(
            f"states must list two-letter codes of US states, such as 'CA'; got [{listing(unknown)}]."
        )
    return codes


def _size_record(path: Path) -> Path:
    return path.with_suffix(".size")


def _is_complete(path: Path) -> bool:
    """Whether the file has the size that it was downloaded at or, if it came by other means, ends a line."""
    if not path.is_file() or path.stat().st_size == 0:
        return False
    if _size_record(path).exists():
        return _size_record(path).read_text() == str(path.stat().st_size)
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() in (b"\n", b"\r")


def _download(url: str, path: Path, features: list[str]) -> pd.DataFrame:
    """Fetch and read a state's file. It enters the cache only once it has been read without fault."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    _size_record(path).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        fresh = Path(scratch) / path.name
        try:
            # One level below ACSDataSource, which prints a failure and carries on, and reseeds `random`.
            download_and_extract(url, scratch, "download.zip", path.name)
            if not _is_complete(fresh):
                raise ValueError(f"{path.name} is cut short")
            table = _read(fresh, features)
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise OSError(
                f"Could not download {url} ({type(error).__name__}: {error}). Check the connection and that "
                f"the Census Bureau has published that year, or unzip the file yourself as {path}."
            ) from error
        _size_record(path).write_text(str(fresh.stat().st_size))
        fresh.replace(path)
    return table


def _read(path: Path, features: list[str]) -> pd.DataFrame:
    """The task's rows and columns, as floats."""
    wanted = [*features, ACSIncome.target, "PWGTP"]
    try:
        table = pd.read_csv(path, usecols=wanted, dtype="float64", skipinitialspace=True, index_col=False)
        if table.empty:
            raise ValueError("it has no rows")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a person file as the Census Bureau publishes them: {error}. "
            "Delete it, so that it is downloaded again."
        ) from error
    return adult_filter(table)


def _typed(column: pd.Series) -> Any:
    if column.name in _NUMERIC:
        return column.astype("int64")
    codes = pd.Categorical(column)
    return codes.rename_categories(codes.categories.astype("int64"))
