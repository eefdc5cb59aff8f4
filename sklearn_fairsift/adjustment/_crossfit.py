"""Fits a model once for each fold, so that every row is predicted by a model that never saw it."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._data import Cells, Floats, Groups, Sample, Table, is_frame
from .._learning._trees import boosted_trees

Indices = NDArray[np.intp]
Fold = tuple[Indices, Indices]

#: The column in which the group model is told each row's class.
CLASS_COLUMN = "fairsift_class"
#: With this many copies of a row's features, its own label hardly moves a model's prediction for it.
_MANY_COPIES = 20


@dataclass(frozen=True)
class Inputs:
    """What one model reads: the user's own table, or the trees' matrix with a mask of its categories."""

    X: Any
    is_category: NDArray[np.bool_] | None = None

    def take(self, rows: Indices) -> "Inputs":
        return Inputs(Table(self.X).take(rows), self.is_category)

    def with_class(self, codes: Indices) -> "Inputs":
        """These inputs, with the class as one more number."""
        X = self.X
        if isinstance(X, pd.DataFrame):
            named = all(isinstance(name, str) for name in X.columns)
            X = (X if named else X.set_axis(range(X.shape[1]), axis=1)).copy(deep=False)
            X[CLASS_COLUMN if named else X.shape[1]] = codes
        elif is_frame(X):
            frame = nw.from_native(X)
            X = frame.with_columns(
                nw.new_series(CLASS_COLUMN, codes, backend=frame.implementation)
            ).to_native()
        else:
            X = (
                sparse.hstack([X, codes[:, None]], "csr")
                if sparse.issparse(X)
                else np.column_stack([X, codes])
            )
        return Inputs(X, None if self.is_category is None else np.append(self.is_category, False))


def row_weights(sample: Sample) -> Floats:
    """The weights, or ones."""
    return np.ones(len(sample)) if sample.weights is None else sample.weights


def unlabelled(sample: Sample) -> Sample:
    """The same rows, all of one class."""
    return replace(sample, labels=np.zeros_like(sample.labels), classes=np.empty(0))


def hold_out(sample: Sample, share: float, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The rows to fit on, and a random ``share`` of each cell to keep from the fit."""
    order = _shuffled_by(sample.cells.codes, rng)
    is_held = np.diff(np.floor(share * np.arange(len(order) + 1))) > 0
    return np.sort(order[~is_held]), np.sort(order[is_held])


def common_rows(table: Table) -> tuple[Indices, Indices, Indices]:
    """The rows that have many copies, one of each kind, and each row's place among those."""
    codes = pd.factorize(table.row_hashes())[0]
    rows = np.flatnonzero(np.bincount(codes)[codes] >= _MANY_COPIES)
    _, first, places = np.unique(codes[rows], return_index=True, return_inverse=True)
    return rows, rows[first], places


def make_folds(cv: Any, X: Any, y: Any, strata: Indices, rng: np.random.Generator) -> list[Fold]:
    """Training and test rows. A number of folds deals out each stratum in turn, however small it is."""
    if isinstance(cv, Integral):
        fold = np.empty_like(strata)
        fold[_shuffled_by(strata, rng)] = np.arange(len(strata)) % int(cv)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]
    folds = [(np.asarray(train), np.asarray(test)) for train, test in check_cv(cv).split(X, y)]
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(strata))):
        raise ValueError("cv must test every fitted row exactly once, as KFold does. Pass a number of folds.")
    return folds


def weight_argument(estimator: Any) -> str | None:
    """The name under which ``estimator.fit`` takes weights, or None if it takes none."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner if inner is None or get_config()["enable_metadata_routing"] else f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def predict_outcomes(model: Any, inputs: Inputs, labels: NDArray[Any] | None) -> Floats:
    """Each label's probability, (labels, rows), or one row of predicted values if there are no labels."""
    if labels is None:
        outcomes = np.asarray(model.predict(inputs.X), dtype=np.float64).reshape(1, -1)
    else:
        # A fold may lack a rare label, and then its model has no column for it.
        outcomes = np.zeros((len(labels), inputs.X.shape[0]))
        outcomes[pd.Index(labels).get_indexer(model.classes_)] = np.asarray(model.predict_proba(inputs.X)).T
    if not np.isfinite(outcomes).all():
        raise ValueError(f"{type(model).__name__} predicted NaN or infinity, which cannot be adjusted.")
    return outcomes


def predict_groups(model: Any, inputs: Inputs, shape: tuple[int, ...]) -> Floats:
    """Each group's probability if the row were of each class, (classes, groups, rows)."""
    n_rows = inputs.X.shape[0]
    tables = (inputs.with_class(np.full(n_rows, c)) if shape[0] > 1 else inputs for c in range(shape[0]))
    return np.stack([predict_outcomes(model, table, np.arange(shape[1])) for table in tables])


def fit_task_fold(
    estimator: Any, inputs: Inputs, y: Any, labels: Any, weights: Floats, fold: Fold, seed: int
) -> tuple[Any, Floats]:
    """One fold's model of the task, and its outcomes on the fold's test rows."""
    (train, test), role = fold, "values" if labels is None else "classes"
    if not isinstance(estimator, FrozenEstimator):
        estimator = _fit(estimator, role, inputs, train, y[train], weights[train], seed)
    return estimator, predict_outcomes(estimator, inputs.take(test), labels)


def fit_group_fold(
    estimator: Any, inputs: Inputs, cells: Cells, weights: Floats, fold: Fold, seed: int
) -> tuple[Any, Floats]:
    """One fold's model of the group given the row and its class, and its probabilities on the test rows."""
    train, test = fold
    told = inputs.with_class(cells.labels) if cells.shape[0] > 1 else inputs
    model = _fit(estimator, "groups", told, train, cells.groups[train], weights[train], seed)
    return model, predict_groups(model, inputs.take(test), cells.shape)


def _fit(
    estimator: Any, role: str, inputs: Inputs, rows: Indices, y: NDArray[Any], weights: Floats, seed: int
) -> Any:
    """A fitted copy of ``estimator``, or the default trees for ``role`` if it is None."""
    if role != "values" and len(pd.unique(y)) < 2:  # few classifiers accept this
        return DummyClassifier().fit([[0]], y[:1] if len(y) else [0])
    X = inputs.take(rows).X
    if inputs.is_category is not None:
        X[:, np.isnan(X).all(axis=0)] = 0  # the trees refuse a column that has no value
        # The trees count rows, not weights. Merging copies makes a weight equal to repeating the row, but
        # would starve the categories: they need ten rows each.
        if not inputs.is_category.any():
            alike = Groups.none(len(y))
            merged, first = Sample(Table(X), alike.codes, np.empty(0), alike, weights).merged(y)
            X, y, weights = merged.X.native, y[first], row_weights(merged)
        weights = weights / weights.mean()
        model = boosted_trees(role, len(y), inputs.is_category, seed)
    else:
        model = clone(estimator)
        unseeded = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
    argument = weight_argument(model) if (weights != 1).any() else None
    return model.fit(X, y, **({argument: weights} if argument else {}))


def _shuffled_by(strata: Indices, rng: np.random.Generator) -> Indices:
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]
