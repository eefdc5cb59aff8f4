"""Fits a model once for each fold, so that rows are predicted by a model that never saw them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import check_cv

from .._data import Codes, Floats, Groups, Sample, Table, label_order
from .._validation import listing
from ._folds import deal_folds
from ._group_model import tree_group_model
from ._inputs import Inputs
from ._routing import for_rows, weight_argument
from ._trees import default_model

Fold = tuple[Codes, Codes]


def make_folds(
    cv: Any, sample: Sample, y: Any, usable: NDArray[np.bool_], rng: np.random.Generator, **params: Any
) -> list[Fold]:
    """Training and test rows among the ``usable``. A cluster, or a row's copies, go where the first goes."""
    rows = np.flatnonzero(usable)
    if isinstance(cv, Integral):
        fold = deal_folds(sample.cells.codes[rows], sample.cv_groups[rows], int(cv), rng)
        return [(rows[fold != k], rows[fold == k]) for k in range(int(cv))]
    _, first, units = np.unique(sample.cv_groups[rows], return_index=True, return_inverse=True)
    leaders, folds = rows[first][units], []
    for split in check_cv(cv).split(sample.X.native, y, **params):
        train, test = (np.isin(leaders, np.arange(len(sample))[side]) for side in split)
        if (train & test).any():
            raise ValueError("cv tests rows that it also trains on. Pass a number of folds, or a splitter.")
        if train.any() and test.any():
            folds.append((rows[train], rows[test]))
    if not folds:
        raise ValueError(
            "cv leaves no rows to train on or none to test, once each cluster and each row's copies are kept "
            "on one side. Pass a number of folds, or a splitter such as GroupKFold."
        )
    return folds


def fit_copy(estimator: Any, X: Any, y: NDArray[Any], params: Mapping[str, Any], seed: int) -> Any:
    """A fitted copy of ``estimator``, in which every model without a seed has this one."""
    model = clone(estimator)
    unseeded = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return model.set_params(**dict.fromkeys(unseeded, seed)).fit(X, y, **params)


def fit_fold(
    estimator: Any,
    role: str,
    inputs: Inputs,
    y: NDArray[Any],
    weights: Floats,
    params: Mapping[str, Any],
    rows: Codes,
    seed: int,
) -> Any:
    """A model for ``role`` fitted on some rows: a copy of ``estimator``, or else the default."""
    present = pd.unique(y[rows])
    if role != "values" and len(present) < 2:  # few classifiers accept this
        return DummyClassifier().fit([[0]], present if len(present) else [0])
    X = inputs.take(rows).X
    if estimator is None:
        return _fit_default(role, Inputs(X, inputs.is_category), y[rows], weights[rows], seed)
    try:
        return fit_copy(estimator, X, y[rows], for_rows(params, rows, len(y)), seed)
    except ValueError:
        name = weight_argument(estimator)
        if role == "values" or y.dtype.kind != "i" or name is None:
            raise
        # XGBoost insists on classes that count up from 0. It is shown any that these rows lack, at no weight.
        if not len(absent := np.setdiff1d(np.arange(present.max()), present)):
            raise
        padded = np.r_[rows, np.repeat(rows[0], len(absent))]
        own = for_rows({name: np.ones(len(y)), **params}, padded, len(y))
        own[name] = own[name] * (np.arange(len(padded)) < len(rows))
        return fit_copy(estimator, inputs.take(padded).X, np.r_[y[rows], absent], own, seed)


def predict_outcomes(model: Any, X: Any, labels: NDArray[Any] | None) -> Floats:
    """Each label's probability, (labels, rows), or one row of predicted values if there are no labels."""
    if labels is None:
        outcomes = np.asarray(model.predict(X), dtype=np.float64).reshape(1, -1)
    elif not hasattr(model, "predict_proba"):
        raise TypeError(
            f"{type(model).__name__} has no predict_proba. Wrap a classifier that lacks it in "
            "CalibratedClassifierCV."
        )
    else:
        probabilities = np.asarray(model.predict_proba(X))
        outcomes = np.zeros((len(labels), len(probabilities)))  # a fold may lack a rare label
        outcomes[places_of(model.classes_, labels)] = probabilities.T
    if not np.isfinite(outcomes).all():
        raise ValueError(f"{type(model).__name__} predicted NaN or infinity, which cannot be adjusted.")
    return outcomes


def places_of(classes: Any, labels: NDArray[Any]) -> list[int]:
    """Where a model's classes stand among the labels, whatever their type and spelling."""
    places, classes = {label_order(x): i for i, x in enumerate(labels.tolist())}, np.asarray(classes).tolist()
    if any(label_order(label) not in places for label in classes):
        raise ValueError(
            f"The model predicts {listing(classes)}, and y has {listing(labels.tolist())}. Pass rows of "
            "every class, labelled as they were for that model."
        )
    return [places[label_order(label)] for label in classes]


def _fit_default(role: str, inputs: Inputs, y: NDArray[Any], weights: Floats, seed: int) -> Any:
    X, is_category = inputs.X, inputs.is_category
    if is_category is not None:
        X[:, np.isnan(X).all(axis=0)] = 0  # the trees refuse a column that has no value
    # Merging copies makes a weight equal to repeating the row. The categories need ten rows each.
    if is_category is None or not is_category.any():
        codes = np.zeros(len(y), dtype=np.intp) if role == "values" else pd.factorize(y, sort=True)[0]
        merged, first = Sample(Table(X), codes, np.empty(0), Groups.none(len(y)), weights).merged(y)
        X, y, weights = merged.X.native, y[first], merged.row_weights
    if role == "groups" and is_category is not None:
        model = tree_group_model(len(y), len(np.unique(y)), is_category, seed)
    else:
        model = default_model(role, X, is_category, seed)
    params = {str(weight_argument(model)): weights / weights.mean()} if np.ptp(weights) else {}
    return model.fit(X, y, **params)
