"""Class labels, true and predicted, as codes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from .._validation import listing, warn
from ..exceptions import LabelWarning, MergedSpellingsWarning
from ._columns import Column, columns_of
from ._levels import MAX_NUMERIC_LEVELS, encode_levels, label_order
from ._typing import AnyArray, Codes, Label, UserData

#: A table of rates has a row and a column for each class.
MAX_CLASSES = 1000
#: A continuous target's rarest values are this many times rarer than its commonest. Classes seldom are.
_MAX_CLASS_IMBALANCE = 20
#: A class that the true labels happen to lack is rare. Predictions of it past this share are another coding.
_MAX_FOREIGN_SHARE = 0.05


class NotClassLabelsError(ValueError):
    """Values that must be class labels are continuous, or too many."""


def encode_labels(y: UserData, name: str = "y", n_rows: int | None = None) -> tuple[Codes, AnyArray]:
    """Each row's class as a code, and the sorted classes, in the type that they were given in."""
    column = _label_column(y, name, n_rows)
    levels = encode_levels(column)
    if n_missing := sum(levels.missing.values()):
        words = [word for word in levels.missing if word]
        written = f" or {listing(words)}" if words else ""
        raise ValueError(f"{name} contains NaN or None{written} in {n_missing} rows. Drop those rows.")
    labels = _of_one_type(levels.labels, name)
    if len(labels) > MAX_CLASSES:
        raise NotClassLabelsError(
            f"{name} has {len(labels)} classes, and the limit is {MAX_CLASSES}. Bin it first."
        )
    if levels.merged:
        warn(f"Merged spellings in {name}: {'; '.join(levels.merged)}.", MergedSpellingsWarning)
    dtype = object if isinstance(labels[0], str) else None
    if isinstance(column.values, np.ndarray) and column.values.dtype != object:
        dtype = column.values.dtype.type
    classes, ranks = np.unique(np.array(labels, dtype=dtype), return_inverse=True)
    return ranks[levels.codes], classes


@contextmanager
def classes_needed(reason: str | None) -> Iterator[None]:
    """Add ``reason`` to the error if the block fails because some values are not class labels."""
    try:
        yield
    except NotClassLabelsError as error:
        if reason is None:
            raise
        raise ValueError(f"{error} {reason}") from None


def match_predictions(
    true: Codes, true_classes: AnyArray, y_pred: UserData
) -> tuple[Codes, Codes, list[Label]]:
    """True labels that are coded already, and predicted ones, as codes into one sorted list of classes.

    A class is spelt as it is among the true labels.
    """
    predicted, given_classes = encode_labels(y_pred, "y_pred", len(true))
    true_labels = true_classes.tolist()
    true_spelling = {label_order(label): label for label in true_labels}
    predicted_labels = [true_spelling.get(label_order(label), label) for label in given_classes.tolist()]
    if not set(predicted_labels) <= set(true_labels):
        both = (
            f"y_true has the labels {listing(true_labels)} and y_pred has {listing(given_classes.tolist())}."
        )
        if _is_another_coding(true_labels, predicted_labels, predicted):
            raise ValueError(f"{both} Code them alike: as they are, the predictions cannot be judged.")
        warn(f"{both} A label that y_true lacks always counts as wrong.", LabelWarning)
    classes = sorted({*true_labels, *predicted_labels})
    if true_labels != classes:
        true = np.searchsorted(classes, true_labels)[true]
    if predicted_labels != classes:
        predicted = np.searchsorted(classes, predicted_labels)[predicted]
    return true, predicted, classes


def looks_continuous(labels: Codes, classes: AnyArray) -> bool:
    """Whether labels that are whole numbers look like a target for regression, and not like codes."""
    if classes.dtype.kind not in "iuf" or len(classes) <= MAX_NUMERIC_LEVELS:
        return False
    counts_up = classes[0] in (0, 1) and (np.diff(classes) == 1).all()
    sizes = np.bincount(labels)
    return bool(not counts_up or sizes.max() > _MAX_CLASS_IMBALANCE * sizes.min())


