"""The export of a fitted model."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._check import check
from ._frame import Unconvertible, within
from ._graph import Graph
from ._inputs import declare
from ._steps import predicted, transformed, unwrapped

#: The name of the output of each method, in the order of the outputs.
OUTPUTS = {"predict": "prediction", "predict_proba": "probabilities", "transform": "embedding"}


def to_onnx(model: Any, X_sample: Any, path: str | os.PathLike[str] | None = None) -> onnx.ModelProto:
    """Convert a fitted model to ONNX, so that it can be served without Python.

    The graph is run in onnxruntime before it is returned, on ``X_sample`` and on copies of its rows with
    missing values and unseen categories. See :doc:`/saving`.

    Parameters
    ----------
    model : estimator
        A fitted estimator of this package, or a Pipeline or a search that holds one. It may also be a
        SentenceTransformer, as from :func:`~sklearn_fairsift.text.with_eraser`: ``X_sample`` is then a list
        of texts, and the inputs are its tokenizer's outputs.
    X_sample : DataFrame or array-like of shape (n_samples, n_features)
        A few rows, typed as they will be served. A frame's columns become inputs by name, each of shape
        (n, 1): float32 for numbers, and strings for the rest, where a missing value is the empty string. An
        array is one input, ``X``, and a dict has an input for each array.
    path : str or path-like, default=None
        A file to write the model to.

    Returns
    -------
    onnx.ModelProto
        Its first output is that of ``predict``, or else of ``transform``. Then come any probabilities, and
        the embedding of a classifier that has one. It takes any number of rows.

    Raises
    ------
    ValueError
        If a step cannot be converted, or if its graph gives other outputs than it does. The message names the
        step, and nothing is written.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_fairsift import SUPProjector, export
    >>> group = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 4)) + group[:, None]
    >>> graph = export.to_onnx(SUPProjector().fit(X, sensitive_features=group), X[:5]).graph
    >>> [value.name for value in (*graph.input, *graph.output)]
    ['X', 'embedding']
    """
    try:
        if hasattr(model, "encode") and hasattr(model, "preprocess"):
            from ._torch import sentence_encoder_graph

            with within(type(model).__name__):
                graph = sentence_encoder_graph(model, X_sample)
        else:
            check_is_fitted(model)
            graph = _checked_graph(unwrapped(model), X_sample)
    except Unconvertible as error:
        raise error.for_user() from error.__cause__
    if path is not None:
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:  # a server never reads half a file
            Path(folder, "model").write_bytes(graph.SerializeToString())
            Path(folder, "model").replace(path)
    return graph


def _checked_graph(model: Any, X: Any) -> onnx.ModelProto:
    method = "predict" if hasattr(model, "predict") else "transform"
    getattr(model, method)(X)  # the model has the best words for rows that it cannot take
    graph, methods = _graph_of(model, X, method)
    try:
        check(graph, model, methods, X)
    except Unconvertible as error:
        error.path = _first_at_fault(model, X)
        raise
    return graph


def _first_at_fault(model: Any, X: Any) -> tuple[str, ...]:
    """The path to the first step whose graph fails the check. One that gives text is judged with the next."""
    if not isinstance(model, Pipeline):
        return (_described(model),)
    for end in range(1, len(model)):
        if not any(field.is_text for field in transformed(model[:end], declare(Graph(), X)[1])):
            try:
                check(_graph_of(model[:end], X, "transform")[0], model[:end], ["transform"], X)
            except Unconvertible:
                model = model[:end]
                break
    name, step = model.steps[-1]
    return f"step {name!r}", _described(step)


def _described(model: Any) -> str:
    inner = [getattr(model, name, None) for name in ("estimator", "group_estimator")]
    names = [type(unwrapped(each)).__name__ for each in inner if each is not None]
    return type(model).__name__ + (f" around {' and '.join(names)}" if names else "")


def _graph_of(model: Any, X: Any, method: str) -> tuple[onnx.ModelProto, list[str]]:
    """The graph, and the method that each of its outputs stands for."""
    graph = Graph()
    inputs, frame = declare(graph, X)
    if method == "predict":
        outputs = predicted(model, frame)
    else:
        outputs = {"transform": transformed(model, frame).matrix(np.float32)}
    methods, named = [method for method in OUTPUTS if method in outputs], {}
    for method in methods:
        name, values = OUTPUTS[method], outputs[method]
        while any(name == each.name for each in inputs):
            name += "_"
        is_label = method == "predict" and hasattr(model, "classes_")
        named[name] = values if is_label else values.astype(np.float32)
    return graph.model(inputs, named), methods
