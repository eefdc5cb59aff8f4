"""The favourable classes, such as hired and offered: as one class against the rest, and their score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._criteria import favourable_class
from .._data import Floats, Label, Mask, UserData, columns_of, is_frame, label_order, read_continuous
from .._validation import listing
from ._audit_data import AuditData

_OTHERS = "other"


def favourable_labels(pos_label: UserData) -> list[Label]:
    """The values of ``pos_label``, which is one label, a list of them, or None."""
    labels = pd.Series(list(pos_label)).tolist() if pd.api.types.is_list_like(pos_label) else [pos_label]
    if not labels:
        raise ValueError("pos_label is an empty list. Name at least one favourable class.")
    return list({label_order(label): label for label in labels}.values())


def favourable_name(labels: Sequence[Label]) -> Label:
    """What a report calls the class that they make together."""
    return labels[0] if len(labels) == 1 else " or ".join(map(str, labels))


def merge_favourable(
    data: AuditData, labels: Sequence[Label], known: Iterable[Label] = (), *, needs_two: bool = False
) -> AuditData:
    """The favourable classes as one against the rest, if there are several or the caller ``needs_two``.

    Each must occur, or be ``known``.
    """
    has_too_many = needs_two and len(data.classes) > 2 and labels[0] is not None
    if not data.classes or (len(labels) == 1 and not has_too_many):
        return data
    possible = set(map(label_order, [*data.classes, *known]))
    if strange := [label for label in labels if label_order(label) not in possible]:
        raise ValueError(f"pos_label has {listing(strange)}, and the labels are {listing(data.classes)}.")
    merged = is_among(data.classes, labels).astype(np.intp)
    classes = np.array([_OTHERS, favourable_name(labels)], dtype=object)
    sample = replace(data.sample, labels=merged[data.sample.labels], classes=classes)
    true = None if data.true is None else sample.labels
    return replace(data, sample=sample, true=true, predicted=merged[data.predicted])


def read_scores(y_score: UserData, data: AuditData, labels: Sequence[Label]) -> Floats:
    """The favourable classes' score or, if none is known, a column for each class of the unmerged data."""
    classes = data.classes
    if not classes:
        raise ValueError("y_score is for a classifier, and y_pred holds a regressor's predictions.")
    columns = columns_of(y_score, "y_score")
    favourable = favourable_class(classes, labels[0]) if len(labels) == 1 else None
    if len(columns) == 1 and (favourable is not None or len(labels) > 1):
        return read_continuous(columns[0].values, "y_score", len(data.sample))
    if len(columns) != len(classes):
        found = "1 column" if len(columns) == 1 else f"{len(columns)} columns"
        raise ValueError(
            f"y_score has {found}. Pass a column for each of {listing(classes)}, or pass pos_label and the "
            "scores for it."
        )
    by_name = {label_order(column.name): column for column in columns}
    if is_frame(y_score) and by_name.keys() == set(map(label_order, classes)):
        columns = [by_name[label_order(label)] for label in classes]
    if favourable is not None:
        return read_continuous(columns[favourable].values, "y_score", len(data.sample))
    scores = np.column_stack(
        [read_continuous(column.values, "y_score", len(data.sample)) for column in columns]
    )
    if len(labels) == 1:
        return scores
    if not are_probabilities(scores):
        raise ValueError(
            "With a list as pos_label, y_score must be one column, or probabilities that sum to 1."
        )
    return scores[:, is_among(classes, labels)].sum(axis=1).clip(max=1)


def are_probabilities(scores: Floats) -> bool:
    return bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3))


def is_among(classes: Sequence[Label], labels: Sequence[Label]) -> Mask:
    keys = set(map(label_order, labels))
    return np.array([label_order(label) in keys for label in classes])
