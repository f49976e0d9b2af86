"""From a table with text and gaps to numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from mercer.arrays import Array
from mercer.estimators import cells, columns, dates
from mercer.estimators.columns import Column


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, dates, times, categories, free text and gaps into numbers.

    A gap among numbers becomes the median, and is marked in a further column. A category becomes
    a 0/1 column for each level. Free text, and a category of over 64 levels, become scores of
    what they say about y. Identifiers are left out. Names and levels match whatever their case
    and spacing.

    `fit_transform` scores each row without its own y, so it differs from `fit` and `transform`.

    Parameters
    ----------
    categorical : list of column names, default=()
        Columns to take as categories, whatever they look like.
    keep_gaps : bool, default=False
        Leave a gap among numbers as NaN, for a model that takes gaps.
    day_first : bool, default=None
        Whether 01/02/2024 is in February. By default other dates must settle that.
    calendar : bool, default=True
        Whether a date also gives its phase in the day, the week and the year.
    compress : bool, default=False
        Whether positive numbers with a long upper tail count by their logarithm.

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

    def __init__(
        self,
        categorical: Sequence[Any] = (),
        keep_gaps: bool = False,
        day_first: bool | None = None,
        calendar: bool = True,
        compress: bool = False,
    ) -> None:
        self.categorical = categorical
        self.keep_gaps = keep_gaps
        self.day_first = day_first
        self.calendar = calendar
        self.compress = compress

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return np.hstack([column.encode(*rest) for column, *rest in self._fit(X, y)], dtype=float)

    def transform(self, X: Any) -> Array:
        """Named columns may come in any order, and others beside them are ignored."""
        return self.encode(self.read(X, {}))

    def read(self, X: Any, formats: dict[Any, str]) -> list[tuple[Column, Array]]:
        """Each column that is used, with its values. Parts of one table share their `formats`."""
        check_is_fitted(self)
        table, found = _as_frame(X), []
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            if table.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input"
                )
            table = table.set_axis([column.name for column in self.columns_], axis=1)
        for column in (column for column in self.columns_ if column.kind != "unused"):
            given = table[cells.find_column(column.name, table.columns)]
            unsettled = column.kind == "date" and column.name not in formats
            if unsettled and (form := dates.date_format(given, column.date_format, self.day_first)):
                formats[column.name] = form
            found.append((column, column.read(given, formats.get(column.name))))
        return found

    @staticmethod
    def encode(found: list[tuple[Column, Array]]) -> Array:
        return np.hstack([column.encode(values) for column, values in found], dtype=float)

    def _fit(self, X: Any, y: Any) -> list[Any]:
        table = _as_frame(X)
        if y is not None and len(np.asarray(y)) != len(table):
            raise ValueError(f"X has {len(table)} rows, and y {len(y)}")
        forced = {cells.find_column(name, table.columns) for name in self.categorical}
        alone = table.shape[1] == 1
        found = [self._decide(given, name in forced, y, alone) for name, given in table.items()]
        decided = [column for column, *_ in found]
        if all(column.kind == "unused" for column in decided):
            reasons = "".join(f"; {column.name!r} {column.reason}" for column in decided[:5])
            raise ValueError(f"the table has no column to predict from{reasons}")
        self.columns_, self.n_features_in_ = decided, len(decided)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = table.columns.to_numpy(object, copy=True)
        return [each for each in found if each[0].kind != "unused"]

    def _decide(self, given: pd.Series, forced: bool, y: Any, alone: bool) -> tuple[Any, ...]:
        if forced or not (found := columns.measured(given, self.day_first)):
            return columns.labelled(given, forced, y)
        column, values = found
        if column.kind == "number" and not alone and columns.is_identifier(column.name, values):
            return Column(
                column.name, "unused", reason="is an identifier: it numbers the rows"
            ), values
        if column.kind == "number" and self.compress:
            column = replace(column, knee=columns.knee(values))
        if column.kind == "date" and self.calendar:
            column = replace(column, cycles=columns.cycles(values))
        return replace(column, fill=np.nan, marks_gaps=False) if self.keep_gaps else column, values

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([name for column in self.columns_ for name in column.names()], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        table = X
    elif hasattr(X, "columns"):
        table = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    else:
        table = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))
    cells.refuse_repeated_names(table.columns)
    if len(table) == 0:
        raise ValueError("the table has no rows")
    return table
