"""Folds, and the rows on which a rule is tuned, with predictions from models that did not see them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from .._data import AnyArray, Cells, Codes, Floats, Sample, capped_sample
from .._learning._folds import deal_folds
from ._models import Predictions
from ._problem import Problem

#: The fold of a row that no fold tests.
UNTESTED = -1
#: A large table tunes the rule on this many of its rows, or on this share if that is more. Small cells are
#: kept whole, and it is they that limit the rule's precision.
MIN_TUNING_ROWS = 60_000
MIN_TUNING_SHARE = 1 / 3


class Fold(NamedTuple):
    train: Codes
    test: Codes


@dataclass(frozen=True)
class HeldOut:
    """Rows with their predictions. Duplicates are one row, with their total weight."""

    sample: Sample
    #: Their positions among the rows of ``fit``.
    rows: Codes
    y: AnyArray | None
    predictions: Predictions
    folds: Codes

    @classmethod
    def from_rows(
        cls, sample: Sample, y: AnyArray | None, predictions: Predictions, folds: Codes
    ) -> "HeldOut":
        """Those of the sample's rows that have a fold and a weight."""
        rows = np.arange(len(sample))
        if sample.duplicates.max() + 1 < len(sample):
            rows, weights = sample.distinct(folds, *([] if y is None else [y]))
            sample = replace(sample, weights=np.bincount(rows, weights, len(sample)).astype(np.float64))
        rows = rows[(folds[rows] != UNTESTED) & (sample.row_weights[rows] > 0)]
        return cls(
            sample.take(rows), rows, None if y is None else y[rows], predictions.take(rows), folds[rows]
        )

    @property
    def weights(self) -> Floats:
        return self.sample.row_weights

    def mean(self, values: AnyArray) -> float:
        return float(np.average(values, weights=self.weights))


def make_folds(problem: Problem, rows: Codes, rng: np.random.Generator) -> list[Fold]:
    """Folds of these rows. A cluster, or a row's duplicates, go where the first of them goes."""
    sample = problem.sample
    if isinstance(problem.cv, Integral):
        codes = deal_folds(sample.cells.codes[rows], sample.cv_groups[rows], int(problem.cv), rng)
        return [Fold(rows[codes != code], rows[codes == code]) for code in range(int(problem.cv))]

    _, first, cv_groups = np.unique(sample.cv_groups[rows], return_index=True, return_inverse=True)
    leaders = rows[first][cv_groups]
    positions = np.arange(len(sample))
    folds = []
    for train, test in check_cv(problem.cv).split(sample.X.native, problem.y, **problem.routed.split):
        in_train = np.isin(leaders, positions[train])
        in_test = np.isin(leaders, positions[test])
        if (in_train & in_test).any():
            raise ValueError("cv tests rows that it also trains on. Pass a number of folds, or a splitter.")
        if in_train.any() and in_test.any():
            folds.append(Fold(rows[in_train], rows[in_test]))
    if not folds:
        raise ValueError(
            "cv leaves no rows to train on or none to test, once each cluster and any duplicates are kept "
            "on one side. Pass a number of folds, or a splitter such as GroupKFold."
        )
    return folds


def fold_codes(folds: list[Fold], n_rows: int) -> Codes:
    """The last fold that tests each row."""
    codes = np.full(n_rows, UNTESTED)
    for code, fold in enumerate(folds):
        codes[fold.test] = code
    return codes


def tuning_weights(problem: Problem, tested: Codes, rng: np.random.Generator) -> Floats:
    """Weights that make a subsample of the tested rows stand for them all. Every other row has 0."""
    sample = problem.sample
    weights = np.zeros(len(sample))
    n_rows = max(MIN_TUNING_ROWS, int(MIN_TUNING_SHARE * len(tested)))
    if len(tested) <= n_rows:
        weights[tested] = sample.row_weights[tested]
        return weights
    cells = Cells(problem.strata, sample.groups.codes, sample.cells.shape).codes
    kept = tested[capped_sample(cells[tested], n_rows, rng)]
    inclusion = np.bincount(cells[kept])[cells[kept]] / np.bincount(cells[tested])[cells[kept]]
    weights[kept] = sample.row_weights[kept] / inclusion
    return weights
