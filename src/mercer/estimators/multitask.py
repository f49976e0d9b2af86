"""Gaussian process regression of several related tasks."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from mercer.arrays import Array, Rows, dense
from mercer.engine.resources import reserve
from mercer.estimators import validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.estimators.scores import interval
from mercer.inference.regression.choice import METHODS
from mercer.inference.regression.posterior import Settings
from mercer.inference.tasks import fitting
from mercer.inference.tasks.learning import STRUCTURES
from mercer.kernels import Kernel, Matern
from mercer.linalg.cholesky import correlation

MOST_TASKS = 1000


class MultiTaskGPRegressor(CallbackSupportMixin, RegressorMixin, BaseEstimator):
    """Regression of tasks that inform each other: their covariance is B[t, u] k(x, z).

    The tasks are the columns of y, where NaN is a gap, or the values of a `task_column` of X.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        As in `GPRegressor`.
    task_covariance : {"learned", "independent", "pooled", "combined"} or array, default="learned"
        B: of low rank plus a diagonal; diagonal; one function for all tasks; that plus a function
        for each; or a matrix, which is kept.
    rank : int, default=None
        Of `learned`. By default up to 3, or 1 where a task column divides one quantity.
    task_column : int or str, default=None
        The position or name of the column of X that holds each row's task, as any label.
    noise, mean : float or array of shape (n_tasks,), default=None
        Each task's noise variance and prior mean, if they are known.
    shared_noise : bool, default=False
        Whether a learned noise is the same share of every task's variance.
    method : {"auto", "exact", "iterative", "local"}, default="auto"
    optimize, tol, memory, n_jobs, device, random_state, verbose
        As in `GPRegressor`.

    Attributes
    ----------
    tasks_ : the task column's labels in order, or the positions of y's columns.
    task_covariance_, kernel_, noise_, mean_ : the learned values, in the data's units.
    task_correlation_ : B's correlations.
    method_ : the method that ran; "kronecker" is `exact` for a y with no gap.
    log_evidence_, variance_scale_, n_iter_ : as in `GPRegressor`.

    Examples
    --------
    >>> X = np.linspace(0, 10, 60)[:, None]
    >>> y = np.sin(X) * [1, -300]
    >>> y[30:, 1] = np.nan
    >>> MultiTaskGPRegressor().fit(X, y).predict([[8.0]]).round(-1)[0, 1]
    np.float64(-300.0)
    """

    model_: fitting.Tasks

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        task_covariance: Any = "learned",
        rank: int | None = None,
        task_column: int | str | None = None,
        noise: Any = None,
        mean: Any = None,
        shared_noise: bool = False,
        optimize: bool = True,
        method: str = "auto",
        tol: float = 0.05,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.task_covariance = task_covariance
        self.rank = rank
        self.task_column = task_column
        self.noise = noise
        self.mean = mean
        self.shared_noise = shared_noise
        self.optimize = optimize
        self.method = method
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from X, (n, d), and y: (n, tasks), or (n,) beside a task column."""
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        rows, labels, names = self._split(X, reset=True)
        Y = validation.check_targets(y, rows.shape[0], gaps=True)
        weight = validation.check_weights(sample_weight, len(Y))
        self.flat_target_, Y, task = Y.ndim == 1, Y.reshape(len(Y), -1), None
        self.tasks_, seen = np.arange(Y.shape[1]), ~np.isnan(Y) & (weight > 0)[:, None]
        if not seen.any(axis=0).all():
            raise ValueError(f"y has only NaN in column {seen.any(axis=0).argmin()}")
        if labels is not None:
            if Y.shape[1] > 1:
                raise ValueError("with a task_column, y must have one column")
            kept = np.flatnonzero(seen)
            rows, Y, weight = rows[kept], Y[kept], weight[kept]
            self.tasks_, task = np.unique(labels[kept], return_inverse=True)
        options, tol = self._options(names), validation.check_fraction(self.tol, "tol")
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            report = Reporter(self, X, y)
            settings = Settings(
                resources, report, validation.check_seed(self.random_state), tol, False
            )
            self.model_, self.method_, reached = fitting.fit(
                rows, Y, task, weight, options, settings
            )
        self.n_iter_, self.target_names_ = (
            report.steps,
            [str(name) for name in getattr(y, "columns", [])],
        )
        warn_if_short("residual", reached, tol, stacklevel=3)
        report.finish()
        return self

    def predict(self, X: Any, return_std: bool = False, latent: bool = False) -> Any:
        """The mean, shaped as y was, and on request a new observation's standard deviation.

        `latent=True` leaves out the noise.
        """
        check_is_fitted(self)
        (rows, labels, _), model = self._split(X, reset=False), self.model_
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            if labels is None:
                task: Any = slice(None)
                mean, variance = model.posterior.moments(rows, return_std, resources)
            else:
                task = self._numbered(labels)
                mean, variance = model.posterior.at(rows, task, return_std, resources)
        shape = (len(mean),) if self.flat_target_ else (len(mean), -1)
        variance = model.widening * (variance + (not latent) * model.new_noise[task])
        std = model.unit[task] * np.sqrt(variance)
        mean = (model.mean[task] + model.unit[task] * mean).reshape(shape)
        return (mean, std.reshape(shape)) if return_std else mean

    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False
    ) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with this probability."""
        mean, std = self.predict(X, True, latent)
        return interval(mean, std, validation.check_fraction(level, "level"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the columns' R2, without their gaps."""
        found = self.predict(X)
        Y = validation.check_targets(y, len(found), gaps=True).reshape(len(found), -1)
        weight, columns = (
            validation.check_weights(sample_weight, len(Y)),
            found.reshape(len(Y), -1).T,
        )
        scores = [
            r2_score(true[seen], mean[seen], sample_weight=weight[seen])
            for true, mean in zip(Y.T, columns, strict=True)
            if (seen := ~np.isnan(true)).any()
        ]
        return float(np.mean(scores))

    def _split(self, X: Any, reset: bool) -> tuple[Rows, Array | None, Any]:
        """The inputs, each row's task, and the inputs' names."""
        if (column := self.task_column) is None:
            return (
                validation.check_rows(self, X, reset),
                None,
                getattr(self, "feature_names_in_", None),
            )
        import pandas as pd

        if not hasattr(X, "columns"):
            X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names, width = list(getattr(X, "columns", [])), X.shape[-1]
        place = names.index(column) if isinstance(column, str) and column in names else column
        if (
            not isinstance(place, Integral)
            or not -width <= int(place) < width
            or width < 2
            or len(X.shape) != 2
        ):
            raise ValueError(f"X needs the task_column {column!r}, and another column beside it")
        place, inputs = int(place) % width, BaseEstimator()
        others = [index for index in range(width) if index != place]
        if names:
            labels, X = np.asarray(X[names[place]]), X[[names[index] for index in others]]
        else:
            labels, X = dense(X[:, [place]])[:, 0], X[:, others]
        if (gaps := pd.isna(labels)).any():
            raise ValueError(f"the task column has no task in row {gaps.argmax()}")
        return (
            validation.check_rows(inputs, X, True),
            labels,
            getattr(inputs, "feature_names_in_", None),
        )

    def _numbered(self, labels: Array) -> Array:
        import pandas as pd

        task = pd.Index(self.tasks_).get_indexer(labels)
        if task.min() < 0:
            row = int(task.argmin())
            raise ValueError(
                f"row {row} has the task {labels.tolist()[row]!r}, which fit did not see"
            )
        return task

    def _options(self, names: Any) -> fitting.Options:
        count, between = len(self.tasks_), self.task_covariance
        if count > MOST_TASKS:
            raise ValueError(f"there are {count:,} tasks, and the limit is {MOST_TASKS:,}")
        noise = validation.check_per_target(self.noise, "noise", count, 0)
        mean = validation.check_per_target(self.mean, "mean", count, -np.inf)
        return fitting.Options(
            validation.check_kernel(self.kernel, Matern()),
            validation.check_choice(between, "task_covariance", STRUCTURES)
            if isinstance(between, str)
            else validation.check_covariance(between, "task_covariance", count),
            None if self.rank is None else validation.check_count(self.rank, "rank"),
            None if self.noise is None else np.array(noise),
            bool(self.shared_noise),
            None if self.mean is None else np.array(mean),
            bool(self.optimize),
            validation.check_choice(self.method, "method", ("auto", *METHODS)),
            names,
        )

    @property
    def kernel_(self) -> Kernel:
        return self.model_.model.kernel

    @property
    def task_covariance_(self) -> Array:
        return self.model_.model.B * np.outer(self.model_.unit, self.model_.unit)

    @property
    def task_correlation_(self) -> Array:
        return correlation(self.model_.model.B)

    @property
    def noise_(self) -> Array:
        return self.model_.model.noise * self.model_.unit**2

    @property
    def mean_(self) -> Array:
        return self.model_.mean.copy()

    @property
    def variance_scale_(self) -> float:
        return self.model_.widening

    @property
    def log_evidence_(self) -> float:
        return self.model_.log_evidence

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags
