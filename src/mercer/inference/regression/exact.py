"""Exact regression by Cholesky factorisation (Rasmussen and Williams, 2006, algorithm 2.1)."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import LEAST_MEMORY, Resources
from mercer.inference.regression.evidence import gaussian_evidence
from mercer.inference.regression.posterior import (
    Posterior,
    Problem,
    Settings,
    require_covariance,
    variance_scale,
)
from mercer.linalg import cholesky


@dataclass(frozen=True)
class ExactPosterior(Posterior):
    alpha: Array  # C^-1 (y - mean), with C = K + diag(noise + jitter)
    jitter: float

    def whitener(self, resources: Resources) -> Array:
        """L^-1, with L L' = C. It is too large for a model file, and quick to compute again."""
        if "_whitener" not in vars(self):
            resources.require(memory_needed(len(self.alpha)), "this model", "fit it again")
            with resources.threaded_blas(len(self.alpha)):
                L = _factor(self.problem, self.jitter, resources)[0]
                vars(self)["_whitener"] = cholesky.invert_factor(L)
        return vars(self)["_whitener"]

    def mean(self, X: Rows, resources: Resources) -> Array:
        return self.problem.fitted.sums(X, self.alpha, resources)

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        W = self.whitener(resources)

        def predict(matrix: KernelMatrix) -> Array:
            mean = (cross := matrix.dense()) @ self.alpha
            cholesky.multiply(W, cross)
            return np.column_stack([mean, matrix.diagonal() - np.vecdot(cross, cross)])

        spare = replace(resources, memory=max(resources.memory - W.nbytes, LEAST_MEMORY))
        found = self.problem.fitted.over(predict, X, spare, len(W))
        return found[:, :-1], np.maximum(found[:, -1], 0)

    def covariance(self, X: Rows, resources: Resources) -> Array:
        kernel, W, m = self.problem.kernel, self.whitener(resources), X.shape[0]
        require_covariance(m, 8 * (len(W) ** 2 + len(W) * m + 2 * m**2), resources)
        cross = KernelMatrix(kernel, X, self.problem.data.X, resources).dense()
        covariance = KernelMatrix(kernel, X, resources=resources).dense()
        with resources.threaded_blas(max(m, len(W))):
            cholesky.multiply(W, cross)
            covariance -= cross @ cross.T
        np.maximum(covariance.diagonal(), 0, out=cholesky.diagonal(covariance))
        return covariance


def memory_needed(rows: int) -> int:
    return 8 * rows * (rows + 256)


def fit(problem: Problem, settings: Settings, earlier: Posterior | None = None) -> ExactPosterior:
    """`earlier` is a posterior on the leading rows with the same kernel, whose work is reused."""
    resources, residual = settings.resources, problem.residual()
    settings.report("factorising", f"{len(residual):,} rows")
    W = None
    if isinstance(earlier, ExactPosterior) and 2 * memory_needed(len(residual)) < resources.memory:
        W, jitter = _extend(earlier, problem, resources), earlier.jitter
    if W is not None:
        alpha = W.T @ (W @ residual)
    else:
        with resources.threaded_blas(len(residual)):
            L, jitter = _factor(problem, 0.0, resources)
            alpha = cholesky.solve(L, residual)
            W = cholesky.invert_factor(L)
    scale = earlier.variance_scale if earlier else 1.0
    if settings.calibrate:
        scale = variance_scale(alpha / np.sqrt(np.einsum("ij,ij->j", W, W))[:, None])
    evidence = gaussian_evidence(-cholesky.log_determinant(W), residual, alpha)
    posterior = ExactPosterior(problem, evidence, scale, alpha, jitter)
    vars(posterior)["_whitener"] = W
    return posterior


def _factor(problem: Problem, jitter: float, resources: Resources) -> tuple[Array, float]:
    def build() -> Array:
        C = KernelMatrix(problem.kernel, problem.data.X, resources=resources).dense(lower=True)
        # Without this floor a singular matrix may factor by luck, and give nonsense.
        floor = 1e-13 * C.trace() / len(C)
        cholesky.diagonal(C)[:] += np.maximum(problem.row_noise(), floor) + jitter
        return C

    return cholesky.factor_with_jitter(build)


def _extend(earlier: ExactPosterior, problem: Problem, resources: Resources) -> Array | None:
    """L^-1 for all rows from that of the leading ones, or None if rounding would spoil it."""
    old, X = earlier.whitener(resources), problem.data.X
    n, noise = len(old), problem.row_noise() + earlier.jitter
    rest = KernelMatrix(problem.kernel, X[n:], resources=resources).dense()
    if noise.min() < 1e-9 * rest.diagonal().max():
        return None
    cross = KernelMatrix(problem.kernel, X[n:], X[:n], resources).dense()
    with resources.threaded_blas(n):
        cholesky.multiply(old, cross)
        rest -= cross @ cross.T
        cholesky.diagonal(rest)[:] += noise[n:]
        if not cholesky.factor(rest):
            return None
        new = cholesky.invert_factor(rest)
        W = np.zeros((len(noise), len(noise)))
        W[:n, :n], W[n:, :n], W[n:, n:] = old, -new @ (cross @ old), new
    return W
