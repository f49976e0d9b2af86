"""The models among which `mercer fit` chooses for a table."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import mercer
from mercer.arrays import Array
from mercer.cli.checking import Candidate
from mercer.estimators.cells import find_column
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.predictor import Predictor

SERIES_TIMES, LEAST_SKEW = 12, 0.5
COMPRESSED_ROWS = 500  # on smaller tables a log scale for skewed columns loses as often as it wins


def for_table(
    encoder: TableEncoder, table: pd.DataFrame, y: Any, estimator: Any, time: str | None, free: bool
) -> tuple[list[Candidate], Array | None]:
    """The candidates, the usual one first, and each row's time if the table has one.

    Unless the model is `free` to be chosen, the user has asked for this estimator.
    """
    encoder.set_params(compress=free and len(table) >= COMPRESSED_ROWS)
    first = Candidate(encoder, encoder.fit_transform(table, y), estimator)
    sources = Predictor(encoder).sources()
    name = time and find_column(time, table.columns)
    clocks = [
        each for each in sources if (each[0].name == name if time else each[0].kind == "date")
    ]
    if time and not (clocks and clocks[0][0].kind in ("number", "date")):
        raise ValueError(f"--time needs a column of dates or numbers, and {name!r} is not one")
    times = first.X[:, clocks[0][1].start] if clocks else None
    candidates, plain = [first], hasattr(estimator, "log_target")
    if time and not (plain and free):
        raise ValueError("--time is for a regression of one target, with no other choice of model")
    if times is not None and plain and free and (time or len(clocks) == 1):
        count, column = len(np.unique(times)), clocks[0][0]
        alone = sum(np.ptp(first.X[:, at], axis=0).any() for _, at in sources) == 1
        if time or (count >= SERIES_TIMES and (alone or count == len(times))):
            series = _series(encoder, table, y, column, estimator.memory)
            candidates = [series] if time or alone else [first, series]
    if plain and y.min() > 0 and y.skew() > LEAST_SKEW:
        candidates += [
            each._replace(estimator=clone(each.estimator).set_params(log_target=True))
            for each in candidates
        ]
    return candidates, times


def _series(
    given: TableEncoder, table: pd.DataFrame, y: Any, column: Any, memory: Any
) -> Candidate:
    if column.marks_gaps:
        gap = table.index[np.isnan(column.read(table[column.name]))][0]
        raise ValueError(
            f"a series needs a time in every row, and {column.name!r} has none on line {gap}"
        )
    encoder = clone(given).set_params(calendar=False, compress=False)
    X = encoder.fit_transform(table, y)
    place = next(at.start for each, at in Predictor(encoder).sources() if each.name == column.name)
    return Candidate(
        encoder, X, mercer.Forecaster(int(place), days=column.kind == "date", memory=memory)
    )
