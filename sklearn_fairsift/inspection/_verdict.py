"""An audit's finding in sentences: what is established, then what is open, then what limits it."""

from collections.abc import Iterator

import numpy as np

from .._report import Verdict, number, numbers, printable
from ._findings import Comparison, Findings, View
from ._wording import (
    MAX_NAMED,
    by,
    gap_name,
    group_name,
    interval,
    is_thin,
    leading_view,
    listed,
    parts,
    view_name,
)

#: A model that gives all other classes this share of the rows, or less, almost always predicts one class.
RARELY = 0.01
#: So does one that gives them this share, if that is under half of what the labels give them.
SELDOM = 0.05

_EITHER_SIDE = "which may be either side of"


def verdict(report: Findings) -> Verdict:
    view, limits = (
        leading_view(report) if report.status is None else report.deciding_view,
        limitations(report),
    )
    finding = [_finding(report, view)] if report.status is None else _judgement(report, view)
    sentences = [*finding, _controls(report, view), *limits]
    text = " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences if sentence)
    return Verdict(text, report.status, has_limits=bool(limits))


def limitations(report: Findings) -> list[str]:
    sentences = (
        _left_out(report),
        _one_class(report),
        _no_skill(report),
        _unknown(report),
        _assumption(report),
    )
    return [sentence for sentence in sentences if sentence]


def is_constant(report: Findings) -> bool:
    return sum(table["selected"].any() for table in report.by_class.values()) == 1


def _finding(report: Findings, view: View) -> str:
    """What the rows show where no requirement was given."""
    if is_constant(report):
        return ""
    if view.gap_pair is None:
        return "No two groups have enough rows in a common class, so these rows cannot tell if it is fair."
    if view.established_pair is None:
        scope, high = (
            " among the rates that were compared" * bool(view.left_out),
            number(view.gap_interval[1]),
        )
        return f"The gap could be noise, but these rows cannot rule out a true gap of up to {high}{scope}."
    return f"The groups differ by more than noise: {_established(view)}.{_other_pair(view)}"


def _judgement(report: Findings, view: View) -> Iterator[str]:
    """A sentence for each requirement, in the table that decides. The one that sets the status is first."""
    if report.alarm_view is not None and report.alarm_pair is not None:
        where = f"in period {printable(report.alarm)}{by(report, report.alarm_view)}"
        yield f"a breach was established {where}: {_direction(report.alarm_view, report.alarm_pair)}."
    surest = leading_view(report)
    if (
        report.status == "inconclusive"
        and report.tolerance is not None
        and surest.established_pair is not None
    ):
        yield f"{_established(surest)}."
    clauses = [(view.gap_status, _gap_clause)] * (report.tolerance is not None)
    clauses += [(view.ratio_status, _ratio_clause)] * (report.min_ratio is not None)
    for _, clause in sorted(clauses, key=lambda each: each[0] != report.status):
        yield "over all periods, " * (report.by_period is not None) + clause(report, view)
    for status, words in (("fail", "missed"), ("inconclusive", "undecided"), ("pass", "met")):
        if others := [
            f"by {view_name(report, v)}" for v in report.views if v is not view and v.status == status
        ]:
            yield f"the requirement is {'also ' * (view.status == status)}{words} {listed(others)}."
    if report.by_period is not None and report.alarm is None:
        yield "no period has raised the alarm."
    if report.rows_needed is not None:
        yield f"about {report.rows_needed:,} more rows like these would decide it."
    elif report.status == "inconclusive" and view.gap_pair is not None and not is_constant(report):
        cause = "the estimate is at the limit"
        if any(each.uncovered for each in report.views):
            cause = "a pass needs a rate for every group that min_group_share does not excuse"
        elif report.from_probabilities:
            cause = "the probabilities leave room on either side of the limit"
        yield f"more rows like these are unlikely to decide it: {cause}."


def _gap_clause(report: Findings, view: View) -> str:
    name, limit = (
        f"the {'adjusted ' * bool(report.controls)}{gap_name(report)}{by(report, view)}",
        report.tolerance,
    )
    assert limit is not None
    if view.gap_pair is None:
        return f"{name} cannot be measured, since no two groups have enough rows in a common class."
    low, high = view.gap_interval
    place = "within" if high <= limit else "above" if low > limit else _EITHER_SIDE
    amount = f"{number(view.gap)} ({interval(view.gap_interval)})"
    if is_few := is_thin(view, view.gap_pair):
        amount = "between {} and {} (95% interval)".format(*numbers(low, high))
    clause = f"{name} is {amount}, {place} the tolerance of {limit:g}"
    if high <= limit:
        return (
            clause
            + f", but the probabilities allow up to {number(view.gap_bound)}" * (view.gap_bound > limit)
            + "."
        )
    if low > limit and view.established_pair is not None:
        return f"{clause}: {_direction(view, view.established_pair)}.{_other_pair(view)}"
    rate, higher, lower = parts(view, view.gap_pair)
    return f"{clause}. The widest seen is in the {rate} of {higher} and {lower}{', on few rows' * is_few}."


