"""The kinds of classifier that try to read the groups from an embedding.

A probe takes one :class:`Trial`, and yields scores of shape (test rows, groups) for each of its settings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from .._data import Floats, capped_sample
from ._probe_views import N_RANKS, NARROW, Matrix, Views, principal_axes, ranked, with_strata
from ._trees import boosted_trees

Scores = Iterator[NDArray[Any]]

#: A covariance takes cubic time in its columns.
_MOST_GAUSSIAN_COMPONENTS = 1024
#: A kernel is quadratic in the rows. On narrow rows the network and the trees, which see them all, do better.
_KERNEL_ROWS, _NARROW_KERNEL_ROWS = 4000, 1200
#: Boosting grows a tree for each group in each round, and looks at every column for each split.
_MOST_BOOSTED_GROUPS, _BOOSTED_COLUMNS, _BOOSTED_COMPONENTS = 12, 64, 16
#: Among many columns, a linear model is also tried on this many, as a lasso would choose them.
_FEW_COLUMNS = (3, 16)
#: The lowest probability, which keeps a logarithm finite.
_FLOOR = 1e-4


@dataclass(frozen=True)
class Trial:
    """One fold. ``groups`` and ``weights`` are those of the rows ``train``, and the codes have no gaps."""

    views: Views
    strata: NDArray[np.intp]
    train: NDArray[np.intp]
    test: NDArray[np.intp]
    groups: NDArray[np.intp]
    weights: Floats
    seed: int

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def whitened(self) -> Matrix:
        """The whitened view. With about as many components as rows, all rows would be equally far apart."""
        view = self.views.whitened
        return view if view.shape[1] < 0.9 * len(self.train) else view[:, : len(self.train) // 3 + 1]

    def split(self, view: NDArray[Any]) -> tuple[Matrix, Matrix]:
        """The training rows and the test rows, with each one's stratum appended, if there are several."""
        view = with_strata(view, self.strata)
        return view[self.train], view[self.test]

    @cached_property
    def histograms(self) -> tuple[sparse.csr_array, Floats]:
        """Each row's eighth of each column, one-hot, and each group's weight in each of those."""
        ranks = self.views.ranks.astype(np.intp)
        places = 8 * ranks // (ranks.max(axis=0) + 1) + 8 * np.arange(ranks.shape[1])
        starts = ranks.shape[1] * np.arange(len(ranks) + 1)
        shape = len(ranks), 8 * ranks.shape[1]
        marks = sparse.csr_array((np.ones(places.size), places.ravel(), starts), shape=shape)
        return marks, (np.eye(self.n_groups)[self.groups].T * self.weights) @ marks[self.train]

    @cached_property
    def telling(self) -> NDArray[np.intp]:
        """The columns, from the one whose histogram differs most by group."""
        totals = self.histograms[1]
        expected = np.outer(totals.sum(axis=1), totals.sum(axis=0)) / totals.sum()
        contrasts = ((totals - expected) ** 2 / (expected + 1)).sum(axis=0).reshape(-1, 8).sum(axis=1)
        return np.argsort(-contrasts, kind="stable")


def logistic_regression(trial: Trial) -> Scores:
    train, test = trial.split(trial.views.components)
    model = LogisticRegression(warm_start=True, max_iter=50)
    for C in (0.01, 1):
        yield _logs(model.set_params(C=C).fit(train, trial.groups, trial.weights), test)
    for count in _FEW_COLUMNS if trial.views.columns.shape[1] > NARROW else ():
        train, test = trial.split(trial.views.columns[:, trial.telling[:count]])
        yield _logs(LogisticRegression(C=0.1, max_iter=50).fit(train, trial.groups, trial.weights), test)


def linear_discriminant(trial: Trial) -> Scores:
    yield from _gaussians(trial, trial.whitened, (0.001, 0.5), pooled=True)


