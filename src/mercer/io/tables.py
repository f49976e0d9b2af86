"""Read a text table as people save it."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from mercer.estimators.cells import fold, name_key, refuse_repeated_names, try_numbers
from mercer.io.numbers import decimal_mark, plain_numbers

SEPARATORS = ",;\t| "
HEADER_LINES = 100  # the header lies within these
SAMPLE_CELLS = 50_000
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")


def read_table(
    path: Path,
    wanted: Sequence[str],
    encoding: str | None = None,
    decimal: str | None = None,
    verbatim: Sequence[str] = (),
) -> pd.DataFrame:
    """The rows under the header that names the `wanted` columns, indexed by their line.

    The `verbatim` columns stay text, as it was written.
    """
    with naming_errors(path):
        text = read_text(path, encoding)
        lines = [line + "\n" for line in text.split("\n", HEADER_LINES)[:HEADER_LINES]]
        separator, skipped, names = _find_header(lines, wanted) if wanted else _guess_header(lines)
        texts = [
            place for place, name in enumerate(names) if name_key(name) in map(name_key, verbatim)
        ]
        body = text.split("\n", skipped)[skipped:]
        # Blank lines stand in for those above, so that messages count as the file does.
        content = b"\n" * skipped + "".join(body).encode()
        del text, body

        def parse(**options: object) -> pd.DataFrame:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                try:
                    return pd.read_csv(
                        io.BytesIO(content),
                        sep=separator,
                        skiprows=skipped,
                        names=range(len(names) + 1),
                        index_col=False,
                        skipinitialspace=True,
                        skip_blank_lines=False,
                        keep_default_na=False,
                        na_values=[""],
                        **options,
                    )
                except pd.errors.ParserWarning:
                    raise ValueError(f"line {skipped + 1} has more cells than the header") from None

        decimal = decimal or decimal_mark(
            parse(dtype=object, nrows=SAMPLE_CELLS // len(names) + 20).drop(columns=texts),
            separator,
        )
        table = parse(decimal=decimal, dtype=dict.fromkeys(texts, object))
        table.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(table), name="line")
        for place in table.select_dtypes(exclude=["number", "bool"]).columns.difference(texts):
            table[place] = plain_numbers(table[place], decimal)
        return _tidy(table, names)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path}: {error}") from error


def read_text(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        data = gzip.decompress(data)
    if encoding:
        text = data.decode(encoding)
    else:
        match = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"]
        ).best()
        text = "\0" if match is None else str(match)
    if "\0" in text:
        raise ValueError(
            "not a text table in UTF-8, UTF-16 or cp1252; save it as CSV, or give --encoding"
        )
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, the lines down to the header's end, and its names.

    The header is the fullest of the rows that name most of the wanted columns.
    """
    keys = set(map(name_key, wanted))
    best, found = (0, False, 0), None
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator a wide row is one oversized cell
            for row in reader:
                if (len(keys), separator != " ", len(row)) <= best:
                    continue
                names = [name_key(cell) for cell in row if cell.strip()]
                score = (len(keys.intersection(names)), separator != " ", len(names))
                if names and score > best:
                    best, found = score, (separator, reader.line_num, list(map(str.strip, row)))
    if found is None:
        raise ValueError("the file is empty")
    return found


def _guess_header(lines: list[str]) -> tuple[str, int, list[str]]:
    """The same with no name to look for: the first row that is about as full as the usual one.

    A comma may be a decimal mark and a space part of a cell, so the other separators come first.
    """
    for separator in "\t;|, ":
        reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
        with suppress(csv.Error):
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        filled = [(line, row, sum(map(bool, row))) for line, row in rows if any(row)]
        lengths = [len(row) for _, row, _ in filled]
        usual = max(lengths[::-1], key=lengths.count, default=0)
        if (
            usual > 1
            and sum(length >= usual - 1 and length > 1 for length in lengths) > len(lengths) / 2
        ):
            counts = sorted(count for _, _, count in filled)
            least = max(counts[len(counts) * 3 // 4] - 1, min(2, counts[-1]))
            line, names = next((line, row) for line, row, count in filled if count >= least)
            break
    else:
        separator, line, names = _find_header(lines, [])
    values = try_numbers(
        plain_numbers(
            pd.Series([name for name in names if name], dtype=object),
            "," if separator == ";" else ".",
        )
    )[0]
    steps = np.diff(values[np.isfinite(values)])
    # Years and wavelengths are names, and come in order.
    ordered = len(steps) > 3 and (np.all(steps > 0) or np.all(steps < 0))
    counted = len(steps) > 0 and np.all(steps == 1)
    if 2 * np.isfinite(values).sum() >= len(values) and not (ordered or counted):
        raise ValueError(
            f"line {line} holds numbers where the columns' names should be; add a header"
        )
    return separator, line, names


def _tidy(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Name the columns, and drop the rows and the nameless columns that are empty."""
    table = table.dropna(how="all")
    if len(table) == 0:
        raise ValueError("there are no rows under the header")
    beyond = table.pop(len(names)).dropna()
    if len(beyond):
        raise ValueError(f"line {beyond.index[0]} has more cells than the header")
    kept = [place for place, name in enumerate(names) if name or table[place].notna().any()]
    table = table[kept].set_axis([names[place] or f"column {place + 1}" for place in kept], axis=1)
    refuse_repeated_names(table.columns)
    _refuse_remarks(table)
    return table


def _refuse_remarks(table: pd.DataFrame) -> None:
    """Units under the header, and totals or a note at the end, must not pass for data."""
    last = table.iloc[-1].dropna()
    if TOTAL.fullmatch(fold(last.iloc[0])) and (table[last.index[0]] == last.iloc[0]).sum() == 1:
        raise ValueError(f"line {table.index[-1]} is a row of totals, not data; remove it")
    alone = table.shape[1] > 2 and last.index.tolist() == [table.columns[0]]
    if alone and isinstance(last.iloc[0], str) and (table.count(axis=1) == 1).sum() == 1:
        raise ValueError(f"line {table.index[-1]} holds a note, not data; remove it")
    first = table.iloc[0].dropna()
    if len(first) > 1 and not any(str(cell).strip("- ") for cell in first):
        raise ValueError(f"line {table.index[0]} holds only dashes, not data; remove it")
    for line in table.index[[0, -1]] if len(table) > 2 and table.shape[1] > 1 else []:
        values, words = try_numbers(table.loc[line].astype(object))
        if np.isnan(values).all():
            for name in table.columns[words]:
                others, broken = try_numbers(table[name].iloc[1:-1])
                if np.isfinite(others).any() and not broken.any():
                    raise ValueError(f"line {line} holds units or a note, not data; remove it")
