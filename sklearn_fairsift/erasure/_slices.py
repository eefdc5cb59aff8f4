"""Three ways to cut rows into slices: by a measurement, by the probability of a group, and by similarity."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Cells, Codes, Floats, Rows, concatenate, cross, row_slices
from .._learning._group_model import fit_group_model, linear_group_model
from .._learning._probe_views import principal_axes
from ._projection import Whitening

#: The classifier's ridge penalty, against the mean loss on whitened rows, so that no unit and no row count
#: matters. Without one the probabilities saturate, and the slices only repeat the groups.
RIDGE_PENALTY = 0.01
#: Rows are clustered in this many principal components.
N_CLUSTERED_COMPONENTS = 30
#: k-means starts from the orthants of this many of them, which makes at most 64 clusters.
N_SPLIT_COMPONENTS = 6


def slice_values(attributes: Sequence[Floats], weights: Floats, n_slices: int, *, joint: bool) -> list[Codes]:
    """Slices of equal weight for each attribute or, if ``joint``, one grid of about ``n_slices`` over all."""
    if not joint:
        return [_equal_slices(values, weights, n_slices) for values in attributes]
    n_each = max(2, round(n_slices ** (1 / len(attributes))))
    return [cross(*(_equal_slices(values, weights, n_each) for values in attributes))]


def slice_probabilities(
    rows: Rows, cells: Cells, train: Codes, whitening: Whitening, n_slices: int, *, joint: bool
) -> list[Codes]:
    """Slices of equal width of each group's probability, by a logistic regression on the rows at ``train``.

    If ``joint`` there is a single slicing, by the likeliest group and its probability. Two groups always have
    a single one, since either's probability determines the other's.
    """
    whiten = whitening.matrix[:, : whitening.rank]
    weights = _reweighed(cells.row_weights[train], cells.labels[train], cells.groups[train])
    model = linear_group_model(C=1 / (RIDGE_PENALTY * len(train)))
    classifier = fit_group_model(model, (rows[train] - whitening.mean) @ whiten, cells.groups[train], weights)
    slopes = whiten @ classifier.coef_.T
    intercepts = classifier.intercept_ - whitening.mean @ slopes
    if len(classifier.classes_) == 2:  # the first group's logit is zero
        slopes = np.column_stack([np.zeros(len(slopes)), slopes])
        intercepts = np.r_[0, intercepts]
        joint = True
    return list(
        rows.summarize(partial(_cut_probabilities, slopes, intercepts, n_slices, joint), concatenate).T
    )


def cluster_rows(rows: Rows, weights: Floats, train: Codes, whitening: Whitening) -> Codes:
    """Each row's k-means cluster, fitted on the rows at ``train``.

    The start is not random, so that the result depends on neither a seed nor the order of the rows.
    """
    variances, axes = principal_axes(whitening.root, whitening.moments.resolution)
    leading = (axes / np.sqrt(variances))[:, :N_CLUSTERED_COMPONENTS]
    scores = (rows[train] - whitening.mean) @ leading
    orthants = np.packbits(scores[:, :N_SPLIT_COMPONENTS] > 0, axis=1).ravel()
    sums = pd.DataFrame(scores * weights[train, None]).groupby(orthants).sum()
    start = sums.div(pd.Series(weights[train]).groupby(orthants).sum(), axis=0).to_numpy()
    # KMeans may find fewer clusters, which serve as well.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(len(start), init=start, max_iter=20, tol=0, random_state=0)
        centers = model.fit(scores, sample_weight=weights[train]).cluster_centers_
    slopes = leading @ centers.T
    intercepts = -whitening.mean @ slopes - np.square(centers).sum(axis=1) / 2
    return rows.summarize(partial(_highest_score, slopes, intercepts), concatenate)


def _equal_slices(values: Floats, weights: Floats, n_slices: int) -> Codes:
    """Equal values share a slice: the one that holds the middle of their weight."""
    positions = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(positions, weights)
    return np.floor((np.cumsum(mass) - mass / 2) / mass.sum() * n_slices).astype(np.intp)[positions]


def _reweighed(weights: Floats, classes: Codes, groups: Codes) -> Floats:
    """Weights under which class and group are independent, so that the class is not learnt."""
    of_class, of_group, of_cell = (
        np.bincount(codes, weights)[codes] for codes in (classes, groups, cross(classes, groups))
    )
    return (weights / of_cell) * (of_class / weights.sum()) * of_group


def _cut_probabilities(slopes: Floats, intercepts: Floats, n_slices: int, joint: bool, rows: Rows) -> Codes:
    n_groups = len(intercepts)
    slices = np.empty((len(rows), 1 if joint else n_groups), dtype=np.min_scalar_type(n_groups * n_slices))
    for part in row_slices(len(rows), max(slopes.shape)):
        probabilities = softmax(rows[part] @ slopes + intercepts, axis=1)
        steps = np.minimum(probabilities * n_slices, n_slices - 1).astype(np.intp)
        if joint:
            steps = probabilities.argmax(axis=1, keepdims=True) * n_slices + steps.max(axis=1, keepdims=True)
        slices[part] = steps
    return slices


def _highest_score(slopes: Floats, intercepts: Floats, rows: Rows) -> Codes:
    parts = row_slices(len(rows), max(slopes.shape))
    return np.concatenate([(rows[part] @ slopes + intercepts).argmax(axis=1) for part in parts])
