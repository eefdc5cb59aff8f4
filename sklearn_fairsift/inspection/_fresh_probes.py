"""Fresh classifiers of several kinds, scored on rows that they have not seen."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from .._data import Floats, cross, dead_columns

LINEAR = "logistic regression"

_N_FOLDS = 3
#: Folds are scored until this many rows have been, which leaves a standard error near 0.01.
_ENOUGH_TEST_ROWS = 1500
#: With fewer distinct rows than this, they are categories, and a probe must see each one to read it.
_FEW_VALUES = 30
#: Trees split on one column at a time, so wide rows reach them as this many principal components.
_TREE_COLUMNS = 50
_MOST_BOOSTED_GROUPS = 12  # boosting grows a tree for each group in each round
#: A share of the largest variance that is rounding error, in which trees would find a removed direction.
_ROUNDING = 1e-11


class Reading(NamedTuple):
    """A probe's balanced accuracy, its standard error, and its scores for the rows of the first fold."""

    accuracy: float
    error: float
    scores: Floats


@dataclass(frozen=True)
class ProbeTask:
    """Groups to read within strata. ``copies`` is shared by identical rows, which stay in one fold."""

    groups: NDArray[np.intp]
    strata: NDArray[np.intp]
    stratum_shares: Floats
    copies: NDArray[np.intp]
    folds: NDArray[np.intp]

    @classmethod
    def of(cls, X: Floats, groups: NDArray[np.intp], strata: NDArray[np.intp], shares: Floats) -> Self:
        """The task for rows in random order. ``shares`` weighs the strata."""
        _, first, copies = np.unique(X, axis=0, return_index=True, return_inverse=True)
        copies = copies.ravel()  # NumPy 2.0.0 gives it a second axis
        if len(first) < _FEW_VALUES:
            first = copies = np.arange(len(X))
        turns = np.argsort(np.lexsort((first, groups[first], strata[first])))
        return cls(groups, strata, shares, copies, turns[copies] % _N_FOLDS)

    @property
    def tests(self) -> list[NDArray[np.bool_]]:
        n_folds = min(int(np.ceil(_N_FOLDS * _ENOUGH_TEST_ROWS / len(self.folds))), _N_FOLDS)
        return [self.folds == fold for fold in range(n_folds)]

    @property
    def chance(self) -> float:
        """The balanced accuracy of a guess that knows only the stratum."""
        weights, cells = self._weights(np.ones(len(self.groups), dtype=bool)), cross(self.strata, self.groups)
        totals = np.bincount(cells, weights)[cells]
        return float(sum(totals[self.strata == code][0] for code in np.unique(self.strata)))

    def read(self, X: Floats, seed: int) -> dict[str, Reading]:
        """What each kind of probe reads from the rows."""
        columns = standardized(X)
        components = principal_components(columns, _TREE_COLUMNS)
        narrow = np.hstack([components, columns]) if columns.shape[1] <= _TREE_COLUMNS else components
        trees: Any = HistGradientBoostingClassifier(
            max_iter=40, learning_rate=0.15, max_leaf_nodes=16, max_bins=63, random_state=seed
        )
        if len(np.unique(self.groups)) > _MOST_BOOSTED_GROUPS:
            trees = ExtraTreesClassifier(50, min_samples_leaf=3, random_state=seed)
        network = MLPClassifier((128,), learning_rate_init=0.003, max_iter=60, random_state=seed)
        probes = {
            LINEAR: (LogisticRegression(max_iter=200), columns),
            "neural network": (network, columns),
            "RBF SVM": (SVC(), columns),
            "trees": (trees, narrow),
        }
        return {name: self._score(probe, features) for name, (probe, features) in probes.items()}

    def _score(self, probe: Any, features: Floats) -> Reading:
        known = np.unique(self.strata)
        features = np.hstack([features, self.strata[:, None] == known[1:]], dtype=np.float32)
        is_right, scores = np.zeros(len(features)), []
        for test in self.tests:
            weights = self._weights(~test)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # a stopped probe is still a probe
                probe.fit(features[~test], self.groups[~test], sample_weight=weights / weights.mean())
            method = probe.predict_proba if hasattr(probe, "predict_proba") else probe.decision_function
            score = method(features[test])
            score = np.column_stack([-score, score]) if score.ndim == 1 else score
            is_right[test] = probe.classes_[score.argmax(axis=1)] == self.groups[test]
            scores.append(np.log(score.astype(float) + 1e-7) if hasattr(probe, "predict_proba") else score)
        tested = np.any(self.tests, axis=0)
        weights, is_right = self._weights(tested), is_right[tested]
        accuracy = float(weights @ is_right)
        error = np.linalg.norm(np.bincount(self.copies[tested], weights * (is_right - accuracy)))
        # Folds train on one another's rows, so near chance their errors are correlated, by up to a half.
        return Reading(accuracy, float(error * np.sqrt((1 + len(scores)) / 2)), scores[0])

    def _weights(self, rows: NDArray[np.bool_]) -> Floats:
        """Weights that sum to 1, and give the groups of a stratum equal parts of its share."""
        strata = self.strata[rows]
        cells = cross(strata, self.groups[rows])
        weights = 1 / np.bincount(cells)[cells]
        weights *= self.stratum_shares[strata] / np.bincount(strata, weights)[strata]
        return weights / weights.sum()


def standardized(X: Floats) -> Floats:
    """The columns at unit variance. Those that vary by rounding error only are zero."""
    spreads = X.std(axis=0)
    is_live = (spreads > 8 * np.finfo(float).eps * np.abs(X[0])) & ~dead_columns(spreads)
    return (X - X.mean(axis=0)) * is_live / np.where(is_live, spreads, 1)


def principal_components(X: Floats, count: int) -> Floats:
    """The rows' coordinates on their leading principal axes. Those that hold only rounding error are zero."""
    X = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh(X.T @ X)
    return X @ (axes * (variances > _ROUNDING * variances[-1]))[:, : -count - 1 : -1]
