"""Accuracy against the gap, over a search or over an adjuster's tolerances."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._data import UserData
from ..._report import MAX_LEGEND
from ...metrics._search_results import accuracy_and_gap
from .._names import capitalised
from ._shared import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

#: The columns that a ``front_`` may be scored by. The first that it has is drawn.
_SCORE_NAMES = {"auc": "AUC", "r2": "R²", "accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}


class TradeoffDisplay:
    """Each candidate's accuracy against its gap, with the front: those that no other beats on both.

    Make one with :meth:`from_estimator` or :meth:`from_cv_results`.

    Parameters
    ----------
    scores : array-like of shape (n_candidates,)
        Each candidate's accuracy, or another score to maximise. A candidate with NaN is not drawn.
    gaps : array-like of shape (n_candidates,)
        Each candidate's gap, or its ratio if ``by_ratio``.
    labels : list of str, default=None
        Each candidate's name. Past 20 candidates, only the front is named.
    chosen : int, default=None
        The index of the candidate to ring.
    max_gap : float, default=None
        Where to draw the limit on the gap.
    score_name : str, default="accuracy"
        The name of the score, for the axis label.
    by_ratio : bool, default=False
        Whether ``gaps`` are ratios of rates, of which the highest is the fairest.
    min_ratio : float, default=None
        Where to draw the limit on the ratio.

    Attributes
    ----------
    front_ : ndarray of int
        The indices of the candidates on the front, fairest first.
    scatter_ : matplotlib PathCollection
        The candidates.
    line_ : matplotlib Line2D
        The front.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_fairsift.inspection import TradeoffDisplay
    >>> TradeoffDisplay([0.87, 0.84, 0.86], [0.15, 0.08, 0.05]).plot().front_
    array([2, 0])
    """

    def __init__(
        self,
        scores: ArrayLike,
        gaps: ArrayLike,
        *,
        labels: Sequence[str] | None = None,
        chosen: int | None = None,
        max_gap: float | None = None,
        score_name: str = "accuracy",
        by_ratio: bool = False,
        min_ratio: float | None = None,
    ) -> None:
        self.scores = scores
        self.gaps = gaps
        self.labels = labels
        self.chosen = chosen
        self.max_gap = max_gap
        self.score_name = score_name
        self.by_ratio = by_ratio
        self.min_ratio = min_ratio

    @classmethod
    def from_estimator(
        cls,
        search: BaseEstimator,
        *,
        accuracy: str = "accuracy",
        fairness: str = "fairness",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot a fitted search or adjuster, with what it chose and the limit that it chose by.

        Parameters
        ----------
        search : fitted GridSearchCV, RandomizedSearchCV or adjuster
            A search with a ``scoring`` dict. For a ``FairClassifier``, ``FairScoreClassifier`` or
            ``FairRegressor``, or a Pipeline that ends in one, the candidates are the tolerances in its
            ``front_``, and nothing is refitted.
        accuracy : str, default="accuracy"
            The key in that dict of the score to maximise.
        fairness : str, default="fairness"
            The key of the score that is the negative of the gap, or the impact ratio.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        TradeoffDisplay
            The drawn display.
        """
        last = search[-1] if isinstance(search, Pipeline) else search
        if hasattr(last, "front_"):
            return cls._from_front(last).plot(ax)
        message = "TradeoffDisplay needs a fitted search or adjuster; got %(name)s."
        check_is_fitted(search, "cv_results_", msg=message)
        display = cls._from_results(search.cv_results_, accuracy, fairness)
        display.chosen = getattr(search, "best_index_", None)
        if getattr(search.refit, "fairness", None) == fairness:
            display.max_gap = search.refit.max_gap
            display.min_ratio = search.refit.min_ratio
        return display.plot(ax)

    @classmethod
    def from_cv_results(
        cls,
        cv_results: UserData,
        *,
        accuracy: str = "accuracy",
        fairness: str = "fairness",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the results of a search.

        Parameters
        ----------
        cv_results : dict or DataFrame
            A search's ``cv_results_``.
        accuracy, fairness : str, default="accuracy" and "fairness"
            As in :meth:`from_estimator`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        TradeoffDisplay
            The drawn display.
        """
        return cls._from_results(cv_results, accuracy, fairness).plot(ax)

    @classmethod
    def _from_results(cls, cv_results: UserData, accuracy: str, fairness: str) -> Self:
        labels = _describe(list(cv_results["params"])) if "params" in cv_results else None
        # A scorer negates a gap, so positive scores are ratios.
        by_ratio = bool(np.any(np.asarray(cv_results.get(f"mean_test_{fairness}", 0)) > 0))
        figures = accuracy_and_gap(cv_results, accuracy, fairness, is_ratio=by_ratio)
        return cls(*figures, labels=labels, score_name=accuracy, by_ratio=by_ratio)

    @classmethod
    def _from_front(cls, model: BaseEstimator) -> Self:
        front = model.front_
        min_ratio = getattr(model, "min_ratio", None)
        by_ratio = min_ratio is not None
        if (score := next((column for column in _SCORE_NAMES if column in front), None)) is None:
            raise ValueError(f"The front_ of this {type(model).__name__} has no score to plot. Fit it again.")
        if score == "accuracy" and model.class_weight == "balanced":
            score = "balanced_accuracy"
        labels = [f"{'min_ratio' if by_ratio else 'max_gap'}={value:g}" for value in front["tolerance"]]
        return cls(
            front[score].to_numpy(),
            front["ratio" if by_ratio else "gap"].to_numpy(),
            labels=["unadjusted", *labels[1:]],
            chosen=int(front["chosen"].argmax()),
            max_gap=None if by_ratio else model.max_gap,
            score_name=_SCORE_NAMES[score],
            by_ratio=by_ratio,
            min_ratio=min_ratio,
        )

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        TradeoffDisplay
            This display.
        """
        scores = np.asarray(self.scores, dtype=float)
        gaps = np.asarray(self.gaps, dtype=float)
        drawn = np.flatnonzero(np.isfinite(scores) & np.isfinite(gaps))
        unfairness = -gaps if self.by_ratio else gaps
        order = drawn[np.lexsort((-scores[drawn], unfairness[drawn]))]
        best_of_fairer = np.maximum.accumulate(np.r_[-np.inf, scores[order]])[:-1]
        front = order[scores[order] > best_of_fairer]
        self.front_ = front

        ax = axes_or_new(ax, (7, 4.5))
        self.scatter_ = ax.scatter(gaps[drawn], scores[drawn], color="0.6", label="candidate")
        (self.line_,) = ax.plot(gaps[front], scores[front], "o-", drawstyle="steps-post", label="front")
        if self.chosen is not None:
            x = gaps[self.chosen]
            y = scores[self.chosen]
            ax.plot(x, y, "o", color="C1", markersize=14, fillstyle="none", mew=2, label="chosen")
        if (limit := self.min_ratio if self.by_ratio else self.max_gap) is not None:
            ax.axvline(limit, color="0.4", linestyle=":", label=f"limit of {limit:g}")
        ax.margins(0.2)
        xlabel = "Ratio (higher is fairer)" if self.by_ratio else "Gap (lower is fairer)"
        ax.set(
            xlim=(None if self.by_ratio else 0, None),
            xlabel=xlabel,
            ylabel=literal(capitalised(self.score_name)),
        )
        if self.labels is not None:
            named = order if len(order) <= MAX_LEGEND else front
            _annotate(ax, [(self.labels[i], (gaps[i], scores[i])) for i in named if self.labels[i]])
        ax.legend()
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _describe(candidates: Sequence[Mapping[str, object]]) -> list[str]:
    """Each candidate by the parameters that vary, without their steps' names where that is unambiguous."""
    keys = list(dict.fromkeys(key for candidate in candidates for key in candidate))
    keys = [key for key in keys if len({repr(candidate.get(key)) for candidate in candidates}) > 1]
    short = [key.rpartition("__")[2] for key in keys]
    names = dict(zip(keys, short if len(set(short)) == len(keys) else keys, strict=True))
    return [
        ", ".join(
            f"{names[key]}={format(value, '.3g' if isinstance(value, float) else '')}"
            for key, value in candidate.items()
            if key in names
        )
        for candidate in candidates
    ]


def _annotate(ax: "Axes", points: Sequence[tuple[str, tuple[float, float]]]) -> None:
    """Name each point, in the first place around it that is inside the axes and clear of what is there."""
    taken: list[Bbox] = []
    dots = ax.transData.transform([point for _, point in points])
    places = [(x, y) for y in (9, -9, 20, -20, 31, -31) for x in (8, -8)]
    for label, point in points:
        leader = {"arrowstyle": "-", "color": "0.7", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 4}
        text = ax.annotate(
            literal(label), point, (0, 0), textcoords="offset points", size="small", va="center"
        )
        for x, y in [*places, places[0]]:
            text.set(position=(x, y), ha="left" if x > 0 else "right")
            box = text.get_window_extent()
            inside = ax.bbox.count_contains(box.corners()) == 4
            if inside and not box.count_overlaps(taken) and not box.padded(4).count_contains(dots):
                break
        text.set_in_layout(False)
        taken.append(box)
        if abs(y) > 9:
            ax.annotate("", point, (x, y), textcoords="offset points", arrowprops=leader)
