"""One inner model, through its public API: fitting a copy, and reading its predictions and its threshold."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier

from .._data import AnyArray, Codes, Floats, Mask, Table, UserData, label_order
from .._validation import listing
from ._routing import Params, params_for_rows, weight_argument

#: The rows nearest to a probability of one half, which show whether that is a model's threshold.
N_NEAR_ROWS = 200
#: A model may round a probability that is this near to its threshold either way.
ROUNDING = 1e-6


def take_rows(X: UserData, rows: Codes | slice) -> UserData:
    return Table(X, allow_nd=True).take(rows)


def fit_copy(estimator: BaseEstimator, X: UserData, y: AnyArray, params: Params, seed: int) -> BaseEstimator:
    """A fitted copy of ``estimator``, in which every model without a seed has this one."""
    model = clone(estimator)
    unseeded = [
        name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed)).fit(X, y, **params)


def constant_classifier(y: AnyArray) -> DummyClassifier | None:
    """A stand-in for the model of rows that have one class or none, which few classifiers accept."""
    present = pd.unique(y)
    if len(present) > 1:
        return None
    return DummyClassifier().fit([[0]], present if len(present) else [0])


def fit_on_rows(
    estimator: BaseEstimator, X: UserData, y: AnyArray, params: Params, rows: Codes, seed: int
) -> BaseEstimator:
    """A copy that is fitted on some of the rows. ``X``, ``y`` and ``params`` are for them all."""
    return fit_copy(estimator, take_rows(X, rows), y[rows], params_for_rows(params, rows, len(y)), seed)


def fit_classifier_on_rows(
    estimator: BaseEstimator, X: UserData, y: AnyArray, params: Params, rows: Codes, seed: int
) -> BaseEstimator:
    """The same for a classifier, whose rows may lack some classes."""
    if (constant := constant_classifier(y[rows])) is not None:
        return constant
    try:
        return fit_on_rows(estimator, X, y, params, rows, seed)
    except ValueError:
        # XGBoost insists on classes that count up from 0. It is shown any that these rows lack, at no weight.
        name = weight_argument(estimator)
        absent: AnyArray | list[int] = (
            np.setdiff1d(np.arange(y[rows].max()), y[rows]) if y.dtype.kind == "i" else []
        )
        if name is None or not len(absent):
            raise
    padded = np.r_[rows, np.repeat(rows[0], len(absent))]
    params = params_for_rows({name: np.ones(len(y)), **params}, padded, len(y))
    params[name] = np.r_[params[name][: len(rows)], np.zeros(len(absent))]
    return fit_copy(estimator, take_rows(X, padded), np.r_[y[rows], absent], params, seed)


def predict_with(model: BaseEstimator, X: UserData, classes: AnyArray | None) -> Floats:
    """Each class's probability, (classes, rows), or one row of predicted values if there are no classes."""
    if classes is None:
        predictions = np.asarray(model.predict(X), dtype=np.float64).reshape(1, -1)
    elif hasattr(model, "predict_proba"):
        probabilities = np.asarray(model.predict_proba(X))
        predictions = np.zeros((len(classes), len(probabilities)))  # a fold may lack a rare class
        predictions[places_of(model.classes_, classes)] = probabilities.T
    else:
        raise TypeError(
            f"{type(model).__name__} has no predict_proba. Wrap a classifier that lacks it in "
            "CalibratedClassifierCV."
        )
    if not np.isfinite(predictions).all():
        raise ValueError(f"{type(model).__name__} predicted NaN or infinity, which cannot be adjusted.")
    return predictions


def mean_prediction(models: list[BaseEstimator], X: UserData, classes: AnyArray | None) -> Floats:
    return np.mean([predict_with(model, X, classes) for model in models], axis=0)


def places_of(labels: UserData, classes: AnyArray) -> list[int]:
    """Where a model's labels stand among the classes, whatever their type and spelling."""
    labels = np.asarray(labels).tolist()
    places = {label_order(label): place for place, label in enumerate(classes.tolist())}
    if any(label_order(label) not in places for label in labels):
        raise ValueError(
            f"The model predicts {listing(labels)}, and y has {listing(classes.tolist())}. Pass rows of "
            "every class, labelled as they were for that model."
        )
    return [places[label_order(label)] for label in labels]


def own_threshold(model: BaseEstimator, X: UserData, probabilities: Floats, classes: AnyArray) -> float:
    """The probability of the second of two classes above which a model predicts it, as these rows show."""

    def predicts_second(rows: Codes) -> Mask:
        labels, codes = np.unique(np.asarray(model.predict(take_rows(X, rows))), return_inverse=True)
        return np.array(places_of(labels, classes))[codes.ravel()] == 1

    if not hasattr(model, "predict"):
        return 0.5
    order = np.argsort(probabilities, kind="stable")
    middle = np.searchsorted(probabilities[order], 0.5, side="right")
    near = order[max(middle - N_NEAR_ROWS // 2, 0) : middle + N_NEAR_ROWS // 2]
    disagrees = predicts_second(near) != (probabilities[near] > 0.5)
    if not np.any(disagrees & (np.abs(probabilities[near] - 0.5) > ROUNDING)):
        return 0.5
    n_refused = np.count_nonzero(~predicts_second(order))
    return float(np.r_[0, probabilities[order], 1][n_refused : n_refused + 2].mean())
