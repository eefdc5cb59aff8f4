"""FairClassifier, FairRegressor and FairQuantizer with LightGBM inside: quality, speed and size."""

import argparse
import re
import resource
import time
import timeit

import numpy as np
import pandas as pd
from _protocols import adult, cpu_seconds, data_dir, folds, print_table
from _real_tables import bank_task
from _tasks import acs_task, adult_task
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor
from sklearn_fairsift.exceptions import ToleranceError
from sklearn_fairsift.metrics import impact_ratio, max_equalized_odds_difference

SEEDS = (0, 1, 2)
SETTINGS = {"n_jobs": 1, "verbose": -1, "random_state": 0}
TREES = LGBMClassifier(n_estimators=100, **SETTINGS)
GROUP_TREES = LGBMClassifier(n_estimators=30, num_leaves=15, learning_rate=0.2, **SETTINGS)


def with_categories(X):
    return X.astype({name: "category" for name in X.select_dtypes(exclude="number")})


def adult_by_sex():
    """Adult without ``race``, and 31,000 random rows to train on."""
    X, y, _ = adult()
    order = np.random.default_rng(0).permutation(len(X))
    return with_categories(X.drop(columns="race")), y, order[:31_000], order[31_000:]


def scores(task, model, score, hidden=()):
    """The score and the gap of the pooled predictions. The model never sees the ``hidden`` columns."""
    X = task.X.drop(columns=list(hidden))
    fits = ((clone(model).fit(X.iloc[train], task.y[train]), test) for train, test in task.splits)
    predicted = np.concatenate([fitted.predict(X.iloc[test]) for fitted, test in fits])
    y, groups = task.y[task.tested], task.groups[task.tested]
    return score(y, predicted), max_equalized_odds_difference(y, predicted, sensitive_features=groups)


def classification(task, score=accuracy_score, modes=(True,), **params):
    plain = clone(TREES).set_params(class_weight=params.get("class_weight"))
    runs = {"unadjusted, without the groups": [scores(task, plain, score, task.sensitive)]}
    for blind in modes:
        name = "blind" if blind else "given the group"
        model = FairClassifier(TREES, sensitive_columns=task.sensitive, filter_input=blind, **params)
        try:
            runs[name] = [scores(task, model.set_params(random_state=seed), score) for seed in SEEDS]
        except ToleranceError as error:
            print(f"{task.name}, {name}: {error}")
    rows = [
        {"LightGBM": name, "Score": np.mean(own, axis=0)[0], "Gap": np.mean(own, axis=0)[1]}
        | {"Gap by seed": ", ".join(f"{gap:.3f}" for _, gap in own)}
        for name, own in runs.items()
    ]
    print_table(f"{task.name}, {score.__name__}, {params}", rows, digits=4)


def places():
    """A fifth of the rows are selected, on Adult by sex."""
    X, y, _, _ = adult_by_sex()
    model, found = FairClassifier(TREES, sensitive_columns=["sex"], min_ratio=0.9, selection_rate=0.2), []
    for seed, (train, test) in zip(SEEDS, folds(X["sex"], y), strict=True):
        moved = model.set_params(random_state=seed).fit(X.iloc[train], y[train]).explain(X.iloc[test])
        for name, column in (("unadjusted", "model_decision"), ("FairClassifier", "decision")):
            chosen = moved[column].to_numpy()
            ratio = impact_ratio(chosen, sensitive_features=X["sex"].to_numpy()[test])
            found.append(
                {
                    "LightGBM": name,
                    "Selected": chosen.mean(),
                    "Ratio": ratio,
                    "Precision": y[test][chosen == 1].mean(),
                }
            )
    print_table(
        "Places", pd.DataFrame(found).groupby("LightGBM", sort=False).mean().reset_index().to_dict("records")
    )


def toxicity():
    """Equal false positive rates for each identity term that at least 50 harmless comments have."""
    files = ("toxic_wikipedia_comments", "toxic_dixon_test")
    table = pd.concat([pd.read_csv(data_dir() / "text" / f"{name}.csv.gz") for name in files])
    table = table.drop_duplicates("text").reset_index(drop=True)
    texts, y = table["text"], table["toxic"].to_numpy(int)
    words = (data_dir() / "text" / "toxic_identity_terms.txt").read_text().splitlines()
    terms = pd.DataFrame({w: texts.str.contains(rf"\b{re.escape(w)}\b", case=False) for w in words})
    terms = terms.loc[:, terms[y == 0].sum() >= 50]
    inner = make_pipeline(
        TfidfVectorizer(min_df=2, sublinear_tf=True), LogisticRegression(C=3, class_weight="balanced")
    )
    model = FairClassifier(inner, constraint="false_positive_rate", intersectional=False, random_state=0)
    moved = pd.concat(
        model.fit(texts[train], y[train], sensitive_features=terms.iloc[train]).explain(texts[test])
        for train, test in folds(terms.any(axis=1), y)
    ).sort_index()
    rows = []
    for name, column in (("unadjusted", "model_decision"), ("FairClassifier", "decision")):
        flagged = moved[column]
        rates = pd.Series({term: flagged[terms[term] & (y == 0)].mean() for term in terms})
        rows.append(
            {
                "Model": name,
                "Lowest term": rates.min(),
                "Highest term": rates.max(),
                "All comments": flagged[y == 0].mean(),
                "True positive rate": flagged[y == 1].mean(),
                "Accuracy": (flagged == y).mean(),
            }
        )
    print_table(f"False positive rates in {len(y)} comments, for {', '.join(terms)}", rows)