def quadratic_discriminant(trial: Trial) -> Scores:
    yield from _gaussians(trial, trial.views.components, (0.05, 0.3, 0.7), pooled=False)


def whitened_quadratic(trial: Trial) -> Scores:
    yield from _gaussians(trial, trial.whitened, (0.01, 0.5), pooled=False)


def naive_bayes(trial: Trial) -> Scores:
    """It adds up what single columns say, by their means and variances, and then by their histograms."""
    columns = trial.views.columns
    model = GaussianNB(var_smoothing=1e-3).fit(columns[trial.train], trial.groups, trial.weights)
    yield model.predict_joint_log_proba(columns[trial.test])
    marks, totals = trial.histograms
    yield marks[trial.test] @ np.log((totals + 1) / (totals + 1).sum(axis=1, keepdims=True)).T


def kernel_machine(trial: Trial, sharpness: float = 1.0) -> Scores:
    """The distances are in units of the total variance, so a sharpness of 1 is scikit-learn's default."""
    rows, train, test = _kernel_rows(trial)
    model = SVC(kernel="precomputed", random_state=trial.seed)
    model.fit(rbf_kernel(train, gamma=sharpness), trial.groups[rows], trial.weights[rows])
    scores = model.decision_function(rbf_kernel(test, train, gamma=sharpness))
    yield np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def nearest_neighbors(trial: Trial) -> Scores:
    """Votes of the nearest rows, by distance and by cosine."""
    rows, train, test = _kernel_rows(trial)
    groups, weights, most = trial.groups[rows], trial.weights[rows], min(30, len(rows))
    votes = np.eye(trial.n_groups)[groups] * (weights / np.bincount(groups, weights)[groups])[:, None]
    for distances in euclidean_distances(test, train, squared=True), -test @ normalize(train).T:
        nearest = np.argpartition(distances, most - 1, axis=1)[:, :most]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
        for power in (0.5, 2.0):  # how fast a neighbour's vote falls with its rank
            shares = sum(votes[neighbor] / rank**power for rank, neighbor in enumerate(nearest.T, 1))
            yield np.log(shares / np.sum(shares, axis=1, keepdims=True) + 0.02)


