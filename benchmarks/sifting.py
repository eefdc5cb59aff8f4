"""IterativeSifting with its defaults, mostly as means over three seeds. Name sections to run only those."""

import sys
import warnings
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from _protocols import acs, adult, cpu_seconds, folds, gap_of, group_codes, leakage, print_table, tf_idf
from _real_tables import bank_task, german_task, small_tasks
from lightgbm import LGBMClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.exceptions import FairsiftWarning
from sklearn_fairsift.sifting._settings import RECIPES

SEEDS = (0, 1, 2)


def rows_of(X, positions):
    return X.iloc[positions] if hasattr(X, "iloc") else X[positions]


def measure(X, y, groups, splits, *, probe=False, seeds=SEEDS, **params):
    """Figures over the pooled test rows of the splits. ``groups`` go to fit unless they are columns of X.

    "Covered" counts the fits whose ``gap_interval_`` holds the gap of their own test rows.
    """
    codes, tested, runs, covered = group_codes(groups), np.concatenate([test for _, test in splits]), [], []
    score = balanced_accuracy_score if "class_weight" in params else lambda a, b: np.mean(a == b)
    for seed in seeds:
        predicted, seconds, leaks = [], [], []
        for train, test in splits:
            model = IterativeSifting(random_state=seed, **params)
            given = None if "sensitive_columns" in params else codes[train]
            fit = partial(model.fit, rows_of(X, train), y[train], sensitive_features=given)
            seconds.append(cpu_seconds(fit)[1])
            predicted.append(model.predict(rows_of(X, test)))
            low, high = model.gap_interval_
            covered.append(low <= gap_of(y[test], predicted[-1], codes[test]) <= high)
            if probe:
                leaks.append(leakage(model.transform(X), codes, y, train, test))
        predicted = np.concatenate(predicted)
        runs.append(
            {
                "accuracy": score(y[tested], predicted),
                "gap": gap_of(y[tested], predicted, codes[tested]),
                "selection gap": np.ptp(pd.Series(predicted).groupby(codes[tested]).mean()),
                **({"leakage": np.mean(leaks)} if probe else {}),
                "fit (s)": np.mean(seconds),
            }
        )
    table = pd.DataFrame(runs)
    return {**table.mean(), "worst seed": table["gap"].max(), "covered": f"{sum(covered)} of {len(covered)}"}


def on_adult(**options):
    X, y, names = adult()
    return measure(X, y, X[names], folds(X[names], y), probe=True, sensitive_columns=names, **options)


def on_task(task, **options):
    groups = task.X[task.sensitive]
    return measure(task.X, task.y, groups, task.splits, sensitive_columns=task.sensitive, **options)


def tables():
    """Adult, Bank and German."""
    rows = {
        "Adult": on_adult(),
        "Bank": on_task(bank_task(), class_weight="balanced"),
        "German": on_task(german_task()),
    }
    print_table("Tables", [{"": name, **row} for name, row in rows.items()], digits=4)


def census():
    """ACSIncome, with the sensitive columns kept from the encoder and given to it."""
    X, y, names, train, test = acs()
    settings = {"defaults": {}, "filter_input=False": {"filter_input": False}}
    rows = [
        {"": label, **measure(X, y, X[names], [(train, test)], sensitive_columns=names, **params)}
        for label, params in settings.items()
    ]
    print_table("ACSIncome", rows, digits=4)


def text():
    """TF-IDF of the biographies, with all of each fold's training rows and with 3,000 of them."""
    X, y, gender = tf_idf()
    rng = np.random.default_rng(0)
    splits = folds(gender, y)
    fewer = [(rng.permutation(train)[:3000], test) for train, test in splits]
    rows = [
        {"": "Text", **measure(X, y, gender, splits)},
        {"": "Text, 3,000 rows", **measure(X, y, gender, fewer)},
        {"": "Text, lambda_sift=0, one seed", **measure(X, y, gender, splits, seeds=[0], lambda_sift=0)},
    ]
    print_table("Biographies", rows, digits=4)


