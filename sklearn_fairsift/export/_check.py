"""The comparison of a graph, in onnxruntime, with the model that it was made from."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data import Table
from ._categories import UNSEEN
from ._frame import Unconvertible
from ._inputs import feed_of

#: A number may differ by this much, or by this share of its column's largest if that is over 1.
TOLERANCE = 1e-4
#: Rounding a row to float32 may carry it over a split or a threshold. This share of the rows may differ.
_AT_JUMPS = 0.001
#: The most rows that are made up for each kind of awkward value.
_MADE_UP_ROWS = 100


def check(graph: onnx.ModelProto, model: Any, methods: Sequence[str], X: Any) -> None:
    """Raise unless the graph's outputs are those of the model's ``methods``, on ``X`` and on awkward rows."""
    run, feed = open_session(graph), feed_of(X)
    outputs = run(feed)
    compare(methods, outputs, [getattr(model, method)(X) for method in methods], "rows of X_sample")
    for rows in [0], [-1, 0, -1]:
        again = run({name: values[rows] for name, values in feed.items()})
        compare(methods, again, [output[rows] for output in outputs], "rows in a batch of another size")
    for description, rows in _awkward_rows(X):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = [getattr(model, method)(rows) for method in methods]
            outputs = run(feed_of(rows))
        except Exception:  # to refuse such rows is no wrong answer
            continue
        compare(methods, outputs, expected, description)


def open_session(graph: onnx.ModelProto) -> Callable[[dict[str, Any]], Any]:
    """A function from the graph's inputs to its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4

    def attempt(call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Exception as error:  # onnxruntime's errors share no other base
            raise Unconvertible(f"onnxruntime cannot run its graph ({str(error)[:300]}).") from error

    if graph.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise Unconvertible("Its graph is over ONNX's limit of 2 GB. Use fewer or smaller trees.")
    session = attempt(
        onnxruntime.InferenceSession, graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return partial(attempt, session.run, None)


def compare(methods: Sequence[str], outputs: Sequence[Any], expected: Sequence[Any], rows: str) -> None:
    """Raise unless each output is as expected. ``rows`` says which those are."""
    for method, output, own in zip(methods, outputs, expected, strict=True):
        differs = _differs(output, np.asarray(own.toarray() if sparse.issparse(own) else own))
        if differs.mean() > _AT_JUMPS:
            raise Unconvertible(
                f"Its graph differs from {method} on {differs.sum()} of {len(differs)} {rows}. If a column "
                "needs more than float32's 7 digits, as a timestamp does, subtract an offset from it and "
                "fit again. Otherwise replace this part, or the option that its converter does not follow."
            )


def _differs(output: NDArray[Any], expected: NDArray[Any]) -> Any:
    if output.size != expected.size:
        return np.ones(len(expected), dtype=bool)
    output, expected = output.reshape(len(expected), -1), expected.reshape(len(expected), -1)
    if output.dtype.kind != "f":
        return (output.astype(str) != expected.astype(str)).any(axis=1)
    expected = expected.astype(np.float64)
    sizes = np.abs(expected).max(axis=0, initial=1, where=np.isfinite(expected))
    return ~np.isclose(output, expected, rtol=0, atol=TOLERANCE * sizes, equal_nan=True).all(axis=1)


def _awkward_rows(X: Any) -> Iterator[tuple[str, Any]]:
    """Rows of ``X`` with one value changed in each. A few rows would seldom hold those by themselves."""
    table = Table(X, allow_nd=True)
    if not table.is_frame and not (table.is_numeric_array and len(table.shape) == 2):
        return
    rows = table.take(np.arange(_MADE_UP_ROWS) % len(table))
    rows = nw.from_native(rows).to_pandas() if table.is_frame else pd.DataFrame(rows)
    is_text = np.array([values.dtype == object for values in feed_of(rows).values()])
    changes = ("a missing number", False, np.nan), ("a missing text", True, np.nan), (UNSEEN, True, UNSEEN)
    for description, of_text, value in changes:
        columns, changed = np.flatnonzero(is_text == of_text)[:_MADE_UP_ROWS], rows.reset_index(drop=True)
        for index, j in enumerate(columns):
            column = changed.iloc[:, j] if of_text else changed.iloc[:, j].astype(np.float64)
            if isinstance(column.dtype, pd.CategoricalDtype) and value is UNSEEN:
                column = column.cat.add_categories(UNSEEN)
            elif of_text and column.dtype.kind != "O":
                continue
            changed.isetitem(j, column.mask(changed.index % len(columns) == index, value))
        if len(columns):
            yield f"rows with {description}", changed if table.is_frame else changed.to_numpy()
