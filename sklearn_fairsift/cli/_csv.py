"""A CSV file as a frame of text. pyarrow parses it, a block at a time."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from tqdm import tqdm

from .._data import Mask
from ._header import HEADER_ROWS, find_columns, find_header

_DELIMITERS = ",;\t|"
#: Unicode, and Windows' usual code pages. A log has too few accents to tell more of them apart.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 cp932 cp949 gb18030"
#: A file is read in blocks of this size, so that it is never held whole as text.
_BLOCK_BYTES = 2**20


class CsvFormat(NamedTuple):
    encoding: str
    delimiter: str
    n_title_lines: int
    header: list[str]


def read_csv(path: Path, wanted: Sequence[str], encoding: str | None, max_rows: int) -> pd.DataFrame:
    """The columns as text, with ``attrs["delimiter"]``. It stops past ``max_rows``."""
    encoding = encoding or _detect_encoding(path)
    try:
        layout = _find_layout(path, wanted, encoding)
        positions = find_columns(layout.header, wanted)
        chunks: dict[str, list[pa.Array]] = {name: [] for name in wanted}
        first_line = next_line = layout.n_title_lines + 2
        skipped_lines: list[int] = []
        for batch in _batches(path, layout):
            _refuse_swallowed_rows(batch, layout.delimiter, positions.values(), next_line)
            is_skipped = _rows_like(batch, [""] * len(layout.header)) | _rows_like(batch, layout.header)
            skipped_lines.extend(next_line + np.flatnonzero(is_skipped))
            next_line += len(batch)
            kept = batch.filter(~is_skipped) if is_skipped.any() else batch
            for name, position in positions.items():
                chunks[name].append(kept[position].dictionary_encode())
            if next_line - first_line - len(skipped_lines) > max_rows:
                break
    except UnicodeError as error:
        raise ValueError(
            f"The file is not all in the encoding {encoding}. Name its own with --encoding."
        ) from error
    frame = pd.DataFrame({name: _join(own) for name, own in chunks.items()}, copy=False)
    frame.index = pd.RangeIndex(first_line, next_line, name="Line").drop(skipped_lines)
    frame.attrs["delimiter"] = layout.delimiter
    return frame


def _join(chunks: list[pa.DictionaryArray]) -> pd.Series:
    """A categorical saves memory where values repeat, and is slow to build where they do not."""
    column = pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string()))
    if sum(len(chunk.dictionary) for chunk in chunks) < len(column) / 2:
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowStringArray(column.cast(pa.string())))


def _detect_encoding(path: Path) -> str:
    """chardet's answer for the first block that is not ASCII, however far down that is."""
    with io.BufferedReader(pa.input_stream(path)) as stream:
        sample = stream.peek()
        if b"\0" not in sample:  # as there would be in UTF-16
            blocks = (block + stream.readline() for block in iter(partial(stream.read, _BLOCK_BYTES), b""))
            block = next((block for block in blocks if not block.isascii()), b"")
            sample = b"\n".join(line for line in block.splitlines() if not line.isascii()) or b"ascii"
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS.split())["encoding"]
    if encoding is None:
        raise ValueError(
            "The file is not text. Pass a CSV file, or one whose name ends in .xlsx or .parquet."
        )
    return encoding


def _find_layout(path: Path, wanted: Sequence[str], encoding: str) -> CsvFormat:
    """The line and the delimiter that give the wanted names."""
    with io.TextIOWrapper(pa.input_stream(path), encoding) as stream:
        lines = [
            line.removeprefix("\ufeff")
            for line in islice(iter(partial(stream.readline, _BLOCK_BYTES), ""), HEADER_ROWS)
        ]
    csv.field_size_limit(HEADER_ROWS * _BLOCK_BYTES)
    layouts = [
        CsvFormat(encoding, delimiter, start, next(csv.reader(lines[start:], delimiter=delimiter)))
        for start in range(len(lines))
        for delimiter in _DELIMITERS
    ]
    return layouts[find_header([layout.header for layout in layouts], wanted)]


def _batches(path: Path, layout: CsvFormat) -> Iterator[pa.RecordBatch]:
    """Each block of rows below the header, as text."""
    names = [str(position) for position in range(len(layout.header))]
    ragged_rows = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' "{layout.delimiter}'):
            return "skip"
        ragged_rows.append(row)
        return "error"

    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=layout.n_title_lines,
            skip_rows_after_names=1,
            column_names=names,
            encoding=layout.encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    next_line = layout.n_title_lines + 2
    try:
        with tqdm(
            desc="Reading", unit=" rows", unit_scale=True, delay=1, mininterval=0.5, leave=False
        ) as bar:
            for batch in pyarrow.csv.open_csv(path, *options):
                bar.update(len(batch))
                next_line += len(batch)
                yield batch
    except pa.ArrowInvalid as error:
        if ragged_rows:
            row = ragged_rows[0]
            raise ValueError(
                f"Line {row.number} has {row.actual_columns} values, and the header has {len(names)}: "
                f"{row.text[:80]!r}. Delete it if it is a note, close any open quote, and put quotes around "
                f"a value that holds {layout.delimiter!r}."
            ) from error
        if "straddl" in str(error):  # pyarrow's word for a row that is longer than a block
            raise ValueError(f"Line {next_line} opens a quote that is never closed. Close it.") from error
        raise ValueError(
            f"The file cannot be read as CSV in the encoding {layout.encoding}: {error}"
        ) from error


def _refuse_swallowed_rows(
    batch: pa.RecordBatch, delimiter: str, wanted: Collection[int], first_line: int
) -> None:
    """A stray quote makes one value of the rows below it. Its lines then hold the columns' values."""
    for position, column in enumerate(batch.columns):
        data = column.buffers()[-1].to_pybytes()
        if b"\n" not in data and b"\r" not in data:
            continue
        column_values = {j: set(batch[j].unique().to_pylist()) - {""} for j in wanted}
        for row, value in enumerate(column.to_pylist()):
            inner_rows = [line.split(delimiter) for line in value.splitlines()[1:] if delimiter in line]
            n_in_place = sum(
                cell in column_values.get(j, ())
                for cells in inner_rows
                if len(cells) > position  # a swallowed row reaches at least as far as the quote's column
                for j, cell in enumerate(cells)
            )
            if n_in_place > 1:  # a note may match one by chance
                raise ValueError(
                    f"Line {first_line + row}, column {position + 1}, opens a quote that takes in the "
                    f"rows below it: {value[:40]!r}. Close the quote, or delete it."
                )


def _rows_like(batch: pa.RecordBatch, cells: Sequence[str]) -> Mask:
    is_alike = np.ones(len(batch), dtype=bool)
    for column, cell in zip(batch.columns, cells, strict=True):
        if is_alike.any():
            is_alike &= pc.equal(pc.utf8_trim_whitespace(column), cell.strip()).to_numpy(zero_copy_only=False)
    return is_alike