def one_row():
    task = adult_task()
    train, test = task.splits[0]
    model = FairClassifier(TREES, sensitive_columns=task.sensitive, random_state=0)
    model.fit(task.X.iloc[train], task.y[train])
    row = task.X.iloc[test[:1]].drop(columns=task.sensitive)
    calls = {"LightGBM": model.estimators_[0].predict_proba, "FairClassifier": model.predict}
    times = {
        k: min(timeit.repeat(lambda f=f: f(row), timer=time.process_time, number=1, repeat=200))
        for k, f in calls.items()
    }
    print_table(
        "One row",
        [{"Model": k, "ms": 1000 * t, "Ratio": t / times["LightGBM"]} for k, t in times.items()],
        digits=2,
    )


def many_groups():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(10_000, 10)), rng.integers(100, size=10_000)
    X[:, 0] += groups / 100
    y = X[:, 0] + X[:, 1] + rng.logistic(size=10_000) > 0.5
    models = {"FairClassifier": FairClassifier(), "FairRegressor": FairRegressor()}
    settings = {"max_gap": 1, "random_state": 0}  # a fit takes as long at any tolerance, and this one is met
    times = {
        k: cpu_seconds(lambda m=m: m.set_params(**settings).fit(X, y, sensitive_features=groups))[1]
        for k, m in models.items()
    }
    print_table("100 groups in 10,000 rows", [{"Fit": k, "CPU (s)": t} for k, t in times.items()], digits=1)


def hours():
    X, _, train, test = adult_by_sex()
    y, is_male = X.pop("hours-per-week").to_numpy(), (X["sex"] == "Male").to_numpy()[test]
    blind, trees = X.drop(columns="sex"), LGBMRegressor(n_estimators=100, **SETTINGS)
    model = FairRegressor(trees, sensitive_columns=["sex"], max_gap=0.02)
    fits = {
        "unadjusted": [clone(trees).fit(blind.iloc[train], y[train])],
        "FairRegressor": [
            clone(model).set_params(random_state=s).fit(X.iloc[train], y[train]) for s in SEEDS
        ],
    }
    rows = []
    for name, models in fits.items():
        predictions = [fitted.predict(blind.iloc[test]) for fitted in models]
        distance = np.mean([ks_2samp(p[is_male], p[~is_male]).statistic for p in predictions])
        rows.append(
            {
                "LightGBM": name,
                "R^2": np.mean([r2_score(y[test], p) for p in predictions]),
                "Distance": distance,
            }
        )
    print_table("Hours", rows)


def certificate():
    X, y, train, test = adult_by_sex()
    is_male, rows = (X["sex"] == "Male").to_numpy(), []
    for seed in SEEDS:
        quantizer = FairQuantizer(sensitive_columns=["sex"], random_state=seed).fit(X.iloc[train], y[train])
        Z = quantizer.transform(X.drop(columns="sex"))
        found = (
            clone(TREES).set_params(class_weight="balanced").fit(Z[train], is_male[train]).predict(Z[test])
        )
        rows.append(
            {
                "Seed": seed,
                "Accuracy": clone(TREES).fit(Z[train], y[train]).score(Z[test], y[test]),
                "Probe's gap": abs(found[is_male[test]].mean() - found[~is_male[test]].mean()),
                "certified_gap_": quantizer.certified_gap_,
            }
        )
    print_table("Certificate", rows)


def cross_fit_only(X, y, groups, trees):
    """The floor: both models fitted on each fold, and their held-out probabilities."""
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, 2 * groups + y):
        clone(trees).fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
        model = clone(GROUP_TREES).fit(X.iloc[train].assign(label=y[train]), groups[train])
        for label in (0, 1):
            model.predict_proba(X.iloc[test].assign(label=label))


def speed():
    from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient

    task, trees = adult_task(), clone(TREES).set_params(n_estimators=50)
    train = task.splits[0][0]
    X, y, groups = task.X.iloc[train], task.y[train], task.groups[train]
    blind = X.drop(columns=task.sensitive)
    model = FairClassifier(
        trees, sensitive_columns=task.sensitive, group_estimator=GROUP_TREES, random_state=0
    )
    ours = min(cpu_seconds(lambda: model.fit(X, y))[1] for _ in range(3))
    floor = min(cpu_seconds(lambda: cross_fit_only(blind, y, groups, trees))[1] for _ in range(3))
    peer = ExponentiatedGradient(trees, EqualizedOdds())
    theirs = cpu_seconds(lambda: peer.fit(blind, y, sensitive_features=groups))[1]
    times = {"FairClassifier": ours, "its cross-fitting alone": floor, "ExponentiatedGradient": theirs}
    print_table("Speed", [{"Fit": k, "CPU (s)": t, "Ratio": t / ours} for k, t in times.items()], digits=2)


def size():
    """ACSIncome's rows, drawn with replacement. It runs first: the memory is the process's peak."""
    task, rows = acs_task(), []
    for n_rows in (100_000, 1_000_000):
        drawn = np.random.default_rng(0).integers(len(task.y), size=n_rows)
        X, y = task.X.iloc[drawn], task.y[drawn]
        model = FairClassifier(TREES, sensitive_columns=task.sensitive, random_state=0)
        seconds = cpu_seconds(lambda model=model, X=X, y=y: model.fit(X, y))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append({"Rows": n_rows, "CPU (s)": seconds, "Peak memory (GB)": peak})
    print_table("Size", rows, digits=2)


PARTS = {
    "size": size,
    "adult": lambda: classification(adult_task(), modes=(True, False), max_gap=0.03),
    "acs": lambda: classification(acs_task(), max_gap=0.02),
    "bank": lambda: classification(bank_task(), balanced_accuracy_score, class_weight="balanced"),
    "places": places,
    "toxicity": toxicity,
    "hours": hours,
    "certificate": certificate,
    "speed": speed,
    "row": one_row,
    "groups": many_groups,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    for part in parser.parse_args().parts:
        PARTS[part]()
