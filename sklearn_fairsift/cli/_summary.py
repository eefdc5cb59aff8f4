"""What the command says about the rows that it left out, and about the audits of ``--by`` together."""

from argparse import Namespace
from collections.abc import Mapping

import pandas as pd

from .._data import Label
from .._report import Block, JsonValues, Note, ReportTable, Title, Verdict, printable
from .._stats import worst_status
from .._validation import listing
from ..inspection import AuditReport
from ..inspection._names import missing_value_notes, outside_notes
from ..inspection._tables import limits_of
from ._log import Log

_VERBS = {"fail": "missed", "inconclusive": "undecided", "pass": "met"}


def kept_rows(log: Log, flags: Namespace) -> list[Block]:
    if not flags.keep:
        return []
    conditions = " and ".join(
        f"{name} is {' or '.join(map(repr, words))}" for name, words in flags.keep.items()
    )
    n_kept = len(log.frame) + len(log.dropped)
    return [
        Note(f"Of the file's {log.n_rows_in_file:,} rows, only the {n_kept:,} where {conditions} count."),
        JsonValues({"kept": flags.keep}),
    ]


def dropped_rows(log: Log, flags: Namespace) -> list[Block]:
    """How many rows each group lost, since a loss that falls on one group can hide a gap."""
    if not flags.drop_incomplete:
        return []
    if log.dropped.empty:
        return [Note("No row was incomplete."), JsonValues({"dropped": []})]
    rows = pd.concat(
        [log.frame[flags.groups].assign(_lost=False), log.dropped[flags.groups].assign(_lost=True)]
    )
    groups = [rows[name].cat.add_categories("unknown").fillna("unknown") for name in flags.groups]
    table = (
        rows["_lost"]
        .groupby(groups, observed=True)
        .agg(dropped="sum", share="mean")
        .sort_index(key=lambda level: level.astype(str))
    )
    caption = f"{len(log.dropped):,} incomplete rows were left out"
    return [
        ReportTable(
            caption, table, {"dropped": "rows left out", "share": "share of the group"}, key="dropped"
        )
    ]


def overview(
    audits: Mapping[Label, AuditReport | ValueError], log: Log, flags: Namespace
) -> tuple[list[Block], str | None]:
    """The summary of one audit, or the reason for none, for each value of ``--by``, and the worst status."""
    has_limit = flags.min_ratio is not None or flags.tolerance is not None
    n_rows = log.frame[flags.by].value_counts()
    rows = [{"rows": n_rows[value]} | _figures(audit, has_limit) for value, audit in audits.items()]
    table = pd.DataFrame(rows, pd.Index(list(audits), name=flags.by))
    status = worst_status(table["status"])
    headings = {"rows": "rows", "gap": "gap", "impact_ratio": "impact ratio"} | (
        {"status": "status"} if has_limit else {}
    )
    reasons = {value: str(audit) for value, audit in audits.items() if isinstance(audit, ValueError)}
    missing_values = log.missing_values()
    blocks: list[Block] = [
        Title(f"Audits by {flags.by}, on {len(log.frame):,} rows"),
        Verdict(
            _finding(table, flags.by) if has_limit else f"Each {flags.by} was audited alone, with no limit.",
            status,
        ),
        ReportTable(
            f"Each {flags.by} (95% intervals in brackets)",
            table,
            headings,
            limits=limits_of(flags.tolerance, flags.min_ratio),
            key="summary",
        ),
        *map(Note, outside_notes(flags.tolerance, flags.min_ratio)),
        *(Note(f"{flags.by} {value} was not audited: {reason}") for value, reason in reasons.items()),
        *kept_rows(log, flags),
        *dropped_rows(log, flags),
        *map(Note, missing_value_notes(missing_values)),
        JsonValues(
            {"by": flags.by, "status": status, "not_audited": reasons, "missing_values": missing_values}
        ),
    ]
    return blocks, status


def _figures(audit: AuditReport | ValueError, has_limit: bool) -> dict[str, float | str | None]:
    if isinstance(audit, ValueError):
        return {"status": "inconclusive" if has_limit else None}
    figures: dict[str, float | str | None] = {"status": audit.status}
    for name in ("gap", "impact_ratio"):
        figures[name] = getattr(audit, name)
        figures[f"{name}_low"], figures[f"{name}_high"] = getattr(audit, f"{name}_interval")
    return figures


def _finding(table: pd.DataFrame, by: str) -> str:
    values = {status: table.index[table["status"] == status].tolist() for status in _VERBS}
    clauses = [
        f"{verb} for {listing(values[status], 5)}" for status, verb in _VERBS.items() if values[status]
    ]
    return printable(f"By {by}, the requirement is {'; '.join(clauses)}.")
