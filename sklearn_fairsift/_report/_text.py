"""Blocks as text for a terminal: the figures and the tables, then the verdict."""

from collections.abc import Sequence
from itertools import groupby

from ._blocks import Block, Figures, Listing, Note, Title, Verdict
from ._table import Table, printable


def render_text(blocks: Sequence[Block]) -> str:
    """The text, with an empty line between its parts."""
    shown = [block for block in blocks if isinstance(block, Title | Figures | Table | Listing | Note)]
    parts = [
        ("\n" if kind is Note else "\n\n").join(filter(None, map(_text, run)))
        for kind, run in groupby(shown, type)
    ]
    return "\n\n".join(filter(None, [*parts, *(b.text for b in blocks if isinstance(b, Verdict))]))


def _text(block: Title | Figures | Table | Listing | Note) -> str:
    match block:
        case Title(text, subtitle, details):
            lines = [text, subtitle, *(f"{name}: {value}" for name, value in details.items())]
        case Figures(figures):
            lines = _aligned(figures, "<><")
        case Table(folded=False):
            cells = block.lines()
            lines = [block.caption, *_aligned(cells, ("<" * block.n_names).ljust(len(cells[0]), ">"))]
        case Table():
            lines = []
        case Listing(caption, entries):
            lines = [caption, *_aligned(list(entries.items()), "<<")]
        case Note(text):
            lines = [text]
    return "\n".join(printable(line) for line in lines if line)


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]
