"""Read a text table as people save it, whole or in parts."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer.estimators.cells import fold, name_key, refuse_repeated_names, try_numbers
from mercer.estimators.numerals import decimal_mark, plain_numbers
from mercer.io.header import HEADER_LINES, Layout, find_layout
from mercer.io.text import LONGEST_CELL, TextFile, limit_columns, part_rows

SAMPLE_CELLS = 50_000
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")


def text_parts(
    path: Path,
    wanted: Sequence[str],
    cells: int | None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    verbatim: Sequence[str] = (),
    orders: Sequence[Sequence[str]] = (),
) -> Iterator[pd.DataFrame]:
    """The rows under the header that names the `wanted` columns, indexed by their line.

    They come in parts of about so many `cells`, or in one. The `verbatim` columns stay text, as it
    was written. `orders` are the names that a table with no header may have.
    """
    file = TextFile.of(path, encoding, whole=cells is None)
    with file.open() as stream:
        lines = list(islice(stream, HEADER_LINES))
    limit_columns(max((line.count(mark) + 1 for line in lines for mark in ",;\t|"), default=0))
    layout = find_layout(lines, wanted, header, orders)
    limit_columns(width := len(layout.names))
    names = [name or f"column {place + 1}" for place, name in enumerate(layout.names)]
    keys, needed = set(map(name_key, verbatim)), set(map(name_key, wanted))
    texts = [
        place
        for place, name in enumerate(names)
        if name_key(name) in keys or (layout.headless and str(place + 1) in keys)
    ]
    quoting = csv.QUOTE_NONE if _quotes_are_text(file, layout) else csv.QUOTE_MINIMAL
    if decimal is None:
        sample = next(
            _parsed(file, layout, SAMPLE_CELLS // width + 20, quoting=quoting, dtype=object)
        )
        decimal = decimal_mark(sample.drop(columns=texts), layout.separator)
    options = {"quoting": quoting, "decimal": decimal, "dtype": dict.fromkeys(texts, object)}

    def parts() -> Iterator[pd.DataFrame]:
        for table in _parsed(file, layout, part_rows(cells, width), **options):
            for place in table.select_dtypes(exclude=["number", "bool"]):
                _refuse_runaway_cells(table[place], layout)
                if place not in texts:
                    table[place] = plain_numbers(table[place], decimal)
            if len(table := table.dropna(how="all")):
                yield table

    count = 0
    for count, (table, following) in enumerate(pairwise(chain(parts(), [None])), 1):
        assert table is not None
        if len(beyond := table[width].dropna()):
            raise ValueError(f"line {beyond.index[0]} has more cells than the header")
        kept = [
            place
            for place, name in enumerate(names)
            if layout.names[place] or name_key(name) in needed or table[place].notna().any()
        ]
        table = table[kept].set_axis([names[place] for place in kept], axis=1)
        refuse_repeated_names(table.columns)
        _refuse_remarks(table, count == 1, following is None)
        table.attrs |= {"headless": layout.headless, "decimal": decimal}
        yield table
    if not count:
        raise ValueError("there are no rows under the header")


def _parsed(file: TextFile, layout: Layout, rows: int, **options: Any) -> Iterator[pd.DataFrame]:
    """At least one part, with a spare column that catches rows that are too long."""
    width = len(layout.names) + 1
    with file.open() as stream:
        deque(islice(stream, layout.skipped), maxlen=0)
        with _naming_lines(layout.skipped):
            parser = pd.read_csv(
                stream,
                sep=layout.separator,
                names=range(width),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=["", "\x1a"],
                chunksize=rows,
                **options,
            )
        while True:
            with _naming_lines(layout.skipped):
                if (table := next(parser, None)) is None:
                    return
            yield table.set_axis((table.index + layout.skipped + 1).rename("line"))


@contextmanager
def _naming_lines(skipped: int) -> Iterator[None]:
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        try:
            yield
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            place = re.search(r"(line|row) (\d+)", str(error))
            line = skipped + (int(place[2]) + (place[1] == "row") if place else 1)
            fault = (
                "a quote that is not closed"
                if "EOF" in str(error)
                else "more cells than the header"
            )
            raise ValueError(f"line {line} has {fault}") from None


def _quotes_are_text(file: TextFile, layout: Layout) -> bool:
    """Tabs need no quoting, and many programs write none: then quotes pair up only by chance."""
    if layout.separator != "\t" or not file.has_quotes:
        return False
    with file.open() as stream:
        lines = (re.sub(r'" +(?=\t|$)', '"', line) for line in islice(stream, layout.skipped, None))
        try:
            deque(csv.reader(lines, delimiter="\t", strict=True), maxlen=0)
        except csv.Error:
            return True
    return False


def _refuse_runaway_cells(cells: pd.Series, layout: Layout) -> None:
    """A stray quote swallows the rows down to the next."""
    separators = max(len(layout.names) - 1, 1)
    for cell in cells.dropna().unique():
        if len(text := str(cell)) > LONGEST_CELL:
            fault = f"a cell longer than the limit, {LONGEST_CELL:,} characters"
        elif (
            "\n" in text
            and separators > 1
            and layout.separator != " "
            and any(line.count(layout.separator) == separators for line in text.split("\n")[1:-1])
        ):
            fault = "a quote that is not closed"
        else:
            continue
        raise ValueError(f"line {(cells == cell).idxmax()} has {fault}")


def _refuse_remarks(table: pd.DataFrame, starts: bool, ends: bool) -> None:
    """Units under the header, and totals or a note at the end, must not pass for data."""
    first, last = table.iloc[0].dropna(), table.iloc[-1].dropna()
    if (
        ends
        and TOTAL.fullmatch(fold(last.iloc[0]))
        and (table[last.index[0]] == last.iloc[0]).sum() == 1
    ):
        raise ValueError(f"line {table.index[-1]} is a row of totals, not data; remove it")
    alone = ends and table.shape[1] > 2 and last.index.tolist() == [table.columns[0]]
    if alone and isinstance(last.iloc[0], str) and (table.count(axis=1) == 1).sum() == 1:
        raise ValueError(f"line {table.index[-1]} holds a note, not data; remove it")
    if starts and len(first) > 1 and not any(str(cell).strip("- ") for cell in first):
        raise ValueError(f"line {table.index[0]} holds only dashes, not data; remove it")
    for line in (
        table.index[[0] * starts + [-1] * ends] if len(table) > 2 and table.shape[1] > 1 else []
    ):
        values, words = try_numbers(table.loc[line].astype(object))
        if np.isnan(values).all():
            for name in table.columns[words]:
                others, broken = try_numbers(table[name].iloc[1:-1])
                if np.isfinite(others).any() and not broken.any():
                    raise ValueError(f"line {line} holds units or a note, not data; remove it")
