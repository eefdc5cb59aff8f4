"""The CPU time of FairClassifier's fit, beside OxonFair's and fairlearn's, and on wide rows."""

import warnings
from functools import partial

import numpy as np
from _protocols import (
    SEEDS,
    biographies,
    comment_texts,
    cpu_seconds,
    embed,
    mean_row,
    mean_rows,
    print_table,
    run_parts,
    shuffled_split,
)
from _tasks import TREES, adult_by_sex
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.exceptions import SmallCellWarning
from sklearn_fairsift.metrics import fairness_gap

MAX_GAP = 0.03
#: A first fit on this many rows pays for the imports, so that none is timed.
N_WARM_UP = 3000


def fit_oxonfair(X, y, groups, seed):
    """The models learn from two thirds of the rows, and the thresholds from the rest."""
    train, rest = train_test_split(np.arange(len(y)), test_size=1 / 3, random_state=seed)
    model = clone(TREES).fit(X.iloc[train], y[train])
    group_model = clone(TREES).set_params(n_estimators=40).fit(X.iloc[train], groups[train])
    fair = FairPredictor(model, DataDict(y[rest], X.iloc[rest], groups[rest]), inferred_groups=group_model)
    fair.fit(group_metrics.accuracy, group_metrics.equalized_odds_max, MAX_GAP)
    return lambda new: fair.predict(DataDict(np.zeros(len(new)), new))


def fit_ours(X, y, groups, seed, **params):
    model = FairClassifier(TREES, max_gap=MAX_GAP, random_state=seed, **params)
    return model.fit(X, y, sensitive_features=groups).predict


def fit_fairlearn(X, y, groups, seed):
    """fairlearn bounds each group's distance from the overall rate, so it gets half of the gap."""
    model = ExponentiatedGradient(TREES, EqualizedOdds(difference_bound=MAX_GAP / 2))
    return partial(model.fit(X, y, sensitive_features=groups).predict, random_state=seed)


def peers():
    """Adult by sex in three folds. fairlearn is slow, and gets one seed."""
    task = adult_by_sex()
    X = task.blind
    y = task.y
    groups = task.groups
    methods = {
        "OxonFair": (fit_oxonfair, SEEDS),
        "FairClassifier": (fit_ours, SEEDS),
        "FairClassifier(cv=2)": (partial(fit_ours, cv=2), SEEDS),
        "ExponentiatedGradient": (fit_fairlearn, [0]),
    }
    for fit in (fit_oxonfair, fit_ours):
        fit(X[:N_WARM_UP], y[:N_WARM_UP], groups[:N_WARM_UP], seed=0)
    runs = []
    for name, (fit, seeds) in methods.items():
        for seed in seeds:
            predicted = []
            times = []
            for train, test in task.splits:
                predict, seconds = cpu_seconds(fit, X.iloc[train], y[train], groups[train], seed)
                predicted.extend(predict(X.iloc[test]))
                times.append(seconds)
            runs.append({"fit": name, **task.figures(predicted), "CPU (s)": np.mean(times)})
    print_table(f"Adult by sex, at max_gap={MAX_GAP}", mean_rows(runs, "fit"))


def wide_figures(X, y, groups, **criterion):
    """Means over two folds and the seeds. The time of the inner model alone is for comparison."""
    inner = LogisticRegression(C=10)
    runs = []
    for seed in SEEDS:
        for train, test in StratifiedKFold(2, shuffle=True, random_state=0).split(X, y):
            model = FairClassifier(inner, random_state=seed, **criterion)
            _, seconds = cpu_seconds(model.fit, X[train], y[train], sensitive_features=groups[train])
            _, inner_seconds = cpu_seconds(clone(inner).fit, X[train], y[train])
            predicted = model.predict(X[test])
            runs.append(
                {
                    "accuracy": np.mean(predicted == y[test]),
                    "gap": fairness_gap(y[test], predicted, sensitive_features=groups[test], **criterion),
                    "CPU (s)": seconds,
                    "inner model (s)": inner_seconds,
                }
            )
    return mean_row(runs)


def wide(n_comments=2000, n_terms=13):
    """A logistic regression on MiniLM's embeddings."""
    texts, y, mentions = comment_texts()
    sample, _ = shuffled_split(len(texts), [n_comments])
    terms = mentions[mentions.sum().nlargest(n_terms).index].to_numpy()
    by_term = {"intersectional": False, "constraint": "false_positive_rate"}
    rows = [
        {"data": "biographies"} | wide_figures(*biographies()),
        {"data": "comments"} | wide_figures(embed(texts)[sample], y[sample], terms[sample], **by_term),
    ]
    print_table(f"The biographies, and {n_comments} comments with {n_terms} identity terms", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SmallCellWarning)
    run_parts(__doc__, peers, wide)
