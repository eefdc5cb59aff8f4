"""IterativeSifting on small tables, with few known groups, and term by term. ``spread.py`` has the rest."""

import warnings
from dataclasses import replace
from unittest.mock import patch

from _protocols import accuracy_and_gap, adult, leakage, mean_rows, print_table, run_parts, shuffled_split
from _real_tables import small_tasks
from _tasks import TREES, adult_task, evaluate, fit_splits
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.exceptions import FairsiftWarning
from sklearn_fairsift.sifting._settings import RECIPES


def few_known(n_train=8000, n_known=200, n_draws=5):
    """Adult, where few of the training rows have a known sex and race."""
    X, y, sensitive = adult()
    runs = []
    for draw in range(n_draws):
        train, test = shuffled_split(len(X), [n_train], seed=draw)
        hidden = X.iloc[train].copy()
        hidden.loc[train[n_known:], sensitive] = None
        for lambda_sift in (0, 1):
            model = IterativeSifting(
                sensitive_columns=sensitive,
                missing_groups="ignore",
                lambda_sift=lambda_sift,
                random_state=draw,
            )
            predicted = model.fit(hidden, y[train]).predict(X.iloc[test])
            figures = accuracy_and_gap(y[test], predicted, X[sensitive].iloc[test])
            runs.append({"lambda_sift": lambda_sift, **figures})
    print_table(f"{n_known} of {n_train} known, means of {n_draws} draws", mean_rows(runs, "lambda_sift"))


def terms():
    """What each term adds on Adult. A row changes weights of the recipe, and may drop the bottleneck."""
    task = adult_task()
    default = IterativeSifting()
    no_bottleneck = IterativeSifting(bottleneck=0)
    no_regularizers = {"mmd_weight": 0, "gap_weight": 0, "correction_weight": 0}
    changes = {
        "none": (default, {}),
        "no sifting loss": (default, {"sift_weight": 0}),
        "no MMD": (default, {"mmd_weight": 0}),
        "no gap term": (default, {"gap_weight": 0}),
        "no last-layer correction": (default, {"correction_weight": 0}),
        "bottleneck=0": (no_bottleneck, {}),
        "only the sifting loss": (no_bottleneck, no_regularizers),
        "no term at all": (no_bottleneck, no_regularizers | {"sift_weight": 0}),
    }
    rows = []
    for change, (model, weights) in changes.items():
        with patch.dict(RECIPES, default=replace(RECIPES["default"], **weights)):
            figures, _ = evaluate(task, model, seed=0, probe=True)
        rows.append({"change": change, **figures})
    print_table("Adult, one seed", rows)


def small():
    """Small tables with few columns and a hard label."""
    rows = []
    for task in small_tasks():
        [(train, _)] = task.splits
        for lambda_sift in (0, 1):
            figures, _ = evaluate(task, IterativeSifting(lambda_sift=lambda_sift), seed=0)
            rows.append({"table": task.name, "rows": len(train), "lambda_sift": lambda_sift, **figures})
    print_table("Small tables, one seed", rows)


def reusable():
    """What trees learn of the label, and of another one, from the embedding of Adult's first fold."""
    task = adult_task()
    task = task._replace(splits=task.splits[:1])
    [(train, test)] = task.splits
    labels = {"income": task.y, "private employer": (task.X["workclass"] == "Private").to_numpy(int)}
    models = {"for_embedding()": IterativeSifting.for_embedding(), "defaults": IterativeSifting()}
    rows = []
    for name, model in models.items():
        [fitted] = fit_splits(task, model, seed=0)
        Z = fitted.transform(task.X)
        row = {"model": name, "leakage": leakage(Z, task.groups, task.y, train, test)}
        for label, target in labels.items():
            trees = clone(TREES).set_params(n_estimators=50).fit(Z[train], target[train])
            row[f"AUC, {label}"] = roc_auc_score(target[test], trees.predict_proba(Z[test])[:, 1])
        rows.append(row)
    print_table("Reusable embedding, one seed", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairsiftWarning)  # of small cells, which the figures show
    run_parts(__doc__, terms, small, few_known, reusable)
