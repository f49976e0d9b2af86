"""`mercer fit`."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import make_pipeline

import mercer
from mercer.arrays import Rows
from mercer.cli import METHODS, note, targets
from mercer.cli.files import refuse_overwrite
from mercer.cli.notes import describe, note_list, showing_progress
from mercer.estimators.cells import find_column, numbers
from mercer.estimators.encoder import TableEncoder, holds_numbers
from mercer.io import models
from mercer.io.atomic import replacing
from mercer.io.tables import read_table
from mercer.kernels import RBF


def fit(
    table: Path,
    target: str | None,
    output: Path,
    task: str | None,
    model: str,
    features: int | None,
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    **arguments: Any,
) -> None:
    refuse_overwrite(output, table)
    arguments = _checked(model, task, **arguments)
    if features if target else drop or categorical:
        raise ValueError("--features is for LIBSVM files; --drop and --categorical are for tables")
    with replacing(output) as stream:  # a path that cannot be written fails before the long work
        if target is None:
            X, column, first_index = _read_libsvm(table, encoding, features)
        else:
            X = read_table(table, [target], encoding, decimal)
            column = X.pop(find_column(target, X.columns))
            X = X.drop(columns=[find_column(name, X.columns) for name in drop])
        task, reason = _task(column, task, model, arguments.get("method"))
        if task == "classification":
            y = targets.read_more_classes(column, [], gaps=model == "stream")
        else:
            y = targets.read_numbers(column)
        X, encoder = targets.rows_of(X, column, y), TableEncoder(categorical)
        X = X if target is None else encoder.fit_transform(X)
        gaussian = "GPRegressor" if task == "regression" else "GPClassifier"
        name = {"svc": "SVC", "stream": "SequentialMED"}.get(model, gaussian)
        estimator, began = getattr(mercer, name)(**arguments), time.perf_counter()
        with showing_progress(estimator):
            estimator.fit(X, y)
        if target is None:
            estimator.first_index_ = first_index
        models.write(estimator if target is None else make_pipeline(encoder, estimator), stream)
    seconds = time.perf_counter() - began
    note(f"{task.capitalize()} of {y.name!r} on {len(y):,} rows.")
    if reason:
        other = next(name for name in METHODS if name != task)
        note(f"The target {reason}; for {other}, give --task {other}.")
    if task == "classification":
        counts = y.value_counts().sort_index()
        note_list("Classes", [f"{name} ({count:,})" for name, count in counts.items()])
    if target is None:
        note(f"Read LIBSVM's format, with indices {first_index} to {first_index + X.shape[1] - 1}.")
    else:
        describe(encoder)
    note(f"Fitted by the {estimator.method_} method in {seconds:.1f} s, and saved to {output}.")


def _checked(
    model: str, task: str | None, cost: float | None, gamma: float | None, **arguments: Any
) -> dict[str, Any]:
    """The estimator's arguments."""
    if model == "gp":
        if cost or gamma:
            raise ValueError("--cost and --gamma are for --model svc and --model stream")
        return arguments
    if task == "regression" or arguments.pop("method") != "auto":
        raise ValueError(f"--model {model} classifies, and takes no --method")
    if gamma and (arguments["kernel"] or "rbf").lower() != "rbf":
        raise ValueError("--gamma is for the rbf kernel")
    if gamma:
        arguments["kernel"] = RBF((2 * gamma) ** -0.5)
    return arguments | ({"C": cost} if cost else {})


def _read_libsvm(
    table: Path, encoding: str | None, features: int | None
) -> tuple[Rows, pd.Series, int]:
    from mercer.io.libsvm import HIGHEST_INDEX, read_libsvm

    found = read_libsvm(table, encoding, "for a table, name its column with --target")
    first, highest = found.first_index(), found.X.shape[1] - 1
    if found.X.nnz == 0:
        raise ValueError(f"{table} has no index:value pair; for a table, give --target")
    if features and not highest <= features <= HIGHEST_INDEX:
        raise ValueError(f"--features must lie from {highest}, the file's, to {HIGHEST_INDEX:,}")
    return found.columns(first, (features or highest) + 1 - first), found.target, first


def _task(column: pd.Series, given: str | None, model: str, method: str | None) -> tuple[str, str]:
    """The task, and the reason if there was a doubt. A method that only one task has settles it."""
    offering = [task for task, methods in METHODS.items() if method in methods]
    if given is None and len(offering) != 1:
        task, reason = targets.choose_task(column) if model == "gp" else ("classification", "")
        if task == "classification" and holds_numbers(column):
            numbers(column)  # a stray word among codes is no class
        return task, reason
    return given or offering[0], ""
