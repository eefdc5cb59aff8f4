"""What an audit asks of a model: its decisions, its scores, its threshold and its leakage."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._criteria import UNCOMPARED, Criterion, positive_class
from .._data import UNKNOWN, Codes, Sample, Table, as_array, columns_of, read_sample
from .._learning._folds import deal_folds
from .._learning._probes import conditional_entropy
from .._validation import check_number
from ..exceptions import NoSensitiveFeaturesWarning
from ..metrics._embedding import embedding_of, layers_of, opaque_wrapper, predict_with_groups, transformers_in
from ..metrics._mutual_information import MIN_ROWS, mutual_information
from ..metrics._probe_data import as_embedding

_TASKS = {"classifier": "classification", "regressor": "regression"}


class Output(NamedTuple):
    """A model's predictions and, if it has them, its scores, with a column named for each class."""

    predicted: Any
    scores: pd.DataFrame | None = None
    n_folds: int | None = None


def task_of(estimator: Any, task: str = "auto") -> str:
    """The task that was given, or else the one that the model declares, if it does."""
    if not hasattr(estimator, "predict"):
        raise TypeError(
            f"estimator must be a fitted classifier or regressor; got a {type(estimator).__name__}. Put a "
            "transformer in a Pipeline with one, or pass it to audit_embedding."
        )
    try:
        kind = get_tags(estimator).estimator_type
    except AttributeError:
        kind = getattr(estimator, "_estimator_type", None)
    return _TASKS.get(str(kind), task) if task == "auto" else task


def output_of(estimator: Any, X: Any, sensitive_features: Any, rng: np.random.Generator) -> Output:
    predicted = predict_with_groups(estimator, X, sensitive_features, _seed(rng))
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    if not methods or not hasattr(estimator, "classes_"):
        return Output(predicted)
    scores = as_array(predict_with_groups(estimator, X, sensitive_features, _seed(rng), methods[0]))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    # One against one gives a column for each pair of classes, and some losses give infinite scores.
    if scores.shape[1:] != (len(estimator.classes_),) or not np.isfinite(scores).all():
        return Output(predicted)
    return Output(predicted, pd.DataFrame(scores, columns=estimator.classes_))


def out_of_fold(
    estimator: Any, X: Any, y: Any, by_row: dict[str, Any], cv: Any, rng: np.random.Generator
) -> Output:
    """Each row's output from a copy of the model that was fitted on the other folds.

    ``by_row`` are the groups and the clusters, by the names of their arguments.
    """
    if y is None:
        raise ValueError("cv fits copies of the model, so it needs y.")
    folds, outputs = _folds(X, y, by_row["clusters"], cv, task_of(estimator) == "classification", rng), []
    by_row = {name: _sliceable(name, value, len(y)) for name, value in by_row.items() if value is not None}
    for train, test in folds:
        given, own = (
            {name: _safe_indexing(value, rows) for name, value in by_row.items()} for rows in (train, test)
        )
        model = _fitted(estimator, _safe_indexing(X, train), _safe_indexing(y, train), given)
        outputs.append(output_of(model, _safe_indexing(X, test), own.get("sensitive_features"), rng))
    back, parts = (
        np.argsort(np.concatenate([test for _, test in folds])),
        [output.scores for output in outputs],
    )
    scores = (
        None if any(part is None for part in parts) else pd.concat(parts).iloc[back].reset_index(drop=True)
    )
    if scores is not None and scores.isna().any(axis=None):  # a fold lacked a class
        scores = None
    return Output(
        np.concatenate([as_array(output.predicted) for output in outputs])[back], scores, len(folds)
    )


def at_threshold(output: Output, threshold: float, pos_label: Any) -> Output:
    """The output if ``pos_label`` were predicted wherever its score is at least the threshold."""
    if output.scores is None or output.scores.shape[1] != 2:
        raise ValueError(
            "threshold needs a classifier of two classes, with predict_proba or decision_function."
        )
    scores = output.scores.sort_index(axis=1)
    positive = positive_class(scores.columns.tolist(), pos_label, "threshold")
    selected = scores.iloc[:, positive].to_numpy() >= threshold
    return output._replace(predicted=scores.columns.to_numpy()[np.where(selected, positive, 1 - positive)])


def threshold_of(estimator: Any) -> float | None:
    """The threshold that the model was given or tuned to, through any searches and Pipelines."""
    layers = layers_of(estimator)
    for layer in layers:
        if isinstance(layer, TunedThresholdClassifierCV):
            return float(layer.best_threshold_)
        if isinstance(layer, FixedThresholdClassifier):
            on_probability = layer.response_method != "decision_function" and hasattr(layer, "predict_proba")
            return (0.5 if on_probability else 0.0) if layer.threshold == "auto" else float(layer.threshold)
    return threshold_of(layers[-1][-1]) if isinstance(layers[-1], Pipeline) else None


