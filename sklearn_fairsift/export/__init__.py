"""Fitted models as ONNX graphs. Importing this package also registers its converters with skl2onnx."""

from importlib.util import find_spec

if _absent := [name for name in ("onnx", "onnxruntime", "skl2onnx", "onnxmltools") if not find_spec(name)]:
    raise ImportError(f"Exporting needs {', '.join(_absent)}. Install sklearn_fairsift[onnx].")

from ._registration import register_converters
from ._to_onnx import to_onnx

__all__ = ["to_onnx"]

register_converters()
