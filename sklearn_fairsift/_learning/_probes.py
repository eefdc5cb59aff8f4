"""How well fresh classifiers read the groups from an embedding, on rows that they did not see.

A :class:`ProbeTask` says which rows train the probes and which test them. :func:`run_probes` and
:func:`best_probe` give balanced accuracies, and :func:`probe_information` gives nats. All three calibrate the
probes' scores on the test rows, with a slope for each setting and a bias for each group, so that a probe is
not charged for being overconfident.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, xlogy
from sklearn.exceptions import ConvergenceWarning

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Cells, Codes, Floats, Sample, capped_sample
from ._folds import deal_folds
from ._probe_models import PROBES, SLOW, Split
from ._probe_views import Matrix, Views

#: A group with fewer rows, in a stratum, cannot be both learnt and tested.
MIN_CELL_ROWS = 12
#: Each probe trains on three quarters of the rows. More folds would add little, and each costs a fit.
N_FOLDS = 4
#: This many standard errors make a 95% margin for the best of the probes.
MARGIN = 2.5
#: This ridge keeps a calibration finite where the scores separate the groups.
CALIBRATION_RIDGE = 1e-5
#: A slow probe is worth its other folds if, on the first, it raises the figure by this factor.
MIN_SLOW_GAIN = 1.03
#: Gaps between a row's scores are cut at twice this quantile. On a one-hot table, a few rows of a rare
#: category would otherwise score a thousand times as far out as the rest, and set the calibration.
GAP_QUANTILE = 0.9


class ProbeResult(NamedTuple):
    """What one probe read on the test rows."""

    name: str
    #: The balanced accuracy.
    accuracy: float
    #: The balanced accuracy above chance.
    advantage: float
    standard_error: float
    #: The calibrated scores of the test rows: (rows, groups).
    scores: Floats


@dataclass(frozen=True)
class ProbeTask:
    """Groups to be told apart within strata, on the ``rows`` of a sample. The codes have no gaps.

    The first ``n_test_folds`` folds are tested, each by probes that were trained on all the other folds.
    """

    rows: Codes
    groups: Codes
    strata: Codes
    weights: Floats
    cv_groups: Codes
    folds: Codes
    n_test_folds: int
    seed: int

    @classmethod
    def from_sample(
        cls,
        sample: Sample,
        strata: Codes,
        rows: Codes,
        rng: np.random.Generator,
        *,
        max_rows: int,
        min_test_rows: int,
    ) -> Self:
        """Cross-validation on at most ``max_rows`` of ``rows``, until ``min_test_rows`` have been tested.

        The largest cells lose rows first, and are weighted up to make good for it.
        """
        cells = Cells.from_codes(strata[rows], sample.groups.codes[rows]).occupied().codes
        totals = np.bincount(cells, sample.row_weights[rows])
        kept = np.sort(capped_sample(cells, max_rows, rng))
        rows = rows[kept]
        cells = cells[kept]
        weights = sample.row_weights[rows]
        weights = weights * totals[cells] / np.bincount(cells, weights)[cells]
        cv_groups = _without_gaps(sample.take(rows).cv_groups)
        return cls(
            rows=rows,
            groups=_without_gaps(sample.groups.codes[rows]),
            strata=_without_gaps(strata[rows]),
            weights=weights / weights.mean(),
            cv_groups=cv_groups,
            folds=deal_folds(cells, cv_groups, N_FOLDS, rng),
            n_test_folds=min(math.ceil(N_FOLDS * min_test_rows / len(rows)), N_FOLDS),
            seed=int(rng.integers(2**31 - 1)),
        )

    @cached_property
    def test(self) -> Codes:
        """The positions, among ``rows``, of those that are tested, fold by fold."""
        return np.concatenate([np.flatnonzero(self.folds == fold) for fold in range(self.n_test_folds)])

    @cached_property
    def test_shares(self) -> Floats:
        """The test rows' weights, which sum to 1."""
        return self.weights[self.test] / self.weights[self.test].sum()

    @cached_property
    def balanced_shares(self) -> Floats:
        """The test rows' shares in a balanced accuracy."""
        return self.balanced_weights(self.test) / len(self.test)

    @property
    def chance(self) -> float:
        """The balanced accuracy of a guess that knows only the stratum."""
        return float(self.cells(self.test, self.balanced_shares).totals().max(axis=1).sum())

    @property
    def error_at_chance(self) -> float:
        """The standard error of a probe that reads nothing, if the rows were independent."""
        return self.standard_error(self.balanced_shares * np.sqrt(self.chance * (1 - self.chance)))

    def standard_error(self, residuals: NDArray[np.number]) -> float:
        """That of a sum of independent residuals, widened because the folds train on one another."""
        correlation = (self.n_test_folds - 1) / (N_FOLDS - 1) / 2
        return float(np.sqrt(residuals @ residuals * (1 + correlation)))

    def cells(self, rows: Codes, weights: Floats | None = None) -> Cells:
        """The cells of some rows, on the grid of all strata and groups."""
        shape = (self.strata.max() + 1, self.groups.max() + 1)
        return Cells(self.strata[rows], self.groups[rows], shape, weights)

    def balanced_weights(self, rows: Codes, min_rows: float = 0) -> Floats:
        """Weights of mean 1 that give the groups of a stratum equal parts of its weight.

        A cell of under ``min_rows`` rows gets less, so that a single row cannot rule a fit.
        """
        strata = self.strata[rows]
        weights = self.weights[rows]
        cells = self.cells(rows).codes
        counts = np.bincount(cells)[cells]
        balanced = weights / np.bincount(cells, weights)[cells] * counts / np.maximum(counts, min_rows)
        balanced *= np.bincount(strata, weights)[strata] / np.bincount(strata, balanced)[strata]
        return balanced / balanced.mean()


