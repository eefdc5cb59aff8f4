"""A model in words: its parameters and, for one of this package's, what it does with the group."""

import inspect
from collections.abc import Collection, Iterator

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._report import Wording
from ._result import AuditResult

_PACKAGE = "sklearn_fairsift."
_WORDING = Wording(__package__, "model", {})


def describe_call(model: BaseEstimator) -> str:
    """The call that makes the model. A search gives what it chose."""
    model = getattr(model, "best_estimator_", model)
    return f"{type(model).__name__}({_changed_parameters(model)})"


def describe_model(model: BaseEstimator, report: AuditResult) -> dict[str, str]:
    """Named lines about this package's estimators in the model. Empty if it has none."""
    details = {}
    for step in _steps(model):
        lineage = [cls.__name__ for cls in type(step).__mro__ if cls.__module__.startswith(_PACKAGE)]
        if not lineage:
            continue
        parameters = step.get_params(deep=False)
        name = type(step).__name__
        if "estimator" in parameters:
            inner = parameters["estimator"]
            details["Inner model"] = _WORDING.text("default_model") if inner is None else describe_call(inner)
        details[f"Settings of {name}"] = _changed_parameters(step, hidden=["estimator"]) or "the defaults"
        details[f"What {name} does with the group"] = _WORDING.text("use_of_group", lineage, parameters)
    if details and isinstance(model, Pipeline):
        details = {"Last step": describe_call(model[-1])} | details
    if details and report.has_favourable_class:
        details["Selected"] = _WORDING.text("selected", report)
    return details


def _steps(model: BaseEstimator) -> Iterator[BaseEstimator]:
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from _steps(step)
    else:
        yield model


def _changed_parameters(model: BaseEstimator, hidden: Collection[str] = ()) -> str:
    """Those that are not at their defaults, on one line."""
    signature = inspect.signature(type(model).__init__)
    defaults = {name: repr(parameter.default) for name, parameter in signature.parameters.items()}
    given = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    changed = [
        f"{name}={value!r}"
        for name, value in given.items()
        if name not in hidden and repr(value) != defaults.get(name, "None")
    ]
    return " ".join(", ".join(changed).split())
