"""From a table to the rows and targets that a model learns, here or on each worker."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mercer.arrays import Array, Rows
from mercer.cli import note, targets
from mercer.estimators import cells

MOST_SPELLINGS = 10_000


class Target(NamedTuple):
    """How the target's columns are read."""

    names: Sequence[str]
    classes: list[Any] | None  # those known so far; None for regression
    gaps: bool = False  # whether rows with no class are kept

    def split(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        found = [cells.find_column(name, table.columns) for name in self.names]
        if len(set(found)) < len(found):
            raise ValueError("a target is named twice")
        return table.drop(columns=found), table[found]

    def read(self, X: Rows, columns: pd.DataFrame) -> tuple[Rows, Any]:
        """The rows that have a target, and y: a series, or a frame of several with NaN for gaps."""
        first = columns.iloc[:, 0]
        if self.classes is not None:
            y = targets.read_more_classes(first, self.classes, self.gaps)
        else:
            y = (
                targets.read_numbers(first)
                if len(self.names) == 1
                else targets.read_several(columns)
            )
        return targets.rows_of(X, first, y), y


def on_workers(
    files: Any, target: Target, encode: Callable[[pd.DataFrame], Rows]
) -> tuple[Any, Any]:
    """X and y as Dask arrays. Every file's classes get the same spelling first."""
    if target.classes is not None:
        spellings = pd.concat(files.results(partial(_spellings, target)))
        spellings = spellings.repeat(np.maximum(2, spellings * 1000 // spellings.sum()))
        column = pd.Series(spellings.index.to_numpy(object), name=target.names[0])
        found = targets.read_more_classes(column, target.classes, False)
        target = target._replace(classes=list(dict.fromkeys(target.classes + found.tolist())))
    (X, y), rows = files.arrays(partial(_arrays, target, encode))
    if count := rows - len(y):
        note(f"Left out {count:,} rows with no target.")
    return X, y


def _spellings(target: Target, table: pd.DataFrame) -> pd.Series:
    column = target.split(table)[1].iloc[:, 0]
    counts = column[targets.has_class(column)].value_counts()
    if len(counts) > MOST_SPELLINGS:
        raise ValueError(f"the target has {len(counts):,} different values, too many for classes")
    return counts[counts > 0]


def _arrays(
    target: Target, encode: Callable[[pd.DataFrame], Rows], table: pd.DataFrame
) -> tuple[Array, ...]:
    X, columns = target.split(table)
    if not targets.has_class(columns.iloc[:, 0]).any():
        return np.empty((0, 0)), np.empty(0)
    X, y = target.read(X, columns)
    return np.asarray(encode(X), float), y.to_numpy()