def leakage_findings(
    estimator: Any, X: Any, sample: Sample, criterion: Criterion, pos_label: Any, rng: np.random.Generator
) -> dict[str, Any]:
    """The leakage and its ceiling, within the classes that the criterion compares, or why there is none.

    Without an estimator, only the ceiling is found.
    """
    if sample.groups.probabilities is not None:
        return {"_why_no_leakage": "probes need known groups"}
    strata = criterion.strata(sample.classes.tolist(), pos_label)[sample.labels]
    rows = np.flatnonzero((strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN))
    own, strata = sample.take(rows), strata[rows]
    groups = own.groups.codes
    found = {"max_leakage": conditional_entropy(groups, strata, own.weights) if len(rows) else np.nan}
    if estimator is None:
        return found | {"_why_no_leakage": "not measured"}
    if (wrapper := opaque_wrapper(estimator)) is not None:
        return found | {"_why_no_leakage": f"the embedding inside {type(wrapper).__name__} cannot be reached"}
    if not transformers_in(estimator):
        return found | {"_why_no_leakage": "the model has no embedding"}
    n_units = len(rows) if own.clusters is None else own.clusters.max(initial=0) + 1
    if n_units < max(MIN_ROWS, 2 * sample.groups.n_groups) or np.ptp(groups) == 0:
        return found | {"_why_no_leakage": "too few rows to train a probe"}
    Z = embedding_of(estimator, X)
    try:
        checked = as_embedding(Z)
    except (TypeError, ValueError):
        return found | {"_why_no_leakage": "the model's input is not a table of finite numbers"}
    leakage = mutual_information(
        Z if len(rows) == len(sample) else checked[rows],
        pd.Categorical(groups),
        y=strata,
        sample_weight=own.weights,
        clusters=own.clusters,
        random_state=_seed(rng),
    )
    return found | {"leakage": leakage}


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def _folds(
    X: Any, y: Any, clusters: Any, cv: Any, is_classifier: bool, rng: np.random.Generator
) -> list[tuple[Codes, Codes]]:
    """The rows to fit on and those to predict, in each fold."""
    if isinstance(X, list | tuple) or getattr(X, "ndim", 2) == 1:  # a row may be any object, such as a dict
        X = list(map(repr, X))
    sample = read_sample(
        Table(X, allow_nd=True), y, None, clusters=clusters, needs_labels=False, needs_groups=False
    )
    if isinstance(cv, int | np.integer):
        check_number("cv", cv, low=2, integer=True)
        outcomes = pd.factorize(columns_of(y, "y")[0].values, use_na_sentinel=False)[0]
        units = replace(sample, labels=outcomes).cv_groups
        places = deal_folds(outcomes * is_classifier, units, int(cv), rng)
        return [(np.flatnonzero(places != fold), np.flatnonzero(places == fold)) for fold in range(cv)]
    splitter = check_cv(cv, y, classifier=is_classifier)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    folds = list(splitter.split(X, y, sample.clusters if takes_groups else None))
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(sample))):
        raise ValueError("cv must put each row in exactly one test fold, as KFold does.")
    if (codes := sample.clusters) is not None and any(
        np.isin(codes[test], codes[train]).any() for train, test in folds
    ):
        raise ValueError(
            "cv puts rows of one cluster on both sides of a split. Pass an integer, or GroupKFold."
        )
    return folds


def _sliceable(name: str, table: Any, n_rows: int) -> Any:
    columns = columns_of(table, name)
    if any(len(column.values) != n_rows for column in columns):
        raise ValueError(f"{name} must have a value for each of the {n_rows} rows.")
    return pd.DataFrame({c.name: c.values for c in columns}) if isinstance(table, Mapping) else table


def _fitted(estimator: Any, X: Any, y: Any, by_row: dict[str, Any]) -> Any:
    """A copy, fitted with those of ``by_row`` that it or a step of it takes."""
    if any(
        key.endswith("sensitive_columns") and value is not None
        for key, value in estimator.get_params().items()
    ):
        by_row = {name: value for name, value in by_row.items() if name == "clusters"}
    direct = {name for name in by_row if has_fit_parameter(estimator, name)}
    with config_context(enable_metadata_routing=True):
        try:
            routed = set() if direct else get_routing_for_object(estimator).consumes("fit", list(by_row))
        except NotImplementedError:
            routed = set()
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
