"""Accuracy against gap, for our classifiers and fairlearn's mitigators, on Adult and ACSIncome.

It refits the methods that you name, updates their rows in the manual's table, and redraws the README's
picture.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _front_peers import boosted_trees, fit_adversarial, fit_reduction, fit_thresholds, fit_trees
from _front_plot import ADVERSARIAL, BLIND, FILTERED, GIVEN, REDUCTION, SIFTING, THRESHOLDS, TREES, draw
from _protocols import cpu_seconds, print_table
from _tasks import acs_task, adult_task

from sklearn_fairsift import FairClassifier, IterativeSifting
from sklearn_fairsift.exceptions import ToleranceError
from sklearn_fairsift.metrics import max_equalized_odds_difference

DOCS = Path(__file__).parents[1] / "docs"
TABLE, PICTURE = DOCS / "benchmarks" / "front.csv", DOCS / "images" / "front.png"
MAX_GAPS = (0.1, 0.05, 0.03, 0.02, 0.01)
LAMBDAS = (0, 0.1, 0.3, 1, 3)
BOUNDS = (0.03, 0.01, 0.001)
ALPHAS = (0.3, 1, 3, 10)
#: ThresholdOptimizer has no dial for equalized odds. It decides this share of the rows, the trees the rest.
SHARES = (0.5, 0.75, 1)
DRAWS = 20
#: The learning rate of ExponentiatedGradient's trees, ThresholdOptimizer's tree count, the adversarial steps.
PEER_SETTINGS = {"Adult": (0.1, 50, 1000), "ACSIncome": (0.2, 100, 2500)}


def run(task, fit, **settings):
    """Each tested row's chance of being predicted 1, and the mean CPU seconds of a fit."""
    X, y, groups = task.X, task.y, task.groups
    chances, seconds = [], []
    for train, test in task.splits:
        predict, spent = cpu_seconds(lambda rows=train: fit(X.iloc[rows], y[rows], groups[rows], **settings))
        chances.append(predict(X.iloc[test], groups[test]))
        seconds.append(spent)
    return np.concatenate(chances).astype(float), float(np.mean(seconds))


def fit_adjusted(X, y, groups, **params):
    """One fit gives every setting. One that is refused has NaN for its decisions."""
    model = FairClassifier(boosted_trees(), max_gap=MAX_GAPS[0], random_state=0, **params).fit(X, y)

    def predict(rows, gap):
        try:
            return model.with_tolerance(gap).predict(rows)
        except ToleranceError:
            return np.full(len(rows), np.nan)

    return lambda rows, _: np.column_stack([predict(rows, gap) for gap in MAX_GAPS])


def fit_sifting(X, y, groups, **params):
    model = IterativeSifting(random_state=0, **params).fit(X, y)
    return lambda rows, _: model.predict(rows)


def score(y, groups, chances):
    """Mean accuracy and gap over draws of the predictions, which differ only for a randomised method."""
    if np.isnan(chances).any():
        return "", ""
    rng = np.random.default_rng(0)
    is_random = ((chances > 0) & (chances < 1)).any()
    draws = [(rng.random(len(y)) < chances).astype(int) for _ in range(DRAWS if is_random else 1)]
    gaps = [max_equalized_odds_difference(y, draw, sensitive_features=groups) for draw in draws]
    return f"{np.mean([draw == y for draw in draws]):.3f}", f"{np.mean(gaps):.3f}"


def adjusted_runs(task):
    """The method, its setting, the chances and the seconds of each run."""
    for method in (GIVEN, BLIND):
        chances, seconds = run(
            task, fit_adjusted, sensitive_columns=task.sensitive, filter_input=method == BLIND
        )
        for gap, column in zip(MAX_GAPS, chances.T, strict=True):
            yield method, f"max_gap {gap}", column, seconds


def sifting_runs(task):
    IterativeSifting(max_iter=0).fit(
        np.eye(4), [0, 0, 1, 1], sensitive_features=[0, 1, 0, 1]
    )  # torch loads more on first use
    for method in (SIFTING, FILTERED):
        params = {"sensitive_columns": task.sensitive, "filter_input": method == FILTERED}
        for dial in LAMBDAS:
            yield method, f"lambda {dial}", *run(task, fit_sifting, lambda_sift=dial, **params)


def peer_runs(task):
    reduction_rate, n_trees, adversarial_steps = PEER_SETTINGS[task.name]
    yield TREES, "100 trees", *run(task, fit_trees, n_trees=100)
    for bound in BOUNDS:
        yield (
            REDUCTION,
            f"bound {bound}",
            *run(task, fit_reduction, bound=bound, learning_rate=reduction_rate),
        )
    plain, _ = run(task, fit_trees, n_trees=n_trees)
    thresholded, seconds = run(task, fit_thresholds, n_trees=n_trees)
    for share in SHARES:
        yield THRESHOLDS, f"{share:.0%} of rows", share * thresholded + (1 - share) * plain, seconds
    for alpha in ALPHAS:
        yield ADVERSARIAL, f"alpha {alpha}", *run(task, fit_adversarial, alpha=alpha, steps=adversarial_steps)


RUNS = {"FairClassifier": adjusted_runs, "IterativeSifting": sifting_runs, "peers": peer_runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--refit", nargs="*", choices=RUNS, default=list(RUNS), help="name none to only redraw"
    )
    refitted = parser.parse_args().refit

    table = pd.read_csv(TABLE, dtype=str)
    rows = {(row["Method"], row["Setting"]): row for row in table.to_dict("records")}
    for task in (adult_task(), acs_task()):
        y, groups = task.y[task.tested], task.groups[task.tested]
        columns = [f"{task.name}: {measure}" for measure in ("accuracy", "gap", "fit (s)")]
        for name in refitted:
            for method, setting, chances, seconds in RUNS[name](task):
                row = rows.setdefault((method, setting), {"Method": method, "Setting": setting})
                row.update(zip(columns, (*score(y, groups, chances), f"{seconds:.1f}"), strict=True))
    table = pd.DataFrame(rows.values())
    table.to_csv(TABLE, index=False)
    print_table("Accuracy against gap", table.to_dict("records"))
    draw(pd.read_csv(TABLE), PICTURE)


if __name__ == "__main__":
    main()
