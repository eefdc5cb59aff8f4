"""k-means on a table's features and a task's score, and the clusters' centres in the table's own units."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Floats, Table, TableEncoding
from .._maps._adjustment import Nearness
from .._stats import Codes

#: k-means sees at most this many rows.
_ROWS = 10_000
#: Besides being near, a cluster gains this much for the probability of its likeliest class, in units of the
#: scores' spread. That puts a boundary between clusters where the best fair decision changes.
_DECISION_WEIGHT = 1.5


def split_block(block: Floats, encoding: TableEncoding) -> tuple[Floats, Codes]:
    """The standardised numbers and the categories' tokens in a block of encoded rows."""
    return block[:, : encoding.n_numbers], block[:, encoding.n_numbers :].astype(np.intp)


class Features:
    """A table's numbers, standardised in ``scaled``, and its categories, as tokens and as zeros and ones."""

    def __init__(self, table: Table, encoding: TableEncoding) -> None:
        rows = encoding.rows(table)
        self.numbers, (self.scaled, self.tokens) = rows.numbers, split_block(rows[:], encoding)
        parts = np.ones(self.tokens.size), self.tokens.ravel(), len(rows.tokens) * np.arange(len(table) + 1)
        self.indicators = sparse.csr_array(parts, shape=(len(table), len(encoding.token_counts)))

    def centres(self, clusters: Codes, weights: Floats, fallback: Floats) -> Floats:
        """The mean numbers and the categories' shares of each cluster that has rows, in order."""
        codes = np.unique(clusters, return_inverse=True)[1]
        members, numbers = sparse.csr_array((weights, (codes, np.arange(len(codes))))), self.numbers[:]
        counts = members @ ~np.isnan(numbers)
        means = np.where(
            counts > 0, members @ np.nan_to_num(numbers) / np.where(counts > 0, counts, 1), fallback
        )
        return np.column_stack([means, (members @ self.indicators).toarray() / members.sum(axis=1)[:, None]])


def fit_nearness(
    outcomes: Floats, features: Features, weights: Floats, n_clusters: int, rng: np.random.Generator
) -> Nearness:
    """The task's outcomes, if there are any, have as much say in the distance as all the features."""
    rows = rng.permutation(len(weights))[:_ROWS]
    blocks = [outcomes.T[rows], np.column_stack([features.scaled[rows], features.indicators[rows].toarray()])]
    shares = weights[rows] / weights[rows].sum()
    spreads = np.sqrt([(shares @ (block - shares @ block) ** 2).sum() for block in blocks])
    factors = np.divide(
        1, spreads * np.sqrt(2 if len(outcomes) else 1), out=np.zeros(2), where=spreads > 1e-9
    )
    scale = np.repeat(factors, [block.shape[1] for block in blocks])
    model = KMeans(min(n_clusters, len(rows)), n_init=1, random_state=rng.integers(2**31 - 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few distinct rows
        model.fit(np.column_stack(blocks) * scale, sample_weight=shares * len(rows))
    centres = np.unique(model.cluster_centers_, axis=0)
    slopes = 2 * centres * scale
    if len(outcomes) > 1:
        likeliest = centres[:, : len(outcomes)].argmax(axis=1)
        slopes[np.arange(len(centres)), likeliest] += _DECISION_WEIGHT * np.sqrt(2) * factors[0]
    return Nearness(slopes, -(centres**2).sum(axis=1))
