"""The Gaussian process density sampler, and Archipelago."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import labels, sampling, validation
from mercer.estimators.reporting import Reporter
from mercer.inference.density import fitting
from mercer.inference.density.sampler import Draws
from mercer.kernels import RBF, Kernel

MOST_ROWS, MOST_COLUMNS, MOST_CLASSES = 5000, 100, 20


class SampledDensity(CallbackSupportMixin, BaseEstimator):
    """Holds a `model_` of posterior draws."""

    model_: Draws
    n_inducing: int
    memory: float | str | None
    n_jobs: int | None

    def score_samples(self, X: Any) -> Array:
        """The log of the predictive density at each row, in the data's units."""
        rows = validation.check_dense_rows(self, X, reset=False)
        with reserve(self.memory, self.n_jobs) as resources:
            return self.model_.log_density(rows, resources)

    @property
    def kernel_(self) -> Kernel:
        return self.model_.kernel

    def _begin(self, X: Any, instead: str) -> tuple[Array, Any, int]:
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        rows = validation.check_dense_rows(self, X, reset=True)
        sampling.limit(len(rows), MOST_ROWS, "rows", instead)
        sampling.limit(rows.shape[1], MOST_COLUMNS, "columns", instead)
        return (
            rows,
            getattr(self, "feature_names_in_", None),
            validation.check_count(self.n_inducing, "n_inducing"),
        )

    def _draw(self, n_samples: int, random_state: Any) -> tuple[Array, Array]:
        check_is_fitted(self)
        rng = np.random.default_rng(validation.check_seed(random_state))
        return self.model_.sample(validation.check_count(n_samples, "n_samples"), rng)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class GPDensity(DensityMixin, SampledDensity):
    """A density: a base that is fitted to the rows, thinned by the sigmoid of a Gaussian process.

    It takes at most 5,000 rows and 100 columns.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        RBF by default. Numbers that are left out come from the data.
    optimize : bool, default=True
        Whether the kernel's numbers are learned. The columns' length scales move as one.
    n_inducing : int, default=64
        The process is spanned by its values at so many points.
    n_chains, max_sweeps : int, default=4 and 1000
        The chains end early once R-hat is under 1.05 and the effective sample size over 100.
    memory, n_jobs, random_state, verbose
        As in `KernelPCA`.

    Attributes
    ----------
    kernel_ : the kernel with all its numbers.
    r_hat_, effective_size_ : the worst of the quantities watched.
    n_sweeps_ : of each chain; also `n_iter_`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = GPDensity().fit(np.r_[rng.normal(-3, 1, 50), rng.normal(3, 1, 50)][:, None])
    >>> np.exp(model.score_samples([[0.0], [3.0]])).round(1).tolist()
    [0.0, 0.2]
    """

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        optimize: bool = True,
        n_inducing: int = 64,
        n_chains: int = 4,
        max_sweeps: int = 1000,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.optimize = optimize
        self.n_inducing = n_inducing
        self.n_chains = n_chains
        self.max_sweeps = max_sweeps
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None) -> Self:
        rows, names, count = self._begin(X, "use PPCA, or scikit-learn's GaussianMixture")
        kernel = validation.check_kernel(self.kernel, RBF())
        with reserve(self.memory, self.n_jobs) as resources:
            schedule = sampling.check_schedule(self, resources, report := Reporter(self, X, None))
            self.model_, run = fitting.density(
                kernel, rows, names, bool(self.optimize), count, schedule
            )
        self.method_, self.n_iter_ = "mcmc", run.sweeps
        sampling.record(self, run)
        report.finish()
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """New rows from the predictive density, (n_samples, d)."""
        return self._draw(n_samples, random_state)[0]


class Archipelago(labels.PartlyLabelled, SampledDensity):
    """Classes from a few labels: each class is an island of the density of all the rows.

    It takes at most 5,000 rows, 100 columns and 20 classes.

    Parameters
    ----------
    unlabeled : label, default=None
        Marks a row with no label, as None and NaN always do.
    kernel, optimize, n_inducing, n_chains, max_sweeps, memory, n_jobs, random_state, verbose
        As in `GPDensity`.

    Attributes
    ----------
    classes_ : the classes, in order.
    kernel_, r_hat_, effective_size_, n_sweeps_, n_iter_ : as in `GPDensity`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(150, noise=0.08, random_state=0)
    >>> few = np.where(np.arange(150) < 8, y, np.nan)
    >>> Archipelago().fit(X, few).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        unlabeled: Any = None,
        optimize: bool = True,
        n_inducing: int = 64,
        n_chains: int = 4,
        max_sweeps: int = 1000,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.unlabeled = unlabeled
        self.optimize = optimize
        self.n_inducing = n_inducing
        self.n_chains = n_chains
        self.max_sweeps = max_sweeps
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X, (n, d), and y, (n,), where None or NaN is no label."""
        rows, names, count = self._begin(X, instead := "use LaplacianSVC")
        classes, label, _ = labels.check_classes(
            *labels.check_partial_labels(y, len(rows), self.unlabeled), None, None
        )
        sampling.limit(len(classes), MOST_CLASSES, "classes", instead)
        kernel = validation.check_kernel(self.kernel, RBF())
        with reserve(self.memory, self.n_jobs) as resources:
            schedule = sampling.check_schedule(self, resources, report := Reporter(self, X, y))
            self.model_, run = fitting.classes(
                kernel, rows, names, label, bool(self.optimize), count, schedule
            )
        self.classes_, self.target_name_ = classes, validation.target_name(y)
        self.method_, self.n_iter_ = "mcmc", run.sweeps
        sampling.record(self, run)
        report.finish()
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, (m, n_classes)."""
        rows = validation.check_dense_rows(self, X, reset=False)
        with reserve(self.memory, self.n_jobs) as resources:
            return self.model_.probabilities(rows, resources)

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """New rows from the predictive density, and their classes."""
        X, label = self._draw(n_samples, random_state)
        return X, self.classes_[label]
