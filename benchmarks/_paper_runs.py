"""Fitting and measuring one configuration for each seed, at most once."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _protocols import leakage
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairsift.exceptions import CollapseWarning
from sklearn_fairsift.metrics import max_equalized_odds_difference, mutual_information

SEEDS = (0, 1, 2)
#: The most training rows, and the most test rows, that the probes see.
_PROBED_ROWS = 40_000
_INFORMATION_ROWS = 6_000


class Run(NamedTuple):
    """``embedding`` covers every row of the task; the three arrays after it, the test rows."""

    model: Any
    embedding: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray
    information: float
    leakage: float
    is_fold: bool


class Study:
    """A task with a split for each seed."""

    def __init__(self, task):
        self.task, self.groups, self.done = task, task.groups, {}
        self.is_folded = len(task.tested) == len(task.y)

    def sift(self, make, **params):
        """The runs of ``make(**params)``."""
        estimator = make(sensitive_columns=self.task.sensitive, **params)
        key = repr(sorted(estimator.get_params().items()))
        if key not in self.done:
            self.done[key] = [self._sift(estimator, seed) for seed in SEEDS]
        return self.done[key]

    def erase(self, runs, eraser):
        """The runs after ``eraser`` has edited their embeddings, each with a new linear head."""
        return [self._erase(run.embedding, eraser, seed) for seed, run in zip(SEEDS, runs, strict=True)]

    def pooled_rates(self, runs):
        """Each group's true and false positive rates over all the runs' test rows."""
        names = self.task.X[self.task.sensitive].astype(str).agg(" ".join, axis=1).to_numpy()
        y, predicted, _ = _pooled(runs)
        rates = pd.crosstab(names[self.task.tested], y, predicted, aggfunc="mean")
        return rates.rename(columns={1: "TPR", 0: "FPR"})

    def _sift(self, estimator, seed):
        X, y, (train, test) = self.task.X, self.task.y, self.task.splits[seed]
        model = _fit(estimator, seed, X.iloc[train], y[train])
        return self._measure(model, model.transform(X), model.predict(X.iloc[test]), seed)

    def _erase(self, embedding, eraser, seed):
        y, (train, test) = self.task.y, self.task.splits[seed]
        sensitive = self.task.X[self.task.sensitive].iloc[train]
        eraser = _fit(eraser, seed, embedding[train], y[train], sensitive_features=sensitive)
        edited = eraser.transform(embedding)
        head = make_pipeline(StandardScaler(), LogisticRegression()).fit(edited[train], y[train])
        return self._measure(eraser, edited, head.predict(edited[test]), seed)

    def _measure(self, model, embedding, predicted, seed):
        y, groups, (train, test) = self.task.y, self.groups, self.task.splits[seed]
        information = mutual_information(
            embedding[test], groups[test], max_samples=_INFORMATION_ROWS, random_state=seed
        )
        rng = np.random.default_rng(seed)
        probed = [rng.permutation(rows)[:_PROBED_ROWS] for rows in (train, test)]
        leaked = leakage(embedding, groups, y, *probed) if np.ptp(embedding, axis=0).any() else 0.0
        return Run(model, embedding, y[test], predicted, groups[test], information, leaked, self.is_folded)


def summary(runs):
    """Means over the seeds, with the gap's range. Folds also give one gap over all their predictions."""
    gaps = [_gap(run.y, run.predicted, run.groups) for run in runs]
    return {
        "Accuracy": np.mean([np.mean(run.predicted == run.y) for run in runs]),
        "Gap (range)": f"{np.mean(gaps):.3f} ({min(gaps):.2f}-{max(gaps):.2f})",
        **({"Pooled gap": _gap(*_pooled(runs))} if runs[0].is_fold else {}),
        "MI": np.mean([run.information for run in runs]),
        "Leakage": np.mean([run.leakage for run in runs]),
    }


def _fit(estimator, seed, X, y, **groups):
    """Some of these variants are expected to collapse, which their accuracy shows."""
    with warnings.catch_warnings(action="ignore", category=CollapseWarning):
        return clone(estimator).set_params(random_state=seed).fit(X, y, **groups)


def _gap(y, predicted, groups):
    return max_equalized_odds_difference(y, predicted, sensitive_features=groups)


def _pooled(runs):
    return [np.concatenate([getattr(run, name) for run in runs]) for name in ("y", "predicted", "groups")]
