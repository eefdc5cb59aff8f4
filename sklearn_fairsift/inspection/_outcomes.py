"""A model's decisions, tallied by group."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from .._criteria import EQUALIZED_ODDS
from .._data import SMALL_CELL, Cells, Groups, encode_outcomes
from .._validation import listing
from ..metrics._disparity import checked_gap
from ..metrics._embedding import layers_of, predict_with_groups
from ..metrics._probe_data import draw
from ..metrics._rates import group_rates
from ._uncertainty import observed_gap, rate_limits


def predict_labels(estimator: Any, X: Any, sensitive_features: Any, rng: np.random.Generator) -> Any:
    """``predict``, given the groups and a seed if it asks for them, as fairlearn's models do."""
    if not hasattr(estimator, "predict") or (
        isinstance(estimator, BaseEstimator) and is_regressor(estimator)
    ):
        raise TypeError(
            f"estimator must be a fitted classifier; got a {type(estimator).__name__}. Put a transformer in "
            "a Pipeline with a classifier, or measure its output with metrics.mutual_information."
        )
    return predict_with_groups(estimator, X, sensitive_features, draw(rng))


def threshold_of(estimator: Any) -> float | None:
    """The threshold that the model was given or tuned to, through any searches and Pipelines."""
    layers = layers_of(estimator)
    for layer in layers:
        if isinstance(layer, TunedThresholdClassifierCV):
            return float(layer.best_threshold_)
        if isinstance(layer, FixedThresholdClassifier):
            on_probability = layer.response_method != "decision_function" and hasattr(layer, "predict_proba")
            return (0.5 if on_probability else 0.0) if layer.threshold == "auto" else float(layer.threshold)
    return threshold_of(layers[-1][-1]) if isinstance(layers[-1], Pipeline) else None


class Outcomes:
    """Labels and predictions as codes, and the rates that enter the gap.

    ``rates`` and ``sizes`` have a column for each group and a row for each ``(kind, class)`` in ``kinds``.
    Two classes mirror each other, so only the positive one has rows. ``shown`` is the class to show first:
    the positive one or, among more than two, the one that sets the gap.
    """

    def __init__(self, y_true: Any, y_pred: Any, groups: Groups, pos_label: Any, min_cell_size: int) -> None:
        self.true, self.predicted, self.classes = encode_outcomes(y_true, y_pred)
        if pos_label is not None and pos_label not in self.classes:
            raise ValueError(f"pos_label={pos_label!r} is not among the labels, {listing(self.classes)}.")
        self.groups, n_classes = groups, len(self.classes)
        self.table = group_rates(Cells(self.true, groups.codes, (n_classes, groups.n_groups)), self.predicted)
        self.table = self.table.compared(EQUALIZED_ODDS, np.arange(n_classes))
        self.gap = checked_gap(self.table, min_cell_size, self.classes, groups.labels)

        self.shown = n_classes - 1 if pos_label is None else self.classes.index(pos_label)
        compared = list(range(n_classes)) if n_classes > 2 else [self.shown]
        self.kinds = [(kind, self.classes[c]) for kind in ("tpr", "fpr") for c in compared]
        self.rates = self.table.comparable(min_cell_size)[:, compared].reshape(-1, groups.n_groups)
        self.sizes = self.table.sizes[:, compared].reshape(self.rates.shape)
        if pos_label is None and np.isfinite(self.gap):
            self.shown = self.classes.index(self.kinds[observed_gap(self.rates, self.sizes).row][1])

    @property
    def left_out(self) -> list[Any]:
        """The groups that lack a rate which some other group has rows for."""
        missing = np.isnan(self.rates[self.sizes.any(axis=1)]).any(axis=0)
        return [self.groups.labels[g] for g in np.flatnonzero(missing)]

    @property
    def balanced_accuracy(self) -> float:
        sizes = np.bincount(self.true)
        return float(
            np.mean(np.bincount(self.true, self.true == self.predicted)[sizes > 0] / sizes[sizes > 0])
        )

    def tables(self) -> dict[Any, pd.DataFrame]:
        """For each class, taken as the positive one, a table with a row for each group."""
        codes, (n_classes, n_groups) = self.groups.codes, self.table.sizes.shape[1:]
        counts, index = np.bincount(codes), group_index(self.groups)
        accuracy = np.bincount(codes, self.true == self.predicted) / counts
        selected = np.bincount(self.predicted * n_groups + codes, minlength=n_classes * n_groups)
        low, high = rate_limits(self.table.rates, self.table.sizes)
        tables = {}
        for c, name in enumerate(self.classes):
            columns: dict[str, NDArray[Any]] = {
                "count": counts,
                "positives": self.table.sizes[0, c],
                "negatives": self.table.sizes[1, c],
                "accuracy": accuracy,
                "selection_rate": selected.reshape(n_classes, n_groups)[c] / counts,
            }
            for k, kind in enumerate(("tpr", "fpr")):
                columns |= {
                    kind: self.table.rates[k, c],
                    f"{kind}_low": low[k, c],
                    f"{kind}_high": high[k, c],
                }
            columns["small"] = self.table.sizes[:, c].min(axis=0) < SMALL_CELL
            tables[name] = pd.DataFrame(columns, index=index)
        return tables


def group_index(groups: Groups) -> pd.Index:
    """The groups as an index, with a level for each sensitive column."""
    names = [name if isinstance(name, str) and name else None for name in groups.names]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(groups.labels, names=names)
    return pd.Index(groups.labels, name=names[0], tupleize_cols=False)
