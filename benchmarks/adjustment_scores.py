"""FairScoreClassifier beside EquiPy: the AUC, and the worst gap over all thresholds."""

import numpy as np
import pandas as pd
from _protocols import SEEDS, mean_rows, print_table
from _tasks import TREES, acs_task, adult_by_sex, fit_splits
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from sklearn_fairsift import FairScoreClassifier
from sklearn_fairsift.exceptions import ToleranceError

PARITY = "demographic_parity"
ODDS = "equalized_odds"
#: The noise of the worst gap is its mean over this many shuffles of the groups.
N_SHUFFLES = 5


def adult_fold():
    task = adult_by_sex()
    return task._replace(splits=task.splits[:1])


def acs_sample():
    task = acs_task()
    [(rows, _)] = task.splits
    return task._replace(splits=[(rows[:60_000], rows[60_000:90_000])])


def worst_gap(scores, strata, groups):
    """The largest gap, within any stratum, over the 99 percentiles of the scores as thresholds."""
    above = pd.DataFrame(scores[:, None] > np.quantile(scores, np.arange(1, 100) / 100))
    rates = above.groupby([strata, groups]).mean().groupby(level=0)
    return (rates.max() - rates.min()).max(axis=None)


def score_figures(task, constraint, scores):
    y = task.y[task.tested]
    groups = task.groups[task.tested]
    strata = y if constraint == ODDS else np.zeros_like(y)
    shuffled_gaps = []
    for seed in range(N_SHUFFLES):
        shuffled = pd.Series(groups).groupby(strata).transform(np.random.default_rng(seed).permutation)
        shuffled_gaps.append(worst_gap(scores, strata, shuffled.to_numpy()))
    residuals = (scores - y)[np.argsort(scores)]
    return {
        "AUC": roc_auc_score(y, scores),
        "gap": worst_gap(scores, strata, groups),
        "noise": np.mean(shuffled_gaps),
        "calibration": np.mean([abs(tenth.mean()) for tenth in np.array_split(residuals, 10)]),
    }


def fair_scores(task, constraint, seed, **params):
    model = FairScoreClassifier(TREES, constraint=constraint, max_gap=0.02, **params)
    [fitted] = fit_splits(task, model, seed)
    return fitted.predict_proba(task.X.iloc[task.tested])[:, 1]


def equipy_scores(task, scores):
    """EquiPy's map is fitted on LightGBM's out-of-fold scores, and applied to its test ``scores``."""
    from equipy.fairness import FairWasserstein

    [(train, test)] = task.splits
    groups = task.groups
    held_out = cross_val_predict(TREES, task.blind.iloc[train], task.y[train], cv=3, method="predict_proba")
    peer = FairWasserstein(sigma=1e-4)
    peer.fit(held_out[:, 1], pd.DataFrame({"group": groups[train]}))
    return peer.transform(scores, pd.DataFrame({"group": groups[test]}))


def compare(task, constraint):
    [(train, test)] = task.splits
    trees = clone(TREES).fit(task.blind.iloc[train], task.y[train])
    plain = trees.predict_proba(task.blind.iloc[test])[:, 1]
    runs = [("LightGBM", plain)]
    for name, filter_input in {"blind": True, "given the group": False}.items():
        for seed in SEEDS:
            try:
                runs.append((name, fair_scores(task, constraint, seed, filter_input=filter_input)))
            except ToleranceError as error:
                print(f"{task.name}, {constraint}, {name}, seed {seed}: {error}")
    if constraint == PARITY:
        runs.append(("EquiPy", equipy_scores(task, plain)))
    rows = [{"score": name} | score_figures(task, constraint, scores) for name, scores in runs]
    print_table(f"{task.name}, {constraint}", mean_rows(rows, "score"))


if __name__ == "__main__":
    compare(adult_fold(), PARITY)
    compare(adult_fold(), ODDS)
    compare(acs_sample(), PARITY)
