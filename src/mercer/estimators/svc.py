"""Support vector classification."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import labels, validation
from mercer.estimators.margins import MarginClassifier, check_solver
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.distinct import Distinct, fastest_form
from mercer.inference.margin import pairwise, width
from mercer.inference.margin.votes import Votes
from mercer.kernels import RBF, Kernel

METHODS, SWEEPS = ("smo", "chunking", "seeded"), ("serial", "parallel")


class SVC(MarginClassifier):
    """A support vector machine for each pair of classes, which vote.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        RBF by default. Length scales that are left out come from the data.
    C : float, default=None
        The cost of a row's hinge loss: 1, or 10 if length scales are left out and that predicts
        better.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    method : {"smo", "chunking", "seeded"}, default="smo"
        Working sets; Laplace propagation's sweeps over chunks; or one such sweep and then `smo`.
    sweep : {"serial", "parallel"}, default="serial"
    chunk_size : int, default=500
    tol : float, default=0.001
        LIBSVM's: the most by which a pair of rows may violate the optimum.
    max_iter : int, default=None
        The most steps for each pair of classes. By default ten million, and 100 for each row.
    memory, n_jobs, device, random_state, verbose
        As in `GPClassifier`.

    Attributes
    ----------
    classes_ : the labels that have any weight, in order.
    kernel_, C_ : with every number filled in.
    support_, n_support_, dual_coef_, intercept_ : as in scikit-learn's `SVC`.
    method_ : the method that ran.
    n_iter_ : the steps of all pairs.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> SVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    model_: Votes

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        C: float | None = None,
        class_weight: Any = None,
        method: str = "smo",
        sweep: str = "serial",
        chunk_size: int = 500,
        tol: float = 1e-3,
        max_iter: int | None = None,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.class_weight = class_weight
        self.method = method
        self.sweep = sweep
        self.chunk_size = chunk_size
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from X, (n, d), and labels y, (n,). A weight counts as that many repeats."""
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        rows = validation.check_rows(self, X, reset=True)
        classes, label, weight = labels.check_classes(
            *labels.check_labels(y, rows.shape[0]), sample_weight, self.class_weight
        )
        given = validation.check_kernel(self.kernel, RBF())
        C = None if self.C is None else validation.check_positive(self.C, "C")
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            settings = replace(
                check_solver(self, resources, report := Reporter(self, X, y)),
                method=validation.check_choice(self.method, "method", METHODS),
                parallel=validation.check_choice(self.sweep, "sweep", SWEEPS) == "parallel",
                chunk_size=max(4, validation.check_count(self.chunk_size, "chunk_size")),
                seed=(seed := validation.check_seed(self.random_state)),
            )
            data = Distinct.of(rows, label, weight, seed)
            kernel, self.C_ = width.resolve(given, C, rows, data, self._names(), seed)
            order = np.argsort(data.label, kind="stable")
            rows = fastest_form(rows, kernel, resources.memory)[data.rows[order]]
            starts = np.searchsorted(data.label[order], np.arange(len(classes) + 1))
            found = pairwise.fit(kernel, rows, starts, self.C_ * data.weight[order], settings)
        kept = np.flatnonzero(found.alpha.any(axis=1))
        intercepts = found.intercepts - found.intercepts.T
        self.model_ = Votes(
            kernel,
            rows[kept],
            np.searchsorted(kept, starts),
            found.alpha[kept],
            intercepts,
            found.matrix.error,
        )
        self._share_out(data, order[kept], weight)
        self.classes_, self.method_, self.n_iter_ = (
            classes,
            self.method,
            max(1, int(found.steps.sum())),
        )
        self.target_name_ = validation.target_name(y)
        warn_if_short("gap", found.gaps.max(), settings.tol, stacklevel=3)
        report.finish()
        return self

    def _share_out(self, data: Distinct, vectors: Array, weight: Array) -> None:
        """Repeats share their merged row's multipliers by weight."""
        position = np.full(len(data.rows) + 1, -1)
        position[vectors] = np.arange(len(vectors))
        support = np.flatnonzero(position[data.place] >= 0)
        self.support_ = support[np.argsort(data.label[data.place[support]], kind="stable")]
        place = data.place[self.support_]
        self.vectors_, self.shares_ = position[place], weight[self.support_] / data.weight[place]

    def _support_labels(self) -> Array:
        return np.searchsorted(self.model_.starts, self.vectors_, side="right") - 1

    @property
    def n_support_(self) -> Array:
        return np.bincount(self._support_labels(), minlength=len(self.classes_))

    @property
    def dual_coef_(self) -> Array:
        own, count = self._support_labels()[:, None], len(self.classes_)
        others = np.arange(count - 1) + (np.arange(count - 1) >= own)
        alpha = self.model_.alpha[self.vectors_[:, None], others] * self.shares_[:, None]
        return (alpha * np.sign(others - own)).T * (-1 if count == 2 else 1)

    @property
    def intercept_(self) -> Array:
        count = len(self.classes_)
        return self.model_.intercepts[np.triu_indices(count, 1)] * (-1 if count == 2 else 1)
