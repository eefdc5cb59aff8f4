"""An audit in sentences, shared by its text and its page."""

from typing import Any

import numpy as np

from .._criteria import get_criterion
from .._data import SMALL_CELL
from .._report import Figure, Verdict, printable
from ._findings import Comparison, Findings
from ._status import Interval, Requirement

RATE_NAMES = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "prediction": "prediction",
}
#: A sentence names this many groups, and counts the rest.
MAX_NAMED = 10
#: A model that gives all other classes this share of the rows, or less, almost always predicts one class.
RARELY = 0.01
#: So does one that gives them this share, if that is under half of what the labels give them.
SELDOM = 0.05


def group_name(label: Any, columns: Any) -> str:
    """A group for a sentence or a legend. A bare number says little, so it gets its column's name."""
    parts = [
        printable(part if isinstance(part, str) else f"{column}={part}" if column else f"group {part}")
        for part, column in zip(label if len(columns) > 1 else [label], columns, strict=True)
    ]
    return f"({', '.join(parts)})" if len(parts) > 1 else parts[0]


def criterion_name(constraint: str) -> str:
    return constraint.replace("_", " ")


def title(report: Findings) -> str:
    subject = report.model_name or ("predictions" if report.task == "regression" else "decisions")
    at = "" if report.threshold is None else f" at a threshold of {report.threshold:.4g},"
    return printable(f"Audit of {subject}{at} on {report.n_rows:,} rows in {len(report.by_group)} groups")


def figures(report: Findings) -> list[Figure]:
    """Each overall figure's name, value and context."""
    rows = []
    if report.task == "regression" and report.has_labels:
        rows.append(("R²", f"{report.r2:.3f}", "always predicting the mean gives 0"))
    elif report.has_labels:
        majority = f"always predicting the most common class gives {report.majority_rate:.3f}"
        rows.append(
            ("Accuracy", f"{report.accuracy:.3f}", f"{report.balanced_accuracy:.3f} balanced; {majority}")
        )
    measure = (
        "Kolmogorov-Smirnov distance" if report.task == "regression" else criterion_name(report.constraint)
    )
    if report.gap_pair is None:
        rows.append(("Gap", "n/a", "no two groups can be compared"))
    else:
        rows.append(("Gap", f"{report.gap:.3f}", f"{measure}; {_interval(report.gap_interval)}"))
    if np.isfinite(report.chance_gap):
        rows.append(("Chance gap", f"{report.chance_gap:.3f}", "typical of a fair model at these cell sizes"))
    if report.ratio_pair is not None:
        context = f"for class {printable(report.pos_label)}; {_interval(report.impact_ratio_interval)}"
        rows.append(("Impact ratio", f"{report.impact_ratio:.3f}", context))
    if report.leakage is not None:
        criterion = get_criterion(report.constraint)
        given = (
            ", among the positives" if criterion.positive_only else ", given the label"
        ) * criterion.needs_labels
        scale = f"nats about the groups{given}; {report.max_leakage:.3f} gives them away"
        rows.append(("Leakage", f"{report.leakage:.3f}", scale))
    elif report._why_no_leakage:
        rows.append(("Leakage", "n/a", report._why_no_leakage))
    return [Figure(*row) for row in rows]


def notes(report: Findings) -> list[str]:
    lines = []
    if any(table["small"].any() for table in (report.by_group, *report.by_class.values())):
        lines.append(f"* marks a small cell: the figure rests on under {SMALL_CELL} rows.")
        if report.min_cell_size < SMALL_CELL:
            lines[0] += f" Pass min_cell_size={SMALL_CELL} to leave such cells out of the gap."
    if report.min_cell_size > 1:
        lines.append(f"Rates that rest on under {report.min_cell_size} rows are left out of gaps and ratios.")
    if report.min_group_share > 0:
        least = f"{100 * report.min_group_share:g}%"
        lines.append(
            f"Groups with under {least} of a table's rows are shown, and left out of gaps and ratios."
        )
    if len(report.left_out) > MAX_NAMED:
        lines.append(f"Groups with a rate left out: {_names(report, report.left_out)}.")
    if report.gap_pair is not None and report.gap > 0:
        rate, higher, lower = _parts(report, report.gap_pair)
        kind = (
            "distance between the predictions for"
            if report.task == "regression"
            else f"difference in {rate} between"
        )
        lines.append(f"The gap is the {kind} {higher} and {lower}.")
    if report.ratio_pair is not None and report.impact_ratio < 1:
        _, higher, lower = _parts(report, report.ratio_pair)
        lines.append(f"The impact ratio is the selection rate of {lower} over that of {higher}.")
    if report.is_weighted:
        lines.append("Rates are weighted. Counts are of rows.")
    if report.n_folds:
        lines.append(
            f"Each row was predicted by a copy of the model fitted without it, in {report.n_folds} folds."
        )
    return lines


def verdict(report: Findings) -> Verdict:
    """The finding, then everything that limits it."""
    findings = [_finding(report)] if report.status is None else _judgement(report)
    limits = limitations(report)
    return Verdict(" ".join(filter(None, [*findings, *limits])), report.status, has_limits=bool(limits))


