"""`mercer predict` and `mercer evaluate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import pandas as pd
from sklearn.pipeline import Pipeline

from mercer.arrays import Array
from mercer.cli import note
from mercer.cli.files import refuse_overwrite, split_target
from mercer.estimators import cells
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.regressor import GPRegressor
from mercer.estimators.scores import interval, regression_scores
from mercer.io.atomic import replacing
from mercer.io.models import load
from mercer.io.tables import read_table


class SavedModel:
    """A regressor of one target that knows its columns by name, with or without an encoder."""

    def __init__(self, path: Path) -> None:
        self.model = load(path)
        steps = list(self.model) if isinstance(self.model, Pipeline) else [self.model]
        self.encodes, self.regressor = isinstance(steps[0], TableEncoder), steps[-1]
        if not isinstance(self.regressor, GPRegressor) or self.regressor.n_targets_ > 1:
            raise ValueError(f"{path} is not a regressor of one target; use it from Python")
        if not hasattr(steps[0], "feature_names_in_"):
            raise ValueError(f"{path} was fitted without column names; use it from Python")
        self.columns = list(steps[0].feature_names_in_)

    def predict(self, table: pd.DataFrame) -> tuple[Array, Array]:
        if self.encodes:
            _note_unfamiliar(self.model[0], table)
        else:
            found = {name: table[cells.find_column(name, table.columns)] for name in self.columns}
            table = pd.DataFrame({name: cells.numbers(column) for name, column in found.items()})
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
        mean, std = saved.predict(read_table(table, saved.columns, **reading))
        lower, upper = interval(mean, std, level)
        result = pd.DataFrame({"prediction": mean, "std": std, "lower": lower, "upper": upper})
        result.to_csv(stream, index=False, float_format="%.12g", lineterminator="\n")


def evaluate(model: Path, table: Path, target: str | None, **reading: Any) -> None:
    saved = SavedModel(model)
    target = target or saved.regressor.target_name_
    if target is None:
        raise ValueError(f"{model} does not record its target's name; give --target")
    X, y = split_target(read_table(table, [*saved.columns, target], **reading), target)
    click.echo(f"{'rows':<14}{len(y)}")
    for name, value in regression_scores(y.to_numpy(), *saved.predict(X)).items():
        click.echo(f"{name:<14}{value:.6g}")
