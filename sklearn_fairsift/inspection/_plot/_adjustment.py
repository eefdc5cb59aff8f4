"""Each group's scores before and after an adjuster."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ..._data import Sample, UserData, read_sample
from ..._report import MAX_LEGEND
from ..._stats import ContingencyTable, RateDefinitions, group_rates
from ...metrics._embedding import unwrap
from .._audit_data import MIN_PEOPLE
from .._names import group_names
from ._shared import colours, legend_beside, literal, panels_or_new

_PANELS = {"model_score": "Before", "score": "After"}
#: A curve has a point at each of this many quantiles of all the scores.
_N_POINTS = 300
#: Each class has a row of panels.
_MAX_CLASSES = 5


class AdjustmentDisplay:
    """The share of each group that has at least each score, before and after the adjustment.

    At any cut-off, the vertical distance between two curves is the gap in selection rates. With labels there
    is a row of panels for each class, and the distances are the gaps that equalized odds compares. A group
    with under 5 rows in a panel is not drawn there. Make one with :meth:`from_estimator` or
    :meth:`from_explanation`.

    Parameters
    ----------
    curves : dict of DataFrame
        For each panel's title, the shares, with a row for each score and a column for each group. Each
        panel before the adjustment is followed by the one after it.
    threshold : float, default=None
        Where to draw a dashed line in the panels after the adjustment.

    Attributes
    ----------
    lines_ : dict
        The ``Line2D`` of each group, in a list for each panel's title.
    ax_ : ndarray of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairsift.inspection import AdjustmentDisplay
    >>> explained = pd.DataFrame({"model_score": [0.2, 0.6] * 10, "score": [0.4] * 20})
    >>> display = AdjustmentDisplay.from_explanation(explained, sensitive_features=["f", "m"] * 10)
    >>> display.curves["Before"].loc[0.4].tolist(), display.curves["After"].loc[0.4].tolist()
    ([0.0, 1.0], [1.0, 1.0])
    """

    def __init__(self, curves: dict[str, pd.DataFrame], *, threshold: float | None = None) -> None:
        self.curves = curves
        self.threshold = threshold

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData,
        sample_weight: UserData = None,
        missing_groups: str = "error",
        ax: UserData = None,
    ) -> Self:
        """Plot the scores of a fitted adjuster.

        Parameters
        ----------
        estimator : fitted FairClassifier, FairScoreClassifier or FairRegressor
            Anything with their ``explain``, or a Pipeline or search that holds it.
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows that it was not fitted on.
        y : array-like of shape (n_samples,), default=None
            Class labels, to compare the groups within each class.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group, of up to 20.
        sample_weight, missing_groups, ax
            As in :meth:`from_explanation`.

        Returns
        -------
        AdjustmentDisplay
            The drawn display.
        """
        model = unwrap(estimator)
        rows = X
        if isinstance(model, Pipeline):
            rows = model[:-1].transform(X) if len(model) > 1 else X
            model = unwrap(model[-1])
        if not hasattr(model, "explain"):
            raise TypeError(
                f"estimator must be a fitted adjuster, and a {type(model).__name__} has no explain."
            )
        explanation = model.explain(rows)
        if isinstance(X, pd.DataFrame):
            explanation = explanation.set_axis(X.index)
        return cls.from_explanation(
            explanation,
            y,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            missing_groups=missing_groups,
            ax=ax,
        )

    @classmethod
    def from_explanation(
        cls,
        explanation: pd.DataFrame,
        y: UserData = None,
        *,
        sensitive_features: UserData,
        sample_weight: UserData = None,
        missing_groups: str = "error",
        ax: UserData = None,
    ) -> Self:
        """Plot the result of an adjuster's ``explain``.

        Parameters
        ----------
        explanation : DataFrame
            With the columns ``model_score`` and ``score``.
        y : array-like of shape (n_samples,), default=None
            Class labels, of up to 5 classes, to compare the groups within each.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group, of up to 20.
        sample_weight : array-like of shape (n_samples,), default=None
            Survey weights.
        missing_groups : {"error", "ignore"}, default="error"
            With ``"ignore"``, rows of unknown group are not drawn.
        ax : array-like of matplotlib Axes, default=None
            Two, or two for each class. None makes a new figure.

        Returns
        -------
        AdjustmentDisplay
            The drawn display.
        """
        if not isinstance(explanation, pd.DataFrame) or not set(_PANELS) <= set(explanation):
            raise TypeError(
                "explanation must be the result of explain, with the columns model_score and score."
            )
        n_decisions = explanation["decision"].nunique() if "decision" in explanation else 0
        if n_decisions > 2:
            raise ValueError(
                "With over two classes or clusters, each row's score is that of its own decision, and no "
                "cut-off applies to all. Use GroupRatesDisplay."
            )
        sample = read_sample(
            None,
            y,
            sensitive_features,
            sample_weight=sample_weight,
            missing_groups=missing_groups,
            needs_labels=y is not None,
            n_rows=len(explanation),
            aligned_with={"the explanation": explanation},
        )
        if sample.groups.n_groups > MAX_LEGEND or len(sample.classes) > _MAX_CLASSES:
            raise ValueError(
                f"AdjustmentDisplay draws up to {MAX_LEGEND} groups and {_MAX_CLASSES} classes. Pass one "
                "attribute at a time, and for a regressor leave out y."
            )
        threshold = None
        if n_decisions == 2:
            threshold = explanation.groupby("decision")["score"].min().max()
        return cls(_curves(explanation, sample), threshold=threshold).plot(ax)

    def plot(self, ax: UserData = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : array-like of matplotlib Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        AdjustmentDisplay
            This display.
        """
        axes = panels_or_new(ax, len(self.curves) // 2, 2, height=3.3)
        self.lines_ = {}
        for panel, (title, shares) in zip(axes, self.curves.items(), strict=True):
            panel.set_prop_cycle(color=colours(shares.shape[1]))
            self.lines_[title] = panel.plot(shares.index, shares.to_numpy(), drawstyle="steps-pre")
            panel.set(
                title=literal(title),
                xlabel="Score",
                ylabel="Share with at least this score",
                ylim=(-0.02, 1.02),
            )
            panel.grid(alpha=0.3)
        legend = list(zip(self.lines_[title], shares.columns, strict=True))
        if self.threshold is not None:
            for after in axes[1::2]:
                rule = after.axvline(self.threshold, color="0.3", linestyle="--", linewidth=1)
            legend.append((rule, "threshold"))
        legend_beside(axes[1], legend, resize=ax is None)
        self.ax_ = axes
        self.figure_ = axes[0].figure
        return self


def _curves(explanation: pd.DataFrame, sample: Sample) -> dict[str, pd.DataFrame]:
    """For each class, before and after, the share of each group that has at least each score."""
    all_scores = explanation[list(_PANELS)].to_numpy(float)
    cuts = np.unique(np.quantile(all_scores, np.linspace(0, 1, _N_POINTS), method="nearest"))
    n_classes, _ = sample.cells.shape
    by_class = RateDefinitions(np.eye(n_classes), np.zeros(0, np.intp), np.zeros(0))
    definitions = by_class.above(len(cuts) + 1)
    shares = {}
    for column, title in _PANELS.items():
        ranges = np.searchsorted(cuts, explanation[column].to_numpy(float), "right")
        rates = group_rates(ContingencyTable.from_outputs(sample, ranges, len(cuts) + 1), definitions)
        shares[title] = rates.without(rates.counts < MIN_PEOPLE).values
    index = pd.Index(cuts, name="score")
    names = group_names(sample.groups)
    suffixes = [f", in class {label}" for label in sample.classes] or [""]
    return {
        title + suffix: pd.DataFrame(values[definitions.strata == code], index, names)
        for code, suffix in enumerate(suffixes)
        for title, values in shares.items()
    }
