"""The symbolic columns that pass from step to step, and the reading of their text and numbers."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _operations  # noqa: F401
from ._symbol import Symbol, node

#: ONNX has no missing text. These stand for it: the first by agreement, the others as Python prints one.
MISSING_TEXTS = ("", "nan", "None", "<NA>")


class Unconvertible(ValueError):
    """A part of a model has no graph. Its message is the cause and the remedy; ``path`` leads to the part."""

    path: tuple[str, ...] = ()

    def for_user(self) -> ValueError:
        return ValueError(f"Cannot export {' > '.join(self.path) or 'this model'}. {self}")


@dataclass(frozen=True)
class Field:
    """Column ``index`` of a symbolic matrix, or of None if it is absent. ``seen`` are texts that it took."""

    name: Any
    matrix: Any = None
    index: int = 0
    seen: tuple[str, ...] = ()
    #: Whether X_sample has integers there, which a torch module may use as indices.
    is_integer: bool = False

    @property
    def source(self) -> Any:
        if self.matrix is None:
            raise Unconvertible(f"It reads column {self.name!r}, which X_sample lacks.")
        return self.matrix

    @property
    def is_text(self) -> bool:
        return self.source.dtype == object

    @property
    def values(self) -> Any:
        """The column, of shape (n, 1)."""
        return self.source[:, self.index : self.index + 1]

    def look_up(self, codes: Mapping[Any, int], *, unseen: int, missing: int) -> Any:
        """Each row's code. A key stands for its text in a column of text, and otherwise for its number."""
        if self.is_text:
            table: dict[Any, int] = dict.fromkeys(MISSING_TEXTS, missing)
            table |= {text: code for key, code in codes.items() for text in _texts(key)}
            table |= {key: code for key, code in codes.items() if isinstance(key, str)}
            return _label_encoder(self.values, "keys_strings", list(table), table.values(), unseen)
        numbers = {float(key): code for key, code in codes.items() if not isinstance(key, str)}
        if codes and not numbers:
            raise Unconvertible(f"Column {self.name!r} held text in fit, and holds numbers in X_sample.")
        table = {float(np.float32(number)): code for number, code in numbers.items()}
        if len(table) < len(numbers):
            raise Unconvertible(
                f"Column {self.name!r} has codes that float32 cannot tell apart. Pass it as text in X_sample."
            )
        values = self.values.astype(np.float32)
        found = _label_encoder(values, "keys_floats", [*table] or [0.0], table.values() or [unseen], unseen)
        return found if missing == unseen else np.where(np.isnan(values), missing, found)


class Frame(list[Field]):
    """The columns of a table."""

    @classmethod
    def of(cls, matrix: Symbol) -> "Frame":
        return cls(Field(j, matrix, j) for j in range(matrix.shape[1]))

    def select(self, positions: Iterable[Any]) -> "Frame":
        return Frame(self[position] for position in positions)

    def matrix(self, dtype: Any) -> Any:
        """The columns side by side."""
        if dtype is not object and (texts := [field.name for field in self if field.is_text]):
            raise Unconvertible(f"It reads column {texts[0]!r} as numbers. Pass it as numbers in X_sample.")
        parts = []
        for _, run in itertools.groupby(self, lambda field: id(field.source)):
            fields = list(run)
            source, indices = fields[0].source, [field.index for field in fields]
            parts.append(source if indices == list(range(source.shape[1])) else source[:, indices])
        if len({part.dtype for part in parts}) > 1:
            parts = [part.astype(dtype) for part in parts]
        return np.concat(parts, axis=1).astype(dtype)


@contextmanager
def within(part: str) -> Iterator[None]:
    """Add that part to the path of an :class:`Unconvertible`."""
    try:
        yield
    except Unconvertible as error:
        error.path = (part, *error.path)
        raise


def labels_at(positions: Any, classes: Any) -> Any:
    """The classes at those positions: text, truth values, int64 or float64."""
    labels = np.array(np.asarray(classes).tolist())
    return positions.index_into(labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object))


def codes_of(categories: Iterable[Any]) -> dict[Any, int]:
    """Each category's position, but for a missing one."""
    return {category: code for code, category in enumerate(categories) if not pd.isna(category)}


def refused(values: Any, is_wrong: Any, problem: str) -> Any:
    """The values, in a graph that fails with that message where any is wrong.

    ONNX has no assertion, but an index out of range is an error that names its node.
    """
    return values + is_wrong.astype(np.int64).index_into(np.zeros(1, values.dtype), problem)


def finite(values: Any) -> Any:
    """The values, in a graph that fails on NaN and infinity."""
    return refused(values, np.isnan(values - values), "X contains NaN or infinity")


def _texts(key: Any) -> list[str]:
    """How Python prints a category. A whole number becomes a float beside a missing one."""
    is_whole = isinstance(key, int | float | np.number) and not isinstance(key, bool) and key == int(key)
    return [str(int(key)), str(float(key))] if is_whole else [str(key)]


def _label_encoder(values: Symbol, kind: str, keys: list[Any], codes: Iterable[int], default: int) -> Symbol:
    table = {kind: keys, "values_int64s": [int(code) for code in codes], "default_int64": int(default)}
    return node("LabelEncoder", [values], [np.empty(e.shape, np.int64) for e in values.examples], **table)
