"""The symbolic columns that pass from step to step."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from .._data import Floats, Label, UserData
from .._maps._arrays import Array
from . import _operations  # noqa: F401  (it registers the translations of NumPy's functions)
from ._domain import Domain
from ._errors import Unconvertible
from ._symbol import Symbol, node

#: ONNX has no missing text. These stand for it: the first by agreement, the others as Python prints one.
MISSING_TEXTS = ("", "nan", "None", "<NA>")


class Precision(Enum):
    """How a column in the graph can differ from the same column in Python."""

    EXACT = auto()
    #: It is the nearest float32.
    ROUNDED = auto()
    #: It was computed from rounded numbers, or in float32.
    COMPUTED = auto()


@dataclass(frozen=True)
class Field:
    """Column ``index`` of a symbolic matrix, which is None if ``X_sample`` lacks the column.

    With a ``domain``, it follows from one input, which equals ``scale * column + offset``.
    """

    name: Label
    matrix: Array = None
    index: int = 0
    precision: Precision = Precision.COMPUTED
    domain: Domain | None = None
    scale: float = 1.0
    offset: float = 0.0
    #: The category that an imputer gave to missing text.
    fill: Label = None

    @property
    def source(self) -> Array:
        if self.matrix is None:
            raise Unconvertible(f"It reads column {self.name!r}, which X_sample lacks.")
        return self.matrix

    @property
    def values(self) -> Array:
        """The column, of shape (n, 1)."""
        return self.source[:, self.index : self.index + 1]

    @property
    def is_text(self) -> bool:
        return self.source.dtype == object

    @property
    def sample_texts(self) -> list[str]:
        texts = [] if self.domain is None else self.domain.sample_texts
        return texts if self.fill is None else [*texts, str(self.fill)]

    def as_input(self, numbers: ArrayLike) -> Floats:
        """The input's values where this column has those."""
        return self.scale * np.asarray(numbers, dtype=np.float64).ravel() + self.offset

    def note_points(self, numbers: ArrayLike) -> None:
        """Tell the check where a step expects this column's values."""
        if self.domain is not None:
            self.domain.points += self.as_input(numbers).tolist()

    def note_categories(self, categories: Iterable[Label]) -> None:
        """Tell the check which categories a step knows."""
        if self.domain is None:
            return
        known = [category for category in categories if not pd.isna(category)]
        if not self.is_text and (self.scale, self.offset) != (1, 0):
            known = self.as_input(known).tolist()
        self.domain.categories += known

    def look_up(self, codes: Mapping[Label, int], *, unseen: int, missing: int) -> Array:
        """Each row's code. A key stands for its text in a column of text, and otherwise for its number."""
        if self.is_text:
            if self.fill is not None:
                missing = codes.get(self.fill, unseen)
            table = dict.fromkeys(MISSING_TEXTS, missing)
            table |= {text: code for key, code in codes.items() for text in _printed(key)}
            table |= {key: code for key, code in codes.items() if isinstance(key, str)}
            return _label_encoder(self.values, "keys_strings", table, unseen)

        numbers = {float(key): code for key, code in codes.items() if not isinstance(key, str)}
        if codes and not numbers:
            raise Unconvertible(f"Column {self.name!r} held text in fit, and holds numbers in X_sample.")
        values = self.values
        # The operator takes no float64, so a wide column is looked up as integers.
        if values.dtype == np.float64 and numbers and all(number.is_integer() for number in numbers):
            whole = {int(number): code for number, code in numbers.items()}
            found = _label_encoder(values.astype(np.int64), "keys_int64s", whole, unseen)
            found = np.where(values == np.floor(values), found, unseen)
        else:
            rounded = {float(np.float32(number)): code for number, code in numbers.items()}
            found = _label_encoder(values.astype(np.float32), "keys_floats", rounded or {0.0: unseen}, unseen)
        return found if missing == unseen else np.where(np.isnan(values), missing, found)


class Frame(list[Field]):
    """The columns of a table."""

    @classmethod
    def from_matrix(cls, matrix: Symbol, precision: Precision = Precision.COMPUTED) -> Self:
        return cls(Field(j, matrix, j, precision) for j in range(matrix.shape[1]))

    def select(self, positions: Iterable[int]) -> "Frame":
        return Frame(self[position] for position in positions)

    def matrix(self, dtype: DTypeLike) -> Array:
        """The columns side by side."""
        if dtype is not object and (texts := [field.name for field in self if field.is_text]):
            raise Unconvertible(f"It reads column {texts[0]!r} as numbers. Pass it as numbers in X_sample.")
        parts = []
        for _, run in itertools.groupby(self, lambda field: id(field.source)):
            fields = list(run)
            source = fields[0].source
            indices = [field.index for field in fields]
            parts.append(source if indices == list(range(source.shape[1])) else source[:, indices])
        if len({part.dtype for part in parts}) > 1:
            parts = [part.astype(dtype) for part in parts]
        return np.concat(parts, axis=1).astype(dtype)


class Stage(NamedTuple):
    """What a step is given: its columns in the graph, and a function from ``X`` to the same in Python."""

    frame: Frame
    in_python: Callable[[UserData], UserData]

    def then(self, frame: Frame, function: Callable[[UserData], UserData]) -> "Stage":
        """The stage after a step that has this effect in the graph, and that one in Python."""
        return Stage(frame, lambda X: function(self.in_python(X)))


def labels_at(positions: Array, classes: ArrayLike) -> Array:
    """The classes at those positions: text, truth values, int64 or float64."""
    labels = np.array(np.asarray(classes).tolist())
    return positions.index_into(labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object))


def classifier_outputs(probabilities: Array, classes: ArrayLike) -> dict[str, Array]:
    """The outputs of a classifier that predicts its likeliest class."""
    return {"predict": labels_at(probabilities.argmax(axis=1), classes), "predict_proba": probabilities}


def codes_of(categories: Iterable[Label]) -> dict[Label, int]:
    """Each category's position, but for a missing one."""
    return {category: code for code, category in enumerate(categories) if not pd.isna(category)}


def failing_where(is_wrong: Array, values: Array, problem: str) -> Array:
    """The values, in a graph that fails with that message where any is wrong.

    ONNX has no assertion, but an index out of range is an error that names its node.
    """
    return values + is_wrong.astype(np.int64).index_into(np.zeros(1, values.dtype), problem)


def finite(values: Array) -> Array:
    """The values, in a graph that fails on NaN and infinity."""
    return failing_where(np.isnan(values - values), values, "X contains NaN or infinity")


def _printed(key: Label) -> list[str]:
    """How Python prints a category. A whole number becomes a float beside a missing one."""
    is_whole = isinstance(key, int | float | np.number) and not isinstance(key, bool) and key == int(key)
    return [str(int(key)), str(float(key))] if is_whole else [str(key)]


def _label_encoder(values: Symbol, attribute: str, table: Mapping[Label, int], default: int) -> Array:
    return node(
        "LabelEncoder",
        [values],
        values.examples_as(np.int64),
        values_int64s=[int(code) for code in table.values()],
        default_int64=int(default),
        **{attribute: list(table)},
    )
