"""The export of a fitted model. This module imports without the ``onnx`` extra."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from .._data import UserData

if TYPE_CHECKING:
    import onnx

REQUIREMENTS = ("onnx", "onnxruntime", "skl2onnx")


def to_onnx(
    model: BaseEstimator, X_sample: UserData, path: str | os.PathLike[str] | None = None
) -> "onnx.ModelProto":
    """Convert a fitted model to ONNX, so that it can be served without Python.

    Before the graph is returned, it is compared with the model on rows that are made from what the model
    knows of its columns. See :doc:`/saving`.

    Parameters
    ----------
    model : estimator
        A fitted estimator of this package, or a Pipeline or a search that holds one. It may also be a
        SentenceTransformer, as from :func:`~sklearn_fairsift.text.with_eraser`: ``X_sample`` is then a list
        of texts, and the inputs are its tokenizer's outputs.
    X_sample : DataFrame or array-like of shape (n_samples, n_features)
        A few rows, typed as they will be served. A frame's columns become inputs by name, each of shape
        (n, 1). Numbers are float32, or float64 where the model needs more digits. The rest are strings, where
        a missing value is the empty string. An array is one input, ``X``, and a dict has an input for each
        array.
    path : str or path-like, default=None
        A file to write the model to.

    Returns
    -------
    onnx.ModelProto
        Its first output is that of ``predict``, or else of ``transform``. Then come any probabilities, the
        embedding of a classifier that has one, and the ``decision_function`` of a
        :class:`~sklearn_fairsift.FairClassifier`. It takes any number of rows.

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
    if absent := [name for name in REQUIREMENTS if not find_spec(name)]:
        raise ImportError(f"Exporting needs {', '.join(absent)}. Install sklearn_fairsift[onnx].")
    # The check runs onnxruntime, which would report its use to its maker. It reads this when it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    if hasattr(model, "encode") and hasattr(model, "preprocess"):
        from ._sentence_encoder import sentence_encoder_graph

        graph = sentence_encoder_graph(model, X_sample)
    else:
        from ._estimator_graph import estimator_graph

        graph = estimator_graph(model, X_sample)

    if path is not None:
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:  # a server never reads half a file
            Path(folder, "model").write_bytes(graph.SerializeToString())
            Path(folder, "model").replace(path)
    return graph
