"""The arguments of an audit that hold a value for each row, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._data import (
    AnyArray,
    Column,
    Floats,
    Label,
    UserData,
    are_continuous_predictions,
    columns_of,
    declare_controls,
    encode_labels,
    encode_levels,
    label_order,
    looks_continuous,
    match_predictions,
    possible_codes,
    read_continuous,
    read_periods,
    read_sample,
    require_complete,
)
from .._stats import Controls, Frequencies
from .._validation import check_option
from ..metrics._disparity import read_decisions
from ._audit_data import AuditData
from ._long_log import is_lazy, reduce_log

#: From probabilities, each class keeps a matrix between the groups. This bounds classes times groups.
MAX_PROBABLE_CELLS = 1000
#: With clusters, each class takes a pass over the rows.
MAX_CLUSTERED_CLASSES = 100
#: Controls and periods compare every pair of groups by itself, in every class.
MAX_PAIRED_GROUPS = 100
MAX_PAIRED_CLASSES = 20


def read_audit_data(
    y_true: UserData,
    y_pred: UserData,
    sensitive_features: UserData,
    *,
    group_probabilities: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    controls: UserData = None,
    periods: UserData = None,
    missing_groups: str = "error",
    intersectional: bool = True,
    task: str = "auto",
    y_name: str = "y_true",
    aligned_with: Mapping[str, UserData] | None = None,
    known_classes: Sequence[Label] = (),
) -> AuditData:
    """``sample_weight`` may be the ``Frequencies`` of rows that each stand for several.

    ``aligned_with`` names any other arguments that hold a value a row. ``known_classes`` are a model's, or
    the favourable ones.
    """
    check_option("task", task, ("auto", "classification", "regression"))
    if y_pred is None:
        raise ValueError("y_pred is None, and decisions are needed. From scores, pass y_score > cutoff.")
    if sensitive_features is None and group_probabilities is None:
        raise ValueError("The audit needs each row's group. Pass sensitive_features or group_probabilities.")
    if is_lazy(y_pred):
        if group_probabilities is not None or task == "regression":
            raise TypeError("Dask columns can hold decisions and known groups only. Compute them first.")
        distinct_rows = reduce_log(
            y_true=y_true,
            y_pred=y_pred,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            clusters=clusters,
            controls=controls,
            periods=periods,
            missing_groups=missing_groups,
        )
        return read_audit_data(
            **distinct_rows,
            intersectional=intersectional,
            task="classification",
            y_name=y_name,
            known_classes=known_classes,
        )

    frequencies = sample_weight if isinstance(sample_weight, Frequencies) else None
    row_counts = None if frequencies is None else frequencies.counts
    outcome = columns_of(y_pred, "y_pred")[0]
    n_rows = len(outcome)
    control_columns = [] if controls is None else columns_of(controls, "controls", n_rows)
    period_columns = [] if periods is None else columns_of(periods, "periods", n_rows)
    others = {str(column): column for column in control_columns + period_columns}
    arguments = {
        "group_probabilities": group_probabilities,
        "sample_weight": sample_weight if frequencies is None else None,
        "clusters": clusters,
        "missing_groups": missing_groups,
        "overlapping": not intersectional,
        "y_name": y_name,
        "n_rows": n_rows,
        "row_counts": row_counts,
        "aligned_with": {"y_pred": y_pred, **others, **(aligned_with or {})},
    }
    true: AnyArray | None
    predicted: AnyArray
    if task == "regression" or (task == "auto" and are_continuous_predictions(y_true, y_pred)):
        predicted = read_continuous(y_pred, "y_pred")
        true = None if y_true is None else read_continuous(y_true, y_name, n_rows)
        sample = read_sample(None, y_true, sensitive_features, needs_labels=False, **arguments)
    else:
        sample, predicted = read_decisions(
            y_true, y_pred, sensitive_features, known_classes=known_classes, **arguments
        )
        true = None if y_true is None else sample.labels
        with_every_class = np.append(predicted, np.arange(len(sample.classes)))
        if task == "auto" and looks_continuous(with_every_class, sample.classes):
            raise ValueError(
                f"y_pred has {len(sample.classes)} distinct whole numbers, which may be amounts or classes. "
                "Pass task='regression' or task='classification'."
            )
    data = AuditData(
        sample=sample,
        true=true,
        predicted=predicted,
        frequencies=frequencies or Frequencies.from_weights(sample.weights, n_rows),
        controls=_read_controls(control_columns, row_counts, are_crossed=len(sample.classes) > 0),
        periods=_read_periods(period_columns),
    )
    if not data.classes:
        unnamed = "outcome" if y_true is None else "prediction"
        is_named = isinstance(outcome.name, str) and outcome.name.strip()
        data = replace(data, outcome_name=outcome.name if is_named else unnamed)
    _check_limits(data, intersectional)
    return data


def read_candidates(
    predictions: Mapping[Label, UserData],
    X: UserData,
    y: UserData,
    sensitive_features: UserData,
    *,
    task: str = "classification",
    aligned_with: Mapping[str, UserData] | None = None,
    **arguments: UserData,
) -> dict[Label, AuditData]:
    """Each candidate's data, all with the same rows, groups and classes."""
    titles = {name: f"y_pred of {name!r}" for name in predictions}
    named = {titles[name]: values for name, values in predictions.items()}
    aligned_with = {"X": X, **named, **(aligned_with or {})}
    baseline = next(iter(predictions.values()))
    first = read_audit_data(
        y, baseline, sensitive_features, task=task, y_name="y", aligned_with=aligned_with, **arguments
    )
    sample = first.sample
    if not first.classes:
        return {
            name: replace(first, predicted=read_continuous(values, titles[name], len(sample)))
            for name, values in predictions.items()
        }

    encoded = {name: encode_labels(values, titles[name], len(sample)) for name, values in predictions.items()}
    for codes, own_classes in encoded.values():
        labels, _, classes = match_predictions(sample.labels, sample.classes, own_classes[codes])
        sample = replace(sample, labels=labels, classes=np.array(classes, dtype=object))
    shared_codes = {label_order(label): code for code, label in enumerate(classes)}
    candidates = {}
    for name, (codes, own_classes) in encoded.items():
        predicted = np.array([shared_codes[label_order(label)] for label in own_classes.tolist()])[codes]
        if y is None:
            candidates[name] = replace(first, sample=replace(sample, labels=predicted), predicted=predicted)
        else:
            candidates[name] = replace(first, sample=sample, true=sample.labels, predicted=predicted)
    return candidates


