"""Finds the row of column names, below any title, and the wanted columns in it."""

from collections.abc import Sequence

from .._spelling import spelling_key
from .._validation import listing, suggest

#: The header is among this many first rows.
HEADER_ROWS = 50


def header_score(row: Sequence[str], wanted: Sequence[str]) -> tuple[int, int]:
    """How well a row serves as the header: the wanted names that it has and, short of all, its width."""
    names = {spelling_key(cell) for cell in row} - {""}
    n_found = sum(spelling_key(name) in names for name in wanted)
    return n_found, 0 if n_found == len(wanted) else len(names)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The position of the first of the best rows."""
    scores = [header_score(row, wanted) for row in rows]
    if not any(map(any, scores)):
        raise ValueError(f"The file is empty, or has nothing in its first {HEADER_ROWS} lines.")
    return scores.index(max(scores))


def find_columns(header: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """The position of each wanted name, whatever its case and spaces."""
    positions = {}
    for name in wanted:
        alike = [j for j, cell in enumerate(header) if spelling_key(cell) == spelling_key(name)]
        matches = [j for j in alike if header[j].strip() == name] or alike
        if len(matches) > 1:
            raise ValueError(
                f"Columns {matches[0] + 1} and {matches[1] + 1} are both called {name!r}. Rename one."
            )
        if not matches:
            names = [cell.strip()[:40] for cell in header if cell.strip()]
            raise ValueError(
                f"The file has no column {name!r}.{suggest(name, names)} Its columns are "
                f"{listing(names, 30)}."
            )
        positions[name] = matches[0]
    return positions
