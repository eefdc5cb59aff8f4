"""How often the audit's 95% interval holds the true gap, beside a percentile bootstrap."""

import numpy as np
import pandas as pd
from _protocols import print_table

from sklearn_fairsift import audit_predictions

#: With this many samples, a coverage near 95% has a standard error of 0.007.
N_SAMPLES = 1000
#: An audit of a hundred groups or more is slower, and gets fewer samples.
N_SAMPLES_OF_MANY_GROUPS = 200
N_RESAMPLES = 200
#: The negatives and the positives in four groups of very different sizes.
UNEQUAL = [[628, 39], [3500, 490], [630, 150], [4730, 2210]]


def binary(tpr, fpr):
    """Each group's confusion matrix, with a row of shares for each true class."""
    tpr, fpr = np.broadcast_arrays(tpr, fpr)
    return np.moveaxis([[1 - fpr, fpr], [1 - tpr, tpr]], -1, 0)


def multiclass(recalls, n_classes):
    right = np.eye(n_classes)
    return np.array([recall * right + (1 - recall) * (1 - right) / (n_classes - 1) for recall in recalls])


def scenarios():
    """Names, the rows in each (group, class) cell, and the true confusion matrices."""
    uneven = np.maximum(1, 2000 / np.arange(1, 201)[:, None] ** 1.3 * [1, 0.3]).astype(int)
    tiny = [[900, 300], [400, 60], [40, 5], [12, 2], [6, 1]] * 2
    yield "2 groups, cells of 500", [[500, 500]] * 2, binary([0.7, 0.7], 0.1)
    yield "2 groups, cells of 500", [[500, 500]] * 2, binary([0.7, 0.6], 0.1)
    yield "2 groups, cells of 15", [[15, 15]] * 2, binary([0.5, 0.5], 0.3)
    yield "2 groups, cells of 15", [[15, 15]] * 2, binary([0.97, 0.4], 0.02)
    yield "4 groups, cells of 39 to 4,730", UNEQUAL, binary([0.6] * 4, 0.06)
    yield "4 groups, cells of 39 to 4,730", UNEQUAL, binary([0.6, 0.58, 0.6, 0.62], 0.06)
    yield "4 groups, cells of 39 to 4,730", UNEQUAL, binary([0.45, 0.55, 0.6, 0.66], [0.02, 0.02, 0.05, 0.1])
    yield "10 groups, cells of 1 to 900", tiny, binary([0.9] * 10, 0.02)
    yield "10 groups, cells of 1 to 900", tiny, binary([0.9] * 5 + [0.7] * 5, 0.02)
    yield "200 groups, cells of 1 to 2,000", uneven, binary([0.8] * 200, 0.05)
    yield "200 groups, cells of 50", [[50, 50]] * 200, binary([0.8] * 200, 0.05)
    yield "200 groups, cells of 50", [[50, 50]] * 200, binary([0.9, 0.4] * 100, 0.05)
    yield "5 classes, 4 groups, cells of 60", [[60] * 5] * 4, multiclass([0.8] * 4, 5)
    yield "5 classes, 4 groups, cells of 60", [[60] * 5] * 4, multiclass([0.9, 0.8, 0.8, 0.6], 5)


def gap_of_counts(counts):
    """The gap of confusion counts of shape (..., groups, true class, predicted class)."""
    hits = np.diagonal(counts, axis1=-2, axis2=-1)
    positives = counts.sum(axis=-1)
    negatives = positives.sum(axis=-1, keepdims=True) - positives
    tpr = hits / positives
    fpr = (counts.sum(axis=-2) - hits) / negatives
    return np.maximum(np.ptp(tpr, axis=-2), np.ptp(fpr, axis=-2)).max(axis=-1)


def simulate(sizes, shares, rng):
    """The audit's interval and the bootstrap's, on one sample."""
    counts = rng.multinomial(sizes, shares)
    groups, y, predicted = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
    low, high = audit_predictions(y, predicted, sensitive_features=groups, random_state=0).gap_interval
    resampled = rng.multinomial(sizes, counts / sizes[..., None], size=(N_RESAMPLES, *sizes.shape))
    bootstrap_low, bootstrap_high = np.quantile(gap_of_counts(resampled), [0.025, 0.975])
    return {"low": low, "high": high, "bootstrap_low": bootstrap_low, "bootstrap_high": bootstrap_high}


def main():
    rng = np.random.default_rng(0)
    rows = []
    for name, sizes, shares in scenarios():
        sizes = np.array(sizes)
        truth = gap_of_counts(sizes[..., None] * shares).round(12)
        n_samples = N_SAMPLES if len(sizes) < 100 else N_SAMPLES_OF_MANY_GROUPS
        runs = pd.DataFrame([simulate(sizes, shares, rng) for _ in range(n_samples)])
        rows.append(
            {
                "Cells": name,
                "True gap": truth,
                "Coverage": np.mean((runs.low <= truth) & (truth <= runs.high)),
                "Median width": np.median(runs.high - runs.low),
                "Gap found": np.mean(runs.low > 0),
                "Bootstrap coverage": np.mean((runs.bootstrap_low <= truth) & (truth <= runs.bootstrap_high)),
            }
        )
    print_table("Coverage of 95% intervals", rows)


if __name__ == "__main__":
    main()
