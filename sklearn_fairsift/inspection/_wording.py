"""An audit in words and table cells, shared by its text and its HTML."""

from typing import Any

import numpy as np
import pandas as pd

from .._data import SMALL_CELL
from ._findings import Comparison, Findings
from ._markup import printable

RATE_NAMES = {"tpr": "true positive rate", "fpr": "false positive rate"}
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


def title(report: Findings) -> str:
    table = report.by_group
    at = "" if report.threshold is None else f" at a threshold of {report.threshold:.4g},"
    return f"Audit of {report.model_name}{at} on {table['count'].sum():,} rows in {len(table)} groups"


def figures(report: Findings) -> list[tuple[str, str, str]]:
    """Each overall figure's name, value and context."""
    majority = f"always predicting the most common class gives {report.majority_rate:.3f}"
    rows = [("Accuracy", f"{report.accuracy:.3f}", f"{report.balanced_accuracy:.3f} balanced; {majority}")]
    if report.gap_pair is None:
        rows.append(("Gap", "n/a", "no two groups can be compared"))
    else:
        interval = "95% interval {:.3f} to {:.3f}".format(*report.gap_interval)
        rows.append(("Gap", f"{report.gap:.3f}", interval))
        rows.append(("Chance gap", f"{report.chance_gap:.3f}", "typical of a fair model at these cell sizes"))
    if report.leakage is None:
        return [*rows, ("Leakage", "n/a", report._why_no_leakage)]
    scale = f"nats about the groups, given the label; {report.max_leakage:.3f} gives them away"
    return [*rows, ("Leakage", f"{report.leakage:.3f}", scale)]


def caption(report: Findings, label: Any) -> str:
    rest = " against the rest" if len(report.by_class) > 2 else " as the positive one"
    return f"By group, with class {printable(label)}{rest} (95% intervals in brackets)"


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The table as text, header first. The group's columns come first, and TPR and FPR last."""

    def rate(row: dict[str, Any], kind: str, size: int) -> str:
        if size == 0:
            return "no rows *"
        mark = " *" if size < SMALL_CELL else ""
        return f"{row[kind]:.3f} [{row[f'{kind}_low']:.3f}, {row[f'{kind}_high']:.3f}]{mark}"

    names = [printable(name or "group") for name in table.index.names]
    lines = [[*names, "rows", "positives", "accuracy", "selected", "TPR", "FPR"]]
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        group = [printable(part) for part in (label if len(names) > 1 else [label])]
        counts = [f"{row[name]:,}" for name in ("count", "positives")]
        shares = [f"{row[name]:.3f}" for name in ("accuracy", "selection_rate")]
        rates = [rate(row, "tpr", row["positives"]), rate(row, "fpr", row["negatives"])]
        lines.append([*group, *counts, *shares, *rates])
    return lines


def notes(report: Findings) -> list[str]:
    lines = []
    if any(table["small"].any() for table in report.by_class.values()):
        lines.append(f"* marks a small cell: the rate rests on under {SMALL_CELL} rows.")
        if report.min_cell_size < SMALL_CELL:
            lines[0] += f" Pass min_cell_size={SMALL_CELL} to leave such rates out of the gap."
    if report.min_cell_size > 1:
        lines.append(f"Rates that rest on under {report.min_cell_size} rows are left out of the gap.")
    if report.gap_pair is not None and report.gap > 0:
        rate, higher, lower = _parts(report, report.gap_pair)
        lines.append(f"The gap is the difference in {rate} between {higher} and {lower}.")
        if report.established_pair not in (None, report.gap_pair):
            lines[-1] += " The verdict cites another difference: the largest once noise is allowed for."
    if len(report.left_out) > MAX_NAMED:
        lines.append(f"Groups with a rate left out: {_names(report, report.left_out)}.")
    return lines


def verdict(report: Findings) -> str:
    if sum(table["selection_rate"].any() for table in report.by_class.values()) == 1:
        return "The model predicts the same class for every row, so its gap says nothing about fairness."
    if report.gap_pair is None:
        return "No two groups have enough rows in a common class, so these rows cannot tell if it is fair."
    sentences = [_finding(report), _other_pair(report), _left_out(report), _one_class(report)]
    return " ".join(sentence for sentence in sentences if sentence)


def _finding(report: Findings) -> str:
    low, high = report.gap_interval
    if report.established_pair is None:
        finding = f"The gap could be noise, but these rows cannot rule out a true gap of up to {high:.3f}"
        if report.left_out:
            finding += " among the rates that were compared"
    else:
        rate, higher, lower = _parts(report, report.established_pair)
        amount = f"{low:.3f}" if low >= 0.001 else np.format_float_positional(low, 1, fractional=False)
        finding = f"The groups differ by more than noise: the {rate} is higher for {higher} than for "
        finding += f"{lower}, by at least {amount}"
    if report.accuracy <= report.majority_rate and not _beats_guessing(report):
        finding += ", and the model is no more accurate than always predicting the most common class"
    return finding + "."


def _beats_guessing(report: Findings) -> bool:
    """Whether the balanced accuracy is two standard errors above chance.

    A model that weighs a rare class's errors more gives up plain accuracy on purpose, and passes this test.
    """
    sizes = np.array([table["positives"].sum() for table in report.by_class.values()])
    sizes = sizes[sizes > 0]
    chance = 1 / len(sizes)
    return report.balanced_accuracy > chance + 2 * chance * np.sqrt(chance * (1 - chance) * (1 / sizes).sum())


def _other_pair(report: Findings) -> str:
    if report.gap_pair is None or report.established_pair in (None, report.gap_pair):
        return ""
    rate, higher, lower = _parts(report, report.gap_pair)
    return f"The gap itself, in the {rate} of {higher} and {lower}, is larger but less certain."


def _left_out(report: Findings) -> str:
    if not report.left_out:
        return ""
    names, n_more = _names(report, report.left_out[:MAX_NAMED]), len(report.left_out) - MAX_NAMED
    more = f" and {n_more} more groups" if n_more > 0 else ""
    return f"The comparison is partial: a rate of {names}{more} was left out, for too few rows."


def _one_class(report: Findings) -> str:
    n_rows = report.by_group["count"].sum()
    shares = {label: t["selection_rate"] @ t["count"] / n_rows for label, t in report.by_class.items()}
    usual = max(shares, key=shares.__getitem__)
    others, true_others = 1 - shares[usual], 1 - report.by_class[usual]["positives"].sum() / n_rows
    if others > max(RARELY, min(SELDOM, true_others / 2)) + 1e-12:
        return ""
    return (
        f"The model almost always predicts one class, {printable(usual)} (all but {round(others * n_rows):,} "
        f"of {n_rows:,} rows), which by itself keeps a gap small."
    )


def _names(report: Findings, groups: list[Any]) -> str:
    columns = report.by_group.index.names
    return ", ".join(group_name(group, columns) for group in groups)


def as_text(report: Findings) -> str:
    table, n_levels = cells(report.by_group), report.by_group.index.nlevels
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = "<" * n_levels + ">>>><<"
    blocks = [
        [title(report)],
        [f"{name:<11} {value:>5}  {context}" for name, value, context in figures(report)],
        [caption(report, report.pos_label)]
        + ["  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in table],
        notes(report),
        [verdict(report)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _parts(report: Findings, pair: Comparison) -> tuple[str, str, str]:
    rate = RATE_NAMES[pair.rate] + (f" of class {printable(pair.label)}" if len(report.by_class) > 2 else "")
    columns = report.by_group.index.names
    return rate, group_name(pair.higher, columns), group_name(pair.lower, columns)
