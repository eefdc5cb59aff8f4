"""What the converter of a model needs in order to convert the models within it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from sklearn.base import BaseEstimator

from .._maps._arrays import Array
from ._frame import Stage


class Converter(Protocol):
    """See ``_conversion.Conversion``, which imports the modules that use this."""

    def predict(self, model: BaseEstimator, stage: Stage, methods: Sequence[str]) -> dict[str, Array]: ...

    def within(self, part: str) -> AbstractContextManager[None]: ...
