"""A report is a list of blocks. Text, HTML and JSON each have one renderer."""

from ._base import Report
from ._blocks import (
    Block,
    Charts,
    Facts,
    Figure,
    Figures,
    Heading,
    Listing,
    Method,
    Note,
    Title,
    Values,
    Verdict,
    retitled,
    with_section,
)
from ._charts import COLOURS, MAX_LEGEND, Chart, Line, LineChart, ScatterChart, Span, SpanChart
from ._html import render_html
from ._json import render_json
from ._table import Table, number, numbers, printable
from ._text import render_text

__all__ = [
    "COLOURS",
    "MAX_LEGEND",
    "Block",
    "Chart",
    "Charts",
    "Facts",
    "Figure",
    "Figures",
    "Heading",
    "Line",
    "LineChart",
    "Listing",
    "Method",
    "Note",
    "Report",
    "ScatterChart",
    "Span",
    "SpanChart",
    "Table",
    "Title",
    "Values",
    "Verdict",
    "number",
    "numbers",
    "printable",
    "render_html",
    "render_json",
    "render_text",
    "retitled",
    "with_section",
]
