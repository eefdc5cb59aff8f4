"""Which columns stand in for the groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from .._data import Floats, Sample, Table, numbers_or_codes, read_sample
from .._learning._folds import Codes, deal_folds
from .._learning._group_model import boosted_group_trees
from .._learning._probes import conditional_entropy
from .._stats import TAIL, ContingencyTable, group_means
from .._validation import check_number, draw_seed, warn
from ..exceptions import IgnoredColumnWarning

#: The trees are grown once for each group, and a fit takes time in proportion to columns times groups.
MAX_GROUPS, MAX_COLUMNS, MAX_COLUMNS_BY_GROUPS = 30, 500, 2000
MIN_ROWS = 60
#: A column is ranked by a small change in the loss, which takes more trees than inferring the group does.
N_TREES = 40
N_FOLDS = 3
#: With more rows than this, one held-out fold is enough to score the trees.
ENOUGH_FOR_ONE_FOLD = 6000
#: A number is cut into at most this many ranges. Trees split on at most this many categories.
MAX_LEVELS = 64
#: How many rows' worth of the overall shares are added to each level. The training rows choose among them.
PRIOR_STRENGTHS = np.geomspace(1, 1e6, 13)
#: Enough for a few columns to act together, however few the rows.
N_LEAVES = 12
#: The shuffles of all the columns together predict this many rows, at most.
SHUFFLED_ROWS = 300_000
#: The refits together read this many values, once for each tree of a step, and there are at least this many.
REFITTED_VALUES, LEAST_REFITS = 4e7, 3
#: The least probability that a row's own group is given, so that no single row can swamp a mean.
LEAST_PROBABILITY = 1e-4


def find_proxies(
    X: Any,
    *,
    sensitive_features: Any,
    y: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    missing_groups: str = "error",
    max_samples: int | None = 20_000,
    random_state: Any = None,
) -> pd.DataFrame:
    """Rank the columns of a table by how much they say about the groups.

    Each figure is how much better the groups are predicted on held-out rows, in nats: a lower bound on the
    mutual information. It is about the data, and does not show that any model uses the column. Read more in
    :ref:`proxies`.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
        Up to 500 columns, which may hold strings and missing values. Numbers are taken as amounts, so pass
        codes such as postcodes as categories.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group, of up to 30. Several columns mean their intersections. The groups times the columns
        of ``X`` may be at most 2,000.
    y : array-like of shape (n_samples,), default=None
        Class labels. If given, the figures are what a column says beyond the label.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. A cluster's rows are held out together, as copies are.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are not used.
    max_samples : int or None, default=20000
        Use a random sample of this many rows if there are more. None uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, the folds and the models.

    Returns
    -------
    DataFrame
        A row for each column of ``X``, strongest first. ``alone`` is what the column says by itself, and
        ``beyond`` is what is lost if it alone is dropped from the table. ``alone_error`` and ``beyond_error``
        are their 95% margins. ``share`` is ``alone`` as a share of what would give the groups away. A column
        that cannot be read, such as free text, has NaN and a warning. A sensitive column left in ``X``
        has no ``beyond``, and is no substitute for the others.

    See Also
    --------
    ProxyDisplay : Plots the result.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_adult
    >>> from sklearn_fairsift.inspection import find_proxies
    >>> X = load_adult().data[:2000]
    >>> proxies = find_proxies(X[["age", "relationship", "occupation"]], sensitive_features=X["sex"])
    >>> proxies.index.tolist()
    ['relationship', 'occupation', 'age']
    """
    check_number("max_samples", max_samples, low=MIN_ROWS, integer=True, also=[None])
    table, seed = Table(X), draw_seed(random_state)
    options = {"sample_weight": sample_weight, "clusters": clusters, "missing_groups": missing_groups}
    sample = read_sample(table, y, sensitive_features, needs_labels=y is not None, **options)
    is_used = (sample.groups.codes >= 0) & (sample.row_weights > 0)
    n_columns, n_groups, rng = table.shape[1], sample.groups.n_groups, np.random.default_rng(seed)
    rows = np.sort(rng.permutation(np.flatnonzero(is_used))[:max_samples])
    if n_columns > min(MAX_COLUMNS, MAX_COLUMNS_BY_GROUPS // n_groups) or n_groups > MAX_GROUPS:
        raise ValueError(
            f"find_proxies takes up to {MAX_COLUMNS} columns and {MAX_GROUPS} groups, and up to "
            f"{MAX_COLUMNS_BY_GROUPS:,} for their product; got {n_columns} and {n_groups}. Pass fewer "
            "columns or one attribute at a time. For an embedding, use metrics.mutual_information."
        )
    if len(rows) < MIN_ROWS:
        raise ValueError(f"find_proxies needs {MIN_ROWS} rows of known group; got {len(rows)}.")
    sample = sample.take(rows)
    evidence, figures, blocks = _Evidence(sample, seed), np.full((n_columns, 4), np.nan), {}
    n_ranges = int(np.clip(np.sqrt(len(rows)) / 3, 4, MAX_LEVELS))
    for position, values, is_category in _read_columns(sample.X):
        figures[position, :2], probabilities = evidence.alone(
            values if is_category else _ranges(values, n_ranges)
        )
        levels = values if is_category else _ranges(values, MAX_LEVELS)
        if isinstance(name := table.name(position), str) and name in sample.groups.names:
            continue
        is_wide = is_category and levels.max() >= MAX_LEVELS
        block = probabilities[:, 1:] if is_wide else levels[:, None]
        blocks[position] = block, is_category and not is_wide and levels.max() > 1
    if blocks:
        figures[list(blocks), 2:] = evidence.beyond(list(blocks.values()), rng)

    names = pd.Index([table.name(j) for j in range(table.shape[1])], name="column", tupleize_cols=False)
    proxies = pd.DataFrame(figures, names, ["alone", "alone_error", "beyond", "beyond_error"])
    ceiling = conditional_entropy(evidence.groups, evidence.labels, sample.weights)
    proxies["share"] = (proxies["alone"] / (ceiling or np.nan)).clip(upper=1)
    # A column that says little alone still ranks high if it surely says much together with others.
    strength = np.fmax(proxies["alone"], proxies["beyond"] - proxies["beyond_error"]).to_numpy()
    return proxies.iloc[np.argsort(-strength, kind="stable")]


class _Evidence:
    """Held-out gains in the log-probability of each row's own group."""

    def __init__(self, sample: Sample, seed: int) -> None:
        cells = sample.groups.codes, sample.labels
        self.groups, self.labels = (np.unique(codes, return_inverse=True)[1] for codes in cells)
        self.seed, self.n_groups = seed, self.groups.max() + 1
        self.folds = deal_folds(sample.cells.codes, sample.cv_groups, N_FOLDS, np.random.default_rng(seed))
        units = sample.cv_groups if sample.cv_groups.max() + 1 < len(sample) else None
        self.tally = ContingencyTable.from_rows(replace(sample, clusters=units)).with_groups(
            0 * self.groups, 1
        )
        weights = self.tally.frequencies.weights
        # They add up to the effective number of independent rows, which is what smoothing must go by.
        self.weights = weights * weights.sum() / (np.bincount(sample.cv_groups, weights) ** 2).sum()

    def alone(self, levels: Codes) -> tuple[tuple[float, float], Floats]:
        """The gain from a column's levels, and each row's held-out probabilities.

        The model is each level's shares of the groups within a class, shrunk towards those of the class.
        """
        cells, keys = pd.factorize(levels * (self.labels.max() + 1) + self.labels)
        cell_labels, shape = keys % (self.labels.max() + 1), (len(keys), self.n_groups)
        probabilities, baseline = np.empty((2, len(cells), self.n_groups))
        for fold in range(N_FOLDS):
            test = self.folds == fold
            counts = np.bincount(
                cells * self.n_groups + self.groups, self.weights * ~test, np.prod(shape)
            ).reshape(shape)
            by_label = pd.DataFrame(counts).groupby(cell_labels).transform("sum").to_numpy() + 0.5
            prior = by_label / by_label.sum(axis=1, keepdims=True)
            smoothed = counts + max(PRIOR_STRENGTHS, key=lambda s: _log_evidence(counts, s * prior)) * prior
            probabilities[test] = (smoothed / smoothed.sum(axis=1, keepdims=True))[cells[test]]
            baseline[test] = prior[cells[test]]
        return self._mean(self._own(probabilities) - self._own(baseline)), probabilities

    def beyond(self, blocks: list[tuple[Any, bool]], rng: np.random.Generator) -> Floats:
        """For each block of features, the loss when boosted trees are refitted without it, and its margin.

        Shuffling a block costs the trees at least as much. So nothing is refitted where that cost is within
        its margin and, in a wide table, only the costliest are: for the others, it is the top of the range.
        """
        features = np.column_stack([*(block for block, _ in blocks), self.labels]).astype(np.float64)
        owners = np.repeat(range(len(blocks) + 1), [*(block.shape[1] for block, _ in blocks), 1])
        is_category = np.array([*(flag for _, flag in blocks), False])[owners]
        n_folds = 1 if len(features) > ENOUGH_FOR_ONE_FOLD else N_FOLDS
        tested = rng.permutation(np.flatnonzero(self.folds < n_folds))

        def fit(used: Any) -> list[Any]:
            trees = boosted_group_trees(len(features), is_category[used], self.seed, N_TREES)
            # Every tree sees every column, so that a substitute can take a dropped one's place at once.
            trees.set_params(max_features=1.0, max_leaf_nodes=N_LEAVES, max_bins=2 * MAX_LEVELS)
            return [
                clone(trees).fit(features[rows][:, used], self.groups[rows], sample_weight=self.weights[rows])
                for rows in (self.folds != fold for fold in range(n_folds))
            ]

        def score(models: list[Any], X: Floats, rows: Codes) -> Floats:
            probabilities = np.zeros((len(rows), self.n_groups))
            for fold, model in enumerate(models):
                own = self.folds[rows] == fold
                probabilities[np.ix_(own, model.classes_)] = model.predict_proba(X[own])[
                    :, : len(model.classes_)
                ]
            return self._own(probabilities, rows)

        models, few = fit(slice(None)), tested[: SHUFFLED_ROWS // len(blocks)]
        full, own = score(models, features[tested], tested), features[few]
        others = rng.permutation(own)
        gains = (
            full[: len(few)] - score(models, np.where(owners == j, others, own), few)
            for j in range(len(blocks))
        )
        losses = np.array([self._mean(gain, few) for gain in gains])
        is_costly = losses[:, 0] > losses[:, 1]
        costliest = np.argsort(-losses[:, 0] * is_costly)[: is_costly.sum()]
        losses[is_costly] = losses[is_costly].sum(axis=1, keepdims=True) / 2
        work = features.size * n_folds * (N_FOLDS - 1) / N_FOLDS * (self.n_groups if self.n_groups > 2 else 1)
        for j in costliest[: max(int(REFITTED_VALUES / work), LEAST_REFITS)]:
            losses[j] = self._mean(
                full - score(fit(owners != j), features[tested][:, owners != j], tested), tested
            )
        # No column says more than all together, although trees that fit noise can lose more.
        of_all = self._mean(full - self._own(self.alone(0 * self.labels)[1][tested], tested), tested)
        losses[:, 0] = losses[:, 0].clip(max=of_all[0])
        return losses

    def _mean(self, gains: Floats, rows: Any = slice(None)) -> tuple[float, float]:
        """Information is never negative. The margin has a nat in all added, which noise can gain."""
        mean = group_means(self.tally.take(rows), gains)
        assert mean.covariance is not None
        margin = -special.ndtri(TAIL) * np.sqrt(mean.covariance.item() + mean.sizes.item() ** -2)
        return max(mean.values.item(), 0.0), float(margin)

    def _own(self, probabilities: Floats, rows: Any = slice(None)) -> Floats:
        own = probabilities[np.arange(len(probabilities)), self.groups[rows]]
        return np.log(np.maximum(own, LEAST_PROBABILITY))


def _read_columns(table: Table) -> Iterator[tuple[int, Any, bool]]:
    """Each column that can be read: its position, its numbers or its codes, and whether they are codes."""
    for position, column in enumerate(table.columns(np.arange(table.shape[1]))):
        values, is_category = numbers_or_codes(column)
        if is_category and np.mean(np.bincount(values)[values] == 1) > 0.5:
            warn(
                f"Column {column.name!r} of X has no figures: most of its values occur once, as in free "
                "text or an ID. To measure a text, pass its embedding to metrics.mutual_information.",
                IgnoredColumnWarning,
            )
        else:
            yield position, values, is_category


def _ranges(values: Floats, n_levels: int) -> Codes:
    """A level for each number if they are few, or else for each range of quantiles, and one for NaN."""
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > n_levels:
        edges = np.quantile(present, np.linspace(0, 1, n_levels + 1)[1:], method="higher")
    return np.searchsorted(edges, values)


def _log_evidence(counts: Any, prior: Floats) -> float:
    """The likelihood of the counts if each level's shares are drawn from a Dirichlet distribution."""
    by_group = special.gammaln(counts + prior) - special.gammaln(prior)
    by_level = special.gammaln((counts + prior).sum(axis=1)) - special.gammaln(prior.sum(axis=1))
    return float(by_group.sum() - by_level.sum())
