"""A beam search for the segment in which two groups seem to differ more than elsewhere. It tests nothing.

For the rates ``a`` and ``b`` of two groups, a segment's score is the square of

    z = ((a - b) inside - (a - b) outside) / sqrt(the sum of the four rates' variances),

less a penalty for its length.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data import Codes, Floats, Mask
from .._stats import divide_or_nan
from ._segments import Condition, LevelledColumn, Segment, rows_in

#: How many of the best segments of one, two and three conditions are kept.
BEAM_WIDTHS = (60, 15, 1)
MAX_CONDITIONS = len(BEAM_WIDTHS)
#: This many of the beam's best segments start a local search.
N_REFINED = 5
#: A condition lists at most this many categories.
MAX_LISTED = 4
#: Each group needs this many rows behind its rate, in the segment and outside it.
MIN_ROWS = 20
#: A further condition or category must add this much to z². Noise seldom does.
LENGTH_PENALTY = 7.0
#: Of two ways to say one thing, this makes the one without a "not" win.
NEGATION_PENALTY = 0.01
#: A smaller rise in the score is rounding error.
MIN_IMPROVEMENT = 1e-6


class Candidate(NamedTuple):
    """A segment, its score, and the positions of the two rates that differ in it."""

    score: float
    segment: Segment
    higher: int
    lower: int


class SegmentSearch:
    """The search on some weighted rows.

    ``in_denominator`` and ``in_numerator`` have a column for each rate of each group, and ``pairs`` are the
    columns to compare.
    """

    def __init__(
        self,
        columns: Sequence[LevelledColumn],
        in_denominator: Mask,
        in_numerator: Mask,
        weights: Floats,
        pairs: Codes,
    ) -> None:
        self.columns = columns
        self.weights = weights
        self.pairs = pairs
        # The rows show only a few patterns of indicators, so they are counted by level and pattern.
        indicators = np.hstack([in_denominator, in_numerator])
        _, examples, patterns = np.unique(
            np.packbits(indicators, axis=1), axis=0, return_index=True, return_inverse=True
        )
        self.indicators = indicators[examples].astype(np.float64)
        self.offsets = np.cumsum([0, *(levels.n_levels for levels in columns)])
        row_levels = np.column_stack([levels.codes for levels in columns]) + self.offsets[:-1]
        self.keys = row_levels * len(examples) + patterns[:, None]
        self.conditions = [each for j, levels in enumerate(columns) for each in levels.conditions(j)]
        self.condition_matrix = self._condition_matrix(self.conditions)

    def candidates(self) -> Iterator[Candidate]:
        """The best segment, then the best among the rows that are left, while any outweighs its penalty."""
        among = self.weights > 0
        while (best := self._best(among)) is not None and best.score > 0:
            yield best
            among = among & ~rows_in(self.columns, best.segment)

    def _best(self, among: Mask) -> Candidate | None:
        total = self._sums(among)[: self.offsets[1]].sum(axis=0)
        beam: list[Segment] = [()]
        found: list[Candidate] = []
        for width in BEAM_WIDTHS:
            longer = [each for segment in beam for each in self._extensions(segment, among, total, width)]
            distinct = {frozenset(candidate.segment): candidate for candidate in longer}
            kept = sorted(distinct.values(), reverse=True)[:width]
            found += kept
            beam = [candidate.segment for candidate in kept]
        starts = sorted(found, reverse=True)[:N_REFINED]
        return max((self._refined(candidate, among, total) for candidate in starts), default=None)

    def _refined(self, candidate: Candidate, among: Mask, total: Floats) -> Candidate:
        """Add, swap or widen one condition at a time, while that helps."""
        segment = candidate.segment
        neighbours = [candidate]
        if len(segment) < MAX_CONDITIONS:
            neighbours += self._extensions(segment, among, total)
        for condition in segment:
            rest = tuple(other for other in segment if other != condition)
            neighbours += self._extensions(rest, among, total)
            if wider := self._widened(condition):
                neighbours += self._extensions(rest, among, total, conditions=wider)
        best = max(neighbours)
        if best.score > candidate.score + MIN_IMPROVEMENT:
            return self._refined(best, among, total)
        return candidate

    def _widened(self, condition: Condition) -> list[Condition]:
        """The condition with each further category."""
        levels = self.columns[condition.column]
        if levels.cuts is not None or len(condition.levels) == MAX_LISTED:
            return []
        others = [level for level in range(levels.n_levels - 1) if level not in condition.levels]
        return [condition._replace(levels=(*condition.levels, level)) for level in others]

    def _extensions(
        self,
        segment: Segment,
        among: Mask,
        total: Floats,
        n_best: int = 1,
        conditions: Sequence[Condition] = (),
    ) -> Iterator[Candidate]:
        """The best segments that add one of the conditions, or by default any one, to this segment."""
        matrix = self._condition_matrix(conditions) if conditions else self.condition_matrix
        conditions = conditions or self.conditions
        inside = matrix @ self._sums(among & rows_in(self.columns, segment))
        gaps, z = _gaps_and_z(inside, total - inside, self.pairs)
        best_pairs = z.argmax(axis=1)
        best_z = z.max(axis=1)
        for i in np.argsort(-best_z, kind="stable")[: min(n_best, np.isfinite(best_z).sum())]:
            longer = (*segment, conditions[i])
            pair = self.pairs[best_pairs[i]].tolist()
            higher, lower = pair if gaps[i, best_pairs[i]] > 0 else reversed(pair)
            yield Candidate(best_z[i] ** 2 - sum(map(_penalty, longer)), longer, higher, lower)

    def _sums(self, rows: Mask) -> Floats:
        """For each level of each column, the rates' denominators and then their numerators."""
        keys = self.keys[rows]
        n_levels = self.offsets[-1]
        weights = self.weights[rows].repeat(len(self.columns))
        by_pattern = np.bincount(keys.ravel(), weights, n_levels * len(self.indicators))
        return by_pattern.reshape(n_levels, -1) @ self.indicators

    def _condition_matrix(self, conditions: Sequence[Condition]) -> sparse.csr_array:
        """A row for each condition, with a 1 at each level that meets it."""
        levels = [
            self.offsets[each.column] + np.flatnonzero(self.columns[each.column].levels_meeting(each))
            for each in conditions
        ]
        ends = np.cumsum([0, *map(len, levels)])
        shape = (len(conditions), self.offsets[-1])
        return sparse.csr_array((np.ones(ends[-1]), np.concatenate(levels), ends), shape)


def _gaps_and_z(inside: Floats, outside: Floats, pairs: Codes) -> tuple[Floats, Floats]:
    """For each segment and pair, the gap inside and ``|z|``, which is -inf unless that is the larger gap."""
    denominators, numerators = np.split(np.stack([inside, outside]), 2, axis=-1)
    rates = np.where(denominators >= MIN_ROWS, divide_or_nan(numerators, denominators), np.nan)
    # One success and one failure are added (Agresti and Caffo), so that a rate of 0 has a variance.
    variances = divide_or_nan((numerators + 1) * (denominators - numerators + 1), (denominators + 2) ** 3)
    first, second = pairs.T
    gaps, gaps_outside = rates[..., first] - rates[..., second]
    errors = np.sqrt((variances[..., first] + variances[..., second]).sum(axis=0))
    z = np.abs(gaps - gaps_outside) / errors
    return gaps, np.where(np.abs(gaps) >= np.abs(gaps_outside), z, -np.inf)


def _penalty(condition: Condition) -> float:
    for_length = LENGTH_PENALTY * len(condition.levels)
    return for_length + NEGATION_PENALTY if condition.relation == "not in" else for_length
