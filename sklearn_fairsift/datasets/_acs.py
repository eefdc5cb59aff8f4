"""The ACSIncome task, from the Census Bureau's files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from folktables import ACSIncome, adult_filter, state_list
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from .._validation import check_number, check_option, listing
from ._census_files import STATE_CODES, read_state

#: folktables reads no earlier survey.
_MIN_YEAR = 2014
#: From this year on, the Bureau's files have RELSHIPP in place of RELP.
_FIRST_RELSHIPP_YEAR = 2019
#: The features that are quantities. The others are codes.
_NUMERIC = ("AGEP", "WKHP")
#: The survey's weight, which folktables' filter reads.
_WEIGHT = "PWGTP"
_TARGET = "PINCP_GT_50K"
_DESCR = """\
ACSIncome (Ding, Hardt, Miller and Schmidt, 2021), from the US Census Bureau's American Community Survey
Public Use Microdata Sample. Rows are people over 16 who worked and had an income above 100 dollars, and the
target is an income above 50,000 dollars. AGEP is age and WKHP weekly hours. The other columns are the
Bureau's codes: COW class of worker, SCHL schooling, MAR marital status, OCCP occupation, POBP place of birth,
RELP or RELSHIPP relationship, SEX (1 male, 2 female) and RAC1P race (1 White, 2 Black, 6 Asian, and others).
As in folktables, incomes are not adjusted for inflation: the Bureau's factor ADJINC is not applied.
"""


def fetch_acs_income(
    *,
    states: str | Iterable[str] | None = None,
    year: int = 2018,
    horizon: str = "1-Year",
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    as_frame: bool = True,
) -> Any:
    """Load the ACSIncome task of folktables, downloading the Census Bureau's files once.

    As in folktables [1]_, incomes are compared with 50,000 dollars as they were reported. The Bureau's
    inflation factor ``ADJINC`` is not applied, which matters most for the 5-Year files.

    Parameters
    ----------
    states : str or list of str, default=None
        Two-letter codes such as ``"CA"``, ``"DC"`` or ``"PR"``. As in folktables, None means the 50 states
        and Puerto Rico without DC, which take a few gigabytes.
    year : int, default=2018
        The year of the survey, from 2014. The 1-Year files of 2020 are the Bureau's experimental release.
    horizon : {"1-Year", "5-Year"}, default="1-Year"
        The period that the survey covers.
    data_home : str or path, default=None
        The cache, laid out as folktables' ``root_dir``: for example ``2018/1-Year/psam_p06.csv``. None is
        the folder ``acs`` in scikit-learn's data home.
    download_if_missing : bool, default=True
        Download a file that is absent or cut short. Otherwise raise an ``OSError``. A file is replaced only
        once the new one has been read whole. A download fails if the server is silent for 60 seconds.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Return pandas objects. Otherwise ``data`` is an array of floats.

    Returns
    -------
    Bunch or tuple
        ``data`` has ten columns. All but ``AGEP`` and ``WKHP`` are categorical, and a missing value stays
        missing. From 2019 the Bureau's ``RELSHIPP``, which has other codes, stands in place of ``RELP``.
        In the 5-Year files of 2014 and 2015, ``OCCP`` and ``POBP`` hold each row's code from the list of its
        own year: ``OCCP10`` and ``POBP05`` before 2012, and then ``OCCP12`` and ``POBP12``.
        ``target`` is 1 for an income above 50,000 dollars and otherwise 0. The Bunch also has ``frame``,
        ``feature_names``, ``target_names`` and ``DESCR``.

    References
    ----------
    .. [1] Ding, F., Hardt, M., Miller, J. and Schmidt, L. (2021). Retiring Adult: New datasets for fair
       machine learning. NeurIPS.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import fetch_acs_income
    >>> X, y = fetch_acs_income(states=["CA"], return_X_y=True)  # doctest: +SKIP
    """
    year = int(year) if isinstance(year, str) and year.isdecimal() else year
    check_number("year", year, low=_MIN_YEAR, integer=True)
    check_option("horizon", horizon, ("1-Year", "5-Year"))
    root = Path(get_data_home()) / "acs" if data_home is None else Path(data_home).expanduser()
    renamed = {"RELP": "RELSHIPP"} if year >= _FIRST_RELSHIPP_YEAR else {}
    features = [renamed.get(name, name) for name in ACSIncome.features]

    columns = [*features, ACSIncome.target, _WEIGHT]
    tables = [
        adult_filter(read_state(root, state, year, horizon, columns, download=download_if_missing))
        for state in _check_states(states)
    ]
    table = pd.concat(tables, ignore_index=True)

    data = pd.DataFrame({name: _typed(table[name]) for name in features})
    target = ACSIncome.target_transform(table[ACSIncome.target]).astype("int64").rename(_TARGET)
    frame = data.join(target) if as_frame else None
    if not as_frame:
        data = table[features].to_numpy()
        target = target.to_numpy()
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        target=target,
        frame=frame,
        feature_names=features,
        target_names=["<=50K", ">50K"],
        DESCR=_DESCR,
    )


def _check_states(states: str | Iterable[str] | None) -> list[str]:
    """The distinct codes, in upper case."""
    if states is None:
        states = state_list
    elif isinstance(states, str):
        states = [states]
    codes = list(dict.fromkeys(str(state).strip().upper() for state in states))
    unknown = [code for code in codes if code not in STATE_CODES]
    if unknown or not codes:
        raise ValueError(
            f"states must list two-letter codes of US states, such as 'CA'; got [{listing(unknown)}]."
        )
    return codes


def _typed(column: pd.Series) -> pd.Series | pd.Categorical:
    """The column as integers, or as categories if it holds codes."""
    if column.name in _NUMERIC:
        return column.astype("int64")
    codes = pd.Categorical(column)
    return codes.rename_categories(codes.categories.astype("int64"))
