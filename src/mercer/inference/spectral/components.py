"""Kernel PCA (Schoelkopf, Smola and Mueller, 1998): the record of a fit, and its solvers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.progress import Report
from mercer.inference.spectral.gram import SINGLE_ERROR, STORED_ROWS, Centred
from mercer.kernels import Kernel
from mercer.linalg.krylov import Subspace, block_krylov, centred_lanczos

LANCZOS_ROWS, LANCZOS_COUNT = 2000, 25
CHEAP = 0.2  # with a stored matrix, passes cost so little that the solve goes beyond tol


class Settings(NamedTuple):
    resources: Resources
    report: Report
    seed: int
    tol: float
    most_passes: int


class Pairs(NamedTuple):
    """Eigenpairs of the centred matrix K', largest first."""

    values: Array
    A: Array  # (r, n): the eigenvectors over the roots of their values
    Z: Array  # A K', the rows' projections
    reached: float = 0.0  # to compare with tol


@dataclass(frozen=True)
class Components:
    """Directions in the kernel's feature space, as combinations of the rows of X."""

    kernel: Kernel
    X: Rows
    coefficients: Array  # (rows of X, r)
    centre: Array  # (rows of X,), the combination that is the training mean
    offset: Array  # (r,), its projection
    projections: Array  # of the rows of X
    eigenvalues: Array
    rows: int  # that were fitted
    trace: float  # the sum of all eigenvalues
    error: float  # that a kernel value may have

    def leading(self, count: int) -> "Components":
        names = ("coefficients", "offset", "projections", "eigenvalues")
        return replace(self, **{name: getattr(self, name)[..., :count].copy() for name in names})

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def project(self, X: Rows, resources: Resources) -> Array:
        return self.fitted.sums(X, self.coefficients, resources, self.error) - self.offset


def record(gram: Centred, pairs: Pairs, count: int) -> Components:
    """Components that rounding cannot tell from 0, or that were not found, are zeros."""
    kept = int(np.sum(pairs.values[:count] > gram.noise))
    values, (A, Z) = np.zeros(count), np.zeros((2, gram.size, count))
    signs = leading_signs(pairs.Z[:kept])
    values[:kept], A[:, :kept], Z[:, :kept] = (
        pairs.values[:kept],
        pairs.A[:kept].T * signs,
        pairs.Z[:kept].T * signs,
    )
    A -= A.mean(axis=0)
    matrix, n = gram.matrix, gram.size
    error = SINGLE_ERROR * (n > STORED_ROWS and matrix.tiles.dtype == np.float32)
    return Components(
        matrix.kernel,
        matrix.X,
        A,
        np.full(n, 1 / n),
        gram.means @ A,
        Z,
        values,
        n,
        gram.trace(),
        error,
    )


def leading_signs(Z: Array) -> Array:
    """The signs that make each row's entry of largest size positive."""
    return np.where(Z.max(axis=1) >= -Z.min(axis=1), 1.0, -1.0)


def solve_dense(gram: Centred, count: int) -> Pairs:
    values, vectors = gram.dense_pairs(count)
    values = np.maximum(values, 1e-300)
    root = np.sqrt(values)[:, None]
    return Pairs(values, vectors / root, vectors * root)


def solve_krylov(gram: Centred, count: int, settings: Settings) -> Pairs:
    tol, reached = settings.tol * (1 if gram.stored is None else CHEAP), 0.0
    rng = np.random.default_rng(settings.seed)
    small = 8 * count + 32 <= gram.size <= LANCZOS_ROWS and count <= LANCZOS_COUNT
    if (
        small
        and gram.stored is not None
        and tol > 0
        and (quick := centred_lanczos(gram.stored, count, tol / 3, rng))
    ):
        values, vectors, Z, gram.means = quick
        return Pairs(values, vectors / np.sqrt(values)[:, None], Z / np.sqrt(values)[:, None])

    def enough(found: Subspace) -> bool:
        nonlocal reached
        excess = np.maximum(found.residuals[:count] - gram.noise, 0)
        reached = float((excess / np.maximum(found.values[:count], gram.noise + 1e-300)).max())
        stop = settings.report("solving", f"residual {reached:.3g}, tol {settings.tol:g}")
        return stop or reached <= tol or gram.passes - first >= settings.most_passes

    first = gram.passes
    start = gram.start(gram.width(count), rng, settings.most_passes)
    start -= start.mean(axis=1, keepdims=True)
    found = block_krylov(gram.multiply, start, enough, gram.resources)
    # The Nystroem approximation on this subspace is a step ahead of its Ritz pairs, at no cost.
    kept = found.values > gram.noise
    S = found.rotation[kept] / np.sqrt(found.values[kept])[:, None]
    with gram.resources.threaded_blas(found.images.size // 200):
        pairs = best_pairs(S, found.basis, found.images, count)
    return pairs._replace(reached=reached if found.residuals.any() else 0.0)


def best_pairs(S: Array, basis: Array, images: Array, count: int) -> Pairs:
    """The best components in the span of S @ basis, whose rows are orthonormal under K'."""
    values, vectors = np.linalg.eigh(S @ (images @ images.T) @ S.T)
    mixing = vectors.T[::-1][:count] @ S
    return Pairs(values[::-1][:count], mixing @ basis, mixing @ images)
