"""Runs the folds' models on new rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._data import Floats, Table
from .._learning._crossfit import predict_outcomes
from .._learning._inputs import Inputs, Reader

#: Up to this many rows, a model's time goes on being called and not on the rows.
_FEW_ROWS = 200


def mean_outcomes(models: list[Any], X: Any, labels: NDArray[Any] | None) -> Floats:
    """The mean of the models' outcomes."""
    return sum(predict_outcomes(model, X, labels) for model in models) / len(models)


def predict_groups(models: list[Any], inputs: Inputs, shape: tuple[int, ...]) -> Floats:
    """Each group's mean probability if the row were of each class, (classes, groups, rows)."""
    (n_classes, n_groups), n_rows = shape, inputs.X.shape[0]
    if n_classes == 1:
        return mean_outcomes(models, inputs.X, np.arange(n_groups))[None]
    if n_rows > _FEW_ROWS:
        tables = (inputs.with_class(np.full(n_rows, code)) for code in range(n_classes))
        return np.stack([mean_outcomes(models, table.X, np.arange(n_groups)) for table in tables])
    codes, rows = np.divmod(np.arange(n_classes * n_rows), n_rows)
    outcomes = mean_outcomes(models, inputs.take(rows).with_class(codes).X, np.arange(n_groups))
    return outcomes.reshape(n_groups, n_classes, n_rows).swapaxes(0, 1)


def taking_tables(models: list[Any], reader: Reader | None, *, has_class: bool) -> list[Any]:
    """The models, each behind a step that encodes a table if it is a default one that needs it."""
    if reader is None or not (reader.encoding or reader.hashes_words):
        return list(models)
    encode = FunctionTransformer(partial(reader.encode, has_class=has_class))
    return [make_pipeline(encode, model) for model in models]


def explanation(table: Table, before: Floats, after: Floats, decisions: Any = ()) -> pd.DataFrame:
    """The frame that ``explain`` gives. ``decisions`` are those of the model and of the rule, if any."""
    columns = {"model_score": before, "adjustment": after - before, "score": after}
    return pd.DataFrame(
        columns | dict(zip(("model_decision", "decision"), decisions, strict=False)), index=table.index
    )
