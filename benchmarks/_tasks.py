"""The Adult and ACSIncome protocols in one form."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from _protocols import acs, adult, folds, group_codes


class Task(NamedTuple):
    name: str
    X: pd.DataFrame
    y: np.ndarray
    sensitive: list
    splits: list

    @property
    def groups(self):
        return group_codes(self.X[self.sensitive])

    @property
    def tested(self):
        return np.concatenate([test for _, test in self.splits])


def adult_task():
    X, y, sensitive = adult()
    X = X.astype({name: "category" for name in X.select_dtypes(exclude="number")})
    return Task("Adult", X, y, sensitive, folds(X[sensitive], y))


def acs_task():
    X, y, sensitive, train, test = acs()
    return Task("ACSIncome", X, y, sensitive, [(train, test)])
