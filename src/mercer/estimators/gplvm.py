"""The Gaussian process latent variable model."""

from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import sampling, validation
from mercer.estimators.latent import ProcessModel, check_standardize
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.latent import gplvm
from mercer.inference.latent.embedding import Embedding
from mercer.inference.latent.evidence import Outputs
from mercer.inference.latent.units import Units
from mercer.kernels import RBF, Kernel

SAMPLED_ROWS, SAMPLED_COORDINATES = 500, 2000


class GPLVM(ProcessModel):
    """A smooth map from a few latent coordinates to the rows, which may have gaps (NaN).

    Parameters
    ----------
    n_components : int, default=2
    kernel : Kernel or str, default=None
        On the latents, whose prior is standard normal. RBF by default. Length scales are not
        learned, since the latents stretch instead; one that is left out is 0.25.
    method : {"auto", "exact", "sparse", "mcmc"}, default="auto"
        `auto` is exact up to 250 rows. `sparse` learns the map from at most 20,000 rows, and then
        places them all. `mcmc` is `exact`, and then samples the latents of at most 500 rows.
    n_inducing : int, default=None
        By default 100 to 500, by the rows and the components.
    standardize : bool, default=None
        Whether each column is divided by its spread. By default unless many share a unit.
    tol : float, default=0.005
        Learning ends when ten steps gain less than this log density for each cell.
    max_iter : int, default=1000
    n_chains, max_sweeps : int, default=4 and 400
        For `mcmc`, which ends early once R-hat is under 1.05 and the effective size over 100.
    memory, n_jobs, device, random_state, verbose
        As in `KernelPCA`.

    Attributes
    ----------
    embedding_ : the training rows' latents, (n, n_components).
    kernel_ : the kernel with all its numbers, for columns of unit variance.
    noise_ : each column's noise variance.
    method_, n_iter_ : the method that ran, and its steps.
    samples_ : for `mcmc`, draws of the latents, (draws, n, n_components).
    r_hat_, effective_size_, n_sweeps_ : for `mcmc`, the worst of the quantities watched.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = GPLVM().fit(load_iris().data)
    >>> model.fill([[6.0, 3.0, np.nan, 1.5]]).round().tolist()
    [[6.0, 3.0, 5.0, 2.0]]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: Kernel | str | None = None,
        method: str = "auto",
        n_inducing: int | None = None,
        standardize: bool | None = None,
        tol: float = 0.005,
        max_iter: int = 1000,
        n_chains: int = 4,
        max_sweeps: int = 400,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.method = method
        self.n_inducing = n_inducing
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_chains = n_chains
        self.max_sweeps = max_sweeps
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None) -> Self:
        Y, count = self._begin(X)
        self.__dict__.pop("samples_", None)
        method = validation.check_choice(self.method, "method", ("auto", "exact", "sparse", "mcmc"))
        if method == "mcmc":
            most = min(SAMPLED_ROWS, SAMPLED_COORDINATES // count)
            sampling.limit(len(Y), most, "rows", 'use GPLVM(method="auto")')
        kernel = validation.check_kernel(self.kernel, RBF())
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            effort = self._effort(method, len(Y), resources, report := Reporter(self, X, None))
            schedule = sampling.check_schedule(self, resources, report)
            rows = gplvm.learning_rows(Y, effort)
            units = Units.of(Y[rows], check_standardize(self.standardize))
            standard = units.apply(Y[rows])
            process, self.n_iter_, gain = gplvm.fit(kernel, standard, count, effort)
            model = Embedding.of(units, process, Outputs.of(standard), resources)
            self.embedding_ = model.encode(Y, resources)
            if method == "mcmc":
                from mercer.inference.latent import moves

                run = moves.sample(process, Outputs.of(standard, compress=True), schedule)
                self.samples_ = np.concatenate(run.states)[:, np.argsort(rows)]
                sampling.record(self, run)
        self.model_ = model
        self.method_ = method if method == "mcmc" else "exact" if effort.exact else "sparse"
        warn_if_short("gain", gain, effort.tol, stacklevel=3)
        report.finish()
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).embedding_.copy()