def limitations(report: Findings) -> list[str]:
    sentences = (
        _left_out(report),
        _one_class(report),
        _no_skill(report),
        _unknown(report),
        _assumption(report),
    )
    return [sentence for sentence in sentences if sentence]


def _finding(report: Findings) -> str:
    """What the rows show where no requirement was given."""
    low, high = report.gap_interval
    if is_constant(report):
        return ""
    if report.gap_pair is None:
        return "No two groups have enough rows in a common class, so these rows cannot tell if it is fair."
    if report.established_pair is None:
        scope = " among the rates that were compared" if report.left_out else ""
        return (
            f"The gap could be noise, but these rows cannot rule out a true gap of up to {high:.3f}{scope}."
        )
    amount = f"{low:.3f}" if low >= 0.001 else np.format_float_positional(low, 1, fractional=False)
    by = "at a distance of" if report.task == "regression" else "by"
    difference = f"{_direction(report, report.established_pair)}, {by} at least {amount}"
    return f"The groups differ by more than noise: {difference}.{_other_pair(report)}"


def _judgement(report: Findings) -> list[str]:
    """The status, with a sentence for each requirement. The one that decides it comes first."""
    requirement, clauses = Requirement(report.tolerance, report.min_ratio), []
    if status := requirement.gap_status(report.gap_interval):
        clauses.append((status, _gap_clause(report, status)))
    if status := requirement.ratio_status(report.impact_ratio_interval):
        clauses.append((status, _ratio_clause(report, status)))
    sentences = [f"The {clause}" for _, clause in sorted(clauses, key=lambda c: c[0] != report.status)]
    if report.rows_needed is not None:
        sentences.append(f"About {report.rows_needed:,} more rows like these would decide it.")
    elif report.status == "inconclusive" and report.gap_pair is not None and not is_constant(report):
        cause = "the estimate is at the limit"
        if report.from_probabilities:
            cause = "the two ways to use the probabilities lie on either side of the limit"
        sentences.append(f"More rows like these are unlikely to decide it: {cause}.")
    return sentences


def _gap_clause(report: Findings, status: str) -> str:
    name = (
        "gap between predictions"
        if report.task == "regression"
        else f"{criterion_name(report.constraint)} gap"
    )
    if report.gap_pair is None:
        return f"{name} cannot be measured, since no two groups have enough rows in a common class."
    place = {"pass": "within", "fail": "above", "inconclusive": "which may be either side of"}[status]
    clause = f"{name} is {report.gap:.3f} ({_interval(report.gap_interval)}), {place} the tolerance of "
    clause += f"{report.tolerance:g}."
    if status == "pass" or report.established_pair is None:
        return clause
    direction = _direction(report, report.established_pair)
    return f"{clause} {direction[0].upper()}{direction[1:]}.{_other_pair(report)}"


def _ratio_clause(report: Findings, status: str) -> str:
    name = f"impact ratio for class {printable(report.pos_label)}"
    if report.ratio_pair is None:
        return f"{name} cannot be measured, since it needs two groups with enough rows, and some selected."
    place = {"pass": "above", "fail": "below", "inconclusive": "which may be either side of"}[status]
    clause = f"{name} is {report.impact_ratio:.3f} ({_interval(report.impact_ratio_interval)}), {place} the "
    _, higher, lower = _parts(report, report.ratio_pair)
    pair = "" if status == "pass" else f" The selection rate is lowest for {lower} and highest for {higher}."
    return f"{clause}minimum of {report.min_ratio:g}.{pair}"


def _direction(report: Findings, pair: Comparison) -> str:
    return "the {} is higher for {} than for {}".format(*_parts(report, pair))


def _other_pair(report: Findings) -> str:
    if report.gap_pair is None or report.established_pair == report.gap_pair:
        return ""
    rate, higher, lower = _parts(report, report.gap_pair)
    return f" The gap itself, in the {rate} of {higher} and {lower}, is larger but less certain."


def _left_out(report: Findings) -> str:
    if not report.left_out:
        return ""
    names, n_more = _names(report, report.left_out[:MAX_NAMED]), len(report.left_out) - MAX_NAMED
    more = f" and {n_more} more groups" if n_more > 0 else ""
    return f"The comparison is partial: figures that rest on too few rows were left out for {names}{more}."


def is_constant(report: Findings) -> bool:
    return sum(table["selected"].any() for table in report.by_class.values()) == 1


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


def _interval(interval: Interval) -> str:
    return "95% interval {:.3f} to {:.3f}".format(*interval)


def _names(report: Findings, groups: list[Any]) -> str:
    columns = report.by_group.index.names
    return ", ".join(group_name(group, columns) for group in groups)


def _parts(report: Findings, pair: Comparison) -> tuple[str, str, str]:
    names_class = len(report.by_class) > 2 or isinstance(pair.label, str)
    rate = RATE_NAMES[pair.rate] + (f" of class {printable(pair.label)}" if names_class else "")
    columns = report.by_group.index.names
    return rate, group_name(pair.higher, columns), group_name(pair.lower, columns)
