"""A table as one file, or as a folder of files with the same columns."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.estimators.cells import name_key
from mercer.io.tables import naming_errors, read_table

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq")


def table_files(path: Path) -> list[Path]:
    """A folder's tables in the order of their numbered names. Hidden files and notes are not."""
    if not path.is_dir():
        return [path]
    files = [each for each in path.iterdir() if not each.name.startswith((".", "_"))]
    if inner := [each for each in files if each.is_dir()]:
        raise ValueError(f"{path} holds the folder {inner[0].name}; put all tables side by side")
    files = [
        each for each in files if each.suffix.lower() in SUFFIXES and each.stem.upper() != "README"
    ]
    if not files:
        raise ValueError(f"{path} holds no CSV or Parquet file")
    return sorted(files, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.name))


def read_file(path: Path, wanted: Sequence[str], **reading: Any) -> pd.DataFrame:
    if path.suffix.lower() not in SUFFIXES[-2:]:
        return read_table(path, wanted, **reading)
    with naming_errors(path):
        try:
            table = pd.read_parquet(path)
        except ImportError:
            raise ValueError('Parquet needs an extra: pip install "mercer[parquet]"') from None
    named = any(name and name_key(name) in map(name_key, wanted) for name in table.index.names)
    table = table.reset_index(drop=not named).rename(columns=str)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="line"))


def read_tables(path: Path, wanted: Sequence[str], **reading: Any) -> pd.DataFrame:
    """All rows in memory. In a folder, a row's line is followed by its file's name."""
    if not path.is_dir():
        return read_file(path, wanted, **reading)
    tables = {file: read_file(file, wanted, **reading) for file in table_files(path)}
    columns = next(iter(tables.values())).columns
    return pd.concat(in_folder(table, file, columns) for file, table in tables.items())


def in_folder(table: pd.DataFrame, file: Path, columns: Sequence[str]) -> pd.DataFrame:
    """With the columns spelled as in the first file, and lines that name this one."""
    spelled, own = ({name_key(name): name for name in names} for names in (columns, table.columns))
    if odd := [(spelled | own)[key] for key in sorted(spelled.keys() ^ own.keys())]:
        raise ValueError(f"{file} and the folder's first table differ in the column {odd[0]!r}")
    table = table.rename(columns={name: spelled[key] for key, name in own.items()})[list(columns)]
    return table.set_axis(table.index.astype(str) + f" of {file.name}")
