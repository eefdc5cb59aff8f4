"""The default model of a table: scikit-learn's boosted trees, sized for its rows."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from .._data import Floats, Mask, Table, TableEncoding
from .._maps._arrays import Array

#: The trees take at most 255 categories in a column, and one is kept for "some other category".
LEVELS_PER_COLUMN = 254
#: Small tables get small trees, and fewer. The upper limits are scikit-learn's defaults.
ROWS_PER_LEAF = 400
LEAF_RANGE = (4, 31)
ROWS_PER_TREE = 10
TREE_RANGE = (20, 100)
#: A leaf holds at least this share of the rows, up to scikit-learn's default of 20 rows.
MIN_LEAF_SHARE = 0.02
#: Fewer trees take longer steps, so that their learning rates add up to at least this.
MIN_TOTAL_RATE = 6.0
#: The penalty on a leaf's value grows by 1 for this many rows, up to the model's own limit.
ROWS_PER_PENALTY = 200


def tree_columns(table: Table, encoding: TableEncoding) -> Floats:
    """A matrix for the trees: the numbers, and then the categories' codes.

    A category with more levels than the trees take is spread over several columns, so none is lost.
    """
    rows = encoding.rows(table)
    return tree_matrix(rows.numbers[:], rows.tokens, encoding)


def tree_matrix(numbers: Array, tokens: list[Array], encoding: TableEncoding) -> Array:
    """That matrix, from a block of raw numbers and each categorical column's tokens."""
    blocks = [numbers]
    for own, first, known in zip(tokens, encoding.first_tokens, encoding.categories, strict=True):
        for start in range(0, len(known) + 1, LEVELS_PER_COLUMN):
            level = own[:, None] - float(first + start)
            blocks.append(np.where((level >= 0) & (level < LEVELS_PER_COLUMN), level, LEVELS_PER_COLUMN))
    return np.concat(blocks, axis=1)


def tree_categories(encoding: TableEncoding, width: int) -> Mask:
    """The columns of that matrix that are categories. Any further ones, up to ``width``, are numbers."""
    n_categories = sum(len(known) // LEVELS_PER_COLUMN + 1 for known in encoding.categories)
    return np.isin(np.arange(width), len(encoding.numeric) + np.arange(n_categories))


def boosted_trees(
    n_rows: int, is_category: Mask, seed: int, *, regression: bool = False
) -> HistGradientBoostingClassifier | HistGradientBoostingRegressor:
    """An unfitted classifier or regressor."""
    n_trees = int(np.clip(n_rows // ROWS_PER_TREE, *TREE_RANGE))
    kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    return kind(
        max_iter=n_trees,
        learning_rate=max(0.1, MIN_TOTAL_RATE / n_trees),
        max_leaf_nodes=int(np.clip(n_rows // ROWS_PER_LEAF, *LEAF_RANGE)),
        min_samples_leaf=int(np.clip(n_rows * MIN_LEAF_SHARE, 1, 20)),
        l2_regularization=min(n_rows / ROWS_PER_PENALTY, 1.0),
        categorical_features=is_category if is_category.any() else None,
        early_stopping=False,
        random_state=seed,
    )
