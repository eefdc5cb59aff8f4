"""A table's features as the clusters need them, and the clusters' centres in the table's own units."""

import numpy as np
from scipy import sparse

from .._data import Codes, Floats, Table, TableEncoding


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
