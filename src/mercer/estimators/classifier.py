"""Gaussian process classification."""

import copy
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import batches, labels, lazy, validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.classification import checks, fitting, propagated
from mercer.inference.classification.forms import FORMS
from mercer.inference.classification.posterior import Options
from mercer.inference.classification.sparse import SELECTIONS
from mercer.inference.classification.variational import DenseClasses
from mercer.inference.observations import Observations
from mercer.kernels import Kernel, Matern
from mercer.likelihoods.links import LINKS
from mercer.likelihoods.softmax import bound, per_class
from mercer.linalg.cholesky import diagonal


class GPClassifier(CallbackSupportMixin, ClassifierMixin, BaseEstimator):
    """Gaussian process classification with one joint model of all classes, at any size.

    Each class has a latent function, and their softmax gives the probabilities (Chai, 2012). Two
    classes have one latent function, the log odds of the second.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        Matern by default. Numbers in it are in the data's units, and are starting values unless
        the kernel lists them in `fixed`.
    mean : float or array of shape (n_latents,), default=None
        The latent functions' prior mean. By default it gives the classes' frequencies, or is 0
        with `optimize=False`.
    optimize : bool, default=True
        If False, the kernel keeps its given or starting values and nothing is calibrated.
    method : {"auto", "variational", "sparse", "iterative", "laplace", "propagation"}
        The dense variational posterior, that on inducing points, the calibrated mode,
        Laplace's approximation for two classes, or that on a low-rank factor for any number.
        `auto`, the default, takes `propagation` for `partial_fit` and for Dask collections.
    sweep : {"auto", "serial", "parallel"}, default="auto"
        How `propagation` visits the rows: all at each step, or in the paper's sweeps over chunks.
    link : {"logit", "probit"}, default="logit"
        `probit` is for `laplace`.
    form : {"auto", "full", "coupled", "factorised"}, default="auto"
        How much of the dependence between classes the variational posterior keeps.
    class_covariance : "learn" or array of shape (n_classes, n_classes), default=None
        The prior covariance between the classes' functions. It takes the full form.
    n_inducing : int, default=500
    inducing : {"kmeans", "random", "d1", "d2"} or array of shape (m, d), default="kmeans"
        How `sparse` chooses its inducing points, or the points. `d1` and `d2` are greedy.
        `propagation` takes the points, or else the pivots of an incomplete Cholesky factor.
    nystroem : bool, default=False
        Whether `sparse` takes the kernel's low-rank approximation for the model itself.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    tol : float, default=0.03
        How closely the last solve approaches its optimum.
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
    classes_ : the labels that have any weight, in order.
    kernel_, mean_, class_covariance_ : the learned values.
    inducing_points_ : those of `sparse` and `propagation`.
    temperature_ : the divisor of the latent mean that calibration called for, or 1.
    method_ : the method that ran.
    log_evidence_ : a lower bound on the log marginal likelihood; for `laplace` and `iterative`
        an estimate.
    n_iter_ : steps of learning and solving.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris()
    >>> model = GPClassifier().fit(iris.data, iris.target_names[iris.target])
    >>> model.predict([[6.9, 3.1, 5.9, 2.2]]).tolist()
    ['virginica']
    """

    posterior_: Any  # a `ClassPosterior`
    early_rows_: Observations | None = None  # while they are too few to settle `propagation`
    learned_rows_: int = 0

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        mean: Any = None,
        optimize: bool = True,
        method: str = "auto",
        sweep: str = "auto",
        link: str = "logit",
        form: str = "auto",
        class_covariance: Any = None,
        n_inducing: int = 500,
        inducing: Any = "kmeans",
        nystroem: bool = False,
        class_weight: Any = None,
        tol: float = 0.03,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.optimize = optimize
        self.method = method
        self.sweep = sweep
        self.link = link
        self.form = form
        self.class_covariance = class_covariance
        self.n_inducing = n_inducing
        self.inducing = inducing
        self.nystroem = nystroem
        self.class_weight = class_weight
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from X, (n, d), and labels y, (n,). A weight counts as that many repeats."""
        self.__dict__.pop("posterior_", None)  # a fit that fails leaves no stale model
        self.early_rows_ = None
        if self.method == "propagation" or lazy.is_lazy(X):
            return self._propagate(X, y, None, sample_weight)
        rows = validation.check_rows(self, X, reset=True)
        classes, label, weight = labels.check_classes(
            *labels.check_labels(y, rows.shape[0]), sample_weight, self.class_weight
        )
        options = self._options(len(classes), rows.shape[1])
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            report = Reporter(self, X, y)
            self.posterior_, self.method_ = fitting.fit(
                rows, label, weight, options, resources, report
            )
        self.classes_, self.n_iter_ = classes, report.steps
        self.target_name_ = validation.target_name(y)
        warn_if_short("gap", getattr(self.posterior_, "reached", 0.0), options.tol, stacklevel=3)
        report.finish()
        return self

    @available_if(lambda self: self.method in ("auto", "propagation"))
    @with_callbacks
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows by `propagation`. `classes` names those that the first rows lack."""
        return self._propagate(X, y, classes, sample_weight)

    def _propagate(self, X: Any, y: Any, declared: Any, sample_weight: Any) -> Self:
        first = not self.__sklearn_is_fitted__()
        known, early = (None, None) if first else (self.classes_, self._early_rows())
        classes, rows = batches.read(self, X, y, sample_weight, declared, known, early is not None)
        options = self._options(len(classes), self.n_features_in_, "propagation")
        learning = first or self.method_ != "propagation" or len(classes) > len(self.classes_)
        early = batches.early_rows(early, known, classes, rows, learning, options.sweep)
        learning = learning or (early is not None and propagated.is_due(early, self.learned_rows_))
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            report = Reporter(self, X, y)
            source: Any = early if learning and early else rows
            if isinstance(source, Observations):
                source = propagated.held(source, options.seed, resources)
            if learning:
                found = propagated.fit(source, len(classes), options, resources, report)
            else:
                found = propagated.extend(self.posterior_, source, options, resources, report)
        if early is not None and learning:
            settled = propagated.is_settled(early, len(classes), options)
            self.learned_rows_, early = len(early), None if settled else copy.deepcopy(early)
        if first:
            self.target_name_ = validation.target_name(y)
        self.posterior_, self.classes_, self.early_rows_ = found, classes, early
        self.method_, self.n_iter_ = "propagation", report.steps
        warn_if_short("disagreement", found.reached, options.tol, stacklevel=4)
        report.finish()
        return self

    def _early_rows(self) -> Observations | None:
        if isinstance(posterior := self.posterior_, DenseClasses):  # it holds all its rows
            data = posterior.data
            return Observations.unmerged(data.X, data.label[:, None], data.weight)
        if self.method_ != "propagation":
            raise ValueError(
                f'a model fitted by "{self.method_}" cannot take more rows; fit it with '
                'method="propagation"'
            )
        return self.early_rows_

    @lazy.lazily
    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @lazy.lazily
    def predict_proba(self, X: Any, average: bool = True) -> Array:
        """Each class's probability, (m, n_classes).

        `average=False` takes the latent mean for certain, which is faster and more confident.
        """
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            if average:
                return self.posterior_.probabilities(X, resources)
            mean = self.posterior_.latent(X, resources)
        if self._link() != "logit":
            return LINKS[self._link()].both(mean, np.zeros_like(mean))
        return softmax(per_class(mean), axis=1)

    @lazy.lazily
    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @lazy.lazily
    def predict_latent(self, X: Any, return_cov: bool = False) -> tuple[Array, Array]:
        """The latent functions' means and variances: (m,) for two classes, else (m, n_classes).

        `return_cov=True` gives each row's covariance between the classes in place of variances.
        """
        mean, V = self._latent(X)
        if mean.shape[1] == 1:
            return mean[:, 0], V[:, 0]
        if return_cov:
            return mean, V if V.ndim == 3 else V[:, :, None] * np.eye(V.shape[1])
        return mean, diagonal(V).copy() if V.ndim == 3 else V

    def predict_bound(self, X: Any) -> Array:
        """Chai's lower bound on the logarithm of each class's average softmax, (m, n_classes)."""
        moments = self._latent(X)
        if self._link() != "logit":
            raise ValueError('the predictive bound needs link="logit"')
        return bound(*moments).h

    def compare_evidence(
        self, n_samples: int = 10_000, random_state: Any = None
    ) -> checks.Evidence:
        """`log_evidence_` beside importance sampling and the bounds of Theorems 9 and 10."""
        check_is_fitted(self)
        if not isinstance(self.posterior_, DenseClasses):
            raise ValueError('the evidence can be sampled only for "variational" and "laplace"')
        samples, seed = (
            validation.check_count(n_samples, "n_samples"),
            validation.check_seed(random_state),
        )
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return checks.compare(self.posterior_, samples, seed, resources)

    def _latent(self, X: Any) -> tuple[Array, Array]:
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self.posterior_.latent(X, resources), self.posterior_.variance(X, resources)

    def _link(self) -> str:
        return getattr(self.posterior_, "link", "logit")

    def _options(self, classes: int, width: int, automatic: str = "auto") -> Options:
        method = validation.check_choice(self.method, "method", ("auto", *fitting.METHODS))
        if automatic != "auto" and method not in ("auto", automatic):
            raise ValueError(
                f'method="{method}" needs its rows in memory; on Dask use "{automatic}"'
            )
        method = automatic if method == "auto" else method
        link = validation.check_choice(self.link, "link", LINKS)
        form = validation.check_choice(self.form, "form", ("auto", *FORMS))
        between = _check_class_covariance(self.class_covariance, classes, self.optimize)
        if method == "auto" and link != "logit":
            method = "laplace"
        elif method == "auto" and (not isinstance(self.inducing, str) or self.nystroem):
            method = "sparse"
        elif method == "auto" and (form != "auto" or between is not None):
            method = "variational"
        if method == "laplace" and classes > 2:
            raise ValueError(f"`laplace` and `probit` are for two classes, not {classes}")
        if link != "logit" and method != "laplace":
            raise ValueError('link="probit" needs method="laplace"')
        if (method, form) == ("sparse", "coupled"):
            raise ValueError('method="sparse" has the forms "full" and "factorised"')
        if between is not None and (method != "variational" or form not in ("auto", "full")):
            raise ValueError('class_covariance needs method="variational" and form="full"')
        means = validation.check_per_target(
            self.mean, "mean", 1 if classes == 2 else classes, -np.inf
        )
        return Options(
            None if self.kernel is None else validation.check_kernel(self.kernel, Matern()),
            None if self.mean is None else np.array(means),
            bool(self.optimize),
            method,
            link,
            form,
            between,
            validation.check_count(self.n_inducing, "n_inducing"),
            _check_inducing(self.inducing, width),
            bool(self.nystroem),
            validation.check_fraction(self.tol, "tol"),
            getattr(self, "feature_names_in_", None),
            validation.check_seed(self.random_state),
            validation.check_choice(self.sweep, "sweep", ("auto", "serial", "parallel")),
        )

    @property
    def kernel_(self) -> Kernel:
        return self.posterior_.kernel

    @property
    def mean_(self) -> Array:
        return self.posterior_.mean.copy()

    @property
    def class_covariance_(self) -> Array:
        between = getattr(self.posterior_, "class_covariance", None)
        return np.eye(len(self.mean_)) if between is None else between.copy()

    @property
    def inducing_points_(self) -> Any:
        return getattr(self.posterior_, "Z", None)

    @property
    def temperature_(self) -> float:
        return getattr(self.posterior_, "temperature", 1.0)

    @property
    def log_evidence_(self) -> float:
        posterior = self.posterior_
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return posterior.evidence(resources)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_inducing(inducing: Any, width: int) -> Any:
    if isinstance(inducing, str):
        return validation.check_choice(inducing, "inducing", SELECTIONS)
    return validation.check_inducing(inducing, width)


def _check_class_covariance(between: Any, classes: int, optimize: bool) -> Any:
    if between is None:
        return None
    if classes == 2:
        raise ValueError("class_covariance needs three classes: two have one latent function")
    if isinstance(between, str):
        if between != "learn" or not optimize:
            raise ValueError('class_covariance must be a matrix, or "learn" with optimize=True')
        return between
    return validation.check_covariance(between, "class_covariance", classes)
