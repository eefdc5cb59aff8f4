"""How well fresh classifiers read the groups from an embedding, on rows that they did not see."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Cells, Codes, Floats, Sample, capped_sample
from ._calibration import calibrated_logs, fit_log_calibration
from ._folds import deal_folds
from ._probe_models import PROBES, QUICK, Trial
from ._probe_views import Views

#: A group with fewer rows, in a stratum, cannot be both learnt and tested.
LEAST_CELL_ROWS = 12
#: Standard errors that make a 95% margin for the best of the probes.
MARGIN = 2.5
#: The steepest slope of a calibration, on scores of unit spread.
_STEEPEST = 50.0
#: With less than this left to read, in nats, the groups are given away and no other probe is tried.
_GIVEN_AWAY = 5e-3


class Reading(NamedTuple):
    """A probe's balanced accuracy, its standard error, and its scores for the tested rows."""

    probe: str
    accuracy: float
    error: float
    scores: Floats


@dataclass(frozen=True)
class ProbeTask:
    """Groups to be told apart within strata, both as codes without gaps, on the ``rows`` of a sample.

    A row is scored by probes that were trained on the other ``folds``. Only the first ``n_tested`` are.
    """

    rows: Codes
    groups: Codes
    strata: Codes
    weights: Floats
    units: Codes
    folds: Codes
    n_tested: int
    seed: int

    @classmethod
    def of(
        cls, sample: Sample, strata: Codes, rows: Codes, rng: np.random.Generator, *, most: int, enough: int
    ) -> Self:
        """The task on at most ``most`` of ``rows``. Folds are scored until ``enough`` rows have been.

        The largest cells are sampled first, and weighted up to make good for it.
        """
        weights = sample.row_weights
        cells = Cells.from_codes(strata[rows], sample.groups.codes[rows]).occupied().codes
        totals, chosen = np.bincount(cells, weights[rows]), np.sort(capped_sample(cells, most, rng))
        rows, cells = rows[chosen], cells[chosen]
        weights = weights[rows] * totals[cells] / np.bincount(cells, weights[rows])[cells]
        units = sample.take(rows).cv_groups
        groups, strata, units = (
            np.unique(codes, return_inverse=True)[1]
            for codes in (sample.groups.codes[rows], strata[rows], units)
        )
        n_folds = 5 if len(rows) < 1000 else 4
        folds, n_tested = deal_folds(cells, units, n_folds, rng), -(-n_folds * enough // len(rows))
        seed = int(rng.integers(2**31 - 1))
        return cls(rows, groups, strata, weights / weights.mean(), units, folds, min(n_tested, n_folds), seed)

    @cached_property
    def tested(self) -> NDArray[np.bool_]:
        return self.folds < self.n_tested

    @property
    def chance(self) -> float:
        """The balanced accuracy of a guess that knows only the stratum."""
        totals = self._totals(self.tested, self._balanced(self.tested))
        return float(totals.max(axis=1).sum() / totals.sum())

    @property
    def error_at_chance(self) -> float:
        """The standard error of a probe that reads nothing, if the rows were independent."""
        weights = self._balanced(self.tested) / self.tested.sum()
        return self._error(weights * np.sqrt(self.chance * (1 - self.chance)))

    def accuracy(self, scores: Floats) -> tuple[float, float]:
        """The balanced accuracy of the tested rows' scores, and its standard error."""
        weights = self._balanced(self.tested) / self.tested.sum()
        is_right = self._calibrated(scores, weights)[0].argmax(axis=0) == self.groups[self.tested]
        accuracy = float(weights @ is_right)
        return accuracy, self._error(np.bincount(self.units[self.tested], weights * (is_right - accuracy)))

    def saving(self, scores: Floats) -> float:
        """The log-loss, in nats, that the tested rows' scores save on a guess from the stratum alone."""
        weights = self.weights[self.tested] / self.weights[self.tested].sum()
        logs, prior = self._calibrated(scores, weights)
        truth = self.groups[self.tested], np.arange(len(weights))
        return float(weights @ (logs[truth] - prior[truth]))

    def attempt(self, probe: str, views: Views, fold: int) -> list[Floats]:
        """For each of the probe's settings, its scores for the rows of one fold: (rows, groups)."""
        train, test = np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)
        known, groups = np.unique(self.groups[train], return_inverse=True)
        if views.is_constant or len(known) < 2:
            return [np.zeros((len(test), self.groups.max() + 1))]
        weights = self._balanced(self.folds != fold, least=LEAST_CELL_ROWS / 2)
        with warnings.catch_warnings():
            # Neither matters: a stopped probe is still a probe, and the groups were checked to be groups.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            found = list(PROBES[probe](Trial(views, self.strata, train, test, groups, weights, self.seed)))
        scores = np.full((len(found), len(test), self.groups.max() + 1), -np.inf)
        scores[..., known] = np.reshape(found, (len(found), len(test), len(known)))
        return list(scores)

    def _error(self, sums: NDArray[Any]) -> float:
        """From independent sums of residuals. Folds train on one another, so their errors are correlated."""
        return float(np.sqrt(sums @ sums * (1 + (self.n_tested - 1) / self.folds.max() / 2)))

    def _calibrated(self, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The log-probabilities of the groups, (groups, rows), and those that the stratum alone gives.

        With a slope of 0 they are the same, so a probe is not charged for being too sure or off its centre.
        """
        strata, totals = self.strata[self.tested], self._totals(self.tested, weights)
        shares = totals / totals.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        prior = np.log(shares, out=np.full(shares.shape, -np.inf), where=shares > 0)[strata].T
        means = Cells(strata, 0 * strata, (len(totals), 1), weights).totals(scores)[:, 0]
        logs = (scores - means[strata] / totals.sum(axis=1)[strata, None]).T
        logs = (logs - logs.mean(axis=0)) / ((logs - logs.mean(axis=0)).std() or 1)
        observed = self.groups[self.tested] == np.arange(len(logs))[:, None]
        coefficients = fit_log_calibration(logs, observed, weights, prior=prior, slopes=(0, _STEEPEST))
        return calibrated_logs(logs, coefficients, prior), prior

    def _totals(self, rows: NDArray[np.bool_], weights: Floats) -> Floats:
        shape = self.strata.max() + 1, self.groups.max() + 1
        return Cells(self.strata[rows], self.groups[rows], shape, weights).totals()

    def _balanced(self, rows: NDArray[np.bool_], least: float = 0) -> Floats:
        """Weights of mean 1 that give the groups of a stratum equal parts of its weight.

        A cell of under ``least`` rows gets less, so that a single row cannot rule a fit.
        """
        strata, cells, weights = self.strata[rows], (self.strata[rows], self.groups[rows]), self.weights[rows]
        counts = self._totals(rows, np.ones(len(weights)))[cells]
        parts = weights / self._totals(rows, weights)[cells] * counts / np.maximum(counts, least)
        parts *= np.bincount(strata, weights)[strata] / np.bincount(strata, parts)[strata]
        return parts / parts.mean()


class Probes:
    """The probes, set to one task on one embedding, which has a row for each of the task's."""

    def __init__(self, task: ProbeTask, Z: NDArray[Any]) -> None:
        self.task, self.views = task, Views(Z)
        self._attempts: dict[tuple[str, int], list[Floats]] = {}

    def readings(self, probes: Iterable[str] = PROBES) -> Iterator[Reading]:
        """Each probe's reading, at its best setting."""
        for probe in probes:
            settings = self._scores(self.task, probe)
            if found := [Reading(probe, *self.task.accuracy(scores), scores) for scores in settings]:
                yield max(found, key=lambda reading: reading.accuracy)

    def best(self, enough: float = 1.0, probes: Iterable[str] = PROBES) -> Reading:
        """The best reading, or else the first that is above ``enough``."""
        found = []
        for reading in self.readings(self._contenders(probes, lambda task, scores: task.accuracy(scores)[0])):
            found.append(reading)
            if reading.accuracy > enough:
                break
        return max(found, key=lambda reading: reading.accuracy)

    def information(self) -> float:
        """The most log-loss, in nats, that any probe saves on a guess from the stratum alone."""
        task, savings = self.task, [0.0]
        groups, strata, weights = (
            task.groups[task.tested],
            task.strata[task.tested],
            task.weights[task.tested],
        )
        for probe in self._contenders(PROBES, ProbeTask.saving):
            savings += map(task.saving, self._scores(task, probe))
            if max(savings) > conditional_entropy(groups, strata, weights) - _GIVEN_AWAY:
                return max(savings)
        # This takes back what choosing the best of them gains by luck.
        size = 1 / np.square(np.bincount(task.units[task.tested], weights / weights.sum())).sum()
        return max(max(savings) - float(np.log(len(savings)) / (2 * size)), 0.0)

    def _contenders(
        self, probes: Iterable[str], measure: Callable[[ProbeTask, Floats], float]
    ) -> Iterator[str]:
        """The probes, less the slow ones that do not take the lead on the first fold."""
        heat, lead = replace(self.task, n_tested=1), -np.inf
        for probe in probes:
            result = max((measure(heat, scores) for scores in self._scores(heat, probe)), default=-np.inf)
            if probe in QUICK or result > lead:
                yield probe
            lead = max(lead, result)

    def _scores(self, task: ProbeTask, probe: str) -> list[Floats]:
        """For each of the probe's settings, the tested rows' scores. The likeliest group has 0."""
        for fold in range(task.n_tested):
            if (probe, fold) not in self._attempts:
                self._attempts[probe, fold] = task.attempt(probe, self.views, fold)
        places = np.argsort(np.argsort(task.folds[task.tested], kind="stable"))
        by_setting = zip(*(self._attempts[probe, fold] for fold in range(task.n_tested)), strict=False)
        return [_bounded(np.vstack(parts)[places]) for parts in by_setting]


def comparable_rows(sample: Sample, strata: Codes, least: int = LEAST_CELL_ROWS) -> Codes:
    """The rows that count, in cells that have ``least`` of them and another such cell in their stratum."""
    counts = (strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN)
    rows = np.flatnonzero(counts & (sample.row_weights > 0))
    if len(rows) == 0:
        return rows
    cells = Cells.from_codes(strata[rows], sample.groups.codes[rows])
    is_probed = cells.sizes() >= least
    is_probed &= is_probed.sum(axis=1, keepdims=True) > 1
    return rows[is_probed[cells.labels, cells.groups]]


def conditional_entropy(groups: Codes, classes: Codes, weights: Floats | None = None) -> float:
    """H(S | Y) in nats, from the shares in these rows."""
    totals = Cells(classes, groups, (classes.max() + 1, groups.max() + 1), weights).totals()
    shares = totals / totals.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return float(np.abs(xlogy(totals, shares).sum()) / totals.sum())


def _bounded(scores: Floats) -> Floats:
    """The scores less each row's highest, with the few far behind it drawn in, which would set the scale."""
    is_scored = np.isfinite(scores)
    best = np.where(is_scored.any(axis=1), scores.max(axis=1), 0)
    gaps = best[:, None] - scores
    behind = gaps[is_scored & (gaps > 0)]
    return -np.minimum(gaps, 2 * np.quantile(behind, 0.9) if len(behind) else 0)
