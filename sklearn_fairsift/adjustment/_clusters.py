"""A table's features as the clusters need them, and the clusters' centres in the table's own units."""

import numpy as np
from scipy import sparse

from .._data import Codes, Floats, Table, TableEncoding
from .._maps._arrays import Array


def split_block(block: Array, encoding: TableEncoding) -> tuple[Array, Array]:
    """The standardised numbers and the categories' tokens in a block of encoded rows."""
    return block[:, : encoding.n_numbers], block[:, encoding.n_numbers :].astype(np.intp)


class ClusterFeatures:
    """A table's raw ``numbers``, and a sparse ``matrix`` of standardised numbers and one-hot categories."""

    def __init__(self, table: Table, encoding: TableEncoding) -> None:
        rows = encoding.rows(table)
        standardised, tokens = split_block(rows[:], encoding)
        starts = tokens.shape[1] * np.arange(len(table) + 1)
        shape = (len(table), len(encoding.token_counts))
        self.numbers = rows.numbers[:]
        self.overall_means = encoding.numbers.mean
        self.one_hot = sparse.csr_array((np.ones(tokens.size), tokens.ravel(), starts), shape=shape)
        self.matrix = sparse.hstack([sparse.csr_array(standardised), self.one_hot], format="csr")

    def centres(self, clusters: Codes, weights: Floats) -> Floats:
        """Each cluster's mean numbers and shares of categories. One with no value has the overall mean."""
        members = sparse.csr_array((weights, (clusters, np.arange(len(clusters)))))
        totals = members @ ~np.isnan(self.numbers)
        sums = members @ np.nan_to_num(self.numbers)
        means = np.where(totals > 0, sums / np.where(totals > 0, totals, 1), self.overall_means)
        shares = (members @ self.one_hot).toarray() / members.sum(axis=1)[:, None]
        return np.column_stack([means, shares])
