"""Fitted models as ONNX graphs."""

from ._to_onnx import to_onnx

__all__ = ["to_onnx"]
