"""A model file, and new rows read in the way that its model needs them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Rows
from mercer.cli import note
from mercer.cli.learning_rows import Target
from mercer.estimators import cells
from mercer.estimators.numerals import plain_numbers
from mercer.estimators.predictor import Predictor
from mercer.io.folders import read_tables, table_parts
from mercer.io.models import load

PART_CELLS = 120_000


class SavedModel(Predictor):
    """It knows its columns by name, or else takes LIBSVM files."""

    def __init__(
        self, path: Path, day_first: bool | None = None, device: str | None = None
    ) -> None:
        super().__init__(load(path))
        tasks = len(self.targets) > 1 and self.last.task_column is None
        if not (self.classifies or tasks or getattr(self.last, "n_targets_", 0) == 1):
            raise ValueError(
                f"{path} is no classifier, and no regressor of one target; use it from Python"
            )
        if device not in (None, "cpu"):
            if "device" not in self.last.get_params():
                raise ValueError(f"--device does not apply to a {type(self.last).__name__}")
            self.last.set_params(device=device)
        self.path, self.columns = path, list(getattr(self.steps[0], "feature_names_in_", []))
        self.formats: dict[Any, str] = {}
        self.oddities: dict[tuple[Any, str], tuple[int, Any]] = {}
        if self.encoder:  # the stored format decides where the table cannot
            self.encoder.day_first = day_first
        header = getattr(self.encoder, "header_", self.columns)
        self.orders = [header, [name for name in header if name not in self.targets], self.columns]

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

    def parts(self, table: Path, keep: Sequence[str], **reading: Any) -> Iterator[Rows]:
        if self.columns:
            yield from table_parts(
                table, self.columns, PART_CELLS, verbatim=keep, orders=self.orders, **reading
            )
        elif keep:
            raise ValueError("--keep is for tables, and this model takes LIBSVM files")
        else:
            yield self._read_libsvm(table, reading["encoding"])[0]

    def read_with_target(
        self, table: Path, target: Target, **reading: Any
    ) -> tuple[Rows, pd.DataFrame]:
        if self.columns:
            return target.split(
                read_tables(table, self.wanted(target), orders=self.orders, **reading)
            )
        X, column = self._read_libsvm(table, reading["encoding"])
        return X, column.to_frame()

    def encode(self, X: Rows, keep: Sequence[str] = ()) -> Rows:
        """Columns to `keep` were left as text, and the model may need their numbers."""
        if not self.columns:
            return super().encode(X)
        for name in {cells.find_column(name, X.columns) for name in keep}:
            if (
                cells.name_key(name) in map(cells.name_key, self.columns)
                and X[name].dtype == object
            ):
                X = X.assign(**{name: plain_numbers(X[name], X.attrs.get("decimal", "."))})
        if not self.encoder:
            found = (X[cells.find_column(name, X.columns)] for name in self.columns)
            return np.column_stack([cells.numbers(column) for column in found])
        columns = self.encoder.read(X, self.formats)
        for column, values in columns:
            if (odd := column.unfamiliar(values)).any():
                what = (
                    "a rare or new level"
                    if column.kind == "category"
                    else "a gap, taken as the median,"
                )
                count, first = self.oddities.get((column.name, what), (0, X.index[odd][0]))
                self.oddities[column.name, what] = count + odd.sum(), first
        return self.encoder.encode(columns)

    def note_oddities(self) -> None:
        for (name, what), (count, first) in self.oddities.items():
            note(f"{name!r} has {what} in {count:,} rows, the first on line {first}.")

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
