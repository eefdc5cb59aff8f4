"""``fairsift audit``: from the flags to a report."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._criteria import positive_class
from .._data import Column, Label, encode_labels, label_order
from .._report import Block, JsonValues, Note, with_section
from .._spelling import value_key
from .._validation import listing
from ..inspection import AuditReport, _long_log, audit_predictions
from ..inspection._operating_point import OperatingPoint
from ._arguments import as_flags
from ._local_law import local_law_blocks
from ._log import Log, read_log
from ._output import check_outputs, write_outputs
from ._summary import dropped_rows, kept_rows, overview

#: The most values of ``--by``, each of which adds an audit to the page.
MAX_AUDITS = 200
Arguments = dict[str, Any]


def run_audit(flags: Namespace) -> tuple[str, str | None]:
    """Audit the file and write the outputs. Give the report as text, and its status."""
    check_outputs(flags)
    log = read_log(flags)
    if flags.by is None:
        report, notes = _audit_log(log, flags)
        blocks = with_section(report._blocks(), [*kept_rows(log, flags), *notes])
        return write_outputs(flags, blocks), report.status
    audits, parts = _audit_each(log, flags)
    blocks, status = overview(audits, log, flags)
    return write_outputs(flags, blocks, parts), status


def _audit_each(
    log: Log, flags: Namespace
) -> tuple[dict[Label, AuditReport | ValueError], dict[str, list[Block]]]:
    """For each value of ``--by``, its report or the reason for none. Also the reports' blocks, by title."""
    values = sorted(log.frame[flags.by].unique().tolist(), key=label_order)
    if len(values) > MAX_AUDITS:
        raise ValueError(
            f"Column {flags.by!r} has {len(values):,} values, and the limit for --by is {MAX_AUDITS}."
        )
    audits: dict[Label, AuditReport | ValueError] = {}
    parts = {}
    for value in values:
        try:
            report, notes = _audit_log(log.where(flags.by, value), flags)
        except ValueError as error:  # such as a job that only men applied for
            audits[value] = ValueError(as_flags(str(error)))
        else:
            audits[value] = report
            parts[f"{flags.by}: {value}"] = with_section(
                report._blocks(), [*notes, JsonValues({"value": value})]
            )
    if not parts:
        raise ValueError(f"No value of {flags.by!r} can be audited. For {values[0]!r}: {audits[values[0]]}")
    return audits, parts


def _audit_log(log: Log, flags: Namespace) -> tuple[AuditReport, list[Block]]:
    """The library's report, and what the command adds to it."""
    frame = log.frame
    shared = _shared_arguments(frame, flags)
    notes = dropped_rows(log, flags)
    if log.is_regression:
        outcomes = {"y_true": frame.get(flags.label), "y_pred": frame[flags.score], "task": "regression"}
    elif flags.decision is not None:
        outcomes = _decisions(frame, flags)
        notes += _other_decisions(frame[flags.decision], flags.pos_label)
    else:
        outcomes, rule = _selections(frame, flags)
        notes.append(Note(f"A row counts as selected if its {flags.score} is {rule}."))
    report = replace(_audit(outcomes | shared), missing_values=log.missing_values())
    if flags.local_law_144:
        notes += _local_law_section(frame, flags, report, shared)
    return report, notes


def _audit(arguments: Arguments) -> AuditReport:
    """A long log is reduced to its distinct rows, to save memory. Quantities and IDs would leave them all."""
    has_quantities = any(isinstance(control, Column) for control in (arguments["controls"] or {}).values())
    has_quantities |= arguments["task"] == "regression" or arguments.get("y_score") is not None
    if len(arguments["y_pred"]) < _long_log.PART_ROWS or has_quantities or arguments["clusters"] is not None:
        return audit_predictions(**arguments)
    return audit_predictions(**_long_log.reduce_log(**arguments))


def _shared_arguments(frame: pd.DataFrame, flags: Namespace) -> Arguments:
    """The arguments of ``audit_predictions`` that do not depend on what is audited."""
    controls = {name: frame[name] for name in flags.controls}
    for name, values in controls.items():
        if values.dtype.kind == "f":
            controls[name] = Column(name, values.to_numpy(), argument="controls", declared="numeric")
    return {
        "sensitive_features": frame[flags.groups],
        "controls": controls or None,
        "clusters": frame.get(flags.clusters),
        "periods": frame.get(flags.periods),
        "sample_weight": frame.get(flags.weights),
        "reference": tuple(flags.reference)
        if len(flags.reference) > 1
        else next(iter(flags.reference), None),
        "constraint": flags.constraint,
        "tolerance": flags.tolerance,
        "min_ratio": flags.min_ratio,
        "min_cell_size": flags.min_cell_size,
        "min_group_share": flags.min_group_share,
        "missing_groups": flags.missing_groups,
        "intersectional": not flags.overlapping,
        "random_state": 0,
    }


def _decisions(frame: pd.DataFrame, flags: Namespace) -> Arguments:
    return {
        "y_true": frame.get(flags.label),
        "y_pred": frame[flags.decision],
        "y_score": frame.get(flags.score),
        "pos_label": flags.pos_label or None,
        "task": "classification",
    }


def _selections(frame: pd.DataFrame, flags: Namespace) -> tuple[Arguments, str]:
    """The decisions that follow from the scores, and the rule in words."""
    scores = frame[flags.score]
    if flags.selection_rate is not None:
        weights = np.ones(len(frame)) if flags.weights is None else frame[flags.weights].to_numpy()
        selection = OperatingPoint(selection_rate=flags.selection_rate).select(scores.to_numpy(), weights)
        selected = selection.is_selected
        rule = f"among the highest {100 * flags.selection_rate:g}%, which start at {selection.cut:g}"
        if selection.n_tied:
            rule += f". The {selection.n_tied:,} rows that tie there are drawn by lot"
    elif flags.threshold in (None, "median"):
        median = scores.median()
        selected = scores > median
        rule = f"above the median, {median:g}"
    else:
        selected = scores >= flags.threshold
        rule = f"at least {flags.threshold:g}"
    true = None
    if flags.label is not None:
        codes, classes = encode_labels(frame[flags.label], "--label")
        positive = [positive_class(classes.tolist(), label, "--score") for label in flags.pos_label or [None]]
        true = np.isin(codes, positive)
    return {"y_true": true, "y_pred": selected, "y_score": scores, "task": "classification"}, rule


def _other_decisions(decisions: pd.Series, favourable: list[str]) -> list[Note]:
    """Where several decisions are not favourable, a note that shows any typo among them."""
    others = {value_key(decision): decision for decision in decisions.unique()}
    for decision in favourable:
        others.pop(value_key(decision), None)
    if not favourable or len(others) < 2:
        return []
    selected = " or ".join(map(repr, favourable))
    return [
        Note(f"Only {selected} counts as selected. The other decisions are {listing(others.values(), 30)}.")
    ]


def _local_law_section(
    frame: pd.DataFrame, flags: Namespace, report: AuditReport, shared: Arguments
) -> list[Block]:
    """The law asks for selection rates of any decisions, and for scoring rates of any scores."""
    if flags.score is None:
        return local_law_blocks(report, None, None)
    scores = frame[flags.score]
    median = scores.median()
    if flags.decision is None and flags.selection_rate is None and flags.threshold in (None, "median"):
        return local_law_blocks(None, report, median)
    above_median = {"y_true": None, "y_pred": scores > median, "task": "classification", "constraint": None}
    return local_law_blocks(report, _audit(shared | above_median), median)
