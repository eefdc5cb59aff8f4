"""scikit-learn's calibration and thresholds, around any model that can be exported."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from .._maps._arrays import Array, softmax
from ._converter import Converter
from ._frame import Stage, classifier_outputs, labels_at

if TYPE_CHECKING:
    from sklearn.calibration import _CalibratedClassifier

#: Temperature scaling adds this to a probability before its logarithm.
EPSILON = 1e-12
#: Trees give many rows the very score of an isotonic curve's knot, where it may be steep enough to magnify
#: the rounding of their sum. So a score this near a knot, relative to its size, is taken for it.
SAME_SCORE = 2e-6


def calibrated_outputs(model: CalibratedClassifierCV, stage: Stage, converter: Converter) -> dict[str, Array]:
    """The mean of the folds' calibrated probabilities."""
    folds = [_calibrated_fold(fold, stage, converter) for fold in model.calibrated_classifiers_]
    return classifier_outputs(sum(folds[1:], folds[0]) / len(folds), model.classes_)


def thresholded_outputs(
    model: FixedThresholdClassifier | TunedThresholdClassifierCV, stage: Stage, converter: Converter
) -> dict[str, Array]:
    """The inner model's outputs, with a prediction from the threshold on one of them."""
    estimator = getattr(model, "estimator_", model.estimator)
    has_probabilities = hasattr(estimator, "predict_proba")
    cuts_probability = has_probabilities and model.response_method != "decision_function"
    methods = [] if cuts_probability else ["decision_function"]
    outputs = {}
    for method in [*methods, "predict_proba"] if has_probabilities else methods:
        outputs[method] = converter.predict(estimator, stage, [method])[method]

    if isinstance(model, FixedThresholdClassifier):
        usual = 0.5 if cuts_probability else 0
        threshold = usual if model.threshold == "auto" else model.threshold
        label = model.pos_label
    else:
        threshold = model.best_threshold_
        label = model._curve_scorer._get_pos_label()
    positive = 1 if label is None else model.classes_.tolist().index(label)
    if cuts_probability:
        scores = outputs["predict_proba"][:, positive]
    else:
        scores = outputs["decision_function"] if positive == 1 else -outputs["decision_function"]
    positions = np.where(scores >= threshold, positive, 1 - positive)
    return outputs | {"predict": labels_at(positions, model.classes_)}


def _calibrated_fold(fold: "_CalibratedClassifier", stage: Stage, converter: Converter) -> Array:
    """The probabilities of one of ``calibrated_classifiers_``."""
    is_logit = hasattr(fold.estimator, "decision_function")
    method = "decision_function" if is_logit else "predict_proba"
    scores = converter.predict(fold.estimator, stage, [method])[method].astype(np.float64)
    if scores.ndim == 1:
        scores = np.stack([-scores, scores], axis=1)

    if fold.method == "temperature":
        logits = scores if is_logit else np.log(scores + EPSILON)
        return softmax(float(fold.calibrators[0].beta_) * logits)
    if len(fold.classes) == 2:
        second = _calibrate(fold.calibrators[0], scores[:, 1])
        return np.stack([1 - second, second], axis=1)
    # One against the rest. A fold may lack a rare class.
    own: Array = np.stack([_calibrate(each, scores[:, k]) for k, each in enumerate(fold.calibrators)], axis=1)
    probabilities = own @ (fold.estimator.classes_[:, None] == fold.classes).astype(np.float64)
    totals = probabilities.sum(axis=1, keepdims=True)
    return np.where(totals > 0, probabilities / totals, 1 / len(fold.classes))


def _calibrate(calibrator: BaseEstimator, scores: Array) -> Array:
    if isinstance(calibrator, IsotonicRegression):
        knots = calibrator.X_thresholds_.astype(np.float64)
        heights = calibrator.y_thresholds_.astype(np.float64)
        distances = np.abs(scores[:, None] - knots)
        is_at_knot = distances.min(axis=1) <= SAME_SCORE * np.abs(scores)
        at_knot = distances.argmin(axis=1).index_into(heights)
        return np.where(is_at_knot, at_knot, np.interp(scores, knots, heights))
    return expit(-(float(calibrator.a_) * scores + float(calibrator.b_)))
