"""Blocks as a page. The templates escape every value, so a user's text stays text."""

import datetime
from collections.abc import Sequence
from functools import cache

import jinja2

from .. import __version__
from ._blocks import Block
from ._charts import COLOURS
from ._format import number, printable


def render_html(blocks: Sequence[Block], *, whole_page: bool = True) -> str:
    """One file with no script and nothing to fetch, or only its styled element, for a notebook."""
    template = _templates().get_template("page.html" if whole_page else "report.html")
    return template.render(blocks=blocks)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"version": __version__, "today": datetime.date.today, "colours": COLOURS}
    templates.filters |= {"kind": lambda block: type(block).__name__, "number": number}
    return templates
