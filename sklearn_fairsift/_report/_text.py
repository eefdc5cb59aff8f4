"""Blocks as text for a terminal: the figures and the tables, then the verdict."""

from collections.abc import Sequence
from itertools import groupby

from ._blocks import Block, Figures, Listing, Note, Title, Verdict
from ._format import printable
from ._table import ReportTable


def render_text(blocks: Sequence[Block]) -> str:
    """The text, with an empty line between its parts."""
    shown = [block for block in blocks if isinstance(block, Title | Figures | ReportTable | Listing | Note)]
    verdicts = [block for block in blocks if isinstance(block, Verdict)]
    parts = []
    for kind, run in groupby([*shown, *verdicts], type):
        separator = "\n" if kind is Note else "\n\n"
        parts.append(separator.join(filter(None, map(_text, run))))
    return "\n\n".join(filter(None, parts))


def _text(block: Block) -> str:
    match block:
        case Title(text, subtitle, details):
            lines = [text, subtitle, *(f"{name}: {value}" for name, value in details.items())]
        case Figures(figures):
            lines = _aligned(figures, "<><")
        case ReportTable(folded=False):
            header = block.header()
            rows = [[cell.marked for cell in row] for row in block.rows()]
            sides = ("<" * block.n_names).ljust(len(header), ">")
            lines = [block.caption, *_aligned([header, *rows], sides)]
        case Listing(caption, entries):
            lines = [caption, *_aligned(list(entries.items()), "<<")]
        case Note(text):
            lines = [text]
        case Verdict():
            lines = [block.text, *(f"- {caveat}" for caveat in block.caveats)]
        case _:
            lines = []
    return "\n".join(printable(line) for line in lines if line)


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]