def run_probes(task: ProbeTask, Z: Matrix, names: Iterable[str] = PROBES) -> Iterator[ProbeResult]:
    """Each named probe's result. ``Z`` has a row for each of ``task.rows``.

    A probe is trained only when its result is asked for, so a caller may stop early.
    """
    for name, scores in _test_scores(task, Z, names):
        yield _result(task, name, scores)


def best_probe(
    task: ProbeTask, Z: Matrix, names: Iterable[str] = PROBES, *, stop_above: float = 1.0
) -> ProbeResult:
    """The result with the highest accuracy, or the first whose advantage is above ``stop_above``.

    A slow probe goes past the first fold only if it is clearly the best there.
    """
    results = []
    for name, scores in _test_scores(task, Z, names, is_worthwhile=_is_clearly_best):
        results.append(_result(task, name, scores))
        if results[-1].advantage > stop_above:
            break
    return max(results, key=lambda result: result.accuracy)


def probe_information(task: ProbeTask, Z: Matrix) -> float:
    """The log-loss, in nats, that the probes together save on a guess from the stratum alone.

    This is the Barber-Agakov lower bound on I(Z; S | Y). The probes' scores are stacked by one calibration,
    which finds more than the best of them where they read different things.
    """
    stacked = []
    for _, scores in _test_scores(task, Z, PROBES, is_worthwhile=_adds_information):
        if (scores.argmax(axis=1) == task.groups[task.test]).all(axis=1).any():
            # The groups are given away, and no other probe can add to that.
            return _calibrate(task, scores, task.test_shares).log_loss_saved
        stacked.append(scores)
    return _information(task, stacked)


def comparable_rows(sample: Sample, strata: Codes) -> Codes:
    """The rows with a group and a weight, in cells that are large enough to probe against another."""
    is_counted = (strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN) & (sample.row_weights > 0)
    rows = np.flatnonzero(is_counted)
    if len(rows) == 0:
        return rows
    cells = Cells.from_codes(strata[rows], sample.groups.codes[rows])
    is_probed = cells.sizes() >= MIN_CELL_ROWS
    is_probed &= is_probed.sum(axis=1, keepdims=True) > 1
    return rows[is_probed[cells.labels, cells.groups]]


def conditional_entropy(groups: Codes, classes: Codes, weights: Floats | None = None) -> float:
    """H(S | Y) in nats, from the shares in these rows."""
    totals = Cells(classes, groups, (classes.max() + 1, groups.max() + 1), weights).totals()
    return float(np.abs(xlogy(totals, _row_shares(totals)).sum()) / totals.sum())


def _test_scores(
    task: ProbeTask,
    Z: Matrix,
    names: Iterable[str],
    is_worthwhile: Callable[[ProbeTask, Floats, list[Floats]], bool] | None = None,
) -> Iterator[tuple[str, Floats]]:
    """Each probe's name, and its scores for the test rows: (settings, groups, rows).

    A slow probe is left out unless, on the first fold, it ``is_worthwhile`` beside the earlier probes.
    """
    views = Views(Z)
    splits = [_split(task, views, fold) for fold in range(task.n_test_folds)]
    first_fold = replace(task, n_test_folds=1)
    earlier: list[Floats] = []
    for name in names:
        first = _fold_scores(task, name, splits[0])
        may_be_spared = name in SLOW and len(splits) > 1 and len(earlier) > 0
        if may_be_spared and is_worthwhile and not is_worthwhile(first_fold, _clip_gaps(first), earlier):
            continue
        earlier.append(_clip_gaps(first))
        others = [_fold_scores(task, name, split) for split in splits[1:]]
        # A fold that had nothing to learn from gives one setting, which stands for all.
        n_settings = max(len(scores) for scores in [first, *others])
        folds = [np.broadcast_to(scores, (n_settings, *scores.shape[1:])) for scores in [first, *others]]
        yield name, _clip_gaps(np.concatenate(folds, axis=2))


def _split(task: ProbeTask, views: Views, fold: int) -> Split:
    train = np.flatnonzero(task.folds != fold)
    return Split(
        views=views,
        strata=task.strata,
        train=train,
        test=np.flatnonzero(task.folds == fold),
        groups=_without_gaps(task.groups[train]),
        weights=task.balanced_weights(train, min_rows=MIN_CELL_ROWS / 2),
        seed=task.seed,
    )


