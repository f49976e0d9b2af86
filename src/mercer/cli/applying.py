"""`mercer predict`, `mercer evaluate` and `mercer update`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from mercer.cli import note, results, targets
from mercer.cli.files import refuse_overwrite
from mercer.cli.notes import note_list
from mercer.cli.saved import SavedModel
from mercer.io import models
from mercer.io.atomic import replacing


def predict(model: Path, table: Path, output: Path | None, level: float, **reading: Any) -> None:
    if output:
        refuse_overwrite(output, model, table)
    with replacing(output) if output else nullcontext(sys.stdout) as stream:
        saved = SavedModel(model)
        found = saved.predict(saved.read(table, **reading))
        if saved.classifies:
            result = results.classification_table(*found)
        else:
            result = results.regression_table(*found, level)
        results.write_csv(result, stream)


def evaluate(model: Path, table: Path, target: str | None, **reading: Any) -> None:
    saved = SavedModel(model)
    X, column = saved.read_with_target(table, target, **reading)
    if saved.classifies:
        y = targets.read_classes(column, saved.last.classes_.tolist())
    else:
        y = targets.read_numbers(column)
    lines = results.classification_lines if saved.classifies else results.regression_lines
    click.echo("\n".join(lines(y, *saved.predict(targets.rows_of(X, column, y)))))


def update(
    model: Path, table: Path, target: str | None, output: Path | None, **reading: Any
) -> None:
    refuse_overwrite(output := output or model, table)
    with replacing(output) as stream:
        saved = SavedModel(model)
        if not hasattr(last := saved.last, "partial_fit"):
            raise ValueError(
                f"{model} holds a {type(last).__name__}, which cannot take more rows; fit it again "
                "on all of them, or with --model stream"
            )
        X, column = saved.read_with_target(table, target, **reading)
        known = last.classes_.tolist() if saved.classifies else []
        if saved.classifies:
            y = targets.read_more_classes(column, known, hasattr(last, "unlabeled"))
        else:
            y = targets.read_numbers(column)
        last.partial_fit(saved.encode(targets.rows_of(X, column, y)), y)
        models.write(saved.model, stream)
    if saved.classifies:
        note_list(
            "New classes", [str(name) for name in last.classes_.tolist() if name not in known]
        )
    note(f"Learned from {len(y):,} more rows, and saved to {output}.")