def _ratio_clause(report: Findings, view: View) -> str:
    of = "of the means" if report.task == "regression" else f"for class {printable(report.pos_label)}"
    name, limit = (
        f"the {'adjusted ' * bool(report.controls)}impact ratio {of}{by(report, view)}",
        report.min_ratio,
    )
    assert limit is not None
    if view.ratio_pair is None:
        return f"{name} cannot be measured, since it needs two groups with enough rows, and some selected."
    low, high = view.impact_ratio_interval
    place = "above" if low >= limit else "below" if high < limit else _EITHER_SIDE
    amount = f"{number(view.impact_ratio)} ({interval(view.impact_ratio_interval)})"
    if is_few := is_thin(view, view.ratio_pair, as_ratio=True):
        amount = "between {} and {} (95% interval)".format(*numbers(low, high))
    clause = f"{name} is {amount}, {place} the minimum of {limit:g}"
    if low >= limit:
        return (
            clause
            + f", but the probabilities allow down to {number(view.ratio_bound)}" * (view.ratio_bound < limit)
            + "."
        )
    rate, higher, lower = parts(view, view.ratio_pair)
    top = f" and highest for {higher}" if view.reference is None else f", and the reference is {higher}"
    return f"{clause}. The {rate} is lowest for {lower}{top}{', on few rows' * is_few}."


def _established(view: View) -> str:
    assert view.established_pair is not None
    low, is_distance = view.gap_interval[0], view.established_pair.rate == "prediction"
    amount = number(low) if low >= 0.001 else np.format_float_positional(low, 1, fractional=False)
    how = "at a distance of" if is_distance else "by"
    return f"{_direction(view, view.established_pair)}, {how} at least {amount}"


def _direction(view: View, pair: Comparison) -> str:
    return "the {} is higher for {} than for {}".format(*parts(view, pair))


def _other_pair(view: View) -> str:
    if view.gap_pair is None or view.established_pair == view.gap_pair:
        return ""
    return " The gap itself, in the {} of {} and {}, is larger but less certain.".format(
        *parts(view, view.gap_pair)
    )


def _controls(report: Findings, view: View) -> str:
    if not report.controls:
        return ""
    raw = f"the gap is {number(view.raw_gap)}"
    if np.isfinite(view.raw_impact_ratio):
        raw += f" and the impact ratio {number(view.raw_impact_ratio)}"
    sentence = f"this allows for {listed(report.controls)}; without that, {raw}."
    return sentence + f" {view.n_unmatched:,} rows have no counterpart to compare with." * bool(
        view.n_unmatched
    )


def _left_out(report: Findings) -> str:
    views = report.views if report.intersectional else [report.deciding_view, *report.views]
    names = list(
        dict.fromkeys(group_name(g, view.table.index.names) for view in views for g in view.left_out)
    )
    if not names:
        return ""
    shown = ", ".join(names[:MAX_NAMED]) + f" and {len(names) - MAX_NAMED} more groups" * (
        len(names) > MAX_NAMED
    )
    return f"The comparison is partial: figures that rest on too few rows were left out for {shown}."


def _one_class(report: Findings) -> str:
    if is_constant(report):
        return "The model predicts the same class for every row, so its gap says nothing about fairness."
    if report.task == "regression":
        return ""
    usual = max(report.by_class, key=lambda label: report.by_class[label]["selected"].sum())
    totals = report.by_class[usual].sum()
    n_rows, others = totals["count"], totals["count"] - totals["selected"]
    if others > max(RARELY * n_rows, min(SELDOM * n_rows, totals.get("negatives", 0) / 2)):
        return ""
    return (
        f"The model almost always predicts one class, {printable(usual)} (all but {others:,.0f} of "
        f"{n_rows:,.0f} rows), which by itself keeps a gap small."
    )


def _no_skill(report: Findings) -> str:
    """A model that weighs a rare class's errors more gives up plain accuracy on purpose.

    So this also needs the balanced accuracy to be within two standard errors of chance.
    """
    if report.r2 <= 0:
        return "The model is no more accurate than always predicting the mean."
    if not report.accuracy <= report.majority_rate or is_constant(report):
        return ""
    sizes = np.array([table["positives"].sum() for table in report.by_class.values()])
    sizes = sizes[sizes > 0]
    chance = 1 / len(sizes)
    if report.balanced_accuracy > chance + 2 * chance * np.sqrt(chance * (1 - chance) * (1 / sizes).sum()):
        return ""
    return "The model is no more accurate than always predicting the most common class."


def _unknown(report: Findings) -> str:
    if not report.n_unknown:
        return ""
    return (
        f"The group is unknown in {report.n_unknown:,} of the rows ({report.n_unknown / report.n_rows:.1%}), "
        "which are not compared."
    )


def _assumption(report: Findings) -> str:
    if not report.from_probabilities:
        return ""
    return (
        "Groups are estimated from probabilities, which are assumed to be calibrated and to say nothing "
        "about the outcome once the group is known."
    )
