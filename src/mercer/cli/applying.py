"""`mercer predict`, `mercer evaluate` and `mercer update`."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from mercer.arrays import Rows
from mercer.cli import brevity, learning_rows, note, results, scoring, targets, workers
from mercer.cli.files import writing
from mercer.cli.learning_rows import Target
from mercer.cli.notes import note_list, progress
from mercer.cli.saved import SavedModel
from mercer.io import models


def predict(
    model: Path,
    table: Path | None,
    output: Path | None,
    level: float,
    horizon: int | None,
    keep: tuple[str, ...],
    day_first: bool | None,
    device: str | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    if (table is None) == (horizon is None) or (horizon and (keep or scheduler)):
        raise ValueError("give either a TABLE to predict, or --horizon alone to forecast")
    brevity.by_files(model, table)
    with writing(output, model, table) as stream, progress("Predicting") as show:
        saved = SavedModel(model, day_first, device)
        work = partial(_predictions, saved, level, keep)

        def parts(table: Path) -> Iterator[pd.DataFrame]:
            done = 0
            for X in saved.parts(table, keep, **reading):
                yield work(X)
                show(f"{(done := done + X.shape[0]):,} rows")

        if table is None:
            results.write_csv(_forecast(saved, horizon, level), stream)
        elif scheduler:
            reading |= {"orders": saved.orders} | ({"verbatim": keep} if keep else {})
            with workers.connected(scheduler, table, saved.columns, **reading) as files:
                results.write_parts(files.results(work), stream)
        else:
            results.write_parts(parts(table), stream)
    saved.note_oddities()


def _predictions(saved: SavedModel, level: float, keep: tuple[str, ...], X: Rows) -> pd.DataFrame:
    if saved.classifies:
        found = results.classification_table(
            saved.last.classes_, saved.probabilities(saved.encode(X, keep))
        )
    else:
        found = results.regression_table(
            saved.distribution(saved.encode(X, keep)), level, saved.targets
        )
    return results.beside(X, keep, found)


def _forecast(saved: SavedModel, horizon: int | None, level: float) -> pd.DataFrame:
    if not hasattr(saved.last, "forecast"):
        raise ValueError(
            f"--horizon needs a time series, and {saved.path} holds a {type(saved.last).__name__}; "
            "fit a table of a date and a target, or give fit --time"
        )
    table = saved.last.forecast(horizon, level)
    name = next(column.name for column, at in saved.sources() if at.stop > saved.last.time)
    times, name = table.pop("time"), results.as_text(name)
    name = "time" if name in table or not saved.columns else name
    table.insert(0, name, times.astype(str) if saved.last.dated_ else times)
    return table


def evaluate(
    model: Path,
    table: Path,
    target: tuple[str, ...],
    as_json: bool,
    day_first: bool | None,
    device: str | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    brevity.by_files(model, table)
    saved = SavedModel(model, day_first, device)
    found = saved.target(target)
    if scheduler:
        reading["orders"] = saved.orders
        with workers.connected(scheduler, table, saved.wanted(found), **reading) as files:
            parts = list(files.results(lambda table: _tallies(saved, *found.split(table))))
    else:
        parts = [_tallies(saved, *saved.read_with_target(table, found, **reading))]
    tallies = [reduce(lambda a, b: a + b, each) for each in zip(*parts, strict=True)]
    saved.note_oddities()
    if as_json:
        return results.print_json(
            {name: each.facts() for name, each in zip(found.names, tallies, strict=True)}
        )
    titles = [f"{name}\n" * (len(tallies) > 1) for name in map(results.one_line, found.names)]
    reports = ("\n".join(tally.lines()) for tally in tallies)
    click.echo("\n\n".join(title + report for title, report in zip(titles, reports, strict=True)))


def scored_rows(saved: SavedModel, X: Rows, columns: pd.DataFrame) -> tuple[Rows, Any]:
    """The encoded rows that have a target, and their targets."""
    if saved.classifies:
        y = targets.read_classes(column := columns.iloc[:, 0], saved.last.classes_.tolist())
        return saved.encode(targets.rows_of(X, column, y)), y
    X, y = Target(columns.columns, None).read(X, columns)
    return saved.encode(X), y


def _tallies(saved: SavedModel, X: Rows, columns: pd.DataFrame) -> list[Any]:
    """One for each target."""
    X, y = scored_rows(saved, X, columns)
    if saved.classifies:
        return [scoring.Classes.of(y, saved.last.classes_, saved.probabilities(X))]
    found, values = saved.distribution(X), y.to_numpy().reshape(len(y), -1).T
    return [scoring.Numbers.of(each, found.at(np.s_[:, i])) for i, each in enumerate(values)]


def update(
    model: Path,
    table: Path,
    target: tuple[str, ...],
    output: Path | None,
    day_first: bool | None,
    device: str | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    with ExitStack() as stack:
        stream = stack.enter_context(writing(output := output or model, table))
        saved = SavedModel(model, day_first, device)
        if not hasattr(last := saved.last, "partial_fit"):
            raise ValueError(
                f"{model} holds a {type(last).__name__}, which cannot take more rows; fit it again "
                "on all of them, or with --model stream"
            )
        found = saved.target(target)
        if scheduler and (found.gaps or hasattr(last, "forecast")):
            raise ValueError(
                "a stream or a series learns its rows in turn, and takes no --scheduler"
            )
        if scheduler:
            files = stack.enter_context(
                workers.connected(
                    scheduler, table, saved.wanted(found), orders=saved.orders, **reading
                )
            )
            X, y = learning_rows.on_workers(files, found, lambda X: saved.final(saved.encode(X)))
        else:
            X, y = found.read(*saved.read_with_target(table, found, **reading))
            X = saved.final(saved.encode(X))
        with progress("Learning"):
            last.partial_fit(X, y)
        models.write(saved.model, stream)
    saved.note_oddities()
    if found.classes is not None:
        note_list(
            "New classes",
            [str(name) for name in last.classes_.tolist() if name not in found.classes],
        )
    note(f"Learned from {len(y):,} more rows, and saved to {output}.")
