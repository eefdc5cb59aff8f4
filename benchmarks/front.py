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
from _protocols import accuracy_and_gap, cpu_seconds, mean_row, print_table
from _tasks import acs_task, adult_task

from sklearn_fairsift import FairClassifier, IterativeSifting
from sklearn_fairsift.exceptions import ToleranceError

DOCS = Path(__file__).parents[1] / "docs"
TABLE = DOCS / "benchmarks" / "front.csv"
PICTURE = DOCS / "images" / "front.png"
MAX_GAPS = (0.1, 0.05, 0.03, 0.02, 0.01)
LAMBDAS = (0, 0.1, 0.3, 1, 3)
BOUNDS = (0.03, 0.01, 0.001)
ALPHAS = (0.3, 1, 3, 10)
#: ThresholdOptimizer has no tolerance for equalized odds. It decides this share of rows, the trees the rest.
SHARES = (0.5, 0.75, 1)
#: One draw of random predictions can have half the mean gap on Adult.
N_DRAWS = 20
#: The learning rate of ExponentiatedGradient's trees, with which 50 of them come close to the usual 100.
REDUCTION_RATE = {"Adult": 0.1, "ACSIncome": 0.2}
#: The number of trees that serves ThresholdOptimizer better on each test set.
THRESHOLD_TREES = {"Adult": 50, "ACSIncome": 100}
ADVERSARIAL_STEPS = {"Adult": 1000, "ACSIncome": 2500}


def run(task, fit, **settings):
    """Each tested row's probability of being predicted 1, and the mean CPU seconds of a fit."""
    groups = task.groups
    probabilities = []
    times = []
    for train, test in task.splits:
        predict, seconds = cpu_seconds(fit, task.X.iloc[train], task.y[train], groups[train], **settings)
        probabilities.append(predict(task.X.iloc[test], groups[test]))
        times.append(seconds)
    return np.concatenate(probabilities).astype(float), float(np.mean(times))


def fit_adjusted(X, y, groups, **params):
    """One fit gives every setting. One that is refused has NaN for its decisions."""
    model = FairClassifier(boosted_trees(), max_gap=max(MAX_GAPS), random_state=0, **params).fit(X, y)

    def predict(rows, gap):
        try:
            return model.with_tolerance(gap).predict(rows)
        except ToleranceError:
            return np.full(len(rows), np.nan)

    return lambda rows, _: np.column_stack([predict(rows, gap) for gap in MAX_GAPS])


def fit_sifting(X, y, groups, **params):
    model = IterativeSifting(random_state=0, **params).fit(X, y)
    return lambda rows, _: model.predict(rows)


def score(y, groups, probabilities):
    """Mean accuracy and gap over draws of the predictions, which differ only for a randomised method."""
    if np.isnan(probabilities).any():
        return {"accuracy": "", "gap": ""}
    rng = np.random.default_rng(0)
    n_draws = 1 if np.isin(probabilities, [0, 1]).all() else N_DRAWS
    draws = [(rng.random(len(y)) < probabilities).astype(int) for _ in range(n_draws)]
    means = mean_row([accuracy_and_gap(y, draw, groups) for draw in draws])
    return {name: f"{mean:.3f}" for name, mean in means.items()}


def adjusted_runs(task):
    """The method, its setting, the probabilities and the seconds of each run."""
    for method, filter_input in {GIVEN: False, BLIND: True}.items():
        decisions, seconds = run(
            task, fit_adjusted, sensitive_columns=task.sensitive, filter_input=filter_input
        )
        for gap, column in zip(MAX_GAPS, decisions.T, strict=True):
            yield method, f"max_gap {gap}", column, seconds


def sifting_runs(task):
    # The first fit in a process also imports parts of torch, which should not be timed.
    IterativeSifting(max_iter=0).fit(np.eye(4), [0, 0, 1, 1], sensitive_features=[0, 1, 0, 1])
    for method, filter_input in {SIFTING: False, FILTERED: True}.items():
        params = {"sensitive_columns": task.sensitive, "filter_input": filter_input}
        for weight in LAMBDAS:
            yield method, f"lambda {weight}", *run(task, fit_sifting, lambda_sift=weight, **params)


def peer_runs(task):
    yield TREES, "100 trees", *run(task, fit_trees, n_trees=100)
    rate = REDUCTION_RATE[task.name]
    for bound in BOUNDS:
        yield REDUCTION, f"bound {bound}", *run(task, fit_reduction, bound=bound, learning_rate=rate)
    plain, _ = run(task, fit_trees, n_trees=THRESHOLD_TREES[task.name])
    thresholded, seconds = run(task, fit_thresholds, n_trees=THRESHOLD_TREES[task.name])
    for share in SHARES:
        yield THRESHOLDS, f"{share:.0%} of rows", share * thresholded + (1 - share) * plain, seconds
    steps = ADVERSARIAL_STEPS[task.name]
    for alpha in ALPHAS:
        yield ADVERSARIAL, f"alpha {alpha}", *run(task, fit_adversarial, alpha=alpha, steps=steps)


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
        y = task.y[task.tested]
        groups = task.groups[task.tested]
        for name in refitted:
            for method, setting, probabilities, seconds in RUNS[name](task):
                figures = score(y, groups, probabilities) | {"fit (s)": f"{seconds:.1f}"}
                row = rows.setdefault((method, setting), {"Method": method, "Setting": setting})
                row.update({f"{task.name}: {figure}": value for figure, value in figures.items()})
    table = pd.DataFrame(rows.values())
    table.to_csv(TABLE, index=False)
    print_table("Accuracy against gap", table.to_dict("records"))
    draw(pd.read_csv(TABLE), PICTURE)


if __name__ == "__main__":
    main()