def neural_network(trial: Trial) -> Scores:
    train, test = trial.split(trial.views.whitened if trial.views.is_narrow else trial.views.components)
    rng, known = np.random.RandomState(trial.seed), np.arange(trial.n_groups)
    rate, layers = (0.01, (48, 32)) if train.shape[1] <= 2 * NARROW else (0.003, (128,))
    model = MLPClassifier(layers, alpha=0.05, batch_size=128, learning_rate_init=rate, random_state=rng)
    n_steps = int(np.clip(len(train) // (3 if trial.views.is_narrow else 6), 60, 700))
    for share in (1 / 3, 2 / 3):
        rows = rng.choice(len(train), 128 * round(share * n_steps), p=trial.weights / trial.weights.sum())
        for part in np.array_split(rows, rows.size * train.shape[1] // 2**22 + 1):
            model.partial_fit(train[part], trial.groups[part], classes=known)
        yield _logs(model, test)


def boosting(trial: Trial) -> Scores:
    """Trees on a few columns, or among many on the most telling ones and the first components."""
    if trial.n_groups > _MOST_BOOSTED_GROUPS:
        return
    columns, n_rows = trial.views.ranks, len(trial.train)
    n_trees, leaves = 30, int(np.clip(n_rows // 100, 8, 24))
    if columns.shape[1] > NARROW:
        components = ranked(trial.views.components[:, :_BOOSTED_COMPONENTS])
        columns = np.hstack([columns[:, trial.telling[:_BOOSTED_COLUMNS]], components])
    elif trial.n_groups == 2:  # these trees are cheap, and larger ones find what columns say only together
        n_trees, leaves = 60, 31
    train, test = trial.split(columns)
    model = boosted_trees("classes", n_rows, np.zeros(train.shape[1], dtype=bool), trial.seed)
    model.set_params(max_iter=n_trees, learning_rate=0.25, max_leaf_nodes=leaves, max_bins=N_RANKS)
    yield _logs(model.fit(train, trial.groups, trial.weights), test)


def forest(trial: Trial) -> Scores:
    """Randomised trees on all the columns."""
    train, test = trial.split(trial.views.ranks)
    model = ExtraTreesClassifier(30, min_samples_leaf=max(len(train) // 500, 2), random_state=trial.seed)
    yield np.log(model.fit(train, trial.groups, trial.weights).predict_proba(test) + 0.02)


#: The probes under their names in a report, the quickest first.
PROBES: dict[str, Callable[[Trial], Scores]] = {
    "quadratic discriminant": quadratic_discriminant,
    "linear discriminant": linear_discriminant,
    "logistic regression": logistic_regression,
    "whitened quadratic": whitened_quadratic,
    "naive Bayes": naive_bayes,
    "nearest neighbours": nearest_neighbors,
    "RBF SVM": kernel_machine,
    "sharp RBF SVM": partial(kernel_machine, sharpness=2.5),
    "neural network": neural_network,
    "trees": boosting,
    "forest": forest,
}
QUICK = list(PROBES)[:6]
#: These look up the rows that are most like a new one, and the others learn a rule.
LOCAL = ["nearest neighbours", "sharp RBF SVM"]
LINEAR = ["linear discriminant", "logistic regression"]


def _logs(model: Any, rows: Matrix) -> Floats:
    return np.log(model.predict_proba(rows).astype(np.float64) + _FLOOR)


def _gaussians(trial: Trial, view: Matrix, shrinkages: tuple[float, ...], *, pooled: bool) -> Floats:
    """Log-densities under a Gaussian for each group of each stratum, its covariance shrunk to the identity.

    scikit-learn's discriminant analyses take no weights, and would decompose again for each shrinkage.
    """
    view = view[:, :_MOST_GAUSSIAN_COMPONENTS]
    scores = np.full((len(shrinkages), len(trial.test), trial.n_groups), -np.inf)
    for stratum in np.intersect1d(trial.strata[trial.train], trial.strata[trial.test]):
        within, tested = trial.strata[trial.train] == stratum, trial.strata[trial.test] == stratum
        rows, groups, weights = view[trial.train[within]], trial.groups[within], trial.weights[within]
        means = np.zeros((trial.n_groups, view.shape[1]), dtype=np.float32)
        for group in (present := np.unique(groups)):
            means[group] = np.average(rows[groups == group], axis=0, weights=weights[groups == group])
        for sharing in [present] if pooled else present[:, None]:
            own = np.isin(groups, sharing)
            roots = np.sqrt(weights[own] / weights[own].sum(), dtype=np.float32)[:, None]
            variances, axes = principal_axes(roots * (rows[own] - means[groups[own]]), 1e-6)
            points = view[trial.test[tested]]
            turned = points @ axes
            for group in sharing:
                inside = np.square(turned - means[group] @ axes, dtype=np.float64)
                outside = np.square(points - means[group], dtype=np.float64).sum(axis=1) - inside.sum(axis=1)
                for setting, share in enumerate(shrinkages):
                    shrunk = (1 - share) * variances + share
                    costs = inside @ (1 / shrunk) + outside / share + np.log(shrunk / share).sum()
                    scores[setting, tested, group] = -costs / 2
    return scores


def _kernel_rows(trial: Trial) -> tuple[NDArray[np.intp], Matrix, Matrix]:
    """The places of some training rows, those rows and the test rows, at a total variance of 1."""
    most = _NARROW_KERNEL_ROWS if trial.views.is_narrow else _KERNEL_ROWS
    rows = capped_sample(trial.groups, most, np.random.default_rng(trial.seed))
    train, test = trial.split(trial.views.components / np.sqrt(trial.views.columns.shape[1]))
    return rows, train[rows], test
