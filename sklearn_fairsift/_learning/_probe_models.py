"""The classifiers that try to read the groups from an embedding.

A probe takes one :class:`Split`, and returns scores of shape (test rows, groups) for each of its settings.
The scores are calibrated afterwards, so their scale and offset do not matter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from sklearn.base import ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from .._data import Codes, Floats, Mask, capped_sample, row_slices
from ._probe_views import N_COARSE_BINS, Matrix, Views, quantile_bins, with_strata

#: A covariance takes cubic time in its columns.
MAX_GAUSSIAN_COMPONENTS = 1024
#: This is just enough to invert a covariance of fewer rows than columns.
MIN_SHRINKAGE = 0.001
#: A covariance with many more terms than rows is mostly noise, but its largest differences still tell.
MAX_SHRINKAGE = 0.6
#: A standardised column that is constant in a group is given this variance there.
MIN_VARIANCE = 1e-3
#: A kernel takes cubic time in its rows.
MAX_KERNEL_ROWS = 4000
#: On a narrow embedding the network and the trees, which see all the rows, read more than a kernel does.
MAX_NARROW_KERNEL_ROWS = 1200
#: This ridge is small beside the kernel's values, so the fit comes close to its training rows.
KERNEL_RIDGE = 0.1
#: With a vote that falls with the rank, farther neighbours would add little.
N_NEIGHBORS = 30
#: A linear model on a few columns finds a sparse difference that the noise of the others would bury. How many
#: columns differ is unknown, so each of these counts is tried.
LINEAR_COLUMN_COUNTS = (2, 4, 8, 16, 32, 64)
#: Trees look at every column for each split, so they are given only this many.
N_TREE_COLUMNS = 64
#: Two columns that tell only together show faintly in the first components, which leads the trees to them.
N_TREE_COMPONENTS = 16
#: With half as many bins, the trees miss the edges of a chequerboard.
N_TREE_BINS = 64
#: Boosting grows a tree for each group in each round. With more groups than this, one forest serves them all.
MAX_BOOSTED_GROUPS = 12
#: The trees of a round share this many leaves, which keeps the time about the same for any number of groups.
LEAVES_PER_ROUND = 48
#: Each step of scikit-learn's network has a fixed cost, so it takes a few large ones.
BATCH_SIZE = 256
#: This is added to a probability, so that its logarithm is finite.
MIN_PROBABILITY = 1e-4
#: This is added to a share of a few votes, which is often 0 by chance.
MIN_VOTE_SHARE = 0.02


class Gaussian(NamedTuple):
    mean: Matrix
    covariance: Matrix
    n_rows: int


class KernelRows(NamedTuple):
    """Some training rows and the test rows, at a total variance of 1. The groups have equal weight."""

    train: Matrix
    test: Matrix
    groups: Codes
    weights: Floats
    #: The dot product of each test row with each training row.
    products: Matrix


@dataclass(frozen=True)
class Split:
    """Rows to train on and rows to score, with the statistics that several probes share.

    ``groups`` and ``weights`` are those of the training rows. The groups' codes have no gaps.
    """

    views: Views
    strata: Codes
    train: Codes
    test: Codes
    groups: Codes
    weights: Floats
    seed: int

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def features(self, view: NDArray[np.number]) -> tuple[Matrix, Matrix]:
        """The training rows and the test rows of a view, with each row's stratum appended."""
        view = with_strata(view, self.strata)
        return view[self.train], view[self.test]

    @cached_property
    def memberships(self) -> Matrix:
        """The weight of each training row in each group: (groups, rows)."""
        is_member = self.groups == np.arange(self.n_groups)[:, None]
        return np.where(is_member, self.weights, 0).astype(np.float32)

    @cached_property
    def histograms(self) -> Matrix:
        """Each group's weight in each bin of each column: (bins, groups, columns)."""
        bins = self.views.coarse_bins[self.train]
        return np.stack([self.memberships @ (bins == code) for code in range(N_COARSE_BINS)])

    @cached_property
    def best_columns(self) -> Codes:
        """The columns, in falling order of the chi-squared statistic of their histograms."""
        shares = self.memberships.sum(axis=1, keepdims=True) / self.memberships.sum()
        expected = shares * self.histograms.sum(axis=1, keepdims=True)
        statistics = (np.square(self.histograms - expected) / (expected + 1)).sum(axis=(0, 1))
        return np.argsort(-statistics, kind="stable")

    @cached_property
    def kernel_rows(self) -> KernelRows:
        max_rows = MAX_NARROW_KERNEL_ROWS if self.views.is_narrow else MAX_KERNEL_ROWS
        rows = capped_sample(self.groups, max_rows, np.random.default_rng(self.seed))
        groups = self.groups[rows]
        weights = self.weights[rows] / np.bincount(groups, self.weights[rows])[groups]
        train, test = self.features(self.views.components / np.sqrt(self.views.variances.sum()))
        train = train[rows]
        return KernelRows(train, test, groups, weights / weights.mean(), test @ train.T)


