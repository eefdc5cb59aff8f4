"""The tables that New York City's Local Law 144 asks for (6 RCNY 5-301)."""

import datetime
from typing import Any

from .._report import Block, Note, Table, Values
from ..inspection import AuditReport


def local_law_blocks(
    selections: AuditReport | None, scorings: AuditReport | None, median: float
) -> list[Block]:
    """Tables of selection rates, of scoring rates, or of both. A scoring is a score above the ``median``."""
    report, today = selections or scorings, datetime.date.today().isoformat()
    assert report is not None
    unknown: dict[Any, int] = {name: int(count) for name, count in report.unknown["count"].items()}
    sex, race = unknown
    blocks: list[Block] = [
        Note(
            f"Local Law 144 summary, {today}. Of the {report.n_rows:,} people assessed, "
            f"{report.n_unknown:,} are of unknown {sex} or {race}: {unknown[sex]:,} of unknown {sex}, and "
            f"{unknown[race]:,} of unknown {race}. Each table leaves out those whom it cannot place."
        ),
        Values({"local_law_144": {"date": today, "assessed": report.n_rows, "unknown": report.n_unknown}}),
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
        share = f"{100 * report.min_group_share:g}%"
        blocks.append(Note(f"A group with under {share} of the rows is shown, and has no impact ratio."))
    return blocks


def _tables(report: AuditReport, kind: str, chosen: str) -> list[Table]:
    names = {
        "count": "applicants",
        "selected": chosen,
        "selection_rate": f"{kind}_rate",
        "impact_ratio": "impact_ratio",
    }
    headings = {name: name.replace("_", " ") for name in names.values()}
    tables = [*report.by_attribute.items(), (" and ".join(report.by_attribute), report.by_group)]
    return [
        Table(
            f"{kind.capitalize()} rates by {name}",
            table[list(names)].rename(columns=names),
            headings,
            key=f"{kind}_rates_by_{key}",
        )
        for (name, table), key in zip(tables, ["sex", "race", "intersection"], strict=True)
    ]
