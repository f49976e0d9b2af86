"""A sheet of an Excel workbook, written out as text so that one reader serves both."""

import csv
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from mercer.estimators.cells import name_key
from mercer.io.header import HEADER_LINES
from mercer.io.text import begins_with, limit_size

MOST_CELLS = 50_000_000  # the reader holds the whole rectangle that a sheet's cells span
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")


def is_workbook(path: Path) -> bool:
    if not (begins_with(path, b"PK") and zipfile.is_zipfile(path)):
        return begins_with(path, b"\xd0\xcf\x11\xe0")
    with _refusing_damage(), zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


@contextmanager
def sheet_as_text(path: Path, wanted: Sequence[str], name: str | None) -> Iterator[Path]:
    from python_calamine import CalamineWorkbook

    with _refusing_damage():
        if begins_with(path, b"PK"):
            _check_limits(path)
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        titles = [
            each for each in book.sheet_names if name is None or name_key(each) == name_key(name)
        ]
        rows = _chosen_sheet(book, titles, wanted).to_python(skip_empty_area=False)
    with tempfile.TemporaryDirectory() as folder:
        with open(text := Path(folder) / "sheet", "w", encoding="utf-8", newline="") as out:
            csv.writer(out, delimiter="\t").writerows(map(_spelled, row) for row in rows)
        yield text


@contextmanager
def _refusing_damage() -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(f"the workbook cannot be read: {error}") from None


def _chosen_sheet(book: Any, titles: list[str], wanted: Sequence[str]) -> Any:
    """The one sheet that names most of the wanted columns. Empty ones do not count."""
    keys, scores = set(map(name_key, wanted)), {}
    sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
    if len(titles) == 1:
        return sheet(titles[0])
    for title in titles:
        if top := sheet(title).to_python(nrows=HEADER_LINES):
            scores[title] = len(
                keys.intersection(name_key(_spelled(cell)) for cell in set(chain(*top)))
            )
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        shown = ", ".join(map(repr, (best or book.sheet_names)[:30]))
        raise ValueError(f"give --sheet with the one that holds the table: {shown}")
    return sheet(best[0])


def _spelled(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _check_limits(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        limit_size(sum(entry.file_size for entry in entries), path.stat().st_size, whole=True)
        for entry in (each for each in entries if each.filename.endswith(".xml")):
            rows, widest, rest = 0, b"", b""
            with archive.open(entry) as stream:
                while block := stream.read(2**22):
                    found, rest = FILLED_CELL.findall(rest + block), block[-200:]
                    rows = max([rows, *(int(row) for row in {row for _, row in found})])
                    widest = max({widest, *(each for each, _ in found)}, key=lambda x: (len(x), x))
                    width = sum(
                        (letter - 64) * 26**power for power, letter in enumerate(widest[::-1])
                    )
                    if rows * width > MOST_CELLS:
                        raise ValueError(
                            f"a sheet reaches row {rows:,} and column {widest.decode()}, past the "
                            f"limit of {MOST_CELLS:,} cells; save it as CSV"
                        )
