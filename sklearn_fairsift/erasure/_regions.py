"""Regions of similar rows. Groups with equal means overall can still differ within each."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Floats, NumericRows, Rows, concatenate, row_slices
from .._learning._probe_views import principal_axes
from ._moments import measure_means
from ._slicing import InverseRegression

#: Rows are clustered in this many principal components, starting from the orthants of the first few.
_N_AXES = 30
_N_SPLITS = 6


def find_regions(regression: InverseRegression, sample: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each row's k-means cluster, of at most 64, fitted on the rows at ``sample``.

    The start is not random, so that the result depends on neither a seed nor the order of the rows.
    """
    whitening = regression.whitening
    variances, axes = principal_axes(whitening.root, whitening.resolution)
    leading = (axes / np.sqrt(variances))[:, :_N_AXES]
    scores = (regression.rows[sample] - whitening.mean) @ leading
    weights = None if regression.weights is None else regression.weights[sample]

    orthants, cells = np.unique(np.packbits(scores[:, :_N_SPLITS] > 0, axis=1), return_inverse=True)
    start = measure_means(NumericRows(scores), cells.ravel(), weights, n_cells=len(orthants)).means
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer regions serve as well
        clusters = KMeans(len(start), init=start, max_iter=20, tol=0, random_state=0)
        centers = clusters.fit(scores, sample_weight=weights).cluster_centers_
    slopes = leading @ centers.T
    nearest = partial(_best, slopes, -whitening.mean @ slopes - (centers**2).sum(axis=1) / 2)
    return regression.rows.summarize(nearest, concatenate)


def _best(slopes: Floats, intercepts: Floats, rows: Rows) -> NDArray[Any]:
    parts = row_slices(len(rows), max(slopes.shape))
    return np.concatenate([(rows[part] @ slopes + intercepts).argmax(axis=1) for part in parts])
