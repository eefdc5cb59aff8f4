"""How a meta-estimator's weights and further arguments reach its model and its splitter."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from .._data import Floats, Table, is_frame
from .._validation import listing

#: Weights that are whole multiples of the least, up to this many, are counts of repeated rows.
_MOST_REPEATS = 10


@dataclass(frozen=True)
class Routed:
    """The arguments of the model's ``fit`` and of the splitter's ``split``, for all the rows."""

    fit: dict[str, Any] = field(default_factory=dict)
    split: dict[str, Any] = field(default_factory=dict)


def router(owner: Any, estimator: Any, cv: Any) -> MetadataRouter:
    """The routes of an ``owner`` that fits ``estimator``, unless that is None, on the folds of ``cv``."""
    routes = MetadataRouter(owner=type(owner).__name__).add_self_request(owner)
    if estimator is not None:
        routes.add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    if hasattr(cv, "split"):
        routes.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    return routes


def route(owner: Any, estimator: Any, own: Mapping[str, Any], params: Mapping[str, Any]) -> Routed:
    """Where the arguments go. ``own`` are those that the ``owner`` reads too, with the weights as floats.

    Without metadata routing, ``groups`` goes to the splitter, and the weights and the rest to the model. A
    splitter that needs ``groups`` and is given none gets the clusters.
    """
    own = {name: value for name, value in own.items() if value is not None}
    weights = own.pop("sample_weight", None)
    if weights is not None and np.ptp(weights[weights > 0]) > 0:
        own["sample_weight"] = model_weights(weights)
    needs_groups = hasattr(owner.cv, "split") and get_routing_for_object(owner.cv).consumes(
        "split", ["groups"]
    )
    if needs_groups and "clusters" in own:
        params = {"groups": own["clusters"], **params}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(owner, "fit", **own, **params)
        return Routed(
            *(
                dict(routed.get(to, {}).get(of, {}))
                for to, of in (("estimator", "fit"), ("splitter", "split"))
            )
        )
    fit = {name: value for name, value in params.items() if name != "groups"}
    if estimator is None and fit:
        raise TypeError(
            f"{type(owner).__name__}.fit got {listing(fit)}, which it does not take. Further arguments are "
            "for the fit of an estimator, and it fits none of yours."
        )
    if estimator is not None and "sample_weight" in own:
        if (name := weight_argument(estimator)) is None:
            raise TypeError(
                f"{type(estimator).__name__} takes no sample_weight. Use a model that does. To weight only "
                "the adjustment, fit the model on other rows and pass it as a FrozenEstimator."
            )
        fit = {name: own["sample_weight"]} | fit
    return Routed(fit, {"groups": params["groups"]} if "groups" in params else {})


def model_weights(weights: Floats) -> Floats:
    """The weights on a scale that does not depend on theirs, since a model's penalties do depend on it."""
    repeats = weights / weights[weights > 0].min()
    are_counts = repeats.max() <= _MOST_REPEATS + 0.5 and np.allclose(repeats, repeats.round())
    return repeats.round() if are_counts else weights / weights[weights > 0].mean()


def weight_argument(estimator: Any) -> str | None:
    """The name under which ``estimator.fit`` takes weights without metadata routing, or None."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := weight_argument(last)) and f"{name}__{inner}"
    parameters = signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if wrapped is None else weight_argument(wrapped)


def for_rows(params: Mapping[str, Any], rows: Any, n_rows: int) -> dict[str, Any]:
    """The arguments for some of the rows. Those that do not have a value for each row are passed whole."""

    def is_row_wise(name: str, value: Any) -> bool:
        is_validation = name.rpartition("__")[2].startswith("eval_") or name.endswith("_val")
        length = len(value) if isinstance(value, list | tuple) else (*getattr(value, "shape", ()), None)[0]
        return length == n_rows and not is_validation

    return {k: _safe_indexing(v, rows) if is_row_wise(k, v) else v for k, v in params.items()}


def like_inputs(value: Any, table: Table, columns: Any) -> Any:
    """An argument in which each table that has all of X's columns, as in an ``eval_set``, has only these."""
    if isinstance(value, list | tuple) and len(value) != len(table):
        return type(value)(like_inputs(item, table, columns) for item in value)
    is_table = (is_frame(value) or sparse.issparse(value) or isinstance(value, np.ndarray)) and len(
        value.shape
    ) == 2
    if is_table and value.shape[1:] == table.shape[1:] and Table(value).names == table.names:
        return Table(value).select(columns)
    return value
