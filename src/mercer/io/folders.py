"""A table as one file of any format, or as a folder of files with the same columns."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.estimators.cells import name_key
from mercer.io.excel import is_workbook, sheet_as_text
from mercer.io.tables import text_parts
from mercer.io.text import begins_with, limit_columns, limit_size, naming_errors, part_rows

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xlsm", ".xls", ".parquet", ".pq")


def table_files(path: Path) -> list[Path]:
    """A folder's tables in the order of their numbered names. Hidden files and notes are not."""
    if not path.is_dir():
        return [path]
    files = [each for each in path.iterdir() if not each.name.startswith((".", "_", "~$"))]
    if inner := [each for each in files if each.is_dir()]:
        raise ValueError(f"{path} holds the folder {inner[0].name}; put all tables side by side")
    files = [
        each for each in files if each.suffix.lower() in SUFFIXES and each.stem.upper() != "README"
    ]
    if not files:
        raise ValueError(f"{path} holds no CSV, Excel or Parquet file")
    return sorted(files, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.name))


def file_parts(
    path: Path, wanted: Sequence[str], cells: int | None, sheet: str | None = None, **reading: Any
) -> Iterator[pd.DataFrame]:
    """The format is told by the content. The arguments are those of `text_parts`."""
    with naming_errors(path):
        if is_workbook(path):
            with sheet_as_text(path, wanted, sheet) as text:
                reading["encoding"] = "utf-8"
                yield from text_parts(text, wanted, cells, **reading)
        elif sheet:
            raise ValueError("--sheet is for Excel workbooks")
        elif begins_with(path, b"PAR1\x15") or path.suffix.lower() in SUFFIXES[-2:]:
            yield from _parquet_parts(path, wanted, cells)
        else:
            yield from text_parts(path, wanted, cells, **reading)


def _parquet_parts(path: Path, wanted: Sequence[str], cells: int | None) -> Iterator[pd.DataFrame]:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ValueError('Parquet needs an extra: pip install "mercer[parquet]"') from None
    with ParquetFile(path) as file:
        facts, line, keys = file.metadata, 1, set(map(name_key, wanted))
        limit_columns(facts.num_columns)
        stored = sum(
            facts.row_group(index).total_byte_size for index in range(facts.num_row_groups)
        )
        limit_size(max(stored, facts.num_rows * facts.num_columns), path.stat().st_size, not cells)
        batches = (
            cells and facts.num_rows and file.iter_batches(part_rows(cells, facts.num_columns))
        )
        for batch in batches or [file.read()]:
            table = batch.to_pandas()
            named = any(name and name_key(name) in keys for name in table.index.names)
            table = table.reset_index(drop=not named).rename(columns=str)
            yield table.set_axis(pd.RangeIndex(line, line := line + len(table), name="line"))


def table_parts(
    path: Path, wanted: Sequence[str], cells: int | None, **reading: Any
) -> Iterator[pd.DataFrame]:
    """In a folder, a row's line is followed by its file's name."""
    columns = None
    for file in table_files(path):
        for table in file_parts(file, wanted, cells, **reading):
            columns = table.columns if columns is None else columns
            yield in_folder(table, file, columns) if path.is_dir() else table


def read_tables(path: Path, wanted: Sequence[str], **reading: Any) -> pd.DataFrame:
    """All rows in memory."""
    first, *others = table_parts(path, wanted, None, **reading)
    return pd.concat([first, *others]) if others else first


def in_folder(table: pd.DataFrame, file: Path, columns: Sequence[str]) -> pd.DataFrame:
    """With the columns spelled as in the first file, and lines that name this one."""
    spelled, own = ({name_key(name): name for name in names} for names in (columns, table.columns))
    if odd := [(spelled | own)[key] for key in sorted(spelled.keys() ^ own.keys())]:
        raise ValueError(f"{file} and the folder's first table differ in the column {odd[0]!r}")
    table = table.rename(columns={name: spelled[key] for key, name in own.items()})[list(columns)]
    return table.set_axis(table.index.astype(str) + f" of {file.name}")
