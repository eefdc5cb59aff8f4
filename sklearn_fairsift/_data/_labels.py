"""Class labels to codes. Every rule about them is here, once."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validation import listing, warn
from ..exceptions import LabelWarning
from ._columns import columns_of, spelling_key
from ._groups import MAX_NUMERIC_LEVELS

#: A table of rates has a row and a column for each class.
MAX_CLASSES = 1000
#: Integer labels with more values than this are more likely an amount than codes, however evenly they occur.
_MOST_CODED_CLASSES = 50
#: The rarest values of an amount are this many times rarer than the commonest. Coded classes seldom are.
_UNEVEN = 20


def encode_labels(
    y: Any, name: str = "y", n_rows: int | None = None
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each row's class as a code, and the sorted classes, in the type that they were given in."""
    if y is None:
        raise ValueError(f"This method requires {name} to be passed, but the target {name} is None.")
    columns = columns_of(y, name)
    if len(columns) != 1:
        raise ValueError(
            f"{name} should be a 1d array of class labels, but has {len(columns)} columns. "
            "If they are probabilities, pass the output of predict."
        )
    values = columns[0].values
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: {name} has {len(values)}, not {n_rows}.")
    if len(values) == 0:
        raise ValueError(f"{name} has no rows.")
    codes, distinct = columns[0].factorize()
    if codes.min() < 0:
        raise ValueError(f"{name} contains NaN or None in {(codes < 0).sum()} rows. Drop those rows.")
    if any(isinstance(v, complex) or (isinstance(v, float) and not v.is_integer()) for v in distinct):
        raise ValueError(
            f"Unknown label type: {name} is continuous, complex or contains infinity, and class labels are "
            "needed. If it holds probabilities or scores, pass the output of predict."
        )
    if len({isinstance(v, str) for v in distinct}) > 1:
        raise ValueError(f"Unknown label type: {name} mixes strings and numbers: {listing(distinct)}.")
    if len(distinct) > MAX_CLASSES:
        raise ValueError(f"{name} has {len(distinct)} classes, and the limit is {MAX_CLASSES}. Bin it first.")
    dtype = object if isinstance(distinct[0], str) else None
    if isinstance(values, np.ndarray) and values.dtype != object:
        dtype = values.dtype.type
    classes, ranks = np.unique(np.array(distinct, dtype=dtype), return_inverse=True)
    spellings = Counter(map(spelling_key, distinct))
    if respelt := [label for label in classes.tolist() if spellings[spelling_key(label)] > 1]:
        warn(
            f"{name} has labels that differ only in case, outer spaces or Unicode form: {listing(respelt)}. "
            "They count as different classes. Spell them alike if they are one.",
            LabelWarning,
        )
    return ranks[codes], classes


def encode_outcomes(y_true: Any, y_pred: Any) -> tuple[NDArray[np.intp], NDArray[np.intp], list[Any]]:
    """True and predicted labels as codes into one sorted list of classes."""
    true, true_classes = encode_labels(y_true, "y_true")
    return match_predictions(true, true_classes, y_pred)


def match_predictions(
    true: NDArray[np.intp], true_classes: NDArray[Any], y_pred: Any
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[Any]]:
    """The same, for true labels that are coded already. The two must be spelt alike."""
    predicted, predicted_classes = encode_labels(y_pred, "y_pred", len(true))
    ours, theirs = true_classes.tolist(), predicted_classes.tolist()
    if not set(theirs) <= set(ours):
        both = f"y_true has the labels {listing(ours)} and y_pred has {listing(theirs)}."
        share_none = min(len(ours), len(theirs)) > 1 and set(ours).isdisjoint(theirs)
        if share_none or isinstance(ours[0], str) != isinstance(theirs[0], str):
            raise ValueError(f"{both} Use the same labels: as they are, no prediction can be right.")
        warn(f"{both} A label that y_true lacks always counts as wrong. Spell them alike.", LabelWarning)
    classes = sorted({*ours, *theirs})
    if ours != classes:
        true = np.searchsorted(classes, ours)[true]
    if theirs != classes:
        predicted = np.searchsorted(classes, theirs)[predicted]
    return true, predicted, classes


def warn_if_amount(
    labels: NDArray[np.intp], classes: NDArray[Any], name: str = "y", remedy: str = "Bin it with pandas.cut"
) -> None:
    """Warn of a target of whole numbers that looks like one for regression."""
    if classes.dtype.kind not in "iuf" or len(classes) <= MAX_NUMERIC_LEVELS:
        return
    sizes, are_codes = np.bincount(labels), classes[0] in (0, 1) and (np.diff(classes) == 1).all()
    if not are_codes or len(classes) > _MOST_CODED_CLASSES or sizes.max() > _UNEVEN * sizes.min():
        warn(
            f"{name} has {len(classes)} distinct whole numbers and looks like a regression target, but each "
            f"is taken as a class. {remedy}, or pass strings if they are classes.",
            LabelWarning,
        )
