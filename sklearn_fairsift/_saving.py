"""The format of saved models."""

import copy
import dataclasses
import inspect
from typing import ClassVar, Self

from sklearn.base import BaseEstimator

from ._migrations import State, is_fitted, migrate
from .exceptions import ModelFormatError

#: Raise it when fitted state changes its layout or meaning, and add a step to ``_migrations``.
FORMAT_VERSION = 4

#: The class of each ``kind``.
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

    def __getstate__(self) -> State:
        state = {name: _to_plain(value) for name, value in super().__getstate__().items()}
        if is_fitted(state):  # training is over, and these two would need torch to be loaded
            if "callbacks" in state:
                state["callbacks"] = None
            if hasattr(state.get("device"), "type"):
                state["device"] = str(state["device"])
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        check_format_version(version, type(self).__name__)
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

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = object.__new__(type(self))
        memo[id(self)] = twin
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin


def check_format_version(version: int, subject: str) -> None:
    """Refuse what a newer release has saved. ``subject`` names it in the message."""
    if version > FORMAT_VERSION:
        raise ModelFormatError(
            f"This {subject} was saved in format version {version}, and this release of "
            f"sklearn_fairsift reads up to version {FORMAT_VERSION}. Upgrade sklearn_fairsift."
        )


def _to_plain(value: object) -> object:
    """A ``Saved`` value, or a list of them, as dicts. Anything else is left as it is."""
    if isinstance(value, Saved):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return {"__kind__": value.kind} | {f.name: _to_plain(getattr(value, f.name)) for f in fields}
    if isinstance(value, list) and value and isinstance(value[0], Saved):
        return [_to_plain(item) for item in value]
    return value


def _from_plain(value: object) -> object:
    """Undo :func:`_to_plain`."""
    if isinstance(value, dict) and "__kind__" in value:
        fields = {name: _from_plain(field) for name, field in value.items() if name != "__kind__"}
        return _KINDS[value["__kind__"]](**fields)
    if isinstance(value, list) and value and isinstance(value[0], dict) and "__kind__" in value[0]:
        return [_from_plain(item) for item in value]
    return value
