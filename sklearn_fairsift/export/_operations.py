"""NumPy's functions in ONNX's operators. NumPy itself gives the type and the shape of each result."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike
from scipy import special

from .._maps._arrays import Array
from ._symbol import OPERATIONS, Symbol, node, on_examples

Function = Callable[..., Array]

ELEMENTWISE: dict[Function, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.tanh: "Tanh",
    np.floor: "Floor",
    np.round: "Round",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.invert: "Not",
}
AXES = "abcdefghijklmnop"
REDUCTIONS: dict[Function, str] = {
    np.sum: "ReduceSum",
    np.mean: "ReduceMean",
    np.max: "ReduceMax",
    np.min: "ReduceMin",
}


def _translates(*functions: Function) -> Callable[[Function], Function]:
    def register(translation: Function) -> Function:
        OPERATIONS.update(dict.fromkeys(functions, translation))
        return translation

    return register


def _cast(values: Array, dtype: DTypeLike) -> list[Array]:
    return [each.astype(dtype) if isinstance(each, Symbol) else np.asarray(each, dtype) for each in values]


def _elementwise(function: Function, *operands: Array) -> Symbol:
    examples = on_examples(function, *operands)
    dtype = examples[0].dtype
    if dtype.kind == "b":
        dtype = np.result_type(*(getattr(each, "dtype", each) for each in operands))
    return node(ELEMENTWISE[function], _cast(operands, dtype), examples)


def _reduction(function: Function, values: Symbol, axis: int, *, keepdims: bool = False) -> Symbol:
    examples = on_examples(function, values, axis=axis, keepdims=keepdims)
    inputs = [values.astype(examples[0].dtype), np.atleast_1d(axis) % values.ndim]
    return node(REDUCTIONS[function], inputs, examples, keepdims=int(keepdims))


def _position(operator: str, values: Symbol, axis: int, *, keepdims: bool = False) -> Symbol:
    examples = on_examples(np.argmax, values, axis=axis, keepdims=keepdims)
    return node(operator, [values.astype(np.float64)], examples, axis=axis, keepdims=int(keepdims))


OPERATIONS.update({function: partial(_elementwise, function) for function in ELEMENTWISE})
OPERATIONS.update({function: partial(_reduction, function) for function in REDUCTIONS})
OPERATIONS.update(
    {
        np.argmax: partial(_position, "ArgMax"),
        np.argmin: partial(_position, "ArgMin"),
        np.any: lambda values, axis, **options: np.sum(values, axis, **options) > 0,
        np.all: lambda values, axis, **options: np.sum(~values, axis, **options) == 0,
        np.not_equal: lambda left, right: ~(left == right),
        np.square: lambda values: values * values,
        np.log1p: lambda values: np.log(1 + values),
        special.expit: lambda values: 1 / (1 + np.exp(-values)),
        special.logit: lambda values: np.log(values / (1 - values)),
        np.astype: Symbol.astype,
        np.ndim: lambda values: values.ndim,
        np.zeros_like: lambda values, **options: np.full_like(values, 0, **options),
        np.ones_like: lambda values, **options: np.full_like(values, 1, **options),
        np.hstack: lambda parts: np.concat(parts, axis=1),
        np.column_stack: lambda parts: np.concat([p if p.ndim > 1 else p[:, None] for p in parts], axis=1),
        np.searchsorted: lambda knots, values: np.sum(values[..., None] > knots, axis=-1),
    }
)


@_translates(np.clip)
def _clip(values: Array, min: Array = None, max: Array = None) -> Array:
    if np.isscalar(min) and np.isscalar(max):
        return node("Clip", _cast([values, min, max], values.dtype), values.examples)
    values = values if min is None else np.maximum(values, min)
    return values if max is None else np.minimum(values, max)


@_translates(np.where)
def _where(condition: Array, *choices: Array) -> Symbol:
    examples = on_examples(np.where, condition, *choices)
    return node("Where", [condition, *_cast(choices, examples[0].dtype)], examples)


@_translates(np.matmul, np.dot)
def _matmul(left: Array, right: Array) -> Array:
    examples = on_examples(np.matmul, left, right)
    if left.shape[-1] == 0 and left.ndim == right.ndim == 2 and isinstance(left, Symbol):
        return _zeros_for_rows(left, right.shape[1], examples[0].dtype)
    return node("MatMul", _cast([left, right], examples[0].dtype), examples)


def _zeros_for_rows(rows: Symbol, width: int, dtype: DTypeLike) -> Symbol:
    """A product over no terms, for which onnxruntime leaves its output unwritten."""
    count = node("Shape", [rows], [np.zeros(1, np.int64)] * 2, end=1)
    shape = np.concat([count, np.array([width])])
    return node(
        "Expand", [np.zeros((), dtype), shape], [np.empty((len(e), width), dtype) for e in rows.examples]
    )


@_translates(np.einsum)
def _einsum(equation: str, *operands: Array) -> Symbol:
    examples = on_examples(np.einsum, equation, *operands)
    return node("Einsum", _cast(operands, examples[0].dtype), examples, equation=equation)


@_translates(np.tensordot)
def _tensordot(left: Array, right: Array, axes: int | Sequence[Array] = 2) -> Array:
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    of_left = list(AXES[: left.ndim])
    of_right = list(AXES[left.ndim : left.ndim + right.ndim])
    for left_axis, right_axis in zip(*summed, strict=True):
        of_right[right_axis] = of_left[left_axis]
    shared = set(of_left) & set(of_right)
    of_result = [letter for letter in of_left + of_right if letter not in shared]
    return np.einsum(f"{''.join(of_left)},{''.join(of_right)}->{''.join(of_result)}", left, right)


@_translates(np.cumsum)
def _cumsum(values: Symbol, axis: int) -> Symbol:
    examples = on_examples(np.cumsum, values, axis)
    return node("CumSum", [values.astype(examples[0].dtype), np.array(axis)], examples)


@_translates(np.interp)
def _interp(values: Array, knots: Array, heights: Array) -> Array:
    """Each segment adds its rise, in the share of it that lies below the value."""
    shares = np.clip((values[..., None] - knots[:-1]) / np.diff(knots), 0.0, 1.0)
    rises = shares @ np.diff(heights)
    return rises + heights[0] if heights[0] else rises


@_translates(np.full_like)
def _full_like(values: Symbol, fill_value: Array, dtype: DTypeLike | None = None) -> Symbol:
    examples = on_examples(np.full_like, values, fill_value, dtype)
    shape = node("Shape", [values], [np.zeros(values.ndim, np.int64)] * 2)
    return node("Expand", [np.asarray(fill_value, examples[0].dtype), shape], examples)


@_translates(np.concat)
def _concat(parts: Array, axis: int = 0) -> Array:
    examples = on_examples(np.concat, list(parts), axis=axis)
    filled = _cast([part for part in parts if part.shape[axis] != 0] or parts[:1], examples[0].dtype)
    return filled[0] if len(filled) == 1 else node("Concat", filled, examples, axis=axis)


@_translates(np.stack)
def _stack(parts: Array, axis: int = 0) -> Array:
    return np.concat([np.expand_dims(part, axis) for part in parts], axis=axis)


@_translates(np.expand_dims)
def _expand_dims(values: Symbol, axis: int) -> Symbol:
    return node("Unsqueeze", [values, np.array([axis])], on_examples(np.expand_dims, values, axis))


@_translates(np.reshape)
def _reshape(values: Symbol, shape: Array) -> Symbol:
    return node("Reshape", [values, np.atleast_1d(shape)], on_examples(np.reshape, values, shape))


@_translates(np.transpose)
def _transpose(values: Symbol, axes: Sequence[int] | None = None) -> Symbol:
    if values.ndim < 2:
        return values
    order = list(range(values.ndim))[::-1] if axes is None else [axis % values.ndim for axis in axes]
    if values.dtype.kind == "f":
        # onnxruntime would fuse a Transpose into a product. That is wrong with a vector, and in older
        # releases it fails for float64.
        return _einsum(f"{AXES[: values.ndim]}->{''.join(AXES[axis] for axis in order)}", values)
    return node("Transpose", [values], on_examples(np.transpose, values, order), perm=order)


@_translates(np.take)
def _take(values: Array, indices: Array, axis: int = 0) -> Symbol:
    examples = on_examples(np.take, values, indices, axis=axis)
    return node("Gather", [values, *_cast([indices], np.int64)], examples, axis=axis)


@_translates(np.take_along_axis)
def _take_along_axis(values: Symbol, indices: Symbol, axis: int) -> Symbol:
    examples = on_examples(np.take_along_axis, values, indices, axis)
    return node("GatherElements", [values, indices], examples, axis=normalize_axis_index(axis, values.ndim))
