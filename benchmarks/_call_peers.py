"""The peers of every_call.py, each behind ``fit(X, y, groups)`` and the methods that are timed."""

import math

import numpy as np
import pandas as pd
import torch
from concept_erasure import LeaceFitter
from equipy.fairness import FairWasserstein
from fairlearn import metrics
from fairlearn.adversarial import AdversarialFairnessClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from oxonfair import DataDict, FairPredictor, group_metrics
from scipy.stats import permutation_test
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, precision_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

ADVERSARIAL_STEPS = 1000
ADVERSARIAL_BATCH_ROWS = 512


def classifier(is_wide, n_trees=100):
    if is_wide:
        return LogisticRegression(C=0.01)  # about C=10 on embeddings of unit length
    return LGBMClassifier(n_estimators=n_trees, n_jobs=1, verbose=-1)


def regressor(is_wide):
    return Ridge() if is_wide else LGBMRegressor(n_jobs=1, verbose=-1)


def table_encoder():
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    return make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")), remainder=StandardScaler()
    )


def _thirds(n_rows):
    """Two thirds of the rows, for the models, and the rest, for the post-processing."""
    return train_test_split(np.arange(n_rows), test_size=1 / 3, random_state=0)


class OxonFair:
    def __init__(self, is_wide):
        self.is_wide = is_wide

    def fit(self, X, y, groups):
        train, rest = _thirds(len(y))
        model = classifier(self.is_wide).fit(X.iloc[train], y[train])
        group_model = classifier(self.is_wide, n_trees=40).fit(X.iloc[train], groups[train])
        validation = DataDict(y[rest], X.iloc[rest], groups[rest])
        self.fair = FairPredictor(model, validation, inferred_groups=group_model)
        self.set_tolerance(0.03)

    def set_tolerance(self, tolerance):
        self.fair.fit(group_metrics.accuracy, group_metrics.equalized_odds_max, tolerance)

    def predict(self, X):
        return self.fair.predict(DataDict(np.zeros(len(X)), X))

    def predict_proba(self, X):
        return self.fair.predict_proba(DataDict(np.zeros(len(X)), X))


class EquiPy:
    def __init__(self, estimator):
        self.model = clone(estimator)

    def fit(self, X, y, groups):
        train, rest = _thirds(len(y))
        self.model.fit(X.iloc[train], y[train])
        self.fair = FairWasserstein(sigma=1e-4)
        self.fair.fit(self._scores(X.iloc[rest]), pd.DataFrame({"group": groups[rest]}))

    def predict(self, X, groups):
        return self.fair.transform(self._scores(X), pd.DataFrame({"group": groups}))

    def _scores(self, X):
        return self.model.predict_proba(X)[:, 1] if is_classifier(self.model) else self.model.predict(X)


class Adversarial:
    """fairlearn's adversarial classifier, with the networks and the steps that it has in front.py."""

    def fit(self, X, y, groups):
        self.encoder = table_encoder()
        self.model = AdversarialFairnessClassifier(
            backend="torch",
            predictor_model=[64, torch.nn.ReLU()],
            adversary_model=[16, torch.nn.ReLU()],
            constraints="equalized_odds",
            batch_size=ADVERSARIAL_BATCH_ROWS,
            epochs=math.ceil(ADVERSARIAL_STEPS / math.ceil(len(X) / ADVERSARIAL_BATCH_ROWS)),
            shuffle=True,
            random_state=0,
        )
        self.model.fit(self.encoder.fit_transform(X), y, sensitive_features=groups)

    def predict(self, X):
        return self.model.predict(self.encoder.transform(X))


class Leace:
    def fit(self, X, groups, batches=(slice(None),)):
        fitter = LeaceFitter(X.shape[1], 2, dtype=torch.float32)
        for rows in batches:
            fitter.update(torch.from_numpy(X[rows]), torch.eye(2)[groups[rows]])
        self.eraser = fitter.eraser

    def transform(self, X):
        return self.eraser(torch.from_numpy(X)).numpy()


def metric_frame(y, predicted, groups):
    """Five rates by group, with their gaps and without intervals."""
    rates = {
        "accuracy": accuracy_score,
        "precision": precision_score,
        "selection": metrics.selection_rate,
        "true positive": metrics.true_positive_rate,
        "false positive": metrics.false_positive_rate,
    }
    frame = metrics.MetricFrame(metrics=rates, y_true=y, y_pred=predicted, sensitive_features=groups)
    return frame.difference()


def gaps_by_column(y, predicted, X, groups):
    """The gap in the true positive rate within each column's categories or quartiles, with no test."""
    gaps = {}
    for name, column in X.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        levels = pd.qcut(column, 4, labels=False, duplicates="drop") if is_number else column.cat.codes
        gaps[name] = metrics.MetricFrame(
            metrics=metrics.true_positive_rate,
            y_true=y,
            y_pred=predicted,
            sensitive_features=groups,
            control_features=levels.rename("level"),
        ).difference()
    return gaps


def probe_losses(Z, groups):
    """The held-out log-loss of a linear probe and of a network."""
    train, test = _thirds(len(Z))
    probes = [LogisticRegression(), MLPClassifier(early_stopping=True, random_state=0)]
    return [
        log_loss(groups[test], probe.fit(Z[train], groups[train]).predict_proba(Z[test])) for probe in probes
    ]


def scipy_weat(X, Y, A, B):
    def association(W):
        return cosine_similarity(W, A).mean(axis=1) - cosine_similarity(W, B).mean(axis=1)

    def statistic(x, y, axis):
        return x.sum(axis) - y.sum(axis)

    samples = (association(X), association(Y))
    return permutation_test(samples, statistic, vectorized=True, alternative="greater", random_state=0)
