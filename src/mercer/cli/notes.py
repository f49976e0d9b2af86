"""What the commands that fit a model tell the user meanwhile, and afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.status import Status
from sklearn.callback import FitCallback

from mercer.cli import note
from mercer.estimators.encoder import TableEncoder


class ShowStage(FitCallback):
    """A scikit-learn callback that keeps a terminal's status line up to date."""

    def __init__(self, status: Status) -> None:
        self.status = status

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None:
        self.status.update(f"{context.task_name} (step {context.task_id + 1})")


@contextmanager
def showing_progress(model: Any) -> Iterator[Any]:
    with Console(stderr=True).status("fitting") as status:
        yield model.set_callbacks(ShowStage(status))


def note_list(title: str, names: list[str]) -> None:
    if names:
        rest = f", and {len(names) - 30} more" if len(names) > 30 else ""
        note(f"{title}: {', '.join(names[:30])}{rest}")


def describe(encoder: TableEncoder) -> None:
    for kind, title in (("number", "Numbers"), ("date", "Dates"), ("category", "Categories")):
        names = [
            f"{column.name}"
            + " (gaps filled)" * column.marks_gaps
            + f" ({len(column.levels)} levels)" * bool(column.levels)
            for column in encoder.columns_
            if column.kind == kind
        ]
        note_list(title, names)
    for column in encoder.columns_:
        if column.kind == "unused":
            note(f"Left out {column.name!r}, which {column.reason}.")
