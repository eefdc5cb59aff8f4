"""Several favourable classes, such as hired and offered, as one class against the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._data import Floats, Label, UserData, columns_of, label_order
from .._validation import listing
from ._outcomes import Outcomes
from ._reading import read_scores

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


def merge_favourable(outcomes: Outcomes, labels: Sequence[Label], known: Iterable[Label] = ()) -> Outcomes:
    """The outcomes in two classes, if there are several labels. Each must occur, or be ``known``."""
    if len(labels) == 1 or outcomes.classes is None:
        return outcomes
    possible = set(map(label_order, [*outcomes.classes, *known]))
    if strange := [label for label in labels if label_order(label) not in possible]:
        raise ValueError(f"pos_label has {listing(strange)}, and the labels are {listing(outcomes.classes)}.")
    merged = _is_favourable(outcomes.classes, labels).astype(np.intp)
    classes = np.array([_OTHERS, favourable_name(labels)], dtype=object)
    sample = replace(outcomes.sample, labels=merged[outcomes.sample.labels], classes=classes)
    true = None if outcomes.true is None else sample.labels
    return replace(outcomes, sample=sample, true=true, predicted=merged[outcomes.predicted])


def merge_scores(y_score: UserData, outcomes: Outcomes, labels: Sequence[Label]) -> UserData | Floats:
    """From a probability for each class of the unmerged outcomes, that of the favourable ones together."""
    if (
        len(labels) == 1
        or y_score is None
        or not outcomes.classes
        or len(columns_of(y_score, "y_score")) == 1
    ):
        return y_score
    scores = np.array([read_scores(y_score, outcomes, c, True) for c in range(len(outcomes.classes))])
    if not are_probabilities(scores.T):
        raise ValueError(
            "With a list as pos_label, y_score must be one column, or probabilities that sum to 1."
        )
    return scores[_is_favourable(outcomes.classes, labels)].sum(axis=0).clip(max=1)


def are_probabilities(scores: Floats) -> bool:
    return bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3))


def _is_favourable(classes: Sequence[Label], labels: Sequence[Label]) -> np.ndarray:
    keys = set(map(label_order, labels))
    return np.array([label_order(label) in keys for label in classes])
