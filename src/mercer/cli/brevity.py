"""A small job ends before a loop could compile, so its command takes as few as it can."""

from pathlib import Path

import click

from mercer.compiling import sparing

BRIEF_ROWS, BRIEF_BYTES = 500, 100_000


def by_rows(rows: int) -> None:
    click.get_current_context().with_resource(sparing(rows <= BRIEF_ROWS))


def by_files(*paths: Path | None) -> None:
    """For a model that is applied to a table."""
    small = all(path.is_file() and path.stat().st_size <= BRIEF_BYTES for path in paths if path)
    click.get_current_context().with_resource(sparing(small))
