"""The models among which `mercer fit` chooses for a table."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import mercer
from mercer.arrays import Array
from mercer.cli import note
from mercer.cli.checking import Candidate
from mercer.estimators.cells import find_column
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.predictor import Predictor

SERIES_TIMES, SERIES_COLUMNS, LEAST_SKEW = 12, 200, 0.5
COMPRESSED_ROWS = 500  # on smaller tables a log scale for skewed columns loses as often as it wins


def for_table(
    encoder: TableEncoder, table: pd.DataFrame, y: Any, estimator: Any, time: str | None, free: bool
) -> tuple[list[Candidate], Any, Array | None]:
    """The candidates, the usual one first; their targets; and the rows' times, if there are any.

    Unless the model is `free` to be chosen, the user has asked for this estimator.
    """
    encoder.set_params(compress=free and len(table) >= COMPRESSED_ROWS)
    first = Candidate(encoder, encoder.fit_transform(table, y), estimator)
    sources, plain = Predictor(encoder).sources(), hasattr(estimator, "log_target")
    varying = [column for column, at in sources if np.ptp(first.X[:, at], axis=0).any()]
    name = time and find_column(time, table.columns)
    clocks = [each for each in varying if (each.name == name if time else each.kind == "date")]
    if time and not (clocks and clocks[0].kind in ("number", "date")):
        raise ValueError(f"--time needs a column of dates or numbers, and {name!r} is not one")
    if time and not (plain and free):
        raise ValueError("--time is for a regression of one target, with no other choice of model")
    candidates, times = [first], clocks[0].read(table[clocks[0].name]) if clocks else None
    if times is not None and plain and free and len(clocks) == 1:
        known = np.isfinite(times)
        steps = np.diff(np.sort(times[known]))
        enough = np.count_nonzero(steps) + 1 >= SERIES_TIMES
        if time or (enough and len(varying) == 1):
            if not known.all():
                line = table.index[~known][0]
                note(f"Left out {np.sum(~known):,} rows with no time, the first on line {line}.")
            y, times = y[known], times[known]
            candidates = [_series(encoder, table[known], y, clocks[0], estimator.memory)]
        elif enough and known.all() and first.X.shape[1] <= SERIES_COLUMNS and _are_even(steps):
            candidates.insert(0, _series(encoder, table, y, clocks[0], estimator.memory))
    if plain and estimator.method == "auto" and y.min() > 0 and y.skew() > LEAST_SKEW:
        candidates += [
            each._replace(estimator=clone(each.estimator).set_params(log_target=True))
            for each in candidates
        ]
    return candidates, y, None if times is None else np.nan_to_num(times, nan=-np.inf)


def _are_even(steps: Array) -> bool:
    """As those of a log are, and not those of birthdays."""
    return bool(np.quantile(steps, 0.7) < 1.2 * steps.min())


def _series(
    given: TableEncoder, table: pd.DataFrame, y: Any, column: Any, memory: Any
) -> Candidate:
    encoder = clone(given).set_params(calendar=False, compress=False)
    X = encoder.fit_transform(table, y)
    place = next(at.start for each, at in Predictor(encoder).sources() if each.name == column.name)
    return Candidate(
        encoder, X, mercer.Forecaster(int(place), days=column.kind == "date", memory=memory)
    )
