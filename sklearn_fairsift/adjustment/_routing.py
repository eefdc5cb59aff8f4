"""How an adjuster's weights and further arguments reach its model and its splitter."""

from collections.abc import Iterable, Mapping
from inspect import Parameter, signature
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from .._data import Codes, Floats, Table, UserData, is_frame
from .._validation import listing

#: Keyword arguments of a model's ``fit``, or of a splitter's ``split``.
Params: TypeAlias = dict[str, Any]
#: A number of folds, a splitter, or pairs of training and test positions.
CV: TypeAlias = "int | BaseCrossValidator | BaseShuffleSplit | Iterable[tuple[Codes, Codes]] | None"

#: Weights that are whole multiples of the least, up to this many, are counts of repeated rows.
MAX_REPEATS = 10


class Routed(NamedTuple):
    """The arguments of the model's ``fit`` and of the splitter's ``split``, for all the rows."""

    fit: Params
    split: Params


def router(owner: BaseEstimator, estimator: BaseEstimator | None, cv: CV) -> MetadataRouter:
    """The routes of an ``owner`` that fits ``estimator``, unless that is None, on the folds of ``cv``."""
    routes = MetadataRouter(owner=type(owner).__name__).add_self_request(owner)
    if estimator is not None:
        routes.add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    if hasattr(cv, "split"):
        routes.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    return routes


def route(owner: BaseEstimator, estimator: BaseEstimator | None, own: Params, params: Params) -> Routed:
    """Where the arguments go. ``own`` are those that the ``owner`` reads too, with the weights as floats.

    Without metadata routing, ``groups`` goes to the splitter, and the weights and the rest to the model. A
    splitter that needs ``groups`` and is given none gets the clusters.
    """
    own = {name: value for name, value in own.items() if value is not None}
    weights = own.pop("sample_weight", None)
    if weights is not None and are_unequal(weights):
        own["sample_weight"] = model_weights(weights)
    if "clusters" in own and _needs_groups(owner.cv):
        params = {"groups": own["clusters"], **params}

    if get_config()["enable_metadata_routing"]:
        routed = process_routing(owner, "fit", **own, **params)
        return Routed(
            fit=dict(routed.get("estimator", {}).get("fit", {})),
            split=dict(routed.get("splitter", {}).get("split", {})),
        )

    fit = {name: value for name, value in params.items() if name != "groups"}
    if estimator is None and fit:
        raise TypeError(
            f"{type(owner).__name__}.fit got {listing(fit)}, which it does not take. Further arguments are "
            "for the fit of an estimator, and it fits none of yours."
        )
    if estimator is not None and "sample_weight" in own:
        name = weight_argument(estimator)
        if name is None:
            raise TypeError(
                f"{type(estimator).__name__} takes no sample_weight. Use a model that does. To weight only "
                "the adjustment, fit the model on other rows and pass it as a FrozenEstimator."
            )
        fit.setdefault(name, own["sample_weight"])
    return Routed(fit, split={"groups": params["groups"]} if "groups" in params else {})


def are_unequal(weights: Floats) -> bool:
    """Whether the weights do more than leave some rows out."""
    return bool(np.ptp(weights[weights > 0]) > 0)


def model_weights(weights: Floats) -> Floats:
    """The weights on a scale that does not depend on theirs, since a model's penalties do depend on it."""
    repeats = weights / weights[weights > 0].min()
    are_counts = repeats.max() <= MAX_REPEATS + 0.5 and np.allclose(repeats, repeats.round())
    return repeats.round() if are_counts else weights / weights[weights > 0].mean()


def weight_argument(estimator: BaseEstimator) -> str | None:
    """The name under which ``estimator.fit`` takes weights without metadata routing, or None."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = weight_argument(last)
        return None if name is None else f"{step}__{name}"
    parameters = signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if wrapped is None else weight_argument(wrapped)


def params_for_rows(params: Mapping[str, UserData], rows: Codes, n_rows: int) -> Params:
    """The arguments for some of the rows. Those that do not have a value for each row are passed whole."""

    def is_row_wise(name: str, value: UserData) -> bool:
        if name.rpartition("__")[2].startswith("eval_") or name.endswith("_val"):  # a validation set
            return False
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return shape[:1] == (n_rows,)

    return {
        name: _safe_indexing(value, rows) if is_row_wise(name, value) else value
        for name, value in params.items()
    }


def select_within(value: UserData, table: Table, columns: Codes) -> UserData:
    """An argument in which each table that has all of X's columns, as in an ``eval_set``, has only these."""
    if isinstance(value, list | tuple) and len(value) != len(table):
        return type(value)(select_within(item, table, columns) for item in value)
    is_container = is_frame(value) or sparse.issparse(value) or isinstance(value, np.ndarray)
    if not is_container or len(value.shape) != 2 or value.shape[1:] != table.shape[1:]:
        return value
    other = Table(value)
    return other.select(columns) if other.names == table.names else value


def _needs_groups(cv: CV) -> bool:
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))
