"""Calls that run, and are probably not what was meant."""

from typing import Any

import numpy as np
import pandas as pd

from .._validation import warn
from ..exceptions import AmbiguousInputWarning, SensitiveColumnWarning
from ._columns import Column, columns_of
from ._groups import is_continuous
from ._table import Table

#: Columns are compared on this many rows first, so that a wide table costs little.
_HEAD = 64


def warn_if_groups_in_features(table: Table, sensitive_features: Any) -> None:
    """Warn of a column of the table that is also one of ``sensitive_features``."""
    if len(table.shape) != 2 or table.is_dask:
        return
    head = table.take(slice(_HEAD))
    head = np.asarray(head.toarray() if table.is_sparse else head)
    for given in columns_of(sensitive_features, "sensitive_features"):
        suspects = _equal_columns(head, np.asarray(given.values[:_HEAD])[:, None])
        if isinstance(given.name, str) and given.name in (table.names or ()):
            suspects.add(int(table.positions(given.name, "")[0]))
        for column in table.columns(sorted(suspects)) if suspects else ():
            if np.array_equal(column.factorize()[0], given.factorize()[0]):
                warn(
                    f"Column {column.name!r} of X is also passed as sensitive_features, so the model reads "
                    f"the groups from it, and needs it later. Use sensitive_columns=[{column.name!r}] "
                    "instead, or drop it from X.",
                    SensitiveColumnWarning,
                )


def warn_if_weights(third: Any, y: Any) -> None:
    """Warn if the third argument of ``fit``, where we take groups, looks like scikit-learn's weights."""
    column, *others = columns_of(third, "sensitive_features")
    if others or column.values.dtype.kind not in "iuf" or not pd.Series(column.values).ge(0).all():
        return
    values = np.asarray(column.values, dtype=np.float64)
    is_named_so = any(word in str(column.name).lower() for word in ("weight", "wgt"))
    if not (is_named_so or is_continuous(column) or (values % 1).any() or _follows_the_class(column, y)):
        return
    message = (
        "The third argument of fit is sensitive_features, and this one looks like sample weights. Pass "
        "weights as sample_weight=, and groups as sensitive_features=."
    )
    if is_continuous(column):
        raise ValueError(
            f"{message} If it is a measurement such as age: Bin it, for example with pandas.cut."
        )
    warn(message, AmbiguousInputWarning)


def _follows_the_class(column: Column, y: Any) -> bool:
    labels = columns_of(y, "y")[0].factorize()[0] if y is not None else np.empty(0)
    return len(labels) == len(column.values) and pd.Series(column.values).groupby(labels).nunique().max() == 1


def _equal_columns(head: Any, first: Any) -> set[int]:
    is_missing = pd.isna(head) & pd.isna(first)
    try:
        is_equal = np.equal(head, first, where=~(pd.isna(head) | pd.isna(first)), out=is_missing)
    except (TypeError, ValueError):  # text against numbers, or a column of lists
        return set()
    return set(np.flatnonzero(is_equal.all(axis=0)).tolist())
