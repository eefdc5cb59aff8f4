"""A beam search for the segments in which two groups seem to differ more than elsewhere. It tests nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data import Codes, Floats
from .._stats import divide_or_nan
from ._segments import Condition, Levels, Mask, rows_in

MAX_CONDITIONS = 3
#: How many of the best segments of one condition, and of two, get a further one.
BEAM = (60, 15)
#: A condition lists at most this many categories.
MAX_LISTED = 4
#: Each group needs this many rows behind its rate, in the segment and outside it.
LEAST_ROWS = 20
#: A further condition or category must add this much to the squared z-score. Noise seldom does.
PRICE = 7.0

Segment = tuple[Condition, ...]


class Candidate(NamedTuple):
    """A segment, its squared z-score less its price, and the two cells whose rates differ in it."""

    score: float
    segment: Segment
    higher: int
    lower: int


class SegmentSearch:
    """Rows are of ``kinds``, and a cell is one rate of one group.

    ``cells`` says what a row of each kind adds to the denominator of each cell, and then to each numerator.
    ``pairs`` are the cells to compare.
    """

    def __init__(
        self, columns: Sequence[Levels], kinds: Codes, weights: Floats, cells: Floats, pairs: Codes
    ) -> None:
        self.columns, self.weights, self.cells, self.pairs = columns, weights, cells, pairs
        self.starts = np.cumsum([0, *(len(levels.values) for levels in columns)])
        codes = np.column_stack([levels.codes for levels in columns])
        self.keys = (codes + self.starts[:-1]) * len(cells) + kinds[:, None]
        self.conditions = [c for j, levels in enumerate(columns) for c in levels.conditions(j)]
        self.picks = self._picks(self.conditions)

    def best(self, among: Mask) -> Candidate | None:
        """The best segment of these rows, if any is worth its price."""
        total = self._sums(among)[: self.starts[1]].sum(axis=0)
        beam: list[Segment] = [()]
        found: list[Candidate] = []
        for width in (*BEAM, 1):
            longer = [c for segment in beam for c in self._extensions(segment, among, total, width)]
            distinct = {frozenset(candidate.segment): candidate for candidate in longer}
            found += (kept := sorted(distinct.values(), reverse=True)[:width])
            beam = [candidate.segment for candidate in kept]
        best = max((self._polished(c, among, total) for c in sorted(found, reverse=True)[:5]), default=None)
        return best if best is not None and best.score > 0 else None

    def _polished(self, candidate: Candidate, among: Mask, total: Floats) -> Candidate:
        """Swap, widen or add one condition at a time, while that helps."""
        segment, rivals = candidate.segment, [candidate]
        if len(segment) < MAX_CONDITIONS:
            rivals += self._extensions(segment, among, total, 1)
        for condition in segment:
            rest, levels = tuple(c for c in segment if c != condition), self.columns[condition.column]
            rivals += self._extensions(rest, among, total, 1)
            if not levels.is_ordered and len(condition.levels) < MAX_LISTED:
                others = set(range(len(levels.values) - 1)) - set(condition.levels)
                wider = [condition._replace(levels=(*condition.levels, level)) for level in others]
                rivals += self._extensions(rest, among, total, 1, wider) if wider else ()
        best = max(rivals)
        return self._polished(best, among, total) if best.score > candidate.score + 1e-6 else candidate

    def _extensions(
        self, segment: Segment, among: Mask, total: Floats, n_best: int, own: list[Condition] | None = None
    ) -> Iterator[Candidate]:
        """The best segments that add one condition to this one: any, or one of ``own``."""
        conditions, picks = (self.conditions, self.picks) if own is None else (own, self._picks(own))
        inside = picks @ self._sums(among & rows_in(self.columns, segment))
        sizes, hits = np.split(np.stack([inside, total - inside]), 2, axis=-1)
        rates = np.where(sizes >= LEAST_ROWS, divide_or_nan(hits, sizes), np.nan)
        variances = divide_or_nan((hits + 1) * (sizes - hits + 1), (sizes + 2) ** 3)
        first, second = self.pairs.T
        within, elsewhere = rates[..., first] - rates[..., second]
        errors = np.sqrt((variances[..., first] + variances[..., second]).sum(axis=0))
        z = np.where(np.abs(within) >= np.abs(elsewhere), np.abs(within - elsewhere) / errors, -np.inf)
        pairs, z = z.argmax(axis=1), z.max(axis=1)
        for i in np.argsort(-z, kind="stable")[: min(n_best, np.isfinite(z).sum())]:
            longer, ends = (*segment, conditions[i]), self.pairs[pairs[i]].tolist()
            # Of two ways to say one thing, that without a "not" wins.
            price = sum(PRICE * len(c.levels) + 0.01 * (c.relation == "not in") for c in longer)
            yield Candidate(z[i] ** 2 - price, longer, *ends[:: 1 if within[i, pairs[i]] > 0 else -1])

    def _sums(self, rows: Mask) -> Floats:
        """For each level of each column, the denominators of the cells and then their numerators."""
        keys, shape = self.keys[rows], (self.starts[-1], len(self.cells))
        totals = np.bincount(keys.ravel(), self.weights[rows].repeat(keys.shape[1]), shape[0] * shape[1])
        return totals.reshape(shape) @ self.cells

    def _picks(self, conditions: Sequence[Condition]) -> sparse.csr_array:
        """The matrix that adds up each condition's levels."""
        levels = [
            self.starts[c.column] + np.flatnonzero(self.columns[c.column].meeting(c)) for c in conditions
        ]
        ends = np.cumsum([0, *map(len, levels)])
        return sparse.csr_array(
            (np.ones(ends[-1]), np.concatenate(levels), ends), (len(levels), self.starts[-1])
        )
