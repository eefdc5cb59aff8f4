"""Accuracy against gap, for IterativeSifting and fairlearn's mitigators, on Adult and ACSIncome.

It writes the README's picture. The peers' predictions are kept on disk, so a second run fits only ours.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from _front_peers import fit_adversarial, fit_reduction, fit_thresholds, fit_trees
from _front_plot import ADVERSARIAL, FILTERED, REDUCTION, SIFTING, THRESHOLDS, TREES, draw
from _front_runs import run, run_or_recall
from _protocols import print_table
from _tasks import acs_task, adult_task

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.metrics import max_equalized_odds_difference

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "front.png"
LAMBDAS = (0, 0.1, 0.3, 1, 3)
BOUNDS = (0.03, 0.01, 0.001)
ALPHAS = (0.3, 1, 3, 10)
#: ThresholdOptimizer has no dial for equalized odds. It decides this share of the rows, the trees the rest.
SHARES = (0.5, 0.75, 1)
DRAWS = 20
#: The learning rate of ExponentiatedGradient's trees, ThresholdOptimizer's tree count, the adversarial steps.
PEER_SETTINGS = {"Adult": (0.1, 50, 1000), "ACSIncome": (0.2, 100, 2500)}


def fit_sifting(X, y, groups, **params):
    model = IterativeSifting(random_state=0, **params).fit(X, y)
    return lambda rows, _: model.predict(rows)


def score(y, groups, chances):
    """Mean accuracy and gap over draws of the predictions, which differ only for a randomised method."""
    rng = np.random.default_rng(0)
    is_random = ((chances > 0) & (chances < 1)).any()
    draws = [(rng.random(len(y)) < chances).astype(int) for _ in range(DRAWS if is_random else 1)]
    gaps = [max_equalized_odds_difference(y, draw, sensitive_features=groups) for draw in draws]
    return {"Accuracy": np.mean([draw == y for draw in draws]).round(3), "Gap": np.mean(gaps).round(3)}


def peer_runs(task, fresh):
    """The method, its setting, the chances and the seconds of each run."""
    recall = partial(run_or_recall, task, fresh=fresh)
    reduction_rate, n_trees, adversarial_steps = PEER_SETTINGS[task.name]
    yield TREES, "100 trees", *recall(fit_trees, n_trees=100)
    for bound in BOUNDS:
        yield REDUCTION, f"bound {bound}", *recall(fit_reduction, bound=bound, learning_rate=reduction_rate)
    plain, _ = recall(fit_trees, n_trees=n_trees)
    thresholded, seconds = recall(fit_thresholds, n_trees=n_trees)
    for share in SHARES:
        yield THRESHOLDS, f"{share:.0%} of rows", share * thresholded + (1 - share) * plain, seconds
    for alpha in ALPHAS:
        yield ADVERSARIAL, f"alpha {alpha}", *recall(fit_adversarial, alpha=alpha, steps=adversarial_steps)


def our_runs(task):
    for method in (SIFTING, FILTERED):
        params = {"sensitive_columns": task.sensitive, "filter_input": method == FILTERED}
        for dial in LAMBDAS:
            yield method, f"lambda {dial}", *run(task, fit_sifting, lambda_sift=dial, **params)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="fit the peers again, whatever is on disk")
    fresh = parser.parse_args().fresh
    IterativeSifting(max_iter=0).fit(np.eye(4), [0, 0, 1, 1], [0, 1, 0, 1])  # torch loads more on first use

    tables = {}
    for task in (adult_task(), acs_task()):
        y, groups = task.y[task.tested], task.groups[task.tested]
        runs = [*our_runs(task), *peer_runs(task, fresh)]
        tables[task.name] = [
            {"Method": method, "Setting": setting, **score(y, groups, chances), "Fit (s)": round(seconds, 1)}
            for method, setting, chances, seconds in runs
        ]
        print_table(task.name, tables[task.name])
    draw(tables, PICTURE)


if __name__ == "__main__":
    main()
