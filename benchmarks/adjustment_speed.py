"""The CPU time of FairClassifier's fit, beside the model's own and beside OxonFair's and fairlearn's."""

import argparse
import resource
import warnings
from functools import partial

import numpy as np
import pandas as pd
from _protocols import biographies, cpu_seconds, embed, folds, gap_of, print_table
from _tasks import acs_task, adult_task
from adjustment import SEEDS, TREES, adult_by_sex, comments
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split

from sklearn_fairsift import FairClassifier, FairRegressor
from sklearn_fairsift.exceptions import SmallCellWarning
from sklearn_fairsift.metrics import fairness_gap


def fit_oxonfair(X, y, groups, seed):
    """The models learn from two thirds of the rows, and the thresholds from the rest."""
    from oxonfair import DataDict, FairPredictor, group_metrics

    train, rest = train_test_split(np.arange(len(y)), test_size=1 / 3, random_state=seed)
    model = clone(TREES).fit(X.iloc[train], y[train])
    group_model = clone(TREES).set_params(n_estimators=40).fit(X.iloc[train], groups[train])
    fair = FairPredictor(model, DataDict(y[rest], X.iloc[rest], groups[rest]), inferred_groups=group_model)
    fair.fit(group_metrics.accuracy, group_metrics.equalized_odds_max, 0.03)
    return lambda new: fair.predict(DataDict(np.zeros(len(new)), new))


def fit_ours(X, y, groups, seed, **params):
    return FairClassifier(TREES, random_state=seed, **params).fit(X, y, sensitive_features=groups).predict


def fit_fairlearn(X, y, groups, seed):
    from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient

    model = ExponentiatedGradient(TREES, EqualizedOdds(difference_bound=0.015))
    return partial(model.fit(X, y, sensitive_features=groups).predict, random_state=seed)


def peers():
    """Adult by sex in three folds. fairlearn is slow, and gets one seed."""
    X, y, _, _ = adult_by_sex()
    groups = (X.pop("sex") == "Male").to_numpy(int)
    splits = list(folds(groups, y))
    methods = {
        "OxonFair": (fit_oxonfair, SEEDS),
        "FairClassifier": (fit_ours, SEEDS),
        "FairClassifier(cv=2)": (partial(fit_ours, cv=2), SEEDS),
        "ExponentiatedGradient": (fit_fairlearn, SEEDS[:1]),
    }
    for fit in (fit_oxonfair, fit_ours):  # so that no import is timed
        fit(X[:3000], y[:3000], groups[:3000], 0)
    runs = []
    for name, (fit, seeds) in methods.items():
        for seed in seeds:
            predicted = np.empty_like(y)
            times = []
            for train, test in splits:
                predict, seconds = cpu_seconds(partial(fit, X.iloc[train], y[train], groups[train], seed))
                predicted[test] = predict(X.iloc[test])
                times.append(seconds)
            figures = {"Accuracy": np.mean(predicted == y), "Gap": gap_of(y, predicted, groups)}
            runs.append({"Fit": name} | figures | {"CPU (s)": np.mean(times)})
    means = pd.DataFrame(runs).groupby("Fit", sort=False).mean()
    means["Ratio"] = means["CPU (s)"] / means.loc["OxonFair", "CPU (s)"]
    print_table("Adult by sex, at max_gap=0.03", means.reset_index().to_dict("records"), digits=4)


def plain_fits():
    """The time of a fit over that of LightGBM alone on the same rows."""
    rows = []
    for task, max_gap in ((adult_task(), 0.03), (acs_task(), 0.05)):
        train, _ = task.splits[0]
        X = task.X.iloc[train]
        y = task.y[train]
        model = FairClassifier(TREES, sensitive_columns=task.sensitive, max_gap=max_gap)
        plain = []
        ours = []
        for seed in SEEDS:
            plain.append(cpu_seconds(partial(clone(TREES).fit, X.drop(columns=task.sensitive), y))[1])
            ours.append(cpu_seconds(partial(model.set_params(random_state=seed).fit, X, y))[1])
        ratio = np.mean(ours) / np.mean(plain)
        rows.append({"Data": task.name, "Rows": len(y), "LightGBM (s)": np.mean(plain), "Ratio": ratio})
    print_table("Plain fits", rows, digits=2)


def wide():
    """MiniLM embeddings, with the default model of the groups and with a logistic regression."""
    texts, is_toxic, terms = comments()
    sampled = np.random.default_rng(0).permutation(len(texts))[:2000]
    commonest = terms.sum().nlargest(13).index
    cases = {
        "biographies": (*biographies(), {}),
        "comments, 13 terms": (
            embed(texts.iloc[sampled].tolist()),
            is_toxic[sampled],
            terms[commonest].to_numpy()[sampled],
            {"intersectional": False, "constraint": "false_positive_rate"},
        ),
    }
    rows = []
    for name, (X, y, groups, compared) in cases.items():
        for group_model in (None, LogisticRegression()):
            model = FairClassifier(LogisticRegression(C=10), group_estimator=group_model, **compared)
            runs = []
            for seed in SEEDS:
                for train, test in StratifiedKFold(2, shuffle=True, random_state=0).split(X, y):
                    fit = partial(model.set_params(random_state=seed).fit, sensitive_features=groups[train])
                    _, seconds = cpu_seconds(partial(fit, X[train], y[train]))
                    predicted = model.predict(X[test])
                    gap = fairness_gap(y[test], predicted, sensitive_features=groups[test], **compared)
                    runs.append({"Accuracy": np.mean(predicted == y[test]), "Gap": gap, "CPU (s)": seconds})
            label = {"Data": name, "Group model": "default" if group_model is None else "logistic"}
            rows.append(label | pd.DataFrame(runs).mean().to_dict())
    print_table("Wide", rows)


def many_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 10))
    groups = rng.integers(100, size=10_000)
    X[:, 0] += groups / 100
    y = X[:, 0] + X[:, 1] + rng.logistic(size=10_000) > 0.5
    rows = []
    for cls in (FairClassifier, FairRegressor):
        model = cls(max_gap=1, random_state=0)  # a fit takes as long at any tolerance, and this one is met
        _, seconds = cpu_seconds(partial(model.fit, X, y, sensitive_features=groups))
        rows.append({"Fit": cls.__name__, "CPU (s)": seconds})
    print_table("100 groups in 10,000 rows", rows, digits=1)


def size():
    """ACSIncome's rows, drawn with replacement. It runs first: the memory is the process's peak."""
    task = acs_task()
    rows = []
    for n_rows in (100_000, 1_000_000):
        drawn = np.random.default_rng(0).integers(len(task.y), size=n_rows)
        model = FairClassifier(TREES, sensitive_columns=task.sensitive, random_state=0)
        _, seconds = cpu_seconds(partial(model.fit, task.X.iloc[drawn], task.y[drawn]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append({"Rows": n_rows, "CPU (s)": seconds, "Peak memory (GB)": peak})
    print_table("Size", rows, digits=2)


PARTS = {"size": size, "plain": plain_fits, "peers": peers, "wide": wide, "groups": many_groups}

if __name__ == "__main__":
    warnings.simplefilter("ignore", SmallCellWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    for part in parser.parse_args().parts:
        PARTS[part]()
