"""The probable groups of rows whose group is not known."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from .._data import UNKNOWN, Groups, Rows, Sample, row_slices
from ..exceptions import FairsiftWarning


def infer_unknown_groups(estimator: Any, sample: Sample) -> Sample:
    """The sample with probabilities in place of the unknown groups. Known groups stay as they are.

    An ordinary network, with the estimator's own encoder, learns the cell of class and group from the other
    rows. Within a row's class, its calibrated probabilities are those of the groups given the row and the
    label.
    """
    groups, cells = sample.groups, sample.cells
    is_known = groups.codes != UNKNOWN
    if is_known.all():
        return sample
    weights = is_known * (1.0 if sample.weights is None else sample.weights)
    if not weights.any():
        raise ValueError("Every row whose group is known has a sample_weight of 0.")
    present, labels = np.unique(cells.codes[weights > 0], return_inverse=True)
    targets = np.zeros(len(sample), dtype=np.intp)
    targets[weights > 0] = labels
    guesser = clone(estimator).set_params(
        head=None, projection_network=None, callbacks=None, verbose=0, calibrate=True, train_head=True,
        filter_input=True, constraint="demographic_parity", pos_label=None,
    )  # fmt: skip
    guesser.n_features_in_, guesser.sensitive_indices_ = (
        estimator.n_features_in_,
        estimator.sensitive_indices_,
    )
    known = Sample(sample.table, targets, present, Groups.none(len(sample)), weights)
    with warnings.catch_warnings(action="ignore", category=FairsiftWarning):  # the main fit gives them
        encoded, _ = guesser._train(known, np.ones(len(present)))

    probabilities = (
        np.eye(groups.n_groups)[groups.codes] if groups.probabilities is None else groups.probabilities.copy()
    )
    unknown, (of_class, of_group) = np.flatnonzero(~is_known), np.divmod(present, groups.n_groups)
    membership = np.eye(groups.n_groups)[of_group]
    for part in row_slices(len(unknown), encoded.row_size + len(present)):
        rows = unknown[part]
        logits = guesser._apply(_SomeRows(encoded, rows), np.float64, logits=True)
        is_own = of_class == sample.labels[rows, None]
        is_own |= ~is_own.any(axis=1, keepdims=True)  # a class with no known group borrows from all
        probabilities[rows] = softmax(np.where(is_own, logits, -np.inf), axis=1) @ membership
    return replace(sample, groups=replace(groups, probabilities=probabilities))


class _SomeRows(Rows):
    def __init__(self, source: Rows, positions: Any) -> None:
        self.source, self.positions = source, positions
        self.shape, self.dtype = (len(positions), *source.shape[1:]), source.dtype

    def __getitem__(self, rows: Any) -> Any:
        return self.source[self.positions[rows]]

    @property
    def row_size(self) -> int:
        return self.source.row_size
