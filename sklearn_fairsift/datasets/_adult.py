"""The bundled Adult census data."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

_COLUMNS = (
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education-num",
    "marital-status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
    "native-country",
    "income",
)
_DATA = files("sklearn_fairsift.datasets") / "data"


def load_adult(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load the 48,842 rows of the Adult census data. They are bundled, so this works offline.

    The data is by Becker and Kohavi [1]_, under CC BY 4.0.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=True
        Return pandas objects. Otherwise ``data`` is an array of objects.

    Returns
    -------
    Bunch or tuple
        ``data`` has 14 columns, named as at UCI, with strings and missing values. ``target`` is 1 for an
        income above 50,000 dollars and otherwise 0. The Bunch also has ``frame`` (both together, or None
        without ``as_frame``), ``feature_names``, ``target_names`` and ``DESCR``.

    References
    ----------
    .. [1] Becker, B. and Kohavi, R. Adult. UCI Machine Learning Repository. doi:10.24432/C5XW20.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> X.shape, int(y.sum())
    ((48842, 14), 11687)
    """
    train = _read("adult.data.gz", title_lines=0)
    test = _read("adult.test.gz", title_lines=1)
    frame = pd.concat([train, test], ignore_index=True)
    frame["income"] = frame["income"].str.startswith(">").astype("int64")
    data = frame.drop(columns="income")
    target = frame["income"]
    feature_names = data.columns.tolist()
    if not as_frame:
        data = data.to_numpy(dtype=object)
        target = target.to_numpy()
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        target=target,
        frame=frame if as_frame else None,
        feature_names=feature_names,
        target_names=["<=50K", ">50K"],
        DESCR=(_DATA / "adult.rst").read_text(encoding="utf-8"),
    )


def _read(name: str, title_lines: int) -> pd.DataFrame:
    with (_DATA / name).open("rb") as file:
        return pd.read_csv(
            file,
            compression="gzip",
            names=_COLUMNS,
            skiprows=title_lines,
            skipinitialspace=True,
            na_values="?",
        )
