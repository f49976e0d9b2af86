"""Gaussian process regression."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks

from mercer.arrays import Array, Rows
from mercer.engine.resources import reserve
from mercer.estimators import lazy, validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.estimators.scores import Predictive
from mercer.inference.inducing.regression import Plan
from mercer.inference.regression import methods
from mercer.inference.regression.fitting import Batch
from mercer.inference.regression.learning import Request
from mercer.inference.regression.posterior import Settings, require_covariance
from mercer.kernels import Kernel, Matern
from mercer.linalg import cholesky

LIKELIHOODS = ("gaussian", "student-t")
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
    method : str, default="auto"
        `exact`, `iterative` or `local`: Cholesky factorisation, conjugate gradients, or each
        query's nearest rows. In constant memory: `sparse` (Titsias), `sor` (subset of regressors),
        `committee` (Tresp) or `subset` (of the rows). `auto` takes `sparse` for Dask collections.
    likelihood : {"gaussian", "student-t"}, default="gaussian"
        `student-t` resists outliers. Its `noise` is the squared scale.
    dof : float, default=4
        Its degrees of freedom, above 2.
    log_target : bool, default=False
        Model the logarithm of y, which must be positive. Predictions are in y's own units, and
        the kernel, the noise, the mean and the evidence in the logarithm's.
    n_inducing : int, default=500
        The most inducing inputs, or the rows of `subset`.
    inducing : array of shape (m, d), default=None
        The inducing inputs. `sparse` moves them, unless `optimize=False`.
    tol : float, default=0.05
        `iterative` stops when its residual is this share of a typical prediction error.
    memory : int or str, default=None
        The budget beyond the data's own size, such as "2GB". By default half of the machine's.
    n_jobs : int, default=None
        Threads. By default as many as BLAS has.
    device : str, default=None
        "cuda" runs the large kernel tiles and dense algebra on a GPU, through PyTorch.
    random_state : int, default=None
        Chooses the rows that the kernel is learned on. None is a fixed seed.
    verbose : bool, default=False
        Print each step to standard error.

    Attributes
    ----------
    kernel_, noise_, mean_ : the learned values; with a 2-D y, one for each target.
    variance_scale_ : the factor on variances, for errors in what was learned.
    inducing_points_ : those of `sparse`, `sor` and `committee`; else None.
    method_ : the method that ran.
    log_evidence_ : the log marginal likelihood; a lower bound for `sparse` and `student-t`, and
        otherwise an estimate unless the method is `exact`.
    n_iter_ : steps of learning and solving.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = GPRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.5]]).round(3)
    array([0.997])
    """

    regressions_: list[Any]  # each a `Regression` or an `InducingRegression`
    evidence_shift_: float = 0.0
    early_rows_: Batch | None  # kept while they are too few to settle the kernel
    learned_rows_: int
    n_targets_: int
    method_: str

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        noise: Any = None,
        mean: Any = None,
        optimize: bool = True,
        method: str = "auto",
        likelihood: str = "gaussian",
        dof: float = 4.0,
        log_target: bool = False,
        n_inducing: int = 500,
        inducing: Any = None,
        tol: float = 0.05,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.optimize = optimize
        self.method = method
        self.likelihood = likelihood
        self.dof = dof
        self.log_target = log_target
        self.n_inducing = n_inducing
        self.inducing = inducing
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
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

    @lazy.lazily
    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, latent: bool = False
    ) -> Any:
        """The mean, and on request a new observation's standard deviation or covariance.

        `latent=True` leaves out the noise. With a 2-D y, each result has a last axis of targets.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if return_cov:
            mean, covariance = self._joint(X, latent)
            if self.log_target:
                mean = np.exp(mean + covariance.diagonal().T / 2)
                covariance = mean[:, None] * mean * np.expm1(covariance)
            return mean, covariance
        if return_std or self.log_target:
            found = self.predict_distribution(X, latent)
            return (found.mean, found.std) if return_std else found.mean
        return self._mean(validation.check_queries(self, X))

    def predict_distribution(self, X: Any, latent: bool = False) -> Predictive:
        """Each row's whole predictive distribution."""
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            moments = [part.moments(X, latent, resources) for part in self.regressions_]
        means, variances = zip(*moments, strict=True)
        return Predictive(
            self._shaped(np.hstack(means)), self._spread(np.sqrt(variances)), bool(self.log_target)
        )

    def _mean(self, X: Rows) -> Array:
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self._shaped(np.hstack([part.mean(X, resources) for part in self.regressions_]))

    def _joint(self, X: Any, latent: bool) -> tuple[Array, Array]:
        m = (X := validation.check_queries(self, X)).shape[0]
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            require_covariance(m, 8 * m**2 * (2 * self.n_targets_ + 1), resources)
            parts = [part.covariance(X, latent, resources) for part in self.regressions_]
        return self._mean(X), self._spread(parts)

    @lazy.lazily
    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False
    ) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with this probability."""
        level = validation.check_fraction(level, "level")
        return self.predict_distribution(X, latent).interval(level)

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, latent: bool = False
    ) -> Array:
        """Joint draws of new observations, (m, n_samples) or (m, targets, n_samples).

        `latent=True` draws the function itself. `random_state=None` gives fresh draws.
        """
        mean, covariance = self._joint(X, latent)
        m = len(mean)
        rng = np.random.default_rng(random_state)
        draws = rng.standard_normal((self.n_targets_, m, n_samples))
        for draw, C in zip(draws, np.moveaxis(covariance.reshape(m, m, -1), 2, 0), strict=True):
            draw[:] = cholesky.square_root(C) @ draw
        draws = mean[..., None] + np.moveaxis(draws, 0, 1).reshape(*mean.shape, n_samples)
        return np.exp(draws) if self.log_target else draws

    def _fit(self, X: Any, y: Any, sample_weight: Any, noise: Any) -> Self:
        first = not self.__sklearn_is_fitted__()
        rows: Any
        if on_cluster := lazy.is_lazy(X):
            rows, flat = lazy.regression_rows(self, X, y, sample_weight, noise, first)
        else:
            rows, flat = self._batch(X, y, sample_weight, noise, first)
        targets = len(rows) if on_cluster else rows.y.shape[1]
        if not first and targets != self.n_targets_:
            raise ValueError(f"y has {targets} targets, and the model {self.n_targets_}")
        tol, plans = validation.check_fraction(self.tol, "tol"), self._plans(targets, on_cluster)
        early = (
            None
            if on_cluster
            else rows
            if first
            else self.early_rows_ and self.early_rows_.join(rows)
        )
        learning = first or (
            early is not None
            and (len(early.y) >= GROWTH * self.learned_rows_ or self.method_ == "subset")
        )
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            report = Reporter(self, X, y)
            settings = Settings(
                resources, report, validation.check_seed(self.random_state), tol, calibrate=False
            )
            if learning:
                found = methods.fit(plans, early or rows, settings)
            else:
                old = methods.Fitted(self.regressions_, self.method_, self.evidence_shift_)
                found = methods.extend(old, plans[0], rows, settings)

        if first:
            self.n_targets_, self.flat_target_ = targets, flat
            self.target_name_ = validation.target_name(y)
        if early is not None and learning:
            self.learned_rows_ = len(early.y)
            settled = methods.is_settled(plans[0], found.parts[0], len(early.y))
            early = None if settled else Batch(*(part.copy() for part in early))
        self.regressions_, self.method_, self.evidence_shift_ = found
        self.early_rows_, self.n_iter_ = early, report.steps
        posteriors = (getattr(part, "posterior", None) for part in found.parts)
        reached = max(getattr(posterior, "reached", 0.0) for posterior in posteriors)
        warn_if_short("residual", reached, tol, stacklevel=4)
        report.finish()
        return self

    def _batch(self, X: Any, y: Any, weight: Any, noise: Any, first: bool) -> tuple[Batch, bool]:
        X = validation.check_rows(self, X, reset=first)
        given, y = y, validation.check_targets(y, X.shape[0])
        y = validation.logarithms(y, given) if self.log_target else y
        weight = validation.check_weights(weight, len(y))
        known = validation.check_per_row(noise, "noise", len(y), 0.0)
        batch = Batch(X, y.reshape(len(y), -1), weight, known)
        if self.likelihood == "gaussian":
            validation.warn_of_outliers(
                batch.y, weight, given.index if hasattr(given, "iloc") else None
            )
        return batch, y.ndim == 1

    def _plans(self, targets: int, on_cluster: bool) -> list[Plan]:
        method = validation.check_choice(self.method, "method", methods.METHODS)
        if method == "auto" and (on_cluster or self.inducing is not None):
            method = "sparse"
        if on_cluster and method not in methods.STREAMED:
            raise ValueError(f'method="{method}" needs its rows in memory; on Dask use "sparse"')
        if on_cluster and self.log_target:
            raise ValueError("log_target needs its rows in memory; on Dask give log(y) itself")
        robust = validation.check_choice(self.likelihood, "likelihood", LIKELIHOODS) == "student-t"
        if robust and validation.check_positive(self.dof, "dof") <= 2:
            raise ValueError(f"dof must exceed 2, or the noise has no variance; it is {self.dof}")
        Z = (
            None
            if self.inducing is None
            else validation.check_inducing(self.inducing, self.n_features_in_)
        )
        count = validation.check_count(self.n_inducing, "n_inducing") if Z is None else Z.shape[0]
        kernel = validation.check_kernel(self.kernel, Matern())
        noises = validation.check_per_target(self.noise, "noise", targets, 0)
        means = validation.check_per_target(self.mean, "mean", targets, -np.inf)
        names = getattr(self, "feature_names_in_", None)
        requests = [
            Request(kernel, noise, mean, bool(self.optimize), names, whole=self.method == "exact")
            for noise, mean in zip(noises, means, strict=True)
        ]
        return [
            Plan(request, method, count, Z, self.dof if robust else None) for request in requests
        ]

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
        kernels = [part.kernel for part in self.regressions_]
        return kernels[0] if self.flat_target_ else kernels * (self.n_targets_ // len(kernels))

    @property
    def noise_(self) -> Any:
        return self._spread([part.noise for part in self.regressions_])

    @property
    def mean_(self) -> Any:
        return self._shaped(np.hstack([part.prior_mean for part in self.regressions_]))[()]

    @property
    def inducing_points_(self) -> Any:
        points = [copy(getattr(part, "Z", None)) for part in self.regressions_]
        return points[0] if self.flat_target_ or points[0] is None else points

    @property
    def variance_scale_(self) -> Any:
        return self._spread([part.variance_scale for part in self.regressions_])

    @property
    def log_evidence_(self) -> float:
        return self.evidence_shift_ + sum(part.log_evidence for part in self.regressions_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regressions_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags
