"""What tells the groups of an attribute apart, and the latents that carry it (Ge 2025, Section 3.2.1).

A *contrast* is half the difference between the two rows of a pair. Without pairs, it is a group's mean less
the mean of the groups' means.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._data import SMALL_CELL, UNKNOWN, Codes, Floats, Rows, Sample, UserData, columns_of, drawn_by_weight
from ._moments import weighted_sums

#: The id of a row that has no partner.
UNPAIRED = -1
#: Of more pairs than this, a random sample is used.
MAX_PAIRS = 5000
#: Pairs must differ in a feature by this share of its variance. Unrelated rows differ by a half.
MIN_PAIR_SHARE = 0.25
#: Groups' means must differ in a feature by this many times the variance that chance gives them.
MIN_TIMES_CHANCE = 3.0
#: A feature that explains less than these shares of the contrasts is not worth its loss. Single pairs differ
#: in many small ways, and each of many groups has only a small part in the means' contrasts.
MIN_EXPLAINED_OF_PAIRS = 0.01
MIN_EXPLAINED_OF_MEANS = 0.001


@dataclass(frozen=True)
class Attribute:
    """One sensitive attribute.

    Column ``g`` of ``averaging`` gives the rows' weights in the mean of group ``g``. ``pairs`` has the
    positions of two rows that differ in the attribute in each of its rows, and ``pair_groups`` has their
    groups.
    """

    averaging: sparse.csr_array
    pairs: Codes
    pair_groups: Codes

    @property
    def is_paired(self) -> bool:
        return len(self.pairs) > 0

    @property
    def sizes(self) -> Floats:
        """Each group's effective number of rows."""
        return 1 / self.averaging.power(2).sum(axis=0)

    @property
    def reliabilities(self) -> Floats:
        """Groups count alike, except those so small that their mean is mostly sampling error."""
        return np.minimum(self.sizes / min(SMALL_CELL, self.sizes.max()), 1)

    def group_means(self, rows: Rows) -> Floats:
        origin = np.asarray(rows[:1][0], dtype=np.float64)
        return origin + weighted_sums(rows, self.averaging, origin)

    def contrasts(self, rows: Rows) -> Floats:
        if self.is_paired:
            return (rows[self.pairs[:, 0]] - rows[self.pairs[:, 1]]) / 2
        means = self.group_means(rows)
        return (means - np.average(means, axis=0, weights=self.reliabilities)) * np.sqrt(self.reliabilities)[
            :, None
        ]

    def mean_contrasts(self, contrasts: Floats) -> Floats:
        """The contrasts without what is peculiar to single pairs: one for each two groups that are paired."""
        if not self.is_paired:
            return contrasts
        return pd.DataFrame(contrasts).groupby(list(self.pair_groups.T)).mean().to_numpy()

    def explains_enough(self, explained: float, variance: float, total: float) -> bool:
        """Whether a feature of that ``variance`` explains enough of the contrasts' ``total`` mean square."""
        if self.is_paired:
            return explained > max(MIN_PAIR_SHARE * variance, MIN_EXPLAINED_OF_PAIRS * total)
        chance = float(np.mean(self.reliabilities / self.sizes)) * (1 - 1 / len(self.sizes))
        return explained > max(MIN_TIMES_CHANCE * chance * variance, MIN_EXPLAINED_OF_MEANS * total)


def read_pair_ids(pair_ids: UserData, n_rows: int) -> Codes:
    """A code for each row's id, or ``UNPAIRED``."""
    if pair_ids is None:
        return np.full(n_rows, UNPAIRED, dtype=np.intp)
    columns = columns_of(pair_ids, "pair_ids")
    if len(columns) != 1 or len(columns[0].values) != n_rows:
        raise ValueError(
            f"pair_ids has shape ({len(columns[0].values)}, {len(columns)}), but there are {n_rows} rows. "
            "Pass one id a row: the same for contrasting examples, and -1 for a row that has no partner."
        )
    codes, ids = columns[0].factorize()
    unpaired = [code for code, value in enumerate(ids) if value in (-1, "-1")]
    return np.where(np.isin(codes, [UNKNOWN, *unpaired]), UNPAIRED, codes)


