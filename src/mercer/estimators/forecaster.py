"""Forecasts of a time series."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import dates, validation
from mercer.estimators.columns import CYCLES
from mercer.estimators.reporting import Reporter
from mercer.estimators.scores import Predictive
from mercer.inference.series import fitting
from mercer.inference.series.posterior import Series

LEAST_TIMES, MOST_COLUMNS, LONGEST_HORIZON = 4, 200, 10**6


class Forecaster(CallbackSupportMixin, RegressorMixin, BaseEstimator):
    """A Gaussian process in time: a trend that may bend, seasons, and noise that has a memory.

    The seasons are found in the data. Times may be uneven, repeated and in any order. Other
    columns, up to 200, act linearly.

    Parameters
    ----------
    time : int, default=0
        The position of the column of times, which are dates or numbers.
    days : bool, default=False
        Whether its numbers are days since 1970, as `TableEncoder` writes dates.
    log_target : bool, default=False
        Model the logarithm of y, which must be positive. Predictions are in y's own units.
    memory, verbose
        As in `GPRegressor`.

    Attributes
    ----------
    seasons_ : the periods that were found, in days or in the times' unit.
    rows_ : the training rows, with y as a last column.

    Examples
    --------
    >>> months = pd.DataFrame({"month": pd.date_range("2020-01-01", periods=60, freq="MS")})
    >>> sales = 100 + np.arange(60) + 20 * (np.arange(60) % 12 == 11)
    >>> Forecaster().fit(months, sales).forecast(12)["prediction"][-2:].round().tolist()
    [170.0, 191.0]
    """

    model_: Series
    rows_: Array
    dated_: bool

    def __init__(
        self,
        time: int = 0,
        *,
        days: bool = False,
        log_target: bool = False,
        memory: float | str | None = None,
        verbose: bool = False,
    ) -> None:
        self.time = time
        self.days = days
        self.log_target = log_target
        self.memory = memory
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any) -> Self:
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        return self._fit(X, y)

    @with_callbacks
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows, and learn again from all."""
        return self._fit(X, y)

    def predict(self, X: Any, return_std: bool = False, latent: bool = False) -> Any:
        """The mean, and on request a new observation's standard deviation."""
        found = self.predict_distribution(X, latent)
        return (found.mean, found.std) if return_std else found.mean

    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False
    ) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with this probability."""
        level = validation.check_fraction(level, "level")
        return self.predict_distribution(X, latent).interval(level)

    def predict_distribution(self, X: Any, latent: bool = False) -> Predictive:
        """Each row's whole predictive distribution."""
        return self._at(self._rows(X, reset=False)[0], latent)

    def forecast(self, horizon: int, level: float = 0.95) -> pd.DataFrame:
        """The next steps after the last row: `time, prediction, std, lower, upper`."""
        check_is_fitted(self)
        if validation.check_count(horizon, "the horizon") > LONGEST_HORIZON:
            raise ValueError(f"the horizon is {horizon:,}, and the limit {LONGEST_HORIZON:,}")
        if np.ptp(self._split(self.rows_[:, :-1])[1], axis=0).any():
            raise ValueError(
                "this model uses other columns than the time: predict a table of their future "
                "values, or fit it without them"
            )
        known = np.unique(self.rows_[:, self.time])
        if self.dated_:
            shown = dates.following(dates.as_dates(known), horizon)
            times = dates.days(shown.to_series(), "")
        else:
            shown = times = known[-1] + np.median(np.diff(known)) * np.arange(1, horizon + 1)
        rows = np.repeat(self.rows_[:1, :-1], horizon, axis=0)
        rows[:, self.time] = times
        found = self._at(rows, False).columns(validation.check_fraction(level, "level"))
        return pd.DataFrame({"time": shown} | found)

    @property
    def seasons_(self) -> Array:
        return np.array(self.model_.design.periods) * self.units_[1, self.time]

    def _fit(self, X: Any, y: Any) -> Self:
        first = not self.__sklearn_is_fitted__()
        rows, dated = self._rows(X, reset=first)
        values = column_or_1d(validation.check_targets(y, len(rows)), warn=True)
        if self.log_target:
            validation.logarithms(values, y)
        rows = np.c_[rows, values] if first else np.vstack([self.rows_, np.c_[rows, values]])
        if (count := len(np.unique(times := rows[:, self.time]))) < LEAST_TIMES:
            raise ValueError(f"a series needs {LEAST_TIMES} different times, not n_samples={count}")
        if rows.shape[1] > MOST_COLUMNS + 2:
            raise ValueError(
                f"a series takes at most {MOST_COLUMNS} other columns: use GPRegressor"
            )
        table = np.c_[rows[:, :-1], np.log(rows[:, -1])] if self.log_target else rows
        units = np.array([table.mean(axis=0), table.std(axis=0)])
        units[1, np.ptp(table, axis=0) == 0] = 1
        units[:, self.time % self.n_features_in_] = times.min(), np.ptp(times)
        table, dated = (table - units[0]) / units[1], dated if first else self.dated_
        with reserve(self.memory, 1) as resources:
            needed = 40 * min(count, fitting.MOST_TIMES) * (150 + rows.shape[1])
            resources.require(needed, f"a series of {count:,} times", "take fewer rows")
            data, report = (
                fitting.merged(*self._split(table[:, :-1]), table[:, -1]),
                Reporter(self, X, y),
            )
            self.model_ = fitting.fit(
                data, [days / np.ptp(times) for days in CYCLES if dated], report
            )
        if first:
            self.target_name_, self.n_targets_ = validation.target_name(y), 1
        self.rows_, self.units_, self.dated_, self.method_ = rows, units, dated, "series"
        report.finish()
        return self

    def _rows(self, X: Any, reset: bool) -> tuple[Array, bool]:
        """As numbers, and whether the times are dates."""
        width = np.shape(X)[1] if hasattr(X, "shape") and len(X.shape) == 2 else np.inf
        if not isinstance(self.time, int | np.integer) or not 0 <= self.time < max(width, 1):
            raise ValueError(f"time must be the position of a column, not {self.time!r}")
        if hasattr(X, "columns"):
            X = pd.DataFrame({name: pd.Series(np.asarray(X[name])) for name in X.columns})
        elif getattr(X, "dtype", np.dtype(float)).kind == "M":
            X = pd.DataFrame(X)
        if dated := isinstance(X, pd.DataFrame) and X.dtypes.iloc[self.time].kind == "M":
            X.isetitem(self.time, dates.days(X.iloc[:, self.time], ""))
        return validation.check_dense_rows(self, X, reset), dated or bool(self.days)

    def _split(self, X: Array) -> tuple[Array, Array]:
        return X[:, self.time], np.delete(X, self.time, axis=1)

    def _at(self, X: Array, latent: bool) -> Predictive:
        origin, unit = self.units_
        mean, variance = self.model_.moments(*self._split((X - origin[:-1]) / unit[:-1]), latent)
        return Predictive(
            origin[-1] + unit[-1] * mean, unit[-1] * np.sqrt(variance), bool(self.log_target)
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
