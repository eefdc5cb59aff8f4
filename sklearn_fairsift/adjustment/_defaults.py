"""The inner models that an adjuster uses where the user gives none."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from .._data import AnyArray, Codes, Floats, Groups, Sample, Table, UserData
from .._learning._group_model import linear_group_model, tree_group_model
from .._learning._trees import boosted_trees, tree_categories
from ._inner import constant_classifier
from ._inputs import ModelInputs
from ._routing import weight_argument

Target: TypeAlias = Literal["classes", "values", "groups"]

#: A linear model of standardised columns has this C, divided by their number. The rule is only as good as the
#: order of its probabilities, which changes little over a factor of ten either way.
TOTAL_C = 10.0


def fit_default(
    target: Target,
    inputs: ModelInputs,
    X: UserData,
    y: AnyArray,
    weights: Floats,
    rows: Codes,
    seed: int,
) -> BaseEstimator:
    """Trees for their own matrix, and otherwise a logistic regression, fitted on some of the rows."""
    X = X[rows]
    y = y[rows]
    weights = weights[rows]
    if target != "values" and (constant := constant_classifier(y)) is not None:
        return constant
    # Merging duplicates makes a weight equal to repeating the row. But the trees count rows for each
    # category.
    if inputs.encoding is None or not inputs.encoding.categorical:
        X, y, weights = _merge_duplicates(X, y, weights, by_label=target != "values")

    if inputs.encoding is None:
        model = linear_group_model(C=1.0)
        is_scaled = abs(X).max() == 1  # as hashed words and one-hot columns are
        if not is_scaled:
            model = make_pipeline(MaxAbsScaler(), model)
    elif inputs.standardises:
        model = linear_group_model(C=TOTAL_C / X.shape[1])
    else:
        X[:, np.isnan(X).all(axis=0)] = 0  # the trees refuse a column that has no value
        is_category = tree_categories(inputs.encoding, X.shape[1])
        if target == "groups":
            model = tree_group_model(len(y), len(np.unique(y)), is_category, seed)
        else:
            model = boosted_trees(len(y), is_category, seed, regression=target == "values")
    params = {str(weight_argument(model)): weights / weights.mean()} if np.ptp(weights) else {}
    return model.fit(X, y, **params)


def _merge_duplicates(
    X: UserData, y: AnyArray, weights: Floats, *, by_label: bool
) -> tuple[UserData, AnyArray, Floats]:
    labels = pd.factorize(y, sort=True)[0] if by_label else np.zeros(len(y), dtype=np.intp)
    merged, kept = Sample(Table(X), labels, np.empty(0), Groups.none(len(y)), weights).merged(y)
    return merged.X.native, y[kept], merged.row_weights
