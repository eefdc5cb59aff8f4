"""The array namespace of a map's input, and the operations that the array API lacks.

A map takes NumPy arrays, torch tensors, or the symbolic arrays from which ``export`` makes an ONNX graph. The
last answer to NumPy's own functions. So that one definition serves all three, a map never writes into an
array, never branches on its input's values, and never reads the number of rows: it reshapes with -1. The
only exceptions are steps that first check that they have a NumPy array.
"""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_torch_array
from scipy import sparse

#: A NumPy array, a torch tensor or a symbolic array.
Array: TypeAlias = Any


def namespace(array: Array) -> ModuleType:
    """The array API for that array. NumPy follows it with no wrapper, which would slow a single row."""
    if not is_torch_array(array):
        return np
    return sys.modules.get("array_api_compat.torch") or array_namespace(array)


def cast(array: Array, like: Array) -> Array:
    """The array in the type of ``like``."""
    if array.dtype == like.dtype:
        return array
    return array.to(like.dtype) if is_torch_array(array) else array.astype(like.dtype)


def dot(left: Array, right: Array) -> Array:
    """``left @ right``, which NumPy's operator is slow at when ``left`` has one column."""
    return np.dot(left, right) if isinstance(left, np.ndarray) else left @ right


def relu(values: Array) -> Array:
    return values.relu() if is_torch_array(values) else np.maximum(values, 0)


def sigmoid(values: Array) -> Array:
    if is_torch_array(values):
        return values.sigmoid()
    with np.errstate(over="ignore"):  # an infinite divisor gives its limit, 0
        return 1 / (1 + np.exp(-values))


def softmax(logits: Array, axis: int = 1) -> Array:
    if is_torch_array(logits):
        return logits.softmax(axis)
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)


def keep_largest(values: Array, count: int) -> Array:
    """Each row's ``count`` largest values, and zeros for the others."""
    if isinstance(values, np.ndarray):
        threshold = np.partition(values, -count, axis=1)[:, [-count]]
    else:
        largest, _ = values.topk(count)
        threshold = largest[:, -1:]
    return values * (values >= threshold)


def pick(values: Array, places: Array) -> Array:
    """From each row of ``values``, the entries at that row's ``places``."""
    if is_torch_array(values):
        return values.gather(1, places)
    if isinstance(places, np.ndarray):  # quicker than take_along_axis
        return values.take(places + values.shape[1] * np.arange(len(values))[:, None])
    return np.take_along_axis(values, places, axis=1)


def look_up(table: Array, places: Array) -> Array:
    """``table[places]``, which NumPy would not hand over to symbolic ``places``."""
    return places.index_into(table) if hasattr(places, "index_into") else table[places]


def sum_rows(vectors: Array, places: Array, like: Array) -> Array:
    """For each row of ``places``, the sum of those ``vectors``, in the type of ``like``."""
    if isinstance(places, np.ndarray):  # this never holds a vector for every place
        starts = places.shape[1] * np.arange(len(places) + 1)
        return sum_sparse(vectors, np.ones(places.size), places.ravel(), starts)
    return namespace(places).sum(look_up(cast(vectors, like), places), axis=1)


def sum_sparse(vectors: Array, factors: Array, places: Array, starts: Array) -> Array:
    """The product of a CSR matrix, given by its three arrays, and ``vectors``. It is for NumPy alone."""
    if len(places) < len(vectors):  # convert only the vectors that are used
        vectors = vectors[places]
        places = np.arange(len(places))
    matrix = sparse.csr_array((factors, places, starts), (len(starts) - 1, len(vectors)))
    return matrix @ vectors.astype(np.float64)


def with_leading(rows: Array, leading: Array) -> Array:
    """The rows, with ``leading`` for their first columns."""
    width = leading.shape[1]
    if width == rows.shape[1]:
        return leading
    return namespace(rows).concat([leading, rows[:, width:]], axis=1)


def reset_columns(rows: Array, columns: Array, center: Array) -> Array:
    """The rows, with those columns at exactly their centre. NumPy rows must be the caller's to overwrite."""
    if isinstance(rows, np.ndarray):
        rows[:, columns] = center[columns]
    elif columns.shape[0]:
        xp = namespace(rows)
        is_reset = xp.any(xp.arange(center.shape[0], device=rows.device)[:, None] == columns, axis=1)
        rows = xp.where(is_reset, cast(center, rows), rows)
    return rows
