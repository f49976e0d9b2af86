"""The multi-task posterior in three forms. Each gives means and variances, (m, tasks)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows, dense, stack_columns
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.regression import choice, exact
from mercer.inference.regression.posterior import Posterior, Problem, Settings
from mercer.inference.tasks.evidence import (
    FEW_TASKS,
    Block,
    Rotation,
    TaskModel,
    in_spectrum,
    spectrum,
)
from mercer.kernels import Constant, Kernel, Tile
from mercer.linalg.cholesky import correlation


class Coupled(Kernel):
    """B[t, u] k(x, z), on rows whose last column holds the task."""

    base: Kernel
    B: Array

    def tile(self, X: Rows, Z: Rows) -> Tile:
        between, no_adjoint = self.B[_tasks(X)].take(_tasks(Z), axis=1), Any
        between *= self.base.tile(X[:, :-1], Z[:, :-1]).value
        return Tile(between, no_adjoint, no_adjoint)  # type: ignore[arg-type]

    def diagonal(self, X: Rows) -> Array:
        return self.B.diagonal()[_tasks(X)] * self.base.diagonal(X[:, :-1])

    @cached_property
    def places(self) -> Array:
        """Tasks lie as far apart as inputs that are as little correlated."""
        values, vectors = np.linalg.eigh(np.abs(correlation(self.B)))
        return vectors * np.sqrt(np.maximum(values, 0))

    def coordinates(self, X: Rows) -> Rows:
        return stack_columns([self.base.coordinates(X[:, :-1]), self.places[_tasks(X)]])


def _tasks(X: Rows) -> Array:
    return dense(X[:, -1:])[:, 0].astype(int)


def with_tasks(X: Rows, task: Array) -> Rows:
    return stack_columns([X, task[:, None].astype(float)])


@dataclass(frozen=True)
class StackedTasks:
    """One regression on every observation of every task."""

    posterior: Posterior

    def at(self, X: Rows, task: Array, spread: bool, resources: Resources) -> tuple[Array, Array]:
        rows = with_tasks(X, task)
        if spread:
            mean, variance = self.posterior.moments(rows, resources)
            return mean[:, 0], variance
        return self.posterior.mean(rows, resources)[:, 0], np.zeros(len(task))

    def moments(self, X: Rows, spread: bool, resources: Resources) -> tuple[Array, Array]:
        kernel: Any = self.posterior.problem.kernel
        found = [
            self.at(X, np.full(X.shape[0], t), spread, resources) for t in range(len(kernel.B))
        ]
        mean, variance = map(np.column_stack, zip(*found, strict=True))
        return mean, variance


@dataclass(frozen=True)
class KroneckerTasks:
    """Tasks that share their inputs, rotated into independent ones that share K's eigenvectors."""

    kernel: Kernel
    X: Rows
    weight: Array
    values: Array
    back: Array  # from the rotated tasks to the given ones
    alpha: Array  # (n, tasks), for the rotated means

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        return spectrum(KernelMatrix(self.kernel, self.X).dense(), self.weight)

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def moments(self, X: Rows, spread: bool, resources: Resources) -> tuple[Array, Array]:
        mean = self.fitted.sums(X, self.alpha, resources) @ self.back
        if not spread:
            return mean, np.zeros_like(mean)
        d, U = self.spectrum
        explained = self.values**2 / (np.outer(d, self.values) + 1)

        def variance(matrix: KernelMatrix) -> Array:
            V = matrix.dense() * self.weight @ U
            return np.maximum(np.outer(matrix.diagonal(), self.values) - V**2 @ explained, 0)

        return mean, self.fitted.over(variance, X, resources, 2 * len(d)) @ self.back**2


@dataclass(frozen=True)
class RotatedTasks:
    """The same for many rows or few tasks: a regression for each rotated task."""

    posteriors: list[Posterior]
    back: Array

    def moments(self, X: Rows, spread: bool, resources: Resources) -> tuple[Array, Array]:
        found = [
            each.moments(X, resources)
            if spread
            else (each.mean(X, resources), np.zeros(X.shape[0]))
            for each in self.posteriors
        ]
        mean, variance = map(np.column_stack, zip(*found, strict=True))
        return mean @ self.back, variance @ self.back**2


def choose_method(method: str, rows: Block, resources: Resources) -> str:
    n = len(rows.data)
    if rows.task is not None:
        return choice.by_size(method, rows.data.X, 1, resources)
    if method == "exact" or (
        method == "auto" and n <= choice.EXACT_ROWS and 40 * n**2 <= resources.memory
    ):
        resources.require(40 * n**2, f'method="exact" on {n:,} rows', 'use method="iterative"')
        return "kronecker"
    method = choice.by_size(method, rows.data.X, rows.data.y.shape[1], resources)
    return "iterative" if method == "exact" else method


def solve(
    model: TaskModel, rows: Block, given: str, method: str, settings: Settings
) -> tuple[Any, float, str, float]:
    """The posterior, the log evidence of the rows as given, the method, and its residual."""
    (data, task), (kernel, B, noise), resources = rows, model, settings.resources

    def regress(problems: list[Problem]) -> tuple[list[Posterior], str, float]:
        solver: choice.Solver = exact.fit
        ran = method
        if method != "kronecker":
            ran, solver = choice.by_kernel(given, method, problems, resources)
        found = [solver(problem, settings) for problem in problems]
        return found, ran, max(getattr(each, "reached", 0.0) for each in found)

    if task is not None:
        stacked = replace(data, X=with_tasks(data.X, task), known=noise[task])
        (joint,), ran, reached = regress([Problem(Coupled(kernel, B), 0.0, np.zeros(1), stacked)])
        return StackedTasks(joint), joint.log_evidence + stacked.merged_evidence(0.0), ran, reached
    values, R = Rotation.of(model)
    Y, back = data.y @ R, R.T * noise
    value = -len(Y) * np.log(noise).sum() / 2
    value += sum(_column(data, t, data.y).merged_evidence(each) for t, each in enumerate(noise))
    few = len(values) <= min(FEW_TASKS, resources.memory / exact.memory_needed(len(Y)) - 1)
    if method == "kronecker" and not few:
        settings.report("factorising", f"{len(Y):,} rows")
        with resources.threaded_blas(len(Y)):
            d, U = spectrum(KernelMatrix(kernel, data.X, None, resources).dense(), data.weight)
        own, alpha = in_spectrum(d, U, data.weight, values, Y)
        posterior = KroneckerTasks(kernel, data.X, data.weight, values, back, alpha * values)
        vars(posterior)["spectrum"] = d, U
        return posterior, value + own, method, 0.0
    found, ran, reached = regress(
        [
            Problem(_scaled(kernel, each), 1.0, np.zeros(1), _column(data, t, Y))
            for t, each in enumerate(values)
        ]
    )
    value += sum(each.log_evidence for each in found)
    return RotatedTasks(found, back), value, ran, reached


def _column(data: Observations, index: int, Y: Array) -> Observations:
    return replace(data, y=Y[:, [index]], scatter=data.scatter[:, [index]])


def _scaled(kernel: Kernel, factor: float) -> Kernel:
    """A single formula stays one, so that the engine can still fuse it."""
    variance = kernel.get_params().get("variance")
    return (
        kernel * Constant(factor)
        if variance is None
        else kernel.with_values({"variance": factor * variance})
    )
