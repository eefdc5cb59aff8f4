"""The tables that New York City's Local Law 144 asks for (6 RCNY 5-301)."""

import datetime

from .._report import Block, JsonValues, Note, ReportTable
from ..inspection import AuditReport
from ..inspection._tables import limits_of


def local_law_blocks(
    selections: AuditReport | None, scorings: AuditReport | None, median: float | None
) -> list[Block]:
    """Tables of selection rates, of scoring rates, or of both. A scoring is a score above the ``median``."""
    report = selections or scorings
    assert report is not None
    today = datetime.date.today().isoformat()
    blocks: list[Block] = [
        Note(f"Local Law 144 summary, {today}. {_who_was_assessed(report)}"),
        JsonValues(
            {"local_law_144": {"date": today, "assessed": report.n_rows, "unknown": report.n_unknown}}
        ),
    ]
    if selections is not None:
        blocks += _tables(selections, "selection", "selected")
    if scorings is not None:
        blocks += _tables(scorings, "scoring", "above_median")
        blocks.append(
            Note(f"A scoring rate is the share of a group above the median of all scores, {median:g}.")
        )
        if selections is not None and scorings.status:
            blocks.append(
                Note(f"The status is that of the decisions. For the scores alone: {scorings.verdict}")
            )
    if report.min_group_share:
        blocks.append(
            Note(
                f"A group with under {100 * report.min_group_share:g}% of the rows is shown, and has no "
                "impact ratio. The summary must give the auditor's justification for excluding it."
            )
        )
    return blocks


def _rows_are_people(report: AuditReport) -> bool:
    return report.n_clusters in (None, report.n_rows)


def _who_was_assessed(report: AuditReport) -> str:
    assessed = f"{report.n_rows:,} people assessed"
    if not _rows_are_people(report):
        assessed = f"{report.n_rows:,} assessments of {report.n_clusters:,} people"
    (first, n_first), (second, n_second) = report.unknown["count"].items()
    return (
        f"Of the {assessed}, {report.n_unknown:,} are of unknown {first} or {second}: {n_first:,.0f} of "
        f"unknown {first}, and {n_second:,.0f} of unknown {second}. Each table leaves out those whom it "
        "cannot place."
    )


def _tables(report: AuditReport, kind: str, chosen: str) -> list[ReportTable]:
    names = {
        "count": "applicants",
        "selected": chosen,
        "selection_rate": f"{kind}_rate",
        "impact_ratio": "impact_ratio",
    }
    headings = {name: name.replace("_", " ") for name in names.values()}
    if not _rows_are_people(report):
        headings["applicants"] = "assessments"
    tables = {(name, name): table for name, table in report.by_attribute.items()}
    tables[" and ".join(report.by_attribute), "intersection"] = report.by_group
    return [
        ReportTable(
            f"{kind.capitalize()} rates by {name}",
            table[list(names)].rename(columns=names),
            headings,
            limits=limits_of(None, report.min_ratio),
            key=f"{kind}_rates_by_{key}",
        )
        for (name, key), table in tables.items()
    ]
