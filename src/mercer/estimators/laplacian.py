"""The Laplacian support vector machine."""

from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import labels, validation
from mercer.estimators.margins import MarginClassifier, check_graph, check_solver
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.distinct import Distinct, fastest_form
from mercer.inference.margin import laplacian, width
from mercer.inference.margin.expansion import Expansion
from mercer.kernels import RBF, Kernel


class LaplacianSVC(labels.PartlyLabelled, MarginClassifier):
    """A support vector machine that unlabelled rows help: it should vary little between neighbours.

    It minimises |f|^2 / 2 + C sum(hinge loss) + beta f'L f for each class against the rest, where
    L is a Laplacian of the graph of all rows' nearest neighbours.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        RBF by default. Length scales that are left out come from the data.
    C : float, default=None
        By default 10 (1 + 3 beta).
    beta : float, default=None
        The graph's weight. By default that from 0.01 to 100 which best predicts left-out labels.
    n_neighbors : int, default=6
    heat : float, default=None
        If given, an edge weighs exp(-distance^2 / (4 heat)) and not 1.
    n_landmarks : int, default=None
        The graph acts through this many rows. With no more rows than that the model is exact.
        By default 500 where labels choose `beta`, and otherwise 1,500.
    unlabeled : label, default=None
        Marks a row with no label, as None and NaN always do.
    class_weight, tol, max_iter, memory, n_jobs, random_state, verbose
        As in `SVC`.

    Attributes
    ----------
    classes_, kernel_, n_iter_ : as in `SVC`.
    beta_, C_ : those used.
    method_ : "exact" or "landmarks".
    support_, dual_coef_, intercept_ :
        The scores are kernel_(X, X_fitted[support_]) @ dual_coef_.T + intercept_.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(300, noise=0.05, random_state=0)
    >>> few = np.where(np.arange(300) < 6, y, np.nan)
    >>> LaplacianSVC().fit(X, few).score(X, y) > 0.95
    True
    """

    model_: Expansion

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        C: float | None = None,
        beta: float | None = None,
        n_neighbors: int = 6,
        heat: float | None = None,
        n_landmarks: int | None = None,
        unlabeled: Any = None,
        class_weight: Any = None,
        tol: float = 1e-3,
        max_iter: int | None = None,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.beta = beta
        self.n_neighbors = n_neighbors
        self.heat = heat
        self.n_landmarks = n_landmarks
        self.unlabeled = unlabeled
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from X, (n, d), and y, (n,), where None or NaN is no label."""
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        rows = validation.check_rows(self, X, reset=True)
        classes, label, weight = labels.check_classes(
            *labels.check_partial_labels(y, rows.shape[0], self.unlabeled),
            sample_weight,
            self.class_weight,
        )
        given = validation.check_kernel(self.kernel, RBF())
        C = None if self.C is None else validation.check_positive(self.C, "C")
        asked = self.n_landmarks
        asked = None if asked is None else validation.check_count(asked, "n_landmarks")
        seed = validation.check_seed(self.random_state)
        graph = check_graph(self, 1.0)
        with reserve(self.memory, self.n_jobs) as resources:
            settings = check_solver(self, resources, report := Reporter(self, X, y))
            data = Distinct.of(rows, label, weight, seed)
            kernel, _ = width.resolve(given, C, rows, data, self._names(), seed)
            rows = fastest_form(rows, kernel, resources.memory)[data.rows]
            few = np.count_nonzero(data.label >= 0) < width.FEW
            betas = laplacian.BETAS if self.beta is None else (graph.beta,)
            betas = betas[-1:] if few else betas
            count = asked or (laplacian.LANDMARKS if betas[1:] else laplacian.FINE_LANDMARKS)
            if few:
                kernel = width.within_reach(kernel, given, rows[:count], graph.neighbours)
            found = laplacian.fit(kernel, rows, data, C, graph, betas, count, settings)
        self.model_, self.support_, self.beta_, self.C_, gap, steps = found
        self.classes_, self.n_iter_ = classes, max(1, steps)
        self.method_ = "exact" if len(data.rows) <= count else "landmarks"
        self.target_name_ = validation.target_name(y)
        warn_if_short("gap", gap, settings.tol, stacklevel=3)
        report.finish()
        return self

    @property
    def dual_coef_(self) -> Array:
        return np.atleast_2d(self.model_.coefficients.T).copy()

    @property
    def intercept_(self) -> Array:
        return np.atleast_1d(self.model_.intercepts).copy()
