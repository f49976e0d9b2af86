"""Gaussian process regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.estimators.scores import interval
from mercer.inference.regression import fitting
from mercer.inference.regression.fitting import Batch, Regression
from mercer.inference.regression.learning import Request
from mercer.inference.regression.posterior import Settings, require_covariance
from mercer.kernels import Kernel, Matern
from mercer.linalg import cholesky

GROWTH = 1.2  # an unsettled `partial_fit` learns again when its rows have grown by this factor


class GPRegressor(CallbackSupportMixin, RegressorMixin, BaseEstimator):
    """Gaussian process regression that learns its kernel from the data, at any size.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        Matern 5/2 by default. Numbers in it are in the data's units, and are starting values
        unless the kernel lists them in `fixed`.
    noise : float or array of shape (n_targets,), default=None
        The noise variance, if it is known. By default it is learned.
    mean : float or array of shape (n_targets,), default=None
        The prior mean. By default it is the training mean, unless the evidence clearly prefers
        another value in the target's range.
    optimize : bool, default=True
        If False, the kernel keeps its given or starting values.
    method : {"auto", "exact", "iterative", "local"}, default="auto"
        Cholesky factorisation, conjugate gradients, or each query's nearest rows.
    tol : float, default=0.05
        `iterative` stops when its residual is this share of a typical prediction error.
    memory : int or str, default=None
        The budget beyond the data's own size, such as "2GB". By default half of the machine's.
    n_jobs : int, default=None
        Threads. By default as many as BLAS has.
    random_state : int, default=None
        Chooses the rows that the kernel is learned on. None is a fixed seed.
    verbose : bool, default=False
        Print each step to standard error.

    Attributes
    ----------
    kernel_, noise_, mean_ : the learned values; with a 2-D y, one for each target.
    variance_scale_ : the factor on variances that leave-one-out errors called for, usually 1.
    method_ : the method that ran.
    log_evidence_ : the log marginal likelihood; an estimate unless the method is `exact`.
    n_iter_ : steps of learning and solving.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = GPRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.5]]).round(3)
    array([0.997])
    """

    regressions_: list[Regression]
    early_rows_: Batch | None  # kept while they are too few to settle the kernel
    learned_rows_: int

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        noise: Any = None,
        mean: Any = None,
        optimize: bool = True,
        method: str = "auto",
        tol: float = 0.05,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.optimize = optimize
        self.method = method
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, noise: Any = None) -> Self:
        """Learn from X, (n, d), and y, (n,) or (n, targets).

        A weight counts as that many repeats of its row. `noise` gives each row's known noise
        variance, to which `noise_` adds.
        """
        self.__dict__.pop("regressions_", None)  # a fit that fails leaves no stale model
        return self._fit(X, y, sample_weight, noise)

    @with_callbacks
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, noise: Any = None) -> Self:
        """Add rows. The kernel is kept, once there have been enough rows to settle it."""
        return self._fit(X, y, sample_weight, noise)

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, latent: bool = False
    ) -> Any:
        """The mean, and on request a new observation's standard deviation or covariance.

        `latent=True` leaves out the noise. With a 2-D y, each result has a last axis of targets.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        X, parts = validation.check_queries(self, X), self.regressions_
        with reserve(self.memory, self.n_jobs) as resources:
            if return_std:
                means, variances = zip(
                    *(part.moments(X, latent, resources) for part in parts), strict=True
                )
                return self._shaped(np.hstack(means)), self._spread(np.sqrt(variances))
            if return_cov:
                m = X.shape[0]
                require_covariance(m, 8 * m**2 * (2 * self.n_targets_ + 1), resources)
            mean = self._shaped(np.hstack([part.mean(X, resources) for part in parts]))
            if return_cov:
                return mean, self._spread([part.covariance(X, latent, resources) for part in parts])
            return mean

    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False
    ) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with this probability."""
        level = validation.check_fraction(level, "level")
        mean, std = self.predict(X, return_std=True, latent=latent)
        return interval(mean, std, level)

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, latent: bool = False
    ) -> Array:
        """Joint draws of new observations, (m, n_samples) or (m, targets, n_samples).

        `latent=True` draws the function itself. `random_state=None` gives fresh draws.
        """
        mean, covariance = self.predict(X, return_cov=True, latent=latent)
        m = len(mean)
        rng = np.random.default_rng(random_state)
        draws = rng.standard_normal((self.n_targets_, m, n_samples))
        for draw, C in zip(draws, np.moveaxis(covariance.reshape(m, m, -1), 2, 0), strict=True):
            draw[:] = cholesky.square_root(C) @ draw
        return mean[..., None] + np.moveaxis(draws, 0, 1).reshape(*mean.shape, n_samples)

    def _fit(self, X: Any, y: Any, sample_weight: Any, noise: Any) -> Self:
        first = not self.__sklearn_is_fitted__()
        batch, flat = self._batch(X, y, sample_weight, noise, first)
        validation.check_choice(self.method, "method", ("auto", *fitting.METHODS))
        tol, seed = (
            validation.check_fraction(self.tol, "tol"),
            validation.check_seed(self.random_state),
        )
        requests = self._requests(batch.y.shape[1])
        early = batch if first else self.early_rows_ and self.early_rows_.join(batch)
        learning = first or (early is not None and len(early.y) >= GROWTH * self.learned_rows_)
        with reserve(self.memory, self.n_jobs) as resources:
            report = Reporter(self, X, y)
            settings = Settings(resources, report, seed, tol, calibrate=False)
            if early is not None and learning:
                parts, method = fitting.fit(requests, early, self.method, settings)
            else:
                parts, method = fitting.extend(self.regressions_, batch, self.method, settings)

        if first:
            self.n_targets_, self.flat_target_ = batch.y.shape[1], flat
            self.target_name_ = validation.target_name(y)
        if early is not None and learning:
            self.learned_rows_ = len(early.y)
            settled = requests[0].settled() or parts[0].is_settled(len(early.y))
            early = None if settled else Batch(*(part.copy() for part in early))
        self.regressions_, self.early_rows_ = parts, early
        self.method_, self.n_iter_ = method, report.steps
        reached = max(getattr(part.posterior, "reached", 0.0) for part in parts)
        warn_if_short("residual", reached, tol, stacklevel=4)
        report.finish()
        return self

    def _batch(self, X: Any, y: Any, weight: Any, noise: Any, first: bool) -> tuple[Batch, bool]:
        X = validation.check_rows(self, X, reset=first)
        given, y = y, validation.check_targets(y, X.shape[0])
        weight = validation.check_weights(weight, len(y))
        known = validation.check_per_row(noise, "noise", len(y), 0.0)
        batch = Batch(X, y.reshape(len(y), -1), weight, known)
        if not first and batch.y.shape[1] != self.n_targets_:
            raise ValueError(f"y has {batch.y.shape[1]} targets, and the model {self.n_targets_}")
        validation.warn_of_outliers(
            batch.y, weight, given.index if hasattr(given, "iloc") else None
        )
        return batch, y.ndim == 1

    def _requests(self, targets: int) -> list[Request]:
        """One for each target, or one for all if they are to share every number."""
        kernel = validation.check_kernel(self.kernel, Matern())
        noises = validation.check_per_target(self.noise, "noise", targets, 0)
        means = validation.check_per_target(self.mean, "mean", targets, -np.inf)
        names = getattr(self, "feature_names_in_", None)
        requests = [
            Request(kernel, noise, mean, bool(self.optimize), names, whole=self.method == "exact")
            for noise, mean in zip(noises, means, strict=True)
        ]
        alike = len(set(noises)) == len(set(means)) == 1
        return requests[:1] if alike and requests[0].settled() else requests

    def _shaped(self, values: Array) -> Any:
        return values[..., 0] if self.flat_target_ else values

    def _spread(self, values: Any) -> Any:
        """Values for each regression, as values for each target along a last axis."""
        stacked = np.stack(list(values), axis=-1)
        if len(values) < self.n_targets_:
            stacked = np.repeat(stacked, self.n_targets_, axis=-1)
        return self._shaped(stacked)[()]

    @property
    def kernel_(self) -> Any:
        kernels = [part.posterior.problem.kernel for part in self.regressions_]
        return kernels[0] if self.flat_target_ else kernels * (self.n_targets_ // len(kernels))

    @property
    def noise_(self) -> Any:
        return self._spread([part.posterior.problem.noise for part in self.regressions_])

    @property
    def mean_(self) -> Any:
        return self._shaped(np.hstack([part.posterior.problem.mean for part in self.regressions_]))[
            ()
        ]

    @property
    def variance_scale_(self) -> Any:
        return self._spread([part.posterior.variance_scale for part in self.regressions_])

    @property
    def log_evidence_(self) -> float:
        return sum(part.log_evidence for part in self.regressions_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regressions_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags
