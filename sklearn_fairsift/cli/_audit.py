"""``fairsift audit``: from the flags to a report."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from .._criteria import positive_class
from .._data import Column, encode_labels
from .._report import Block, Note, with_section
from .._spelling import value_key
from .._validation import listing
from ..inspection import AuditReport, _long_log, audit_predictions
from ._local_law import local_law_blocks
from ._log import Log, read_log
from ._output import check_outputs, write_outputs

Arguments = dict[str, Any]


def run_audit(flags: Namespace) -> tuple[str, str | None]:
    """Audit the file and write the outputs. Give the report as text, and its status."""
    check_outputs(flags)
    report, notes = _audit_log(read_log(flags), flags)
    return write_outputs(with_section(report._blocks(), notes), flags), report.status


def _audit_log(log: Log, flags: Namespace) -> tuple[AuditReport, list[Block]]:
    """The library's report, and what the command adds to it."""
    frame = log.frame
    shared = _shared_arguments(frame, flags)
    notes: list[Block] = []
    if log.is_regression:
        outcomes = {"y_true": frame.get(flags.label), "y_pred": frame[flags.score], "task": "regression"}
    elif flags.decision is not None:
        outcomes = _decisions(frame, flags)
        notes += _other_decisions(frame[flags.decision], flags.pos_label)
    else:
        outcomes, rule = _selections(frame, flags)
        notes.append(Note(f"A row counts as selected if its {flags.score} is {rule}."))
    report = replace(_audit(outcomes | shared), missing_values=log.missing_values)
    if flags.local_law_144:
        notes += _local_law_section(frame, flags, report, shared)
    return report, notes


def _audit(arguments: Arguments) -> AuditReport:
    """A long log is reduced to its distinct rows, to save memory. Quantities and IDs would leave them all."""
    has_quantities = any(isinstance(control, Column) for control in (arguments["controls"] or {}).values())
    has_quantities |= arguments["task"] == "regression" or arguments.get("y_score") is not None
    if len(arguments["y_pred"]) < _long_log.PART_ROWS or has_quantities or arguments["clusters"] is not None:
        return audit_predictions(**arguments)
    return audit_predictions(**_long_log.reduced(arguments))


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
        "pos_label": flags.pos_label,
        "task": "classification",
    }


def _selections(frame: pd.DataFrame, flags: Namespace) -> tuple[Arguments, str]:
    """The decisions that follow from the scores, and the rule in words."""
    scores = frame[flags.score]
    if flags.threshold is None:
        selected = scores > scores.median()
        rule = f"above the median, {scores.median():g}"
    else:
        selected = scores >= flags.threshold
        rule = f"at least {flags.threshold:g}"
    true = None
    if flags.label is not None:
        codes, classes = encode_labels(frame[flags.label], "--label")
        true = codes == positive_class(classes.tolist(), flags.pos_label, needed_by="--score")
    return {"y_true": true, "y_pred": selected, "y_score": scores, "task": "classification"}, rule


def _other_decisions(decisions: pd.Series, pos_label: str | None) -> list[Note]:
    """Where several decisions are not the favourable one, a note that shows any typo among them."""
    others = {value_key(decision): decision for decision in decisions.unique()}
    others.pop(value_key(pos_label), None)
    if pos_label is None or len(others) < 2:
        return []
    return [
        Note(f"Only {pos_label!r} counts as selected. The other decisions are {listing(others.values())}.")
    ]


def _local_law_section(
    frame: pd.DataFrame, flags: Namespace, report: AuditReport, shared: Arguments
) -> list[Block]:
    """The law asks for selection rates of any decisions, and for scoring rates of any scores."""
    if flags.score is None:
        return local_law_blocks(report, None, None)
    scores = frame[flags.score]
    if flags.decision is None and flags.threshold is None:
        return local_law_blocks(None, report, scores.median())
    above_median = {"y_true": None, "y_pred": scores > scores.median(), "task": "classification"}
    return local_law_blocks(report, _audit(shared | above_median | {"constraint": None}), scores.median())
