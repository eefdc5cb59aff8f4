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
        is_ratio = self.max_gap is None
        scores, figures = accuracy_and_gap(cv_results, self.accuracy, self.fairness, is_ratio=is_ratio)
        excess = self.min_ratio - figures if self.min_ratio is not None else figures - (self.max_gap or 0)
        allowed = np.flatnonzero(excess <= _ROUNDING)
        if len(allowed) == 0:
            best, name = int(np.nanargmin(excess)), "ratio" if is_ratio else "gap"
            limit = f"at least {self.min_ratio}" if is_ratio else f"at most {self.max_gap}"
            where = f", with {list(cv_results['params'])[best]}" if "params" in cv_results else ""
            raise ValueError(
                f"No candidate has a {name} of {limit}. The best {name} is {figures[best]:.4g}{where}. "
                f"Search stronger settings or {'lower min_ratio' if is_ratio else 'raise max_gap'}. With "
                f"small groups, chance alone can give such a {name}: then use fewer folds or fewer groups, "
                "or set the scorer's min_cell_size."
            )
        return int(allowed[np.lexsort((excess[allowed], -scores[allowed]))[0]])

    def __repr__(self) -> str:
        limit = f"min_ratio={self.min_ratio}" if self.max_gap is None else self.max_gap
        return f"most_accurate_within({limit}, accuracy={self.accuracy!r}, fairness={self.fairness!r})"
