"""Which columns stand in for the groups."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier

from .._data import Floats, Table, TableEncoding, read_sample
from .._validation import check_number
from ..metrics._mutual_information import make_rng
from ..metrics._probe_data import conditional_entropy, draw, without_copies
from ._counts import Codes
from ._uncertainty import TAIL

#: The trees are grown once for each group, and may be refitted for each column.
MAX_GROUPS, MAX_COLUMNS = 30, 500
MIN_ROWS = 60
N_FOLDS = 3
#: With more rows than this, one held-out fold is enough to score the trees.
ENOUGH_FOR_ONE_FOLD = 6000
#: A number is cut into at most this many ranges. Trees split on at most this many categories.
MAX_LEVELS = 64
#: How many rows' worth of the overall shares are added to each level. The training rows choose among them.
PRIOR_STRENGTHS = np.geomspace(1, 1e6, 13)
#: Small and heavily regularised, so that a refit is quick and a thousand rows are not overfitted.
TREES = {
    "max_iter": 40,
    "learning_rate": 0.2,
    "max_leaf_nodes": 12,
    "min_samples_leaf": 30,
    "l2_regularization": 10,
    "early_stopping": False,
}
#: The least probability that a row's own group is given, so that no single row can swamp a mean.
LEAST_PROBABILITY = 1e-4


def find_proxies(
    X: Any,
    *,
    sensitive_features: Any,
    y: Any = None,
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
        codes such as postcodes as categories. Copies of a row count once.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group, of up to 30. Several columns mean their intersections.
    y : array-like of shape (n_samples,), default=None
        Class labels. If given, the figures are what a column says beyond the label.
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
        that cannot be read, such as free text, has NaN and a warning.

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
    table, rng = Table(X), make_rng(random_state)
    sample = read_sample(
        table, y, sensitive_features, missing_groups=missing_groups, needs_labels=y is not None
    )
    rows = rng.permutation(np.flatnonzero(sample.groups.codes >= 0))[:max_samples]
    if table.shape[1] > MAX_COLUMNS or sample.groups.n_groups > MAX_GROUPS or len(rows) < MIN_ROWS:
        raise ValueError(
            f"find_proxies takes up to {MAX_COLUMNS} columns and {MAX_GROUPS} groups, and needs {MIN_ROWS} "
            f"rows; got {table.shape[1]}, {sample.groups.n_groups} and {len(rows)}. Pass fewer columns or "
            "one attribute at a time. For an embedding, use metrics.mutual_information."
        )
    sample = sample.take(np.sort(rows))
    columns = _read_columns(sample.X)
    kept = without_copies(np.column_stack([values for values, _ in columns.values()]), sample.groups.codes)
    groups, labels = sample.groups.codes[kept], sample.labels[kept]
    evidence = _Evidence(groups, labels, rng.permutation(len(kept)) % N_FOLDS, draw(rng))

    figures, blocks = np.full((table.shape[1], 4), np.nan), {}
    for position, (column, is_category) in columns.items():
        values = column[kept]
        levels = values if is_category else _ranges(values)
        figures[position, :2], probabilities = evidence.alone(levels)
        is_wide = is_category and levels.max() >= MAX_LEVELS
        blocks[position] = (probabilities, False) if is_wide else (values[:, None], is_category)
    figures[list(blocks), 2:] = evidence.beyond(list(blocks.values()), rng)

    names = pd.Index([table.name(j) for j in range(table.shape[1])], name="column", tupleize_cols=False)
    proxies = pd.DataFrame(figures, names, ["alone", "alone_error", "beyond", "beyond_error"])
    ceiling = conditional_entropy(groups, labels)
    proxies["share"] = (proxies["alone"] / (ceiling or np.nan)).clip(upper=1)
    # A column that says little alone still ranks high if it surely says much together with others.
    strength = np.maximum(proxies["alone"], proxies["beyond"] - proxies["beyond_error"]).to_numpy()
    return proxies.iloc[np.argsort(-strength, kind="stable")]


class _Evidence:
    """Held-out gains in the log-probability of each row's own group."""

    def __init__(self, groups: Codes, labels: Codes, folds: Codes, seed: int) -> None:
        self.groups, self.labels = (np.unique(codes, return_inverse=True)[1] for codes in (groups, labels))
        self.folds, self.seed, self.n_groups = folds, seed, self.groups.max() + 1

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
                (cells * self.n_groups + self.groups)[~test], minlength=np.prod(shape)
            ).reshape(shape)
            by_label = pd.DataFrame(counts).groupby(cell_labels).transform("sum").to_numpy() + 0.5
            prior = by_label / by_label.sum(axis=1, keepdims=True)
            smoothed = counts + max(PRIOR_STRENGTHS, key=lambda s: _log_evidence(counts, s * prior)) * prior
            probabilities[test] = (smoothed / smoothed.sum(axis=1, keepdims=True))[cells[test]]
            baseline[test] = prior[cells[test]]
        return _mean_and_margin(self._own(probabilities) - self._own(baseline)), probabilities

    def beyond(
        self, blocks: list[tuple[Floats, bool]], rng: np.random.Generator
    ) -> list[tuple[float, float]]:
        """For each block of features, the loss when boosted trees are refitted without it.

        Shuffling a block costs the trees at least as much, so where that is within its margin nothing is
        refitted.
        """
        features = np.column_stack([*(block for block, _ in blocks), self.labels]).astype(np.float64)
        owners = np.repeat(range(len(blocks) + 1), [*(block.shape[1] for block, _ in blocks), 1])
        is_category = np.array([*(flag for _, flag in blocks), False])[owners]
        # The trees cannot bin a column that has no value in the rows that they are given.
        features = np.where(np.isnan(features), np.nan_to_num(np.fmin.reduce(features)) - 1, features)
        tests = [self.folds == fold for fold in range(1 if len(features) > ENOUGH_FOR_ONE_FOLD else N_FOLDS)]

        def fit(used: Any) -> list[Any]:
            options = {"categorical_features": is_category[used], "random_state": self.seed, **TREES}
            return [
                HistGradientBoostingClassifier(**options).fit(features[~test][:, used], self.groups[~test])
                for test in tests
            ]

        def score(models: list[Any], X: Floats) -> Floats:
            parts = []
            for model, test in zip(models, tests, strict=True):
                probabilities = np.zeros((test.sum(), self.n_groups))
                probabilities[:, model.classes_] = model.predict_proba(X[test])[:, : len(model.classes_)]
                parts.append(self._own(probabilities, test))
            return np.concatenate(parts)

        models, losses = fit(slice(None)), []
        full = score(models, features)
        for j in range(len(blocks)):
            shuffled = np.where(owners == j, rng.permutation(features), features)
            loss, margin = _mean_and_margin(full - score(models, shuffled))
            if loss > margin:
                loss, margin = _mean_and_margin(full - score(fit(owners != j), features[:, owners != j]))
            losses.append((loss, margin))
        return losses

    def _own(self, probabilities: Floats, rows: Any = slice(None)) -> Floats:
        own = probabilities[np.arange(len(probabilities)), self.groups[rows]]
        return np.log(np.maximum(own, LEAST_PROBABILITY))


