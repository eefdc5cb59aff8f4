"""A table with its label, groups and splits, and the figures of a classifier on it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from _protocols import acs, adult, cpu_seconds, folds, gap_of, group_codes, leakage, shuffled_split
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score

#: What the pages call "LightGBM".
TREES = LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1, random_state=0)
REGRESSION_TREES = LGBMRegressor(**TREES.get_params())
#: Two thirds of Adult, as in a fold, for the protocols that have one split.
N_ADULT_TRAIN = 31_000


class Task(NamedTuple):
    name: str
    X: pd.DataFrame
    y: np.ndarray
    sensitive: list[str]
    splits: list[tuple[np.ndarray, np.ndarray]]

    @property
    def groups(self):
        return group_codes(self.X[self.sensitive])

    @property
    def blind(self):
        """X without the sensitive columns."""
        return self.X.drop(columns=self.sensitive)

    @property
    def tested(self):
        return np.concatenate([test for _, test in self.splits])

    def figures(self, predicted, balanced=False):
        """The accuracy and the gap of the predictions for the rows ``tested``."""
        y = self.y[self.tested]
        score = balanced_accuracy_score if balanced else accuracy_score
        return {"accuracy": score(y, predicted), "gap": gap_of(y, predicted, self.groups[self.tested])}


def adult_task():
    X, y, sensitive = adult()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return Task("Adult", X, y, sensitive, folds(X[sensitive], y))


def adult_by_sex():
    """Adult without ``race``."""
    task = adult_task()
    return Task("Adult", task.X.drop(columns="race"), task.y, ["sex"], folds(task.X["sex"], task.y))


def adult_by_sex_in_one_split():
    task = adult_by_sex()
    train, test = shuffled_split(len(task.y), [N_ADULT_TRAIN])
    return task._replace(splits=[(train, test)])


def acs_task():
    X, y, sensitive, train, test = acs()
    return Task("ACSIncome", X, y, sensitive, [(train, test)])


def seeded(model, seed, **params):
    return clone(model).set_params(random_state=seed, **params)


def fit_splits(task, model, seed):
    """A copy of one of our estimators for each split, fitted on its training rows."""
    model = seeded(model, seed, sensitive_columns=task.sensitive)
    return [clone(model).fit(task.X.iloc[train], task.y[train]) for train, _ in task.splits]


def predict_splits(task, models, X):
    """The predictions for the rows ``tested``, each by the model of its own split."""
    splits = zip(models, task.splits, strict=True)
    return np.concatenate([model.predict(X.iloc[test]) for model, (_, test) in splits])


def evaluate(task, model, seed, probe=False):
    """The figures of one of our classifiers, its mean time to fit, and with ``probe`` its mean leakage."""
    models, seconds = cpu_seconds(fit_splits, task, model, seed)
    figures = task.figures(predict_splits(task, models, task.X), balanced=model.class_weight is not None)
    if probe:
        leakages = [
            leakage(fitted.transform(task.X), task.groups, task.y, train, test)
            for fitted, (train, test) in zip(models, task.splits, strict=True)
        ]
        figures["leakage"] = np.mean(leakages)
    return figures, seconds / len(models)