def few_known():
    """8,000 training rows of Adult, of which 200 have a known sex and race, in five draws."""
    (X, y, names), rows = adult(), []
    for draw in range(5):
        train, test = np.split(np.random.default_rng(draw).permutation(len(X)), [8000])
        hidden = X.iloc[train].copy()
        hidden.loc[train[200:], names] = None
        rows.append({"draw": draw})
        for weight in (0, 1):
            model = IterativeSifting(
                sensitive_columns=names, missing_groups="ignore", lambda_sift=weight, random_state=draw
            )
            predicted = model.fit(hidden, y[train]).predict(X.iloc[test])
            rows[-1][f"accuracy at {weight}"] = np.mean(predicted == y[test])
            rows[-1][f"gap at {weight}"] = gap_of(y[test], predicted, X[names].iloc[test])
    print_table("200 known, by lambda_sift", [*rows, {**pd.DataFrame(rows).mean(), "draw": "mean"}])


def some_known():
    """Adult with sex hidden in a random 95% of the training rows."""
    X, y, names = adult()
    splits, rows = folds(X[names], y), []
    for seed in SEEDS:
        hidden = X.assign(sex=X["sex"].where(np.random.default_rng(seed).random(len(X)) < 0.05))
        model = IterativeSifting(sensitive_columns=["sex"], missing_groups="ignore", random_state=seed)
        predicted = cross_val_predict(model, hidden, y, cv=splits)
        rows.append(
            {"seed": seed, "accuracy": np.mean(predicted == y), "gap": gap_of(y, predicted, X["sex"])}
        )
    print_table("5% known", [*rows, {**pd.DataFrame(rows).mean(), "seed": "mean"}], digits=4)


def terms():
    """What each term adds on Adult, with one seed. A row changes a parameter, or weights of the recipe."""
    others = {"mmd_weight": 0, "gap_weight": 0, "correction_weight": 0}
    changes = {
        "the default": ({}, {}),
        "no sifting loss": ({}, {"sift_weight": 0}),
        "no MMD": ({}, {"mmd_weight": 0}),
        "no gap term": ({}, {"gap_weight": 0}),
        "no last-layer correction": ({}, {"correction_weight": 0}),
        "bottleneck=0": ({"bottleneck": 0}, {}),
        "only the sifting loss": ({"bottleneck": 0}, others),
        "none of them": ({"bottleneck": 0}, others | {"sift_weight": 0}),
    }
    for label, (params, weights) in changes.items():
        with patch.dict(RECIPES, default=replace(RECIPES["default"], **weights)):
            print_table("Adult, one seed", [{"": label, **on_adult(seeds=[0], **params)}])


def parameters():
    """Adult over the parameters that a search would try, with one seed."""
    settings = [{"lambda_sift": value} for value in (0, 0.1, 3)]
    settings += [{"lambda_align": 0}, {"lambda_margin": 0}, {"constraint": "demographic_parity"}]
    for params in settings:
        print_table("Adult, one seed", [{"": params, **on_adult(seeds=[0], **params)}])


def small():
    """Small tables with few columns and a hard label, with one seed."""
    rows = [
        {
            "": task.name,
            "rows": len(task.splits[0][0]),
            "lambda_sift": v,
            **on_task(task, seeds=[0], lambda_sift=v),
        }
        for task in small_tasks()
        for v in (0, 1)
    ]
    print_table("Small tables", rows)


def reusable():
    """What trees learn of other labels from the embedding of Adult's first fold."""
    X, y, names = adult()
    codes, (train, test) = group_codes(X[names]), folds(X[names], y)[0]
    labels = {"income": y, "married": X["marital-status"].str.startswith("Married").to_numpy(int)}
    labels["private employer"] = (X["workclass"] == "Private").to_numpy(int)
    rows = []
    for label, make in {
        "for_embedding()": IterativeSifting.for_embedding,
        "defaults": IterativeSifting,
    }.items():
        Z = make(sensitive_columns=names, random_state=0).fit(X.iloc[train], y[train]).transform(X)
        row = {
            "": label,
            "live columns": np.count_nonzero(Z.std(axis=0)),
            "leakage": leakage(Z, codes, y, train, test),
        }
        for name, target in labels.items():
            trees = LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1).fit(Z[train], target[train])
            row[f"AUC, {name}"] = roc_auc_score(target[test], trees.predict_proba(Z[test])[:, 1])
        rows.append(row)
    print_table("Reusable embedding", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairsiftWarning)  # of small cells, which the figures show
    # The first fit in a process also imports torch's optimisers, about a second that no later fit pays.
    IterativeSifting(max_iter=1).fit(np.eye(2).repeat(20, axis=0), np.arange(40) // 20)
    parts = (tables, census, text, few_known, some_known, terms, parameters, small, reusable)
    sections = {section.__name__: section for section in parts}
    for name in sys.argv[1:] or sections:
        sections[name]()
