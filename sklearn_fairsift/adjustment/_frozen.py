"""What has to be found out about a frozen model: which columns it reads, and whether it has seen the rows."""

import warnings
from typing import NamedTuple

import numpy as np

from .._data import Codes, Floats, UserData
from .._learning._calibration import fit_calibration
from .._learning._folds import hold_out
from .._validation import listing
from ._inner import fit_on_rows, places_of, predict_with, take_rows
from ._problem import Problem

#: A copy of the model is fitted on two thirds of the rows, if their number is in this range, or of a sample.
MIN_ROWS = 60
MAX_ROWS = 30_000
#: A lower error on the rows is suspect if it gains this share of the target's variance over the copy's on new
#: rows.
MIN_GAIN = 0.12
#: A model has interpolated the rows if its error is under this share of the copy's on new rows.
INTERPOLATED_SHARE = 0.025
#: A calibration slope, or an error, is clearly higher than another at this multiple of it.
CLEARLY_HIGHER = 1.25
#: A t-statistic beyond this is significant.
MAX_T = 2.0
SLOPE_RANGE = (0.01, 100.0)


class Performance(NamedTuple):
    """How a model's predictions do on some rows."""

    squared_errors: Floats
    #: The calibration slope, which is above 1 for predictions that are too cautious.
    slope: float
    #: The t-statistic of the residuals' covariance with the predictions, which is then positive.
    t: float

    @classmethod
    def from_predictions(cls, predictions: Floats, truth: Floats) -> "Performance":
        """Both have a row for each class, or one row of values."""
        centred = predictions - predictions.mean(axis=1, keepdims=True)
        products = ((truth - predictions) * centred).sum(axis=0)
        tiny = np.finfo(np.float32).tiny
        if len(truth) == 1:
            slope = 1 + products.mean() / max(centred.var(), tiny)
        else:
            slope = fit_calibration(predictions, truth, np.ones(len(products)), SLOPE_RANGE)[0]
        t = products.mean() / max(products.std() / np.sqrt(len(products)), tiny)
        return cls(((truth - predictions) ** 2).sum(axis=0), float(slope), float(t))

    @property
    def error(self) -> float:
        return float(self.squared_errors.mean())


def columns_of_frozen(problem: Problem) -> Codes:
    """The positions of the columns that the model takes: by name if both it and ``X`` have names."""
    table = problem.sample.X
    names = list(map(str, getattr(problem.estimator, "feature_names_in_", ())))
    has_names = names not in ([], [f"Column_{j}" for j in range(len(names))])  # as LightGBM calls an array's
    if has_names and table.names is not None:
        # LightGBM writes a space in a name as an underscore.
        places = {str(name).replace(" ", "_"): j for j, name in enumerate(table.names)}
        places |= {str(name): j for j, name in enumerate(table.names)}
        if missing := [name for name in names if name not in places]:
            raise ValueError(f"The frozen model reads {listing(missing)}, which X does not have. Add them.")
        columns = np.array([places[name] for name in names])
    else:
        width = getattr(problem.estimator, "n_features_in_", None)
        takes_all = problem.reads_groups if width is None else width == table.shape[1]
        columns = np.arange(table.shape[1]) if takes_all else problem.feature_columns
        if width not in (None, len(columns)):
            raise ValueError(
                f"The frozen model reads {width} columns, and X has {len(columns)} besides the sensitive "
                "ones. Pass the columns that it was fitted on, in that order."
            )
    if not problem.reads_groups and np.isin(columns, problem.sensitive_columns).any():
        raise ValueError(
            "The frozen model was fitted with sensitive_columns among its inputs, and filter_input=True "
            "keeps them from it. Pass filter_input=False, or freeze a model that was fitted without them."
        )
    return columns


def check_frozen_classes(problem: Problem) -> None:
    """Refuse rows of a class that a frozen model never predicts."""
    predicted = getattr(problem.estimator, "classes_", None)
    if problem.is_frozen and predicted is not None:
        classes = problem.sample.classes
        if absent := np.delete(classes, places_of(predicted, classes)).tolist():
            raise ValueError(
                f"y has {listing(absent)}, which the frozen model never predicts. Drop those rows."
            )


def refuse_if_trained_on(problem: Problem, X: UserData, rows: Codes, rng: np.random.Generator) -> None:
    """Refuse a frozen model that does on these rows as a copy of it does on its own training rows.

    It must beat the copy's error on new rows by far. But so does a model that merely learned from more data,
    so it must also show a sign of overfitting. On an easy task no model does, and little is lost by accepting
    it.
    """
    sample = problem.sample
    assert problem.estimator is not None and problem.y is not None
    rows = np.sort(rng.permutation(rows)[:MAX_ROWS])
    train, test = hold_out(sample.labels[rows], sample.cv_groups[rows], 1 / 3, rng)
    if len(rows) < MIN_ROWS or not len(test):
        return
    X = take_rows(X, rows)
    y = problem.y[rows]
    truth = y[None] if problem.classes is None else np.eye(len(problem.classes))[:, sample.labels[rows]]
    try:
        with warnings.catch_warnings(action="ignore"):
            copy = fit_on_rows(problem.estimator.estimator, X, y, {}, train, int(rng.integers(2**31 - 1)))
            of_copy = predict_with(copy, X, problem.classes)
    except Exception:  # a model that cannot be fitted again gives no evidence either way
        return
    frozen = Performance.from_predictions(predict_with(problem.estimator, X, problem.classes), truth)
    seen = Performance.from_predictions(of_copy[:, train], truth[:, train])
    new = Performance.from_predictions(of_copy[:, test], truth[:, test])

    gains = new.squared_errors - frozen.squared_errors[test]
    min_gain = max(MIN_GAIN * truth.var(axis=1).sum(), 3 * gains.std() / np.sqrt(len(test)))
    if gains.mean() > min_gain and _shows_overfitting(frozen, seen, new):
        raise ValueError(
            f"The frozen model seems to have been trained on these rows. Its squared error on them is "
            f"{frozen.error:.3g}, where a copy of it has {seen.error:.3g} on its own training rows and "
            f"{new.error:.3g} on others. So its rates here say nothing about new rows. Pass rows that it has "
            "never seen, or pass the model without FrozenEstimator, to be cross-fitted."
        )


def _shows_overfitting(frozen: Performance, seen: Performance, new: Performance) -> bool:
    """Whether the frozen model has a sign of its training rows. ``seen`` and ``new`` are the copy's."""
    interpolates = frozen.error < INTERPOLATED_SHARE * new.error
    # Forests and boosted trees are right more often on their training rows than their predictions claim.
    is_underconfident = frozen.t > MAX_T and frozen.slope > CLEARLY_HIGHER * new.slope
    # Neighbours and least squares are calibrated on their training rows, and overconfident on any others.
    is_calibrated_as_seen = new.t < -MAX_T < frozen.t and frozen.error < CLEARLY_HIGHER * seen.error
    return interpolates or is_underconfident or is_calibrated_as_seen