def linear_discriminant(split: Split) -> list[Floats]:
    """Gaussians with one covariance: on all the components, however faint, and on the few best columns."""
    counts = [count for count in LINEAR_COLUMN_COUNTS if count < len(split.best_columns)]
    views = [split.views.whitened, *(split.views.columns[:, split.best_columns[:count]] for count in counts)]
    scores = np.full((len(views), len(split.test), split.n_groups), -np.inf)
    for setting, view in zip(scores, views, strict=True):
        for is_tested, points, gaussians in _gaussians_by_stratum(split, view):
            means = np.column_stack([gaussian.mean for gaussian in gaussians.values()])
            pooled = np.mean([gaussian.covariance for gaussian in gaussians.values()], axis=0)
            factor = _shrunk_cholesky(pooled, MIN_SHRINKAGE, target=1.0)
            coefficients = cho_solve((factor, True), means, check_finite=False)
            intercepts = -(means * coefficients).sum(axis=0) / 2
            setting[np.ix_(is_tested, np.array(list(gaussians)))] = points @ coefficients + intercepts
    return list(scores)


def quadratic_discriminant(split: Split) -> list[Floats]:
    """Gaussians with a covariance for each group.

    It is shrunk toward the covariance of all the rows, which treats faint and strong directions alike, or
    toward independent columns, which discounts the faint ones. The more rows it has for its terms, the less
    it is shrunk.
    """
    targets: list[Matrix | float] = [1.0, 1 / split.views.variances[:MAX_GAUSSIAN_COMPONENTS]]
    scores = np.full((len(targets), len(split.test), split.n_groups), -np.inf)
    for is_tested, points, gaussians in _gaussians_by_stratum(split, split.views.whitened):
        for group, gaussian in gaussians.items():
            centered = points - gaussian.mean
            n_terms = gaussian.covariance.size / 2
            shrinkage = float(np.clip(n_terms / (n_terms + gaussian.n_rows), MIN_SHRINKAGE, MAX_SHRINKAGE))
            for setting, target in zip(scores, targets, strict=True):
                factor = _shrunk_cholesky(gaussian.covariance, shrinkage, target)
                whitened = solve_triangular(factor, centered.T, lower=True, check_finite=False)
                distances = np.square(whitened).sum(axis=0)
                setting[is_tested, group] = -distances / 2 - np.log(factor.diagonal()).sum()
    return list(scores)


def naive_bayes(split: Split) -> list[Floats]:
    """The sum of what single columns say: by their means and variances, and by their histograms.

    Among many columns, the noise in each one's estimates buries a faint difference that they all share. So
    two Gaussians have fewer parameters: one has only each group's means, and one only its overall variance.
    """
    train = split.views.columns[split.train]
    test = split.views.columns[split.test]
    shares = split.memberships / split.memberships.sum(axis=1, keepdims=True)
    means = shares @ train
    mean_squares = shares @ np.square(train)
    variances = np.maximum(mean_squares - np.square(means), MIN_VARIANCE)
    overall_variances = np.maximum(mean_squares.mean(axis=1, keepdims=True), MIN_VARIANCE)
    gaussians = [
        _diagonal_log_densities(test, means, variances),
        _diagonal_log_densities(test, means, np.ones_like(means)),
        _diagonal_log_densities(test, np.zeros_like(means), np.broadcast_to(overall_variances, means.shape)),
    ]

    counts = split.histograms + 1
    log_shares = np.log(counts / counts.sum(axis=0))
    bins = split.views.coarse_bins[split.test]
    categorical = np.sum([(bins == code) @ log_shares[code].T for code in range(N_COARSE_BINS)], axis=0)
    return [*gaussians, categorical]


