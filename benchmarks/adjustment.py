"""FairClassifier, FairRegressor and FairQuantizer with LightGBM inside, on unseen rows."""

import argparse
import re

import numpy as np
import pandas as pd
from _protocols import adult, data_dir, folds, print_table
from _real_tables import bank_task
from _tasks import acs_task, adult_task
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import FairClassifier, FairQuantizer, FairRegressor
from sklearn_fairsift.exceptions import ToleranceError
from sklearn_fairsift.metrics import impact_ratio, max_equalized_odds_difference

SEEDS = (0, 1, 2)
SETTINGS = {"n_jobs": 1, "verbose": -1, "random_state": 0}
TREES = LGBMClassifier(n_estimators=100, **SETTINGS)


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


def comments():
    """The real comments, whether each is toxic, and which identity terms it has."""
    files = ("toxic_wikipedia_comments", "toxic_dixon_test")
    table = pd.concat([pd.read_csv(data_dir() / "text" / f"{name}.csv.gz") for name in files])
    table = table.drop_duplicates("text").reset_index(drop=True)
    texts = table["text"]
    words = (data_dir() / "text" / "toxic_identity_terms.txt").read_text().splitlines()
    terms = pd.DataFrame({w: texts.str.contains(rf"\b{re.escape(w)}\b", case=False) for w in words})
    return texts, table["toxic"].to_numpy(int), terms


def toxicity():
    """Equal false positive rates for each identity term that at least 50 harmless comments have."""
    texts, y, terms = comments()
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


PARTS = {
    "adult": lambda: classification(adult_task(), modes=(True, False), max_gap=0.03),
    "acs": lambda: classification(acs_task(), max_gap=0.02),
    "bank": lambda: classification(bank_task(), balanced_accuracy_score, class_weight="balanced"),
    "places": places,
    "toxicity": toxicity,
    "hours": hours,
    "certificate": certificate,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    for part in parser.parse_args().parts:
        PARTS[part]()
