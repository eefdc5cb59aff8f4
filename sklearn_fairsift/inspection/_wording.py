"""An audit in words and table cells, shared by its text and its HTML."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._groups import SMALL_CELL

if TYPE_CHECKING:
    from ._report import AuditReport, Comparison

RATE_NAMES = {"tpr": "true positive rate", "fpr": "false positive rate"}


def printable(value: Any) -> str:
    """The value as one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def group_name(label: Any, columns: Any) -> str:
    """A group for a sentence or a legend. A bare number says little, so it gets its column's name."""
    parts = [
        printable(part if isinstance(part, str) else f"{column}={part}" if column else f"group {part}")
        for part, column in zip(label if len(columns) > 1 else [label], columns, strict=True)
    ]
    return f"({', '.join(parts)})" if len(parts) > 1 else parts[0]


def title(report: "AuditReport") -> str:
    table = report.by_group
    return f"Audit of {report.model_name} on {table['count'].sum():,} rows in {len(table)} groups"


def figures(report: "AuditReport") -> list[tuple[str, str, str]]:
    """Each overall figure's name, value and context."""
    majority = f"always predicting the most common class gives {report.majority_rate:.3f}"
    rows = [("Accuracy", f"{report.accuracy:.3f}", majority)]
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


def caption(report: "AuditReport", label: Any) -> str:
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


def notes(report: "AuditReport") -> list[str]:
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
    return lines


def verdict(report: "AuditReport") -> str:
    low, high = report.gap_interval
    if sum(table["selection_rate"].any() for table in report.by_class.values()) == 1:
        return "The model predicts the same class for every row, so its gap says nothing about fairness."
    if report.gap_pair is None:
        return "No two groups have enough rows in a common class, so these rows cannot tell if it is fair."
    if report.established_pair is None:
        finding = f"The gap could be noise, but these rows cannot rule out a true gap of up to {high:.3f}"
    else:
        rate, higher, lower = _parts(report, report.established_pair)
        amount = f"{low:.3f}" if low >= 0.001 else np.format_float_positional(low, 1, fractional=False)
        finding = f"The groups differ by more than noise: the {rate} is higher for {higher} than for "
        finding += f"{lower}, by at least {amount}"
    if report.accuracy <= report.majority_rate:
        finding += ", and the model is no more accurate than always predicting the most common class"
    return finding + "."


def as_text(report: "AuditReport") -> str:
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


def _parts(report: "AuditReport", pair: "Comparison") -> tuple[str, str, str]:
    rate = RATE_NAMES[pair.rate] + (f" of class {printable(pair.label)}" if len(report.by_class) > 2 else "")
    columns = report.by_group.index.names
    return rate, group_name(pair.higher, columns), group_name(pair.lower, columns)
