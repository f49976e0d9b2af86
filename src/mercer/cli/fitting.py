"""`mercer fit`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.pipeline import make_pipeline

import mercer
from mercer.arrays import Rows
from mercer.cli import METHODS, learning_rows, note, targets, workers
from mercer.cli.files import refuse_overwrite
from mercer.cli.learning_rows import Target
from mercer.cli.notes import describe, note_list, showing_progress
from mercer.estimators.cells import find_column, numbers
from mercer.estimators.encoder import TableEncoder, holds_numbers
from mercer.io import models
from mercer.io.atomic import replacing
from mercer.io.folders import read_tables
from mercer.kernels import RBF

ESTIMATORS = {
    "svc": "SVC",
    "stream": "SequentialMED",
    "classification": "GPClassifier",
    "regression": "GPRegressor",
}
FLAGS = {
    "C": "--cost",
    "n_inducing": "--inducing",
    "likelihood": "--likelihood",
    "method": "--method",
}


class Asked(NamedTuple):
    names: tuple[str, ...]
    task: str | None
    model: str
    method: str | None
    drop: tuple[str, ...]
    categorical: tuple[str, ...]

    def target(self, columns: pd.DataFrame) -> tuple[Target, str]:
        """With the reason for its task, if there was a doubt. A method can settle the task."""
        offering = [task for task, methods in METHODS.items() if self.method in methods]
        task, reason, first = self.task, "", columns.iloc[:, 0]
        if self.model != "gp" or len(self.names) > 1:
            task = "regression" if self.model == "gp" else "classification"
        elif task is None:
            task, reason = (offering[0], "") if len(offering) == 1 else targets.choose_task(first)
        if (
            task == "classification"
            and not self.task
            and len(offering) != 1
            and holds_numbers(first)
        ):
            numbers(first)  # a stray word among codes is no class
        classes: Any = None if task == "regression" else []
        return Target(list(columns.columns), classes, self.model == "stream"), reason

    def study(self, table: pd.DataFrame) -> tuple[Target, str, TableEncoder, pd.DataFrame, Any]:
        X, columns = Target(self.names, None).split(table)
        target, reason = self.target(columns)
        X, y = target.read(
            X.drop(columns=[find_column(name, X.columns) for name in self.drop]), columns
        )
        return target, reason, TableEncoder(self.categorical).fit(X), X, y


def fit(
    table: Path,
    target: tuple[str, ...],
    output: Path,
    task: str | None,
    model: str,
    features: int | None,
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    encoding: str | None,
    decimal: str | None,
    scheduler: str | None,
    **arguments: Any,
) -> None:
    refuse_overwrite(output, table)
    arguments = _given(**arguments)
    asked = Asked(
        target,
        "regression" if "likelihood" in arguments else task,
        model,
        arguments.get("method"),
        drop,
        categorical,
    )
    _check(asked, task, features, scheduler)
    with ExitStack() as stack:
        stream = stack.enter_context(replacing(output))  # a bad path fails before the long work
        if scheduler:
            files = stack.enter_context(
                workers.connected(scheduler, table, target, encoding=encoding, decimal=decimal)
            )
            found, reason, encoder = files.on_sample(lambda sample: asked.study(sample)[:3])
            X, y = learning_rows.on_workers(files, found, encoder.transform)
        elif target:
            found, reason, encoder, X, y = asked.study(
                read_tables(table, target, encoding=encoding, decimal=decimal)
            )
            X = encoder.transform(X)
        else:
            X, column, first_index = _read_libsvm(table, encoding, features)
            found, reason = asked.target(column.to_frame())
            X, y = found.read(X, column.to_frame())
        task = "regression" if found.classes is None else "classification"
        estimator, began = _estimator(model, task, len(found.names), arguments), time.perf_counter()
        with showing_progress(estimator):
            estimator.fit(X, y)
        estimator.target_name_ = found.names[0]
        if not target:
            estimator.first_index_ = first_index
        models.write(make_pipeline(encoder, estimator) if target else estimator, stream)
    seconds = time.perf_counter() - began
    note(f"{task.capitalize()} of {', '.join(map(repr, found.names))} on {len(y):,} rows.")
    if reason:
        other = next(name for name in METHODS if name != task)
        note(f"The target {reason}; for {other}, give --task {other}.")
    if task == "classification" and scheduler:
        note_list("Classes", [str(name) for name in estimator.classes_])
    elif task == "classification":
        counts = y.value_counts().sort_index()
        note_list("Classes", [f"{name} ({count:,})" for name, count in counts.items()])
    if target:
        describe(encoder)
    else:
        note(f"Read LIBSVM's format, with indices {first_index} to {first_index + X.shape[1] - 1}.")
    note(f"Fitted by the {estimator.method_} method in {seconds:.1f} s, and saved to {output}.")


def _given(gamma: float | None, **arguments: Any) -> dict[str, Any]:
    if gamma and (arguments["kernel"] or "rbf").lower() != "rbf":
        raise ValueError("--gamma is for the rbf kernel")
    if gamma:
        arguments["kernel"] = RBF((2 * gamma) ** -0.5)
    return {name: value for name, value in arguments.items() if value not in (None, "auto")}


def _check(asked: Asked, task: str | None, features: int | None, scheduler: str | None) -> None:
    if features if asked.names else asked.drop or asked.categorical:
        raise ValueError("--features is for LIBSVM files; --drop and --categorical are for tables")
    several = len(asked.names) > 1
    if asked.model != "gp" and (task == "regression" or several):
        raise ValueError(f"--model {asked.model} classifies one target")
    if task == "classification" and (several or asked.task != task):
        raise ValueError("several targets and --likelihood are for regression")
    if scheduler and (asked.model != "gp" or several):
        raise ValueError("--scheduler fits a Gaussian process to one target")


def _estimator(model: str, task: str, count: int, arguments: dict[str, Any]) -> Any:
    name = "MultiTaskGPRegressor" if count > 1 else ESTIMATORS.get(model, ESTIMATORS[task])
    estimator = getattr(mercer, name)()
    taken = set(estimator.get_params()) - ({"method"} if model != "gp" else set())
    if refused := [FLAGS[key] for key in arguments if key not in taken]:
        raise ValueError(f"{refused[0]} does not apply to this model, a {name}")
    return estimator.set_params(**arguments)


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
