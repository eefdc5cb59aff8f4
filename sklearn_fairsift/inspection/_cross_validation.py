"""Each row's prediction from a copy of the model that was fitted on the other folds."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._data import Codes, Table, UserData, as_array, columns_of, read_sample
from .._learning._folds import deal_folds
from .._validation import check_number
from ..exceptions import NoSensitiveFeaturesWarning
from ._models import ModelOutput, model_output, model_task


def out_of_fold(
    estimator: BaseEstimator,
    X: UserData,
    y: UserData,
    by_row: dict[str, UserData],
    cv: UserData,
    rng: np.random.Generator,
) -> ModelOutput:
    """``by_row`` are the groups and the clusters, by the names of their arguments."""
    if y is None:
        raise ValueError("cv fits clones of the model, so it needs y.")
    is_classifier = model_task(estimator) == "classification"
    folds = _folds(X, y, by_row["clusters"], cv, is_classifier, rng)
    by_row = {name: _sliceable(name, value, len(y)) for name, value in by_row.items() if value is not None}
    outputs = []
    for train, test in folds:
        model = _fit_copy(estimator, _safe_indexing(X, train), _safe_indexing(y, train), _take(by_row, train))
        groups = _take(by_row, test).get("sensitive_features")
        outputs.append(model_output(model, _safe_indexing(X, test), groups, rng))

    original_order = np.argsort(np.concatenate([test for _, test in folds]))
    predicted = np.concatenate([as_array(output.predicted) for output in outputs])[original_order]
    if any(output.scores is None for output in outputs):
        return ModelOutput(predicted, None, len(folds))
    scores = pd.concat([output.scores for output in outputs]).iloc[original_order].reset_index(drop=True)
    a_fold_lacked_a_class = scores.isna().any(axis=None)
    return ModelOutput(predicted, None if a_fold_lacked_a_class else scores, len(folds))


def _folds(
    X: UserData, y: UserData, clusters: UserData, cv: UserData, is_classifier: bool, rng: np.random.Generator
) -> list[tuple[Codes, Codes]]:
    """The rows to fit on and those to predict, in each fold."""
    if isinstance(X, list | tuple) or getattr(X, "ndim", 2) == 1:  # a row may be any object, such as a dict
        X = list(map(repr, X))
    table = Table(X, allow_nd=True)
    sample = read_sample(table, y, None, clusters=clusters, needs_labels=False, needs_groups=False)
    if isinstance(cv, int | np.integer):
        check_number("cv", cv, low=2, integer=True)
        targets, _ = pd.factorize(columns_of(y, "y")[0].values, use_na_sentinel=False)
        strata = targets if is_classifier else np.zeros_like(targets)
        fold_of_row = deal_folds(strata, replace(sample, labels=targets).cv_groups, int(cv), rng)
        return [
            (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(cv)
        ]

    splitter = check_cv(cv, y, classifier=is_classifier)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    folds = list(splitter.split(X, y, sample.clusters if takes_groups else None))
    tested = np.sort(np.concatenate([test for _, test in folds]))
    if not np.array_equal(tested, np.arange(len(sample))):
        raise ValueError("cv must put each row in exactly one test fold, as KFold does.")
    ids = sample.clusters
    if ids is not None and any(np.isin(ids[test], ids[train]).any() for train, test in folds):
        raise ValueError(
            "cv puts rows of one cluster on both sides of a split. Pass an integer, or GroupKFold."
        )
    return folds


def _sliceable(name: str, table: UserData, n_rows: int) -> UserData:
    columns = columns_of(table, name)
    if any(len(column.values) != n_rows for column in columns):
        raise ValueError(f"{name} must have a value for each of the {n_rows} rows.")
    if isinstance(table, Mapping):
        return pd.DataFrame({column.name: column.values for column in columns})
    return table


def _take(by_row: dict[str, UserData], rows: Codes) -> dict[str, UserData]:
    return {name: _safe_indexing(value, rows) for name, value in by_row.items()}


def _fit_copy(
    estimator: BaseEstimator, X: UserData, y: UserData, by_row: dict[str, UserData]
) -> BaseEstimator:
    """The copy is given those of ``by_row`` that it or a step of it takes."""
    parameters = estimator.get_params().items()
    if any(key.endswith("sensitive_columns") and value is not None for key, value in parameters):
        by_row = {name: value for name, value in by_row.items() if name == "clusters"}
    direct = {name for name in by_row if has_fit_parameter(estimator, name)}
    routed = set() if direct else _routed_names(estimator, list(by_row))
    is_routing = bool(routed) or get_config()["enable_metadata_routing"]
    with config_context(enable_metadata_routing=is_routing), warnings.catch_warnings():
        warnings.simplefilter("error", NoSensitiveFeaturesWarning)
        try:
            return clone(estimator).fit(X, y, **{name: by_row[name] for name in direct | routed})
        except NoSensitiveFeaturesWarning as warning:
            raise ValueError(
                f"cv cannot get the groups to a step of this {type(estimator).__name__}, so it would audit a "
                "model that removes nothing. Give that step sensitive_columns."
            ) from warning


def _routed_names(estimator: BaseEstimator, names: list[str]) -> set[str]:
    with config_context(enable_metadata_routing=True):
        try:
            return get_routing_for_object(estimator).consumes("fit", names)
        except NotImplementedError:
            return set()
