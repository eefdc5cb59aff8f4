"""A sheet of a workbook as a frame. Each cell keeps the type that the workbook gives it."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from .._spelling import category_key
from .._validation import listing
from ._header import HEADER_ROWS, find_columns, find_header, header_score

#: In a sheet's XML, a range that reaches past column ZZ, and a cell there.
_FAR_RANGE = re.compile(rb'<dimension ref="[A-Z]+\d+:[A-Z]{3}')
_FAR_CELL = re.compile(rb'<c r="[A-Z]{3}\d+"[^>]*?(/>|>.*?</c>)', re.DOTALL)


def read_workbook(path: Path, wanted: Sequence[str], sheet_name: str | None) -> pd.DataFrame:
    """The columns, from the sheet of that name or else from the one that has them."""
    knows_merges = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_object(_without_stray_cells(path)) as book:
            if sheet_name is not None and sheet_name not in book.sheet_names:
                raise ValueError(
                    f"The workbook has no sheet {sheet_name!r}. It has {listing(book.sheet_names)}."
                )
            names = book.sheet_names if sheet_name is None else [sheet_name]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=knows_merges) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"The file is damaged, has a password, or is no {path.suffix} workbook: {error}"
        ) from error
    sheet = _choose_sheet(sheets, wanted)
    top_rows = _top_rows(sheet)
    start = find_header(top_rows, wanted)
    positions = find_columns(top_rows[start], wanted)

    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if knows_merges else []:
        if left == right and left in positions.values():  # a range across columns is a note
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    header = [rows[start][position] for position in positions.values()]
    kept: dict[int, list[object]] = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        cells = [row[position] for position in positions.values()]
        if cells != header and any(not isinstance(cell, str) or cell.strip() for cell in row):
            kept[number] = list(map(_value, cells))
    index = pd.Index(kept, name="Row")
    return pd.DataFrame(list(kept.values()), index, list(positions), dtype=object).infer_objects()


def _without_stray_cells(path: Path) -> Path | io.BytesIO:
    """The workbook less the few cells that lie far to the right of a sheet's data.

    calamine holds a sheet's whole rectangle, so one cell in the last column costs half a megabyte a row.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return path
    with zipfile.ZipFile(path) as archive:
        wide = [name for name in archive.namelist() if _FAR_RANGE.search(archive.open(name).read(4096))]
        if not wide:
            return path
        cleaned = io.BytesIO()
        with zipfile.ZipFile(cleaned, "w") as copy:
            for name in archive.namelist():
                xml = archive.read(name)
                if name in wide:
                    narrow, n_far_cells = _FAR_CELL.subn(b"", xml)
                    xml = narrow if n_far_cells < xml.count(b"<row ") / 2 else xml  # more are real columns
                copy.writestr(name, xml)
    cleaned.seek(0)
    return cleaned


def _choose_sheet(sheets: list[CalamineSheet], wanted: Sequence[str]) -> CalamineSheet:
    scores = [
        max((header_score(row, wanted) for row in _top_rows(sheet)), default=(0, 0)) for sheet in sheets
    ]
    complete = [
        sheet.name for sheet, (n_found, _) in zip(sheets, scores, strict=True) if n_found == len(wanted)
    ]
    if len(complete) > 1:
        raise ValueError(f"The sheets {listing(complete)} all have these columns. Choose one with --sheet.")
    return sheets[scores.index(max(scores))]


def _top_rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEADER_ROWS)
    return [[cell if isinstance(cell, str) else category_key(cell) for cell in row] for row in rows]


def _value(cell: object) -> object:
    if isinstance(cell, CellError):
        return cell.value
    return None if cell == "" else cell
