"""`mercer fit`."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import make_pipeline

from mercer.cli import METHODS, note, targets
from mercer.cli.files import refuse_overwrite
from mercer.cli.notes import describe, note_list, showing_progress
from mercer.estimators.cells import find_column, numbers
from mercer.estimators.classifier import GPClassifier
from mercer.estimators.encoder import TableEncoder, holds_numbers
from mercer.estimators.regressor import GPRegressor
from mercer.io import models
from mercer.io.atomic import replacing
from mercer.io.tables import read_table


def fit(
    table: Path,
    target: str,
    output: Path,
    task: str | None,
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    **arguments: Any,
) -> None:
    refuse_overwrite(output, table)
    with replacing(output) as stream:  # a path that cannot be written fails before the long work
        X = read_table(table, [target], encoding, decimal)
        column = X.pop(find_column(target, X.columns))
        task, reason = _task(column, task, arguments["method"])
        y = targets.read_numbers(column) if task == "regression" else targets.read_classes(column)
        if task == "classification":
            targets.refuse_names(y)
        X = X.loc[y.index].drop(columns=[find_column(name, X.columns) for name in drop])
        encoder = TableEncoder(categorical)
        encoded = encoder.fit_transform(X)
        model = (GPRegressor if task == "regression" else GPClassifier)(**arguments)
        began = time.perf_counter()
        with showing_progress(model):
            model.fit(encoded, y)
        models.write(make_pipeline(encoder, model), stream)
    seconds = time.perf_counter() - began
    note(f"{task.capitalize()} of {y.name!r} on {len(y):,} rows.")
    if reason:
        other = next(name for name in METHODS if name != task)
        note(f"The target {reason}; for {other}, give --task {other}.")
    if task == "classification":
        counts = y.value_counts().sort_index()
        note_list("Classes", [f"{name} ({count:,})" for name, count in counts.items()])
    describe(encoder)
    note(f"Fitted by the {model.method_} method in {seconds:.1f} s, and saved to {output}.")


def _task(column: pd.Series, given: str | None, method: str) -> tuple[str, str]:
    """The task, and the reason if there was a doubt. A method that only one task has settles it."""
    offering = [task for task, methods in METHODS.items() if method in methods]
    if given is None and len(offering) > 1:
        task, reason = targets.choose_task(column)
        if task == "classification" and holds_numbers(column):
            numbers(column)  # a stray word among codes is no class
        return task, reason
    return given or offering[0], ""