def _read_columns(table: Table) -> dict[int, tuple[Any, bool]]:
    """Each column that can be read, by position: its numbers or its codes, and whether they are codes."""
    table = Table(table.native.toarray()) if table.is_sparse else table
    encoding = TableEncoding.fit(table, np.arange(table.shape[1]))
    rows = encoding.rows(table)
    numbers = {j: (values, False) for j, values in zip(encoding.numeric, rows.numbers[:].T, strict=True)}
    codes = (pd.factorize(tokens)[0] for tokens in rows.tokens)
    return numbers | {j: (values, True) for j, values in zip(encoding.categorical, codes, strict=True)}


def _ranges(values: Floats) -> Codes:
    """A level for each number if they are few, or else for each range of quantiles, and one for NaN."""
    present, n_levels = values[~np.isnan(values)], int(np.clip(np.sqrt(len(values)) / 3, 4, MAX_LEVELS))
    edges = np.unique(present)
    if len(edges) > n_levels:
        edges = np.quantile(present, np.linspace(0, 1, n_levels + 1)[1:])
    return np.searchsorted(edges, values)


def _log_evidence(counts: Any, prior: Floats) -> float:
    """The likelihood of the counts if each level's shares are drawn from a Dirichlet distribution."""
    by_group = special.gammaln(counts + prior) - special.gammaln(prior)
    by_level = special.gammaln((counts + prior).sum(axis=1)) - special.gammaln(prior.sum(axis=1))
    return float(by_group.sum() - by_level.sum())


def _mean_and_margin(gains: Floats) -> tuple[float, float]:
    """Information is never negative. The margin has a nat in all added, which fitting to noise can gain."""
    margin = -special.ndtri(TAIL) * np.hypot(gains.std() / np.sqrt(len(gains)), 1 / len(gains))
    return max(float(gains.mean()), 0.0), float(margin)
