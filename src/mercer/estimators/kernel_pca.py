"""Kernel principal component analysis."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import Array, densified
from mercer.engine.resources import Resources, reserve
from mercer.estimators import lazy, validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference import widths
from mercer.inference.spectral import hebbian, landmarks, pca, preimages
from mercer.inference.spectral.components import Components, Settings
from mercer.inference.spectral.gram import STORED_ROWS, Centred
from mercer.kernels import RBF, Kernel, Radial

PREIMAGE_TOL = 1e-5
LARGE_ENTRIES = 10**7


class KernelPCA(
    ClassNamePrefixFeaturesOutMixin, CallbackSupportMixin, TransformerMixin, BaseEstimator
):
    """Principal components in a kernel's feature space, without storing the kernel matrix.

    Parameters
    ----------
    n_components : int or None, default=2
        None keeps all that are not zero, which takes the dense solver.
    kernel : Kernel or str, default=None
        RBF by default. A length scale that is left out comes from the data, and a variance is 1.
    solver : {"auto", "dense", "krylov", "hebbian"}, default="auto"
    n_landmarks : int, default=1000
        For a Dask collection, the components lie in the span of so many rows.
    tol : float, default=0.015
        The eigenvectors' relative residual. Eigenvalues are off by less than its square.
    max_iter : int, default=200
        The most passes over the kernel matrix.
    schedule : {"constant", "t", "et", "et*", "smd", "smd*"}, default="et*"
        The gains of `hebbian` (Guenter, Schraudolph and Vishwanathan, 2007).
    eta0, mu : float, default=None
        Its first gain, and the meta-gain of `smd`. By default they are tuned.
    tau : float, default=1.0
        The passes after which its gain has halved.
    track_error : bool, default=False
        Whether `hebbian` measures its error after each pass, which takes another pass.
    memory : int or str, default=None
        The budget beyond the data's own size, such as "2GB". By default half of the machine's.
    n_jobs : int, default=None
        Threads. By default as many as BLAS has.
    device : str, default=None
        "cuda" runs the large kernel tiles and dense algebra on a GPU, through PyTorch.
    random_state : int, default=None
        Of the solvers' starts. None is a fixed seed.
    verbose : bool, default=False
        Print each step to standard error.

    Attributes
    ----------
    eigenvalues_ : of the centred kernel matrix, largest first.
    eigenvectors_ : theirs, (n, n_components).
    explained_variance_, explained_variance_ratio_ : each component's variance, and its share.
    kernel_ : the kernel with all its numbers.
    solver_ : the solver that ran; also `method_`.
    n_iter_ : its passes over the kernel matrix.
    eta0_, mu_, errors_, excess_errors_ : for `hebbian`, the last gains and the tracked errors.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = KernelPCA(3).fit(X)
    >>> model.transform(X).shape, model.denoise(X).shape
    ((150, 3), (150, 4))
    """

    components_: Components

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        kernel: Kernel | str | None = None,
        solver: str = "auto",
        n_landmarks: int = 1000,
        tol: float = 0.015,
        max_iter: int = 200,
        schedule: str = "et*",
        eta0: float | None = None,
        mu: float | None = None,
        tau: float = 1.0,
        track_error: bool = False,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.tol = tol
        self.max_iter = max_iter
        self.schedule = schedule
        self.eta0 = eta0
        self.mu = mu
        self.tau = tau
        self.track_error = track_error
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X)
        return self

    @with_callbacks
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The training rows' projections, which the solver has at hand."""
        return self._fit(X)

    @lazy.lazily
    def transform(self, X: Any) -> Array:
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self.components_.project(X, resources)

    def inverse_transform(self, X: Any) -> Array:
        """Pre-images: the rows whose features lie nearest to these projections."""
        Y = validation.check_projections(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return preimages.find(self.components_, Y, None, PREIMAGE_TOL, resources)

    def denoise(self, X: Any) -> Array:
        """The pre-images of these rows' projections, sought from the rows themselves."""
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            Y = self.components_.project(X, resources)
            return preimages.find(self.components_, Y, X, PREIMAGE_TOL, resources)

    def reconstruction_error(self) -> float:
        """|K' - Z Z'| in Frobenius's norm, for the centred matrix and the projections."""
        model = self._on_every_row("reconstruction_error")
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return Centred(model.kernel, model.X, resources, model.rows > STORED_ROWS).error(
                model.projections.T
            )

    def _fit(self, given: Any) -> Array:
        self.__dict__.pop("components_", None)  # a fit that fails leaves no stale model
        if lazy.is_lazy(given):
            return self._fit_on_cluster(given)
        X = validation.check_rows(self, given, reset=True)
        n = X.shape[0]
        count = (
            n
            if self.n_components is None
            else validation.check_count(self.n_components, "n_components")
        )
        if count > n:
            raise ValueError(f"{count} components need at least as many rows, not n_samples={n}")
        solver = validation.check_choice(self.solver, "solver", ("auto", *pca.SOLVERS))
        gains = hebbian.Gains(
            validation.check_choice(self.schedule, "schedule", hebbian.SCHEDULES),
            None if self.eta0 is None else validation.check_positive(self.eta0, "eta0"),
            validation.check_positive(self.tau, "tau"),
            self.mu and validation.check_positive(self.mu, "mu"),
        )
        kernel = validation.check_kernel(self.kernel, RBF())
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            X, report = densified(X, resources.memory), Reporter(self, given, None)
            settings, names = (
                self._settings(resources, report),
                getattr(self, "feature_names_in_", None),
            )
            kernel = widths.resolve(kernel, X, names, settings.seed)
            if isinstance(kernel, Radial) and _is_large_and_single(given):
                X = X.astype(np.float32)  # it loses nothing, and the kernel widens each tile
            found = pca.fit(kernel, X, count, solver, gains, bool(self.track_error), settings)
        model, Z = found.components, found.projections
        if model.X is X and validation.may_alias(X, given):
            model = replace(model, X=X.copy())
        if self.n_components is None:
            count = max(1, int(np.count_nonzero(model.eigenvalues)))
            model, Z = model.leading(count), Z[:, :count]
        self.components_, self.n_iter_ = model, max(found.passes, 1)
        self.solver_ = self.method_ = found.solver
        self.eta0_, self.mu_ = (
            (found.run.gains.eta0, found.run.gains.mu) if found.run else (None, None)
        )
        self.errors_ = np.array(found.run.errors if found.run else [])
        self.excess_errors_ = self.errors_ / (found.least_error or np.nan) - 1
        warn_if_short("residual", found.reached * (settings.tol > 0), settings.tol, stacklevel=4)
        report.finish()
        return Z

    def _fit_on_cluster(self, X: Any) -> Any:
        if self.solver != "auto":
            raise ValueError('on Dask the components come from landmarks: use solver="auto"')
        count = validation.check_count(self.n_components, "n_components")
        rank = validation.check_count(self.n_landmarks, "n_landmarks")
        kernel, source = validation.check_kernel(self.kernel, RBF()), lazy.unlabelled_rows(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            report, names = Reporter(self, X, None), getattr(self, "feature_names_in_", None)
            report("solving", f"{source.rows:,} rows")
            settings = self._settings(resources, report)
            self.components_ = landmarks.on_source(kernel, source, count, rank, names, settings)
        self.solver_ = self.method_ = "landmarks"
        self.n_iter_ = 1
        report.finish()
        return self.transform(X)

    def _settings(self, resources: Resources, report: Reporter) -> Settings:
        tol = validation.check_fraction(self.tol, "tol") if self.tol != 0 else 0.0
        most = validation.check_count(self.max_iter, "max_iter")
        return Settings(resources, report, validation.check_seed(self.random_state), tol, most)

    def _on_every_row(self, name: str) -> Components:
        check_is_fitted(self)
        if self.solver_ == "landmarks":
            raise AttributeError(
                f'{name} needs every row, and this model keeps landmarks: use solver="krylov"'
            )
        return self.components_

    @property
    def kernel_(self) -> Kernel:
        return self.components_.kernel

    @property
    def eigenvalues_(self) -> Array:
        return self.components_.eigenvalues.copy()

    @property
    def eigenvectors_(self) -> Array:
        model = self._on_every_row("eigenvectors_")
        return model.projections / np.sqrt(np.maximum(model.eigenvalues, 1e-300))

    @property
    def explained_variance_(self) -> Array:
        return self.eigenvalues_ / max(self.components_.rows - 1, 1)

    @property
    def explained_variance_ratio_(self) -> Array:
        return self.eigenvalues_ / max(self.components_.trace, 1e-300)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_.eigenvalues)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_large_and_single(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.size > LARGE_ENTRIES and np.can_cast(X.dtype, np.float32)
