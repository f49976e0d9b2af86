"""The sparse variational model (Chai, 2012, section 4)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows, stack_rows
from mercer.engine.partition import cluster
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.classification import gains
from mercer.inference.classification.ascent import Ascent, State
from mercer.inference.classification.learning import Fit, Search
from mercer.inference.classification.posterior import ClassPosterior, Task
from mercer.inference.classification.sparse_forms import (
    SINGLE_ENTRIES,
    SPARSE_FORMS,
    STRIP_ROWS,
    Features,
)
from mercer.inference.inducing.basis import Basis
from mercer.kernels import Kernel

SELECTIONS = ("kmeans", "random", "d1", "d2")
CANDIDATES = 25  # for each point that is chosen greedily


@dataclass(frozen=True)
class SparseClasses(ClassPosterior):
    log_evidence: float
    Z: Rows
    coefficients: Array  # (inducing, latents), the mean of the whitened inducing values
    whitener: Array
    form: str
    nystroem: bool

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.kernel, self.Z)

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.Z)

    def evidence(self, resources: Resources) -> float:
        return self.log_evidence

    def latent(self, X: Rows, resources: Resources) -> Array:
        alpha = self.basis.W.T @ self.coefficients
        return self.mean + self.fitted.sums(X, alpha, resources)

    def variance(self, X: Rows, resources: Resources) -> Array:
        basis, form = self.basis, SPARSE_FORMS[self.form]
        numbers = len(self.mean) * self.whitener.shape[1]
        return self.fitted.over(
            lambda matrix: form.predict(
                self.whitener, *Features.of(basis, matrix.X, self.nystroem)[:2]
            ),
            X,
            resources,
            numbers,
        )


def memory_needed(rows: int, latents: int, form: str, inducing: int) -> int:
    sites = latents**2 if form == "full" else latents
    strips = 8 * min(rows, STRIP_ROWS) * (sites if form == "full" else 4)
    return 4 * rows * inducing + 8 * sites * (12 * rows + 5 * inducing**2) + 8 * strips * inducing


class Solver:
    """Solves one basis after another, each from the last one's sites."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.state: Any = None

    def solve(self, kernel: Kernel, Z: Rows, ascent: Ascent) -> tuple[Basis, Features, State]:
        data, _, options, resources, _ = self.task
        basis, form = Basis.of(kernel, Z), SPARSE_FORMS[options.form]
        single = len(data) * Z.shape[0] > SINGLE_ENTRIES
        if self.state is not None:
            self.state.form.Phi = None  # only the sites carry over
        features = Features.of(basis, data.X, options.nystroem, resources, single)
        self.state = ascent.run(
            lambda sites: form(features, sites, resources),
            kernel.diagonal(data.X),
            options.form == "full",
            self.state,
        )
        return basis, features, self.state


def fit(task: Task, kernel: Kernel, start: tuple[Search, Fit] | None) -> SparseClasses:
    """With a `start`, learning goes on from there on the bound itself."""
    data, options, solver = task.data, task.options, Solver(task)
    Z = _choose(solver, kernel)
    if start is not None:
        search, first = start

        def evidence(position: Array) -> tuple[float, Array]:
            basis, _, state = solver.solve(first.space.at(position), Z, Ascent.learning(task))
            form: Any = state.form
            residual, W = data.residual(state.rows.g), data.weighted(state.rows.W)
            return state.value, first.space.gather(
                form.gradient(basis, data.X, state.x, residual, W)
            )

        kernel = search.finish(first, first.space, evidence, len(data)).kernel
    state: Any = solver.solve(kernel, Z, Ascent.solving(task))[2]
    return SparseClasses(
        kernel,
        task.mean,
        state.value,
        Z,
        state.x,
        state.form.whitener,
        options.form,
        options.nystroem,
    )


def _choose(solver: Solver, kernel: Kernel) -> Rows:
    data, _, options, _, report = solver.task
    if not isinstance(options.inducing, str):
        return options.inducing
    X, count = data.X[data.firsts()], options.n_inducing
    if options.inducing == "random" or count >= X.shape[0]:
        return X[:count]
    if options.inducing == "kmeans":
        return cluster(X, kernel, count, options.seed)
    Z, left = X[:1], np.arange(1, X.shape[0])
    rng = np.random.default_rng(options.seed)
    while Z.shape[0] < count:
        basis, features, state = solver.solve(kernel, Z, Ascent.learning(solver.task))
        report("choosing inducing points", f"{Z.shape[0]} points, bound {state.value:.6g}")
        # Later points matter less one by one, and so come several to a solve.
        more = min(count - Z.shape[0], 1 + Z.shape[0] // 8)
        groups = np.array_split(rng.permutation(left)[: more * CANDIDATES], more)
        score = gains.d1 if options.inducing == "d1" else gains.d2
        best = [
            group[np.argmax(score(data, state, gains.novelty(basis, features, data.X, X[group])))]
            for group in groups
        ]
        Z, left = stack_rows([Z, X[best]]), np.setdiff1d(left, best)
    return Z