def logistic_regression(split: Split) -> list[Floats]:
    """A regularised linear model, which holds up where there are about as many columns as rows."""
    train, test = split.features(split.views.components)
    model = LogisticRegression(C=0.1, max_iter=15).fit(train, split.groups, split.weights)
    return [_log_probabilities(model, test)]


def nearest_neighbors(split: Split) -> list[Floats]:
    """Votes of the nearest rows by cosine, which fall slowly with the rank, or fast."""
    rows = split.kernel_rows
    n_neighbors = min(N_NEIGHBORS, len(rows.train))
    distances = rows.products / -np.linalg.norm(rows.train, axis=1).clip(np.finfo(np.float32).tiny)
    nearest = np.argpartition(distances, n_neighbors - 1, axis=1)[:, :n_neighbors]
    order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
    nearest = np.take_along_axis(nearest, order, axis=1)
    scores = []
    for power in (0.5, 2):
        votes = np.zeros((len(nearest), split.n_groups))
        for rank, neighbors in enumerate(nearest.T, start=1):
            votes[np.arange(len(votes)), rows.groups[neighbors]] += rows.weights[neighbors] / rank**power
        scores.append(np.log(votes / votes.sum(axis=1, keepdims=True) + MIN_VOTE_SHARE))
    return scores


def kernel_ridge(split: Split) -> list[Floats]:
    """RBF kernel ridge regression on the groups' indicators, also known as a least-squares SVM.

    Distances are in units of the total variance, which is scikit-learn's ``gamma="scale"``.
    """
    rows = split.kernel_rows
    indicators = np.eye(split.n_groups, dtype=np.float32)[rows.groups] - 1 / split.n_groups
    kernel = _rbf_kernel(rows.train, rows.train, rows.train @ rows.train.T)
    # A heavier row would leave too little ridge to outweigh the rounding of float32.
    kernel[np.diag_indices_from(kernel)] += KERNEL_RIDGE / rows.weights.clip(1e-6, 10)
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = cho_solve(factor, indicators, check_finite=False)
    return [_rbf_kernel(rows.test, rows.train, rows.products.copy()) @ coefficients]


