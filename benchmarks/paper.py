"""The experiments of the IterativeSifting paper, with ``from_paper()``. Name sections to run only those."""

import sys
import warnings

import numpy as np
import pandas as pd
from _protocols import leakage, print_table
from _tasks import acs_task, adult_task
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer
from sklearn_fairsift.exceptions import FairsiftWarning
from sklearn_fairsift.metrics import max_equalized_odds_difference

#: The settings were chosen with other seeds, and on other folds.
SEEDS = range(10)
#: The stronger ``lambda_sift`` that is also tried on ACSIncome.
STRONG_LAMBDA = 3
STAGES = {"Before": {"max_iter": 0}, "After": {}, "Ordinary network": {"lambda_sift": 0}}


def fitted(task, train, seed, **params):
    model = IterativeSifting.from_paper(sensitive_columns=task.sensitive, random_state=seed, **params)
    return model.fit(task.X.iloc[train], task.y[train])


def figures(task, rows, predicted):
    gap = max_equalized_odds_difference(task.y[rows], predicted, sensitive_features=task.groups[rows])
    return {"accuracy": np.mean(predicted == task.y[rows]), "gap": gap}


def over_seeds(task, seeds, **params):
    """The figures of the pooled test rows, and the rounds of the fits: each one's mean and range."""
    runs = []
    rounds = []
    for seed in seeds:
        predicted = []
        for train, test in task.splits:
            model = fitted(task, train, seed, **params)
            predicted.append(model.predict(task.X.iloc[test]))
            rounds.append(model.n_iter_)
        runs.append(figures(task, task.tested, np.concatenate(predicted)))
    spreads = {
        name: f"{v.mean():.3f} ({v.min():.3f} to {v.max():.3f})" for name, v in pd.DataFrame(runs).items()
    }
    return {
        "seeds": len(runs),
        **spreads,
        "rounds": f"{np.mean(rounds):.0f} ({min(rounds)} to {max(rounds)})",
    }


def adult():
    """Figure 6: the gap before and after sifting."""
    task = adult_task()
    for stage, params in STAGES.items():
        seeds = SEEDS[:3] if "lambda_sift" in params else SEEDS
        print_table("Adult", [{"": stage, **over_seeds(task, seeds, **params)}])


def census():
    """Table 1, with sex and race among the inputs and without them, and with a stronger sifting loss."""
    task, strong = acs_task(), {"lambda_sift": STRONG_LAMBDA}
    for is_filtered in (False, True):
        for stage, params in (STAGES | {f"After, lambda_sift={STRONG_LAMBDA}": strong}).items():
            row = over_seeds(task, SEEDS[:2], filter_input=is_filtered, **params)
            print_table("ACSIncome", [{"filter_input": is_filtered, "": stage, **row}])


def variants():
    """Figures 5, 7 and 8 on Adult's first fold: the variants, and two erasers on the unsifted embedding."""
    task = adult_task()
    (train, test), y, groups = task.splits[0], task.y, task.groups
    settings = {
        "Original, before": {"max_iter": 0},
        "Original, after": {},
        "Filtered Input, before": {"filter_input": True, "max_iter": 0},
        "Filtered Input, after": {"filter_input": True},
        "Unconstrained, after": {"train_head": False},
        "Ordinary network": {"lambda_sift": 0},
        "Eight columns, before": {"n_components": 8, "max_iter": 0},
        "Eight columns, after": {"n_components": 8},
    }
    rows, embeddings = [], {}

    def add(name, predicted, Z):
        rows.append(
            {"": name, **figures(task, test, predicted), "leakage": leakage(Z, groups, y, train, test)}
        )

    for name, params in settings.items():
        model = fitted(task, train, 0, **params)
        embeddings[name] = model.transform(task.X)
        add(name, model.predict(task.X.iloc[test]), embeddings[name])
    erasers = {
        "SAE": SAENeutralizer(n_neutralized=1, keep_residual=False, guidance=0, random_state=0),
        "EAR": EARTransformer(auxiliary="linear", random_state=0),
    }
    before = embeddings["Eight columns, before"]
    for name, eraser in erasers.items():
        Z = eraser.fit(before[train], sensitive_features=task.X[task.sensitive].iloc[train]).transform(before)
        head = make_pipeline(StandardScaler(), LogisticRegression()).fit(Z[train], y[train])
        add(f"Eight columns, {name}", head.predict(Z[test]), Z)
    print_table("Variants and baselines", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairsiftWarning)  # Unconstrained collapses, which its accuracy shows
    sections = {section.__name__: section for section in (adult, census, variants)}
    for name in sys.argv[1:] or sections:
        sections[name]()
