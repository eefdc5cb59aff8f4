"""This package's estimators on symbolic columns. Their own maps are run, so none is written again here."""

import numpy as np

from .._base import FairEstimator
from .._maps._arrays import Array, softmax
from ..erasure._base import Eraser
from ..sifting import IterativeSifting
from ._adjusters import adjuster_outputs
from ._converter import Converter
from ._encoding import encoded_rows
from ._errors import Unconvertible
from ._frame import Field, Frame, Stage, finite, labels_at


def own_outputs(model: FairEstimator, stage: Stage, converter: Converter) -> dict[str, Array]:
    """The output of each method, by its name."""
    model._require_groups("Export")
    frame = _as_in_fit(model, stage.frame)
    if isinstance(model, Eraser):
        return {"transform": _erased(model, frame)}
    if isinstance(model, IterativeSifting):
        return _sifting_outputs(model, frame)
    return adjuster_outputs(model, stage._replace(frame=frame), converter)


def _as_in_fit(model: FairEstimator, frame: Frame) -> Frame:
    """Every column of ``fit`` in its place. A frame may lack sensitive ones."""
    if len(frame) == model.n_features_in_ or not len(model.sensitive_indices_):
        return frame
    names = getattr(model, "feature_names_in_", model._column_labels or range(model.n_features_in_))
    features = [names[j] for j in model._feature_indices()]
    given_names = features if len(frame) == len(features) else [field.name for field in frame]
    if not set(given_names) <= set(names):
        raise Unconvertible(f"It was fitted on {model.n_features_in_} columns, and is given {len(frame)}.")
    given = dict(zip(given_names, frame, strict=True))
    return Frame(given.get(name, Field(name)) for name in names)


def _erased(model: Eraser, frame: Frame) -> Array:
    features = frame.select(model._feature_indices())
    if (reference := model.reference_) is not None:
        for j, field in enumerate(features):  # half way to each end, since no real row is at many ends
            field.note_points((reference.center[j] + np.array([reference.low[j], reference.high[j]])) / 2)
    rows = finite(features.matrix(np.float64))
    for edit in model._maps():
        rows = edit(rows)
    return rows


def _sifting_outputs(model: IterativeSifting, frame: Frame) -> dict[str, Array]:
    network: Array
    if model._custom_network is None:
        network = model._network()
    else:
        from ._torch import TorchNetwork

        network = TorchNetwork(model._custom_network.predictor)
    rows = encoded_rows(frame, model.design_.encoding)
    logits = model._logits(network, rows)
    return {
        "predict": labels_at(logits.argmax(axis=1), model.classes_),
        "predict_proba": softmax(logits),
        "decision_function": logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits,
        "transform": model._embedding(network, rows),
    }
