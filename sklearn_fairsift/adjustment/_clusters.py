"""k-means on a table's features and a task's score, and the clusters' centres in the table's own units."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._data import Floats, Table, TableEncoding
from .._saving import Saved

#: k-means sees at most this many rows.
_ROWS = 10_000
#: Besides being near, a cluster gains this much for the probability of its likeliest class, in units of the
#: scores' spread. That puts a boundary between clusters where the best fair decision changes.
_DECISION_WEIGHT = 1.5


class Features:
    """A table's numbers, standardised in ``scaled``, and its categories, as columns of zeros and ones."""

    def __init__(self, table: Table, encoding: TableEncoding) -> None:
        rows = encoding.rows(table)
        self.numbers, self.scaled = rows.numbers, rows[:][:, : encoding.n_numbers]
        tokens = np.array(rows.tokens, dtype=np.intp).T.ravel()
        starts = len(rows.tokens) * np.arange(len(table) + 1)
        shape = len(table), len(encoding.token_counts)
        self.indicators = sparse.csr_array((np.ones(len(tokens)), tokens, starts), shape=shape)

    def centres(self, clusters: NDArray[np.integer], fallback: Floats) -> Floats:
        """The mean numbers and the categories' shares of each cluster that has rows, in order."""
        codes = np.unique(clusters, return_inverse=True)[1]
        members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        numbers = self.numbers[:]
        counts = members @ ~np.isnan(numbers)
        means = np.where(counts > 0, members @ np.nan_to_num(numbers) / np.maximum(counts, 1), fallback)
        return np.column_stack([means, (members @ self.indicators).toarray() / members.sum(axis=1)[:, None]])


@dataclass(frozen=True)
class Nearness(Saved, kind="cluster_nearness"):
    """Minus the squared distance to each centre, up to a term that is the same for all: a linear function."""

    slopes: Floats  # (clusters, outcomes + scaled numbers + indicators)
    intercepts: Floats

    @classmethod
    def fit(cls, outcomes: Floats, features: Features, n_clusters: int, rng: np.random.Generator) -> Self:
        """The task's outcomes, if there are any, have as much say in the distance as all the features."""
        rows = rng.permutation(len(features.scaled))[:_ROWS]
        blocks = [
            outcomes.T[rows],
            np.column_stack([features.scaled[rows], features.indicators[rows].toarray()]),
        ]
        spreads = np.sqrt([block.var(axis=0).sum() for block in blocks])
        factors = np.divide(
            1, spreads * np.sqrt(2 if len(outcomes) else 1), out=np.zeros(2), where=spreads > 1e-9
        )
        scale = np.repeat(factors, [block.shape[1] for block in blocks])
        model = KMeans(min(n_clusters, len(rows)), n_init=1, random_state=rng.integers(2**31 - 1))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few distinct rows
            centres = np.unique(model.fit(np.column_stack(blocks) * scale).cluster_centers_, axis=0)
        slopes = 2 * centres * scale
        if len(outcomes) > 1:
            likeliest = centres[:, : len(outcomes)].argmax(axis=1)
            slopes[np.arange(len(centres)), likeliest] += _DECISION_WEIGHT * np.sqrt(2) * factors[0]
        return cls(slopes, -(centres**2).sum(axis=1))

    def __call__(self, outcomes: Floats, features: Features) -> Floats:
        """The gain of each cluster, (clusters, rows)."""
        first, second, third = np.split(
            self.slopes, np.cumsum([len(outcomes), features.scaled.shape[1]]), axis=1
        )
        gains = first @ outcomes + second @ features.scaled.T + (features.indicators @ third.T).T
        return gains + self.intercepts[:, None]

    def only(self, clusters: Any) -> Self:
        """The same function, for some of the clusters."""
        return replace(self, slopes=self.slopes[clusters], intercepts=self.intercepts[clusters])
