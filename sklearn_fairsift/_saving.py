"""The format of saved models."""

import copy
import dataclasses
import inspect
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from ._migrations import is_fitted, migrate
from .exceptions import ModelFormatError

#: Raise it when fitted state changes its layout or meaning, and add a step to ``_migrations``.
FORMAT_VERSION = 4

_KINDS: dict[str, type] = {}


class Saved:
    """Base of a dataclass in fitted state. It is saved as a dict of its fields, under the name ``kind``.

    The class may move or be renamed, as long as its estimator's module imports it. A new field needs a
    default.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind = kind
        _KINDS[kind] = cls


class VersionedEstimator(BaseEstimator):
    """Stamps what pickle, joblib and skops save with the format version, and checks it on loading.

    Fitted state must be NumPy arrays, built-in values and :class:`Saved` values. Then a saved model names no
    private class and no device, and opens after any refactoring, on any machine, and without torch.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = {name: _to_plain(value) for name, value in super().__getstate__().items()}
        if is_fitted(state):  # training is over, and these two would need torch to be loaded
            state |= {"callbacks": None} if "callbacks" in state else {}
            state |= {"device": str(state["device"])} if hasattr(state.get("device"), "type") else {}
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ModelFormatError(
                f"This {type(self).__name__} was saved in format version {version}, and this release of "
                f"sklearn_fairsift reads up to version {FORMAT_VERSION}. Upgrade sklearn_fairsift."
            )
        migrate(type(self), state, version)
        # A parameter that is newer than the saved model takes its default.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | {name: _from_plain(value) for name, value in state.items()})

    def __copy__(self) -> Self:
        """A copy is whole: it also keeps what saving leaves out."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin


def _to_plain(value: Any) -> Any:
    if isinstance(value, Saved):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return {"__kind__": value.kind} | {f.name: _to_plain(getattr(value, f.name)) for f in fields}
    if isinstance(value, list) and value and isinstance(value[0], Saved):
        return [_to_plain(item) for item in value]
    return value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict) and "__kind__" in value:
        return _KINDS[value["__kind__"]](**{k: _from_plain(v) for k, v in value.items() if k != "__kind__"})
    if isinstance(value, list) and value and isinstance(value[0], dict) and "__kind__" in value[0]:
        return [_from_plain(item) for item in value]
    return value