def neural_network(split: Split) -> list[Floats]:
    """A multilayer perceptron. A narrow embedding gets a deeper one, since its steps are cheap."""
    rng = np.random.RandomState(split.seed)
    model = MLPClassifier(alpha=0.05, batch_size=BATCH_SIZE, shuffle=False, random_state=rng)
    if split.views.is_narrow:
        train, test = split.features(split.views.whitened)
        model.set_params(hidden_layer_sizes=(48, 32), learning_rate_init=0.02)
        n_epochs = 30
    else:
        train, test = split.features(split.views.components)
        model.set_params(hidden_layer_sizes=(64,), learning_rate_init=0.01)
        n_epochs = 10
    n_steps = np.clip(n_epochs * len(train) // BATCH_SIZE, 20, 300)
    drawn = rng.choice(len(train), n_steps * BATCH_SIZE, p=split.weights / split.weights.sum())
    batches = drawn.reshape(n_steps, BATCH_SIZE)
    for steps in row_slices(n_steps, BATCH_SIZE * train.shape[1]):
        rows = batches[steps].ravel()
        model.partial_fit(train[rows], split.groups[rows], classes=np.arange(split.n_groups))
    return [_log_probabilities(model, test)]


def trees(split: Split) -> list[Floats]:
    """Boosted trees, or a forest for many groups, on the columns that differ most by group."""
    columns = split.views.columns[:, split.best_columns[:N_TREE_COLUMNS]]
    n_leaves = LEAVES_PER_ROUND // split.n_groups
    if split.views.is_narrow:
        n_rounds = 45 if split.n_groups == 2 else 25  # two groups need only one tree a round
    else:
        columns = np.hstack([columns, split.views.components[:, :N_TREE_COMPONENTS]])
        n_rounds = 30
        # Among many columns, large trees fit the noise before they find an interaction.
        n_leaves = min(n_leaves, max(len(split.train) // 100, 8))
    train, test = split.features(quantile_bins(columns, N_TREE_BINS))
    if split.n_groups > MAX_BOOSTED_GROUPS:
        model = ExtraTreesClassifier(30, min_samples_leaf=max(len(train) // 500, 2), random_state=split.seed)
    else:
        model = HistGradientBoostingClassifier(
            max_iter=n_rounds,
            learning_rate=0.3,
            max_leaf_nodes=n_leaves,
            min_samples_leaf=min(len(train) // 20 + 1, 20),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=split.seed,
        )
    return [_log_probabilities(model.fit(train, split.groups, split.weights), test)]


#: The probes under their names in a report, the quickest first.
PROBES: dict[str, Callable[[Split], list[Floats]]] = {
    "linear discriminant": linear_discriminant,
    "quadratic discriminant": quadratic_discriminant,
    "naive Bayes": naive_bayes,
    "logistic regression": logistic_regression,
    "nearest neighbours": nearest_neighbors,
    "RBF kernel": kernel_ridge,
    "neural network": neural_network,
    "trees": trees,
}
SLOW = ["RBF kernel", "neural network", "trees"]
QUICK = [name for name in PROBES if name not in SLOW]
LINEAR = ["linear discriminant", "logistic regression"]


def _diagonal_log_densities(rows: Matrix, means: Matrix, variances: Matrix) -> Floats:
    """Under each group's Gaussian with independent columns, up to a constant: (rows, groups)."""
    varying = rows @ (means / variances).T - np.square(rows) @ (0.5 / variances).T
    return varying - (np.square(means) / variances + np.log(variances)).sum(axis=1) / 2


def _shrunk_cholesky(covariance: Matrix, share: float, target: Matrix | float) -> Matrix:
    """The lower Cholesky factor of a covariance, moved ``share`` of the way to a diagonal ``target``."""
    shrunk = (1 - share) * covariance
    shrunk[np.diag_indices_from(shrunk)] += share * target
    return cholesky(shrunk.T, lower=True, overwrite_a=True, check_finite=False)


def _gaussians_by_stratum(split: Split, view: Matrix) -> Iterator[tuple[Mask, Matrix, dict[int, Gaussian]]]:
    """For each stratum: which test rows are in it, those rows of the view, and each group's Gaussian.

    scikit-learn's discriminant analyses take no weights, and would find a covariance again for each target.
    """
    view = view[:, :MAX_GAUSSIAN_COMPONENTS]
    train_strata = split.strata[split.train]
    test_strata = split.strata[split.test]
    for stratum in np.intersect1d(train_strata, test_strata):
        gaussians = {}
        for group in np.unique(split.groups[train_strata == stratum]):
            is_own = (train_strata == stratum) & (split.groups == group)
            shares = (split.weights[is_own] / split.weights[is_own].sum()).astype(np.float32)
            rows = view[split.train[is_own]]
            mean = shares @ rows
            rows -= mean
            rows *= np.sqrt(shares)[:, None]
            gaussians[group] = Gaussian(mean, rows.T @ rows, len(rows))
        is_tested = test_strata == stratum
        yield is_tested, view[split.test[is_tested]], gaussians


def _rbf_kernel(left: Matrix, right: Matrix, products: Matrix) -> Matrix:
    """``exp(-|left - right|^2) + 1``, written over ``products``. The 1 gives the model an intercept.

    scikit-learn's kernel would work in float64, and find the products again.
    """
    products -= np.square(left).sum(axis=1, keepdims=True) / 2
    products -= np.square(right).sum(axis=1) / 2
    products *= 2
    np.exp(products, out=products)
    products += 1
    return products


def _log_probabilities(model: ClassifierMixin, rows: Matrix) -> Floats:
    return np.log(model.predict_proba(rows).astype(np.float64) + MIN_PROBABILITY)