def find_attributes(sample: Sample, ids: Codes, seed: int, *, intersect: bool) -> list[Attribute]:
    """An attribute for each sensitive column that varies, and with ``intersect`` one for all together."""
    groups = sample.groups
    if not groups.labels:
        return []
    levels = [np.arange(groups.n_groups)]
    if len(groups.names) > 1:
        by_column = [pd.factorize(pd.Series(values))[0] for values in zip(*groups.labels, strict=True)]
        levels = [codes for codes in by_column if codes.any()] + (levels if intersect else [])
    ids = np.where(groups.codes == UNKNOWN, UNPAIRED, ids)
    attributes = []
    for level_of_group in levels:
        membership = (
            sample.cells.membership() @ sparse.eye_array(level_of_group.max() + 1).tocsr()[level_of_group]
        )
        totals = membership.sum(axis=0)
        averaging = sparse.csr_array(membership[:, totals > 0] / totals[totals > 0])
        codes = level_of_group[groups.codes]
        pairs = _find_pairs(ids, codes, sample.row_weights, seed)
        attributes.append(Attribute(averaging, pairs, codes[pairs]))
    return attributes


def choose_latents(
    attributes: list[Attribute],
    rows: Rows,
    latents: Rows,
    decoder: Floats,
    variances: Floats,
    count: int | None,
) -> tuple[Codes, Floats]:
    """Each attribute's latents in turn, and their neutral values: the means of the groups' mean activations.

    It takes the best ``count`` for each attribute. Without a count it takes the very best, and then those
    whose clamping removes enough of the contrasts in ``rows``.
    """
    chosen: list[int] = []
    neutral: list[float] = []
    for attribute in attributes:
        differences = attribute.contrasts(latents)
        scores = np.abs(differences).mean(axis=0)  # the paper's step 4
        ranking = [int(j) for j in np.argsort(-scores, kind="stable") if j not in chosen]  # and its step 5
        if count is None:
            ranking = _explaining_latents(
                attribute, attribute.contrasts(rows), differences, decoder, variances, chosen, ranking
            )
        chosen.extend(ranking[:count])
        neutral.extend(attribute.group_means(latents).mean(axis=0)[ranking[:count]])
    return np.array(chosen, dtype=np.intp), np.array(neutral, dtype=np.float64)


def mean_square(vectors: Floats) -> float:
    """The mean squared length of the rows."""
    return float(np.vdot(vectors, vectors)) / len(vectors)


def _explaining_latents(
    attribute: Attribute,
    contrasts: Floats,
    differences: Floats,
    decoder: Floats,
    variances: Floats,
    clamped: list[int],
    ranking: list[int],
) -> list[int]:
    """Those of the ranking that each remove enough of what the ``clamped`` and the better ones leave."""
    total = mean_square(contrasts)
    residual = contrasts - differences[:, clamped] @ decoder[clamped]
    kept: list[int] = []
    for j in ranking:
        after = residual - np.outer(differences[:, j], decoder[j])
        is_first = not clamped and not kept and differences[:, j].any()
        if is_first or attribute.explains_enough(
            mean_square(residual) - mean_square(after), variances[j], total
        ):
            residual = after
            kept.append(j)
    return kept


def _find_pairs(ids: Codes, groups: Codes, weights: Floats, seed: int) -> Codes:
    """Under each id, the k-th rows of neighbouring groups, repeated by their mean weight."""
    ranks = pd.Series(ids).groupby([ids, groups]).cumcount().to_numpy()
    with_id = np.flatnonzero(ids != UNPAIRED)
    order = with_id[np.lexsort((groups[with_id], ranks[with_id], ids[with_id]))]
    is_pair = (np.diff(ids[order]) == 0) & (np.diff(ranks[order]) == 0)
    pairs = np.column_stack([order[:-1], order[1:]])[is_pair]
    pairs = pairs[drawn_by_weight(np.zeros(len(pairs), dtype=np.intp), weights[pairs].mean(axis=1))]
    if len(pairs) > MAX_PAIRS:
        return np.random.default_rng(seed).choice(pairs, MAX_PAIRS, replace=False)
    return pairs
