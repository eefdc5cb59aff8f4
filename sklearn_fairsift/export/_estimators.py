"""This package's estimators on symbolic columns. Their own maps are run, so none is written again here."""

from typing import Any

import numpy as np

from .._base import FairEstimator
from .._maps._arrays import softmax
from ..erasure._base import Eraser
from ..sifting import IterativeSifting
from ._adjusters import Predict, adjusted
from ._encoding import encoded_rows
from ._frame import Field, Frame, Unconvertible, finite, labels_at


def own_outputs(model: FairEstimator, frame: Frame, predicted: Predict) -> dict[str, Any]:
    """The outputs of each method, by its name. ``predicted`` converts a model within this one."""
    model._require_groups("Export")
    frame = _as_in_fit(model, frame)
    if isinstance(model, Eraser):
        rows = finite(frame.select(model._feature_indices()).matrix(np.float64))
        for each in model._maps():
            rows = each(rows)
        return {"transform": rows}
    if isinstance(model, IterativeSifting):
        return _sifted(model, frame)
    return adjusted(model, frame, predicted)


def _as_in_fit(model: FairEstimator, frame: Frame) -> Frame:
    """Every column of ``fit`` in its place. A frame may lack sensitive ones."""
    if len(frame) == model.n_features_in_ or not len(model.sensitive_indices_):
        return frame
    names = getattr(model, "feature_names_in_", model._column_labels or range(model.n_features_in_))
    features = [names[j] for j in model._feature_indices()]
    given = dict(
        zip(features if len(frame) == len(features) else [f.name for f in frame], frame, strict=True)
    )
    if not set(given) <= set(names):
        raise Unconvertible(f"It was fitted on {model.n_features_in_} columns, and is given {len(frame)}.")
    return Frame(given.get(name, Field(name)) for name in names)


def _sifted(model: IterativeSifting, frame: Frame) -> dict[str, Any]:
    encoding = model.design_.encoding
    network: Any
    if model._custom_network is None:
        network = model._network()
    else:
        from ._torch import TorchNetwork

        network = TorchNetwork(model._custom_network.predictor)
    rows = encoded_rows(frame, encoding)
    embedding, logits = model._embedding(network, rows), model._logits(network, rows)
    labels = labels_at(logits.argmax(axis=1), model.classes_)
    return {"predict": labels, "predict_proba": softmax(logits), "transform": embedding}
