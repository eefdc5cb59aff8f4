"""How often the interval, ``confidence`` and ``certified_gap_`` are violated, on simulated populations."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import sklearn
from _protocols import mean_row, print_table, run_parts
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import FairClassifier, FairQuantizer, FairScoreClassifier, SUPProjector
from sklearn_fairsift.exceptions import FairsiftWarning, ToleranceError
from sklearn_fairsift.metrics import fairness_gap, impact_ratio

#: Low enough that a few dozen samples would show too many violations.
CONFIDENCE = 0.8
#: A model's gap on this many rows is taken as its true gap.
N_POPULATION = 200_000
N_SAMPLES = 20
#: Seed 0 draws the population, and seed 1 the rows of the frozen model.
SAMPLE_SEEDS = range(2, 2 + N_SAMPLES)
TOLERANCES = {
    "demographic parity, gap 0.1": {"constraint": "demographic_parity", "max_gap": 0.1},
    "equalized odds, gap 0.1": {"constraint": "equalized_odds", "max_gap": 0.1},
    "demographic parity, ratio 0.8": {"constraint": "demographic_parity", "min_ratio": 0.8},
}


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray

    def fit(self, model):
        return model.fit(self.X, self.y, sensitive_features=self.groups)


def three_features(n_rows, seed):
    """Two of three features follow the group, and so does the label."""
    rng = np.random.default_rng(seed)
    groups = rng.random(n_rows) < 0.6
    X = rng.normal(size=(n_rows, 3)) + np.outer(groups, [0, 1, 2])
    y = 1.5 * X[:, 0] + X[:, 1] + 0.5 * groups + rng.logistic(size=n_rows) > 1.2
    return Sample(X, y, groups)


def five_features(n_rows, seed, share, intercept):
    """Group 1 is lower in the first column, which predicts the label, and higher in the second."""
    rng = np.random.default_rng(seed)
    groups = rng.random(n_rows) < share
    X = rng.normal(size=(n_rows, 5)) + np.outer(groups, [-0.8, 1.5, 0, 0, 0])
    y = rng.random(n_rows) < expit(1.5 * X[:, 0] + X[:, 2] + intercept)
    return Sample(X, y, groups)


def true_gap(model, population, constraint="equalized_odds"):
    """The gap of the decisions, or of a score at its worst threshold."""
    X, y, groups = population
    if isinstance(model, FairClassifier):
        return fairness_gap(y, model.predict(X), sensitive_features=groups, constraint=constraint)
    scores = model.predict_proba(X)[:, 1]
    return max(ks_2samp(scores[rows & groups], scores[rows & ~groups]).statistic for rows in (y, ~y))


def interval_row(cls, n_rows, share=0.3, intercept=-0.5):
    population = five_features(N_POPULATION, 1000, share, intercept)
    runs = []
    for seed in range(N_SAMPLES):
        try:
            model = five_features(n_rows, seed, share, intercept).fit(
                cls(LogisticRegression(), random_state=seed)
            )
        except ToleranceError:
            continue
        truth = true_gap(model, population)
        low, high = model.gap_interval_
        runs.append(
            {
                "True gap": truth,
                "gap_": model.gap_,
                "Upper limit": high,
                "Covered": low <= truth <= high,
                "Accuracy": model.score(population.X, population.y),
            }
        )
    label = {"Model": cls.__name__, "Rows": n_rows, "Group's share": share}
    return label | {"Refused": N_SAMPLES - len(runs)} | mean_row(runs)


def intervals():
    rows = [
        interval_row(FairClassifier, 2000),
        interval_row(FairClassifier, 20_000),
        interval_row(FairScoreClassifier, 20_000),
        interval_row(FairScoreClassifier, 20_000, share=0.05, intercept=-2.5),
    ]
    print_table(f"Equalized odds at max_gap=0.03, means of {N_SAMPLES} fits", rows)


def violates(model, population):
    if model.min_ratio:
        ratio = impact_ratio(model.predict(population.X), sensitive_features=population.groups)
        return ratio < model.min_ratio
    return true_gap(model, population, model.constraint) > model.max_gap


def violations(model, population, seeds, n_rows):
    n_violated = 0
    accuracies = []
    for seed in seeds:
        try:
            three_features(n_rows, seed).fit(model.set_params(random_state=seed))
        except ValueError as error:
            if isinstance(error, ToleranceError) or "cannot show" in str(error):
                continue
            raise
        if violates(model, population):
            n_violated += 1
        accuracies.append(model.score(population.X, population.y))
    return {
        "Samples": len(seeds),
        "Refused": len(seeds) - len(accuracies),
        "Violated": n_violated,
        "Accuracy": np.mean(accuracies),
    }


def tolerances(n_rows=4000):
    """Without ``confidence`` nothing is promised, and half of the samples are drawn."""
    population = three_features(N_POPULATION, seed=0)
    X, y, _ = three_features(2000, seed=1)
    inner = FrozenEstimator(LogisticRegression().fit(X, y))
    rows = []
    for name, params in TOLERANCES.items():
        for confidence, seeds in {None: SAMPLE_SEEDS[: N_SAMPLES // 2], CONFIDENCE: SAMPLE_SEEDS}.items():
            model = FairClassifier(
                inner, group_estimator=LogisticRegression(), confidence=confidence, **params
            )
            label = {"Tolerance": name, "confidence": str(confidence)}
            rows.append(label | violations(model, population, seeds, n_rows))
    print_table(f"FairClassifier on {n_rows} rows", rows)


def total_variation(Z, groups):
    """The largest selection-rate gap of any model on the one-hot rows ``Z``."""
    outputs = pd.factorize(Z @ np.arange(1, Z.shape[1] + 1))[0]
    first, second = (np.bincount(outputs, members) / members.sum() for members in (groups, ~groups))
    return np.abs(first - second).sum() / 2


def certificates(n_rows=2000):
    population = three_features(N_POPULATION, seed=0)
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    quantizer = FairQuantizer(n_clusters=4, confidence=CONFIDENCE, random_state=0, **models)
    cases = {
        "nothing": (make_pipeline(quantizer), SAMPLE_SEEDS),
        "SUPProjector": (make_pipeline(SUPProjector(), quantizer), SAMPLE_SEEDS[: N_SAMPLES // 2]),
    }
    rows = []
    for name, (pipeline, seeds) in cases.items():
        runs = []
        for seed in seeds:
            with sklearn.config_context(enable_metadata_routing=True):
                three_features(n_rows, seed).fit(pipeline)
            truth = total_variation(pipeline.transform(population.X), population.groups)
            bound = pipeline[-1].certified_gap_
            runs.append({"Holds": truth <= bound, "True gap": truth, "certified_gap_": bound})
        rows.append({"After": name, "Samples": len(seeds), **mean_row(runs)})
    print_table(f"FairQuantizer on {n_rows} rows, confidence={CONFIDENCE}", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairsiftWarning)
    run_parts(__doc__, intervals, tolerances, certificates)
