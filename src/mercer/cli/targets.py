"""Read a table's target: as numbers to regress on, or as classes."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array, Rows
from mercer.cli import note
from mercer.estimators import cells
from mercer.estimators.columns import FEW_LEVELS, hardly_repeats, holds_numbers

CODE_RANGE = 20  # whole numbers that span more are measurements
ROWS_PER_CODE = 4


def choose_task(column: pd.Series) -> tuple[str, str]:
    """The task that a target calls for, and the reason if its numbers leave that open."""
    if not holds_numbers(column):
        return "classification", ""
    values = cells.try_numbers(column)[0]
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(distinct) < 2 or len(values) < ROWS_PER_CODE * len(distinct):
        return "regression", ""
    if len(distinct) == 2:
        return "classification", "has only two values"
    if np.any(distinct % 1):
        return "regression", ""
    if len(distinct) <= FEW_LEVELS and np.ptp(distinct) <= CODE_RANGE:
        return "classification", f"has only {len(distinct)} whole values"
    return "regression", f"has {len(distinct):,} whole values" * bool(
        np.ptp(distinct) < len(distinct)
    )


def read_numbers(column: pd.Series) -> pd.Series:
    """The rows that have a target."""
    values = _numbers(column)
    return _known(values, values.notna().to_numpy())


def read_several(columns: pd.DataFrame) -> pd.DataFrame:
    """The rows that have any of the targets. NaN is a gap."""
    values = columns.apply(_numbers)
    if empty := values.columns[values.isna().all()].tolist():
        raise ValueError(f"the target {empty[0]!r} is empty")
    return _known(values, values.notna().any(axis=1).to_numpy())


def _numbers(column: pd.Series) -> pd.Series:
    values, broken = cells.try_numbers(column)
    if broken.sum() > np.isfinite(values).sum():
        raise ValueError(f"the target {column.name!r} holds text, and regression needs numbers")
    cells.refuse(column, broken, "finite numbers")
    return pd.Series(values, column.index, name=column.name)


def read_classes(column: pd.Series, classes: Sequence[Any] = ()) -> pd.Series:
    """The rows that have a target. A class is spelled as in `classes`, or its commonest way."""
    keys, names = _keys(column), pd.Series(classes, dtype=object)
    spelled = column.astype(object).map(_spelling, na_action="ignore")
    counts = pd.DataFrame({"key": keys, "name": spelled.to_numpy()}).value_counts(sort=False)
    ordered = (
        counts.sort_index().sort_values(kind="stable").index
    )  # the commonest comes last, and wins
    spellings = dict(ordered.tolist()) | dict(zip(_keys(names, column), names, strict=True))
    y = _known(pd.Series(keys, column.index, name=column.name).map(spellings), keys != "")
    if len(classes):  # classes that differ only in spelling can come from Python
        exact = spelled[y.index].map({_spelling(name): name for name in classes}.get)
        return y.astype(object).where(exact.isna(), exact)
    return y.astype(int) if y.astype(str).str.fullmatch(r"-?\d{1,15}").all() else y


def read_more_classes(column: pd.Series, classes: Sequence[Any], gaps: bool) -> pd.Series:
    """Classes to learn, beside those known. With `gaps`, rows with no target stay, as None."""
    known = has_class(column)
    if gaps and not known.all():
        note(f"{np.sum(~known):,} rows have no target, and are used as unlabelled.")
        found = read_more_classes(column[known], classes, gaps) if known.any() else column[:0]
        return found.astype(object).reindex(column.index)
    y = read_classes(column, classes)
    new = y[~y.isin(classes)]
    if hardly_repeats(new.value_counts()):
        raise ValueError(
            f"the target {y.name!r} has {new.nunique():,} different texts in {len(y):,} rows, such "
            f"as {str(new.iloc[0])[:60]!r}: neither numbers nor classes that repeat"
        )
    if len(classes) and not isinstance(classes[0], str):
        y = y.where(y.isin(classes), pd.Series(cells.numbers(column[new.index]), new.index))
    return y.infer_objects() if len(classes) else y


def has_class(column: pd.Series) -> Array:
    return _keys(column) != ""


def rows_of(X: Rows, column: pd.Series, y: Any) -> Rows:
    """The rows of a table or a matrix that were read from `column` into y."""
    if len(y) == len(column):
        return X
    return X.loc[y.index] if isinstance(X, pd.DataFrame) else X[column.index.get_indexer(y.index)]


def _keys(labels: pd.Series, beside: pd.Series | None = None) -> Array:
    keys = cells.labels(labels)
    if (keys == "+").any() or (beside is not None and (beside == "+").any()):
        keys[labels.astype(str).str.strip() == "-"] = "-"  # elsewhere a dash is a gap
    return keys


def _spelling(cell: Any) -> str:
    text = f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split())
    return unicodedata.normalize("NFC", text)


def _known(y: Any, known: Array) -> Any:
    if not known.any():
        raise ValueError(f"the target {y.name!r} is empty")
    if not known.all():
        first = y.index[~known][0]
        note(f"Left out {np.sum(~known):,} rows with no target, the first on line {first}.")
    return y[known]
