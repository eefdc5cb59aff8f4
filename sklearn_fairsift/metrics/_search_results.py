"""The scores of a search's candidates."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._data import TWO_WAYS_IN, Floats
from .._validation import listing

_PREFIX = "mean_test_"


def accuracy_and_gap(
    cv_results: Mapping[str, ArrayLike], accuracy: str, fairness: str, *, is_ratio: bool = False
) -> tuple[Floats, Floats]:
    """Each candidate's mean score and gap. Both are NaN where either is, and some candidate has both.

    With ``is_ratio``, the second is the impact ratio.
    """
    names = [key.removeprefix(_PREFIX) for key in cv_results if key.startswith(_PREFIX)]
    for argument, name in (("accuracy", accuracy), ("fairness", fairness)):
        if name not in names:
            raise ValueError(
                f"{argument}={name!r} is not among the search's scores, which are {listing(names)}. Give the "
                f"search a scoring dict with the keys {accuracy!r} and {fairness!r}, or name yours."
            )
    scores = np.asarray(cv_results[_PREFIX + accuracy], dtype=float)
    negated = np.asarray(cv_results[_PREFIX + fairness], dtype=float)
    usable = np.isfinite(scores) & np.isfinite(negated)
    if not usable.any():
        raise ValueError(
            f"Every candidate's {accuracy!r} or {fairness!r} score is NaN, so none can be chosen. Pass "
            f"error_score='raise' to see why. Most often the scorer was given no groups. {TWO_WAYS_IN}"
        )
    if is_ratio and (negated[usable] < 0).any():
        raise ValueError(
            f"min_ratio needs the {fairness!r} score to be a ratio, and it is negative, as a gap's is. Use "
            "make_fairness_scorer('impact_ratio'), or give max_gap instead."
        )
    if not is_ratio and (negated[usable] > 0).any():
        raise ValueError(
            f"The {fairness!r} score must be the negative of a gap, but reaches {negated[usable].max():.3g}. "
            "Use make_equalized_odds_scorer, or make_scorer with greater_is_better=False. For an impact "
            "ratio, give min_ratio instead of max_gap."
        )
    return np.where(usable, scores, np.nan), np.where(usable, np.abs(negated), np.nan)
