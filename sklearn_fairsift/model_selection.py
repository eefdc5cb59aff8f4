"""Choosing among the candidates of a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._validation import check_number
from .metrics._search_results import accuracy_and_gap

__all__ = ["most_accurate_within"]


def most_accurate_within(
    max_gap: float, *, accuracy: str = "accuracy", fairness: str = "fairness"
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit=`` rule that picks the most accurate candidate whose gap is at most ``max_gap``.

    A candidate with a NaN score is never picked. Among equally accurate ones, the smallest gap wins.

    Parameters
    ----------
    max_gap : float
        The largest acceptable gap, as a mean over the folds. Chance alone gives a gap in a small fold:
        :func:`~sklearn_fairsift.audit` says how large.
    accuracy : str, default="accuracy"
        The key in the search's ``scoring`` dict of the score to maximise.
    fairness : str, default="fairness"
        The key of the score that is the negative of the gap, as this package's scorers return it.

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
    check_number("max_gap", max_gap)
    return _MostAccurateWithin(max_gap, accuracy, fairness)


@dataclass(frozen=True)
class _MostAccurateWithin:
    """A class, so that a fitted search can be pickled."""

    max_gap: float
    accuracy: str
    fairness: str

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores, gaps = accuracy_and_gap(cv_results, self.accuracy, self.fairness)
        allowed = np.flatnonzero(gaps <= self.max_gap + 1e-12)  # a mean of folds has rounding error
        if len(allowed) == 0:
            best = int(np.nanargmin(gaps))
            where = f", with {list(cv_results['params'])[best]}" if "params" in cv_results else ""
            raise ValueError(
                f"No candidate has a gap of at most {self.max_gap}. The best gap is {gaps[best]:.4g}{where}. "
                "Search stronger settings or raise max_gap. With small groups, chance alone can give such "
                "a gap: then use fewer folds or fewer groups, or set the scorer's min_cell_size."
            )
        return int(allowed[np.lexsort((gaps[allowed], -scores[allowed]))[0]])

    def __repr__(self) -> str:
        return f"most_accurate_within({self.max_gap}, accuracy={self.accuracy!r}, fairness={self.fairness!r})"