def _read_controls(columns: list[Column], row_counts: Floats | None, *, are_crossed: bool) -> Controls | None:
    if not columns:
        return None
    controls = Controls(levels={}, numbers={})
    declared = declare_controls(columns, are_crossed=are_crossed, row_counts=row_counts)
    for given, column in zip(columns, declared, strict=True):
        if column.declared == "numeric":
            numbers = read_continuous(column.values, str(column))
            controls.numbers[column.name] = numbers
            if (codes := possible_codes(given, numbers, row_counts)) is not None:
                controls.fixed_effects[column.name] = codes
        else:
            levels = encode_levels(column, row_counts=row_counts)
            require_complete(column, levels)
            controls.levels[column.name] = levels.codes
    return controls


def _read_periods(columns: list[Column]) -> pd.Categorical | None:
    if len(columns) > 1:
        raise ValueError("periods must be one column, of dates or of labels such as '2024 Q1'.")
    return read_periods(columns[0]) if columns else None


def _check_limits(data: AuditData, intersectional: bool) -> None:
    n_classes = len(data.classes)
    n_groups = max(groups.n_groups for groups in data.groups.compared(intersectional))
    if data.groups.probabilities is not None:
        if n_classes * data.groups.n_groups > MAX_PROBABLE_CELLS:
            raise ValueError(
                f"With group_probabilities, the limit on classes times groups is {MAX_PROBABLE_CELLS}. "
                "Add some of its columns together."
            )
        if data.controls is not None:
            raise ValueError(
                "controls need known groups: within a level, group_probabilities are no longer calibrated, "
                "and would understate the gap. Audit each level with probabilities made for it."
            )
        data.rows.check_groups(has_intervals=True)
    if data.sample.clusters is not None and n_classes > MAX_CLUSTERED_CLASSES:
        raise ValueError(f"With clusters, the limit is {MAX_CLUSTERED_CLASSES} classes; got {n_classes}.")
    is_paired = data.controls is not None or data.periods is not None
    if is_paired and (n_groups > MAX_PAIRED_GROUPS or n_classes > MAX_PAIRED_CLASSES):
        raise ValueError(
            f"With controls or periods, the limit is {MAX_PAIRED_GROUPS} groups and {MAX_PAIRED_CLASSES} "
            f"classes; got {n_groups} and {n_classes}. Use fewer sensitive columns, or intersectional=False."
        )
