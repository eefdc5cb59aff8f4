"""Mutual information as the log-loss that fresh classifiers save."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from .._stopping import Stopper
from ._probe_data import LEAST_GAIN, NARROW, Fold, ProbeData, conditional_entropy, draw, group_contrast

#: Yields ever more flexible fitted classifiers, given features, groups, the fold and a seed.
Probe = Callable[[NDArray[Any], NDArray[np.intp], Fold, int], Iterator[Any]]

_MOST_BOOSTED_GROUPS = 12  # boosting grows a tree for each group in each round
#: The lowest probability, which keeps a log-loss finite.
_FLOOR = 1e-7
#: At this log-loss the groups are given away, and no other probe can do better.
_GIVEN_AWAY = 1e-3


def probed_information(data: ProbeData, rng: np.random.Generator) -> float:
    """H(S | Y) less the lowest cross-fitted log-loss of any probe."""
    trials: list[tuple[Probe, NDArray[Any], int]] = [(_linear, view, 2) for view in data.views]
    trials += [(_trees, np.hstack([data.scaled, data.whitened[:, : NARROW // 2]]), 2)]
    trials += [(_network, view, 7) for view in data.views]
    losses = []
    for probe, view, patience in trials:
        features = data.with_classes(view)
        scores = np.empty((len(features), data.n_groups))
        for fold in data.folds:
            seen = _screen(features, view.shape[1], data.groups, fold) if probe is _trees else features
            scores[fold.test] = _held_out_scores(probe, seen, data, fold, patience, draw(rng))
        losses.append(_calibrated_loss(scores, data))
        if losses[-1] < _GIVEN_AWAY:
            break
    return conditional_entropy(data.groups, data.classes) - min(losses)


def _linear(X: NDArray[Any], groups: NDArray[np.intp], fold: Fold, seed: int) -> Iterator[Any]:
    model = LogisticRegression(warm_start=True, max_iter=50)
    for C in (1e-3, 1e-2, 1e-1, 1, 100):
        yield model.set_params(C=C).fit(X[fold.train], groups[fold.train])


def _network(X: NDArray[Any], groups: NDArray[np.intp], fold: Fold, seed: int) -> Iterator[Any]:
    rng, known = np.random.RandomState(seed), np.unique(groups[fold.train])
    rate = 0.01 if X.shape[1] <= 2 * NARROW else 0.003
    model = MLPClassifier((64,), alpha=0.05, batch_size=128, learning_rate_init=rate, random_state=rng)
    for _ in range(60):
        rows = rng.choice(fold.train, 128 * np.clip(len(fold.train) // 128, 8, 40))
        yield model.partial_fit(X[rows], groups[rows], classes=known)


def _trees(X: NDArray[Any], groups: NDArray[np.intp], fold: Fold, seed: int) -> Iterator[Any]:
    leaf = int(np.clip(len(fold.train) // 20, 1, 20))
    if groups.max() >= _MOST_BOOSTED_GROUPS:
        forest = ExtraTreesClassifier(
            30, min_samples_leaf=min(leaf, 5), max_leaf_nodes=512, max_features=0.5, random_state=seed
        )
        yield forest.fit(X[fold.train], groups[fold.train])
        return
    boosted = HistGradientBoostingClassifier(
        max_iter=60,
        learning_rate=0.2,
        max_leaf_nodes=16,
        min_samples_leaf=leaf,
        l2_regularization=1.0,
        early_stopping=True,
        n_iter_no_change=4,
        tol=LEAST_GAIN,
        random_state=seed,
    )
    yield boosted.fit(X[fold.train], groups[fold.train], X_val=X[fold.stop], y_val=groups[fold.stop])


def _screen(X: NDArray[Any], width: int, groups: NDArray[np.intp], fold: Fold) -> NDArray[Any]:
    """Of the first ``width`` columns, those whose mean or size differs most by group; and all the rest."""
    if width <= 2 * NARROW:
        return X
    return np.delete(
        X, np.argsort(group_contrast(X[fold.train, :width], groups[fold.train]))[: -2 * NARROW], axis=1
    )


def _held_out_scores(
    probe: Probe, X: NDArray[Any], data: ProbeData, fold: Fold, patience: int, seed: int
) -> NDArray[np.float64]:
    """Log-probabilities on the fold's test rows, from the stage that does best on its stopping rows."""
    groups, known = data.groups, np.unique(data.groups[fold.train])
    fold = fold._replace(stop=fold.stop[np.isin(groups[fold.stop], known)])
    scores = np.full((len(fold.test), data.n_groups), np.log(_FLOOR))
    if len(known) < 2 or len(fold.stop) == 0:
        return scores
    truth = (np.arange(len(fold.stop)), np.searchsorted(known, groups[fold.stop]))
    stopper = Stopper(patience, LEAST_GAIN)
    with warnings.catch_warnings():
        # Neither matters: any fitted probe gives a lower bound, and the groups were checked to be groups.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        for model in probe(X, groups, fold, seed):
            loss = -np.log(model.predict_proba(X[fold.stop])[truth] + _FLOOR).mean()
            if stopper.is_best(loss):
                scores[:, known] = np.log(model.predict_proba(X[fold.test]) + _FLOOR)
            if stopper.exhausted or loss < _GIVEN_AWAY:
                break
    return scores


def _calibrated_loss(scores: NDArray[np.float64], data: ProbeData) -> float:
    """The log-loss of ``softmax(offset[class] + slope * scores)`` at the best offsets and slope.

    With a slope of 0 that is H(S | Y) exactly, so a probe is credited with one fitted number more than the
    baseline has, and is not charged for being too sure or for misjudging the groups' shares.
    """
    groups, classes, n_rows = data.groups, data.classes, len(scores)
    counts = data.cells.sizes()
    members = (classes == np.arange(len(counts))[:, None]).astype(np.float64)
    scores = scores - scores.mean(axis=1, keepdims=True)
    scores -= (members @ scores / counts.sum(axis=1, keepdims=True))[classes]
    scores /= max(scores.std(), _FLOOR)
    start = np.log(counts, out=np.full(counts.shape, -np.inf), where=counts > 0)
    step = np.sqrt(n_rows / np.maximum(counts, 1))  # puts rare and common cells on one scale for the solver
    truth = (np.arange(n_rows), groups)

    def loss_and_gradient(x: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        offsets = start + step * x[1:].reshape(counts.shape)
        log_shares = special.log_softmax(offsets[classes] + x[0] * scores, axis=1)
        errors = np.exp(log_shares)
        errors[truth] -= 1
        gradient = np.append(np.vdot(errors, scores), step * (members @ errors))
        return -log_shares[truth].mean(), gradient / n_rows

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(1 + counts.size),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] + [(None, None)] * counts.size,
        options={"maxiter": 30, "ftol": 1e-6},
    )
    return float(result.fun)
