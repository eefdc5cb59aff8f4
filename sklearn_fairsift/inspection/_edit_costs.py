"""What an eraser's edit costs: in distance, in nearest neighbours, and in a task's accuracy."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from .._data import Codes, Floats, Sample, row_slices
from .._learning._folds import deal_folds
from .._learning._probe_views import standardize

#: A page of search results holds about this many rows.
N_NEIGHBORS = 10
#: The task's accuracy is tested on every row, so more folds would only add training rows.
N_TASK_FOLDS = 3


class TaskAccuracy(NamedTuple):
    before: float | None = None
    after: float | None = None
    majority_rate: float | None = None


def distortion(before: Floats, after: Floats, weights: Floats) -> float:
    """The mean squared change over the total variance."""
    if before.shape != after.shape or not np.ptp(before, axis=0).any():
        return np.nan
    variance = weights @ np.square(before - np.average(before, axis=0, weights=weights)).sum(axis=1)
    return float(weights @ np.square(after - before).sum(axis=1) / variance)


def neighbors_kept(before: Floats, after: Floats, weights: Floats) -> float:
    """The mean share of a row's nearest rows that are still so after the edit."""
    is_kept = (_nearest_by_cosine(before)[:, :, None] == _nearest_by_cosine(after)[:, None, :]).any(axis=2)
    return float(np.average(is_kept.mean(axis=1), weights=weights))


def _nearest_by_cosine(Z: Floats) -> Codes:
    """Each row's nearest other rows, in no order. ``NearestNeighbors`` takes twice as long for cosines."""
    unit = normalize(Z)
    nearest = np.empty((len(Z), N_NEIGHBORS), dtype=np.intp)
    for rows in row_slices(len(Z), len(Z)):
        distances = -unit[rows] @ unit.T
        np.fill_diagonal(distances[:, rows], np.inf)
        nearest[rows] = np.argpartition(distances, N_NEIGHBORS - 1, axis=1)[:, :N_NEIGHBORS]
    return nearest


def task_accuracy(before: Floats, after: Floats, sample: Sample, rng: np.random.Generator) -> TaskAccuracy:
    """A logistic regression's cross-validated accuracy on each embedding, and that of the commonest class."""
    labels = sample.labels
    weights = sample.row_weights / sample.row_weights.mean()
    folds = deal_folds(labels, sample.cv_groups, N_TASK_FOLDS, rng)
    tests = [folds == fold for fold in range(N_TASK_FOLDS)]
    if any(np.ptp(labels[~test]) == 0 for test in tests):
        raise ValueError("y needs two classes with several rows each. Leave it out if there is no task.")

    def cross_validated(embedding: Floats) -> float:
        # A constant embedding leaves no column, so one of zeros is added.
        Z = np.pad(standardize(embedding).astype(np.float32), ((0, 0), (0, 1)))
        model = LogisticRegression(C=0.1, max_iter=200)
        predicted = np.empty_like(labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for test in tests:
                predicted[test] = model.fit(Z[~test], labels[~test], weights[~test]).predict(Z[test])
        return float(np.average(predicted == labels, weights=weights))

    majority_rate = float(np.bincount(labels, weights).max() / weights.sum())
    return TaskAccuracy(cross_validated(before), cross_validated(after), majority_rate)
