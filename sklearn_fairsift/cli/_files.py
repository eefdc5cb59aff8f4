"""The wanted columns of a CSV, Excel or Parquet file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray
from tqdm import tqdm

from .._validation import listing
from ._header import HEADER_ROWS, find_columns, find_header, likeness

MAX_ROWS = 20_000_000
#: The largest file of each kind, in megabytes. A workbook is held in memory whole.
MAX_TEXT_SIZE, MAX_WORKBOOK_SIZE = 4_000, 100
_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
#: A comma comes last, since it is the one that column names contain.
_DELIMITERS = "\t;|,"
#: Unicode, and Windows' usual code pages. A log has too few accents to tell more of them apart.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 cp932 cp949 gb18030"
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Sheet:
    """Columns by the names that they were asked for, and what is needed to point at a row of the file."""

    columns: dict[str, pa.ChunkedArray]
    first_line: int
    skipped: NDArray[np.intp]
    unit: str = "line"

    def place(self, row: int, name: str) -> str:
        """Where a value is, as a person would find it."""
        line = (
            self.first_line + row + np.searchsorted(self.skipped - np.arange(len(self.skipped)), row, "right")
        )
        return f"{self.unit.capitalize()} {line}, column {name!r}"


def read_file(path: Path, wanted: Sequence[str], sheet: str | None, encoding: str | None) -> Sheet:
    """The ``wanted`` columns, without the rows that are empty. Text is kept as text."""
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    suffix, size = path.suffix.lower(), path.stat().st_size / 1e6
    if not size:
        raise ValueError("The file is empty.")
    if suffix in _PARQUET:
        return _read_parquet(path, wanted)
    limit = MAX_WORKBOOK_SIZE if suffix in _WORKBOOKS else MAX_TEXT_SIZE
    if size > limit:
        raise ValueError(
            f"The file has {size:,.0f} MB, and the limit for its kind is {limit:,}. Save it as Parquet."
        )
    return _read_workbook(path, wanted, sheet) if suffix in _WORKBOOKS else _read_text(path, wanted, encoding)


def _read_parquet(path: Path, wanted: Sequence[str]) -> Sheet:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    _check_rows(metadata.num_rows)
    header = metadata.schema.to_arrow_schema().names
    names = [header[j] for j in find_columns(header, wanted)]
    table = pyarrow.parquet.ParquetFile(path, read_dictionary=names).read(list(dict.fromkeys(names)))
    return Sheet(
        dict(zip(wanted, (table[name] for name in names), strict=True)), 1, np.empty(0, np.intp), "row"
    )


def _read_workbook(path: Path, wanted: Sequence[str], name: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows_of(sheet: str, most: int | None = None) -> list[list[str]]:
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False, nrows=most)
        return [[str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row] for row in rows]

    try:
        book = CalamineWorkbook.from_path(path)
    except CalamineError as error:
        raise ValueError(
            f"The file is damaged, has a password, or is no {path.suffix} workbook: {error}"
        ) from error
    with book:
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"The workbook has no sheet {name!r}. It has {listing(book.sheet_names)}.")
        names = book.sheet_names if name is None else [name]
        if len(names) > 1:
            fits = [max((likeness(row, wanted) for row in rows_of(n, HEADER_ROWS)), default=0) for n in names]
            names = [n for n, fit in zip(names, fits, strict=True) if fit == max(fits)]
            if len(names) > 1 and max(fits) == len(wanted):
                raise ValueError(
                    f"The sheets {listing(names)} all have these columns. Choose one with --sheet."
                )
        rows = rows_of(names[0])
    start = find_header(rows[:HEADER_ROWS], wanted)
    columns = [pa.array([row[j] for row in rows[start + 1 :]], pa.string()) for j in range(len(rows[start]))]
    return _gather([columns], rows[start], wanted, start + 2, "row")


def _read_text(path: Path, wanted: Sequence[str], encoding: str | None) -> Sheet:
    encoding = (
        encoding or chardet.detect(_telling_bytes(path), include_encodings=_ENCODINGS.split())["encoding"]
    )
    if encoding is None:
        raise ValueError(
            "The file is not text. Pass a CSV file, or one whose name ends in .xlsx or .parquet."
        )
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as stream:
            lines = list(islice(iter(partial(stream.readline, _BLOCK_BYTES), ""), HEADER_ROWS))
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        start = find_header([re.split(f"[{_DELIMITERS}]", line.replace('"', "")) for line in lines], wanted)
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_DELIMITERS)
        delimiter = sniffer.sniff(lines[start], _DELIMITERS).delimiter
        header = next(csv.reader(lines[start:], delimiter=delimiter))
        return _gather(_batches(path, encoding, delimiter, len(header), start), header, wanted, start + 2)
    except UnicodeError as error:
        raise ValueError(
            f"The file is not all in the encoding {encoding}. Name its own with --encoding."
        ) from error
    except csv.Error as error:
        raise ValueError(
            "The file has no header with commas, semicolons or tabs between its names."
        ) from error


def _telling_bytes(path: Path) -> bytes:
    """What shows a file's encoding: its first lines that are not ASCII, however far down they are."""
    with io.BufferedReader(pa.input_stream(path)) as stream:
        head = stream.peek()
        if b"\0" in head:
            return head
        blocks = (block + stream.readline() for block in iter(partial(stream.read, _BLOCK_BYTES), b""))
        block = next((block for block in blocks if not block.isascii()), b"")
    return b"\n".join(line for line in block.splitlines() if not line.isascii()) or b"ascii"