def are_continuous_predictions(y_true: UserData, y_pred: UserData) -> bool:
    """Whether predictions are a regressor's. Fractions that may be a classifier's scores are an error."""
    predicted, *others = (column.values for column in columns_of(y_pred, "y_pred"))
    true = None if y_true is None else columns_of(y_true, "y_true")[0].values
    if others:
        return False
    if true is not None and _has_fractions(true):
        return _has_fractions(predicted) or len(pd.unique(predicted)) > 2
    if not _has_fractions(predicted):
        return False
    may_be_probabilities = pd.Series(predicted).dropna().between(0, 1).all()
    if (
        true is not None
        and true.dtype.kind in "iuf"
        and len(pd.unique(true)) > 2
        and not may_be_probabilities
    ):
        return True
    raise ValueError(
        "y_pred is continuous, and class labels are needed. If it holds probabilities or scores, pass them "
        "as y_score, with the decisions as y_pred. For amounts such as pay, pass task='regression'."
    )


def warn_if_continuous(labels: Codes, classes: AnyArray) -> None:
    """Tell the user of a classifier that its target looks like one for regression."""
    if looks_continuous(labels, classes):
        warn(
            f"y has {len(classes)} distinct whole numbers and looks like a regression target, but each "
            "is taken as a class. Bin it with pandas.cut, or pass strings if they are classes.",
            LabelWarning,
        )


def _label_column(y: UserData, name: str, n_rows: int | None) -> Column:
    if y is None:
        raise ValueError(f"This method requires {name} to be passed, but the target {name} is None.")
    column, *others = columns_of(y, name)
    if others:
        raise ValueError(
            f"{name} should be a 1d array of class labels, but has {1 + len(others)} columns. "
            "If they are probabilities, pass the output of predict."
        )
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: {name} has {len(column)}, not {n_rows}.")
    if len(column) == 0:
        raise ValueError(f"{name} has no rows.")
    may_have_fractions = column.values.dtype.kind in "fcO" and not isinstance(
        column.values.dtype, pd.StringDtype
    )
    if may_have_fractions and any(map(_is_fraction, column.factorize().values)):
        raise NotClassLabelsError(
            f"Unknown label type: {name} is continuous, complex or contains infinity, and class labels are "
            "needed. If it holds probabilities or scores, pass the output of predict."
        )
    return column


def _has_fractions(values: AnyArray) -> bool:
    return values.dtype.kind == "f" and bool((pd.Series(values) % 1 > 0).any())


def _is_fraction(value: Label) -> bool:
    return isinstance(value, complex) or (isinstance(value, float) and not value.is_integer())


def _of_one_type(labels: list[Label], name: str) -> list[Label]:
    """Where some labels are numbers, those that are text must spell numbers too."""
    numbers = [label for label in labels if not isinstance(label, str)]
    if len(numbers) in (0, len(labels)):
        return labels
    keys = [label_order(label)[1] for label in labels]
    if any(isinstance(key, str) for key in keys):
        raise ValueError(f"Unknown label type: {name} mixes strings and numbers: {listing(labels)}.")
    return [type(numbers[0])(key) for key in keys]


def _is_another_coding(true_labels: list[Label], predicted_labels: list[Label], predicted: Codes) -> bool:
    """Whether predicted labels that are never true ones stand for the true ones that are never predicted."""
    if len({isinstance(label, str) for label in true_labels + predicted_labels}) > 1:
        return True
    if min(len(true_labels), len(predicted_labels)) == 1 or set(true_labels) <= set(predicted_labels):
        return False
    is_foreign = np.array([label not in true_labels for label in predicted_labels])
    return len(true_labels) == 2 or is_foreign[predicted].mean() > _MAX_FOREIGN_SHARE
