"""The model of the group given the features, which stands in wherever a row's group is not known."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._data import UNKNOWN, Codes, Floats, Mask, capped_sample, row_slices
from ._folds import deal_folds

Matrix = Floats | sparse.csr_array

#: More rows than this hardly improve a linear model's probabilities.
MAX_GROUP_MODEL_ROWS = 5000
#: Inverse strengths of the ridge penalty, which are tried in this order until the held-out log-loss rises.
C_GRID = (1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
N_FOLDS = 4


def infer_groups(
    features: Callable[[Codes], Matrix], groups: Codes, weights: Floats, cv_groups: Codes, n_groups: int
) -> Floats:
    """Each row's probability of each group: one-hot where it is known, and otherwise the group model's.

    ``features`` gives the rows at some positions. The model learns from the known rows that have weight.
    Where their features say nothing of the group, every unknown row gets the same probabilities.
    """
    known = np.flatnonzero((groups != UNKNOWN) & (weights > 0))
    if len(np.unique(groups[known])) < 2:
        raise ValueError(
            "The rows whose group is known, and whose weight is not 0, must come from at least two groups."
        )
    train = np.sort(known[capped_sample(groups[known], MAX_GROUP_MODEL_ROWS, np.random.default_rng(0))])
    # The subsample keeps the small groups whole, so each group is weighted back to its share.
    totals = np.bincount(groups[known], weights[known])[groups[train]]
    sampled_totals = np.bincount(groups[train], weights[train])[groups[train]]
    X = features(train)
    model = fit_linear_group_model(
        X, groups[train], weights[train] * totals / sampled_totals, cv_groups[train]
    )

    probabilities = (groups[:, None] == np.arange(n_groups)).astype(np.float64)
    unknown = np.flatnonzero(groups == UNKNOWN)
    for part in row_slices(len(unknown), X.size // len(train) + n_groups):
        probabilities[np.ix_(unknown[part], model.classes_)] = model.predict_proba(features(unknown[part]))
    return probabilities


def fit_linear_group_model(X: Matrix, groups: Codes, weights: Floats, cv_groups: Codes) -> LogisticRegression:
    """A logistic regression whose ridge penalty is chosen by cross-validation."""
    n_folds = min(N_FOLDS, len(np.unique(cv_groups)))
    folds = deal_folds(groups, cv_groups, n_folds, np.random.default_rng(0))
    best_C = C_GRID[0]
    best_loss = np.inf
    for C in C_GRID:
        loss = sum(_held_out_loss(X, groups, weights, folds == fold, C) for fold in range(n_folds))
        if loss >= best_loss:
            break
        best_C = C
        best_loss = loss
    return fit_logistic(X, groups, weights, best_C)


def fit_logistic(X: Matrix, groups: Codes, weights: Floats, C: float) -> LogisticRegression:
    """A logistic regression of the groups. Only the proportions of the weights matter."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LogisticRegression(C=C).fit(X, groups, weights / weights.mean())


def _held_out_loss(X: Matrix, groups: Codes, weights: Floats, is_held: Mask, C: float) -> float:
    """The weighted log-loss of the held-out rows whose group the other rows have."""
    if len(np.unique(groups[~is_held])) < 2:
        return 0.0
    model = fit_logistic(X[~is_held], groups[~is_held], weights[~is_held], C)
    is_own = groups[is_held, None] == model.classes_
    log_probabilities = np.log(model.predict_proba(X[is_held]).clip(np.finfo(np.float32).tiny))
    return float(-weights[is_held] @ (log_probabilities * is_own).sum(axis=1))
