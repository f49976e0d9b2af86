"""`mercer predict`, `mercer evaluate` and `mercer update`."""

import sys
from contextlib import ExitStack, nullcontext
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
import pandas as pd

from mercer.arrays import Rows
from mercer.cli import learning_rows, note, results, scoring, targets, workers
from mercer.cli.files import refuse_overwrite
from mercer.cli.learning_rows import Target
from mercer.cli.notes import note_list
from mercer.cli.saved import SavedModel
from mercer.io import models
from mercer.io.atomic import replacing


def predict(
    model: Path,
    table: Path,
    output: Path | None,
    level: float,
    scheduler: str | None,
    **reading: Any,
) -> None:
    if output:
        refuse_overwrite(output, model, table)
    with replacing(output) if output else nullcontext(sys.stdout) as stream:
        saved = SavedModel(model)
        if not scheduler:
            return results.write_csv(
                _predictions(saved, level, saved.read(table, **reading)), stream
            )
        with workers.connected(scheduler, table, saved.columns, **reading) as files:
            results.write_parts(files.results(partial(_predictions, saved, level)), stream)


def _predictions(saved: SavedModel, level: float, X: Rows) -> pd.DataFrame:
    if saved.classifies:
        return results.classification_table(*saved.predict(X))
    return results.regression_table(*saved.predict(X), level, saved.targets)


def evaluate(
    model: Path, table: Path, target: tuple[str, ...], scheduler: str | None, **reading: Any
) -> None:
    saved = SavedModel(model)
    found = saved.target(target)
    if scheduler:
        with workers.connected(scheduler, table, saved.wanted(found), **reading) as files:
            parts = list(files.results(lambda table: _tallies(saved, *found.split(table))))
    else:
        parts = [_tallies(saved, *saved.read_with_target(table, found, **reading))]
    tallies = [reduce(lambda a, b: a + b, each) for each in zip(*parts, strict=True)]
    titles = [f"{name}\n" * (len(tallies) > 1) for name in map(results.one_line, found.names)]
    reports = ("\n".join(tally.lines()) for tally in tallies)
    click.echo("\n\n".join(title + report for title, report in zip(titles, reports, strict=True)))


def _tallies(saved: SavedModel, X: Rows, columns: pd.DataFrame) -> list[Any]:
    """One for each target."""
    if saved.classifies:
        y = targets.read_classes(column := columns.iloc[:, 0], saved.last.classes_.tolist())
        return [scoring.Classes.of(y, *saved.predict(targets.rows_of(X, column, y)))]
    X, y = Target(columns.columns, None).read(X, columns)
    mean, std = saved.predict(X)
    y = y.to_numpy().reshape(mean.shape)
    return [scoring.Numbers.of(*each) for each in zip(y.T, mean.T, std.T, strict=True)]


def update(
    model: Path,
    table: Path,
    target: tuple[str, ...],
    output: Path | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    refuse_overwrite(output := output or model, table)
    with ExitStack() as stack:
        stream, saved = stack.enter_context(replacing(output)), SavedModel(model)
        if not hasattr(last := saved.last, "partial_fit"):
            raise ValueError(
                f"{model} holds a {type(last).__name__}, which cannot take more rows; fit it again "
                "on all of them, or with --model stream"
            )
        found = saved.target(target)
        if scheduler and found.gaps:
            raise ValueError("a stream learns its rows in turn, and takes no --scheduler")
        if scheduler:
            files = stack.enter_context(
                workers.connected(scheduler, table, saved.wanted(found), **reading)
            )
            X, y = learning_rows.on_workers(files, found, saved.encode)
        else:
            X, y = found.read(*saved.read_with_target(table, found, **reading))
            X = saved.encode(X)
        last.partial_fit(X, y)
        models.write(saved.model, stream)
    if found.classes is not None:
        note_list(
            "New classes",
            [str(name) for name in last.classes_.tolist() if name not in found.classes],
        )
    note(f"Learned from {len(y):,} more rows, and saved to {output}.")
