"""IterativeSifting with its defaults, as means over three seeds. Name sections to run only those."""

import resource
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
from _protocols import acs, adult, biographies, cpu_seconds, folds, group_codes, leakage, print_table
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.exceptions import SmallCellWarning
from sklearn_fairsift.metrics import max_equalized_odds_difference

SEEDS = (0, 1, 2)


def rows_of(X, positions):
    return X.iloc[positions] if hasattr(X, "iloc") else X[positions]


def measure(X, y, groups, splits, *, probe=False, min_cell_size=1, **params):
    """Figures over the pooled test rows of the splits. ``groups`` go to fit unless they are columns of X."""
    codes, tested, runs = group_codes(groups), np.concatenate([test for _, test in splits]), []
    for seed in SEEDS:
        predicted, seconds, leaks = [], [], []
        for train, test in splits:
            model = IterativeSifting(random_state=seed, **params)
            given = None if "sensitive_columns" in params else codes[train]
            seconds.append(cpu_seconds(lambda: model.fit(rows_of(X, train), y[train], given))[1])  # noqa: B023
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


def dial():
    """Adult over lambda_sift, and under demographic parity."""
    X, y, names = adult()
    settings = [(f"lambda_sift={value}", {"lambda_sift": value}) for value in (0, 0.1, 0.3, 1, 3)]
    settings.append(("demographic parity", {"constraint": "demographic_parity"}))
    splits = folds(X[names], y)
    rows = [
        {"": label, **measure(X, y, X[names], splits, probe=True, sensitive_columns=names, **params)}
        for label, params in settings
    ]
    print_table("Adult", rows)


def census():
    """ACSIncome, with the sensitive columns kept from the encoder and given to it."""
    X, y, names, train, test = acs()
    settings = {
        "lambda_sift=0": {"lambda_sift": 0},
        "defaults": {},
        "filter_input=False": {"filter_input": False},
        "the same, lambda_sift=3": {"filter_input": False, "lambda_sift": 3},
    }
    rows = [
        {"": label, **measure(X, y, X[names], [(train, test)], sensitive_columns=names, **params)}
        for label, params in settings.items()
    ]
    print_table("ACSIncome", rows, digits=4)


def others():
    """The same defaults on embeddings, on ten groups, and on few rows with a weak signal."""
    Z, surgeon, gender = biographies()
    X, y, names = adult(all_races=True)
    weak = X[["age", "hours-per-week", "workclass"]]
    # Equal classes, so that accuracy shows a weak signal; 3,000 rows train and the others test.
    rng = np.random.default_rng(0)
    even = rng.permutation(
        np.r_[np.flatnonzero(y), rng.choice(np.flatnonzero(y == 0), y.sum(), replace=False)]
    )
    cases = {
        "biographies": ((Z, surgeon, gender, folds(gender, surgeon)), {}),
        "Adult, ten groups": (
            (X, y, X[names], folds(X[names], y)),
            {"sensitive_columns": names, "min_cell_size": 100},
        ),
        "Adult, 3 columns": ((weak, y, X["sex"], [(even[:3000], even[3000:])]), {}),
    }
    rows = [
        {"": label, "lambda_sift": value, **measure(*data, lambda_sift=value, **params)}
        for label, (data, params) in cases.items()
        for value in (0, 1)
    ]
    print_table("Other data", rows)


def speed():
    """CPU time on the first Adult fold, beside the peers in this process. The peers also get sex and race."""
    X, y, names = adult()
    train, test = folds(X[names], y)[0]
    codes, numbers = group_codes(X[names]), make_column_selector(dtype_include="number")
    encoder = make_column_transformer(
        (StandardScaler(), numbers), remainder=OneHotEncoder(sparse_output=False)
    )
    table = encoder.fit_transform(X)
    trees = HistGradientBoostingClassifier(max_iter=50, early_stopping=False, random_state=0)
    reduction = ExponentiatedGradient(trees, EqualizedOdds(difference_bound=0.01))
    contenders = {
        "IterativeSifting": (IterativeSifting(sensitive_columns=names, random_state=0), X, {}),
        "MLPClassifier": (MLPClassifier((64, 16), early_stopping=True, random_state=0), table, {}),
        "ExponentiatedGradient": (reduction, table, {"sensitive_features": codes[train]}),
    }
    rows = []
    for label, (model, data, given) in contenders.items():
        seconds = cpu_seconds(lambda: model.fit(rows_of(data, train), y[train], **given))[1]  # noqa: B023
        draws = (
            [{"random_state": seed} for seed in range(20)] if given else [{}]
        )  # one peer predicts at random
        predictions = [model.predict(rows_of(data, test), **draw) for draw in draws]
        gaps = [
            max_equalized_odds_difference(y[test], p, sensitive_features=codes[test]) for p in predictions
        ]
        accuracy = np.mean(np.equal(predictions, y[test]))
        rows.append({"": label, "accuracy": accuracy, "gap": np.mean(gaps), "fit (s)": seconds})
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
    IterativeSifting(max_iter=1).fit(np.eye(2).repeat(20, axis=0), np.arange(40) // 20, np.arange(40) % 2)
    sections = {section.__name__: section for section in (dial, census, others, speed, memory)}
    for name in sys.argv[1:] or list(sections)[:-1]:
        sections[name]()
