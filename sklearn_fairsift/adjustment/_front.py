"""The rules for a range of tolerances, and the choice among them under ``confidence``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Sample
from .._learning._search import Rule, Search
from .._learning._solver import Tolerance, gap_of, ratio_of
from ._bounds import shortfalls
from ._crossfit import row_weights

#: The tolerances that every front has, from none at all to the strictest.
_GAPS = (1.0, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0)
_RATIOS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)
#: A test passes about four times in five when its margin is this share of the tolerance. The rest is taken up
#: by the errors of the fit and of the test's own rates.
_AFFORDABLE_MARGIN = 0.45


def trace_front(search: Search, asked: Tolerance, *, by_ratio: bool) -> tuple[dict[float, Rule], float]:
    """The rule for each value of the tolerance, loosest first, and the value that was asked for.

    Each starts from the standard one before it, so a refit with another value gives the rule listed for it.
    """
    standard, value = (_RATIOS, asked.ratio) if by_ratio else (_GAPS, asked.gap)
    rules, start = {}, search.unadjusted
    keys = sorted({*standard, value}, reverse=not by_ratio)
    tolerances = {key: Tolerance(ratio=key) if by_ratio else Tolerance(gap=key) for key in keys}
    for key, tolerance in tolerances.items():
        rules[key] = search.within(tolerance, start)
        start = rules[key] if key in standard else start
    # Where hard decisions follow the prices badly, a search can stop short although a stricter one got there.
    stricter = start
    for key in reversed(rules):
        if search.excess(tolerances[key], rules[key]) > 0 >= search.excess(tolerances[key], stricter):
            rules[key] = search.between(tolerances[key], rules[key], stricter)
        stricter = rules[key] if key in standard else stricter
    return rules, value


def front_table(rules: dict[float, Rule], chosen: float, sample: Sample) -> dict[str, NDArray[Any]]:
    """The columns of ``front_``."""
    weights = row_weights(sample)
    totals = np.bincount(sample.labels, weights)
    right = np.array(
        [np.bincount(sample.labels, weights * (r.decisions == sample.labels)) for r in rules.values()]
    )
    return {
        "tolerance": np.array(list(rules)),
        "accuracy": right.sum(axis=1) / totals.sum(),
        "balanced_accuracy": (right[:, totals > 0] / totals[totals > 0]).mean(axis=1),
        "gap": np.array([gap_of(rule.measured) for rule in rules.values()]),
        "ratio": np.array([ratio_of(rule.measured) for rule in rules.values()]),
        "chosen": np.array(list(rules)) == chosen,
    }


def loosest_confirmed(
    rates: dict[float, Floats],
    sizes: Floats,
    tolerance: Tolerance,
    confidence: Any,
    n_rows: int,
    groups: list[Any],
) -> float:
    """The key of the last rule to pass, when each is tested on its ``rates`` in turn until one fails.

    An order fixed beforehand needs no correction: any wrong pass requires passing the first unfair rule.
    """
    confirmed = None
    for key, own in rates.items():
        shortfall, margin = shortfalls(own, sizes, tolerance, confidence)
        if (shortfall + margin).max() > 0:
            break
        confirmed = key
    if confirmed is not None:
        return confirmed
    by_ratio, fewest = tolerance.ratio < 1, sizes.min(axis=0)
    asked = f"min_ratio={tolerance.ratio:g}" if by_ratio else f"max_gap={tolerance.gap:g}"
    found = f"a ratio of {ratio_of(own):.3f}" if by_ratio else f"a gap of {gap_of(own):.3f}"
    room = tolerance.gap + (1 - tolerance.ratio) * np.nan_to_num(own).mean(axis=1, keepdims=True)
    if not room.all():
        remedy = "No number of rows can show that: loosen the tolerance."
    else:
        factor = max(float((margin / (_AFFORDABLE_MARGIN * room)).max()) ** 2, 1.5)
        remedy = f"It would need about {float(f'{factor * n_rows:.2g}'):,.0f} rows, or a looser tolerance."
        if (shortfall - margin / _AFFORDABLE_MARGIN).max() > 0:
            remedy += " More rows may not be enough, since the rule misses by more than chance."
    raise ValueError(
        f"{n_rows:,} rows cannot show that {asked} holds with confidence={confidence:g}. The strictest rule "
        f"has {found} on the test rows, give or take {margin.max():.3f} in a rate, and one rate of "
        f"{groups[fewest.argmin()]!r} rests on {fewest.min():.0f} of them. {remedy}"
    )
