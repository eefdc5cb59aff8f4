"""The wanted columns of a CSV, Excel or Parquet file, as a frame. No value's type is guessed here."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ._csv import read_csv
from ._header import find_columns
from ._workbook import read_workbook

#: The wanted columns are held in memory, with a value for each row.
MAX_ROWS = 20_000_000
#: A text file is read in blocks, so it may be far larger than a workbook.
MAX_TEXT_MEGABYTES = 4_000
#: A workbook is held in memory whole.
MAX_WORKBOOK_MEGABYTES = 100
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


def read_file(path: Path, wanted: Sequence[str], sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """The columns under the names that they were asked for, without empty rows and repeated headers.

    The index is each row's line as a spreadsheet counts them, and is named "Line" or "Row".
    """
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    if not path.stat().st_size:
        raise ValueError("The file is empty.")
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError("--sheet is for a workbook, and this file is none.")
    if encoding is not None and suffix in (*_WORKBOOKS, *_PARQUET):
        raise ValueError("--encoding is for a CSV file, and this file is none.")
    if suffix in _PARQUET:
        frame = _read_parquet(path, wanted)
    elif suffix in _WORKBOOKS:
        _check_size(path, MAX_WORKBOOK_MEGABYTES)
        frame = read_workbook(path, wanted, sheet)
    else:
        _check_size(path, MAX_TEXT_MEGABYTES)
        frame = read_csv(path, wanted, encoding, MAX_ROWS)
    _check_rows(len(frame))
    if frame.empty:
        raise ValueError("The file has no rows below its header.")
    return frame


def _read_parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    _check_rows(metadata.num_rows)
    schema = metadata.schema.to_arrow_schema()
    names = {name: schema.names[position] for name, position in find_columns(schema.names, wanted).items()}
    distinct_names = list(set(names.values()))
    # Asking for a dictionary saves memory, but would lose the order of one that is there.
    plain_names = [name for name in distinct_names if not pa.types.is_dictionary(schema.field(name).type)]
    table = pyarrow.parquet.ParquetFile(path, read_dictionary=plain_names).read(distinct_names)
    columns = pa.table({name: _as_printed(table[own_name]) for name, own_name in names.items()})
    frame = columns.to_pandas(date_as_object=False, integer_object_nulls=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="Row"))


def _as_printed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Low precision as the decimals that it prints as. Widened directly, 0.7 would fall short of 0.7."""
    if column.type == pa.float16():  # of which pyarrow would print every digit
        return pa.chunked_array([column.to_numpy().astype(str).astype(float)])
    return column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column


def _check_size(path: Path, max_megabytes: int) -> None:
    megabytes = path.stat().st_size / 1e6
    if megabytes > max_megabytes:
        raise ValueError(
            f"The file has {megabytes:,.0f} MB, and the limit for its kind is {max_megabytes:,}. Save it as "
            "Parquet."
        )


def _check_rows(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The file has over {MAX_ROWS:,} rows, which is the limit. Audit it in parts, or with Dask."
        )
