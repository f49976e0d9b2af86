"""`mercer predict` and `mercer evaluate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from mercer.arrays import Array
from mercer.cli import note, results, targets
from mercer.cli.files import refuse_overwrite
from mercer.estimators import cells
from mercer.estimators.encoder import TableEncoder
from mercer.io.atomic import replacing
from mercer.io.models import load
from mercer.io.tables import read_table


class SavedModel:
    """A model of one target that knows its columns by name, with or without an encoder."""

    def __init__(self, path: Path) -> None:
        self.model = load(path)
        steps = list(self.model) if isinstance(self.model, Pipeline) else [self.model]
        self.encodes, self.last = isinstance(steps[0], TableEncoder), steps[-1]
        self.classifies = is_classifier(self.last)
        if not self.classifies and getattr(self.last, "n_targets_", 0) != 1:
            raise ValueError(
                f"{path} is no classifier, and no regressor of one target; use it from Python"
            )
        if not hasattr(steps[0], "feature_names_in_"):
            raise ValueError(f"{path} was fitted without column names; use it from Python")
        self.columns = list(steps[0].feature_names_in_)

    def predict(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """The classes and their probabilities, or the mean and the standard deviation."""
        if self.encodes:
            _note_unfamiliar(self.model[0], table)
        else:
            found = {name: table[cells.find_column(name, table.columns)] for name in self.columns}
            table = pd.DataFrame({name: cells.numbers(column) for name, column in found.items()})
        if self.classifies:
            return self.last.classes_, self.model.predict_proba(table)
        mean, std = self.model.predict(table, return_std=True)
        return mean.ravel(), std.ravel()


def _note_unfamiliar(encoder: TableEncoder, table: pd.DataFrame) -> None:
    for column in encoder.columns_:
        if column.kind != "unused":
            odd = column.unfamiliar(table[cells.find_column(column.name, table.columns)])
            if odd.any():
                what = "a rare or new level" if column.levels else "a gap, taken as the median,"
                first = table.index[odd][0]
                note(
                    f"{column.name!r} has {what} in {odd.sum():,} rows, the first on line {first}."
                )


def predict(model: Path, table: Path, output: Path | None, level: float, **reading: Any) -> None:
    if output:
        refuse_overwrite(output, model, table)
    with replacing(output) if output else nullcontext(sys.stdout) as stream:
        saved = SavedModel(model)
        found = saved.predict(read_table(table, saved.columns, **reading))
        if saved.classifies:
            result = results.classification_table(*found)
        else:
            result = results.regression_table(*found, level)
        results.write_csv(result, stream)


def evaluate(model: Path, table: Path, target: str | None, **reading: Any) -> None:
    saved = SavedModel(model)
    target = target or saved.last.target_name_
    if target is None:
        raise ValueError(f"{model} does not record its target's name; give --target")
    X = read_table(table, [*saved.columns, target], **reading)
    column = X.pop(cells.find_column(target, X.columns))
    if saved.classifies:
        y = targets.read_classes(column, saved.last.classes_.tolist())
    else:
        y = targets.read_numbers(column)
    lines = results.classification_lines if saved.classifies else results.regression_lines
    click.echo("\n".join(lines(y, *saved.predict(X.loc[y.index]))))
