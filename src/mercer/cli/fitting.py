"""`mercer fit`."""

import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.status import Status
from sklearn.callback import FitCallback
from sklearn.pipeline import make_pipeline

from mercer.cli import note
from mercer.cli.files import refuse_overwrite, split_target
from mercer.estimators.cells import find_column
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.regressor import GPRegressor
from mercer.io import models
from mercer.io.atomic import replacing
from mercer.io.tables import read_table


class ShowStage(FitCallback):
    """A scikit-learn callback that keeps a terminal's status line up to date."""

    def __init__(self, status: Status) -> None:
        self.status = status

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None:
        self.status.update(f"{context.task_name} (step {context.task_id + 1})")


def fit(
    table: Path,
    target: str,
    output: Path,
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    **arguments: Any,
) -> None:
    refuse_overwrite(output, table)
    with replacing(output) as stream:  # a path that cannot be written fails before the long work
        X, y = split_target(read_table(table, [target], encoding, decimal), target)
        X = X.drop(columns=[find_column(name, X.columns) for name in drop])
        encoder = TableEncoder(categorical)
        encoded = encoder.fit_transform(X)
        regressor, began = GPRegressor(**arguments), time.perf_counter()
        with Console(stderr=True).status("fitting") as status:
            regressor.set_callbacks(ShowStage(status)).fit(encoded, y)
        models.write(make_pipeline(encoder, regressor), stream)
    seconds = time.perf_counter() - began
    note(f"Regression of {y.name!r} on {len(y):,} rows.")
    describe(encoder)
    note(f"Fitted by the {regressor.method_} method in {seconds:.1f} s, and saved to {output}.")


def describe(encoder: TableEncoder) -> None:
    for kind, title in (("number", "Numbers"), ("date", "Dates"), ("category", "Categories")):
        names = [
            f"{column.name}"
            + " (gaps filled)" * column.marks_gaps
            + f" ({len(column.levels)} levels)" * bool(column.levels)
            for column in encoder.columns_
            if column.kind == kind
        ]
        if names:
            rest = f", and {len(names) - 30} more" if len(names) > 30 else ""
            note(f"{title}: {', '.join(names[:30])}{rest}")
    for column in encoder.columns_:
        if column.kind == "unused":
            note(f"Left out {column.name!r}, which {column.reason}.")
