"""The model of the group given the features: linear on wide or sparse rows, and trees on tables.

It stands in wherever a row's group is not known: for unknown groups in ``fit``, for every row in an
adjuster's ``predict``, and in the search for proxies.
"""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._data import UNKNOWN, Codes, Floats, Mask, capped_sample, row_slices
from ._folds import deal_folds
from ._trees import ROWS_PER_PENALTY, boosted_trees

Matrix: TypeAlias = Floats | sparse.csr_array

#: More rows than this hardly improve the probabilities of unknown groups.
MAX_GROUP_MODEL_ROWS = 5000
#: Inverse strengths of the ridge penalty, which are tried in this order until the held-out log-loss rises.
C_GRID = (1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
N_FOLDS = 4
#: Wider rows are embeddings, on which trees are slow and no better than a linear model.
MAX_TREE_COLUMNS = 64

#: Boosting grows a tree for each group at each step, so the trees are few and small.
N_TREES = 20
MAX_LEAVES = 15
#: The sum of the trees' learning rates.
TOTAL_RATE = 8.0
#: An adjuster would take the trees' noise for a way to move the groups' rates, so they are strongly
#: regularised.
MAX_L2_PENALTY = 20.0
FEATURE_SHARE = 0.4
#: With more groups than this, boosting is too slow, and one forest serves them all.
MAX_BOOSTED_GROUPS = 12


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
    model = _fit_best(X, groups[train], weights[train] * totals / sampled_totals, cv_groups[train])

    probabilities = (groups[:, None] == np.arange(n_groups)).astype(np.float64)
    unknown = np.flatnonzero(groups == UNKNOWN)
    for part in row_slices(len(unknown), X.size // len(train) + n_groups):
        probabilities[np.ix_(unknown[part], model.classes_)] = model.predict_proba(features(unknown[part]))
    return probabilities


def linear_group_model(C: float) -> LogisticRegression:
    """An unfitted logistic regression with a ridge penalty of 1 / C."""
    return LogisticRegression(C=C, max_iter=1000)


def tree_group_model(n_rows: int, n_groups: int, is_category: Mask, seed: int) -> BaseEstimator:
    """Unfitted trees for that many rows and groups."""
    if n_groups <= MAX_BOOSTED_GROUPS:
        return boosted_group_trees(n_rows, is_category, seed)
    return RandomForestClassifier(
        20,
        max_samples=0.5,
        min_samples_leaf=10,
        max_leaf_nodes=128,
        max_features=FEATURE_SHARE,
        random_state=seed,
    )


def boosted_group_trees(n_rows: int, is_category: Mask, seed: int) -> HistGradientBoostingClassifier:
    model = boosted_trees(n_rows, is_category, seed)
    return model.set_params(
        max_iter=min(model.max_iter, N_TREES),
        learning_rate=max(model.learning_rate, TOTAL_RATE / N_TREES),
        max_leaf_nodes=min(model.max_leaf_nodes, MAX_LEAVES),
        l2_regularization=min(n_rows / ROWS_PER_PENALTY, MAX_L2_PENALTY),
        max_features=FEATURE_SHARE,
    )


def fit_group_model(model: BaseEstimator, X: Matrix, groups: Codes, weights: Floats) -> BaseEstimator:
    """A fitted copy of the model. Only the proportions of the weights matter."""
    # Boosted trees bin the columns far more slowly when they are given weights, even equal ones.
    sample_weight = weights / weights.mean() if np.ptp(weights) else None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(model).fit(X, groups, sample_weight=sample_weight)


def _fit_best(X: Matrix, groups: Codes, weights: Floats, cv_groups: Codes) -> BaseEstimator:
    """The model with the lowest cross-validated log-loss."""
    n_folds = min(N_FOLDS, len(np.unique(cv_groups)))
    folds = deal_folds(groups, cv_groups, n_folds, np.random.default_rng(0))

    def loss_of(model: BaseEstimator) -> float:
        return sum(_held_out_loss(model, X, groups, weights, folds == fold) for fold in range(n_folds))

    best = linear_group_model(C_GRID[0])
    best_loss = np.inf
    for model in map(linear_group_model, C_GRID):
        loss = loss_of(model)
        if loss >= best_loss:
            break
        best = model
        best_loss = loss
    if not sparse.issparse(X) and X.shape[1] <= MAX_TREE_COLUMNS:
        trees = tree_group_model(
            len(groups), len(np.unique(groups)), np.zeros(X.shape[1], dtype=bool), seed=0
        )
        if loss_of(trees) < best_loss:
            best = trees
    return fit_group_model(best, X, groups, weights)


def _held_out_loss(model: BaseEstimator, X: Matrix, groups: Codes, weights: Floats, is_held: Mask) -> float:
    """The weighted log-loss of the held-out rows whose group the other rows have."""
    if len(np.unique(groups[~is_held])) < 2:
        return 0.0
    model = fit_group_model(model, X[~is_held], groups[~is_held], weights[~is_held])
    is_own = groups[is_held, None] == model.classes_
    log_probabilities = np.log(model.predict_proba(X[is_held]).clip(np.finfo(np.float32).tiny))
    return float(-weights[is_held] @ (log_probabilities * is_own).sum(axis=1))
