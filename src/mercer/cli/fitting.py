"""`mercer fit`."""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.pipeline import make_pipeline

import mercer
from mercer.arrays import Rows
from mercer.cli import (
    METHODS,
    brevity,
    candidates,
    learning_rows,
    note,
    overlap,
    results,
    summary,
    targets,
    workers,
)
from mercer.cli.checking import Candidate, choose
from mercer.cli.files import writing
from mercer.cli.learning_rows import Target
from mercer.cli.notes import showing_progress
from mercer.engine.resources import reserve
from mercer.estimators.cells import find_column, numbers
from mercer.estimators.columns import holds_numbers
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.predictor import MOST_RANKED, Predictor
from mercer.io import models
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
    "device": "--device",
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

    def study(self, table: pd.DataFrame) -> tuple[Target, str, pd.DataFrame, Any]:
        X, columns = Target(self.names, None).split(table)
        target, reason = self.target(columns)
        X = X.drop(columns=[find_column(name, X.columns) for name in self.drop])
        return target, reason, *target.read(X, columns)


def fit(
    table: Path,
    target: tuple[str, ...],
    output: Path,
    task: str | None,
    model: str,
    features: int | None,
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    time_column: str | None,
    check: bool,
    as_json: bool,
    day_first: bool | None,
    scheduler: str | None,
    **arguments: Any,
) -> None:
    reading = {name: arguments.pop(name) for name in ("encoding", "decimal", "header", "sheet")}
    arguments = _given(**arguments)
    wish = "regression" if "likelihood" in arguments or time_column else task
    asked = Asked(target, wish, model, arguments.get("method"), drop, categorical)
    _check(asked, task, features, scheduler, time_column)
    encoder, times, header = TableEncoder(categorical, day_first=day_first), None, []
    with reserve(arguments.get("memory"), None, arguments.get("device")):
        pass  # a device that is not there fails before the table is read
    with ExitStack() as stack:
        stream = stack.enter_context(writing(output, table))  # a bad path fails before the work
        if scheduler:
            files = stack.enter_context(workers.connected(scheduler, table, target, **reading))
            found, reason, encoder, header = files.on_sample(partial(_on_sample, asked, encoder))
            X, y = learning_rows.on_workers(files, found, encoder.transform)
        elif target:
            header = list(X := read_tables(table, target, **reading))
            if X.attrs.get("headless"):
                note("The table has no header, so its columns go by their numbers.")
            found, reason, X, y = asked.study(X)
        else:
            X, column, first_index = _read_libsvm(table, reading["encoding"], features)
            found, reason = asked.target(column.to_frame())
            X, y = found.read(X, column.to_frame())
        task, began = (
            "regression" if found.classes is None else "classification",
            time.perf_counter(),
        )
        estimator = _estimator(model, task, len(found.names), arguments)
        options = [Candidate(encoder if target else None, X, estimator)]
        if target and not scheduler:
            free = model == "gp" and set(arguments) <= {"memory", "n_jobs", "device"}
            options, y, times = candidates.for_table(encoder, X, y, estimator, time_column, free)
        if not scheduler:
            brevity.by_rows(X.shape[0])
        best, scores = choose(options, y, times) if check and not scheduler else (options[0], None)
        with showing_progress(best.estimator) as estimator:
            estimator.fit(best.X, y)
        if "device" in arguments and not hasattr(estimator, "device"):
            note("A series needs no device, and was fitted on the CPU.")
        estimator.target_name_ = found.names[0]
        if best.encoder:
            best.encoder.header_ = header
        else:
            estimator.first_index_ = first_index
        fitted = Predictor(make_pipeline(best.encoder, estimator) if target else estimator)
        ranked = check and target and not scheduler and 1 < len(fitted.sources()) <= MOST_RANKED
        relevance = fitted.relevance(best.X) if ranked else None
        if target and not scheduler:
            estimator.sketch_ = overlap.sketch(fitted, best.X, y)
        models.write(fitted.model, stream)
    facts = summary.facts(fitted, list(found.names), y, scores, relevance)
    facts["seconds"] = time.perf_counter() - began
    summary.tell(facts, fitted, y, reason, output)
    if as_json:
        results.print_json(facts)


def _on_sample(asked: Asked, encoder: TableEncoder, sample: pd.DataFrame) -> tuple[Any, ...]:
    """The encoder sees no target: the model will learn from the sample's rows too."""
    found, reason, X, _ = asked.study(sample)
    return found, reason, encoder.fit(X), list(sample)


def _given(gamma: float | None, **arguments: Any) -> dict[str, Any]:
    if gamma and (arguments["kernel"] or "rbf").lower() != "rbf":
        raise ValueError("--gamma is for the rbf kernel")
    if gamma:
        arguments["kernel"] = RBF((2 * gamma) ** -0.5)
    return {name: value for name, value in arguments.items() if value not in (None, "auto", "cpu")}


def _check(
    asked: Asked, task: str | None, features: int | None, scheduler: str | None, time: str | None
) -> None:
    if features if asked.names else asked.drop or asked.categorical or time:
        raise ValueError("--features is for LIBSVM files; --drop and --categorical are for tables")
    several = len(asked.names) > 1
    if asked.model != "gp" and (task == "regression" or several):
        raise ValueError(f"--model {asked.model} classifies one target")
    if task == "classification" and (several or asked.task != task):
        raise ValueError("several targets, --time and --likelihood are for regression")
    if scheduler and (asked.model != "gp" or several or time):
        raise ValueError("--scheduler fits a Gaussian process to one target, with no --time")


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
