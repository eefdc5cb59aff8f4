"""The work of one fold, and the held-out outputs that the folds give together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator

from .._data import UNKNOWN, Cells, Codes, Floats, Sample, read_continuous
from .._learning._calibration import fit_calibration
from .._learning._crossfit import Fold, fit_fold, predict_outcomes
from .._learning._inputs import Inputs
from .._learning._routing import model_weights, weight_argument
from .._maps._adjustment import Membership
from .._validation import warn
from ._serving import predict_groups
from ._user_model import own_threshold

#: A rule is nearly constant if it departs from its commonest output for less than this share of the rows, or
#: for less than the second share of the rows for which the unadjusted model does.
_FEW_ROWS, _FEW_KEPT = 0.005, 0.2


@dataclass(frozen=True)
class HeldOut:
    """Rows, with their outcomes and joint from models that did not see them. Copies of a row are one row."""

    sample: Sample
    y: NDArray[Any] | None
    outcomes: Floats
    joint: Floats
    folds: Codes
    #: Above which the task model predicts the second of two classes.
    threshold: float = 0.5

    @property
    def weights(self) -> Floats:
        return self.sample.row_weights


def held_out(sample: Sample, y: Any, outcomes: Floats, joint: Floats, folds: Codes) -> HeldOut:
    """The rows that have a fold, which -1 is not."""
    rows = np.flatnonzero(folds >= 0)
    if sample.duplicates.max() + 1 < len(sample):
        sample, rows = sample.merged(folds, *([] if y is None else [y]))
        sample, rows = sample.take(np.flatnonzero(folds[rows] >= 0)), rows[folds[rows] >= 0]
    elif len(rows) < len(sample):
        sample = sample.take(rows)
    return HeldOut(sample, None if y is None else y[rows], outcomes[:, rows], joint[..., rows], folds[rows])


def fit_task(
    estimator: Any,
    inputs: Inputs,
    y: NDArray[Any],
    labels: NDArray[Any] | None,
    weights: Floats,
    params: dict[str, Any],
    fold: Fold,
    seed: int,
) -> tuple[Any, Floats, float]:
    """One fold's model of the task, its outcomes on the fold's test rows, and its threshold."""
    model, tested = estimator, inputs.take(fold[1])
    if not isinstance(estimator, FrozenEstimator):
        model = fit_fold(
            estimator, "values" if labels is None else "classes", inputs, y, weights, params, fold[0], seed
        )
    outcomes = predict_outcomes(model, tested.X, labels)
    return (
        model,
        outcomes,
        0.5 if estimator is None or labels is None else own_threshold(model, tested, outcomes, labels),
    )


def fit_groups(
    estimator: Any, inputs: Inputs, cells: Cells, weights: Floats, fold: Fold, seed: int
) -> tuple[Any, Floats]:
    """One fold's model of the group given the row and its class, and its probabilities on the test rows.

    It need not take the weights, since its calibration does.
    """
    told = inputs.with_class(cells.labels) if cells.shape[0] > 1 else inputs
    name = None if estimator is None or not np.ptp(weights[weights > 0]) else weight_argument(estimator)
    params = {} if name is None else {name: model_weights(weights)}
    with config_context(enable_metadata_routing=False):
        model = fit_fold(estimator, "groups", told, cells.groups, weights, params, fold[0], seed)
    return model, predict_groups([model], inputs.take(fold[1]), cells.shape)


def one_group_each(cells: Cells, rng: np.random.Generator) -> Cells:
    """Cells in which each row has one group, drawn from its probabilities, as classifiers need."""
    if cells.probabilities is None:
        return cells
    drawn = (cells.probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(cells.groups), 1))).sum(axis=1)
    return replace(cells, groups=drawn, probabilities=None)


def gather(results: list[Any], folds: list[Fold], n_rows: int) -> Floats:
    """The folds' predictions in the order of the rows. A row that was tested again has its last."""
    predictions = np.zeros((*results[0][1].shape[:-1], n_rows) if results else (0, n_rows))
    for result, (_, test) in zip(results, folds, strict=True):
        predictions[..., test] = result[1]
    return predictions


def fit_membership(
    attributes: list[Cells], outcomes: Floats, inferred: Floats, weights: Floats
) -> Membership:
    """Calibrate the held-out probabilities, since the solver predicts each cell's rate from them."""
    labels, (n_classes, n_groups) = attributes[0].labels, attributes[0].shape
    is_class, totals = labels == np.arange(n_classes)[:, None], np.array([own.totals() for own in attributes])
    of_groups = []
    for cells, by_class in zip(attributes, inferred, strict=False):
        members = (
            cells.groups == np.arange(n_groups)[:, None]
            if cells.probabilities is None
            else cells.probabilities.T
        )
        known = weights * (cells.groups != UNKNOWN)
        of_groups.append(
            [fit_calibration(q, members, known * own) for q, own in zip(by_class, is_class, strict=True)]
        )
    return Membership(
        totals / np.maximum(totals.sum(axis=2, keepdims=True), np.finfo(float).tiny),
        fit_calibration(outcomes, is_class, weights) if n_classes > 1 else None,
        np.array(of_groups) if of_groups else None,
    )


def read_target(y: Any, n_rows: int) -> Floats:
    """A regression target as one finite number a row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = read_continuous(y, "y", n_rows)
    if isinstance(y, np.ndarray) and y.ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning)
    return values


def collapse_message(before: Codes, after: Codes, weights: Floats) -> str:
    """A sentence that says so if a rule gives almost every row one output, and otherwise an empty one."""
    was, now = (np.bincount(outputs, weights).max() / weights.sum() for outputs in (before, after))
    return (
        f"The rule is nearly constant: it gives one output to {now:.1%} of the held-out rows ({was:.1%} "
        "before the adjustment), which looks fair and may be useless."
    ) * bool(now > 1 - max(_FEW_ROWS, _FEW_KEPT * (1 - was)))
