"""What columns say about the groups: the gain in the held-out log-probability of each row's own group.

Its mean is a lower bound on the mutual information given the label, in nats.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, clone

from .._data import AnyArray, Codes, Floats, Mask, RowIndex, Sample
from .._learning._folds import deal_folds
from .._learning._group_model import boosted_group_trees
from .._learning._probes import conditional_entropy
from .._stats import TAIL, ContingencyTable, group_means

N_FOLDS = 3
#: With more rows than this, one held-out fold is enough to score the trees.
MAX_ROWS_FOR_ALL_FOLDS = 6000
#: How many rows' worth of the overall shares are added to each level. The training rows choose among them.
PRIOR_STRENGTHS = np.geomspace(1, 1e6, 13)
#: The trees split on at most this many categories, or ranges of a number.
MAX_LEVELS = 64
#: Enough for a few columns to act together, however few the rows.
N_LEAVES = 12
#: The shuffles of all the columns together predict this many rows, at most.
MAX_SHUFFLED_ROWS = 300_000
#: The refits together read this many values, once for each tree of a step, which takes a few seconds.
MAX_REFITTED_VALUES = 4e7
#: However wide the table, the columns that head the result are refitted.
MIN_REFITS = 3
#: A row's own group is given at least this probability, so that no single row can swamp a mean.
MIN_PROBABILITY = 1e-4


class Information(NamedTuple):
    nats: float
    #: That of a 95% interval.
    margin: float


class ColumnFeatures(NamedTuple):
    """What the trees read of one column: (rows, features)."""

    values: Floats | Codes
    is_category: bool = False


class GroupInformation:
    """The folds of a sample, and the information that models fitted on them find."""

    def __init__(self, sample: Sample, seed: int) -> None:
        self.seed = seed
        _, self.groups = np.unique(sample.groups.codes, return_inverse=True)
        _, self.labels = np.unique(sample.labels, return_inverse=True)
        self.n_groups = self.groups.max() + 1
        self.entropy = conditional_entropy(self.groups, self.labels, sample.weights)
        self.folds = deal_folds(sample.cells.codes, sample.cv_groups, N_FOLDS, np.random.default_rng(seed))
        self.n_tree_folds = N_FOLDS if len(sample) <= MAX_ROWS_FOR_ALL_FOLDS else 1
        rows = ContingencyTable.from_rows(sample.with_duplicates_clustered())
        self.rows = rows.with_groups(np.zeros_like(self.groups), 1)
        # The weights add up to the effective number of independent rows, which is what smoothing must go by.
        weights = rows.frequencies.weights
        self.weights = weights * weights.sum() / (np.bincount(sample.cv_groups, weights) ** 2).sum()
        self.baseline = self._own_log_probability(self.shares_by_level(np.zeros_like(self.groups)))

    def shares_by_level(self, levels: Codes) -> Floats:
        """For each row, the groups' shares at its level and in its class, in the other folds.

        They are shrunk towards the shares in the class, as far as makes the counts likeliest.
        """
        n_classes = self.labels.max() + 1
        cells, keys = pd.factorize(levels * n_classes + self.labels)
        shares = np.empty((len(cells), self.n_groups))
        for fold in range(N_FOLDS):
            is_test = self.folds == fold
            weights = np.where(is_test, 0, self.weights)
            counts = np.bincount(cells * self.n_groups + self.groups, weights, len(keys) * self.n_groups)
            counts = counts.reshape(len(keys), self.n_groups)
            in_class = pd.DataFrame(counts).groupby(keys % n_classes).transform("sum").to_numpy()
            prior = _normalised(in_class + 0.5)
            strength = max(PRIOR_STRENGTHS, key=lambda rows: _log_marginal_likelihood(counts, rows * prior))
            shares[is_test] = _normalised(counts + strength * prior)[cells[is_test]]
        return shares

    def gain(self, probabilities: Floats) -> Information:
        """What each row's held-out probabilities say beyond its class."""
        return self._mean(self._own_log_probability(probabilities) - self.baseline)

    def losses_without_each(
        self, columns: Sequence[ColumnFeatures], rng: np.random.Generator
    ) -> list[Information]:
        """For each column, what is lost when the group model is refitted without it.

        Shuffling a column costs the trees at least as much. So nothing is refitted where that cost is within
        its margin and, in a wide table, only the costliest are: for the others, it is the top of the range.
        """
        blocks = [*columns, ColumnFeatures(self.labels[:, None])]
        X = np.hstack([block.values for block in blocks], dtype=np.float64)
        owners = np.repeat(range(len(blocks)), [block.values.shape[1] for block in blocks])
        is_category = np.array([block.is_category for block in blocks])[owners]
        tested = rng.permutation(np.flatnonzero(self.folds < self.n_tree_folds))
        models = self._fit_trees(X, is_category)
        with_all = self._score_trees(models, X[tested], tested)

        few = tested[: MAX_SHUFFLED_ROWS // len(columns)]
        unshuffled = X[few]
        shuffled = rng.permutation(unshuffled)
        losses = []
        for j in range(len(columns)):
            scores = self._score_trees(models, np.where(owners == j, shuffled, unshuffled), few)
            losses.append(self._mean(with_all[: len(few)] - scores, few))

        costly = [j for j, loss in enumerate(losses) if loss.nats > loss.margin]
        costly.sort(key=lambda j: losses[j].nats, reverse=True)
        n_refits = self._n_refits(X.size)
        for j in costly[:n_refits]:
            others = X[:, owners != j]
            scores = self._score_trees(
                self._fit_trees(others, is_category[owners != j]), others[tested], tested
            )
            losses[j] = self._mean(with_all - scores, tested)
        for j in costly[n_refits:]:
            half_range = (losses[j].nats + losses[j].margin) / 2
            losses[j] = Information(half_range, half_range)

        # No column says more than all together, although trees that fit noise can lose more.
        of_all = self._mean(with_all - self.baseline[tested], tested)
        return [loss._replace(nats=min(loss.nats, of_all.nats)) for loss in losses]

    def _n_refits(self, n_values: int) -> int:
        trees_per_step = self.n_groups if self.n_groups > 2 else 1
        values_per_refit = n_values * (N_FOLDS - 1) / N_FOLDS * self.n_tree_folds * trees_per_step
        return max(int(MAX_REFITTED_VALUES / values_per_refit), MIN_REFITS)

    def _fit_trees(self, X: Floats, is_category: Mask) -> list[BaseEstimator]:
        """A model for each fold that is tested."""
        trees = boosted_group_trees(len(X), is_category, self.seed)
        # Every tree sees every column, so that a substitute can take a dropped one's place at once.
        trees.set_params(max_features=1.0, max_leaf_nodes=N_LEAVES)
        trains = [self.folds != fold for fold in range(self.n_tree_folds)]
        return [clone(trees).fit(X[train], self.groups[train], self.weights[train]) for train in trains]

    def _score_trees(self, models: Sequence[BaseEstimator], X: Floats, rows: Codes) -> Floats:
        """``X`` has the features of those rows."""
        probabilities = np.zeros((len(rows), self.n_groups))
        for fold, model in enumerate(models):
            is_test = self.folds[rows] == fold
            # A model that saw one group still gives two columns.
            predicted = model.predict_proba(X[is_test])[:, : len(model.classes_)]
            probabilities[np.ix_(is_test, model.classes_)] = predicted
        return self._own_log_probability(probabilities, rows)

    def _own_log_probability(self, probabilities: Floats, rows: RowIndex = slice(None)) -> Floats:
        own = probabilities[np.arange(len(probabilities)), self.groups[rows]]
        return np.log(np.maximum(own, MIN_PROBABILITY))

    def _mean(self, gains: Floats, rows: RowIndex = slice(None)) -> Information:
        """Information is never negative. The margin has a nat in all added, which noise can gain."""
        mean = group_means(self.rows.take(rows), gains)
        assert mean.covariance is not None
        margin = -special.ndtri(TAIL) * np.sqrt(mean.covariance.item() + mean.sizes.item() ** -2)
        return Information(max(mean.values.item(), 0.0), float(margin))


def _normalised(counts: AnyArray) -> Floats:
    return counts / counts.sum(axis=1, keepdims=True)


def _log_marginal_likelihood(counts: AnyArray, prior: Floats) -> float:
    """That of the counts, if each level's shares are drawn from a Dirichlet distribution."""
    by_group = special.gammaln(counts + prior) - special.gammaln(prior)
    by_level = special.gammaln((counts + prior).sum(axis=1)) - special.gammaln(prior.sum(axis=1))
    return float(by_group.sum() - by_level.sum())