def _batches(path: Path, encoding: str, delimiter: str, width: int, start: int) -> Iterator[list[pa.Array]]:
    """Every column of each block of rows below the header, as text."""
    names, ragged = [str(j) for j in range(width)], []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f' "{delimiter}'):
            ragged.append(row)
        return "error" if ragged else "skip"

    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=start,
            skip_rows_after_names=1,
            column_names=names,
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    try:
        with tqdm(
            desc="Reading", unit=" rows", unit_scale=True, delay=1, mininterval=0.5, leave=False
        ) as progress:
            for batch in pyarrow.csv.open_csv(path, *options):
                progress.update(len(batch))
                yield batch.columns
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"The file cannot be read as CSV in the encoding {encoding}: {error}") from error
        raise ValueError(
            f"Line {ragged[0].number} has {ragged[0].actual_columns} values, and the header has {width}: "
            f"{ragged[0].text[:80]!r}. Delete it if it is a note, and put quotes around a value that holds "
            f"{delimiter!r}."
        ) from error


def _gather(
    batches: Iterable[list[pa.Array]],
    header: Sequence[str],
    wanted: Sequence[str],
    first_line: int,
    unit: str = "line",
) -> Sheet:
    """Keep the wanted columns. A row is skipped if every cell is blank, or if it repeats the header."""
    places, n_rows = find_columns(header, wanted), 0
    parts, skipped = [list[pa.Array]() for _ in places], [np.empty(0, np.intp)]
    for batch in batches:
        is_skipped = _rows_like(batch, [""] * len(header)) | _rows_like(batch, header)
        skipped.append(n_rows + np.flatnonzero(is_skipped))
        _check_rows(n_rows := n_rows + len(is_skipped))
        for part, j in zip(parts, places, strict=True):
            part.append((batch[j].filter(~is_skipped) if is_skipped.any() else batch[j]).dictionary_encode())
    if n_rows == sum(map(len, skipped)):
        raise ValueError("The file has no rows below its header.")
    return Sheet(
        dict(zip(wanted, map(pa.chunked_array, parts), strict=True)),
        first_line,
        np.concatenate(skipped),
        unit,
    )


def _rows_like(batch: list[pa.Array], cells: Sequence[str]) -> NDArray[np.bool_]:
    def narrowed(found: NDArray[np.bool_], j: int) -> NDArray[np.bool_]:
        if not found.any():
            return found
        return found & pc.equal(pc.utf8_trim_whitespace(batch[j]), cells[j].strip()).to_numpy(False)

    return reduce(narrowed, range(len(batch)), np.ones(len(batch[0]), dtype=bool))


def _check_rows(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The file has over {MAX_ROWS:,} rows, which is the limit. Audit it in parts, or with Dask."
        )
