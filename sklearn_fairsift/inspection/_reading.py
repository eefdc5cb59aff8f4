"""The arguments of an audit, as :class:`Outcomes`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Column,
    Floats,
    columns_of,
    declare_controls,
    encode_labels,
    encode_levels,
    is_frame,
    label_order,
    looks_continuous,
    match_predictions,
    read_continuous,
    read_periods,
    read_sample,
    require_complete,
)
from .._stats import Controls, Frequencies
from .._validation import check_option, listing
from ..metrics._disparity import read_decisions
from ._long_log import is_lazy, reduced
from ._outcomes import Outcomes, Periods

#: From probabilities, each class keeps a matrix between the groups. This bounds classes times groups.
MAX_PROBABLE_CELLS = 1000
#: With clusters, each class takes a pass over the rows.
MAX_CLUSTERED_CLASSES = 100
#: Controls and periods compare every pair of groups by itself, in every class.
MAX_PAIRED_GROUPS, MAX_PAIRED_CLASSES = 100, 20


def read_log(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    *,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    controls: Any = None,
    periods: Any = None,
    missing_groups: str = "error",
    intersectional: bool = True,
    task: str = "auto",
    y_name: str = "y_true",
    aligned_with: Mapping[str, Any] | None = None,
    known_classes: Sequence[Any] = (),
) -> Outcomes:
    """Check the arguments against each other.

    ``aligned_with`` names any others that hold a value a row. ``known_classes`` are a model's, or the
    positive one. ``sample_weight`` may be the ``Frequencies`` of rows that each stand for several.
    """
    check_option("task", task, ("auto", "classification", "regression"))
    if y_pred is None:
        raise ValueError("y_pred is None, and decisions are needed. From scores, pass y_score > cutoff.")
    if sensitive_features is None and group_probabilities is None:
        raise ValueError("The audit needs each row's group. Pass sensitive_features or group_probabilities.")
    if is_lazy(y_pred):
        if group_probabilities is not None or task == "regression":
            raise TypeError("Dask columns can hold decisions and known groups only. Compute them first.")
        log = {"y_true": y_true, "y_pred": y_pred, "sensitive_features": sensitive_features}
        log |= {
            "sample_weight": sample_weight,
            "clusters": clusters,
            "controls": controls,
            "periods": periods,
        }
        found = reduced(log | {"missing_groups": missing_groups})
        y_true, y_pred, sensitive_features, sample_weight, clusters, controls, periods = map(found.get, log)
        task, aligned_with = "classification", None
    frequencies = sample_weight if isinstance(sample_weight, Frequencies) else None
    n_rows = len(columns_of(y_pred, "y_pred")[0])
    row_counts = None if frequencies is None else frequencies.counts
    control_columns = [] if controls is None else columns_of(controls, "controls", n_rows)
    period_columns = [] if periods is None else columns_of(periods, "periods", n_rows)
    indexed = {str(column): column for column in control_columns + period_columns}
    options: dict[str, Any] = {
        "group_probabilities": group_probabilities,
        "sample_weight": sample_weight if frequencies is None else None,
        "clusters": clusters,
        "missing_groups": missing_groups,
        "overlapping": not intersectional,
        "y_name": y_name,
        "n_rows": n_rows,
        "row_counts": row_counts,
        "aligned_with": {"y_pred": y_pred, **indexed, **(aligned_with or {})},
    }
    true: Any
    predicted: Any
    if task == "regression" or (task == "auto" and _are_amounts(y_true, y_pred)):
        predicted = read_continuous(y_pred, "y_pred")
        true = None if y_true is None else read_continuous(y_true, y_name, len(predicted))
        sample = read_sample(None, y_true, sensitive_features, needs_labels=False, **options)
    else:
        sample, predicted = read_decisions(
            y_true, y_pred, sensitive_features, known_classes=known_classes, **options
        )
        true = None if y_true is None else sample.labels
        if task == "auto" and looks_continuous(np.r_[predicted, : len(sample.classes)], sample.classes):
            raise ValueError(
                f"y_pred has {len(sample.classes)} distinct whole numbers, which may be amounts or classes. "
                "Pass task='regression' or task='classification'."
            )
    frequencies = (
        Frequencies.from_weights(sample.weights, len(sample)) if frequencies is None else frequencies
    )
    outcomes = Outcomes(
        sample,
        true,
        predicted,
        frequencies,
        _read_controls(control_columns, row_counts, are_crossed=len(sample.classes) > 0),
        _read_periods(period_columns),
    )
    _check_limits(outcomes, intersectional)
    return outcomes


def read_logs(
    predictions: Mapping[Any, Any], X: Any, y: Any, sensitive_features: Any, **options: Any
) -> dict[Any, Outcomes]:
    """Each candidate's outcomes, all with the same rows, groups and classes."""
    named = {f"y_pred of {name!r}": values for name, values in predictions.items()}
    options = {"task": "classification", "y_name": "y", "aligned_with": {"X": X} | named} | options
    first = read_log(y, next(iter(predictions.values())), sensitive_features, **options)
    sample = first.sample
    if first.classes is None:
        amounts = (read_continuous(values, name, len(sample)) for name, values in named.items())
        return {name: replace(first, predicted=own) for name, own in zip(predictions, amounts, strict=True)}
    encoded = [encode_labels(values, name, len(sample)) for name, values in named.items()]
    for codes, own in encoded:
        labels, _, classes = match_predictions(sample.labels, sample.classes, own[codes])
        sample = replace(sample, labels=labels, classes=np.array(classes, dtype=object))
    places, found = {label_order(label): c for c, label in enumerate(classes)}, {}
    for name, (codes, own) in zip(predictions, encoded, strict=True):
        predicted = np.array([places[label_order(label)] for label in own.tolist()])[codes]
        own_sample, true = (replace(sample, labels=predicted), None) if y is None else (sample, sample.labels)
        found[name] = replace(first, sample=own_sample, true=true, predicted=predicted)
    return found


