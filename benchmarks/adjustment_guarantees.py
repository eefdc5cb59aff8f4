"""How often the interval, ``confidence`` and ``certified_gap_`` are violated, on simulated populations."""

import argparse
import warnings

import numpy as np
import pandas as pd
import sklearn
from _protocols import print_table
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
CASES = {
    "demographic parity, gap 0.1": {"constraint": "demographic_parity", "max_gap": 0.1},
    "equalized odds, gap 0.1": {"constraint": "equalized_odds", "max_gap": 0.1},
    "demographic parity, ratio 0.8": {"constraint": "demographic_parity", "min_ratio": 0.8},
}


def draw(n_rows, seed):
    """Two of three features follow the group, and so does the label."""
    rng = np.random.default_rng(seed)
    groups = rng.random(n_rows) < 0.6
    X = rng.normal(size=(n_rows, 3)) + np.outer(groups, [0, 1, 2])
    return X, 1.5 * X[:, 0] + X[:, 1] + 0.5 * groups + rng.logistic(size=n_rows) > 1.2, groups


def known_truth(n_rows, seed, share=0.3, intercept=-0.5):
    """Group 1 is lower in the first column, which predicts the label, and higher in the second."""
    rng = np.random.default_rng(seed)
    groups = rng.random(n_rows) < share
    X = rng.normal(size=(n_rows, 5)) + np.outer(groups, [-0.8, 1.5, 0, 0, 0])
    return X, rng.random(n_rows) < expit(1.5 * X[:, 0] + X[:, 2] + intercept), groups


def true_gap(model, X, y, groups):
    """The gap of the decisions, or of a score at its worst threshold."""
    if isinstance(model, FairClassifier):
        return fairness_gap(y, model.predict(X), sensitive_features=groups)
    scores = model.predict_proba(X)[:, 1]
    return max(ks_2samp(scores[own & groups], scores[own & ~groups]).statistic for own in (y, ~y))


def intervals(n_samples):
    rows, rare = [], {"share": 0.05, "intercept": -2.5}
    cases = [
        ("decisions", 2000, {}),
        ("decisions", 20_000, {}),
        ("scores", 20_000, {}),
        ("scores", 20_000, rare),
    ]
    for output, n_rows, options in cases:
        population, found = known_truth(200_000, seed=1000, **options), []
        make = FairClassifier if output == "decisions" else FairScoreClassifier
        for seed in range(n_samples):
            X, y, groups = known_truth(n_rows, seed, **options)
            try:
                model = make(LogisticRegression(), random_state=seed).fit(X, y, sensitive_features=groups)
            except ToleranceError:
                continue
            true, (low, high) = true_gap(model, *population), model.gap_interval_
            found.append((true, model.gap_, high, low <= true <= high, model.score(*population[:2])))
        names = "True gap", "gap_", "Upper limit", "Covered", "Accuracy"
        case = {
            "Output": output + ", rare" * bool(options),
            "Rows": n_rows,
            "Refused": n_samples - len(found),
        }
        rows.append(case | dict(zip(names, np.mean(found, axis=0), strict=True)))
    print_table(f"Equalized odds at max_gap=0.03, means of {n_samples} fits", rows)


def tolerances(population, n_samples):
    X, y, groups = population
    inner, rows = FrozenEstimator(LogisticRegression().fit(*draw(2000, seed=1)[:2])), []
    for name, params in CASES.items():
        for confidence, count in ((None, n_samples // 2), (CONFIDENCE, n_samples)):
            model = FairClassifier(
                inner, group_estimator=LogisticRegression(), confidence=confidence, **params
            )
            outside, accuracies = [], []
            for seed in range(2, 2 + count):
                rows_X, rows_y, rows_groups = draw(4000, seed)
                try:
                    model.set_params(random_state=seed).fit(rows_X, rows_y, sensitive_features=rows_groups)
                except ValueError as error:
                    if not isinstance(error, ToleranceError) and "cannot show" not in str(error):
                        raise
                    continue
                predicted = model.predict(X)
                accuracies.append(np.mean(predicted == y))
                if model.min_ratio:
                    outside.append(impact_ratio(predicted, sensitive_features=groups) < model.min_ratio)
                else:
                    gap = fairness_gap(y, predicted, sensitive_features=groups, constraint=model.constraint)
                    outside.append(gap > model.max_gap)
            counts = {"Samples": count, "Refused": count - len(outside), "Violated": sum(outside)}
            rows.append(
                {"Tolerance": name, "confidence": str(confidence), **counts, "Accuracy": np.mean(accuracies)}
            )
    print_table("FairClassifier on 4,000 rows", rows)


def worst_gap(Z, groups):
    """The largest selection-rate gap of any model on ``Z``: the total-variation distance."""
    outputs = pd.factorize(Z @ np.arange(1, Z.shape[1] + 1))[0]
    first, second = (np.bincount(outputs, members) / members.sum() for members in (groups, ~groups))
    return np.abs(first - second).sum() / 2


def certificates(population, n_samples):
    (X, _, groups), rows = population, []
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    quantizer = FairQuantizer(n_clusters=4, confidence=CONFIDENCE, random_state=0, **models)
    steps = {
        "nothing": ([], n_samples),
        "SUPProjector": ([SUPProjector()], n_samples // 2),
    }
    for name, (before, count) in steps.items():
        results = []
        for seed in range(2, 2 + count):
            rows_X, rows_y, rows_groups = draw(2000, seed)
            with sklearn.config_context(enable_metadata_routing=True):
                pipeline = make_pipeline(*before, quantizer).fit(
                    rows_X, rows_y, sensitive_features=rows_groups
                )
            results.append((worst_gap(pipeline.transform(X), groups), pipeline[-1].certified_gap_))
        true, bound = np.transpose(results)
        counts = {"Samples": count, "Violated": int((true > bound).sum())}
        rows.append({"After": name, **counts, "Mean true gap": true.mean(), "Mean bound": bound.mean()})
    print_table(f"FairQuantizer on 2,000 rows, confidence={CONFIDENCE}", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["intervals", "confidence", "certificates"])
    parser.add_argument("--samples", type=int, default=20, help="samples drawn for each guarantee")
    arguments, population = parser.parse_args(), draw(200_000, seed=0)
    warnings.simplefilter("ignore", FairsiftWarning)
    if "intervals" in arguments.parts:
        intervals(arguments.samples)
    if "confidence" in arguments.parts:
        tolerances(population, arguments.samples)
    if "certificates" in arguments.parts:
        certificates(population, arguments.samples)
