"""Sliced inverse regression (SIR) and pooled marginal slicing (PMS)."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state

from .._data import Cells, Floats, Rows, concatenate, cross, row_slices
from ._moments import CellMeans, measure_means
from ._projection import Directions, Whitening

#: Models that cut the rows are fitted on a sample of about this many values. Every row is then cut.
_SAMPLE_VALUES = 2**24
#: The classifier's ridge penalty, against the mean loss on whitened rows, so that no unit and no row
#: count matters. Without one the probabilities saturate, and the slices only repeat the groups.
_PENALTY = 0.01
#: A share of a direction's variance that is taken for rounding error.
_LEAST_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class InverseRegression:
    """The rows whose mean is taken in each slice, with their strata and weights."""

    rows: Rows
    strata: NDArray[np.intp]
    weights: Floats | None
    whitening: Whitening

    def directions(self, slicings: Iterable[NDArray[Any]], pms_weights: str, known: Directions) -> Directions:
        """The eigenvectors of the slicings' pooled SIR matrices, in what the ``known`` directions leave."""
        remainder = self.whitening.matrix.copy()
        remainder[:, self.whitening.rank :] = 0
        remainder -= remainder @ known.vectors.T @ known.vectors
        pooled, total = np.zeros((remainder.shape[1],) * 2), 0.0
        for slices in slicings:
            contrasts = self._contrasts(slices) @ remainder
            weight = np.linalg.norm(contrasts, 2) ** 2 if pms_weights == "eigenvalue" else 1.0
            pooled += weight * (contrasts.T @ contrasts)
            total += weight
        eigenvalues, vectors = np.linalg.eigh(pooled / (total or 1))
        rank = min((eigenvalues > _LEAST_EIGENVALUE).sum(), max(self.whitening.rank - len(known), 0))
        # Small eigenvalues have imprecise vectors, and any overlap with the known ones would undo those.
        found = Directions(vectors.T[::-1], eigenvalues[::-1]).first(rank)
        return Directions(found.vectors - found.vectors @ known.vectors.T @ known.vectors, found.eigenvalues)

    def covariance_directions(
        self, attributes: Sequence[Floats], groups: NDArray[np.intp], known: Directions
    ) -> Directions:
        """The further directions in which the rows covary with the attributes, within their cells.

        Slice means only approach these, and without them a linear model could still read an attribute.
        """
        weights = np.ones(len(groups)) if self.weights is None else self.weights
        cells = cross(self.strata, groups)
        totals = np.bincount(cells, weights).clip(np.finfo(float).tiny)
        scores = np.column_stack([a - (np.bincount(cells, weights * a) / totals)[cells] for a in attributes])
        scores *= weights[:, None] / np.sqrt(weights @ scores**2 * weights.sum()).clip(np.finfo(float).tiny)
        whitened = (
            self.rows.summarize(partial(_products, self.whitening.mean), operator.add, scores)
            @ self.whitening.matrix
        )
        whitened -= whitened @ known.vectors.T @ known.vectors
        _, sizes, vectors = np.linalg.svd(whitened, full_matrices=False)
        return Directions(vectors, sizes**2).first(int((sizes**2 > _LEAST_EIGENVALUE).sum()))

    def noise_level(self, slicings: list[NDArray[np.intp]]) -> float:
        """An eigenvalue that the slicings are unlikely to reach if they are independent of the rows.

        The contrasts are then a Gaussian matrix, whose norm is near the sum of the roots of its sides.
        """
        weights = self.weights
        n_slices = max(Cells.from_codes(self.strata, slices).occupied().n_cells for slices in slicings)
        n_rows = len(self.strata) if weights is None else weights.sum() ** 2 / (weights**2).sum()
        return (math.sqrt(self.whitening.rank) + math.sqrt(n_slices) + 2) ** 2 / n_rows

    def sample(self, groups: NDArray[np.intp], random_state: Any) -> NDArray[np.intp]:
        """Sorted positions of rows that have weight, few enough to copy, with every group among them."""
        size = max(_SAMPLE_VALUES // self.rows.shape[1], 10_000)
        counted = np.arange(len(groups)) if self.weights is None else np.flatnonzero(self.weights)
        if len(counted) <= size:
            return counted
        drawn = check_random_state(random_state or 0).choice(counted, size, replace=False)
        return np.union1d(drawn, counted[np.unique(groups[counted], return_index=True)[1]])

    def _contrasts(self, slices: NDArray[Any]) -> Floats:
        cells = Cells.from_codes(self.strata, slices).occupied()
        measure = partial(measure_means, n_cells=cells.n_cells)
        means = self.rows.summarize(measure, CellMeans.merge, cells.codes, self.weights)
        return means.contrasts(cells.classes)


def slice_values(
    attributes: Sequence[Floats],
    groups: NDArray[np.intp],
    weights: Floats | None,
    n_slices: int,
    *,
    joint: bool,
) -> list[NDArray[np.intp]]:
    """Cut continuous attributes into slices of equal weight, and intersect those with the groups.

    Gives a slicing for each attribute, or if ``joint`` one grid over all, of about ``n_slices`` boxes.
    """
    if joint:
        n_slices = max(2, round(n_slices ** (1 / len(attributes))))
    slicings = [_equal_slices(values, weights, n_slices) for values in attributes]
    return [cross(groups, *slicings)] if joint else [cross(groups, slices) for slices in slicings]


def slice_probabilities(
    regression: InverseRegression,
    groups: NDArray[np.intp],
    sample: NDArray[np.intp],
    n_slices: int,
    *,
    joint: bool,
) -> NDArray[Any]:
    """Cut a logistic regression's probabilities of the groups into slices of equal width.

    Gives a slicing for each group, or if ``joint`` a single one: the likeliest group and its probability.
    """
    rows, weights, whitening = regression.rows, regression.weights, regression.whitening
    whiten = whitening.matrix[:, : whitening.rank]
    shares = np.ones(len(sample)) if weights is None else weights[sample]
    shares = _independent(shares, regression.strata[sample], groups[sample])
    classifier = LogisticRegression(C=1 / (_PENALTY * len(sample)), max_iter=1000)
    classifier.fit((rows[sample] - whitening.mean) @ whiten, groups[sample], shares / shares.mean())
    slopes, intercepts = classifier.coef_ @ whiten.T, classifier.intercept_
    if len(slopes) == 1:  # two groups: the other's logit is zero, and both give the same slices
        slopes, intercepts, joint = np.vstack([0 * slopes, slopes]), np.append(0, intercepts), True
    cut = partial(_cut, slopes.T, intercepts - slopes @ whitening.mean, n_slices, joint)
    return rows.summarize(cut, concatenate).T


def _products(center: Floats, rows: Rows, scores: Floats) -> Floats:
    return np.sum([scores[part].T @ (block - center) for part, block in rows.chunks()], axis=0)


def _equal_slices(values: Floats, weights: Floats | None, n_slices: int) -> NDArray[np.intp]:
    """Equal values share a slice: the one that holds the middle of their weight."""
    if weights is None:  # a plain sort is several times faster than one that keeps positions
        levels, mass = np.unique(values, return_counts=True)
    else:
        levels, positions = np.unique(values, return_inverse=True)
        mass = np.bincount(positions, weights)
    slices = np.floor((np.cumsum(mass) - mass / 2) / mass.sum() * n_slices)
    return np.searchsorted(levels[1:][np.diff(slices) > 0], values, side="right")


def _independent(weights: Floats, classes: NDArray[np.intp], groups: NDArray[np.intp]) -> Floats:
    """Weights under which the class says nothing of the group, so that a classifier does not learn it."""
    cells = cross(classes, groups)
    of_class, of_group, of_cell = (np.bincount(codes, weights)[codes] for codes in (classes, groups, cells))
    return (weights / of_cell) * (of_class / weights.sum()) * of_group


def _cut(slopes: Floats, intercepts: Floats, n_slices: int, joint: bool, rows: Rows) -> NDArray[Any]:
    n_groups = len(intercepts)
    dtype = np.min_scalar_type(n_groups * n_slices if joint else n_slices)
    slices = np.empty((len(rows), 1 if joint else n_groups), dtype=dtype)
    for part in row_slices(len(rows), max(slopes.shape)):
        probabilities = softmax(rows[part] @ slopes + intercepts, axis=1)
        steps = np.minimum(probabilities * n_slices, n_slices - 1).astype(np.intp)
        if joint:
            steps = probabilities.argmax(axis=1, keepdims=True) * n_slices + steps.max(axis=1, keepdims=True)
        slices[part] = steps
    return slices
