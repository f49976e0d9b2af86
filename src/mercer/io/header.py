"""Which line of a text table is its header, if any is, and what separates its cells."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from mercer.estimators.cells import fold, name_key, try_numbers
from mercer.estimators.numerals import plain_numbers

HEADER_LINES = 100  # the header lies within these
POSITION = re.compile(r"(?:column )?(\d+)")


class Layout(NamedTuple):
    separator: str
    skipped: int  # the lines above the first row
    names: list[str]
    headless: bool = False


def find_layout(
    lines: list[str], wanted: Sequence[str], header: bool | None, orders: Sequence[Sequence[str]]
) -> Layout:
    """A table with no header is named by that of `orders` which has its width, or by numbers."""
    matches, found = _naming(lines, wanted)
    places = [POSITION.fullmatch(name_key(name)) for name in wanted]
    numbered = all(place and int(place[1]) <= len(found.names) for place in places)
    if matches and not numbered and header is not False:
        return found
    separator, rows = _usual_rows(lines, found.separator)
    if not rows:
        return found
    first, last, names = rows[0]
    if header or (header is None and not _is_data(rows, separator)):
        return Layout(separator, last, names)
    width = max(len(row) for _, _, row in rows)
    used = [place for place in range(width) if any(any(row[place : place + 1]) for *_, row in rows)]
    names = [""] * width
    for order in (order for order in orders if len(order) in (width, len(used))):
        for place, name in zip(range(width) if len(order) == width else used, order, strict=True):
            names[place] = name
        break
    return Layout(separator, first - 1, names, True)


def _naming(lines: list[str], wanted: Sequence[str]) -> tuple[int, Layout]:
    """The fullest of the rows that name most of the wanted columns, and how many those are."""
    keys = set(map(name_key, wanted))
    best, found = (0, False, 0), None
    for separator in ",;\t| ":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator a wide row is one oversized cell
            for row in reader:
                if (len(keys), separator != " ", len(row)) <= best:
                    continue
                names = [name_key(cell) for cell in row if cell.strip()]
                score = (len(keys.intersection(names)), separator != " ", len(names))
                if names and score > best:
                    best, found = score, Layout(separator, reader.line_num, [*map(str.strip, row)])
    if found is None:
        raise ValueError("the file is empty")
    return best[0], found


def _usual_rows(lines: list[str], otherwise: str) -> tuple[str, list[tuple[int, int, list[str]]]]:
    """The separator, and the rows from the first that is about as full as the usual one.

    A comma may be a decimal mark and a space part of a cell, so the other separators come first.
    """
    for separator in ("\t", ";", "|", ",", " ", ""):
        reader = csv.reader(lines, delimiter=separator or otherwise, skipinitialspace=True)
        rows, first = [], 1
        with suppress(csv.Error):
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    rows.append((first, reader.line_num, cells))
                first = reader.line_num + 1
        lengths = [len(row) for *_, row in rows]
        usual = max(lengths[::-1], key=lengths.count, default=0)
        if usual > 1 and sum(length >= max(usual - 1, 2) for length in lengths) > len(rows) / 2:
            counts = [sum(map(bool, row)) for *_, row in rows]
            least = max(sorted(counts)[len(counts) * 3 // 4] - 1, min(2, max(counts)))
            return separator, rows[next(i for i, count in enumerate(counts) if count >= least) :]
    return otherwise, rows


def _is_data(rows: list[tuple[int, int, list[str]]], separator: str) -> bool:
    """Whether the first row is like the others."""
    table = pd.DataFrame([row[:200] for *_, row in rows], dtype=object).fillna("")
    cells = plain_numbers(pd.Series(table.to_numpy().ravel()), "," if separator == ";" else ".")
    values, words = (each.reshape(table.shape) for each in try_numbers(cells))
    numbers = values[0, np.isfinite(values[0])]
    steps, measured = np.diff(numbers), np.isfinite(values[1:]).sum(axis=0) > words[1:].sum(axis=0)
    # Years and wavelengths are names, and come in order.
    ordered = len(steps) > 3 and (np.all(steps > 0) or np.all(steps < 0))
    if np.any(words[0] & measured) or ordered or (len(steps) > 0 and np.all(steps == 1)):
        return False
    if len(numbers) == 0:
        texts = table.map(fold).to_numpy()
        return bool(np.any((texts[1:] == texts[0]) & (texts[0] != "")))
    body = values[1:, measured]
    if len(body) > 9 and measured.any():
        low, high = np.nanmin(body, axis=0), np.nanmax(body, axis=0)
        far = np.abs(values[0, measured] - (low + high) / 2) > 3 * (high - low)
        if far.mean() > 0.5:
            raise ValueError(
                f"line {rows[0][0]} may be names or data: give --header or --no-header"
            )
    return True
