"""An audit as HTML."""

from typing import Any

import numpy as np

from . import _markup, _wording
from ._findings import Findings
from ._markup import text_element

#: With more classes than this, a table for each would make the page too long to open. ``by_class`` has all.
MAX_CLASS_TABLES = 20


def fragment(report: Findings) -> str:
    parts = [text_element("h2", _wording.title(report)), _markup.figure_cards(_wording.figures(report))]
    parts += [
        text_element("h3", _wording.caption(report, report.pos_label)),
        _table(report, report.pos_label),
    ]
    for label in report.by_class if 2 < len(report.by_class) <= MAX_CLASS_TABLES else ():
        if label != report.pos_label:
            summary = text_element("summary", _wording.caption(report, label))
            parts.append(f"<details>{summary}{_table(report, label)}</details>")
    parts += [text_element("p", note, "note") for note in _wording.notes(report)]
    return _markup.fragment([*parts, text_element("p", _wording.verdict(report), "verdict")])


def _table(report: Findings, label: Any) -> str:
    table = report.by_class[label]
    header, *lines = _wording.cells(table)
    styles = ["name"] * table.index.nlevels + ["number"] * 4 + ["rate"] * 2
    rows = []
    for line, figures in zip(lines, table.to_dict("records"), strict=True):
        row = "".join(text_element("td", cell, style) for cell, style in zip(line[:-2], styles, strict=False))
        for kind, cell in zip(("tpr", "fpr"), line[-2:], strict=True):
            bar = _bar(figures[kind], figures[f"{kind}_low"], figures[f"{kind}_high"])
            row += f'<td class="rate">{text_element("span", cell, "small" * cell.endswith("*"))}{bar}</td>'
        rows.append(row)
    head = "".join(text_element("th", cell, style) for cell, style in zip(header, styles, strict=True))
    return _markup.table(head, rows)


def _bar(rate: float, low: float, high: float) -> str:
    """The rate and its interval on a line from 0 to 1."""
    if np.isnan(rate):
        return ""
    interval = f'<i style="left:{low:.1%};width:{high - low:.1%}"></i>'
    return f'<div class="bar" aria-hidden="true">{interval}<b style="left:{rate:.1%}"></b></div>'
