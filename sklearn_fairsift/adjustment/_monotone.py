"""The columns in which the user's model is constrained to be monotone.

The constraints are read from public parameters. An adjusted model keeps them if its estimate of the group
does not depend on those columns, and its rule never lowers an output as the model's prediction rises.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from .._data import AnyArray, Codes, Table, UserData, evenly_spaced
from .._validation import listing
from ._inner import take_rows
from ._inputs import task_inputs_for
from ._problem import Problem

#: The parameter in scikit-learn, the one in LightGBM, XGBoost and CatBoost, and LightGBM's aliases.
PARAMETERS = ("monotonic_cst", "monotone_constraints", "monotone_constraint", "mc")
#: This many rows show which inputs of a Pipeline's transformers reach which outputs.
N_TRACED_ROWS = 2000


def keeping_monotone(problem: Problem) -> Problem:
    """The problem with its ``monotone_columns``, from which the group may then not be inferred."""
    table = problem.sample.X
    # A constraint on the scores of three or more classes makes no probability monotone.
    if problem.estimator is None or len(problem.sample.classes) > 2 or len(table.shape) != 2:
        return problem
    if not _has_constraints(problem.estimator):
        return problem
    inputs = task_inputs_for(problem)
    assert inputs is not None
    columns = inputs.columns[_constrained(problem.estimator, inputs(table), problem.y, is_fitted=False)]

    if len(read := np.intersect1d(columns, problem.sensitive_columns)):
        raise ValueError(
            f"The model is monotone in {listing(map(table.name, read))}, and a rule that treats those groups "
            "differently cannot keep that. Drop the constraint, or pass FairClassifier(strategy='retrain')."
        )
    if problem.has_own_group_columns and len(listed := np.intersect1d(columns, problem.group_columns)):
        raise ValueError(
            f"The model is monotone in {listing(map(table.name, listed))}, and a rule that infers the group "
            "from them cannot keep that. Take them out of group_columns, or pass "
            "FairClassifier(strategy='retrain')."
        )
    group_columns = problem.group_columns[~np.isin(problem.group_columns, columns)]
    return replace(problem, monotone_columns=columns, group_columns=group_columns)


def _has_constraints(model: BaseEstimator) -> bool:
    return bool(_own_constraints(model)) or any(map(_has_constraints, _inner_models(model)))


def _constrained(model: BaseEstimator, X: UserData, y: AnyArray | None, *, is_fitted: bool) -> Codes:
    """The positions of the columns of ``X`` that reach a constrained input of the model, or of one within."""
    is_fitted = is_fitted or isinstance(model, FrozenEstimator)
    if isinstance(model, Pipeline) and len(model) > 1 and _has_constraints(model[-1]):
        transformer = model[:-1] if is_fitted else clone(model[:-1]).fit(X, y)
        outputs = _constrained(model[-1], transformer.transform(X), y, is_fitted=is_fitted)
        return _inputs_reaching(transformer, X, outputs)

    table = Table(X)
    names = table.names or []
    found = [names.index(key) if key in names else key for key in _own_constraints(model)]
    # A model refuses a constraint on a column that it does not have, in its own words.
    found = [key for key in found if not isinstance(key, str) and key < table.shape[1]]
    for inner in _inner_models(model):
        # Any wrapper but these two holds unfitted models as its parameters, whether or not it is fitted.
        is_inner_fitted = is_fitted and isinstance(model, FrozenEstimator | Pipeline)
        found.extend(_constrained(inner, X, y, is_fitted=is_inner_fitted))
    return np.unique(found).astype(np.intp)


def _own_constraints(model: BaseEstimator) -> list[str | int]:
    """The names or positions of the columns that the model's own parameters constrain."""
    params = model.get_params(deep=False)
    signs: UserData = next((params[name] for name in PARAMETERS if params.get(name) is not None), [])
    if isinstance(signs, str):
        signs = [int(sign) for sign in signs.strip("()[] ").split(",") if sign.strip()]
    items = signs.items() if isinstance(signs, Mapping) else enumerate(signs)
    return [column for column, sign in items if sign]


def _inner_models(model: BaseEstimator) -> Iterator[BaseEstimator]:
    """The models that a wrapper gives its input to: a search's choice, or else those in its parameters."""
    if hasattr(model, "best_estimator_") and not isinstance(model, FrozenEstimator):
        yield FrozenEstimator(model.best_estimator_)
        return
    for value in model.get_params(deep=False).values():
        named = value if isinstance(value, list) else [(None, value)]
        candidates = (item[1] for item in named if isinstance(item, tuple) and len(item) > 1)
        yield from (item for item in candidates if isinstance(item, BaseEstimator))
    yield from _searched_models(model)


def _searched_models(search: BaseEstimator) -> Iterator[BaseEstimator]:
    """An unfitted search's estimator, with each constraint, or each step, that its grid could give it."""
    params = search.get_params(deep=False)
    grids = params.get("param_grid", params.get("param_distributions", []))
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        choices = {
            name: values
            for name, values in grid.items()
            if isinstance(values, Iterable)
            and (name.split("__")[-1] in PARAMETERS or any(isinstance(own, BaseEstimator) for own in values))
        }
        for setting in ParameterGrid(choices) if choices else []:
            yield clone(params["estimator"]).set_params(**clone(setting, safe=False))


def _inputs_reaching(transformer: BaseEstimator, X: UserData, outputs: Codes) -> Codes:
    """The columns of ``X`` that change those outputs of a fitted transformer when their rows are shifted."""
    table = Table(take_rows(X, np.arange(X.shape[0])[evenly_spaced(X.shape[0], N_TRACED_ROWS)]))
    if table.is_sparse:
        table = Table(table.native.toarray())

    def transformed(rows: UserData) -> AnyArray:
        output = transformer.transform(sparse.csr_array(rows) if sparse.issparse(X) else rows)
        return Table(Table(output).select(outputs)).as_floats()

    before = transformed(table.native)
    reaches = [
        not np.array_equal(transformed(_with_shifted_column(table, j)), before, equal_nan=True)
        for j in range(table.shape[1])
    ]
    return np.flatnonzero(reaches)


def _with_shifted_column(table: Table, position: int) -> UserData:
    """A copy in which each row has the previous row's value in that column."""
    previous = np.roll(np.arange(len(table)), 1)
    if not table.is_frame:
        shifted = np.array(table.native)
        shifted[:, position] = shifted[previous, position]
        return shifted
    frame = nw.maybe_reset_index(nw.from_native(table.native))
    return frame.with_columns(nw.maybe_reset_index(frame[previous, position])).to_native()
