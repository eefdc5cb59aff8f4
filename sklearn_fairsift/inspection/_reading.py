"""The arguments of an audit, as a :class:`Log`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Floats,
    Groups,
    columns_of,
    encode_labels,
    is_frame,
    match_predictions,
    read_sample,
    warn_if_amount,
)
from .._validation import check_option, listing
from ._dask_log import is_lazy, reduce_log
from ._log import Grouping, Log

#: From probabilities, each class keeps a matrix between the groups. This bounds classes times groups.
MAX_PROBABLE_CELLS = 1000


def read_log(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    *,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    missing_groups: str = "error",
    task: str = "auto",
    y_name: str = "y_true",
    aligned_with: Mapping[str, Any] | None = None,
    known_classes: Sequence[Any] = (),
) -> Log:
    """Check the arguments against each other.

    ``aligned_with`` names any others that hold a value a row. ``known_classes`` are a model's, or
    the positive one: a log in which all decisions are alike does not show them.
    """
    check_option("task", task, ("auto", "classification", "regression"))
    if y_pred is None:
        raise ValueError("y_pred is None, and decisions are needed. From scores, pass y_score > cutoff.")
    if sensitive_features is None and group_probabilities is None:
        raise ValueError("The audit needs each row's group. Pass sensitive_features or group_probabilities.")
    if is_lazy(y_pred):
        if group_probabilities is not None or task == "regression":
            raise TypeError("Dask columns can hold decisions and known groups only. Compute them first.")
        reduced = reduce_log(y_true, y_pred, sensitive_features, sample_weight, missing_groups)
        log = read_log(
            *reduced[:3], missing_groups=missing_groups, task="classification", known_classes=known_classes
        )
        return replace(log, repeats=reduced.repeats, weights=reduced.weights, squares=reduced.squares)

    is_regression = task == "regression" or (task == "auto" and _are_amounts(y_true, y_pred))
    n_rows = len(columns_of(y_pred, "y_pred")[0].values)
    sample = read_sample(
        None,
        y_true,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        missing_groups=missing_groups,
        y_name=y_name,
        needs_labels=y_true is not None and not is_regression,
        n_rows=n_rows,
        aligned_with={"y_pred": y_pred, **(aligned_with or {})},
    )
    true: Any = None
    predicted: Any
    if is_regression:
        true = None if y_true is None else read_numbers(y_true, y_name, n_rows)
        predicted, classes = read_numbers(y_pred, "y_pred", n_rows), None
    elif y_true is None:
        predicted, found = encode_labels(y_pred, "y_pred")
        classes = found.tolist()
    else:
        true, predicted, classes = match_predictions(sample.labels, sample.classes, y_pred)
    if classes is not None and task == "auto":
        warn_if_amount(
            np.r_[predicted, np.arange(len(classes))], np.array(classes), "y_pred", "Pass task='regression'"
        )
    if classes is not None and len(classes) == 1:
        only, classes = classes[0], _with_absent_class(classes[0], known_classes)
        predicted = predicted + classes.index(only)
        true = None if true is None else predicted
    groups, weights = _grouping(sample.groups), sample.weights
    if groups.members.ndim == 2 and len(classes or ()) * len(groups.index) > MAX_PROBABLE_CELLS:
        raise ValueError(
            f"With group_probabilities, the classes times the groups may be at most {MAX_PROBABLE_CELLS}. "
            "Add some of its columns together."
        )
    attributes = {each.names[0]: _grouping(each) for each in sample.groups.attributes or [sample.groups]}
    log = Log(true, predicted, classes, groups, attributes)
    return (
        log
        if weights is None
        else replace(log, repeats=np.sign(weights), weights=weights, squares=weights**2)
    )


def read_logs(
    predictions: Mapping[Any, Any], X: Any, y: Any, sensitive_features: Any, **options: Any
) -> dict[Any, Log]:
    """A log for each candidate, all with the same rows, groups and classes."""
    named = {f"y_pred of {name!r}": values for name, values in predictions.items()}
    n_rows, seen = None, []
    for name, values in named.items():
        seen.append(encode_labels(values, name, n_rows))
        n_rows = len(seen[0][0])
    first = next(iter(predictions.values()))
    log = read_log(
        y,
        first,
        sensitive_features,
        task="classification",
        y_name="y",
        aligned_with={"X": X} | named,
        **options,
    )
    reference = log.predicted if log.true is None else log.true, np.array(log.classes)
    classes = sorted({label for codes, own in seen for label in match_predictions(*reference, own[codes])[2]})
    true = None if log.true is None else np.searchsorted(classes, log.classes or [])[log.true]
    return {
        name: replace(
            log, true=true, predicted=np.searchsorted(classes, own.tolist())[codes], classes=classes
        )
        for name, (codes, own) in zip(predictions, seen, strict=True)
    }


def read_numbers(values: Any, name: str, n_rows: int) -> Floats:
    """One finite number a row."""
    column, *others = columns_of(values, name)
    if others or len(column.values) != n_rows:
        shape = (len(column.values), 1 + len(others))
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has shape {shape}, not ({n_rows}, 1)."
        )
    try:
        numbers = pd.Series(column.values).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from error
    if count := int((~np.isfinite(numbers)).sum()):
        raise ValueError(f"{name} contains NaN or infinity in {count} rows. Drop those rows.")
    return numbers


def read_scores(y_score: Any, log: Log, positive: int, pos_label: Any) -> Floats:
    """The scores for the positive class, from one column or from a column for each class."""
    columns, classes = columns_of(y_score, "y_score"), log.classes or []
    is_for_one = len(columns) == 1 and (len(classes) <= 2 or pos_label is not None)
    if not is_for_one and len(columns) != len(classes):
        raise ValueError(
            f"y_score has {len(columns)} columns. Pass a column for each of {listing(classes)}, or pass "
            "pos_label and the scores for it."
        )
    names = [column.name for column in columns]
    if is_frame(y_score) and set(names) == set(classes):
        positive = names.index(classes[positive])
    return read_numbers(columns[0 if is_for_one else positive].values, "y_score", len(log.predicted))


def group_index(groups: Groups) -> pd.Index:
    """The groups as an index, with a level for each sensitive column."""
    names = [name if isinstance(name, str) and name else None for name in groups.names]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(groups.labels, names=names)
    return pd.Index(groups.labels, name=names[0], tupleize_cols=False)


def _are_amounts(y_true: Any, y_pred: Any) -> bool:
    """Whether the predictions have fractions that cannot be a classifier's probabilities or scores."""

    def fractional(values: Any) -> bool:
        return values.dtype.kind == "f" and bool((pd.Series(values) % 1 > 0).any())

    predicted, *others = (column.values for column in columns_of(y_pred, "y_pred"))
    true = None if y_true is None else columns_of(y_true, "y_true")[0].values
    if others:
        return False
    if true is not None and fractional(true):
        return fractional(predicted) or len(pd.unique(predicted)) > 2
    if not fractional(predicted):
        return False
    are_shares = pd.Series(predicted).dropna().between(0, 1).all()
    if true is not None and true.dtype.kind in "iuf" and len(pd.unique(true)) > 2 and not are_shares:
        return True
    raise ValueError(
        "y_pred is continuous, and class labels are needed. If it holds probabilities or scores, pass them "
        "as y_score, with the decisions as y_pred. For a regressor's predictions, pass task='regression'."
    )


def _with_absent_class(only: Any, known_classes: Sequence[Any]) -> list[Any]:
    """The classes of a log that shows only one. 0 and -1 are taken to go with 1, and 1 with 0."""
    classes = {only, *(label for label in known_classes if isinstance(label, str) == isinstance(only, str))}
    if classes in ({-1}, {0}, {1}):
        classes |= {type(only)(only != 1)}
    return sorted(classes)


def _grouping(groups: Groups) -> Grouping:
    return Grouping(
        groups.codes if groups.probabilities is None else groups.probabilities, group_index(groups)
    )
