"""Where the harm lies: segments of the rows in which two groups differ more than they do elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._criteria import DEMOGRAPHIC_PARITY, choose_criterion
from .._data import UNKNOWN, Codes, Floats, Groups, Label, Mask, Table, UserData
from .._learning._folds import hold_out
from .._report import number
from .._stats import TAIL, ContingencyTable, RateDefinitions, Rates, group_rates, margins
from .._stats._intervals import correlation
from .._validation import draw_seed
from ._audit_data import AuditData
from ._names import group_names, rate_name
from ._reading import read_audit_data
from ._segment_query import segment_query
from ._segment_search import MIN_ROWS, Candidate, SegmentSearch
from ._segments import LevelledColumn, read_levels, rows_in

#: The search takes time in proportion to the columns, and to the pairs of groups times the rates.
MAX_COLUMNS = 200
MAX_COMPARISONS = 1000
#: It reads half of the rows, or this many if that is fewer. All the others confirm.
MAX_SEARCHED_ROWS = 30_000
#: The segments share one error rate, so each further one weakens the tests of the others.
MAX_SEGMENTS = 5
#: A continuous outcome is compared by the shares above these quantiles.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

#: Contrasts of four rates: those of the higher and the lower group in a segment, and then outside it.
_GAP_INSIDE = np.array([1, -1, 0, 0])
_GAP_OUTSIDE = np.array([0, 0, 1, -1])


class _RateInputs(NamedTuple):
    """A table with a row for each sample, the rates to take of it, and their names."""

    rows: ContingencyTable
    definitions: RateDefinitions
    names: list[str]


class _GroupRate(NamedTuple):
    """One rate of one group, of one sensitive column or of the intersections."""

    grouping: Groups
    group: int
    rate_id: int

    @property
    def is_member(self) -> Mask:
        return self.grouping.codes == self.group

    @property
    def group_name(self) -> str:
        return group_names(self.grouping)[self.group]


class _Subgroup(NamedTuple):
    """A row of the result."""

    segment: str
    count: int  # type: ignore[assignment]
    gap: float
    low: float
    high: float
    gap_elsewhere: float
    rate: str
    higher: str
    lower: str


def find_subgroups(
    y_true: UserData,
    y_pred: UserData,
    X: UserData,
    *,
    sensitive_features: UserData,
    constraint: str | None = None,
    pos_label: Label = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    random_state: int | np.random.RandomState | None = None,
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
        Up to 200 columns to describe the segments by. Numbers are taken as quantities, so pass codes as
        categories or as text.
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
    table = Table(X)
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"find_subgroups takes up to {MAX_COLUMNS} columns; got {table.shape[1]}. Pass fewer."
        )
    data = read_audit_data(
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
    if len(table) != len(data.sample):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(table)} rows, and y_pred {len(data.sample)}."
        )
    sample = replace(data.sample, table=table).with_duplicates_clustered()
    inputs = _rate_inputs(replace(data, sample=sample), constraint, pos_label)
    sources = table.columns(range(table.shape[1]))
    columns = [levels for source in sources for levels in read_levels(source)]

    rng = np.random.default_rng(draw_seed(random_state))
    searched_share = min(0.5, MAX_SEARCHED_ROWS / len(sample))
    _, searched = hold_out(sample.groups.codes, sample.clusters, searched_share, rng)
    rates, pairs = _comparisons(inputs, sample.groups, searched)
    candidates = list(islice(_search(columns, inputs, rates, pairs, searched), MAX_SEGMENTS))

    is_held_out = np.ones(len(sample), dtype=bool)
    is_held_out[searched] = False
    is_unlisted = is_held_out.copy()
    subgroups = []
    for candidate in candidates:
        higher = rates[candidate.higher]
        lower = rates[candidate.lower]
        is_inside = rows_in(columns, candidate.segment)
        held_out = _four_rates(inputs, higher, lower, is_inside, is_held_out)
        unlisted = _four_rates(inputs, higher, lower, is_inside, is_unlisted)
        if not _is_confirmed(held_out, unlisted, TAIL / len(candidates)):
            continue
        is_unlisted &= ~is_inside
        subgroups.append(
            _Subgroup(
                segment=segment_query(columns, candidate.segment, [source.name for source in sources]),
                count=int(is_inside.sum()),
                gap=held_out.values[0] @ _GAP_INSIDE,
                low=_lower_limit(held_out, _GAP_INSIDE, TAIL),
                high=-_lower_limit(held_out, -_GAP_INSIDE, TAIL),
                gap_elsewhere=held_out.values[0] @ _GAP_OUTSIDE,
                rate=inputs.names[higher.rate_id],
                higher=higher.group_name,
                lower=lower.group_name,
            )
        )
    found = pd.DataFrame(subgroups, columns=_Subgroup._fields).astype(_Subgroup.__annotations__)
    return found.sort_values("gap", ascending=False, ignore_index=True)


def _rate_inputs(data: AuditData, constraint: str | None, pos_label: Label) -> _RateInputs:
    if classes := data.classes:
        criterion = choose_criterion(constraint, has_labels=data.true is not None).of_class(pos_label)
        definitions = RateDefinitions.from_criterion(criterion, classes, pos_label)
        names = [rate_name(kind, classes[code], len(classes)) for kind, code in definitions.names]
        return _RateInputs(data.rows, definitions, names)
    if constraint not in (None, DEMOGRAPHIC_PARITY.name) or pos_label is not None:
        raise ValueError(
            "constraint and pos_label apply to decisions, and y_pred is continuous. Leave them out."
        )
    cuts = np.unique(np.quantile(data.predicted, QUANTILES))
    rows = data.rows.with_outputs(np.searchsorted(cuts, data.predicted), len(cuts) + 1)
    definitions = RateDefinitions.overall(np.ones((1, 1))).above(len(cuts) + 1)
    return _RateInputs(rows, definitions, [f"share predicted above {number(cut)}" for cut in cuts])


def _comparisons(inputs: _RateInputs, groups: Groups, searched: Codes) -> tuple[list[_GroupRate], Codes]:
    """The rates with enough rows to search, and the pairs of them that are of one kind and one grouping."""
    rates: list[_GroupRate] = []
    comparable = []
    for grouping in (*groups.attributes, groups):
        table = inputs.rows.with_groups(grouping.codes, grouping.n_groups).take(searched)
        _, denominators = table.rate_sums(inputs.definitions, table.frequencies.counts)
        for rate_id, counts in enumerate(denominators):
            usable = np.flatnonzero(counts >= 2 * MIN_ROWS).tolist()
            comparable.append(range(len(rates), len(rates) + len(usable)))
            rates += [_GroupRate(grouping, group, rate_id) for group in usable]
    n_pairs = sum(comb(len(positions), 2) for positions in comparable)
    if n_pairs == 0:
        raise ValueError(
            f"There are too few rows to search: two groups need {4 * MIN_ROWS} each behind a rate."
        )
    if n_pairs > MAX_COMPARISONS:
        raise ValueError(
            f"find_subgroups makes up to {MAX_COMPARISONS:,} comparisons of two groups' rates, and these "
            f"groups need {n_pairs:,}. Pass one attribute at a time, or merge groups or classes."
        )
    return rates, np.array([pair for positions in comparable for pair in combinations(positions, 2)])


def _search(
    columns: Sequence[LevelledColumn],
    inputs: _RateInputs,
    rates: Sequence[_GroupRate],
    pairs: Codes,
    searched: Codes,
) -> Iterator[Candidate]:
    rows = inputs.rows.take(searched)
    in_scope, is_hit = np.stack(list(rows.indicators(inputs.definitions)), axis=-1) > 0
    rate_ids = [rate.rate_id for rate in rates]
    in_denominator = in_scope[:, rate_ids] & np.column_stack([rate.is_member[searched] for rate in rates])
    in_numerator = in_denominator & is_hit[:, rate_ids]
    # The weights are scaled to add up to Kish's effective number of rows.
    weights = rows.frequencies.weights
    weights = weights * weights.sum() / (weights @ weights)
    searched_columns = [levels.take(searched) for levels in columns]
    return SegmentSearch(searched_columns, in_denominator, in_numerator, weights, pairs).candidates()


def _four_rates(
    inputs: _RateInputs, higher: _GroupRate, lower: _GroupRate, is_inside: Mask, among: Mask
) -> Rates:
    """The rate of the two groups in the segment, and then outside it."""
    cells = [rate.is_member & part for part in (is_inside, ~is_inside) for rate in (higher, lower)]
    codes = np.select(cells, range(len(cells)), UNKNOWN)
    table = inputs.rows.with_groups(codes, len(cells)).take(among).merged()
    return group_rates(table, inputs.definitions)[[higher.rate_id]]


def _is_confirmed(held_out: Rates, unlisted: Rates, tail: float) -> bool:
    """Whether the gap is real, and above that of the other rows, also without the segments already listed.

    It is not if the other rows surely have a larger gap the other way.
    """
    excess = _GAP_INSIDE - _GAP_OUTSIDE
    return (
        _lower_limit(held_out, _GAP_INSIDE, tail) > 0
        and _lower_limit(held_out, excess, tail) > 0
        and _lower_limit(unlisted, excess, tail) > 0
        and _lower_limit(held_out, -_GAP_OUTSIDE - _GAP_INSIDE, TAIL) <= 0
    )


def _lower_limit(rates: Rates, contrast: Floats, tail: float) -> float:
    """The MOVER limit on a contrast of the rates, from each one's own margin. NaN if one is undefined."""
    below, above = margins(rates, tail)
    errors = contrast * np.where(contrast > 0, below[0], above[0])
    cells = np.arange(len(contrast))[None]
    correlations = np.where(np.eye(len(contrast)), 1, correlation(rates, cells, cells))
    variance = (np.outer(errors, errors) * correlations).sum()
    return float(rates.values[0] @ contrast - np.sqrt(np.abs(variance)))
