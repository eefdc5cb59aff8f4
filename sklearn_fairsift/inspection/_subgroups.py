"""Where the harm lies: segments of the rows in which two groups differ more than they do elsewhere."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._criteria import DEMOGRAPHIC_PARITY, choose_criterion
from .._data import UNKNOWN, Codes, Groups, Table
from .._learning._folds import hold_out
from .._report import number
from .._stats import TAIL, ContingencyTable, RateDefinitions, Rates, group_rates, margins
from .._stats._intervals import correlation
from .._validation import draw_seed
from ._audit_data import AuditData, group_index
from ._names import group_name, rate_name
from ._reading import read_audit_data
from ._segment_search import LEAST_ROWS, Candidate, SegmentSearch
from ._segments import Levels, Mask, checked_query, rows_in

#: The search takes time in proportion to the columns, and to the pairs of groups times the rates.
MAX_COLUMNS, MAX_COMPARISONS = 200, 1000
#: It reads half of the rows, or this many if that is fewer. All the others confirm.
SEARCHED_ROWS = 30_000
MAX_SEGMENTS = 5
#: Amounts are compared by the shares above these quantiles.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

COLUMNS = ["segment", "count", "gap", "low", "high", "gap_elsewhere", "rate", "higher", "lower"]


class _Cell(NamedTuple):
    """One rate of one group."""

    groups: Groups
    measure: int
    group: int

    @property
    def name(self) -> str:
        return group_name(self.groups.labels[self.group], group_index(self.groups).names)


def find_subgroups(
    y_true: Any,
    y_pred: Any,
    X: Any,
    *,
    sensitive_features: Any,
    constraint: str | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    missing_groups: str = "error",
    random_state: Any = None,
    task: str = "auto",
) -> pd.DataFrame:
    """Find segments of the rows in which the gap between two groups is larger than in the other rows.

    One half of the rows is searched, and the other confirms what was found. Where the gap is the same
    everywhere, the result is empty in over 95% of data sets. Read more in :ref:`subgroups`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels. Without them, selection rates are compared.
    y_pred : array-like of shape (n_samples,)
        The decisions, or a regressor's predictions.
    X : DataFrame or array-like of shape (n_samples, n_features)
        Up to 200 columns to describe the segments by. Numbers are taken as amounts, so pass codes as
        categories.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns are compared each alone, and by their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity", "false_positive_rate"}, \
default=None
        Which rates to compare. None means equalized odds, or demographic parity for a regressor or without
        labels.
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. A cluster stays in one half, and the intervals allow for it.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are not compared.
    random_state : int, RandomState instance or None, default=None
        Seeds the halves. Fix it beforehand: trying seeds until a segment shows voids the guarantee.

    Returns
    -------
    DataFrame
        A row for each of up to five confirmed segments, worst first. ``segment`` has up to three conditions,
        as a string for ``X.query``, and ``count`` is its number of rows. ``gap`` is by how much the ``rate``
        of the group ``higher`` exceeds that of ``lower`` there, with a 95% interval from ``low`` to ``high``.
        ``gap_elsewhere`` is the same difference in the other rows. Gaps come from the half that was not
        searched.

    Other Parameters
    ----------------
    task : {"auto", "classification", "regression"}, default="auto"
        As in :func:`~sklearn_fairsift.audit_predictions`.

    See Also
    --------
    SubgroupDisplay : Plots the result.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairsift.inspection import find_subgroups
    >>> X = pd.DataFrame({"shift": ["day", "day", "night", "night"] * 200})
    >>> sex, hired = ["f", "m"] * 400, [1, 1, 0, 1] * 200
    >>> found = find_subgroups(None, hired, X, sensitive_features=sex, random_state=0)
    >>> found[["segment", "count", "gap", "lower"]]
                segment  count  gap lower
    0  shift == 'night'    400  1.0     f
    """
    table, rng = Table(X), np.random.default_rng(draw_seed(random_state))
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"find_subgroups takes up to {MAX_COLUMNS} columns; got {table.shape[1]}. Pass fewer."
        )
    outcomes = read_audit_data(
        y_true,
        y_pred,
        sensitive_features,
        sample_weight=sample_weight,
        clusters=clusters,
        missing_groups=missing_groups,
        task=task,
        aligned_with={"X": table.native},
        known_classes=[pos_label],
    )
    sample = replace(outcomes.sample, table=table)
    if len(table) != len(sample):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(table)} rows, and y_pred {len(sample)}."
        )
    rows, measures, names = _what_to_compare(outcomes, constraint, pos_label)
    rows = replace(rows, clusters=sample.cv_groups if sample.cv_groups.max() + 1 < len(sample) else None)
    columns = [Levels.of(column) for column in table.columns(np.arange(table.shape[1]))]
    held, searched = hold_out(
        sample.groups.codes, sample.cv_groups, min(0.5, SEARCHED_ROWS / len(sample)), rng
    )
    cells, pairs = _comparisons(rows, measures, sample.groups, searched)
    candidates = list(_candidates(columns, rows, measures, cells, pairs, searched))

    is_held = np.isin(np.arange(len(sample)), held)
    lines, is_open = [], is_held.copy()
    for _, segment, higher, lower in candidates:
        inside, pair = rows_in(columns, segment), (cells[higher], cells[lower])
        whole, rest = (_four_rates(rows, measures, *pair, inside, among) for among in (is_held, is_open))
        # The gap must be real, and above that of the other rows, also without the segments already listed.
        tests = (whole, [1, -1, 0, 0]), (whole, [1, -1, -1, 1]), (rest, [1, -1, -1, 1])
        is_outdone = _least(whole, [-1, 1, -1, 1], TAIL) > 0  # by a gap the other way in the other rows
        if all(_least(*test, TAIL / len(candidates)) > 0 for test in tests) and not is_outdone:
            is_open &= ~inside
            gap, elsewhere = -np.diff(whole.values[0])[::2]
            ends = _least(whole, [1, -1, 0, 0], TAIL), -_least(whole, [-1, 1, 0, 0], TAIL)
            about = names[pair[0].measure], pair[0].name, pair[1].name
            lines.append(
                (checked_query(table, columns, segment), inside.sum(), gap, *ends, elsewhere, *about)
            )
    found = pd.DataFrame(lines, columns=COLUMNS).astype({"count": int} | dict.fromkeys(COLUMNS[2:6], float))
    return found.sort_values("gap", ascending=False, ignore_index=True)


def _what_to_compare(
    outcomes: AuditData, constraint: str | None, pos_label: Any
) -> tuple[ContingencyTable, RateDefinitions, list[str]]:
    """An entry for each row, the rates to take of them, and their names."""
    if classes := outcomes.classes:
        measures = RateDefinitions.from_criterion(
            choose_criterion(constraint, has_labels=outcomes.true is not None).of_class(pos_label),
            classes,
            pos_label,
        )
        return (
            outcomes.rows,
            measures,
            [rate_name(kind, classes[c], len(classes)) for kind, c in measures.names],
        )
    if constraint not in (None, DEMOGRAPHIC_PARITY.name) or pos_label is not None:
        raise ValueError(
            "constraint and pos_label apply to decisions, and y_pred holds amounts. Leave them out."
        )
    cuts = np.unique(np.quantile(outcomes.predicted, QUANTILES))
    rows = outcomes.rows.with_outputs(np.searchsorted(cuts, outcomes.predicted), len(cuts) + 1)
    measures = RateDefinitions.overall(np.ones((1, 1))).above(len(cuts) + 1)
    return rows, measures, [f"share predicted above {number(cut)}" for cut in cuts]


def _comparisons(
    rows: ContingencyTable, measures: RateDefinitions, groups: Groups, searched: Codes
) -> tuple[list[_Cell], Codes]:
    """The cells with rows enough to search, and the pairs of them that are of one rate in one table."""
    cells: list[_Cell] = []
    rivals = []
    for view in (*groups.attributes, groups):
        own = rows.with_groups(view.codes, view.n_groups).take(searched)
        for measure, counts in enumerate(own.rate_sums(measures, own.frequencies.counts)[1]):
            usable = np.flatnonzero(counts >= 2 * LEAST_ROWS).tolist()
            rivals.append(range(len(cells), len(cells) + len(usable)))
            cells += [_Cell(view, measure, group) for group in usable]
    if (n_pairs := sum(comb(len(each), 2) for each in rivals)) == 0:
        raise ValueError(
            f"There are too few rows to search: two groups need {4 * LEAST_ROWS} each behind a rate."
        )
    if n_pairs > MAX_COMPARISONS:
        raise ValueError(
            f"find_subgroups makes up to {MAX_COMPARISONS:,} comparisons of two groups' rates, and these "
            f"groups need {n_pairs:,}. Pass one attribute at a time, or merge groups or classes."
        )
    return cells, np.array([pair for each in rivals for pair in combinations(each, 2)])


def _candidates(
    columns: list[Levels],
    rows: ContingencyTable,
    measures: RateDefinitions,
    cells: list[_Cell],
    pairs: Codes,
    searched: Codes,
) -> Iterator[Candidate]:
    """The best segment of the searched rows, then the best of those that are left, and so on."""
    outcomes = list(rows.take(searched).indicators(measures))
    scopes = [(outcomes[c.measure][0] > 0) & (c.groups.codes[searched] == c.group) for c in cells]
    hits = [scope & (outcomes[c.measure][1] > 0) for c, scope in zip(cells, scopes, strict=True)]
    adds = np.column_stack([*scopes, *hits])
    _, first, kinds = np.unique(np.packbits(adds, axis=1), axis=0, return_index=True, return_inverse=True)
    weights = rows.frequencies.weights[searched]
    weights = weights * weights.sum() / (weights @ weights)
    columns = [replace(levels, codes=levels.codes[searched]) for levels in columns]
    search, among = SegmentSearch(columns, kinds, weights, adds[first] * 1.0, pairs), weights > 0
    for _ in range(MAX_SEGMENTS):
        if (best := search.best(among)) is None:
            return
        yield best
        among = among & ~rows_in(columns, best.segment)


def _four_rates(
    rows: ContingencyTable, measures: RateDefinitions, higher: _Cell, lower: _Cell, inside: Mask, among: Mask
) -> Rates:
    """The rate of the two groups in the segment, and then outside it."""
    codes = higher.groups.codes
    places = np.select([codes == higher.group, codes == lower.group], [2 * ~inside, 2 * ~inside + 1], UNKNOWN)
    return group_rates(rows.with_groups(places, 4).take(among).merged(), measures)[[higher.measure]]


def _least(rates: Rates, signs: list[int], tail: float) -> float:
    """The lower limit on a signed sum of the rates, from each one's own margin. NaN if one is undefined."""
    below, above = margins(rates, tail)
    moves = np.where(np.array(signs) > 0, below[0], above[0]) * signs
    groups = np.arange(len(signs))[None]
    related = np.where(np.eye(len(signs)), 1, correlation(rates, groups, groups))
    return float(rates.values[0] @ signs - np.sqrt(np.abs((np.outer(moves, moves) * related).sum())))
