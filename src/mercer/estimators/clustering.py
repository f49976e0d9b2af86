"""Spectral clustering."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks

from mercer.arrays import Array, densified
from mercer.engine.resources import reserve
from mercer.estimators import validation
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference import widths
from mercer.inference.observations import fingerprints
from mercer.inference.spectral import cluster_choice, clustering, pca
from mercer.inference.spectral.clustering import Clusters
from mercer.inference.spectral.components import Settings
from mercer.kernels import RBF, Kernel

MOST_CLUSTERS = 1000
MOST_ROWS = 20_000  # the rest are assigned as new rows are


class SpectralClustering(CallbackSupportMixin, ClusterMixin, BaseEstimator):
    """Clusters of any shape, from the leading eigenvectors of a normalised kernel matrix.

    Parameters
    ----------
    n_clusters : int, default=None
        At most 1,000. By default the clearest number from 2 to 12.
    kernel : Kernel or str, default=None
        RBF by default. A length scale that is left out is the one that gives the clearest clusters.
    solver : {"auto", "dense", "krylov", "hebbian"}, default="auto"
    tol : float, default=0.01
        Of the eigensolver.
    max_iter : int, default=500
        The most passes over the kernel matrix.
    memory : int or str, default=None
        The budget beyond the data's own size, such as "2GB". By default half of the machine's.
    n_jobs : int, default=None
        Threads. By default as many as BLAS has.
    device : str, default=None
        "cuda" runs the large kernel tiles and dense algebra on a GPU, through PyTorch.
    random_state : int, default=None
        Of the samples and the solvers' starts. None is a fixed seed.
    verbose : bool, default=False
        Print each step to standard error.

    Attributes
    ----------
    labels_ : each training row's cluster; 0 is the largest.
    n_clusters_, kernel_ : as given or chosen.
    eigenvalues_ : one for each cluster. It is near 1 for a cluster that stands well apart.
    solver_ : the solver that ran; also `method_`.
    n_iter_ : passes over the kernel matrix.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(300, factor=0.4, noise=0.05, random_state=0)
    >>> model = SpectralClustering().fit(X)
    >>> model.n_clusters_, len(set(zip(ring, model.labels_)))
    (2, 2)
    """

    clusters_: Clusters

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        kernel: Kernel | str | None = None,
        solver: str = "auto",
        tol: float = 0.01,
        max_iter: int = 500,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None) -> Self:
        self.__dict__.pop("clusters_", None)  # a fit that fails leaves no stale model
        rows = validation.check_rows(self, X, reset=True)
        count = (
            None
            if self.n_clusters is None
            else validation.check_count(self.n_clusters, "n_clusters")
        )
        tol, seed = (
            validation.check_fraction(self.tol, "tol"),
            validation.check_seed(self.random_state),
        )
        solver = validation.check_choice(self.solver, "solver", ("auto", *pca.SOLVERS))
        most = validation.check_count(self.max_iter, "max_iter")
        given, rng = validation.check_kernel(self.kernel, RBF()), np.random.default_rng(seed)
        distinct = rng.permutation(np.unique(fingerprints(rows), return_index=True)[1])
        if (count or 1) > len(distinct):
            raise ValueError(
                f"{count} clusters need as many distinct rows, and X has {len(distinct)} among "
                f"n_samples={rows.shape[0]}"
            )
        if (count or 1) > MOST_CLUSTERS:
            raise ValueError(f"{count:,} clusters are more than the limit of {MOST_CLUSTERS:,}")
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            rows, report = densified(rows, resources.memory), Reporter(self, X, None)
            kernel = widths.resolve(given, rows, getattr(self, "feature_names_in_", None), seed)
            scales = widths.left_out_scales(given)
            sample = rows[distinct[: cluster_choice.sample_size(count)]]
            kernel, count = cluster_choice.choose(kernel, scales, sample, count, resources)
            # Copies would cling to each other, and to nothing else.
            fitted = distinct[:MOST_ROWS]
            settings = Settings(resources, report, seed, tol, most)
            solver = pca.choose_solver(solver, len(fitted), count, resources)
            model, passes, reached = clustering.fit(kernel, rows[fitted], count, solver, settings)
            labels = np.full(rows.shape[0], -1)
            labels[fitted] = model.complete(model.X, model.labels)
            if len(rest := np.flatnonzero(labels < 0)):
                labels[rest] = model.assign(rows[rest], resources)
        self.clusters_, self.labels_, self.n_iter_ = model, labels, passes
        self.solver_ = self.method_ = solver
        warn_if_short("residual", reached, tol, stacklevel=3)
        report.finish()
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row, old or new."""
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self.clusters_.assign(X, resources)

    @property
    def kernel_(self) -> Kernel:
        return self.clusters_.kernel

    @property
    def n_clusters_(self) -> int:
        return len(self.clusters_.centres)

    @property
    def eigenvalues_(self) -> Array:
        return self.clusters_.eigenvalues.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "clusters_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
