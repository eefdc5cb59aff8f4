"""What tells the groups of an attribute apart: contrasting pairs of rows, or else the groups' means."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data import SMALL_CELL, Floats, Groups, Rows, columns_of, drawn_by_weight
from ._moments import measure_means

#: Of more pairs than this, a random sample is used.
MAX_PAIRS = 5000
#: Pairs must differ in a feature by this share of its variance. Unrelated rows differ by a half.
_PAIR_SHARE = 0.25
#: Group means must differ in a feature by this many times the variance that chance gives them.
_TIMES_CHANCE = 3.0


@dataclass(frozen=True)
class Attribute:
    """Each row's group under one attribute, and the positions of the pairs that differ in it, two a row."""

    codes: NDArray[np.intp]
    pairs: NDArray[np.intp]
    weights: Floats

    @property
    def is_paired(self) -> bool:
        return len(self.pairs) > 0

    def group_means(self, rows: Rows) -> Floats:
        return measure_means(rows, self.codes, self.weights, n_cells=int(self.codes.max()) + 1).means

    def contrasts(self, rows: Rows, means: Floats | None = None) -> Floats:
        """Each pair's or group's deviation from the middle: for two, half of their difference.

        ``means`` are the :meth:`group_means` of the rows, if they are at hand.
        """
        if self.is_paired:
            return (rows[self.pairs[:, 0]] - rows[self.pairs[:, 1]]) / 2
        means, reliability = self.group_means(rows) if means is None else means, self._reliability()
        return (means - np.average(means, axis=0, weights=reliability)) * np.sqrt(reliability)[:, None]

    def mean_contrasts(self, contrasts: Floats) -> Floats:
        """The contrasts without what is peculiar to single pairs: one for each two groups that are paired."""
        if not self.is_paired:
            return contrasts
        return pd.DataFrame(contrasts).groupby(list(self.codes[self.pairs].T)).mean().to_numpy()

    def is_worth(self, explained: float, variance: float, total: float) -> bool:
        """Whether to give up a feature of that ``variance``, for its part of the contrasts' mean square."""
        if self.is_paired:
            return explained > max(_PAIR_SHARE * variance, 0.01 * total)
        sizes = self._sizes
        chance = float(np.mean(self._reliability() / sizes)) * (1 - 1 / len(sizes))
        return explained > max(_TIMES_CHANCE * chance * variance, 0.001 * total)

    @cached_property
    def _sizes(self) -> Floats:
        """The number of unweighted rows that each group is worth."""
        return np.bincount(self.codes, self.weights) ** 2 / np.bincount(self.codes, self.weights**2)

    def _reliability(self) -> Floats:
        """Groups count alike, except those so small that their mean is mostly noise."""
        sizes = self._sizes
        return np.minimum(sizes / min(SMALL_CELL, sizes.max()), 1)


def read_pair_ids(pair_ids: Any, n_rows: int) -> NDArray[np.intp]:
    """A code for each row's id, or -1 for a row with none."""
    if pair_ids is None:
        return np.full(n_rows, -1, dtype=np.intp)
    columns = columns_of(pair_ids, "pair_ids")
    if len(columns) != 1 or len(columns[0].values) != n_rows:
        raise ValueError(
            f"pair_ids has shape ({len(columns[0].values)}, {len(columns)}), but there are {n_rows} rows. "
            "Pass one id a row: the same for contrasting examples, and -1 for a row that has no partner."
        )
    codes, ids = columns[0].factorize()
    is_none = np.array([value in (-1, "-1") for value in ids] + [True])
    return np.where(is_none[codes], -1, codes)


def find_attributes(
    groups: Groups, ids: NDArray[np.intp], weights: Floats, seed: int, *, with_intersections: bool
) -> list[Attribute]:
    """An attribute for each sensitive column that varies, and on request one for their intersections.

    Rows that share an id and differ in the attribute are paired, each with that of the next group.
    """
    groupings = [groups.codes]
    if len(groups.names) > 1:
        levels = (pd.factorize(pd.Series(values))[0] for values in zip(*groups.labels, strict=True))
        groupings = [codes[groups.codes] for codes in levels if codes.any()] + groupings * with_intersections
    attributes, marked = [], np.flatnonzero(ids >= 0)
    for codes in (np.unique(grouping, return_inverse=True)[1] for grouping in groupings):
        order = marked[np.lexsort((codes[marked], ids[marked]))]
        pairs = np.column_stack([order[:-1], order[1:]])
        pairs = pairs[(np.diff(ids[order]) == 0) & (np.diff(codes[order]) != 0)]
        pairs = pairs[drawn_by_weight(0 * pairs[:, 0], weights[pairs].mean(axis=1))]
        if len(pairs) > MAX_PAIRS:
            pairs = np.random.default_rng(seed).choice(pairs, MAX_PAIRS, replace=False)
        attributes.append(Attribute(codes, pairs, weights))
    return attributes


def choose_latents(
    attribute: Attribute,
    rows: Rows,
    differences: Floats,
    decoder: Floats,
    variances: Floats,
    taken: list[int],
    count: int | None,
) -> list[int]:
    """The attribute's latents that are not yet ``taken``, by their falling mean absolute contrast.

    ``differences`` are the latents' contrasts. Without a ``count``, it gives those whose clamping removes
    enough of the contrast in ``rows``.
    """
    scores = np.abs(differences).mean(axis=0)
    ranking = [int(j) for j in np.argsort(-scores, kind="stable") if j not in taken]
    if count is not None:
        return ranking[:count]
    left = attribute.contrasts(rows)
    total = mean_square(left)
    left = left - differences[:, taken] @ decoder[taken]
    chosen: list[int] = []
    for j in ranking:
        after = left - np.outer(differences[:, j], decoder[j])
        is_first = not taken and not chosen and scores[j] > 0
        if is_first or attribute.is_worth(mean_square(left) - mean_square(after), variances[j], total):
            left = after
            chosen.append(j)
    return chosen


def mean_square(vectors: Floats) -> float:
    """The mean squared length of the rows."""
    return float(np.vdot(vectors, vectors)) / len(vectors)
