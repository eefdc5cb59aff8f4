"""Error rates by group, for one model or several."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ..._criteria import EQUALIZED_ODDS
from ..._data import SMALL_CELL, Floats, Label, UserData
from ..._stats import largest_gap
from ..._validation import draw_seed
from ...metrics._embedding import predict_with_groups
from .._audit_data import AuditData
from .._evaluation import evaluate
from .._names import RATE_NAMES, RESTS_ON, group_name
from .._options import AuditOptions
from .._reading import read_candidates
from ._shared import axes_or_new, by_name, colours, legend_above, literal, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import ErrorbarContainer
    from matplotlib.typing import ColorType

_MARKERS = {"tpr": "o", "fpr": "s"}
#: With hundreds of groups, a taller figure could not be saved.
_MAX_INCHES = 60


class GroupRatesDisplay:
    """Each group's true and false positive rate with its 95% interval, for example before and after.

    Dotted lines mark the two ends of each model's gap, and a hollow marker rests on under 30 rows.
    Make one with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    tables : dict of DataFrame
        For each model's name, a table like :attr:`AuditReport.by_group`, all of the same groups.
    pos_label : label, default=None
        The class that the rates are of, for the axis label.

    Attributes
    ----------
    errorbars_ : dict
        The ``ErrorbarContainer`` of each ``(name, "tpr")`` and ``(name, "fpr")``.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_fairsift.inspection import GroupRatesDisplay
    >>> y, groups = [1, 1, 0, 0] * 40, list("aaaabbbb") * 20
    >>> predictions = {"before": [1, 1, 0, 0, 1, 0, 0, 0] * 20, "after": y}
    >>> display = GroupRatesDisplay.from_predictions(y, predictions, sensitive_features=groups)
    >>> display.tables["before"]["tpr"].tolist()
    [1.0, 0.5]
    """

    def __init__(self, tables: Mapping[Label, pd.DataFrame], *, pos_label: Label = None) -> None:
        self.tables = tables
        self.pos_label = pos_label

    @classmethod
    def from_estimator(
        cls,
        estimator: UserData,
        X: UserData,
        y: UserData,
        *,
        sensitive_features: UserData = None,
        pos_label: Label = None,
        random_state: int | np.random.RandomState | None = None,
        ax: "Axes | None" = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
        clusters: UserData = None,
        missing_groups: str = "error",
    ) -> Self:
        """Plot the rates of fitted classifiers.

        Parameters
        ----------
        estimator : fitted classifier, or dict of them by name
            The models to compare.
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows that the models were not fitted on.
        y : array-like of shape (n_samples,)
            True labels.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group.
        pos_label : label, default=None
            The class to draw the rates of, which the axis names. None means the greater of two or, among
            more, the one that sets the first model's gap.
        random_state : int, RandomState instance or None, default=None
            Seeds a model that predicts at random.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        group_probabilities, sample_weight, clusters, missing_groups
            As in :func:`~sklearn_fairsift.audit_predictions`.

        Returns
        -------
        GroupRatesDisplay
            The drawn display.
        """
        seed = draw_seed(random_state)
        predictions = {
            name: predict_with_groups(model, X, sensitive_features, seed)
            for name, model in by_name(estimator, "estimator", type(estimator).__name__).items()
        }
        candidates = read_candidates(
            predictions,
            X,
            y,
            sensitive_features,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=missing_groups,
        )
        return cls._from_candidates(candidates, pos_label).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: UserData,
        y_pred: UserData,
        *,
        sensitive_features: UserData = None,
        pos_label: Label = None,
        ax: "Axes | None" = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
        clusters: UserData = None,
        missing_groups: str = "error",
    ) -> Self:
        """Plot the rates of predictions.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            True labels.
        y_pred : array-like of shape (n_samples,), or dict of them by name
            Predicted labels.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group.
        pos_label : label, default=None
            As in :meth:`from_estimator`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        group_probabilities, sample_weight, clusters, missing_groups
            As in :func:`~sklearn_fairsift.audit_predictions`.

        Returns
        -------
        GroupRatesDisplay
            The drawn display.
        """
        predictions = by_name(y_pred, "y_pred", "Model")
        candidates = read_candidates(
            predictions,
            None,
            y_true,
            sensitive_features,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=missing_groups,
        )
        return cls._from_candidates(candidates, pos_label).plot(ax)

    @classmethod
    def _from_candidates(cls, candidates: Mapping[Label, AuditData], pos_label: Label) -> Self:
        tables = {}
        for name, data in candidates.items():
            options = AuditOptions(constraint=EQUALIZED_ODDS.name, pos_label=pos_label)
            report = evaluate(data, options, np.random.default_rng(0))
            tables[name] = report.by_group
            pos_label = report.pos_label  # the first model's class serves the others
        return cls(tables, pos_label=pos_label)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        GroupRatesDisplay
            This display.
        """
        index = next(iter(self.tables.values())).index
        names = [wrapped(group_name(label, index.names)) for label in index]
        n_models = len(self.tables)
        n_lines = max(n_models, *(name.count("\n") + 1 for name in names))
        is_new = ax is None
        ax = axes_or_new(ax, (7.5, min(1.3 + len(index) * (0.15 + 0.2 * n_lines), _MAX_INCHES)))
        self.errorbars_ = {}
        legend = []
        for position, (name, colour) in enumerate(zip(self.tables, colours(n_models), strict=True)):
            table = self.tables[name]
            heights = np.arange(len(index)) + 0.6 * (position - (n_models - 1) / 2) / n_models
            for kind, shift in zip(_MARKERS, (-0.03, 0.03), strict=True):  # two intervals may overlap
                self.errorbars_[name, kind] = _draw_rates(ax, table, kind, heights + shift, colour)
            gap = _draw_gap(ax, table, colour)
            (swatch,) = ax.plot([], [], color=colour, linewidth=4)
            legend.append((swatch, f"{name}: gap {gap:.3f}"))
        for kind, marker in _MARKERS.items():
            (swatch,) = ax.plot([], [], marker, color="0.3")
            legend.append((swatch, RATE_NAMES[kind]))
        ax.set_yticks(range(len(index)), names)
        legend_above(ax, legend, resize=is_new)
        of_class = "" if self.pos_label is None else f" of class {literal(self.pos_label)}"
        ax.set(xlim=(-0.02, 1.02), ylim=(len(index) - 0.5, -0.5), xlabel=f"Rate{of_class}, with 95% interval")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _draw_gap(ax: "Axes", table: pd.DataFrame, colour: "ColorType") -> float:
    rates = table[list(_MARKERS)].to_numpy().T
    spreads = np.array([largest_gap(row[None]) for row in rates])
    if np.isnan(spreads).all():
        return np.nan
    widest = rates[np.nanargmax(spreads)]
    for end in (np.nanmin(widest), np.nanmax(widest)):
        ax.axvline(end, color=colour, linestyle=":", linewidth=1)
    return float(np.nanmax(spreads))


def _draw_rates(
    ax: "Axes", table: pd.DataFrame, kind: str, heights: Floats, colour: "ColorType"
) -> "ErrorbarContainer":
    rates = table[kind]
    margins = [rates - table[f"{kind}_low"], table[f"{kind}_high"] - rates]
    bars = ax.errorbar(rates, heights, xerr=margins, fmt=_MARKERS[kind], color=colour, markersize=5)
    small = table[RESTS_ON[kind]].to_numpy() < SMALL_CELL
    ax.plot(rates[small], heights[small], _MARKERS[kind], color=colour, markerfacecolor="white", zorder=3)
    return bars