def _fold_scores(task: ProbeTask, name: str, split: Split) -> Floats:
    """One probe's scores on one fold. A group that it was not trained on gets minus infinity."""
    shape = (task.groups.max() + 1, len(split.test))
    if split.views.is_constant or split.n_groups < 2:
        return np.zeros((1, *shape))
    with warnings.catch_warnings():
        # Neither matters: a stopped probe is still a probe, and the groups were checked to be groups.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        settings = np.array(PROBES[name](split))
    scores = np.full((len(settings), *shape), -np.inf)
    scores[:, np.unique(task.groups[split.train])] = settings.transpose(0, 2, 1)
    return scores


def _clip_gaps(scores: Floats) -> Floats:
    """The scores less each row's highest, with those that are far behind it drawn in."""
    highest = scores.max(axis=1, keepdims=True)
    gaps = np.where(np.isfinite(highest), highest, 0) - scores
    for setting in gaps:
        behind = setting[np.isfinite(setting) & (setting > 0)]
        limit = 2 * np.quantile(behind, GAP_QUANTILE) if len(behind) else 0
        np.minimum(setting, limit, out=setting)
    return -gaps


class _Calibration(NamedTuple):
    slopes: Floats
    #: What the scores add to the log-probabilities that the stratum alone gives: (groups, rows).
    logits: Floats
    predicted: Codes
    log_loss_saved: float


def _calibrate(task: ProbeTask, scores: Floats, weights: Floats) -> _Calibration:
    """Fit ``softmax(log P(group | stratum) + slopes @ scores + biases)`` to the test rows' groups.

    ``weights`` sum to 1. No slope is negative: cross-validated scores of noise lean against the truth.
    """
    strata = task.strata[task.test]
    truth = (task.groups[task.test], np.arange(len(strata)))
    with np.errstate(divide="ignore"):
        prior = np.log(_row_shares(task.cells(task.test, weights).totals()))[strata].T
    scores = _center_and_scale(scores, strata, weights)
    n_settings, n_groups, _ = scores.shape

    def logits_at(coefficients: Floats) -> Floats:
        return np.tensordot(coefficients[:n_settings], scores, axes=1) + coefficients[n_settings:, None]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        logs = log_softmax(prior + logits_at(coefficients), axis=0)
        residuals = np.exp(logs) * weights
        residuals[truth] -= weights
        gradient = np.concatenate([np.tensordot(scores, residuals), residuals.sum(axis=1)])
        penalty = CALIBRATION_RIDGE * coefficients
        return penalty @ coefficients / 2 - weights @ logs[truth], gradient + penalty

    bounds = [(0, None)] * n_settings + [(None, None)] * n_groups
    start = np.zeros(n_settings + n_groups)
    coefficients = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x
    logits = logits_at(coefficients)
    logs = log_softmax(prior + logits, axis=0)
    saved = float(weights @ (logs[truth] - prior[truth]))
    return _Calibration(coefficients[:n_settings], logits, logs.argmax(axis=0), saved)


def _center_and_scale(scores: Floats, strata: Codes, weights: Floats) -> Floats:
    """Each setting's scores at mean 0 in each stratum and each row, and at variance 1."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    shares = _row_shares(np.where(strata == np.arange(strata.max() + 1)[:, None], weights, 0))
    scores -= (scores @ shares.T)[:, :, strata]
    spreads = scores.std(axis=(1, 2), keepdims=True)
    return scores / np.where(spreads > 0, spreads, 1)


def _result(task: ProbeTask, name: str, scores: Floats) -> ProbeResult:
    calibration = _calibrate(task, scores, task.balanced_shares)
    is_right = calibration.predicted == task.groups[task.test]
    accuracy = float(task.balanced_shares @ is_right)
    residuals = np.bincount(task.cv_groups[task.test], task.balanced_shares * (is_right - accuracy))
    error = task.standard_error(residuals)
    return ProbeResult(name, accuracy, accuracy - task.chance, error, calibration.logits.T)


def _information(task: ProbeTask, stacked: list[Floats]) -> float:
    calibration = _calibrate(task, np.concatenate(stacked), task.test_shares)
    if not calibration.slopes.any():
        return 0.0
    # Akaike's correction: a slope that is fitted on n rows saves 1 / n more on them than on new rows.
    effective_size = 1 / np.square(np.bincount(task.cv_groups[task.test], task.test_shares)).sum()
    optimism = np.count_nonzero(calibration.slopes) / effective_size
    return max(float(calibration.log_loss_saved - optimism), 0.0)


def _is_clearly_best(task: ProbeTask, scores: Floats, earlier: list[Floats]) -> bool:
    own, *others = (_result(task, "", each).advantage for each in [scores, *earlier])
    return own > MIN_SLOW_GAIN * max(others)


def _adds_information(task: ProbeTask, scores: Floats, earlier: list[Floats]) -> bool:
    return _information(task, [*earlier, scores]) > MIN_SLOW_GAIN * _information(task, earlier)


def _row_shares(totals: Floats) -> Floats:
    return totals / totals.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)


def _without_gaps(codes: Codes) -> Codes:
    return np.unique(codes, return_inverse=True)[1]
