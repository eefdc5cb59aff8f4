"""The format of saved models."""

import inspect
from typing import Any

from sklearn.base import BaseEstimator

from .exceptions import ModelFormatError

#: Raise it when fitted state changes its layout or meaning, and migrate older states in ``__setstate__``.
FORMAT_VERSION = 1


class VersionedEstimator(BaseEstimator):
    """Stamps what pickle, joblib and skops save with the format version, and checks it on loading.

    Fitted state must be NumPy arrays and built-in values only. Then a saved model names no private class
    and no device, and opens after any refactoring and on any machine.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ModelFormatError(
                f"This {type(self).__name__} was saved in format version {version}, and this release of "
                f"sklearn_fairsift reads up to version {FORMAT_VERSION}. Upgrade sklearn_fairsift."
            )
        # A parameter that is newer than the saved model takes its default.
        parameters = inspect.signature(type(self)).parameters.values()
        super().__setstate__({p.name: p.default for p in parameters if p.default is not p.empty} | state)
