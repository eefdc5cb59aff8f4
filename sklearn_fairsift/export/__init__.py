"""Fitted models as ONNX graphs. Importing this package also registers its converters with skl2onnx."""

import os
from importlib.util import find_spec

if _absent := [name for name in ("onnx", "onnxruntime", "skl2onnx", "onnxmltools") if not find_spec(name)]:
    raise ImportError(f"Exporting needs {', '.join(_absent)}. Install sklearn_fairsift[onnx].")

# The check runs onnxruntime, which would report its use to its maker. It reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from ._registration import register_converters
from ._to_onnx import to_onnx

__all__ = ["to_onnx"]

register_converters()
