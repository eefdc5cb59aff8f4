"""Finds the row of column names, below any title, and the wanted columns in it."""

from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

from .._spelling import spelling_key
from .._validation import listing

#: The header is among this many first rows.
HEADER_ROWS = 50


def likeness(row: Sequence[str], wanted: Sequence[str]) -> float:
    """How well a row serves as the header: 1 for each wanted name in it, and up to half for a near one."""
    cells = [spelling_key(cell)[:100] for cell in row]
    return sum(
        1
        if name in cells
        else max((SequenceMatcher(None, name, c).ratio() for c in cells), default=0) ** 2 / 2
        for name in map(spelling_key, wanted)
    )


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The position of the best row. Where none has such names, that of the first of the widest."""
    if not any(cell.strip() for row in rows for cell in row):
        raise ValueError(f"The file is empty, or has nothing in its first {HEADER_ROWS} lines.")
    scores = []
    for row in rows:
        scores.append(likeness(row, wanted))
        if scores[-1] == len(wanted):
            break
    if max(scores) < 0.25:
        scores = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return scores.index(max(scores))


def find_columns(header: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted name, whatever its case and spaces."""
    keys, found = [spelling_key(name) for name in header], []
    for name in wanted:
        places = [j for j, key in enumerate(keys) if key == spelling_key(name)]
        places = [j for j in places if header[j].strip() == name] or places
        if len(places) > 1:
            raise ValueError(
                f"Columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. Rename one."
            )
        if not places:
            near = [
                header[keys.index(key)].strip() for key in get_close_matches(spelling_key(name), keys, 1, 0.5)
            ]
            hint = f" Did you mean {near[0]!r}?" if near else ""
            names = listing((cell.strip()[:40] for cell in header if cell.strip()), 30)
            raise ValueError(f"The file has no column {name!r}.{hint} Its columns are {names}.")
        found.append(places[0])
    return found
