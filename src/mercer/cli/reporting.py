"""`mercer report`."""

from pathlib import Path
from typing import Any

from mercer.cli import brevity, note, overlap
from mercer.cli.applying import scored_rows
from mercer.cli.files import writing
from mercer.cli.notes import progress
from mercer.cli.saved import SavedModel


def report(
    model: Path,
    table: Path,
    target: tuple[str, ...],
    output: Path,
    day_first: bool | None,
    device: str | None,
    **reading: Any,
) -> None:
    try:
        from mercer.plot.report import build
    except ImportError:
        raise ValueError('a report needs an extra: pip install "mercer[plot]"') from None
    with writing(output, model, table) as stream, progress("Reporting"):
        brevity.by_files(model, table)
        saved = SavedModel(model, day_first, device)
        X, y = scored_rows(saved, *saved.read_with_target(table, saved.target(target), **reading))
        stream.write(build(saved, X, y, table.name, overlap.share(saved, X, y)).encode())
    saved.note_oddities()
    note(f"Wrote the report to {output}.")