def read_scores(y_score: Any, outcomes: Outcomes, positive: int, is_favourable: bool) -> Floats:
    """The scores for the positive class, from one column or from a column for each class."""
    columns, classes = columns_of(y_score, "y_score"), outcomes.classes or []
    if len(columns) != len(classes) and not (len(columns) == 1 and is_favourable):
        raise ValueError(
            f"y_score has {len(columns)} column{'s' * (len(columns) > 1)}. Pass a column for each of "
            f"{listing(classes)}, or pass pos_label and the scores for it."
        )
    names = [label_order(column.name) for column in columns]
    if is_frame(y_score) and set(names) == set(map(label_order, classes)):
        positive = names.index(label_order(classes[positive]))
    return read_continuous(
        columns[positive if len(columns) > 1 else 0].values, "y_score", len(outcomes.sample)
    )


def _read_controls(columns: list[Column], row_counts: Floats | None, *, are_crossed: bool) -> Controls | None:
    if not columns:
        return None
    controls = Controls(levels={}, numbers={})
    for column in declare_controls(columns, are_crossed=are_crossed, row_counts=row_counts):
        if column.declared == "numeric":
            controls.numbers[column.name] = read_continuous(column.values, str(column))
        else:
            levels = encode_levels(column, row_counts=row_counts)
            require_complete(column, levels)
            controls.levels[column.name] = levels.codes
    return controls


def _read_periods(columns: list[Column]) -> Periods | None:
    if not columns:
        return None
    if len(columns) > 1:
        raise ValueError("periods must be one column, of dates or of labels such as '2024 Q1'.")
    periods = read_periods(columns[0])
    return Periods(periods.codes.astype(np.intp), periods.categories.rename("period"))


def _check_limits(outcomes: Outcomes, intersectional: bool) -> None:
    groups, n_classes = outcomes.sample.groups, len(outcomes.sample.classes)
    n_groups = max(each.n_groups for each in groups.compared(intersectional))
    if groups.probabilities is not None:
        if n_classes * groups.n_groups > MAX_PROBABLE_CELLS:
            raise ValueError(
                f"With group_probabilities, the limit on classes times groups is {MAX_PROBABLE_CELLS}. "
                "Add some of its columns together."
            )
        if outcomes.controls is not None:
            raise ValueError(
                "controls need known groups: within a level, group_probabilities are no longer calibrated, "
                "and would understate the gap. Audit each level with probabilities made for it."
            )
        outcomes.rows().check_groups(has_intervals=True)
    if outcomes.sample.clusters is not None and n_classes > MAX_CLUSTERED_CLASSES:
        raise ValueError(f"With clusters, the limit is {MAX_CLUSTERED_CLASSES} classes; got {n_classes}.")
    is_paired = outcomes.controls is not None or outcomes.periods is not None
    if is_paired and (n_groups > MAX_PAIRED_GROUPS or n_classes > MAX_PAIRED_CLASSES):
        raise ValueError(
            f"With controls or periods, the limit is {MAX_PAIRED_GROUPS} groups and {MAX_PAIRED_CLASSES} "
            f"classes; got {n_groups} and {n_classes}. Use fewer sensitive columns, or intersectional=False."
        )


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
        "as y_score, with the decisions as y_pred. For amounts such as pay, pass task='regression'."
    )
