"""Running a graph in onnxruntime, and comparing its outputs with Python's."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
from scipy import sparse

from .._data import AnyArray, Mask, UserData
from ._errors import Unconvertible, first_line

#: A number may differ by this much, or by this share of its column's largest if that is over 1.
TOLERANCE = 1e-4
#: onnxruntime's level for fatal errors alone. It would also print those that it raises.
QUIET = 4


class Session:
    """A graph that is ready to run. Whatever onnxruntime cannot do with it is a refusal."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        if graph.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            raise Unconvertible("Its graph is over ONNX's limit of 2 GB. Use a smaller model.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = QUIET
        try:
            self.session = onnxruntime.InferenceSession(
                graph.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no other base
            raise Unconvertible(f"onnxruntime cannot load its graph ({first_line(error)}).") from error

    def run(self, feed: Mapping[str, AnyArray]) -> list[AnyArray]:
        try:
            return self.session.run(None, feed)
        except Exception as error:
            raise Unconvertible(f"onnxruntime cannot run its graph ({first_line(error)}).") from error


def differing_rows(output: AnyArray, expected: UserData) -> Mask:
    """The rows in which a graph's output is not what Python gives."""
    expected = np.asarray(expected.toarray() if sparse.issparse(expected) else expected)
    if output.size != expected.size:
        return np.ones(len(expected), dtype=bool)
    output = output.reshape(len(expected), -1)
    expected = expected.reshape(len(expected), -1)
    if output.dtype.kind != "f":
        return np.asarray((output.astype(str) != expected.astype(str)).any(axis=1))
    expected = expected.astype(np.float64)
    sizes = np.abs(expected).max(axis=0, initial=1, where=np.isfinite(expected))
    is_close = np.isclose(output, expected, rtol=0, atol=TOLERANCE * sizes, equal_nan=True)
    return ~np.asarray(is_close.all(axis=1))
