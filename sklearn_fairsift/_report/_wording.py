"""A report's sentences, from the macros of a text template.

A macro's lines are joined with single spaces, and with none before a line that starts with punctuation. In a
macro that gives several statements, each starts with a dash in the first column.
"""

import math
import re
from collections.abc import Callable, Mapping

import jinja2

from ._format import beside, listed, number, numbers, printable, quoted, whole_number

_STATEMENT_START = re.compile(r"^- ", re.MULTILINE)
_BREAK_BEFORE_PUNCTUATION = re.compile(r"\s*\n\s*(?=[,.;:)])")
_SPACES = re.compile(r"\s+")

_FILTERS: dict[str, Callable[..., str]] = {
    "plain": printable,
    "quoted": quoted,
    "listed": listed,
    "number": number,
    "beside": beside,
    "ends": lambda interval: "{} to {}".format(*numbers(*interval)),
    "count": whole_number,
    "rough": "{:z.2f}".format,
    "percent": "{:.1%}".format,
    "short": "{:z,.10g}".format,
    "spaced": lambda name: name.replace("_", " "),
}


class Wording:
    """The macros of ``templates/<name>.txt`` in a package. They can use ``names`` and the filters above."""

    def __init__(self, package: str, name: str, names: Mapping[str, object]) -> None:
        self.file_name = f"{name}.txt"
        self.templates = jinja2.Environment(
            loader=jinja2.PackageLoader(package),
            undefined=jinja2.StrictUndefined,
            extensions=["jinja2.ext.do"],
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters |= _FILTERS
        self.templates.tests |= {"finite": math.isfinite}
        self.templates.globals |= names

    def text(self, macro: str, *arguments: object) -> str:
        return _one_line(self._render(macro, arguments))

    def statements(self, macro: str, *arguments: object) -> list[str]:
        parts = _STATEMENT_START.split(self._render(macro, arguments))
        return [_one_line(part) for part in parts if part.strip()]

    def _render(self, macro: str, arguments: tuple[object, ...]) -> str:
        macros = self.templates.get_template(self.file_name).module
        return str(getattr(macros, macro)(*arguments))


def _one_line(text: str) -> str:
    text = _BREAK_BEFORE_PUNCTUATION.sub("", text)
    return printable(_SPACES.sub(" ", text).strip())
