"""From a table with text and gaps to numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from mercer.arrays import Array
from mercer.estimators import cells as read

MOST_LEVELS = 64
FEW_LEVELS = 12


@dataclass(frozen=True)
class Column:
    """How one column of the table is taken."""

    name: Any
    kind: str  # "number", "date", "category" or "unused"
    fill: float = 0.0  # stands in for a gap
    marks_gaps: bool = False  # whether a further column says where the gaps were
    levels: tuple[str, ...] = ()
    date_format: str = ""
    reason: str = ""  # why it is unused

    def names(self) -> list[str]:
        if self.kind in ("category", "unused"):
            return [f"{self.name}={level}" for level in self.levels]
        return [str(self.name)] + [f"{self.name} is missing"] * self.marks_gaps

    def unfamiliar(self, cells: pd.Series) -> Array:
        """Which cells hold a level, or a gap, that has no column of its own."""
        if self.kind == "category":
            return self.encode(cells).sum(axis=1) == 0
        return np.isnan(self._values(cells)) & (not self.marks_gaps)

    def _values(self, cells: pd.Series) -> Array:
        return read.days(cells, self.date_format) if self.kind == "date" else read.numbers(cells)

    def encode(self, cells: pd.Series) -> Array:
        if self.kind == "category":
            codes = pd.Index(self.levels, dtype=object).get_indexer(read.labels(cells))
            return codes[:, None] == np.arange(len(self.levels))
        values = self._values(cells)
        gaps = np.isnan(values)
        return np.column_stack([np.where(gaps, self.fill, values)] + [gaps] * self.marks_gaps)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, dates, categories and gaps into numbers.

    A gap among numbers becomes the median, and is marked in a further column. A category becomes
    a 0/1 column for each of its 64 commonest levels; any other level is all zeros. Text that
    hardly repeats is left out. Names and levels match whatever their case and spacing.

    Parameters
    ----------
    categorical : list of column names, default=()
        Columns to take as categories, whatever they look like.
    keep_gaps : bool, default=False
        Leave a gap among numbers as NaN, for a model that takes gaps.

    Attributes
    ----------
    columns_ : list of Column, the decision for each input column.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [1.0, None, 3.0], "soil": ["clay", "Clay ", "sand"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['size', 'size is missing', 'soil=clay', 'soil=sand']
    """

    def __init__(self, categorical: Sequence[Any] = (), keep_gaps: bool = False) -> None:
        self.categorical = categorical
        self.keep_gaps = keep_gaps

    def fit(self, X: Any, y: Any = None) -> Self:
        table = _as_frame(X)
        forced = {read.find_column(name, table.columns) for name in self.categorical}
        columns = [_decide(table[name], name in forced) for name in table.columns]
        if self.keep_gaps:
            columns = [replace(column, fill=np.nan, marks_gaps=False) for column in columns]
        if all(column.kind == "unused" for column in columns):
            reasons = "".join(f"; {column.name!r} {column.reason}" for column in columns[:5])
            raise ValueError(f"the table has no column to predict from{reasons}")
        self.columns_, self.n_features_in_ = columns, len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = table.columns.to_numpy(object, copy=True)
        return self

    def transform(self, X: Any) -> Array:
        """Named columns may come in any order, and others beside them are ignored."""
        check_is_fitted(self)
        table = _as_frame(X)
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            if table.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input"
                )
            table = table.set_axis([column.name for column in self.columns_], axis=1)
        used = [column for column in self.columns_ if column.kind != "unused"]
        parts = [
            column.encode(table[read.find_column(column.name, table.columns)]) for column in used
        ]
        return np.hstack(parts, dtype=float)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([name for column in self.columns_ for name in column.names()], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def holds_numbers(cells: pd.Series) -> bool:
    """A few codes such as 1, 2, 3 and "4+" are a category; a stray word among numbers is not."""
    if cells.dtype.kind == "M" or cells.dtype == "category":
        return False
    values, broken = read.try_numbers(cells)
    share = np.isfinite(values).sum() / max(np.isfinite(values).sum() + broken.sum(), 1)
    return bool(share > 0.9 or (share > 0.5 and cells.nunique() > FEW_LEVELS) or not broken.any())


def hardly_repeats(counts: pd.Series) -> bool:
    return len(counts) > max(FEW_LEVELS, counts.sum() / 2)


def _decide(cells: pd.Series, categorical: bool) -> Column:
    name = cells.name
    if not categorical and holds_numbers(cells):
        return _measured(name, "number", read.numbers(cells))
    if not categorical and (form := read.date_format(cells)):
        return _measured(name, "date", read.days(cells, form), form)
    counts = pd.Series(read.labels(cells)).value_counts().sort_index()
    if not categorical and hardly_repeats(counts.drop("", errors="ignore")):
        return Column(name, "unused", reason="is text that hardly repeats")
    common = counts.sort_values(ascending=False, kind="stable").index[:MOST_LEVELS]
    return Column(name, "category", levels=tuple(sorted(common)))


def _measured(name: Any, kind: str, values: Array, date_format: str = "") -> Column:
    gaps = np.isnan(values)
    if gaps.all():
        return Column(name, "unused", reason="is empty")
    fill = float(np.median(values[~gaps]))
    return Column(name, kind, fill, bool(gaps.any()), date_format=date_format)


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        table = X
    elif hasattr(X, "columns"):
        table = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    else:
        table = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))
    read.refuse_repeated_names(table.columns)
    if len(table) == 0:
        raise ValueError("the table has no rows")
    return table
