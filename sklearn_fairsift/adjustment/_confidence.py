"""``confidence``: rows that are kept from the fit, and the tests that confirm a tolerance on them."""

from dataclasses import replace

import numpy as np

from .._data import Codes
from .._learning._folds import hold_out
from .._stats import Disparity, Requirement
from .._validation import check_number
from ..exceptions import ToleranceError
from ._evaluation import EvaluatedRule
from ._front import tolerance_of
from ._held_out import HeldOut
from ._models import FoldModels
from ._problem import Problem

#: The share of the rows that tests the rule.
TEST_SHARE = 0.4
#: A test passes about four times in five when its margin is this share of the distance from the tightened
#: constraint to the tolerance. The rest is taken up by the errors of the fit and of the test's own rates.
AFFORDABLE_MARGIN = 0.45
#: A smaller multiple of the rows would hardly change the outcome.
MIN_GROWTH = 1.5


def set_aside(problem: Problem, confidence: float | None, rng: np.random.Generator) -> Codes | None:
    """The rows that test the rule, if a confidence is asked for."""
    check_number("confidence", confidence, low=0.5, high=1, also=[None])
    if confidence is None:
        return None
    sample = problem.sample
    if not problem.has_groups or sample.groups.probabilities is not None:
        raise ValueError("confidence needs known groups: pass sensitive_columns or sensitive_features.")
    _, test = hold_out(sample.cells.codes, sample.cv_groups, TEST_SHARE, rng)
    return test


def predict_test_rows(problem: Problem, models: FoldModels, rows: Codes | None) -> HeldOut | None:
    """Those rows, if there are any, with the predictions that new rows get."""
    if rows is None:
        return None
    sample = problem.sample.take(rows)
    test = HeldOut.from_rows(sample, None, models.predict(sample.X), np.zeros(len(rows), dtype=np.intp))
    return replace(test, rows=rows[test.rows])


def confirmed_index(
    results: list[EvaluatedRule], first: int, asked: Requirement, confidence: float, n_rows: int
) -> int:
    """The last rule to pass, when they are tested from the strictest to the one at ``first``, until a miss.

    This is fixed-sequence testing. It needs no correction, since any wrong pass requires that the first
    unfair rule passes. A rule that is refused on other grounds is tested like any other, but is not chosen.
    """
    passed = []
    for index in reversed(range(first, len(results))):
        disparity = replace(results[index].disparity, tail=1 - confidence)
        selects_nobody = np.isnan(disparity.ratio().value)
        if disparity.status(asked) == "pass":
            passed.append(index)
        elif passed or not selects_nobody:
            break
    if not passed:
        raise ValueError(_too_few_rows(disparity, asked, confidence, n_rows))
    usable = [index for index in passed if not results[index].review.refusal]
    if not usable:
        refusal = results[passed[-1]].review.refusal
        if passed[-1] > first:
            refusal = (
                f"{n_rows:,} rows confirm only rules that are stricter than asked, at "
                f"confidence={confidence:g}. Pass more rows, since the loosest of them is refused. {refusal}"
            )
        raise ToleranceError(refusal)
    return usable[-1]


def tightened_for_test(
    asked: Requirement, disparity: Disparity, growth: float, confidence: float
) -> Requirement:
    """The constraint under which one rule passes a test on ``growth`` times the rows of this disparity."""
    margin = np.nan_to_num(_margin(replace(disparity, tail=1 - confidence), asked, growth), nan=1)
    distance = margin / AFFORDABLE_MARGIN
    if asked.min_ratio is None:
        return Requirement(max_gap=max(asked.gap - distance, 0))
    return Requirement(min_ratio=min(asked.ratio + distance, 1))


def _margin(disparity: Disparity, asked: Requirement, growth: float = 1) -> float:
    """How far the confidence limit lies from the figure."""
    if asked.min_ratio is None:
        gap = disparity.gap(growth)
        return gap.interval[1] - gap.value
    ratio = disparity.ratio(growth)
    return ratio.value - ratio.interval[0]


def _too_few_rows(disparity: Disparity, asked: Requirement, confidence: float, n_rows: int) -> str:
    by_ratio = asked.min_ratio is not None
    found = disparity.ratio() if by_ratio else disparity.gap()
    margin = _margin(disparity, asked)
    width = 1 - asked.ratio + asked.gap
    remedy = "No number of rows can show that: loosen the tolerance."
    if width > 0 and np.isfinite(margin):
        growth = max((margin / (AFFORDABLE_MARGIN * width)) ** 2, MIN_GROWTH)
        rounded = float(f"{growth * n_rows:.2g}")
        remedy = f"It would need about {rounded:,.0f} rows, or a looser tolerance."
        if disparity.status(asked) == "fail":
            remedy += " More rows may not be enough, since the rule misses by more than chance."
    least_size = disparity.estimates[0].sizes[~disparity.excused].min()
    return (
        f"{n_rows:,} rows cannot show that {'min_ratio' if by_ratio else 'max_gap'}={tolerance_of(asked):g} "
        f"holds with confidence={confidence:g}. The strictest rule has {found.value:.3f} on the test rows, "
        f"give or take {margin:.3f}, and one rate rests on {least_size:.0f} of them. {remedy}"
    )
