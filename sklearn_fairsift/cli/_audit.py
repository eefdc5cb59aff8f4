"""``fairsift audit``: from the flags to a report and its files."""

import json
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from .._criteria import positive_class
from .._data import MAX_NUMERIC_LEVELS, encode_labels
from .._report import Note, render_html, render_json, render_text, retitled, with_section
from .._spelling import value_key
from .._validation import listing
from ..inspection import AuditReport, _long_log, audit_predictions
from ._files import read_file
from ._local_law import local_law_blocks
from ._values import Values


def run_audit(flags: Namespace) -> tuple[str, str | None]:
    """Audit the file and write the outputs. Give the report as text, and its status."""
    _check_outputs(flags.file, [path for path in (flags.html, flags.json) if path])
    named = [
        *flags.groups,
        flags.decision,
        flags.score,
        flags.label,
        flags.clusters,
        flags.periods,
        flags.weights,
    ]
    wanted = [name for name in [*named, *(flags.controls or ())] if name is not None]
    if twice := [name for name in wanted if wanted.count(name) > 1]:
        raise ValueError(f"The column {twice[0]!r} is named twice. Give each column one role.")
    sheet = read_file(flags.file, wanted, flags.sheet, flags.encoding)
    values = Values(sheet, flags.decimal, flags.date_order and flags.date_order == "day-first")

    shared = _shared_arguments(flags, values)
    scores = None if flags.score is None else values.amounts(flags.score)
    median = np.nan if scores is None else float(np.median(scores))
    outcomes, notes = _outcomes(flags, values, scores, median)
    report = _audit(outcomes | shared)
    if flags.local_law_144:
        scorings: AuditReport | None = None
        is_by_median = flags.decision is None and flags.threshold is None
        if scores is not None:
            parity: dict[str, Any] = shared | {"constraint": None}
            scorings = (
                report if is_by_median else _audit({"y_true": None, "y_pred": scores > median} | parity)
            )
        notes += local_law_blocks(None if is_by_median else report, scorings, median)

    details = {"Data": flags.file.name} | dict(flags.detail)
    blocks = with_section(report._blocks(), notes)
    outputs = {}
    if flags.html:
        outputs[flags.html] = render_html(retitled(blocks, flags.title, details))
    if flags.json:
        outputs[flags.json] = json.dumps(render_json(blocks), indent=1, ensure_ascii=False) + "\n"
    text = render_text(retitled(blocks, flags.title, dict(flags.detail)))
    _write_all(outputs)
    return text, report.status


def _audit(arguments: dict[str, Any]) -> AuditReport:
    """A long log is reduced to its distinct rows, to save memory. Amounts and IDs would leave them all."""
    needs_rows = any(arguments.get(name) is not None for name in ("y_score", "clusters"))
    needs_rows |= any(isinstance(column, np.ndarray) for column in arguments.get("controls", {}).values())
    if len(arguments["y_pred"]) < _long_log.PART_ROWS or needs_rows or arguments.get("task") == "regression":
        return audit_predictions(**arguments)
    return audit_predictions(**_long_log.reduced(arguments))


def _shared_arguments(flags: Namespace, values: Values) -> dict[str, Any]:
    """The arguments of ``audit_predictions`` that do not depend on what is audited."""
    missing_groups = flags.missing_groups or ("ignore" if flags.local_law_144 else "error")
    groups = {name: values.groups(name, allow_unknown=missing_groups == "ignore") for name in flags.groups}
    for name, column in groups.items():
        if column.cat.categories.dtype.kind in "iuf" and len(column.cat.categories) > MAX_NUMERIC_LEVELS:
            raise ValueError(
                f"Column {name!r} has more than {MAX_NUMERIC_LEVELS} distinct numbers, and looks like a "
                "measurement, not groups. Add a column of ranges, such as 'under 40' and '40 or over'."
            )
    same = ["constraint", "tolerance", "min_ratio", "min_cell_size", "min_group_share", "intersectional"]
    arguments = {name: getattr(flags, name) for name in same}
    arguments |= {"sensitive_features": groups, "missing_groups": missing_groups, "random_state": 0}
    if flags.reference:
        arguments["reference"] = tuple(flags.reference) if len(flags.reference) > 1 else flags.reference[0]
    if flags.controls:
        arguments["controls"] = {name: _control(values, name) for name in flags.controls}
    for argument, name, read in [
        ("clusters", flags.clusters, values.ids),
        ("periods", flags.periods, values.periods),
        ("sample_weight", flags.weights, values.amounts),
    ]:
        arguments |= {} if name is None else {argument: read(name)}
    return arguments


