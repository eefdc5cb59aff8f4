"""IterativeSifting with its defaults, mostly as means over three seeds. Name sections to run only those."""

import resource
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from _protocols import acs, adult, biographies, cpu_seconds, folds, group_codes, leakage, print_table
from _real_tables import bank_task, german_task
from lightgbm import LGBMClassifier
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.exceptions import SmallCellWarning
from sklearn_fairsift.metrics import max_equalized_odds_difference

SEEDS = (0, 1, 2)


def rows_of(X, positions):
    return X.iloc[positions] if hasattr(X, "iloc") else X[positions]


def measure(X, y, groups, splits, *, probe=False, min_cell_size=1, seeds=SEEDS, **params):
    """Figures over the pooled test rows of the splits. ``groups`` go to fit unless they are columns of X."""
    codes, tested, runs = group_codes(groups), np.concatenate([test for _, test in splits]), []
    for seed in seeds:
        predicted, seconds, leaks = [], [], []
        for train, test in splits:
            model = IterativeSifting(random_state=seed, **params)
            given = None if "sensitive_columns" in params else codes[train]
            fit = partial(model.fit, rows_of(X, train), y[train], sensitive_features=given)
            seconds.append(cpu_seconds(fit)[1])
            predicted.append(model.predict(rows_of(X, test)))
            if probe:
                leaks.append(leakage(model.transform(X), codes, y, train, test))
        predicted = np.concatenate(predicted)
        gap = max_equalized_odds_difference(
            y[tested], predicted, sensitive_features=codes[tested], min_cell_size=min_cell_size
        )
        runs.append(
            {
                "accuracy": np.mean(predicted == y[tested]),
                **(
                    {"balanced accuracy": balanced_accuracy_score(y[tested], predicted)}
                    if "class_weight" in params
                    else {}
                ),
                "gap": gap,
                **({"leakage": np.mean(leaks)} if probe else {}),
                "selected": predicted.mean(),
                "selection gap": np.ptp(pd.Series(predicted).groupby(codes[tested]).mean()),
                "fit (s)": np.mean(seconds),
            }
        )
    table = pd.DataFrame(runs)
    means = table.mean().to_dict()
    return {
        "accuracy": means.pop("accuracy"),
        "gap": means.pop("gap"),
        "worst seed": table["gap"].max(),
        **means,
    }


def defaults():
    """Adult with the defaults."""
    X, y, names = adult()
    print_table(
        "Adult", [measure(X, y, X[names], folds(X[names], y), probe=True, sensitive_columns=names)], digits=4
    )


def dial():
    """Adult over lambda_sift, and under demographic parity, with one seed."""
    X, y, names = adult()
    settings = [(f"lambda_sift={value}", {"lambda_sift": value}) for value in (0, 0.1, 0.3, 3)]
    settings.append(("demographic parity", {"constraint": "demographic_parity"}))
    splits = folds(X[names], y)
    rows = [
        {
            "": label,
            **measure(X, y, X[names], splits, probe=True, seeds=[0], sensitive_columns=names, **params),
        }
        for label, params in settings
    ]
    print_table("Adult, one seed", rows)


def census():
    """ACSIncome, with the sensitive columns kept from the encoder and given to it."""
    X, y, names, train, test = acs()
    settings = {"defaults": {}, "filter_input=False": {"filter_input": False}}
    rows = [
        {"": label, **measure(X, y, X[names], [(train, test)], sensitive_columns=names, **params)}
        for label, params in settings.items()
    ]
    print_table("ACSIncome", rows, digits=4)


def rare():
    """Bank, where an eighth of the rows are positive."""
    _, X, y, names, splits = bank_task()
    print_table(
        "Bank", [measure(X, y, X[names], splits, sensitive_columns=names, class_weight="balanced")], digits=4
    )


def few_known():
    """Adult with sex hidden in a random 95% of the training rows."""
    X, y, names = adult()
    splits, rows = folds(X[names], y), []
    for seed in SEEDS:
        hidden = X.assign(sex=X["sex"].where(np.random.default_rng(seed).random(len(X)) < 0.05))
        model = IterativeSifting(sensitive_columns=["sex"], missing_groups="ignore", random_state=seed)
        predicted = cross_val_predict(model, hidden, y, cv=splits)
        gap = max_equalized_odds_difference(y, predicted, sensitive_features=X["sex"])
        rows.append({"seed": seed, "accuracy": np.mean(predicted == y), "gap": gap})
    print_table("Few known", [*rows, {**pd.DataFrame(rows).mean(), "seed": "mean"}], digits=4)


