"""The default models: scikit-learn's boosted trees, sized for the table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from .._data import Floats, Table, TableEncoding

#: The trees take at most 255 categories in a column, and one is kept for "some other category".
_LEVELS_PER_COLUMN = 254
#: Small tables get small trees: a leaf for this many rows, between these limits.
_ROWS_PER_LEAF, _LEAVES = 400, (4, 31)
#: A leaf holds at least this share of the rows, up to scikit-learn's default of 20 rows.
_LEAF_SHARE = 0.02
#: Small tables get fewer trees: one for this many rows, between these limits.
_ROWS_PER_TREE, _TREES = 10, (20, 100)
#: Fewer trees take longer steps, so that the steps add up to at least this.
_LEAST_TRAVEL = 6.0
#: The penalty on a leaf's value grows by 1 for this many rows, up to the model's own limit.
ROWS_PER_PENALTY = 200


def tree_columns(table: Table, encoding: TableEncoding) -> tuple[Floats, NDArray[np.bool_]]:
    """A matrix for the trees, and which of its columns are categories.

    A category with more levels than the trees take is spread over several columns, so none is lost.
    """
    rows = encoding.rows(table)
    matrix = tree_matrix(rows.numbers[:], rows.tokens, encoding)
    return matrix, np.arange(matrix.shape[1]) >= len(encoding.numeric)


def tree_matrix(numbers: Any, tokens: list[Any], encoding: TableEncoding) -> Any:
    """That matrix, from a block of raw numbers and each categorical column's tokens."""
    blocks = [numbers]
    for own, first, known in zip(tokens, encoding.first_tokens, encoding.categories, strict=True):
        for start in range(0, len(known) + 1, _LEVELS_PER_COLUMN):
            level = own[:, None] - float(first + start)
            blocks.append(np.where((level >= 0) & (level < _LEVELS_PER_COLUMN), level, _LEVELS_PER_COLUMN))
    return np.concat(blocks, axis=1)


def default_model(role: str, X: Any, is_category: NDArray[np.bool_] | None, seed: int) -> Any:
    """An unfitted model: trees for their own matrix, or a logistic regression for a sparse one."""
    if is_category is None:
        linear = LogisticRegression(max_iter=300)
        return linear if abs(X).max() == 1 else make_pipeline(MaxAbsScaler(), linear)
    return boosted_trees(role, len(X), is_category, seed)


def boosted_trees(role: str, n_rows: int, is_category: NDArray[np.bool_], seed: int) -> Any:
    """An unfitted model for ``role``: a regressor for "values", and otherwise a classifier."""
    n_trees = int(np.clip(n_rows // _ROWS_PER_TREE, *_TREES))
    return (HistGradientBoostingRegressor if role == "values" else HistGradientBoostingClassifier)(
        max_iter=n_trees,
        learning_rate=max(0.1, _LEAST_TRAVEL / n_trees),
        max_leaf_nodes=int(np.clip(n_rows // _ROWS_PER_LEAF, *_LEAVES)),
        min_samples_leaf=int(np.clip(n_rows * _LEAF_SHARE, 1, 20)),
        l2_regularization=min(n_rows / ROWS_PER_PENALTY, 1.0),
        categorical_features=is_category if is_category.any() else None,
        early_stopping=False,
        random_state=seed,
    )
