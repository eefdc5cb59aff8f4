"""What a fit says when its rule is not what the user asked for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Cells, Floats
from .._learning._search import Rule, Search
from .._learning._solver import Tolerance, gap_of, ratio_of
from .._validation import warn
from ..exceptions import CollapseWarning, ToleranceWarning

#: Hard decisions move in jumps, so a rule this near its tolerance has reached it.
_SLACK = 0.005
#: Small cells are not fitted to their noise, so what is measured on them may be this much further out.
_NOISE_SLACK = 0.01
#: A rule is nearly constant if it departs from its commonest output for less than this share of the rows,
_FEW_ROWS = 0.005
#: or for less than this share of the rows for which the unadjusted model does.
_FEW_KEPT = 0.2
#: A decision's share may differ between folds by this much, and this much over the root of a fold's rows.
_FOLD_SPREAD, _FOLD_NOISE = 0.05, 2.0


def warn_if_outside(search: Search, tolerance: Tolerance, rule: Rule, groups: list[Any], remedy: str) -> None:
    """Give the figure that the rule reached on held-out rows, if that is outside the tolerance."""
    is_unreached, sizes = search.excess(tolerance, rule) > _SLACK, search.observed.sizes
    if tolerance.excess(rule.measured) <= (_SLACK if is_unreached else _NOISE_SLACK):
        return
    if tolerance.ratio < 1:
        found = (
            f"ratio on held-out rows is {ratio_of(rule.measured):.3f}, below min_ratio={tolerance.ratio:g}"
        )
    else:
        found = f"gap on held-out rows is {gap_of(rule.measured):.3f}, above max_gap={tolerance.gap:g}"
    worst = int(np.argmax([tolerance.excess(rates[None]) for rates in rule.measured]))
    ends = np.array([np.nanargmin(rule.measured[worst]), np.nanargmax(rule.measured[worst])])
    smaller = ends[sizes[worst, ends].argmin()]
    cause = (
        f"No deterministic rule was found that comes closer. {remedy}"
        if is_unreached
        else f"The rate of {groups[smaller]!r} rests on only {sizes[worst, smaller]:.0f} rows, and the rule "
        "was not bent to fit its noise. A stricter tolerance presses harder, and more rows would settle it."
    )
    warn(f"The {found}, between {groups[ends[0]]!r} and {groups[ends[1]]!r}. {cause}", ToleranceWarning)


def warn_if_unstable(rule: Rule, unadjusted: Rule, folds: NDArray[np.intp]) -> None:
    """Say so if the rule met its tolerance by treating the folds differently, as it cannot treat new rows."""

    def spread(decisions: NDArray[np.integer]) -> float:
        counts = Cells.of(folds, decisions).sizes()
        return float(np.ptp(counts / counts.sum(axis=1, keepdims=True), axis=0).max())

    by_chance = _FOLD_NOISE / np.sqrt(np.bincount(folds).min())
    if spread(rule.decisions) > spread(unadjusted.decisions) + _FOLD_SPREAD + by_chance:
        warn(
            f"A decision's share differs by {spread(rule.decisions):.2f} between the folds, so the held-out "
            "figures may not carry over to new rows. The rule rests on small differences between the folds' "
            "models. Loosen the tolerance, or use a model whose probabilities take more values.",
            ToleranceWarning,
        )


def is_nearly_constant(rule: Rule, unadjusted: Rule, weights: Floats) -> bool:
    """Whether the rule gives almost every row one output."""
    return _commonest_share(rule, weights) > 1 - max(
        _FEW_ROWS, _FEW_KEPT * (1 - _commonest_share(unadjusted, weights))
    )


def warn_if_nearly_constant(rule: Rule, unadjusted: Rule, weights: Floats, remedy: str) -> None:
    """Say so, with the share, if the rule gives almost every row one output."""
    if is_nearly_constant(rule, unadjusted, weights):
        warn(
            f"The rule is nearly constant: it gives one output to {_commonest_share(rule, weights):.1%} of "
            f"the held-out rows ({_commonest_share(unadjusted, weights):.1%} before the adjustment), which "
            f"looks fair and may be useless. {remedy}",
            CollapseWarning,
        )


def _commonest_share(rule: Rule, weights: Floats) -> float:
    return float(np.bincount(rule.decisions, weights).max() / weights.sum())
