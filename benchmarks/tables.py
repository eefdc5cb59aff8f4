"""IterativeSifting beside FairClassifier and ExponentiatedGradient, none given the group at prediction.

Name tables to run only those parts.
"""

import sys

import numpy as np
import pandas as pd
from _protocols import cpu_seconds, print_table
from _real_tables import bank_task, credit_task, excerpt_task, german_task
from _tasks import acs_task, adult_task
from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient
from lightgbm import LGBMClassifier

from sklearn_fairsift import FairClassifier, IterativeSifting

TASKS = {
    "Adult": adult_task,
    "ACSIncome": acs_task,
    "Bank": bank_task,
    "German": german_task,
    "Credit": credit_task,
    "excerpt": excerpt_task,
}


def trees(**params):
    return LGBMClassifier(n_jobs=1, verbose=-1, **{"random_state": 0, **params})


def chances(task, fit):
    """Each test row's chance of the decision 1, and the CPU seconds of one fit."""
    found, seconds = [], []
    for train, test in task.splits:
        predict, took = cpu_seconds(lambda train=train: fit(train))
        found.append(predict(task.X.iloc[test]))
        seconds.append(took)
    return np.concatenate(found), np.mean(seconds)


def ours(task, model):
    model.set_params(sensitive_columns=task.sensitive)
    return chances(task, lambda train: model.fit(task.X.iloc[train], task.y[train]).predict)


def plain(task, model):
    def fit(train):
        model.fit(task.X.iloc[train].drop(columns=task.sensitive), task.y[train])
        return lambda X: model.predict(X.drop(columns=task.sensitive))

    return chances(task, fit)


def reduction(task, max_iter, balanced=False):
    """It predicts at random, so it is scored by its expected rates, which flatters its gap a little."""

    def fit(train):
        X, y = task.X.iloc[train].drop(columns=task.sensitive), task.y[train]
        costs = {"fp": 0.5 / (1 - y.mean()), "fn": 0.5 / y.mean()} if balanced else None
        learner, constraint = trees(n_estimators=50), EqualizedOdds(difference_bound=0.01)
        model = ExponentiatedGradient(
            learner, constraint, objective=ErrorRate(costs=costs), max_iter=max_iter
        )
        model.fit(X, y, sensitive_features=task.groups[train])
        mixture = [(weight, model.predictors_[i]) for i, weight in model.weights_.items() if weight > 0]
        return lambda X: sum(w * member.predict(X.drop(columns=task.sensitive)) for w, member in mixture)

    return chances(task, fit)


def figures(task, chance, balanced=False):
    """The accuracy, or the balanced accuracy, and the gap."""
    y, groups = task.y[task.tested], task.groups[task.tested]
    right = pd.Series(np.where(y, chance, 1 - chance))
    gap = pd.Series(chance).groupby([y, groups]).mean().groupby(level=0).agg(np.ptp).max()
    return (right.groupby(y).mean() if balanced else right).mean(), gap


def one_table(name):
    task, balanced = TASKS[name](), name == "Bank"
    shared = {"class_weight": "balanced" if balanced else None, "random_state": 0}
    runs = {
        "LightGBM": plain(task, trees(**shared)),
        "IterativeSifting": ours(task, IterativeSifting(**shared)),
        "FairClassifier": ours(task, FairClassifier(trees(), **shared)),
        "ExponentiatedGradient": reduction(task, 10, balanced),
    }
    rows = [
        dict(
            zip(
                ("Method", "Accuracy", "Gap", "Fit (s)"),
                (method, *figures(task, chance, balanced), seconds),
                strict=True,
            )
        )
        for method, (chance, seconds) in runs.items()
    ]
    print_table(task.name, rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or TASKS:
        one_table(part)
