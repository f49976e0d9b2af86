"""A model file, and new rows read in the way that its model needs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from mercer.arrays import Array, Rows
from mercer.cli import note
from mercer.cli.learning_rows import Target
from mercer.estimators import cells
from mercer.estimators.encoder import TableEncoder
from mercer.io.folders import read_tables
from mercer.io.models import load


class SavedModel:
    """It knows its columns by name, or else takes LIBSVM files."""

    def __init__(self, path: Path) -> None:
        self.path, self.model = path, load(path)
        self.steps = list(self.model) if isinstance(self.model, Pipeline) else [self.model]
        self.last = self.steps[-1]
        self.classifies = is_classifier(self.last)
        self.targets: list[Any] = getattr(self.last, "target_names_", None) or [
            getattr(self.last, "target_name_", None)
        ]
        tasks = len(self.targets) > 1 and self.last.task_column is None
        if not (self.classifies or tasks or getattr(self.last, "n_targets_", 0) == 1):
            raise ValueError(
                f"{path} is no classifier, and no regressor of one target; use it from Python"
            )
        self.columns = list(getattr(self.steps[0], "feature_names_in_", []))

    def target(self, given: Sequence[str]) -> Target:
        names = given or (self.targets if self.columns else ["label"])
        if None in names:
            raise ValueError(f"{self.path} does not record its target's name; give --target")
        if len(names) != len(self.targets):
            raise ValueError(f"{self.path} has {len(self.targets)} targets, and not {len(names)}")
        classes = self.last.classes_.tolist() if self.classifies else None
        return Target(names, classes, hasattr(self.last, "unlabeled"))

    def wanted(self, target: Target) -> list[str]:
        return [*self.columns, *target.names] if self.columns else []

    def read(self, table: Path, **reading: Any) -> Rows:
        if not self.columns:
            return self._read_libsvm(table, reading["encoding"])[0]
        return read_tables(table, self.columns, **reading)

    def read_with_target(
        self, table: Path, target: Target, **reading: Any
    ) -> tuple[Rows, pd.DataFrame]:
        if self.columns:
            return target.split(read_tables(table, self.wanted(target), **reading))
        X, column = self._read_libsvm(table, reading["encoding"])
        return X, column.to_frame()

    def encode(self, X: Rows) -> Rows:
        """What the last step takes."""
        if isinstance(self.steps[0], TableEncoder) and self.columns:
            _note_unfamiliar(self.steps[0], X)
        elif self.columns:
            found = {name: X[cells.find_column(name, X.columns)] for name in self.columns}
            X = pd.DataFrame({name: cells.numbers(column) for name, column in found.items()})
        for step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def predict(self, X: Rows) -> tuple[Array, Array]:
        """The mean and the standard deviation, or the classes and their probabilities.

        An SVM has none, and gives each row's class as a row of booleans.
        """
        X, last = self.encode(X), self.last
        if hasattr(last, "predict_proba"):
            return last.classes_, last.predict_proba(X)
        if self.classifies:
            return last.classes_, last.predict(X)[:, None] == last.classes_
        mean, std = last.predict(X, return_std=True)
        return mean.reshape(len(mean), -1), std.reshape(len(std), -1)

    def _read_libsvm(self, table: Path, encoding: str | None) -> tuple[Rows, pd.Series]:
        from mercer.io.libsvm import read_libsvm

        advice = f"{self.path} was fitted without column names, and takes no other"
        found, width = read_libsvm(table, encoding, advice), self.steps[0].n_features_in_
        first = getattr(self.last, "first_index_", 1)
        if found.first_index() < first:
            raise ValueError(f"{table} counts its indices from 0, and the model's count from 1")
        if beyond := np.count_nonzero(found.X[:, first + width :].count_nonzero(axis=1)):
            highest = first + width - 1
            note(f"Ignored indices above {highest}, the model's highest, in {beyond:,} rows.")
        return found.columns(first, width), found.target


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
