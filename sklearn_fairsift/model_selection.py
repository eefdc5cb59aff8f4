"""Choosing among the candidates of a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._validation import check_number
from .metrics._search_results import accuracy_and_gap

__all__ = ["most_accurate_within"]

#: A mean over folds may miss a limit that every fold meets by this much.
_ROUNDING = 1e-12


def most_accurate_within(
    max_gap: float | None = None,
    *,
    min_ratio: float | None = None,
    accuracy: str = "accuracy",
    fairness: str = "fairness",
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit=`` rule that picks the most accurate candidate that is fair enough.

    Give either ``max_gap`` or ``min_ratio``. A candidate with a NaN score is never picked. Among equally
    accurate ones, the fairest wins.

    Parameters
    ----------
    max_gap : float, default=None
        The largest acceptable gap, as a mean over the folds. Chance alone gives a gap in a small fold:
        :func:`~sklearn_fairsift.audit` says how large.
    min_ratio : float, default=None
        The lowest acceptable impact ratio, as a mean over the folds.
    accuracy : str, default="accuracy"
        The key in the search's ``scoring`` dict of the score to maximise.
    fairness : str, default="fairness"
        The key of the score that is the negative of the gap, or the ratio, as this package's scorers return
        it.

    Returns
    -------
    callable
        Maps ``cv_results_`` to a candidate's index. If none qualifies it raises a ``ValueError`` that names
        the best gap. To keep the results of a long search in that case, search with ``refit=False`` and
        call the rule yourself.

    Examples
    --------
    >>> from sklearn_fairsift.model_selection import most_accurate_within
    >>> results = {"mean_test_accuracy": [0.87, 0.86, 0.80], "mean_test_fairness": [-0.15, -0.05, -0.01]}
    >>> most_accurate_within(0.06)(results)
    1
    """
    if (max_gap is None) == (min_ratio is None):
        raise ValueError("Give either max_gap or min_ratio: the search has one fairness score.")
    check_number("max_gap", max_gap, also=[None])
    check_number("min_ratio", min_ratio, high=1 + _ROUNDING, also=[None])
    return _MostAccurateWithin(max_gap, accuracy, fairness, min_ratio)


@dataclass(frozen=True)
class _MostAccurateWithin:
    """A class, so that a fitted search can be pickled."""

    max_gap: float | None
    accuracy: str
    fairness: str
    min_ratio: float | None = None

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        is_ratio = self.min_ratio is not None
        scores, figures = accuracy_and_gap(cv_results, self.accuracy, self.fairness, is_ratio=is_ratio)
        excess = figures - (self.max_gap or 0) if self.min_ratio is None else self.min_ratio - figures
        allowed = np.flatnonzero(excess <= _ROUNDING)
        if len(allowed) == 0:
            fairest = int(np.nanargmin(excess))
            params = list(cv_results["params"])[fairest] if "params" in cv_results else None
            raise ValueError(self._failure_message(figures[fairest], params))
        return int(min(allowed, key=lambda index: (-scores[index], excess[index])))

    def _failure_message(self, best: float, params: Mapping[str, object] | None) -> str:
        if self.min_ratio is None:
            figure = "gap"
            limit = f"at most {self.max_gap}"
            remedy = "raise max_gap"
        else:
            figure = "ratio"
            limit = f"at least {self.min_ratio}"
            remedy = "lower min_ratio"
        where = "" if params is None else f", with {params}"
        return (
            f"No candidate has a {figure} of {limit}. The best {figure} is {best:.4g}{where}. "
            f"Search stronger settings or {remedy}. With small groups, chance alone can give such a "
            f"{figure}: then use fewer folds or fewer groups, or set the scorer's min_cell_size."
        )

    def __repr__(self) -> str:
        limit = f"min_ratio={self.min_ratio}" if self.max_gap is None else self.max_gap
        return f"most_accurate_within({limit}, accuracy={self.accuracy!r}, fairness={self.fairness!r})"