def _control(values: Values, name: str) -> Any:
    return values.amounts(name) if values.holds_amounts(name, MAX_NUMERIC_LEVELS) else values.labels(name)


def _outcomes(
    flags: Namespace, values: Values, scores: Any, median: float
) -> tuple[dict[str, Any], list[Any]]:
    """What is audited, and a note if the command chose a cut-off.

    A score alone is compared as an amount, unless the question is about who is selected.
    """
    has_amounts = flags.label is not None and flags.decision is None and values.holds_amounts(flags.label, 2)
    true = None if flags.label is None else (values.amounts if has_amounts else values.labels)(flags.label)
    if flags.decision is not None:
        if values.holds_amounts(flags.decision, MAX_NUMERIC_LEVELS):
            raise ValueError(f"Column {flags.decision!r} holds amounts, not decisions. Name it with --score.")
        decided = values.labels(flags.decision)
        given = {"y_pred": decided, "y_score": scores, "pos_label": flags.pos_label}
        return {"y_true": true, "task": "classification"} | given, _other_decisions(decided, flags.pos_label)
    selects = flags.threshold is not None or flags.local_law_144 or flags.min_ratio is not None
    if has_amounts and selects:
        raise ValueError(f"Column {flags.label!r} holds amounts, so it cannot say who should be selected.")
    if has_amounts or (true is None and not selects):
        return {"y_true": true, "y_pred": scores, "task": "regression"}, []
    if true is not None:
        codes, classes = encode_labels(true, "--label")
        true = codes == positive_class(classes.tolist(), flags.pos_label, needed_by="--score")
    if flags.threshold is None:
        selected, rule = scores > median, f"above the median, {median:g}"
    else:
        selected, rule = scores >= flags.threshold, f"at least {flags.threshold:g}"
    note = Note(f"A row counts as selected if its {flags.score} is {rule}.")
    return {"y_true": true, "y_pred": selected, "y_score": scores}, [note]


def _other_decisions(decided: pd.Series, pos_label: str | None) -> list[Note]:
    """Where several decisions are not the favourable one, a note that shows any typo among them."""
    others = {value_key(v): v for v in decided.cat.categories if value_key(v) != value_key(pos_label)}
    if pos_label is None or len(others) < 2:
        return []
    return [
        Note(f"Only {pos_label!r} counts as selected. The other decisions are {listing(others.values())}.")
    ]


def _check_outputs(source: Path, outputs: list[Path]) -> None:
    """Refuse, before the work, a path that cannot be written or that would lose a file."""
    for index, path in enumerate(outputs):
        others = [source, *outputs[:index]]
        if any(
            path.resolve() == o.resolve() or (path.exists() and o.exists() and path.samefile(o))
            for o in others
        ):
            raise ValueError(
                f"{str(path)!r} is named twice, and would be overwritten. Choose another output."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{str(path)!r} cannot be written: it must be a file in a folder that exists.")


def _write_all(outputs: Mapping[Path, str]) -> None:
    """No file is replaced until all have been written in full beside their places."""
    with ExitStack() as stack:
        drafts = {}
        for path, text in outputs.items():
            if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
                path.write_text(text, encoding="utf-8")
                continue
            target = path.resolve()
            drafts[target] = Path(stack.enter_context(TemporaryDirectory(dir=target.parent))) / target.name
            drafts[target].write_text(text, encoding="utf-8")
            if target.exists():
                drafts[target].chmod(target.stat().st_mode)
        for target, draft in drafts.items():
            draft.replace(target)
