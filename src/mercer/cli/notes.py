"""What the commands tell the user meanwhile, and how they took a table's columns."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.callback import FitCallback

from mercer.cli import note
from mercer.estimators.columns import CYCLES, Column
from mercer.estimators.encoder import TableEncoder

TITLES = {
    "number": "Numbers",
    "date": "Dates",
    "time": "Times of day",
    "category": "Categories",
    "text": "Free text",
}


class ShowStage(FitCallback):
    """A scikit-learn callback that keeps a progress bar up to date."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show = show

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None:
        self.show(f"{context.task_name} (step {context.task_id + 1})")


@contextmanager
def progress(title: str) -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, and a function that sets its detail. In a pipe there is none."""
    if not sys.stderr.isatty():
        yield lambda detail: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    parts = title, BarColumn(20), TimeElapsedColumn(), "{task.description}"
    with Progress(
        *parts, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda detail: bar.update(task, description=detail)


@contextmanager
def showing_progress(model: Any, title: str = "Fitting") -> Iterator[Any]:
    with progress(title) as show:
        yield model.set_callbacks(ShowStage(show))


def note_list(title: str, names: list[str]) -> None:
    if names:
        rest = f", and {len(names) - 30} more" if len(names) > 30 else ""
        note(f"{title}: {', '.join(names[:30])}{rest}")


def describe(encoder: TableEncoder) -> None:
    for kind, title in TITLES.items():
        note_list(title, [_described(column) for column in encoder.columns_ if column.kind == kind])
    for column in [column for column in encoder.columns_ if column.kind == "unused"][:30]:
        note(f"Left out {column.name!r}, which {column.reason}.")


def _described(column: Column) -> str:
    count = len(column.terms.known if column.terms else column.levels)
    remarks = [f"in {column.unit}"] * bool(column.unit) + ["log scale"] * bool(column.knee)
    remarks += ["gaps filled"] * column.marks_gaps
    remarks += [f"{count:,} {'words' if column.kind == 'text' else 'levels'}"] * bool(count)
    remarks += [f"place in the {CYCLES[days]}" for days in column.cycles]
    return f"{column.name} ({', '.join(remarks)})" if remarks else str(column.name)
