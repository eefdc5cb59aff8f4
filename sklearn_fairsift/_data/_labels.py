"""Class labels to codes. Every rule about them is here, once."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._spelling import is_blank
from .._validation import listing, warn
from ..exceptions import LabelWarning, MergedSpellingsWarning
from ._columns import columns_of
from ._groups import MAX_NUMERIC_LEVELS, label_order, merge_spellings

#: A table of rates has a row and a column for each class.
MAX_CLASSES = 1000
#: The rarest values of an amount are this many times rarer than the commonest. Coded classes seldom are.
_UNEVEN = 20
#: A class that the true labels happen to lack is rare. Predictions of it past this share are another coding.
_MOST_FOREIGN = 0.05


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
    if any(isinstance(v, complex) or (isinstance(v, float) and not v.is_integer()) for v in distinct):
        raise ValueError(
            f"Unknown label type: {name} is continuous, complex or contains infinity, and class labels are "
            "needed. If it holds probabilities or scores, pass the output of predict."
        )
    n_missing, *counts = np.bincount(codes + 1, minlength=len(distinct) + 1).tolist()
    is_missing = [is_blank(value) for value in distinct]
    if n_missing := n_missing + sum(compress(counts, is_missing)):
        blanks = f" or {listing(compress(distinct, is_missing))}" if any(is_missing) else ""
        raise ValueError(f"{name} contains NaN or None{blanks} in {n_missing} rows. Drop those rows.")
    recode, levels, phrases = merge_spellings(distinct, counts, is_missing)
    if len({isinstance(v, str) for v in levels}) > 1:
        if not all(label_order(level)[0] == 0 for level in levels):
            raise ValueError(f"Unknown label type: {name} mixes strings and numbers: {listing(levels)}.")
        kind = type(next(level for level in levels if not isinstance(level, str)))
        levels = [kind(label_order(level)[1]) for level in levels]
    if len(levels) > MAX_CLASSES:
        raise ValueError(f"{name} has {len(levels)} classes, and the limit is {MAX_CLASSES}. Bin it first.")
    if phrases:
        warn(f"Merged spellings in {name}: {'; '.join(phrases)}.", MergedSpellingsWarning)
    dtype = object if isinstance(levels[0], str) else None
    if isinstance(values, np.ndarray) and values.dtype != object:
        dtype = values.dtype.type
    classes, ranks = np.unique(np.array(levels, dtype=dtype), return_inverse=True)
    return ranks[recode[:-1]][codes], classes


def match_predictions(
    true: NDArray[np.intp], true_classes: NDArray[Any], y_pred: Any
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[Any]]:
    """True labels that are coded already, and predicted ones, as codes into one sorted list of classes.

    A class is spelt as it is among the true labels.
    """
    predicted, predicted_classes = encode_labels(y_pred, "y_pred", len(true))
    ours, given = true_classes.tolist(), predicted_classes.tolist()
    spelt = {label_order(label): label for label in ours}
    theirs = [spelt.get(label_order(label), label) for label in given]
    if foreign := [label not in ours for label in theirs if not set(theirs) <= set(ours)]:
        is_common = len(ours) == 2 or np.array(foreign)[predicted].mean() > _MOST_FOREIGN
        is_recoded = min(len(ours), len(theirs)) > 1 and not set(ours) <= set(theirs) and is_common
        both = f"y_true has the labels {listing(ours)} and y_pred has {listing(given)}."
        if is_recoded or len({isinstance(label, str) for label in ours + theirs}) > 1:
            raise ValueError(f"{both} Code them alike: as they are, the predictions cannot be judged.")
        warn(f"{both} A label that y_true lacks always counts as wrong.", LabelWarning)
    classes = sorted({*ours, *theirs})
    if ours != classes:
        true = np.searchsorted(classes, ours)[true]
    if theirs != classes:
        predicted = np.searchsorted(classes, theirs)[predicted]
    return true, predicted, classes


def looks_like_amount(labels: NDArray[np.intp], classes: NDArray[Any]) -> bool:
    """Whether labels that are whole numbers look like a target for regression, and not like codes."""
    if classes.dtype.kind not in "iuf" or len(classes) <= MAX_NUMERIC_LEVELS:
        return False
    sizes, are_codes = np.bincount(labels), classes[0] in (0, 1) and (np.diff(classes) == 1).all()
    return bool(not are_codes or sizes.max() > _UNEVEN * sizes.min())


def warn_if_amount(labels: NDArray[np.intp], classes: NDArray[Any]) -> None:
    """Tell the user of a classifier that its target looks like one for regression."""
    if looks_like_amount(labels, classes):
        warn(
            f"y has {len(classes)} distinct whole numbers and looks like a regression target, but each "
            "is taken as a class. Bin it with pandas.cut, or pass strings if they are classes.",
            LabelWarning,
        )