def calibration():
    """German credit, beside logistic regression on standardised one-hot columns."""
    _, X, y, names, splits = german_task()
    table = pd.get_dummies(X.drop(columns=names), dtype=float)
    contenders = {
        "IterativeSifting": [(IterativeSifting(sensitive_columns=names, random_state=s), X) for s in SEEDS],
        "logistic regression": [(make_pipeline(StandardScaler(), LogisticRegression()), table)],
    }
    rows = []
    for label, runs in contenders.items():
        figures = []
        for model, data in runs:
            p = cross_val_predict(model, data, y, cv=splits, method="predict_proba")[:, 1]
            curves = (calibration_curve(y, p, n_bins=5, strategy=bins) for bins in ("uniform", "quantile"))
            figures.append([roc_auc_score(y, p), *(np.abs(seen - said).mean() for seen, said in curves)])
        titles = ("AUC", "error, bins of equal width", "error, bins of equal count")
        rows.append({"": label, **dict(zip(titles, np.mean(figures, axis=0), strict=True))})
    print_table("German", rows)


def reusable():
    """What trees learn of other labels from Adult's embedding. Seed k tests on fold k."""
    X, y, names = adult()
    codes = group_codes(X[names])
    labels = {"income": y, "married": X["marital-status"].str.startswith("Married").to_numpy(int)}
    labels["private employer"] = (X["workclass"] == "Private").to_numpy(int)
    rows = []
    for label, make in {
        "for_embedding()": IterativeSifting.for_embedding,
        "defaults": IterativeSifting,
    }.items():
        runs = []
        for seed, (train, test) in zip(SEEDS, folds(X[names], y), strict=True):
            model = make(sensitive_columns=names, random_state=seed).fit(X.iloc[train], y[train])
            Z = model.transform(X)
            run = {
                "live columns": np.count_nonzero(Z.std(axis=0)),
                "leakage": leakage(Z, codes, y, train, test),
            }
            for name, target in labels.items():
                trees = LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1).fit(Z[train], target[train])
                run[f"AUC, {name}"] = roc_auc_score(target[test], trees.predict_proba(Z[test])[:, 1])
            runs.append(run)
        rows.append({"": label, **pd.DataFrame(runs).mean()})
    print_table("Reusable embedding", rows)


def embeddings():
    """The same defaults on the biographies' embeddings, with one seed."""
    Z, surgeon, gender = biographies()
    splits = folds(gender, surgeon)
    rows = [
        {"lambda_sift": v, **measure(Z, surgeon, gender, splits, seeds=[0], lambda_sift=v)} for v in (0, 1)
    ]
    print_table("Biographies", rows)


def ten_groups():
    """Adult with all five races and one seed. The gap leaves out rates that rest on under 100 rows."""
    X, y, names = adult(all_races=True)
    data, options = (X, y, X[names], folds(X[names], y)), {"sensitive_columns": names, "min_cell_size": 100}
    rows = [{"lambda_sift": v, **measure(*data, seeds=[0], lambda_sift=v, **options)} for v in (0, 1)]
    print_table("Adult, ten groups", rows)


def speed():
    """CPU time on the first Adult fold, beside scikit-learn's network, which also gets sex and race."""
    X, y, names = adult()
    train, test = folds(X[names], y)[0]
    codes, numbers = group_codes(X[names]), make_column_selector(dtype_include="number")
    encoder = make_column_transformer(
        (StandardScaler(), numbers), remainder=OneHotEncoder(sparse_output=False)
    )
    table = encoder.fit_transform(X)
    contenders = {
        "IterativeSifting": (IterativeSifting(sensitive_columns=names, random_state=0), X),
        "MLPClassifier": (MLPClassifier((64, 16), early_stopping=True, random_state=0), table),
    }
    rows = []
    for label, (model, data) in contenders.items():
        seconds = cpu_seconds(lambda: model.fit(rows_of(data, train), y[train]))[1]  # noqa: B023
        predicted = model.predict(rows_of(data, test))
        gap = max_equalized_odds_difference(y[test], predicted, sensitive_features=codes[test])
        rows.append({"": label, "accuracy": np.mean(predicted == y[test]), "gap": gap, "fit (s)": seconds})
    print_table("Speed", [{**row, "times ours": row["fit (s)"] / rows[0]["fit (s)"]} for row in rows])
    subprocess.run([sys.executable, __file__, "memory"], check=True)


def memory():
    """The peak of a process that does nothing else."""
    X, y, names = adult()
    IterativeSifting(sensitive_columns=names, random_state=0).fit(X, y)
    print(
        f"\nPeak memory, imports included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", SmallCellWarning)
    # The first fit in a process also imports torch's optimisers, about a second that no later fit pays.
    IterativeSifting(max_iter=1).fit(
        np.eye(2).repeat(20, axis=0), np.arange(40) // 20, sensitive_features=np.arange(40) % 2
    )
    parts = (
        defaults,
        dial,
        census,
        rare,
        few_known,
        calibration,
        reusable,
        embeddings,
        ten_groups,
        speed,
        memory,
    )
    sections = {section.__name__: section for section in parts}
    for name in sys.argv[1:] or list(sections)[:-1]:
        sections[name]()
