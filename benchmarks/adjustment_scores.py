"""FairScoreClassifier beside EquiPy: the AUC, and the worst gap over all thresholds."""

import argparse

import numpy as np
import pandas as pd
from _protocols import acs, cpu_seconds, folds, group_codes, print_table
from _real_tables import bank_task
from _tasks import Task, adult_task
from adjustment import SEEDS, TREES
from equipy.fairness import FairWasserstein
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from sklearn_fairsift import FairClassifier, FairScoreClassifier
from sklearn_fairsift.exceptions import ToleranceError

PARITY, ODDS = "demographic_parity", "equalized_odds"


def adult_by_sex():
    task = adult_task()
    return Task("Adult", task.X.drop(columns="race"), task.y, ["sex"], folds(task.X["sex"], task.y))


def acs_sample():
    X, y, sensitive, rows, _ = acs()
    return Task("ACSIncome", X, y, sensitive, [(rows[:60_000], rows[60_000:90_000])])


def worst_gap(scores, strata, groups):
    """The largest gap, within any stratum, over the 99 percentiles of the scores as thresholds."""
    above = pd.DataFrame(scores[:, None] > np.quantile(scores, np.arange(1, 100) / 100))
    rates = above.groupby([strata, groups]).mean().groupby(level=0)
    return (rates.max() - rates.min()).max(axis=None)


def figures(scores, y, strata, groups):
    shuffled = (
        pd.Series(groups).groupby(strata).transform(np.random.default_rng(s).permutation) for s in range(5)
    )
    errors = [part.mean() for part in np.array_split((scores - y)[np.argsort(scores)], 10)]
    return {
        "AUC": roc_auc_score(y, scores),
        "Worst gap": worst_gap(scores, strata, groups),
        "Noise": np.mean([worst_gap(scores, strata, own.to_numpy()) for own in shuffled]),
        "Calibration": np.abs(errors).mean(),
    }


def compare(task, constraint, fold):
    (train, test), groups = task.splits[fold], group_codes(task.X[task.sensitive])
    X, blind, y = task.X, task.X.drop(columns=task.sensitive), task.y
    truth = y[test], y[test] * (constraint == ODDS), groups[test]
    plain = clone(TREES).fit(blind.iloc[train], y[train]).predict_proba(blind.iloc[test])[:, 1]
    rows = [{"Score": "LightGBM"} | figures(plain, *truth)]
    params = {"sensitive_columns": task.sensitive, "constraint": constraint, "max_gap": 0.02}
    one_threshold = FairClassifier(TREES, **params | {"max_gap": 1, "random_state": 0})
    unit = cpu_seconds(lambda: one_threshold.fit(X.iloc[train], y[train]))[1]
    for name, is_blind in (("blind", True), ("given the group", False)):
        for seed in SEEDS:
            model = FairScoreClassifier(TREES, filter_input=is_blind, random_state=seed, **params)
            try:
                seconds = cpu_seconds(lambda model=model: model.fit(X.iloc[train], y[train]))[1]
            except ToleranceError as error:
                print(f"{task.name}, {constraint}, {name}, seed {seed}: {error}")
                continue
            found = figures(model.predict_proba(X.iloc[test])[:, 1], *truth)
            rows.append({"Score": name} | found | {"Time": seconds / unit})
    if constraint == PARITY:
        held = cross_val_predict(TREES, blind.iloc[train], y[train], cv=3, method="predict_proba")[:, 1]
        peer = FairWasserstein(sigma=1e-4)
        peer.fit(held, pd.DataFrame({"group": groups[train]}))
        rows.append(
            {"Score": "EquiPy"}
            | figures(peer.transform(plain, pd.DataFrame({"group": groups[test]})), *truth)
        )
    table = pd.DataFrame(rows).groupby("Score", sort=False).mean().reset_index()
    print_table(f"{task.name}, {constraint}", table.to_dict("records"), digits=4)


PARTS = {
    "adult": (adult_by_sex, (PARITY, ODDS)),
    "acs": (acs_sample, (PARITY,)),
    "bank": (bank_task, (PARITY, ODDS)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--fold", type=int, default=0, help="the fold that is held out")
    arguments = parser.parse_args()
    for part in arguments.parts:
        read, constraints = PARTS[part]
        for constraint in constraints:
            compare(read(), constraint, arguments.fold)
